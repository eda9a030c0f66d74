//! What a replica remembers of one user's connection to one upstream, so that a call waits for no query.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use arc_swap::ArcSwapOption;
use http::HeaderValue;
use parking_lot::Mutex;

use super::rows::{self, ConnectionRecord};
use crate::call::Failure;
use crate::expr::Data;
use crate::store::{Store, StoreError};
use crate::telemetry::now_ms;
use crate::util::crypto::sha256;
use crate::wire::json::Json;

pub struct ConnectionSlot {
    pub row_id: String,
    pub caller_id: Arc<str>,
    /// `None` while there is no row.
    pub current: ArcSwapOption<LoadedConnection>,
    /// The row has changed, or has never been read.
    pub is_stale: AtomicBool,
    pub was_loaded: AtomicBool,
    pub renewals: Mutex<RenewalHistory>,
    /// The key of the last account to which the upstream answered 401.
    pub refused_key: Mutex<Option<Arc<str>>>,
    /// Held while the row is read, so that an older reading never replaces a newer one.
    loading: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub struct RenewalHistory {
    pub last_failure: Option<(Instant, Failure)>,
    /// When tokens were last renewed because the upstream had refused one.
    pub after_refusals: Vec<Instant>,
}

/// One reading of a row, in the form that requests need.
pub struct LoadedConnection {
    pub record: ConnectionRecord,
    /// The account and the caller's id, as `Identity::key` has them.
    pub key: Arc<str>,
    /// `digest_of(&record.addresses)`, which a call compares without following a pointer.
    pub addresses_digest: [u8; 32],
    pub authorization: Option<HeaderValue>,
    /// `secrets` in templates.
    pub secrets: Data,
    /// The upstream has answered 401 to `authorization`.
    pub is_refused: AtomicBool,
}

pub fn digest_of(addresses: &[String]) -> [u8; 32] {
    sha256(Json::of(&addresses).bytes())
}

impl LoadedConnection {
    pub fn new(record: ConnectionRecord) -> Arc<LoadedConnection> {
        let bearer = record.tokens.as_ref().map(|tokens| format!("Bearer {}", tokens.access_token));
        let mut authorization = bearer.and_then(|text| HeaderValue::try_from(text).ok());
        authorization.iter_mut().for_each(|value| value.set_sensitive(true));
        Arc::new(LoadedConnection {
            key: format!("{}\n{}", record.account, record.caller_id).into(),
            addresses_digest: digest_of(&record.addresses),
            authorization,
            secrets: Data::new(Json::of(&record.secrets)),
            is_refused: false.into(),
            record,
        })
    }
}

impl ConnectionSlot {
    pub fn new(upstream: &str, caller_id: Arc<str>) -> ConnectionSlot {
        ConnectionSlot {
            row_id: rows::id_of(upstream, &caller_id),
            caller_id,
            current: None.into(),
            is_stale: true.into(),
            was_loaded: false.into(),
            renewals: Mutex::default(),
            refused_key: Mutex::default(),
            loading: tokio::sync::Mutex::default(),
        }
    }

    /// Reads the row again. Returns whether the user's account is now another than the one known before.
    pub async fn load(&self, store: &Store) -> Result<bool, StoreError> {
        let _loading = self.loading.lock().await;
        // The flag is cleared first, so that a change during the read sets it again.
        let mut restore_flag = RestoreStaleOnDrop(self.is_stale.swap(false, SeqCst).then_some(self));
        let loaded =
            rows::load(store, &self.row_id).await?.map(|stored| LoadedConnection::new(stored.record));
        restore_flag.0 = None;
        let key_of =
            |loaded: &Option<Arc<LoadedConnection>>| loaded.as_ref().map(|loaded| loaded.key.clone());
        let has_changed = key_of(&loaded) != key_of(&self.current.swap(loaded));
        Ok(self.was_loaded.swap(true, SeqCst) && has_changed)
    }
}

/// Keeps a slot stale if its read fails, or is cancelled.
struct RestoreStaleOnDrop<'a>(Option<&'a ConnectionSlot>);

impl Drop for RestoreStaleOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(slot) = self.0 {
            slot.is_stale.store(true, SeqCst);
        }
    }
}

/// The account that one request, session or process acts as. It gets no token of an account that replaces it.
#[derive(Clone)]
pub struct UserAccount {
    pub(super) slot: Arc<ConnectionSlot>,
    pub(super) loaded: Arc<LoadedConnection>,
}

impl UserAccount {
    /// The value of `Authorization`, if it needs no renewal. It spares most calls `UserConnections::authorization`.
    pub fn fresh_authorization(&self) -> Option<HeaderValue> {
        let current = self.slot.current.load();
        let loaded = current.as_ref().filter(|loaded| Arc::ptr_eq(loaded, &self.loaded))?;
        let is_fresh = now_ms() < loaded.record.tokens.as_ref()?.renew_at && !loaded.is_refused.load(SeqCst);
        loaded.authorization.as_ref().filter(|_| is_fresh).cloned()
    }

    pub fn key(&self) -> &Arc<str> {
        &self.loaded.key
    }

    pub fn secrets(&self) -> &Data {
        &self.loaded.secrets
    }

    pub fn secret_values(&self) -> impl Iterator<Item = &String> {
        self.loaded.record.secrets.values()
    }

    /// The row as it is now, unless the user has disconnected or connected anew.
    pub(super) fn latest(&self) -> Option<Arc<LoadedConnection>> {
        self.slot
            .current
            .load_full()
            .filter(|latest| Arc::ptr_eq(latest, &self.loaded) || latest.key == self.loaded.key)
    }

    pub fn has_ended(&self) -> bool {
        self.latest().is_none()
    }
}
