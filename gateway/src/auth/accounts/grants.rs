//! The table of grants. A grant is one user's sign-in at one client, from its code through all its refresh tokens.

use serde::{Deserialize, Serialize};

use super::client_identity::ClientIdentity;
use super::service::Accounts;
use crate::store::{SealedRecord, SqlRow, Statement, Store, StoreError, sql};
use crate::telemetry::now_ms;

/// A user's least recently used grants beyond this many end. Their unused codes are counted apart.
const MAX_GRANTS_PER_USER: i64 = 100;
const COLUMNS: &str = "id, sealed, generation, delivered_at, last_used_at, expires_at, lacked_scope_at";

#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    pub user_id: String,
    pub client: ClientIdentity,
    pub redirect_uri: String,
    pub code_challenge: String,
    pub scopes: Vec<String>,
    pub created_at: i64,
    /// The key from which the code and every refresh token are derived.
    pub token_key: String,
    /// When the refresh tokens before the previous one were replaced, the latest first.
    pub replaced_at: Vec<i64>,
}

impl SealedRecord for Grant {
    const TABLE: &'static str = "grants";
}

#[derive(Clone)]
pub struct StoredGrant {
    pub id: String,
    pub grant: Grant,
    /// 0 until the code is used, and then the number of the current refresh token.
    pub generation: i64,
    /// When the reply with the current refresh token was sent. 0 if none was.
    pub delivered_at: i64,
    pub last_used_at: i64,
    pub expires_at: i64,
    /// When a call with its token was last refused for lack of a scope. 0 if none was.
    pub lacked_scope_at: i64,
}

impl StoredGrant {
    fn read(store: &Store, row: &SqlRow) -> Result<StoredGrant, StoreError> {
        Ok(StoredGrant {
            id: row.text(0).into(),
            grant: store.unseal(row.text(0), row.text(1))?,
            generation: row.integer(2),
            delivered_at: row.integer(3),
            last_used_at: row.integer(4),
            expires_at: row.integer(5),
            lacked_scope_at: row.integer(6),
        })
    }

    /// Adds the row, and drops the user's oldest unused codes if there are too many.
    pub fn insert(&self, store: &Store) -> [Statement; 2] {
        let insert = sql("INSERT INTO grants VALUES ($1, $2, $3, 0, 0, 0, $4, $5)")
            .bind(&*self.id)
            .bind(&*self.grant.user_id)
            .bind(store.seal(&self.id, &self.grant))
            .bind(self.last_used_at)
            .bind(self.expires_at);
        let trim = sql("DELETE FROM grants WHERE user_id = $1 AND generation = 0 AND id NOT IN \
            (SELECT id FROM grants WHERE user_id = $1 AND generation = 0 ORDER BY expires_at DESC LIMIT $2)");
        [insert, trim.bind(&*self.grant.user_id).bind(MAX_GRANTS_PER_USER)]
    }

    /// Writes the row as the next generation of the stored one. Of several who try, one gets `true`.
    pub async fn advance(&self, store: &Store) -> Result<bool, StoreError> {
        let update =
            sql("UPDATE grants SET sealed = $3, generation = $2, delivered_at = 0, last_used_at = $4, \
                          expires_at = $5 WHERE id = $1 AND generation = $2 - 1 RETURNING id")
            .bind(&*self.id)
            .bind(self.generation)
            .bind(store.seal(&self.id, &self.grant))
            .bind(self.last_used_at)
            .bind(self.expires_at);
        store.commit([update.required()]).await
    }
}

pub async fn load(store: &Store, id: &str) -> Result<Option<StoredGrant>, StoreError> {
    let row = store.find(sql(format!("SELECT {COLUMNS} FROM grants WHERE id = $1")).bind(id)).await?;
    row.map(|row| StoredGrant::read(store, &row)).transpose()
}

/// The clients that a user has signed in, the most recently used first.
pub async fn of_user(store: &Store, user_id: &str) -> Result<Vec<StoredGrant>, StoreError> {
    let select = sql(format!(
        "SELECT {COLUMNS} FROM grants WHERE user_id = $1 AND generation > 0 AND expires_at > $2 ORDER BY last_used_at DESC"
    ));
    let rows = store.query(select.bind(user_id).bind(now_ms())).await?;
    Ok(rows.iter().filter_map(|row| StoredGrant::read(store, row).ok()).collect())
}

pub async fn mark_delivered(store: &Store, id: &str, generation: i64) -> Result<(), StoreError> {
    let update =
        sql("UPDATE grants SET delivered_at = $3 WHERE id = $1 AND generation = $2 AND delivered_at = 0");
    store.query(update.bind(id).bind(generation).bind(now_ms())).await.map(drop)
}

pub async fn note_lack_of_scope(store: &Store, id: &str) -> Result<(), StoreError> {
    store
        .query(sql("UPDATE grants SET lacked_scope_at = $2 WHERE id = $1").bind(id).bind(now_ms()))
        .await
        .map(drop)
}

pub async fn forget_lack_of_scope(store: &Store, id: &str) -> Result<(), StoreError> {
    store.query(sql("UPDATE grants SET lacked_scope_at = 0 WHERE id = $1").bind(id)).await.map(drop)
}

/// Returns whether this user had that grant.
pub async fn revoke(accounts: &Accounts, id: &str, user_id: &str) -> Result<bool, StoreError> {
    let delete = sql("DELETE FROM grants WHERE id = $1 AND user_id = $2 RETURNING id");
    accounts.commit_change(vec![delete.bind(id).bind(user_id).required()], id).await
}

/// Ends a user's least recently used grants, if they have too many. Some clients register anew at each connection.
pub async fn trim(accounts: &Accounts, user_id: &str) -> Result<(), StoreError> {
    let delete = sql("DELETE FROM grants WHERE user_id = $1 AND generation > 0 AND id NOT IN \
        (SELECT id FROM grants WHERE user_id = $1 AND generation > 0 ORDER BY last_used_at DESC LIMIT $2) RETURNING id");
    accounts
        .commit_change(vec![delete.bind(user_id).bind(MAX_GRANTS_PER_USER).required()], user_id)
        .await
        .map(drop)
}
