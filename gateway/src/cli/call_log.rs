//! `calls` and `usage`, which read the call log from the store.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::arguments::{Arguments, CallLogArgs};
use super::error::{CliError, CommandResult};
use super::output;
use crate::call_log::names::{self, LoggedName};
use crate::call_log::{
    CallFilter, Dimension, FilterTerms, Key, LoggedCall, Totals, count, search, why_it_failed,
};
use crate::manual::one_line;
use crate::store::{self, Store};
use crate::telemetry::escape_invisible;

/// How many calls a table shows, unless `--limit` says.
const DEFAULT_TABLE_LEN: usize = 50;
const PAGE_LEN: usize = 2000;
/// How many of a group's tools or teams a table names.
const MAX_NAMED_PARTS: usize = 5;
const MAX_ERROR_LEN: usize = 120;

async fn open(arguments: &Arguments, options: &CallLogArgs) -> Result<(Store, CallFilter), CliError> {
    let config = arguments.load()?;
    let keep = config.call_log_retention().ok_or_else(|| {
        CliError::Usage("this config keeps no call log; add `keep: 30d` under `audit`".into())
    })?;
    let store = store::open(&config)?;
    let terms = FilterTerms {
        user: options.sub.as_deref(),
        tool: options.tool.as_deref(),
        team: options.team.as_deref(),
        upstream: options.upstream.as_deref(),
        outcome: options.outcome.as_deref(),
        within: options.since,
    };
    let filter = CallFilter::new(&store, terms, None, keep).await?;
    Ok((store, filter))
}

fn note_nothing_found(store: &Store) {
    output::note(&format!("No calls match, in the store at {}.", store.location));
}

pub async fn calls(arguments: &Arguments, options: &CallLogArgs, limit: Option<usize>) -> CommandResult {
    let (store, filter) = open(arguments, options).await?;
    if arguments.json {
        return print_lines(&store, &filter, limit.unwrap_or(usize::MAX)).await;
    }
    let limit = limit.unwrap_or(DEFAULT_TABLE_LEN);
    let mut page = search::newest(&store, &filter, None, limit, None).await?;
    page.calls.truncate(limit);
    if page.calls.is_empty() {
        note_nothing_found(&store);
        return Ok(());
    }
    let users = names::of_keys(&store, page.calls.iter().map(|call| call.user).collect()).await?;
    let row = |call: &LoggedCall| {
        let line = call.line();
        let text = |key| on_one_line(&line.str(key).unwrap_or_default());
        let findings = line.get("findings").and_then(|kinds| kinds.read::<Vec<String>>());
        let findings =
            findings.map(|kinds| format!("Guards found: {}. ", kinds.join(", "))).unwrap_or_default();
        let why = on_one_line((findings + &why_it_failed(&line)).trim_end());
        [
            text("time"),
            users.get(&call.user).map_or("-".into(), |user| on_one_line(&user.label)),
            text("tool"),
            text("outcome"),
            line.get("duration_ms")
                .and_then(|ms| ms.read::<f64>())
                .map(|ms| format!("{ms:.1}"))
                .unwrap_or_default(),
            text("id"),
            one_line(&why, MAX_ERROR_LEN),
        ]
    };
    let heading = ["TIME", "USER", "TOOL", "OUTCOME", "MS", "ID", "WHY"].map(String::from);
    output::print_table(&std::iter::once(heading).chain(page.calls.iter().map(row)).collect::<Vec<_>>());
    if page.next.is_some() {
        output::note("There are older ones. Use --limit for more, or --json for all.");
    }
    Ok(())
}

/// Prints a JSON list a page at a time, since the log may not fit in memory.
async fn print_lines(store: &Store, filter: &CallFilter, limit: usize) -> CommandResult {
    let (mut before, mut count) = (None, 0);
    loop {
        let page = search::newest(store, filter, before, PAGE_LEN.min(limit - count), None).await?;
        let mut text = String::new();
        for call in page.calls.iter().take(limit - count) {
            text += if count == 0 { "[" } else { ",\n" };
            text += call.text();
            count += 1;
        }
        before = page.next;
        if !output::print_part(&text) || before.is_none() || count == limit {
            output::print(if count == 0 { "[]" } else { "]" });
            return Ok(());
        }
    }
}

fn on_one_line(text: &str) -> String {
    escape_invisible(text).replace(char::is_control, " ")
}

/// One row of `usage`.
#[derive(Default)]
struct UsageRow {
    totals: Totals,
    /// Its calls by tool, or for a tool by team.
    parts: Vec<(Key, i64)>,
}

pub async fn usage(arguments: &Arguments, options: &CallLogArgs, by: Dimension) -> CommandResult {
    let (store, filter) = open(arguments, options).await?;
    let part = if by == Dimension::Tool { Dimension::Team } else { Dimension::Tool };
    let pairs = output::waiting_for("the store", count(&store, &filter, [by, part])).await?;
    let names = names::of_keys(&store, pairs.keys().flatten().copied().collect()).await?;
    let mut rows = IndexMap::<Key, UsageRow>::new();
    for ([key, part_key], totals) in pairs {
        let row = rows.entry(key).or_default();
        row.totals += totals;
        row.parts.push((part_key, totals.calls));
    }
    let label = |key: &Key| names.get(key).map(|name| &*name.label);
    rows.sort_by_cached_key(|key, row| (-row.totals.calls, label(key)));
    for row in rows.values_mut() {
        row.parts.sort_by_key(|(key, calls)| (-calls, label(key)));
    }
    if arguments.json {
        let rows = rows.iter().map(|(key, row)| row_as_json(&names, [by, part], *key, row));
        output::print(&rows.collect::<Value>().to_string());
    } else if rows.is_empty() {
        note_nothing_found(&store);
    } else {
        let (group, parts) = (by.name().to_uppercase(), format!("{}S", part.name().to_uppercase()));
        let heading = [&group, "CALLS", "ERRORS", "MEAN MS", "MAX MS", &parts].map(String::from);
        let cells = rows.iter().map(|(key, row)| row_as_cells(&names, [by, part], *key, row));
        output::print_table(&std::iter::once(heading).chain(cells).collect::<Vec<_>>());
    }
    Ok(())
}

fn row_as_json(
    names: &HashMap<Key, LoggedName>,
    [by, part]: [Dimension; 2],
    key: Key,
    row: &UsageRow,
) -> Value {
    let label = |key: &Key| names.get(key).map(|name| &name.label);
    let mut json = json!({by.name(): label(&key)});
    if let Some(user) = names.get(&key).and_then(|name| name.user.as_ref()) {
        json["iss"] = json!(user.iss);
        json["sub"] = json!(user.sub);
    }
    json["calls"] = row.totals.calls.into();
    json["errors"] = row.totals.errors.into();
    json["mean_ms"] = row.totals.mean_ms().into();
    json["max_ms"] = row.totals.max_ms().into();
    json[format!("{}s", part.name())] =
        row.parts.iter().map(|(key, calls)| json!({part.name(): label(key), "calls": calls})).collect();
    json
}

fn row_as_cells(
    names: &HashMap<Key, LoggedName>,
    [by, part]: [Dimension; 2],
    key: Key,
    row: &UsageRow,
) -> [String; 6] {
    let label = |dimension, key: &Key| match names.get(key) {
        Some(name) => on_one_line(&name.label),
        None if dimension == Dimension::Tool => "(unknown)".into(),
        None => "(none)".into(),
    };
    let named = row.parts.iter().take(MAX_NAMED_PARTS);
    let mut parts: Vec<_> = named.map(|(key, calls)| format!("{} {calls}", label(part, key))).collect();
    if row.parts.len() > MAX_NAMED_PARTS {
        parts.push(format!("and {} more", row.parts.len() - MAX_NAMED_PARTS));
    }
    [
        label(by, &key),
        row.totals.calls.to_string(),
        row.totals.errors.to_string(),
        format!("{:.1}", row.totals.mean_ms()),
        format!("{:.1}", row.totals.max_ms()),
        parts.join(", "),
    ]
}
