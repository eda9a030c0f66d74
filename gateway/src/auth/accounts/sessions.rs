//! The table of browsers that are signed in to the console, and of the links that `trunkline console` prints. A row's
//! id is the digest of the secret in the cookie or the link.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::scan::scan;
use crate::store::{SealedRecord, Statement, Store, StoreError, raw_json, sql};
use crate::telemetry::{millis, now_ms};
use crate::util::crypto::{hex, random_secret, sha256};
use crate::wire::json::Json;

pub const SESSION_LIFETIME: Duration = Duration::from_secs(8 * 3600);
/// The `sub` of `SessionHolder::Operator`.
pub const OPERATOR: &str = "operator";
const LINK_LIFETIME: Duration = Duration::from_secs(300);
const MAX_SESSIONS_PER_USER: i64 = 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionHolder {
    /// Someone who signed in at the provider, by the id of their row.
    User(String),
    /// Whoever ran `trunkline console --claims`.
    Claims(#[serde(with = "raw_json")] Json),
    /// Whoever ran `trunkline console`, who can read the config and so is an admin.
    Operator,
}

impl SessionHolder {
    pub fn user_id(&self) -> Option<&str> {
        match self {
            SessionHolder::User(user_id) => Some(user_id),
            SessionHolder::Claims(_) | SessionHolder::Operator => None,
        }
    }

    /// Whether they came by a link that was made for this `sub` or email.
    pub fn is_linked_as(&self, name: &str) -> bool {
        match self {
            SessionHolder::Claims(claims) => {
                ["sub", "email"].iter().any(|claim| claims.string(claim).as_deref() == Some(name))
            }
            SessionHolder::Operator => name == OPERATOR,
            SessionHolder::User(_) => false,
        }
    }
}

#[derive(Serialize, Deserialize)]
struct ConsoleSession {
    holder: SessionHolder,
    is_link: bool,
}

impl SealedRecord for ConsoleSession {
    const TABLE: &'static str = "sessions";
}

fn id_of(secret: &str) -> String {
    hex(&sha256(secret.as_bytes()))
}

fn insert(store: &Store, secret: &str, session: &ConsoleSession) -> Statement {
    let id = id_of(secret);
    let user_id = session.holder.user_id();
    let lifetime = if session.is_link { LINK_LIFETIME } else { SESSION_LIFETIME };
    let insert = sql("INSERT INTO sessions VALUES ($1, $2, $3, $4)");
    insert.bind(&*id).bind(user_id).bind(store.seal(&id, session)).bind(now_ms() + millis(lifetime))
}

/// The secret for a user's cookie, and the statements that make it valid.
pub fn begin(store: &Store, user_id: &str) -> (String, [Statement; 2]) {
    let secret = random_secret();
    let insert = insert(
        store,
        &secret,
        &ConsoleSession { holder: SessionHolder::User(user_id.into()), is_link: false },
    );
    let trim = sql("DELETE FROM sessions WHERE user_id = $1 AND id NOT IN \
        (SELECT id FROM sessions WHERE user_id = $1 ORDER BY expires_at DESC LIMIT $2)");
    (secret, [insert, trim.bind(user_id).bind(MAX_SESSIONS_PER_USER)])
}

/// Gives the secret for a link.
pub async fn create_link(store: &Store, holder: SessionHolder) -> Result<String, StoreError> {
    let secret = random_secret();
    store.query(insert(store, &secret, &ConsoleSession { holder, is_link: true })).await?;
    Ok(secret)
}

/// Uses up a link, and gives the secret for a cookie in its place.
pub async fn redeem_link(store: &Store, link_secret: &str) -> Result<Option<String>, StoreError> {
    let Some(link) = load(store, link_secret).await?.filter(|session| session.is_link) else {
        return Ok(None);
    };
    let secret = random_secret();
    let delete = sql("DELETE FROM sessions WHERE id = $1 RETURNING id").bind(id_of(link_secret)).required();
    let insert = insert(store, &secret, &ConsoleSession { is_link: false, ..link });
    Ok(store.commit([delete, insert]).await?.then_some(secret))
}

pub async fn holder_of(store: &Store, cookie_secret: &str) -> Result<Option<SessionHolder>, StoreError> {
    Ok(load(store, cookie_secret).await?.filter(|session| !session.is_link).map(|session| session.holder))
}

async fn load(store: &Store, secret: &str) -> Result<Option<ConsoleSession>, StoreError> {
    let id = id_of(secret);
    let select = sql("SELECT sealed FROM sessions WHERE id = $1 AND expires_at > $2");
    Ok(store
        .find(select.bind(&*id).bind(now_ms()))
        .await?
        .and_then(|row| store.unseal(&id, row.text(0)).ok()))
}

pub async fn end(store: &Store, cookie_secret: &str) -> Result<(), StoreError> {
    delete(store, id_of(cookie_secret)).await
}

/// Ends the links, and the sessions that came by a link, that were made for this `sub`. Returns how many there were.
pub async fn end_linked(store: &Store, sub: &str) -> Result<usize, StoreError> {
    let ids = scan(store, "expires_at", |row, session: ConsoleSession| {
        session.holder.is_linked_as(sub).then(|| row.text(0).to_owned())
    });
    let ids = ids.await?;
    for id in &ids {
        delete(store, id.clone()).await?;
    }
    Ok(ids.len())
}

async fn delete(store: &Store, id: String) -> Result<(), StoreError> {
    store.query(sql("DELETE FROM sessions WHERE id = $1").bind(id)).await.map(drop)
}

/// Returns false if the form with this random id has been sent before, at any replica.
pub async fn claim_form(store: &Store, form_id: &str) -> Result<bool, StoreError> {
    const REMEMBERED_MS: i64 = 86_400_000;
    let insert = sql("INSERT INTO finished_flows VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id");
    let id = hex(&sha256(format!("form {form_id}").as_bytes()));
    store.commit([insert.bind(id).bind(now_ms() + REMEMBERED_MS).required()]).await
}
