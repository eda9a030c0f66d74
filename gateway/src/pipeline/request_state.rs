//! The sealed `requestState` that a client gets with a question, and sends back with its answer.
//!
//! For an upstream's question there are two kinds, by whether the upstream is still waiting:
//!
//! |                                   | the upstream waits             | the upstream has returned         |
//! |-----------------------------------|--------------------------------|-----------------------------------|
//! | the client can be sent a request  | no state: the door sends it    | no state: the gateway asks, and sends the next round |
//! | the client answers in rounds      | `Suspended`: the call is kept  | `Round`: nothing is kept          |

use std::time::Duration;

use crate::call::{ConnectionNeed, Failure, Request};
use crate::cluster::{Cluster, SealPurpose};
use crate::routing::Affinity;
use crate::util::crypto::{hex, sha256};
use crate::wire::json::{Json, Object, Shallow};

/// For this long after a script's question has expired, an answer still learns which of the script's calls ran.
pub const LATE_ANSWER_TIME: Duration = Duration::from_hours(24);

pub enum RequestState {
    Round(Round),
    Suspended(Ticket),
    /// The gateway has asked the user to connect an account, and has sent nothing yet.
    Connecting(ConnectionNeed),
}

/// What is needed to send the next round to an upstream that returned a question: the target that asked, and its own
/// `requestState`.
#[derive(Clone)]
pub struct Round {
    pub affinity: Affinity,
    pub upstream_state: Option<Json>,
}

/// Where a suspended call is kept: on which replica, and under which key of its `SuspendedCalls`.
pub struct Ticket {
    pub replica: String,
    pub key: String,
    /// For a read, the upstream that it went to, of the several that may have the URI.
    pub resource_upstream: Option<String>,
}

impl RequestState {
    /// The state that a request carries. It opens only for the same caller, method, endpoint and params.
    pub fn of(request: &Request, cluster: &Cluster) -> Result<Option<RequestState>, Failure> {
        let Some(sealed) = &request.continuation.state else { return Ok(None) };
        let open = || {
            let fields = cluster.open(SealPurpose::RequestState, &request.caller.id, &sealed.as_str()?)?;
            if !fields.get("digest")?.is_str(&digest(request)) {
                return None;
            }
            RequestState::from_fields(&fields)
        };
        let advice = "This requestState is not valid: it has expired, was changed, or belongs to another request or caller. Call again without it.";
        open().map(Some).ok_or_else(|| Failure::invalid_params(advice))
    }

    pub fn seal(self, request: &Request, cluster: &Cluster) -> Json {
        let fields = self.into_fields().with("digest", digest(request));
        let grace = if request.runs_script() { LATE_ANSWER_TIME } else { Duration::ZERO };
        let lifetime = request.client.ask_timeout.saturating_add(grace);
        cluster.seal(SealPurpose::RequestState, &request.caller.id, lifetime, &fields).into()
    }

    /// The keys must not change: other versions of the gateway open what this one seals.
    fn into_fields(self) -> Object {
        match self {
            RequestState::Round(round) => round.affinity.to_fields().with_some("state", round.upstream_state),
            RequestState::Connecting(need) => Object::new().with("connecting", Json::of(&need)),
            RequestState::Suspended(ticket) => Object::new()
                .with("replica", ticket.replica)
                .with("key", ticket.key)
                .with_some("holder", ticket.resource_upstream),
        }
    }

    fn from_fields(fields: &Object) -> Option<RequestState> {
        if let Some(need) = fields.get("connecting") {
            return need.read().map(RequestState::Connecting);
        }
        let text = |name| fields.str(name).map(String::from);
        Some(match Affinity::from_fields(fields) {
            Some(affinity) => {
                RequestState::Round(Round { affinity, upstream_state: fields.get("state").cloned() })
            }
            None => RequestState::Suspended(Ticket {
                replica: text("replica")?,
                key: text("key")?,
                resource_upstream: text("holder"),
            }),
        })
    }
}

/// Ties a state to the request that it was given for.
fn digest(request: &Request) -> String {
    let mut params = request.params.clone();
    params.remove("_meta");
    let params = params.to_json();
    let endpoint = request.client.endpoint.as_deref().unwrap_or_default();
    let mut text = format!("{}\n{endpoint}\n", request.method.name()).into_bytes();
    match Shallow::new(params.clone()) {
        Ok(params) => params.write_canonical(&mut text),
        Err(_) => text.extend(params.bytes()),
    }
    hex(&sha256(&text)[..16])
}
