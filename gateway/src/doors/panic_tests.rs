//! A panic in a handler gives a 500 in its door's format. These tests cause one with a body that panics when read.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::Poll;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use serde_json::Value;

use super::{ListenerAddress, PublicService};
use crate::config::Config;
use crate::server::{RunMode, RunningGateway};

const ORIGIN: &str = "https://app.example";

pub fn start_gateway() -> (RunningGateway, ListenerAddress) {
    let text = format!("allowed_origins: ['{ORIGIN}']\nrest: {{execute_path: /run}}");
    let config = Config::from_text(&text, "/trunkline.yaml".as_ref(), Arc::default()).unwrap();
    let address = ListenerAddress { socket: "127.0.0.1:1".parse().unwrap(), tls: false };
    (RunningGateway::start(config, RunMode::Command).unwrap(), address)
}

/// The body of a 500 reply of `content_type`, which must not show the panic's message.
pub async fn internal_error(response: Response, content_type: &str) -> Value {
    assert_eq!(response.status(), StatusCode::INTERNAL_SERVER_ERROR);
    assert_eq!(response.headers()["content-type"], content_type);
    let body = response.into_body().collect().await.unwrap().to_bytes();
    assert!(!String::from_utf8_lossy(&body).contains("private"));
    serde_json::from_slice(&body).unwrap()
}

fn service() -> PublicService {
    let (running, address) = start_gateway();
    PublicService::new(running.mcp, running.admin, address)
}

fn panicking_post(path: &str) -> Request<Body> {
    let frames =
        futures_util::stream::poll_fn(|_| -> Poll<Option<Result<Bytes, Infallible>>> { panic!("private") });
    Request::post(path).header("content-type", "application/json").body(Body::from_stream(frames)).unwrap()
}

async fn assert_rpc_error(response: Response) {
    let body = internal_error(response, "application/json").await;
    assert_eq!(body["error"]["code"], -32603);
    assert_eq!(body["error"]["data"]["code"], "internal_error");
}

#[tokio::test]
async fn the_mcp_fast_path_answers_a_panic_with_a_json_rpc_error() {
    assert_rpc_error(service().serve(panicking_post("/mcp"), None).await).await;
}

#[tokio::test]
async fn a_browser_may_read_the_error() {
    let mut request = panicking_post("/mcp");
    request.headers_mut().insert("origin", ORIGIN.parse().unwrap());
    let response = service().serve(request, None).await;
    assert_eq!(response.headers()["access-control-allow-origin"], ORIGIN);
    assert_rpc_error(response).await;
}

#[tokio::test]
async fn the_sse_transport_answers_a_panic_with_a_json_rpc_error() {
    let service = service();
    let mut stream = service.serve(Request::get("/sse").body(Body::empty()).unwrap(), None).await.into_body();
    let opening = stream.frame().await.unwrap().unwrap().into_data().unwrap();
    let path = std::str::from_utf8(&opening).unwrap().split_once("data: ").unwrap().1.trim();
    assert_rpc_error(service.serve(panicking_post(path), None).await).await;
}

#[tokio::test]
async fn the_rest_door_answers_a_panic_in_the_format_of_the_route() {
    let service = service();
    for path in ["/v1/tools/any", "/v1/batch"] {
        let body =
            internal_error(service.serve(panicking_post(path), None).await, "application/problem+json").await;
        assert_eq!(body["code"], "internal_error", "{path}");
    }
    for path in ["/v1/execute-tool", "/run"] {
        let body = internal_error(service.serve(panicking_post(path), None).await, "application/json").await;
        assert_eq!(body["success"], false, "{path}");
        assert_eq!(body["code"], "internal_error", "{path}");
    }
}
