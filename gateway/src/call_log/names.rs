//! What the call log's keys stand for.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::key::{Dimension, Key};
use crate::call::{AuditIdentity, lasting_claims};
use crate::store::{SealedRecord, SqlRow, SqlValue, Statement, Store, StoreError, insert_rows, sql};
use crate::telemetry::now_ms;
use crate::wire::json::Json;

/// A user with more claims than this is known by name alone.
const MAX_CLAIMS_LEN: usize = 16 << 10;
const KEYS_AT_ONCE: usize = 1000;
/// How many users one `sub` or email may stand for, at different issuers.
const MAX_NAMESAKES: i64 = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LoggedName {
    /// A team's, upstream's or tool's name, or what pages call a user.
    pub label: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<LoggedUser>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LoggedUser {
    pub iss: String,
    pub sub: String,
    /// Their claims at a recent call, as JSON text.
    pub claims: Option<String>,
}

impl SealedRecord for LoggedName {
    const TABLE: &'static str = "call_names";
}

impl LoggedName {
    pub(super) fn of_user(identity: &AuditIdentity) -> LoggedName {
        let claim = |name| identity.claims.string(name).unwrap_or_default();
        let claims = Some(Json::from(lasting_claims(&identity.claims)))
            .filter(|it| it.bytes().len() <= MAX_CLAIMS_LEN);
        let user =
            LoggedUser { iss: claim("iss"), sub: claim("sub"), claims: claims.map(|it| it.text().into()) };
        LoggedName { label: identity.label.clone(), user: Some(user) }
    }

    pub(super) fn into_row(self, dimension: Dimension, key: Key, store: &Store) -> Vec<SqlValue> {
        let id = key.to_string();
        let (sub_key, label_key) = match &self.user {
            Some(user) => (Key::of_sub(&user.sub), Key::of_label(&self.label)),
            None => (Key::NONE, Key::NONE),
        };
        let sealed = store.seal(&id, &self);
        vec![
            id.into(),
            dimension.name().into(),
            sub_key.into(),
            label_key.into(),
            now_ms().into(),
            sealed.into(),
        ]
    }
}

pub(super) fn upsert(rows: Vec<Vec<SqlValue>>) -> Option<Statement> {
    let on_conflict = "ON CONFLICT (id) DO UPDATE SET label_key = excluded.label_key, seen_at = excluded.seen_at, \
                       sealed = excluded.sealed";
    insert_rows(LoggedName::TABLE, rows, on_conflict)
}

fn read_rows(store: &Store, rows: &[SqlRow]) -> Vec<(Key, LoggedName)> {
    let read = |row: &SqlRow| Some((Key::parse(row.text(0))?, store.unseal(row.text(0), row.text(1)).ok()?));
    rows.iter().filter_map(read).collect()
}

pub async fn of_keys(store: &Store, mut keys: Vec<Key>) -> Result<HashMap<Key, LoggedName>, StoreError> {
    keys.sort_unstable();
    keys.dedup();
    let mut names = HashMap::new();
    for chunk in keys.chunks(KEYS_AT_ONCE) {
        let ids: Vec<_> = chunk.iter().map(|key| format!("'{key}'")).collect();
        let select = sql(format!("SELECT id, sealed FROM call_names WHERE id IN ({})", ids.join(", ")));
        names.extend(read_rows(store, &store.report(select).await?));
    }
    Ok(names)
}

/// Up to `limit` names of one kind, those seen last first.
pub async fn recent(
    store: &Store,
    dimension: Dimension,
    limit: i64,
) -> Result<Vec<(Key, LoggedName)>, StoreError> {
    let select = sql("SELECT id, sealed FROM call_names WHERE kind = $1 ORDER BY seen_at DESC LIMIT $2");
    Ok(read_rows(store, &store.report(select.bind(dimension.name()).bind(limit)).await?))
}

/// The users with this `sub`, email or `caller.id`.
pub async fn users_named(store: &Store, name: &str) -> Result<Vec<(Key, LoggedName)>, StoreError> {
    let select =
        sql("SELECT id, sealed FROM call_names WHERE sub_key = $1 OR label_key = $2 OR id = $3 LIMIT $4")
            .bind(Key::of_sub(name))
            .bind(Key::of_label(name))
            .bind(Dimension::User.key(name).to_string())
            .bind(MAX_NAMESAKES);
    Ok(read_rows(store, &store.report(select).await?))
}
