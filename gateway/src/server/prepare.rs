//! Makes a config ready to serve, and reuses what has not changed since the previous one.

use std::sync::Arc;

use super::options::RunMode;
use crate::auth::accounts::Accounts;
use crate::call_log::CallLogWriter;
use crate::cluster::Sealer;
use crate::config::{Config, ConfigError};
use crate::memory;
use crate::routing::TargetDeps;
use crate::snapshot::RuntimeConfig;
use crate::store::{self, StoreError};
use crate::telemetry::audit::{Audit, AuditFile, LineQueue};
use crate::telemetry::secrets;
use crate::tools;
use crate::util::state_dir::StateDir;

/// Turns each config of one process into a `PreparedConfig`.
#[derive(Clone)]
pub struct ConfigPreparer {
    pub(super) target_deps: TargetDeps,
    pub(super) state: StateDir,
    pub(super) mode: RunMode,
}

/// A config that is ready to serve. None of it is in force yet, and it has connected to nothing.
pub struct PreparedConfig {
    pub runtime: Arc<RuntimeConfig>,
    pub sealer: Arc<Sealer>,
    /// The sealer that an open store must switch to, if `cluster.secret` has changed.
    pub store_sealer: Option<Arc<Sealer>>,
}

impl ConfigPreparer {
    /// `previous` is the config in force, which is `None` at the start. This reads files, so it blocks.
    pub fn prepare(
        &self,
        config: Config,
        previous: Option<&RuntimeConfig>,
    ) -> Result<PreparedConfig, ConfigError> {
        secrets::add(&config.secrets);
        let mut runtime = memory::uncharged(|| {
            RuntimeConfig::new(config, previous, &self.target_deps, tools::catalog_entries())
        })?;
        let in_audit = |why: String| ConfigError::new(why).under("audit");
        let audit_file = self.audit_file(&runtime.config, previous).map_err(in_audit)?;
        let sealer =
            self.sealer(&runtime.config, previous).map_err(|why| ConfigError::new(why).under("cluster"))?;
        runtime.sealer = Some(sealer.clone());
        let in_store = |error: StoreError| ConfigError::new(error.0);
        let store_sealer = store_sealer(&runtime.config, previous).map_err(in_store)?;
        runtime.accounts = self.accounts(&runtime.config, previous).map_err(in_store)?;
        runtime.call_log = call_log(&runtime, previous).map_err(in_audit)?;
        runtime.audit = runtime.config.audit.as_ref().and_then(|settings| {
            let call_log = settings.keep.and(runtime.call_log.clone());
            (audit_file.is_some() || call_log.is_some()).then(|| {
                Arc::new(Audit::new(settings, audit_file, call_log, runtime.argument_mask().clone()))
            })
        });
        if let Some(accounts) = &runtime.accounts {
            runtime.connections.use_store(accounts.clone());
        }
        if let Some((auth, accounts)) = runtime.config.auth_config().zip(runtime.accounts.clone()) {
            runtime.authenticator.use_store(auth, accounts, sealer.clone());
        }
        Ok(PreparedConfig { runtime: Arc::new(runtime), sealer, store_sealer })
    }

    /// Opens the store once a feature needs it. It then stays open, and the same, until the gateway stops.
    fn accounts(
        &self,
        config: &Config,
        previous: Option<&RuntimeConfig>,
    ) -> Result<Option<Arc<Accounts>>, StoreError> {
        let open = previous.and_then(|previous| previous.accounts.clone());
        // A command or a lone stdio client signs nobody in, but may use a connection, and its calls may need the store.
        let is_needed = config.connects_users()
            || match self.mode {
                RunMode::Serve { one_client: false } => config.needs_store(),
                RunMode::Serve { one_client: true } | RunMode::Call => {
                    config.has_approve_rule() || config.call_log_retention().is_some()
                }
                RunMode::Command => false,
            };
        if open.is_some() || !is_needed {
            return Ok(open);
        }
        let store = store::open(config)?;
        tracing::info!(store = store.location.to_string(), "the store is open");
        Ok(Some(Accounts::new(store)))
    }

    /// Opens the audit file, or keeps the open one if its path is the same.
    fn audit_file(
        &self,
        config: &Config,
        previous: Option<&RuntimeConfig>,
    ) -> Result<Option<Arc<LineQueue>>, String> {
        let Some(settings) = config.audit.as_ref().filter(|audit| audit.path.is_some()) else {
            return Ok(None);
        };
        // A command writes its result to standard output, so it writes no audit lines there.
        if self.mode.is_command() && settings.is_standard_output() {
            return Ok(None);
        }
        match previous.and_then(|previous| previous.audit.as_ref()) {
            Some(open) if open.settings.path == settings.path => Ok(open.file.clone()),
            _ => LineQueue::open(AuditFile::open(settings.file_path())?).map(Some),
        }
    }

    /// The sealer, which encrypts session ids and the like, for `cluster.secret`. If that is unset, the gateway makes
    /// its own secret, and keeps it through reloads even where it can't be saved to `state_dir`.
    fn sealer(&self, config: &Config, previous: Option<&RuntimeConfig>) -> Result<Arc<Sealer>, String> {
        if !config.cluster.secret.is_empty() {
            return Sealer::new(&config.cluster.secret).map(Arc::new);
        }
        let had_no_secret = previous.filter(|previous| previous.config.cluster.secret.is_empty());
        match had_no_secret.and_then(|previous| previous.sealer.clone()) {
            Some(same) => Ok(same),
            None => Sealer::new(&[Sealer::stored_secret(&self.state)]).map(Arc::new),
        }
    }
}

/// Starts the call log's writer once a config needs it. Like the store, it then stays until the gateway stops.
fn call_log(
    runtime: &RuntimeConfig,
    previous: Option<&RuntimeConfig>,
) -> Result<Option<Arc<LineQueue>>, String> {
    match (previous.and_then(|previous| previous.call_log.clone()), &runtime.accounts) {
        (None, Some(accounts)) if runtime.config.call_log_retention().is_some() => {
            LineQueue::open(CallLogWriter::new(accounts.clone())).map(Some)
        }
        (open, _) => Ok(open),
    }
}

fn store_sealer(
    config: &Config,
    previous: Option<&RuntimeConfig>,
) -> Result<Option<Arc<Sealer>>, StoreError> {
    let changed = previous.filter(|previous| previous.config.cluster.secret != config.cluster.secret);
    let accounts = changed.and_then(|previous| previous.accounts.as_ref());
    accounts
        .map(|accounts| store::verified_sealer(&accounts.store, &store::sealing_secrets(config)))
        .transpose()
}
