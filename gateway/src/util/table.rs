//! A bounded, sharded map that evicts its least recently used values. A value is in use, and is never evicted, while
//! anyone else holds its `Arc`.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use dashmap::DashMap;
use parking_lot::Mutex;

pub type Hasher = foldhash::fast::RandomState;

/// A concurrent LRU map of `Arc` values. Its capacity is an argument of `get_or_add`, so a reload can change it.
pub struct Table<K, V> {
    map: DashMap<K, TableEntry<V>, Hasher>,
    /// Held while a value is added, so that the bound is exact. Look-ups never take it.
    insert_lock: Mutex<()>,
    started: Instant,
}

struct TableEntry<V> {
    value: Arc<V>,
    /// In milliseconds since the table's `started`.
    last_used_ms: AtomicU64,
}

impl<V> TableEntry<V> {
    fn in_use(&self) -> bool {
        Arc::strong_count(&self.value) > 1
    }
}

impl<K: Hash + Eq, V> Default for Table<K, V> {
    fn default() -> Self {
        Table { map: DashMap::default(), insert_lock: Mutex::default(), started: Instant::now() }
    }
}

impl<K: Hash + Eq, V> Table<K, V> {
    fn now_ms(&self) -> u64 {
        let elapsed = self.started.elapsed();
        elapsed.as_secs() * 1000 + u64::from(elapsed.subsec_millis())
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<Arc<V>>
    where
        K: Borrow<Q>,
    {
        let entry = self.map.get(key)?;
        entry.last_used_ms.store(self.now_ms(), Relaxed);
        Some(entry.value.clone())
    }

    /// The value under `key`, which `make` supplies if there is none. `None` if the table already holds `capacity`
    /// values and all are in use.
    pub fn get_or_add(&self, key: K, capacity: usize, make: impl FnOnce() -> Arc<V>) -> Option<Arc<V>> {
        let _guard = self.insert_lock.lock();
        if let Some(found) = self.get(&key) {
            return Some(found);
        }
        if self.map.len() >= capacity && !self.evict(capacity) {
            return None;
        }
        let value = make();
        self.map.insert(key, TableEntry { value: value.clone(), last_used_ms: self.now_ms().into() });
        Some(value)
    }

    /// Puts `value` under `key`, with no moment at which the key has none.
    pub fn replace(&self, key: K, capacity: usize, value: Arc<V>) {
        if let Some(mut entry) = self.map.get_mut(&key) {
            entry.value = value;
            return;
        }
        self.get_or_add(key, capacity, || value);
    }

    /// Evicts the least recently used values, several at once in a large table so that a scan is rare.
    /// Returns whether there is room for one more.
    fn evict(&self, capacity: usize) -> bool {
        let mut idle_times: Vec<u64> = self
            .map
            .iter()
            .filter(|entry| !entry.in_use())
            .map(|entry| entry.last_used_ms.load(Relaxed))
            .collect();
        let mut to_evict =
            (self.map.len().saturating_sub(capacity) + 1 + capacity / 64).min(idle_times.len());
        let Some(last) = to_evict.checked_sub(1) else { return false };
        let cutoff = *idle_times.select_nth_unstable(last).1;
        self.map.retain(|_, entry| {
            let is_evicted = to_evict > 0 && !entry.in_use() && entry.last_used_ms.load(Relaxed) <= cutoff;
            to_evict -= usize::from(is_evicted);
            !is_evicted
        });
        self.map.len() < capacity
    }

    /// Makes room for one more of the keys that `is_member` accepts, of which there may be `capacity`, by evicting the one
    /// that was used least recently. Returns false if all are in use.
    pub fn make_room_among(&self, is_member: impl Fn(&K) -> bool, capacity: usize) -> bool
    where
        K: Clone,
    {
        let members = || self.map.iter().filter(|entry| is_member(entry.key()));
        if members().count() < capacity {
            return true;
        }
        let unused = members().filter(|entry| !entry.in_use());
        let oldest = unused
            .map(|entry| (entry.last_used_ms.load(Relaxed), entry.key().clone()))
            .min_by_key(|(at, _)| *at);
        oldest.is_some_and(|(_, key)| self.map.remove_if(&key, |_, entry| !entry.in_use()).is_some())
    }

    pub fn len(&self) -> usize {
        self.map.len()
    }

    pub fn remove<Q: Hash + Eq + ?Sized>(&self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.map.remove(key);
    }

    pub fn retain(&self, mut keep: impl FnMut(&V) -> bool) {
        self.map.retain(|_, entry| keep(&entry.value));
    }

    pub fn retain_keys(&self, mut keep: impl FnMut(&K) -> bool) {
        self.map.retain(|key, _| keep(key));
    }

    /// Removes the values that have been unused for longer than `idle`.
    pub fn drop_unused_for(&self, idle: Duration) {
        let now = self.now_ms();
        self.map.retain(|_, entry| {
            if entry.in_use() {
                entry.last_used_ms.store(now, Relaxed);
            }
            Duration::from_millis(now.saturating_sub(entry.last_used_ms.load(Relaxed))) <= idle
        });
    }

    pub fn values(&self) -> Vec<Arc<V>> {
        self.map.iter().map(|entry| entry.value.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unused_values_make_room() {
        let table = Table::default();
        let held = table.get_or_add("held", 2, Arc::<()>::default);
        table.get_or_add("unused", 2, Arc::default);
        let newer = table.get_or_add("newer", 2, Arc::default);
        assert!(held.is_some() && newer.is_some());
        assert!(table.get("unused").is_none());
        assert!(table.get_or_add("one too many", 2, Arc::default).is_none());
    }
}
