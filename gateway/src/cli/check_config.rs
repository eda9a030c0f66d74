//! Finds all that is wrong with a config before anything is connected to.

use std::sync::Arc;

use super::arguments::{Arguments, CheckArgs};
use super::direct_upstreams::DirectUpstreams;
use crate::cluster::{Cluster, Sealer};
use crate::config::{Config, ConfigError, Files};
use crate::discovery::{self, DiscoveryReport};
use crate::server;
use crate::store::StoreLocation;
use crate::telemetry::secrets;

/// Refuses all that `serve` would refuse or skip, short of opening ports and files to write. The error holds every fault.
pub async fn validate(
    arguments: &Arguments,
    options: &CheckArgs,
) -> Result<(DirectUpstreams, Vec<DiscoveryReport>), ConfigError> {
    let files = if options.no_secrets { Files::with_stand_ins() } else { Files::default() };
    let config = Config::load_partly(&arguments.config, Arc::new(files), None)?;
    secrets::add(&config.secrets);
    let mut errors = config.errors().to_vec();
    // These checks would misjudge a config of which a part could not be read.
    if errors.is_empty() {
        errors.extend(server::require_auth(&config, Some(config.listen())).err());
        errors.extend(server::listener_tls(&config).err());
        errors.extend(cluster_of(&config).err());
        let store_error = config.store().and_then(|_| StoreLocation::of(&config).err());
        errors.extend(store_error.map(|error| ConfigError::new(error.to_string()).under("store")));
    }
    let (config, found) = if options.connect && errors.is_empty() {
        discovery::discover(config).await
    } else {
        (config, Vec::new())
    };
    let of_teams = |config: &Config| -> Vec<_> {
        config
            .refused
            .iter()
            .filter(|refused| refused.is_file())
            .map(|refused| refused.error.clone())
            .collect()
    };
    errors.extend(of_teams(&config));
    match DirectUpstreams::new(config) {
        Ok(upstreams) => {
            errors.extend(of_teams(&upstreams.runtime.config));
            ConfigError::none_of(errors).map(|()| (upstreams, found))
        }
        Err(error) => {
            Err(ConfigError::none_of(errors.into_iter().chain([error.clone()])).err().unwrap_or(error))
        }
    }
}

/// `None` without `cluster.redis`.
pub fn cluster_of(config: &Config) -> Result<Option<Cluster>, ConfigError> {
    let Some(redis) = config.cluster.redis() else { return Ok(None) };
    let cluster =
        Sealer::new(&config.cluster.secret).and_then(|sealer| Cluster::new(Arc::new(sealer), Some(&redis)));
    cluster.map(Some).map_err(|message| ConfigError::new(message).under("redis").under("cluster"))
}

pub fn warnings(DirectUpstreams { runtime }: &DirectUpstreams) -> Vec<String> {
    let label = |(upstream, warning): (Option<&str>, &str)| {
        let prefix = upstream.map(|name| format!("{name}: ")).unwrap_or_default();
        secrets::mask(&format!("{prefix}{warning}")).into_owned()
    };
    // A pull request is checked on another machine than the one that serves.
    let audit = runtime.config.audit.as_ref().filter(|_| !runtime.config.files.stands_in_for_secrets());
    let audit_folder = audit.and_then(|audit| audit.file_path()?.parent());
    let audit_warning = audit_folder.filter(|folder| !folder.is_dir()).map(|folder| {
        format!("audit: the folder {} does not exist here, and `serve` needs it", folder.display())
    });
    // A Service is no part of the files that are being checked.
    let of_services = runtime.config.refused.iter().map(|refused| refused.error.to_string());
    runtime.warnings().map(label).chain(audit_warning).chain(of_services).collect()
}
