//! Requests for approval: calls that an `approve` rule holds back until a person decides in the console.
//!
//! A request is a row in the store (`request`, `rows`), so it outlives its call, and any replica can serve it. The
//! pipeline opens and uses requests through `gate`, and people act on them through `decide`. Both ask `judge` who may
//! approve, always under the config in force. `notify` tells a webhook of each new request.

mod decide;
mod gate;
mod judge;
mod notify;
mod request;
mod rows;

pub use decide::{Choice, Decided, close_needless, decide, revoke_linked_approver, withdraw};
pub use gate::{Approval, CallToApprove, Gate, Standing, UsedApproval};
pub use judge::Judge;
pub use request::{RequestedArguments, Status, StoredRequest, page_path};
pub use rows::{RequestScope, has_changed, list, load, load_arguments};
