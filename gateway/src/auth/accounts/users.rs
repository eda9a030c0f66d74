//! The table of users: what the provider last said of each, and the provider's tokens for asking again. There is one
//! row for a user, however many clients they have, since some providers keep only one refresh token for each.

use serde::{Deserialize, Serialize};

use super::scan::scan;
use super::service::Accounts;
use crate::store::{SealedRecord, SqlRow, Statement, Store, StoreError, raw_json, sql};
use crate::telemetry::now_ms;
use crate::util::crypto::{hex, sha256};
use crate::wire::json::Json;

/// How long the provider's word holds where it can't be asked again.
pub const UNCHECKED_LIFETIME_MS: i64 = 86_400_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    /// `caller.sub`, for `trunkline revoke`.
    pub sub: String,
    /// What pages call the user: their email, where it is known.
    pub label: String,
    pub claims: ProviderClaims,
    pub tokens: ProviderTokens,
}

impl SealedRecord for User {
    const TABLE: &'static str = "users";
}

/// The claims as the provider gave them. The config's `claims` apply when they are read, so a reload changes those.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ProviderClaims {
    #[serde(with = "raw_json")]
    pub id_token: Json,
    #[serde(with = "raw_json")]
    pub userinfo: Json,
}

impl ProviderClaims {
    pub fn merged(&self) -> Json {
        let mut claims = self.id_token.object().unwrap_or_default();
        for (name, value) in self.userinfo.object().unwrap_or_default().iter() {
            claims.insert(&name, value);
        }
        claims.into()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ProviderTokens {
    pub access_token: String,
    pub access_expires_at: Option<i64>,
    pub refresh_token: Option<String>,
    /// The access token never expires, and serves to ask about the user, as that of a GitHub OAuth app does.
    pub is_lasting: bool,
    /// The last renewal left the refresh token as it was, so a renewal whose answer is lost costs nothing.
    pub keeps_refresh_token: bool,
    /// When a renewal was sent whose answer has not been saved. The provider may have replaced `refresh_token` then.
    pub unanswered_since: Option<i64>,
}

impl ProviderTokens {
    pub fn can_check_user(&self) -> bool {
        self.refresh_token.is_some() || self.is_lasting
    }
}

#[derive(Clone)]
pub struct StoredUser {
    pub id: String,
    pub user: User,
    pub version: i64,
    pub lease_until: i64,
    pub checked_at: i64,
}

/// One line of the list of users.
pub struct UserSummary {
    pub id: String,
    pub sub: String,
    pub label: String,
    pub checked_at: i64,
    pub client_count: i64,
    pub key_count: i64,
}

/// A row's id. It doesn't depend on `cluster.secret`, so it stays the same through a change of that.
pub fn id_of(caller_id: &str) -> String {
    hex(&sha256(caller_id.as_bytes()))
}

/// A version is random, so that a row which was deleted and made again never has an earlier one.
pub fn new_version() -> i64 {
    fastrand::i64(1..)
}

impl StoredUser {
    /// When the user must sign in again, if the provider can't be asked about them.
    pub fn vouched_until(&self) -> i64 {
        if self.user.tokens.can_check_user() { i64::MAX } else { self.checked_at + UNCHECKED_LIFETIME_MS }
    }

    /// Writes the row, unless it has changed since it had the version `replacing`.
    pub fn update(&self, store: &Store, replacing: i64) -> Statement {
        sql("UPDATE users SET sealed = $3, version = $4, lease_until = $5, checked_at = $6 \
             WHERE id = $1 AND version = $2 RETURNING id")
        .bind(&*self.id)
        .bind(replacing)
        .bind(store.seal(&self.id, &self.user))
        .bind(self.version)
        .bind(self.lease_until)
        .bind(self.checked_at)
        .required()
    }
}

pub async fn load(store: &Store, id: &str) -> Result<Option<StoredUser>, StoreError> {
    let select = sql("SELECT sealed, version, lease_until, checked_at FROM users WHERE id = $1");
    let Some(row) = store.find(select.bind(id)).await? else { return Ok(None) };
    Ok(Some(StoredUser {
        id: id.into(),
        user: store.unseal(id, row.text(0))?,
        version: row.integer(1),
        lease_until: row.integer(2),
        checked_at: row.integer(3),
    }))
}

/// Writes a user who has just signed in, over whatever the row held.
pub fn upsert(store: &Store, id: &str, user: &User) -> Statement {
    sql("INSERT INTO users VALUES ($1, $2, $3, 0, $4, 0) ON CONFLICT (id) \
         DO UPDATE SET sealed = $2, version = $3, lease_until = 0, checked_at = $4, retry_at = 0")
    .bind(id)
    .bind(store.seal(id, user))
    .bind(new_version())
    .bind(now_ms())
}

/// Deletes a user, and with them their grants, personal keys and browser sign-ins. Returns whether there was one.
pub async fn revoke(accounts: &Accounts, id: &str) -> Result<bool, StoreError> {
    accounts
        .commit_change(vec![sql("DELETE FROM users WHERE id = $1 RETURNING id").bind(id).required()], id)
        .await
}

/// As `revoke`, unless the user has signed in again since the row had this version.
pub async fn revoke_version(accounts: &Accounts, id: &str, version: i64) -> Result<bool, StoreError> {
    let delete = sql("DELETE FROM users WHERE id = $1 AND version = $2 RETURNING id");
    accounts.commit_change(vec![delete.bind(id).bind(version).required()], id).await
}

/// Ends a user's grants and browser sign-ins, unless the row has changed since it was read. Their keys stay, and work
/// again after their next sign-in, since a provider refuses a token for many reasons besides a disabled account.
pub async fn suspend(accounts: &Accounts, stored: &StoredUser) -> Result<bool, StoreError> {
    let mut suspended =
        StoredUser { version: new_version(), lease_until: 0, checked_at: 0, ..stored.clone() };
    suspended.user.tokens = ProviderTokens::default();
    let delete = |table| sql(format!("DELETE FROM {table} WHERE user_id = $1")).bind(&*stored.id);
    let statements =
        vec![suspended.update(&accounts.store, stored.version), delete("grants"), delete("sessions")];
    accounts.commit_change(statements, &stored.id).await
}

pub async fn list(store: &Store) -> Result<Vec<UserSummary>, StoreError> {
    let now = now_ms();
    let columns = format!(
        "checked_at, \
         (SELECT count(*) FROM grants WHERE user_id = users.id AND generation > 0 AND expires_at > {now}), \
         (SELECT count(*) FROM api_keys WHERE user_id = users.id AND expires_at > {now})"
    );
    let summary = |row: &SqlRow, user: User| {
        Some(UserSummary {
            id: row.text(0).into(),
            sub: user.sub,
            label: user.label,
            checked_at: row.integer(2),
            client_count: row.integer(3),
            key_count: row.integer(4),
        })
    };
    let mut users = scan(store, &columns, summary).await?;
    users.sort_by_cached_key(|user| user.label.to_lowercase());
    Ok(users)
}

/// Takes up to `count` owners of live keys who were last checked before `checked_before`. No replica gets them again
/// before `retry_at`.
pub async fn take_key_owners_to_check(
    store: &Store,
    checked_before: i64,
    retry_at: i64,
    count: i64,
) -> Result<Vec<String>, StoreError> {
    let now = now_ms();
    let due = sql("SELECT id FROM users WHERE checked_at > 0 AND checked_at < $1 AND retry_at < $2 \
                   AND EXISTS (SELECT 1 FROM api_keys WHERE user_id = users.id AND expires_at > $2) \
                   ORDER BY retry_at LIMIT $3");
    let mut taken = Vec::new();
    for row in store.query(due.bind(checked_before).bind(now).bind(count)).await? {
        let take = sql("UPDATE users SET retry_at = $3 WHERE id = $1 AND retry_at < $2 RETURNING id");
        if store.commit([take.bind(row.text(0)).bind(now).bind(retry_at).required()]).await? {
            taken.push(row.text(0).into());
        }
    }
    Ok(taken)
}
