//! The console: pages on which people find and try tools, decide approvals, and see their own calls and access, and
//! admins everyone's.
//!
//! Every handler takes a `Viewer`, which only a session cookie can make, and every action a form that also needs that
//! session's CSRF token. So no bearer token or key opens anything here.

mod account_page;
mod accounts;
mod approvals;
mod at_a_glance;
mod calls;
mod charts;
mod connections;
mod csv_export;
mod data_table;
mod error;
mod frame;
mod keys;
mod keys_page;
mod known_users;
mod numbers;
mod overview;
mod query;
mod routes;
mod sign_in;
mod tools;
mod upstreams;
mod usage;
mod viewer;

pub use routes::{is_console_path, routes};
