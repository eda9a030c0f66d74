//! Turns the text of one config file into a tree that is ready to be read as settings.

use std::path::Path;

use super::error::ConfigError;
use super::files::Files;
use super::known_keys::known_keys;
use super::node::{self, ConfigNode, Content, Member};
use super::reader::NodeReader;
use super::substitute::substitute;
use super::{client_settings, script_text, secrets, stand_ins};
use crate::util::suggest::did_you_mean;

/// Turns files into trees, and collects what later steps need to know about them.
pub struct TreeLoader<'a> {
    pub files: &'a Files,
    /// The errors after which the rest of a file can still be loaded.
    pub errors: Vec<ConfigError>,
    pub warnings: Vec<String>,
    /// The names of the upstreams with `enabled: false`, which other settings may still name.
    pub disabled: Vec<String>,
    pub substitutions: Vec<secrets::Substitution>,
}

impl<'a> TreeLoader<'a> {
    pub fn new(files: &'a Files) -> TreeLoader<'a> {
        TreeLoader {
            files,
            errors: Vec::new(),
            warnings: Vec::new(),
            disabled: Vec::new(),
            substitutions: Vec::new(),
        }
    }

    /// Parses one file, drops its disabled upstreams, and substitutes its variables.
    pub fn load_tree(&mut self, text: &str, path: &Path) -> Result<ConfigNode, ConfigError> {
        let max_nodes =
            if self.files.confinement().is_some() { node::MAX_DELEGATED_NODES } else { node::MAX_NODES };
        let parsed = node::parse(text, path, max_nodes);
        client_settings::refuse_if_for_import(parsed.as_ref().ok(), text, path)?;
        let mut root = parsed?;
        if matches!(root.content, Content::Null) {
            root.content = Content::Map(Vec::new());
        }
        let not_a_map = root.place.error("expected a map of keys, such as `upstreams:`");
        root.members_mut()
            .ok_or(not_a_map)?
            .retain(|member| !member.key.starts_with("x-") && member.key != "$schema");
        if root.get("mcpServers").is_some() {
            client_settings::normalise(&mut root, &known_keys(), &mut self.warnings)?;
        }
        if let Some(upstreams) = root.get_mut("upstreams").and_then(ConfigNode::members_mut) {
            for mut upstream in std::mem::take(upstreams) {
                treat_null_as_empty(
                    upstream.value.get_mut("credentials").and_then(|it| it.get_mut("authorization_code")),
                );
                for secret in upstream
                    .value
                    .get_mut("user_secrets")
                    .and_then(ConfigNode::members_mut)
                    .into_iter()
                    .flatten()
                {
                    treat_null_as_empty(Some(&mut secret.value));
                }
                treat_null_as_empty(upstream.value.get_mut("sandbox"));
                let within = |error: ConfigError| error.under(&upstream.key).under("upstreams");
                match self.is_enabled(&upstream.value).map_err(within) {
                    Ok(true) => upstreams.push(upstream),
                    not_enabled => {
                        self.errors.extend(not_enabled.err());
                        self.disabled.push(upstream.key);
                    }
                }
            }
        }
        script_text::escape_templates(&mut root);
        self.substitutions.extend(substitute(&mut root, self.files, &mut self.errors));
        if self.files.stands_in_for_secrets() {
            stand_ins::replace_missing_key_files(&mut root, self.files.confinement().map(AsRef::as_ref));
        }
        self.errors.extend(script_text::read_files(&mut root, self.files).err());
        // A policy whose rules are all commented out must not open everything.
        if let Some(policy @ ConfigNode { content: Content::Null, .. }) = root.get_mut("policy") {
            policy.content = Content::List(Vec::new());
        }
        if let Some(pins) =
            root.get_mut("pins").filter(|pins| !matches!(pins.content, Content::Map(_) | Content::Null))
        {
            let path = Member { key: "path".into(), place: pins.place.clone(), value: pins.clone() };
            pins.content = Content::Map(vec![path]);
        }
        // These sections need no settings, so the bare key turns them on.
        for key in ["console", "scripts", "large_results", "kubernetes"] {
            treat_null_as_empty(root.get_mut(key));
        }
        treat_null_as_empty(root.get_mut("auth").and_then(|auth| auth.get_mut("issued_keys")));
        Ok(root)
    }

    fn is_enabled(&self, upstream: &ConfigNode) -> Result<bool, ConfigError> {
        let Some(mut enabled) = upstream.get("enabled").cloned() else { return Ok(true) };
        let mut errors = Vec::new();
        substitute(&mut enabled, self.files, &mut errors);
        let read: Result<Option<bool>, _> =
            ConfigError::none_of(errors).and_then(|()| NodeReader::read(&enabled, self.files));
        if read.map_err(|error| error.under("enabled"))? != Some(false) {
            return Ok(true);
        }
        // A disabled upstream's values may name variables that are not set, so only its keys are checked.
        let known = known_keys().upstream;
        match upstream.members().iter().find(|member| !known.contains(&member.key)) {
            Some(Member { key, place, .. }) => Err(place.error(format!(
                "unknown key `{key}`{}",
                did_you_mean(key, known.iter().map(String::as_str))
            ))),
            None => Ok(false),
        }
    }
}

fn treat_null_as_empty(section: Option<&mut ConfigNode>) {
    if let Some(section @ ConfigNode { content: Content::Null, .. }) = section {
        section.content = Content::Map(Vec::new());
    }
}
