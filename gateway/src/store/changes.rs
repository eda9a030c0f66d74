//! The feed of changed rows, by which each replica learns what to drop from its memory.
//!
//! A change takes its number from a counter that stays locked until it commits. So numbers appear in order, with no
//! gaps, and a reader needs to remember only the last one.

use std::collections::HashSet;

use super::database::Store;
use super::error::StoreError;
use super::statement::{Statement, sql};
use crate::telemetry::now_ms;

/// A replica that is cut off for longer finds a gap, and drops everything.
const RETENTION_MS: i64 = 3_600_000;
const MAX_CHANGES_AT_ONCE: i64 = 10_000;

pub enum ChangedRows {
    These(HashSet<String>),
    /// Changes were missed, or the database was restored from a backup.
    Unknown,
}

impl ChangedRows {
    pub fn includes(&self, id: &str) -> bool {
        match self {
            ChangedRows::These(ids) => ids.contains(id),
            ChangedRows::Unknown => true,
        }
    }
}

/// Commits the statements together with the news that the row with this id has changed.
pub async fn commit_and_announce(
    store: &Store,
    mut statements: Vec<Statement>,
    row_id: &str,
) -> Result<bool, StoreError> {
    // The counter is locked last, so that whoever holds it waits for nothing else.
    statements.push(sql("UPDATE trunkline SET revision = revision + 1"));
    let insert = sql("INSERT INTO changes SELECT revision, $1, $2 FROM trunkline");
    statements.push(insert.bind(row_id).bind(now_ms() + RETENTION_MS));
    store.commit(statements).await
}

/// The latest revision, and what has changed after `known`.
pub async fn since(store: &Store, known: i64) -> Result<(i64, ChangedRows), StoreError> {
    let latest =
        store.poll(sql("SELECT revision FROM trunkline")).await?.first().map_or(0, |row| row.integer(0));
    if latest == known {
        return Ok((latest, ChangedRows::These(HashSet::new())));
    }
    let count = latest - known;
    if !(0..=MAX_CHANGES_AT_ONCE).contains(&count) {
        return Ok((latest, ChangedRows::Unknown));
    }
    let select = sql("SELECT row_id FROM changes WHERE revision > $1 AND revision <= $2");
    let rows = store.poll(select.bind(known).bind(latest)).await?;
    if i64::try_from(rows.len()) != Ok(count) {
        return Ok((latest, ChangedRows::Unknown));
    }
    Ok((latest, ChangedRows::These(rows.iter().map(|row| row.text(0).into()).collect())))
}
