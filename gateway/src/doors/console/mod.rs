//! The console: pages on which people see and end their own access, and admins everyone's.
//!
//! Every handler takes a `Viewer`, which only a session cookie can make, and every action a `ConsoleForm`, which also
//! needs that session's CSRF token. So no bearer token or key opens anything here.

mod account_page;
mod accounts;
mod connections;
mod error;
mod frame;
mod keys;
mod keys_page;
mod overview;
mod paging;
mod routes;
mod sign_in;
mod viewer;

pub use routes::{is_console_path, routes};
