//! Stops a call whose permission a reload takes away while it waits for its user.
//!
//! A call that is simply running ends under the config that it began with. But a question may stay open for
//! minutes, and its answer starts new work, which must be allowed at that time.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use super::authorize;
use super::observe::Record;
use super::resolved::ResolvedCall;
use crate::call::{Failure, Request};
use crate::policy::Rule;
use crate::wire::json::Json;

/// Policy's refusal of a call that it had allowed.
pub struct Revoked {
    rule: Option<Arc<Rule>>,
    failure: Failure,
}

impl Revoked {
    /// Notes the refusal and its rule in `record`, and returns the failure for the caller.
    pub fn recorded_in(self, record: &mut Record) -> Failure {
        record.set_rule(self.rule.as_ref());
        record.was_refused_by_policy = true;
        self.failure
    }
}

pub async fn unless_revoked<T>(
    call: &ResolvedCall<'_>,
    mut running: Pin<&mut impl Future<Output = T>>,
) -> Result<T, Revoked> {
    // Most calls ask nothing, and for those the watch is never made.
    let mut watch = None;
    poll_fn(|task| {
        if call.context.request.events.was_asked()
            && let Poll::Ready(revoked) =
                watch.get_or_insert_with(|| Box::pin(until_revoked(call))).as_mut().poll(task)
        {
            return Poll::Ready(Err(revoked));
        }
        running.as_mut().poll(task).map(Ok)
    })
    .await
}

/// Judges the call again at each question, and at each reload while a question is open.
async fn until_revoked(call: &ResolvedCall<'_>) -> Revoked {
    let request = &call.context.request;
    let mut changes = call.context.services.snapshots.subscribe();
    loop {
        let mut next_question = pin!(request.events.next_question());
        let mut record = Record::for_verdict(call.context);
        if let Err(failure) = authorize::arguments(call, &mut record) {
            let failure = if request.was_dispatched.load(Relaxed) {
                stopped_in_mid_call(request, failure)
            } else {
                failure
            };
            return Revoked { rule: record.rule.take(), failure };
        }
        loop {
            tokio::select! {
                () = &mut next_question => break,
                _ = changes.recv() => if request.events.activity().is_paused { break },
            }
        }
    }
}

/// Adds to a refusal that the call had begun, so that a model doesn't take it for one that never ran.
fn stopped_in_mid_call(request: &Request, refusal: Failure) -> Failure {
    let advice = format!(
        "{} This call had begun, and may have run in part: check before calling again.",
        refusal.advice
    );
    let mut failure = request.with_script_calls(refusal.after_running().advising(advice));
    failure.rpc = failure
        .rpc
        .as_ref()
        .and_then(Json::object)
        .map(|error| error.with("message", &*failure.advice).into());
    failure
}
