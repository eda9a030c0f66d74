//! Holds back a call that an `approve` rule selects, until its request has been approved.
//!
//! Nothing waits inside `invoke`. A call with no approval fails as `approval_pending`, and leaves its `ApprovalState` in
//! the record. `methods/` then waits with `ApprovalWait`, and invokes the call again, so that every step judges it anew.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::arguments::shown_arguments;
use super::context::Origin;
use super::observe::{ApprovalState, Record};
use super::resolved::ResolvedCall;
use crate::approvals::{
    self, Approval, CallToApprove, Gate, RequestedArguments, Standing, Status, StoredRequest, UsedApproval,
};
use crate::call::{CallResult, Code, Door, Failure, Ran};
use crate::config::is_secret_name;
use crate::policy::Rule;
use crate::snapshot::RuntimeConfig;
use crate::wire::json::Json;

const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// A header with one of these in its name differs on each request, so no repeat could match.
const PER_REQUEST_HEADERS: [&str; 4] = ["request-id", "correlation", "trace", "idempotency"];

/// Gives the approval that covers the call, or `None` if it needs none. The approval is not used up yet.
pub async fn require(
    call: &ResolvedCall<'_>,
    rules: Vec<Arc<Rule>>,
    record: &mut Record,
) -> Result<Option<Box<Approval>>, Failure> {
    if rules.is_empty()
        && let Some(stored) = record.awaited_request.take()
    {
        return Err(Box::pin(leave_request(call, *stored, record)).await);
    }
    if rules.is_empty() || call.context.origin == Origin::DryRun {
        return Ok(None);
    }
    Box::pin(find_approval(call, rules, record)).await.map(|approval| Some(Box::new(approval)))
}

/// For a call whose rule a reload has removed while it waited. Equal calls shared its id, so it starts again with its own.
async fn leave_request(call: &ResolvedCall<'_>, stored: StoredRequest, record: &mut Record) -> Failure {
    let runtime = call.context.services.snapshots.current().runtime.clone();
    if let Some(accounts) = &runtime.accounts {
        approvals::close_needless(accounts, stored).await;
    }
    call.context.request.take_new_id();
    start_again(runtime, record)
}

async fn find_approval(
    call: &ResolvedCall<'_>,
    rules: Vec<Arc<Rule>>,
    record: &mut Record,
) -> Result<Approval, Failure> {
    let runtime = call.context.services.snapshots.current().runtime.clone();
    let request = &call.context.request;
    let message = rules.iter().find_map(|rule| rule.reason(call.seen.as_deref()));
    let awaited_status = match &record.awaited_request {
        Some(stored) => Some(status_unless_ended(&runtime, &stored.id).await?),
        None => None,
    };
    let final_arguments = call.arguments.clone().unwrap_or(Json::EMPTY_OBJECT);
    let shown = shown_arguments(call)?;
    let mut requested_arguments =
        RequestedArguments::new(shown.clone(), call.entry().with_other_spellings(&shown));
    if request.client.door == Door::Console {
        requested_arguments.entered = call.own_arguments.map(|arguments| arguments.text().into());
    }
    let call_to_approve = CallToApprove {
        request,
        subject: call.subject(),
        rules,
        own_arguments: &call.own_arguments.filter(|it| !it.is_null()).cloned().unwrap_or(Json::EMPTY_OBJECT),
        final_arguments: &final_arguments,
        arguments_variable: call.entry().with_other_spellings(&final_arguments),
        requested_arguments,
        headers: forwarded_headers(call),
        awaited_status,
        seen: call.seen.as_deref(),
    };
    let standing = Gate::new(&runtime, call_to_approve)?.standing().await;
    if standing.as_ref().is_err_and(|failure| failure.code == Code::Unavailable)
        && let Some(stored) = &record.awaited_request
    {
        // A job may have hours left, so it outwaits a store that is down.
        record.approval =
            Some(Box::new(ApprovalState { request: Some((**stored).clone()), runtime: runtime.clone() }));
        sleep(PAUSE_AFTER_ERROR).await;
    }
    match standing? {
        Standing::Approved(approval) => {
            note_request(&approval.stored, record);
            Ok(approval)
        }
        Standing::Rejected(stored) => {
            note_request(&stored, record);
            record.was_refused_by_policy = true;
            Err(rejected(&runtime, &stored))
        }
        Standing::Pending(stored) => {
            note_request(&stored, record);
            let failure = pending(&runtime, &stored, message, call);
            record.approval = Some(Box::new(ApprovalState { request: Some(stored), runtime }));
            Err(failure)
        }
        Standing::Outdated => Err(start_again(runtime, record)),
    }
}

/// Credentials are left out, since they are renewed, and an approver must not see them.
fn forwarded_headers(call: &ResolvedCall<'_>) -> Vec<(String, String)> {
    let routes = call.context.snapshot.routes();
    let route = call.row.route_id().and_then(|id| routes.at(id));
    let hops =
        route.into_iter().flat_map(|route| routes.chain(route, call.tool().map(|tool| &*tool.settings)));
    let mut headers = BTreeMap::new();
    for (from, to) in hops.flat_map(|hop| &hop.route.config.forward_headers) {
        let is_left_out =
            |name: &str| is_secret_name(name) || PER_REQUEST_HEADERS.iter().any(|part| name.contains(part));
        if !is_left_out(from.0.as_str())
            && !is_left_out(to.0.as_str())
            && let Some(value) = call.context.request.client.headers.get(&from.0)
        {
            headers.insert(to.0.to_string(), value.as_bytes().escape_ascii().to_string());
        }
    }
    headers.into_iter().collect()
}

/// The last check before the call runs. Of equal calls that hold one approval, only one gets past it.
pub async fn use_up(
    call: &mut ResolvedCall<'_>,
    approval: Box<Approval>,
    record: &mut Record,
) -> Result<UsedApproval, Failure> {
    if call.context.has_sign_in_ended().await? {
        let advice = "Your API key or sign-in was changed or revoked while the call waited for approval, so nothing was run.";
        return Err(Failure::new(Code::Denied, advice));
    }
    if call.context.request.has_client_left() {
        return Err(Failure::new(Code::Cancelled, "The client has left, so nothing was run."));
    }
    let Some(used) = approval.use_up().await? else {
        return Err(start_again(call.context.snapshot.runtime.clone(), record));
    };
    call.runs_only_once = true;
    Ok(used)
}

pub async fn give_back_unless_run(used: UsedApproval, result: &CallResult) {
    let may_pass_later =
        |failure: &Failure| failure.is_transient() || failure.code == Code::ConnectionRequired;
    if result.as_ref().is_err_and(|failure| failure.ran == Ran::CertainlyNot && may_pass_later(failure)) {
        used.give_back().await;
    }
}

/// Without this, a call that was waiting would simply open a new request.
async fn status_unless_ended(runtime: &RuntimeConfig, id: &str) -> Result<Status, Failure> {
    let Some(accounts) = &runtime.accounts else { return Ok(Status::Pending) };
    let advice = match approvals::load(&accounts.store, id).await.ok().flatten().map(|it| it.status) {
        Some(Status::Withdrawn) => {
            "The request for this call's approval was withdrawn, so nothing was run. Don't repeat it unless the user asks."
        }
        Some(Status::Expired) => return Err(expired()),
        status => return Ok(status.unwrap_or(Status::Pending)),
    };
    Err(Failure::new(Code::Denied, advice))
}

pub fn expired() -> Failure {
    let advice = "Nobody approved this call before its request expired, so nothing was run. Making it again asks anew.";
    Failure::new(Code::Denied, advice)
}

/// The caller sees this failure only if the request never stops changing.
fn start_again(runtime: Arc<RuntimeConfig>, record: &mut Record) -> Failure {
    record.approval = Some(Box::new(ApprovalState { request: None, runtime }));
    let advice =
        "This call needs approval, and equal calls keep changing its request. Nothing was run. Call again.";
    Failure::new(Code::Unavailable, advice)
}

fn note_request(stored: &StoredRequest, record: &mut Record) {
    if let Some(notes) = record.notes() {
        notes.approval = Some(stored.id.clone());
        notes.decided_by = stored.request.decisions.iter().map(|decision| decision.by.clone()).collect();
    }
}

fn pending(
    runtime: &RuntimeConfig,
    stored: &StoredRequest,
    message: Option<String>,
    call: &ResolvedCall<'_>,
) -> Failure {
    let url = runtime.connections.link_to(&approvals::page_path(&stored.id));
    let reason = message.map(|message| format!("{message}\n")).unwrap_or_default();
    let advice = format!(
        "{reason}This call needs approval, and nothing has run yet. Tell the user that the request is at {url} \
         and make the same call again later, with the same arguments. Once approved, it runs."
    );
    let server_note = if runtime.connections.has_listener() {
        ""
    } else {
        " That page needs `trunkline serve` to be running, with the same config."
    };
    let mut failure = Failure::new(Code::ApprovalPending, advice + server_note);
    failure.url = Some(url);
    failure.call_id = Some(call.context.request.call_id());
    failure
}

fn rejected(runtime: &RuntimeConfig, stored: &StoredRequest) -> Failure {
    let decision = stored.request.decisions.last();
    let by = decision.map_or("an approver", |decision| &decision.by);
    let reason = decision.filter(|decision| !decision.reason.is_empty());
    let reason = reason.map(|decision| format!(" Their reason: {}", decision.reason)).unwrap_or_default();
    let advice = format!("This call was rejected by {by}, so nothing was run. Don't repeat it.{reason}");
    let mut failure = Failure::new(Code::Denied, advice);
    failure.url = Some(runtime.connections.link_to(&approvals::page_path(&stored.id)));
    failure
}
