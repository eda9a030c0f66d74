//! Calls that wait for a client that answers a question by sending its request again (MCP's multi round-trip
//! requests).
//!
//! Such a client can't be sent a question in mid-call. So its request is answered with the question and a ticket,
//! and the call's `Reply` is kept here until another request brings the ticket back.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use dashmap::DashMap;
use moka::sync::Cache;
use parking_lot::Mutex;

use super::quota::{Permit, Quota};
use crate::call::{Ask, CallResult, Code, Failure, Outcome, Reply, Request};
use crate::pipeline::Services;
use crate::pipeline::request_state::{LATE_ANSWER_TIME, RequestState, Ticket};
use crate::telemetry::metrics::METRICS;
use crate::util::crypto::random_id;
use crate::wire::json::Object;

const MAX_EXPIRED_SCRIPTS_SIZE: u64 = 8 << 20;

pub struct SuspendedCalls {
    services: Arc<Services>,
    quota: Arc<Quota>,
    calls: DashMap<String, SuspendedCall>,
    /// The calls that each expired script had made, for a client whose answer comes late.
    expired_scripts: Cache<String, Arc<str>>,
}

/// Dropping it cancels the call, at its upstream too.
struct SuspendedCall {
    /// The lock is never contended. It only lets the map be shared between threads.
    waiting: Mutex<(Reply, Ask)>,
    expires_at: Instant,
    _permit: Permit,
}

impl SuspendedCall {
    /// Returns whether the call has expired, and if so sets the outcome for its audit line.
    fn record_if_expired(&self) -> bool {
        let has_expired = self.expires_at <= Instant::now();
        if has_expired {
            let _ = self.waiting.lock().0.request.aborted_as.set(Code::InputRequired);
        }
        has_expired
    }
}

impl SuspendedCalls {
    pub(super) fn new(services: Arc<Services>, quota: Arc<Quota>) -> SuspendedCalls {
        let expired_scripts = Cache::builder()
            .max_capacity(MAX_EXPIRED_SCRIPTS_SIZE)
            .weigher(|key: &String, calls: &Arc<str>| {
                (key.len() + calls.len()).try_into().unwrap_or(u32::MAX)
            })
            .time_to_live(LATE_ANSWER_TIME)
            .build();
        SuspendedCalls { services, quota, calls: DashMap::new(), expired_scripts }
    }

    pub fn count(&self) -> usize {
        self.calls.len()
    }

    /// Keeps a call that has asked a question, and gives the result that takes the question to the client.
    pub(super) fn suspend(&self, reply: Reply, ask: Ask) -> CallResult {
        let request = reply.request.clone();
        let max_held = self.services.snapshots.current().config().limits.max_held.get();
        let permit = self.quota.acquire(&request.caller, max_held).map_err(|full| no_room(&request, full))?;
        let mut questions = Object::new();
        questions.push(&ask.id, ask.question.to_input_request());

        let key = random_id();
        let expires_at = Instant::now() + request.client.ask_timeout;
        self.calls.insert(
            key.clone(),
            SuspendedCall { waiting: Mutex::new((reply, ask)), expires_at, _permit: permit },
        );
        let cluster = &self.services.cluster;
        let resource_upstream = request.resource_upstream.lock().as_deref().map(String::from);
        let ticket = Ticket { replica: cluster.replica.to_string(), key, resource_upstream };
        let state = RequestState::Suspended(ticket).seal(&request, cluster);
        Ok(Outcome::NeedsInput { questions: Some(questions.into()), state: Some(state), rest: Object::new() })
    }

    /// Takes a call out, so that its ticket works only once.
    pub(super) fn take(&self, key: &str) -> Option<(Reply, Ask)> {
        let (_, call) = self.calls.remove(key)?;
        if call.record_if_expired() {
            self.expire(key, call);
            return None;
        }
        Some(call.waiting.into_inner())
    }

    /// The list of calls of the script that waited under `key`, if it has expired.
    pub(super) fn calls_of_expired_script(&self, key: &str) -> Option<Arc<str>> {
        self.expired_scripts.get(key)
    }

    fn expire(&self, key: &str, call: SuspendedCall) {
        let request = call.waiting.lock().0.request.clone();
        drop(call);
        if let Some(calls) = request.script_calls() {
            self.expired_scripts.insert(key.into(), calls.to_string().into());
        }
    }

    pub fn cancel_all(&self) {
        self.calls.clear();
    }

    pub(super) fn sweep(&self) {
        let expired = self.calls.iter().filter(|call| call.record_if_expired());
        for key in expired.map(|call| call.key().clone()).collect::<Vec<_>>() {
            if let Some((key, call)) = self.calls.remove(&key) {
                self.expire(&key, call);
            }
        }
    }
}

/// The failure of a call that is cancelled because `limits.max_held` leaves no room to suspend it. `full` is the
/// quota's refusal.
fn no_room(request: &Request, full: Failure) -> Failure {
    const CAUSE: &str =
        "This call has a question, but the gateway is at its limits.max_held, so it was cancelled.";
    let fault = full.fault;
    let failure = if request.was_dispatched.load(Relaxed) {
        let advice = format!("{CAUSE} It may have run in part: check before calling again.");
        request.with_script_calls(Failure::new(Code::OutcomeUnknown, advice).after_running())
    } else {
        full.advising(format!("{CAUSE} Answer the open ones, and call again."))
    };
    // The call's `Record` would only see that it was dropped, so the limit and the outcome are recorded here.
    METRICS.refused("max_held", fault);
    let _ = request.aborted_as.set(failure.code);
    failure
}
