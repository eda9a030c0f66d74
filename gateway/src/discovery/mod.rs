//! Finds upstreams and replicas outside the config: Kubernetes Services, and the addresses of DNS names.
//!
//! It only reports what it finds, as a `Discovered`. The config is then put together again with that, as on a reload.

mod credentials;
mod dns;
mod follower;
mod kubernetes;
mod shared;

pub use follower::{DiscoveryFollower, DiscoveryReport, discover};
