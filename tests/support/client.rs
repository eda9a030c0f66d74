//! An MCP client for every revision and transport, which sends and keeps bytes as they are.
//! Wherever it takes JSON, a `Value` or JSON text will do.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use base64::prelude::*;
use reqwest::RequestBuilder;

use super::*;

pub struct Client {
    pub revision: &'static str,
    /// Where messages are posted.
    pub url: String,
    /// Empty if there is none.
    pub session: String,
    /// The reply to `initialize`.
    pub greeting: Message,
    /// The gateway, if this client is on its standard input.
    pub process: Option<Arc<Process>>,
    capabilities: Value,
    headers: Vec<(&'static str, String)>,
    /// On stdio and `/sse`, all replies come on one stream.
    shared: Option<Messages>,
    next_id: AtomicU64,
}

impl Client {
    /// For `SSE_2024`, `url` is that of the event stream.
    pub fn new(url: impl ToString, revision: &'static str) -> Self {
        Self {
            revision,
            url: url.to_string(),
            session: String::new(),
            greeting: Message::default(),
            process: None,
            capabilities: json!({}),
            headers: Vec::new(),
            shared: None,
            next_id: AtomicU64::new(1),
        }
    }

    pub fn on_stdio(process: Process, revision: &'static str) -> Self {
        let process = Arc::new(process);
        let shared = Some(Messages::new(Source::Lines(process.clone(), 0)));
        Self { process: Some(process), shared, ..Self::new("", revision) }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn token(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub fn capabilities(self, capabilities: Value) -> Self {
        Self { capabilities, ..self }
    }

    /// Declares elicitation, sampling and roots.
    pub fn askable(self) -> Self {
        self.capabilities(json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}))
    }

    /// Does the handshake, where the revision has one.
    #[track_caller]
    pub fn connect(mut self) -> Self {
        if self.revision == MODERN {
            return self;
        }
        if self.revision == SSE_2024 && self.process.is_none() {
            let stream = Messages::from(self.bare("GET"));
            let endpoint =
                stream.http(|http| std::iter::from_fn(|| http.event()).find(|event| !event.is_comment));
            let endpoint = endpoint.filter(|event| event.name == "endpoint").expect("an endpoint event");
            self.url = url::Url::parse(&self.url).unwrap().join(&endpoint.data).unwrap().into();
            self.shared = Some(stream);
        }
        let info = json!({"name": "test-client", "version": "1"});
        let params =
            json!({"protocolVersion": self.revision, "capabilities": self.capabilities, "clientInfo": info});
        self.greeting = self.request("initialize", params);
        assert_eq!(self.greeting.result()["protocolVersion"], self.revision);
        self.session = self.greeting.http.header("mcp-session-id").into();
        self.notify("notifications/initialized", "{}");
        self
    }

    /// A request's text, with the `_meta` that the revision demands.
    pub fn envelope(&self, id: impl ToString, method: &str, params: impl ToString) -> String {
        let mut params = params.to_string();
        if self.revision == MODERN {
            let own = json!({key("protocolVersion"): MODERN, key("clientCapabilities"): self.capabilities});
            let meta = with_defaults(&raw_at(&params, &["_meta"]).unwrap_or("{}".into()), &own);
            let mut fields: RawObject = serde_json::from_str(&params).unwrap();
            fields.insert("_meta".into(), serde_json::from_str(&meta).unwrap());
            params = serde_json::to_string(&fields).unwrap();
        }
        format!(r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{params}}}"#, id.to_string())
    }

    /// The HTTP request for a message, with all the headers that the revision demands.
    pub fn post(&self, message: impl ToString) -> RequestBuilder {
        let message = message.to_string();
        let mut request = self.identify(post(&self.url, &message));
        if self.revision == MODERN {
            let text = |path: &[&str]| serde_json::from_str::<String>(&raw_at(&message, path)?).ok();
            let name = ["name", "uri", "taskId"].iter().find_map(|field| text(&["params", field]));
            let name = name.map(|name| match name.bytes().all(|byte| byte.is_ascii_graphic()) {
                true => name,
                false => format!("=?base64?{}?=", BASE64_STANDARD.encode(name)),
            });
            request = request.with("mcp-method", &text(&["method"]).unwrap_or_default());
            request = request.with("mcp-name", &name.unwrap_or_default());
        }
        request
    }

    /// The HTTP request for a call, to be altered before it is sent.
    pub fn post_call(&self, tool: &str, arguments: impl ToString) -> RequestBuilder {
        self.post(self.envelope(self.fresh_id(), "tools/call", call_params(tool, arguments)))
    }

    /// A request with no body, in this client's session.
    pub fn bare(&self, method: &str) -> RequestBuilder {
        self.identify(request(method, &self.url).header("accept", "text/event-stream"))
    }

    /// Sends a request's text, and waits for nothing.
    #[track_caller]
    pub fn send(&self, message: impl ToString) -> Messages {
        let Some(shared) = &self.shared else { return self.post(message).into() };
        self.deliver(message);
        shared.clone()
    }

    #[track_caller]
    pub fn begin(&self, method: &str, params: impl ToString) -> Messages {
        let id = self.fresh_id();
        Messages { id: id.into(), ..self.send(self.envelope(id, method, params)) }
    }

    #[track_caller]
    pub fn request(&self, method: &str, params: impl ToString) -> Message {
        let messages = self.begin(method, params);
        let response = messages.finish();
        assert!(response["result"].is_null() || response["id"] == messages.id, "wrong id: {}", response.raw);
        response
    }

    #[track_caller]
    pub fn begin_call(&self, tool: &str, arguments: impl ToString) -> Messages {
        self.begin("tools/call", call_params(tool, arguments))
    }

    #[track_caller]
    pub fn call(&self, tool: &str, arguments: impl ToString) -> Message {
        self.request("tools/call", call_params(tool, arguments))
    }

    #[track_caller]
    pub fn read(&self, uri: &str) -> Message {
        self.request("resources/read", json!({"uri": uri}))
    }

    /// Sees a request through, by the revision's own way of asking. `answer` gets `{method, params}`.
    #[track_caller]
    pub fn converse(
        &self,
        method: &str,
        mut params: Value,
        mut answer: impl FnMut(&Value) -> Value,
    ) -> Message {
        let mut messages = self.begin(method, &params);
        let mut earlier = Vec::new();
        for _ in 0..1000 {
            let message = messages.next();
            if message["result"]["resultType"] == "input_required" {
                let questions = message["result"]["inputRequests"].as_object().into_iter().flatten();
                params["inputResponses"] =
                    questions.map(|(key, asked)| (key.clone(), answer(asked))).collect();
                params["requestState"] = message["result"]["requestState"].clone();
                params.as_object_mut().unwrap().retain(|_, value| !value.is_null());
                messages = self.begin(method, &params);
            } else if message["method"].is_null() {
                return Message { earlier, ..message };
            } else if !message["id"].is_null() {
                self.respond(&message, answer(&message.json));
            }
            earlier.push(message);
        }
        panic!("the questions never ended")
    }

    /// Answers a server's request.
    #[track_caller]
    pub fn respond(&self, request: &Message, result: Value) {
        self.deliver(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }

    #[track_caller]
    pub fn notify(&self, method: &str, params: impl ToString) {
        self.deliver(format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{}}}"#, params.to_string()));
    }

    /// Cancels a request, in the way of this revision and transport.
    #[track_caller]
    pub fn cancel(&self, messages: Messages) {
        if self.revision != MODERN || self.process.is_some() {
            self.notify("notifications/cancelled", json!({"requestId": messages.id}));
        }
    }

    /// Every entry of a list, across pages.
    #[track_caller]
    pub fn list(&self, method: &str, field: &str) -> Vec<Value> {
        let (mut entries, mut params) = (Vec::new(), json!({}));
        for _ in 0..1000 {
            let page = self.request(method, &params);
            entries.extend(page.result()[field].as_array().expect("a list").iter().cloned());
            match page.result().get("nextCursor") {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return entries,
            }
        }
        panic!("the pages never ended")
    }

    /// The upstreams' tools: all but `man`.
    #[track_caller]
    pub fn tools(&self) -> Vec<Value> {
        self.list("tools/list", "tools").into_iter().filter(|tool| tool["name"] != "man").collect()
    }

    #[track_caller]
    pub fn tool_names(&self) -> Vec<String> {
        self.tools().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn tool(&self, name: &str) -> Value {
        self.tools().into_iter().find(|tool| tool["name"] == name).expect("the tool to be listed")
    }

    /// An open stream of list changes, and of updates to `uris`.
    #[track_caller]
    pub fn listen(&self, uris: &[&str]) -> Messages {
        if self.revision == MODERN {
            let wanted = json!({
                "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true,
                "resourceSubscriptions": uris,
            });
            let messages = self.begin("subscriptions/listen", json!({"notifications": wanted}));
            let first = messages.next();
            assert_eq!(first["method"], "notifications/subscriptions/acknowledged", "in {}", first.raw);
            return messages;
        }
        let messages = self.shared.clone().unwrap_or_else(|| {
            let messages = Messages::from(self.bare("GET"));
            assert_eq!(messages.http(|http| http.head().status), 200);
            messages
        });
        for uri in uris {
            self.request("resources/subscribe", json!({"uri": uri})).result();
        }
        messages
    }

    /// Sends a message that gets no reply on its own connection.
    #[track_caller]
    pub fn deliver(&self, message: impl ToString) {
        match &self.process {
            Some(process) => process.write_line(&message.to_string()),
            None => {
                let response = self.post(message).fetch();
                assert_eq!(response.status, 202, "{}", response.text);
            }
        }
    }

    fn fresh_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    fn identify(&self, request: RequestBuilder) -> RequestBuilder {
        let version = if self.revision >= JUNE_2025 { self.revision } else { "" };
        let request = request.with("mcp-protocol-version", version).with("mcp-session-id", &self.session);
        self.headers.iter().fold(request, |request, (name, value)| request.with(name, value))
    }
}

pub fn call_params(tool: &str, arguments: impl ToString) -> String {
    format!(r#"{{"name":{},"arguments":{}}}"#, json!(tool), arguments.to_string())
}
