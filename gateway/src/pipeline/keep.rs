//! Keeps a large result in place of giving it to a model, and opens it again for its owner.

use std::sync::Arc;

use super::context::{CallContext, Origin};
use super::labels;
use super::resolved::ResolvedCall;
use crate::call::{CallResult, Code, Door, Failure, Outcome};
use crate::catalog::Entry;
use crate::config::LargeResults;
use crate::kept_results::{Bulk, KeptResult};
use crate::net::offload;
use crate::policy::{Seen, Verdict};
use crate::snapshot::CatalogRow;
use crate::wire::json::{Json, Object};

pub async fn apply(call: &ResolvedCall<'_>, mut result: CallResult) -> CallResult {
    if let Ok(Outcome::Result(whole)) = &mut result
        && call.context.snapshot.runtime.keeps_large_results
        && call.view.large_results().is_some_and(|settings| whole.byte_len() > settings.over.0)
        && let Some(settings) = settings_for(call.context, call.entry())
        && !call.context.request.is_script_failure(whole)
        && let Some(preview) = Box::pin(keep(call, whole, settings)).await
    {
        *whole = preview;
    }
    result
}

/// `None` if the tool's result is for a program, or for a client that must have all of it: one that checks it against
/// an `outputSchema`, or shows it in an app.
pub(super) fn settings_for(context: &CallContext, entry: &Entry) -> Option<LargeResults> {
    if !context.snapshot.runtime.keeps_large_results || context.request.client.door != Door::Mcp {
        return None;
    }
    let wish = context.request.params.get("_meta").and_then(|meta| meta.get("trunkline/result"));
    if wish.is_some_and(|wish| wish.is_str("whole")) {
        return None;
    }
    let tool = entry.tool.as_ref()?;
    let is_for_model = match context.origin {
        Origin::CallTool => true,
        Origin::Direct => !tool.has_output_schema && entry.app_uri().is_none() && entry.is_for_model(),
        Origin::DefaultLookup | Origin::Script | Origin::DryRun | Origin::Renewal => false,
    };
    context.shared_view().large_results().filter(|_| is_for_model)
}

/// `None` if the result should go as it is.
async fn keep(call: &ResolvedCall<'_>, result: &Object, settings: LargeResults) -> Option<Object> {
    if result.byte_len() > offload::LARGE_REPLY_SIZE {
        offload::leave_worker().await;
    }
    let bulk = Bulk::of(result, settings.over.0)?;
    let tool = call.subject().variable.json().clone();
    let seen = call.seen.as_ref().map(Json::of);
    let kept = KeptResult { tool, arguments: call.arguments.clone(), seen, value: bulk.value.clone() };
    let handle =
        call.context.services.kept_results.keep(&call.context.request.caller, kept, settings.ttl.0).await?;
    Some(bulk.preview(&handle, settings.ttl.0, settings.over.0, call.view.runs_scripts()))
}

/// The value under a handle, if the rules in force would still let the caller make the call that gave it.
pub async fn open_kept_result(context: &CallContext, handle: &str) -> Result<Json, Failure> {
    let kept = context.services.kept_results.open(&context.request.caller, handle).await?;
    let snapshot = context.services.snapshots.current();
    let view = context.view_of(&snapshot);
    let row = Entry::from_tool_variable(&kept.tool, &snapshot.config().upstreams)
        .map(|entry| snapshot.row_for(&Arc::new(entry)));
    // The labels are those from before the call, since its own must not count against it.
    let seen = match kept.seen.as_ref().and_then(Json::read) {
        Some(seen) => seen,
        None if snapshot.runtime.policy.reads_seen() => labels::seen_by(context).await,
        None => Seen::default(),
    };
    let is_allowed = |row: &CatalogRow| {
        let verdict = view.judge_arguments(row, kept.arguments.as_ref(), Some(&seen));
        view.allows_subject(row) && verdict.is_none_or(|verdict| matches!(verdict, Verdict::Allowed { .. }))
    };
    let Some(row) = row.filter(is_allowed) else {
        let advice = "You may not make the call that gave this result, here and now, so it can't be read.";
        return Err(Failure::new(Code::Denied, advice));
    };
    labels::record(context, snapshot.plan(&row), row.subject()).await;
    Ok(kept.value)
}
