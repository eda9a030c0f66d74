//! The list of tools.

use std::collections::BTreeSet;

use http::StatusCode;
use maud::{Markup, html};

use super::links::tool_link;
use super::perspective::Perspective;
use super::reasons::{access_of, effect_tag};
use super::withheld::withheld_panel;
use crate::catalog::Executor;
use crate::doors::console::data_table::{Column, DataTable};
use crate::doors::console::error::ConsoleResult;
use crate::doors::console::frame::{TOOLS, panel_with_actions, with_query};
use crate::doors::console::known_users::{USER_LIST, user_suggestions};
use crate::doors::console::numbers::count_of;
use crate::doors::console::query::PageQuery;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::widgets::{empty_state, foreign_text};
use crate::manual::ToolDoc;
use crate::net::offload;
use crate::snapshot::{CatalogRow, CatalogView};
use crate::wire::json::Object;
use crate::wire::revision::ListKind;

struct ListedTool<'a> {
    row: &'a CatalogRow,
    access: (&'static str, &'static str),
}

pub async fn show(viewer: Viewer, query: PageQuery) -> ConsoleResult {
    let perspective = Perspective::of(&viewer, &query).await?;
    let mut context = perspective.dry_run(&viewer, Object::new());
    context.wait_until_settled().await;
    let view = perspective.view(&context).await;
    offload::leave_worker().await;
    // An admin also learns what is hidden, from them or from the user whom they ask about.
    let shows_hidden = viewer.is_admin;
    let is_listed = |row: &&CatalogRow| {
        !row.subject().is_built_in() && row.entry.is_for_model() && (shows_hidden || view.sees(row))
    };
    let rows: Vec<_> = view.all_rows(ListKind::Tools).filter(is_listed).collect();
    let upstreams: BTreeSet<&str> = rows.iter().map(|row| &*row.subject().upstream).collect();

    let words = query.search();
    let matches = |row: &&&CatalogRow| {
        query.get("upstream").is_none_or(|name| name == &*row.subject().upstream)
            && (words.is_empty() || {
                let doc = ToolDoc::of(&row.entry, Some(view.caller));
                words.are_all_in(&[
                    &doc.name,
                    &doc.title(),
                    &doc.description(),
                    &doc.category,
                    &doc.summary(),
                ])
            })
    };
    let mut tools: Vec<_> =
        rows.iter().filter(matches).map(|row| ListedTool { row, access: access_of(&view, row) }).collect();
    tools.sort_by_cached_key(|tool| (!view.sees(tool.row), !words.are_all_in(&[&tool.row.subject().name])));

    let list = html! {
        form.toolbar.search role="search" aria-label="Find a tool" action=(viewer.site.link(TOOLS.path)) {
            (query.hidden_fields(&["as"]))
            (query.search_field("Search names and descriptions"))
            select name="upstream" aria-label="Upstream" {
                option value="" { "All upstreams" }
                @for name in upstreams { option value=(name) selected[query.get("upstream") == Some(name)] { (name) } }
            }
            button { "Search" }
        }
        @if !tools.is_empty() {
            (tool_table(&viewer, &query, &perspective, &view, &mut tools))
        } @else if !rows.is_empty() {
            (empty_state("No tool matches", html! { "Try fewer words, or all upstreams." }))
        } @else if viewer.site.settings().upstreams.is_empty() {
            (empty_state("There are no tools yet", html! { "An operator can add a server under " code { "upstreams" } "." }))
        } @else {
            (empty_state("No tool is open to you", html! { "Ask the gateway's operator for access." }))
        }
    };
    let view_as = html! {
        @if viewer.is_admin {
            form.search.small-form aria-label="See another user's tools" action=(viewer.site.link(TOOLS.path)) {
                @let current = perspective.other_user.as_ref().map(|_| perspective.caller.label());
                input name="as" value=[current] list=(USER_LIST) autocomplete="off" aria-label="A user's email or sub" placeholder="Email or sub";
                button.compact { "View as user" }
                (user_suggestions(&viewer).await?)
            }
        }
    };
    let content = html! {
        (perspective.banner(&viewer))
        @if viewer.is_admin && perspective.other_user.is_none() { (withheld_panel(&context.snapshot)) }
        (panel_with_actions(&count_of(tools.len().try_into().unwrap_or(0), "tool"), "", view_as, list))
    };
    Ok(TOOLS.show(&viewer, StatusCode::OK, content))
}

fn tool_table(
    viewer: &Viewer,
    query: &PageQuery,
    perspective: &Perspective,
    view: &CatalogView<'_>,
    tools: &mut [ListedTool<'_>],
) -> Markup {
    let columns: Vec<Column<ListedTool<'_>>> = vec![
        Column::Text("Tool", |tool| &tool.row.subject().name),
        Column::Text("Upstream", |tool| &tool.row.subject().upstream),
        Column::Unsorted("Effect"),
        Column::Text("Access", |tool| tool.access.0),
    ];
    DataTable::new(query, "", columns).show(tools, |tool| {
        let doc = ToolDoc::of(&tool.row.entry, Some(view.caller));
        let link = match tool.row.executor {
            Executor::Connect(_) if perspective.other_user.is_none() => viewer.site.link(&format!("/console/connections/{}", doc.upstream)),
            _ => with_query(tool_link(viewer, &doc.name), &[perspective.parameter()]),
        };
        html! {
            td { a href=(link) { code { (foreign_text(&doc.name)) } } p.quiet.small { (foreign_text(&doc.summary())) } }
            td data-label="Upstream" { (doc.upstream) }
            td data-label="Effect" { span { (effect_tag(tool.row)) } }
            td data-label="Access" { span { span.tag.(tool.access.1) { (tool.access.0) } } }
        }
    })
}
