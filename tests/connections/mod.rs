//! Each user's own accounts at upstreams: `credentials.authorization_code` and `user_secrets`.
//!
//! A test that takes a `Database` runs on both stores, as those in `login` do.

mod asking;
mod discovery;
mod features;
mod kit;
mod laptop;
mod real_servers;
mod renewal;
mod secrets;
mod service;
mod soak;
mod storage;
