//! Random ids and digests.

use base64::Engine;

#[expect(clippy::expect_used, reason = "zeros in place of random bytes would make ids and nonces guessable")]
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // AWS-LC's generator takes about 80 ms to seed, so the system's comes first.
    if getrandom::fill(&mut bytes).is_err() {
        aws_lc_rs::rand::fill(&mut bytes).expect("a source of random bytes");
    }
    bytes
}

/// An id that can't be guessed, and is safe in a URL or a header.
pub fn random_id() -> String {
    base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<15>())
}

/// 256 random bits, as text that is safe in a URL, a header or a cookie.
pub fn random_secret() -> String {
    base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<32>())
}

/// Compares in a time that doesn't show where the two differ.
pub fn are_equal_secrets(first: &str, second: &str) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(first.as_bytes(), second.as_bytes()).is_ok()
}

#[expect(clippy::expect_used, reason = "a digest of zeros would make all secrets and cache keys equal")]
pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes)
        .as_ref()
        .try_into()
        .expect("a SHA-256 digest has 32 bytes")
}

pub fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}
