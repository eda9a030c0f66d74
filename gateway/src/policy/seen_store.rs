//! Keeps each caller's `Seen`: in memory, and with `cluster.redis` there too.
//!
//! A label is never dropped before its time. Where the store can't be sure of that, every label counts as seen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use dashmap::DashMap;

use super::seen::Seen;
use crate::call::Caller;
use crate::cluster::Cluster;
use crate::config::Settings;
use crate::expr::Scope;
use crate::util::crypto::{hex, sha256};
use crate::util::table::Hasher;

const MAX_HOLDERS: usize = 100_000;

/// What the callers with one value of `labels.per` have seen at this replica.
struct HeldLabels {
    /// Each label, with the name of the call that last set it.
    sources: BTreeMap<String, String>,
    expires_at: Instant,
    /// Redis may lack some of this, so it is to be written again.
    is_unshared: bool,
}

pub struct SeenStore {
    cluster: Arc<Cluster>,
    /// By `holder_of`.
    held: DashMap<[u8; 32], HeldLabels, Hasher>,
    /// Until then, some caller has labels for which there was no room.
    overflowed_until: ArcSwapOption<Instant>,
    has_unshared: AtomicBool,
}

/// A digest of the caller's value of `labels.per`. If that can't be evaluated, the caller stands alone.
fn holder_of(settings: &Settings, caller: &Caller) -> [u8; 32] {
    let scope = Scope { caller: Some(&caller.claims), ..Scope::default() };
    let value = settings.labels.per.as_ref().and_then(|per| per.value(&scope).ok());
    let text = value.as_ref().map(|value| value.as_str().unwrap_or(value.text().into()));
    sha256(text.as_deref().unwrap_or(&caller.id).as_bytes())
}

fn redis_name(holder: &[u8; 32]) -> String {
    format!("seen:{}", hex(holder))
}

impl SeenStore {
    pub fn new(cluster: Arc<Cluster>) -> Arc<SeenStore> {
        let held = DashMap::default();
        Arc::new(SeenStore { cluster, held, overflowed_until: None.into(), has_unshared: false.into() })
    }

    /// Notes that the call named `source` gives the caller something with these labels.
    pub async fn add(&self, settings: &Settings, caller: &Caller, labels: &[String], source: &str) {
        let (holder, lifetime) = (holder_of(settings, caller), settings.labels.idle_timeout.0);
        let sources: BTreeMap<_, _> = labels.iter().map(|label| (label.clone(), source.to_owned())).collect();
        let now = Instant::now();
        if self.held.contains_key(&holder) || self.held.len() < MAX_HOLDERS {
            let empty = || HeldLabels { sources: BTreeMap::new(), expires_at: now, is_unshared: false };
            let mut held = self.held.entry(holder).or_insert_with(empty);
            if held.expires_at <= now {
                held.sources.clear();
            }
            held.sources.extend(sources.clone());
            held.expires_at = now + lifetime;
        } else {
            self.overflowed_until.store(Some(Arc::new(now + lifetime)));
        }
        if self.cluster.has_redis() {
            // The call may be cancelled while it waits, so the labels count as unshared until Redis has answered.
            let write = PendingWrite { store: self, holder };
            if self.cluster.add_to_map(&redis_name(&holder), &sources, lifetime).await.is_ok() {
                std::mem::forget(write);
            }
        }
    }

    pub async fn of(&self, settings: &Settings, caller: &Caller) -> Seen {
        let holder = holder_of(settings, caller);
        let shared = if self.cluster.has_redis() {
            self.cluster.read_map(&redis_name(&holder)).await.ok()
        } else {
            let has_overflowed =
                self.overflowed_until.load().as_deref().is_some_and(|until| Instant::now() < *until);
            (!has_overflowed).then(BTreeMap::new)
        };
        let assumed = || settings.all_labels().into_iter().map(|label| (label, None)).collect();
        let mut sources = shared.unwrap_or_else(assumed);
        if let Some(held) = self.held.get(&holder).filter(|held| held.expires_at > Instant::now()) {
            for (label, source) in &held.sources {
                sources.entry(label.clone()).or_default().get_or_insert_with(|| source.clone());
            }
        }
        Seen { sources }
    }

    /// Redis may have come back without its data.
    pub fn mark_all_unshared(&self) {
        self.held.iter_mut().for_each(|mut held| held.is_unshared = true);
        self.has_unshared.store(true, Relaxed);
    }

    /// Starts writing to Redis what it may lack.
    pub fn share_again(self: &Arc<Self>) {
        if self.cluster.redis_is_up() != Some(true) || !self.has_unshared.swap(false, Relaxed) {
            return;
        }
        let holders: Vec<_> =
            self.held.iter().filter(|held| held.is_unshared).map(|held| *held.key()).collect();
        let store = self.clone();
        tokio::spawn(async move {
            for holder in holders {
                let Some((sources, lifetime)) = store.take_unshared(&holder) else { continue };
                if store.cluster.add_to_map(&redis_name(&holder), &sources, lifetime).await.is_err() {
                    return store.mark_unshared(&holder);
                }
            }
        });
    }

    fn take_unshared(&self, holder: &[u8; 32]) -> Option<(BTreeMap<String, String>, Duration)> {
        let mut held = self.held.get_mut(holder)?;
        held.is_unshared = false;
        Some((held.sources.clone(), held.expires_at.checked_duration_since(Instant::now())?))
    }

    fn mark_unshared(&self, holder: &[u8; 32]) {
        if let Some(mut held) = self.held.get_mut(holder) {
            held.is_unshared = true;
        }
        self.has_unshared.store(true, Relaxed);
    }

    pub fn sweep(&self) {
        let now = Instant::now();
        self.held.retain(|_, held| held.expires_at > now);
    }
}

/// Marks a holder's labels as unshared when it is dropped.
struct PendingWrite<'a> {
    store: &'a SeenStore,
    holder: [u8; 32],
}

impl Drop for PendingWrite<'_> {
    fn drop(&mut self) {
        self.store.mark_unshared(&self.holder);
    }
}
