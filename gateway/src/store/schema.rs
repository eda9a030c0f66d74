//! Makes and migrates the tables, and keeps the one row that is about the store itself.

use super::database::Store;
use super::error::StoreError;
use super::location::StoreLocation;
use super::statement::sql;

/// The SQL that brings the store to version 1, 2 and so on. Version 3 changes no table. It adds forms of the call log's
/// blocks, whose lines an earlier release would leave out without a word.
const MIGRATIONS: [&str; 3] = [include_str!("v1.sql"), include_str!("v2.sql"), ""];
/// The tables that have an `id` and a `sealed` column.
pub const SEALED_TABLES: [&str; 12] = [
    "users",
    "grants",
    "api_keys",
    "sessions",
    "connections",
    "upstream_clients",
    "connect_flows",
    "approvals",
    "approval_arguments",
    "approvers",
    "call_names",
    "calls",
];

/// Every version reads this table first, so it never changes. `revision` counts the rows of `changes`, and `url` is
/// where a gateway last served from this store.
const CREATE_META: &str = "CREATE TABLE IF NOT EXISTS trunkline (id TEXT PRIMARY KEY, version BIGINT NOT NULL, \
                           revision BIGINT NOT NULL, url TEXT NOT NULL)";

/// Several replicas may do this at once.
pub async fn migrate(store: &Store) -> Result<(), StoreError> {
    let mut create = vec![
        sql(CREATE_META),
        sql("INSERT INTO trunkline VALUES ('store', 0, 0, '') ON CONFLICT DO NOTHING"),
        // This write shows a store that is read-only now, rather than at the first sign-in.
        sql("UPDATE trunkline SET version = version"),
    ];
    if matches!(store.location, StoreLocation::Postgres(_)) {
        // In PostgreSQL, two `CREATE TABLE IF NOT EXISTS` at once can fail.
        create.insert(0, sql("SELECT pg_advisory_xact_lock(hashtext('trunkline'))"));
    }
    store.commit(create).await?;
    loop {
        let version = store.find(sql("SELECT version FROM trunkline")).await?.map_or(0, |row| row.integer(0));
        let index = usize::try_from(version).unwrap_or(usize::MAX);
        if index == MIGRATIONS.len() {
            return Ok(());
        }
        let Some(migration) = MIGRATIONS.get(index) else {
            return Err(StoreError(format!(
                "it has version {version}, and this trunkline knows only up to {}; run the newer release that wrote it",
                MIGRATIONS.len()
            )));
        };
        let claim = sql("UPDATE trunkline SET version = version + 1 WHERE version = $1 RETURNING id");
        let migration = match store.location {
            // SQLite would otherwise keep such a table apart from its primary key, and every read would visit both.
            StoreLocation::Sqlite(_) => migration.replace("/* WITHOUT ROWID */", "WITHOUT ROWID"),
            StoreLocation::Postgres(_) => (*migration).into(),
        };
        let steps =
            migration.split(";\n").filter(|step| !step.trim().is_empty()).map(|step| sql(step.to_owned()));
        store
            .commit(std::iter::once(claim.bind(version).required()).chain(steps).collect::<Vec<_>>())
            .await?;
    }
}

/// Notes where the gateway serves, for `trunkline console`, since a flag or port 0 may have decided that.
pub async fn set_served_url(store: &Store, url: &str) -> Result<(), StoreError> {
    store.query(sql("UPDATE trunkline SET url = $1").bind(url)).await.map(drop)
}

pub async fn served_url(store: &Store) -> Result<Option<String>, StoreError> {
    let row = store.find(sql("SELECT url FROM trunkline WHERE url <> ''")).await?;
    Ok(row.map(|row| row.text(0).into()))
}
