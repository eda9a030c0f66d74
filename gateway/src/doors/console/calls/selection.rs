//! Which calls a query asks for, within the viewer's rights.

use std::time::Duration;

use maud::{Markup, html};

use crate::call_log::{CallFilter, FilterTerms};
use crate::doors::console::error::{Diverted, OrUnavailable};
use crate::doors::console::query::PageQuery;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::widgets::empty_state;

/// The values of `since`, with their titles.
pub const PERIODS: [(&str, &str); 4] =
    [("1h", "Last hour"), ("24h", "Last 24 hours"), ("7d", "Last 7 days"), ("30d", "Last 30 days")];
pub const FILTER_NAMES: [&str; 6] = ["user", "tool", "team", "upstream", "outcome", "since"];

pub async fn filter_of(viewer: &Viewer, query: &PageQuery, keep: Duration) -> Result<CallFilter, Diverted> {
    let terms = FilterTerms {
        user: query.get("user"),
        tool: query.get("tool"),
        team: query.get("team"),
        upstream: query.get("upstream"),
        outcome: query.get("outcome"),
        within: query.get("since").and_then(|text| humantime::parse_duration(text).ok()),
    };
    CallFilter::new(&viewer.accounts.store, terms, viewer.only_visible_user(), keep)
        .await
        .or_unavailable(&viewer.site)
}

pub fn log_is_off() -> Markup {
    let advice =
        html! { "An operator can turn it on by adding " code { "keep: 30d" } " under " code { "audit" } "." };
    html! { section.panel { (empty_state("The call log is off", advice)) } }
}
