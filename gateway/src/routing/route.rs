//! One configured upstream and its targets, and what of them survives a reload.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus::Histogram;
use tower::retry::budget::TpsBudget;

use super::discovery::TargetAddress;
use super::health::HealthState;
use super::selection;
use super::target::{Target, TargetDeps};
use crate::call::{Failure, Fault, Request};
use crate::catalog::Listing;
use crate::config::{Config, ConfigError, Files, UpstreamConfig};
use crate::telemetry::metrics::METRICS;
use crate::upstreams::Outbound;
use crate::upstreams::rest::Description;
use crate::util::counter::{Counter, CounterGuard};
use crate::wire::revision::ListKind;

/// One upstream of the config.
pub struct Route {
    pub config: Arc<UpstreamConfig>,
    pub outbound: Arc<Outbound>,
    /// The OpenAPI description, if the upstream has one.
    pub api: Option<Arc<Description>>,
    pub targets: Vec<Arc<Target>>,
    pub state: Arc<RouteState>,
    /// Whether any of the upstream's tools has `cache` set.
    pub caches_tools: bool,
    /// This upstream's series of `trunkline_call_duration_seconds`.
    pub duration: Histogram,
    /// The `iss` of the tokens that the gateway signs for this upstream.
    issuer: Arc<str>,
    /// This upstream's share of `limits.max_in_flight`. `None` if it is the only one, or can't hold that many calls.
    pub(super) max_calls: Option<usize>,
}

/// What an upstream keeps through any reload.
pub struct RouteState {
    /// Limits retries of calls that may have run to a fifth of the calls, plus ten a second.
    pub(super) retry_budget: TpsBudget,
    /// Counts writes. A cached result is valid only while the count is what it was when the result was fetched.
    pub writes: AtomicU64,
    /// The calls in flight, counted only under `Route::max_calls`.
    calls: Counter,
}

impl Default for RouteState {
    fn default() -> RouteState {
        RouteState {
            retry_budget: TpsBudget::new(Duration::from_secs(10), 10, 0.2),
            writes: 0.into(),
            calls: Counter::default(),
        }
    }
}

impl Route {
    /// `previous` is the upstream of the same name before a reload.
    pub(super) fn new(
        config: &Arc<UpstreamConfig>,
        previous: Option<&Route>,
        whole: &Config,
        issuer: &Arc<str>,
        deps: &TargetDeps,
    ) -> Result<Route, ConfigError> {
        let confined = config.confinement.clone().map(|confinement| whole.files.confined(confinement));
        let files = confined.as_ref().unwrap_or(&whole.files);
        let reusable = previous.filter(|previous| previous.can_be_reused_for(config, files, issuer));
        let (outbound, api) = match reusable {
            Some(previous) => (previous.outbound.clone(), previous.api.clone()),
            None => (
                Arc::new(Outbound::new(config.clone(), issuer, &deps.connections)?),
                Description::new(config, files)?.map(Arc::new),
            ),
        };
        let reusable_targets = reusable.map_or(&[][..], |previous| &previous.targets);
        let mut targets = Vec::new();
        for address in TargetAddress::all_of(config, whole.discovered()) {
            targets.push(match reusable_targets.iter().find(|target| target.address == address) {
                Some(target) => target.clone(),
                None => Arc::new(Target::new(config, outbound.clone(), address, api.clone(), deps)),
            });
        }
        Ok(Route {
            config: config.clone(),
            outbound,
            api,
            targets,
            state: previous.map(|previous| previous.state.clone()).unwrap_or_default(),
            caches_tools: config.tools.entries().any(|(.., settings)| settings.cache.is_some()),
            duration: METRICS.call_duration.with_label_values(&[&config.name]),
            issuer: issuer.clone(),
            max_calls: None,
        })
    }

    /// Whether this route's connections, credentials and OpenAPI description also fit a reloaded `config`.
    fn can_be_reused_for(&self, config: &UpstreamConfig, files: &Files, issuer: &Arc<str>) -> bool {
        // Credentials name the first address, and an OpenAPI tool leaves out the arguments that the addresses supply.
        let depends_on_addresses =
            config.credentials.is_some() || config.connects_users() || config.openapi.is_some();
        let has_same_addresses = self.config.url == config.url && self.issuer == *issuer;
        self.config.connection_digest == config.connection_digest
            && (has_same_addresses || !depends_on_addresses)
            // Settings that were not read again, such as a broken file's last good ones, keep their description too.
            && (std::ptr::eq(&*self.config, config) || self.api.as_ref().is_none_or(|api| api.is_current(files)))
    }

    /// Whether both are the same entry of one routing table.
    pub(super) fn is(&self, other: &Route) -> bool {
        std::ptr::eq(self, other)
    }

    /// The upstream's lists: the newest of its targets' listings. Replicas differ only during a rolling upgrade.
    pub fn listing(&self) -> Option<Arc<Listing>> {
        self.targets
            .iter()
            .filter_map(|target| target.listing.load_full())
            .max_by_key(|listing| listing.made_at)
    }

    /// Invalidates all of this upstream's cached results.
    pub fn invalidate_cache(&self) {
        self.state.writes.fetch_add(1, Relaxed);
    }

    pub fn is_in_service(&self) -> bool {
        self.targets.iter().any(|target| target.health.state() != HealthState::Down)
    }

    /// Counts a call towards this upstream's share of `limits.max_in_flight`, so that one which hangs can't hold all.
    pub(super) fn count_call(&self) -> Result<Option<CounterGuard>, Failure> {
        let Some(max_calls) = self.max_calls else { return Ok(None) };
        let advice = "The service behind this holds its share of the gateway's limits.max_in_flight, and nothing was run. Try again in a moment.";
        let refusal = || Failure::overloaded("max_in_flight").advising(advice).with_fault(Fault::Upstream);
        self.state.calls.try_add(max_calls).map(Some).ok_or_else(refusal)
    }

    /// Whether any replica of the gateway may have cached results from this upstream.
    pub fn may_be_cached(&self) -> bool {
        let has_resources = |listing: Arc<Listing>| {
            listing.capabilities.get("resources").is_some() || !listing.of(ListKind::Resources).is_empty()
        };
        self.caches_tools || self.config.has_catalog_by_caller() || self.listing().is_some_and(has_resources)
    }

    /// The target for the next call, as `selection::pick` chooses it.
    pub fn pick(
        &self,
        request: Option<&Request>,
        is_eligible: impl Fn(&Arc<Target>) -> bool,
    ) -> Option<&Arc<Target>> {
        selection::pick(&self.targets, request, is_eligible)
    }
}
