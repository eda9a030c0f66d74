//! Proof Key for Code Exchange (RFC 7636), by the method S256 alone.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::util::crypto::{are_equal_secrets, sha256};

pub fn challenge_of(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(sha256(verifier.as_bytes()))
}

pub fn is_challenge(text: &str) -> bool {
    BASE64_URL_SAFE_NO_PAD.decode(text).is_ok_and(|digest| digest.len() == 32)
}

pub fn verifies(verifier: &str, challenge: &str) -> bool {
    (43..=128).contains(&verifier.len()) && are_equal_secrets(&challenge_of(verifier), challenge)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_the_rfc_verifies_and_a_short_verifier_never_does() {
        let challenge = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";
        assert!(
            is_challenge(challenge) && verifies("dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk", challenge)
        );
        assert!(!verifies(challenge, challenge));
        assert!(!verifies("short", &challenge_of("short")));
    }
}
