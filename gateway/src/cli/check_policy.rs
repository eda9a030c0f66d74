//! Runs the config's `tests`, for `check --connect`.

use std::sync::Arc;

use http::HeaderMap;
use serde::Serialize;

use super::arguments::Arguments;
use super::caller::CommandCaller;
use super::error::CliError;
use super::output;
use super::request::request;
use crate::config::PolicyTest;
use crate::server::{RunMode, RunningGateway};
use crate::wire::json::{Json, Object};
use crate::wire::revision::Method;

/// How one test ended.
#[derive(Serialize)]
pub struct PolicyTestReport {
    pub test: String,
    pub tool: String,
    pub ok: bool,
    pub expect: &'static str,
    pub decision: &'static str,
    pub reason: String,
}

/// `explain` needs the catalog, so this starts a gateway in this process. Each test's caller sends `headers`, so that an
/// upstream with `forward_headers` can be listed.
pub async fn run(arguments: &Arguments, headers: HeaderMap) -> Result<Vec<PolicyTestReport>, CliError> {
    let (config, _) = crate::discovery::discover(arguments.load()?).await;
    let local = RunningGateway::start(config, RunMode::Command)?;
    let runtime = local.gateway.snapshot().runtime.clone();
    let mut reports = Vec::new();
    for PolicyTest { name, claims, tool, args, seen, expect, place } in &runtime.config.tests {
        let mut caller = CommandCaller { headers: headers.clone(), ..CommandCaller::anonymous() };
        if let Some(claims) = claims {
            caller.caller = Arc::new(runtime.authenticator.caller_with_claims(&Json::of(claims)));
        }
        let params = Object::new().with("name", &**tool).with_some("arguments", args.as_ref().map(Json::of));
        let mut request = request(&caller, Method::CallTool, params);
        request.supposed_seen = Some(seen.clone().into());
        let explanation = output::waiting_for(output::UPSTREAMS, local.gateway.explain(request)).await;
        reports.push(PolicyTestReport {
            test: name.clone().or_else(|| place.as_ref().map(ToString::to_string)).unwrap_or_default(),
            tool: tool.clone(),
            ok: explanation.decision == expect.name(),
            expect: expect.name(),
            decision: explanation.decision,
            reason: explanation.reason,
        });
    }
    drop(runtime);
    local.stop().await?;
    Ok(reports)
}

pub fn print(PolicyTestReport { test, tool, ok, expect, decision, reason }: &PolicyTestReport) {
    output::print(&if *ok {
        format!("ok      test {test}: {tool}: {decision}")
    } else {
        format!("FAILED  test {test}: {tool}: expected {expect}, but it is {decision}, since {reason}")
    });
}
