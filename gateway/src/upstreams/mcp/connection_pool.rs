//! Decides which connection a request goes over, as `isolation` says.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::connection::Connection;
use super::connection_handle::ConnectionHandle;
use super::owner::Sharing;
use super::server::McpServer;
use crate::call::{Blame, Code, Failure, Fault, Request};
use crate::config::Isolation;
use crate::connections::UserAccount;
use crate::upstreams::Identity;
use crate::util::table::Table;

/// What a connection is wanted for.
#[derive(Clone, Copy)]
pub enum ConnectionUse<'a> {
    Call(&'a Request),
    Subscription(&'a Request),
    /// Reading one caller's own lists.
    Listing,
}

/// All the connections to one server.
pub struct ConnectionPool {
    pub server: Arc<McpServer>,
    /// Serves the shared lists, the probes, and every call that needs no isolation.
    pub primary: Arc<ConnectionHandle>,
    /// The handles that `isolation` sets apart, by `Identity::key`. With `isolation: session`, the key starts with
    /// the client's session key and a line break.
    isolated: Table<Arc<str>, ConnectionHandle>,
    /// With `catalog: shared`, where lists need an account: the user as whom they are read next, and whether the next
    /// user who calls is wanted for that.
    pub lister: Mutex<Option<Arc<Identity>>>,
    pub wants_lister: AtomicBool,
}

impl ConnectionPool {
    pub fn new(server: Arc<McpServer>, primary_sharing: Sharing) -> ConnectionPool {
        let primary = ConnectionHandle::new(server.clone(), primary_sharing);
        ConnectionPool {
            server,
            primary,
            isolated: Table::default(),
            lister: Mutex::default(),
            wants_lister: false.into(),
        }
    }

    /// The key of the isolated handle to use, or `None` for the primary one.
    fn key(&self, identity: &Identity, wanted_for: ConnectionUse<'_>) -> Option<Arc<str>> {
        let config = self.server.config();
        if config.isolation() == Isolation::Shared {
            return None;
        }
        // There may be far more connected users than `max_sessions`, so their calls hold no stream for list changes.
        let is_connected_call = identity.account.is_some() && matches!(wanted_for, ConnectionUse::Call(_));
        let needs_own_stream = !is_connected_call && config.has_catalog_by_caller()
            || matches!(wanted_for, ConnectionUse::Subscription(_)) && config.depends_on_caller();
        if !needs_own_stream && self.has_nothing_to_isolate() {
            return None;
        }
        if config.isolation() == Isolation::Session
            && let ConnectionUse::Call(request) | ConnectionUse::Subscription(request) = wanted_for
            && let Some(session) = &request.client.session
        {
            return Some(format!("{}\n{}", session.key, identity.key).into());
        }
        Some(identity.key.clone())
    }

    /// A server that keeps no session has no state to keep apart, unless it may remember roots.
    fn has_nothing_to_isolate(&self) -> bool {
        self.primary.current().is_some_and(|connection| {
            let may_remember_roots = self.server.config().roots && connection.revision().has_sessions();
            connection.is_stateless() && !may_remember_roots
        })
    }

    /// Learns from a user's connection what the gateway, which has no account, can't find out by itself.
    pub fn note_connected_user(&self, identity: &Arc<Identity>, connection: &Connection) {
        if !connection.owner.is_primary() && connection.is_stateless() {
            self.primary.open_like(connection);
        }
        if self.wants_lister.load(Relaxed) && self.wants_lister.swap(false, Relaxed) {
            *self.lister.lock() = Some(identity.clone());
            self.server.signals.lists_changed.notify_one();
        }
    }

    /// One caller can have many connections, by opening sessions or by varying a forwarded header. Past its share, its
    /// own idle ones make room, so that it can't push out what other callers keep in theirs. Returns false if none is idle.
    fn make_room_in_share(&self, identity: &Identity) -> bool {
        let Some(caller_id) = identity.caller.share_id() else { return true };
        let max_sessions = self.server.config().max_sessions();
        if self.isolated.len() < max_sessions / 2 {
            return true;
        }
        let is_callers = |key: &Arc<str>| {
            key.strip_suffix(&**caller_id).is_some_and(|rest| rest.is_empty() || rest.ends_with('\n'))
        };
        self.isolated.make_room_among(is_callers, (max_sessions - max_sessions.div_ceil(4)).max(1))
    }

    pub fn get_or_add(
        &self,
        identity: &Identity,
        wanted_for: ConnectionUse<'_>,
    ) -> Result<Arc<ConnectionHandle>, Failure> {
        let Some(key) = self.key(identity, wanted_for) else { return Ok(self.primary.clone()) };
        if let Some(handle) = self.isolated.get(&key) {
            return Ok(handle);
        }
        if !self.make_room_in_share(identity) {
            let advice = "You have your share of the max_sessions of the service behind this, and nothing was run. Let your other calls finish, and try again.";
            return Err(Failure::new(Code::Unavailable, advice)
                .blaming(Blame::Refusal)
                .with_fault(Fault::Caller));
        }
        let new_handle = || ConnectionHandle::new(self.server.clone(), Sharing::OneCaller);
        self.isolated.get_or_add(key, self.server.config().max_sessions(), new_handle).ok_or_else(|| {
            let advice =
                "The service behind this is at its max_sessions, and nothing was run. Try again in a moment.";
            Failure::new(Code::Unavailable, advice).blaming(Blame::Refusal)
        })
    }

    /// The handle that a call would use, if it exists already.
    pub fn get(&self, identity: &Identity, request: &Request) -> Option<Arc<ConnectionHandle>> {
        match self.key(identity, ConnectionUse::Call(request)) {
            Some(key) => self.isolated.get(&key),
            None => Some(self.primary.clone()),
        }
    }

    /// The same as `get`, but never the primary handle.
    pub fn get_isolated(&self, identity: &Identity, request: &Request) -> Option<Arc<ConnectionHandle>> {
        self.isolated.get(&self.key(identity, ConnectionUse::Call(request))?)
    }

    pub fn handles(&self) -> Vec<Arc<ConnectionHandle>> {
        let mut handles = self.isolated.values();
        handles.push(self.primary.clone());
        handles
    }

    pub fn close_all(&self) {
        for handle in self.handles() {
            handle.close();
        }
    }

    pub fn close_idle(&self) {
        self.isolated.drop_unused_for(self.server.config().idle_timeout());
    }

    /// Closes the connections of accounts that have been disconnected or replaced.
    pub fn close_for_ended_accounts(&self) {
        self.isolated.retain(|handle| {
            let has_ended = handle
                .owner
                .identity()
                .is_some_and(|it| it.account.as_ref().is_some_and(UserAccount::has_ended));
            if has_ended {
                handle.close();
            }
            !has_ended
        });
    }

    /// Closes the connections that belong to a client's session.
    pub fn close_for_session(&self, session_key: &str) {
        if self.server.config().isolation() == Isolation::Session {
            self.isolated.retain_keys(|key| key.split('\n').next() != Some(session_key));
        }
    }
}
