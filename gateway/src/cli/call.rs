//! `call`: calls one tool, and prints its result.

use super::arguments::{Arguments, CallArgs};
use super::connection::{GatewayHandle, note_missing};
use super::error::{CliError, CommandResult};
use super::output;
use crate::call::{CallResult, Code, Failure, Outcome};
use crate::wire::json::{Json, Kind, Object};
use crate::wire::revision::content;
use crate::wire::rpc;

pub async fn run(arguments: &Arguments, options: &CallArgs) -> CommandResult {
    let pairs: Vec<_> = options.pairs.iter().map(|pair| split_pair(pair)).collect::<Result<_, _>>()?;
    if let Some((name, _)) =
        pairs.iter().enumerate().find_map(|(at, pair)| pairs[..at].iter().find(|earlier| earlier.0 == pair.0))
    {
        return Err(CliError::Usage(format!("`{name}` is given twice; for a list, write {name}='[1, 2]'")));
    }
    let connection = GatewayHandle::open(arguments, &options.gateway_args).await?;
    let mut given = options.args.clone().unwrap_or(Json::EMPTY_OBJECT);
    if !pairs.is_empty() {
        let definition = connection.definition(&options.tool).await;
        let mut all = given.object().unwrap_or_default();
        for (name, value) in pairs {
            let schema = definition.as_ref().and_then(|tool| tool.at(&["inputSchema", "properties", name]));
            all.insert(name, parse_argument(value, schema));
        }
        given = all.into();
    }
    let call_result = connection.call(&options.tool, given).await;
    let missing = connection.missing_upstreams();
    connection.close().await;
    if call_result.as_ref().is_err_and(|failure| failure.code == Code::NotFound) {
        note_missing(&missing);
    }
    print_result(arguments, call_result)
}

fn split_pair(pair: &str) -> Result<(&str, &str), CliError> {
    if pair.trim_start().starts_with(['{', '[']) {
        return Err(CliError::Usage(
            "JSON goes after --args, as in: trunkline call TOOL --args '{\"name\": \"value\"}'".into(),
        ));
    }
    match pair.split_once('=').filter(|(name, _)| !name.is_empty()) {
        Some(parts) => Ok(parts),
        None => Err(CliError::Usage(format!(
            "`{pair}` is no argument; write name=value, or give JSON with --args"
        ))),
    }
}

/// The value of a `name=value` pair: text where the schema takes text, and otherwise JSON, if it reads as
/// JSON.
fn parse_argument(value: &str, schema: Option<Json>) -> Json {
    let takes_text = |schema: &Json| {
        schema
            .get("type")
            .is_some_and(|kind| kind.is_str("string") || kind.items().any(|name| name.is_str("string")))
    };
    let has_text_branch = |schema: &Json| {
        ["anyOf", "oneOf"]
            .iter()
            .filter_map(|key| schema.get(key))
            .any(|all| all.items().any(|branch| takes_text(&branch)))
    };
    if schema.is_some_and(|schema| takes_text(&schema) || has_text_branch(&schema)) {
        return value.into();
    }
    match Json::parse(value.to_owned().into()) {
        Ok(json) if json.kind() != Kind::String && !json.is_deeper_than(128) => json,
        _ => value.into(),
    }
}

/// Prints a call's result. A result that is an error fails the command.
pub fn print_result(arguments: &Arguments, call_result: CallResult) -> CommandResult {
    let result = match call_result {
        Ok(Outcome::Result(result)) => Ok(result),
        Ok(Outcome::RpcError(error)) => Err(Failure::new(Code::RpcError, rpc::error_message(&error))),
        Ok(_) => Err(Failure::new(Code::InputRequired, "This call needs input. Make it from an MCP client.")),
        Err(failure) => Err(failure),
    };
    let result = result.unwrap_or_else(|failure| failure.to_result());
    let is_error = content::is_error(&result);
    if arguments.json {
        output::print(result.to_json().text());
        return if is_error { Err(CliError::Failed(String::new())) } else { Ok(()) };
    }
    if is_error {
        let code = result.get("_meta").and_then(|meta| meta.get("trunkline/error")?.string("code"));
        let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
        return Err(CliError::Failed(format!("{}{code}", readable(&result))));
    }
    output::print(readable(&result).trim_end_matches('\n'));
    Ok(())
}

/// A result as text for a terminal. A block with no text, such as an image, is shown as a placeholder.
fn readable(result: &Object) -> String {
    let show = |block: Json| {
        let inner = block.get("resource").unwrap_or_else(|| block.clone());
        let about: Vec<_> = [block.string("type"), inner.string("mimeType"), inner.string("uri")]
            .into_iter()
            .flatten()
            .collect();
        inner.string("text").unwrap_or_else(|| format!("[{}; --json gives all of it]", about.join(" ")))
    };
    let blocks: Vec<_> = result.get("content").into_iter().flat_map(Json::items).map(show).collect();
    match result.get("structuredContent") {
        Some(structured) if blocks.is_empty() => structured.text().into(),
        _ => blocks.join("\n"),
    }
}
