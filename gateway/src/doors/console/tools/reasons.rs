//! What policy says of a tool for one user: in a word for a list, and with `explain`'s reasons for an admin.

use maud::{Markup, html};

use super::perspective::Perspective;
use crate::catalog::Executor;
use crate::doors::console::frame::{fact, panel, table};
use crate::doors::console::query::PageQuery;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::widgets::{foreign_text, json_block};
use crate::methods::explain::{Explanation, OwnCatalogs, explain};
use crate::policy::{Effect, Verdict};
use crate::snapshot::{CatalogRow, CatalogView};
use crate::wire::json::{Json, Kind, Object};

/// A few words, and their tag's tone.
pub fn access_of(view: &CatalogView<'_>, row: &CatalogRow) -> (&'static str, &'static str) {
    let when_holds = view.snapshot.runtime.policy.when_evaluator(view.caller, row.subject());
    let rules = &view.snapshot.plan(row).rules;
    let first = |effect| rules.iter().find(|rule| rule.effect == effect && when_holds(rule));
    match (view.judge_subject(row), first(Effect::Approve), first(Effect::Confirm)) {
        (Verdict::Hidden(_), ..) => ("hidden", "bad"),
        (Verdict::LacksScopes(_), ..) => ("needs a scope", "warn"),
        _ if matches!(row.executor, Executor::Connect(_)) => ("connect first", "warn"),
        (_, Some(rule), _) if rule.settings.when_args.is_some() => ("may need approval", "warn"),
        (_, Some(_), _) => ("needs approval", "warn"),
        (_, None, Some(_)) => ("asks first", "warn"),
        (_, None, None) => ("allowed", "good"),
    }
}

/// What the tool's own hints say that it does.
pub fn effect_tag(row: &CatalogRow) -> Markup {
    let is_marked_destructive =
        row.entry.definition.at(&["annotations", "destructiveHint"]).is_some_and(|hint| hint.is_true());
    html! {
        @match &row.entry.tool {
            Some(tool) if tool.read_only => span.tag { "reads" },
            Some(_) if is_marked_destructive => span.tag.bad { "destructive" },
            Some(_) => span.tag { "may write" },
            None => {},
        }
    }
}

/// A dry run of the call as the perspective's user, with the arguments in the query's `args`.
pub async fn reasons_panels(
    viewer: &Viewer,
    perspective: &Perspective,
    query: &PageQuery,
    name: &str,
) -> Markup {
    let text = query.get("args");
    let arguments = text.and_then(|text| Json::parse(text.to_owned().into()).ok());
    let max_depth = viewer.site.settings().limits.max_depth.get();
    let arguments = arguments.filter(|it| it.kind() == Kind::Object && !it.is_deeper_than(max_depth));
    let is_invalid = text.is_some() && arguments.is_none();
    let params = Object::new().with("name", name).with_some("arguments", arguments.as_ref());
    let explanation = explain(perspective.dry_run(viewer, params), OwnCatalogs::Skip).await;
    let tone = match explanation.decision {
        "allow" => "good",
        "deny" | "unknown" => "bad",
        _ => "warn",
    };
    let verdict = html! {
        div.body.stack {
            p.callout.(tone) { strong { (explanation.decision) } ", since " (foreign_text(&explanation.reason.replace(" with --args", " below"))) "." }
            @if explanation.rules.iter().any(|rule| rule.reads_arguments) {
                form.stack {
                    (query.hidden_fields(&["as"]))
                    div.field {
                        label for="args" { "Arguments to check, as JSON" }
                        textarea #args.code name="args" rows="2" spellcheck="false" placeholder="{}"
                            aria-invalid=[is_invalid.then_some("true")] aria-describedby=[is_invalid.then_some("args-error")] { (text.unwrap_or_default()) }
                        @if is_invalid { p #args-error.field-error { "This is not a JSON object of up to 1,000 characters." } }
                    }
                    button { "Check" }
                }
            }
        }
        @if !explanation.rules.is_empty() { (rule_table(&explanation, arguments.is_some())) }
        @if !explanation.route.is_empty() {
            dl.body.facts { @for (index, hop) in explanation.route.iter().enumerate() {
                (fact(if index == 0 { "Goes to" } else { "Falls back to" }, html! { (hop.upstream) " " code.quiet { (hop.targets.join(", ")) } }))
            } }
        }
        details { summary { "The claims that the rules see" } div { (json_block(perspective.caller.claims.json())) } }
    };
    panel("What policy says", "At the main endpoint, under the config in force.", verdict)
}

fn rule_table(explanation: &Explanation, has_arguments: bool) -> Markup {
    let rows = html! {
        @for rule in &explanation.rules { tr {
            td {
                @if let Some(name) = &rule.name { strong { (name) } }
                p.small { code { (rule.rule) } }
            }
            td data-label="Effect" { (rule.effect) }
            td data-label="For this user" { div {
                @let state = rule.state(has_arguments).replace('`', "\"");
                @if rule.decides { strong { (state) } } @else { (state) }
                @if let Some(why) = &rule.failed { p.quiet.small { "Its expression failed: " (foreign_text(why)) } }
                @if let Some(message) = &rule.message { p.quiet.small { (message) } }
            } }
        } }
    };
    table(&["Rule", "Effect", "For this user"], rows)
}
