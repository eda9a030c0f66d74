//! The child process that runs one script: QuickJS, confined, with nothing but two pipes to the gateway.
//!
//! It must be a process, since some of the engine's loops can't be interrupted, and the engine is C. The gateway's side
//! is `scripts/`, which trusts nothing that comes from here. Each message on the pipes is JSON, after its length in four
//! bytes. `prelude.js` lists the messages.

mod confine;
mod engine;
mod source;

use std::process::ExitCode;
use std::time::Duration;

pub use source::syntax_error;

/// The argument that makes this program run a script.
pub const COMMAND: &str = "script-engine";

/// The child's exit statuses, for the endings that it can't report in a message.
pub const EXIT_OUT_OF_MEMORY: u8 = 3;
pub const EXIT_NOT_CONFINED: u8 = 4;
const EXIT_BROKEN: u8 = 5;

/// What the child must know before it reads any of the script. It is the argument after `COMMAND`.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Confinement {
    pub memory: usize,
    pub cpu: Duration,
    pub may_lack_seccomp: bool,
    pub gateway_pid: u32,
}

/// The child's `main`.
pub fn run(argument: &str) -> ExitCode {
    let Ok(confinement) = serde_json::from_str::<Confinement>(argument) else { return EXIT_BROKEN.into() };
    if confine::apply(&confinement).is_err() {
        return EXIT_NOT_CONFINED.into();
    }
    engine::run(confinement.memory).into()
}
