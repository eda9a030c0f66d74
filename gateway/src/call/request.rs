//! A request, and what is known of the client that sent it.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;

use super::caller::Caller;
use super::events::{Events, Pause, Unanswered};
use super::failure::{Code, Failure};
use super::findings::Findings;
use super::id::{inner_call_id, new_call_id};
use super::session::SessionState;
use crate::util::crypto::sha256;
use crate::wire::json::{Json, Object};
use crate::wire::revision::serving::Continuation;
use crate::wire::revision::{Capabilities, LogLevel, Method, Question};
use crate::wire::rpc::Answer;

/// An MCP session, with the requests that are open in it.
pub type Session = SessionState<Request>;

/// The way that a request came in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Door {
    Mcp,
    Rest,
    Cli,
    /// A tool's form in the console.
    Console,
}

impl Door {
    pub const COUNT: usize = 4;

    pub fn name(self) -> &'static str {
        match self {
            Door::Mcp => "mcp",
            Door::Rest => "rest",
            Door::Cli => "cli",
            Door::Console => "console",
        }
    }
}

/// What a client can do, in terms that hold for every revision.
#[derive(Clone)]
pub struct ClientInfo {
    pub door: Door,
    /// The named endpoint that the client connected to. `None` for the main one.
    pub endpoint: Option<Arc<str>>,
    pub capabilities: Capabilities,
    /// The client answers a question by sending the request again (MCP's multi round-trip requests),
    /// rather than while the call waits.
    pub answers_in_rounds: bool,
    /// The client repeats some arguments in `Mcp-Param-*` headers, which must agree with the body.
    pub mirrors_arguments: bool,
    /// The client rejects a tool whose schemas are not objects.
    pub needs_object_schemas: bool,
    pub wants_progress: bool,
    pub log_level: Option<LogLevel>,
    pub session: Option<Arc<Session>>,
    /// Names the stdio or SSE connection that the client speaks over. `None` for streamable HTTP and REST.
    pub connection_key: Option<Arc<str>>,
    /// The request's HTTP headers. Only `forward_headers` and trace context reach an upstream.
    pub headers: HeaderMap,
    /// How long the client has to answer a question: `limits.max_ask`.
    pub ask_timeout: Duration,
    /// The client's MCP revision, which only traces read.
    pub revision_name: Option<&'static str>,
    /// The `clientInfo` of a request that has its own. A session holds its client's name.
    pub implementation: Option<Json>,
    /// Where the connection came from. `None` for stdio and the command line.
    pub address: Option<IpAddr>,
}

impl ClientInfo {
    /// A client with no capabilities and no session, which can't be asked anything.
    pub fn plain(door: Door, headers: HeaderMap) -> ClientInfo {
        ClientInfo {
            door,
            endpoint: None,
            capabilities: Capabilities::NONE,
            answers_in_rounds: false,
            mirrors_arguments: false,
            needs_object_schemas: false,
            wants_progress: false,
            log_level: None,
            session: None,
            connection_key: None,
            headers,
            ask_timeout: Duration::ZERO,
            revision_name: None,
            implementation: None,
            address: None,
        }
    }

    /// What an MCP client calls itself.
    pub fn stated_name(&self) -> Option<Arc<str>> {
        match &self.implementation {
            Some(implementation) => implementation.get("name")?.as_str().map(Arc::from),
            None => self.session.as_ref()?.client_name.clone(),
        }
    }

    /// Whether to relay upstreams' log messages. An MCP client of a revision with sessions gets them by default, and
    /// any other only if it has set a log level.
    pub fn takes_logs(&self) -> bool {
        self.log_level.is_some() || self.door == Door::Mcp && !self.answers_in_rounds
    }
}

/// Equal for two requests only if one client sent both. A caller's id can't tell that: many clients may be
/// anonymous, or share an API key.
#[derive(Clone, PartialEq)]
pub enum ClientId {
    /// The key of its MCP session, or of the stdio or SSE connection that carries all its messages.
    Session(Arc<str>),
    /// The digest of its access token, which an issuer gives to one client.
    Token([u8; 32]),
    /// Nothing ties the request to another, so it counts as a client of its own.
    Request(Arc<str>),
}

/// Equal for two requests only if one person is behind both.
#[derive(Clone, PartialEq)]
pub enum UserId {
    /// `Caller::claims_digest` of an access token. All of a person's clients have the same.
    Claims([u8; 32]),
    /// The caller is anonymous or an API key, so each of its clients may be another person.
    Client(ClientId),
}

pub struct Request {
    pub caller: Arc<Caller>,
    pub client: ClientInfo,
    pub method: Method,
    pub params: Object,
    /// The request's `requestState`, `inputResponses` and `task` params.
    pub continuation: Continuation,
    pub events: Events,
    pub findings: Findings,
    /// For `explain`: the labels to take as the caller's `seen`, in place of their real ones.
    pub supposed_seen: Option<Box<[String]>>,
    /// The request has been sent to an upstream, so a refusal from here on can't say that nothing ran.
    pub was_dispatched: AtomicBool,
    /// For `resources/read`, the upstream that is being tried now. Several may have the same URI.
    pub resource_upstream: Mutex<Option<Arc<str>>>,
    /// Set by code that ends the call by dropping its `Reply`, so that the audit line gives the real
    /// reason in place of `cancelled`.
    pub aborted_as: OnceLock<Code>,
    /// The HTTP status of a REST backend's last reply, or 0.
    pub backend_status: AtomicU16,
    /// The client has left, and the call runs on with nobody to take its result.
    pub is_abandoned: AtomicBool,
    /// Set for a call that a script makes.
    pub script: Option<Arc<ScriptScope>>,
    /// Set once this request runs a script: the list of the calls that the script has made so far.
    script_calls: OnceLock<Arc<dyn Display + Send + Sync>>,
    /// The id of the call that made this one, such as for a look-up.
    pub parent_id: Option<Arc<str>>,
    own_id: OnceLock<Arc<str>>,
    replaced_id: Mutex<Option<ReplacedId>>,
}

/// The script that a call comes from.
pub struct ScriptScope {
    /// The request that runs the script.
    pub request: Arc<Request>,
    /// The only tools that a declared script may call. `None` for `run_script`.
    pub uses: Option<Vec<String>>,
}

/// What stands in for a request's own id once it has asked for approval.
struct ReplacedId {
    id: Arc<str>,
    /// A request for approval has this id as its `call_id`.
    is_shared_with_approval: bool,
}

impl Request {
    pub fn new(caller: Arc<Caller>, client: ClientInfo, method: Method, params: Object) -> Request {
        Request {
            caller,
            client,
            method,
            params,
            continuation: Continuation::default(),
            events: Events::default(),
            findings: Findings::default(),
            supposed_seen: None,
            was_dispatched: AtomicBool::new(false),
            resource_upstream: Mutex::new(None),
            aborted_as: OnceLock::new(),
            backend_status: AtomicU16::new(0),
            is_abandoned: AtomicBool::new(false),
            parent_id: None,
            script: None,
            script_calls: OnceLock::new(),
            own_id: OnceLock::new(),
            replaced_id: Mutex::new(None),
        }
    }

    /// Makes this an inner call of `parent`.
    #[must_use]
    pub fn inside(self, parent: &Request) -> Request {
        let parent_id = parent.call_id();
        Request { own_id: inner_call_id(&parent_id).into(), parent_id: Some(parent_id), ..self }
    }

    /// Notes that this request runs a script, whose calls `calls` lists.
    pub fn begin_script(&self, calls: Arc<dyn Display + Send + Sync>) {
        self.was_dispatched.store(true, Relaxed);
        let _ = self.script_calls.set(calls);
    }

    pub fn runs_script(&self) -> bool {
        self.script_calls.get().is_some()
    }

    pub fn script_calls(&self) -> Option<&(dyn Display + Send + Sync)> {
        self.script_calls.get().map(|calls| &**calls)
    }

    /// The failure for a result that an inspector has refused. A script's calls are listed bare, since their arguments and
    /// errors may hold what was refused.
    pub fn withheld_result(&self, reason: &str) -> Failure {
        let calls = self.script_calls.get().map(|calls| format!("\n\n{calls:#}")).unwrap_or_default();
        Failure::new(Code::Denied, format!("The call ran, but its result is withheld. {reason}{calls}"))
            .after_running()
    }

    /// Such a result lists the script's calls, so it is never cut.
    pub fn is_script_failure(&self, result: &Object) -> bool {
        self.runs_script() && crate::wire::revision::content::is_error(result)
    }

    /// Adds to a failure the calls that this request's script has made, if it runs one.
    pub fn with_script_calls(&self, failure: Failure) -> Failure {
        match self.script_calls.get() {
            Some(calls) => {
                let advice = format!("{}\n\n{calls}", failure.advice);
                failure.advising(advice)
            }
            None => failure,
        }
    }

    /// The requests of the scripts that this call is inside, the innermost first.
    fn enclosing_scripts(&self) -> impl Iterator<Item = &Request> {
        std::iter::successors(self.script.as_ref(), |script| script.request.script.as_ref())
            .map(|script| &*script.request)
    }

    /// Whether the client that would get this call's result, or its script's, has left.
    pub fn has_client_left(&self) -> bool {
        self.enclosing_scripts().last().unwrap_or(self).is_abandoned.load(Relaxed)
    }

    /// Stops the clock of each script that this call is inside, while the call waits for a person.
    pub fn pause_scripts(&self) -> Vec<Pause<'_>> {
        self.enclosing_scripts().map(|request| request.events.pause()).collect()
    }

    fn own_id(&self) -> &Arc<str> {
        self.own_id.get_or_init(new_call_id)
    }

    /// What expressions see as `call.id`. It stays the same when the call is retried.
    pub fn call_id(&self) -> Arc<str> {
        self.replaced_id.lock().as_ref().map_or_else(|| self.own_id(), |replaced| &replaced.id).clone()
    }

    /// Takes the id of the call that asked for approval, which this one is or repeats.
    pub fn share_id_with_approval(&self, id: Arc<str>) {
        *self.replaced_id.lock() = Some(ReplacedId { id, is_shared_with_approval: true });
    }

    pub fn shares_id_with_approval(&self) -> bool {
        self.replaced_id.lock().as_ref().is_some_and(|replaced| replaced.is_shared_with_approval)
    }

    pub fn take_new_id(&self) {
        *self.replaced_id.lock() = Some(ReplacedId { id: new_call_id(), is_shared_with_approval: false });
    }

    /// The client that the caller's token or key was issued to, or else what the client calls itself.
    pub fn client_name(&self) -> Option<Arc<str>> {
        self.caller.client_name.clone().or_else(|| self.client.stated_name())
    }

    /// Copies what points into the connection's read buffer, which a long-lived request would keep alive.
    #[must_use]
    pub fn detached(mut self) -> Request {
        self.params = self.params.compacted(());
        self.client.capabilities = Capabilities::new(self.client.capabilities.json().detached());
        self.client.headers = detached_headers(&self.client.headers);
        self
    }

    /// Which client sent this request, as far as that can be proved.
    pub fn client_id(&self) -> ClientId {
        let session_key = self.client.session.as_ref().map(|session| &session.key);
        match (session_key.or(self.client.connection_key.as_ref()), &self.caller.token) {
            (Some(key), _) => ClientId::Session(key.clone()),
            (None, Some(token)) => ClientId::Token(sha256(token.expose().as_bytes())),
            (None, None) => ClientId::Request(self.own_id().clone()),
        }
    }

    pub fn user_id(&self) -> UserId {
        match self.caller.token {
            Some(_) => UserId::Claims(*self.caller.claims_digest()),
            None => UserId::Client(self.client_id()),
        }
    }

    /// Puts a question to the client. The call's timeout is paused until the answer comes.
    pub async fn ask(&self, question: Question) -> Result<Answer, Unanswered> {
        let missing_capability = self.client.capabilities.lacks(&question);
        self.events.mark_asked(missing_capability);
        match missing_capability {
            Some(capability) => Err(Unanswered::MissingCapability(capability)),
            None => self.events.ask(question, self.client.ask_timeout).await,
        }
    }
}

impl AsRef<Events> for Request {
    fn as_ref(&self) -> &Events {
        &self.events
    }
}

/// A copy of the headers that doesn't keep the connection's read buffer alive.
pub fn detached_headers(headers: &HeaderMap) -> HeaderMap {
    // A clone has no spare room, unlike a map that is built anew.
    let mut copy = headers.clone();
    for value in copy.values_mut() {
        if let Ok(detached) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = detached;
        }
    }
    copy
}
