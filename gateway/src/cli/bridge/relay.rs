//! The bridge's side towards its client: reads messages, and writes back what the gateway answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, StatusCode};
use tokio::sync::{Mutex, mpsc};
use tokio::time::timeout;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::remote::{BridgedGateway, CONNECTION_LOST, MAX_MESSAGE_SIZE, ResponseMessages};
use crate::cli::error::{CliError, CommandResult};
use crate::cli::gateway_url::GatewayUrl;
use crate::cli::output;
use crate::config::HttpUrl;
use crate::doors::mcp::standard_streams::{read_stdin, write_stdout};
use crate::util::backoff::Backoff;
use crate::wire::json::{Json, Kind, Rope};
use crate::wire::lines::Line;
use crate::wire::rpc;

const LISTEN: &str = "subscriptions/listen";
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

struct Relay {
    gateway: BridgedGateway,
    outbox: mpsc::Sender<Rope>,
    /// The client's `initialize`, for opening another session if the gateway no longer knows this one.
    initialize: Mutex<Option<Json>>,
}

pub async fn run(url: &HttpUrl, token: Option<String>) -> CommandResult {
    let gateway = BridgedGateway::new(GatewayUrl::new(&url.0), token).map_err(CliError::Failed)?;
    let (outbox, messages) = mpsc::channel(16);
    let writer = tokio::task::spawn_blocking(move || write_stdout(messages));
    let (sender, lines) = mpsc::channel(16);
    std::thread::spawn(move || read_stdin(MAX_MESSAGE_SIZE, &sender));
    let relay = Arc::new(Relay { gateway, outbox, initialize: Mutex::default() });
    relay.serve(lines).await;
    if relay.gateway.session_id().is_some() {
        let _ = timeout(CLOSE_TIMEOUT, relay.gateway.to_session(Method::DELETE)).await;
    }
    drop(relay);
    let _ = timeout(CLOSE_TIMEOUT, writer).await;
    Ok(())
}

fn reconnect_backoff() -> Backoff {
    Backoff::new(Duration::from_millis(50), Duration::from_secs(5))
}

impl Relay {
    /// Returns when the input has ended, and every request but the listening ones is answered.
    async fn serve(self: &Arc<Self>, mut lines: mpsc::Receiver<Line>) {
        let requests = TaskTracker::new();
        let mut running: HashMap<Json, AbortOnDropHandle<()>> = HashMap::new();
        let mut _session_stream = None;
        while let Some(line) = lines.recv().await {
            let parsed = match line {
                Line::Whole(text) if text.trim_ascii().is_empty() => continue,
                Line::Whole(text) => Json::parse(text),
                Line::Skipped(_) => Err("it is too long".into()),
            };
            let message = match parsed {
                Ok(message) => message,
                Err(why) => {
                    self.write(rpc::response(
                        &Json::NULL,
                        &Err(rpc::error(rpc::PARSE_ERROR, format!("The line is not valid JSON: {why}."))),
                    ))
                    .await;
                    continue;
                }
            };
            running.retain(|_, task| !task.is_finished());
            let relay = self.clone();
            match (message.string("method").as_deref(), message.get("id")) {
                // What follows it needs the session that it opens.
                (Some("initialize"), Some(_)) => {
                    *self.initialize.lock().await = Some(message.clone());
                    self.forward(&message).await;
                    _session_stream = Some(AbortOnDropHandle::new(tokio::spawn(relay.follow_session())));
                }
                (Some(LISTEN), Some(id)) => {
                    running
                        .insert(id, AbortOnDropHandle::new(tokio::spawn(relay.follow_subscription(message))));
                }
                (Some(_), Some(id)) if !running.contains_key(&id) => {
                    let task = requests.spawn(async move { relay.forward(&message).await });
                    running.insert(id, AbortOnDropHandle::new(task));
                }
                // A session's request is cancelled by this message, and a stateless one by closing its connection.
                (Some("notifications/cancelled"), None) => {
                    drop(message.at(&["params", "requestId"]).and_then(|id| running.remove(&id)));
                    if self.gateway.session_id().is_some() {
                        self.forward(&message).await;
                    }
                }
                (method, id) if message.kind() == Kind::Array || (method.is_some() && id.is_some()) => {
                    requests.spawn(async move { relay.forward(&message).await });
                }
                _ => self.forward(&message).await,
            }
        }
        requests.close();
        requests.wait().await;
    }

    async fn write(&self, message: impl Into<Rope>) {
        let _ = self.outbox.send(message.into()).await;
    }

    /// Sends one message, and writes all that comes back. A request always gets a response.
    async fn forward(&self, message: &Json) {
        let advice = match self.send(message).await {
            Ok(mut replies) => {
                while let Some(reply) = replies.next().await {
                    if reply.get("method").is_none() {
                        return self.respond(message, &replies, reply).await;
                    }
                    self.write(reply).await;
                }
                match replies.response.status {
                    status if status.is_success() => CONNECTION_LOST.into(),
                    status => {
                        format!("The gateway's address answered {status}. Check the address, or try again.")
                    }
                }
            }
            Err(advice) => advice,
        };
        self.fail(message, &advice).await;
    }

    async fn respond(&self, request: &Json, replies: &ResponseMessages, response: Json) {
        match request.string("method").as_deref() {
            Some("initialize") => self.gateway.begin_session(&replies.response.headers, &response),
            Some("tools/list") => self.gateway.learn_tools(&response),
            _ => {}
        }
        match (response.get("id"), response.get("error")) {
            _ if response.kind() == Kind::Array => self.write(response).await,
            (Some(id), _) if !id.is_null() => self.write(response).await,
            // A refusal at the level of HTTP names no request, which a client on stdio would wait for in vain.
            (_, Some(error)) if error.kind() == Kind::Object && is_request(request) => {
                self.write(rpc::response(&request.get("id").unwrap_or(Json::NULL), &Err(error))).await;
            }
            _ => {
                self.fail(request, &format!("The gateway's address answered {}.", replies.response.status))
                    .await
            }
        }
    }

    async fn fail(&self, message: &Json, advice: &str) {
        let members =
            if message.kind() == Kind::Array { message.items().collect() } else { vec![message.clone()] };
        for id in members.iter().filter(|member| is_request(member)).filter_map(|request| request.get("id")) {
            output::note(advice);
            self.write(rpc::response(&id, &Err(rpc::error(rpc::SERVER_ERROR, advice)))).await;
        }
    }

    /// A request for a session that the gateway doesn't know has not run, so it is sent again in a new one.
    async fn send(&self, message: &Json) -> Result<ResponseMessages, String> {
        let session = self.gateway.session_id();
        let mut response = self.gateway.post(message).await?;
        if let Some(session) = session.filter(|_| response.status == StatusCode::NOT_FOUND) {
            self.reopen(&session).await?;
            response = self.gateway.post(message).await?;
        }
        Ok(ResponseMessages::new(response))
    }

    async fn reopen(&self, lost_session: &HeaderValue) -> Result<(), String> {
        let initialize = self.initialize.lock().await;
        if let Some(initialize) =
            initialize.as_ref().filter(|_| self.gateway.session_id().as_ref() == Some(lost_session))
        {
            let mut replies = ResponseMessages::new(self.gateway.post(initialize).await?);
            if let Some(answer) = replies.next().await.filter(|answer| answer.get("result").is_some()) {
                self.gateway.begin_session(&replies.response.headers, &answer);
            }
        }
        Ok(())
    }

    /// Keeps the session's own stream open. The gateway ends it whenever the token expires.
    async fn follow_session(self: Arc<Self>) {
        let mut backoff = reconnect_backoff();
        while let Some(session) = self.gateway.session_id() {
            match self.gateway.to_session(Method::GET).await {
                Ok(response) if response.is_event_stream() => {
                    backoff.reset();
                    let mut messages = ResponseMessages::new(response);
                    while let Some(message) = messages.next().await {
                        self.write(message).await;
                    }
                }
                Ok(response) if response.status == StatusCode::NOT_FOUND => drop(self.reopen(&session).await),
                _ => {}
            }
            backoff.wait().await;
        }
    }

    /// Keeps a stateless client's listening request open in the same way. The client sees one acknowledgement.
    async fn follow_subscription(self: Arc<Self>, request: Json) {
        let mut backoff = reconnect_backoff();
        let mut is_acknowledged = false;
        loop {
            match self.send(&request).await {
                Ok(mut replies) => {
                    while let Some(reply) = replies.next().await {
                        match reply.string("method").as_deref() {
                            Some("notifications/subscriptions/acknowledged") => {
                                backoff.reset();
                                if !std::mem::replace(&mut is_acknowledged, true) {
                                    self.write(reply).await;
                                }
                            }
                            Some(_) => self.write(reply).await,
                            None if is_acknowledged => break,
                            None => return self.respond(&request, &replies, reply).await,
                        }
                    }
                    if !is_acknowledged {
                        return self.fail(&request, CONNECTION_LOST).await;
                    }
                }
                Err(advice) if !is_acknowledged => return self.fail(&request, &advice).await,
                Err(_) => {}
            }
            backoff.wait().await;
        }
    }
}

fn is_request(message: &Json) -> bool {
    message.get("method").is_some() && message.get("id").is_some()
}
