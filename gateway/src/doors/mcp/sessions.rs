//! Sessions over streamable HTTP. A session's id is sealed: it holds the session's data, encrypted and authenticated.
//! So any replica can serve the session, and opening one stores nothing.

use std::sync::{Arc, Weak};
use std::time::Duration;

use dashmap::DashMap;
use http::HeaderValue;

use crate::call::{Caller, Failure, Session};
use crate::cluster::{SealPurpose, SessionEvent};
use crate::doors::refusal::Refusal;
use crate::gateway::Gateway;
use crate::util::table::Table;
use crate::wire::json::Object;
use crate::wire::revision::{Capabilities, Revision};

const ID_LIFETIME: Duration = Duration::from_secs(30 * 86_400);
/// After this long unused, a session with no stream loses its log level and subscriptions, but its id stays valid.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1800);
const MAX_ENDED: u64 = 100_000;

/// The sessions that this replica has served lately, with the state that their ids don't carry.
pub struct SessionStore {
    /// Sessions by sealed id, so that an id is decrypted only once.
    known: Table<Box<[u8]>, Session>,
    /// The same sessions by key, which is how other replicas name them.
    by_key: DashMap<Arc<str>, Weak<Session>>,
    /// The keys of ended sessions, whose ids would otherwise still be accepted.
    ended: moka::sync::Cache<Arc<str>, ()>,
}

fn unknown_session() -> Refusal {
    Refusal::not_found(
        "This session has ended, or belongs to another caller. Send initialize to start a new one.",
    )
}

impl SessionStore {
    pub fn new() -> SessionStore {
        let ended = moka::sync::Cache::builder()
            .max_capacity(MAX_ENDED)
            .eviction_policy(moka::policy::EvictionPolicy::lru());
        SessionStore { known: Table::default(), by_key: DashMap::new(), ended: ended.build() }
    }

    /// The `Mcp-Session-Id` of a new session.
    pub fn sealed_id(gateway: &Gateway, session: &Session) -> Option<HeaderValue> {
        let content = Object::new()
            .with("key", &*session.key)
            .with("revision", session.revision.name())
            // `can` holds the client's capabilities.
            .with("can", session.capabilities.json())
            .with_some("client", session.client_name.as_deref())
            .with_some("replica", gateway.cluster.has_redis().then_some(&*gateway.cluster.replica));
        gateway.cluster.seal(SealPurpose::Session, &session.caller, ID_LIFETIME, &content).try_into().ok()
    }

    /// The session that `id` names, if it is `caller`'s and has not ended.
    pub fn find(
        &self,
        gateway: &Gateway,
        caller: &Caller,
        id: &HeaderValue,
        max_sessions: usize,
    ) -> Result<Arc<Session>, Refusal> {
        if let Some(session) = self.known.get(id.as_bytes()) {
            let is_usable = session.caller == caller.id && !session.has_ended();
            return if is_usable { Ok(session) } else { Err(unknown_session()) };
        }
        let open = || {
            let content = gateway.cluster.open(SealPurpose::Session, &caller.id, id.to_str().ok()?)?;
            let key = content.str("key").filter(|key| !self.ended.contains_key(&**key))?;
            let revision = Revision::parse(&content.str("revision")?)?;
            let mut session = Session::new(
                key.as_ref().into(),
                caller.id.clone(),
                revision,
                Capabilities::new(content.get("can")?.clone()),
            );
            session.client_name = content.str("client").map(Arc::from);
            *session.home_replica.lock() = content.str("replica").map(Arc::from);
            Some(session)
        };
        let opened = Arc::new(open().ok_or_else(unknown_session)?);
        let session = self
            .known
            .get_or_add(id.as_bytes().into(), max_sessions, || opened)
            .ok_or_else(|| Refusal::no_room(Failure::overloaded("max_sessions")))?;
        self.by_key.insert(session.key.clone(), Arc::downgrade(&session));
        Ok(session)
    }

    pub fn end(&self, gateway: &Gateway, key: &str) {
        self.ended.insert(key.into(), ());
        if let Some(session) = self.by_key.remove(key).and_then(|(_, session)| session.upgrade()) {
            session.end();
        }
        gateway.end_session(key);
    }

    /// Applies another replica's message about a session: its end, a cancellation, an unsubscribe or a notification.
    pub fn apply(&self, gateway: &Gateway, key: &str, event: SessionEvent) {
        let session = self.by_key.get(key).and_then(|session| session.upgrade());
        match (event, session) {
            (SessionEvent::Ended, _) => self.end(gateway, key),
            (_, None) => {}
            (SessionEvent::Cancel { request_id }, Some(session)) => {
                session.cancel(&request_id);
            }
            (SessionEvent::Unsubscribe { uri }, Some(session)) => {
                // The subscription is dropped only after the lock is released.
                let ended = session.subscriptions.lock().remove(&uri);
                drop(ended);
            }
            (SessionEvent::Notify { method, params }, Some(session)) => {
                if let Some(stream) = session.stream() {
                    stream.events.notify(method, params.object().unwrap_or_default());
                }
            }
        }
    }

    pub fn sweep(&self) {
        self.known.drop_unused_for(IDLE_TIMEOUT);
        self.by_key.retain(|_, session| session.strong_count() > 0);
    }
}
