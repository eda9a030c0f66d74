//! The usage page, and its table as a file.

use http::StatusCode;
use maud::{Markup, html};

use super::report::{UsageLine, UsagePeriod, UsageQuery, UsageTable, unnamed};
use crate::call_log::{Dimension, Key, names};
use crate::doors::console::calls::log_is_off;
use crate::doors::console::charts::{calls_legend, share_bar};
use crate::doors::console::csv_export;
use crate::doors::console::data_table::{Column, DataTable};
use crate::doors::console::error::{ConsoleResult, Diverted, OrUnavailable};
use crate::doors::console::frame::{CALLS, Heading, USAGE, panel, panel_with_actions, tabs};
use crate::doors::console::numbers::{count, duration, percent};
use crate::doors::console::query::PageQuery;
use crate::doors::console::tools::tool_link;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::redirect;
use crate::doors::pages::widgets::{empty_state, foreign_text};
use crate::net::offload;

pub async fn show(viewer: Viewer, query: PageQuery) -> ConsoleResult {
    let Some(keep) = viewer.site.settings().call_log_retention() else {
        return Ok(USAGE.show(&viewer, StatusCode::OK, log_is_off()));
    };
    offload::leave_worker().await;
    let (site, store) = (&viewer.site, &viewer.accounts.store);
    let usage = UsageQuery::new(&viewer, &query, keep);
    let (series, breakdown) = tokio::join!(usage.series(store), breakdown(&viewer, &query, &usage));
    let series = series.or_unavailable(site)?;
    let period_tab = |period: &UsagePeriod| {
        (
            html! { (period.title) },
            query.changed(&[("since", period.name), ("page", "")]),
            *period == usage.period,
        )
    };
    let content = html! {
        (tabs("Period", UsagePeriod::within(keep).iter().map(period_tab)))
        dl.tiles { (series.tiles()) }
        div.columns {
            (panel_with_actions("Calls", "Times are UTC.", calls_legend(), series.calls_chart()))
            (panel("Mean latency", "Without the time spent waiting for people.", series.latency_chart()))
        }
        (breakdown?)
    };
    let Some((dimension, key)) = usage.focus.filter(|_| viewer.is_admin) else {
        return Ok(USAGE.show(&viewer, StatusCode::OK, content));
    };
    let label =
        names::of_keys(store, vec![key]).await.or_unavailable(site)?.remove(&key).map(|name| name.label);
    let given = query.get(dimension.name()).filter(|text| Key::parse(text).is_none());
    let name = label.as_deref().or(given);
    let heading = Heading {
        title: name.unwrap_or(unnamed(dimension)),
        summary: html! { "The calls of one " (dimension.name()) "." },
        actions: html! {
            @if let Some(name) = name {
                a.button href=(CALLS.link(&viewer, &[(dimension.name(), name), ("since", usage.period.name)])) { "See the calls" }
            }
        },
    };
    Ok(USAGE.show_item(&viewer, StatusCode::OK, &heading, content))
}

fn columns(usage: &UsageQuery) -> Vec<Column<UsageLine>> {
    let title = match usage.dimension() {
        Dimension::Team => "Team",
        Dimension::User => "User",
        Dimension::Upstream => "Upstream",
        Dimension::Tool => "Tool",
    };
    let mut columns: Vec<Column<UsageLine>> = vec![Column::Text(title, |line| &line.name)];
    match usage.table {
        UsageTable::UnusedTools => {
            columns.push(Column::Text("Upstream", |line| &line.group_name));
            return columns;
        }
        UsageTable::TeamsAndTools => columns.insert(0, Column::Text("Team", |line| &line.group_name)),
        UsageTable::By(_) => {}
    }
    columns.extend([
        Column::<UsageLine>::Number("Calls", |line| line.totals.calls),
        Column::Number("Errors", |line| line.totals.errors),
        Column::Number("Mean", |line| line.totals.total_us / line.totals.calls.max(1)),
        Column::Number("Slowest", |line| line.totals.max_us),
    ]);
    columns
}

/// The lines that match the search, in the table's order. Unless `names_all`, only the page's own may have names.
async fn sorted_lines(
    viewer: &Viewer,
    query: &PageQuery,
    usage: &UsageQuery,
    table: &DataTable<'_, UsageLine>,
    names_all: bool,
) -> Result<Vec<UsageLine>, Diverted> {
    let (site, store) = (&viewer.site, &viewer.accounts.store);
    let mut lines = usage.lines(store, &site.snapshot).await.or_unavailable(site)?;
    let words = query.search();
    if names_all || !words.is_empty() || table.is_sorted_by_text() {
        usage.add_names(store, &mut lines).await.or_unavailable(site)?;
        lines.retain(|line| words.are_all_in(&[&line.name, &line.group_name]));
        table.sort(&mut lines);
    } else {
        table.sort(&mut lines);
        let shown = table.page_range(lines.len());
        usage.add_names(store, &mut lines[shown]).await.or_unavailable(site)?;
    }
    Ok(lines)
}

async fn breakdown(viewer: &Viewer, query: &PageQuery, usage: &UsageQuery) -> Result<Markup, Diverted> {
    let table = DataTable::new(query, "", columns(usage));
    let lines = sorted_lines(viewer, query, usage, &table, false).await?;
    let most_calls = lines.iter().map(|line| line.totals.calls).max().unwrap_or(0);
    let has_teams = viewer.site.settings().audit.as_ref().is_some_and(|audit| audit.team.is_some());
    let table_tab = |(table, name, title): (UsageTable, &str, &str)| {
        let link = query.changed(&[("by", name), ("sort", ""), ("page", ""), ("q", "")]);
        (html! { (title) }, link, table == usage.table)
    };
    let content = html! {
        div.toolbar {
            @if usage.focus.is_none() { (tabs("Group by", UsageTable::ALL.map(table_tab))) }
            form.search role="search" action=(viewer.site.link(USAGE.path)) {
                (query.hidden_fields(&["since", "by", "sort", "team", "user", "upstream", "tool"]))
                (query.search_field("Filter by name"))
                button { "Filter" }
            }
        }
        @if !has_teams && matches!(usage.table, UsageTable::By(Dimension::Team) | UsageTable::TeamsAndTools) {
            p.body.quiet.small { "Nobody has a team yet. Name the claim that holds it, as in " code { "team: caller.department" } " under " code { "audit" } "." }
        }
        @if !lines.is_empty() {
            (table.show_sorted(&lines, |line| cells(viewer, usage, line, most_calls)))
        } @else if !query.search().is_empty() {
            (empty_state("Nothing matches", html! { "Try fewer letters." }))
        } @else if usage.table == UsageTable::UnusedTools {
            (empty_state("Every tool was used", html! { "Choose a shorter period to see those that are used least." }))
        } @else {
            (empty_state("No calls in this period", html! { "Choose a longer one. A new call is counted within ten seconds." }))
        }
    };
    let (title, summary) = match (usage.focus, usage.table) {
        (Some(_), UsageTable::By(Dimension::Team)) => ("By team", ""),
        (Some(_), _) if viewer.is_admin => ("By tool", ""),
        (Some(_), _) => ("Your tools", "Choose one to see its calls."),
        (None, UsageTable::UnusedTools) => {
            ("Who uses what", "The tools that nobody has called in this period.")
        }
        (None, _) => ("Who uses what", "Choose a name to see only its calls."),
    };
    let download = html! {
        @if viewer.is_admin {
            a.button.compact href={ (viewer.site.link("/console/usage.csv")) (query.changed(&[("page", "")])) } { "Download CSV" }
        }
    };
    Ok(panel_with_actions(title, summary, download, content))
}

fn cells(viewer: &Viewer, usage: &UsageQuery, line: &UsageLine, most_calls: i64) -> Markup {
    let since = ("since", usage.period.name);
    let name = |dimension: Dimension, key: Key, name: &str| {
        let link = match (usage.table, viewer.is_admin) {
            (UsageTable::UnusedTools, _) if dimension == Dimension::Tool => tool_link(viewer, name),
            (_, true) => USAGE.link(viewer, &[(dimension.name(), &key.to_string()), since]),
            (_, false) => CALLS.link(viewer, &[(dimension.name(), name), since]),
        };
        html! {
            @if key == Key::NONE { span.quiet { (name) } }
            @else if dimension == Dimension::Tool { a href=(link) { code { (foreign_text(name)) } } }
            @else { a href=(link) { (foreign_text(name)) } }
        }
    };
    let (own_name, totals) = (name(usage.dimension(), line.key, &line.name), line.totals);
    html! {
        @match usage.table {
            UsageTable::By(_) => td { (own_name) },
            UsageTable::TeamsAndTools => { td { (name(Dimension::Team, line.group_key, &line.group_name)) } td data-label="Tool" { (own_name) } },
            UsageTable::UnusedTools => { td { (own_name) } td data-label="Upstream" { (line.group_name) } },
        }
        @if usage.table != UsageTable::UnusedTools {
            td.number data-label="Calls" { span.with-share { (count(totals.calls)) (share_bar(totals.calls, most_calls)) } }
            td.number data-label="Errors" { span {
                (count(totals.errors))
                @if totals.errors > 0 { " " span.tag.bad { (percent(totals.errors, totals.calls)) } }
            } }
            td.number data-label="Mean" { (duration(totals.mean_ms())) }
            td.number data-label="Slowest" { (duration(totals.max_ms())) }
        }
    }
}

pub async fn download(viewer: Viewer, query: PageQuery) -> ConsoleResult {
    viewer.require_admin()?;
    let Some(keep) = viewer.site.settings().call_log_retention() else {
        return Ok(redirect(&viewer.site.link(USAGE.path)));
    };
    offload::leave_worker().await;
    let usage = UsageQuery::new(&viewer, &query, keep);
    let lines =
        sorted_lines(&viewer, &query, &usage, &DataTable::new(&query, "", columns(&usage)), true).await?;
    let mut heading = match usage.table {
        UsageTable::By(dimension) => vec![dimension.name()],
        UsageTable::TeamsAndTools => vec!["team", "tool"],
        UsageTable::UnusedTools => vec!["upstream", "tool"],
    };
    heading.extend(["calls", "errors", "mean_ms", "max_ms"]);
    let cells = |UsageLine { name, group_name, totals, .. }: UsageLine| {
        let group = (!matches!(usage.table, UsageTable::By(_))).then_some(group_name);
        let figures = [
            totals.calls.to_string(),
            totals.errors.to_string(),
            totals.mean_ms().to_string(),
            totals.max_ms().to_string(),
        ];
        group.into_iter().chain([name]).chain(figures).collect()
    };
    let file = [csv_export::heading(&heading), csv_export::rows(lines.into_iter().map(cells))].concat();
    Ok(csv_export::download("usage.csv", file.into()))
}
