//! The HTTP side of signing in: the extractor that handlers take, and the `WWW-Authenticate` challenges.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use http::header::WWW_AUTHENTICATE;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::address::PeerAddress;
use super::refusal::Refusal;
use super::state::DoorState;
use super::well_known::RESOURCE_METADATA_PATH;
use crate::auth::SignInError;
use crate::call::{Caller, Code, Door, Failure};
use crate::config::Settings;
use crate::pipeline::record_failed_sign_in;
use crate::snapshot::Snapshot;

/// A caller who has signed in, with the snapshot that checked them and that serves the rest of the request.
///
/// As an extractor it signs in at the MCP door; the REST door wraps it in `RestCaller`. It moves the request's
/// headers into `headers` to save a copy, so a later extractor finds none.
pub struct SignedIn {
    pub snapshot: Arc<Snapshot>,
    pub caller: Arc<Caller>,
    pub headers: HeaderMap,
    pub address: Option<IpAddr>,
}

impl SignedIn {
    pub async fn at_door(
        doors: &DoorState,
        snapshot: Arc<Snapshot>,
        head: &mut Parts,
        door: Door,
    ) -> Result<SignedIn, Refusal> {
        let address = PeerAddress::of(&head.extensions);
        let caller = authenticate(doors, &snapshot, head, address, door).await?;
        Ok(SignedIn { snapshot, caller, headers: std::mem::take(&mut head.headers), address })
    }
}

impl FromRequestParts<DoorState> for SignedIn {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, doors: &DoorState) -> Result<SignedIn, Refusal> {
        SignedIn::at_door(doors, doors.gateway().snapshot(), head, Door::Mcp).await
    }
}

/// Checks a request's token or API key, and that a key which is tied to an endpoint is used there.
pub async fn authenticate(
    doors: &DoorState,
    snapshot: &Snapshot,
    head: &Parts,
    address: Option<IpAddr>,
    door: Door,
) -> Result<Arc<Caller>, Refusal> {
    let caller = snapshot.runtime.authenticator.caller(&head.headers).await.map_err(|error| {
        let line_id = record_failed_sign_in(snapshot, door, &head.headers, address, error);
        let refusal = refusal(doors, snapshot.config(), head, error);
        match line_id {
            Some(id) => refusal.member("id", &*id),
            None => refusal,
        }
    })?;
    match &caller.only_endpoint {
        Some(endpoint) if !is_path_of(endpoint, head.uri.path()) => Err(Refusal::wrong_endpoint(endpoint)),
        _ => Ok(caller),
    }
}

/// A post to `/messages` is checked against the endpoint of its stream, once that is known.
fn is_path_of(endpoint: &str, path: &str) -> bool {
    let name = path.strip_prefix("/mcp/").or_else(|| path.strip_prefix("/sse/"));
    path == "/messages" || name.is_some_and(|name| name.trim_matches('/') == endpoint)
}

/// A 401 with a challenge. A token that can't be checked gets 503, since a client would throw it away at a 401.
#[cold]
fn refusal(doors: &DoorState, settings: &Settings, head: &Parts, error: SignInError) -> Refusal {
    let mut fields = match error {
        SignInError::UNAVAILABLE => {
            return Failure::new(Code::Unavailable, error.advice).waiting(Duration::from_secs(5)).into();
        }
        SignInError::MISSING => Vec::new(),
        _ => vec![("error", "invalid_token"), ("error_description", error.advice)],
    };
    let scopes = settings.auth_config().map(|auth| auth.scopes_supported.join(" ")).unwrap_or_default();
    if !scopes.is_empty() {
        fields.push(("scope", &scopes));
    }
    let challenge = challenge(doors, settings, &head.headers, head.uri.path(), &fields);
    Refusal::new(StatusCode::UNAUTHORIZED, Code::Unauthenticated.name(), error.advice).header(challenge)
}

/// The `insufficient_scope` challenge for a call that failed for lack of scopes. `None` for any other failure.
pub fn scope_challenge(
    doors: &DoorState,
    headers: &HeaderMap,
    path: &str,
    failure: &Failure,
) -> Option<(HeaderName, HeaderValue)> {
    if failure.scopes.is_empty() {
        return None;
    }
    let fields = [("error", "insufficient_scope"), ("scope", &failure.scopes.join(" "))];
    challenge(doors, doors.gateway().snapshot().config(), headers, path, &fields)
}

/// A `Bearer` challenge (RFC 6750) with `fields`. If the gateway accepts an issuer's tokens, the challenge also
/// points to the resource metadata for `path`.
fn challenge(
    doors: &DoorState,
    settings: &Settings,
    headers: &HeaderMap,
    path: &str,
    fields: &[(&str, &str)],
) -> Option<(HeaderName, HeaderValue)> {
    let has_issuer = settings.auth_config().is_some_and(|auth| auth.has_authorization_server());
    // An SSE client posts to `/messages`, but the resource that it knows is `/sse`.
    let resource = if path == "/messages" { "/sse" } else { path.trim_end_matches('/') };
    let metadata_url = has_issuer
        .then(|| format!("{}{RESOURCE_METADATA_PATH}{resource}", doors.address.base_url(settings, headers)));
    let quoted: Vec<_> = [("realm", "trunkline")]
        .into_iter()
        .chain(fields.iter().copied())
        .chain(metadata_url.as_deref().map(|url| ("resource_metadata", url)))
        .map(|(name, value)| format!("{name}=\"{}\"", value.replace(['"', '\\'], "")))
        .collect();
    Some((WWW_AUTHENTICATE, format!("Bearer {}", quoted.join(", ")).try_into().ok()?))
}
