//! The guarantees under load. Each test prints what it measured, on lines that start with `figure:`.
//!
//! Each load runs briefly, or for at least `TRUNKLINE_FAULT_SECONDS` if that is set.

mod churn;
mod failing_backends;
mod floods;
mod hanging_upstream;
mod memory;
mod redis_failover;
mod reloads;
mod stampede;

use std::io::Write;
use std::time::Duration;

/// The length asked for, in a long run.
fn long_run() -> Option<Duration> {
    let seconds = std::env::var("TRUNKLINE_FAULT_SECONDS").ok()?;
    Some(Duration::from_secs(seconds.parse().expect("TRUNKLINE_FAULT_SECONDS is a whole number")))
}

/// How long a load should last: `brief` seconds, unless a long run is asked for.
fn run_length(brief: u64) -> Duration {
    long_run().unwrap_or(Duration::from_secs(brief))
}

/// Prints a line in a long run. Not with `println!`, which the test runner hides for a test that passes.
fn figure(text: String) {
    if long_run().is_some() {
        std::io::stdout().write_all(format!("\nfigure: {text}\n").as_bytes()).unwrap();
    }
}
