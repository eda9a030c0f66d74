//! Shows a call's arguments, and later its result, to the inspectors that select its subject.

use super::arguments::refuse_if_ambiguous;
use super::context::Origin;
use super::resolved::ResolvedCall;
use crate::call::{CallResult, Code, Failure, Outcome};
use crate::policy::{InspectedCall, Inspection, Inspector};
use crate::wire::json::{Json, Object};
use crate::wire::revision::{ListKind, Method, content};
use crate::wire::rpc;

pub async fn call(call: &mut ResolvedCall<'_>) -> Result<(), Failure> {
    if call.plan.call_inspectors.is_empty() || call.context.origin == Origin::DryRun {
        return Ok(());
    }
    Box::pin(inspect_arguments(call)).await
}

pub async fn result(call: &ResolvedCall<'_>, result: CallResult) -> CallResult {
    if call.plan.result_inspectors.is_empty() || !call.context.origin.is_new_work() {
        return result;
    }
    Box::pin(inspect_outcome(call, result)).await
}

async fn inspect_arguments(call: &mut ResolvedCall<'_>) -> Result<(), Failure> {
    let sends_arguments =
        call.subject().kind != ListKind::Resources || call.context.request.method == Method::Complete;
    for inspector in inspectors(call, &call.plan.call_inspectors) {
        let shown = shown_arguments(call);
        let advice = match inspector.on_call(inspected(call, shown.as_ref())).await {
            Inspection::Pass => continue,
            // The change can't be applied, so the rules and the audit line must not see it.
            Inspection::Replace(_) if !sends_arguments => continue,
            Inspection::Replace(arguments)
                if refuse_if_ambiguous(call.entry(), call.plan, Some(&arguments)).is_ok() =>
            {
                let respelled =
                    call.tool().map(|tool| tool.without_other_spellings(&arguments, shown.as_ref()));
                call.arguments = Some(respelled.unwrap_or(arguments));
                continue;
            }
            Inspection::Reject(message) => message.unwrap_or_else(|| {
                "A check refused this call. Change it, or ask the gateway's operator.".into()
            }),
            Inspection::Replace(_) | Inspection::Failed => {
                "A check that this call must pass is not working, so nothing was run. Try again later.".into()
            }
        };
        return Err(Failure::new(Code::Denied, advice));
    }
    Ok(())
}

async fn inspect_outcome(call: &ResolvedCall<'_>, outcome: CallResult) -> CallResult {
    // An upstream's error can hold as much as its result, so inspectors are shown it in the form of one.
    let error_as_result = match outcome {
        Ok(Outcome::Result(result)) => return inspect_result(call, result).await.map(Outcome::Result),
        Ok(Outcome::RpcError(ref error)) => {
            content::text_result(&rpc::error_message(error)).with("isError", true).with("error", error)
        }
        Err(ref failure) if matches!(failure.code, Code::UpstreamError | Code::RateLimited) => {
            failure.to_result()
        }
        _ => return outcome,
    };
    let inspected = inspect_result(call, error_as_result.clone()).await?;
    if inspected.to_json() == error_as_result.to_json() {
        outcome
    } else if call.context.request.method == Method::CallTool {
        Ok(Outcome::Result(inspected))
    } else {
        // Only a tool's result can stand for an error.
        Ok(Outcome::RpcError(rpc::error(rpc::INTERNAL_ERROR, content::text_of(&inspected))))
    }
}

async fn inspect_result(call: &ResolvedCall<'_>, mut result: Object) -> Result<Object, Failure> {
    let shown = shown_arguments(call);
    for inspector in inspectors(call, &call.plan.result_inspectors) {
        let reason = match inspector.on_result(inspected(call, shown.as_ref()), &result).await {
            Inspection::Pass => continue,
            Inspection::Replace(replacement) => {
                result = replacement;
                continue;
            }
            Inspection::Reject(message) => message.unwrap_or_else(|| "A check refused it.".into()),
            Inspection::Failed => {
                "A check that it must pass is not working. Don't repeat the call if it changes anything."
                    .into()
            }
        };
        return Err(call.context.request.withheld_result(&reason));
    }
    Ok(result)
}

fn inspectors<'a>(call: &ResolvedCall<'a>, positions: &[usize]) -> Vec<&'a dyn Inspector> {
    let all = &call.context.snapshot.runtime.inspectors;
    positions.iter().filter_map(|position| all.get(*position)).map(|inspector| &**inspector).collect()
}

/// The arguments as expressions see them too, so that a hook which reads another spelling still finds it.
fn shown_arguments(call: &ResolvedCall<'_>) -> Option<Json> {
    Some(call.entry().with_other_spellings(call.arguments.as_ref()?))
}

fn inspected<'a>(call: &'a ResolvedCall<'_>, arguments: Option<&'a Json>) -> InspectedCall<'a> {
    let request = &call.context.request;
    // Inspectors see each subscription of a listening stream as a `resources/subscribe`.
    let method = if request.method == Method::Listen { Method::Subscribe } else { request.method };
    InspectedCall { method, caller: &request.caller, subject: call.subject(), arguments }
}
