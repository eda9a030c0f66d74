//! Delegated files and discovered Services: sources of upstreams that each stand alone, and can affect no other's.
//!
//! `team_file` and `service` each make a tree. `additions` reads it, refuses what `restrictions` rules out, and narrows
//! its rules to its own upstreams. `admission` then settles who gets a name or address that several of them claim.

mod additions;
mod admission;
mod claims;
mod restrictions;
mod service;
mod team_file;

pub use admission::{Candidate, RefusedSource, admit};
pub use service::{check_service_defaults, read_services};
pub use team_file::read_team_files;
