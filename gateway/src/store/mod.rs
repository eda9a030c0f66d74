//! The store: what must outlast a restart, in SQLite or PostgreSQL. This layer knows SQL and sealing, and nothing of
//! what the rows mean.
//!
//! `Store` (in `database`) runs a `Statement`, or several as one transaction, on the store's own thread. One text of
//! SQL serves both `sqlite` and `postgres`. Each row keeps its content in one column, as a `SealedRecord`. `schema`
//! makes and migrates the tables, `changes` tells replicas what to forget, and `reseal` finishes a change of secret.

pub mod changes;
mod database;
mod error;
mod location;
mod open;
mod postgres;
mod record;
mod reseal;
mod schema;
mod sqlite;
mod statement;

pub use database::{Store, block_on};
pub use error::StoreError;
pub use location::StoreLocation;
pub use open::{knows_any_secret, open, open_unverified, sealing_secrets, try_connection, verified_sealer};
pub use record::{SealedRecord, raw_json};
pub use reseal::reseal;
pub use schema::{served_url, set_served_url};
pub use statement::{SqlRow, SqlValue, Statement, insert_rows, sql};
