//! `/console/upstreams`: each target's health, and the state of the config's files.

use std::path::Path;

use http::StatusCode;
use maud::{Markup, html};

use super::charts::tile;
use super::data_table::{Column, DataTable};
use super::error::ConsoleResult;
use super::frame::{CALLS, TOOLS, UPSTREAMS, panel, table};
use super::numbers::duration;
use super::query::PageQuery;
use super::viewer::Viewer;
use crate::doors::pages::widgets::{empty_state, foreign_text, moment, text_block};
use crate::routing::{HealthState, Route, Target};
use crate::snapshot::Snapshot;
use crate::telemetry::{millis, secrets};
use crate::wire::revision::ListKind;

struct TargetRow<'a> {
    route: &'a Route,
    target: &'a Target,
    tool_count: usize,
}

impl TargetRow<'_> {
    fn latency_us(&self) -> i64 {
        self.target.health.latency().map_or(0, |latency| latency.as_micros().try_into().unwrap_or(i64::MAX))
    }
}

/// How many targets are down, and how many there are.
pub fn down_count(snapshot: &Snapshot) -> (usize, usize) {
    let targets = || snapshot.routes().targets();
    (targets().filter(|target| target.health.state() == HealthState::Down).count(), targets().count())
}

pub async fn show(viewer: Viewer, query: PageQuery) -> ConsoleResult {
    viewer.require_admin()?;
    let snapshot = &viewer.site.snapshot;
    let words = query.search();
    let mut rows = Vec::new();
    for (id, route) in snapshot.routes().iter().enumerate() {
        let tool_count = snapshot.upstream_catalog(id).map_or(0, |catalog| catalog.of(ListKind::Tools).len());
        rows.extend(route.targets.iter().map(|target| TargetRow { route, target, tool_count }));
    }
    rows.retain(|row| {
        words.are_all_in(&[&row.route.config.name, &row.target.label, row.target.health.state_name()])
    });
    rows.sort_by_key(|row| row.target.health.state() != HealthState::Down);
    let columns: Vec<Column<TargetRow<'_>>> = vec![
        Column::Text("Upstream", |row| &row.route.config.name),
        Column::Text("State", |row| row.target.health.state_name()),
        Column::Unsorted("Last error"),
        Column::Number("Tools", |row| row.tool_count.try_into().unwrap_or(0)),
        Column::Number("Latency", |row| row.latency_us()),
    ];
    let targets = html! {
        div.toolbar {
            form.search role="search" action=(viewer.site.link(UPSTREAMS.path)) { (query.search_field("Name, address or state")) button { "Filter" } }
        }
        @if !rows.is_empty() {
            (DataTable::new(&query, "", columns).show(&mut rows, |row| target_cells(&viewer, row)))
        } @else if words.is_empty() {
            (empty_state("There are no upstreams", html! { "Add one under " code { "upstreams" } " in the config. It needs no restart." }))
        } @else {
            (empty_state("Nothing matches", html! { "Try fewer letters." }))
        }
    };
    let content = html! {
        dl.tiles { (tiles(&viewer)) }
        (panel("Targets", "An upstream has a target for each of its addresses. Those that are down come first.", targets))
        (config_panel(&viewer))
    };
    Ok(UPSTREAMS.show(&viewer, StatusCode::OK, content))
}

fn tiles(viewer: &Viewer) -> Markup {
    let gateway = viewer.site.doors.gateway();
    let (down, total) = down_count(&viewer.site.snapshot);
    let up_or_down = |is_up| if is_up { "Up" } else { "Down" };
    html! {
        (tile("Targets down", &down.to_string(), &format!("of {total}")))
        (tile("Calls in flight", &gateway.capacity.in_flight.get().to_string(), ""))
        (tile("Store", up_or_down(viewer.accounts.store.last_error.load().is_none()), ""))
        @if let Some(is_up) = gateway.cluster.redis_is_up() { (tile("Redis", up_or_down(is_up), "")) }
    }
}

fn target_cells(viewer: &Viewer, row: &TargetRow<'_>) -> Markup {
    let (config, health) = (&row.route.config, &row.target.health);
    let tone = match health.state() {
        HealthState::Up if health.credential.is_refused() => "warn",
        HealthState::Up => "good",
        HealthState::Down => "bad",
        HealthState::Starting => "",
    };
    let last_error = health.last_error.lock().clone();
    html! {
        td {
            a href=(TOOLS.link(viewer, &[("upstream", &config.name)])) { strong { (config.name) } }
            p.quiet.small { code { (row.target.label) } }
            @if let Some((upstream, ..)) = config.fallback.as_ref().map(|fallback| fallback.parts()) {
                p.quiet.small { "Falls back to " (upstream) }
            }
        }
        td data-label="State" { span { span.tag.(tone) { (health.state_name()) } } }
        td data-label="Last error" { div {
            @match last_error {
                Some((time, message)) => {
                    p.small.why { (foreign_text(&secrets::mask(&message))) }
                    p.quiet.small {
                        (moment(millis(time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default()))) " · "
                        a href=(CALLS.link(viewer, &[("upstream", &config.name), ("outcome", "error")])) { "Failed calls" }
                    }
                },
                None => span.quiet { "None" },
            }
        } }
        td.number data-label="Tools" { (row.tool_count) }
        td.number data-label="Latency" { @if row.latency_us() == 0 { span.quiet { "–" } } @else { (duration(row.latency_us() as f64 / 1000.0)) } }
    }
}

fn config_panel(viewer: &Viewer) -> Markup {
    let runtime = &viewer.site.snapshot.runtime;
    let reload = viewer.site.doors.admin.last_reload.load_full();
    let reload = reload.as_deref();
    let mut paths = runtime.config.files.paths();
    // A new file with an error is in no config yet.
    let faulty = reload.map_or(&[][..], |reload| &reload.faulty_files);
    let refused = &runtime.config.refused;
    paths.extend(faulty.iter().chain(refused.iter().map(|it| &it.source)).map(|path| path.to_path_buf()));
    let file_state = |path: &Path| {
        let refusal = refused.iter().find(|refused| *refused.source == *path);
        html! {
            @match refusal {
                Some(refusal) if refusal.keeps_last_good => span.tag.bad { "has an error: last good version in force" },
                Some(_) => span.tag.bad { "has an error: skipped" },
                None if faulty.iter().any(|faulty| **faulty == *path) => span.tag.bad { "has an error" },
                None => span.tag.good { "in force" },
            }
        }
    };
    let rows = html! {
        @for path in &paths { tr { td { code { (path.display()) } } td data-label="State" { span { (file_state(path)) } } } }
    };
    let warnings: Vec<_> = runtime.warnings().map(|(_, warning)| secrets::mask(warning)).take(50).collect();
    let content = html! {
        @if let Some(error) = reload.and_then(|reload| reload.error.as_ref()) {
            div.body.stack {
                p.callout.bad role="alert" { "The last change was refused, so the config from before it is still in force."
                    @if runtime.config.has_revocations { " Its removed keys and issuers and its new deny rules apply all the same." }
                }
                (text_block(&secrets::mask(error)))
            }
        }
        @if !refused.is_empty() {
            div.body.stack {
                p.callout.bad role="alert" { "These delegated files or Services have errors. All else applies." }
                (text_block(&secrets::mask(&refused.iter().take(50).map(|it| it.error.all_lines()).collect::<Vec<_>>().join("\n"))))
            }
        }
        @if let Some(reload) = reload.filter(|reload| !reload.needs_restart.is_empty()) {
            div.body { p.callout.warn { "These changes wait for a restart: " code { (reload.needs_restart.join(", ")) } } }
        }
        @if paths.is_empty() {
            (empty_state("This gateway has no config file", html! { "Start it with " code { "trunkline serve" } " to use one." }))
        } @else {
            (table(&["File", "State"], rows))
        }
        @if !warnings.is_empty() {
            details { summary { "Warnings" } div { (text_block(&warnings.join("\n"))) } }
        }
    };
    let summary = match reload {
        Some(reload) => format!("Last reloaded at {}. The console edits none of them.", reload.time),
        None => "Unchanged since the start. The console edits none of them.".into(),
    };
    panel("Config files", &summary, content)
}
