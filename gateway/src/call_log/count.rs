//! Counts calls from the blocks themselves, so it takes any filter, and time in proportion.

use std::collections::HashMap;

use super::filter::CallFilter;
use super::key::{Dimension, Key};
use super::totals::Totals;
use crate::store::{Store, StoreError, sql};

/// How many blocks one statement adds up.
const WINDOW_SIZE: usize = 50_000;

/// The tool calls that match, for each pair of keys in these two dimensions.
/// A block counts whole, so calls from up to a second before `filter.since` may be among them.
pub async fn count(
    store: &Store,
    filter: &CallFilter,
    dimensions: [Dimension; 2],
) -> Result<HashMap<[Key; 2], Totals>, StoreError> {
    let [first, second] = dimensions.map(|dimension| match dimension {
        Dimension::Tool => "CASE WHEN kind = 1 THEN tool_key ELSE 0 END".into(),
        other => format!("{}_key + 0", other.name()),
    });
    let mut groups = HashMap::<_, Totals>::new();
    let mut end = i64::MAX;
    while end > filter.since && !filter.matches_nothing() {
        let start = filter.window_start(store, end, WINDOW_SIZE).await?;
        for range in filter.index_ranges() {
            let select = sql(format!(
                "SELECT {first}, {second}, CAST(sum(call_count) AS BIGINT), CAST(sum(call_count * failed) AS BIGINT), \
                 CAST(sum(total_us) AS BIGINT), max(max_us) FROM calls \
                 WHERE {range} AND last_at >= $1 AND last_at < $2 AND kind > 0{} GROUP BY 1, 2",
                filter.other_conditions()
            ));
            for row in store.report(select.bind(start).bind(end)).await? {
                *groups.entry([Key(row.integer(0)), Key(row.integer(1))]).or_default() +=
                    Totals::from_row(&row, 2);
            }
        }
        end = start;
    }
    Ok(groups)
}
