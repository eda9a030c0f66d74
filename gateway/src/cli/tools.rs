//! `tools` and `man`: the tools that a caller sees, and their manual.

use super::arguments::{Arguments, GatewayArgs};
use super::connection::{GatewayHandle, note_missing};
use super::error::{CliError, CommandResult};
use super::{call, output};
use crate::telemetry::excerpt;
use crate::wire::json::{Json, Object};

const MAX_SUMMARY_LEN: usize = 100;

pub async fn list(arguments: &Arguments, gateway_args: &GatewayArgs) -> CommandResult {
    let connection = GatewayHandle::open(arguments, gateway_args).await?;
    let tools = connection.tools().await;
    let missing = connection.missing_upstreams();
    connection.close().await;
    let tools = tools.map_err(|failure| CliError::Failed(failure.advice.clone()))?;
    if arguments.json {
        output::print(Object::new().with("tools", Json::array(&tools)).to_json().text());
    } else {
        let row = |tool: &Json| {
            let description = tool.string("description").unwrap_or_default();
            let first_line = description.trim().lines().next().unwrap_or_default();
            [tool.string("name").unwrap_or_default(), excerpt(first_line.as_bytes(), MAX_SUMMARY_LEN)]
        };
        output::print_table(&tools.iter().map(row).collect::<Vec<_>>());
    }
    note_missing(&missing);
    Ok(())
}

pub async fn man(
    arguments: &Arguments,
    gateway_args: &GatewayArgs,
    tool: Option<&str>,
    category: Option<&str>,
) -> CommandResult {
    let connection = GatewayHandle::open(arguments, gateway_args).await?;
    let call_result = connection
        .call("man", Object::new().with_some("tool", tool).with_some("category", category).into())
        .await;
    connection.close().await;
    call::print_result(arguments, call_result)
}
