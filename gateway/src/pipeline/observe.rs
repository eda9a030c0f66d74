//! One request's metrics, audit line and span. They are written when its `Record` is dropped, so a cancelled
//! call leaves them too.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderName;

use super::context::CallContext;
use super::resolved::ResolvedCall;
use crate::auth::SignInError;
use crate::call::{CallResult, Code, Door, Failure, Fault, Outcome, Request, rpc_error_code};
use crate::policy::Rule;
use crate::snapshot::{CallMetrics, Snapshot};
use crate::telemetry::audit::{Audit, AuditLine};
use crate::telemetry::metrics::METRICS;
use crate::telemetry::traces::{self, Span, SpanInfo, TraceContext};
use crate::wire::json::Json;
use crate::wire::revision::{Method, content};
use crate::wire::rpc;

const MAX_NAME_LEN: usize = 500;

/// Which requests leave an audit line and a span.
#[derive(Clone, Copy, PartialEq)]
enum Recording {
    /// Requests that name a tool, prompt or resource.
    Always,
    /// Requests about a task. Clients poll these often, and the call that started the task has its own audit line.
    IfPolicyRefuses,
    /// Requests that name nothing, such as lists, and work that no client asked for.
    Never,
}

impl Recording {
    fn of(method: Method) -> Recording {
        match method {
            Method::CallTool
            | Method::GetPrompt
            | Method::ReadResource
            | Method::GetSkill
            | Method::ReadDirectory
            | Method::Complete
            | Method::Subscribe => Recording::Always,
            Method::GetTask | Method::UpdateTask | Method::CancelTask | Method::AwaitTask => {
                Recording::IfPolicyRefuses
            }
            Method::Initialize
            | Method::Discover
            | Method::Ping
            | Method::SetLogLevel
            | Method::List(_)
            | Method::Unsubscribe
            | Method::Listen
            | Method::ListTasks
            | Method::ListSkills
            | Method::DescribeTool => Recording::Never,
        }
    }
}

/// A call's place in a trace.
#[derive(Clone, Default)]
pub struct CallTrace {
    /// The gateway's own span. `None` while traces are off.
    pub span: Option<Arc<Span>>,
    /// The trace context that the client sent, if any.
    pub client_context: Option<TraceContext>,
}

/// What is known of one request so far. It starts when the request does, before its subject is known.
pub struct Record {
    request: Arc<Request>,
    method: Method,
    recording: Recording,
    audit: Option<Arc<Audit>>,
    started: Instant,
    /// `None` until the request has ended, and so for one that was cancelled.
    outcome: Option<&'static str>,
    /// Set if the call got no answer, or an error for one.
    fault: Option<Fault>,
    rpc_error_code: Option<i64>,
    /// The request ended in `Outcome::NeedsInput`, which doesn't mark its span as failed.
    ended_in_a_question: bool,
    /// Set while another record accounts for this request, so this one writes nothing. For example, a request that
    /// resumes a suspended call is part of that call's record.
    pub is_recorded_elsewhere: bool,
    /// What is called, where that is not the request's own `name` or `uri`.
    name: Option<String>,
    /// The subject's labels and series. `None` for a name that the catalog lacks, which must not become a label.
    metrics: Option<Arc<CallMetrics>>,
    /// The rule that decided the call.
    pub rule: Option<Arc<Rule>>,
    /// Whether `rule` and `arguments` will be read, by the audit line or by `explain`.
    keeps_details: bool,
    pub was_refused_by_policy: bool,
    /// The arguments that policy judged, once it has.
    pub arguments: Option<Json>,
    /// The call got past `admit`, so under `audit.required` its audit line must not be dropped.
    was_admitted: bool,
    /// A line has been written ahead of the call, so its last line is the second.
    was_written_ahead: bool,
    /// The indexes of the rate limits that have counted this request. A request for a resource may try several
    /// upstreams, and must count only once.
    pub(super) counted_limits: Vec<usize>,
    pub(super) trace: CallTrace,
}

impl Record {
    pub fn start(context: &CallContext) -> Record {
        Record::start_as(context, context.request.method)
    }

    /// For a part of a request that counts as a request of `method`, such as one subscription of a listening stream.
    pub fn start_as(context: &CallContext, method: Method) -> Record {
        let recording = if context.origin.is_new_work() { Recording::of(method) } else { Recording::Never };
        let mut record = Record::unwritten(context.request.clone(), method);
        record.recording = recording;
        if recording != Recording::Never {
            record.audit.clone_from(&context.snapshot.runtime.audit);
            record.trace.client_context = client_trace_context(&context.request);
        }
        record.keeps_details = record.audit.is_some();
        record
    }

    /// A record that writes nothing, and only keeps policy's verdict.
    pub fn for_verdict(context: &CallContext) -> Record {
        let mut record = Record::unwritten(context.request.clone(), context.request.method);
        record.keeps_details = true;
        record
    }

    /// A blank record, which writes nothing until its `recording` is changed.
    fn unwritten(request: Arc<Request>, method: Method) -> Record {
        Record {
            request,
            method,
            recording: Recording::Never,
            audit: None,
            started: Instant::now(),
            outcome: None,
            fault: None,
            rpc_error_code: None,
            ended_in_a_question: false,
            is_recorded_elsewhere: false,
            name: None,
            metrics: None,
            rule: None,
            keeps_details: false,
            was_refused_by_policy: false,
            arguments: None,
            was_admitted: false,
            was_written_ahead: false,
            counted_limits: Vec::new(),
            trace: CallTrace::default(),
        }
    }

    /// Moves the record out, for a call that outlives its request. What is left behind writes nothing.
    pub fn take(&mut self) -> Record {
        let mut placeholder = Record::unwritten(self.request.clone(), self.method);
        placeholder.is_recorded_elsewhere = true;
        std::mem::replace(self, placeholder)
    }

    /// Names what is called, for a request whose params don't.
    pub fn set_name(&mut self, name: &str, arguments: Option<&Json>) {
        self.name = Some(name.into());
        self.arguments = arguments.cloned();
    }

    pub(super) fn set_subject(&mut self, call: &ResolvedCall<'_>) {
        if self.recording != Recording::Never {
            self.metrics = Some(call.plan.metrics(&call.context.snapshot.runtime, call.subject()).clone());
        }
    }

    pub(super) fn set_rule(&mut self, rule: Option<&Arc<Rule>>) {
        if self.keeps_details {
            self.rule = rule.cloned();
        }
    }

    pub(super) fn set_final_arguments(&mut self, arguments: Option<&Json>) {
        if self.keeps_details {
            self.arguments = arguments.cloned();
        }
    }

    /// Starts the call's span. Under `audit.required`, refuses a call whose line might be lost.
    pub(super) fn admit(&mut self) -> Result<(), Failure> {
        self.start_span();
        if self.audit.as_ref().is_some_and(|audit| audit.forbids_calls()) {
            return Err(audit_is_unavailable());
        }
        self.was_admitted = true;
        Ok(())
    }

    /// Under `audit.required`, a call that may change something gets a line before it runs, so that it leaves one even if
    /// the gateway is killed meanwhile.
    pub(super) async fn write_ahead(&mut self, call: &ResolvedCall<'_>) -> Result<(), Failure> {
        let Some(audit) = self.audit.as_ref().filter(|audit| audit.settings.required) else { return Ok(()) };
        if call.tool().is_none_or(|tool| tool.read_only) {
            return Ok(());
        }
        self.was_written_ahead = true;
        let number = self.write_audit_line(audit, "started", self.started.elapsed());
        if Box::pin(audit.until_written(number)).await { Ok(()) } else { Err(audit_is_unavailable()) }
    }

    /// Records the call as this failure, although its client will be given a result.
    pub fn set_outcome(&mut self, code: Code) {
        self.outcome = Some(code.name());
    }

    /// Sets the outcome from `result`, unless `set_outcome` has, and writes the record by dropping it.
    pub fn finish(mut self, result: &CallResult) {
        self.outcome.get_or_insert_with(|| match result {
            Ok(Outcome::Result(result)) if content::is_error(result) => "tool_error",
            Ok(Outcome::Result(_) | Outcome::Task(_)) => "ok",
            Ok(Outcome::NeedsInput { .. }) => Code::InputRequired.name(),
            Ok(Outcome::RpcError(_)) => Code::RpcError.name(),
            Err(failure) => failure.code.name(),
        });
        self.ended_in_a_question = matches!(result, Ok(Outcome::NeedsInput { .. }));
        self.fault = fault_of(result);
        self.rpc_error_code = rpc_error_code(result);
        if let Err(failure) = result
            && !self.is_recorded_elsewhere
        {
            METRICS.count_if_refused(failure);
        }
    }

    /// Whether dropping the record will write an audit line, metrics and a span.
    fn is_written(&self) -> bool {
        !self.is_recorded_elsewhere
            && match self.recording {
                Recording::Always => true,
                Recording::IfPolicyRefuses => self.was_refused_by_policy,
                Recording::Never => false,
            }
    }

    fn name(&self) -> Cow<'_, str> {
        let key = if matches!(self.method, Method::CallTool | Method::GetPrompt) { "name" } else { "uri" };
        self.name.as_deref().map(Cow::from).or_else(|| self.request.params.str(key)).unwrap_or_default()
    }

    fn start_span(&mut self) {
        if traces::is_enabled() && self.trace.span.is_none() && self.is_written() {
            let revision = self.request.client.revision_name;
            let info =
                SpanInfo { method: self.method.name(), subject: &self.name(), upstream: None, revision };
            let parent = self.trace.client_context.clone().unwrap_or_default();
            self.trace.span = Span::server(&parent, &info).map(Arc::new);
        }
    }

    fn write_audit_line(&self, audit: &Audit, outcome: &'static str, duration: Duration) -> Option<u64> {
        let client = &self.request.client;
        let name = self.name();
        let own_trace_id = self.trace.span.as_ref().map(|span| span.trace_id());
        let client_trace_id = || traces::trace_id(self.trace.client_context.as_ref()?.traceparent.as_ref()?);
        audit.record(&AuditLine {
            id: self.was_written_ahead.then(|| self.request.id()),
            caller: Some(&self.request.caller.name),
            door: client.door.name(),
            endpoint: client.endpoint.as_deref(),
            method: self.method.name(),
            tool: Some(&name[..name.floor_char_boundary(MAX_NAME_LEN)]),
            upstream: self.metrics.as_ref().map(|metrics| &*metrics.upstream).filter(|name| !name.is_empty()),
            outcome,
            rule: self.rule.as_ref().map(|rule| &*rule.location),
            duration,
            trace_id: own_trace_id.as_deref().or_else(client_trace_id),
            arguments: self.arguments.as_ref().or(self.request.params.get("arguments")),
            was_admitted: self.was_admitted,
        })
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if !self.is_written() {
            return;
        }
        let duration = self.started.elapsed();
        let outcome = self.outcome.unwrap_or_else(|| {
            let unfinished = if std::thread::panicking() { Code::OutcomeUnknown } else { Code::Cancelled };
            self.request.aborted_as.get().unwrap_or(&unfinished).name()
        });
        if self.method == Method::CallTool {
            let door = self.request.client.door;
            match &self.metrics {
                Some(metrics) => {
                    // The time that the user took to answer is not the upstream's.
                    let events = &self.request.events;
                    let waited_for_user =
                        if events.was_asked() { events.time_paused() } else { Duration::ZERO };
                    metrics.count_call(door, outcome, duration.saturating_sub(waited_for_user));
                    if let Some(fault) = self.fault {
                        metrics.count_failure(outcome, fault);
                    }
                }
                None => METRICS.calls.with_label_values(&[door.name(), "", "", outcome]).inc(),
            }
        }
        self.start_span();
        if let Some(span) = &self.trace.span
            && outcome != "ok"
            && !self.ended_in_a_question
        {
            span.fail(outcome, self.rpc_error_code);
        }
        if let Some(audit) = &self.audit {
            self.write_audit_line(audit, outcome, duration);
        }
    }
}

fn audit_is_unavailable() -> Failure {
    let advice = "Calls can't be written to the audit file, which audit.required demands. Nothing was run; try again later.";
    Failure::new(Code::Unavailable, advice).with_fault(Fault::Gateway)
}

/// Whose fault it is that a call got no answer, or an error for one. `None` for a success, and for a refusal by a rule.
fn fault_of(result: &CallResult) -> Option<Fault> {
    match result {
        Ok(Outcome::Result(result)) if content::is_error(result) => Some(Fault::Upstream),
        Ok(Outcome::RpcError(error)) if rpc::error_code(error) == Some(rpc::INVALID_PARAMS) => {
            Some(Fault::Caller)
        }
        Ok(Outcome::RpcError(_)) => Some(Fault::Upstream),
        Ok(_) => None,
        Err(failure) => match failure.code {
            Code::Unavailable
            | Code::Timeout
            | Code::OutcomeUnknown
            | Code::TooLarge
            | Code::UpstreamError
            | Code::RpcError => Some(failure.fault),
            _ => None,
        },
    }
}

/// The context in `_meta` wins over that in the headers, since it belongs to this very request.
fn client_trace_context(request: &Request) -> Option<TraceContext> {
    static PARENT: HeaderName = HeaderName::from_static("traceparent");
    static STATE: HeaderName = HeaderName::from_static("tracestate");
    let in_meta = |name: &HeaderName| request.params.get("_meta")?.string(name.as_str());
    let in_header = |name: &HeaderName| Some(request.client.headers.get(name)?.to_str().ok()?.to_owned());
    let read = |source: &dyn Fn(&HeaderName) -> Option<String>| {
        let traceparent = source(&PARENT).filter(|text| traces::trace_id(text).is_some())?;
        Some(TraceContext { traceparent: Some(traceparent), tracestate: source(&STATE) })
    };
    read(&in_meta).or_else(|| read(&in_header))
}

/// A request that fails to sign in has no caller, and so no `Record`.
pub fn record_failed_sign_in(snapshot: &Snapshot, door: Door, error: SignInError) {
    let outcome =
        if error == SignInError::UNAVAILABLE { Code::Unavailable } else { Code::Unauthenticated }.name();
    METRICS.auth_failures.with_label_values(&[error.reason]).inc();
    METRICS.calls.with_label_values(&[door.name(), "", "", outcome]).inc();
    match error {
        SignInError::MISSING => tracing::debug!(reason = error.reason, "a sign-in was refused"),
        _ => tracing::info!(reason = error.reason, "a sign-in was refused: {}", error.advice),
    }
    if let Some(audit) = &snapshot.runtime.audit {
        audit.record(&AuditLine {
            id: None,
            caller: None,
            door: door.name(),
            endpoint: None,
            method: "",
            tool: None,
            upstream: None,
            outcome,
            rule: None,
            duration: Duration::ZERO,
            trace_id: None,
            arguments: None,
            was_admitted: false,
        });
    }
}
