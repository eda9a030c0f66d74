//! The routes that OAuth clients call: metadata, registration, tokens and revocation. They read no cookie, so any
//! origin may call them.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CACHE_CONTROL, PRAGMA, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use percent_encoding::percent_decode_str;

use crate::auth::accounts::{Accounts, grants};
use crate::auth::login::{
    AuthorizationServer, FormParams, OAuthError, clients, registration, token_endpoint,
};
use crate::config::Registration;
use crate::doors::pages::{Site, read_form, read_small_body};
use crate::doors::refusal::Refusal;
use crate::doors::response::{json_response, response};
use crate::doors::state::DoorState;
use crate::doors::well_known::{RESOURCE_METADATA_PATH, door_path};
use crate::net::client::JSON;
use crate::telemetry::metrics::METRICS;
use crate::wire::json::{Json, Object};

const METADATA_PATH: &str = "/.well-known/oauth-authorization-server";
const NO_CACHING: [(HeaderName, &str); 2] = [(CACHE_CONTROL, "no-store"), (PRAGMA, "no-cache")];

/// Whether `endpoint_routes` or the resource metadata serves this path.
pub fn is_endpoint_path(path: &str) -> bool {
    matches!(path, "/oauth/register" | "/oauth/token" | "/oauth/revoke")
        || path.starts_with(RESOURCE_METADATA_PATH)
        || path.contains(METADATA_PATH)
}

pub fn endpoint_routes() -> Router<DoorState> {
    Router::new()
        .route("/oauth/register", post(register))
        .route("/oauth/token", post(token))
        .route("/oauth/revoke", post(revoke))
        .fallback(get(metadata))
}

fn server_of(site: &Site) -> Result<AuthorizationServer, OAuthError> {
    site.authorization_server().ok_or_else(|| OAuthError::invalid_request("This gateway signs nobody in."))
}

/// RFC 8414 puts the issuer's path after the well-known part. Older clients put their MCP URL's path there, or before it.
async fn metadata(site: Site, uri: Uri) -> Result<Response, Refusal> {
    let path = uri.path().trim_end_matches('/');
    let rest = path.strip_prefix(METADATA_PATH).or_else(|| path.strip_suffix(METADATA_PATH));
    let server = rest.and_then(|rest| door_path(site.settings(), rest)).and(site.authorization_server());
    Ok(json_response(StatusCode::OK, server.ok_or_else(Refusal::no_such_path)?.metadata()))
}

async fn register(site: Site, body: Body) -> Result<Response, OAuthError> {
    let server = server_of(&site)?;
    if !server.login.settings.offers(Registration::Dynamic) {
        let advice = "Clients can't register themselves here. Ask the gateway's operator for a client id.";
        return Ok(Refusal::not_found(advice).into_problem());
    }
    let metadata = read_small_body(&site, body).await.and_then(|bytes| Json::parse(bytes).ok());
    let metadata = metadata.ok_or_else(|| {
        OAuthError::new("invalid_client_metadata", "Send the client's metadata as JSON, in 16 KiB at most.")
    })?;
    Ok(uncached(StatusCode::CREATED, registration::register(&server.login.settings, &metadata)?))
}

async fn token(site: Site, body: Body) -> Result<Response, OAuthError> {
    let server = server_of(&site)?;
    let issuing = async {
        let (client, params) = read_request(&site, &server, body).await?;
        token_endpoint::issue(&server, &client, &params).await
    };
    let issued = issuing.await;
    METRICS
        .token_requests
        .with_label_values(&[issued.as_ref().map_or_else(|error| error.code, |_| "ok")])
        .inc();
    let issued = issued?;
    site.snapshot.runtime.authenticator.preload(&issued.access_token).await;
    let (grant_id, generation) = (issued.grant.id, issued.grant.generation);
    if generation <= 1 || issued.grant.delivered_at != 0 {
        return Ok(uncached(StatusCode::OK, issued.response));
    }
    let json = issued.response.to_json();
    let reply = RefreshReply { json, accounts: server.accounts, grant_id, generation };
    Ok((NO_CACHING, response(StatusCode::OK, JSON, Bytes::from_owner(reply))).into_response())
}

/// The body of the reply to a refresh. The connection drops it once the socket has taken its bytes, and only then may
/// the store say that it was delivered: after a crash before that, the old refresh token must stay usable.
struct RefreshReply {
    json: Json,
    accounts: Arc<Accounts>,
    grant_id: String,
    generation: i64,
}

impl AsRef<[u8]> for RefreshReply {
    fn as_ref(&self) -> &[u8] {
        self.json.bytes()
    }
}

impl Drop for RefreshReply {
    fn drop(&mut self) {
        let (accounts, generation) = (self.accounts.clone(), self.generation);
        let grant_id = std::mem::take(&mut self.grant_id);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime
                .spawn(async move { grants::mark_delivered(&accounts.store, &grant_id, generation).await });
        }
    }
}

async fn revoke(site: Site, body: Body) -> Result<Response, OAuthError> {
    let server = server_of(&site)?;
    let (client, params) = read_request(&site, &server, body).await?;
    token_endpoint::revoke(&server, &client, &params).await?;
    Ok(uncached(StatusCode::OK, Object::new()))
}

/// Reads the form, and authenticates its client by HTTP Basic or by the form's own fields.
async fn read_request(
    site: &Site,
    server: &AuthorizationServer,
    body: Body,
) -> Result<(String, FormParams), OAuthError> {
    let params = read_form(site, body)
        .await
        .ok_or_else(|| OAuthError::invalid_request("Send a form of 16 KiB at most."))?;
    let (form_id, form_secret) = (params.get("client_id")?, params.get("client_secret")?);
    let settings = &server.login.settings;
    let client = match (basic_credentials(&site.headers), form_id) {
        (Some((id, secret)), _) => {
            // RFC 6749 has both parts form-encoded, and many clients send them as they are.
            let decode =
                |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
            let decoded_id = decode(&id);
            if form_id.is_some_and(|form_id| form_id != id && form_id != decoded_id) {
                return Err(OAuthError::invalid_request(
                    "The Authorization header and the form name different clients.",
                ));
            }
            clients::authenticate(settings, &decoded_id, Some(&decode(&secret)))
                .or_else(|_| clients::authenticate(settings, &id, Some(&secret)))?
        }
        (None, Some(id)) => clients::authenticate(settings, id, form_secret)?,
        (None, None) => {
            return Err(OAuthError::new(
                "invalid_client",
                "Send client_id, in a form (application/x-www-form-urlencoded).",
            ));
        }
    };
    Ok((client, params))
}

fn basic_credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded =
        BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let (id, secret) = str::from_utf8(&decoded).ok()?.split_once(':')?;
    Some((id.into(), secret.into()))
}

fn uncached(status: StatusCode, body: Object) -> Response {
    (NO_CACHING, json_response(status, body)).into_response()
}

impl IntoResponse for OAuthError {
    fn into_response(self) -> Response {
        let (status, header) = match self.code {
            _ if self.is_unavailable() => {
                (StatusCode::SERVICE_UNAVAILABLE, Some((RETRY_AFTER, HeaderValue::from(5))))
            }
            "invalid_client" => (
                StatusCode::UNAUTHORIZED,
                Some((WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"trunkline\""))),
            ),
            _ => (StatusCode::BAD_REQUEST, None),
        };
        let mut response = uncached(
            status,
            Object::new().with("error", self.code).with("error_description", self.description),
        );
        response.headers_mut().extend(header);
        response
    }
}
