//! The control task: the only writer of snapshots. It builds one when an upstream's list changes and on a reload,
//! and it runs the periodic sweeps.
//!
//! In a server it runs on the admin thread, which must open no upstream connection and start no child. So each step
//! that may spawn such work first enters worker 0's runtime. Dropping a snapshot is such a step, since the last
//! reference to a removed upstream closes its sessions.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::{Instant, MissedTickBehavior, sleep_until};

use super::prepare::PreparedConfig;
use super::saved_listings::ListingSaver;
use super::tls::TlsUpdate;
use crate::catalog::Listing;
use crate::config::{ConfigError, UpstreamConfig};
use crate::doors::mcp::McpDoor;
use crate::gateway::Gateway;
use crate::memory;
use crate::snapshot::{RuntimeConfig, Snapshot};
use crate::upstreams::CatalogEvent;

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
/// Every so many sweeps, one also goes through the large tables, such as the cache and the sessions.
const SWEEPS_PER_THOROUGH_SWEEP: u32 = 20;
/// During start-up, the least wait before a build that panicked is tried again.
const REBUILD_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Gives the saved listing of an upstream that has not been listed since the start.
pub type LastKnownListings = Arc<dyn Fn(&UpstreamConfig) -> Option<Listing> + Send + Sync>;

/// Asks the control task to switch to a new config.
pub struct ReloadRequest {
    config: PreparedConfig,
    tls: Option<TlsUpdate>,
    outcome: oneshot::Sender<Result<(), ConfigError>>,
}

/// The config watcher's way to reach the control task.
pub struct ControlHandle(mpsc::Sender<ReloadRequest>);

impl ControlHandle {
    /// Also returns the receiver for `ControlTask::run`.
    pub fn new() -> (ControlHandle, mpsc::Receiver<ReloadRequest>) {
        let (sender, requests) = mpsc::channel(1);
        (ControlHandle(sender), requests)
    }

    /// Puts a config into effect. After an error, nothing has changed.
    pub async fn reload(&self, config: PreparedConfig, tls: Option<TlsUpdate>) -> Result<(), ConfigError> {
        let (outcome, received) = oneshot::channel();
        let _ = self.0.send(ReloadRequest { config, tls, outcome }).await;
        received.await.unwrap_or_else(|_| Err(ConfigError::new("the task that applies configs has stopped")))
    }
}

/// The control task's state.
pub struct ControlTask {
    pub gateway: Arc<Gateway>,
    pub mcp: Arc<McpDoor>,
    /// Worker 0's runtime, on which all background work with upstreams is spawned.
    pub worker: Handle,
    pub last_known: LastKnownListings,
    /// `None` for a command, which keeps no state.
    pub listing_saver: Option<ListingSaver>,
    /// When start-up ends at the latest. Until then, list requests wait for upstreams that are still connecting.
    pub startup_deadline: Instant,
}

impl ControlTask {
    pub async fn run(
        mut self,
        mut catalog_events: mpsc::Receiver<CatalogEvent>,
        mut reloads: mpsc::Receiver<ReloadRequest>,
    ) {
        let mut sweeps = tokio::time::interval(SWEEP_INTERVAL);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut sweep_count = 0;
        self.refresh().await;
        loop {
            let is_starting = !self.gateway.snapshot().is_settled;
            tokio::select! {
                Some(first) = catalog_events.recv() => {
                    let queued = std::iter::from_fn(|| catalog_events.try_recv().ok());
                    self.apply_catalog_events(std::iter::once(first).chain(queued)).await;
                }
                Some(request) = reloads.recv() => {
                    let outcome = self.reload(request.config, request.tls).await;
                    let _ = request.outcome.send(outcome);
                }
                () = sleep_until(self.startup_deadline), if is_starting => self.refresh().await,
                _ = sweeps.tick() => {
                    sweep_count = (sweep_count + 1) % SWEEPS_PER_THOROUGH_SWEEP;
                    self.sweep(sweep_count == 0);
                }
            }
        }
    }

    /// Acts on a burst of events, with at most one new snapshot for all of them.
    async fn apply_catalog_events(&mut self, events: impl Iterator<Item = CatalogEvent>) {
        let mut has_new_listing = false;
        for event in events {
            match event {
                CatalogEvent::Listed => has_new_listing = true,
                CatalogEvent::ChangedFor { upstream, identity } => {
                    let _on_worker = self.worker.enter();
                    self.gateway.refresh_caller_catalog(&upstream, identity);
                }
            }
        }
        if has_new_listing {
            self.refresh().await;
        }
    }

    /// Publishes a snapshot of the current config with the upstreams' latest listings.
    async fn refresh(&mut self) {
        let runtime = self.gateway.snapshot().runtime.clone();
        match self.build(runtime).await {
            Ok(snapshot) => self.publish(snapshot).await,
            Err(panic) => {
                tracing::error!(
                    error = panic.to_string(),
                    "the catalog could not be rebuilt, so the old one stays"
                );
                // A deadline in the past would start the next build at once, in a busy loop.
                self.startup_deadline = self.startup_deadline.max(Instant::now() + REBUILD_RETRY_DELAY);
            }
        }
    }

    /// Switches to a new config. Building its snapshot is the only step that can fail, so that comes first.
    async fn reload(&mut self, config: PreparedConfig, tls: Option<TlsUpdate>) -> Result<(), ConfigError> {
        let snapshot = self
            .build(config.runtime)
            .await
            .map_err(|panic| ConfigError::new(format!("the catalog could not be built: {panic}")))?;
        if let Some(tls) = tls {
            tls.apply();
        }
        self.gateway.cluster.use_sealer(config.sealer);
        if let Some((accounts, sealer)) = snapshot.runtime.accounts.as_ref().zip(config.store_sealer) {
            accounts.store.use_sealer(sealer);
        }
        activate(&snapshot.runtime, Some(&self.gateway.snapshot().runtime), &self.worker);
        self.publish(snapshot).await;
        Ok(())
    }

    /// Builds the next snapshot on the blocking pool, and changes nothing. An error means that the build panicked.
    async fn build(&self, runtime: Arc<RuntimeConfig>) -> Result<Snapshot, JoinError> {
        // This is decided before the listings are read, so that a settled snapshot has all of them.
        let is_settled = Instant::now() >= self.startup_deadline
            || self.gateway.snapshot().is_settled
            || runtime.routes.targets().all(|target| target.settled.load(Relaxed));
        let previous = self.gateway.snapshot();
        let last_known = self.last_known.clone();
        spawn_blocking(move || {
            memory::uncharged(|| Snapshot::new(runtime, Some(&previous), is_settled, &*last_known))
        })
        .await
    }

    async fn publish(&mut self, snapshot: Snapshot) {
        let snapshot = Arc::new(snapshot);
        log_new_warnings(&snapshot);
        {
            // Publishing starts the search index's tasks, and drops the previous snapshot.
            let _on_worker = self.worker.enter();
            memory::uncharged(|| self.gateway.publish(snapshot.clone()));
        }
        if let Some(saver) = &mut self.listing_saver {
            saver.save_changed(&snapshot).await;
        }
    }

    fn sweep(&self, is_thorough: bool) {
        let _on_worker = self.worker.enter();
        self.gateway.sweep(is_thorough);
        self.mcp.withdraw_unanswerable_questions();
        if is_thorough {
            self.mcp.sweep();
        }
    }
}

/// Applies a config's process-wide limits, and starts its key refresh and upstream monitors on `worker`. It logs
/// the config's warnings, except those that `previous` had too.
pub fn activate(runtime: &RuntimeConfig, previous: Option<&RuntimeConfig>, worker: &Handle) {
    let _on_worker = worker.enter();
    memory::set_limits(runtime.config.limits.max_buffered.0, runtime.config.limits.max_result.0);
    runtime.authenticator.start();
    runtime.connections.public_url.store(runtime.config.public_base_url().map(Arc::new));
    runtime.routes.start();
    let already_logged: HashSet<_> = previous.into_iter().flat_map(RuntimeConfig::warnings).collect();
    for (upstream, warning) in runtime.warnings().filter(|warning| !already_logged.contains(warning)) {
        tracing::warn!(upstream, "{warning}");
    }
    let already_logged: Vec<_> =
        previous.iter().flat_map(|it| &it.config.refused).map(|it| &it.error).collect();
    for refused in runtime.config.refused.iter().filter(|refused| !already_logged.contains(&&refused.error)) {
        let outcome = if refused.keeps_last_good { "keeps its last good version" } else { "is skipped" };
        let source = runtime.config.relative_path(&refused.source);
        tracing::error!(error = refused.error.all_lines(), "{source} has an error, and {outcome}");
    }
}

pub fn log_new_warnings(snapshot: &Snapshot) {
    for (upstream, warning) in &snapshot.new_warnings {
        tracing::warn!(upstream = upstream.as_deref(), "{warning}");
    }
}
