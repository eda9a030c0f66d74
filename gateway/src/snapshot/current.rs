//! The current snapshot, and the notifications that are sent when it changes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use arc_swap::ArcSwap;
use tokio::sync::broadcast;

use super::build::Snapshot;
use crate::call::Request;

/// A subscriber that falls more than this many events behind gets `Lagged`, and must assume that anything has changed.
const CHANGE_QUEUE_LEN: usize = 64;

#[derive(Clone)]
pub enum SnapshotEvent {
    /// A new snapshot is in force.
    Snapshot,
    /// An upstream with `catalog: caller` has changed its lists for the caller with this id.
    CallerCatalog(Arc<str>),
    /// The caller with this id has connected or disconnected an account. `None` stands for any caller.
    Connection(Option<Arc<str>>),
    /// A token or key may have been revoked, or its claims changed.
    SignIns,
}

/// Holds the current snapshot, and tells subscribers when it is replaced or a caller's catalog changes.
pub struct Snapshots {
    current: ArcSwap<Snapshot>,
    /// The version of `current`, which is cheaper to read than `current` itself.
    version: AtomicU64,
    changes: broadcast::Sender<SnapshotEvent>,
}

impl Snapshots {
    pub fn new(first: Snapshot) -> Snapshots {
        Snapshots {
            version: AtomicU64::new(first.version),
            current: ArcSwap::from_pointee(first),
            changes: broadcast::Sender::new(CHANGE_QUEUE_LEN),
        }
    }

    pub fn current(&self) -> Arc<Snapshot> {
        self.current.load_full()
    }

    /// The current snapshot, unless that is still `known`.
    pub fn newer_than(&self, known: &Snapshot) -> Option<Arc<Snapshot>> {
        (self.version.load(Acquire) > known.version).then(|| self.current())
    }

    /// Makes `snapshot` the current one, and tells subscribers. Only the one task that builds snapshots calls this.
    pub fn publish(&self, snapshot: Arc<Snapshot>) {
        let version = snapshot.version;
        self.current.store(snapshot);
        self.version.store(version, Release);
        self.announce(SnapshotEvent::Snapshot);
    }

    pub fn announce(&self, change: SnapshotEvent) {
        // Sending fails only if nobody listens.
        let _ = self.changes.send(change);
    }

    /// Whether the request's headers sign in its caller, with the same claims, under the present config.
    pub async fn still_signs_in(&self, request: &Request) -> bool {
        self.current().runtime.authenticator.is_still_valid(&request.caller, &request.client.headers).await
    }

    pub fn subscribe(&self) -> broadcast::Receiver<SnapshotEvent> {
        self.changes.subscribe()
    }

    /// The current snapshot as soon as it meets `condition`, or at the latest once start-up is over.
    pub async fn wait_until_settled_or(&self, condition: impl Fn(&Snapshot) -> bool) -> Arc<Snapshot> {
        let mut changes = self.subscribe();
        loop {
            let snapshot = self.current();
            if snapshot.is_settled || condition(&snapshot) {
                return snapshot;
            }
            drop(snapshot);
            let _ = changes.recv().await;
        }
    }
}
