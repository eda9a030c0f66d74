//! What people do with a request: approve it, reject it or withdraw it.

use super::judge::{CurrentApprover, Judge};
use super::request::{Approver, Decision, Status, StoredRequest, approver_row_id};
use super::rows;
use crate::auth::accounts::sessions::SessionHolder;
use crate::auth::accounts::{Accounts, scan};
use crate::auth::login::OAuthError;
use crate::call::Caller;
use crate::snapshot::RuntimeConfig;
use crate::store::{Store, StoreError};
use crate::telemetry::metrics::METRICS;
use crate::telemetry::now_ms;

/// How often a decision is tried again, when another comes between its read and its write.
const MAX_TRIES: usize = 5;
/// More people than any config has rules.
const MAX_DECISIONS: usize = 32;

/// One person's answer to a request.
pub struct Choice<'a> {
    pub holder: &'a SessionHolder,
    pub person: &'a Caller,
    pub approves: bool,
    pub reason: &'a str,
}

#[derive(PartialEq)]
pub enum Decided {
    Done,
    NotAllowed,
    /// The request has ended, or someone else has decided.
    TooLate,
}

/// An approval may still be taken back by a rejection, until the call has run.
pub async fn decide(
    runtime: &RuntimeConfig,
    accounts: &Accounts,
    id: &str,
    choice: &Choice<'_>,
) -> Result<Decided, OAuthError> {
    let store = &accounts.store;
    let row_id = approver_row_id(id, choice.person);
    let Some(arguments) = rows::load_arguments(store, id).await? else { return Ok(Decided::NotAllowed) };
    for _ in 0..MAX_TRIES {
        let Some(mut stored) = rows::load(store, id).await? else { return Ok(Decided::NotAllowed) };
        let judge = Judge::of_stored(runtime, &stored, &arguments);
        if !judge.may_decide(choice.person) {
            return Ok(Decided::NotAllowed);
        }
        let mut approvers = judge.current_approvers(runtime, store, id).await?;
        approvers.retain(|approver| approver.row_id != row_id);
        let is_needless = judge.is_met_by(&approvers) || approvers.len() >= MAX_DECISIONS;
        if !stored.status.is_open() || choice.approves && is_needless && stored.status == Status::Approved {
            return Ok(Decided::TooLate);
        }
        let decisions = &mut stored.request.decisions;
        decisions.retain(|decision| approvers.iter().any(|approver| approver.row_id == decision.row_id));
        decisions.push(Decision {
            row_id: row_id.clone(),
            by: choice.person.label(),
            approves: choice.approves,
            reason: choice.reason.into(),
            at: now_ms(),
        });
        let caller = Caller::from_claims(choice.person.claims.json());
        approvers.push(CurrentApprover { row_id: row_id.clone(), caller });

        let statements = if choice.approves {
            let status = if judge.is_met_by(&approvers) { Status::Approved } else { Status::Pending };
            let change = rows::change_status(store, &mut stored, status);
            vec![change, rows::insert_approver(store, &stored, &row_id, choice.holder)]
        } else {
            vec![rows::change_status(store, &mut stored, Status::Rejected)]
        };
        if accounts.commit_change(statements, id).await? {
            let event = if choice.approves { "approved" } else { "rejected" };
            METRICS.approvals.with_label_values(&[event]).inc();
            let (by, tool) = (&*choice.person.id, &stored.request.tool.name);
            tracing::info!(approval = id, by, tool, "a request was {event}");
            return Ok(Decided::Done);
        }
    }
    Ok(Decided::TooLate)
}

/// Ends a request, or lifts its rejection so that the call may ask again. Returns false if it has changed meanwhile.
pub async fn withdraw(accounts: &Accounts, mut stored: StoredRequest) -> Result<bool, StoreError> {
    if !stored.status.is_open() && stored.status != Status::Rejected {
        return Ok(false);
    }
    let change = rows::change_status(&accounts.store, &mut stored, Status::Withdrawn);
    let is_withdrawn = accounts.commit_change(vec![change], &stored.id).await?;
    if is_withdrawn {
        METRICS.approvals.with_label_values(&["withdrawn"]).inc();
    }
    Ok(is_withdrawn)
}

/// Voids the approvals that someone gave after signing in by a link. Those of a user go with the user's row. Returns
/// how many there were.
pub async fn revoke_linked_approver(store: &Store, name: &str) -> Result<usize, StoreError> {
    let row_ids = scan(store, "expires_at", |row, approver: Approver| {
        approver.holder.is_linked_as(name).then(|| row.text(0).to_owned())
    });
    let row_ids = row_ids.await?;
    store.commit_each(row_ids.iter().map(|row_id| rows::delete_approver(row_id)).collect()).await?;
    Ok(row_ids.len())
}

/// Ends a request whose call needs no approval any more.
pub async fn close_needless(accounts: &Accounts, mut stored: StoredRequest) {
    let change = rows::change_status(&accounts.store, &mut stored, Status::Replaced);
    // If this fails, an equal call has closed it, or it will expire.
    let _ = accounts.commit_change(vec![change], &stored.id).await;
}
