//! The checks of `scripts`, `large_results` and declared scripts.

use super::cursor::ConfigCursor;
use crate::config::{ConfigError, Globs, LargeResults, ScriptLimits, Switch, UpstreamConfig, UpstreamKind};
use crate::js;

/// All that an upstream with `type: script` may set.
const SCRIPT_UPSTREAM_KEYS: [&str; 7] = ["type", "tools", "prefix", "expose", "enabled", "timeout", "labels"];

/// `at` is the top level, or an endpoint.
pub fn check_limits(
    scripts: Option<&Switch<ScriptLimits>>,
    large_results: Option<&Switch<LargeResults>>,
    at: &ConfigCursor<'_>,
) -> Result<(), ConfigError> {
    if let Some(limits) = scripts.and_then(Switch::details) {
        let at = at.key("scripts");
        at.require_positive("timeout", Some(limits.timeout))?;
        at.require_positive("cpu", Some(limits.cpu))?;
        at.key("memory").require((1 << 20..=2 << 30).contains(&limits.memory.0), "expected 1MiB to 2GiB")?;
        at.key("max_output").require(limits.max_output.0 >= 256, "expected at least 256 bytes")?;
        at.key("max_calls").require(limits.max_calls.get() <= 100_000, "expected at most 100000")?;
    }
    if let Some(settings) = large_results.and_then(Switch::details) {
        let at = at.key("large_results");
        at.require_positive("ttl", Some(settings.ttl))?;
        at.key("over").require(settings.over.0 >= 1 << 10, "expected at least 1KiB")?;
    }
    Ok(())
}

pub fn check_declared_scripts(upstream: &UpstreamConfig, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let is_of_scripts = upstream.kind() == UpstreamKind::Script;
    for (key, _) in upstream.tools.entries().filter(|_| !is_of_scripts) {
        let at = at.key("tools").key(key);
        for key in ["script", "file", "uses"] {
            at.key(key)
                .require(at.node.get(key).is_none(), "this key needs `type: script` on the upstream")?;
        }
    }
    if !is_of_scripts {
        return Ok(());
    }
    for member in at.node.members() {
        let advice = "this key is not for an upstream of scripts; set it on the upstreams that they use";
        at.key(&member.key).require(SCRIPT_UPSTREAM_KEYS.contains(&&*member.key), advice)?;
    }
    for name in upstream.tools.names() {
        let (tool, at) = (upstream.tools.for_tool(name), at.key("tools").key(name));
        let code =
            tool.script.as_ref().ok_or_else(|| at.error("give it a `script`, or a `file` that holds one"))?;
        let key = if tool.file.is_some() { "file" } else { "script" };
        let has_code = code.lines().map(str::trim).any(|line| !line.is_empty() && !line.starts_with("//"));
        at.key(key).require(
            has_code,
            "this has no code. In YAML, write `script: |`, since `>` joins a comment to the lines after it",
        )?;
        let is_file_name = code.trim().ends_with(".js") && !code.trim().contains(char::is_whitespace);
        at.key(key).require(!is_file_name, "this looks like a file's name, which goes under `file`")?;
        if let Some(error) = js::syntax_error(code) {
            return Err(at.key(key).error(format!("this is not valid JavaScript: {error}")));
        }
        at.key("uses").require(
            !tool.uses.iter().any(|name| Globs::is_pattern(name)),
            "name each tool in full, as in shop__refund; a glob could take in a tool that nobody has reviewed",
        )?;
        for (key, is_given) in [
            ("cache", tool.cache.is_some()),
            ("fallback", tool.fallback.is_some()),
            ("idempotent", tool.idempotent.is_some()),
        ] {
            at.key(key).require(
                !is_given,
                "a script is never replayed or run again; set this on the tools that it uses",
            )?;
        }
    }
    Ok(())
}
