//! The MCP door's state, and the messages that other replicas send about it.

use std::sync::Arc;

use dashmap::DashMap;
use futures_util::StreamExt;

use super::client::McpClient;
use super::dispatcher::{McpDispatcher, MessageOutcome};
use super::duplex::DuplexConnection;
use super::forwarding::{encode_output, header_map};
use super::messages::{CallOutput, read_message};
use super::sessions::SessionStore;
use crate::call::Caller;
use crate::cluster::{ClusterMessage, ForwardedRequest, ReceivedMessage, Responder};
use crate::doors::body;
use crate::gateway::Gateway;
use crate::net::offload;
use crate::util::fair_counter::FairCounter;
use crate::wire::json::{Json, Object, Outline};
use crate::wire::revision::headers::SESSION;
use crate::wire::rpc::Message;

/// What the MCP transports share. It outlives reloads.
pub struct McpDoor {
    pub gateway: Arc<Gateway>,
    pub(super) dispatcher: Arc<McpDispatcher>,
    pub(super) sessions: SessionStore,
    /// The open connections of the 2024-11-05 transport, by the key that is sealed in their message URL.
    pub(super) sse_connections: DashMap<String, Arc<DuplexConnection>>,
    pub(super) sse_connection_count: FairCounter,
}

impl McpDoor {
    pub fn new(gateway: Arc<Gateway>) -> Arc<McpDoor> {
        Arc::new(McpDoor {
            dispatcher: Arc::new(McpDispatcher::new(gateway.clone())),
            gateway,
            sessions: SessionStore::new(),
            sse_connections: DashMap::new(),
            sse_connection_count: FairCounter::default(),
        })
    }

    /// Stops waiting for clients' answers, so that the calls which asked can end.
    pub fn withdraw_questions(&self) {
        self.dispatcher.questions.clear();
    }

    pub fn withdraw_unanswerable_questions(&self) {
        self.dispatcher.questions.withdraw_unanswerable();
    }

    /// Drops the state of idle sessions.
    pub fn sweep(&self) {
        self.sessions.sweep();
    }

    /// Handles a message that a client sent to another replica, but whose call, stream or subscription is at this
    /// one.
    pub async fn handle_cluster_message(self: Arc<Self>, received: ReceivedMessage) {
        let ReceivedMessage { message, responder } = received;
        match message {
            ClusterMessage::ClientResponse { caller_id, response } => {
                if let Ok(Message::Response { id, answer }) = Message::read(&response) {
                    self.dispatcher.questions.deliver_here(&caller_id, &id, answer);
                }
                responder.respond(Object::new()).await;
            }
            ClusterMessage::Posted { stream_key, headers, message } => {
                let is_taken = self.receive_forwarded_post(&stream_key, headers, message).await.is_some();
                responder.respond(Object::new().with("taken", is_taken)).await;
            }
            ClusterMessage::Forwarded(request) => {
                // The call takes a place of its own. This one makes a drain wait until its result has been sent.
                let _in_flight = self.gateway.capacity.in_flight.try_add(usize::MAX, None);
                let serving = self.serve_forwarded(request, &responder);
                responder.cancelled.run_until_cancelled(serving).await;
            }
            ClusterMessage::Session { key, event } => self.sessions.apply(&self.gateway, &key, event),
            // `Gateway::receive` has taken the other kinds.
            _ => {}
        }
    }

    /// Runs a request that another replica has passed on, and sends that replica all that the client is to get.
    async fn serve_forwarded(&self, request: ForwardedRequest, responder: &Responder) {
        let last = match self.start_forwarded(request).await {
            Some(MessageOutcome::Started(mut call)) => {
                loop {
                    match call.next().await {
                        Some(last @ CallOutput::Final(_)) => break encode_output(last),
                        Some(output) => {
                            let response = encode_output(output);
                            if response.get("message").is_some_and(|message| message.get("id").is_none()) {
                                responder.notify(response).await;
                            } else {
                                responder.respond(response).await;
                            }
                        }
                        // A cancelled call gets no response.
                        None => break Object::new().with("no_response", true),
                    }
                }
            }
            Some(MessageOutcome::Refused(response)) => encode_output(CallOutput::Final(response)),
            Some(MessageOutcome::Accepted) | None => Object::new().with("not_taken", true),
        };
        responder.respond(last).await;
    }

    /// The client is signed in again here, from the forwarded headers, so the request takes every step at this replica.
    async fn start_forwarded(&self, request: ForwardedRequest) -> Option<MessageOutcome> {
        let snapshot = self.gateway.snapshot();
        let headers = header_map(request.headers);
        let caller = snapshot.runtime.authenticator.caller(&headers).await.ok()?;
        let max_sessions = snapshot.config().limits.max_sessions.get();
        let session = self.sessions.find(&self.gateway, &caller, headers.get(SESSION)?, max_sessions).ok()?;
        let message = read_message(self.parse(&caller, request.message).await?).ok()?;
        let client = McpClient {
            caller,
            endpoint: request.endpoint.map(Arc::from),
            headers,
            address: request.address,
            is_streamable_http: true,
            accepts_events: request.accepts_events,
            session: Some(session.clone()),
            call_registry: Some(session),
            was_forwarded: true,
        };
        self.dispatcher.dispatch(snapshot, client, message).await.ok()
    }

    /// Takes a client's message from another replica under the same limits as one from a socket.
    async fn parse(&self, caller: &Caller, message: Json) -> Option<Outline> {
        if message.bytes().len() > offload::LARGE_REQUEST_SIZE {
            offload::leave_worker_for(&caller.id).await;
        }
        body::parse(caller, message.into_bytes(), &self.gateway.snapshot().config().limits).ok()
    }

    /// Takes a message that an SSE client posted to another replica. The client is signed in again here, from the
    /// forwarded headers. `None` if the message was not taken.
    async fn receive_forwarded_post(
        &self,
        stream_key: &str,
        headers: Vec<(String, String)>,
        message: Json,
    ) -> Option<()> {
        let connection = self.sse_connections.get(stream_key)?.clone();
        let headers = header_map(headers);
        let caller = self.gateway.snapshot().runtime.authenticator.caller(&headers).await.ok()?;
        if caller.id != connection.caller.id {
            return None;
        }
        connection.until_writable().await;
        let message = self.parse(&caller, message).await?;
        connection.receive(caller, headers, message).await.ok()
    }
}
