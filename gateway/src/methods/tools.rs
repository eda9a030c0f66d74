//! `tools/call`: from a client, as a job, or nested in another call.

use futures_util::future::BoxFuture;

use super::by_name::{Execution, exposed_name, invoke_by_name};
use super::connect;
use crate::call::{CallResult, Code, Outcome, Ran};
use crate::deferred::Deferred;
use crate::pipeline::{ApprovalWait, CallContext, NestedCalls, Origin, Record};
use crate::tools::{no_such_tool, unwrap_call_tool};
use crate::wire::json::Object;
use crate::wire::revision::ListKind;

pub async fn call(mut context: CallContext, deferred: &Deferred, record: &mut Record) -> CallResult {
    let execution = Execution::of(&context, deferred)?;
    if matches!(execution, Execution::Plain) && should_be_job(&mut context).await {
        return Box::pin(start_job(context, deferred, record.take())).await;
    }
    run(context, execution, record).await
}

/// Calls the tool that the request names, or if that is `call_tool`, the one that its arguments name.
async fn run(mut context: CallContext, execution: Execution<'_>, record: &mut Record) -> CallResult {
    let request = context.request.clone();
    let unwrapped = unwrap_call_tool(&context);
    if let Some(params) = &unwrapped {
        record.set_name(&params.str("name").unwrap_or_default(), params.get("arguments"));
        if context.origin == Origin::Direct {
            context.origin = Origin::CallTool;
        }
    }
    let params = unwrapped.as_ref().unwrap_or(&request.params);
    let is_plain = matches!(execution, Execution::Plain | Execution::NextRound(_));
    let is_job = matches!(execution, Execution::Job(_));
    let mut result = invoke_by_name(&mut context, ListKind::Tools, params, execution, record).await;
    if record.lacks_approval() {
        result = Box::pin(repeat_until_decided(&mut context, params, is_job, result, record)).await;
    }
    match result {
        // `call_tool` itself exists, so the client gets a result, which its model can read and act on.
        Err(failure)
            if failure.code == Code::NotFound
                && failure.ran == Ran::CertainlyNot
                && context.origin == Origin::CallTool
                && is_plain =>
        {
            record.set_outcome(Code::NotFound);
            let view = Box::pin(context.full_view(&[ListKind::Tools])).await;
            Ok(Outcome::Result(no_such_tool(&view, &params.str("name").unwrap_or_default())))
        }
        result => result,
    }
}

/// Invokes a call that lacks its approval again at each change of its request or of the config, until its wait is over.
async fn repeat_until_decided(
    context: &mut CallContext,
    params: &Object,
    is_job: bool,
    mut result: CallResult,
    record: &mut Record,
) -> CallResult {
    let mut wait = ApprovalWait::new(is_job);
    while wait.until_worth_repeating(context, record, &mut result).await {
        result = invoke_by_name(context, ListKind::Tools, params, Execution::Plain, record).await;
    }
    result
}

/// The job takes the request's record with it, so the call leaves one audit line, when it ends.
async fn start_job(context: CallContext, deferred: &Deferred, mut record: Record) -> CallResult {
    let call = |context: CallContext, admission| -> BoxFuture<'static, CallResult> {
        record.follow(&context.request);
        Box::pin(async move {
            let mut result = run(context, Execution::Job(admission), &mut record).await;
            record.finish(&mut result);
            result
        })
    };
    deferred.jobs.start(context, call).await
}

/// Whether the client asked for a job, or would take one and the tool is known to run long.
async fn should_be_job(context: &mut CallContext) -> bool {
    let client = &context.request.client;
    context.request.continuation.task.is_some()
        || client.answers_in_rounds && client.capabilities.has_tasks() && Box::pin(runs_long(context)).await
}

/// Whether the tool has a `poll` setting, or runs only as a 2025-11-25 task, which the gateway can't pass on to a
/// client.
async fn runs_long(context: &mut CallContext) -> bool {
    let params = unwrap_call_tool(context).unwrap_or_else(|| context.request.params.clone());
    let name = params.str("name").unwrap_or_default();
    context.wait_until_listed(ListKind::Tools, &name).await;
    let mut view = context.shared_view();
    // The call itself reports a catalog that can't be read.
    let exposed = exposed_name(context, &mut view, ListKind::Tools, &name).await.ok().flatten();
    let Some(row) = view.find(ListKind::Tools, exposed.as_deref().unwrap_or(&name)) else { return false };
    let Some(tool) = &row.entry.tool else { return false };
    let targets = row
        .route_id()
        .and_then(|id| context.snapshot.routes().at(id))
        .into_iter()
        .flat_map(|route| &route.targets);
    let mut revisions = targets.filter_map(|target| target.upstream.revision());
    tool.settings.poll.is_some()
        || tool.runs_only_as_task && revisions.any(|revision| revision.has_task_param())
}

/// Serves the calls that a step or a script makes.
pub struct NestedToolCalls;

impl NestedCalls for NestedToolCalls {
    fn call_tool(&self, mut context: CallContext) -> BoxFuture<'static, CallResult> {
        Box::pin(async move {
            let mut result = run_with_own_record(context.clone()).await;
            // A script can't be served again from its start, so its call waits here for the user to connect.
            for _ in 0..connect::MAX_CONNECT_QUESTIONS {
                let Some(need) = connect::askable_need(&context.request, &result) else { break };
                let request = context.request.clone();
                let pauses = request.pause_scripts();
                if !connect::ask(&context, &need).await {
                    return Err(connect::declined(&need));
                }
                drop(pauses);
                connect::check_sign_in(&context).await?;
                context.snapshot = context.services.snapshots.current();
                result = run_with_own_record(context.clone()).await;
            }
            result
        })
    }
}

async fn run_with_own_record(context: CallContext) -> CallResult {
    let mut record = Record::start(&context);
    let mut result = run(context, Execution::Plain, &mut record).await;
    record.finish(&mut result);
    result
}
