//! Services, a stand-in for the API server, and a way to give the gateway its own system files.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;

pub use crate::support::*;

pub const LABEL: &str = "trunkline/upstream";
pub const DISCOVERY_UP: &str = "trunkline_discovery_up";

pub fn port_of(url: &str) -> u16 {
    url::Url::parse(url).unwrap().port().unwrap()
}

/// A labelled Service that leads to the port of `url`. The names of `annotations` go without `trunkline/`.
pub fn service(namespace: &str, name: &str, url: &str, annotations: &[(&str, &str)]) -> Value {
    let annotations: serde_json::Map<_, _> =
        annotations.iter().map(|(name, value)| (format!("trunkline/{name}"), json!(value))).collect();
    json!({
        "metadata": {"namespace": namespace, "name": name, "labels": {LABEL: "true"}, "annotations": annotations},
        "spec": {"type": "ExternalName", "externalName": "localhost", "ports": [{"port": port_of(url)}]},
    })
}

pub fn sorted_tools(client: &Client) -> Vec<String> {
    let mut names = client.tool_names();
    names.sort();
    names
}

/// Waits until the gateway lists exactly these tools, which are sorted.
#[track_caller]
pub fn wait_tools(gateway: &Gateway, expected: &[&str]) {
    let client = gateway.client(MODERN);
    eventually(&format!("the tools {expected:?}"), || sorted_tools(&client) == expected);
}

/// Waits until the status page shows a Service, given as `namespace/name`, as refused.
#[track_caller]
pub fn wait_refused(gateway: &Gateway, service: &str) -> Value {
    let source = format!("Service {service}");
    wait_for(&format!("{source} to be refused"), || {
        let status = gateway.admin_get("/status.json").json();
        status["refused"].as_array()?.iter().find(|refused| refused["source"] == *source).cloned()
    })
}

#[track_caller]
pub fn wait_discovery_up(gateway: &Gateway, source: &str, value: u8) {
    let series = format!("{DISCOVERY_UP}{{source=\"{source}\"}} {value}");
    eventually(&series, || gateway.admin_get("/metrics").text.contains(&series));
}

/// The binary, in a mount namespace of its own. `mounts` is a shell command that runs there first, in the folder.
pub fn with_mounts(setup: &Setup, mounts: &str, args: &[&str]) -> Command {
    let script = format!("{mounts} && exec \"$@\"");
    let mut command = setup.command_of(Path::new("unshare"), &["-rm", "sh", "-c", &script, "sh"]);
    command.arg(binary()).args(args);
    command
}

#[derive(Default)]
struct ApiState {
    services: Vec<Value>,
    /// The lines that the watch has yet to send.
    events: Vec<String>,
    /// How many requests for a later page are still to get a 410.
    expired_pages: usize,
}

/// Lists Services two to a page, and sends the events that a test gives it. It serves one watch at a time.
pub struct MockApi {
    pub backend: Backend,
    state: Arc<Mutex<ApiState>>,
}

impl MockApi {
    pub const VERSION: &str = "41";
    const PAGE_SIZE: usize = 2;

    pub fn new(services: Vec<Value>) -> Self {
        let state = Arc::new(Mutex::new(ApiState { services, ..ApiState::default() }));
        let served = state.clone();
        let backend = Backend::new(move |request, out| match query(request, "watch").as_str() {
            "true" => Self::watch(&served, out),
            _ => Self::list(&mut served.lock(), request, out),
        });
        Self { backend, state }
    }

    fn list(state: &mut ApiState, request: &Request, out: &mut Responder) {
        let start: usize = query(request, "continue").parse().unwrap_or(0);
        if start > 0 && state.expired_pages > 0 {
            state.expired_pages -= 1;
            return out.json(410, Self::expired());
        }
        let end = state.services.len().min(start + Self::PAGE_SIZE);
        let next = if end < state.services.len() { end.to_string() } else { String::new() };
        let metadata = json!({"resourceVersion": Self::VERSION, "continue": next});
        out.json(200, json!({"metadata": metadata, "items": state.services[start..end]}));
    }

    fn watch(state: &Mutex<ApiState>, out: &mut Responder) {
        out.begin("application/json");
        while out.is_open() {
            for line in std::mem::take(&mut state.lock().events) {
                // An event need not arrive in one piece.
                let (first, second) = line.as_bytes().split_at(line.len() / 2);
                out.chunk(first);
                out.chunk(second);
            }
        }
    }

    /// What the API server says of a version that it no longer has.
    pub fn expired() -> Value {
        json!({"kind": "Status", "metadata": {}, "status": "Failure", "message": "too old", "code": 410})
    }

    /// Changes what later lists hold, and sends no event.
    pub fn set_services(&self, services: Vec<Value>) {
        self.state.lock().services = services;
    }

    pub fn expire_next_page(&self) {
        self.state.lock().expired_pages = 1;
    }

    pub fn send_event(&self, kind: &str, object: Value) {
        self.state.lock().events.push(format!("{}\n", json!({"type": kind, "object": object})));
    }

    pub fn watches(&self) -> Vec<Request> {
        self.backend.requests().into_iter().filter(|request| query(request, "watch") == "true").collect()
    }

    /// A folder whose config finds Services here. `rest` is the rest of that config.
    pub fn setup(&self, rest: &str) -> Setup {
        let kubeconfig = json!({
            "current-context": "mock",
            "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
            "clusters": [{"name": "mock", "cluster": {"server": self.backend.url}}],
        });
        Setup::new(format!("kubernetes: {{kubeconfig: kubeconfig}}\n{rest}"))
            .file("kubeconfig", kubeconfig.to_string())
    }
}

/// Empty if the request has no such parameter.
pub fn query(request: &Request, name: &str) -> String {
    let query = request.target.split_once('?').map_or("", |(_, query)| query);
    let found = url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
    found.map(|(_, value)| value.into_owned()).unwrap_or_default()
}
