//! An HTTP response whose body is still to be read.

use std::time::{Duration, SystemTime};

use async_compression::tokio::bufread::{DeflateDecoder, GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use futures_util::TryStreamExt;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_ENCODING, RETRY_AFTER};
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, StatusCode};
use http::{HeaderValue, Version};
use http_body_util::{BodyExt, Either};
use hyper::body::Body;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::{ReaderStream, StreamReader};

use super::error::{ReadError, describe};
use super::pool::PooledBody;
use crate::memory::Collector;
use crate::net::body::Upload;
use crate::net::turns;
use crate::net::yielding::Pacer;
use crate::net::{media_type, offload};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(86_400);

type ResponseBody = Either<PooledBody, reqwest::Body>;

pub struct HttpResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// True if this answers the GET that followed a 303. The first request then ran, whatever `status` says.
    pub follows_a_write: bool,
    version: Version,
    body: ResponseBody,
    last_chunk_len: usize,
    /// The request's body, which a server may still be reading while it answers.
    _upload: Option<Upload>,
}

impl HttpResponse {
    /// Wraps a response from the gateway's own pool.
    pub(super) fn from_direct(response: http::Response<PooledBody>) -> HttpResponse {
        HttpResponse::new(response.map(Either::Left))
    }

    pub(super) fn from_reqwest(response: reqwest::Response, upload: Option<Upload>) -> HttpResponse {
        HttpResponse {
            _upload: upload,
            ..HttpResponse::new(http::Response::from(response).map(Either::Right))
        }
    }

    /// A body in gzip or deflate, which some servers send unasked, is decompressed.
    fn new(response: http::Response<ResponseBody>) -> HttpResponse {
        let (mut head, mut body) = response.into_parts();
        if let Some(compression) = head.headers.get(CONTENT_ENCODING).and_then(Compression::named) {
            head.headers.remove(CONTENT_ENCODING);
            if !body.is_end_stream() {
                body = Either::Right(compression.decode(body));
            }
        }
        HttpResponse {
            status: head.status,
            headers: head.headers,
            follows_a_write: false,
            version: head.version,
            body,
            last_chunk_len: 0,
            _upload: None,
        }
    }

    /// Whether only the connection's closing marks the body's end. One that broke off then looks complete.
    pub fn ends_by_closing(&self) -> bool {
        self.version < Version::HTTP_2
            && !self.headers.contains_key(CONTENT_LENGTH)
            && !self.headers.contains_key(TRANSFER_ENCODING)
    }

    /// The `Content-Type`, without its parameters.
    pub fn media_type(&self) -> &str {
        std::str::from_utf8(media_type(&self.headers).unwrap_or_default()).unwrap_or_default()
    }

    pub fn is_event_stream(&self) -> bool {
        media_type(&self.headers).is_some_and(|kind| kind.eq_ignore_ascii_case(b"text/event-stream"))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        retry_after(&self.headers)
    }

    pub fn is_finished(&self) -> bool {
        self.body.is_end_stream()
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, ReadError> {
        turns::wait_after_chunk(std::mem::take(&mut self.last_chunk_len)).await;
        while let Some(frame) = self.body.frame().await {
            let frame = frame.map_err(|error| ReadError::Broken(describe(&*error)))?;
            if let Ok(data) = frame.into_data() {
                self.last_chunk_len = data.len();
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// Reads the rest of the body, unless it is longer than `limit`.
    pub async fn bytes(&mut self, limit: usize) -> Result<Bytes, ReadError> {
        self.read_into(Collector::new(limit, None)).await
    }

    /// Reads the rest of the body. After a large one, the call goes on off its worker.
    pub async fn read_into(&mut self, mut body: Collector) -> Result<Bytes, ReadError> {
        body.expect(self.body.size_hint().exact())?;
        let read = self.read_chunks_into(&mut body).await;
        // Freeing a large body that has broken off takes time too. One that was refused is freed at once, though: while it
        // waited for a thread, it would keep the budget full, and every other body that is arriving would be refused too.
        let was_refused = matches!(read, Err(ReadError::Overflow(_)));
        if body.bytes().len() > offload::LARGE_REPLY_SIZE && !was_refused {
            offload::leave_worker().await;
        }
        read.map(|()| body.finish())
    }

    async fn read_chunks_into(&mut self, body: &mut Collector) -> Result<(), ReadError> {
        let mut pacer = Pacer::default();
        while !self.is_finished()
            && let Some(chunk) = self.chunk().await?
        {
            // A chunk is only copied here, which takes a fraction of the time that parsing it would.
            let cost = chunk.len() / 16;
            body.push(chunk)?;
            if offload::is_slow_to_grow(body) {
                offload::leave_worker().await;
            }
            pacer.spend(cost).await;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Deflate,
}

impl Compression {
    fn named(encoding: &HeaderValue) -> Option<Compression> {
        match encoding.as_bytes().to_ascii_lowercase().as_slice() {
            b"gzip" | b"x-gzip" => Some(Compression::Gzip),
            b"deflate" => Some(Compression::Deflate),
            _ => None,
        }
    }

    #[cold]
    fn decode(self, body: ResponseBody) -> reqwest::Body {
        let mut compressed = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
        let decoded = async move {
            let first_byte = compressed.fill_buf().await?.first().copied();
            // With `multiple_members` a decoder reads to the body's end, which frees the connection.
            macro_rules! decoder {
                ($kind:ident) => {{
                    let mut decoder = $kind::new(compressed);
                    decoder.multiple_members(true);
                    ReaderStream::new(decoder).boxed()
                }};
            }
            std::io::Result::Ok(match (self, first_byte) {
                (_, None) => stream::empty().boxed(),
                (Compression::Gzip, _) => decoder!(GzipDecoder),
                // `deflate` means the zlib format, whose first byte ends in 8. Some servers leave its wrapper out.
                (Compression::Deflate, Some(byte)) if byte & 0x0f == 8 => decoder!(ZlibDecoder),
                (Compression::Deflate, _) => decoder!(DeflateDecoder),
            })
        };
        reqwest::Body::wrap_stream(stream::once(decoded).try_flatten())
    }
}

/// The wait that a `Retry-After` header asks for, in seconds or by a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let date =
        || Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    seconds.or_else(date).map(|wait| wait.min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Overflow;
    use crate::net::offload::Offloadable;

    #[tokio::test]
    async fn a_large_body_leaves_the_worker_unless_it_is_refused() {
        let read_up_to = |limit: usize| {
            Offloadable::new(Box::pin(async move {
                let chunk = || std::io::Result::Ok(vec![b' '; offload::LARGE_REPLY_SIZE]);
                let body = reqwest::Body::wrap_stream(stream::repeat_with(chunk).take(4));
                let read = HttpResponse::new(http::Response::new(Either::Right(body))).bytes(limit).await;
                (read, offload::is_off_worker())
            }))
        };
        assert!(matches!(read_up_to(4 * offload::LARGE_REPLY_SIZE).await, (Ok(_), true)));
        let refused = read_up_to(3 * offload::LARGE_REPLY_SIZE).await;
        assert!(matches!(refused, (Err(ReadError::Overflow(Overflow::TooLarge)), false)));
    }
}
