//! Starts a reload on SIGHUP or when a file of the config changes, and reports how it ended.
//!
//! Files are polled and compared by content, which also notices a swapped symlink. SIGHUP loads them at once, even while
//! they keep changing.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::loader::{ConfigLoader, LoadedConfig};
use crate::config::{Config, ConfigError, Files};
use crate::doors::admin::{AdminState, ReloadStatus};
use crate::server::control::ControlHandle;
use crate::server::prepare::PreparedConfig;
use crate::snapshot::RuntimeConfig;
use crate::telemetry::metrics::{METRICS, ok_or_error};
use crate::telemetry::{secrets, timestamp};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The files must stay the same for this long before they are loaded, so that a half-written one is not.
const DEBOUNCE: Duration = Duration::from_millis(250);

/// Watches the config file, and every file that it refers to.
pub struct ConfigWatcher {
    loader: Arc<ConfigLoader>,
    /// The files that the last load read, whether that config was applied or not.
    files: Arc<Files>,
    sighup: Signal,
}

impl ConfigWatcher {
    pub fn new(loader: ConfigLoader, files: Arc<Files>, sighup: Signal) -> ConfigWatcher {
        ConfigWatcher { loader: Arc::new(loader), files, sighup }
    }

    /// Reloads until the task is aborted. `prepare` makes a new config ready to serve, given the current one.
    pub async fn run<Prepare>(mut self, admin: Arc<AdminState>, prepare: Prepare, control: ControlHandle)
    where
        Prepare: Fn(Config, &RuntimeConfig) -> Result<PreparedConfig, ConfigError> + Clone + Send + 'static,
    {
        self.report_validity(true);
        loop {
            let mut is_forced = self.until_change().await;
            let loaded = loop {
                is_forced = is_forced || self.until_stable().await;
                self.files = Arc::default();
                let loader = self.loader.clone();
                let files = self.files.clone();
                let current = admin.gateway.snapshot();
                let prepare = prepare.clone();
                let loaded = spawn_blocking(move || {
                    let LoadedConfig { config, tls, needs_restart } = loader.load(files, current.config())?;
                    Ok((prepare(config, &current.runtime)?, tls, needs_restart))
                })
                .await;
                // If a file has changed during the load, the config may mix old and new, so it is loaded again.
                if is_forced || self.is_as_loaded(self.digest_now().await) {
                    break loaded.unwrap_or_else(|panic| {
                        Err(ConfigError::new(format!("the config could not be prepared: {panic}")))
                    });
                }
            };
            let outcome = match loaded {
                Ok((prepared, tls, needs_restart)) => {
                    control.reload(prepared, tls).await.map(|()| needs_restart)
                }
                Err(error) => Err(error),
            };
            self.report_validity(outcome.is_ok());
            report(outcome, &admin);
        }
    }

    /// Waits for SIGHUP or a changed file. Returns whether it was the signal.
    async fn until_change(&mut self) -> bool {
        loop {
            let got_signal = timeout(POLL_INTERVAL, self.sighup.recv()).await.is_ok();
            if got_signal || !self.is_as_loaded(self.digest_now().await) {
                return got_signal;
            }
        }
    }

    /// Waits for SIGHUP, or until two digests in a row agree. Returns whether it was the signal.
    async fn until_stable(&mut self) -> bool {
        let mut previous = self.digest_now().await;
        loop {
            let got_signal = timeout(DEBOUNCE, self.sighup.recv()).await.is_ok();
            let digest = self.digest_now().await;
            if got_signal || digest == previous {
                return got_signal;
            }
            previous = digest;
        }
    }

    fn report_validity(&self, is_valid: bool) {
        METRICS.config_valid.with_label_values(&[self.loader.file_name()]).set(is_valid.into());
    }

    /// A digest of what the watched files hold now.
    async fn digest_now(&self) -> Option<u64> {
        let files = self.files.clone();
        spawn_blocking(move || files.digest_now()).await.ok()
    }

    /// Whether `digest` is that of the files as the last load read them.
    fn is_as_loaded(&self, digest: Option<u64>) -> bool {
        digest == Some(self.files.digest_from(0))
    }
}

/// Records a reload in the log, the metrics and the status page. `Ok` holds the keys whose change takes a restart.
fn report(outcome: Result<Vec<&'static str>, ConfigError>, admin: &AdminState) {
    match &outcome {
        Ok(keys) if keys.is_empty() => tracing::info!("config reloaded"),
        Ok(keys) => tracing::warn!(
            needs_restart = keys.join(", "),
            "config reloaded, but for the keys that take a restart"
        ),
        Err(error) => tracing::error!(error = error.to_string(), "config not reloaded"),
    }
    METRICS.reloads.with_label_values(&[ok_or_error(&outcome)]).inc();
    admin.last_reload.store(Some(Arc::new(ReloadStatus {
        time: timestamp(SystemTime::now()),
        ok: outcome.is_ok(),
        error: outcome.as_ref().err().map(|error| secrets::mask(&error.to_string()).into_owned()),
        faulty_file: outcome.as_ref().err().and_then(|error| Some(error.place.as_ref()?.file.clone())),
        needs_restart: outcome.unwrap_or_default(),
    })));
}
