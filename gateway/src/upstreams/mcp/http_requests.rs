//! The headers and HTTP methods that both HTTP transports use.

use std::sync::Arc;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method as HttpMethod};

use super::connection::{Connection, Transport};
use crate::call::{Failure, Request};
use crate::expr::Scope;
use crate::net::client::{Address, HttpResponse, JSON};
use crate::upstreams::{AttemptState, Identity};
use crate::wire::json::{Object, Rope};
use crate::wire::revision::{Method, Revision, headers};

const JSON_OR_EVENTS: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");
const EVENTS: HeaderValue = HeaderValue::from_static("text/event-stream");
/// Room for the headers that MCP and the HTTP client add to the configured ones.
const MAX_ADDED_HEADERS: usize = 8;

/// A JSON-RPC request on its way to the server: all that is needed to write its headers and read its response.
pub struct SentRequest<'a> {
    pub id: u64,
    pub revision: Revision,
    pub method: Method,
    pub params: &'a Object,
    /// The upstream's `headers`, forwarded headers and credentials.
    pub configured_headers: HeaderMap,
    /// The client's request that this one serves. `None` for the gateway's own.
    pub request: Option<&'a Arc<Request>>,
    pub attempt_state: Option<&'a AttemptState>,
}

/// The configured headers for a message that is part of no call. It is sent as `identity`, or else as the
/// connection's owner.
pub async fn configured_headers(
    connection: &Connection,
    identity: Option<&Arc<Identity>>,
) -> Result<HeaderMap, Failure> {
    let owner = connection.owner.identity();
    let identity = identity.or(owner.as_ref()).map(Arc::as_ref);
    connection.server.outbound.headers(identity, Scope::default()).await
}

/// The configured headers, and those that every POST on this connection has.
fn post_headers(connection: &Connection, configured: &HeaderMap) -> HeaderMap {
    let mut all = HeaderMap::with_capacity(configured.len() + MAX_ADDED_HEADERS);
    for (name, value) in configured {
        all.append(name, value.clone());
    }
    all.insert(ACCEPT, JSON_OR_EVENTS);
    all.insert(CONTENT_TYPE, JSON);
    if let Some(session_id) = connection.session_id() {
        all.insert(headers::SESSION, session_id.clone());
    }
    if !connection.is_stateless() {
        connection.cookies.write(&mut all);
    }
    all
}

/// All the headers of a JSON-RPC request.
pub fn request_headers(connection: &Connection, sent: &SentRequest<'_>) -> HeaderMap {
    let mut all = post_headers(connection, &sent.configured_headers);
    sent.revision.write_headers(sent.method, sent.params, &mut all);
    all
}

/// All the headers of anything but a JSON-RPC request: a notification, a response, a GET or a DELETE.
pub async fn session_headers(
    connection: &Connection,
    identity: Option<&Arc<Identity>>,
) -> Result<HeaderMap, Failure> {
    let mut all = post_headers(connection, &configured_headers(connection, identity).await?);
    if let Some(description) = connection.description.get() {
        all.insert(headers::VERSION, HeaderValue::from_static(description.revision.name()));
    }
    Ok(all)
}

pub fn server_address(connection: &Connection) -> Result<&Address, Failure> {
    connection.server.address.as_deref().ok_or_else(|| Failure::unreachable("it has no address"))
}

/// Where messages are posted, which on the legacy SSE transport is not the server's own address.
pub fn post_address(connection: &Connection) -> Result<&Address, Failure> {
    match &connection.transport {
        Transport::LegacySse { post_to } => {
            post_to.get().ok_or_else(|| Failure::unreachable("it has named no endpoint"))
        }
        _ => server_address(connection),
    }
}

pub async fn send(
    connection: &Connection,
    method: HttpMethod,
    address: &Address,
    headers: &HeaderMap,
    body: Rope,
) -> Result<HttpResponse, Failure> {
    let response = connection.server.client.send(method, address, || headers.clone(), body).await?;
    if response.status.is_success() {
        connection.keep_cookies(&response.headers);
    }
    Ok(response)
}

/// Sends a GET for events: the stream that stays open, or the rest of one that broke after `last_event_id`.
pub async fn get_events(
    connection: &Connection,
    mut headers: HeaderMap,
    last_event_id: Option<&str>,
) -> Result<HttpResponse, Failure> {
    headers.remove(CONTENT_TYPE);
    headers.insert(ACCEPT, EVENTS);
    if let Some(id) = last_event_id.and_then(|id| HeaderValue::from_bytes(id.as_bytes()).ok()) {
        headers.insert("last-event-id", id);
    }
    send(
        connection,
        HttpMethod::GET,
        &server_address(connection)?.for_open_stream(),
        &headers,
        Rope::default(),
    )
    .await
}

pub async fn delete_session(connection: &Connection) -> Result<HttpResponse, Failure> {
    let mut headers = session_headers(connection, None).await?;
    headers.remove(CONTENT_TYPE);
    send(connection, HttpMethod::DELETE, server_address(connection)?, &headers, Rope::default()).await
}
