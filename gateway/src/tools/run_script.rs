//! `run_script`: runs a model's JavaScript, which calls tools.

use futures_util::future::BoxFuture;

use super::arguments::ToolArguments;
use super::local_tool::{LocalCall, LocalTool};
use crate::call::Failure;
use crate::catalog::ToolNeed;
use crate::scripts::{self, Script};
use crate::wire::json::{Json, Object};

pub struct RunScript;

impl LocalTool for RunScript {
    fn definition(&self) -> &'static str {
        include_str!("definitions/run_script.json")
    }

    fn need(&self) -> ToolNeed {
        ToolNeed::Scripts
    }

    fn run<'a>(
        &self,
        LocalCall { context, arguments, trace }: LocalCall<'a>,
    ) -> BoxFuture<'a, Result<Object, Failure>> {
        Box::pin(async move {
            let arguments = ToolArguments::read(arguments, &["code", "input"], context.request.client.door)?;
            let limits = context.snapshot.config().script_limits(context.shared_view().named_endpoint());
            let no_code =
                || Failure::invalid_arguments("`code` is required: the body of an async JavaScript function");
            arguments.get("code").ok_or_else(no_code)?;
            let code = arguments.text("code")?.unwrap_or_default();
            if code.len() > limits.max_code.0 {
                return Err(Failure::invalid_arguments(&format!(
                    "`code` is over scripts.max_code ({}); pass data in `input`",
                    limits.max_code
                )));
            }
            let input = arguments.get("input").cloned().unwrap_or(Json::EMPTY_OBJECT);
            if input.as_str().is_some() {
                return Err(Failure::invalid_arguments("`input` must be an object, and not a string"));
            }
            scripts::run(context, Script { code, input, uses: None, limits }, trace).await
        })
    }
}
