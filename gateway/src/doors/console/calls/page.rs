//! One call's page: how it ended and why, who made it, and the calls inside it.

use axum::extract::Path;
use http::StatusCode;
use maud::{Markup, html};

use super::selection::log_is_off;
use super::shown_call::ShownCall;
use crate::approvals;
use crate::call_log::{names, search};
use crate::doors::console::error::{ConsoleResult, Diverted, OrUnavailable};
use crate::doors::console::frame::{CALLS, Heading, UPSTREAMS, fact, panel, table, with_query};
use crate::doors::console::numbers::duration;
use crate::doors::console::tools::tool_link;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::Notice;
use crate::doors::pages::widgets::{clock_time, foreign_text, json_block, text_block};
use crate::wire::json::Json;

/// The members that are shown as they stand, with their titles.
const CALLER_FACTS: [(&str, &str); 6] = [
    ("team", "Team"),
    ("client", "Client"),
    ("address", "Address"),
    ("forwarded_for", "Forwarded for"),
    ("door", "Door"),
    ("endpoint", "Endpoint"),
];
const CALL_FACTS: [(&str, &str); 7] = [
    ("method", "Method"),
    ("upstream", "Upstream"),
    ("status", "HTTP status"),
    ("rule_name", "Rule"),
    ("rule", "Rule's place"),
    ("trace_id", "Trace"),
    ("id", "Id"),
];

pub async fn show(viewer: Viewer, Path(id): Path<String>) -> ConsoleResult {
    let Some(keep) = viewer.site.settings().call_log_retention() else {
        return Ok(CALLS.show(&viewer, StatusCode::NOT_FOUND, log_is_off()));
    };
    let (site, store) = (&viewer.site, &viewer.accounts.store);
    let related =
        search::related_to(store, &id, viewer.only_visible_user(), keep).await.or_unavailable(site)?;
    let related = related.iter().map(|call| ShownCall::new(call, viewer.is_admin));
    let (mut own, inner): (Vec<_>, Vec<_>) = related.partition(|call| call.text("id") == id);
    let Some(call) = own.pop() else {
        let advice = "It may be someone else's, or older than the log. A call that has just ended shows within a second or two.";
        let notice = Notice::new(StatusCode::NOT_FOUND, "There is no such call", advice);
        return Err(Diverted::to(site, notice.leading_to("See the calls", CALLS.path)));
    };
    let user = names::of_keys(store, vec![call.user]).await.or_unavailable(site)?.remove(&call.user);
    let label = user.map(|user| user.label);

    let content = html! {
        @if call.text("outcome") != "ok" { (failure_panel(&viewer, &call, label.as_deref())) }
        div.columns {
            (panel("The call", "", html! { dl.body.facts { (call_facts(&viewer, &call)) } }))
            (panel("The caller", "", html! { dl.body.facts { (caller_facts(&call, label.as_deref())) } }))
        }
        @if let Some(arguments) = call.line.get("arguments") { (arguments_panel(&call, arguments)) }
        @if !inner.is_empty() { (panel("Inner calls", "The calls that this one made.", related_table(&viewer, &inner))) }
        @if !own.is_empty() {
            (panel("Earlier lines", "The same call before it ended, or before it was approved.", related_table(&viewer, &own)))
        }
    };
    let heading = Heading {
        title: &call.subject(),
        summary: html! { (call.outcome_tag()) " " (clock_time(call.at / 1000)) },
        actions: html! {
            @if call.line.has("tool") {
                a.button href=(CALLS.link(&viewer, &[("tool", &call.text("tool"))])) { "All calls of this tool" }
            }
        },
    };
    Ok(CALLS.show_item(&viewer, StatusCode::OK, &heading, content))
}

fn failure_panel(viewer: &Viewer, call: &ShownCall, label: Option<&str>) -> Markup {
    let is_tool_call = call.text("method") == "tools/call";
    let content = html! {
        div.body.stack {
            @if call.line.has("hidden") { p.callout.warn { (foreign_text(&call.why())) " They were told that it doesn't exist." } }
            @if call.text("outcome") == "started" {
                p { "The call began, and the log has no line for its end. It may still be running, or the gateway was stopped." }
            }
            @for (name, title) in [("cause", "The cause, which only admins see"), ("error", "What the caller was told"), ("reason", "Why the sign-in failed")] {
                @if call.line.has(name) { div { h3 { (title) } (text_block(&call.text(name))) } }
            }
            @if let Some(label) = label.filter(|_| viewer.is_admin) {
                div.actions {
                    @if is_tool_call {
                        @let address = with_query(tool_link(viewer, &call.text("tool")), &[("as", &call.user.to_string())]);
                        a.button.compact href=(address) { "Check the rules for " (foreign_text(label)) }
                    }
                    a.button.compact href=(CALLS.link(viewer, &[("user", label), ("outcome", "error")])) { "Their other errors" }
                    @if call.line.has("cause") { a.button.compact href=(viewer.site.link(UPSTREAMS.path)) { "Upstreams' health" } }
                }
            }
        }
    };
    panel("What happened", "", content)
}

fn plain_facts(call: &ShownCall, members: &[(&str, &str)]) -> Markup {
    html! { @for (name, title) in members { @if call.line.has(name) { (fact(title, foreign_text(&call.text(name)))) } } }
}

fn call_facts(viewer: &Viewer, call: &ShownCall) -> Markup {
    let deciders: Vec<String> = call.line.get("decided_by").and_then(Json::read).unwrap_or_default();
    html! {
        (fact("Duration", html! {
            (call.duration())
            @if let Some(waited) = call.ms("waited_ms") { span.quiet { ", of which " (duration(waited)) " waiting for a person" } }
        }))
        @if call.line.has("findings") { (fact("Guards found", call.finding_tags())) }
        @if call.line.has("approval") {
            (fact("Approval", html! {
                a href=(viewer.site.link(&approvals::page_path(&call.text("approval")))) { "The request" }
                @if !deciders.is_empty() { ", decided by " (foreign_text(&deciders.join(", "))) }
            }))
        }
        @if call.line.has("parent") {
            (fact("Inside", html! { a href=(viewer.site.link(&format!("{}/{}", CALLS.path, call.text("parent")))) { "The outer call" } }))
        }
        (plain_facts(call, &CALL_FACTS))
    }
}

fn caller_facts(call: &ShownCall, label: Option<&str>) -> Markup {
    let claims = call.line.object("caller").unwrap_or_default();
    html! {
        (fact("User", html! { strong { (foreign_text(label.unwrap_or("Not signed in"))) } }))
        (plain_facts(call, &CALLER_FACTS))
        @for (name, value) in claims.iter() {
            @let text = value.as_str().unwrap_or(value.text().into());
            @if !text.is_empty() && Some(&*text) != label { div { dt { code { (name) } } dd { (foreign_text(&text)) } } }
        }
    }
}

fn arguments_panel(call: &ShownCall, arguments: &Json) -> Markup {
    if call.line.has("arguments_sha256") {
        let summary = format!(
            "Only their start is kept. They had {} bytes, with the SHA-256 {}.",
            call.text("arguments_bytes"),
            call.text("arguments_sha256")
        );
        return panel("Arguments", &summary, html! { div.body { (text_block(&call.text("arguments"))) } });
    }
    panel(
        "Arguments",
        "As policy judged them, with secrets masked.",
        html! { div.body { (json_block(arguments)) } },
    )
}

fn related_table(viewer: &Viewer, calls: &[ShownCall]) -> Markup {
    let rows = html! {
        @for call in calls { tr {
            td { a href=(call.link(viewer)) { code { (foreign_text(&call.subject())) } } }
            td data-label="Ended" { (clock_time(call.at / 1000)) }
            td data-label="Outcome" { span { (call.outcome_tag()) } }
            td data-label="Duration" { (call.duration()) }
        } }
    };
    table(&["Tool", "Ended", "Outcome", "Duration"], rows)
}
