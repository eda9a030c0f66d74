//! What operators see: logs, metrics, audit lines and traces. A call only writes to these, except that
//! under `audit.required` it first asks whether its line can be written.
//!
//! `secrets` and `sanitize` make text from outside safe to show.

pub mod audit;
pub mod logs;
pub mod metrics;
mod sanitize;
pub mod secrets;
mod time;
pub mod traces;

pub use sanitize::{escape_invisible, excerpt, is_invisible, without_sent_secrets};
pub use time::{millis, now_ms, time_at_ms, timestamp, unix_seconds};
