//! trunkline puts MCP servers and REST APIs behind one endpoint. `docs/architecture.md` is the map.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod approvals;
mod auth;
mod cache;
mod call;
mod call_log;
mod catalog;
mod cli;
mod cluster;
mod config;
mod connections;
mod deferred;
mod demo;
mod detect;
mod discovery;
mod doors;
mod expr;
mod gateway;
mod js;
mod kept_results;
mod manual;
mod memory;
mod methods;
mod net;
mod openapi;
mod pipeline;
mod policy;
mod routing;
mod sandbox;
mod scripts;
mod search;
mod server;
mod snapshot;
mod store;
mod telemetry;
mod tools;
mod upstreams;
mod util;
mod wire;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    memory::configure_allocator();
    cli::main()
}
