//! Tests of a whole gateway that take many seconds by its clock. It runs in the test's own runtime, whose clock the
//! test moves forward.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path as UrlPath, State};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{Stream, StreamExt, stream};
use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{self, Instant};

use super::{RunMode, RunningGateway};
use crate::config::Config;
use crate::doors::{ListenerAddress, PublicService};
use crate::net::client::HttpClient;

const SERVE: RunMode = RunMode::Serve { one_client: false };
const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";

fn start(config: &Value, mode: RunMode) -> RunningGateway {
    let config = Config::from_text(&config.to_string(), Path::new("/trunkline.yaml"), Arc::default());
    RunningGateway::start(config.unwrap(), mode).unwrap()
}

async fn until_settled(running: &RunningGateway) {
    running.gateway.until_settled().await;
}

/// Moves the clock forward a second at a time. It is not left paused, since a paused clock jumps to the next timer
/// whenever a task waits for a socket.
async fn skip_seconds(count: u32) {
    for _ in 0..count {
        time::pause();
        time::advance(Duration::from_secs(1)).await;
        time::resume();
        time::sleep(Duration::from_millis(2)).await;
    }
}

/// Fails the test where it would otherwise hang. The limit is under one keep-alive interval.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    time::timeout(Duration::from_secs(10), future).await.expect("gave up waiting")
}

/// A gateway's main listener, and a client for it.
struct TestServer {
    url: String,
    client: reqwest::Client,
    _running: RunningGateway,
}

impl TestServer {
    async fn start(upstreams: Value) -> TestServer {
        let running = start(&json!({"upstreams": upstreams}), SERVE);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let bound = ListenerAddress { socket: listener.local_addr().unwrap(), tls: false };
        let doors = Arc::new(PublicService::new(running.mcp.clone(), running.admin.clone(), bound));
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let doors = doors.clone();
                let service = service_fn(move |request| {
                    let doors = doors.clone();
                    async move { Ok::<_, Infallible>(doors.serve(request, None).await) }
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        soon(until_settled(&running)).await;
        let client = HttpClient::new(None).unwrap().reqwest_client().unwrap();
        TestServer { url: bound.url(), client, _running: running }
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url))
    }

    fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url)).json(body)
    }

    fn mcp(&self, revision: &str, method: &str, mut params: Value) -> RequestBuilder {
        if revision == MODERN {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        let request = self
            .post("/mcp", &rpc_request(method, &params))
            .header("accept", "application/json, text/event-stream")
            .header("mcp-protocol-version", revision)
            .header("mcp-method", method);
        match params["name"].as_str() {
            Some(name) => request.header("mcp-name", name),
            None => request,
        }
    }

    /// Opens a session at the SSE door. Returns its stream, and the path to post its messages to.
    async fn open_sse(&self) -> (reqwest::Response, String) {
        let mut stream = soon(self.get("/sse").send()).await.unwrap();
        let opening = read_until(&mut stream, "\n\n").await;
        let path = opening[opening.find("/messages").unwrap()..].trim().to_owned();
        soon(self.post(&path, &rpc_request("initialize", &initialize_params())).send()).await.unwrap();
        read_until(&mut stream, "serverInfo").await;
        (stream, path)
    }
}

fn rpc_request(method: &str, params: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params})
}

fn initialize_params() -> Value {
    json!({"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}})
}

fn begin(request: RequestBuilder) -> JoinHandle<reqwest::Response> {
    tokio::spawn(async { request.send().await.unwrap() })
}

async fn read_until(response: &mut reqwest::Response, wanted: &str) -> String {
    let mut text = String::new();
    while !text.contains(wanted) {
        let Some(chunk) = soon(response.chunk()).await.unwrap() else { panic!("no {wanted:?} in: {text}") };
        text += std::str::from_utf8(&chunk).unwrap();
    }
    text
}

/// A backend for every HTTP transport, whose one tool, `silent`, says nothing until it is released.
struct SilentBackend {
    calls: watch::Sender<usize>,
    released: watch::Sender<bool>,
    /// The way to each SSE session's stream, by the session's number.
    sse_sessions: Mutex<Vec<mpsc::Sender<Value>>>,
}

impl SilentBackend {
    /// Returns the backend, and its URL.
    async fn start() -> (Arc<SilentBackend>, String) {
        let backend = Arc::new(SilentBackend {
            calls: watch::Sender::new(0),
            released: watch::Sender::new(false),
            sse_sessions: Mutex::default(),
        });
        let router = Router::new()
            .route("/rest", post(async |backend: State<Arc<SilentBackend>>| backend.run_tool().await))
            .route("/mcp/{revision}", post(SilentBackend::streamable_http))
            .route(
                "/sse",
                get(async |backend: State<Arc<SilentBackend>>| Sse::new(backend.open_sse_session())),
            )
            .route("/messages/{session}", post(SilentBackend::sse_message))
            .with_state(backend.clone());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        (backend, url)
    }

    async fn until_called(&self, times: usize) {
        soon(self.calls.subscribe().wait_for(|calls| *calls >= times)).await.unwrap();
    }

    async fn run_tool(&self) -> &'static str {
        self.calls.send_modify(|calls| *calls += 1);
        self.released.subscribe().wait_for(|released| *released).await.unwrap();
        "done"
    }

    /// `None` for a notification.
    async fn answer(&self, revision: &str, message: &Value) -> Option<Value> {
        let id = message.get("id")?;
        let result = match message["method"].as_str()? {
            "server/discover" if revision == MODERN => {
                json!({"supportedVersions": [MODERN], "capabilities": {"tools": {}}})
            }
            "initialize" => json!({"protocolVersion": revision, "capabilities": {"tools": {}}}),
            "ping" => json!({}),
            "tools/list" => json!({"tools": [{"name": "silent", "inputSchema": {"type": "object"}}]}),
            "tools/call" => json!({"content": [{"type": "text", "text": self.run_tool().await}]}),
            _ => {
                return Some(
                    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "unknown"}}),
                );
            }
        };
        Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
    }

    async fn streamable_http(
        backend: State<Arc<Self>>,
        revision: UrlPath<String>,
        message: Json<Value>,
    ) -> Response {
        match backend.answer(&revision, &message).await {
            Some(answer) => Json(answer).into_response(),
            None => StatusCode::ACCEPTED.into_response(),
        }
    }

    fn open_sse_session(&self) -> impl Stream<Item = Result<Event, Infallible>> + use<> {
        let (sender, mut receiver) = mpsc::channel(64);
        let mut sessions = self.sse_sessions.lock();
        let endpoint = Event::default().event("endpoint").data(format!("/messages/{}", sessions.len()));
        sessions.push(sender);
        let messages = stream::poll_fn(move |context| receiver.poll_recv(context))
            .map(|message| Event::default().event("message").data(message.to_string()));
        stream::iter([endpoint]).chain(messages).map(Ok)
    }

    async fn sse_message(
        backend: State<Arc<Self>>,
        session: UrlPath<usize>,
        message: Json<Value>,
    ) -> StatusCode {
        let stream = backend.sse_sessions.lock()[session.0].clone();
        tokio::spawn(async move {
            if let Some(answer) = backend.answer("2024-11-05", &message).await {
                stream.send(answer).await.unwrap();
            }
        });
        StatusCode::ACCEPTED
    }
}

#[tokio::test]
async fn a_tool_that_is_silent_for_70_seconds_completes_on_every_transport_and_http_door() {
    let (backend, url) = SilentBackend::start().await;
    let child = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/reliability/kit/unruly_child.py");
    let declared =
        json!({"silent": {"request": {"method": "POST", "path": "/rest"}, "params": {"seconds": {}}}});
    let mut upstreams = json!({
        "stdio": {"command": "python3", "args": ["-S", child]},
        "rest": {"url": url, "type": "rest", "tools": declared},
        "modern": {"url": format!("{url}/mcp/{MODERN}")},
        "legacy": {"url": format!("{url}/mcp/{LEGACY}")},
        "sse": {"url": format!("{url}/sse"), "type": "sse"},
    });
    for upstream in upstreams.as_object_mut().unwrap().values_mut() {
        upstream["timeout"] = "2m".into();
        // The child runs by the real clock, so it could miss a probe while this one is moved forward.
        upstream["health"] = json!({"interval": "1h"});
    }
    let gateway = TestServer::start(upstreams.clone()).await;

    // The child's silence is in real seconds, and outlasts the skipping below.
    let arguments = json!({"seconds": 3});
    let (mut calls, mut sse_streams, mut jobs) = (Vec::new(), Vec::new(), Vec::new());
    for name in upstreams.as_object().unwrap().keys() {
        let tool = format!("{name}__silent");
        let tool_path = format!("/v1/tools/{tool}");
        soon(async { while gateway.get(&tool_path).send().await.unwrap().status() != StatusCode::OK {} })
            .await;
        let params = json!({"name": tool, "arguments": arguments});
        let execute = json!({"tool_name": tool, "parameters": arguments});
        calls.extend(
            [
                gateway.mcp(MODERN, "tools/call", params.clone()),
                gateway.mcp(LEGACY, "tools/call", params.clone()),
                gateway.post(&tool_path, &arguments),
                gateway.post("/v1/execute-tool", &execute),
                gateway.post("/v1/batch", &json!({"calls": [execute]})),
            ]
            .map(begin),
        );
        let (stream, messages_path) = gateway.open_sse().await;
        soon(gateway.post(&messages_path, &rpc_request("tools/call", &params)).send()).await.unwrap();
        sse_streams.push(stream);
        let job = soon(gateway.post(&tool_path, &arguments).header("prefer", "respond-async").send())
            .await
            .unwrap();
        let location = job.headers()["location"].to_str().unwrap();
        jobs.push(location[location.find("/v1/jobs/").unwrap()..].to_owned());
    }
    // Seven calls go to each upstream, and all but the child are this backend.
    backend.until_called(7 * 4).await;

    skip_seconds(70).await;
    backend.released.send_replace(true);
    for call in calls {
        read_until(&mut soon(call).await.unwrap(), "\"done\"").await;
    }
    for mut stream in sse_streams {
        read_until(&mut stream, "\"done\"").await;
    }
    for path in jobs {
        let ended = async {
            loop {
                let job: Value = gateway.get(&path).send().await.unwrap().json().await.unwrap();
                if job["status"] != "working" {
                    break job;
                }
            }
        };
        assert_eq!(soon(ended).await["result"]["content"][0]["text"], "done");
    }
}

#[tokio::test]
async fn a_silent_call_and_every_kind_of_idle_stream_carry_keep_alive_comments() {
    let (backend, url) = SilentBackend::start().await;
    let gateway = TestServer::start(json!({"a": {"url": format!("{url}/mcp/{MODERN}")}})).await;

    // Each stream's opening is read first, so that a comment that only opens the stream doesn't count.
    let listen = json!({"notifications": {"toolsListChanged": true}});
    let mut modern = soon(gateway.mcp(MODERN, "subscriptions/listen", listen).send()).await.unwrap();
    read_until(&mut modern, "acknowledged").await;
    let opened = soon(gateway.mcp(LEGACY, "initialize", initialize_params()).send()).await.unwrap();
    let session = &opened.headers()["mcp-session-id"];
    let mut legacy = soon(gateway.get("/mcp").header("mcp-session-id", session).send()).await.unwrap();
    read_until(&mut legacy, "\n\n").await;
    let mut streams = vec![modern, legacy, gateway.open_sse().await.0];
    let calls = [MODERN, LEGACY]
        .map(|revision| begin(gateway.mcp(revision, "tools/call", json!({"name": "a__silent"}))));
    backend.until_called(calls.len()).await;

    skip_seconds(15).await;
    for call in calls {
        streams.push(soon(call).await.unwrap());
    }
    for stream in &mut streams {
        assert!(read_until(stream, "\n\n").await.starts_with(':'));
        assert_eq!(stream.headers()["x-accel-buffering"], "no");
    }
    backend.released.send_replace(true);
    for call in &mut streams[3..] {
        read_until(call, "\"done\"").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_waits_longer_for_a_slow_child_than_a_running_gateway_does() {
    let config = json!({"upstreams": {"slow": {"command": "sh", "args": ["-c", "cat > /dev/null; true"]}}});
    for (mode, expected_seconds) in [(SERVE, 5), (RunMode::Command, 20)] {
        let started = Instant::now();
        until_settled(&start(&config, mode)).await;
        assert_eq!(started.elapsed().as_secs(), expected_seconds);
    }
}
