//! The only retry loop, and one attempt of it.

use tokio::time::Instant;

use super::deadline::{Deadline, timeout_failure};
use super::plan::{Answered, Destination, Hop};
use super::retry::RetryState;
use super::target::Target;
use crate::call::{Blame, CallResult, Code, Failure, Fault, Outcome, Ran, rpc_error_code};
use crate::telemetry::traces::{Span, SpanInfo};
use crate::upstreams::{AttemptState, UpstreamCall};
use crate::wire::json::Object;
use crate::wire::revision::{Method, content};

/// Tries one destination after another, until one answers or `retries` allows no more.
pub async fn run<'a>(
    retries: &mut RetryState<'a, impl Iterator<Item = Hop<'a>> + Clone>,
    call: &UpstreamCall<'_>,
) -> Result<Answered<'a>, Failure> {
    let _counted = retries.plan.route.count_call()?;
    let deadline = Deadline::start(&retries.plan.route.config, retries.plan.settings);
    let mut next = retries.first(call.request);
    while let Some(destination) = next {
        let state = AttemptState::default();
        match attempt(destination, call, &state, &deadline, retries).await {
            Ok(outcome) => return Ok(Answered { outcome, hop: destination.hop, target: destination.target }),
            // A polled job has been created, or the caller has been sent an event, so the call can't be retried.
            Err(failure) if state.is_committed() => {
                return Err(retries.give_up(destination, failure.after_earlier_request()));
            }
            Err(failure) => {
                let failure = failure.naming(&destination.hop.route.config.name);
                next = retries.next_after(destination, failure, call.request);
            }
        }
    }
    Err(retries.final_failure())
}

/// One attempt. It ends when the target answers or fails, the call's time is up, or the target is abandoned.
async fn attempt<'a>(
    destination: Destination<'a>,
    call: &UpstreamCall<'_>,
    state: &AttemptState,
    deadline: &Deadline,
    retries: &RetryState<'a, impl Iterator<Item = Hop<'a>> + Clone>,
) -> CallResult {
    let can_fail_over = || !must_stay(state) && retries.has_healthy_alternative(&destination, ran(state));
    tokio::select! {
        biased;
        result = send(&destination, call, state, retries.plan.span) => result,
        limit = deadline.expired(&call.request.events, || state.has_own_timeout()) => {
            // A timeout may be the call's own fault, so a probe decides whether the target is unhealthy.
            destination.target.probe_now();
            Err(timeout_failure(limit, ran(state), retries.plan.repeat))
        }
        failure = abandoned(destination.target, state, can_fail_over) => Err(failure),
    }
}

/// Whether the attempt may have run, which it may as soon as its request has been sent.
fn ran(state: &AttemptState) -> Ran {
    if state.was_sent() { Ran::Maybe } else { Ran::CertainlyNot }
}

/// Whether the call is tied to its target: it is committed, or the request that creates a polled job has been sent.
fn must_stay(state: &AttemptState) -> bool {
    state.is_committed() || (state.has_own_timeout() && state.was_sent())
}

/// Waits until the attempt should be dropped without its answer: when the target fails a probe and the call can
/// fail over, which frees calls from a frozen server, or when the target is cut off at the end of a drain.
async fn abandoned(target: &Target, state: &AttemptState, can_fail_over: impl Fn() -> bool) -> Failure {
    let blame = loop {
        target.health.unresponsive.notified().await;
        if target.is_cut_off() {
            break Blame::Call;
        }
        if can_fail_over() {
            break Blame::Refusal;
        }
    };
    let cause = "it did not answer in time";
    let failure = if state.was_sent() { Failure::lost(cause) } else { Failure::unreachable(cause) };
    failure.blaming(blame)
}

/// Sends the call to one target, and records the result in the target's health, the trace and the log.
async fn send(
    destination: &Destination<'_>,
    call: &UpstreamCall<'_>,
    state: &AttemptState,
    parent_span: Option<&Span>,
) -> CallResult {
    let target = destination.target;
    let _permit = target.concurrency.acquire(&call.request.caller).await?;
    let renamed_params = match destination.hop.tool {
        Some(name) if call.method == Method::CallTool => Some(call.params.clone().with("name", name)),
        _ => None,
    };
    let params = renamed_params.as_ref().unwrap_or(call.params);
    let span = parent_span.map(|parent| start_span(parent, target, call.method, params));
    let trace = span.as_ref().map(Span::context);
    let is_trial = target.needs_trial();
    let started = Instant::now();

    let mut unanswered = RecordAbandonedOnDrop(Some((target, state)));
    let result = target
        .upstream
        .send(UpstreamCall { params, trace: trace.as_ref().or(call.trace), ..*call }, state)
        .await;

    unanswered.0 = None;
    match &result {
        Ok(_) => target.health.credential.record_accepted_call(),
        Err(failure) if failure.fault == Fault::Credential => target.health.record_refused_call(failure),
        Err(_) => {}
    }
    match &result {
        Err(failure) if matches!(failure.fault, Fault::Gateway) => {}
        Err(failure) if failure.blame == Blame::Target => {
            target.record_failure(failure, call.entry.map(|entry| &entry.subject.upstream_name));
        }
        // The target was never asked, so this failure says nothing about its health.
        Err(_) if !state.was_sent() => {}
        _ if is_trial => target.health.mark_up(),
        _ => target.health.record_answer(started.elapsed()),
    }
    if let Some(span) = &span
        && let Some(error_type) = error_type(&result)
    {
        span.fail(error_type, rpc_error_code(&result));
    }
    if let Err(failure) = &result {
        let upstream = &target.config().name;
        tracing::debug!(upstream, code = failure.code.name(), "an attempt failed: {}", failure.reason());
    }
    result
}

/// Tells a target's health of an attempt that is dropped before its answer, since the server may still be at work on it.
struct RecordAbandonedOnDrop<'a>(Option<(&'a Target, &'a AttemptState)>);

impl Drop for RecordAbandonedOnDrop<'_> {
    fn drop(&mut self) {
        if let Some((target, state)) = self.0
            && state.was_sent()
        {
            target.health.record_abandoned_call();
        }
    }
}

fn start_span(parent: &Span, target: &Target, method: Method, params: &Object) -> Span {
    let subject = method.subject_param().and_then(|key| params.str(key)).unwrap_or_default();
    parent.client(&SpanInfo {
        method: method.name(),
        subject: &subject,
        upstream: Some(&target.config().name),
        revision: target.upstream.revision().map(|revision| revision.name()),
    })
}

/// The `error.type` of an attempt's span.
fn error_type(result: &CallResult) -> Option<&'static str> {
    match result {
        Ok(Outcome::Result(result)) if content::is_error(result) => Some("tool_error"),
        Ok(Outcome::RpcError(_)) => Some(Code::RpcError.name()),
        Ok(_) => None,
        Err(failure) => Some(failure.code.name()),
    }
}
