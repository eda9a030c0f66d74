//! What the tests share. Everything here blocks, so a test is a plain `#[test]` that reads top to bottom.
//!
//! ```ignore
//! let server = Mcp::new(MODERN);
//! let gateway = Gateway::serve(upstream("a", &server.url, ""));
//! let reply = gateway.client(LEGACY).call("a__echo", json!({"x": 1}));
//! assert_eq!(reply.structured()["x"], 1);
//! ```
#![allow(dead_code, unused_imports, reason = "a toolbox: not every tool is in use at all times")]

mod backend;
mod client;
mod exchange;
mod gateway;
mod http;
mod kubernetes;
mod mcp;
mod process;
mod reply;
mod stdio;
mod tls;
mod token;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use self::http::*;
pub use backend::*;
pub use client::*;
pub use exchange::*;
pub use gateway::*;
pub use kubernetes::*;
pub use mcp::*;
pub use nix::sys::signal::Signal;
pub use process::*;
pub use reply::*;
pub use serde_json::{Value, json};
pub use stdio::*;
pub use tls::*;
pub use token::*;

pub const MODERN: &str = "2026-07-28";
pub const LEGACY: &str = "2025-11-25";
pub const JUNE_2025: &str = "2025-06-18";
pub const MARCH_2025: &str = "2025-03-26";
/// The revision whose HTTP transport is a `GET` stream with a separate address for messages.
pub const SSE_2024: &str = "2024-11-05";
pub const REVISIONS: [&str; 5] = [MODERN, LEGACY, JUNE_2025, MARCH_2025, SSE_2024];
pub const ERAS: [&str; 2] = [MODERN, LEGACY];
/// Client and server revisions.
pub const PAIRINGS: [(&str, &str); 4] =
    [(MODERN, MODERN), (MODERN, LEGACY), (LEGACY, MODERN), (LEGACY, LEGACY)];

/// How long any wait lasts before the test fails.
pub const PATIENCE: Duration = Duration::from_secs(25);
/// The same for work that takes a debug build up to a minute of CPU, which it shares with other tests.
pub const LONG_PATIENCE: Duration = Duration::from_secs(480);

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
});

/// Runs async code, such as an SDK client, from a plain test.
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

pub fn binary() -> PathBuf {
    let built = option_env!("CARGO_BIN_EXE_trunkline").map(Into::into);
    std::env::var_os("TRUNKLINE_BIN").or(built).expect("set TRUNKLINE_BIN").into()
}

pub fn repo() -> PathBuf {
    std::env::var_os("TRUNKLINE_REPO")
        .map_or_else(|| PathBuf::from(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into(), Into::into)
}

/// A path in the data folder beside the repository. A test that calls this is marked `#[ignore]`, and `tests/run`
/// includes it where the folder exists or `CI` is `true`.
#[track_caller]
pub fn shared(name: &str) -> PathBuf {
    let path = repo().join("../shared").join(name);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// A `_meta` key of the protocol's own.
pub fn key(name: &str) -> String {
    format!("io.modelcontextprotocol/{name}")
}

/// `Null` where the text is not JSON.
pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

/// A config with one upstream. `settings` are more of its keys in flow style: `"timeout: 1s, roots: true"`.
pub fn upstream(name: &str, url: &str, settings: &str) -> String {
    format!("upstreams:\n{}", entry(name, url, settings))
}

/// One more entry for a config that ends in its `upstreams`.
pub fn entry(name: &str, url: &str, settings: &str) -> String {
    format!("  {name}: {{url: \"{url}\", {settings}}}\n")
}

/// Polls until `probe` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    wait_up_to(PATIENCE, what, probe)
}

/// As `eventually`, for what takes a debug build many seconds of CPU.
#[track_caller]
pub fn after_long_work(what: &str, mut condition: impl FnMut() -> bool) {
    wait_up_to(LONG_PATIENCE, what, || condition().then_some(()));
}

#[track_caller]
fn wait_up_to<T>(patience: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < patience, "gave up waiting for: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: impl AsRef<str>) {
    let (text, part) = (text.as_ref(), part.as_ref());
    assert!(text.contains(part), "expected {part:?} in: {text:.4000}");
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: impl AsRef<str>) {
    let (text, part) = (text.as_ref(), part.as_ref());
    assert!(!text.contains(part), "did not expect {part:?} in: {text:.4000}");
}
