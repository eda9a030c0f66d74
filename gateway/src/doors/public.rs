//! The main listener's HTTP service, which sends each request to the MCP door or the REST door.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::handler::Handler;
use axum::response::Response;
use axum::routing::any;
use axum::{BoxError, Router};
use bytes::Bytes;
use http::header::ORIGIN;
use http::{Method, Request};

use super::address::{ListenerAddress, PeerAddress};
use super::admin::AdminState;
use super::mcp::{McpDoor, legacy_sse, streamable_http};
use super::refusal::Refusal;
use super::sign_in_service::{SignInRoute, SignInService};
use super::state::DoorState;
use super::{guard, panics, rest, well_known};

/// Serves everything on the main listener: MCP, REST, the `.well-known` documents, sign-in and the console.
pub struct PublicService {
    doors: DoorState,
    router: Router,
    /// Made at its first use, since most gateways have none.
    sign_in: OnceLock<SignInService>,
}

impl PublicService {
    pub fn new(mcp: Arc<McpDoor>, admin: Arc<AdminState>, address: ListenerAddress) -> PublicService {
        let doors = DoorState { mcp, admin, address };
        let router = Router::new()
            .fallback(any(serve_unrouted))
            // The MCP handler catches its own panics, which leaves only `rest.execute_path` to this layer.
            .layer(panics::catch_layer(Refusal::into_execute_tool_response))
            .merge(legacy_sse::routes())
            .merge(well_known::routes())
            .merge(rest::routes())
            .method_not_allowed_fallback(async || Refusal::method_not_allowed().into_problem())
            .with_state(doors.clone());
        PublicService { doors, router, sign_in: OnceLock::new() }
    }

    pub async fn serve<B>(&self, request: Request<B>, peer: Option<IpAddr>) -> Response
    where
        B: HttpBody<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        let snapshot = self.doors.gateway().snapshot();
        let routed = |mut request: Request<B>| {
            request.extensions_mut().insert(PeerAddress(peer));
            request.map(Body::new)
        };
        if let Err(refusal) = guard::check_via(snapshot.config(), request.headers()) {
            return refusal.into_problem();
        }
        if let Some(route) = SignInRoute::of(snapshot.config(), request.uri().path()) {
            let service = self.sign_in.get_or_init(|| SignInService::new(&self.doors));
            return Box::pin(service.serve(route, snapshot, routed(request))).await;
        }
        let is_mcp = streamable_http::is_mcp_path(request.uri().path());
        if let Err(refusal) = guard::check(snapshot.config(), self.doors.address, request.headers()) {
            return if is_mcp { refusal.into_rpc() } else { refusal.into_problem() };
        }
        // The fast path: nearly every request is MCP from outside a browser, which needs neither routing nor CORS.
        if is_mcp && !request.headers().contains_key(ORIGIN) {
            return streamable_http::serve(&self.doors, snapshot, request, peer).await;
        }
        Box::pin(guard::route_with_cors(self.router.clone(), snapshot, routed(request))).await
    }
}

/// Serves the paths that can't be fixed routes, because a reload may change them: MCP endpoints, and
/// `rest.execute_path`.
async fn serve_unrouted(State(doors): State<DoorState>, request: Request<Body>) -> Response {
    let snapshot = doors.gateway().snapshot();
    let path = request.uri().path();
    if streamable_http::is_mcp_path(path) {
        let peer = PeerAddress::of(request.extensions());
        streamable_http::serve(&doors, snapshot, request, peer).await
    } else if snapshot.config().rest.execute_path.as_deref() != Some(path) {
        Refusal::no_such_path().into_problem()
    } else if request.method() == Method::POST {
        rest::execute_tool.call(request, doors).await
    } else {
        Refusal::method_not_allowed().into_problem()
    }
}
