//! The call log: audit lines in the store, under `audit.keep`.
//!
//! A row for each call would cost more than the call itself. So the `writer` seals lines that are alike into `blocks`,
//! and adds their counts to the `rollups`. Columns hold only a `Key` for each user, team, upstream and tool, and `names`
//! says what those stand for. `search` finds lines, `count` counts them for any filter, and `purge` deletes the old ones.

mod blocks;
mod count;
mod filter;
mod key;
pub mod names;
mod purge;
pub mod rollups;
pub mod search;
mod totals;
mod writer;

pub use blocks::{LoggedCall, why_it_failed};
pub use count::count;
pub use filter::{ANY_FAILURE, CallFilter, FilterTerms, outcome_names};
pub use key::{Dimension, Key};
pub use purge::purge;
pub use totals::Totals;
pub use writer::CallLogWriter;
