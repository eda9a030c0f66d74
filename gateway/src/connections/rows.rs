//! The table of connections, with one row for each user and upstream.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::auth::accounts::scan;
use crate::auth::accounts::users::new_version;
use crate::store::{SealedRecord, Statement, Store, StoreError, sql};
use crate::util::crypto::{hex, sha256};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ConnectionRecord {
    pub upstream: String,
    /// `caller.id`.
    pub caller_id: String,
    /// The user's `sub`, and what pages call them, for `trunkline revoke`.
    pub sub: String,
    pub label: String,
    /// The upstream's addresses or command at the time. An upstream that has none of them is another one.
    pub addresses: Vec<String>,
    /// Random, and new whenever the user connects, since they may have chosen another account.
    pub account: String,
    pub connected_at: i64,
    pub secrets: IndexMap<String, String>,
    /// `None` until the user has signed in there, and once the refresh token is refused.
    pub tokens: Option<UpstreamTokens>,
    /// The scopes that the user was last asked for.
    pub scopes: Vec<String>,
    /// Those that the upstream has since said it needs as well.
    pub wanted_scopes: Vec<String>,
}

impl SealedRecord for ConnectionRecord {
    const TABLE: &'static str = "connections";
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UpstreamTokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// When the access token is renewed in the background, and when it is no longer sent.
    pub renew_at: i64,
    pub expires_at: i64,
    pub server: TokenServer,
}

impl UpstreamTokens {
    /// A renewal may give the same token a longer life.
    pub fn is_same_as(&self, other: &UpstreamTokens) -> bool {
        self.access_token == other.access_token && self.renew_at == other.renew_at
    }
}

/// Where tokens came from, and the client that got them. They are renewed and revoked there, whatever the upstream names
/// later.
#[derive(Clone, Serialize, Deserialize)]
pub struct TokenServer {
    pub token_url: String,
    pub revocation_url: Option<String>,
    pub resource: Option<String>,
    pub client: UpstreamClient,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UpstreamClient {
    pub id: String,
    pub origin: ClientOrigin,
    pub sends_secret_in_form: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientOrigin {
    /// The config's `client_id`, whose secret stays in the config. It holds that config's `issuer` and `token_url`.
    Configured(Option<String>, Option<String>),
    /// A dynamic registration, with the id of its row in `upstream_clients`.
    Registered { row_id: String, secret: Option<String> },
    /// The gateway's client id metadata document.
    Document,
}

#[derive(Clone)]
pub struct StoredConnection {
    pub id: String,
    pub record: ConnectionRecord,
    /// 0 for a row that is yet to be made.
    pub version: i64,
    pub lease_until: i64,
}

pub fn id_of(upstream: &str, caller_id: &str) -> String {
    hex(&sha256(format!("{}\n{upstream}\n{caller_id}", upstream.len()).as_bytes()))
}

impl StoredConnection {
    /// Writes the row, unless someone else has since it was read.
    pub fn write(&self, store: &Store) -> Statement {
        let text = match self.version {
            0 => {
                "INSERT INTO connections SELECT $1, $2, $3, $4 WHERE $5 = 0 ON CONFLICT DO NOTHING RETURNING id"
            }
            _ => {
                "UPDATE connections SET sealed = $2, version = $3, lease_until = $4 WHERE id = $1 AND version = $5 RETURNING id"
            }
        };
        let sealed = store.seal(&self.id, &self.record);
        sql(text)
            .bind(&*self.id)
            .bind(sealed)
            .bind(new_version())
            .bind(self.lease_until)
            .bind(self.version)
            .required()
    }

    pub fn delete(&self) -> Statement {
        sql("DELETE FROM connections WHERE id = $1 AND version = $2 RETURNING id")
            .bind(&*self.id)
            .bind(self.version)
            .required()
    }
}

pub async fn load(store: &Store, id: &str) -> Result<Option<StoredConnection>, StoreError> {
    let select = sql("SELECT sealed, version, lease_until FROM connections WHERE id = $1").bind(id);
    let Some(row) = store.find(select).await? else { return Ok(None) };
    // A row that doesn't open belongs to no upstream, so its user can replace it or delete it.
    let record = store.unseal(id, row.text(0)).unwrap_or_else(|error| {
        tracing::warn!("a connection can't be read, so its user must connect again: {error}");
        ConnectionRecord::default()
    });
    Ok(Some(StoredConnection { id: id.into(), record, version: row.integer(1), lease_until: row.integer(2) }))
}

/// The connections of the user with this id, `sub` or email.
pub async fn of_user(store: &Store, name: &str) -> Result<Vec<ConnectionRecord>, StoreError> {
    let is_exact = |record: &ConnectionRecord| record.caller_id == name || record.sub == name;
    let is_named = |record: &ConnectionRecord| is_exact(record) || record.label.eq_ignore_ascii_case(name);
    let mut records = scan(store, "version", |_, record| Some(record).filter(is_named)).await?;
    if records.iter().any(is_exact) {
        records.retain(is_exact);
    }
    Ok(records)
}
