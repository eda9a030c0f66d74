//! `completion/complete`, for an argument of a prompt or of a resource template.
//!
//! Rules and hooks see the completion as a call of that prompt or template. Its arguments are those in
//! `context.arguments`, and the one being completed, with the text typed so far.

use crate::call::{CallResult, Code, Failure, Outcome};
use crate::pipeline::{CallContext, Handler, Record, ResolvedCall, execute, invoke, not_found};
use crate::wire::json::{Json, Object};
use crate::wire::revision::{ListKind, Method};
use crate::wire::rpc;

pub async fn complete(mut context: CallContext, record: &mut Record) -> CallResult {
    context.wait_until_settled().await;
    let params = &context.request.params;
    let reference = params
        .object("ref")
        .filter(|reference| reference.ambiguous_key_error(&["type", "name", "uri"]).is_none())
        .ok_or_else(|| {
            Failure::invalid_params("Name a prompt or a resource template, once, in params.ref.")
        })?;
    let is_prompt = reference.get("type").is_some_and(|kind| kind.is_str("ref/prompt"));
    let name_key = if is_prompt { "name" } else { "uri" };
    let kinds: &[_] =
        if is_prompt { &[ListKind::Prompts] } else { &[ListKind::Templates, ListKind::Resources] };
    let name = reference.str(name_key).unwrap_or_default();
    let arguments = arguments_of(params);
    record.set_name(&name, Some(&arguments));

    let view = context.full_view(kinds).await;
    let row = kinds.iter().find_map(|kind| view.find(*kind, &name));
    let row = row.ok_or_else(|| not_found(Method::Complete, kinds[0], &name))?;
    let reference = reference.clone().with(name_key, &row.entry.quoted_upstream_name);
    let handler = Complete { params: params.clone().with("ref", reference) };
    invoke(ResolvedCall::new(&context, &view, row, &name, Some(arguments)), handler, record).await
}

fn arguments_of(params: &Object) -> Json {
    let mut arguments =
        params.object("context").and_then(|context| context.object("arguments")).unwrap_or_default();
    if let Some(argument) = params.object("argument")
        && let (Some(name), Some(value)) = (argument.str("name"), argument.get("value"))
    {
        arguments.insert(&name, value);
    }
    arguments.into()
}

/// The inverse of `arguments_of`. It writes the members anew, so that the upstream can read no other value than
/// the one that was judged.
fn with_arguments(mut params: Object, arguments: &Json) -> Object {
    let mut others = arguments.object().unwrap_or_default();
    let name = params
        .object("argument")
        .and_then(|argument| argument.str("name").map(String::from))
        .unwrap_or_default();
    let value = others.remove(&name).unwrap_or_else(|| "".into());
    params.retain(|key, _| !key.eq_ignore_ascii_case("argument") && !key.eq_ignore_ascii_case("context"));
    let context = (!others.is_empty()).then(|| Object::new().with("arguments", others));
    params
        .with("argument", Object::new().with("name", name).with("value", value))
        .with_some("context", context)
}

struct Complete {
    /// The request's params, with the upstream's own name for the prompt or template in `ref`.
    params: Object,
}

impl Handler for Complete {
    async fn execute(self, call: &ResolvedCall<'_>, record: &mut Record) -> CallResult {
        let params = match &call.arguments {
            Some(arguments)
                if call.plan.rules_read_arguments
                    || call.plan.is_inspected()
                    || !call.plan.guards.is_empty() =>
            {
                with_arguments(self.params, arguments)
            }
            _ => self.params,
        };
        match execute::forward(call, &params, None, record).await? {
            // The gateway declares completions for all upstreams, so one that has none has nothing to suggest.
            Outcome::RpcError(error) if rpc::error_code(&error) == Some(rpc::METHOD_NOT_FOUND) => {
                Ok(Outcome::Result(Object::new().with("completion", Json::literal(r#"{"values":[]}"#))))
            }
            Outcome::NeedsInput { .. } | Outcome::Task(_) => {
                Err(Failure::new(Code::UpstreamError, "The server gave no completions."))
            }
            outcome => Ok(outcome),
        }
    }
}
