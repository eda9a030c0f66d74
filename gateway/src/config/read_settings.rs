//! Reads a config's tree as settings. What can't be read is reported and left out, so that one run finds every error.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use super::error::ConfigError;
use super::files::{Files, digest};
use super::node::{ConfigNode, Content, Member};
use super::protected_paths;
use super::reader::NodeReader;
use super::sandbox::SandboxConfig;
use super::settings::Settings;
use super::short_or::ShortOr;
use super::switch::Switch;
use super::tool::Tools;
use super::upstream::{Isolation, UpstreamConfig, UpstreamKind};
use super::values::MarkedText;
use crate::expr::Compile;
use crate::expr::{CALLER, SECRETS, Template, WithVariables};
use crate::util::marks;

/// The keys of an MCP upstream that `connection_digest` leaves out, so that a change to them keeps its sessions and
/// processes. Apart from `url`, they only affect how its tools are shown and routed.
const NOT_CONNECTION_KEYS: [&str; 11] = [
    "url",
    "replicas",
    "enabled",
    "prefix",
    "expose",
    "timeout",
    "max_timeout",
    "fallback",
    "pinned",
    "tools",
    "labels",
];

/// The top-level keys that hold independent entries, so that one which can't be read leaves the others.
const KEYS_WITH_ENTRIES: [&str; 6] = ["endpoints", "policy", "rate_limits", "hooks", "guards", "tests"];

/// What can't be read goes to `errors`, and is taken out of `root`, apart from upstreams. `max_name` is the main file's,
/// where `root` is another's.
pub fn read_settings(
    root: &mut ConfigNode,
    max_name: Option<usize>,
    files: &Files,
    errors: &mut Vec<ConfigError>,
) -> Result<Settings, ConfigError> {
    let upstreams =
        root.get_mut("upstreams").and_then(ConfigNode::members_mut).map(std::mem::take).unwrap_or_default();
    let config_files = files.paths_and_patterns();
    let mut settings: Settings = NodeReader::read(root, files).or_else(|_| {
        remove_unreadable(root, files, errors);
        NodeReader::read(root, files)
    })?;
    let mut read_upstreams = Vec::new();
    for member in &upstreams {
        match read_upstream(member, max_name.or(settings.max_name), files) {
            Ok(upstream) => read_upstreams.push(upstream),
            Err(first) => {
                let all = [first].into_iter().chain(errors_of_each_key(&member.value, files));
                errors.extend(all.map(|error| error.under(&member.key).under("upstreams")));
            }
        }
    }
    add_fallback_labels(&mut read_upstreams);
    let writable: Vec<_> = read_upstreams.iter().flat_map(fixed_writable_paths).collect();
    for (name, sandbox) in read_upstreams.iter_mut().filter_map(|it| Some((&it.name, it.sandbox.as_mut()?))) {
        if matches!(sandbox, Switch::Set(true)) {
            *sandbox = Switch::Detailed(SandboxConfig::default());
        }
        if let Switch::Detailed(sandbox) = sandbox {
            sandbox.protected = protected_paths::of(&settings, &config_files, files);
            sandbox.writable_by_others =
                writable.iter().filter(|(owner, _)| owner != name).cloned().collect();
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
        rule.digest = digest(&node.to_value().to_string());
    }
    for (test, node) in settings.tests.iter_mut().zip(items(&["tests"])) {
        test.place = Some(node.first_place().clone());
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

/// The names of the upstreams that `root` has, and that could not be read into `settings`.
pub fn unread_upstreams(root: &ConfigNode, settings: &Settings) -> Vec<String> {
    let written = root.get("upstreams").map(ConfigNode::members).unwrap_or_default();
    written
        .iter()
        .map(|upstream| &upstream.key)
        .filter(|name| !settings.upstreams.contains_key(*name))
        .cloned()
        .collect()
}

/// Why `T` can't have this member with this value, if it can't.
fn error_of_member<T: DeserializeOwned>(
    member: &Member,
    content: Content,
    files: &Files,
) -> Option<ConfigError> {
    let value = ConfigNode { place: member.value.place.clone(), content };
    let alone = Content::Map(vec![Member { key: member.key.clone(), place: member.place.clone(), value }]);
    NodeReader::read::<T>(&ConfigNode { place: member.place.clone(), content: alone }, files).err()
}

fn remove_unreadable(root: &mut ConfigNode, files: &Files, errors: &mut Vec<ConfigError>) {
    let Some(members) = root.members_mut() else { return };
    members.retain_mut(|member| {
        let written = member.clone();
        let mut is_readable = |content| {
            error_of_member::<Settings>(&written, content, files).map(|error| errors.push(error)).is_none()
        };
        match &mut member.value.content {
            Content::List(items) if KEYS_WITH_ENTRIES.contains(&&*written.key) => {
                items.retain(|item| is_readable(Content::List(vec![item.clone()])));
            }
            Content::Map(entries) if written.key == "endpoints" => {
                entries.retain(|entry| is_readable(Content::Map(vec![entry.clone()])));
            }
            _ => {}
        }
        is_readable(member.value.content.clone())
    });
}

fn errors_of_each_key(upstream: &ConfigNode, files: &Files) -> Vec<ConfigError> {
    let error_of =
        |member: &Member| error_of_member::<UpstreamConfig>(member, member.value.content.clone(), files);
    let tools = upstream.get("tools").map(ConfigNode::members).unwrap_or_default();
    let of_tools = tools.iter().filter_map(|tool| {
        let alone = ConfigNode { place: tool.place.clone(), content: Content::Map(vec![tool.clone()]) };
        Some(Tools::read(&alone).err()?.under("tools"))
    });
    upstream.members().iter().filter_map(error_of).chain(of_tools).collect()
}

/// What an upstream's sandbox lets it write whoever calls, each after its name.
fn fixed_writable_paths(upstream: &UpstreamConfig) -> impl Iterator<Item = (String, PathBuf)> {
    let fixed = upstream.sandbox().into_iter().flat_map(|it| &it.write).filter(|it| it.used_variables() == 0);
    fixed.map(|path| (upstream.name.clone(), upstream.resolve(&path.fixed_texts().concat())))
}

fn add_fallback_labels(upstreams: &mut [UpstreamConfig]) {
    if upstreams.iter().all(|upstream| upstream.labels.is_empty()) {
        return;
    }
    for index in 0..upstreams.len() {
        let named = |name: &str| upstreams.iter().find(|upstream| upstream.name == name);
        let own = &upstreams[index];
        let with_labels = |first: String| {
            // A cycle is an error, which the checks report later.
            let chain = std::iter::successors(named(&first), |hop| named(hop.fallback.as_ref()?.parts().0));
            (first.clone(), chain.take(upstreams.len()).flat_map(|hop| hop.labels.clone()).collect())
        };
        let labels: IndexMap<String, Vec<String>> =
            own.fallback_names().into_iter().map(with_labels).collect();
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
    if let Some(confinement) = files.confinement() {
        upstream.confine(confinement.clone());
    }
    Ok(upstream)
}
