//! Tests of reloads that the binary can't be made to show: a panic, and a worker that is stuck.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::control::{ControlHandle, ControlTask};
use super::prepare::{ConfigPreparer, PreparedConfig};
use super::reload::{ConfigLoader, ConfigWatcher};
use super::workers::start_admin_thread;
use super::{RunMode, RunningGateway, ServeOptions};
use crate::cluster::SealPurpose;
use crate::config::{Config, ConfigError};
use crate::doors::admin::ReloadStatus;
use crate::memory;
use crate::routing::TargetDeps;
use crate::snapshot::RuntimeConfig;
use crate::telemetry::metrics::METRICS;
use crate::util::state_dir::StateDir;
use crate::wire::json::Object;

const SERVE: RunMode = RunMode::Serve { one_client: false };
const PATIENCE: Duration = Duration::from_secs(30);
const OLD_CONFIG: &str = "cluster: {secret: old-old-old-old-old-old-old-old-old-old}\nstate_dir: state\n";
const NEW_CONFIG: &str = "cluster: {secret: new-new-new-new-new-new-new-new-new-new}
limits: {max_result: 3MiB}
upstreams: {added: {command: cat}}
";

/// A config file that holds `OLD_CONFIG`, as loaded, with its watcher.
struct WatchedConfig {
    folder: TempDir,
    file: PathBuf,
    config: Config,
    watcher: ConfigWatcher,
}

fn watched_config() -> WatchedConfig {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("trunkline.yaml");
    std::fs::write(&file, OLD_CONFIG).unwrap();
    let config = Config::load(&file, Arc::default()).unwrap();
    let loader = ConfigLoader::new(&config, &ServeOptions::default(), None);
    let watcher = ConfigWatcher::new(loader, config.files.clone(), signal(SignalKind::hangup()).unwrap());
    WatchedConfig { folder, file, config, watcher }
}

fn prepare(config: Config, current: &RuntimeConfig) -> Result<PreparedConfig, ConfigError> {
    let target_deps = TargetDeps::new(mpsc::channel(1).0, false);
    ConfigPreparer { target_deps, state: StateDir::none(), mode: SERVE }.prepare(config, Some(current))
}

/// Reloads to `NEW_CONFIG` with a control task whose `Snapshot::new` panics at the added upstream. Checks that the
/// reload is reported as failed and has changed nothing, and returns its error.
async fn failed_reload(prepare: fn(Config, &RuntimeConfig) -> Result<PreparedConfig, ConfigError>) -> String {
    let WatchedConfig { folder: _folder, file, config, watcher } = watched_config();
    let running = RunningGateway::start(config, SERVE).unwrap();
    let gateway = &running.gateway;
    let control_task = ControlTask {
        gateway: gateway.clone(),
        mcp: running.mcp.clone(),
        worker: Handle::current(),
        last_known: Arc::new(|_| panic!("while building")),
        listing_saver: None,
        startup_deadline: Instant::now(),
    };
    let (control, reloads) = ControlHandle::new();
    tokio::spawn(control_task.run(mpsc::channel(1).1, reloads));
    tokio::spawn(watcher.run(running.admin.clone(), Arc::new(prepare), control));
    let old_runtime = gateway.snapshot().runtime.clone();
    let sealed = gateway.cluster.seal(SealPurpose::Session, "ann", PATIENCE * 2, &Object::new());
    let failures = METRICS.reloads.with_label_values(&["error"]);
    let failures_before = failures.get();

    std::fs::write(file, NEW_CONFIG).unwrap();
    let reported = async {
        loop {
            if let Some(status) = running.admin.last_reload.load_full() {
                return status;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let status: Arc<ReloadStatus> = tokio::time::timeout(PATIENCE, reported).await.unwrap();

    assert!(!status.ok);
    assert!(failures.get() > failures_before);
    assert!(Arc::ptr_eq(&gateway.snapshot().runtime, &old_runtime));
    assert!(gateway.cluster.open(SealPurpose::Session, "ann", &sealed).is_some(), "the sealer has changed");
    assert_ne!(memory::max_result(), 3 << 20);
    status.error.clone().unwrap()
}

#[tokio::test]
async fn a_panic_while_building_the_snapshot_fails_the_reload() {
    let error = failed_reload(prepare).await;
    assert!(error.contains("while building"), "{error}");
}

#[tokio::test]
async fn a_panic_while_preparing_the_config_fails_the_reload() {
    let error = failed_reload(|_, _| panic!("while preparing")).await;
    assert!(error.contains("while preparing"), "{error}");
}

/// The test's own runtime stands for worker 0. The test never yields, so no task on that runtime can run.
#[tokio::test]
async fn a_reload_needs_no_worker_but_leaves_upstreams_to_one() {
    let WatchedConfig { folder: _folder, file, config, watcher } = watched_config();
    let admin_thread = start_admin_thread().unwrap();
    let running = RunningGateway::start_with(config, SERVE, Some(watcher), &admin_thread).unwrap();
    let until = |condition: &dyn Fn() -> bool| {
        let start = std::time::Instant::now();
        while !condition() {
            assert!(start.elapsed() < PATIENCE, "gave up waiting");
            std::thread::sleep(Duration::from_millis(10));
        }
    };
    until(&|| running.gateway.snapshot().is_settled);
    let worker_tasks_before = Handle::current().metrics().num_alive_tasks();

    std::fs::write(file, format!("{OLD_CONFIG}upstreams: {{added: {{command: cat}}}}")).unwrap();
    until(&|| running.admin.last_reload.load().is_some());

    assert!(running.gateway.snapshot().routes().named("added").is_some());
    assert!(
        Handle::current().metrics().num_alive_tasks() > worker_tasks_before,
        "no monitor is on the worker"
    );
    assert_eq!(
        admin_thread.metrics().num_alive_tasks(),
        2,
        "only the watcher and the control task belong here"
    );
}
