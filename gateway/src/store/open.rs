//! Opens a config's store, and makes sure that the config's secrets open its rows. What is not async here blocks.

use std::sync::Arc;

use super::database::{Store, block_on, open_bytes, seal_bytes};
use super::error::StoreError;
use super::location::StoreLocation;
use super::schema;
use super::statement::sql;
use crate::cluster::Sealer;
use crate::config::{Config, Secret};
use crate::util::state_dir::StateDir;

const WRONG_SECRET: &str = "it was sealed with a secret that `cluster.secret` doesn't list. List that one after the \
    new one, and run `trunkline store reseal`. If it is lost, `trunkline store reseal --drop-unreadable` starts \
    afresh, and everyone signs in again";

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
    match block_on(is_sealed_by(&store, &store.sealer())) {
        Ok(true) => Ok(store),
        Ok(false) => Err(unusable(&store.location, WRONG_SECRET)),
        Err(error) => Err(unusable(&store.location, &error.0)),
    }
}

/// As `open`, but the store may have been sealed with another secret.
pub fn open_unverified(config: &Config) -> Result<Store, StoreError> {
    let location = StoreLocation::of(config)?;
    let sealer = Arc::new(Sealer::new(&sealing_secrets(config)).map_err(StoreError)?);
    let proof = secret_proof(&sealer);
    let opened = Store::connect(location.clone(), sealer)
        .and_then(|store| block_on(schema::migrate(&store, proof)).map(|()| store));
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
    match block_on(is_sealed_by(store, &sealer)) {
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

/// The value of `trunkline.sealed`. Only a finished reseal replaces it.
pub(super) fn secret_proof(sealer: &Sealer) -> String {
    seal_bytes(sealer, "trunkline", "store", b"")
}

async fn is_sealed_by(store: &Store, sealer: &Sealer) -> Result<bool, StoreError> {
    let row = store.find(sql("SELECT sealed FROM trunkline")).await?;
    Ok(row.is_some_and(|row| open_bytes(sealer, "trunkline", "store", row.text(0)).is_some()))
}
