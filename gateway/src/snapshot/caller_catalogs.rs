//! Each caller's own lists, from the upstreams that have `catalog: caller`. They are fetched when first needed,
//! and kept in bounded memory, never on disk. Callers who get the same lists share one copy.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use moka::policy::EvictionPolicy;
use tokio::time::timeout;

use super::build::Snapshot;
use super::caller_catalog::CallerCatalog;
use super::current::{SnapshotEvent, Snapshots};
use crate::call::{Blame, Code, Failure, Request};
use crate::catalog::{Listing, RouteId};
use crate::config::UpstreamKind;
use crate::memory;
use crate::net::offload::{self, Offloadable};
use crate::routing::{HealthState, Route};
use crate::upstreams::Identity;
use crate::util::single_flight::{SharedWork, SingleFlight};
use crate::util::table::Table;
use crate::wire::revision::Method;

const FETCH_TIMEOUT: Duration = Duration::from_secs(25);
/// How long a failed fetch is remembered before the next is tried.
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(1);
/// The least time between two fetches, however often a server says that its lists changed.
const MIN_REFETCH_GAP: Duration = Duration::from_millis(50);
const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_BYTES: u64 = 128 << 20;
/// What a built entry takes beside its definition: its names, its variable for rules, its settings and its plan.
const ENTRY_SIZE: usize = 3 << 10;
/// A catalog with more entries is built off the worker.
const MAX_INLINE_ENTRIES: usize = 200;
const MAX_FETCHES: usize = 4096;
const MAX_CALLERS: usize = 100_000;

#[derive(Clone, PartialEq, Eq, Hash)]
struct ListingKey {
    /// A digest of the upstream's connection settings, so that a reload which changes them causes a new fetch.
    connection_digest: u64,
    identity: Arc<str>,
}

impl ListingKey {
    fn new(route: &Route, identity: &Identity) -> ListingKey {
        ListingKey { connection_digest: route.config.connection_digest, identity: identity.key.clone() }
    }
}

/// An upstream's `connection_digest`, and a listing's `content_digest`.
type ContentKey = (u64, [u8; 32]);

/// Lists that one or more callers have been given.
struct SharedListing {
    key: ContentKey,
    listing: Arc<Listing>,
    /// The catalog last built from `listing`, which is reused until the snapshot changes.
    built: ArcSwapOption<CallerCatalog>,
}

struct FetchedListing {
    /// The last listing that was fetched, until it is evicted. It is an error only if no fetch has succeeded yet.
    listing: Result<Weak<SharedListing>, Failure>,
    /// From then on the listing is still served, while a new one is fetched.
    stale_at: Instant,
}

impl FetchedListing {
    fn shared(&self) -> Option<Arc<SharedListing>> {
        self.listing.as_ref().ok()?.upgrade()
    }

    fn is_fresh(&self) -> bool {
        Instant::now() < self.stale_at
            && !self.listing.as_ref().is_ok_and(|shared| shared.strong_count() == 0)
    }
}

/// Set on a running fetch once another is queued behind it.
type IsRefetchQueued = Arc<AtomicBool>;

pub struct CallerCatalogs {
    snapshots: Arc<Snapshots>,
    fetched: Table<ListingKey, FetchedListing>,
    listings: moka::sync::Cache<ContentKey, Arc<SharedListing>>,
    fetches: SingleFlight<ListingKey, (), IsRefetchQueued>,
}

impl CallerCatalogs {
    pub fn new(snapshots: Arc<Snapshots>) -> Arc<CallerCatalogs> {
        // Each definition is held up to three times: in the listing, in its `Entry`, and rewritten for clients that
        // need object schemas.
        let weight = |_: &ContentKey, shared: &Arc<SharedListing>| {
            let size = shared.listing.byte_len() * 4 + (shared.listing.entry_count() + 1) * ENTRY_SIZE;
            size.try_into().unwrap_or(u32::MAX)
        };
        let listings = moka::sync::Cache::builder().max_capacity(MAX_BYTES).weigher(weight);
        let listings = listings.time_to_idle(IDLE_TIMEOUT).eviction_policy(EvictionPolicy::lru()).build();
        Arc::new(CallerCatalogs {
            snapshots,
            fetched: Table::default(),
            listings,
            fetches: SingleFlight::default(),
        })
    }

    pub fn sweep(&self) {
        self.fetched.drop_unused_for(IDLE_TIMEOUT);
        self.listings.run_pending_tasks();
    }

    /// The requester's catalog from one upstream, if it is at hand and fresh. This reaches no upstream.
    pub fn kept(
        &self,
        snapshot: &Snapshot,
        route_id: RouteId,
        request: &Request,
    ) -> Option<Arc<CallerCatalog>> {
        let route = snapshot.routes().at(route_id)?;
        let account = match &route.outbound.connections {
            Some(connections) => Some(connections.current_account(&request.caller)?),
            None => None,
        };
        let fetched =
            self.fetched.get(&ListingKey::new(route, &route.outbound.identity_as(request, account)))?;
        let shared = fetched.shared().filter(|_| fetched.is_fresh())?;
        shared.built.load_full().filter(|built| built.snapshot_version == snapshot.version)
    }

    /// The requester's catalog from one upstream. This may reach the upstream, so policy must be asked first.
    pub async fn get(
        self: &Arc<Self>,
        snapshot: &Snapshot,
        route_id: RouteId,
        request: &Request,
    ) -> Result<Arc<CallerCatalog>, Failure> {
        let route = snapshot.routes().at(route_id).ok_or_else(|| Failure::unreachable("it was removed"))?;
        let identity = match &route.outbound.connections {
            // Every stream lists again at each reload, which must not cost a query each.
            Some(connections) if request.method == Method::Listen => route
                .outbound
                .identity_as(request, Some(connections.remembered_account(&request.caller).await?)),
            _ => route.outbound.connected_identity(request).await?,
        };
        let key = ListingKey::new(route, &identity);
        let mut fetched = self.fetched.get(&key);
        if !fetched.as_ref().is_some_and(|fetched| fetched.is_fresh())
            && let Some(fetch) = self.start_fetch(route, Arc::new(identity))
            && fetched.as_ref().and_then(|fetched| fetched.shared()).is_none()
        {
            fetch.work.await;
            fetched = self.fetched.get(&key);
        }
        let shared =
            fetched.map(|fetched| fetched.listing.clone()).transpose()?.and_then(|shared| shared.upgrade());
        let shared = shared.ok_or_else(|| Failure::unreachable("its list could not be kept"))?;
        if let Some(built) =
            shared.built.load_full().filter(|built| built.snapshot_version == snapshot.version)
        {
            return Ok(built);
        }
        if shared.listing.entry_count() > MAX_INLINE_ENTRIES {
            offload::leave_worker().await;
        }
        let built = Arc::new(memory::uncharged(|| {
            snapshot.caller_catalog(route_id, route, shared.listing.clone(), &[])
        }));
        for warning in &built.upstream.warnings {
            tracing::debug!(upstream = route.config.name, "{warning}");
        }
        shared.built.store(Some(built.clone()));
        Ok(built)
    }

    /// Fetches a caller's lists again, since the upstream has said that they changed.
    pub fn refresh(self: &Arc<Self>, upstream: &str, identity: Arc<Identity>) {
        let snapshot = self.snapshots.current();
        let Some(route) = snapshot.routes().named(upstream) else { return };
        let Some(fetch) = self.start_fetch(route, identity.clone()) else { return };
        // A fetch that was running already may have read the lists before they changed.
        if !fetch.is_leader && !fetch.leader_data.swap(true, Relaxed) {
            let catalogs = self.clone();
            let upstream = upstream.to_owned();
            tokio::spawn(async move {
                fetch.work.await;
                tokio::time::sleep(MIN_REFETCH_GAP).await;
                if let Some(route) = catalogs.snapshots.current().routes().named(&upstream) {
                    catalogs.start_fetch(route, identity);
                }
            });
        }
    }

    /// Starts a fetch, or joins the one that is running for the same key. `None` if `MAX_FETCHES` are running.
    fn start_fetch(
        self: &Arc<Self>,
        route: &Route,
        identity: Arc<Identity>,
    ) -> Option<SharedWork<(), IsRefetchQueued>> {
        if self.fetches.running_count() >= MAX_FETCHES {
            return None;
        }
        let key = ListingKey::new(route, &identity);
        let catalogs = self.clone();
        let upstream = route.config.name.clone();
        Some(self.fetches.join_detached(key.clone(), IsRefetchQueued::default(), || {
            Offloadable::new(Box::pin(async move {
                let listed =
                    timeout(FETCH_TIMEOUT, list(&catalogs.snapshots.current(), &upstream, &identity)).await;
                let listed = listed.unwrap_or_else(|_| Err(Failure::unreachable("its lists took too long")));
                catalogs.store(key, &identity, listed);
            }))
        }))
    }

    fn store(&self, key: ListingKey, identity: &Identity, listed: Result<Listing, Failure>) {
        let old = self.fetched.get(&key).and_then(|old| old.shared());
        let stale_at = Instant::now() + listed.as_ref().map_or(FAILURE_KEPT_FOR, |listing| listing.ttl);
        let has_changed =
            listed.as_ref().is_ok_and(|new| old.as_ref().is_none_or(|old| old.listing.digest != new.digest));
        let shared = match &old {
            Some(old) if !has_changed => Ok(old.clone()),
            _ => listed.map(|listing| {
                let key = (key.connection_digest, listing.content_digest());
                Arc::new(SharedListing { key, listing: Arc::new(listing), built: None.into() })
            }),
        };
        let listing = shared.map(|shared| Arc::downgrade(&self.listings.get_with(shared.key, || shared)));
        self.fetched.replace(key, MAX_CALLERS, Arc::new(FetchedListing { listing, stale_at }));
        if has_changed {
            if let Some(unused) = old.filter(|old| Arc::weak_count(old) == 0) {
                self.listings.invalidate(&unused.key);
            }
            // moka evicts in batches, and a batch of large catalogs would overshoot the bound.
            self.listings.run_pending_tasks();
            self.snapshots.announce(SnapshotEvent::CallerCatalog(identity.caller.id.clone()));
        }
    }
}

/// Lists an upstream as one caller, from the first of its targets that answers.
async fn list(snapshot: &Snapshot, upstream: &str, identity: &Arc<Identity>) -> Result<Listing, Failure> {
    let mut failure = Failure::unreachable("no target is in service");
    // The identity may be from before a reload that has moved the upstream, and its account must not follow.
    let is_own = |route: &&Route| match (&identity.account, &route.outbound.connections) {
        (Some(account), Some(connections)) => connections.owns_account(account),
        (account, _) => account.is_none(),
    };
    let route = snapshot.routes().named(upstream).filter(is_own);
    let targets = route.into_iter().flat_map(|route| &route.targets);
    for target in targets.filter(|target| target.health.state() != HealthState::Down || target.claim_trial())
    {
        match target.upstream.list_with_renewal(Some(identity)).await {
            Ok(listing) => return Ok(listing),
            // Whatever became of the list request, the call that waits for it has not been sent.
            Err(lost) if lost.blame == Blame::Target => failure = Failure::unreachable(lost.reason()),
            Err(other) => failure = other,
        }
    }
    let of_children =
        route.filter(|route| route.config.kind() == UpstreamKind::Stdio && failure.code == Code::Unavailable);
    if let Some(connections) = of_children.and_then(|route| route.outbound.connections.as_ref()) {
        tracing::warn!(
            upstream,
            caller = &*identity.caller.id,
            "a user's own process gave no lists: {}",
            failure.reason()
        );
        return Err(connections.child_failed(failure));
    }
    tracing::debug!(upstream, "a caller's lists can't be read: {}", failure.reason());
    Err(failure)
}
