//! The streamable HTTP transport, at `/mcp` and `/mcp/<endpoint>`.
//!
//! Nearly every request comes here without passing through the router, so this file takes no axum extractors. Its
//! rare branches are boxed, to keep the future of a plain call small.

use std::future::ready;
use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::body::HttpBody;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use http::header::{ACCEPT, ALLOW};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use tokio::time::{Instant, timeout, timeout_at};

use super::client::{McpClient, endpoint_in_path};
use super::dispatcher::MessageOutcome;
use super::event_stream::{self, KEEP_ALIVE};
use super::messages::{CallOutput, FinalResponse, read_message};
use super::sessions::SessionStore;
use crate::call::{self, Door};
use crate::cluster::{ClusterMessage, SessionEvent};
use crate::doors::refusal::{self, Refusal};
use crate::doors::response::{empty_response, json_response};
use crate::doors::state::DoorState;
use crate::doors::{body, panics, sign_in};
use crate::snapshot::Snapshot;
use crate::wire::json::{Kind, Rope};
use crate::wire::revision::headers::SESSION;
use crate::wire::revision::serving;
use crate::wire::sse;

const PATH: &str = "/mcp";

pub fn is_mcp_path(path: &str) -> bool {
    path.strip_prefix(PATH).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Serves one HTTP request. A refusal or a panic becomes a JSON-RPC error.
pub async fn serve(
    doors: &DoorState,
    snapshot: Arc<Snapshot>,
    request: Request<impl HttpBody<Data = Bytes>>,
    address: Option<IpAddr>,
) -> Response {
    // `CatchPanicLayer` does the same for the router, but it boxes every response's body.
    match AssertUnwindSafe(try_serve(doors, snapshot, request, address)).catch_unwind().await {
        Ok(Ok(response)) => response,
        Ok(Err(refusal)) => refusal.into_rpc(),
        Err(panic) => panics::report(panic).into_rpc(),
    }
}

async fn try_serve(
    doors: &DoorState,
    snapshot: Arc<Snapshot>,
    request: Request<impl HttpBody<Data = Bytes>>,
    address: Option<IpAddr>,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let caller = sign_in::authenticate(doors, &snapshot, &head, address, Door::Mcp).await?;
    let endpoint = endpoint_in_path(&snapshot, head.uri.path(), PATH)?;
    let accepts_events = accepts_event_stream(&head.headers);
    let mut client = McpClient {
        caller,
        endpoint,
        headers: head.headers,
        address,
        is_streamable_http: true,
        accepts_events,
        session: None,
        call_registry: None,
        was_forwarded: false,
    };
    if head.method != Method::POST {
        return Box::pin(serve_get_or_delete(doors, snapshot, client, head.method)).await;
    }
    let outline = body::read_json(&client.caller, &client.headers, body, &snapshot.config().limits)
        .await?
        .ok_or_else(|| Refusal::not_json("it is empty"))?;
    let dispatcher = &doors.mcp.dispatcher;
    if outline.json.kind() == Kind::Array {
        join_session(doors, &snapshot, &mut client)?;
        let outputs = Box::pin(dispatcher.dispatch_batch(snapshot, &client, &outline.json)).await?;
        return Ok(Box::pin(batch_response(outputs, accepts_events)).await);
    }
    let message = match read_message(outline) {
        Ok(message) => message,
        Err(refused) => return Ok(single_response(refused)),
    };
    let mut new_session_id = None;
    if let Some(session) = client.session_opened_by(&message) {
        new_session_id = SessionStore::sealed_id(doors.gateway(), &session);
        client.session = Some(Arc::new(session));
    } else {
        join_session(doors, &snapshot, &mut client)?;
    }
    let mut call = match dispatcher.dispatch(snapshot, client, message).await? {
        MessageOutcome::Accepted => return Ok(empty_response(StatusCode::ACCEPTED)),
        MessageOutcome::Refused(refused) => return Ok(single_response(refused)),
        MessageOutcome::Started(call) => call,
    };
    let request = call.request();
    let may_stream = accepts_events || call.is_listening();
    // The HTTP status waits for the call's first output, since some errors have a status of their own.
    let mut response = loop {
        match timeout(KEEP_ALIVE, call.next()).await {
            Ok(Some(CallOutput::Final(last))) => {
                let Some(request) = request.filter(|_| last.status == StatusCode::FORBIDDEN) else {
                    break single_response(last);
                };
                break Box::pin(forbidden_response(doors, request, head.uri.path(), last)).await;
            }
            first if may_stream => {
                break streamed_response(first.ok().flatten().and_then(CallOutput::into_message), call);
            }
            // The client has cancelled the call.
            Ok(None) => break empty_response(StatusCode::ACCEPTED),
            // This client takes only the final response.
            Ok(Some(_)) | Err(_) => {}
        }
    };
    if let Some(id) = new_session_id
        && response.status().is_success()
    {
        response.headers_mut().insert(SESSION, id);
    }
    Ok(response)
}

fn accepts_event_stream(headers: &HeaderMap) -> bool {
    let allows_it = |accept: &HeaderValue| {
        accept.as_bytes().ends_with(b"text/event-stream")
            || accept.to_str().is_ok_and(|types| types.contains("text/") || types.contains("*/*"))
    };
    headers.get_all(ACCEPT).iter().any(allows_it) || !headers.contains_key(ACCEPT)
}

/// Attaches `client` to the session that its `Mcp-Session-Id` names. A request of a stateless revision belongs to no
/// session, even if it carries that header.
fn join_session(doors: &DoorState, snapshot: &Snapshot, client: &mut McpClient) -> Result<(), Refusal> {
    let Some(id) = client.headers.get(SESSION) else { return Ok(()) };
    let has_sessions = serving::stated_revision(&client.headers)
        .is_none_or(|stated| stated.is_ok_and(|revision| revision.has_sessions()));
    if has_sessions {
        let max_sessions = snapshot.config().limits.max_sessions.get();
        let session = doors.mcp.sessions.find(doors.gateway(), &client.caller, id, max_sessions)?;
        client.call_registry = Some(session.clone());
        client.session = Some(session);
    }
    Ok(())
}

/// A JSON-RPC response as a plain JSON body.
fn single_response(last: FinalResponse) -> Response {
    let mut response = json_response(last.status, last.message());
    if last.status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().extend(last.failure.as_ref().and_then(refusal::retry_after));
    }
    response
}

/// As `single_response`, with the challenge for a call that lacked a scope.
async fn forbidden_response(
    doors: &DoorState,
    request: Arc<call::Request>,
    path: &str,
    last: FinalResponse,
) -> Response {
    let challenge = last
        .failure
        .as_ref()
        .and_then(|failure| sign_in::scope_challenge(doors, &request.client.headers, path, failure));
    // Only clients from before 2026 need this help to ask for the scope. The token endpoint says why.
    if challenge.is_some() && !request.client.answers_in_rounds {
        doors.gateway().snapshot().runtime.authenticator.note_lack_of_scope(&request.caller).await;
    }
    let mut response = single_response(last);
    response.headers_mut().extend(challenge);
    response
}

/// An event stream that opens with `first`, or else with a keep-alive comment.
fn streamed_response(
    first: Option<Rope>,
    rest: impl Stream<Item = CallOutput> + Unpin + Send + 'static,
) -> Response {
    let opening = first.is_none().then_some(sse::KEEP_ALIVE);
    event_stream::respond(
        opening,
        stream::iter(first).chain(rest.filter_map(|output| ready(output.into_message()))),
    )
}

/// Answers a batch with a JSON array, or with an event stream if a message or a keep-alive is due before every
/// member has ended.
async fn batch_response(
    mut outputs: impl Stream<Item = CallOutput> + Unpin + Send + 'static,
    accepts_events: bool,
) -> Response {
    let mut responses = Vec::new();
    let keep_alive_due = Instant::now() + KEEP_ALIVE;
    loop {
        let next = if accepts_events {
            timeout_at(keep_alive_due, outputs.next()).await
        } else {
            Ok(outputs.next().await)
        };
        match next {
            Ok(Some(CallOutput::Final(last))) => responses.push(last.message()),
            Ok(None) if responses.is_empty() => return empty_response(StatusCode::ACCEPTED),
            Ok(None) => return json_response(StatusCode::OK, Rope::of_array(b"", &responses, b"")),
            _ if !accepts_events => {}
            next => {
                let so_far = responses.into_iter().map(CallOutput::Message).chain(next.ok().flatten());
                return streamed_response(None, stream::iter(so_far).chain(outputs));
            }
        }
    }
}

/// GET opens a session's stream, and DELETE ends the session. Anything else gets a 405.
async fn serve_get_or_delete(
    doors: &DoorState,
    snapshot: Arc<Snapshot>,
    mut client: McpClient,
    method: Method,
) -> Result<Response, Refusal> {
    join_session(doors, &snapshot, &mut client)?;
    match (method, client.session.clone()) {
        (Method::GET, Some(session)) => {
            client.accepts_events = true;
            let mut stream = doors.mcp.dispatcher.open_session_stream(snapshot, client, &session);
            Ok(match stream.next().await {
                Some(CallOutput::Final(refused)) => single_response(refused),
                first => streamed_response(first.and_then(CallOutput::into_message), stream),
            })
        }
        (Method::DELETE, Some(session)) => {
            doors.mcp.sessions.end(doors.gateway(), &session.key);
            let message =
                ClusterMessage::Session { key: session.key.to_string(), event: SessionEvent::Ended };
            doors.gateway().cluster.broadcast(message).await;
            Ok(empty_response(StatusCode::OK))
        }
        (_, session) => {
            let allowed =
                HeaderValue::from_static(if session.is_some() { "GET, POST, DELETE" } else { "POST" });
            Err(Refusal::method_not_allowed().header(Some((ALLOW, allowed))))
        }
    }
}
