//! The child process that runs one script: QuickJS, confined, with nothing but two pipes to the gateway.
//!
//! It must be a process, since some of the engine's loops can't be interrupted, and the engine is C. The gateway's side
//! is `scripts/`, which trusts nothing that comes from here. Each message on the pipes is JSON, after its length in four
//! bytes. `prelude.js` lists the messages.

mod confine;
mod contract;
mod engine;
#[cfg(target_os = "linux")]
mod linux;
mod source;

use std::process::ExitCode;

use contract::EXIT_BROKEN;
pub use contract::{EXIT_NOT_CONFINED, EXIT_OUT_OF_MEMORY, ProcessConfinement};
pub use source::syntax_error;

/// The argument that makes this program run a script.
pub const COMMAND: &str = "script-engine";

/// The child's `main`.
pub fn run(argument: &str) -> ExitCode {
    let Ok(confinement) = serde_json::from_str::<ProcessConfinement>(argument) else {
        return EXIT_BROKEN.into();
    };
    if confine::apply(&confinement).is_err() {
        return EXIT_NOT_CONFINED.into();
    }
    engine::run(confinement.memory).into()
}
