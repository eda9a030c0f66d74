//! Checks a call's arguments, and fills in those that the config sets. Arguments that no setting touches keep
//! their bytes.

mod ambiguity;
mod defaults;
mod errors;
mod faults;
pub mod paths;
mod repair;
mod shown;
mod validation;
mod variables;

pub use ambiguity::refuse_if_ambiguous;
pub use shown::shown_arguments;

use super::context::Origin;
use super::resolved::ResolvedCall;
use crate::call::{Code, Failure};
use crate::catalog::Tool;
use crate::config::UpstreamKind;
use crate::memory::{self, Reservation};
use crate::wire::json::{Json, Kind, Object};
use crate::wire::revision::HEADER_MISMATCH;
use crate::wire::rpc;

/// Shorter arguments can't be parsed into much, so nothing is reserved for that.
const MAX_UNRESERVED_LEN: usize = 1 << 10;

/// A proxy may have acted on the `Mcp-Param-*` headers, so they must agree with the body.
pub fn check_mirrored_headers(call: &ResolvedCall<'_>) -> Result<(), Failure> {
    let client = &call.context.request.client;
    // Inside `call_tool`, the client doesn't know that the arguments are another tool's.
    if let Some(tool) = call.tool()
        && client.mirrors_arguments
        && call.context.origin == Origin::Direct
        && let Err(reason) = tool.exposed_mirrors.check(call.arguments.as_ref(), &client.headers)
    {
        return Err(Failure::protocol(Code::InvalidArguments, rpc::error(HEADER_MISMATCH, reason)));
    }
    Ok(())
}

/// Replaces the call's arguments with those that will be sent.
pub async fn prepare(call: &mut ResolvedCall<'_>) -> Result<(), Failure> {
    call.arguments.take_if(|arguments| arguments.is_null());
    if call.arguments.as_ref().is_some_and(|arguments| arguments.kind() != Kind::Object) {
        return Err(Failure::invalid_arguments(
            "`arguments` must be an object, with a member for each argument",
        ));
    }
    if call.arguments.as_ref().is_some_and(|arguments| arguments.bytes().len() > MAX_UNRESERVED_LEN) {
        reserve_for_parsing(call)?;
    }
    refuse_if_ambiguous(call.entry(), call.plan, call.arguments.as_ref())?;
    if let Some(tool) = call.tool().filter(|tool| !tool.renamed_arguments().is_empty()) {
        respell(call, tool)?;
    }
    match call.tool() {
        Some(tool) if tool.sets_arguments() => {
            let filled_in = Box::pin(fill_in(call, tool)).await?;
            call.sent_arguments = call.arguments.replace(filled_in);
        }
        Some(tool) if tool.validates => {
            let given = call.arguments.clone().unwrap_or(Json::EMPTY_OBJECT);
            let valid = Box::pin(validation::repaired(call, tool, given)).await?.into_valid(call, tool)?;
            if let Some(arguments) = &mut call.arguments {
                *arguments = valid;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Gives each argument that came under another spelling its present name.
fn respell(call: &mut ResolvedCall<'_>, tool: &Tool) -> Result<(), Failure> {
    let Some(mut arguments) = call.arguments.as_ref().and_then(Json::object) else { return Ok(()) };
    for (other, name) in tool.renamed_arguments() {
        let Some(value) = arguments.remove(other) else { continue };
        if arguments.has(name) {
            return Err(Failure::invalid_arguments(&format!(
                "`{other}` is another spelling of `{name}`; send only `{name}`"
            )));
        }
        arguments.push(name, value);
    }
    call.arguments = Some(arguments.into());
    Ok(())
}

/// A list of small numbers takes eighty times its size once it is parsed, so that is reserved before anything parses it.
fn reserve_for_parsing(call: &mut ResolvedCall<'_>) -> Result<(), Failure> {
    let is_parsed = call.plan.rules_read_arguments
        || call.tool().is_some_and(|tool| tool.validates || tool.reads_arguments())
        || is_rest_call(call);
    let Some(arguments) = call.arguments.as_ref().filter(|_| is_parsed) else { return Ok(()) };
    let size = arguments.tree_overhead();
    if size > memory::MAX_UNCOUNTED_SIZE {
        let holder = call.context.request.caller.memory_holder();
        call.parsing_reservation =
            Some(Box::new(Reservation::estimate(size, holder).map_err(Failure::no_memory)?));
    }
    Ok(())
}

fn is_rest_call(call: &ResolvedCall<'_>) -> bool {
    let route = call.row.route_id().and_then(|id| call.context.snapshot.routes().at(id));
    route.is_some_and(|route| route.config.kind() == UpstreamKind::Rest)
}

/// Applies `defaults`, validates, then applies `inject`. The order matters: the schema has the arguments that get
/// defaults, and lacks the injected ones.
async fn fill_in(call: &ResolvedCall<'_>, tool: &Tool) -> Result<Json, Failure> {
    let mut arguments = call.arguments.as_ref().and_then(Json::object).unwrap_or_default();
    let remove_injected = |arguments: &mut Object| {
        for path in tool.settings.inject.keys() {
            paths::remove(arguments, &tool.keys_of(path));
        }
    };
    remove_injected(&mut arguments);
    if tool.validates {
        // A null that is repaired away gets its default, and an object that came as text may hold an injected field.
        arguments =
            validation::repaired(call, tool, arguments.into()).await?.arguments.object().unwrap_or_default();
        remove_injected(&mut arguments);
    }
    for (path, default) in &tool.settings.defaults {
        defaults::fill(call, tool, &mut arguments, path, default).await?;
    }
    if tool.validates {
        arguments = validation::repaired(call, tool, arguments.into())
            .await?
            .into_valid(call, tool)?
            .object()
            .unwrap_or_default();
    }
    for (path, template) in &tool.settings.inject {
        let value = variables::evaluate(call, template, &arguments).map_err(|reason| {
            let advice =
                format!("This call is not allowed: the gateway must set one of its arguments, and {reason}.");
            Failure::new(Code::Denied, advice)
        })?;
        paths::set_from_config(tool, &mut arguments, path, template, &value)?;
    }
    Ok(arguments.into())
}
