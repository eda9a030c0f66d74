//! The settings for guards, labels and pins.

use indexmap::IndexMap;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::access::Selection;
use super::values::{FilePath, TimeSpan, schema};
use crate::detect::Detector;
use crate::expr::{CALLER, Expr, TOOL, WithVariables};

/// Looks for secrets, personal data or hidden text in what passes through the gateway.
#[derive(Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GuardConfig {
    /// What to look for.
    pub detect: Vec<Detector>,
    /// More to look for: regular expressions, each under the kind to call its findings.
    pub patterns: IndexMap<String, GuardPattern>,
    /// What a finding leads to. Default `redact`.
    pub action: GuardAction,
    /// What the guard sees, written as in a policy rule. Default: everything.
    pub select: Option<Selection>,
    /// An expression over `caller` and `tool` that says whether the guard applies.
    pub when: Option<WithVariables<Expr, { CALLER | TOOL }>>,
    /// When it looks. Default `[definition, call, result]`.
    pub stages: Option<Vec<GuardStage>>,
}

#[derive(Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GuardAction {
    #[default]
    Redact,
    Deny,
    Log,
}

impl GuardAction {
    pub fn name(self) -> &'static str {
        match self {
            GuardAction::Redact => "redact",
            GuardAction::Deny => "deny",
            GuardAction::Log => "log",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GuardStage {
    Definition,
    Call,
    Result,
}

impl GuardStage {
    pub fn name(self) -> &'static str {
        match self {
            GuardStage::Definition => "definition",
            GuardStage::Call => "call",
            GuardStage::Result => "result",
        }
    }
}

/// A regular expression that matches whole characters, and never nothing.
#[derive(Clone)]
pub struct GuardPattern(pub Regex);

schema!("GuardPattern", GuardPattern, {"type": "string"});

impl<'de> Deserialize<'de> for GuardPattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<GuardPattern, D::Error> {
        let source = String::deserialize(deserializer)?;
        // The last line is the reason. Those before it repeat the pattern, which may hold a substituted secret.
        let invalid = |error: regex::Error| {
            let error = error.to_string();
            let reason = error.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
            D::Error::custom(format!("this is not a valid regular expression: {reason}"))
        };
        if source.contains('\u{8}') {
            return Err(D::Error::custom(
                r"in double quotes, \b is a backspace; put the pattern in single quotes",
            ));
        }
        let has_slashes = source.strip_prefix('/').and_then(|it| it.rsplit_once('/'));
        if has_slashes.is_some_and(|(_, flags)| matches!(flags, "i" | "g" | "gi" | "ig" | "m" | "gm")) {
            return Err(D::Error::custom("leave out the slashes and flags; start with (?i) to ignore case"));
        }
        // Only the form for text refuses a pattern that could match part of a character.
        if regex::Regex::new(&source).map_err(invalid)?.is_match("") {
            return Err(D::Error::custom("this matches empty text; use + in place of *"));
        }
        Regex::new(&source).map(GuardPattern).map_err(invalid)
    }
}

/// How the labels that callers have seen are kept.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LabelsConfig {
    /// An expression over `caller`. Callers with the same value share one `seen`. Default `caller.id`.
    pub per: Option<WithVariables<Expr, CALLER>>,
    /// How long after the last labelled call `seen` is emptied. Default `1h`.
    pub idle_timeout: TimeSpan,
}

impl Default for LabelsConfig {
    fn default() -> LabelsConfig {
        LabelsConfig { per: None, idle_timeout: TimeSpan::seconds(3600) }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PinsConfig {
    /// The lock file.
    pub path: FilePath,
    /// What must be accepted into it. Tools always must. Default `[tools]`.
    #[serde(default)]
    pub cover: Vec<PinKind>,
}

#[derive(Clone, Copy, PartialEq, Hash, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PinKind {
    Tools,
    Prompts,
    Instructions,
}

impl PinKind {
    pub const ALL: [PinKind; 3] = [PinKind::Tools, PinKind::Prompts, PinKind::Instructions];
}

impl PinsConfig {
    pub fn covers(&self, kind: PinKind) -> bool {
        kind == PinKind::Tools || self.cover.contains(&kind)
    }
}
