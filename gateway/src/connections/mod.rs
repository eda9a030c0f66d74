//! Each user's own accounts at upstreams. A connection is what one user has given the gateway for one upstream: OAuth
//! tokens, secrets that they typed in, or both.
//!
//! `ConnectionHub` (in `hub`) outlives reloads, and keeps a `ConnectionSlot` in memory for each connection in use.
//! `UserConnections` (in `upstream`) is one upstream's view of them under one config, and gives each request its
//! `UserAccount`. The rows are in `rows`.
//!
//! A user connects through `flow`, which finds the authorization server (`discovery`) and gets a client id there
//! (`registration`), or by entering `secrets`. `renewal` keeps their tokens fresh, and `removal` ends a connection.

mod address_rule;
pub mod discovery;
mod error;
pub mod flow;
mod hub;
mod oauth;
pub mod registration;
pub mod removal;
mod renewal;
pub mod rows;
pub mod secrets;
mod slot;
mod upstream;

pub use error::ConnectError;
pub use hub::{ConnectionHub, wait_until_saved};
pub use slot::UserAccount;
pub use upstream::UserConnections;
