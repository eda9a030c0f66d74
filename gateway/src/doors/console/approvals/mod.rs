//! `/console/approvals`: the `list` of requests, and the `page` on which one is decided.

pub mod list;
pub mod page;
