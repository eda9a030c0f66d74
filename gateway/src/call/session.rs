//! What a replica remembers of a client that opened with `initialize`.
//!
//! A plain call needs only what is encrypted in the `Mcp-Session-Id` itself, so any replica can serve it. This is the
//! rest of the session's state, which is lost if the replica stops.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::events::Events;
use crate::util::table::Hasher;
use crate::wire::json::Json;
use crate::wire::revision::{Capabilities, LogLevel, Revision};

const MAX_STREAMS: usize = 4;

/// `R` is always `Request`. It is a parameter because a request refers to its session in turn.
pub struct SessionState<R> {
    /// Identifies the session on every replica. It is carried inside the `Mcp-Session-Id`.
    pub key: Arc<str>,
    /// The id of the caller who opened the session, and who alone may use it.
    pub caller: Arc<str>,
    pub revision: Revision,
    pub capabilities: Capabilities,
    /// What the client called itself in `initialize`.
    pub client_name: Option<Arc<str>>,
    pub log_level: Mutex<Option<LogLevel>>,
    /// By exposed URI, a guard that keeps the upstream's subscription open until it is dropped.
    pub subscriptions: Mutex<HashMap<String, Box<dyn Any + Send + Sync>>>,
    /// The replica that holds its state at upstreams with `isolation: session`: at first, the one that opened it.
    pub home_replica: Mutex<Option<Arc<str>>>,
    pub ended: CancellationToken,
    /// The requests in flight, by JSON-RPC id, so that a notification can cancel one.
    calls: Mutex<HashMap<Json, Weak<R>, Hasher>>,
    /// The session's listening streams, oldest first.
    streams: Mutex<Vec<Weak<R>>>,
}

impl<R: AsRef<Events>> SessionState<R> {
    pub fn new(key: Arc<str>, caller: Arc<str>, revision: Revision, capabilities: Capabilities) -> Self {
        SessionState {
            key,
            caller,
            revision,
            capabilities,
            client_name: None,
            log_level: Mutex::default(),
            subscriptions: Mutex::default(),
            home_replica: Mutex::default(),
            ended: CancellationToken::new(),
            calls: Mutex::default(),
            streams: Mutex::default(),
        }
    }

    pub fn track(&self, id: Json, request: &Arc<R>) {
        self.calls.lock().insert(id, Arc::downgrade(request));
    }

    pub fn untrack(&self, id: &Json, request: &Arc<R>) {
        let mut calls = self.calls.lock();
        if calls.get(id).is_some_and(|tracked| tracked.as_ptr() == Arc::as_ptr(request)) {
            calls.remove(id);
        }
    }

    /// Cancels the request with this id. Returns false if it doesn't run on this replica.
    pub fn cancel(&self, id: &Json) -> bool {
        let Some(call) = self.calls.lock().get(id).and_then(Weak::upgrade) else { return false };
        events_of(&call).cancel();
        true
    }

    /// Adds a listening stream, and closes the oldest if there are too many.
    pub fn add_stream(&self, stream: &Arc<R>) {
        let mut streams = self.streams.lock();
        streams.retain(|stream| stream.strong_count() > 0);
        streams.push(Arc::downgrade(stream));
        let oldest = (streams.len() > MAX_STREAMS).then(|| streams.remove(0));
        drop(streams);
        if let Some(oldest) = oldest.as_ref().and_then(Weak::upgrade) {
            events_of(&oldest).cancel();
        }
    }

    /// The stream that gets the session's messages: the newest, since an older one may only look open.
    pub fn stream(&self) -> Option<Arc<R>> {
        self.streams.lock().iter().rev().filter_map(Weak::upgrade).find(|stream| events_of(stream).is_open())
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    /// Ends the session's subscriptions, and cancels its calls.
    pub fn end(&self) {
        self.ended.cancel();
        // Taken first, so that the guards are dropped outside the lock.
        let subscriptions = std::mem::take(&mut *self.subscriptions.lock());
        drop(subscriptions);
        let calls: Vec<_> = self.calls.lock().values().filter_map(Weak::upgrade).collect();
        for call in calls {
            events_of(&call).cancel();
        }
    }
}

fn events_of<R: AsRef<Events>>(request: &Arc<R>) -> &Events {
    R::as_ref(request)
}
