//! Routes each message from a server to the call, subscriber or client that it is for, and to no other.
//!
//! Throughout, `related` is the call on whose own HTTP response the message came. It is `None` on a stream
//! that calls share: a child's standard output, a GET stream, or the stream of the legacy SSE transport.

use std::sync::Arc;

use bytes::Bytes;

use super::connection::Connection;
use super::event_reader::is_message;
use super::pending_requests::{Recipient, Unsolicited, parse_request_id};
use super::sending;
use super::subscribers::Topic;
use crate::call::{Blame, Event, Failure, Request, Unanswered};
use crate::memory::Overflow;
use crate::net::offload;
use crate::telemetry::excerpt;
use crate::wire::json::{Json, Object, Outline};
use crate::wire::lines::{self, Line, SkippedText};
use crate::wire::revision::{ListKind, Question, calling, tasks};
use crate::wire::rpc::{self, Answer, Message};
use crate::wire::sse::SseEvent;

/// Takes an event from a shared stream.
pub async fn receive_event(connection: &Arc<Connection>, event: SseEvent) {
    if is_message(&event) {
        receive_line(connection, event.data).await;
    }
}

/// Takes a line, or an event's data, from a shared stream. A large one is parsed off the worker.
pub async fn receive_line(connection: &Arc<Connection>, line: Line) {
    match line {
        Line::Whole(text) if text.len() > offload::LARGE_REPLY_SIZE => {
            let connection = connection.clone();
            Box::pin(offload::run(move || receive_text(&connection, text))).await;
        }
        Line::Whole(text) => receive_text(connection, text),
        Line::Skipped(SkippedText { head, tail, overflow, .. }) => {
            fail_skipped(connection, &head, &tail, overflow)
        }
    }
}

/// Fails the request that a skipped message answers, if the message's two ends show which that is.
pub fn fail_skipped(connection: &Connection, head: &[u8], tail: &[u8], overflow: Overflow) {
    let failure = Failure::overflow(overflow);
    let limit = failure.limit.unwrap_or_default();
    tracing::warn!(upstream = connection.server.name(), "skipped a message that passed limits.{limit}");
    let mut id = lines::id_at_either_end(head, tail).as_ref().and_then(parse_request_id);
    if id.is_none() && memchr::memmem::find(head, br#""result""#).is_some() {
        id = connection.pending.only_call();
    }
    if let Some(id) = id {
        connection.pending.complete(id, Err(failure));
    }
}

/// Closes a connection whose shared stream is stuck in one message. Only the call that this answers has a result that
/// is too large: the others have lost theirs.
pub fn close_after_endless_message(connection: &Connection, too_large: Failure) {
    if let Some(id) = connection.pending.only_call() {
        connection.pending.complete(id, Err(too_large));
    }
    let cause = "it writes a message that is far past limits.max_result, so its connection is closed";
    tracing::warn!(upstream = connection.server.name(), "{cause}");
    connection.close(Failure::lost(cause));
}

/// Takes text from a shared stream. Text that is no message is logged and skipped.
fn receive_text(connection: &Arc<Connection>, text: Bytes) {
    let log_skipped = || {
        let upstream = connection.server.name();
        tracing::warn!(upstream, "skipped output that is no MCP message: {}", excerpt(&text, 300));
    };
    let Ok(mut outline) = Outline::parse(text.clone()) else {
        if !text.trim_ascii().is_empty() {
            log_skipped();
        }
        return;
    };
    if let Err(overflow) = connection.server.reserve_for_members(&mut outline) {
        return fail_skipped(connection, &text, &text, overflow);
    }
    for outline in rpc::unbatch(outline) {
        let json = outline.json.clone();
        match Message::read(outline) {
            Ok(message) => receive(connection, message, None),
            Err(malformed) => {
                let is_response = json.get("jsonrpc").is_some() && json.get("method").is_none();
                match malformed.id.as_ref().and_then(parse_request_id) {
                    Some(id) if is_response => {
                        let cause = format!("its answer is not JSON-RPC: {}", malformed.reason);
                        connection.pending.complete(id, Err(Failure::lost(cause)));
                    }
                    _ => log_skipped(),
                }
            }
        }
    }
}

pub fn receive(connection: &Arc<Connection>, message: Message, related: Option<&Arc<Request>>) {
    match message {
        Message::Response { id, answer } => {
            if let Some(id) = parse_request_id(&id) {
                connection.pending.complete(id, Ok(answer));
            }
        }
        Message::Notification { method, params } => {
            on_notification(connection, &method.as_str().unwrap_or_default(), params, related);
        }
        Message::Request { id, method, params } => {
            on_request(connection, id, &method.as_str().unwrap_or_default(), params, related);
        }
    }
}

fn recipient(connection: &Connection, message: Unsolicited, related: Option<&Arc<Request>>) -> Recipient {
    if let Some(request) = related {
        return Recipient::Client(request.clone());
    }
    match connection.pending.recipient(message) {
        Recipient::Nobody => recipient_outside_calls(connection, message),
        found => found,
    }
}

/// With no call in flight, a message goes to the client that called last, unless it could be about another client's
/// work. A request for roots always goes to that client: it reveals nothing, and the server should have that client's
/// roots.
fn recipient_outside_calls(connection: &Connection, message: Unsolicited) -> Recipient {
    let Some(request) = connection.owner.last_client() else { return Recipient::Nobody };
    let could_be_anothers = connection.owner.has_unrelated_clients()
        || connection.pending.has_cancelled_call_of_another(&request.user_id());
    if could_be_anothers && message != Unsolicited::RootsRequest {
        return Recipient::Ambiguous { same_caller: true };
    }
    Recipient::Client(request)
}

fn on_notification(
    connection: &Connection,
    method: &str,
    mut params: Object,
    related: Option<&Arc<Request>>,
) {
    let listen_id = calling::listen_id(&params).as_ref().and_then(parse_request_id);
    calling::remove_listen_id(&mut params);
    tasks::set_related_task(&mut params, None);
    match method {
        "notifications/progress" => {
            if let Some(request) = related.cloned().or_else(|| call_for_progress_token(connection, &params)) {
                request.events.push(Event::Progress(params));
            }
        }
        "notifications/subscriptions/acknowledged" => {
            if let Some(id) = listen_id
                && let Some(acknowledged) =
                    connection.pending.update(id, |pending| pending.acknowledged.take()).flatten()
            {
                let _ = acknowledged.send(());
            }
        }
        "notifications/cancelled" => {
            if let Some(id) = params.get("requestId") {
                on_cancelled(connection, id);
            }
        }
        "notifications/resources/updated" => {
            if let Some(uri) = params.str("uri") {
                connection.owner.subscribers.publish(&Topic::Resource(uri.into()), &params);
            }
        }
        "notifications/tasks" => {
            if let Some(id) = params.str("taskId") {
                connection.owner.subscribers.publish(&Topic::Task(id.into()), &params);
            }
        }
        // This names the upstream's own task, whose result the gateway is already waiting for.
        "notifications/tasks/status" => {}
        _ if ListKind::ALL.iter().any(|kind| kind.change_notification() == method) => {
            if method == ListKind::Tools.change_notification() {
                connection.record_tool_change();
            }
            connection.invalidate_lists();
        }
        _ => match recipient(connection, Unsolicited::Notification, related) {
            Recipient::Client(request) => request.events.notify(method.to_owned(), params),
            _ => tracing::debug!(
                upstream = connection.server.name(),
                method,
                "a notification is for no one caller, and is dropped"
            ),
        },
    }
}

/// The call that a progress notification is about. The gateway uses its request ids as progress tokens.
fn call_for_progress_token(connection: &Connection, params: &Object) -> Option<Arc<Request>> {
    let id = parse_request_id(params.get("progressToken")?)?;
    connection.pending.update(id, |pending| {
        pending.has_relayed |= pending.request.is_some();
        pending.request.clone()
    })?
}

/// Handles `notifications/cancelled`. From a server with sessions, it withdraws a question that the server asked. A
/// stateless server sends no requests, so there it ends a request of the gateway's, which is how a
/// `subscriptions/listen` normally ends on stdio.
fn on_cancelled(connection: &Connection, id: &Json) {
    if connection.revision().has_sessions() {
        connection.pending.cancel_question(id);
    } else if let Some(id) = parse_request_id(id) {
        let is_call = connection.pending.update(id, |pending| pending.request.is_some()) == Some(true);
        let result = if is_call {
            Err(Failure::lost("it cancelled the call").blaming(Blame::Call))
        } else {
            Ok(Ok(Object::new()))
        };
        connection.pending.complete(id, result);
    }
}

/// Who answers a request from the server.
enum Answerer {
    Gateway(Answer),
    Client(Arc<Request>, Question),
}

fn on_request(
    connection: &Arc<Connection>,
    id: Json,
    method: &str,
    mut params: Object,
    related: Option<&Arc<Request>>,
) {
    tasks::set_related_task(&mut params, None);
    params.edit("_meta", |meta| drop(meta.remove("progressToken")));
    let answerer = choose_answerer(connection, method, params, related);
    let question_id = id.clone();
    let responder = connection.clone();
    connection.pending.spawn_question(question_id, async move {
        let (answer, identity) = match answerer {
            Answerer::Gateway(answer) => (answer, None),
            Answerer::Client(request, question) => {
                let answer = ask_client(&responder, &request, question).await;
                (answer, Some(Arc::new(responder.server.outbound.identity(&request))))
            }
        };
        let _ = sending::send_one_way(&responder, rpc::response(&id, &answer), identity.as_ref()).await;
    });
}

fn choose_answerer(
    connection: &Connection,
    method: &str,
    params: Object,
    related: Option<&Arc<Request>>,
) -> Answerer {
    let refuse = |code, message: &str| Answerer::Gateway(Err(rpc::error(code, message)));
    if method == "ping" {
        return Answerer::Gateway(Ok(Object::new()));
    }
    let Some(question) = Question::new(method, params) else {
        return refuse(rpc::METHOD_NOT_FOUND, "The client does not have this method.");
    };
    let is_for_roots = question.method == Question::ROOTS;
    if is_for_roots && !connection.passes_roots() {
        return refuse(rpc::METHOD_NOT_FOUND, "The gateway does not pass roots to this server.");
    }
    let message = if is_for_roots { Unsolicited::RootsRequest } else { Unsolicited::Question };
    let recipient = recipient(connection, message, related);
    if is_for_roots && !matches!(recipient, Recipient::Client(_)) {
        // The server is left with its old roots, so the next call must tell it to ask again.
        connection.roots.lock().client = None;
    }
    match recipient {
        Recipient::Client(request) => Answerer::Client(request, question),
        Recipient::Nobody => refuse(rpc::METHOD_NOT_FOUND, "No client is waiting that could answer this."),
        Recipient::Ambiguous { same_caller } => {
            let isolation = if connection.owner.is_primary() && !same_caller { "caller" } else { "session" };
            tracing::warn!(
                upstream = connection.server.name(),
                method,
                "it asked a question while several clients had calls in flight, so it was refused; set `isolation: {isolation}`"
            );
            let message = "Several clients share this session, so it is not known whom to ask. Try again.";
            refuse(rpc::INTERNAL_ERROR, message)
        }
    }
}

async fn ask_client(connection: &Connection, request: &Request, question: Question) -> Answer {
    if question.method == Question::ROOTS {
        let has_roots = request.client.capabilities.lacks(&question).is_none();
        let mut roots = connection.roots.lock();
        roots.client = Some(request.client_id());
        roots.were_requested |= has_roots;
        // Many servers ask for roots unprompted. That a client has none is no reason for its call to fail.
        if !has_roots {
            return if roots.were_requested {
                // After an error, the server would keep the roots of the client before.
                Ok(Object::new().with("roots", Json::literal("[]")))
            } else {
                Err(rpc::error(rpc::METHOD_NOT_FOUND, "The client does not support roots."))
            };
        }
    }
    request.ask(question).await.unwrap_or_else(|unanswered| {
        Err(match unanswered {
            Unanswered::MissingCapability(capability) => {
                rpc::error(rpc::METHOD_NOT_FOUND, format!("The client does not support {capability}."))
            }
            Unanswered::Gone | Unanswered::RedisDown => {
                rpc::error(rpc::INTERNAL_ERROR, "The client left without answering.")
            }
            Unanswered::RefusedBefore => {
                rpc::error(rpc::INTERNAL_ERROR, "The user has refused an earlier question.")
            }
            Unanswered::Withheld => {
                rpc::error(rpc::INTERNAL_ERROR, "A guard of the gateway has withheld the question.")
            }
            Unanswered::TooSlow => {
                rpc::error(rpc::INTERNAL_ERROR, "The client did not answer within limits.max_ask.")
            }
        })
    })
}
