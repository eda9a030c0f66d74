//! What one version of a delegated file or Service adds to the config.

use std::sync::Arc;

use super::restrictions;
use crate::config::checks::{self, ConfigCursor};
use crate::config::files::digest;
use crate::config::node::ConfigNode;
use crate::config::read_settings::{read_settings, unread_upstreams};
use crate::config::tree_loader::TreeLoader;
use crate::config::{ConfigError, FileLine, Globs, Selection, Selector, Settings, ShortOr, secrets};

const MAX_SECRET_LINES: usize = 200;
const MAX_SECRET_BYTES: usize = 64 << 10;
/// A shorter secret that a team has written itself is not masked.
const MIN_WRITTEN_SECRET_LEN: usize = 20;

pub struct Additions {
    /// Only its upstreams, endpoints, rules, rate limits and tests count.
    pub own: Settings,
    /// Where it starts, for errors that have no better place.
    pub place: FileLine,
    pub warnings: Vec<String>,
    pub secrets: Vec<String>,
}

impl Additions {
    /// Reads a tree that `loader` has made. `main` are the main file's settings.
    pub fn read(
        mut root: ConfigNode,
        loader: TreeLoader<'_>,
        main: &Settings,
    ) -> Result<Additions, ConfigError> {
        let TreeLoader { files, mut errors, mut warnings, mut disabled, substitutions } = loader;
        errors.extend(restrictions::remove_forbidden_keys(&mut root));
        let secrets = secrets_to_mask(&root, &substitutions).unwrap_or_else(|error| {
            errors.push(error);
            Vec::new()
        });
        let mut own = read_settings(&mut root, main.max_name, files, &mut errors)?;
        disabled.extend(unread_upstreams(&root, &own));
        errors.extend(restrictions::check(&own, &disabled, &ConfigCursor::root(&root), main));
        let mut report = checks::of_entries(&own, main, &root, &disabled);
        // An upstream that has lost a forbidden key would also be reported as incomplete.
        let faulty: Vec<_> = errors.iter().filter_map(ConfigError::upstream).collect();
        report.errors.retain(|error| error.upstream().is_none_or(|name| !faulty.contains(&name)));
        ConfigError::none_of(errors.into_iter().chain(report.errors))?;

        warnings.extend(report.warnings);
        let of_others =
            |(_, warning)| format!("{warning}; a delegated file's rules reach only its own upstreams");
        warnings.extend(report.unknown_upstreams.into_iter().map(of_others));
        warnings.extend(rules_for_other_tools(&own));
        if root.is_blank() {
            let message = "the file is empty, so a running gateway keeps what it had; write `upstreams: {}` to serve nothing";
            warnings.push(root.place.error(message).to_string());
        }
        narrow(&mut own, &root.place).map_err(|why| root.place.error(why))?;
        Ok(Additions { own, place: root.place, warnings, secrets })
    }

    pub fn add_to(&self, settings: &mut Settings) {
        let own = &self.own;
        settings.upstreams.extend(own.upstreams.clone());
        settings.endpoints.extend(own.endpoints.clone());
        settings.rate_limits.extend_from_slice(&own.rate_limits);
        settings.tests.extend_from_slice(&own.tests);
        if let Some(rules) = &own.policy {
            settings.add_rules(rules, own.upstreams.keys().cloned());
        }
    }
}

/// Secrets are masked in everyone's logs, so a team can't add many, nor text that is likely to turn up there otherwise.
fn secrets_to_mask(
    root: &ConfigNode,
    substitutions: &[secrets::Substitution],
) -> Result<Vec<String>, ConfigError> {
    let mut found = secrets::find(root, substitutions);
    let lines: usize = found.iter().map(|secret| secret.lines().count()).sum();
    if lines > MAX_SECRET_LINES || found.iter().map(String::len).sum::<usize>() > MAX_SECRET_BYTES {
        let most = format!("{MAX_SECRET_LINES} lines and {} KiB", MAX_SECRET_BYTES >> 10);
        return Err(root
            .first_place()
            .error(format!("a delegated file's secrets may be at most {most} in all")));
    }
    // Only the platform team sets variables.
    let of_variables =
        substitutions.iter().filter(|it| std::env::var(&it.name).is_ok_and(|set| set == it.value));
    let set_values: Vec<_> = of_variables.map(|it| &it.value).filter(|value| !value.is_empty()).collect();
    let is_set =
        |secret: &String| set_values.iter().any(|value| value.contains(secret) || secret.contains(*value));
    found.retain(|secret| secret.len() >= MIN_WRITTEN_SECRET_LEN || is_set(secret));
    Ok(found)
}

/// Warns of the tool names in rules that can't be the file's own, as when the prefix is forgotten.
fn rules_for_other_tools(own: &Settings) -> Vec<String> {
    let may_be_own = |glob: &str| {
        let start = Globs::fixed_start(glob.trim_start_matches(['!', '_']));
        let mut prefixes = own.upstreams.values().map(|upstream| format!("{}__", upstream.prefix()));
        prefixes
            .any(|prefix| start.starts_with(&prefix) || Globs::is_pattern(glob) && prefix.starts_with(start))
    };
    let mut warnings = Vec::new();
    for rule in own.policy.iter().flatten() {
        let tools = rule.selections().into_iter().flatten().filter_map(|selection| match selection {
            ShortOr::Short(tools) => Some(tools),
            ShortOr::Full(selector) => selector.tools.as_ref(),
        });
        for glob in tools.flat_map(|tools| &tools.written).filter(|glob| !may_be_own(glob)) {
            let message =
                format!("`{glob}` can match no tool of this file, whose names start with a prefix and `__`");
            warnings.push(ConfigError::new(message).near(rule.place.as_ref()).under("policy").to_string());
        }
    }
    warnings
}

/// Makes every selection of `own` select only among its own upstreams.
fn narrow(own: &mut Settings, place: &FileLine) -> Result<(), String> {
    let names: Vec<String> = own.upstreams.keys().cloned().collect();
    let narrowed = |selection: Option<Selection>| {
        let mut selector = match selection {
            Some(ShortOr::Full(selector)) => selector,
            Some(ShortOr::Short(tools)) => Selector { tools: Some(tools), ..Selector::default() },
            None => Selector::default(),
        };
        let is_selected =
            |name: &&String| selector.upstreams.as_ref().is_none_or(|globs| globs.matches(name));
        selector.upstreams = Some(Globs::new(names.iter().filter(is_selected).cloned().collect())?);
        Ok::<_, String>(Some(ShortOr::Full(selector)))
    };
    for rule in own.policy.iter_mut().flatten() {
        for selection in [&mut rule.allow, &mut rule.deny, &mut rule.confirm, &mut rule.approve] {
            if selection.is_some() {
                *selection = narrowed(selection.take())?;
            }
        }
    }
    for endpoint in own.endpoints.values_mut().map(Arc::make_mut) {
        endpoint.include = narrowed(endpoint.include.take())?;
    }
    for limit in &mut own.rate_limits {
        let tools = limit.tools.take().map_or_else(|| Globs::new(vec!["*".into()]), Ok)?;
        limit.select = narrowed(limit.select.take().or(Some(ShortOr::Short(tools))))?;
        // Two teams may write the same limit, and must not share its buckets. Replicas may differ in the folder.
        limit.digest = digest(&(limit.digest, place.file.file_name()));
    }
    Ok(())
}
