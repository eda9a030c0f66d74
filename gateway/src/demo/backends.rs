//! Puts the demo's servers on loopback ports, with routes that stop and start the weather server to show fallback.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rmcp::ServerHandler;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, JoinSet};

use super::billing::Billing;
use super::servers::{self, Notes, Weather};

/// Stops the weather server, and starts it again at the same address.
struct WeatherSwitch {
    address: SocketAddr,
    running: Mutex<Option<JoinHandle<()>>>,
}

pub struct DemoUrls {
    pub weather: String,
    /// The REST backend, which also serves the other MCP servers, and the routes that stop and start the weather server.
    pub backend: String,
}

pub async fn start() -> io::Result<DemoUrls> {
    let weather = TcpListener::bind("127.0.0.1:0").await?;
    let backend = TcpListener::bind("127.0.0.1:0").await?;
    let address = weather.local_addr()?;
    let backend_address = backend.local_addr()?;
    let switch = Arc::new(WeatherSwitch { address, running: Mutex::new(Some(serve_weather(weather))) });
    let routes = Router::new()
        .route("/health", get(async || "ok\n"))
        .route("/execute-tool", post(execute))
        .route("/weather-server/stop", post(stop))
        .route("/weather-server/start", post(restart))
        .nest_service("/notes/mcp", mcp(Notes::default()))
        .nest_service("/billing/mcp", mcp(Billing::default()));
    serve(backend, routes.with_state(switch));
    Ok(DemoUrls { weather: format!("http://{address}"), backend: format!("http://{backend_address}") })
}

fn mcp<Server: ServerHandler + Clone>(server: Server) -> StreamableHttpService<Server, LocalSessionManager> {
    StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::default(),
        StreamableHttpServerConfig::default(),
    )
}

fn serve_weather(listener: TcpListener) -> JoinHandle<()> {
    serve(listener, Router::new().nest_service("/mcp", mcp(Weather)))
}

/// Aborting the task closes the port and every connection, as killing a process would.
fn serve(listener: TcpListener, routes: Router) -> JoinHandle<()> {
    tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            let service = TowerToHyperService::new(routes.clone());
            connections.spawn(
                hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
            );
            while connections.try_join_next().is_some() {}
        }
    })
}

/// The REST backend's version of the weather tools, which calls fall back to while the MCP server is down.
async fn execute(Json(call): Json<Value>) -> Json<Value> {
    Json(match (call["tool_name"].as_str(), call["parameters"]["city"].as_str()) {
        (Some("forecast"), Some(city)) => {
            json!({"success": true, "result": servers::forecast(city.into(), "rest")})
        }
        (Some("forecast"), None) => json!({"success": false, "error": "`city` is required"}),
        (Some("cities"), _) => json!({"success": true, "result": servers::cities("rest")}),
        _ => json!({"success": false, "error": "there is no such tool"}),
    })
}

async fn stop(State(switch): State<Arc<WeatherSwitch>>) -> &'static str {
    if let Some(running) = switch.running.lock().await.take() {
        running.abort();
        let _ = running.await;
    }
    "The weather server is down.\n"
}

async fn restart(State(switch): State<Arc<WeatherSwitch>>) -> String {
    let mut running = switch.running.lock().await;
    if running.is_none() {
        match TcpListener::bind(switch.address).await {
            Ok(listener) => *running = Some(serve_weather(listener)),
            Err(error) => return format!("The weather server can't start: {error}\n"),
        }
    }
    "The weather server is up.\n".into()
}
