//! Outgoing HTTP and TLS, and how work is spread over threads.

pub mod body;
pub mod client;
pub mod coalescing;
pub mod offload;
pub mod open_files;
pub mod public_fetch;
pub mod tls;
pub mod turns;
pub mod wake_flag;
pub mod workers;
pub mod yielding;

/// A message's `Content-Type`, without its parameters.
pub fn media_type(headers: &http::HeaderMap) -> Option<&[u8]> {
    let value = headers.get(http::header::CONTENT_TYPE)?.as_bytes();
    value.split(|byte| *byte == b';').next().map(<[u8]>::trim_ascii)
}
