//! Seals every row anew with the first secret, so that the others can be dropped.

use super::changes;
use super::database::{Store, open_bytes, seal_bytes};
use super::error::StoreError;
use super::open::forget_older_secrets;
use super::schema::SEALED_TABLES;
use super::statement::sql;

const PAGE_SIZE: i64 = 200;

#[derive(Default)]
pub struct ResealReport {
    pub resealed: u64,
    /// The rows that no secret opens.
    pub unreadable: u64,
}

/// It is safe while gateways serve: a row that one of them writes meanwhile is left as they wrote it. Unless every
/// row was resealed or dropped, the store still asks for its old secret.
pub async fn reseal(store: &Store, drops_unreadable: bool) -> Result<ResealReport, StoreError> {
    let sealer = store.sealer();
    let mut report = ResealReport::default();
    for table in SEALED_TABLES {
        let mut last_id = String::new();
        loop {
            let page = sql(format!("SELECT id, sealed FROM {table} WHERE id > $1 ORDER BY id LIMIT $2"));
            let rows = store.query(page.bind(last_id).bind(PAGE_SIZE)).await?;
            let Some(last) = rows.last() else { break };
            last_id = last.text(0).into();
            let mut updates = Vec::new();
            for row in &rows {
                let (id, sealed) = (row.text(0), row.text(1));
                if let Some(content) = open_bytes(&sealer, table, id, sealed) {
                    let update = sql(format!("UPDATE {table} SET sealed = $3 WHERE id = $1 AND sealed = $2"));
                    updates.push(update.bind(id).bind(sealed).bind(seal_bytes(&sealer, table, id, &content)));
                    report.resealed += 1;
                    continue;
                }
                report.unreadable += 1;
                if drops_unreadable {
                    let delete = sql(format!("DELETE FROM {table} WHERE id = $1 AND sealed = $2"));
                    changes::commit_and_announce(store, vec![delete.bind(id).bind(sealed)], id).await?;
                }
            }
            // No gateway updates a block of the call log, so a page of those can't deadlock, and there are millions.
            if table == "calls" {
                store.commit(updates).await?;
            } else {
                store.commit_each(updates).await?;
            }
        }
    }
    if report.unreadable == 0 || drops_unreadable {
        forget_older_secrets(store, &sealer).await?;
    }
    Ok(report)
}
