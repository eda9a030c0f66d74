//! Audit lines. A call's `AuditLine` is rendered once, and goes into a `LineQueue` for each place that keeps lines: the
//! `file`, and the call log. `masking` hides secrets in arguments, and `teams` counts calls by team.

mod file;
mod line;
mod masking;
mod queue;
mod service;
mod teams;

pub use file::AuditFile;
pub use line::{AuditLine, LineNotes, LineSummary};
pub use masking::ArgumentMask;
pub use queue::{LineQueue, LineSink, LineTag};
pub use service::Audit;
