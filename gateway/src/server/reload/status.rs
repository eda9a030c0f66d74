//! Tells operators how a reload ended and which files are broken: in the log, the metrics and the status page.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use crate::config::{Config, ConfigError};
use crate::doors::admin::{AdminState, ReloadStatus};
use crate::telemetry::metrics::{METRICS, ok_or_error};
use crate::telemetry::{secrets, timestamp};

/// `Ok` holds the keys whose change takes a restart.
pub type ReloadOutcome = Result<Vec<&'static str>, ConfigError>;

/// Keeps `trunkline_config_valid` up to date.
#[derive(Default)]
pub struct ValidityGauges {
    /// The `file` labels that are set.
    labels: HashSet<String>,
}

impl ValidityGauges {
    /// `config` is in force, and `last_reload` may have been refused.
    pub fn set(&mut self, config: &Config, last_reload: Option<&ReloadStatus>) {
        let of_teams =
            config.refused.iter().filter(|refused| refused.is_file()).map(|refused| &refused.source);
        let broken = of_teams.chain(last_reload.iter().flat_map(|reload| &reload.faulty_files));
        let valid = config.config_files().map(|file| (config.relative_path(file), 1));
        let values: HashMap<_, _> = valid.chain(broken.map(|file| (config.relative_path(file), 0))).collect();
        for gone in self.labels.iter().filter(|label| !values.contains_key(*label)) {
            let _ = METRICS.config_valid.remove_label_values(&[gone]);
        }
        for (label, value) in &values {
            METRICS.config_valid.with_label_values(&[label]).set(*value);
        }
        self.labels = values.into_keys().collect();
    }
}

pub fn status_of(outcome: &ReloadOutcome, config: &Config) -> ReloadStatus {
    let errors = outcome.clone().err().map(ConfigError::into_all).unwrap_or_default();
    let main_file: Arc<Path> = config.path.as_path().into();
    ReloadStatus {
        time: timestamp(SystemTime::now()),
        ok: outcome.is_ok(),
        error: outcome.as_ref().err().map(|error| secrets::mask(&error.all_lines()).into_owned()),
        faulty_files: errors.iter().map(|error| error.faulty_file().unwrap_or(&main_file).clone()).collect(),
        revocations_applied: config.has_revocations,
        needs_restart: outcome.clone().unwrap_or_default(),
    }
}

pub fn report(outcome: &ReloadOutcome, status: ReloadStatus, admin: &AdminState) {
    match outcome {
        Ok(keys) if keys.is_empty() => tracing::info!("config reloaded"),
        Ok(keys) => {
            tracing::warn!(
                needs_restart = keys.join(", "),
                "config reloaded, but for the keys that take a restart"
            );
        }
        Err(_) => tracing::error!(error = status.error, "config not reloaded"),
    }
    if status.revocations_applied {
        tracing::warn!(
            "the main file's removed keys and issuers and its new deny rules are in force all the same"
        );
    }
    METRICS.reloads.with_label_values(&[ok_or_error(outcome)]).inc();
    admin.last_reload.store(Some(Arc::new(status)));
}
