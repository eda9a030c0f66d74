//! Turns a Swagger 2.0 or OpenAPI 3 description into tools. No I/O.
//!
//! Each operation gives a tool definition, and a `RequestPlan` that makes an HTTP request of a call's
//! arguments. Published files are often sloppy, so they are read as plain JSON values: what makes
//! no sense is repaired or left out, and an operation that can't be read is skipped with a warning.

mod arguments;
mod body;
mod budget;
mod documents;
pub mod encode;
mod load;
mod media;
mod names;
mod operation;
mod options;
mod parameters;
mod parse;
mod plan;
mod reply_schema;
mod schema;
mod servers;
mod source;

pub use load::load;
pub use media::Media;
pub use operation::Operation;

pub use options::LoadOptions;
pub use parse::parse;

#[cfg(test)]
mod tests;
