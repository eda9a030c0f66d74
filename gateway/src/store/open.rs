//! Opens a config's store, and makes sure that the config's secrets open its rows. What is not async here blocks.

use std::sync::Arc;

use super::database::{Store, block_on, open_bytes, seal_bytes};
use super::error::StoreError;
use super::location::StoreLocation;
use super::schema;
use super::statement::{Statement, sql};
use crate::cluster::Sealer;
use crate::config::{Config, Secret};
use crate::util::state_dir::StateDir;

const WRONG_SECRET: &str = "it was sealed with a secret that `cluster.secret` doesn't list. List that one after the \
    new one, and run `trunkline store reseal`. If it is lost, `trunkline store reseal --drop-unreadable` deletes \
    what it sealed";

/// The secrets for the store's rows, of which the first seals. The one in `state_dir` always opens, so that setting
/// `cluster.secret` for the first time loses nothing.
pub fn sealing_secrets(config: &Config) -> Vec<Secret> {
    let state = StateDir::new(config.state_dir.as_ref().map(|path| &*path.0));
    if config.cluster.secret.is_empty() {
        return vec![Sealer::stored_secret(&state)];
    }
    config.cluster.secret.iter().cloned().chain(Sealer::existing_secret(&state)).collect()
}

pub fn open(config: &Config) -> Result<Store, StoreError> {
    let store = open_unverified(config)?;
    match block_on(adopt_secrets(&store, &store.sealer())) {
        Ok(true) => Ok(store),
        Ok(false) => Err(unusable(&store.location, WRONG_SECRET)),
        Err(error) => Err(unusable(&store.location, &error.0)),
    }
}

/// As `open`, but the store may have been sealed with another secret.
pub fn open_unverified(config: &Config) -> Result<Store, StoreError> {
    let location = StoreLocation::of(config)?;
    let sealer = Arc::new(Sealer::new(&sealing_secrets(config)).map_err(StoreError)?);

    let opened = Store::connect(location.clone(), sealer)
        .and_then(|store| block_on(schema::migrate(&store)).map(|()| store));
    opened.map_err(|error| unusable(&location, &error.0))
}

/// Connects, and changes nothing: a check by a newer release must not migrate the store under the running one.
pub async fn try_connection(location: StoreLocation, config: &Config) -> Result<(), StoreError> {
    let sealer = Arc::new(Sealer::new(&config.cluster.secret).map_err(StoreError)?);
    Store::connect(location, sealer)?.query(sql("SELECT 1")).await.map(drop)
}

/// The sealer for a reload that changes the secrets. It is refused unless it is seen to open the store.
pub fn verified_sealer(store: &Store, secrets: &[Secret]) -> Result<Arc<Sealer>, StoreError> {
    let sealer = Arc::new(Sealer::new(secrets).map_err(StoreError)?);
    match block_on(adopt_secrets(store, &sealer)) {
        Ok(true) => Ok(sealer),
        Ok(false) => Err(unusable(&store.location, WRONG_SECRET)),
        Err(error) => {
            Err(unusable(&store.location, &format!("{error}, so `cluster.secret` can't change now")))
        }
    }
}

fn unusable(location: &StoreLocation, why: &str) -> StoreError {
    StoreError(format!("the store at {location} can't be used: {why}"))
}

/// Whether `sealer` opens whatever the store may hold. If so, the store needs its first secret from now on.
async fn adopt_secrets(store: &Store, sealer: &Sealer) -> Result<bool, StoreError> {
    let proofs = store.query(sql("SELECT id, sealed FROM secrets")).await?;
    if !proofs.iter().all(|row| open_bytes(sealer, "secrets", row.text(0), row.text(1)).is_some()) {
        return Ok(false);
    }
    store.query(add_secret(sealer)).await.map(|_| true)
}

fn add_secret(sealer: &Sealer) -> Statement {
    let id = sealer.opaque_name(b"store");
    let proof = seal_bytes(sealer, "secrets", &id, b"");
    sql("INSERT INTO secrets VALUES ($1, $2) ON CONFLICT DO NOTHING").bind(id).bind(proof)
}

/// Notes that every row is now sealed with the first secret of `sealer`.
pub(super) async fn forget_older_secrets(store: &Store, sealer: &Sealer) -> Result<(), StoreError> {
    store.commit([sql("DELETE FROM secrets"), add_secret(sealer)]).await.map(drop)
}
