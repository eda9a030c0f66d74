//! The `Host` and `Origin` checks, and CORS. They keep a web page from using a gateway that its visitor can reach,
//! whether by a cross-origin request or by DNS rebinding.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use http::header::{HOST, ORIGIN, VIA};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use tower::{Layer, ServiceExt};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::address::ListenerAddress;
use super::refusal::Refusal;
use crate::call::Code;
use crate::config::{Settings, is_loopback_host};
use crate::snapshot::Snapshot;

/// The response headers that a page's script may read.
const EXPOSED_HEADERS: [&str; 5] =
    ["mcp-session-id", "mcp-protocol-version", "www-authenticate", "retry-after", "location"];
const PREFLIGHT_MAX_AGE: Duration = Duration::from_secs(600);

/// Refuses a foreign `Host` at a loopback listener, and an `Origin` that is neither the gateway's nor allowed.
pub fn check(settings: &Settings, listener: ListenerAddress, headers: &HeaderMap) -> Result<(), Refusal> {
    check_host(settings, listener, headers)?;
    let is_trusted = !headers.contains_key(ORIGIN)
        || is_own_origin(settings, listener, headers)
        || only_origin(headers).is_some_and(|origin| is_allowed_origin(settings, origin));
    if is_trusted {
        Ok(())
    } else {
        Err(forbidden("This Origin may not call the gateway. Add it to allowed_origins."))
    }
}

/// Refuses a request that this gateway has sent for a delegated upstream, by whatever name or route it has come back.
pub fn check_via(settings: &Settings, headers: &HeaderMap) -> Result<(), Refusal> {
    let is_own = |value: &HeaderValue| {
        memchr::memmem::find(value.as_bytes(), settings.via_name().as_bytes()).is_some()
    };
    if headers.get_all(VIA).iter().any(is_own) {
        return Err(forbidden("A delegated upstream can't point at the gateway's own listeners."));
    }
    Ok(())
}

pub fn check_host(
    settings: &Settings,
    listener: ListenerAddress,
    headers: &HeaderMap,
) -> Result<(), Refusal> {
    let public_host = || settings.public_url.as_ref().and_then(|url| url.0.host_str());
    let is_own_host = |name: &str| {
        is_loopback_host(name) || public_host().is_some_and(|own| own.eq_ignore_ascii_case(name))
    };
    if listener.socket.ip().is_loopback()
        && host(headers).is_some_and(|host| !is_own_host(without_port(host)))
    {
        return Err(forbidden(
            "This Host is not the gateway's. Use its loopback address, or set public_url to the address that callers use.",
        ));
    }
    Ok(())
}

/// Whether the request comes from one of the gateway's own pages.
pub fn is_own_origin(settings: &Settings, listener: ListenerAddress, headers: &HeaderMap) -> bool {
    only_origin(headers).is_some_and(|origin| {
        is_listener_origin(origin, listener, host(headers))
            || settings.public_url.as_ref().is_some_and(|url| url.0.origin().ascii_serialization() == origin)
    })
}

fn forbidden(detail: &str) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, Code::Denied.name(), detail)
}

fn host(headers: &HeaderMap) -> Option<&str> {
    headers.get(HOST).map(|host| host.to_str().unwrap_or_default())
}

/// `None` if the header is missing or repeated.
fn only_origin(headers: &HeaderMap) -> Option<&str> {
    let mut origins = headers.get_all(ORIGIN).iter();
    match (origins.next(), origins.next()) {
        (Some(only), None) => Some(only.to_str().unwrap_or_default()),
        _ => None,
    }
}

/// Whether `origin` is the listener itself. Whoever serves a page can point a DNS name here, so only an IP address
/// or a loopback name counts.
fn is_listener_origin(origin: &str, listener: ListenerAddress, host: Option<&str>) -> bool {
    let Some(authority) = origin.strip_prefix(listener.scheme()).and_then(|rest| rest.strip_prefix("://"))
    else {
        return false;
    };
    let name = without_port(authority);
    let is_on_listener_port =
        authority.rsplit_once(':').is_some_and(|(_, port)| port.parse() == Ok(listener.socket.port()));
    let is_ip_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    (is_loopback_host(name) && is_on_listener_port)
        || (Some(authority) == host && (is_ip_address || is_loopback_host(name)))
}

fn without_port(authority: &str) -> &str {
    match authority.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => authority,
    }
}

fn is_allowed_origin(settings: &Settings, origin: &str) -> bool {
    settings
        .allowed_origins
        .iter()
        .any(|allowed| allowed == "*" || allowed.trim_end_matches('/').eq_ignore_ascii_case(origin))
}

/// Passes a request to `router`, through CORS if its `Origin` is in `allowed_origins`. The layer is made for each
/// request, since a reload may change that list.
pub async fn route_with_cors(router: Router, snapshot: Arc<Snapshot>, request: Request) -> Response {
    let origin = request.headers().get(ORIGIN).and_then(|origin| origin.to_str().ok());
    let needs_cors = origin.is_some_and(|origin| is_allowed_origin(snapshot.config(), origin));
    // A slow request must not keep an old config's upstreams open.
    drop(snapshot);
    let Ok(response) = if needs_cors {
        cors_layer().layer(router).oneshot(request).await
    } else {
        router.oneshot(request).await
    };
    response
}

pub fn cors_layer() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .expose_headers(EXPOSED_HEADERS.map(HeaderName::from_static))
        .max_age(PREFLIGHT_MAX_AGE)
}
