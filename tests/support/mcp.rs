//! A scriptable MCP server over HTTP, of any revision. It starts with one tool, `echo`.
//! It is strict about sessions and headers, so every test also checks what the gateway sends.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::*;

type Script = Arc<dyn Fn(&mut Exchange) + Send + Sync>;
type Filter = Arc<dyn Fn(&Request, &mut Responder) -> bool + Send + Sync>;

/// A `GET` stream or a `subscriptions/listen`.
pub(super) struct Listener {
    pub session: String,
    /// The listen request; `Null` for a `GET` stream.
    request: Value,
    pub outbox: Sender<String>,
}

#[derive(Default)]
pub(super) struct State {
    pub revision: &'static str,
    pub always_sse: bool,
    pub listeners: IndexMap<u64, Listener>,
    pub answers: HashMap<String, Value>,
    pub cancelled: Vec<(String, Value)>,
    pub abandoned: usize,
    counter: u64,
    /// What `initialize` and `server/discover` both say.
    greeting: Value,
    sessions: Vec<String>,
    tools: IndexMap<String, (String, Script)>,
    methods: HashMap<String, Script>,
    filter: Option<Filter>,
}

impl State {
    pub fn fresh_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }
}

/// It is also its `Backend`, for `stop`, `start` and `requests`.
pub struct Mcp {
    /// With the path `/mcp`, though any path is served.
    pub url: String,
    backend: Backend,
    state: Arc<Mutex<State>>,
}

impl Deref for Mcp {
    type Target = Backend;

    fn deref(&self) -> &Backend {
        &self.backend
    }
}

impl Mcp {
    pub fn new(revision: &'static str) -> Self {
        Self::with_tls(revision, None)
    }

    pub fn with_tls(revision: &'static str, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        Self::at(backend::ANY_PORT, revision, tls)
    }

    /// Listens at a given loopback address.
    pub fn at(address: SocketAddr, revision: &'static str, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let greeting = json!({"capabilities": {
            "tools": {"listChanged": true}, "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true}, "logging": {}, "completions": {},
        }});
        let state = Arc::new(Mutex::new(State { revision, greeting, ..State::default() }));
        let served = state.clone();
        let backend = Backend::at(address, tls, move |request, out| serve(&served, request, out));
        let server = Self { url: format!("{}/mcp", backend.url), backend, state };
        server.tool("echo", |call| call.echo());
        server
    }

    /// Adds or replaces a tool that takes any arguments.
    pub fn tool(&self, name: &str, script: impl Fn(&mut Exchange) + Send + Sync + 'static) -> &Self {
        self.define(json!({"name": name, "inputSchema": {"type": "object"}}), script)
    }

    pub fn read_only(&self, name: &str, script: impl Fn(&mut Exchange) + Send + Sync + 'static) -> &Self {
        let definition =
            json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
        self.define(definition, script)
    }

    /// Adds or replaces a tool, whose definition is listed as written.
    pub fn define(
        &self,
        definition: impl ToString,
        script: impl Fn(&mut Exchange) + Send + Sync + 'static,
    ) -> &Self {
        let definition = definition.to_string();
        let name = parse(&definition)["name"].as_str().unwrap_or_default().to_owned();
        self.state.lock().tools.insert(name, (definition, Arc::new(script)));
        self
    }

    /// Takes over a method.
    pub fn on(&self, method: &str, script: impl Fn(&mut Exchange) + Send + Sync + 'static) -> &Self {
        self.state.lock().methods.insert(method.into(), Arc::new(script));
        self
    }

    /// Gives a method a fixed result.
    pub fn answer(&self, method: &str, result: impl ToString) -> &Self {
        let result = result.to_string();
        self.on(method, move |call| call.reply(&result))
    }

    /// Sees each HTTP request first, and returns whether it dealt with it.
    pub fn intercept(
        &self,
        filter: impl Fn(&Request, &mut Responder) -> bool + Send + Sync + 'static,
    ) -> &Self {
        self.state.lock().filter = Some(Arc::new(filter));
        self
    }

    /// Sends every reply as SSE, and not only those that follow a notification.
    pub fn always_sse(&self) -> &Self {
        self.state.lock().always_sse = true;
        self
    }

    pub fn instructions(&self, text: &str) -> &Self {
        self.state.lock().greeting["instructions"] = text.into();
        self
    }

    pub fn capability(&self, name: &str, value: Value) -> &Self {
        self.state.lock().greeting["capabilities"][name] = value;
        self
    }

    /// As if the server were replaced by one of another revision.
    pub fn switch_to(&self, revision: &'static str) {
        self.state.lock().revision = revision;
        self.forget_sessions();
    }

    pub fn forget_sessions(&self) {
        self.state.lock().sessions.clear();
        self.end_streams();
    }

    /// Ends the listening streams.
    pub fn end_streams(&self) {
        self.state.lock().listeners.clear();
    }

    /// The messages with a JSON-RPC method that have come so far.
    pub fn received(&self, method: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.json["method"] == method).collect()
    }

    /// Waits for the first message with a method.
    #[track_caller]
    pub fn wait_received(&self, method: &str) -> Request {
        wait_for(method, || self.received(method).into_iter().next())
    }

    pub fn calls(&self) -> Vec<Request> {
        self.received("tools/call")
    }

    /// How many waiting scripts were cancelled, in the way of the server's revision.
    pub fn cancellations(&self) -> usize {
        self.state.lock().abandoned
    }

    /// Sends a notification on the listening streams that want it, once there is one.
    #[track_caller]
    pub fn push(&self, method: &str, params: Value) {
        eventually(&format!("a stream that wants {method}"), || {
            let state = self.state.lock();
            let wanting = state.listeners.values().filter(|listener| listener.wants(method, &params));
            let sent = wanting.filter(|listener| {
                let mut message = json!({"jsonrpc": "2.0", "method": method, "params": params});
                if !listener.request.is_null() {
                    message["params"]["_meta"][key("subscriptionId")] = listener.request["id"].clone();
                }
                listener.outbox.send(message.to_string()).is_ok()
            });
            sent.count() > 0
        });
    }

    /// Sends a request on a session's `GET` stream, and waits for the whole response.
    #[track_caller]
    pub fn push_request(&self, session: &str, method: &str, params: Value) -> Value {
        let id = format!("pushed-{}", self.state.lock().fresh_number());
        let message = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string();
        eventually("the session's GET stream", || {
            let state = self.state.lock();
            state
                .listeners
                .values()
                .any(|it| it.session == session && it.outbox.send(message.clone()).is_ok())
        });
        wait_for("an answer", || self.state.lock().answers.remove(&id))
    }
}

impl Listener {
    fn wants(&self, method: &str, params: &Value) -> bool {
        let wanted = &self.request["params"]["notifications"];
        let lists = |field: &str, value| wanted[field].as_array().is_some_and(|all| all.contains(value));
        self.request.is_null()
            || match method.split('/').collect::<Vec<_>>()[..] {
                [_, kind, "list_changed"] => wanted[format!("{kind}ListChanged")] == true,
                [_, "resources", "updated"] => lists("resourceSubscriptions", &params["uri"]),
                [_, "tasks"] => lists("taskIds", &params["taskId"]),
                _ => false,
            }
    }
}

fn serve(state: &Mutex<State>, request: &Request, out: &mut Responder) {
    let (revision, filter) = {
        let state = state.lock();
        (state.revision, state.filter.clone())
    };
    if filter.is_some_and(|filter| filter(request, out)) {
        return;
    }
    let session = match revision {
        MODERN => admit_modern(request, out),
        SSE_2024 => admit_sse(state, request, out),
        _ => admit_legacy(state, request, out),
    };
    let Some(session) = session else { return };
    let message = &request.json;
    if message["method"].is_string() && !message["id"].is_null() {
        return dispatch(&mut Exchange::new(state, request, out, session));
    }
    if message["method"] == "notifications/cancelled" {
        state.lock().cancelled.push((session, message["params"]["requestId"].clone()));
    } else if let Some(id) = message["id"].as_str() {
        state.lock().answers.insert(id.into(), message.clone());
    }
    if revision != SSE_2024 {
        out.status(202);
    }
}

fn refuse(out: &mut Responder, status: u16, id: &Value, code: i64, message: &str) -> Option<String> {
    out.json(status, json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}));
    None
}

fn admit_modern(request: &Request, out: &mut Responder) -> Option<String> {
    let (id, params) = (&request.json["id"], &request.json["params"]);
    let name = ["name", "uri", "taskId"].iter().find_map(|field| params[field].as_str());
    // An extension's methods have no `Mcp-Name`.
    let name = name.filter(|_| {
        !matches!(request.json["method"].as_str(), Some("skills/get" | "resources/directory/read"))
    });
    let named = request.header("mcp-name");
    if request.method != "POST" {
        refuse(out, 405, id, -32600, "POST only")
    } else if params["_meta"][key("protocolVersion")] != MODERN
        || !params["_meta"][key("clientCapabilities")].is_object()
    {
        refuse(out, 400, id, -32602, "a required _meta key is missing")
    } else if request.header("mcp-protocol-version") != MODERN
        || request.json["method"] != request.header("mcp-method")
        || name.is_some_and(|name| name != named && !named.starts_with("=?base64?"))
    {
        refuse(out, 400, id, -32020, "the headers are unlike the body")
    } else {
        Some(String::new())
    }
}

fn open_session(state: &Mutex<State>) -> String {
    let mut state = state.lock();
    let session = format!("upstream-session-{}", state.fresh_number());
    state.sessions.push(session.clone());
    session
}

fn admit_legacy(state: &Mutex<State>, request: &Request, out: &mut Responder) -> Option<String> {
    let session = request.header("mcp-session-id").to_owned();
    if request.json["method"] == "initialize" {
        let session = open_session(state);
        out.header("mcp-session-id", &session);
        return Some(session);
    } else if session.is_empty() {
        return refuse(out, 400, &Value::Null, -32000, "Bad Request: Server not initialized");
    } else if !state.lock().sessions.contains(&session) {
        return refuse(out, 404, &Value::Null, -32001, "Session not found");
    }
    match request.method.as_str() {
        "GET" => hold_stream(state, out, session, Value::Null, b": open\n\n"),
        "DELETE" => {
            state.lock().sessions.retain(|other| *other != session);
            out.status(200);
        }
        _ => return Some(session),
    }
    None
}

fn admit_sse(state: &Mutex<State>, request: &Request, out: &mut Responder) -> Option<String> {
    let session = request.target.strip_prefix("/messages?session=").map(str::to_owned);
    match session.filter(|session| state.lock().sessions.contains(session)) {
        Some(session) => {
            // The script then runs on this thread, so the next POST must not come on this connection.
            out.header("connection", "close").status(202);
            return Some(session);
        }
        None if request.method == "GET" => {
            let session = open_session(state);
            let opening = format!("event: endpoint\ndata: /messages?session={session}\n\n");
            hold_stream(state, out, session, Value::Null, opening.as_bytes());
        }
        None => out.send(404, "text/html", "<pre>Cannot POST</pre>"),
    }
    None
}

fn hold_stream(state: &Mutex<State>, out: &mut Responder, session: String, request: Value, opening: &[u8]) {
    let (outbox, inbox) = channel();
    let number = state.lock().fresh_number();
    state.lock().listeners.insert(number, Listener { session, request, outbox });
    out.begin("text/event-stream").chunk(opening);
    while out.is_open() && state.lock().listeners.contains_key(&number) {
        inbox.try_iter().for_each(|message| out.event(&message));
    }
    state.lock().listeners.shift_remove(&number);
}

fn dispatch(call: &mut Exchange) {
    let method = call.request.json["method"].as_str().unwrap();
    let state = call.state.lock();
    let tool = call.params["name"]
        .as_str()
        .filter(|_| method == "tools/call")
        .and_then(|name| state.tools.get(name));
    let script = state.methods.get(method).or(tool.map(|(_, script)| script)).cloned();
    let definitions =
        state.tools.values().map(|(definition, _)| definition.as_str()).collect::<Vec<_>>().join(",");
    let mut greeting = state.greeting.clone();
    drop(state);
    if let Some(script) = script {
        return script(call);
    }
    match (method, call.revision == MODERN) {
        ("server/discover", true) => {
            greeting["supportedVersions"] = json!([MODERN]);
            call.reply(greeting);
        }
        ("initialize", false) => {
            greeting["protocolVersion"] = call.revision.into();
            greeting["serverInfo"] = json!({"name": "mock", "version": "1"});
            call.reply(greeting);
        }
        ("subscriptions/listen", true) => {
            let meta = json!({key("subscriptionId"): call.request.json["id"]});
            let params = json!({"notifications": call.params["notifications"], "_meta": meta});
            let granted = json!({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": params});
            let opening = format!("data: {granted}\n\n");
            hold_stream(call.state, call.out, String::new(), call.request.json.clone(), opening.as_bytes());
        }
        ("ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe", false) => {
            call.reply("{}")
        }
        ("tools/list", _) => call.reply(format!(r#"{{"tools":[{definitions}]}}"#)),
        ("prompts/list", _) => call.reply(r#"{"prompts":[]}"#),
        ("resources/list", _) => call.reply(r#"{"resources":[]}"#),
        ("resources/templates/list", _) => call.reply(r#"{"resourceTemplates":[]}"#),
        ("resources/read", false) => call.error(-32002, "Resource not found"),
        ("tools/call" | "prompts/get" | "resources/read", _) => call.error(-32602, "Not found"),
        _ => call.error(-32601, "Method not found"),
    }
}
