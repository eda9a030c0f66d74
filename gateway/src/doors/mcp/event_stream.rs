//! Writes a reply as server-sent events, with keep-alive comments so that a proxy doesn't close it as idle.

use std::convert::Infallible;
use std::task::Poll;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use tokio::time::{Instant, MissedTickBehavior};

use crate::wire::json::Rope;
use crate::wire::sse;

/// How often a keep-alive comment is sent.
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Streams `messages` as events. `opening` is sent first as it is, so that the client has something to read at once.
pub fn respond(
    mut opening: Option<Bytes>,
    mut messages: impl Stream<Item = Rope> + Unpin + Send + 'static,
) -> Response {
    let mut ticks = tokio::time::interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut current_event = None;
    let frames = futures_util::stream::poll_fn(move |context| {
        loop {
            if let Some(piece) = opening.take().or_else(|| current_event.as_mut().and_then(Iterator::next)) {
                return Poll::Ready(Some(piece));
            }
            current_event = match messages.poll_next_unpin(context) {
                Poll::Ready(Some(message)) => Some(sse::frame(message)),
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Pending => return ticks.poll_tick(context).map(|_| Some(sse::KEEP_ALIVE)),
            };
        }
    });
    let mut response = Response::new(Body::from_stream(frames.map(Ok::<_, Infallible>)));
    // hyper keeps this map for as long as the stream is open, so it has no spare room.
    let mut headers = HeaderMap::with_capacity(3);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    // Without this header, nginx buffers the events.
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    *response.headers_mut() = headers;
    response
}
