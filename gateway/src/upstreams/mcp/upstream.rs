//! What the rest of the gateway can do with one MCP server.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::connection_pool::ConnectionPool;
use super::owner::Sharing;
use super::server::McpServer;
use super::subscribers::{Sink, Topic};
use super::subscriptions::{self, Watch};
use super::{calling, exchange, listing, sending, session_checks, stdio};
use crate::call::{Blame, CallResult, Failure, Fault, Request};
use crate::catalog::Listing;
use crate::config::{HttpUrl, Isolation, UpstreamKind};
use crate::net::client::Address;
use crate::net::client::HttpClient;
use crate::upstreams::{AttemptState, Identity, Outbound, Signals, UpstreamCall};
use crate::wire::json::Object;
use crate::wire::revision::calling::{DiscoverOutcome, classify_discover};
use crate::wire::revision::{ListKind, Method, Revision};

pub struct McpUpstream {
    pool: ConnectionPool,
}

impl McpUpstream {
    /// With `one_client`, the whole gateway serves a single client, so even a shared session is that client's.
    pub fn new(
        outbound: Arc<Outbound>,
        client: Arc<HttpClient>,
        url: Option<&HttpUrl>,
        signals: Arc<Signals>,
        one_client: bool,
    ) -> McpUpstream {
        let is_shared = outbound.config.isolation() == Isolation::Shared;
        let sharing = if one_client && is_shared { Sharing::OneClient } else { Sharing::Everyone };
        let address = url.map(|url| Arc::new(Address::pooled(url.0.clone())));
        let server = Arc::new(McpServer {
            outbound,
            client,
            address,
            detected: Mutex::default(),
            signals,
            has_session_with_tool_change: false.into(),
            last_lists: Mutex::default(),
            has_advised_sharing: false.into(),
            has_advised_own_catalogs: false.into(),
        });
        McpUpstream { pool: ConnectionPool::new(server, sharing) }
    }

    /// Makes one attempt at a call. It is not an `async fn`, whose future would hold a second copy of `call`.
    pub fn send(
        &self,
        call: UpstreamCall<'_>,
        attempt_state: &AttemptState,
    ) -> impl Future<Output = CallResult> {
        calling::send(&self.pool, call, attempt_state)
    }

    pub async fn list(&self, identity: Option<&Arc<Identity>>) -> Result<Listing, Failure> {
        listing::list_all(&self.pool, identity).await
    }

    /// Returns once the server has accepted the subscription, so that no later change is missed.
    pub async fn watch(&self, request: &Arc<Request>, topic: Topic, sink: Sink) -> Result<Watch, Failure> {
        subscriptions::subscribe(&self.pool, request, topic, sink).await
    }

    pub fn revision(&self) -> Option<Revision> {
        self.pool.server.detected.lock().map(|protocol| protocol.revision)
    }

    pub fn uses_sse_transport(&self) -> bool {
        self.pool.server.detected.lock().is_some_and(|protocol| protocol.is_legacy_sse)
    }

    /// When the sender of this request last used its own session here, if it has one that holds state.
    pub fn session_used_at(&self, request: &Request) -> Option<Instant> {
        let handle = self.pool.get_isolated(&self.pool.server.outbound.identity(request), request)?;
        if handle.is_stateful() { handle.owner.last_used_at() } else { None }
    }

    /// A command that only ever runs for a caller can't be probed, since a probe has no caller.
    pub fn has_probe(&self) -> bool {
        let config = self.pool.server.config();
        !(config.kind() == UpstreamKind::Stdio
            && (config.has_catalog_by_caller() || config.connects_users())
            && config.isolation() != Isolation::Shared)
    }

    pub async fn probe(&self) -> Result<(), Failure> {
        let probed = match self.probe_once().await {
            Err(failure) if failure.blame == Blame::Stale && failure.status != Some(401) => {
                self.probe_once().await
            }
            probed => probed,
        };
        match probed {
            Err(failure) if matches!(failure.status, Some(401 | 403)) => {
                match self.pool.server.outbound.fault_for_refusal() {
                    Fault::Credential => Err(failure.with_fault(Fault::Credential)),
                    // The server is alive, and only wants a caller's own credentials.
                    _ => Ok(()),
                }
            }
            Err(failure) if failure.was_turned_away() => Ok(()),
            probed => probed,
        }
    }

    async fn probe_once(&self) -> Result<(), Failure> {
        let connection = self.pool.primary.connect_patiently().await?;
        if connection.is_first_probe() {
            return Ok(());
        }
        let revision = connection.revision();
        let ask = |method| exchange::send_internal(&connection, method, Object::new(), None);
        let answer = match ask(revision.probe()).await {
            // Some servers answer every method that they lack, `ping` too, with an HTTP error.
            Err(failure)
                if revision.has_sessions()
                    && failure.blame != Blame::Stale
                    && matches!(failure.status, Some(400 | 404 | 405 | 500 | 501)) =>
            {
                return ask(Method::List(ListKind::Tools)).await?.map(drop).map_err(|_| failure);
            }
            answer => answer?,
        };
        // A JSON-RPC error also shows that the server is alive. But if the server now wants `initialize`, it has been
        // replaced by one of an older revision, and the connection must be opened again.
        if !revision.has_sessions()
            && matches!(classify_discover(&answer), DiscoverOutcome::Sessions)
            && self.pool.server.config().protocol.0.is_none()
        {
            return Err(connection.close_as_stale("it now speaks another revision"));
        }
        Ok(())
    }

    /// Opens a session beside the primary one, as a caller's first call would. Returns a remark for the operator, if
    /// there is one.
    pub async fn try_second_session(&self) -> Result<Option<String>, Failure> {
        session_checks::try_second_session(&self.pool).await
    }

    /// Ends a child process that has stopped answering, unless calls still wait for it.
    pub fn restart_if_idle(&self) {
        if self.pool.server.is_child_process()
            && let Some(connection) = self.pool.primary.current()
            && !connection.pending.may_be_working(self.pool.server.config().longest_call())
        {
            connection.close(Failure::lost("it stopped answering, and is restarted"));
        }
    }

    pub fn close(&self) {
        self.pool.close_all();
    }

    /// Closes idle sessions, and restarts frozen children. Call it about twice a second.
    pub fn sweep(&self) {
        self.pool.close_idle();
        if self.pool.server.outbound.connections.is_some() {
            self.pool.close_for_ended_accounts();
        }
        session_checks::look_for_session_tools(&self.pool);
        if self.pool.server.is_child_process() {
            for connection in self.pool.handles().iter().filter_map(|handle| handle.current()) {
                stdio::restart_if_frozen(&connection);
            }
        }
    }

    /// Closes what was opened for a client's session, now that it has ended.
    pub fn end_session(&self, session_key: &str) {
        self.pool.close_for_session(session_key);
    }

    /// Tells the server that this client's roots have changed, if the client's connection is open and passes roots.
    pub async fn roots_changed(&self, request: &Arc<Request>) {
        let identity = self.pool.server.outbound.identity(request);
        let Some(handle) = self.pool.get(&identity, request) else { return };
        if handle.owner.passes_roots(self.pool.server.config()) {
            handle.owner.record_use(identity, Some(request));
            if let Some(connection) = handle.current() {
                sending::notify_roots_changed(&connection).await;
            }
        }
    }
}
