//! Loads a config: from a file and its includes to checked settings.

use super::fallback::FallbackSetting;
use super::protected_paths;
use super::sandbox::SandboxConfig;
use super::switch::Switch;
use indexmap::IndexMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::ConfigError;
use super::files::{Files, digest};
use super::known_keys::known_keys;
use super::node::{self, ConfigNode, Content, Member};
use super::reader::NodeReader;
use super::script_text;
use super::settings::Settings;
use super::short_or::ShortOr;
use super::substitute::substitute;
use super::tool::Tools;
use super::upstream::{Isolation, UpstreamConfig, UpstreamKind};
use super::values::MarkedText;
use super::{checks, client_settings, secrets};
use crate::expr::{CALLER, SECRETS, Template, WithVariables};
use crate::util::marks;
use crate::util::suggest::did_you_mean;

/// The top-level keys that an included file may set.
const INCLUDABLE_KEYS: [&str; 6] = ["upstreams", "endpoints", "policy", "rate_limits", "hooks", "guards"];

/// The keys of an MCP upstream that `connection_digest` leaves out, so that a change to them keeps its sessions and
/// processes. Apart from `url`, they only affect how its tools are shown and routed.
const NOT_CONNECTION_KEYS: [&str; 10] =
    ["url", "enabled", "prefix", "expose", "timeout", "max_timeout", "fallback", "pinned", "tools", "labels"];

/// The settings, with what was learnt while loading them.
pub struct Config {
    pub settings: Settings,
    /// The main file.
    pub path: PathBuf,
    /// Every file that was read, so that a change to any of them can be noticed.
    pub files: Arc<Files>,
    /// Whether the file has no key at all, as may happen while it is being rewritten.
    pub is_blank: bool,
    pub warnings: Vec<String>,
    /// Text to mask in logs, errors and all other output.
    pub secrets: Vec<String>,
    /// Changes with all that decides what the guards do.
    pub guards_digest: u64,
}

impl Deref for Config {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}

impl Config {
    /// `files` records what was read, even if the load fails.
    pub fn load(path: &Path, files: Arc<Files>) -> Result<Config, ConfigError> {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let text = files
            .text(&path)
            .map_err(|message| ConfigError::new(format!("{message}; name the config with -c FILE")))?;
        Config::from_text(&text, &path, files)
    }

    pub fn from_text(text: &str, path: &Path, files: Arc<Files>) -> Result<Config, ConfigError> {
        let mut loader = TreeLoader {
            files: &files,
            warnings: Vec::new(),
            disabled: Vec::new(),
            substitutions: Vec::new(),
        };
        let mut root = loader.load_tree(text, path)?;
        let is_blank = root.is_blank();
        for pattern in root.remove("include").iter().flat_map(ConfigNode::items) {
            loader.include(&mut root, pattern, path).map_err(|error| error.at(&pattern.place))?;
        }
        let secrets = secrets::find(&root, &loader.substitutions);
        let guards_digest =
            root.get("guards").map_or(0, |guards| digest(&(guards.to_value().to_string(), &secrets)));
        let settings = read_settings(&mut root, &files)?;
        let TreeLoader { mut warnings, disabled, .. } = loader;
        checks::run(&settings, &root, &disabled, &mut warnings)?;
        Ok(Config { settings, path: path.into(), files, is_blank, warnings, secrets, guards_digest })
    }
}

/// Turns files into trees, and collects what later steps need to know about them.
struct TreeLoader<'a> {
    files: &'a Files,
    warnings: Vec<String>,
    /// The names of the upstreams with `enabled: false`, which other settings may still name.
    disabled: Vec<String>,
    substitutions: Vec<secrets::Substitution>,
}

impl TreeLoader<'_> {
    /// Parses one file, drops its disabled upstreams, and substitutes its variables.
    fn load_tree(&mut self, text: &str, path: &Path) -> Result<ConfigNode, ConfigError> {
        let parsed = node::parse(text, path);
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
                if self.is_enabled(&upstream.value).map_err(within)? {
                    upstreams.push(upstream);
                } else {
                    self.disabled.push(upstream.key);
                }
            }
        }
        script_text::escape_templates(&mut root);
        self.substitutions.extend(substitute(&mut root, self.files)?);
        script_text::read_files(&mut root, self.files)?;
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
        for key in ["console", "scripts", "large_results"] {
            treat_null_as_empty(root.get_mut(key));
        }
        treat_null_as_empty(root.get_mut("auth").and_then(|auth| auth.get_mut("issued_keys")));
        Ok(root)
    }

    fn is_enabled(&self, upstream: &ConfigNode) -> Result<bool, ConfigError> {
        let Some(mut enabled) = upstream.get("enabled").cloned() else { return Ok(true) };
        let read: Result<Option<bool>, _> =
            substitute(&mut enabled, self.files).and_then(|_| NodeReader::read(&enabled, self.files));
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

    /// Loads each file that matches `pattern`, other than the main file at `own_path`, and merges it into `root`.
    fn include(
        &mut self,
        root: &mut ConfigNode,
        pattern: &ConfigNode,
        own_path: &Path,
    ) -> Result<(), ConfigError> {
        let written = pattern
            .text()
            .ok_or_else(|| ConfigError::new("expected a path or a pattern").under("include"))?;
        let paths = self.files.matching(&pattern.place.resolve(&written)).map_err(ConfigError::new)?;
        for path in paths.iter().filter(|path| *path != own_path) {
            let included = self.load_tree(&self.files.text(path).map_err(ConfigError::new)?, path)?;
            included.members().iter().try_for_each(|member| merge_included(root, member))?;
        }
        Ok(())
    }
}

fn treat_null_as_empty(section: Option<&mut ConfigNode>) {
    if let Some(section @ ConfigNode { content: Content::Null, .. }) = section {
        section.content = Content::Map(Vec::new());
    }
}

/// Adds one top-level key of an included file to the main file's tree.
fn merge_included(root: &mut ConfigNode, Member { key, place, value }: &Member) -> Result<(), ConfigError> {
    if !INCLUDABLE_KEYS.contains(&key.as_str()) {
        let hint = did_you_mean(key, INCLUDABLE_KEYS);
        return Err(place.error(format!(
            "an included file can't set `{key}`, only {}{hint}",
            INCLUDABLE_KEYS.join(", ")
        )));
    }
    let Some(existing) = root.get_mut(key).filter(|existing| !matches!(existing.content, Content::Null))
    else {
        root.set(key, value.clone());
        return Ok(());
    };
    if !matches!(key.as_str(), "upstreams" | "endpoints") {
        existing.content = Content::List([existing.items(), value.items()].concat());
        return Ok(());
    }
    if !matches!(value.content, Content::Map(_) | Content::Null) {
        return Err(place.error("expected a map of names").under(key));
    }
    for member in value.members() {
        if let Some(first) = existing.members().iter().find(|first| first.key == member.key) {
            let message = format!("`{}` is defined twice, first at {}; rename one", member.key, first.place);
            return Err(member.place.error(message).under(key));
        }
        existing.push(member.clone());
    }
    Ok(())
}

fn read_settings(root: &mut ConfigNode, files: &Files) -> Result<Settings, ConfigError> {
    let upstreams =
        root.get_mut("upstreams").and_then(ConfigNode::members_mut).map(std::mem::take).unwrap_or_default();
    let config_files = files.paths_and_patterns();
    let mut settings: Settings = NodeReader::read(root, files)?;
    let read = |member: &Member| {
        read_upstream(member, settings.max_name, files)
            .map_err(|error| error.under(&member.key).under("upstreams"))
    };
    let mut read_upstreams = upstreams.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    add_fallback_labels(&mut read_upstreams);
    for sandbox in read_upstreams.iter_mut().filter_map(|upstream| upstream.sandbox.as_mut()) {
        if matches!(sandbox, Switch::Set(true)) {
            *sandbox = Switch::Detailed(SandboxConfig::default());
        }
        if let Switch::Detailed(sandbox) = sandbox {
            sandbox.protected = protected_paths::of(&settings, &config_files, files);
        }
    }
    settings.upstreams =
        read_upstreams.into_iter().map(|upstream| (upstream.name.clone(), Arc::new(upstream))).collect();
    // The upstreams go back into the tree, where the checks look up their lines.
    if let Some(node) = root.get_mut("upstreams") {
        node.content = Content::Map(upstreams);
    }

    let items = |path: &[&str]| root.at(path).map(ConfigNode::items).unwrap_or_default();
    for (rule, node) in settings.policy.iter_mut().flatten().zip(items(&["policy"])) {
        rule.place = Some(node.first_place().clone());
    }
    let mut seen = Vec::new();
    for (limit, node) in settings.rate_limits.iter_mut().zip(items(&["rate_limits"])) {
        // The count of equal entries before this one is hashed too, so that each gets its own buckets.
        let written = node.to_value().to_string();
        limit.digest = digest(&(&written, seen.iter().filter(|earlier| **earlier == written).count()));
        seen.push(written);
    }
    if let Some(ShortOr::Full(auth)) = &mut settings.auth {
        for (issuer, node) in auth.jwt.iter_mut().zip(items(&["auth", "jwt"])) {
            issuer.place = Some(node.first_place().clone());
        }
    }
    Ok(settings)
}

fn add_fallback_labels(upstreams: &mut [UpstreamConfig]) {
    if upstreams.iter().all(|upstream| upstream.labels.is_empty()) {
        return;
    }
    for index in 0..upstreams.len() {
        let named = |name: &str| upstreams.iter().find(|upstream| upstream.name == name);
        let own = &upstreams[index];
        let fallbacks = own.tools.entries().filter_map(|(_, tool)| tool.fallback).chain(own.fallback.clone());
        let with_labels = |fallback: FallbackSetting| {
            let first = fallback.parts().0;
            // A cycle is an error, which the checks report later.
            let chain = std::iter::successors(named(first), |hop| named(hop.fallback.as_ref()?.parts().0));
            (first.to_owned(), chain.take(upstreams.len()).flat_map(|hop| hop.labels.clone()).collect())
        };
        let labels: IndexMap<String, Vec<String>> = fallbacks.map(with_labels).collect();
        let own = &mut upstreams[index];
        own.digest = digest(&(own.digest, labels.as_slice()));
        own.fallback_labels = labels;
    }
}

fn read_upstream(
    Member { key, place, value }: &Member,
    max_name: Option<usize>,
    files: &Files,
) -> Result<UpstreamConfig, ConfigError> {
    let first_file = files.count();
    let mut upstream: UpstreamConfig = NodeReader::read(value, files)?;
    if let Some(tools) = value.get("tools") {
        upstream.tools = Tools::read(tools).map_err(|error| error.under("tools"))?;
    }
    for (name, MarkedText(text)) in &upstream.written_env {
        let template = match upstream.isolation() {
            Isolation::Shared => Ok(Template::Fixed(marks::strip(text).into())),
            _ => WithVariables::<Template, { CALLER | SECRETS }>::compile(&text.as_str().into())
                .map(|template| template.0),
        };
        upstream
            .env
            .push((name.clone(), template.map_err(|message| place.error(message).under(name).under("env"))?));
    }
    let digest_without = |left_out: &[&str]| {
        let mut members: Vec<_> =
            value.members().iter().filter(|member| !left_out.contains(&&*member.key)).collect();
        members.sort_by_key(|member| &member.key);
        let written: Vec<_> =
            members.iter().map(|member| (&member.key, member.value.to_value().to_string())).collect();
        digest(&(key, place.folder(), written, files.digest_from(first_file)))
    };
    upstream.max_name = max_name;
    upstream.digest = digest(&(digest_without(&[]), max_name));
    upstream.connection_digest =
        digest_without(if upstream.kind() == UpstreamKind::Rest { &["url"] } else { &NOT_CONNECTION_KEYS });
    upstream.name = key.clone();
    upstream.place = Some(place.clone());
    Ok(upstream)
}
