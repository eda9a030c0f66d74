//! Sealed ids: encrypted, authenticated, and bound to a purpose and a caller.
//!
//! Format 1 is base64url of: the byte 1, a 12-byte nonce, then AES-256-GCM-SIV of the expiry (Unix
//! seconds, 8 bytes, big-endian) and the content. The version, purpose and owner are associated data.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, MAX_TAG_LEN, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::{hkdf, hmac};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use crate::config::Secret;
use crate::memory;
use crate::telemetry::unix_seconds;
use crate::util::crypto::{hex, random_bytes};
use crate::util::state_dir::StateDir;
use crate::wire::json::{Json, Object};

const VERSION: u8 = 1;
/// The version and the nonce.
const HEAD_LEN: usize = 1 + NONCE_LEN;
const SECRET_FILE: &str = "secret.v1";

/// What a sealed text is for. It opens for no other purpose. The numbers are part of the format.
#[derive(Clone, Copy)]
pub enum SealPurpose {
    /// An `Mcp-Session-Id`.
    Session = 1,
    /// A `requestState`.
    RequestState = 2,
    /// A task's or job's id.
    Task = 3,
    /// A message between replicas.
    Message = 4,
    /// A value in Redis.
    Stored = 5,
    /// The id in the URL that an HTTP+SSE (2024-11-05) client posts its messages to.
    Stream = 6,
    /// The content of a row in the store.
    Row = 7,
    /// An access token that the gateway has issued.
    AccessToken = 8,
    /// An authorization request, in the form of its consent page.
    Consent = 9,
    /// A sign-in that is under way at the provider, in a cookie.
    Flow = 10,
}

pub struct Sealer {
    /// The key of the first secret, which seals and opens.
    current_key: LessSafeKey,
    /// The keys of the other secrets, which only open what was sealed before a rotation.
    older_keys: Vec<LessSafeKey>,
    /// The key for `opaque_name`, which hides callers' ids in Redis keys.
    name_key: hmac::Key,
}

impl Sealer {
    pub fn new(secrets: &[Secret]) -> Result<Sealer, String> {
        let failed = |_| "a key can't be derived from the secret".to_owned();
        let salt = hkdf::Salt::new(hkdf::HKDF_SHA256, b"trunkline");
        let roots: Vec<_> = secrets.iter().map(|secret| salt.extract(secret.expose().as_bytes())).collect();
        let key = |root: &hkdf::Prk| {
            Ok(LessSafeKey::new(UnboundKey::from(root.expand(&[b"seal 1"], &AES_256_GCM_SIV)?)))
        };
        let (first, older) = roots.split_first().ok_or("there is no secret")?;
        Ok(Sealer {
            current_key: key(first).map_err(failed)?,
            older_keys: older.iter().map(key).collect::<Result<_, _>>().map_err(failed)?,
            name_key: first.expand(&[b"names 1"], hmac::HMAC_SHA256).map_err(failed)?.into(),
        })
    }

    /// The secret in `state_dir`, which is made if there is none.
    pub fn stored_secret(state: &StateDir) -> Secret {
        if let Some(secret) = Sealer::existing_secret(state) {
            return secret;
        }
        let fresh = hex(&random_bytes::<32>());
        if state
            .read(SECRET_FILE)
            .is_some_and(|text| text.len() < fresh.len() || str::from_utf8(&text).is_err())
        {
            state.write(SECRET_FILE, fresh.as_bytes());
        } else {
            state.create(SECRET_FILE, fresh.as_bytes());
        }
        Sealer::existing_secret(state).unwrap_or(Secret::new(fresh))
    }

    /// The secret in `state_dir`, unless it is missing or cut short.
    pub fn existing_secret(state: &StateDir) -> Option<Secret> {
        String::from_utf8(state.read(SECRET_FILE)?).ok().filter(|text| text.len() >= 64).map(Secret::new)
    }

    pub fn seal(&self, purpose: SealPurpose, owner: &str, lifetime: Duration, content: &[u8]) -> String {
        let nonce = random_bytes::<NONCE_LEN>();
        let expiry = unix_seconds(SystemTime::now() + lifetime) + 1;
        let mut sealed = Vec::with_capacity(HEAD_LEN + size_of_val(&expiry) + content.len() + MAX_TAG_LEN);
        for part in [&[VERSION], &nonce[..], &expiry.to_be_bytes(), content] {
            sealed.extend_from_slice(part);
        }
        #[expect(
            clippy::expect_used,
            reason = "only a body of 64 GiB fails, and an empty seal would hide that"
        )]
        let tag = self
            .current_key
            .seal_in_place_separate_tag(
                Nonce::from(&nonce),
                bound_to(purpose, owner),
                sealed.split_at_mut(HEAD_LEN).1,
            )
            .expect("AES-GCM-SIV seals any body that fits in memory");
        sealed.extend_from_slice(tag.as_ref());
        BASE64_URL_SAFE_NO_PAD.encode(sealed)
    }

    /// A digest of `name` that only the first secret can make.
    pub fn opaque_name(&self, name: &[u8]) -> String {
        hex(&hmac::sign(&self.name_key, name).as_ref()[..16])
    }

    /// The text is decoded anew for each key, since a failed attempt spoils the bytes, and a copy may be large.
    pub fn open(&self, purpose: SealPurpose, owner: &str, sealed: &str) -> Option<Vec<u8>> {
        std::iter::once(&self.current_key).chain(&self.older_keys).find_map(|key| {
            let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
            let (head, body) = bytes.split_at_mut_checked(HEAD_LEN)?;
            let nonce = Nonce::try_assume_unique_for_key(head.strip_prefix(&[VERSION])?).ok()?;
            let opened = key.open_in_place(nonce, bound_to(purpose, owner), body).ok()?;
            let (expiry, content) = opened.split_first_chunk()?;
            let (start, len) = (HEAD_LEN + expiry.len(), content.len());
            if unix_seconds(SystemTime::now()) >= u64::from_be_bytes(*expiry) {
                return None;
            }
            bytes.drain(..start);
            bytes.truncate(len);
            Some(bytes)
        })
    }
}

/// The sealer in force, which a reload may replace. It seals JSON objects.
pub struct CurrentSealer(ArcSwap<Sealer>);

impl CurrentSealer {
    pub fn new(sealer: Arc<Sealer>) -> CurrentSealer {
        CurrentSealer(ArcSwap::new(sealer))
    }

    pub fn replace(&self, sealer: Arc<Sealer>) {
        self.0.store(sealer);
    }

    pub fn seal(&self, purpose: SealPurpose, owner: &str, lifetime: Duration, content: &Object) -> String {
        self.0.load().seal(purpose, owner, lifetime, content.to_json().bytes())
    }

    pub fn open(&self, purpose: SealPurpose, owner: &str, sealed: &str) -> Option<Object> {
        Json::parse(memory::charged(self.0.load().open(purpose, owner, sealed)?)).ok()?.object()
    }

    /// A name for a Redis key that doesn't show whom it is about.
    pub fn opaque_name(&self, name: &[u8]) -> String {
        self.0.load().opaque_name(name)
    }
}

fn bound_to(purpose: SealPurpose, owner: &str) -> Aad<Vec<u8>> {
    Aad::from([&[VERSION, purpose as u8], owner.as_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sealer(secrets: &[&str]) -> Sealer {
        Sealer::new(&secrets.iter().map(|secret| Secret::new(*secret)).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn a_seal_opens_only_for_its_purpose_owner_and_secret() {
        let sealed = sealer(&["old"]).seal(SealPurpose::Task, "ann", Duration::from_secs(60), b"x");
        assert_eq!(sealer(&["new", "old"]).open(SealPurpose::Task, "ann", &sealed).unwrap(), b"x");
        assert!(sealer(&["new"]).open(SealPurpose::Task, "ann", &sealed).is_none());
        assert!(sealer(&["old"]).open(SealPurpose::RequestState, "ann", &sealed).is_none());
        assert!(sealer(&["old"]).open(SealPurpose::Task, "bob", &sealed).is_none());
    }
}
