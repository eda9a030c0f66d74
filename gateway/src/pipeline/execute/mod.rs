//! The step that runs an admitted call, and the way from there to an upstream: through the cache (`cached`), then
//! to routing, for as many rounds as the upstream asks (`dispatch`).

mod cached;
mod dispatch;
mod links;
mod output_schema;
mod questions;
mod tasks;

use std::pin::pin;

pub use tasks::{PolledTask, UpstreamTask, wait_for_task};

use super::handler::Handler;
use super::observe::Record;
use super::request_state::Round;
use super::resolved::ResolvedCall;
use super::revocation;
use crate::call::{CallResult, Failure};
use crate::config::GuardStage;
use crate::wire::json::Object;
use dispatch::Dispatch;

pub(super) async fn run(call: &ResolvedCall<'_>, handler: impl Handler, record: &mut Record) -> CallResult {
    let ended = revocation::unless_revoked(call, pin!(handler.execute(call, record))).await;
    let mut result = ended.unwrap_or_else(|revoked| Err(revoked.recorded_in(record)));
    links::qualify(call, &mut result);
    result.map_err(|failure| failure.naming(&call.subject().upstream))
}

/// Sends an admitted call to its upstream. `params` have the upstream's own name for the subject.
pub async fn forward(
    call: &ResolvedCall<'_>,
    params: &Object,
    round: Option<&Round>,
    record: &Record,
) -> CallResult {
    let route_id = call.row.route_id();
    let route = route_id.and_then(|id| call.context.snapshot.routes().at(id));
    let edits_result = !call.plan.result_inspectors.is_empty()
        || call.tool().is_some_and(|tool| tool.settings.truncate.is_some());
    let dispatch = Dispatch {
        context: call.context,
        entry: &call.row.entry,
        route: route.ok_or_else(|| Failure::unreachable("it was removed"))?,
        params,
        round,
        // A second round would be a second request, which would have to be confirmed or approved again.
        needs_final_result: call.runs_only_once || edits_result,
        is_guarded: call.plan.guards.iter().any(|guard| guard.has_stage(GuardStage::Result)),
        trace: &record.trace,
    };
    cached::send(dispatch, call.plan).await
}
