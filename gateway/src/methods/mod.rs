//! One file for each group of MCP methods. The REST door and the command line send the same methods.
//!
//! A method finds what its request names, and calls `pipeline::invoke` with a handler that does the work. It
//! checks no permission itself.

mod by_name;
pub mod completions;
pub mod connect;
pub mod explain;
pub mod initialize;
pub mod listen;
pub mod lists;
pub mod prompts;
pub mod resources;
pub mod skills;
pub mod subscriptions;
pub mod tasks;
pub mod tools;
pub mod unnamed;
mod watched_tasks;
