//! Policy's two steps: whether the caller may use the subject at all, and whether with these arguments.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::arguments::refuse_if_ambiguous;
use super::observe::Record;
use super::resolved::ResolvedCall;
use crate::call::{Code, Failure};
use crate::policy::{HiddenBy, Rule, Verdict};
use crate::snapshot::{CatalogRow, CatalogView, Snapshot};
use crate::wire::json::Object;
use crate::wire::revision::{ListKind, Method, RESOURCE_NOT_FOUND};
use crate::wire::rpc;

const DENIED_BY_DEFAULT: &str =
    "Policy does not allow this call with these arguments. Change them, or ask the gateway's operator.";

const DENIED_AFTER_LABELS: &str = "Policy does not allow this call after what you have read, so nothing was run. Don't try another way: tell the user.";

/// The rules under which people must agree to an allowed call.
#[derive(Default)]
pub struct Conditions {
    pub confirm: Option<Arc<Rule>>,
    pub approve: Vec<Arc<Rule>>,
}

/// Checks the door, the endpoint, and the rules as far as they don't read arguments.
pub fn subject(call: &ResolvedCall<'_>, record: &mut Record) -> Result<(), Failure> {
    enforce(call, call.view.judge_subject(call.row), record)?;
    Ok(())
}

/// Judges the final arguments under the rules in force now.
pub fn arguments(call: &ResolvedCall<'_>, record: &mut Record) -> Result<Conditions, Failure> {
    record.set_final_arguments(call.arguments.as_ref());
    let Some(newer) = call.context.services.snapshots.newer_than(&call.context.snapshot) else {
        return judge_arguments(call, call.view, call.row, record);
    };
    // A reload has come since the call began, so the subject is judged again too.
    if was_removed(call, &newer) && !call.context.request.was_dispatched.load(Relaxed) {
        return enforce(call, Verdict::Hidden(HiddenBy::NoAllowRule), record);
    }
    let view = call.context.view_of(&newer);
    let row = newer.row_for(&call.row.entry);
    enforce(call, view.judge_subject(&row), record)?;
    // The new rules may read arguments that the old ones didn't.
    refuse_if_ambiguous(&row.entry, newer.plan(&row), call.arguments.as_ref())?;
    judge_arguments(call, &view, &row, record)
}

fn judge_arguments(
    call: &ResolvedCall<'_>,
    view: &CatalogView<'_>,
    row: &CatalogRow,
    record: &mut Record,
) -> Result<Conditions, Failure> {
    // A follow-up has no arguments: those of its call were judged when that began.
    if call.is_follow_up {
        return Ok(Conditions::default());
    }
    match view.judge_arguments(row, call.arguments.as_ref(), call.seen.as_deref()) {
        Some(verdict) => enforce(call, verdict, record),
        None => Ok(Conditions::default()),
    }
}

/// Whether the subject was in the catalog when the call began, and is missing from `newer`. Always false for a
/// resource, which can be read without being listed.
fn was_removed(call: &ResolvedCall<'_>, newer: &Snapshot) -> bool {
    let subject = call.subject();
    let was_listed = call.context.snapshot.catalog.find(subject.kind, &subject.name);
    subject.kind != ListKind::Resources
        && was_listed.is_some_and(|row| row.subject().is_same_as(subject))
        && newer.catalog.find_same(subject).is_none()
}

/// Records a verdict, and turns a refusal into its failure.
fn enforce(
    call: &ResolvedCall<'_>,
    verdict: Verdict<'_>,
    record: &mut Record,
) -> Result<Conditions, Failure> {
    let hidden = || not_found(call.context.request.method, call.subject().kind, call.requested_name);
    if matches!(verdict, Verdict::Hidden(_))
        && let Some(notes) = record.notes()
    {
        notes.is_hidden = true;
    }
    let (rule, failure) = match verdict {
        Verdict::Allowed { by, confirm, approve } => {
            record.set_rule(approve.first().or(confirm).or(by));
            return Ok(Conditions { confirm: confirm.cloned(), approve });
        }
        Verdict::Hidden(HiddenBy::DenyRule(rule)) => (Some(rule), hidden()),
        Verdict::Hidden(_) => (None, hidden()),
        Verdict::LacksScopes(rule) => (Some(rule), lacks_scopes(&rule.settings.scopes)),
        Verdict::Denied(rule) => {
            let advice = match rule.reason(call.seen.as_deref()) {
                Some(reason) if rule.settings.message.is_some() => reason,
                Some(labels) => format!("{DENIED_AFTER_LABELS}\n{labels}"),
                None => DENIED_BY_DEFAULT.into(),
            };
            (Some(rule), Failure::new(Code::Denied, advice))
        }
    };
    record.set_rule(rule);
    record.was_refused_by_policy = true;
    Err(failure)
}

fn lacks_scopes(scopes: &[String]) -> Failure {
    let advice =
        format!("This needs a token with the scopes: {}. Sign in again, asking for them.", scopes.join(" "));
    let mut failure = Failure::new(Code::InsufficientScope, advice);
    failure.scopes = scopes.to_vec();
    failure
}

/// The one failure for what doesn't exist and for what the caller may not see, so that the two can't be told apart.
pub fn not_found(method: Method, kind: ListKind, name: &str) -> Failure {
    match (method, kind) {
        (Method::GetTask | Method::UpdateTask | Method::CancelTask | Method::AwaitTask, _) => {
            Failure::unknown_task()
        }
        (Method::GetSkill | Method::ReadDirectory, _) => Failure::not_found(format!(
            "Unknown skill or directory: {name:.200}. List the skills to see those that you can use."
        )),
        (Method::Complete, _) => Failure::not_found(format!(
            "Unknown prompt or resource template: {name:.200}. List them to see those that you can use."
        )),
        (_, ListKind::Tools) => Failure::not_found(format!(
            "Unknown tool: {name:.200}. List the tools again, or call `man`, to see those that you can use."
        )),
        (_, ListKind::Prompts) => Failure::not_found(format!(
            "Unknown prompt: {name:.200}. List the prompts to see those that you can use."
        )),
        (_, ListKind::Resources | ListKind::Templates) => {
            let message = "Resource not found. List the resources to see those that you can read.";
            let error = rpc::error_with(RESOURCE_NOT_FOUND, message, Object::new().with("uri", name));
            Failure::protocol(Code::NotFound, error)
        }
    }
}
