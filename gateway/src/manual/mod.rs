//! The text of `man`: the catalog by category, a page for each tool, and the signatures that a search gives.
//!
//! Both are made from the definitions that the caller would be sent in a list, so they can't
//! disagree with the schema, or show a parameter that is hidden from this caller.

mod overview;
mod page;
pub mod parameters;
mod signature;
mod text;
mod tool_doc;
mod type_text;

pub use overview::overview;
pub use page::page;
pub use signature::{SignatureDepth, signature};
pub use text::{first_sentence, one_line, truncate, without_html};
pub use tool_doc::ToolDoc;
pub use type_text::shape_of;

#[cfg(test)]
pub mod tests;
