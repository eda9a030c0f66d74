//! `/console/tools`: the `list` of tools, and each tool's `page`.
//!
//! A schema becomes `fields`, which `form` shows and `entries` reads back. `trial` makes the call, and `result` shows how
//! it ended. An admin may take another user's `perspective`, whose `reasons` come from `explain`, and sees what is `withheld`.

mod entries;
mod fields;
mod form;
mod links;
pub mod list;
pub mod page;
mod perspective;
mod posted;
mod reasons;
mod result;
mod trial;
mod withheld;

pub use links::tool_link;
