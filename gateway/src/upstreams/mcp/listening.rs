//! The streams that stay open to a server, for what it says between calls.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::connection::Connection;
use super::event_reader::EventReader;
use super::exchange::{self, McpRequest};
use super::{http_errors, http_requests, inbound};
use crate::call::Failure;
use crate::net::client::HttpResponse;
use crate::util::backoff::Backoff;
use crate::wire::json::Object;
use crate::wire::revision::Method;
use crate::wire::rpc::{self, Answer};

/// How long the handshake waits for the stream, since some servers send no headers until they have an event.
const FIRST_OPEN_TIMEOUT: Duration = Duration::from_secs(1);
const FIRST_RECONNECT_DELAY: Duration = Duration::from_millis(100);
const MAX_RECONNECT_DELAY: Duration = Duration::from_secs(10);

/// The backoff for a stream that should stay open. It resets once a stream has outlasted the longest delay.
pub struct ReconnectBackoff {
    backoff: Backoff,
    last_attempt: Instant,
}

impl ReconnectBackoff {
    pub fn new() -> ReconnectBackoff {
        let backoff = Backoff::new(FIRST_RECONNECT_DELAY, MAX_RECONNECT_DELAY);
        ReconnectBackoff { backoff, last_attempt: Instant::now() }
    }

    /// `at_least` is the delay that the server asked for.
    pub async fn wait(&mut self, at_least: Option<Duration>) {
        if self.last_attempt.elapsed() > MAX_RECONNECT_DELAY {
            self.backoff.reset();
        }
        sleep(self.backoff.next_delay().max(at_least.unwrap_or_default())).await;
        self.last_attempt = Instant::now();
    }
}

/// Opens the revision's stream for change notifications, and keeps it open while the connection is.
pub async fn start(connection: &Arc<Connection>) {
    let (handshake, opened) = oneshot::channel();
    let connection = connection.clone();
    let supplies_lists = connection.owner.is_primary() || connection.server.config().has_catalog_by_caller();
    tokio::spawn(connection.closed.clone().run_until_cancelled_owned(async move {
        let has_sessions = connection.revision().has_sessions();
        if has_sessions && connection.is_streamable_http() {
            keep_get_stream_open(&connection, Some(handshake)).await;
        } else if !has_sessions && supplies_lists {
            keep_listening_for_list_changes(&connection, Some(handshake)).await;
        }
    }));
    let _ = timeout(FIRST_OPEN_TIMEOUT, opened).await;
}

/// Tells the handshake that the stream is open. If the handshake has stopped waiting, a change notification may have
/// been missed, so the lists are read again.
fn on_stream_open(connection: &Connection, handshake: &mut Option<oneshot::Sender<()>>) {
    let is_in_time = handshake.take().is_some_and(|handshake| handshake.send(()).is_ok());
    if !is_in_time {
        connection.invalidate_lists();
    }
}

async fn keep_get_stream_open(connection: &Arc<Connection>, mut handshake: Option<oneshot::Sender<()>>) {
    let mut backoff = ReconnectBackoff::new();
    let mut has_opened = false;
    let mut events: Option<EventReader> = None;
    loop {
        let last_event_id = events.as_ref().and_then(EventReader::last_event_id).map(String::from);
        if let Ok((response, sent_headers)) = request_get_stream(connection, last_event_id.as_deref()).await {
            if response.status.is_success() && response.is_event_stream() {
                has_opened = true;
                on_stream_open(connection, &mut handshake);
                let reader = match &mut events {
                    Some(reader) => {
                        reader.resume_with(response);
                        reader
                    }
                    None => events.insert(EventReader::of_shared_stream(
                        response,
                        &connection.server.outbound.memory_holder,
                    )),
                };
                while let Ok(Some(event)) = reader.next().await {
                    inbound::receive_event(connection, event).await;
                }
            } else if last_event_id.is_some() {
                // The server may have forgotten only the event id, not the session, so try again without
                // `Last-Event-ID`.
                events = None;
            } else if !has_opened && matches!(response.status.as_u16(), 200..=400 | 404..=406 | 501) {
                // The server offers no GET stream.
                return;
            } else {
                // Reading the error closes an expired session, and drops a refused token.
                let _ = http_errors::read_error(connection, response, &sent_headers, None).await;
            }
        }
        handshake = None;
        backoff.wait(events.as_ref().and_then(EventReader::retry_delay)).await;
    }
}

/// Returns the response, and the headers that were sent.
async fn request_get_stream(
    connection: &Connection,
    last_event_id: Option<&str>,
) -> Result<(HttpResponse, HeaderMap), Failure> {
    let headers = http_requests::session_headers(connection, None).await?;
    let response = http_requests::get_events(connection, headers.clone(), last_event_id).await?;
    Ok((response, headers))
}

async fn keep_listening_for_list_changes(
    connection: &Arc<Connection>,
    mut handshake: Option<oneshot::Sender<()>>,
) {
    let filter =
        connection.description.get().map(|description| description.list_change_filter()).unwrap_or_default();
    if filter.is_empty() {
        return;
    }
    let mut backoff = ReconnectBackoff::new();
    loop {
        let ended = listen(connection, filter.clone(), || on_stream_open(connection, &mut handshake)).await;
        if matches!(&ended, Ok(Err(error)) if rpc::error_code(error) == Some(rpc::METHOD_NOT_FOUND)) {
            return;
        }
        handshake = None;
        backoff.wait(None).await;
    }
}

/// Sends one `subscriptions/listen`, and waits until the server ends it.
pub async fn listen(
    connection: &Arc<Connection>,
    filter: Object,
    on_acknowledged: impl FnOnce(),
) -> Result<Answer, Failure> {
    let (acknowledge, acknowledged) = oneshot::channel();
    let params = Object::new().with("notifications", filter);
    let mut request = McpRequest::internal(connection, Method::Listen, params, None).await?;
    request.acknowledged = Some(acknowledge);
    let (ended, ()) =
        tokio::join!(exchange::send(connection, connection.next_request_id(), request), async {
            if acknowledged.await.is_ok() {
                on_acknowledged();
            }
        });
    ended
}
