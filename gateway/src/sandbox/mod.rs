//! Confines a stdio server to the paths and ports that its `sandbox` names.
//!
//! The gateway works out what the child may reach (`grants`, with `install` for its own program), and starts this same
//! program as a `launcher`. That restricts itself by Landlock and seccomp (`linux`), and then becomes the server.
//! When a server fails, `diagnosis` says what it probably lacks.

mod command;
pub mod diagnosis;
mod grants;
mod install;
pub mod launcher;
#[cfg(target_os = "linux")]
mod linux;
mod restrictions;
#[cfg(target_os = "linux")]
mod system_calls;

pub use command::ChildCommand;
pub use grants::{check, grants_for};
pub use restrictions::Restrictions;
