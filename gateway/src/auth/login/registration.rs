//! Dynamic client registration (RFC 7591), which keeps no state (its appendix A.5.2): a client's id is its metadata.
//!
//! Anyone may register, so an id needs no signature: making one up gains nothing over asking for one. The config's
//! rules apply at each use. So a flood of registrations fills no table and evicts nobody, and an id outlasts any secret.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use super::error::OAuthError;
use super::redirects;
use crate::auth::discovery::listed;
use crate::config::LoginConfig;
use crate::telemetry::now_ms;
use crate::util::crypto::{hex, random_id, random_secret, sha256};
use crate::wire::json::{Json, Object};

/// The `1` is the version of the format.
const ID_PREFIX: &str = "tlc1_";
const MAX_ID_LEN: usize = 2048;
const MAX_NAME_CHARS: usize = 80;

/// What a client's id holds, as JSON in base64url. The keys are short, since the id travels in URLs.
#[derive(Serialize, Deserialize)]
pub struct RegisteredClient {
    /// Makes two registrations of the same metadata two clients.
    #[serde(rename = "i")]
    nonce: String,
    #[serde(rename = "n")]
    pub name: String,
    #[serde(rename = "r")]
    pub redirect_uris: Vec<String>,
    /// The SHA-256 of its secret in hex, if it has one.
    #[serde(rename = "s", default, skip_serializing_if = "Option::is_none")]
    pub secret_digest: Option<String>,
}

impl RegisteredClient {
    pub fn from_id(client_id: &str) -> Option<RegisteredClient> {
        let encoded = client_id.strip_prefix(ID_PREFIX).filter(|_| client_id.len() <= MAX_ID_LEN)?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
    }
}

/// A name that a client gave itself, cut to a length that a page can show.
pub fn short_name(name: &str) -> String {
    name.trim().chars().take(MAX_NAME_CHARS).collect()
}

/// Gives the response to a registration request. What the gateway doesn't support or allow is left out of it, since
/// clients ask for all that they could use.
pub fn register(login: &LoginConfig, metadata: &Json) -> Result<Object, OAuthError> {
    if metadata.object().is_none() {
        return Err(OAuthError::new(
            "invalid_client_metadata",
            "Send the client's metadata as a JSON object.",
        ));
    }
    let mut redirect_uris = listed(metadata, "redirect_uris").unwrap_or_default();
    redirect_uris.retain(|uri| redirects::is_allowed(login, uri));
    if redirect_uris.is_empty() {
        let advice = "None of the redirect_uris is allowed here. Use a loopback address, or ask the gateway's operator \
                      to add yours to auth.login.redirect_uris.";
        return Err(OAuthError::new("invalid_redirect_uri", advice));
    }
    let auth_method = match metadata.string("token_endpoint_auth_method").as_deref() {
        Some("client_secret_basic") | None => "client_secret_basic",
        Some("client_secret_post") => "client_secret_post",
        Some(_) => "none",
    };
    let secret = (auth_method != "none").then(random_secret);
    let client = RegisteredClient {
        nonce: random_id(),
        name: short_name(&metadata.string("client_name").unwrap_or_default()),
        redirect_uris,
        secret_digest: secret.as_ref().map(|secret| hex(&sha256(secret.as_bytes()))),
    };
    let client_id = format!("{ID_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(Json::of(&client).bytes()));
    if client_id.len() > MAX_ID_LEN {
        return Err(OAuthError::new(
            "invalid_client_metadata",
            "The redirect_uris are too long together. Send fewer.",
        ));
    }
    Ok(Object::new()
        .with("client_id", client_id)
        .with("client_id_issued_at", now_ms() / 1000)
        .with_some("client_secret_expires_at", secret.is_some().then_some(0_u64))
        .with_some("client_secret", secret)
        .with_some("client_name", Some(client.name).filter(|name| !name.is_empty()))
        .with("redirect_uris", Json::of(&client.redirect_uris))
        .with("token_endpoint_auth_method", auth_method)
        .with("grant_types", Json::literal(r#"["authorization_code","refresh_token"]"#))
        .with("response_types", Json::literal(r#"["code"]"#)))
}
