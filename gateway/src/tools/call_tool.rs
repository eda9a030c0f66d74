//! `call_tool`: runs a tool that the client's list doesn't show.
//!
//! A valid call is unwrapped before it is resolved, so the tool that it names is authorized, rate-limited and audited
//! once, exactly as if it had been called directly. Only an invalid one reaches `run`.

use std::future::ready;

use futures_util::future::BoxFuture;

use super::arguments::ToolArguments;
use super::local_tool::{LocalCall, LocalTool};
use crate::call::{Door, Failure};
use crate::catalog::ToolNeed;
use crate::pipeline::CallContext;
use crate::wire::json::{Json, Kind, Object};
use crate::wire::revision::ListKind;

const NAME: &str = "call_tool";

pub struct CallTool;

impl LocalTool for CallTool {
    fn definition(&self) -> &'static str {
        include_str!("definitions/call_tool.json")
    }

    fn need(&self) -> ToolNeed {
        ToolNeed::Search
    }

    fn run<'a>(
        &self,
        LocalCall { context, arguments, .. }: LocalCall<'a>,
    ) -> BoxFuture<'a, Result<Object, Failure>> {
        // This always fails. The arguments are valid here only if a hook has replaced them, and then the tool that
        // they name has not been authorized.
        let was_rewritten = || Failure::invalid_arguments("name a tool, and give its arguments");
        Box::pin(ready(Err(inner_call(arguments, context.request.client.door)
            .err()
            .unwrap_or_else(was_rewritten))))
    }
}

/// If the request is a valid call of `call_tool`, gives the params of the call that it stands for.
pub fn unwrap_call_tool(context: &CallContext) -> Option<Object> {
    let request = &context.request;
    if !request.params.get("name")?.is_str(NAME) {
        return None;
    }
    context.shared_view().find_visible(ListKind::Tools, NAME)?;
    let (name, arguments) = inner_call(request.params.get("arguments"), request.client.door).ok()?;
    Some(request.params.clone().with("name", name).with("arguments", arguments))
}

/// The name and the arguments of the tool to run.
fn inner_call(arguments: Option<&Json>, door: Door) -> Result<(String, Json), Failure> {
    let arguments = ToolArguments::read(arguments, &["name", "arguments"], door)?;
    let no_name =
        || Failure::invalid_arguments("`name` is required: the tool's name, as search_tools gave it");
    let name = arguments.text("name")?.ok_or_else(no_name)?;
    let inner_arguments = arguments.get("arguments").cloned().unwrap_or(Json::EMPTY_OBJECT);
    if inner_arguments.kind() != Kind::Object {
        return Err(Failure::invalid_arguments(
            "`arguments` takes an object, with a member for each of the tool's arguments",
        ));
    }
    if name == NAME {
        return Err(Failure::invalid_arguments("name the tool to run, not `call_tool` itself"));
    }
    Ok((name, inner_arguments))
}
