//! Finds and runs a tool or a prompt. Both are called by name, with arguments.

use std::sync::Arc;

use crate::call::{CallResult, Code, Door, Failure, Outcome, ScriptScope};
use crate::catalog::{Executor, RouteId};
use crate::deferred::{Deferred, JobAdmission, Resume};
use crate::pipeline::request_state::{RequestState, Round};
use crate::pipeline::{CallContext, Handler, Origin, Record, ResolvedCall, execute, invoke, not_found};
use crate::scripts::{self, Script};
use crate::snapshot::{CatalogRow, CatalogView, tool_for_bare_name};
use crate::tools::{self, LocalCall};
use crate::wire::json::{Json, Object};
use crate::wire::revision::{ListKind, Method, content};

/// Whether a request starts a call or continues an earlier one, and how.
pub enum Execution<'a> {
    /// It makes the call, and waits for the result.
    Plain,
    /// It makes the call, which goes on as a job.
    Job(JobAdmission),
    /// It sends the next round of a call whose upstream returned a question.
    NextRound(Box<Round>),
    /// It brings the answer that a suspended call waits for.
    Resume(Box<Resume<'a>>),
}

impl<'a> Execution<'a> {
    /// Reads the request's `requestState`. A request without one starts a call.
    pub fn of(context: &CallContext, deferred: &'a Deferred) -> Result<Execution<'a>, Failure> {
        Ok(match RequestState::of(&context.request, &context.services.cluster)? {
            Some(RequestState::Connecting(_)) | None => Execution::Plain,
            Some(RequestState::Round(round)) => Execution::NextRound(Box::new(round)),
            Some(RequestState::Suspended(ticket)) => {
                Execution::Resume(Box::new(Resume { suspended_calls: &deferred.suspended, ticket }))
            }
        })
    }
}

/// `params` are the request's, or for `call_tool`, those of the call inside.
pub async fn invoke_by_name(
    context: &mut CallContext,
    kind: ListKind,
    params: &Object,
    execution: Execution<'_>,
    record: &mut Record,
) -> CallResult {
    let name = params.str("name").unwrap_or_default();
    context.wait_until_listed(kind, &name).await;
    let context = &*context;
    let mut view = context.shared_view();
    let mut row = context.snapshot.catalog.find(kind, &name);
    let mut fetched = Ok(());
    if row.is_none_or(|row| may_mean_another_tool(context, &view, row)) {
        if row.is_none() && kind == ListKind::Tools {
            context.add_kept_catalog_for(&mut view, &name);
        }
        let mut exposed = None;
        if view.caller_catalogs.is_empty() || view.app_tools().next().is_some() {
            fetched =
                Box::pin(exposed_name(context, &mut view, kind, &name)).await.map(|name| exposed = name);
        }
        if let Some(exposed) = &exposed {
            record.set_name(exposed, params.get("arguments"));
        }
        row = view.find(kind, exposed.as_deref().unwrap_or(&name));
        if row.is_none() && fetched.is_ok() {
            row = Box::pin(context.connect_tool_for(&view, kind, &name)).await;
        }
    }
    if context.origin == Origin::CallTool {
        row = row.filter(|row| row.entry.is_for_model());
    } else if let Some(script) = &context.request.script {
        row = row.filter(|row| may_script_call(script, row, &name));
    }
    let mut handler = RunEntry { params, round: None, job: None };
    match execution {
        Execution::Plain => {}
        // The connect tool answers at once, so it makes no job.
        Execution::Job(_) if row.is_some_and(|row| matches!(row.executor, Executor::Connect(_))) => {}
        Execution::Job(admission) => handler.job = Some(admission),
        Execution::NextRound(round) => handler.round = Some(round),
        Execution::Resume(resume) => {
            // This replica's catalog may lack the name. That is safe, since the suspended call checks policy itself.
            let call =
                ResolvedCall::new(context, &view, row.unwrap_or(&context.snapshot.gateway_row), &name, None);
            return Box::pin(resume.invoke(call, record)).await;
        }
    }
    fetched?;
    let row = row.ok_or_else(|| not_found(context.request.method, kind, &name))?;
    let own_arguments = params.get("arguments");
    let call = ResolvedCall {
        own_arguments,
        ..ResolvedCall::new(context, &view, row, &name, own_arguments.cloned())
    };
    invoke(call, handler, record).await
}

/// A model's script may call what the model could, except `run_script`. A declared one may call what it `uses`.
fn may_script_call(script: &ScriptScope, row: &CatalogRow, name: &str) -> bool {
    let is_run_script = row.runs_a_script() && row.subject().is_built_in();
    !is_run_script
        && script.uses.as_ref().map_or(row.entry.is_for_model(), |uses| uses.iter().any(|used| used == name))
}

/// Whether a request that names `row` may be an app's call to a tool of another upstream. A hidden tool must not stand
/// in an app's way, or the app would show that it exists.
fn may_mean_another_tool(context: &CallContext, view: &CatalogView<'_>, row: &CatalogRow) -> bool {
    view.app_tools().next().is_some() && may_come_from_app(context) && !view.sees(row)
}

fn may_come_from_app(context: &CallContext) -> bool {
    let request = &context.request;
    context.origin == Origin::Direct && request.client.door == Door::Mcp && request.method == Method::CallTool
}

/// Adds to `view` the caller's own catalogs that may have `name`. If that is an app's bare name for a tool, returns the
/// tool's exposed name.
pub async fn exposed_name<'a>(
    context: &'a CallContext,
    view: &mut CatalogView<'a>,
    kind: ListKind,
    name: &str,
) -> Result<Option<Arc<str>>, Failure> {
    if view.find(kind, name).is_none() {
        context.add_catalogs_for(view, kind, name).await?;
    }
    if !may_come_from_app(context) || view.find_visible(kind, name).is_some() {
        return Ok(None);
    }
    // A name with a prefix is most likely a slip, which should not wait for every upstream's list.
    if !name.contains("__") {
        *view = context.full_view(&[kind]).await;
    }
    Ok(tool_for_bare_name(view, name)?.map(|row| row.subject().name.clone()))
}

/// The handler of a tool or a prompt, whether an upstream offers it or the gateway itself.
struct RunEntry<'a> {
    params: &'a Object,
    round: Option<Box<Round>>,
    job: Option<JobAdmission>,
}

impl Handler for RunEntry<'_> {
    fn on_admitted(&mut self, call: &ResolvedCall<'_>) -> Result<(), Failure> {
        self.job.take().map_or(Ok(()), |job| job.admit(call))
    }

    async fn execute(self, call: &ResolvedCall<'_>, record: &mut Record) -> CallResult {
        match call.row.executor {
            Executor::Local { index, .. } => return Box::pin(run_built_in(call, index, record)).await,
            Executor::Connect(route_id) => return Box::pin(report_connection(call, route_id)).await,
            Executor::Upstream(route_id) if call.row.runs_a_script() => {
                return Box::pin(run_declared_script(call, route_id, record)).await;
            }
            Executor::Upstream(_) | Executor::Method => {}
        }
        let params = self.params.clone().with("name", &call.entry().quoted_upstream_name);
        let params = params.with_some("arguments", call.arguments.as_ref());
        execute::forward(call, &params, self.round.as_deref(), record).await
    }
}

async fn run_built_in(call: &ResolvedCall<'_>, index: usize, record: &Record) -> CallResult {
    let mut context = call.context.clone();
    context.wait_until_settled().await;
    let call = LocalCall {
        context: &context,
        arguments: call.arguments.as_ref(),
        trace: record.trace_for_inner_calls(),
    };
    tools::ALL[index].run(call).await.map(Outcome::Result)
}

async fn run_declared_script(call: &ResolvedCall<'_>, route_id: RouteId, record: &Record) -> CallResult {
    let snapshot = &call.context.snapshot;
    let (tool, route) = call
        .tool()
        .zip(snapshot.routes().at(route_id))
        .ok_or_else(|| Failure::unreachable("it was removed"))?;
    let mut limits = snapshot.config().script_limits(call.view.named_endpoint());
    limits.timeout = tool.settings.timeout.or(route.config.timeout).unwrap_or(limits.timeout);
    let script = Script {
        code: tool.settings.script.clone().unwrap_or_default(),
        input: call.arguments.clone().unwrap_or(Json::EMPTY_OBJECT),
        uses: Some(tool.settings.uses.clone()),
        limits,
    };
    scripts::run(call.context, script, record.trace_for_inner_calls()).await.map(Outcome::Result)
}

/// The connect tool fails with the link until the caller has connected.
async fn report_connection(call: &ResolvedCall<'_>, route_id: RouteId) -> CallResult {
    call.context.check_connection(route_id).await?;
    let subject = call.subject();
    if !subject.all_names().any(|name| name == call.requested_name) {
        return Err(Failure::new(
            Code::Unavailable,
            "The user has only just connected, and nothing was run. Call again.",
        ));
    }
    let text = format!(
        "The user's {} account is connected. List the tools again, or call `man`, to see what it offers.",
        subject.upstream
    );
    Ok(Outcome::Result(content::text_result(&text)))
}
