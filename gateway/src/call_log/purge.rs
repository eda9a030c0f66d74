//! Deletes what is older than `audit.keep`, a little at a time, so that no statement holds the store for long.

use std::time::Duration;

use super::rollups::BucketSpan;
use crate::store::{Store, StoreError, sql};
use crate::telemetry::{millis, now_ms};

const ROWS_AT_ONCE: usize = 2000;

pub async fn purge(store: &Store, keep: Duration) -> Result<(), StoreError> {
    let now = now_ms();
    let cutoff = now - millis(keep);
    for failed in [0, 1] {
        delete_all(store, "calls", "id", &format!("failed = {failed} AND last_at < {}", cutoff * 1000))
            .await?;
    }
    for span in BucketSpan::ALL {
        // A bucket goes once all of it is past `keep`, or no page reads it any more.
        let oldest_read = now / 1000 - span.kept_count() * span.seconds();
        let first_kept = span.bucket_of(oldest_read.max(cutoff / 1000));
        let condition = format!("span = {} AND bucket < {first_kept}", span.seconds());
        delete_all(store, "call_usage", "span, bucket, breakdown, scope_key, item_key", &condition).await?;
    }
    // A name outlasts the last day's bucket that it is counted in.
    let unseen_since = cutoff - (BucketSpan::Day.seconds() + BucketSpan::Hour.seconds()) * 1000;
    let of_any_kind = "kind IN ('team', 'user', 'upstream', 'tool')";
    delete_all(store, "call_names", "id", &format!("{of_any_kind} AND seen_at < {unseen_since}")).await
}

async fn delete_all(
    store: &Store,
    table: &str,
    primary_key: &str,
    condition: &str,
) -> Result<(), StoreError> {
    let text = format!(
        "DELETE FROM {table} WHERE {condition} AND ({primary_key}) IN \
         (SELECT {primary_key} FROM {table} WHERE {condition} LIMIT {ROWS_AT_ONCE}) RETURNING 1"
    );
    while store.query(sql(text.clone())).await?.len() == ROWS_AT_ONCE {}
    Ok(())
}
