//! One replica of an upstream, at an address or behind a command, with its health and its concurrency limit.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};

use arc_swap::ArcSwapOption;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::concurrency::ConcurrencyLimit;
use super::discovery::TargetAddress;
use super::health::{Health, HealthState, Transition};
use super::monitor::Monitor;
use crate::call::{Failure, Ran};
use crate::catalog::Listing;
use crate::config::{HttpUrl, UpstreamConfig, UpstreamKind};
use crate::connections::ConnectionHub;
use crate::net::client::HttpClient;
use crate::telemetry::secrets;
use crate::upstreams::rest::Description;
use crate::upstreams::{CatalogEvent, Outbound, Signals, Upstream};
use crate::util::crypto::{hex, sha256};
use crate::wire::revision::ListKind;

/// What every target needs from the rest of the gateway.
#[derive(Clone)]
pub struct TargetDeps {
    pub catalog_events: mpsc::Sender<CatalogEvent>,
    /// The gateway serves a single client, as under `serve --stdio`.
    pub one_client: bool,
    pub connections: Arc<ConnectionHub>,
}

impl TargetDeps {
    pub fn new(catalog_events: mpsc::Sender<CatalogEvent>, one_client: bool) -> TargetDeps {
        TargetDeps { catalog_events, one_client, connections: ConnectionHub::new() }
    }
}

/// Dropping a target stops its monitor, and closes its sessions and processes. The monitor therefore shares the
/// fields that it needs, and holds no reference to the target itself.
pub struct Target {
    pub upstream: Arc<Upstream>,
    pub address: TargetAddress,
    /// The target's name in logs, metrics and an `Affinity`. It holds no secret.
    pub label: String,
    pub health: Arc<Health>,
    /// The tools, prompts and resources that the monitor last read from this target. `None` until it has read any.
    pub listing: Arc<ArcSwapOption<Listing>>,
    /// Set once the target has been listed or has failed, so that start-up need not wait for it any longer.
    pub settled: Arc<AtomicBool>,
    pub(super) concurrency: Arc<ConcurrencyLimit>,
    outbound: Arc<Outbound>,
    client: Arc<HttpClient>,
    signals: Arc<Signals>,
    /// Set by `cut_off`, at the end of a drain.
    is_cut_off: AtomicBool,
    monitor_started: Once,
    stopped: CancellationToken,
}

impl Target {
    pub(super) fn new(
        config: &UpstreamConfig,
        outbound: Arc<Outbound>,
        address: TargetAddress,
        api: Option<Arc<Description>>,
        deps: &TargetDeps,
    ) -> Target {
        let signals = Arc::new(Signals {
            lists_changed: Notify::new(),
            probe_now: Notify::new(),
            catalog_events: deps.catalog_events.clone(),
        });
        let url = address.url.as_ref();
        let pinned = url.and_then(|url| url.0.domain()).zip(address.ip);
        let client = Arc::new(outbound.client.for_target(pinned));
        let label = match pinned {
            Some((_, ip)) => format!("{}@{ip}", label(config, url)),
            None => label(config, url),
        };
        let upstream =
            Upstream::new(outbound.clone(), client.clone(), url, api, signals.clone(), deps.one_client);
        let health = Health::new(outbound.config.clone(), label.clone());
        if !upstream.has_probe() {
            health.mark_up();
        }
        Target {
            upstream: Arc::new(upstream),
            address,
            label,
            health: Arc::new(health),
            listing: Arc::default(),
            settled: Arc::default(),
            concurrency: Arc::new(ConcurrencyLimit::new(config.max_concurrency())),
            outbound,
            client,
            signals,
            is_cut_off: false.into(),
            monitor_started: Once::new(),
            stopped: CancellationToken::new(),
        }
    }

    pub fn config(&self) -> &UpstreamConfig {
        &self.outbound.config
    }

    pub fn in_flight(&self) -> usize {
        self.concurrency.in_flight()
    }

    /// Starts the target's monitor, unless it is running already.
    pub(super) fn start(&self) {
        self.monitor_started.call_once(|| {
            let monitor = Monitor {
                upstream: self.upstream.clone(),
                outbound: self.outbound.clone(),
                client: self.client.clone(),
                url: self.address.url.clone().filter(|_| self.address.ip.is_none()),
                label: self.label.clone(),
                health: self.health.clone(),
                concurrency: self.concurrency.clone(),
                listing: self.listing.clone(),
                settled: self.settled.clone(),
                signals: self.signals.clone(),
            };
            tokio::spawn(self.stopped.clone().run_until_cancelled_owned(monitor.run()));
        });
    }

    /// Stops the monitor and closes every session, even those that a subscription still holds.
    pub fn stop(&self) {
        self.stopped.cancel();
        if let Some(server) = self.upstream.as_mcp() {
            server.close();
        }
    }

    /// Fails the calls that still wait for this target, at the end of a drain.
    pub fn cut_off(&self) {
        self.is_cut_off.store(true, Relaxed);
        self.health.unresponsive.notify_waiters();
    }

    pub(super) fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(Relaxed)
    }

    /// Whether the target is out of service and has no probe, so that only a call can show that it is back.
    pub(super) fn needs_trial(&self) -> bool {
        self.health.state() == HealthState::Down && !self.upstream.has_probe()
    }

    /// Claims the trial call that such a target gets once in each `health.interval`, if one is due.
    pub fn claim_trial(&self) -> bool {
        self.needs_trial() && self.health.claim_trial()
    }

    /// Asks the monitor not to wait for the next interval.
    pub(super) fn probe_now(&self) {
        self.signals.probe_now.notify_one();
    }

    /// Counts a call's failure against the target's health. `name` is that of the tool, prompt or resource.
    pub(super) fn record_failure(&self, failure: &Failure, name: Option<&Arc<str>>) {
        // A call that never got there shows the server's trouble. So does any call, if there is only one tool.
        let has_one_tool =
            self.listing.load().as_ref().is_some_and(|listing| listing.of(ListKind::Tools).len() == 1);
        let suspect = name.filter(|_| failure.ran == Ran::Maybe && !has_one_tool);
        if self.health.record_failed_call(failure, suspect) == Transition::WentDown {
            self.probe_now();
        }
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        self.stop();
    }
}

fn label(config: &UpstreamConfig, url: Option<&HttpUrl>) -> String {
    let kind = if config.kind() == UpstreamKind::Script { "scripts" } else { "openapi" };
    let Some(url) = url else { return config.command.clone().unwrap_or_else(|| kind.into()) };
    let shown = secrets::mask(&url.redacted()).into_owned();
    // Two addresses may differ only in the parts that are not shown. A digest then tells them apart.
    let is_ambiguous = config.url.iter().filter(|other| other.redacted() == url.redacted()).count() > 1;
    if is_ambiguous { format!("{shown}#{}", hex(&sha256(url.0.as_str().as_bytes())[..2])) } else { shown }
}
