//! `login` and `logout`: the command line as an OAuth client of a running gateway.

mod callback;
mod commands;
mod saved;

pub use commands::{login, logout};
pub use saved::TokenKeeper;
