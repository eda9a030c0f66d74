//! The process around the pipeline: threads, listeners, reload and drain.
//!
//! Workers serve calls. The admin thread runs the admin listener, the config watcher and the control task, so that
//! health checks and reloads don't wait behind calls, nor calls behind them.

mod checks;
mod connection;
mod control;
mod error;
mod lifecycle;
mod listener;
mod options;
mod prepare;
mod reload;
mod saved_listings;
mod serve;
mod service;
mod sign_in_upkeep;
mod tls;
pub mod workers;

pub use checks::require_auth;
pub use error::ServerError;
pub use lifecycle::{DOWNLOAD_WAIT, RunningGateway};
pub use options::{RunMode, ServeOptions};
pub use serve::Server;
pub use tls::listener_tls;

#[cfg(test)]
mod clock_tests;
#[cfg(test)]
mod reload_tests;
