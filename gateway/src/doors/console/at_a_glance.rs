//! The top of the overview: what waits for the viewer, and for an admin how the gateway is doing.

use maud::{Markup, html};

use super::accounts::connectable;
use super::approvals::list::{ListedRequest, listed, status_tag, to_decide};
use super::calls::log_is_off;
use super::charts::{calls_legend, tile};
use super::error::{Diverted, OrUnavailable};
use super::frame::{APPROVALS, UPSTREAMS, USAGE, panel, panel_with_actions};
use super::numbers::count_of;
use super::upstreams::down_count;
use super::usage::{UsagePeriod, all_calls};
use super::viewer::Viewer;
use crate::approvals::RequestScope;
use crate::doors::pages::widgets::{foreign_text, moment};

/// How many requests of each kind are named.
const MAX_REQUESTS: usize = 3;

pub async fn traffic(viewer: &Viewer) -> Result<Markup, Diverted> {
    if viewer.site.settings().call_log_retention().is_none() {
        return Ok(log_is_off());
    }
    let series =
        UsagePeriod::DAY.series(&viewer.accounts.store, all_calls()).await.or_unavailable(&viewer.site)?;
    let (down, total) = down_count(&viewer.site.snapshot);
    let actions =
        html! { (calls_legend()) a.button.compact href=(viewer.site.link(USAGE.path)) { "See usage" } };
    Ok(html! {
        dl.tiles { (series.tiles()) (tile("Targets down", &down.to_string(), &format!("of {total}"))) }
        (panel_with_actions("The last 24 hours", "Everyone's tool calls, by the hour. Times are UTC.", actions, series.calls_chart()))
    })
}

/// Empty if nothing waits.
pub async fn waiting_panel(viewer: &Viewer) -> Result<Markup, Diverted> {
    let site = &viewer.site;
    let mut items =
        if site.settings().has_approve_rule() { request_items(viewer).await? } else { Vec::new() };
    for connections in connectable(viewer) {
        let record = connections.record_of(&viewer.account_holder()).await.or_unavailable(site)?;
        if !record.is_some_and(|record| connections.is_complete(&record)) {
            let text =
                html! { "Connect your " strong { (connections.config.name) } " account, to use its tools." };
            items.push(item(text, "Connect", &site.link(&connections.page_path())));
        }
    }
    if viewer.is_admin {
        let down = down_count(&site.snapshot).0.try_into().unwrap_or(0);
        if down > 0 {
            items.push(item(
                html! { span.tag.bad { "down" } " " (count_of(down, "upstream target")) },
                "See which",
                &site.link(UPSTREAMS.path),
            ));
        }
        if !site.snapshot.config().refused.is_empty() {
            items.push(item(
                html! { "A team's file or Service has an error." },
                "See which",
                &site.link(UPSTREAMS.path),
            ));
        }
        if site.doors.admin.last_reload.load().as_ref().is_some_and(|reload| !reload.ok) {
            items.push(item(
                html! { "The last change to the config was refused." },
                "See why",
                &site.link(UPSTREAMS.path),
            ));
        }
    }
    Ok(
        html! { @if !items.is_empty() { (panel("Waiting for you", "", html! { ul.to-do { @for item in items { (item) } } })) } },
    )
}

async fn request_items(viewer: &Viewer) -> Result<Vec<Markup>, Diverted> {
    let waiting = to_decide(viewer).await?;
    let mut own = listed(viewer, RequestScope::Of(&viewer.account_holder().id)).await?;
    own.retain(|it| {
        it.stored.status.is_open() && waiting.iter().all(|other| other.stored.id != it.stored.id)
    });
    let tool = |listed: &ListedRequest| html! { code { (foreign_text(&listed.stored.request.tool.name)) } };
    let mut items = Vec::new();
    for listed in waiting.iter().take(MAX_REQUESTS) {
        let text = html! { strong { (foreign_text(&listed.asker)) } " asks to call " (tool(listed)) " " span.quiet { (moment(listed.stored.created_at)) } };
        items.push(item(text, "Review", &listed.link(viewer)));
    }
    for listed in own.iter().take(MAX_REQUESTS) {
        items.push(item(
            html! { "Your call of " (tool(listed)) " is " (status_tag(listed.stored.status)) },
            "Open",
            &listed.link(viewer),
        ));
    }
    let more = (waiting.len() + own.len() - items.len()).try_into().unwrap_or(0);
    if more > 0 {
        items.push(item(
            html! { (count_of(more, "more request")) },
            "See all",
            &viewer.site.link(APPROVALS.path),
        ));
    }
    Ok(items)
}

fn item(text: Markup, action: &str, address: &str) -> Markup {
    html! { li { p { (text) } a.button.compact href=(address) { (action) } } }
}
