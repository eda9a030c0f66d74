//! What the command line decides about a run, beside the config.

use std::net::SocketAddr;

/// The flags of `serve`. An address here overrides the config's.
#[derive(Default)]
pub struct ServeOptions {
    /// Whether a change to the config's files reloads it.
    pub watches_files: bool,
    pub listen: Option<SocketAddr>,
    pub admin_listen: Option<SocketAddr>,
    pub stdio: bool,
}

/// What a gateway is started for.
#[derive(Clone, Copy, PartialEq)]
pub enum RunMode {
    Serve {
        /// The only client is the one on standard input.
        one_client: bool,
    },
    /// A one-off command, which keeps no state, and shows only what upstreams say now.
    Command,
    /// `trunkline call`, which is a command that may also write to the call log, and ask for approval.
    Call,
}

impl RunMode {
    pub fn is_command(self) -> bool {
        matches!(self, RunMode::Command | RunMode::Call)
    }
}
