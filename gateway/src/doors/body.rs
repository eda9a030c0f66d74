//! Reads a request's JSON body within the configured limits.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body;

use super::refusal::Refusal;
use crate::call::{Caller, Code, Failure};
use crate::config::Limits;
use crate::memory::{Collector, MAX_UNCOUNTED_SIZE, Overflow};
use crate::net::yielding::YieldOnce;
use crate::net::{media_type, offload, turns};
use crate::wire::json::{Json, Outline};

/// Reads and checks a JSON body. Returns `None` if the body is empty.
pub async fn read_json(
    caller: &Caller,
    headers: &HeaderMap,
    body: impl Body<Data = Bytes>,
    limits: &Limits,
) -> Result<Option<Outline>, Refusal> {
    let is_acceptable = match media_type(headers) {
        Some(media_type) => media_type.eq_ignore_ascii_case(b"application/json"),
        None => body.is_end_stream(),
    };
    if !is_acceptable {
        let detail = "The body must be JSON. Send it with Content-Type: application/json.";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, Code::InvalidArguments.name(), detail));
    }
    let mut reading = pin!(read_bytes(caller, body, limits));
    // Most bodies come with their headers, and need no timer.
    let bytes = match (&mut reading).now_or_never() {
        Some(read) => read,
        None => tokio::time::timeout(limits.body_timeout.0, reading).await.unwrap_or_else(|_| {
            let detail = "The body did not arrive within limits.body_timeout. Send it again, faster.".into();
            Err(Refusal::over_limit(StatusCode::REQUEST_TIMEOUT, "body_timeout", detail))
        }),
    }?;
    // Yield, so that the worker reads its other connections before it handles this request (see `net::yielding`).
    // Reading the body has woken the task already, so yielding here adds no further poll.
    if bytes.len() > offload::LARGE_REQUEST_SIZE {
        offload::leave_worker_for(&caller.id).await;
    } else {
        YieldOnce::default().wait().await;
    }
    (!bytes.trim_ascii().is_empty()).then(|| parse(caller, bytes, limits)).transpose()
}

pub async fn read_bytes(
    caller: &Caller,
    body: impl Body<Data = Bytes>,
    limits: &Limits,
) -> Result<Bytes, Refusal> {
    let refuse = |overflow| match overflow {
        Overflow::TooLarge => too_large(limits),
        Overflow::NoRoom | Overflow::OverShare => Refusal::no_room(Failure::no_memory(overflow)),
    };
    let stated_length = body.size_hint().exact();
    // A small body is not reserved, so its holder would only be cloned for nothing.
    let is_small = stated_length.is_some_and(|length| length <= MAX_UNCOUNTED_SIZE as u64);
    let mut collector =
        Collector::new(limits.max_request.0, if is_small { None } else { caller.memory_holder() });
    collector.expect(stated_length).map_err(refuse)?;
    let mut body = pin!(body);
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|_| Refusal::bad_request("The body was cut short. Send it again."))?;
        let chunk = frame.into_data().unwrap_or_default();
        let len = chunk.len();
        collector.push(chunk).map_err(refuse)?;
        if offload::is_slow_to_grow(&collector) {
            offload::leave_worker_for(&caller.id).await;
        }
        turns::wait_after_chunk(len).await;
    }
    Ok(collector.finish())
}

/// Waits until a batch of `len` calls, or one of those, may start. A small batch doesn't wait.
pub async fn wait_for_batch_turn(len: usize) {
    const MAX_LEN_WITHOUT_TURNS: usize = 8;
    // A call that opens a connection takes about this long.
    const COST: Duration = Duration::from_micros(100);
    if len > MAX_LEN_WITHOUT_TURNS {
        turns::wait(COST).await;
    }
}

pub fn too_large(limits: &Limits) -> Refusal {
    let detail =
        format!("The request is over limits.max_request ({}). Send less at a time.", limits.max_request);
    Refusal::over_limit(StatusCode::PAYLOAD_TOO_LARGE, "max_request", detail)
}

/// Checks that `bytes` are JSON, nested no deeper than `limits.max_depth`.
pub fn parse(caller: &Caller, bytes: Bytes, limits: &Limits) -> Result<Outline, Refusal> {
    let mut json = Outline::parse(bytes).map_err(|why| Refusal::not_json(&why))?;
    if json.depth > limits.max_depth.get() {
        let detail =
            format!("The request is nested deeper than limits.max_depth ({}). Flatten it.", limits.max_depth);
        return Err(Refusal::over_limit(StatusCode::PAYLOAD_TOO_LARGE, "max_depth", detail));
    }
    json.reserve_for_members(|| caller.memory_holder()).map_err(|overflow| {
        let failure = Failure::no_memory(overflow);
        match overflow {
            Overflow::TooLarge => {
                Refusal::over_limit(StatusCode::PAYLOAD_TOO_LARGE, "max_buffered", failure.advice.clone())
            }
            Overflow::NoRoom | Overflow::OverShare => Refusal::no_room(failure),
        }
    })?;
    Ok(json)
}

/// Splits a JSON array into its members, of which there may be `limits.max_batch`.
pub fn batch_members(list: &Json, limits: &Limits) -> Result<Vec<Json>, Refusal> {
    let members: Vec<Json> = list.items().take(limits.max_batch.get().saturating_add(1)).collect();
    if members.len() > limits.max_batch.get() {
        let detail = format!("The batch is over limits.max_batch ({}). Split it.", limits.max_batch);
        return Err(Refusal::over_limit(StatusCode::PAYLOAD_TOO_LARGE, "max_batch", detail));
    }
    Ok(members)
}
