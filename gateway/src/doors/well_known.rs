//! The documents under `/.well-known`, which need no sign-in.

use axum::Router;
use axum::extract::State;
use axum::response::Response;
use axum::routing::get;
use http::{HeaderMap, StatusCode, Uri};

use super::address::path_prefix;
use super::panics;
use super::refusal::Refusal;
use super::response::json_response;
use super::state::DoorState;
use crate::config::Settings;
use crate::wire::json::{Json, Object};

pub const RESOURCE_METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

pub fn routes() -> Router<DoorState> {
    Router::new()
        .route("/.well-known/jwks.json", get(public_keys))
        .route(RESOURCE_METADATA_PATH, get(resource_metadata))
        .route(&format!("{RESOURCE_METADATA_PATH}/{{*path}}"), get(resource_metadata))
        .layer(panics::catch_layer(Refusal::into_problem))
}

/// The keys with which upstreams verify the tokens that the gateway signs.
async fn public_keys(State(doors): State<DoorState>) -> Response {
    json_response(StatusCode::OK, doors.gateway().snapshot().runtime.public_keys.clone())
}

/// Protected resource metadata (RFC 9728), which tells a client where to get a token.
async fn resource_metadata(
    State(doors): State<DoorState>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let snapshot = doors.gateway().snapshot();
    let settings = &snapshot.config();
    let auth = settings
        .auth_config()
        .filter(|auth| auth.has_authorization_server())
        .ok_or_else(|| Refusal::not_found("This gateway accepts no issuer's tokens."))?;
    // The path goes back into a URL, so it must stay percent-encoded, which `Path` would undo.
    let path = uri.path().strip_prefix(RESOURCE_METADATA_PATH).unwrap_or_default().trim_end_matches('/');
    let path = door_path(settings, path).ok_or_else(Refusal::no_such_path)?;
    // Some clients read only the first, so the gateway itself comes first.
    let own_issuer = auth.login.as_ref().map(|_| doors.address.own_url(settings));
    let issuers: indexmap::IndexSet<_> =
        own_issuer.as_deref().into_iter().chain(auth.outside_issuers()).collect();
    let scopes = (!auth.scopes_supported.is_empty()).then(|| Json::of(&auth.scopes_supported));
    let document = Object::new()
        .with("resource", format!("{}{path}", doors.address.base_url(settings, &headers)))
        .with("authorization_servers", Json::of(&issuers))
        .with("bearer_methods_supported", Json::literal(r#"["header"]"#))
        .with_some("scopes_supported", scopes);
    Ok(json_response(StatusCode::OK, document))
}

/// The door's path that follows a well-known part. A client that derives such an address itself puts the proxy's
/// prefix there too.
pub fn door_path<'a>(settings: &Settings, path: &'a str) -> Option<&'a str> {
    let after_prefix = path.strip_prefix(path_prefix(settings));
    [Some(path), after_prefix]
        .into_iter()
        .flatten()
        .find(|path| (path.is_empty() || path.starts_with('/')) && is_door_path(settings, path))
}

/// Whether `path` is under one of the doors. Endpoint names are not checked, so that a caller with no token can't
/// learn which exist.
fn is_door_path(settings: &Settings, path: &str) -> bool {
    let first_segment = path.split('/').nth(1).unwrap_or_default();
    matches!(first_segment, "" | "mcp" | "sse" | "v1" | "openapi.json")
        || settings.rest.execute_path.as_deref() == Some(path)
}
