//! Acts on a client's JSON-RPC messages, whichever transport they came by.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use http::StatusCode;

use super::call_stream::CallStream;
use super::client::McpClient;
use super::forwarding::forward_if_held_elsewhere;
use super::messages::{CallOutput, FinalResponse, read_batch_member};
use super::questions::PendingQuestions;
use crate::call::Session;
use crate::cluster::{ClusterMessage, SessionEvent};
use crate::doors::body;
use crate::doors::refusal::Refusal;
use crate::gateway::Gateway;
use crate::snapshot::Snapshot;
use crate::wire::json::{Json, Object};
use crate::wire::revision::serving::{self, HopFields};
use crate::wire::revision::{LogLevel, Method};
use crate::wire::rpc::{self, Message};

/// Starts requests in the pipeline, applies notifications, and delivers responses.
pub struct McpDispatcher {
    pub gateway: Arc<Gateway>,
    pub questions: Arc<PendingQuestions>,
}

/// What became of one message.
#[expect(
    clippy::large_enum_variant,
    reason = "the large variant is the usual one, and a box would cost each call"
)]
pub enum MessageOutcome {
    /// The message was a notification or a response, so it gets no reply.
    Accepted,
    /// The message was refused before it reached the pipeline.
    Refused(FinalResponse),
    Started(CallStream),
}

/// The output of all the members of a batch, which run concurrently.
pub type BatchStream = SelectAll<BoxStream<'static, CallOutput>>;

impl McpDispatcher {
    pub fn new(gateway: Arc<Gateway>) -> McpDispatcher {
        McpDispatcher { questions: Arc::new(PendingQuestions::new(gateway.clone())), gateway }
    }

    pub async fn dispatch(
        &self,
        snapshot: Arc<Snapshot>,
        client: McpClient,
        message: Message,
    ) -> Result<MessageOutcome, Refusal> {
        // The rare arms are boxed, to keep the future of a plain request small.
        match message {
            Message::Request { id, method, params } => {
                let method = method.as_str().unwrap_or_default();
                if snapshot.runtime.keeps_sessions_at_one_replica
                    && let Some(call) = Box::pin(forward_if_held_elsewhere(
                        &self.gateway,
                        &snapshot,
                        &client,
                        &id,
                        &method,
                        &params,
                    ))
                    .await
                {
                    return Ok(MessageOutcome::Started(call));
                }
                return Ok(self.start_request(snapshot, client, id, &method, params));
            }
            Message::Notification { method, params } => {
                Box::pin(self.apply_notification(client, &method, &params)).await;
            }
            Message::Response { id, answer } => {
                Box::pin(self.questions.deliver(&client.caller.id, &id, answer)).await?;
            }
        }
        Ok(MessageOutcome::Accepted)
    }

    /// Dispatches each member of a batch separately, so a bad member doesn't fail the others.
    pub async fn dispatch_batch(
        &self,
        snapshot: Arc<Snapshot>,
        client: &McpClient,
        batch: &Json,
    ) -> Result<BatchStream, Refusal> {
        if !client.revision().has_batches() {
            return Err(Refusal::bad_request(format!(
                "MCP {} has no batches. Send one message at a time.",
                client.revision().name()
            )));
        }
        let members = body::batch_members(batch, &snapshot.config().limits)?;
        if members.is_empty() {
            return Err(Refusal::bad_request("The batch is empty. Put a message in it."));
        }
        let mut outputs = BatchStream::new();
        let len = members.len();
        body::wait_for_batch_turn(len).await;
        for member in members {
            let outcome = match read_batch_member(member.into()) {
                Ok(message) => self.dispatch(snapshot.clone(), client.clone(), message).await,
                Err(response) => Ok(MessageOutcome::Refused(response)),
            };
            match outcome {
                // Only a client's response can fail to be dispatched, and JSON-RPC has no reply to a response.
                Ok(MessageOutcome::Accepted) | Err(_) => {}
                Ok(MessageOutcome::Refused(response)) => {
                    outputs.push(stream::iter([CallOutput::Final(response)]).boxed());
                }
                Ok(MessageOutcome::Started(call)) => {
                    outputs.push(body::wait_for_batch_turn(len).map(|()| call).flatten_stream().boxed())
                }
            }
        }
        Ok(outputs)
    }

    fn start_request(
        &self,
        snapshot: Arc<Snapshot>,
        client: McpClient,
        id: Json,
        method_name: &str,
        mut params: Object,
    ) -> MessageOutcome {
        let hop = HopFields::take(&mut params);
        let headers_to_check = client.is_streamable_http.then_some(&client.headers);
        let stated_client = match hop.stated_client(method_name, &params, headers_to_check) {
            Ok(stated_client) => stated_client.unwrap_or_else(|| client.stated_client()),
            Err(error) => {
                return MessageOutcome::Refused(FinalResponse::error(id, error, StatusCode::BAD_REQUEST));
            }
        };
        let revision = stated_client.revision;
        let refuse = |id, error: Json| {
            let status = revision.http_status(&error);
            MessageOutcome::Refused(FinalResponse::error(id, error, status))
        };
        let Some(method) = revision.method(method_name) else {
            let message =
                format!("MCP {} has no method {method_name:.100} that the gateway serves.", revision.name());
            return refuse(id, rpc::error(rpc::METHOD_NOT_FOUND, message));
        };
        if method == Method::SetLogLevel {
            let Some(level) = params.get("level").and_then(LogLevel::parse) else {
                return refuse(id, serving::bad_log_level());
            };
            if let Some(session) = &client.session {
                *session.log_level.lock() = Some(level);
            }
        }
        // A listening stream lasts long, so its id must not keep the request's buffer alive.
        let id = if method == Method::Listen { id.detached() } else { id };
        let continuation = revision.take_continuation(&mut params);
        let call_registry = client.call_registry.clone();
        let mut request = client.into_request(&snapshot, stated_client, method, params);
        request.continuation = continuation;
        request.client.implementation = hop.client_info.filter(|_| method != Method::Listen);
        request.client.wants_progress = hop.progress_token.is_some();
        MessageOutcome::Started(CallStream::new(
            self.questions.clone(),
            self.gateway.begin(snapshot, request),
            revision,
            Some(id),
            hop.progress_token,
            call_registry,
        ))
    }

    /// Opens a session's own stream, which carries list changes and the questions that belong to no call.
    pub fn open_session_stream(
        &self,
        snapshot: Arc<Snapshot>,
        client: McpClient,
        session: &Session,
    ) -> CallStream {
        let all_lists = Json::literal(
            r#"{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true}"#,
        );
        let params = Object::new().with("notifications", all_lists);
        let stated_client = client.stated_client();
        let request = client.into_request(&snapshot, stated_client, Method::Listen, params);
        let exchange = self.gateway.begin(snapshot, request);
        session.add_stream(&exchange.request);
        CallStream::new(self.questions.clone(), exchange, session.revision, None, None, None)
    }

    async fn apply_notification(&self, client: McpClient, method: &Json, params: &Object) {
        match method.as_str().as_deref() {
            Some("notifications/cancelled") => {
                let (Some(registry), Some(id)) = (&client.call_registry, params.get("requestId")) else {
                    return;
                };
                let was_running_here = registry.cancel(id);
                if !was_running_here {
                    let event = SessionEvent::Cancel { request_id: id.clone() };
                    let key = registry.key.to_string();
                    self.gateway.cluster.broadcast(ClusterMessage::Session { key, event }).await;
                }
            }
            Some("notifications/roots/list_changed") => {
                let snapshot = self.gateway.snapshot();
                let stated_client = client.stated_client();
                // This request only identifies the client, and is never run, so its method is a placeholder.
                let request = client.into_request(&snapshot, stated_client, Method::Ping, Object::new());
                self.gateway.roots_changed(request).await;
            }
            _ => {}
        }
    }
}
