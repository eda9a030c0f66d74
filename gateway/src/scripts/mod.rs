//! Runs a script: a model's own, from `run_script`, or one that the config declares as a tool.
//!
//! The script runs in a child process (`child`), which can only ask. `run` serves its requests, and each call that it
//! asks for (`inner_call`) goes through the pipeline as the caller. The `ledger` of those calls is kept here, so that
//! the `reply` says which of them ran, however the child ends.

mod child;
mod ending;
mod inner_call;
mod ledger;
mod messages;
mod questions;
mod reply;
mod run;

pub use run::{Script, run};
