//! What the gateway does when upstreams, clients or its own config misbehave.
//!
//! Each file tests one rule at a time. `fault_suite` tests them together, under load.

mod busy;
mod cache;
mod cache_flights;
mod cache_resources;
mod capacity;
mod catalogs;
mod connections;
mod fallback;
mod fault_suite;
mod full_memory;
mod health;
pub mod kit;
mod limits;
mod midway;
mod names;
mod never_twice;
mod provably_unsent;
mod reload;
mod reload_upstreams;
mod replicas;
mod shares;
mod shutdown;
mod signals;
mod slow_clients;
mod timeouts;
