//! One JWT, and the check of its signature and times.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use serde::de::IgnoredAny;

use super::keys::KeySet;
use crate::auth::error::SignInError;
use crate::wire::json::Json;

/// A token that has the form of a JWT. Its claims can't be trusted until `verify` has passed.
pub struct UnverifiedJwt<'a> {
    pub text: &'a str,
    pub claims: Json,
    algorithm: Algorithm,
    key_id: Option<String>,
}

impl UnverifiedJwt<'_> {
    pub fn parse(token: &[u8]) -> Result<UnverifiedJwt<'_>, SignInError> {
        let text = std::str::from_utf8(token).map_err(|_| SignInError::MALFORMED)?;
        let decode_part = |index| {
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.split('.').nth(index)?).ok()?;
            Json::parse(bytes.into()).ok().filter(|json| json.object().is_some())
        };
        let (header, claims) = decode_part(0).zip(decode_part(1)).ok_or(SignInError::MALFORMED)?;
        // `crit` names extensions that a verifier must understand, and this one knows none.
        if header.get("crit").is_some() {
            return Err(SignInError::MALFORMED);
        }
        let algorithm =
            header.string("alg").and_then(|name| name.parse().ok()).ok_or(SignInError::WRONG_ALGORITHM)?;
        Ok(UnverifiedJwt { text, claims, algorithm, key_id: header.string("kid") })
    }

    /// Checks the signature and the times.
    pub async fn verify(&self, keys: &Arc<KeySet>, leeway: Duration) -> Result<(), SignInError> {
        let mut validation = Validation::new(self.algorithm);
        validation.set_required_spec_claims(&["exp", "iss"]);
        validation.validate_aud = false;
        validation.leeway = leeway.as_secs();
        validation.validate_nbf = true;

        let keys = keys.find_or_fetch(self.key_id.as_deref()).await;
        let mut refusal =
            if keys.is_empty() { SignInError::UNKNOWN_KEY } else { SignInError::WRONG_ALGORITHM };
        for key in keys.iter().filter(|key| key.algorithms.contains(&self.algorithm)) {
            let Err(error) = jsonwebtoken::decode::<IgnoredAny>(self.text, &key.key, &validation) else {
                return Ok(());
            };
            refusal = match error.kind() {
                ErrorKind::ExpiredSignature => return Err(SignInError::EXPIRED),
                ErrorKind::ImmatureSignature => return Err(SignInError::NOT_YET_VALID),
                ErrorKind::MissingRequiredClaim(_) | ErrorKind::InvalidClaimFormat(_) => {
                    return Err(SignInError::MISSING_CLAIM);
                }
                ErrorKind::InvalidToken | ErrorKind::Base64(_) | ErrorKind::Json(_) => {
                    return Err(SignInError::MALFORMED);
                }
                _ => SignInError::BAD_SIGNATURE,
            };
        }
        Err(refusal)
    }
}
