//! The checks of guards, labels and sandboxes.

use super::cursor::ConfigCursor;
use crate::config::{ConfigError, GuardConfig, Isolation, RuleConfig, Settings, UpstreamConfig};
use crate::expr::{Compile, Template};
use crate::util::suggest::did_you_mean;

const MAX_NAME_LEN: usize = 64;

/// A label or a kind goes into markers, metrics and Redis, so it is kept plain.
fn is_plain_name(name: &str) -> bool {
    (1..=MAX_NAME_LEN).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

pub fn check_guard(guard: &GuardConfig, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    at.require(
        !guard.detect.is_empty() || !guard.patterns.is_empty(),
        "say what to look for, as in `detect: [secrets, hidden_text]`, or give `patterns`",
    )?;
    for kind in guard.patterns.keys() {
        at.key("patterns").key(kind).require(
            is_plain_name(kind) && kind != "hidden_text",
            "a pattern's name has up to 64 letters, digits, `-` and `_`, and is not hidden_text",
        )?;
    }
    at.key("stages").require(
        guard.stages.as_ref().is_none_or(|stages| !stages.is_empty()),
        "name at least one of definition, call and result, or remove the key",
    )
}

pub fn check_upstream(upstream: &UpstreamConfig, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let check_labels = |labels: &[String], at: &ConfigCursor<'_>| {
        at.key("labels").require(
            labels.iter().all(|label| is_plain_name(label)),
            "a label has up to 64 letters, digits, `-` and `_`; write several as a list, such as [untrusted, outward]",
        )
    };
    check_labels(&upstream.labels, at)?;
    for (key, settings) in upstream.tools.entries() {
        check_labels(&settings.labels, &at.key("tools").key(key))?;
    }
    let at = at.key("sandbox");
    for path in upstream.sandbox().iter().flat_map(|sandbox| sandbox.paths()) {
        let start = match path {
            Template::Fixed(_) | Template::Text(_) => path.fixed_texts().concat(),
            _ => String::new(),
        };
        at.require(!start.trim().is_empty(), "expected paths, such as /srv/docs or /srv/{{ caller.slug }}")?;
        at.require(
            !start.contains('*'),
            "a path can't be a pattern; a folder includes all that is inside it",
        )?;
        at.require(
            path.used_variables() == 0 || upstream.isolation() != Isolation::Shared,
            "a path that depends on the caller needs a process for each; set `isolation: caller`",
        )?;
    }
    Ok(())
}

/// A misspelled label would leave a rule, a guard or a limit silently off.
pub fn unknown_label_warnings(settings: &Settings, top: &ConfigCursor<'_>) -> Vec<String> {
    let known = settings.all_labels();
    let mut conditions = Vec::new();
    for (index, rule) in settings.policy.iter().flatten().enumerate() {
        conditions.extend([rule.when.as_deref(), rule.when_args.as_deref()].map(|it| ("policy", index, it)));
    }
    conditions
        .extend(settings.guards.iter().enumerate().map(|(index, it)| ("guards", index, it.when.as_deref())));
    conditions.extend(
        settings.rate_limits.iter().enumerate().map(|(index, it)| ("rate_limits", index, it.when.as_deref())),
    );
    let mut warnings = Vec::new();
    for (key, index, condition) in conditions {
        for label in condition.into_iter().flat_map(|it| it.tested_labels()).filter(|it| !known.contains(it))
        {
            let hint = did_you_mean(label, known.iter().map(String::as_str));
            let message = format!("no upstream or tool has the label `{label}`{hint}");
            warnings.push(top.key(key).item(index).error(message).to_string());
        }
    }
    warnings
}

/// Warns where each replica would keep its own labels. A `cluster.secret` is the sign of replicas.
pub fn split_labels_warning(settings: &Settings, top: &ConfigCursor<'_>) -> Option<String> {
    if settings.policy.iter().flatten().any(RuleConfig::reads_seen)
        && !settings.cluster.secret.is_empty()
        && settings.cluster.redis.is_none()
    {
        let message = "with several replicas, each knows only the labels of its own calls, so a rule that reads `seen` \
                       can be got round; set `cluster.redis`";
        return Some(top.key("cluster").error(message).to_string());
    }
    None
}
