//! The `fallback` setting of an upstream or a tool.

use schemars::JsonSchema;
use serde::Deserialize;

use super::short_or::ShortOr;

/// The short form is just the upstream's name.
pub type FallbackSetting = ShortOr<String, Fallback>;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fallback {
    /// The upstream's name.
    pub upstream: String,
    /// The tool's name there. Default: the same.
    pub tool: Option<String>,
    /// The part of the calls, from 0 to 1, that go there even while both are healthy. Default 0.
    #[serde(default)]
    pub share: f64,
}

impl FallbackSetting {
    /// The `upstream`, `tool` and `share`, whichever form was written.
    pub fn parts(&self) -> (&str, Option<&str>, f64) {
        match self {
            ShortOr::Short(upstream) => (upstream, None, 0.0),
            ShortOr::Full(full) => (&full.upstream, full.tool.as_deref(), full.share),
        }
    }
}
