//! The gateway's entry points: MCP, REST, admin, sign-in (`oauth`) and the `console`. A door only parses requests and formats replies. The pipeline
//! makes every decision about a call.
//!
//! `public` is the service behind the main listener, and `admin` the one behind the admin listener.

mod address;
pub mod admin;
mod body;
mod console;
mod guard;
pub mod mcp;
mod oauth;
mod pages;
mod panics;
mod public;
mod refusal;
mod response;
mod rest;
mod sign_in;
mod sign_in_service;
mod state;
mod well_known;

pub use address::ListenerAddress;
pub use public::PublicService;

#[cfg(test)]
mod panic_tests;
