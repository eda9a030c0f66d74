//! Passes a request on to the replica that holds its session's state at an upstream with `isolation: session`.
//!
//! That replica runs the whole request, and this one only relays what it gives. The keys of the responses are a stored
//! format, like those of `ClusterMessage`.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderName, StatusCode};

use super::call_stream::{CallStream, ForwardedCall};
use super::client::McpClient;
use super::messages::{CallOutput, FinalResponse};
use crate::call::{Code, Failure, Session};
use crate::cluster::{Cluster, ClusterMessage, ForwardedRequest, LeaseState, ResponseStream, Undelivered};
use crate::gateway::Gateway;
use crate::snapshot::{Snapshot, may_use_session_state};
use crate::wire::json::{Json, Object};
use crate::wire::revision::Method;
use crate::wire::rpc::{self, Message};

/// How many replicas in a row that have held a session, and are gone, are followed to their successor.
const MAX_SUCCESSORS: usize = 64;

/// `None` if the request is to be run here.
pub async fn forward_if_held_elsewhere(
    gateway: &Gateway,
    snapshot: &Snapshot,
    client: &McpClient,
    id: &Json,
    method_name: &str,
    params: &Object,
) -> Option<CallStream> {
    let session = client.session.as_ref().filter(|_| client.is_streamable_http && !client.was_forwarded)?;
    let method = session.revision.method(method_name)?;
    if !gateway.cluster.has_redis() || !may_use_session_state(snapshot, method, params) {
        return None;
    }
    let forwarded = || ForwardedRequest {
        headers: header_pairs(&client.headers),
        address: client.address,
        endpoint: client.endpoint.as_deref().map(String::from),
        accepts_events: client.accepts_events,
        message: rpc::request(id, method.name(), params).into_json(),
    };
    let id = id.clone();
    let outputs = match send_to_home(&gateway.cluster, session, forwarded).await {
        Ok(responses) => relay(responses?, id, method).boxed(),
        Err(failure) => stream::iter([failed(id, method, failure)]).boxed(),
    };
    let request = client.clone().into_request(snapshot, client.stated_client(), method, Object::new());
    Some(CallStream::forwarded(ForwardedCall { request: Arc::new(request), outputs }))
}

/// `None` if this replica is the session's home. Where that is stopping or gone, the first replica to notice takes its place.
async fn send_to_home(
    cluster: &Cluster,
    session: &Session,
    request: impl Fn() -> ForwardedRequest,
) -> Result<Option<ResponseStream>, Failure> {
    for _ in 0..MAX_SUCCESSORS {
        let home = session.home_replica.lock().clone();
        let successor = match &home {
            Some(home) if *home == cluster.replica => match cluster.own_successor(&session.key).await {
                Some(successor) => successor,
                None => return Ok(None),
            },
            Some(home) => {
                if cluster.lease_of(home).await? == LeaseState::Alive {
                    match cluster.request_stream(home, ClusterMessage::Forwarded(request())).await {
                        Err(Undelivered::ReplicaGone) => {}
                        sent => return Ok(Some(sent?)),
                    }
                }
                cluster.successor(&session.key, home).await?
            }
            // An earlier release opened the session, and named no replica.
            None => cluster.successor(&session.key, "").await?,
        };
        *session.home_replica.lock() = Some(successor);
    }
    Err(Undelivered::NotSent.into())
}

fn relay(
    responses: ResponseStream,
    id: Json,
    method: Method,
) -> impl futures_util::Stream<Item = CallOutput> {
    let next_output = move |responses: Option<ResponseStream>| {
        let id = id.clone();
        async move {
            let mut responses = responses?;
            let output = match responses.next().await {
                Ok(response) if response.has("no_response") => return None,
                Ok(response) if response.has("not_taken") => failed(id, method, Undelivered::NotSent.into()),
                Ok(response) => {
                    decode_output(&response).unwrap_or_else(|failure| failed(id, method, failure))
                }
                Err(undelivered) => failed(id, method, undelivered.into()),
            };
            let goes_on = !matches!(output, CallOutput::Final(_));
            Some((output, goes_on.then_some(responses)))
        }
    };
    stream::unfold(Some(responses), next_output).fuse()
}

fn failed(id: Json, method: Method, failure: Failure) -> CallOutput {
    let answer =
        if method == Method::CallTool { Ok(failure.to_result()) } else { Err(failure.to_rpc_error()) };
    CallOutput::Final(FinalResponse { id, answer, status: StatusCode::OK, failure: Some(failure) })
}

pub fn encode_output(output: CallOutput) -> Object {
    match output {
        CallOutput::Message(message) => Object::new().with("message", message.into_json()),
        CallOutput::Listening => Object::new().with("listening", true),
        CallOutput::Final(response) => {
            let failure = response.failure.as_ref();
            Object::new()
                .with("response", response.message().into_json())
                .with("status", u64::from(response.status.as_u16()))
                .with_some("scopes", failure.map(|failure| Json::of(&failure.scopes)))
                .with_some("retry_after_ms", failure.and_then(Failure::retry_after_ms))
        }
    }
}

fn decode_output(response: &Object) -> Result<CallOutput, Failure> {
    if let Some(message) = response.get("message") {
        return Ok(CallOutput::Message(message.clone().into()));
    }
    if response.has("listening") {
        return Ok(CallOutput::Listening);
    }
    let Some(Ok(Message::Response { id, answer })) = response.get("response").map(Message::read) else {
        return Err(Undelivered::ContactLost.into());
    };
    // Of the failure, the door reads only what goes into HTTP headers.
    let mut failure = Failure::new(Code::RpcError, "");
    failure.scopes = response.get("scopes").and_then(Json::read).unwrap_or_default();
    failure.retry_after =
        response.get("retry_after_ms").and_then(Json::as_u64).map(std::time::Duration::from_millis);
    let status =
        response.get("status").and_then(Json::read).and_then(|status| StatusCode::from_u16(status).ok());
    Ok(CallOutput::Final(FinalResponse {
        id,
        answer,
        status: status.unwrap_or(StatusCode::OK),
        failure: Some(failure),
    }))
}

pub fn header_pairs(headers: &HeaderMap) -> Vec<(String, String)> {
    headers
        .iter()
        .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())))
        .collect()
}

pub fn header_map(pairs: Vec<(String, String)>) -> HeaderMap {
    pairs
        .into_iter()
        .filter_map(|(name, value)| Some((name.parse::<HeaderName>().ok()?, value.parse().ok()?)))
        .collect()
}
