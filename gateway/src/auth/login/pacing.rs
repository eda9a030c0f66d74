//! Keeps strangers, and clients that loop, from using up the gateway's rate limit at its provider.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashSet;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::error::OAuthError;
use crate::util::table::Table;

const MAX_CALLBACKS: usize = 32;
/// A code that the provider refuses keeps its turn this long, so at most four made-up codes a second reach it.
const REFUSAL_DELAY: Duration = Duration::from_secs(8);
const QUEUE_TIMEOUT: Duration = Duration::from_secs(15);
/// More than can be refused within the lifetime of a flow.
const MAX_REFUSED_STATES: usize = 4096;

const CHECK_WINDOW: Duration = Duration::from_secs(60);
const MAX_CHECKS_IN_WINDOW: u32 = 30;
const MAX_COUNTED_USERS: usize = 10_000;

/// Limits the codes that this replica takes to the provider. Anyone can bring a made-up one to the callback.
pub struct CallbackPacer {
    turns: Arc<Semaphore>,
    /// The `state` of each callback that is under way.
    open: DashSet<String>,
    refused: Table<String, ()>,
}

impl Default for CallbackPacer {
    fn default() -> CallbackPacer {
        CallbackPacer {
            turns: Arc::new(Semaphore::new(MAX_CALLBACKS)),
            open: DashSet::new(),
            refused: Table::default(),
        }
    }
}

impl CallbackPacer {
    pub async fn take_turn(&self) -> Result<OwnedSemaphorePermit, OAuthError> {
        let turn = timeout(QUEUE_TIMEOUT, self.turns.clone().acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| OAuthError::unavailable("your identity provider"))
    }

    /// `None` if a callback with this `state` is under way, or has had its code refused.
    pub fn begin<'a>(&'a self, state: &'a str) -> Option<OpenCallback<'a>> {
        let is_new = self.refused.get(state).is_none() && self.open.insert(state.into());
        is_new.then(|| OpenCallback { pacer: self, state })
    }

    pub fn note_refusal(&self, state: &str, turn: OwnedSemaphorePermit) {
        self.refused.get_or_add(state.into(), MAX_REFUSED_STATES, Arc::default);
        tokio::spawn(async move {
            sleep(REFUSAL_DELAY).await;
            drop(turn);
        });
    }
}

/// Marks a callback as under way, until it is dropped.
pub struct OpenCallback<'a> {
    pacer: &'a CallbackPacer,
    state: &'a str,
}

impl Drop for OpenCallback<'_> {
    fn drop(&mut self) {
        self.pacer.open.remove(self.state);
    }
}

/// Counts each user's refreshes in the present minute.
#[derive(Default)]
pub struct RefreshCounter(Table<String, Mutex<(Instant, u32)>>);

impl RefreshCounter {
    /// Counts one more, and says whether they have now made more than the provider should be asked about.
    pub fn is_excessive(&self, user_id: &str) -> bool {
        let new_window = || (Instant::now(), 0);
        let Some(window) =
            self.0.get_or_add(user_id.into(), MAX_COUNTED_USERS, || Arc::new(new_window().into()))
        else {
            return false;
        };
        let mut window = window.lock();
        if window.0.elapsed() > CHECK_WINDOW {
            *window = new_window();
        }
        window.1 += 1;
        window.1 > MAX_CHECKS_IN_WINDOW
    }
}
