//! Signing in through the gateway: the authorization server, issued keys, introspection, the store and the console.
//!
//! A test that takes a `Database` runs twice: on one gateway with SQLite, and on two replicas with PostgreSQL, which take
//! its requests in turn.

/// Makes the tests `sqlite::NAME` and `postgres::NAME` of each of these functions, which take a `Database`.
macro_rules! on_both_stores {
    ($($name:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $name() { super::$name(super::Database::Sqlite) })*
        }

        mod postgres {
            $(#[test] fn $name() { super::$name(super::Database::Postgres) })*
        }
    };
}

pub(crate) use on_both_stores;

pub mod chromium;
mod clients;
mod command_line;
mod config;
mod consent;
mod console;
mod crashes;
mod documents;
mod introspection;
mod keys;
pub mod kit;
mod providers;
pub mod real_clients;
mod refresh;
mod store;
mod tokens;
