//! The tools, prompts and instructions that differ from their pins, each with the difference.

use std::time::Duration;

use maud::{Markup, html};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::catalog::WithheldDefinition;
use crate::config::PinKind;
use crate::doors::console::frame::panel;
use crate::doors::pages::widgets::foreign_text;
use crate::routing::Route;
use crate::snapshot::Snapshot;
use crate::telemetry::escape_invisible;

const MAX_SHOWN: usize = 50;
const MAX_LINES: usize = 400;
const CONTEXT_LINES: usize = 3;
/// After this, the difference is less exact.
const DIFF_TIME: Duration = Duration::from_millis(50);

/// Empty if nothing is withheld.
pub fn withheld_panel(snapshot: &Snapshot) -> Markup {
    let catalogs = snapshot
        .routes()
        .iter()
        .enumerate()
        .filter_map(|(id, route)| Some((route, snapshot.upstream_catalog(id)?)));
    let tools: Vec<_> = catalogs
        .flat_map(|(route, catalog)| catalog.withheld.iter().map(move |tool| (route, tool)))
        .collect();
    if tools.is_empty() {
        return html! {};
    }
    let content = html! {
        @for (route, tool) in tools.iter().take(MAX_SHOWN) { (difference(snapshot, route, tool)) }
        @if tools.len() > MAX_SHOWN { p.body.quiet { (tools.len() - MAX_SHOWN) " more. " code { "trunkline pin --check" } " lists them all." } }
    };
    panel(
        "Withheld tools",
        "They are new or changed, so nobody has them until trunkline pin accepts them.",
        content,
    )
}

fn difference(snapshot: &Snapshot, route: &Route, withheld: &WithheldDefinition) -> Markup {
    let pin = snapshot.runtime.checks_for(&route.config).pins.get(withheld.kind, &withheld.name);
    let remark = match withheld.kind {
        PinKind::Tools => String::new(),
        PinKind::Prompts => " (a prompt)".into(),
        PinKind::Instructions => format!(" of {}", route.config.name),
    };
    let as_lines = |definition: Option<Value>| {
        let Some(mut definition) = definition else { return String::new() };
        definition.sort_all_objects();
        format!("{definition:#}\n")
    };
    let (before, after) =
        (as_lines(pin.map(|pin| pin.definition.clone())), as_lines(withheld.definition.read()));
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&before, &after);
    let operations = diff.grouped_ops(CONTEXT_LINES).concat();
    let mut changes = operations.iter().flat_map(|operation| diff.iter_changes(operation));
    html! {
        details {
            summary { code { (foreign_text(&withheld.exposed_name)) } (remark) " " span.tag.warn { (if pin.is_some() { "changed" } else { "new" }) } }
            div { pre.block.diff {
                @for change in changes.by_ref().take(MAX_LINES) {
                    @let line = escape_invisible(change.value());
                    @match change.tag() {
                        ChangeTag::Insert => ins { "+ " (line) },
                        ChangeTag::Delete => del { "- " (line) },
                        ChangeTag::Equal => span { "  " (line) },
                    }
                }
                @if changes.next().is_some() { span { "… trunkline pin --check shows the rest." } }
            } }
        }
    }
}
