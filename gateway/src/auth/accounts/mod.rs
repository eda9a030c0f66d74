//! What sign-in keeps in the store, with one file for each table: `users`, their `grants` to clients, issued `keys`,
//! and the console's `sessions`. `cache` remembers the tokens and keys in use, so that a call waits for no query, and
//! `Accounts` (in `service`) keeps it in step with the store.

mod cache;
mod client_identity;
pub mod grants;
pub mod keys;
mod scan;
mod service;
pub mod sessions;
pub mod users;

pub use cache::{CachedCredential, CredentialRow};
pub use client_identity::{ClientIdentity, ClientSource};
pub use scan::scan;
pub use service::Accounts;
