//! The access tokens and issued keys that are in use at this replica. It outlives reloads, so that a reload needs no
//! query either.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI64, AtomicU64};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use super::client_identity::ClientSource;
use crate::call::Caller;
use crate::util::table::Table;
use crate::wire::json::Json;

const MAX_CREDENTIALS: usize = 100_000;
/// A client that refreshes in a loop has many live tokens. Its older ones are read from the store again if they are used.
const MAX_TOKENS_PER_GRANT: usize = 4;
/// A row's last use is written this often at most.
const USE_REPORT_INTERVAL_MS: i64 = 60_000;

/// What the store says of one token or key. A config makes a `Caller` of it.
pub struct CachedCredential {
    pub row: CredentialRow,
    pub row_id: String,
    /// `None` for a service key.
    pub user_id: Option<String>,
    /// The provider's claims of the user, or a service key's own.
    pub claims: Json,
    /// The name of the grant's client, or of the key.
    pub client_name: String,
    pub expires_at: i64,
    /// The caller that it makes, with the id of the verifier whose config made that.
    pub caller: ArcSwapOption<(u64, Arc<Caller>)>,
    pub use_reported_at: AtomicI64,
}

pub enum CredentialRow {
    Grant { client: ClientSource, redirect_uri: String, scopes: Vec<String> },
    Key { endpoint: Option<Arc<str>> },
}

#[derive(Default)]
pub struct CredentialCache {
    credentials: Table<Arc<[u8]>, CachedCredential>,
    /// The keys in `credentials` of each grant's tokens, the oldest first.
    tokens_by_grant: Mutex<HashMap<String, Vec<Arc<[u8]>>>>,
    /// Counts the times that anything was dropped, so that a row which was read before a change is not kept after it.
    generation: AtomicU64,
    /// The table and id of each row whose use is still to be written.
    used: Mutex<HashSet<(&'static str, String)>>,
}

impl CredentialCache {
    pub fn get(&self, key: &[u8]) -> Option<Arc<CachedCredential>> {
        self.credentials.get(key)
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(SeqCst)
    }

    /// Keeps a credential that was read when the generation was `read_at`. Returns false if it may be out of date.
    pub fn add(&self, key: &[u8], credential: &Arc<CachedCredential>, read_at: u64) -> bool {
        self.credentials.remove(key);
        let shared_key: Arc<[u8]> = key.into();
        self.credentials.get_or_add(shared_key.clone(), MAX_CREDENTIALS, || credential.clone());
        if matches!(credential.row, CredentialRow::Grant { .. }) {
            let mut by_grant = self.tokens_by_grant.lock();
            let tokens = by_grant.entry(credential.row_id.clone()).or_default();
            tokens.retain(|token| **token != *key);
            if tokens.len() == MAX_TOKENS_PER_GRANT {
                self.credentials.remove(&tokens.remove(0));
            }
            tokens.push(shared_key);
        }
        let is_current = self.generation() == read_at;
        if !is_current {
            self.credentials.remove(key);
        }
        is_current
    }

    /// Drops each credential whose own row or user `has_changed`.
    pub fn forget(&self, has_changed: impl Fn(&str) -> bool) {
        self.generation.fetch_add(1, SeqCst);
        self.credentials
            .retain(|it| !has_changed(&it.row_id) && !it.user_id.as_deref().is_some_and(&has_changed));
    }

    pub fn forget_expired(&self, now: i64) {
        self.credentials.retain(|credential| now < credential.expires_at);
        // A key that nothing else holds has left `credentials`.
        self.tokens_by_grant
            .lock()
            .retain(|_, tokens| tokens.iter().any(|token| Arc::strong_count(token) > 1));
    }

    pub fn note_use(&self, credential: &CachedCredential, now: i64) {
        if now - credential.use_reported_at.load(Relaxed) < USE_REPORT_INTERVAL_MS {
            return;
        }
        credential.use_reported_at.store(now, Relaxed);
        let table = if matches!(credential.row, CredentialRow::Grant { .. }) { "grants" } else { "api_keys" };
        let mut used = self.used.lock();
        if used.len() < MAX_CREDENTIALS {
            used.insert((table, credential.row_id.clone()));
        }
    }

    /// Takes up to `count` of the rows whose use is still to be written.
    pub fn take_used(&self, count: usize) -> Vec<(&'static str, String)> {
        self.used.lock().extract_if(|_| true).take(count).collect()
    }
}
