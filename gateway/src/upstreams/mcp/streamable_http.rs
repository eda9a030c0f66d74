//! Streamable HTTP: a request is a POST, and its response is JSON or a stream of events.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method as HttpMethod, StatusCode};

use super::connection::{Connection, Transport};
use super::event_reader::{EventReader, is_message};
use super::http_requests::{SentRequest, get_events, request_headers};
use super::pending_requests::parse_request_id;
use super::{http_errors, inbound};
use crate::call::{ClientInfo, Failure, boxed};
use crate::net::client::HttpResponse;
use crate::net::offload;
use crate::wire::json::{Outline, Rope};
use crate::wire::lines::Line;
use crate::wire::revision::{Method, headers};
use crate::wire::rpc::{self, Answer, Message};
use crate::wire::sse::SseEvent;

/// How long to wait before resuming a broken stream, if the server has named no delay.
const DEFAULT_RESUME_DELAY: Duration = Duration::from_millis(100);

pub async fn post_request(
    connection: &Arc<Connection>,
    message: Rope,
    sent: &SentRequest<'_>,
) -> Result<Answer, Failure> {
    let Transport::Http { address, session_id } = &connection.transport else {
        return Err(Failure::unreachable("it has no address"));
    };
    let own_address = (sent.method == Method::Listen).then(|| Box::new(address.for_open_stream()));
    let address = own_address.as_deref().unwrap_or(address);
    let make_headers = || request_headers(connection, sent);
    let mut response =
        connection.server.client.send(HttpMethod::POST, address, make_headers, message).await?;
    if !response.status.is_success() {
        if response.status == StatusCode::BAD_REQUEST
            && let Some(attempt_state) = sent.attempt_state
        {
            attempt_state.mark_bad_request();
        }
        let reading =
            async { http_errors::read_error(connection, response, &make_headers(), Some(sent)).await };
        return Box::pin(reading).await.map(Err);
    }
    // The id is copied, so that it doesn't keep the response's read buffer alive.
    if sent.method == Method::Initialize
        && let Some(id) = response.headers.get(headers::SESSION)
        && let Ok(id) = HeaderValue::from_bytes(id.as_bytes())
    {
        let _ = session_id.set(id);
    }
    connection.keep_cookies(&response.headers);
    let status = response.status;
    let answer = if response.is_event_stream() {
        boxed(|| read_stream(connection, response, sent)).await
    } else {
        let body = response.read_into(connection.server.outbound.reply_collector()).await?;
        find_answer(connection, body, sent)
            .and_then(|answer| answer.ok_or_else(|| Failure::lost("its reply does not answer the request")))
    };
    answer.map_err(|mut failure| {
        failure.status = Some(status.as_u16());
        failure
    })
}

/// Reads events until the answer comes. A stream that breaks is resumed, where the revision allows that.
async fn read_stream(
    connection: &Arc<Connection>,
    response: HttpResponse,
    sent: &SentRequest<'_>,
) -> Result<Answer, Failure> {
    let mut events = EventReader::of_one_call(response, &connection.server.outbound.memory_holder);
    loop {
        let failure = match events.next().await {
            Ok(Some(event)) if !is_message(&event) => continue,
            Ok(Some(SseEvent { data: Line::Skipped(skipped), .. })) => Failure::overflow(skipped.overflow),
            Ok(Some(SseEvent { data: Line::Whole(data), .. })) if data.trim_ascii().is_empty() => continue,
            Ok(Some(SseEvent { data: Line::Whole(data), .. })) => {
                if data.len() > offload::LARGE_REPLY_SIZE {
                    offload::leave_worker().await;
                }
                if let Some(answer) = find_answer(connection, data, sent)? {
                    events.drain();
                    return Ok(answer);
                }
                if sent.request.is_some_and(|request| request.events.is_backed_up()) {
                    tokio::task::yield_now().await;
                }
                continue;
            }
            Ok(None) => Failure::lost("its reply ended before the answer"),
            Err(failure) => failure,
        };
        let is_resumable = sent.revision.has_sessions() && failure.limit.is_none();
        if !is_resumable || events.last_event_id().is_none() {
            return Err(failure);
        }
        Box::pin(tokio::time::sleep(events.retry_delay().unwrap_or(DEFAULT_RESUME_DELAY))).await;
        let resumed =
            Box::pin(get_events(connection, request_headers(connection, sent), events.last_event_id())).await;
        match resumed {
            Ok(rest) if rest.status.is_success() && rest.is_event_stream() => events.resume_with(rest),
            _ => return Err(failure),
        }
    }
}

/// Returns the answer to `sent`, if it is among the messages in `body`. The others go to `inbound`.
fn find_answer(
    connection: &Arc<Connection>,
    body: Bytes,
    sent: &SentRequest<'_>,
) -> Result<Option<Answer>, Failure> {
    let mut outline = Outline::parse(body.clone()).map_err(|_| {
        let quoted = http_errors::quote(&body, &request_headers(connection, sent), sent.request.is_some());
        Failure::lost(format!("its reply is not JSON: {quoted}"))
    })?;
    connection.server.reserve_for_members(&mut outline).map_err(Failure::overflow)?;
    let mut found = None;
    for outline in rpc::unbatch(outline) {
        let message = Message::read(outline)
            .map_err(|malformed| Failure::lost(format!("its reply is not JSON-RPC: {}", malformed.reason)))?;
        match message {
            // An error that the server could tie to no id is still about this request.
            Message::Response { id, answer }
                if parse_request_id(&id).map_or(answer.is_err(), |id| id == sent.id) =>
            {
                found = Some(answer);
            }
            other => {
                if let (Some(attempt_state), Some(request)) = (sent.attempt_state, sent.request)
                    && is_relayed_to(&request.client, &other)
                {
                    attempt_state.commit();
                }
                inbound::receive(connection, other, sent.request);
            }
        }
    }
    Ok(found)
}

fn is_relayed_to(client: &ClientInfo, message: &Message) -> bool {
    match message {
        Message::Request { method, .. } => !method.is_str("ping"),
        Message::Notification { method, .. } if method.is_str("notifications/progress") => {
            client.wants_progress
        }
        Message::Notification { method, .. } => method.is_str("notifications/message") && client.takes_logs(),
        Message::Response { .. } => false,
    }
}
