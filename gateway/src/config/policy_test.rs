//! One entry of `tests`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::error::FileLine;

/// A call, and what policy must decide about it.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyTest {
    /// What the report calls the test. Default: its file and line.
    pub name: Option<String>,
    /// The caller's claims. Default: an anonymous caller.
    pub claims: Option<Map<String, Value>>,
    /// The tool's exposed name.
    pub tool: String,
    /// The call's arguments, for rules that read them.
    pub args: Option<Map<String, Value>>,
    /// The labels that the caller has seen. Default: none.
    #[serde(default)]
    pub seen: Vec<String>,
    /// The decision that `explain` must give.
    pub expect: ExpectedDecision,
    #[serde(skip)]
    pub place: Option<FileLine>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExpectedDecision {
    Allow,
    Deny,
    Confirm,
    Approve,
    InsufficientScope,
    Unknown,
}

impl ExpectedDecision {
    /// The decision as `explain` spells it.
    pub fn name(self) -> &'static str {
        match self {
            ExpectedDecision::Allow => "allow",
            ExpectedDecision::Deny => "deny",
            ExpectedDecision::Confirm => "confirm",
            ExpectedDecision::Approve => "approve",
            ExpectedDecision::InsufficientScope => "insufficient_scope",
            ExpectedDecision::Unknown => "unknown",
        }
    }
}
