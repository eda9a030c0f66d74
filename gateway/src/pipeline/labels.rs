//! Reads the caller's `seen` for the rules that use it, and adds the labels of what the caller is given.

use super::context::CallContext;
use super::observe::Record;
use super::resolved::ResolvedCall;
use crate::call::Subject;
use crate::policy::Seen;
use crate::snapshot::EntryPlan;
use crate::wire::revision::{ListKind, Method};

/// The call keeps this value to its end, so that it is never judged by its own labels.
pub async fn read(call: &mut ResolvedCall<'_>) {
    let context = call.context;
    // A reload may have brought a rule that reads it.
    let newer = context.services.snapshots.newer_than(&context.snapshot);
    if call.plan.rules_read_seen || newer.is_some_and(|newer| newer.runtime.policy.reads_seen()) {
        call.seen = Some(Box::new(Box::pin(seen_by(context)).await));
    }
}

pub async fn seen_by(context: &CallContext) -> Seen {
    match &context.request.supposed_seen {
        Some(labels) => {
            Seen { sources: labels.iter().map(|it| (it.clone(), Some("an earlier call".into()))).collect() }
        }
        None => context.services.seen.of(context.snapshot.config(), &context.request.caller).await,
    }
}

/// This comes before the call is sent, since its progress, questions and errors can carry as much as its result.
pub async fn record(context: &CallContext, plan: &EntryPlan, subject: &Subject) {
    let gives_nothing = matches!(context.request.method, Method::Unsubscribe | Method::CancelTask);
    if plan.labels.is_empty() || gives_nothing || !context.origin.is_new_work() {
        return;
    }
    // A URI may be a caller's own text, which must not get into a question to the user.
    let source = match subject.kind {
        ListKind::Tools | ListKind::Prompts => subject.name.to_string(),
        ListKind::Resources | ListKind::Templates => format!("a resource of {}", subject.upstream),
    };
    let (settings, caller) = (context.snapshot.config(), &context.request.caller);
    Box::pin(context.services.seen.add(settings, caller, &plan.labels, &source)).await;
}

/// Without this, the labels of a long call would expire soon after its result is given, or before.
pub async fn record_again_if_slow(call: &ResolvedCall<'_>, so_far: &Record) {
    let idle_timeout = call.context.snapshot.config().labels.idle_timeout.0;
    if !call.plan.labels.is_empty() && so_far.elapsed() > idle_timeout / 100 {
        record(call.context, call.plan, call.subject()).await;
    }
}
