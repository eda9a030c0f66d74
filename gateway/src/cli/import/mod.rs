//! `trunkline import`: a config made from a client's MCP settings, with no secret in it.

mod from_toml;
mod registry;
mod secrets;
mod variables;

use std::path::Path;

use serde_json::json;

use crate::config::error::ConfigError;
use crate::config::files::Files;
use crate::config::node::{self, ConfigNode, Content, Member};
use crate::config::{client_settings, known_keys};
use variables::SecretReplacer;

/// Where each client keeps its servers.
const SERVER_KEYS: [&str; 4] = ["mcpServers", "servers", "mcp_servers", "context_servers"];

pub struct Imported {
    pub yaml: String,
    /// What was left out, and which variables to set.
    pub notes: Vec<String>,
}

pub fn convert(file: &Path) -> Result<Imported, ConfigError> {
    let text = Files::default().text(file).map_err(ConfigError::new)?;
    let is_toml = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let mut root =
        if is_toml { from_toml::parse(&text, file)? } else { node::parse(&text, file, node::MAX_NODES)? };
    let mut notes = Vec::new();
    let servers = match registry::servers(&root, &mut notes)? {
        Some(server) => server,
        None => take_servers(&mut root)?,
    };
    // OpenCode's filters match a server's name and a tool's as one text, which `expose` can't do.
    for Member { key, place, .. } in
        root.members().iter().filter(|member| matches!(&*member.key, "tools" | "permission"))
    {
        notes.push(format!(
            "{place}: left out the key `{key}`; to switch a tool off, use `expose` or a `deny` rule"
        ));
    }
    let place = servers.place.clone();
    let mut servers = client_settings::translate(servers, &root, &known_keys(), &mut notes)?;
    servers.retain(|server| {
        let Some(reason) = reason_to_skip(server) else { return true };
        notes.push(format!("{}: {}: left out, because {reason}", server.place, server.key));
        false
    });
    if servers.is_empty() {
        return Err(place.error("there is no server here with a `command` or an HTTP `url` to import"));
    }

    let mut upstreams = ConfigNode { place, content: Content::Map(servers) };
    notes.extend(SecretReplacer::replace_secrets(&mut upstreams));
    // A folded line would be harder to edit.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: false };
    let yaml = serde_saphyr::to_string_with_options(&json!({"upstreams": upstreams.to_value()}), options)
        .map_err(|error| ConfigError::new(format!("can't write the config as YAML: {error}")))?;
    Ok(Imported { yaml, notes })
}

fn take_servers(root: &mut ConfigNode) -> Result<ConfigNode, ConfigError> {
    let at_top = SERVER_KEYS.into_iter().find_map(|key| root.remove(key));
    if let Some(servers) = at_top {
        return Ok(servers);
    }
    // VS Code's `settings.json` holds them in `mcp.servers`, and OpenCode's file there or in `mcp` itself.
    let in_mcp = root.get_mut("mcp").and_then(|mcp| mcp.remove("servers"));
    let mut servers = in_mcp.or_else(|| root.remove("mcp")).ok_or_else(|| {
        root.place.error(format!(
            "found no MCP servers; expected one of the keys {}, mcp, remotes or packages",
            SERVER_KEYS.join(", ")
        ))
    })?;
    client_settings::translate_opencode_references(&mut servers)?;
    Ok(servers)
}

fn reason_to_skip(server: &Member) -> Option<&'static str> {
    let url = server.value.get("url").and_then(ConfigNode::text).unwrap_or_default();
    if ["unix:", "pipe:", "ws:", "wss:"].iter().any(|scheme| url.starts_with(scheme)) {
        return Some("its `url` is not an HTTP address");
    }
    let can_be_reached = ["command", "url", "openapi"].iter().any(|key| server.value.get(key).is_some());
    (!can_be_reached).then_some("it has no `command` or `url`")
}
