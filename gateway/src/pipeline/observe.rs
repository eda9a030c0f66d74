//! One request's metrics, audit line and span. They are written when its `Record` is dropped, so a cancelled
//! call leaves them too.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use http::HeaderName;

use super::context::CallContext;
use super::resolved::ResolvedCall;
use crate::approvals::StoredRequest;
use crate::call::{
    AuditIdentity, CallResult, Code, Failure, Fault, Matching, Outcome, Request, rpc_error_code,
};
use crate::config::AuditedArguments;
use crate::policy::Rule;
use crate::snapshot::{CallMetrics, RuntimeConfig};
use crate::telemetry::audit::{Audit, AuditLine, LineNotes};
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

/// What a call that lacks an approval waits for.
pub(super) struct ApprovalState {
    /// `None` if there is nothing to wait for, and the call should start again at once.
    pub request: Option<StoredRequest>,
    /// The config that judged the call.
    pub runtime: Arc<RuntimeConfig>,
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
    /// Whether `audit.arguments` selects the subject. `None` until the subject is found.
    writes_arguments: Option<bool>,
    notes: Option<Box<LineNotes>>,
    /// Set when an invoke has ended for lack of an approval.
    pub(super) approval: Option<Box<ApprovalState>>,
    /// The request for approval that the call last waited for.
    pub(super) awaited_request: Option<Box<StoredRequest>>,
    waited_for_approval: Duration,
    waiting_since: Option<Instant>,
    /// The call is invoked again after waiting for approval, so the rate limits have counted it already.
    pub(super) is_repeat: bool,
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
            writes_arguments: None,
            notes: None,
            approval: None,
            awaited_request: None,
            waited_for_approval: Duration::ZERO,
            waiting_since: None,
            is_repeat: false,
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

    /// Makes this the record of a job's own request, which stands in for the client's.
    pub fn follow(&mut self, request: &Arc<Request>) {
        self.request = request.clone();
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
        if let Some(AuditedArguments::OfTools(globs)) =
            self.audit.as_ref().map(|audit| &audit.settings.arguments)
        {
            self.writes_arguments = Some(call.subject().matches_globs(globs, Matching::Grant));
        }
    }

    /// Where to note more for the audit line. `None` if there will be none.
    pub(super) fn notes(&mut self) -> Option<&mut LineNotes> {
        self.audit.is_some().then(|| &mut **self.notes.get_or_insert_default())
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

    /// The parent for the spans of calls that this one makes.
    pub fn trace_for_inner_calls(&self) -> Option<TraceContext> {
        self.trace.span.as_ref().map(|span| span.context()).or_else(|| self.trace.client_context.clone())
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn lacks_approval(&self) -> bool {
        self.approval.is_some()
    }

    pub(super) fn pause_for_approval(&mut self) {
        self.waiting_since = Some(Instant::now());
    }

    pub(super) fn resume_after_approval(&mut self) {
        self.waited_for_approval += self.waiting_since.take().map_or(Duration::ZERO, |since| since.elapsed());
    }

    /// Readies the record for another invoke of the same call.
    pub(super) fn begin_repeat(&mut self) {
        self.is_repeat = true;
        if let Some(stored) = self.approval.take().and_then(|state| state.request) {
            self.awaited_request = Some(Box::new(stored));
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
        let identity = audit.identity_of(&self.request.caller);
        let number = self.write_audit_line(audit, &identity, "started", self.started.elapsed());
        if Box::pin(audit.until_written(number)).await { Ok(()) } else { Err(audit_is_unavailable()) }
    }

    /// Records the call as this failure, although its client will be given a result.
    pub fn set_outcome(&mut self, code: Code) {
        self.outcome = Some(code.name());
    }

    /// Sets the outcome from `result`, unless `set_outcome` has, and writes the record by dropping it. A failure gets the
    /// id of its audit line.
    pub fn finish(mut self, result: &mut CallResult) {
        if self.audit.is_some() && self.is_written() {
            self.note_error(result);
        }
        let result = &*result;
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

    fn note_error(&mut self, result: &mut CallResult) {
        let (mut error, cause) = match result {
            Ok(Outcome::Result(result)) if content::is_error(result) => (content::text_of(result), None),
            Ok(Outcome::RpcError(error)) => (rpc::error_message(error), None),
            Ok(_) => return,
            Err(failure) => {
                failure.call_id = Some(self.request.call_id());
                if let Some(status) = failure.status {
                    self.request.backend_status.store(status, Relaxed);
                }
                (failure.advice.clone(), failure.cause.clone())
            }
        };
        if self.request.runs_script() {
            // The rest repeats the arguments and errors of the script's calls, which only their own lines can mask.
            error.truncate(error.find(['\n', ':']).unwrap_or(error.len()));
        }
        let notes = self.notes.get_or_insert_default();
        notes.error = Some(error).filter(|text| !text.is_empty());
        notes.cause = cause;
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

    fn write_audit_line(
        &self,
        audit: &Audit,
        identity: &Arc<AuditIdentity>,
        outcome: &'static str,
        duration: Duration,
    ) -> Option<u64> {
        let request = &*self.request;
        let client = &request.client;
        let client_name = request.client_name();
        let name = self.name();
        let own_trace_id = self.trace.span.as_ref().map(|span| span.trace_id());
        let client_trace_id = || traces::trace_id(self.trace.client_context.as_ref()?.traceparent.as_ref()?);
        let is_hidden = self.notes.as_ref().is_some_and(|notes| notes.is_hidden);
        let writes_arguments = match &audit.settings.arguments {
            AuditedArguments::None => false,
            AuditedArguments::All => true,
            AuditedArguments::OfTools(globs) => {
                self.method == Method::CallTool
                    && self.writes_arguments.unwrap_or_else(|| globs.matches(&name))
            }
        };
        audit.record(&AuditLine {
            id: &request.call_id(),
            parent: request.parent_id.as_deref(),
            identity: Some(identity),
            client: client_name.as_deref(),
            address: client.address,
            headers: Some(&client.headers),
            door: client.door.name(),
            endpoint: client.endpoint.as_deref(),
            method: self.method.name(),
            tool: Some(&name[..name.floor_char_boundary(MAX_NAME_LEN)]),
            names_known_subject: self.metrics.is_some() && !is_hidden && outcome != Code::NotFound.name(),
            upstream: self.upstream().map(|name| &**name),
            outcome,
            rule: self.rule.as_ref().map(|rule| &*rule.location),
            rule_name: self.rule.as_ref().and_then(|rule| rule.settings.name.as_deref()),
            status: Some(request.backend_status.load(Relaxed)).filter(|status| *status != 0),
            duration,
            waited: self.time_waited(),
            trace_id: own_trace_id.as_deref().or_else(client_trace_id),
            arguments: self.arguments.as_ref().or(request.params.get("arguments")),
            writes_arguments,
            notes: self.notes.as_deref(),
            findings: &request.findings.kinds(),
            was_admitted: self.was_admitted,
        })
    }

    /// The time that people took to answer or to decide, which is not the upstream's.
    fn time_waited(&self) -> Duration {
        let events = &self.request.events;
        let for_answers = if events.was_asked() || self.request.runs_script() {
            events.time_paused()
        } else {
            Duration::ZERO
        };
        for_answers
            + self.waited_for_approval
            + self.waiting_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn upstream(&self) -> Option<&Arc<str>> {
        self.metrics.as_ref().map(|metrics| &metrics.upstream).filter(|name| !name.is_empty())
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
                    metrics.count_call(door, outcome, duration.saturating_sub(self.time_waited()));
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
            let identity = audit.identity_of(&self.request.caller);
            if self.method == Method::CallTool {
                audit.count_for_team(&identity, self.upstream(), outcome);
            }
            self.write_audit_line(audit, &identity, outcome, duration);
        }
    }
}

fn audit_is_unavailable() -> Failure {
    let advice = "Calls can't be written to the audit log, which audit.required demands. Nothing was run; try again later.";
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
