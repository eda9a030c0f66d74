//! What a call does with its request: finds or opens it, and uses its approval up.

use std::sync::Arc;

use super::judge::Judge;
use super::notify::notify;
use super::request::{ApprovalRequest, RequestedArguments, RequestedTool, Status, StoredRequest};
use super::rows::{self, MAX_OPEN, MAX_OPEN_PER_CALLER};
use crate::auth::accounts::Accounts;
use crate::auth::accounts::users::new_version;
use crate::auth::login::OAuthError;
use crate::call::{Code, Failure, Fault, Request, Subject};
use crate::expr::Data;
use crate::policy::Rule;
use crate::policy::Seen;
use crate::snapshot::RuntimeConfig;
use crate::store::StoreError;
use crate::telemetry::metrics::METRICS;
use crate::telemetry::{millis, now_ms};
use crate::util::crypto::{hex, random_id, sha256};
use crate::wire::json::{Json, Object, Shallow};

/// Nobody could read more before deciding, and the store keeps them.
const MAX_ARGUMENTS_LEN: usize = 256 << 10;

/// A call that `approve` rules select.
pub struct CallToApprove<'a> {
    pub request: &'a Request,
    pub subject: &'a Subject,
    pub rules: Vec<Arc<Rule>>,
    /// As the caller sent them. Requests match by these.
    pub own_arguments: &'a Json,
    /// As they would be sent.
    pub final_arguments: &'a Json,
    /// `final_arguments` as expressions see them.
    pub arguments_variable: Json,
    /// The caller's headers that go to the upstream, such as one that names a tenant. They are part of the call.
    pub headers: Vec<(String, String)>,
    /// How the request that the call has waited for stands now. `None` if it has not waited.
    pub awaited_status: Option<Status>,
    /// What the approver gets.
    pub requested_arguments: RequestedArguments,
    pub seen: Option<&'a Seen>,
}

/// Where a call stands with its request.
pub enum Standing {
    Approved(Approval),
    Pending(StoredRequest),
    Rejected(StoredRequest),
    /// The call must start again, since it has taken another `call.id`, or another replica has changed the request.
    Outdated,
}

/// An approval that covers the call, and is not used yet.
pub struct Approval {
    pub stored: StoredRequest,
    accounts: Arc<Accounts>,
    match_key: String,
    approver_rows: Vec<String>,
}

pub struct UsedApproval(Box<Approval>);

/// One call's access to the requests in the store.
pub struct Gate<'a> {
    runtime: &'a Arc<RuntimeConfig>,
    accounts: &'a Arc<Accounts>,
    call: CallToApprove<'a>,
    match_key: String,
    arguments_digest: String,
}

impl<'a> Gate<'a> {
    pub fn new(runtime: &'a Arc<RuntimeConfig>, call: CallToApprove<'a>) -> Result<Gate<'a>, Failure> {
        if call.final_arguments.bytes().len() > MAX_ARGUMENTS_LEN {
            return Err(Failure::invalid_arguments(
                "this call needs approval, and its arguments are over 256 KiB, which is more than can be reviewed; send less at a time",
            ));
        }
        let accounts =
            runtime.accounts.as_ref().ok_or_else(|| store_is_down(StoreError("it is not open".into())))?;
        let identity = Object::new()
            .with("caller", call.request.caller.identity_claims())
            .with("headers", Json::of(&call.headers))
            .with("upstream", &*call.subject.upstream)
            .with("tool", &*call.subject.upstream_name)
            .with("arguments", digest_of(call.own_arguments)?);
        let (match_key, arguments_digest) = (digest_of(&identity.into())?, digest_of(call.final_arguments)?);
        Ok(Gate { runtime, accounts, call, match_key, arguments_digest })
    }

    /// Finds the call's request, or opens one.
    pub async fn standing(&self) -> Result<Standing, Failure> {
        let request = self.call.request;
        self.runtime.connections.find_console(&self.runtime.config).await;
        let found = rows::find_match(&self.accounts.store, &self.match_key).await.map_err(store_is_down)?;
        match found {
            Some(stored) if stored.status == Status::Rejected => Ok(Standing::Rejected(stored)),
            // Arguments may be made from `call.id`, so they are filled in again.
            Some(stored) if stored.request.call_id != *request.call_id() => {
                request.share_id_with_approval(stored.request.call_id.into());
                Ok(Standing::Outdated)
            }
            // Calls that wait replace no request, or two with different final arguments would do so in turn for ever.
            Some(stored)
                if stored.request.decisions.is_empty()
                    && (stored.request.arguments_digest == self.arguments_digest
                        || self.call.awaited_status.is_some()) =>
            {
                Ok(Standing::Pending(stored))
            }
            Some(stored) => self.check_approvers(stored).await,
            // A backend may take `call.id` for an idempotency key, so two requests must never share one.
            None if request.shares_id_with_approval() => {
                request.take_new_id();
                Ok(Standing::Outdated)
            }
            None => self.open().await,
        }
    }

    async fn open(&self) -> Result<Standing, Failure> {
        let (store, request) = (&self.accounts.store, self.call.request);
        let (own_count, total_count) =
            rows::count_open(store, &request.caller.id).await.map_err(store_is_down)?;
        if own_count >= MAX_OPEN_PER_CALLER {
            let advice = format!(
                "This call needs approval, and you have {MAX_OPEN_PER_CALLER} requests open already. Nothing was run. Wait for decisions, or withdraw some in the console."
            );
            return Err(Failure::new(Code::RateLimited, advice));
        }
        if total_count >= MAX_OPEN {
            let advice =
                "This call needs approval, and too many requests are open. Nothing was run. Try again later.";
            return Err(Failure::new(Code::Unavailable, advice).with_fault(Fault::Gateway));
        }
        let now = now_ms();
        let stored = StoredRequest {
            id: random_id(),
            request: ApprovalRequest {
                call_id: request.call_id().to_string(),
                tool: RequestedTool::of(self.call.subject),
                claims: request.caller.claims.json().clone(),
                is_signed_in: request.caller.signed_in,
                client: request.client_name().map(|name| format!("{name:.128}")),
                arguments_digest: self.arguments_digest.clone(),
                headers: self.call.headers.clone(),
                follows_equal_call: self.call.awaited_status == Some(Status::Used),
                decisions: Vec::new(),
                seen: self.call.seen.cloned(),
            },
            status: Status::Pending,
            has_lost_approver: false,
            version: new_version(),
            created_at: now,
            open_until: now.saturating_add(millis(self.runtime.config.approvals.ttl.0)),
        };
        let (runtime, accounts) = (self.runtime.clone(), self.accounts.clone());
        let (caller_id, match_key) = (request.caller.id.clone(), self.match_key.clone());
        let arguments = self.call.requested_arguments.clone();
        // A task of its own, so that a request whose caller leaves meanwhile is still announced.
        let inserting = tokio::spawn(async move {
            if !rows::insert(&accounts.store, &stored, &caller_id, &match_key, &arguments).await? {
                return Ok(Standing::Outdated);
            }
            METRICS.approvals.with_label_values(&["requested"]).inc();
            notify(runtime, &stored, &arguments);
            Ok(Standing::Pending(stored))
        });
        let standing = inserting.await.map_err(|_| Failure::cancelled())?.map_err(store_is_down)?;
        if matches!(standing, Standing::Pending(_)) {
            request.share_id_with_approval(request.call_id());
        }
        Ok(standing)
    }

    /// An approval holds only while its approvers meet the rules, as both are now.
    async fn check_approvers(&self, mut stored: StoredRequest) -> Result<Standing, Failure> {
        let (store, call) = (&self.accounts.store, &self.call);
        let variable = Data::new(&call.arguments_variable);
        let judge = Judge::new(call.rules.clone(), call.request.caller.clone(), call.subject, variable);
        let approvers =
            judge.current_approvers(self.runtime, store, &stored.id).await.map_err(cannot_check)?;
        let approver_rows: Vec<_> = approvers.iter().map(|approver| approver.row_id.clone()).collect();
        let decision_count = stored.request.decisions.len();
        stored.request.decisions.retain(|decision| approver_rows.contains(&decision.row_id));
        let has_lost_approver = stored.request.decisions.len() < decision_count;

        let status = if stored.request.arguments_digest != self.arguments_digest {
            Status::Replaced
        } else if judge.is_met_by(&approvers) {
            let (accounts, match_key) = (self.accounts.clone(), self.match_key.clone());
            return Ok(Standing::Approved(Approval { stored, accounts, match_key, approver_rows }));
        } else if stored.status == Status::Pending && !has_lost_approver {
            return Ok(Standing::Pending(stored));
        } else {
            Status::Pending
        };
        let change = rows::change_status(store, &mut stored, status);
        let is_changed =
            self.accounts.commit_change(vec![change], &stored.id).await.map_err(store_is_down)?;
        if !is_changed || status == Status::Replaced {
            return Ok(Standing::Outdated);
        }
        notify(self.runtime.clone(), &stored, &call.requested_arguments);
        Ok(Standing::Pending(stored))
    }
}

impl Approval {
    /// Of all the calls that hold this approval, one gets `Some`.
    pub async fn use_up(mut self: Box<Self>) -> Result<Option<UsedApproval>, Failure> {
        let mut statements = vec![rows::change_status(&self.accounts.store, &mut self.stored, Status::Used)];
        statements.extend(self.approver_rows.iter().map(|row_id| rows::lock_approver(row_id)));
        if !self.accounts.commit_change(statements, &self.stored.id).await.map_err(store_is_down)? {
            return Ok(None);
        }
        METRICS.approvals.with_label_values(&["used"]).inc();
        Ok(Some(UsedApproval(self)))
    }
}

impl UsedApproval {
    /// For a call that certainly didn't run, so that its repeat needs no second decision.
    pub async fn give_back(self) {
        let Approval { mut stored, accounts, match_key, .. } = *self.0;
        let statements = vec![
            rows::change_status(&accounts.store, &mut stored, Status::Approved),
            rows::restore_match_key(&stored.id, &match_key),
        ];
        if let Err(error) = accounts.commit_change(statements, &stored.id).await {
            tracing::warn!(approval = stored.id, "an approval whose call didn't run stays used: {error}");
        }
    }
}

/// The same for any order of keys, and any white space.
fn digest_of(value: &Json) -> Result<String, Failure> {
    let mut canonical = Vec::new();
    Shallow::new(value.clone())?.write_canonical(&mut canonical);
    Ok(hex(&sha256(&canonical)))
}

fn store_is_down(error: StoreError) -> Failure {
    unavailable(format!("the store: {error}"))
}

fn cannot_check(error: OAuthError) -> Failure {
    unavailable(error.description.to_string())
}

fn unavailable(cause: String) -> Failure {
    let advice =
        "This call needs approval, which can't be checked just now. Nothing was run. Try again in a moment.";
    Failure::new(Code::Unavailable, advice).with_fault(Fault::Gateway).because(cause)
}
