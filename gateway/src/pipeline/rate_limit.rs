//! Counts a call against the rate limits that select its subject.

use super::observe::Record;
use super::resolved::ResolvedCall;
use crate::call::Failure;
use crate::wire::revision::ListKind;

pub async fn take(call: &ResolvedCall<'_>, record: &mut Record) -> Result<(), Failure> {
    let context = call.context;
    if !context.origin.is_new_work() || record.is_repeat {
        return Ok(());
    }
    for &position in &call.plan.rate_limits {
        // A request for a resource may try several upstreams, and is still one call.
        if call.subject().kind == ListKind::Resources && record.counted_limits.contains(&position) {
            continue;
        }
        let Some(limit) = context.snapshot.runtime.rate_limits.get(position) else { continue };
        let Some(bucket) = limit.bucket_for(&context.request.caller, call.subject()) else { continue };
        let taken = limit.take(&bucket, &context.services.cluster).await;
        taken.map_err(|wait| Failure::rate_limited("this rate limit", wait))?;
        if call.subject().kind == ListKind::Resources {
            record.counted_limits.push(position);
        }
    }
    Ok(())
}
