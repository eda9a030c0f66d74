//! Keeps one connection open for one owner, and reconnects when it ends.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, Transport};
use super::handshake;
use super::owned_connection::OwnedConnection;
use super::owner::{ConnectionOwner, Sharing};
use super::server::McpServer;
use crate::call::{Blame, Failure, Ran};
use crate::telemetry::metrics::METRICS;
use crate::util::backoff::Backoff;
use crate::util::single_flight::SingleFlight;
use crate::wire::revision::calling::ServerDescription;

/// How long a call waits for a connection. The handshake goes on without it.
const CONNECT_WAIT_TIMEOUT: Duration = Duration::from_secs(20);
/// A child that ran this long is restarted at once, and its backoff is reset.
const STABLE_UPTIME: Duration = Duration::from_secs(10);
const FIRST_RESTART_DELAY: Duration = Duration::from_millis(125);
const MAX_RESTART_DELAY: Duration = Duration::from_secs(30);
/// A call waits out a restart delay up to this long, and is refused during a longer one.
const MAX_AWAITED_RESTART_DELAY: Duration = Duration::from_secs(1);

/// The handshakes in progress, by handle id. All handles share this map, since there may be thousands of them.
static HANDSHAKES: LazyLock<SingleFlight<u64, Result<(), Failure>>> = LazyLock::new(SingleFlight::default);
static NEXT_HANDLE_ID: AtomicU64 = AtomicU64::new(0);

/// A connection that opens on first use, and again after it has ended.
pub struct ConnectionHandle {
    pub owner: Arc<ConnectionOwner>,
    id: u64,
    server: Arc<McpServer>,
    connection: ArcSwapOption<OwnedConnection>,
    restarts: Mutex<RestartState>,
    /// Cancels a handshake in progress when the handle is closed or dropped.
    closing: CancellationToken,
}

/// What decides when a child process may start again.
struct RestartState {
    backoff: Backoff,
    last_start: Option<Instant>,
    /// The least time from `last_start` to the next start.
    delay: Duration,
    /// What a call is told while it is too early for the next start.
    last_failure: Option<Failure>,
}

impl ConnectionHandle {
    pub fn new(server: Arc<McpServer>, sharing: Sharing) -> Arc<ConnectionHandle> {
        Arc::new(ConnectionHandle {
            owner: Arc::new(ConnectionOwner::new(sharing)),
            id: NEXT_HANDLE_ID.fetch_add(1, Relaxed),
            server,
            connection: ArcSwapOption::empty(),
            restarts: Mutex::new(RestartState {
                backoff: Backoff::new(FIRST_RESTART_DELAY, MAX_RESTART_DELAY),
                last_start: None,
                delay: Duration::ZERO,
                last_failure: None,
            }),
            closing: CancellationToken::new(),
        })
    }

    pub fn close(&self) {
        self.closing.cancel();
        self.connection.store(None);
    }

    /// The connection, if one is open now.
    pub fn current(&self) -> Option<Arc<OwnedConnection>> {
        self.connection.load_full().filter(|connection| connection.is_open())
    }

    /// Opens with no handshake, if it is not open, to a server at which `other` has found that it keeps no sessions.
    pub fn open_like(&self, other: &Connection) {
        if let (None, Transport::Http { address, .. }, Some(description)) =
            (self.current(), &other.transport, other.description.get())
        {
            let transport = Transport::Http { address: address.clone(), session_id: Default::default() };
            let connection = OwnedConnection::new(&self.server, &self.owner, transport);
            let _ =
                connection.description.set(ServerDescription { instructions: None, ..description.clone() });
            self.connection.store(Some(Arc::new(connection)));
        }
    }

    /// Whether the connection has a session or a process. One that is still opening counts too, so that a caller's
    /// first calls all go to one target.
    pub fn is_stateful(&self) -> bool {
        if let Some(connection) = self.current() {
            return !connection.is_stateless();
        }
        // `current` is checked again, since the handshake may have ended after the check above.
        HANDSHAKES.is_running(&self.id) || self.current().is_some_and(|connection| !connection.is_stateless())
    }

    /// The open connection, or else a new one.
    pub async fn connect(self: &Arc<Self>) -> Result<Arc<OwnedConnection>, Failure> {
        match self.current() {
            Some(connection) => Ok(connection),
            None => Box::pin(tokio::time::timeout(CONNECT_WAIT_TIMEOUT, self.connect_patiently()))
                .await
                .unwrap_or_else(|_| Err(Failure::unreachable("it has not finished its handshake"))),
        }
    }

    /// Like `connect`, but waits for as long as the handshake itself may take.
    pub async fn connect_patiently(self: &Arc<Self>) -> Result<Arc<OwnedConnection>, Failure> {
        if let Some(connection) = self.current() {
            return Ok(connection);
        }
        // The handshake is detached, so that it serves the next caller if this one leaves.
        HANDSHAKES.join_detached(self.id, (), || reconnect(Arc::downgrade(self))).work.await?;
        let connection =
            self.connection.load_full().ok_or_else(|| Failure::unreachable("it closed at once"))?;
        match connection.close_reason() {
            Some(failure) => Err(as_not_sent(failure)),
            None => Ok(connection),
        }
    }

    /// Schedules the next start of a child process, and returns how long to wait for it. Fails if the wait would pass
    /// `MAX_AWAITED_RESTART_DELAY`. An HTTP server needs no backoff here, since its health probes set the pace.
    fn schedule_start(&self) -> Result<Duration, Failure> {
        if !self.server.is_child_process() {
            return Ok(Duration::ZERO);
        }
        let now = Instant::now();
        let mut restarts = self.restarts.lock();
        let mut wait = Duration::ZERO;
        if let Some(last_start) = restarts.last_start {
            if let Some(failure) = self.connection.swap(None).and_then(|ended| ended.close_reason()) {
                restarts.last_failure = Some(as_not_sent(failure));
                if now.saturating_duration_since(last_start) >= STABLE_UPTIME {
                    restarts.backoff.reset();
                    restarts.delay = restarts.backoff.next_delay();
                }
            }
            wait = (last_start + restarts.delay).saturating_duration_since(now);
            if wait > MAX_AWAITED_RESTART_DELAY {
                let failure = restarts.last_failure.clone();
                return Err(failure.unwrap_or_else(|| Failure::unreachable("it keeps ending")));
            }
            let process = if self.owner.is_primary() { "shared" } else { "caller" };
            METRICS.restarts.with_label_values(&[self.server.name(), process]).inc();
        }
        restarts.last_start = Some(now + wait);
        restarts.delay = restarts.backoff.next_delay();
        Ok(wait)
    }

    fn finish_handshake(&self, connected: Result<OwnedConnection, Failure>) -> Result<(), Failure> {
        self.restarts.lock().last_failure = connected.as_ref().err().cloned();
        self.connection.store(Some(Arc::new(connected?)));
        if self.owner.is_primary() {
            self.server.signals.lists_changed.notify_one();
        }
        Ok(())
    }
}

impl Drop for ConnectionHandle {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

/// Opens a new connection for the handle, after any restart delay. It holds the handle only weakly while it waits, so
/// that the pool can still evict a handle that nobody uses.
async fn reconnect(weak_handle: Weak<ConnectionHandle>) -> Result<(), Failure> {
    let being_closed = || Failure::unreachable("it is being closed");
    let handle = weak_handle.upgrade().ok_or_else(being_closed)?;
    if handle.current().is_some() {
        return Ok(());
    }
    let wait = handle.schedule_start()?;
    let server = handle.server.clone();
    let owner = handle.owner.clone();
    let closing = handle.closing.clone();
    drop(handle);
    let connecting = async {
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        handshake::connect(&server, &owner).await.map_err(as_not_sent)
    };
    let connected = closing.run_until_cancelled(connecting).await.ok_or_else(being_closed)?;
    weak_handle.upgrade().ok_or_else(being_closed)?.finish_handshake(connected)
}

/// Restates a handshake's failure for a call that waited for it, and so has certainly not been sent.
fn as_not_sent(mut failure: Failure) -> Failure {
    if failure.is_for_lack_of_memory() {
        let cause = "limits.max_buffered leaves no room for its answer to the handshake";
        return Failure::overloaded("max_buffered").blaming(Blame::Refusal).because(cause);
    }
    let was_turned_away = failure.was_turned_away();
    if failure.ran == Ran::Maybe && !was_turned_away {
        let mut unreachable = Failure::unreachable(failure.reason());
        unreachable.status = failure.status;
        return unreachable;
    }
    failure.ran = Ran::CertainlyNot;
    if was_turned_away && failure.blame == Blame::Call { failure.blaming(Blame::Refusal) } else { failure }
}
