//! Starts and stops a gateway and its background tasks, for the server and for one-off commands.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::control::{ControlHandle, ControlTask, LastKnownListings, activate, log_new_warnings};
use super::error::ServerError;
use super::options::RunMode;
use super::prepare::{ConfigPreparer, PreparedConfig};
use super::reload::ConfigWatcher;
use super::saved_listings::ListingSaver;
use super::sign_in_upkeep;
use super::workers::start_cluster_thread;
use crate::catalog::last_known;
use crate::cluster::{Cluster, ReceivedMessage};
use crate::config::{Config, ConfigError};
use crate::doors::admin::AdminState;
use crate::doors::mcp::McpDoor;
use crate::gateway::Gateway;
use crate::memory;
use crate::net::offload::Offloadable;
use crate::routing::TargetDeps;
use crate::snapshot::{RuntimeConfig, Snapshot};
use crate::upstreams::{processes, watchdog};
use crate::util::state_dir::StateDir;

/// For this long after the start, lists wait for upstreams that are still connecting.
const STARTUP_WAIT: Duration = Duration::from_secs(5);
/// A one-off command waits longer, since it lists only once.
const COMMAND_STARTUP_WAIT: Duration = Duration::from_secs(20);
/// It waits longer still for a command such as `npx`, which may first download its server.
pub const DOWNLOAD_WAIT: Duration = Duration::from_secs(120);
/// How long a stop waits for the store to take the last uses of keys.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(1);
const CATALOG_EVENT_CAPACITY: usize = 4096;

/// A gateway whose background tasks are running. It has no listener of its own.
pub struct RunningGateway {
    pub gateway: Arc<Gateway>,
    pub mcp: Arc<McpDoor>,
    pub admin: Arc<AdminState>,
    /// The control task, and for a server the upkeep of sign-ins and any config watcher.
    tasks: Vec<JoinHandle<()>>,
}

impl RunningGateway {
    /// Starts a gateway that never reloads, with all its tasks on the current runtime.
    pub fn start(config: Config, mode: RunMode) -> Result<RunningGateway, ConfigError> {
        RunningGateway::start_with(config, mode, None, &Handle::current())
    }

    /// Starts a gateway whose control task and `watcher` run on `control_runtime`. All background work with
    /// upstreams runs on the current runtime, which must be worker 0's.
    pub(super) fn start_with(
        config: Config,
        mode: RunMode,
        watcher: Option<ConfigWatcher>,
        control_runtime: &Handle,
    ) -> Result<RunningGateway, ConfigError> {
        let worker = Handle::current();
        let is_command = mode.is_command();
        // Only a server with a config file keeps state, which leaves out commands.
        let state = if !is_command && watcher.is_some() {
            StateDir::new(config.state_dir.as_ref().map(|path| &*path.0))
        } else {
            StateDir::none()
        };
        let (sender, catalog_events) = mpsc::channel(CATALOG_EVENT_CAPACITY);
        let target_deps = TargetDeps::new(sender, mode == RunMode::Serve { one_client: true });
        let preparer = ConfigPreparer { target_deps, state: state.clone(), mode };
        let PreparedConfig { runtime, sealer, .. } = preparer.prepare(config, None)?;
        let cluster = Cluster::new(sealer, runtime.config.cluster.redis().as_ref());
        let cluster = Arc::new(cluster.map_err(|why| ConfigError::new(why).under("redis").under("cluster"))?);

        // Without a thread of their own, the connections to Redis share the worker's.
        let cluster_runtime = cluster.has_redis().then(start_cluster_thread).and_then(Result::ok);

        let startup_wait = match is_command {
            true if runtime.config.upstreams.values().any(|upstream| upstream.may_download_first()) => {
                DOWNLOAD_WAIT
            }
            true => COMMAND_STARTUP_WAIT,
            false => STARTUP_WAIT,
        };
        activate(&runtime, None, &worker);
        let last_known = last_known_in(state.clone());
        let snapshot = memory::uncharged(|| Snapshot::new(runtime, None, false, &*last_known));
        log_new_warnings(&snapshot);
        let gateway = Gateway::new(snapshot, cluster.clone(), state.clone());
        let mcp = McpDoor::new(gateway.clone());
        let admin = Arc::new(AdminState::new(gateway.clone()));
        worker.spawn(route_cluster_messages(
            cluster.join(cluster_runtime.as_ref().unwrap_or(&worker)),
            mcp.clone(),
        ));

        let control_task = ControlTask {
            gateway: gateway.clone(),
            mcp: mcp.clone(),
            worker,
            last_known,
            listing_saver: (!is_command).then(|| ListingSaver::new(state)),
            startup_deadline: Instant::now() + startup_wait,
        };
        let (control, reloads) = ControlHandle::new();
        let mut tasks = Vec::new();
        if !is_command {
            tasks.push(control_task.worker.spawn(sign_in_upkeep::run(gateway.clone())));
        } else if mode == RunMode::Call {
            let gateway = gateway.clone();
            tasks.push(
                control_task.worker.spawn(async move { sign_in_upkeep::follow_changes(&gateway).await }),
            );
        }
        if let Some(watcher) = watcher {
            let prepare = move |config, current: &RuntimeConfig| preparer.prepare(config, Some(current));
            tasks.push(control_runtime.spawn(watcher.run(admin.clone(), Arc::new(prepare), control)));
        }
        tasks.push(control_runtime.spawn(control_task.run(catalog_events, reloads)));
        Ok(RunningGateway { gateway, mcp, admin, tasks })
    }

    /// Cancels the remaining calls, ends upstream sessions and child processes, and flushes the audit log.
    pub async fn stop(self) -> Result<(), ServerError> {
        // These tasks may be running on another thread. Once they have ended, no reload can start a new upstream.
        self.tasks.iter().for_each(JoinHandle::abort);
        for task in self.tasks {
            let _ = task.await;
        }
        self.mcp.withdraw_questions();
        self.gateway.cut_off().await;
        let snapshot = self.gateway.snapshot();
        snapshot.runtime.connections.stop().await;
        snapshot.routes().targets().for_each(|target| target.stop());
        processes::end_all().await;
        watchdog::stop();
        if let Some(accounts) = &snapshot.runtime.accounts {
            let _ = tokio::time::timeout(LAST_WRITE_TIMEOUT, accounts.record_uses()).await;
            let notices_sent = async {
                while accounts.unsent_notices.get() > 0 {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            };
            let _ = tokio::time::timeout(LAST_WRITE_TIMEOUT, notices_sent).await;
        }
        self.gateway.cluster.leave().await;
        if let Some(audit) = snapshot.runtime.audit.clone()
            && !audit.finish()
            && audit.settings.required
        {
            return Err(ServerError::System(
                "the last audit lines could not be written, and audit.required is set".into(),
            ));
        }
        Ok(())
    }
}

fn last_known_in(state: StateDir) -> LastKnownListings {
    Arc::new(move |upstream| last_known::load(&state, upstream))
}

/// Offers each message from another replica to the gateway, and gives the MCP door those that it leaves.
async fn route_cluster_messages(mut messages: mpsc::Receiver<ReceivedMessage>, door: Arc<McpDoor>) {
    while let Some(message) = messages.recv().await {
        if let Some(message) = door.gateway.receive(message) {
            tokio::spawn(Offloadable::new(Box::pin(door.clone().handle_cluster_message(message))));
        }
    }
}
