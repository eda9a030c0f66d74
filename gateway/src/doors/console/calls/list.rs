//! The list of calls, newest first.

use std::collections::HashMap;
use std::time::Duration;

use http::StatusCode;
use maud::{Markup, html};

use super::selection::{FILTER_NAMES, PERIODS, filter_of, log_is_off};
use super::shown_call::ShownCall;
use crate::call_log::names::{self, LoggedName};
use crate::call_log::{ANY_FAILURE, Key, outcome_names, search};
use crate::doors::console::error::{ConsoleResult, OrUnavailable};
use crate::doors::console::frame::{CALLS, TOOLS, panel_with_actions};
use crate::doors::console::known_users::{USER_LIST, user_suggestions};
use crate::doors::console::numbers::in_days;
use crate::doors::console::query::PageQuery;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::widgets::{clock_time, empty_state, foreign_text};
use crate::manual::one_line;

const PAGE_SIZE: usize = 50;
/// A search for something rare stops after this long, and offers to go on.
const SEARCH_TIME: Duration = Duration::from_millis(180);
const MAX_WHY_LEN: usize = 140;

pub async fn show(viewer: Viewer, query: PageQuery) -> ConsoleResult {
    let Some(keep) = viewer.site.settings().call_log_retention() else {
        return Ok(CALLS.show(&viewer, StatusCode::OK, log_is_off()));
    };
    let (site, store) = (&viewer.site, &viewer.accounts.store);
    let filter = filter_of(&viewer, &query, keep).await?;
    let before = query.get("before").and_then(|text| text.parse().ok());
    let page =
        search::newest(store, &filter, before, PAGE_SIZE, Some(SEARCH_TIME)).await.or_unavailable(site)?;
    let mut calls: Vec<_> = page.calls.iter().map(|call| ShownCall::new(call, viewer.is_admin)).collect();
    if query.get("upstream").is_some() {
        // A match would give away the upstream of a tool that is hidden from the viewer.
        calls.retain(|call| call.line.has("upstream"));
    }
    let users =
        names::of_keys(store, calls.iter().map(|call| call.user).collect()).await.or_unavailable(site)?;
    let suggestions = if viewer.is_admin {
        user_suggestions(&viewer).await?
    } else {
        html! {}
    };
    let is_filtered = FILTER_NAMES.iter().any(|name| query.get(name).is_some());

    let list = html! {
        div #calls.rows data-live[before.is_none()] {
            @if !calls.is_empty() {
                (call_table(&viewer, &query, &calls, &users))
            } @else if page.next.is_some() {
                (empty_state("Nothing found so far", html! { "The search stopped part of the way. Choose Older to go on." }))
            } @else if is_filtered || before.is_some() {
                (empty_state("No calls match", html! { a href=(site.link(CALLS.path)) { "Clear the filters" } ", or choose a longer period." }))
            } @else {
                (empty_state("No calls yet", html! { a href=(site.link(TOOLS.path)) { "Try a tool" } ", and its call will show here." }))
            }
            @if before.is_some() || page.next.is_some() {
                div.pager {
                    span {}
                    @if before.is_some() { a.button.compact href=(query.changed(&[("before", "")])) { "Newest" } }
                    @if let Some(next) = page.next { a.button.compact href=(query.changed(&[("before", &next.to_string())])) { "Older" } }
                }
            }
        }
    };
    let actions = html! {
        @if before.is_none() { button #live.compact.live type="button" aria-pressed="true" hidden { "Live" } }
        @if viewer.is_admin {
            a.button.compact href={ (site.link("/console/calls.csv")) (query.changed(&[("before", "")])) } { "Download CSV" }
        }
    };
    let title = if viewer.is_admin { "Everyone's calls" } else { "Your calls" };
    let summary = format!("Newest first. Calls are kept for {}.", in_days(keep));
    let content = html! {
        (filter_form(&viewer, &query, is_filtered))
        (suggestions)
        (panel_with_actions(title, &summary, actions, list))
    };
    Ok(CALLS.show(&viewer, StatusCode::OK, content))
}

fn filter_form(viewer: &Viewer, query: &PageQuery, is_filtered: bool) -> Markup {
    let text_field = |name: &str, label: &str, hint: &str| {
        html! {
            div.field {
                label for=(name) { (label) }
                input id=(name) name=(name) value=[query.get(name)] placeholder=(hint) autocomplete="off"
                    list=[(name == "user").then_some(USER_LIST)];
            }
        }
    };
    let has_teams = viewer.site.settings().audit.as_ref().is_some_and(|audit| audit.team.is_some());
    let since = query.get("since");
    html! {
        form.filters role="search" aria-label="Filter calls" action=(viewer.site.link(CALLS.path)) {
            @if viewer.is_admin { (text_field("user", "User", "Email or sub")) }
            (text_field("tool", "Tool", "Name, or glob*"))
            (text_field("upstream", "Upstream", "Any"))
            @if viewer.is_admin && has_teams || query.get("team").is_some() { (text_field("team", "Team", "Any")) }
            div.field {
                label for="outcome" { "Outcome" }
                select #outcome name="outcome" {
                    option value="" { "Any" }
                    @for name in outcome_names() {
                        option value=(name) selected[query.get("outcome") == Some(name)] {
                            (if name == ANY_FAILURE { "any error" } else { name })
                        }
                    }
                }
            }
            div.field {
                label for="since" { "Period" }
                select #since name="since" {
                    option value="" { "Any time" }
                    @for (value, title) in PERIODS { option value=(value) selected[since == Some(value)] { (title) } }
                    @if let Some(other) = since.filter(|it| PERIODS.iter().all(|(value, _)| value != it)) {
                        option value=(other) selected { "Last " (other) }
                    }
                }
            }
            div.actions {
                button { "Filter" }
                @if is_filtered { a href=(viewer.site.link(CALLS.path)) { "Clear" } }
            }
        }
    }
}

fn call_table(
    viewer: &Viewer,
    query: &PageQuery,
    calls: &[ShownCall],
    users: &HashMap<Key, LoggedName>,
) -> Markup {
    let narrowed = |name: &str, value: &str| query.changed(&[(name, value), ("before", "")]);
    html! {
        table.calls {
            thead { tr {
                th scope="col" { "Time" }
                @if viewer.is_admin { th scope="col" { "User" } }
                th scope="col" { "Tool" }
                th scope="col" { "Outcome" }
                th.number scope="col" { "Duration" }
            } }
            tbody { @for call in calls { tr {
                td { a href=(call.link(viewer)) { (clock_time(call.at / 1000)) } }
                @if viewer.is_admin {
                    td data-label="User" { div {
                        @match users.get(&call.user) {
                            Some(user) => a.plain href=(narrowed("user", &user.label)) title="Only this user's calls" { (foreign_text(&user.label)) },
                            None => span.quiet { "Not signed in" },
                        }
                        @if call.line.has("team") { p.quiet.small { (foreign_text(&call.text("team"))) } }
                    } }
                }
                td data-label="Tool" { div {
                    @let name = html! { code { (foreign_text(&one_line(&call.subject(), MAX_WHY_LEN))) } };
                    @if call.text("tool").is_empty() { (name) } @else {
                        a.plain href=(narrowed("tool", &call.text("tool"))) title="Only this tool's calls" { (name) }
                    }
                    @if call.line.has("parent") { " " span.tag { "inner" } }
                } }
                td data-label="Outcome" { div {
                    a.plain href=(call.link(viewer)) { (call.outcome_tag()) } (call.finding_tags())
                    @let why = call.why();
                    @if !why.is_empty() { p.quiet.small.why { (foreign_text(&one_line(&why, MAX_WHY_LEN))) } }
                } }
                td.number data-label="Duration" { div { (call.duration()) @if call.line.has("waited_ms") { p.quiet.small { "with waiting" } } } }
            } } }
        }
    }
}
