//! Reads server-sent events from an HTTP response.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;

use crate::call::Failure;
use crate::memory::{self, Collector, Holder};
use crate::net::client::HttpResponse;
use crate::net::offload;
use crate::net::yielding::Pacer;
use crate::wire::json::Json;
use crate::wire::lines::Line;
use crate::wire::sse::{Decoder, SseEvent};

/// How much of a body that nobody needs is read, so that its TCP connection can be used again.
pub const MAX_DRAINED_SIZE: usize = 4096;
/// How far past `limits.max_result` one message is skipped on a stream that calls share, before that is closed.
pub const MAX_SKIPPED_SIZE: usize = 64 << 20;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// The events of a response, each within `limits.max_result` and counted against `limits.max_buffered`.
pub struct EventReader {
    response: HttpResponse,
    decoder: Decoder,
    unread: Bytes,
    holder: Holder,
    /// How much of an oversized event is read past, before the stream is given up.
    max_skipped: usize,
    pacer: Pacer,
    /// Whether anything but white space has come.
    has_started: bool,
}

impl EventReader {
    /// For a request's own response, which fails as soon as one of its events can't be held.
    pub fn of_one_call(response: HttpResponse, holder: &Holder) -> EventReader {
        EventReader {
            response,
            decoder: Decoder::new(memory::max_result(), Some(holder.clone())),
            unread: Bytes::new(),
            holder: holder.clone(),
            max_skipped: 0,
            pacer: Pacer::default(),
            has_started: false,
        }
    }

    /// For a stream that calls share, on which an event that can't be held is skipped, so that it costs only its own call.
    pub fn of_shared_stream(response: HttpResponse, holder: &Holder) -> EventReader {
        let max_skipped = memory::max_result().saturating_add(MAX_SKIPPED_SIZE);
        EventReader { max_skipped, ..EventReader::of_one_call(response, holder) }
    }

    pub fn last_event_id(&self) -> Option<&str> {
        self.decoder.last_id.as_deref()
    }

    /// How long the server asked its client to wait before reconnecting.
    pub fn retry_delay(&self) -> Option<Duration> {
        self.decoder.retry_ms.map(|ms| Duration::from_millis(ms.clamp(10, 60_000)))
    }

    /// Goes on reading from the response that resumes a broken stream.
    pub fn resume_with(&mut self, response: HttpResponse) {
        let resumed =
            EventReader { max_skipped: self.max_skipped, ..EventReader::of_one_call(response, &self.holder) };
        let previous = std::mem::replace(self, resumed).decoder;
        self.decoder.last_id = previous.last_id;
        self.decoder.retry_ms = previous.retry_ms;
    }

    pub async fn next(&mut self) -> Result<Option<SseEvent>, Failure> {
        let mut event_len = 0;
        loop {
            event_len += self.unread.len();
            if event_len > offload::LARGE_BUFFER_SIZE && self.max_skipped == 0 {
                offload::leave_worker().await;
            }
            let unread_before = self.unread.len();
            let event = self.decoder.next(&mut self.unread);
            self.pacer.spend(unread_before - self.unread.len()).await;
            if event.is_some() {
                return Ok(event);
            }
            if let Some(skipped) = self.decoder.skipped().filter(|skipped| skipped.len > self.max_skipped) {
                return Err(Failure::overflow(skipped.overflow));
            }
            // The reader may be kept for a minute before its stream is resumed, and must hold no memory meanwhile.
            match self.response.chunk().await.inspect_err(|_| self.decoder.discard_unfinished())? {
                Some(chunk) if !self.has_started && chunk.trim_ascii_start().starts_with(b"{") => {
                    return self.read_as_json(chunk).await.map(Some);
                }
                Some(chunk) => {
                    self.has_started |= !chunk.trim_ascii().is_empty();
                    self.unread = chunk;
                }
                None => return Ok(self.take_unterminated_event()),
            }
        }
    }

    /// The event that the stream ended in, if all its data came. The id of one that was cut short is forgotten, so that
    /// a resumed stream brings that event again.
    fn take_unterminated_event(&mut self) -> Option<SseEvent> {
        let id_before = self.decoder.last_id.clone();
        let is_whole =
            |event: &SseEvent| matches!(&event.data, Line::Whole(data) if Json::parse(data.clone()).is_ok());
        let event = self.decoder.finish().filter(is_whole);
        if event.is_none() {
            self.decoder.last_id = id_before;
        }
        event
    }

    /// Some servers give plain JSON the content type of a stream. The whole body is then one event.
    async fn read_as_json(&mut self, first_chunk: Bytes) -> Result<SseEvent, Failure> {
        let mut body = Collector::new(memory::max_result(), Some(self.holder.clone()));
        body.push(first_chunk).map_err(Failure::overflow)?;
        Ok(SseEvent { name: None, data: Line::Whole(self.response.read_into(body).await?) })
    }

    /// Reads the end of the response, so that its TCP connection can be used again.
    pub fn drain(self) {
        let mut response = self.response;
        if !matches!(response.chunk().now_or_never(), Some(Ok(None) | Err(_))) {
            tokio::spawn(async move {
                tokio::time::timeout(DRAIN_TIMEOUT, response.bytes(MAX_DRAINED_SIZE)).await
            });
        }
    }
}

/// Whether an event is of the type that carries JSON-RPC messages.
pub fn is_message(event: &SseEvent) -> bool {
    event.name.as_ref().is_none_or(|name| name == "message")
}
