//! The HTTP+SSE transport of 2024-11-05. `GET /sse` opens a session's stream, whose first event gives the URL to
//! which the client posts its messages.

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use axum::routing::{get, post};
use futures_util::StreamExt;
use http::{HeaderMap, StatusCode, Uri};

use super::client::endpoint_in_path;
use super::door::McpDoor;
use super::duplex::DuplexConnection;
use super::event_stream;
use super::forwarding::header_pairs;
use crate::call::{self, Failure};
use crate::cluster::{Cluster, ClusterMessage, SealPurpose, Undelivered};
use crate::doors::address::path_prefix;
use crate::doors::refusal::{Refusal, RpcRefusal};
use crate::doors::response::empty_response;
use crate::doors::sign_in::SignedIn;
use crate::doors::state::DoorState;
use crate::doors::{body, panics};
use crate::util::crypto::random_id;
use crate::util::fair_counter::FairPermit;
use crate::wire::json::{Json, Object};

/// The longest that a stream, and the sealed id in its message URL, can last.
const MAX_LIFETIME: Duration = Duration::from_secs(365 * 86_400);

pub fn routes() -> Router<DoorState> {
    Router::new()
        .route("/sse", get(open_stream))
        .route("/sse/", get(open_stream))
        .route("/sse/{endpoint}", get(open_stream))
        .route("/messages", post(post_message))
        .layer(panics::catch_layer(Refusal::into_rpc))
}

/// Unregisters and closes a connection when its stream is dropped.
struct CloseSseOnDrop {
    door: Arc<McpDoor>,
    key: String,
    _permit: FairPermit,
}

impl Drop for CloseSseOnDrop {
    fn drop(&mut self) {
        if let Some((_, connection)) = self.door.sse_connections.remove(&self.key) {
            connection.close();
        }
    }
}

async fn open_stream(
    State(doors): State<DoorState>,
    signed_in: Result<SignedIn, Refusal>,
    uri: Uri,
) -> Result<Response, RpcRefusal> {
    let SignedIn { snapshot, caller, headers, address } = signed_in?;
    let gateway = doors.gateway().clone();
    let endpoint = endpoint_in_path(&snapshot, uri.path(), "/sse")?;
    let max_streams = snapshot.config().limits.max_streams.get();
    let permit = doors.mcp.sse_connection_count.try_add(max_streams, caller.share_id());
    let permit = permit.map_err(|why| Refusal::no_room(Failure::exhausted("max_streams", why)))?;
    let key = random_id();
    let location = Object::new().with("replica", &*gateway.cluster.replica).with("key", &*key);
    let sealed_id = gateway.cluster.seal(SealPurpose::Stream, &caller.id, MAX_LIFETIME, &location);
    let (connection, mut messages) =
        DuplexConnection::new(doors.mcp.dispatcher.clone(), caller.clone(), endpoint, address);
    doors.mcp.sse_connections.insert(key.clone(), connection.clone());
    let close_on_drop = CloseSseOnDrop { door: doors.mcp.clone(), key, _permit: permit };

    // The stream ends at once when the token expires or is revoked. At a drain, or when a reload drops its key, its
    // calls finish first.
    let lifetime =
        caller.expires.map_or(MAX_LIFETIME, |at| at.duration_since(SystemTime::now()).unwrap_or_default());
    let headers = call::detached_headers(&headers);
    let mut ended = Box::pin(async move {
        let _close_on_drop = close_on_drop;
        let drained = async {
            tokio::select! {
                () = gateway.draining.cancelled() => {}
                () = gateway.until_signed_out(&caller, &headers) => if caller.is_revocable { return },
            }
            connection.until_idle().await;
        };
        let _ = tokio::time::timeout(lifetime, drained).await;
    });
    // The outbox is polled first, so that queued messages go out before the stream ends.
    let stream = futures_util::stream::poll_fn(move |context| match messages.poll_recv(context) {
        Poll::Pending => ended.as_mut().poll(context).map(|()| None),
        ready => ready,
    });
    let prefix = path_prefix(snapshot.config());
    let endpoint_event = format!("event: endpoint\ndata: {prefix}/messages?session={sealed_id}\n\n");
    Ok(event_stream::respond(Some(endpoint_event.into()), stream.fuse()))
}

/// Hands a message to the connection that the URL's sealed id names. Its response goes out on that stream.
async fn post_message(
    State(doors): State<DoorState>,
    signed_in: Result<SignedIn, Refusal>,
    uri: Uri,
    body: Body,
) -> Result<Response, RpcRefusal> {
    let SignedIn { snapshot, caller, headers, .. } = signed_in?;
    let cluster = &doors.gateway().cluster;
    let sealed_id = uri.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("session="));
    let location =
        sealed_id.and_then(|id| cluster.open(SealPurpose::Stream, &caller.id, id)).ok_or_else(stream_gone)?;
    let (replica, key) = location.str("replica").zip(location.str("key")).ok_or_else(stream_gone)?;
    let message = body::read_json(&caller, &headers, body, &snapshot.config().limits)
        .await?
        .ok_or_else(|| Refusal::not_json("it is empty"))?;
    if *replica == *cluster.replica {
        let connection =
            doors.mcp.sse_connections.get(&*key).map(|entry| entry.clone()).ok_or_else(stream_gone)?;
        connection.until_writable().await;
        connection.receive(caller, headers, message).await?;
    } else {
        forward(cluster, &replica, &key, &headers, message.json).await?;
    }
    Ok(empty_response(StatusCode::ACCEPTED))
}

/// Passes a posted message to the replica that holds its stream.
async fn forward(
    cluster: &Arc<Cluster>,
    replica: &str,
    key: &str,
    headers: &HeaderMap,
    message: Json,
) -> Result<(), Refusal> {
    let headers = header_pairs(headers);
    match cluster.request(replica, ClusterMessage::Posted { stream_key: key.into(), headers, message }).await
    {
        Ok(answer) if answer.get("taken").is_some_and(Json::is_true) => Ok(()),
        Ok(_) | Err(Undelivered::ReplicaGone) => Err(stream_gone()),
        Err(Undelivered::NoRedis) => Err(Refusal::not_found(&*Failure::from(Undelivered::NoRedis).advice)),
        Err(why) => Err(Failure::from(why).into()),
    }
}

fn stream_gone() -> Refusal {
    Refusal::not_found("This stream has ended, or belongs to another caller. Open a new one at /sse.")
}
