//! Warns of settings that name nothing in a listing. Such a typo would otherwise leave a guard silently off.

use indexmap::IndexSet;

use super::{Listing, names};
use crate::config::{Globs, NameOrGlob, Selection, Settings, ShortOr, ToolSettings, UpstreamConfig};
use crate::util::suggest::did_you_mean;
use crate::wire::json::Json;
use crate::wire::revision::ListKind;

/// Warns of mistakes in an upstream's `tools`: keys that match no tool, and arguments that none of their tools has.
pub fn in_tool_settings(upstream: &UpstreamConfig, listing: &Listing) -> Vec<String> {
    let definitions = listing.of(ListKind::Tools).iter().map(|listed| &listed.definition);
    let tools: Vec<(String, &Json)> =
        definitions.filter_map(|definition| Some((definition.string("name")?, definition))).collect();
    let mut warnings = Vec::new();
    for (key, settings) in upstream.tools.entries() {
        let Ok(selector) = NameOrGlob::new(key) else { continue };
        let matched: Vec<&Json> = tools
            .iter()
            .filter(|(name, _)| selector.matches(name))
            .map(|(_, definition)| *definition)
            .collect();
        // A glob is no typo if the upstream lists no tools at all. A script is a tool by being set here.
        if matched.is_empty() && !(selector.is_glob() && tools.is_empty()) && settings.script.is_none() {
            let hint = did_you_mean(key, tools.iter().map(|(name, _)| name.as_str()));
            warnings.push(format!("`tools` has settings for `{key}`, but it lists no such tool{hint}"));
        }
        warnings.extend(misspelled_arguments(key, &settings, &matched));
    }
    warnings
}

/// Warns of the argument paths in `settings` that are close to, but not the same as, one that `tools` take.
fn misspelled_arguments(key: &str, settings: &ToolSettings, tools: &[&Json]) -> Vec<String> {
    let mut paths: Vec<(&str, &String)> = Vec::new();
    paths.extend(settings.inject.keys().map(|path| ("inject", path)));
    paths.extend(settings.defaults.keys().map(|path| ("defaults", path)));
    paths.extend(settings.params.keys().map(|path| ("params", path)));
    if paths.is_empty() {
        return Vec::new();
    }
    let known_paths: Vec<String> = tools.iter().flat_map(|definition| argument_paths(definition)).collect();
    let mut warnings = Vec::new();
    for (setting, path) in paths {
        // Only two levels are known, so any path below a known second level is taken to be right.
        let is_known = known_paths
            .iter()
            .any(|known| known == path || known.contains('.') && path.starts_with(&format!("{known}.")));
        let hint = did_you_mean(path, known_paths.iter().map(String::as_str));
        // A path that resembles no known one may be an argument that the upstream takes and doesn't list.
        if !is_known && !hint.is_empty() {
            warnings.push(format!("`{setting}` of `{key}` names `{path}`, which is no argument there{hint}"));
        }
    }
    warnings
}

/// The dotted paths of a tool's arguments, two levels deep.
fn argument_paths(definition: &Json) -> Vec<String> {
    let properties_of =
        |schema: &Json| schema.get("properties").and_then(|map| map.object()).unwrap_or_default();
    let Some(input_schema) = definition.get("inputSchema") else { return Vec::new() };
    let mut paths = Vec::new();
    for (name, schema) in properties_of(&input_schema).iter() {
        paths.extend(properties_of(schema).iter().map(|(field, _)| format!("{name}.{field}")));
        paths.push(name.into_owned());
    }
    paths
}

/// How each name that a rule may use for one of this upstream's entries starts.
pub fn name_starts(upstream: &UpstreamConfig, kind: ListKind) -> impl Iterator<Item = String> {
    let as_written = names::prefixed(upstream.prefix(), "");
    names::common_starts(kind, upstream.prefix(), upstream.max_name()).into_iter().chain([as_written])
}

/// Warns of the globs of tools or of prompts, and the names under `uses`, that match none of `names`, which must be every name of every entry of
/// that kind, apart from those that start with one of `unknown_starts`. An exception with a wildcard gets no warning,
/// since it may well be meant for entries yet to come.
pub fn in_selections(
    settings: &Settings,
    kind: ListKind,
    names: &[&str],
    unknown_starts: &[String],
) -> Vec<String> {
    let may_match_unknown = |glob: &str| {
        let fixed_start = Globs::fixed_start(glob);
        unknown_starts.iter().any(|start| fixed_start.starts_with(start) || start.starts_with(fixed_start))
    };
    // Each setting's key, its selection, and the `tools` that a rate limit or a hook may have in place of one.
    let mut selections: Vec<(&str, &Option<Selection>, Option<&Globs>)> = Vec::new();
    for rule in settings.policy.iter().flatten() {
        selections.extend(rule.selections().map(|selection| ("policy", selection, None)));
    }
    selections.extend(settings.endpoints.values().map(|endpoint| ("endpoints", &endpoint.include, None)));
    selections.extend(
        settings.rate_limits.iter().map(|limit| ("rate_limits", &limit.select, limit.tools.as_ref())),
    );
    selections.extend(settings.hooks.iter().map(|hook| ("hooks", &hook.select, hook.tools.as_ref())));
    selections.extend(settings.guards.iter().map(|guard| ("guards", &guard.select, None)));

    let mut warnings = IndexSet::new();
    if kind == ListKind::Tools {
        let may_exist =
            |name: &str| names.contains(&name) || unknown_starts.iter().any(|start| name.starts_with(start));
        warnings.extend(unknown_uses(settings, may_exist));
    }
    for (key, selection, tools) in selections {
        let (noun, globs) = match (kind, selection) {
            (ListKind::Tools, None) => ("tool", tools),
            (ListKind::Tools, Some(ShortOr::Short(tools))) => ("tool", Some(tools)),
            (ListKind::Tools, Some(ShortOr::Full(selector))) => ("tool", selector.tools.as_ref()),
            (ListKind::Prompts, Some(ShortOr::Full(selector))) => ("prompt", selector.prompts.as_ref()),
            _ => continue,
        };
        for written in globs.iter().flat_map(|globs| &globs.written) {
            let exception = written.strip_prefix('!');
            let Ok(selector) = NameOrGlob::new(exception.unwrap_or(written)) else { continue };
            let is_expected_to_match =
                !selector.is_glob() || exception.is_none() && (kind == ListKind::Tools || !names.is_empty());
            if is_expected_to_match
                && !may_match_unknown(exception.unwrap_or(written))
                && !names.iter().any(|name| selector.matches(name))
            {
                let hint = if written.contains("://") {
                    "; for a URI, write `{resources: ...}`".into()
                } else if settings.upstreams.contains_key(written) {
                    format!("; for all of that upstream, write `{{upstreams: {written}}}`")
                } else {
                    did_you_mean(selector.as_str().trim_matches('*'), names.iter().copied())
                };
                warnings.insert(format!("{key}: `{written}` matches no exposed {noun}{hint}"));
            }
        }
    }
    warnings.into_iter().collect()
}

/// A warning for each name under `uses` that `may_exist` rules out.
fn unknown_uses(config: &Settings, may_exist: impl Fn(&str) -> bool) -> Vec<String> {
    let mut warnings = Vec::new();
    for upstream in config.script_upstreams() {
        for script in upstream.tools.names() {
            let settings = upstream.tools.for_tool(script);
            warnings.extend(settings.uses.iter().filter(|name| !may_exist(name)).map(|name| {
                format!(
                    "the script `{script}` of upstream `{}` uses `{name}`, which no upstream lists",
                    upstream.name
                )
            }));
        }
    }
    warnings
}
