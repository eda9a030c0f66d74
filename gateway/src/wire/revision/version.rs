//! `Revision`: what each revision has, and how a message is read and written in it.

use http::{HeaderMap, HeaderValue, StatusCode};

use super::client_hop::{Continuation, ServerOffer, without_hop_fields};
use super::codes::{HEADER_MISMATCH, MISSING_CAPABILITY, RESOURCE_NOT_FOUND, UNSUPPORTED_VERSION};
use super::features::ClientFeatures;
use super::meta::{self, ONLY_OUR_INFO, OUR_INFO};
use super::upstream_hop::{ClientContext, UpstreamAnswer};
use super::{Capabilities, LogLevel, Method, Question, content, headers, tasks};
use crate::wire::json::{Json, Object, Rope};
use crate::wire::rpc::{self, Answer, INVALID_PARAMS, METHOD_NOT_FOUND};

/// A version of MCP, named by its date.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Revision {
    V2024_11_05,
    V2025_03_26,
    V2025_06_18,
    V2025_11_25,
    V2026_07_28,
}

/// What each revision has.
impl Revision {
    /// Every revision, the newest first.
    pub const ALL: [Revision; 5] = [
        Revision::V2026_07_28,
        Revision::V2025_11_25,
        Revision::V2025_06_18,
        Revision::V2025_03_26,
        Revision::V2024_11_05,
    ];
    pub const LATEST: Revision = Revision::V2026_07_28;
    pub const LATEST_WITH_SESSIONS: Revision = Revision::V2025_11_25;
    /// The revision of a request that names none and has no session.
    pub const UNSTATED: Revision = Revision::V2025_03_26;

    pub fn name(self) -> &'static str {
        &self.quoted_name()[1..="YYYY-MM-DD".len()]
    }

    fn quoted_name(self) -> &'static str {
        match self {
            Revision::V2024_11_05 => r#""2024-11-05""#,
            Revision::V2025_03_26 => r#""2025-03-26""#,
            Revision::V2025_06_18 => r#""2025-06-18""#,
            Revision::V2025_11_25 => r#""2025-11-25""#,
            Revision::V2026_07_28 => r#""2026-07-28""#,
        }
    }

    pub fn parse(name: &str) -> Option<Revision> {
        Revision::ALL.into_iter().find(|revision| revision.name() == name)
    }

    /// The name of the revision that a stateless request states in its `_meta`.
    pub fn stated_in(params: &Object) -> Option<String> {
        params.get("_meta")?.string(meta::VERSION)
    }

    /// Whether this revision starts with `initialize`, lets a server send requests, and cancels by notification. A
    /// revision without sessions is called stateless.
    pub fn has_sessions(self) -> bool {
        self != Revision::V2026_07_28
    }

    pub fn has_batches(self) -> bool {
        self == Revision::V2025_03_26
    }

    /// Whether a client asks for a task with `params.task`, rather than by the tasks extension.
    pub fn has_task_param(self) -> bool {
        self == Revision::V2025_11_25
    }

    /// Whether its clients take only objects as schemas and as `structuredContent`.
    pub fn needs_object_schemas(self) -> bool {
        self.has_sessions()
    }

    /// The method called `name`, if this revision has it.
    pub fn method(self, name: &str) -> Option<Method> {
        Method::ALL.into_iter().find(|method| method.name() == name).filter(|method| match method {
            Method::Initialize
            | Method::Ping
            | Method::SetLogLevel
            | Method::Subscribe
            | Method::Unsubscribe => self.has_sessions(),
            Method::Discover | Method::Listen | Method::UpdateTask => !self.has_sessions(),
            Method::AwaitTask | Method::ListTasks => self.has_task_param(),
            Method::GetTask | Method::CancelTask => self.has_task_param() || !self.has_sessions(),
            _ => true,
        })
    }

    /// The request that shows that a server is alive, and has no effect.
    pub fn probe(self) -> Method {
        if self.has_sessions() { Method::Ping } else { Method::Discover }
    }
}

impl From<Revision> for ClientFeatures {
    fn from(revision: Revision) -> ClientFeatures {
        let is_before_2025_06_18 = matches!(revision, Revision::V2024_11_05 | Revision::V2025_03_26);
        ClientFeatures {
            revision_name: revision.name(),
            has_audio: revision != Revision::V2024_11_05,
            has_resource_links: !is_before_2025_06_18,
            has_elicitation: !is_before_2025_06_18,
            has_capability_options: !is_before_2025_06_18 && revision != Revision::V2025_06_18,
        }
    }
}

/// Serving a client that speaks this revision.
impl Revision {
    /// The revision in which to answer an `initialize`.
    pub fn negotiate(params: &Object) -> Revision {
        let asked = params.str("protocolVersion").and_then(|name| Revision::parse(&name));
        asked.filter(|revision| revision.has_sessions()).unwrap_or(Revision::LATEST_WITH_SESSIONS)
    }

    /// The result of `initialize` or `server/discover`.
    pub fn handshake_result(self, mut offer: ServerOffer) -> Object {
        let mut capabilities = Object::new()
            .with("tools", Json::literal(r#"{"listChanged":true}"#))
            .with("prompts", Json::literal(r#"{"listChanged":true}"#))
            .with("resources", Json::literal(r#"{"listChanged":true,"subscribe":true}"#))
            .with("logging", Json::EMPTY_OBJECT)
            .with("completions", Json::EMPTY_OBJECT);

        if self.has_task_param() {
            capabilities
                .set("tasks", Json::literal(r#"{"list":{},"cancel":{},"requests":{"tools":{"call":{}}}}"#));
        } else if !self.has_sessions() {
            offer.extensions.set(tasks::EXTENSION, Json::EMPTY_OBJECT);
        }
        let capabilities =
            capabilities.with_some("extensions", Some(offer.extensions).filter(|fields| !fields.is_empty()));
        let result = if self.has_sessions() {
            Object::new().with("protocolVersion", self.name()).with("serverInfo", OUR_INFO)
        } else {
            Object::new().with("supportedVersions", Json::of(&Revision::ALL.map(Revision::name)))
        };
        result.with("capabilities", capabilities).with_some("instructions", offer.instructions)
    }

    /// Removes the members of a `Continuation` from `params`, and returns those that this revision has.
    pub fn take_continuation(self, params: &mut Object) -> Continuation {
        let mut take = |name| params.remove(name).filter(|value| !value.is_null());
        let state = take("requestState");
        let answers = take("inputResponses");
        let task = take("task");
        if self.has_task_param() {
            Continuation { task, ..Continuation::default() }
        } else if self.has_sessions() {
            Continuation::default()
        } else {
            Continuation { state, answers, task: None }
        }
    }

    /// Whether to relay a server's log message to a client whose log level is `wanted`. A client that has set no
    /// level gets every message in a revision with sessions, and none in a stateless one.
    pub fn relays_log(self, wanted: Option<LogLevel>, message: &Object) -> bool {
        match wanted {
            Some(wanted) => {
                message.get("level").and_then(LogLevel::parse).is_none_or(|level| level >= wanted)
            }
            None => self.has_sessions(),
        }
    }

    /// Puts the result of `method` into this revision's form, just before it is sent.
    pub fn finish_result(self, method: Method, result: &mut Object) {
        if self.has_sessions() {
            *result = without_hop_fields(std::mem::take(result));
            return content::adapt_result(self.into(), method, result);
        }
        result.set_if_absent("resultType", Json::literal(r#""complete""#));
        let complete = |result: &Object| result.get("resultType").is_some_and(|kind| kind.is_str("complete"));
        if matches!(
            method,
            Method::Discover
                | Method::List(_)
                | Method::ReadResource
                | Method::ListSkills
                | Method::GetSkill
                | Method::ReadDirectory
        ) && complete(result)
        {
            result.set_if_absent("ttlMs", Json::literal("0"));
            result.set_if_absent("cacheScope", Json::literal(r#""private""#));
        }
        if result.has("_meta") {
            result.edit("_meta", |fields| fields.set(meta::SERVER_INFO, OUR_INFO));
        } else {
            result.set("_meta", ONLY_OUR_INFO);
        }
    }

    /// Gives an error the code that this revision uses for it.
    pub fn finish_error(self, error: Json) -> Json {
        match error.object() {
            Some(fields) if !self.has_sessions() && rpc::error_code(&error) == Some(RESOURCE_NOT_FOUND) => {
                fields.with("code", INVALID_PARAMS).into()
            }
            _ => error,
        }
    }

    /// The HTTP status to send `error` with. With sessions it is always 200, since a 404 would end the
    /// session.
    pub fn http_status(self, error: &Json) -> StatusCode {
        if self.has_sessions() {
            return StatusCode::OK;
        }
        match rpc::error_code(error) {
            Some(HEADER_MISMATCH | MISSING_CAPABILITY | UNSUPPORTED_VERSION) => StatusCode::BAD_REQUEST,
            Some(METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            _ => StatusCode::OK,
        }
    }

    /// Writes a question as a JSON-RPC request from the gateway, with the id `id`.
    pub fn question_request(self, id: &Json, mut question: Question) -> Rope {
        if question.is_url_elicitation() {
            question.params.set_if_absent("elicitationId", id);
        }
        content::adapt_messages(self.into(), &mut question.params);
        rpc::request(id, question.method, &question.params)
    }

    /// Marks a message as belonging to the `subscriptions/listen` request `id`. Only stateless revisions have that
    /// mark.
    pub fn tag_for_listener(self, id: &Json, message: &mut Object) {
        if !self.has_sessions() {
            message.edit("_meta", |fields| fields.set(meta::SUBSCRIPTION, id));
        }
    }

    /// The result of `method`, which made, read or cancelled `task`.
    pub fn task_result(self, method: Method, task: Object) -> Object {
        match method {
            Method::CallTool if self.has_sessions() => {
                Object::new().with("task", tasks::to_legacy_form(task))
            }
            _ if self.has_sessions() => tasks::to_legacy_form(task),
            Method::CallTool => task.with("resultType", "task"),
            Method::CancelTask => Object::new(),
            _ => task,
        }
    }
}

/// Calling an upstream that speaks this revision.
impl Revision {
    pub fn initialize_params(self, capabilities: &Capabilities) -> Object {
        Object::new()
            .with("protocolVersion", self.name())
            .with("capabilities", capabilities.json())
            .with("clientInfo", OUR_INFO)
    }

    /// Adds to `params._meta` what this revision says there about the client.
    pub fn write_client_meta(self, params: &mut Object, client: &ClientContext<'_>) {
        if self.has_sessions() && client.progress_token.is_none() {
            return;
        }
        if client.progress_token.is_none() && client.log_level.is_none() && !params.has("_meta") {
            // The usual call gets the same `_meta` as below, with less work.
            return params
                .set("_meta", meta::for_plain_request(self.quoted_name(), client.capabilities.json()));
        }
        params.edit("_meta", |fields| {
            if let Some(token) = client.progress_token {
                fields.set("progressToken", token);
            }
            if self.has_sessions() {
                return;
            }
            fields.set(meta::VERSION, Json::literal(self.quoted_name()));
            fields.set(meta::CAPABILITIES, client.capabilities.json());
            fields.set(meta::CLIENT_INFO, OUR_INFO);
            if let Some(level) = client.log_level {
                fields.set(meta::LOG_LEVEL, level.name());
            }
        });
    }

    /// Adds the state and answers of an earlier `input_required` round. A revision with sessions has no
    /// rounds.
    pub fn write_round(self, params: &mut Object, state: Option<&Json>, answers: Option<&Json>) {
        if self.has_sessions() {
            return;
        }
        for (name, value) in [("inputResponses", answers), ("requestState", state)] {
            if let Some(value) = value {
                params.set(name, value);
            }
        }
    }

    /// Sorts an upstream's answer by its kind. A missing resource gets one error code, whatever the revision.
    pub fn read_answer(self, method: Method, answer: Answer) -> UpstreamAnswer {
        let mut result = match answer {
            Ok(result) if self.has_sessions() => return UpstreamAnswer::Complete(result),
            Ok(result) => result,
            Err(error) => {
                let not_found = !self.has_sessions()
                    && method == Method::ReadResource
                    && rpc::error_code(&error) == Some(INVALID_PARAMS);
                if not_found && let Some(fields) = error.object() {
                    return UpstreamAnswer::Error(fields.with("code", RESOURCE_NOT_FOUND).into());
                }
                return UpstreamAnswer::Error(error);
            }
        };
        match result.get("resultType") {
            Some(kind) if kind.is_str("input_required") => {
                let mut take = |name| result.remove(name).filter(|value| !value.is_null());
                UpstreamAnswer::InputRequired {
                    questions: take("inputRequests"),
                    state: take("requestState"),
                    rest: result,
                }
            }
            Some(kind) if kind.is_str("task") => UpstreamAnswer::Task(result),
            _ => UpstreamAnswer::Complete(result),
        }
    }

    /// Adds the HTTP headers that mirror the request's revision, method and subject.
    pub fn write_headers(self, method: Method, params: &Object, out: &mut HeaderMap) {
        if method != Method::Initialize {
            out.insert(headers::VERSION, HeaderValue::from_static(self.name()));
        }
        if self.has_sessions() {
            return;
        }
        out.insert(headers::METHOD, HeaderValue::from_static(method.name()));
        if let Some(name) = method.subject_param().and_then(|key| headers::encode(&params.str(key)?)) {
            out.insert(headers::NAME, name);
        }
    }
}
