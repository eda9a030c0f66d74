//! Reads a whole table, for the searches that SQL can't make in sealed content.

use crate::store::{SealedRecord, SqlRow, Store, StoreError, sql};

const PAGE_SIZE: i64 = 200;

/// What `pick` makes of each row that opens. The row has `id`, `sealed`, and then `more_columns`. Only one page of
/// rows is in memory at a time.
pub async fn scan<T: SealedRecord, Picked>(
    store: &Store,
    more_columns: &str,
    mut pick: impl FnMut(&SqlRow, T) -> Option<Picked>,
) -> Result<Vec<Picked>, StoreError> {
    let text =
        format!("SELECT id, sealed, {more_columns} FROM {} WHERE id > $1 ORDER BY id LIMIT $2", T::TABLE);
    let mut picked = Vec::new();
    let mut last_id = String::new();
    loop {
        let rows = store.query(sql(text.clone()).bind(last_id).bind(PAGE_SIZE)).await?;
        let Some(last) = rows.last() else { return Ok(picked) };
        last_id = last.text(0).into();
        picked.extend(rows.iter().filter_map(|row| pick(row, store.unseal(row.text(0), row.text(1)).ok()?)));
    }
}
