//! The store together with this replica's cache of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use tokio::sync::broadcast;

use super::cache::CredentialCache;
use crate::store::changes::{self, ChangedRows};
use crate::store::{Statement, Store, StoreError, sql};
use crate::telemetry::now_ms;
use crate::util::counter::Counter;

/// The tables whose rows end at their `expires_at`.
const EXPIRING_TABLES: [&str; 9] = [
    "connect_flows",
    "grants",
    "api_keys",
    "sessions",
    "finished_flows",
    "changes",
    "approvers",
    "approvals",
    "call_writers",
];
/// An expired key is listed for this long, so that its owner can see why it stopped working.
const EXPIRED_KEY_RETENTION_MS: i64 = 7 * 86_400_000;
/// A user who has signed in this recently is kept, though they may have no other row yet.
const NEW_USER_RETENTION_MS: i64 = 3_600_000;
const MAX_USES_AT_ONCE: usize = 200;

pub struct Accounts {
    pub store: Store,
    pub cache: CredentialCache,
    /// Renewals of a provider's tokens. A drain waits for them, since an answer that isn't saved can't be had again.
    pub renewals: Counter,
    /// Notices of requests for approval that are still being sent. A drain waits for them too.
    pub unsent_notices: Counter,
    /// Tells of each change that this replica makes or learns of.
    pub changed_rows: broadcast::Sender<Arc<ChangedRows>>,
    /// The last change that the cache has followed.
    revision: AtomicI64,
}

impl Accounts {
    pub fn new(store: Store) -> Arc<Accounts> {
        Arc::new(Accounts {
            store,
            cache: CredentialCache::default(),
            renewals: Counter::default(),
            unsent_notices: Counter::default(),
            changed_rows: broadcast::Sender::new(64),
            revision: 0.into(),
        })
    }

    /// Commits a change that takes something away from the row with this id, or from this user. It holds at this
    /// replica at once, and at the others when they next follow the changes.
    pub async fn commit_change(&self, statements: Vec<Statement>, row_id: &str) -> Result<bool, StoreError> {
        let is_committed = changes::commit_and_announce(&self.store, statements, row_id).await?;
        if is_committed {
            self.cache.forget(|id| id == row_id);
            let _ = self.changed_rows.send(Arc::new(ChangedRows::These([row_id.into()].into())));
        }
        Ok(is_committed)
    }

    /// Drops from the cache what any replica or command has changed. Gives the changes, if there are any.
    pub async fn follow_changes(&self) -> Result<Option<Arc<ChangedRows>>, StoreError> {
        let (revision, changed) = changes::since(&self.store, self.revision.load(Relaxed)).await?;
        if matches!(&changed, ChangedRows::These(ids) if ids.is_empty()) {
            return Ok(None);
        }
        self.cache.forget(|id| changed.includes(id));
        self.revision.store(revision, Relaxed);
        let changed = Arc::new(changed);
        let _ = self.changed_rows.send(changed.clone());
        Ok(Some(changed))
    }

    /// Writes when grants and keys were last used.
    pub async fn record_uses(&self) -> Result<(), StoreError> {
        loop {
            let used = self.cache.take_used(MAX_USES_AT_ONCE);
            if used.is_empty() {
                return Ok(());
            }
            let update = |(table, id): (&str, String)| {
                sql(format!("UPDATE {table} SET last_used_at = $2 WHERE id = $1")).bind(id).bind(now_ms())
            };
            self.store.commit_each(used.into_iter().map(update).collect()).await?;
        }
    }

    /// Deletes what has expired, and then each user who has nothing left.
    pub async fn purge(&self) -> Result<(), StoreError> {
        let now = now_ms();
        self.cache.forget_expired(now);
        for table in EXPIRING_TABLES {
            let before = if table == "api_keys" { now - EXPIRED_KEY_RETENTION_MS } else { now };
            self.store.query(sql(format!("DELETE FROM {table} WHERE expires_at < $1")).bind(before)).await?;
        }
        let delete = sql("DELETE FROM users WHERE checked_at < $1 \
            AND NOT EXISTS (SELECT 1 FROM grants WHERE user_id = users.id) \
            AND NOT EXISTS (SELECT 1 FROM api_keys WHERE user_id = users.id) \
            AND NOT EXISTS (SELECT 1 FROM sessions WHERE user_id = users.id) \
            AND NOT EXISTS (SELECT 1 FROM approvers WHERE user_id = users.id)");
        self.store.query(delete.bind(now - NEW_USER_RETENTION_MS)).await.map(drop)
    }
}
