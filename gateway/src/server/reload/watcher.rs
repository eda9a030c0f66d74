//! Changes the config in force: on SIGHUP, when one of its files changes, and when discovery finds something else.
//!
//! Files are polled and compared by content, which also notices a swapped symlink. SIGHUP loads them at once, even while
//! they keep changing.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::loader::{ConfigLoader, LoadedConfig};
use super::status::{self, ReloadOutcome, ValidityGauges};
use crate::config::{Config, ConfigError, Files, InputScope};
use crate::discovery::DiscoveryFollower;
use crate::doors::admin::AdminState;
use crate::server::control::ControlHandle;
use crate::server::prepare::PreparedConfig;
use crate::snapshot::RuntimeConfig;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The files must stay the same for this long before they are loaded, so that a half-written one is not.
const DEBOUNCE: Duration = Duration::from_millis(250);
/// How often a reload waits for delegated files to stay the same. No team may hold up the main file's changes.
const MAX_WAITS_FOR_TEAMS: usize = 2;

/// Makes a new config ready to serve, given the current one. It blocks.
pub type PrepareConfig =
    Arc<dyn Fn(Config, &RuntimeConfig) -> Result<PreparedConfig, ConfigError> + Send + Sync>;

/// Watches the config file, and every file that it refers to.
pub struct ConfigWatcher {
    loader: Arc<ConfigLoader>,
    /// The files that the last load read, whether that config was applied or not.
    files: Arc<Files>,
    sighup: Signal,
}

/// The way to a running gateway's config.
struct ConfigSwitch {
    admin: Arc<AdminState>,
    prepare: PrepareConfig,
    control: ControlHandle,
}

impl ConfigSwitch {
    fn current(&self) -> Arc<RuntimeConfig> {
        self.admin.gateway.snapshot().runtime.clone()
    }

    /// Runs `work` on the blocking pool, and makes an error of a panic.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&RuntimeConfig, &PrepareConfig) -> Result<T, ConfigError> + Send + 'static,
    ) -> Result<T, ConfigError> {
        let (current, prepare) = (self.current(), self.prepare.clone());
        let done = spawn_blocking(move || work(&current, &prepare)).await;
        done.unwrap_or_else(|panic| {
            Err(ConfigError::new(format!("the config could not be prepared: {panic}")))
        })
    }

    /// Switches to what `change` makes of the config in force, if it makes anything.
    async fn amend(&self, change: impl FnOnce(&Config) -> Option<Config> + Send + 'static) {
        let amending = async {
            let preparing = self.blocking(|current, prepare| {
                change(&current.config).map(|it| prepare(it, current)).transpose()
            });
            match preparing.await? {
                Some(prepared) => self.control.reload(prepared, None).await,
                None => Ok(()),
            }
        };
        if let Err(error) = amending.await {
            tracing::error!(error = error.to_string(), "the config in force could not be updated");
        }
    }

    /// Waits for `loading`, and meanwhile applies the main file's revocations, since a team's large file can make a load
    /// slow.
    async fn revoking_during<T>(&self, loading: impl Future<Output = T>) -> T {
        let mut loading = pin!(loading);
        let files = self.current().config.files.clone();
        let mut applied = Some(files.digest_as_read(InputScope::Main));
        let mut before = digest_now(&files, InputScope::Main).await;
        loop {
            if let Ok(loaded) = timeout(DEBOUNCE, &mut loading).await {
                return loaded;
            }
            let now = digest_now(&files, InputScope::Main).await;
            if now == before && now != applied {
                self.amend(Config::with_revocations).await;
                applied = now;
            }
            before = now;
        }
    }
}

impl ConfigWatcher {
    pub fn new(loader: ConfigLoader, files: Arc<Files>, sighup: Signal) -> ConfigWatcher {
        ConfigWatcher { loader: Arc::new(loader), files, sighup }
    }

    /// Runs until the task is aborted.
    pub async fn run(mut self, admin: Arc<AdminState>, prepare: PrepareConfig, control: ControlHandle) {
        let switch = ConfigSwitch { admin, prepare, control };
        let mut discovery = DiscoveryFollower::new(&switch.current().config);
        let mut gauges = ValidityGauges::default();
        let mut polls = interval(POLL_INTERVAL);
        polls.set_missed_tick_behavior(MissedTickBehavior::Delay);
        discovery.follow(&switch.current().config);
        gauges.set(&switch.current().config, None);
        loop {
            let is_forced = tokio::select! {
                biased;
                _ = self.sighup.recv() => true,
                _ = polls.tick() => false,
                () = discovery.until_change() => {
                    let found = discovery.found();
                    switch.amend(|config| (*config.discovered() != found).then(|| config.with_discovered(found))).await;
                    discovery.follow(&switch.current().config);
                    gauges.set(&switch.current().config, switch.admin.last_reload.load().as_deref());
                    continue;
                }
            };
            if !is_forced && self.is_as_loaded(InputScope::All).await {
                continue;
            }
            let outcome = self.reload(is_forced, &switch).await;
            if outcome.is_err() {
                switch.amend(Config::with_revocations).await;
            }
            let current = switch.current();
            let status = status::status_of(&outcome, &current.config);
            discovery.follow(&current.config);
            gauges.set(&current.config, Some(&status));
            status::report(&outcome, status, &switch.admin);
        }
    }

    async fn reload(&mut self, mut is_forced: bool, switch: &ConfigSwitch) -> ReloadOutcome {
        let (prepared, tls, needs_restart) = loop {
            is_forced = is_forced || self.until_stable().await;
            self.files = Arc::default();
            let (loader, files) = (self.loader.clone(), self.files.clone());
            let loading = switch.blocking(move |current, prepare| {
                let LoadedConfig { config, tls, needs_restart } = loader.load(files, &current.config)?;
                Ok((prepare(config, current)?, tls, needs_restart))
            });
            let before = switch.current();
            let loaded = switch.revoking_during(loading).await;
            // Not even SIGHUP may bring back a key that was revoked during the load.
            is_forced = is_forced && Arc::ptr_eq(&before, &switch.current());
            // If a file has changed during the load, the config may mix old and new, so it is loaded again.
            if is_forced || self.is_as_loaded(InputScope::Main).await {
                break loaded?;
            }
        };
        switch.control.reload(prepared, tls).await.map(|()| needs_restart)
    }

    /// Waits for SIGHUP, or until two digests in a row agree. Returns whether it was the signal.
    async fn until_stable(&mut self) -> bool {
        let mut waits = 0;
        loop {
            let scope = if waits < MAX_WAITS_FOR_TEAMS { InputScope::All } else { InputScope::Main };
            let main_before = digest_now(&self.files, InputScope::Main).await;
            let before = digest_now(&self.files, scope).await;
            let got_signal = timeout(DEBOUNCE, self.sighup.recv()).await.is_ok();
            waits += 1;
            let is_stable = digest_now(&self.files, scope).await == before
                || waits == MAX_WAITS_FOR_TEAMS
                    && digest_now(&self.files, InputScope::Main).await == main_before;
            if got_signal || is_stable {
                return got_signal;
            }
        }
    }

    /// Whether the files are as the last load read them.
    async fn is_as_loaded(&self, scope: InputScope) -> bool {
        digest_now(&self.files, scope).await == Some(self.files.digest_as_read(scope))
    }
}

/// A digest of what `files` hold now.
async fn digest_now(files: &Arc<Files>, scope: InputScope) -> Option<u64> {
    let files = files.clone();
    spawn_blocking(move || files.digest_now(scope)).await.ok()
}
