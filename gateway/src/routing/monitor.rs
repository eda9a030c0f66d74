//! One background task for each target: active health checks, fresh lists, and DNS changes.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::concurrency::ConcurrencyLimit;
use super::health::{Health, HealthState};
use super::prober::Prober;
use crate::call::{Blame, Code, Failure, Fault};
use crate::catalog::Listing;
use crate::config::HttpUrl;
use crate::net::client::HttpClient;
use crate::net::offload::Offloadable;
use crate::upstreams::{CatalogEvent, Outbound, Signals, Upstream};
use crate::util::backoff::Backoff;

const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const FIRST_LIST_RETRY: Duration = Duration::from_millis(250);
/// The least time between two lists, however often a server asks for one.
const MIN_LIST_GAP: Duration = Duration::from_millis(50);
/// A lower bound on `health.interval` where that paces DNS look-ups, or caps the backoff after a failed list.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// The parts of a `Target` that its background task works on. `Target` describes the fields.
pub struct Monitor {
    pub upstream: Arc<Upstream>,
    pub outbound: Arc<Outbound>,
    pub client: Arc<HttpClient>,
    /// The URL whose host's addresses to watch. `None` also for a target that is just one of them.
    pub url: Option<HttpUrl>,
    pub label: String,
    pub health: Arc<Health>,
    pub concurrency: Arc<ConcurrencyLimit>,
    pub listing: Arc<ArcSwapOption<Listing>>,
    pub settled: Arc<AtomicBool>,
    pub signals: Arc<Signals>,
}

impl Monitor {
    pub async fn run(self) {
        let prober = Prober {
            config: &self.outbound.config,
            upstream: &self.upstream,
            health: &self.health,
            concurrency: &self.concurrency,
            signals: &self.signals,
            mark_settled: &|| self.mark_settled(),
        };
        tokio::join!(prober.run(), self.keep_listing(), self.watch_dns());
    }

    fn interval(&self) -> Duration {
        self.outbound.config.health.interval.0
    }

    async fn keep_listing(&self) {
        if self.outbound.config.has_catalog_by_caller() {
            return self.mark_settled();
        }
        let is_mcp = self.upstream.as_mcp().is_some();
        // An MCP server is first listed when a successful probe signals `lists_changed`. Any other target is listed
        // at once.
        let mut delay = if is_mcp && self.upstream.has_probe() { Listing::MAX_TTL } else { Duration::ZERO };
        let mut backoff = Backoff::new(FIRST_LIST_RETRY, self.interval().max(MIN_REFRESH_INTERVAL));
        let mut has_warned = false;
        loop {
            let _ = timeout(delay, self.signals.lists_changed.notified()).await;
            if is_mcp && self.health.state() == HealthState::Down {
                // Perhaps a slow start has just ended. If the probe is good, it asks for the lists again.
                self.signals.probe_now.notify_one();
                continue;
            }
            // The coming fetch also covers any signal that came together with the one that woke this loop.
            tokio::task::yield_now().await;
            let _ = self.signals.lists_changed.notified().now_or_never();
            delay = match self.refresh_listing().await {
                Ok(ttl) => {
                    backoff.reset();
                    if has_warned {
                        self.health.credential.record_accepted_call();
                    }
                    has_warned = false;
                    ttl
                }
                // The next user who calls will ask for the lists to be read.
                Err(failure) if failure.code == Code::ConnectionRequired => {
                    self.mark_settled();
                    Listing::MAX_TTL
                }
                // The stale session or token has been dropped, so retry at once, but not twice in a row.
                Err(failure) if failure.blame == Blame::Stale && !delay.is_zero() => Duration::ZERO,
                Err(failure) => {
                    self.health.set_last_error(&failure);
                    if failure.fault == Fault::Credential {
                        self.health.record_refused_call(&failure);
                    }
                    if !has_warned {
                        has_warned = true;
                        tracing::warn!(
                            upstream = self.outbound.config.name,
                            target = self.label,
                            "its lists can't be read: {}",
                            failure.reason()
                        );
                    }
                    self.mark_settled();
                    backoff.next_delay()
                }
            };
            sleep(MIN_LIST_GAP).await;
        }
    }

    /// Returns how long the new listing is fresh.
    async fn refresh_listing(&self) -> Result<Duration, Failure> {
        let upstream = self.upstream.clone();
        let listing = Offloadable::new(Box::pin(async move { upstream.list(None).await }));
        let listed = timeout(LIST_TIMEOUT, listing).await;
        let listing = listed.map_err(|_| Failure::unreachable("its lists took too long"))??;
        let ttl = listing.ttl;
        if self.listing.load().as_ref().is_some_and(|known| known.digest == listing.digest) {
            self.mark_settled();
        } else {
            self.listing.store(Some(Arc::new(listing)));
            self.settled.store(true, Relaxed);
            self.notify_catalog();
        }
        Ok(ttl)
    }

    /// Tells start-up to stop waiting for this target. See `Target::settled`.
    fn mark_settled(&self) {
        if !self.settled.swap(true, Relaxed) {
            self.notify_catalog();
        }
    }

    fn notify_catalog(&self) {
        // If the queue is full, its reader is about to look at every target anyway.
        let _ = self.signals.catalog_events.try_send(CatalogEvent::Listed);
    }

    /// Drops pooled connections when the host name resolves differently. A busy connection never idles out, so it
    /// would otherwise stay with an address that the name has left.
    async fn watch_dns(&self) {
        let Some(url) = &self.url else { return };
        let Some(host_and_port) = url.0.domain().zip(url.0.port_or_known_default()) else { return };
        let mut known = BTreeSet::<SocketAddr>::new();
        loop {
            if let Ok(resolved) = tokio::net::lookup_host(host_and_port).await.map(BTreeSet::from_iter) {
                if !known.is_empty() && resolved != known {
                    self.client.forget_connections();
                }
                known = resolved;
            }
            sleep(self.interval().max(MIN_REFRESH_INTERVAL)).await;
        }
    }
}
