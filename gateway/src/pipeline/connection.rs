//! Stops a call to an upstream to which its caller has yet to connect an account.

use super::context::Origin;
use super::resolved::ResolvedCall;
use crate::call::Failure;

pub async fn require(call: &ResolvedCall<'_>) -> Result<(), Failure> {
    if !call.plan.may_use_connection || call.context.origin == Origin::DryRun {
        return Ok(());
    }
    let (routes, caller) = (call.context.snapshot.routes(), &call.context.request.caller);
    let Some(route) = call.row.route_id().and_then(|id| routes.at(id)) else { return Ok(()) };
    if let Some(connections) = &route.outbound.connections {
        connections.account(caller).await.map_err(|failure| failure.naming(&route.config.name))?;
    }
    // A cache key covers the caller's account at each fallback too, so those must be known by then.
    for hop in routes.chain(route, call.tool().map(|tool| &*tool.settings)).skip(1) {
        if let Some(connections) = &hop.route.outbound.connections {
            let _ = Box::pin(connections.remembered_account(caller)).await;
        }
    }
    Ok(())
}
