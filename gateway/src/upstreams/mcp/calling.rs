//! Sends a client's call, translated to the server's revision.

use std::borrow::Cow;
use std::sync::Arc;

use http::HeaderMap;

use super::connection::Connection;
use super::connection_pool::{ConnectionPool, ConnectionUse};
use super::exchange::{self, McpRequest};
use super::pending_requests::PendingRequest;
use super::sending::{self, NOTIFY_TIMEOUT};
use super::{listing, session_checks, shutdown};
use crate::call::{CallResult, Code, Failure, Outcome, Ran};
use crate::config::{Isolation, UpstreamKind};
use crate::upstreams::{AttemptState, Identity, UpstreamCall};
use crate::wire::json::{Json, Object};
use crate::wire::revision::calling::{ClientContext, UpstreamAnswer};
use crate::wire::revision::headers::MirroredParams;
use crate::wire::revision::{HEADER_MISMATCH, ListKind, Method, Question, tasks};
use crate::wire::rpc::{self, Answer};

/// The deepest schema that is searched for mirrored arguments (`x-mcp-header`), since the search recurses.
const MAX_SCHEMA_DEPTH: usize = 128;

pub async fn send(pool: &ConnectionPool, call: UpstreamCall<'_>, attempt_state: &AttemptState) -> CallResult {
    let identity = Arc::new(pool.server.outbound.connected_identity(call.request).await?);
    // The headers come first, so that a caller who lacks a claim opens no session.
    let headers = pool.server.outbound.headers_for(&identity, call).await?;
    let handle = pool.get_or_add(&identity, ConnectionUse::Call(call.request))?;
    handle.owner.record_use(identity.clone(), Some(call.request));
    let connection = handle.connect().await.map_err(|failure| match &pool.server.outbound.connections {
        Some(connections) if pool.server.config().kind() == UpstreamKind::Stdio => {
            connections.child_failed(failure)
        }
        _ => session_checks::explain_refusal(pool, &handle, failure),
    })?;
    if identity.account.is_some() {
        pool.note_connected_user(&identity, &connection);
    }
    let passes_roots = passes_roots(&connection);
    let attempt =
        McpAttempt { connection: &connection, identity: &identity, call, attempt_state, passes_roots };
    let tool = match call.entry {
        Some(entry) if call.method == Method::CallTool => entry.tool.as_deref(),
        _ => None,
    };
    let revision = connection.revision();
    if revision.has_sessions() && (call.request.client.log_level.is_some() || passes_roots) {
        Box::pin(attempt.prepare_session()).await?;
    }
    let answer = if tool.is_some_and(|tool| tool.runs_only_as_task) && revision.has_task_param() {
        Box::pin(attempt.run_as_task(headers)).await?
    } else {
        match attempt.send(headers, tool.map(|tool| &tool.upstream_mirrors), call.takes_task).await? {
            Err(error) if !revision.has_sessions() => Box::pin(attempt.correct_and_resend(error)).await?,
            answer => answer,
        }
    };
    if !passes_roots && answer.as_ref().is_ok_and(asks_for_roots) {
        let advice = "This call needs the client's roots, which the gateway does not pass to this server. Ask its operator to set `roots: true`.";
        return Err(Failure::new(Code::InputRequired, advice).after_running());
    }
    Ok(match revision.read_answer(call.method, answer) {
        UpstreamAnswer::Complete(result) => Outcome::Result(result),
        UpstreamAnswer::InputRequired { questions, state, rest } => {
            Outcome::NeedsInput { questions, state, rest }
        }
        UpstreamAnswer::Task(task) => Outcome::Task(task),
        UpstreamAnswer::Error(error) => Outcome::RpcError(error),
    })
}

/// Whether a call on `connection` may give the server its client's roots. A stateless request carries its own roots
/// and leaves nothing behind for the next caller, so it may do so even on the primary connection.
fn passes_roots(connection: &Connection) -> bool {
    let config = connection.server.config();
    connection.passes_roots()
        || config.roots && connection.is_stateless() && config.isolation() != Isolation::Shared
}

fn asks_for_roots(result: &Object) -> bool {
    let is_roots = |question: &Json| question.get("method").is_some_and(|name| name.is_str(Question::ROOTS));
    result.object("inputRequests").is_some_and(|questions| questions.iter().any(|(_, asked)| is_roots(asked)))
}

/// One attempt at a call, on the connection that was chosen for it.
struct McpAttempt<'a> {
    connection: &'a Arc<Connection>,
    identity: &'a Arc<Identity>,
    call: UpstreamCall<'a>,
    attempt_state: &'a AttemptState,
    passes_roots: bool,
}

impl McpAttempt<'_> {
    /// `mirrors` names the arguments to repeat in headers. With `takes_task`, the request declares the tasks
    /// extension even if the client did not.
    async fn send(
        &self,
        mut headers: HeaderMap,
        mirrors: Option<&MirroredParams>,
        takes_task: bool,
    ) -> Result<Answer, Failure> {
        let UpstreamCall { request, method, state, answers, .. } = self.call;
        let revision = self.connection.revision();
        let mut params = self.call.params.clone();
        revision.write_round(&mut params, state, answers);
        let mut capabilities = Cow::Borrowed(&request.client.capabilities);
        if !revision.has_sessions() {
            if let Some(mirrors) = mirrors {
                mirrors.write(params.get("arguments"), &mut headers);
            }
            if !self.passes_roots {
                capabilities = Cow::Owned(capabilities.without_roots());
            }
        }
        if takes_task && !capabilities.has_tasks() {
            capabilities = Cow::Owned(capabilities.with_tasks());
        }
        let id = self.connection.next_request_id();
        let progress_token = request.client.wants_progress.then(|| Json::from(id));
        let client = ClientContext {
            capabilities: &capabilities,
            log_level: request.client.log_level,
            progress_token: progress_token.as_ref(),
        };
        exchange::send(self.connection, id, self.request(method, params, headers, client)).await
    }

    /// Builds a request that is made for this call, with its trace context.
    fn request<'a>(
        &'a self,
        method: Method,
        mut params: Object,
        headers: HeaderMap,
        client: ClientContext<'a>,
    ) -> McpRequest<'a> {
        if let Some(trace) = self.call.trace {
            params.edit("_meta", |meta| {
                for (name, value) in [("traceparent", &trace.traceparent), ("tracestate", &trace.tracestate)]
                {
                    if let Some(value) = value {
                        meta.set(name, &**value);
                    }
                }
            });
        }
        McpRequest {
            revision: self.connection.revision(),
            method,
            params,
            headers,
            client,
            request: Some(self.call.request),
            attempt_state: Some(self.attempt_state),
            acknowledged: None,
        }
    }

    /// Resends the request once, corrected, if a stateless server refused it for lacking the tasks extension or the
    /// right `Mcp-Param-*` headers. A tool that has run may pass on the same error codes from elsewhere, so unless
    /// the request really did lack one of these, `error` is returned as the answer.
    async fn correct_and_resend(&self, error: Json) -> Result<Answer, Failure> {
        let call = self.call;
        let client = &call.request.client;
        let is_http = self.connection.is_streamable_http();
        // A real refusal has the HTTP status 400, and comes before any of the call's events.
        if self.attempt_state.is_committed() || is_http && !self.attempt_state.got_bad_request() {
            return Ok(Err(error));
        }
        let sent_mirrors =
            call.entry.and_then(|entry| entry.tool.as_ref()).map(|tool| &tool.upstream_mirrors);
        let declared_tasks = call.takes_task || client.capabilities.has_tasks();
        if tasks::is_undeclared(&error) && !declared_tasks && !client.answers_in_rounds {
            return self.send(self.headers().await?, sent_mirrors, true).await;
        }
        if rpc::error_code(&error) == Some(HEADER_MISMATCH) && is_http && call.method == Method::CallTool {
            self.connection.invalidate_lists();
            if let Some(mirrors) = self.list_mirrors().await
                && self.mirrored_headers(Some(&mirrors)) != self.mirrored_headers(sent_mirrors)
            {
                return self.send(self.headers().await?, Some(&mirrors), call.takes_task).await;
            }
        }
        Ok(Err(error))
    }

    fn mirrored_headers(&self, mirrors: Option<&MirroredParams>) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if let Some(mirrors) = mirrors {
            mirrors.write(self.call.params.get("arguments"), &mut headers);
        }
        headers
    }

    async fn headers(&self) -> Result<HeaderMap, Failure> {
        self.connection.server.outbound.headers_for(self.identity, self.call).await
    }

    /// Asks the server which arguments of this tool it now wants in headers.
    async fn list_mirrors(&self) -> Option<MirroredParams> {
        let tools = listing::list(self.connection, Method::List(ListKind::Tools), Some(self.identity))
            .await
            .ok()?
            .entries;
        let name = self.call.params.get("name");
        let tool = tools.iter().find(|tool| tool.get("name").as_ref() == name)?;
        let schema = tool.get("inputSchema")?;
        if schema.is_deeper_than(MAX_SCHEMA_DEPTH) { None } else { MirroredParams::of(&schema).ok() }
    }

    /// A session has one log level and one set of roots, where a stateless request brings its own. This
    /// makes them fit the client that is calling.
    async fn prepare_session(&self) -> Result<(), Failure> {
        self.lower_log_level().await?;
        if self.passes_roots {
            self.switch_roots().await;
        }
        Ok(())
    }

    /// Makes the session log verbosely enough for this client. The level is never raised, since clients may share it.
    async fn lower_log_level(&self) -> Result<(), Failure> {
        let Some(level) = self.call.request.client.log_level else { return Ok(()) };
        let is_lower = self.connection.log_level.lock().is_none_or(|current| level < current);
        if !is_lower || !self.connection.declares(&["logging"]) {
            return Ok(());
        }
        let params = Object::new().with("level", level.name());
        let set = exchange::send_internal(self.connection, Method::SetLogLevel, params, Some(self.identity));
        // Whatever kept `logging/setLevel` from running, such as an expired session, would stop the call too.
        if let Err(failure) = set.await
            && failure.ran == Ran::CertainlyNot
        {
            return Err(failure);
        }
        *self.connection.log_level.lock() = Some(level);
        Ok(())
    }

    /// Tells the server to ask for roots again, if those that it has are not this client's.
    async fn switch_roots(&self) {
        let request = self.call.request;
        let question = Question { method: Question::ROOTS, params: Object::new() };
        let has_roots = request.client.capabilities.lacks(&question).is_none();
        let client = Some(request.client_id());
        let needs_switch = {
            let mut roots = self.connection.roots.lock();
            // Even a client with no roots must not call under another's.
            (has_roots || roots.were_requested)
                && std::mem::replace(&mut roots.client, client.clone()) != client
        };
        if needs_switch {
            sending::notify_roots_changed(self.connection).await;
        }
    }

    /// Calls a 2025-11-25 tool that runs only as a task: starts the task, and waits for its result.
    async fn run_as_task(&self, headers: HeaderMap) -> Result<Answer, Failure> {
        let (connection, request) = (self.connection, self.call.request);
        // The task's progress comes after the request that starts it is answered, so it needs its own id.
        let progress_id = connection.next_request_id();
        let mut guard = CancelTaskOnDrop { connection, identity: self.identity, progress_id, task_id: None };
        let pending = PendingRequest { request: Some(request.clone()), ..PendingRequest::default() };
        connection.pending.add(progress_id, pending)?;
        let progress_token = request.client.wants_progress.then(|| Json::from(progress_id));
        let client = |progress_token| ClientContext {
            capabilities: &request.client.capabilities,
            log_level: None,
            progress_token,
        };

        let params = self.call.params.clone().with("task", Json::EMPTY_OBJECT);
        let start = self.request(Method::CallTool, params, headers.clone(), client(progress_token.as_ref()));
        let started = exchange::send(connection, connection.next_request_id(), start).await?;
        let Some(task_id) = started.as_ref().ok().and_then(|result| result.get("task")?.get("taskId")) else {
            return Ok(started);
        };
        self.attempt_state.commit();

        let params = Object::new().with("taskId", &task_id);
        guard.task_id = Some(task_id);
        let wait = self.request(Method::AwaitTask, params, headers, client(None));
        let mut answer = match exchange::send(connection, connection.next_request_id(), wait).await {
            Ok(answer) => answer,
            Err(failure) if failure.limit.is_some() => return Err(failure),
            Err(failure) => return Err(Failure::lost(failure.reason())),
        };
        guard.task_id = None;
        if let Ok(result) = &mut answer {
            tasks::set_related_task(result, None);
        }
        Ok(answer)
    }
}

/// Cancels the server's task if its result is no longer waited for.
struct CancelTaskOnDrop<'a> {
    connection: &'a Arc<Connection>,
    identity: &'a Arc<Identity>,
    progress_id: u64,
    /// Set while the task runs.
    task_id: Option<Json>,
}

impl Drop for CancelTaskOnDrop<'_> {
    fn drop(&mut self) {
        self.connection.pending.remove(self.progress_id);
        let Some(task_id) = self.task_id.take() else { return };
        let connection = self.connection.clone();
        let identity = self.identity.clone();
        shutdown::spawn_cleanup(async move {
            let params = Object::new().with("taskId", task_id);
            let cancel = exchange::send_internal(&connection, Method::CancelTask, params, Some(&identity));
            tokio::time::timeout(NOTIFY_TIMEOUT, cancel).await
        });
    }
}
