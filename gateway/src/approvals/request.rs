//! What the store holds of a request for approval.

use serde::{Deserialize, Serialize};

use crate::auth::accounts::sessions::SessionHolder;
use crate::call::{Caller, Subject};
use crate::expr::Data;
use crate::policy::Seen;
use crate::store::{SealedRecord, raw_json};
use crate::util::crypto::{hex, sha256};
use crate::wire::json::Json;
use crate::wire::revision::ListKind;

pub fn page_path(id: &str) -> String {
    format!("/console/approvals/{id}")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Pending,
    /// Every rule is met, and the call has not been made again yet.
    Approved,
    Rejected,
    /// The approved call was made.
    Used,
    Withdrawn,
    /// The call's final arguments have changed, so a new request took this one's place, or it needs no approval any more.
    Replaced,
    /// Never stored: it is what `Pending` and `Approved` become with time.
    Expired,
}

impl Status {
    const STORED: [Status; 6] = [
        Status::Pending,
        Status::Approved,
        Status::Rejected,
        Status::Used,
        Status::Withdrawn,
        Status::Replaced,
    ];

    /// The value of the column `status`.
    pub fn name(self) -> &'static str {
        match self {
            Status::Pending => "pending",
            Status::Approved => "approved",
            Status::Rejected => "rejected",
            Status::Used => "used",
            Status::Withdrawn => "withdrawn",
            Status::Replaced => "replaced",
            Status::Expired => "expired",
        }
    }

    /// A status of a later release lets nothing run here.
    pub(super) fn named(name: &str) -> Status {
        Status::STORED.into_iter().find(|status| status.name() == name).unwrap_or(Status::Expired)
    }

    /// Whether the call may still run.
    pub fn is_open(self) -> bool {
        matches!(self, Status::Pending | Status::Approved)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ApprovalRequest {
    /// `call.id` of the call that asked, which its repeat takes over.
    pub call_id: String,
    pub tool: RequestedTool,
    #[serde(with = "raw_json")]
    pub claims: Json,
    /// False for the anonymous caller of a gateway with no `auth`.
    pub is_signed_in: bool,
    pub client: Option<String>,
    /// A digest of the arguments that would be sent.
    pub arguments_digest: String,
    /// The caller's headers that would be sent, other than credentials.
    pub headers: Vec<(String, String)>,
    /// Its call had waited beside an equal one, which then ran.
    pub follows_equal_call: bool,
    pub decisions: Vec<Decision>,
    /// The caller's labels when they asked. `None` if no rule read them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<Seen>,
}

impl SealedRecord for ApprovalRequest {
    const TABLE: &'static str = "approvals";
}

impl ApprovalRequest {
    /// The caller as they were when they asked.
    pub fn asker(&self) -> Caller {
        let mut caller = Caller::from_claims(&self.claims);
        caller.signed_in = self.is_signed_in;
        caller
    }
}

/// A tool's `Subject`. It is stored whole, since a tool of the caller's own catalog is in nobody else's.
#[derive(Clone, Serialize, Deserialize)]
pub struct RequestedTool {
    pub name: String,
    pub upstream: String,
    second_name: Option<String>,
    upstream_name: String,
    aliases: Vec<String>,
    #[serde(with = "raw_json")]
    variable: Json,
}

impl RequestedTool {
    pub(super) fn of(subject: &Subject) -> RequestedTool {
        RequestedTool {
            name: subject.name.to_string(),
            upstream: subject.upstream.to_string(),
            second_name: subject.second_name.as_deref().map(String::from),
            upstream_name: subject.upstream_name.to_string(),
            aliases: subject.aliases.iter().map(ToString::to_string).collect(),
            variable: subject.variable.json().clone(),
        }
    }

    pub(super) fn subject(&self) -> Subject {
        Subject {
            kind: ListKind::Tools,
            name: self.name.as_str().into(),
            second_name: self.second_name.as_deref().map(Into::into),
            upstream: self.upstream.as_str().into(),
            upstream_name: self.upstream_name.as_str().into(),
            aliases: self.aliases.iter().map(|alias| alias.as_str().into()).collect(),
            traversal_target: None,
            variable: Data::new(&self.variable),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Decision {
    /// The id of the decider's row in `approvers`, which only an approval has.
    pub(super) row_id: String,
    /// What pages call the decider.
    pub by: String,
    pub approves: bool,
    pub reason: String,
    pub at: i64,
}

/// The call's final arguments, with the config's own secrets masked.
#[derive(Clone, Serialize, Deserialize)]
pub struct RequestedArguments {
    #[serde(with = "raw_json")]
    pub shown: Json,
    /// The same with each renamed argument under its other spelling too. Null if there is none.
    #[serde(with = "raw_json")]
    respelled: Json,
    /// For a call from a tool's form, the arguments as they were entered, so that its page can make the call again.
    #[serde(default)]
    pub entered: Option<String>,
}

impl RequestedArguments {
    pub fn new(shown: Json, variable: Json) -> RequestedArguments {
        RequestedArguments {
            respelled: if variable == shown { Json::NULL } else { variable },
            shown,
            entered: None,
        }
    }

    /// What expressions see as `args`.
    pub fn variable(&self) -> &Json {
        if self.respelled.is_null() { &self.shown } else { &self.respelled }
    }
}

impl SealedRecord for RequestedArguments {
    const TABLE: &'static str = "approval_arguments";
}

/// Someone who has approved a request. Their claims are read afresh when the call is to run.
#[derive(Serialize, Deserialize)]
pub(super) struct Approver {
    pub holder: SessionHolder,
}

impl SealedRecord for Approver {
    const TABLE: &'static str = "approvers";
}

#[derive(Clone)]
pub struct StoredRequest {
    pub id: String,
    pub request: ApprovalRequest,
    pub status: Status,
    /// One of `decisions` is void, since its approver has been revoked.
    pub has_lost_approver: bool,
    pub version: i64,
    pub created_at: i64,
    /// When the request, and any decision on it, ends.
    pub open_until: i64,
}

impl StoredRequest {
    /// False if it is not known whose approval still stands, so that they may give theirs again.
    pub fn was_approved_by(&self, person: &Caller) -> bool {
        let row_id = approver_row_id(&self.id, person);
        !self.has_lost_approver && self.request.decisions.iter().any(|decision| decision.row_id == row_id)
    }
}

pub(super) fn approver_row_id(request_id: &str, person: &Caller) -> String {
    hex(&sha256(format!("{request_id} {}", person.id).as_bytes()))
}
