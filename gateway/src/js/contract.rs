//! What the gateway tells the child as it starts it, and what the child can tell by its exit.

use std::time::Duration;

/// The child's exit statuses, for the endings that it can't report in a message.
pub const EXIT_OUT_OF_MEMORY: u8 = 3;
pub const EXIT_NOT_CONFINED: u8 = 4;
pub const EXIT_BROKEN: u8 = 5;

/// What the child must know before it reads any of the script. It is the argument after `COMMAND`.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct ProcessConfinement {
    pub memory: usize,
    pub cpu: Duration,
    pub may_lack_seccomp: bool,
    pub gateway_pid: u32,
}
