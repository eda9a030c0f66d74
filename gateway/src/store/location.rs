//! Which database a config's store is.

use std::fmt;
use std::path::PathBuf;

use tokio_postgres::config::Host;

use super::error::StoreError;
use super::postgres::connection_settings;
use crate::config::{Config, StoreConfig};
use crate::util::crypto::{hex, sha256};
use crate::util::state_dir::StateDir;

#[derive(Clone)]
pub enum StoreLocation {
    Sqlite(PathBuf),
    Postgres(StoreConfig),
}

impl StoreLocation {
    /// With no `state_dir`, each config file has a database of its own, so that a trial's keys don't open production.
    pub fn of(config: &Config) -> Result<StoreLocation, StoreError> {
        if let Some(settings) = config.store() {
            connection_settings(&settings)?;
            return Ok(StoreLocation::Postgres(settings));
        }
        if let Some(folder) = &config.state_dir {
            return Ok(StoreLocation::Sqlite(folder.0.join("store.db")));
        }
        // The file itself is not resolved: in a Kubernetes volume it is a link, whose target changes at each update.
        let folder = config.path.parent().and_then(|folder| folder.canonicalize().ok());
        let path = folder
            .zip(config.path.file_name())
            .map_or(config.path.clone(), |(folder, name)| folder.join(name));
        let name = format!("stores/{}.db", hex(&sha256(path.as_os_str().as_encoded_bytes())[..8]));
        let file = StateDir::new(None).path_of(&name);
        file.map(StoreLocation::Sqlite)
            .ok_or_else(|| StoreError("neither HOME nor XDG_STATE_HOME is set; set `state_dir`".into()))
    }
}

/// It holds no password.
impl fmt::Display for StoreLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = match self {
            StoreLocation::Sqlite(path) => return path.display().fmt(formatter),
            StoreLocation::Postgres(settings) => connection_settings(settings).unwrap_or_default(),
        };
        let host = match settings.get_hosts().first() {
            Some(Host::Tcp(name)) => name,
            _ => "",
        };
        let port = settings.get_ports().first().unwrap_or(&5432);
        write!(formatter, "postgres://{host}:{port}/{}", settings.get_dbname().unwrap_or_default())
    }
}
