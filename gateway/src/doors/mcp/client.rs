//! What a transport knows about the client that sent a message.

use std::net::IpAddr;
use std::sync::Arc;

use http::HeaderMap;

use crate::call::{Caller, ClientInfo, Door, Request, Session};
use crate::doors::refusal::Refusal;
use crate::snapshot::Snapshot;
use crate::util::crypto::random_id;
use crate::wire::json::Object;
use crate::wire::revision::serving::{self, StatedClient};
use crate::wire::revision::{Capabilities, Method, Revision};
use crate::wire::rpc::Message;

/// A session's client is named in its id, which must stay short.
const MAX_CLIENT_NAME_LEN: usize = 64;

/// Who sent a message, and over which transport.
#[derive(Clone)]
pub struct McpClient {
    pub caller: Arc<Caller>,
    /// The name of the configured endpoint in the URL, as in `/mcp/<endpoint>`. `None` serves the whole catalog.
    pub endpoint: Option<Arc<str>>,
    pub headers: HeaderMap,
    pub address: Option<IpAddr>,
    /// Over streamable HTTP, `headers` describe this one message, and the MCP headers must agree with its body.
    pub is_streamable_http: bool,
    /// Whether the client can be sent notifications and requests before the response.
    pub accepts_events: bool,
    pub session: Option<Arc<Session>>,
    /// The session that tracks the client's running calls, so that `notifications/cancelled` can find them.
    pub call_registry: Option<Arc<Session>>,
    /// Another replica has passed the message on, since this one holds the session's state.
    pub was_forwarded: bool,
}

impl McpClient {
    /// The revision, capabilities and log level for a request that does not state its own.
    pub fn stated_client(&self) -> StatedClient {
        match &self.session {
            Some(session) => StatedClient {
                revision: session.revision,
                capabilities: session.capabilities.clone(),
                log_level: *session.log_level.lock(),
            },
            None => {
                StatedClient { revision: self.revision(), capabilities: Capabilities::NONE, log_level: None }
            }
        }
    }

    /// The session's revision, or else the one in the `MCP-Protocol-Version` header.
    pub fn revision(&self) -> Revision {
        match &self.session {
            Some(session) => session.revision,
            None => {
                serving::stated_revision(&self.headers).and_then(Result::ok).unwrap_or(Revision::UNSTATED)
            }
        }
    }

    /// The session that `message` opens, if it is an `initialize` request.
    pub fn session_opened_by(&self, message: &Message) -> Option<Session> {
        let Message::Request { method, params, .. } = message else { return None };
        method.is_str(Method::Initialize.name()).then(|| {
            let revision = Revision::negotiate(params);
            let capabilities = Capabilities::from_handshake(params.get("capabilities"), revision);
            let mut session =
                Session::new(random_id().into(), self.caller.id.clone(), revision, capabilities);
            let name = params.get("clientInfo").and_then(|info| info.string("name"));
            session.client_name =
                name.map(|name| name[..name.floor_char_boundary(MAX_CLIENT_NAME_LEN)].into());
            session
        })
    }

    /// Makes the pipeline's request for a message from this client.
    pub fn into_request(
        self,
        snapshot: &Snapshot,
        stated_client: StatedClient,
        method: Method,
        params: Object,
    ) -> Request {
        let StatedClient { revision, capabilities, log_level } = stated_client;
        // A client with no session answers a question by calling again, so it needs no stream to be asked.
        let is_stateless = !revision.has_sessions();
        let connection_key = match self.call_registry {
            Some(registry) if !self.is_streamable_http => Some(registry.key.clone()),
            _ => None,
        };
        let client = ClientInfo {
            door: Door::Mcp,
            endpoint: self.endpoint,
            capabilities: if is_stateless || self.accepts_events { capabilities } else { Capabilities::NONE },
            answers_in_rounds: is_stateless,
            mirrors_arguments: is_stateless && self.is_streamable_http,
            needs_object_schemas: revision.needs_object_schemas(),
            wants_progress: false,
            log_level,
            session: if is_stateless { None } else { self.session },
            connection_key,
            headers: self.headers,
            ask_timeout: snapshot.config().limits.max_ask.0,
            revision_name: Some(revision.name()),
            implementation: None,
            address: self.address,
        };
        let request = Request::new(self.caller, client, method, params);
        if method == Method::Listen { request.detached() } else { request }
    }
}

/// The endpoint that `path` names after `prefix`, which is `/mcp` or `/sse`. `None` is the whole catalog.
pub fn endpoint_in_path(snapshot: &Snapshot, path: &str, prefix: &str) -> Result<Option<Arc<str>>, Refusal> {
    match path.get(prefix.len()..).unwrap_or_default().trim_matches('/') {
        "" => Ok(None),
        name if snapshot.config().endpoints.contains_key(name) => Ok(Some(name.into())),
        _ => Err(Refusal::not_found("There is no endpoint of that name. Check the address.")),
    }
}
