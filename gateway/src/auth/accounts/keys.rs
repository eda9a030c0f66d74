//! The table of issued keys. A key is `tlk_`, its id, `_` and a secret, of which only a digest is kept.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::scan::scan;
use super::service::Accounts;
use crate::store::{SealedRecord, SqlRow, Store, StoreError, raw_json, sql};
use crate::telemetry::{millis, now_ms};
use crate::util::crypto::{are_equal_secrets, hex, random_bytes, sha256};
use crate::wire::json::Json;

pub const KEY_PREFIX: &str = "tlk_";
pub const MAX_KEYS_PER_USER: i64 = 50;
const ID_LEN: usize = 16;

/// What a key's maker chooses.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyTerms {
    /// The owner of a personal key. `None` for a service key.
    pub user_id: Option<String>,
    pub sub: String,
    /// What pages call whoever it signs in.
    pub label: String,
    /// What it is for, in its maker's words.
    pub name: String,
    /// A service key's claims.
    #[serde(with = "raw_json")]
    pub claims: Json,
    /// The one endpoint that it opens.
    pub endpoint: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct IssuedKey {
    pub terms: KeyTerms,
    digest: String,
    pub created_at: i64,
    pub expires_at: i64,
}

impl SealedRecord for IssuedKey {
    const TABLE: &'static str = "api_keys";
}

pub struct StoredKey {
    pub id: String,
    pub key: IssuedKey,
    /// 0 if it was never used.
    pub last_used_at: i64,
}

/// A key at the one time that it can be shown.
pub struct NewKey {
    pub id: String,
    pub text: String,
    pub expires_at: i64,
}

/// The id of the key that is made for `request`. The same request, as when a page is reloaded, makes no second key.
pub fn id_for(request: &[u8]) -> String {
    hex(&sha256(request)[..ID_LEN / 2])
}

fn is_id(text: &str) -> bool {
    text.len() == ID_LEN && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The id in a key's text.
pub fn id_in(text: &str) -> Option<&str> {
    text.strip_prefix(KEY_PREFIX)?.split_once('_').map(|(id, _)| id).filter(|id| is_id(id))
}

/// `None` if the id is taken, or if the owner is gone or has `MAX_KEYS_PER_USER` keys.
pub async fn create(
    store: &Store,
    id: String,
    terms: KeyTerms,
    ttl: Duration,
) -> Result<Option<NewKey>, StoreError> {
    let text = format!("{KEY_PREFIX}{id}_{}", hex(&random_bytes::<24>()));
    let created_at = now_ms();
    let key = IssuedKey {
        terms,
        digest: hex(&sha256(text.as_bytes())),
        created_at,
        expires_at: created_at + millis(ttl),
    };
    let user_id = key.terms.user_id.as_deref();
    let mut statements = Vec::new();
    if let Some(user_id) = user_id {
        // The update locks the owner's row, so that two requests can't both pass the count.
        statements.push(
            sql("UPDATE users SET retry_at = retry_at WHERE id = $1 RETURNING id").bind(user_id).required(),
        );
        statements.push(
            sql("DELETE FROM api_keys WHERE user_id = $1 AND expires_at < $2 AND \
            (SELECT count(*) FROM api_keys WHERE user_id = $1) >= $3")
            .bind(user_id)
            .bind(created_at)
            .bind(MAX_KEYS_PER_USER),
        );
        let has_room = sql("SELECT 1 WHERE (SELECT count(*) FROM api_keys WHERE user_id = $1) < $2");
        statements.push(has_room.bind(user_id).bind(MAX_KEYS_PER_USER).required());
    }
    let insert = sql("INSERT INTO api_keys VALUES ($1, $2, $3, 0, $4) ON CONFLICT DO NOTHING RETURNING id");
    statements
        .push(insert.bind(&*id).bind(user_id).bind(store.seal(&id, &key)).bind(key.expires_at).required());
    Ok(store.commit(statements).await?.then_some(NewKey { id, text, expires_at: key.expires_at }))
}

/// The key with this text, expired or not.
pub async fn find(store: &Store, text: &str) -> Result<Option<StoredKey>, StoreError> {
    let Some(id) = id_in(text) else { return Ok(None) };
    let digest = hex(&sha256(text.as_bytes()));
    Ok(load(store, id).await?.filter(|stored| are_equal_secrets(&stored.key.digest, &digest)))
}

pub async fn load(store: &Store, id: &str) -> Result<Option<StoredKey>, StoreError> {
    if !is_id(id) {
        return Ok(None);
    }
    let row = store.find(sql("SELECT id, sealed, last_used_at FROM api_keys WHERE id = $1").bind(id)).await?;
    let Some(row) = row else { return Ok(None) };
    Ok(stored(&row, store.unseal(id, row.text(1))?))
}

fn stored(row: &SqlRow, key: IssuedKey) -> Option<StoredKey> {
    Some(StoredKey { id: row.text(0).into(), key, last_used_at: row.integer(2) })
}

/// One user's keys, or with `None` all keys, the newest first.
pub async fn list(store: &Store, user_id: Option<&str>) -> Result<Vec<StoredKey>, StoreError> {
    let mut keys = match user_id {
        None => scan(store, "last_used_at", stored).await?,
        Some(user_id) => {
            let select = sql("SELECT id, sealed, last_used_at FROM api_keys WHERE user_id = $1");
            let rows = store.query(select.bind(user_id)).await?;
            rows.iter().filter_map(|row| stored(row, store.unseal(row.text(0), row.text(1)).ok()?)).collect()
        }
    };
    keys.sort_by_key(|stored| -stored.key.created_at);
    Ok(keys)
}

/// Returns whether there was such a key.
pub async fn revoke(accounts: &Accounts, id: &str) -> Result<bool, StoreError> {
    let delete = sql("DELETE FROM api_keys WHERE id = $1 RETURNING id").bind(id).required();
    Ok(is_id(id) && accounts.commit_change(vec![delete], id).await?)
}
