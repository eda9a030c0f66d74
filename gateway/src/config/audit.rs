//! The settings under `audit`.

use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::globs::Globs;
use super::values::{FilePath, TimeSpan, schema};
use crate::expr::{CALLER, Expr, WithVariables};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AuditConfig {
    /// The file to append to; `-` is standard output. Give this, `keep`, or both.
    pub path: Option<FilePath>,
    /// Keeps each line in the store for this long, for the console, `trunkline calls` and `trunkline usage`.
    pub keep: Option<TimeSpan>,
    /// The claims to write under `caller`, beside `iss` and `sub`. Default `[email]`.
    pub claims: Vec<String>,
    /// An expression over `caller` that gives their team.
    pub team: Option<WithVariables<Expr, CALLER>>,
    /// Adds each call's arguments, with secrets masked: `true`, or globs of the tools to do it for. Default `false`.
    pub arguments: AuditedArguments,
    /// Paths of more arguments to mask, such as `card.number`. A `*` stands for any one key.
    pub mask: Vec<String>,
    /// Refuses calls while their lines can't be written. Default `false`.
    pub required: bool,
}

impl Default for AuditConfig {
    fn default() -> AuditConfig {
        AuditConfig {
            path: None,
            keep: None,
            claims: vec!["email".into()],
            team: None,
            arguments: AuditedArguments::None,
            mask: Vec::new(),
            required: false,
        }
    }
}

impl AuditConfig {
    /// `None` if there is no `path`, or it is standard output.
    pub fn file_path(&self) -> Option<&Path> {
        self.path.as_ref().map(|path| &*path.0).filter(|path| path.file_name().is_none_or(|name| name != "-"))
    }

    pub fn is_standard_output(&self) -> bool {
        self.path.is_some() && self.file_path().is_none()
    }
}

/// Whose arguments go into audit lines.
#[derive(Clone)]
pub enum AuditedArguments {
    None,
    All,
    OfTools(Globs),
}

schema!("AuditedArguments", AuditedArguments, {"type": ["boolean", "string", "array"], "items": {"type": "string"}});

impl<'de> Deserialize<'de> for AuditedArguments {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<AuditedArguments, D::Error> {
        deserializer.deserialize_any(AuditedArgumentsVisitor)
    }
}

struct AuditedArgumentsVisitor;

impl<'de> Visitor<'de> for AuditedArgumentsVisitor {
    type Value = AuditedArguments;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("true, false, or globs of tool names")
    }

    fn visit_bool<E: Error>(self, is_on: bool) -> Result<AuditedArguments, E> {
        Ok(if is_on { AuditedArguments::All } else { AuditedArguments::None })
    }

    /// A `${VARIABLE}` gives its `true` as text.
    fn visit_str<E: Error>(self, text: &str) -> Result<AuditedArguments, E> {
        match text.trim().to_lowercase().as_str() {
            "true" => self.visit_bool(true),
            "false" => self.visit_bool(false),
            "yes" | "no" | "on" | "off" => Err(E::custom("expected true, false, or globs of tool names")),
            _ => Globs::new(vec![text.into()]).map(AuditedArguments::OfTools).map_err(E::custom),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<AuditedArguments, A::Error> {
        Globs::deserialize(SeqAccessDeserializer::new(items)).map(AuditedArguments::OfTools)
    }
}
