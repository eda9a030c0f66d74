//! `login` and `logout`: the command line as an OAuth client of a running gateway.

mod callback;
mod commands;
mod saved;

pub use callback::CallbackListener;
pub use commands::{login, logout};
pub use saved::TokenKeeper;
