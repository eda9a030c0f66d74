//! The stdio transport: a child process, with one message on each line of its standard input and output.

mod confined;
mod frozen;
mod pipes;
mod process_tree;
pub mod processes;
mod supervisor;
pub mod watchdog;

pub use frozen::restart_if_frozen;
pub use supervisor::spawn;
