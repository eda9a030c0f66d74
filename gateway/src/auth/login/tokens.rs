//! The formats of what the gateway issues to clients. Clients keep these across upgrades, so each has a version.
//!
//! A code or a refresh token is `tlr1_`, its grant's id, `_`, its generation, `_`, and an HMAC of those under the
//! grant's own key. The code is generation 0. So any earlier token of a grant is recognised, and none is stored.
//!
//! An access token is `tla_` and a seal of `AccessToken`.

use std::time::Duration;

use aws_lc_rs::hmac;
use serde::{Deserialize, Serialize};

use crate::auth::accounts::grants::StoredGrant;
use crate::cluster::{SealPurpose, Sealer};
use crate::telemetry::now_ms;
use crate::util::crypto::{are_equal_secrets, hex};
use crate::wire::json::Json;

pub const ACCESS_PREFIX: &str = "tla_";
pub const GRANT_SECRET_PREFIX: &str = "tlr1_";
pub const GRANT_ID_BYTES: usize = 12;
/// An access token's seal outlasts the token, so that it can be refused as expired rather than as unknown, and can
/// still name the grant that its client wants to revoke.
const SEAL_MARGIN: Duration = Duration::from_secs(366 * 86_400);

/// A code or a refresh token, as a client sent it.
pub struct GrantSecret<'a> {
    text: &'a str,
    pub grant_id: &'a str,
    pub generation: i64,
}

impl GrantSecret<'_> {
    pub fn parse(text: &str) -> Option<GrantSecret<'_>> {
        let mut parts = text.strip_prefix(GRANT_SECRET_PREFIX)?.split('_');
        let grant_id = parts.next().filter(|id| is_grant_id(id))?;
        Some(GrantSecret { text, grant_id, generation: parts.next()?.parse::<u32>().ok()?.into() })
    }

    /// The code of a new grant, or else its current refresh token.
    pub fn current(stored: &StoredGrant) -> String {
        GrantSecret::write(stored, stored.generation)
    }

    fn write(stored: &StoredGrant, generation: i64) -> String {
        let named = format!("{GRANT_SECRET_PREFIX}{}_{generation}", stored.id);
        let key = hmac::Key::new(hmac::HMAC_SHA256, stored.grant.token_key.as_bytes());
        format!("{named}_{}", hex(hmac::sign(&key, named.as_bytes()).as_ref()))
    }

    /// Whether the gateway issued it for this grant. It may have been replaced since.
    pub fn belongs_to(&self, stored: &StoredGrant) -> bool {
        are_equal_secrets(self.text, &GrantSecret::write(stored, self.generation))
    }
}

pub fn is_grant_id(text: &str) -> bool {
    text.len() == 2 * GRANT_ID_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[derive(Serialize, Deserialize)]
pub struct AccessToken {
    #[serde(rename = "g")]
    pub grant_id: String,
    #[serde(rename = "s")]
    pub scopes: Vec<String>,
    #[serde(rename = "e")]
    pub expires_at: i64,
}

impl AccessToken {
    pub fn seal(&self, sealer: &Sealer, audience: &str) -> String {
        let lifetime = Duration::from_millis((self.expires_at - now_ms()).try_into().unwrap_or_default());
        let sealed =
            sealer.seal(SealPurpose::AccessToken, audience, lifetime + SEAL_MARGIN, Json::of(self).bytes());
        format!("{ACCESS_PREFIX}{sealed}")
    }

    /// It may have expired.
    pub fn open(sealer: &Sealer, audience: &str, text: &str) -> Option<AccessToken> {
        serde_json::from_slice(&sealer.open(
            SealPurpose::AccessToken,
            audience,
            text.strip_prefix(ACCESS_PREFIX)?,
        )?)
        .ok()
    }
}
