//! Finds lines in the call log: the newest that match a filter, or those of one call.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::blocks::{self, LoggedCall, MAX_SPAN_US};
use super::filter::CallFilter;
use super::key::Key;
use crate::call::time_in_call_id;
use crate::store::{SqlRow, Store, StoreError, sql};
use crate::telemetry::{millis, now_ms};

/// How many blocks one statement reads. Their size is not known at first.
const MIN_BATCH: usize = 16;
const MAX_BATCH: usize = 256;
/// How many blocks one statement may have to check against a filter's other conditions.
const WINDOW_SIZE: usize = 5000;
/// How many lines of one call, and of its inner calls, are found.
const MAX_RELATED_LINES: usize = 500;

pub struct CallPage {
    /// Newest first.
    pub calls: Vec<LoggedCall>,
    /// The `before` of the next page. `None` if there are no more.
    pub next: Option<i64>,
}

/// About `limit` lines from before the place `before`. There are fewer, and maybe none, once `time_limit` has passed.
pub async fn newest(
    store: &Store,
    filter: &CallFilter,
    before: Option<i64>,
    limit: usize,
    time_limit: Option<Duration>,
) -> Result<CallPage, StoreError> {
    let mut calls: Vec<LoggedCall> = Vec::new();
    if filter.matches_nothing() {
        return Ok(CallPage { calls, next: None });
    }
    let started = Instant::now();
    let before = before.unwrap_or(i64::MAX);
    // Every block that ends here or later has been read. One that has lines before `before` may end up to `MAX_SPAN_US` later.
    let mut read_down_to = before.saturating_add(MAX_SPAN_US);
    let mut read_ids = HashSet::new();
    let mut batch = MIN_BATCH;
    loop {
        let window_start = if filter.other_conditions().is_empty() {
            filter.since
        } else {
            filter.window_start(store, read_down_to, WINDOW_SIZE).await?
        };
        let rows = read_blocks(store, filter, window_start..read_down_to, before, batch).await?;
        let count_before = calls.len();
        for row in rows.iter().filter(|row| read_ids.insert(row.text(0).to_owned())) {
            calls.extend(
                lines_of(store, row).into_iter().filter(|call| (filter.since..before).contains(&call.at)),
            );
        }
        let lines_per_block = ((calls.len() - count_before) / rows.len().max(1)).max(1);
        read_down_to = match rows.get(batch - 1) {
            // Another replica's block may end at the same time, so that time is read again.
            Some(last) => (last.integer(3) + 1).min(read_down_to - 1),
            None => window_start,
        };
        calls.sort_by_key(|call| std::cmp::Reverse(call.at));
        let is_exhausted = read_down_to <= filter.since;
        let final_count =
            if is_exhausted { calls.len() } else { calls.partition_point(|call| call.at >= read_down_to) };
        if final_count > limit {
            let cut = calls[limit - 1].at;
            calls.retain(|call| call.at >= cut);
            return Ok(CallPage { calls, next: Some(cut) });
        }
        if is_exhausted || read_down_to < before && time_limit.is_some_and(|limit| started.elapsed() >= limit)
        {
            calls.truncate(final_count);
            return Ok(CallPage { calls, next: (!is_exhausted).then_some(read_down_to) });
        }
        // All blocks that span `before` must be read, however few lines are wanted.
        let wanted_blocks =
            if read_down_to > before { MAX_BATCH } else { (limit + 1 - final_count) / lines_per_block };
        batch = (wanted_blocks + MIN_BATCH).min(MAX_BATCH);
    }
}

/// The newest `count` blocks that end in the window, and have a line before `before`.
async fn read_blocks(
    store: &Store,
    filter: &CallFilter,
    window: std::ops::Range<i64>,
    before: i64,
    count: usize,
) -> Result<Vec<SqlRow>, StoreError> {
    let others = filter.other_conditions();
    let select = |range: &String| {
        format!(
            "SELECT * FROM (SELECT id, user_key, sealed, last_at FROM calls WHERE {range} AND last_at >= $1 \
             AND last_at < $2 AND first_at < $3{others} ORDER BY last_at DESC LIMIT {count}) AS part"
        )
    };
    let parts = filter.index_ranges().iter().map(select).collect::<Vec<_>>().join(" UNION ALL ");
    let text = format!("{parts} ORDER BY last_at DESC LIMIT {count}");
    store.report(sql(text).bind(window.start).bind(window.end).bind(before)).await
}

fn lines_of(store: &Store, row: &SqlRow) -> Vec<LoggedCall> {
    blocks::open(store, row.text(0), Key(row.integer(1)), row.text(2))
}

/// The lines of the call with this id, and those of its inner calls, oldest first.
pub async fn related_to(
    store: &Store,
    id: &str,
    only_user: Option<Key>,
    keep: Duration,
) -> Result<Vec<LoggedCall>, StoreError> {
    let Some(slots) = time_in_call_id(id).map(blocks::slots_of_id_time) else { return Ok(Vec::new()) };
    let since = (now_ms() - millis(keep)) * 1000;
    let of_user = only_user.map(|user| format!("AND user_key + 0 = {}", user.0)).unwrap_or_default();
    let text = format!(
        "SELECT id, user_key, sealed FROM calls WHERE id > $1 AND id < $2 {of_user} ORDER BY id LIMIT {MAX_BATCH}"
    );
    let is_related = |call: &LoggedCall| {
        call.at >= since
            && call.text().contains(id)
            && ["id", "parent"].iter().any(|key| call.line().str(key).as_deref() == Some(id))
    };
    let mut calls = Vec::new();
    let mut last_id = blocks::id_prefix(slots.start);
    while calls.len() < MAX_RELATED_LINES {
        let rows = store.report(sql(text.clone()).bind(last_id).bind(blocks::id_prefix(slots.end))).await?;
        calls.extend(rows.iter().flat_map(|row| lines_of(store, row)).filter(is_related));
        let Some(last) = rows.get(MAX_BATCH - 1) else { break };
        last_id = last.text(0).into();
    }
    calls.sort_by_key(|call| call.at);
    calls.truncate(MAX_RELATED_LINES);
    Ok(calls)
}
