//! The text of `man`: the catalog by category, and a page for each tool.
//!
//! Both are made from the definitions that the caller would be sent in a list, so they can't
//! disagree with the schema, or show a parameter that is hidden from this caller.

mod overview;
mod page;
pub mod parameters;
mod text;
mod tool_doc;

pub use overview::overview;
pub use page::page;
pub use text::{one_line, truncate};
pub use tool_doc::ToolDoc;

#[cfg(test)]
pub mod tests;
