//! Upstreams and replicas that are found outside the config: Kubernetes Services, and the addresses of DNS names.
//!
//! Every Service here is an ExternalName for `localhost`, so no connection leaves the machine.

mod cluster;
mod dns;
mod kit;
mod restrictions;
mod watch;
