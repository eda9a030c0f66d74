//! The admin listener's HTTP service and routes.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};

use super::state::AdminState;
use super::status;
use crate::doors::address::ListenerAddress;
use crate::doors::refusal::Refusal;
use crate::doors::response::{json_response, response};
use crate::doors::{guard, panics};
use crate::net::offload;
use crate::wire::json::Json;

const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
     img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// Serves everything on the admin listener.
pub struct AdminService {
    state: Arc<AdminState>,
    address: ListenerAddress,
    router: Router,
}

impl AdminService {
    pub fn new(state: Arc<AdminState>, address: ListenerAddress) -> AdminService {
        AdminService::with_routes(routes(), state, address)
    }

    fn with_routes(
        routes: Router<Arc<AdminState>>,
        state: Arc<AdminState>,
        address: ListenerAddress,
    ) -> AdminService {
        let router = routes.layer(panics::catch_layer(Refusal::into_problem)).with_state(state.clone());
        AdminService { state, address, router }
    }

    pub async fn serve(&self, request: Request) -> Response {
        let snapshot = self.state.gateway.snapshot();
        let checked = guard::check_via(snapshot.config(), request.headers())
            .and_then(|()| guard::check(snapshot.config(), self.address, request.headers()));
        if let Err(refusal) = checked {
            return refusal.into_problem();
        }
        let mut response = guard::route_with_cors(self.router.clone(), snapshot, request).await;
        let headers = [
            (CONTENT_SECURITY_POLICY, SECURITY_POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-store"),
        ];
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

fn routes() -> Router<Arc<AdminState>> {
    let fixed = |content_type: &'static str, body: &'static str| {
        get(async move || text(StatusCode::OK, content_type, body))
    };
    Router::new()
        .route("/", fixed("text/html; charset=utf-8", include_str!("page/index.html")))
        .route("/page.css", fixed("text/css; charset=utf-8", include_str!("page/page.css")))
        .route("/page.js", fixed("text/javascript; charset=utf-8", include_str!("page/page.js")))
        .route("/healthz", fixed(PLAIN_TEXT, "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/status.json", get(status_json))
        .route("/catalog.json", get(catalog_json))
        .fallback(async || {
            Refusal::not_found(
                "This is the admin listener: try /, /healthz, /readyz, /metrics or /status.json.",
            )
        })
}

async fn readiness(State(state): State<Arc<AdminState>>) -> Response {
    if state.is_ready() {
        return text(StatusCode::OK, PLAIN_TEXT, "ready\n");
    }
    let why = if state.gateway.draining.is_cancelled() { "draining\n" } else { "starting\n" };
    text(StatusCode::SERVICE_UNAVAILABLE, PLAIN_TEXT, why)
}

async fn metrics(State(state): State<Arc<AdminState>>) -> Response {
    text(StatusCode::OK, prometheus::TEXT_FORMAT, status::metrics(&state.gateway))
}

async fn status_json(State(state): State<Arc<AdminState>>) -> Response {
    json_response(StatusCode::OK, Json::from(status::summary(&state)))
}

async fn catalog_json(State(state): State<Arc<AdminState>>) -> Response {
    // A large catalog takes long to write, and `/healthz` must not wait for that.
    offload::leave_worker().await;
    json_response(StatusCode::OK, Json::from(status::catalog(&state.gateway)))
}

fn text(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    response(status, HeaderValue::from_static(content_type), body)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doors::panic_tests::{internal_error, start_gateway};

    #[tokio::test]
    async fn a_panic_in_a_handler_gives_a_problem_document() {
        async fn panicking() -> Response {
            panic!("private")
        }
        let (running, address) = start_gateway();
        let service =
            AdminService::with_routes(routes().route("/panic", get(panicking)), running.admin, address);
        let response = service.serve(Request::get("/panic").body(Body::empty()).unwrap()).await;
        assert_eq!(internal_error(response, "application/problem+json").await["code"], "internal_error");
    }
}
