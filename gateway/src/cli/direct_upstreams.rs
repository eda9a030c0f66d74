//! Talks to a config's upstreams directly, bypassing health checks, the merged catalog and policy.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::caller::CommandCaller;
use super::request::request;
use crate::auth::accounts::Accounts;
use crate::call::{Code, Failure};
use crate::catalog::Listing;
use crate::config::{Config, ConfigError, UpstreamKind};
use crate::doors::ListenerAddress;
use crate::routing::{Route, Target, TargetDeps};
use crate::server::DOWNLOAD_WAIT;
use crate::snapshot::RuntimeConfig;
use crate::store::{self, StoreError};
use crate::tools;
use crate::upstreams::{processes, watchdog};
use crate::wire::json::Object;
use crate::wire::revision::Method;

const HTTP_TIMEOUT: Duration = Duration::from_secs(10);
const STDIO_TIMEOUT: Duration = Duration::from_secs(20);

/// The upstreams of a config, connected to only when a command asks them something.
pub struct DirectUpstreams {
    pub runtime: RuntimeConfig,
}

impl DirectUpstreams {
    pub fn new(config: Config) -> Result<DirectUpstreams, ConfigError> {
        let target_deps = TargetDeps::new(mpsc::channel(1).0, false);
        Ok(DirectUpstreams {
            runtime: RuntimeConfig::new(config, None, &target_deps, tools::catalog_entries())?,
        })
    }

    /// Opens the store, so that users' connections can be used.
    pub fn open_connections(&self) -> Result<(), StoreError> {
        self.runtime.connections.use_store(Accounts::new(store::open(&self.runtime.config)?));
        Ok(())
    }

    /// The URL that the config gives the gateway.
    pub fn own_url(&self) -> String {
        let config = &self.runtime.config;
        ListenerAddress::configured(config).own_url(config)
    }

    /// The target of a config that has just one, such as the config that is generated for `--url`.
    pub fn only_target(&self) -> Result<&Arc<Target>, Failure> {
        self.runtime.routes.targets().next().ok_or_else(|| Failure::unreachable("there is no upstream"))
    }

    pub async fn close(self) {
        self.runtime.connections.stop().await;
        drop(self);
        processes::end_all().await;
        watchdog::stop();
    }
}

/// Asks a target for its lists. Where only a caller can have them, they are those of `caller`, if there is one.
pub async fn list(
    route: &Route,
    target: &Target,
    caller: Option<&CommandCaller>,
) -> Result<Listing, Failure> {
    // Only a probe waits for as long as a download may take.
    if route.config.may_download_first() && target.upstream.has_probe() {
        with_timeout(route, target.upstream.probe()).await?;
    }
    let shared = || with_timeout(route, target.upstream.list_with_renewal(None));
    let Some(caller) = caller else { return shared().await };
    if !route.config.has_catalog_by_caller() {
        match shared().await {
            Err(failure) if failure.code == Code::ConnectionRequired => {}
            Err(failure) if failure.status == Some(401) && route.config.takes_callers_credentials() => {}
            listed => return listed,
        }
    }
    // The ping is never sent. It only carries the caller, from whom the outbound identity is made.
    let identity = route.outbound.connected_identity(&request(caller, Method::Ping, Object::new())).await?;
    with_timeout(route, target.upstream.list_with_renewal(Some(&Arc::new(identity)))).await
}

pub async fn with_timeout<T>(
    route: &Route,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let limit = match route.config.kind() {
        UpstreamKind::Stdio if route.config.may_download_first() => DOWNLOAD_WAIT,
        UpstreamKind::Stdio => STDIO_TIMEOUT,
        _ => HTTP_TIMEOUT,
    };
    let timed_out = || Failure::unreachable(format!("it gave no answer within {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(timed_out()))
}
