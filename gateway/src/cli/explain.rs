//! `explain`: which rules decide a call, and where it would go.

use super::arguments::{Arguments, ExplainArgs};
use super::error::{CliError, CommandResult};
use super::{connection, output};
use crate::methods::explain::Explanation;
use crate::util::suggest::did_you_mean;
use crate::wire::json::{Json, Object};
use crate::wire::revision::Method;

pub async fn run(arguments: &Arguments, options: &ExplainArgs) -> CommandResult {
    let (local, caller) = connection::start_local(arguments, &options.caller).await?;
    let params = Object::new().with("name", &*options.tool).with_some("arguments", options.args.as_ref());
    let mut request = connection::request(&caller, Method::CallTool, params);
    let seen: Vec<_> =
        options.seen.iter().map(|label| label.trim().to_owned()).filter(|it| !it.is_empty()).collect();
    let known = local.gateway.snapshot().config().all_labels();
    for label in seen.iter().filter(|label| !known.contains(label)) {
        let hint = did_you_mean(label, known.iter().map(String::as_str));
        output::note(&format!("warning: no upstream or tool has the label `{label}`{hint}"));
    }
    request.supposed_seen = Some(seen.into());
    let explaining = local.gateway.explain(request);
    let explanation = output::waiting_for(output::UPSTREAMS, explaining).await;
    local.stop().await?;
    output::print(&if arguments.json {
        Json::of(&explanation).text().into()
    } else {
        readable(&explanation, options.args.is_some())
    });
    if explanation.decision == "unknown" { Err(CliError::Failed(String::new())) } else { Ok(()) }
}

fn readable(
    Explanation { tool, listed, decision, reason, rules, route }: &Explanation,
    has_arguments: bool,
) -> String {
    let mut lines = vec![
        format!("{tool}: {decision}, since {reason}."),
        format!("It is {}listed for this caller.", if *listed { "" } else { "not " }),
    ];
    if !rules.is_empty() {
        lines.push("\nRules that select it:".into());
    }
    lines.extend(rules.iter().map(|rule| {
        let state = rule.state(has_arguments);
        let failed = rule
            .failed
            .as_ref()
            .map(|reason| format!("; its expression failed: {reason}"))
            .unwrap_or_default();
        let message = rule.message.as_ref().map(|message| format!(" ({message})")).unwrap_or_default();
        format!("  {:7}  {}  {state}{failed}{message}", rule.effect, rule.rule)
    }));
    if !route.is_empty() {
        lines.push("\nRoute:".into());
    }
    lines.extend((1..).zip(route).map(|(number, stop)| {
        format!("  {number}. {} as {}: {}", stop.upstream, stop.tool, stop.targets.join(", "))
    }));
    lines.join("\n")
}
