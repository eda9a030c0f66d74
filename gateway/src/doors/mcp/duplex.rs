//! A client whose messages all travel on one pair of streams: stdio, or the 2024-11-05 transport.

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::client::McpClient;
use super::dispatcher::{McpDispatcher, MessageOutcome};
use super::messages::{CallOutput, read_message};
use crate::call::{Caller, Session};
use crate::doors::refusal::Refusal;
use crate::util::crypto::random_id;
use crate::wire::json::{Json, Kind, Outline, Rope};
use crate::wire::revision::{Capabilities, Revision};
use crate::wire::rpc;

const OUTBOX_CAPACITY: usize = 16;

/// What produces a stream of output.
#[derive(Clone, Copy, PartialEq)]
enum OutputSource {
    Request,
    /// A batch, whose responses go out together as one array.
    Batch,
    /// A listening stream, which never ends by itself.
    Listening,
}

/// One client's connection. Each request runs as a task, and all of them write to one outbox.
pub struct DuplexConnection {
    dispatcher: Arc<McpDispatcher>,
    /// The caller who opened the connection.
    pub caller: Arc<Caller>,
    endpoint: Option<Arc<str>>,
    /// Where the stream was opened from.
    address: Option<IpAddr>,
    outbox: mpsc::Sender<Rope>,
    /// The session of the latest `initialize`, if the client has sent one.
    session: Mutex<Option<Arc<Session>>>,
    /// Tracks running calls for cancellation. It is separate from `session`, since a stateless client cancels too.
    call_registry: Arc<Session>,
    /// The tasks that a drain waits for, which leaves out listening streams.
    requests: TaskTracker,
    closed: CancellationToken,
}

impl DuplexConnection {
    /// Also returns the messages that the transport must write to the client.
    pub fn new(
        dispatcher: Arc<McpDispatcher>,
        caller: Arc<Caller>,
        endpoint: Option<Arc<str>>,
        address: Option<IpAddr>,
    ) -> (Arc<DuplexConnection>, mpsc::Receiver<Rope>) {
        let (outbox, messages) = mpsc::channel(OUTBOX_CAPACITY);
        let call_registry =
            Session::new(random_id().into(), caller.id.clone(), Revision::LATEST, Capabilities::NONE);
        let connection = DuplexConnection {
            dispatcher,
            caller,
            endpoint,
            address,
            outbox,
            session: Mutex::default(),
            call_registry: Arc::new(call_registry),
            requests: TaskTracker::new(),
            closed: CancellationToken::new(),
        };
        (Arc::new(connection), messages)
    }

    /// Takes a message or a batch from the client. `caller` and `headers` are those that came with it, since the
    /// client may have renewed its token after it connected.
    pub async fn receive(
        &self,
        caller: Arc<Caller>,
        headers: HeaderMap,
        body: Outline,
    ) -> Result<(), Refusal> {
        if let Some(endpoint) =
            caller.only_endpoint.as_ref().filter(|only| self.endpoint.as_ref() != Some(only))
        {
            return Err(Refusal::wrong_endpoint(endpoint));
        }
        let snapshot = self.dispatcher.gateway.snapshot();
        let session = self.session.lock().clone();
        let mut client = McpClient {
            caller,
            endpoint: self.endpoint.clone(),
            headers,
            address: self.address,
            is_streamable_http: false,
            accepts_events: true,
            session,
            call_registry: Some(self.call_registry.clone()),
            was_forwarded: false,
        };
        if body.json.kind() == Kind::Array {
            let outputs = self.dispatcher.dispatch_batch(snapshot, &client, &body.json).await?;
            self.spawn_forwarder(outputs, OutputSource::Batch);
            return Ok(());
        }
        let message = match read_message(body) {
            Ok(message) => message,
            Err(response) => {
                self.send(response.message()).await;
                return Ok(());
            }
        };
        if let Some(session) = client.session_opened_by(&message).map(Arc::new) {
            self.replace_session(Some(session.clone()));
            client.session = Some(session.clone());
            let stream = self.dispatcher.open_session_stream(snapshot.clone(), client.clone(), &session);
            self.spawn_forwarder(stream, OutputSource::Listening);
        }
        match self.dispatcher.dispatch(snapshot, client, message).await? {
            MessageOutcome::Accepted => {}
            MessageOutcome::Refused(response) => self.send(response.message()).await,
            MessageOutcome::Started(call) => {
                let source =
                    if call.is_listening() { OutputSource::Listening } else { OutputSource::Request };
                self.spawn_forwarder(call, source);
            }
        }
        Ok(())
    }

    /// Sends a refusal as a JSON-RPC error, for a transport that has no HTTP reply to put it in.
    pub async fn send_refusal(&self, id: Option<Json>, refusal: &Refusal) {
        self.send(rpc::response(&id.unwrap_or(Json::NULL), &Err(refusal.to_rpc_error()))).await;
    }

    async fn send(&self, message: Rope) {
        let _ = self.outbox.send(message).await;
    }

    /// Copies `outputs` to the outbox, until they end or the connection closes.
    fn spawn_forwarder(
        &self,
        mut outputs: impl Stream<Item = CallOutput> + Unpin + Send + 'static,
        source: OutputSource,
    ) {
        let outbox = self.outbox.clone();
        let forwarding = self.closed.clone().run_until_cancelled_owned(async move {
            let mut batch_responses = Vec::new();
            while let Some(output) = outputs.next().await {
                let waits_for_batch = source == OutputSource::Batch && matches!(output, CallOutput::Final(_));
                let Some(message) = output.into_message() else { continue };
                if waits_for_batch {
                    batch_responses.push(message);
                } else {
                    let _ = outbox.send(message).await;
                }
            }
            if !batch_responses.is_empty() {
                let _ = outbox.send(Rope::of_array(b"", &batch_responses, b"")).await;
            }
        });
        if source == OutputSource::Listening {
            tokio::spawn(forwarding);
        } else {
            self.requests.spawn(forwarding);
        }
    }

    /// Waits for room in the outbox. This is backpressure on a client that posts faster than it reads.
    pub async fn until_writable(&self) {
        let _ = self.outbox.reserve().await;
    }

    /// Waits until every request but the listening streams has ended.
    pub async fn until_idle(&self) {
        self.requests.close();
        self.requests.wait().await;
    }

    /// Ends the current session, if there is one, and puts `next` in its place.
    fn replace_session(&self, next: Option<Arc<Session>>) {
        let previous = std::mem::replace(&mut *self.session.lock(), next);
        if let Some(session) = previous {
            session.end();
            self.dispatcher.gateway.end_session(&session.key);
        }
    }

    /// Cancels the client's calls and ends its session. A client can't resume a closed connection.
    pub fn close(&self) {
        self.call_registry.end();
        self.replace_session(None);
        self.closed.cancel();
    }
}
