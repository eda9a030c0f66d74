//! The MCP door. Its transports are `streamable_http`, `legacy_sse` (the 2024-11-05 transport) and `stdio`.
//!
//! A transport reads a message, and describes its sender in a `McpClient`. `McpDispatcher` turns the message into
//! a request for the pipeline, and a `CallStream` turns what comes back into messages of the client's revision.

mod call_stream;
mod client;
mod dispatcher;
mod door;
mod duplex;
mod event_stream;
mod forwarding;
pub(super) mod legacy_sse;
mod messages;
mod questions;
mod sessions;
pub mod standard_streams;
mod stdio;
pub(super) mod streamable_http;

pub use door::McpDoor;
pub use stdio::StdioTransport;
