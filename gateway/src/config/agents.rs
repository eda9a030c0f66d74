//! The settings that lower an agent's cost: `scripts` and `large_results`.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Size, TimeSpan, non_zero};

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScriptLimits {
    /// `false` leaves `run_script` off, so that these limits are for declared scripts alone. Default `true`.
    pub enabled: bool,
    /// How long a script may take, without the time that it waits for people. Default `50s`.
    pub timeout: TimeSpan,
    /// How long it may compute. Default `5s`.
    pub cpu: TimeSpan,
    /// The memory that it may use. Default `128MiB`.
    pub memory: Size,
    /// The calls that it may make. Default 100.
    pub max_calls: NonZeroUsize,
    /// Its calls in flight. More wait their turn. Default 8.
    pub max_parallel: NonZeroUsize,
    /// What it returns and logs. Default `24KiB`.
    pub max_output: Size,
    /// The `code` of `run_script`. Default `64KiB`.
    pub max_code: Size,
    /// Scripts at once on one replica, of which no signed-in caller gets all. Default 16.
    pub max_running: NonZeroUsize,
    /// Runs scripts even where seccomp can't confine them, as on macOS. Default `false`.
    pub allow_unconfined: bool,
}

impl Default for ScriptLimits {
    fn default() -> ScriptLimits {
        ScriptLimits {
            enabled: true,
            timeout: TimeSpan::seconds(50),
            cpu: TimeSpan::seconds(5),
            memory: Size::mebibytes(128),
            max_calls: non_zero(100),
            max_parallel: non_zero(8),
            max_output: Size(24 << 10),
            max_code: Size(64 << 10),
            max_running: non_zero(16),
            allow_unconfined: false,
        }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LargeResults {
    /// A result with more text or JSON than this is kept, and the model gets its shape and a handle. Default `48KiB`.
    pub over: Size,
    /// How long it is kept. Default `15m`.
    pub ttl: TimeSpan,
}

impl Default for LargeResults {
    fn default() -> LargeResults {
        LargeResults { over: Size(48 << 10), ttl: TimeSpan::seconds(900) }
    }
}
