//! `/console/calls`: the call log as a `list`, as a file (`export`), and one call's `page`. All read a line as a `ShownCall`.

pub mod export;
pub mod list;
pub mod page;
mod selection;
mod shown_call;

pub use selection::log_is_off;
