//! The requests that a viewer may decide, their own, and for an admin all.

use http::StatusCode;
use maud::{Markup, html};

use crate::approvals::{self, Judge, RequestScope, Status, StoredRequest};
use crate::doors::console::data_table::{Column, DataTable};
use crate::doors::console::error::{ConsoleResult, Diverted, OrUnavailable};
use crate::doors::console::frame::{APPROVALS, tabs};
use crate::doors::console::query::PageQuery;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::widgets::{empty_state, foreign_text, moment};
use crate::net::offload;

/// A request, with the name of whoever made it.
pub struct ListedRequest {
    pub stored: StoredRequest,
    pub asker: String,
}

impl ListedRequest {
    fn new(stored: StoredRequest) -> ListedRequest {
        ListedRequest { asker: stored.request.asker().label(), stored }
    }

    pub fn link(&self, viewer: &Viewer) -> String {
        viewer.site.link(&approvals::page_path(&self.stored.id))
    }
}

pub async fn listed(viewer: &Viewer, scope: RequestScope<'_>) -> Result<Vec<ListedRequest>, Diverted> {
    // Thousands of rows may be unsealed and judged.
    offload::leave_worker().await;
    let requests = approvals::list(&viewer.accounts.store, scope).await.or_unavailable(&viewer.site)?;
    Ok(requests.into_iter().map(ListedRequest::new).collect())
}

/// The pending requests that still need this viewer.
pub async fn to_decide(viewer: &Viewer) -> Result<Vec<ListedRequest>, Diverted> {
    let runtime = &viewer.site.snapshot.runtime;
    let mut waiting = Vec::new();
    for listed in listed(viewer, RequestScope::Open).await? {
        let stored = &listed.stored;
        if stored.status != Status::Pending || stored.was_approved_by(&viewer.caller) {
            continue;
        }
        let may_decide = match Judge::foresee(runtime, stored, &viewer.caller) {
            Some(may_decide) => may_decide,
            None => approvals::load_arguments(&viewer.accounts.store, &stored.id)
                .await
                .or_unavailable(&viewer.site)?
                .is_some_and(|arguments| {
                    Judge::of_stored(runtime, stored, &arguments).may_decide(&viewer.caller)
                }),
        };
        if may_decide {
            waiting.push(listed);
        }
    }
    Ok(waiting)
}

pub async fn show(viewer: Viewer, query: PageQuery) -> ConsoleResult {
    let waiting = to_decide(&viewer).await?;
    let own = listed(&viewer, RequestScope::Of(&viewer.account_holder().id)).await?;
    let counts = [waiting.len(), own.iter().filter(|listed| listed.stored.status.is_open()).count(), 0];
    let shown = match query.get("show") {
        Some("all") if viewer.is_admin => "all",
        Some("own") => "own",
        None if waiting.is_empty() && !own.is_empty() => "own",
        None if waiting.is_empty() && viewer.is_admin => "all",
        _ => "decide",
    };
    let (mut requests, none) = match shown {
        "all" => (
            listed(&viewer, RequestScope::All).await?,
            ("There are no requests", "One shows here when a call meets an approve rule."),
        ),
        "own" => (own, ("You have no requests", "One shows here when a call of yours needs approval.")),
        _ => (
            waiting,
            ("Nothing waits for you", "A request shows here when you are among those who may decide it."),
        ),
    };
    let words = query.search();
    requests.retain(|ListedRequest { stored, asker }| {
        words.are_all_in(&[asker, &stored.request.tool.name, stored.status.name()])
    });

    let tab = |((name, title), count): ((&str, &str), usize)| {
        let title = html! { (title) @if count > 0 { " " span.count { (count) } } };
        (title, APPROVALS.link(&viewer, &[("show", name)]), name == shown)
    };
    let lists = [("decide", "To decide"), ("own", "Your requests"), ("all", "All")].into_iter().zip(counts);
    let content = html! {
        section.panel {
            div.toolbar {
                (tabs("Requests", lists.take(if viewer.is_admin { 3 } else { 2 }).map(tab)))
                form.search role="search" action=(viewer.site.link(APPROVALS.path)) {
                    input type="hidden" name="show" value=(shown);
                    (query.search_field("Tool, person or status"))
                    button { "Filter" }
                }
            }
            @if !requests.is_empty() {
                (request_table(&viewer, &query, &mut requests))
            } @else if !words.is_empty() {
                (empty_state("Nothing matches", html! { "Try fewer letters." }))
            } @else if viewer.site.settings().has_approve_rule() {
                (empty_state(none.0, html! { (none.1) }))
            } @else {
                (empty_state("No call needs approval", html! { "An operator can add an " code { "approve" } " rule to " code { "policy" } "." }))
            }
        }
    };
    Ok(APPROVALS.show(&viewer, StatusCode::OK, content))
}

fn request_table(viewer: &Viewer, query: &PageQuery, requests: &mut [ListedRequest]) -> Markup {
    let columns: Vec<Column<ListedRequest>> = vec![
        Column::Text("Tool", |listed| &listed.stored.request.tool.name),
        Column::Text("Asked by", |listed| &listed.asker),
        Column::Text("Status", |listed| listed.stored.status.name()),
        Column::Time("Asked", |listed| listed.stored.created_at),
        Column::Time("Expires", |listed| listed.stored.open_until),
    ];
    DataTable::new(query, "", columns).show(requests, |listed| {
        let stored = &listed.stored;
        html! {
            td { a href=(listed.link(viewer)) { code { (foreign_text(&stored.request.tool.name)) } } }
            td data-label="Asked by" { (foreign_text(&listed.asker)) }
            td data-label="Status" { span { (status_tag(stored.status)) } }
            td data-label="Asked" { (moment(stored.created_at)) }
            td data-label="Expires" { @if stored.status.is_open() { (moment(stored.open_until)) } @else { span.quiet { "–" } } }
        }
    })
}

pub fn status_tag(status: Status) -> Markup {
    let tone = match status {
        Status::Pending => "warn",
        Status::Approved | Status::Used => "good",
        Status::Rejected => "bad",
        Status::Withdrawn | Status::Replaced | Status::Expired => "",
    };
    html! { span.tag.(tone) { (status.name()) } }
}
