//! Reloads the config. A bad main file or plain include, or a panic, leaves the old config in force, less what the main
//! file has revoked. A bad delegated file only keeps its own last good version.
//!
//! `watcher` notices a change, `loader` reads and checks the new config, and the control task puts it into effect.

mod loader;
mod status;
mod watcher;

pub use loader::ConfigLoader;
pub use watcher::ConfigWatcher;
