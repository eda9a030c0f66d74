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

const WRONG_SECRET: &str = "it was sealed with a secret that `cluster.secret` doesn't list. Check that the secret here \
    is the gateway's, with no stray line break. To change it, list the old one after the new one, and run `trunkline \
    store reseal`. If the old one is lost, `--drop-unreadable` deletes the sign-ins and keys that it sealed";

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

/// Finds what would keep a PostgreSQL store from opening. It changes nothing, since a check by a newer release must not
/// migrate the store under the running one.
pub async fn try_connection(location: StoreLocation, config: &Config) -> Result<(), StoreError> {
    let store =
        Store::connect(location, Arc::new(Sealer::new(&sealing_secrets(config)).map_err(StoreError)?))?;
    if store.find(sql("SELECT 1 WHERE has_schema_privilege(current_schema(), 'CREATE')")).await?.is_none() {
        return Err(StoreError("its user may not create tables; make that user the database's owner".into()));
    }
    let is_in_use = store.find(sql("SELECT 1 WHERE to_regclass('secrets') IS NOT NULL")).await?.is_some();
    if is_in_use && known_secrets(&store, &store.sealer()).await?.contains(&false) {
        return Err(StoreError(WRONG_SECRET.into()));
    }
    Ok(())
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
    if known_secrets(store, sealer).await?.contains(&false) {
        return Ok(false);
    }
    store.query(add_secret(sealer)).await.map(|_| true)
}

/// Whether the store is new, or one of the config's secrets has sealed any of it.
pub async fn knows_any_secret(store: &Store) -> Result<bool, StoreError> {
    let known = known_secrets(store, &store.sealer()).await?;
    Ok(known.is_empty() || known.contains(&true))
}

/// For each secret that the store needs, whether `sealer` has it.
async fn known_secrets(store: &Store, sealer: &Sealer) -> Result<Vec<bool>, StoreError> {
    let proofs = store.query(sql("SELECT id, sealed FROM secrets")).await?;
    Ok(proofs.iter().map(|row| open_bytes(sealer, "secrets", row.text(0), row.text(1)).is_some()).collect())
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
