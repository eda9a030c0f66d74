//! Small pieces that several layers need, and that know nothing of MCP.

pub mod backoff;
pub mod counter;
pub mod crypto;
pub mod database_url;
pub mod fair_counter;
#[cfg(target_os = "linux")]
pub mod inherited_files;
pub mod marks;
pub mod single_flight;
pub mod state_dir;
pub mod suggest;
pub mod table;
