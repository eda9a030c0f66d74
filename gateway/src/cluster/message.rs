//! Every message that one replica sends another.
//!
//! Replicas of different versions exchange these during a rolling upgrade, so their JSON is a stored format:
//! a key may be added, and never renamed.

use std::net::IpAddr;

use crate::wire::json::{Json, Object};
use crate::wire::revision::{Method, Revision};

#[derive(Debug, PartialEq)]
pub enum ClusterMessage {
    /// Made by the receiving replica itself, when its connection to Redis is back after a gap.
    MessagesMissed,
    /// Broadcast: this upstream's cached results are out of date.
    WroteTo { upstream: String },
    /// Broadcast, since any replica may hold a part of the session.
    Session { key: String, event: SessionEvent },
    /// Reads, answers or cancels a job that the receiver runs. The response is `{"task"}`, or `{}` if it has none.
    Job { key: String, method: Method, answers: Option<Json> },
    /// Resumes a call that the receiver has suspended. The responses are the call's events, then its result.
    Resume { key: String, answers: Option<Json> },
    /// A client's JSON-RPC response to a question that the receiver asked. The response is `{}`.
    ClientResponse { caller_id: String, response: Json },
    /// A client's POST for an HTTP+SSE (2024-11-05) stream that the receiver holds. The response is `{"taken": true}`
    /// if the stream accepted it.
    Posted { stream_key: String, headers: Vec<(String, String)>, message: Json },
    /// A client's request, for the replica that holds its session's state. `doors::mcp::forwarding` has the responses.
    Forwarded(ForwardedRequest),
}

#[derive(Debug, PartialEq)]
pub struct ForwardedRequest {
    pub headers: Vec<(String, String)>,
    /// The client's own.
    pub address: Option<IpAddr>,
    /// The name of the endpoint that the request came to, unless that is `/mcp`.
    pub endpoint: Option<String>,
    /// Whether the client takes an event stream as the response.
    pub accepts_events: bool,
    pub message: Json,
}

#[derive(Debug, PartialEq)]
pub enum SessionEvent {
    Ended,
    Cancel {
        request_id: Json,
    },
    Unsubscribe {
        uri: String,
    },
    /// For the replica that holds the session's listening stream.
    Notify {
        method: String,
        params: Json,
    },
}

impl ClusterMessage {
    pub(super) fn to_json(&self) -> Object {
        let json = Object::new();
        match self {
            ClusterMessage::MessagesMissed => json,
            ClusterMessage::WroteTo { upstream } => json.with("wrote_to", &**upstream),
            ClusterMessage::Session { key, event } => {
                let json = json.with("session", &**key);
                match event {
                    SessionEvent::Ended => json.with("ended", true),
                    SessionEvent::Cancel { request_id } => json.with("cancel", request_id),
                    SessionEvent::Unsubscribe { uri } => json.with("unsubscribe", &**uri),
                    SessionEvent::Notify { method, params } => {
                        json.with("notice", &**method).with("params", params)
                    }
                }
            }
            ClusterMessage::Job { key, method, answers } => {
                json.with("job", &**key).with("method", method.name()).with_some("answers", answers.as_ref())
            }
            ClusterMessage::Resume { key, answers } => {
                json.with("resume", &**key).with_some("answers", answers.as_ref())
            }
            ClusterMessage::ClientResponse { caller_id, response } => {
                json.with("answer", response).with("caller", &**caller_id)
            }
            ClusterMessage::Posted { stream_key, headers, message } => json
                .with("stream", &**stream_key)
                .with("headers", Json::of(&headers))
                .with("message", message),
            ClusterMessage::Forwarded(request) => json
                .with("forwarded", &request.message)
                .with("headers", Json::of(&request.headers))
                .with_some("address", request.address.map(|address| address.to_string()))
                .with_some("endpoint", request.endpoint.as_deref())
                .with("accepts_events", request.accepts_events),
        }
    }

    /// `None` for a message that this version doesn't know.
    pub(super) fn from_json(json: &Object) -> Option<ClusterMessage> {
        let text = |name| json.str(name).map(String::from);
        let answers = json.get("answers").cloned();
        Some(if let Some(upstream) = text("wrote_to") {
            ClusterMessage::WroteTo { upstream }
        } else if let Some(key) = text("session") {
            ClusterMessage::Session { key, event: SessionEvent::from_json(json)? }
        } else if let Some(key) = text("job") {
            let method = text("method").and_then(|name| Revision::LATEST.method(&name));
            ClusterMessage::Job { key, method: method.unwrap_or(Method::GetTask), answers }
        } else if let Some(key) = text("resume") {
            ClusterMessage::Resume { key, answers }
        } else if let Some(response) = json.get("answer") {
            ClusterMessage::ClientResponse { caller_id: text("caller")?, response: response.clone() }
        } else if let Some(message) = json.get("forwarded") {
            ClusterMessage::Forwarded(ForwardedRequest {
                headers: json.get("headers")?.read()?,
                address: json.get("address").and_then(Json::read),
                endpoint: text("endpoint"),
                accepts_events: json.get("accepts_events").is_some_and(Json::is_true),
                message: message.clone(),
            })
        } else {
            let headers = json.get("headers")?.read()?;
            ClusterMessage::Posted {
                stream_key: text("stream")?,
                headers,
                message: json.get("message")?.clone(),
            }
        })
    }
}

impl SessionEvent {
    fn from_json(json: &Object) -> Option<SessionEvent> {
        Some(if json.has("ended") {
            SessionEvent::Ended
        } else if let Some(request_id) = json.get("cancel") {
            SessionEvent::Cancel { request_id: request_id.clone() }
        } else if let Some(uri) = json.str("unsubscribe") {
            SessionEvent::Unsubscribe { uri: uri.into() }
        } else {
            SessionEvent::Notify { method: json.str("notice")?.into(), params: json.get("params")?.clone() }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_keeps_the_json_of_format_1() {
        let session = |event| ClusterMessage::Session { key: "k".into(), event };
        let answers = || Some(Json::literal(r#"{"q":{}}"#));
        let cases = [
            (r#"{"wrote_to":"u"}"#, ClusterMessage::WroteTo { upstream: "u".into() }),
            (r#"{"session":"k","ended":true}"#, session(SessionEvent::Ended)),
            (
                r#"{"session":"k","cancel":7}"#,
                session(SessionEvent::Cancel { request_id: Json::literal("7") }),
            ),
            (
                r#"{"session":"k","unsubscribe":"a://b"}"#,
                session(SessionEvent::Unsubscribe { uri: "a://b".into() }),
            ),
            (
                r#"{"session":"k","notice":"n","params":{}}"#,
                session(SessionEvent::Notify { method: "n".into(), params: Json::EMPTY_OBJECT }),
            ),
            (
                r#"{"job":"k","method":"tasks/update","answers":{"q":{}}}"#,
                ClusterMessage::Job { key: "k".into(), method: Method::UpdateTask, answers: answers() },
            ),
            (
                r#"{"resume":"k","answers":{"q":{}}}"#,
                ClusterMessage::Resume { key: "k".into(), answers: answers() },
            ),
            (
                r#"{"answer":{},"caller":"c"}"#,
                ClusterMessage::ClientResponse { caller_id: "c".into(), response: Json::EMPTY_OBJECT },
            ),
            (
                r#"{"stream":"k","headers":[["a","b"]],"message":{}}"#,
                ClusterMessage::Posted {
                    stream_key: "k".into(),
                    headers: vec![("a".into(), "b".into())],
                    message: Json::EMPTY_OBJECT,
                },
            ),
            (
                r#"{"forwarded":{},"headers":[["a","b"]],"endpoint":"e","accepts_events":true}"#,
                ClusterMessage::Forwarded(ForwardedRequest {
                    headers: vec![("a".into(), "b".into())],
                    address: None,
                    endpoint: Some("e".into()),
                    accepts_events: true,
                    message: Json::EMPTY_OBJECT,
                }),
            ),
        ];
        for (text, message) in cases {
            assert_eq!(
                ClusterMessage::from_json(&Json::literal(text).object().unwrap()).as_ref(),
                Some(&message)
            );
            assert_eq!(message.to_json().to_json().text(), text);
        }
        assert_eq!(ClusterMessage::from_json(&Object::new().with("from_the_future", true)), None);
    }
}
