//! The gateway's client side: one attempt at one address or command, with no retry, cache or policy.
//!
//! Every failure says whether the call may have run. `routing` decides what follows from that.

mod attempt;
mod call_variables;
pub mod credentials;
mod header_values;
mod identity;
mod mcp;
mod outbound;
pub mod rest;
pub mod scripts;
mod signals;
mod upstream;

pub use attempt::{AttemptState, UpstreamCall};
pub use identity::Identity;
pub use mcp::stdio::{processes, watchdog};
pub use mcp::{Sink, Topic, Watch};
pub use outbound::Outbound;
pub use signals::{CatalogEvent, Signals};
pub use upstream::Upstream;
