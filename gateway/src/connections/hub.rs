//! The state of connections that outlives a reload.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast};
use tokio::time::{sleep, timeout};

use super::rows::{self, ConnectionRecord, StoredConnection};
use super::slot::ConnectionSlot;
use crate::auth::accounts::Accounts;
use crate::call::Failure;
use crate::config::Settings;
use crate::store;
use crate::store::changes::{self, ChangedRows};
use crate::store::{Store, StoreError};
use crate::util::counter::Counter;
use crate::util::single_flight::SingleFlight;
use crate::util::table::Table;

const IDLE_TIMEOUT: Duration = Duration::from_secs(86_400);
/// How long a stop waits for renewals, which is as long as one may take.
const STOP_TIMEOUT: Duration = Duration::from_secs(12);
const MAX_EDIT_TRIES: usize = 20;

/// The renewals of this process whose answer is still to be saved.
pub(super) static UNSAVED: LazyLock<Counter> = LazyLock::new(Counter::default);

/// One upstream's slots, by `caller.id`.
pub(super) type Slots = Table<Arc<str>, ConnectionSlot>;

pub struct ConnectionHub {
    accounts: OnceLock<Arc<Accounts>>,
    /// The config's `public_url`, and the address of the listener. A link goes to the first that is set.
    pub public_url: ArcSwapOption<String>,
    pub listener_url: OnceLock<String>,
    /// See `find_console`.
    console_url: ArcSwapOption<String>,
    slots_by_upstream: Mutex<HashMap<String, Arc<Slots>>>,
    /// The id of each caller whose account at some upstream has changed.
    pub changed_callers: broadcast::Sender<Arc<str>>,
    has_stale_slots: Notify,
    /// By the id of the row.
    pub(super) renewals: SingleFlight<String, Result<(), Failure>>,

    pub(super) is_stopping: AtomicBool,
}

/// Whether other replicas must read an edited row again at once. They find a renewed token when they need it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Visibility {
    Announced,
    Quiet,
}

impl ConnectionHub {
    pub fn new() -> Arc<ConnectionHub> {
        Arc::new(ConnectionHub {
            accounts: OnceLock::new(),
            public_url: None.into(),
            listener_url: OnceLock::new(),
            console_url: None.into(),
            slots_by_upstream: Mutex::default(),
            changed_callers: broadcast::Sender::new(256),
            has_stale_slots: Notify::new(),
            renewals: SingleFlight::default(),

            is_stopping: false.into(),
        })
    }

    pub fn use_store(&self, accounts: Arc<Accounts>) {
        let _ = self.accounts.set(accounts);
    }

    pub fn store(&self) -> Result<&Store, StoreError> {
        self.accounts.get().map(|accounts| &accounts.store).ok_or_else(|| StoreError("it is not open".into()))
    }

    /// `None` if no listener serves the console.
    pub(super) fn own_url(&self) -> Option<String> {
        self.public_url.load().as_deref().or(self.listener_url.get()).cloned()
    }

    /// For a command or a lone stdio client, which has no listener: finds where `trunkline serve` has the console, or
    /// would have it.
    pub async fn find_console(&self, settings: &Settings) {
        if self.own_url().is_none()
            && let Ok(store) = self.store()
        {
            let served = store::served_url(store).await.ok().flatten();
            self.console_url
                .store(Some(Arc::new(served.unwrap_or_else(|| format!("http://{}", settings.listen())))));
        }
    }

    pub fn has_listener(&self) -> bool {
        self.listener_url.get().is_some()
    }

    /// The address of one of the console's pages.
    pub fn link_to(&self, path: &str) -> String {
        let base = self.own_url().or_else(|| self.console_url.load().as_deref().cloned());
        format!("{}{path}", base.unwrap_or_default())
    }

    pub(super) fn slots_of(&self, upstream: &str) -> Arc<Slots> {
        self.slots_by_upstream.lock().entry(upstream.into()).or_default().clone()
    }

    fn all_slots(&self) -> Vec<Arc<ConnectionSlot>> {
        let tables: Vec<_> = self.slots_by_upstream.lock().values().cloned().collect();
        tables.iter().flat_map(|slots| slots.values()).collect()
    }

    pub(super) async fn reload(&self, slot: &ConnectionSlot) -> Result<(), StoreError> {
        if slot.load(self.store()?).await? {
            let _ = self.changed_callers.send(slot.caller_id.clone());
        }
        Ok(())
    }

    /// Applies `change` to the row as it is now, again if another writer comes between. Its argument has the version 0
    /// if there is no row, and it returns whether to write. Returns whether anything was written.
    pub(super) async fn edit(
        &self,
        slot: &ConnectionSlot,
        visibility: Visibility,
        change: impl Fn(&mut StoredConnection) -> bool,
    ) -> Result<bool, StoreError> {
        let store = self.store()?;
        for _ in 0..MAX_EDIT_TRIES {
            let missing = || StoredConnection {
                id: slot.row_id.clone(),
                record: ConnectionRecord::default(),
                version: 0,
                lease_until: 0,
            };
            let mut stored = rows::load(store, &slot.row_id).await?.unwrap_or_else(missing);
            let is_changed = change(&mut stored);
            let is_done = match visibility {
                _ if !is_changed => true,
                Visibility::Announced => {
                    changes::commit_and_announce(store, vec![stored.write(store)], &stored.id).await?
                }
                Visibility::Quiet => store.commit([stored.write(store)]).await?,
            };
            if is_done {
                return self.reload(slot).await.map(|()| is_changed);
            }
        }
        Err(StoreError("a row keeps changing".into()))
    }

    /// Marks the slots whose rows another replica or a command has changed.
    pub fn note_changes(&self, changed: &ChangedRows) {
        for slot in self.all_slots().iter().filter(|slot| changed.includes(&slot.row_id)) {
            slot.is_stale.store(true, SeqCst);
            self.has_stale_slots.notify_one();
        }
    }

    /// Reads changed rows as soon as they are marked, so that sessions and streams learn of them with no call.
    pub async fn keep_slots_current(&self) {
        loop {
            self.has_stale_slots.notified().await;
            let mut stale = self.all_slots();
            stale.retain(|slot| slot.is_stale.load(SeqCst));
            for slot in stale {
                if self.reload(&slot).await.is_err() {
                    sleep(Duration::from_secs(1)).await;
                    self.has_stale_slots.notify_one();
                    break;
                }
            }
        }
    }

    pub fn sweep(&self) {
        self.slots_by_upstream.lock().retain(|_, slots| {
            slots.drop_unused_for(IDLE_TIMEOUT);
            Arc::strong_count(slots) > 1
        });
    }

    /// Starts no more renewals, and waits for those under way.
    pub async fn stop(&self) {
        self.is_stopping.store(true, SeqCst);
        wait_until_saved().await;
    }
}

/// Waits for the renewals under way: a rotated token that isn't saved can't be had again.
pub async fn wait_until_saved() {
    let saved = async {
        while UNSAVED.get() > 0 {
            sleep(Duration::from_millis(5)).await;
        }
    };
    if timeout(STOP_TIMEOUT, saved).await.is_err() {
        tracing::warn!(
            count = UNSAVED.get(),
            "renewed tokens can't be saved, so their users may have to connect again"
        );
    }
}
