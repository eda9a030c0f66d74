//! Checks that run once the config is read, such as for settings that contradict each other or name what isn't there.

mod agents;
mod connections;
mod cursor;
mod guards;
mod sign_in;
mod upstream;

use super::node::ConfigNode;
use super::{
    AuditConfig, Auth, ClusterConfig, ConfigError, Globs, HttpUrl, IssuerConfig, Limits, RuleConfig,
    Selection, Selector, Settings, ShortOr,
};
use crate::expr::{APPROVER, CALLER};
use crate::util::suggest::did_you_mean;
pub use cursor::ConfigCursor;

/// What the checks found.
#[derive(Default)]
pub struct CheckReport {
    pub errors: Vec<ConfigError>,
    pub warnings: Vec<String>,
    /// The upstreams that selections name and the checked file lacks, each with its warning. A team may yet add them.
    pub unknown_upstreams: Vec<(String, String)>,
}

impl CheckReport {
    fn add(&mut self, checked: Result<(), ConfigError>) {
        self.errors.extend(checked.err());
    }

    fn note_unknown_upstreams(
        &mut self,
        selection: Option<&Selection>,
        at: &ConfigCursor<'_>,
        known: &[&str],
    ) {
        let Some(ShortOr::Full(Selector { upstreams: Some(globs), .. })) = selection else { return };
        for name in
            globs.written.iter().filter(|name| !Globs::is_pattern(name) && !known.contains(&name.as_str()))
        {
            let hint = did_you_mean(name, known.iter().copied());
            let warning = at.error(format!("no upstream is named `{name}`{hint}"));
            self.unknown_upstreams.push((name.clone(), warning.to_string()));
        }
    }
}

/// Checks the main file with its plain includes. `disabled` names the upstreams that are written but not in `settings`.
/// With `delegates`, teams may add to it.
pub fn of_main(settings: &Settings, root: &ConfigNode, disabled: &[String], delegates: bool) -> CheckReport {
    let top = ConfigCursor::root(root);
    let mut report = of_entries(settings, settings, root, disabled);
    if root.get("auth").is_some() {
        let checked = check_auth(settings.auth.as_ref(), &top.key("auth"), &mut report.warnings);
        report.add(checked);
    }
    let checked = sign_in::check(settings, &top, &mut report.warnings);
    report.add(checked);
    report.add(top.key("labels").require_positive("idle_timeout", Some(settings.labels.idle_timeout)));
    if !delegates {
        report.warnings.extend(guards::unknown_label_warnings(settings, &top));
    }
    report.warnings.extend(guards::split_labels_warning(settings, &top));
    report.add(top.key("approvals").require_positive("ttl", Some(settings.approvals.ttl)));
    report.add(check_notice_variables(&top.key("approvals").key("notify").key("body")));
    if let Some(audit) = &settings.audit {
        report.add(check_audit(audit, &top.key("audit")));
    }
    for origin in &settings.allowed_origins {
        report.add(check_allowed_origin(origin, &top.key("allowed_origins")));
    }
    if let Some(path) = &settings.rest.execute_path {
        report.add(check_execute_path(path, &top.key("rest").key("execute_path")));
    }
    report.add(
        top.key("max_name")
            .require((24..=128).contains(&settings.max_name()), "expected a number from 24 to 128"),
    );
    report.warnings.extend(missing_audience_warnings(settings, &top.key("auth").key("jwt")));
    report.add(agents::check_limits(settings.scripts.as_ref(), settings.large_results.as_ref(), &top));
    report.add(check_limits(&settings.limits, &top.key("limits")));
    report.add(check_cluster(&settings.cluster, &top.key("cluster")));
    report
}

/// Checks what an included file may also hold. `own` was read from `root`, and `main` gives the rest, such as `auth`.
pub fn of_entries(own: &Settings, main: &Settings, root: &ConfigNode, disabled: &[String]) -> CheckReport {
    let top = ConfigCursor::root(root);
    let mut report = CheckReport::default();
    let known: Vec<_> = own.upstreams.keys().chain(disabled).map(String::as_str).collect();
    for (name, upstream) in &own.upstreams {
        let at = top.key("upstreams").key(name);
        let checked = agents::check_declared_scripts(upstream, &at)
            .and_then(|()| {
                upstream::check(upstream, &at, &own.upstreams, main, disabled, &mut report.warnings)
            })
            .and_then(|()| guards::check_upstream(upstream, &at))
            .and_then(|()| connections::check(upstream, &at, main));
        report.add(checked);
    }
    for (index, rule) in own.policy.iter().flatten().enumerate() {
        let at = top.key("policy").item(index);
        report.add(check_rule(rule, &at));
        for selection in rule.selections() {
            report.note_unknown_upstreams(selection.as_ref(), &at, &known);
        }
    }
    for (name, endpoint) in &own.endpoints {
        let at = top.key("endpoints").key(name);
        report.add(agents::check_limits(endpoint.scripts.as_ref(), endpoint.large_results.as_ref(), &at));
        let is_url_safe = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        report.add(at.require(
            is_url_safe && !name.is_empty(),
            "an endpoint's name may hold only letters, digits, `-` and `_`",
        ));
        report.note_unknown_upstreams(endpoint.include.as_ref(), &at, &known);
    }
    for (index, limit) in own.rate_limits.iter().enumerate() {
        let at = top.key("rate_limits").item(index);
        report.add(at.require_positive("window", limit.window));
        report.add(check_select_or_tools(limit.select.as_ref(), limit.tools.as_ref(), &at));
        report.note_unknown_upstreams(limit.select.as_ref(), &at, &known);
    }
    for (index, hook) in own.hooks.iter().enumerate() {
        let at = top.key("hooks").item(index);
        report.add(at.require_positive("timeout", hook.timeout));
        report.add(check_select_or_tools(hook.select.as_ref(), hook.tools.as_ref(), &at));
        report.note_unknown_upstreams(hook.select.as_ref(), &at, &known);
    }
    for (index, guard) in own.guards.iter().enumerate() {
        let at = top.key("guards").item(index);
        report.add(guards::check_guard(guard, &at));
        report.add(check_select_or_tools(guard.select.as_ref(), None, &at));
        report.note_unknown_upstreams(guard.select.as_ref(), &at, &known);
    }
    report
}

fn check_auth(
    auth: Option<&ShortOr<String, Auth>>,
    at: &ConfigCursor<'_>,
    warnings: &mut Vec<String>,
) -> Result<(), ConfigError> {
    let auth = match auth {
        Some(ShortOr::Short(word)) if word == "none" => return Ok(()),
        Some(ShortOr::Full(auth))
            if auth.has_authorization_server() || !auth.api_keys.is_empty() || auth.issued_keys.is_some() =>
        {
            auth
        }
        _ => return Err(at.error(
            "expected `login`, `issued_keys`, `introspection`, `jwt` or `api_keys` under it, or `auth: none`",
        )),
    };
    for (index, issuer) in auth.jwt.iter().enumerate() {
        let at = at.key("jwt").item(index);
        let key_sources = [issuer.jwks_url.is_some(), issuer.jwks_file.is_some(), issuer.secret.is_some()];
        at.require(
            key_sources.iter().filter(|given| **given).count() <= 1,
            "keep one of jwks_url, jwks_file and secret",
        )?;
        at.key("issuer").require(
            key_sources.contains(&true) || issuer.issuer.parse::<HttpUrl>().is_ok(),
            "keys can be discovered only from a URL; add jwks_url, jwks_file or secret",
        )?;
        at.key("issuer")
            .require(issuer.issuer != "api-key", "`api-key` is the issuer of API keys; use another")?;
        let has_audience = !issuer.audience.is_empty() && !issuer.audience.contains(&String::new());
        at.key("audience").require(has_audience, "name the audience that tokens must be for")?;
        at.require_long_secrets(issuer.secret.as_slice())?;
        let fetched_from =
            if key_sources.contains(&true) { issuer.jwks_url.clone() } else { issuer.issuer.parse().ok() };
        if fetched_from.is_some_and(|url| url.0.scheme() == "http" && !url.is_loopback()) {
            warnings.push(
                at.error("keys fetched over plain http can be replaced on the way; use https").to_string(),
            );
        }
        sign_in::check_claims(&issuer.claims, &at)?;
    }
    for (index, key) in auth.api_keys.iter().enumerate() {
        let at = at.key("api_keys").item(index);
        at.require(key.key.is_some() != key.sha256.is_some(), "give either `key` or `sha256`")?;
        at.key("key").require(
            key.key.as_ref().is_none_or(|key| !key.expose().trim().is_empty()),
            "the key is empty",
        )?;
        let is_digest = |hex: &String| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        at.key("sha256").require(key.sha256.as_ref().is_none_or(is_digest), "expected 64 hex digits")?;
        at.key("sub").require(!key.sub.is_empty(), "name who the key signs in")?;
    }
    Ok(())
}

/// A client asks for a token whose audience is the URL that it connects to (RFC 8707). Where `audience` holds the URL of
/// `/mcp`, the provider follows that, and so each named endpoint needs its own URL there.
fn missing_audience_warnings(settings: &Settings, at: &ConfigCursor<'_>) -> Vec<String> {
    let issuers = settings.auth_config().map_or(&[][..], |auth| &auth.jwt);
    // Tokens that are checked with a shared secret are made by hand, for whatever audience is configured.
    let of_providers = issuers
        .iter()
        .enumerate()
        .filter(|(_, issuer)| issuer.secret.is_none() || settings.public_url.is_some());
    let warning = |(index, issuer): (usize, &IssuerConfig)| {
        let main =
            issuer.audience.iter().find(|url| url.parse::<HttpUrl>().is_ok() && url.ends_with("/mcp"))?;
        let urls = settings.endpoints.keys().map(|name| format!("{main}/{name}"));
        let missing: Vec<_> = urls.filter(|url| !issuer.audience.contains(url)).collect();
        let message = format!(
            "a client that signs in at a named endpoint gets a token for that URL; add {}",
            missing.join(", ")
        );
        (!missing.is_empty()).then(|| at.item(index).key("audience").error(message).to_string())
    };
    of_providers.filter_map(warning).collect()
}

fn check_rule(rule: &RuleConfig, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let effects = rule.selections();
    at.require(
        effects.iter().filter(|effect| effect.is_some()).count() == 1,
        "a rule has one of allow, deny, confirm and approve",
    )?;
    at.key("by").require(rule.by.is_none() || rule.approve.is_some(), "only an approve rule has `by`")?;
    at.key("by").require(
        rule.by.as_ref().is_none_or(|by| by.variables() & APPROVER != 0 || by.variables() & CALLER == 0),
        "it says who may decide, so it must read `approver`; `caller` is who asks",
    )?;
    at.key("scopes")
        .require(rule.scopes.is_empty() || rule.allow.is_some(), "only an allow rule has scopes")?;
    let is_scope = |scope: &String| {
        !scope.is_empty() && scope.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
    };
    at.key("scopes")
        .require(rule.scopes.iter().all(is_scope), "a scope has no spaces or quotes; write a list")?;
    for selection in effects.into_iter().flatten() {
        check_selects_something(selection, at)?;
        let ShortOr::Full(selector) = selection else { continue };
        let tools_only = selector.prompts.is_none() && selector.resources.is_none();
        at.require(rule.confirm.is_none() || tools_only, "only calls to tools can be confirmed")?;
        at.require(rule.approve.is_none() || tools_only, "only calls to tools can be approved")?;
    }
    Ok(())
}

/// A member whose template names something that is missing is left out of the notice, which would hide a typo.
fn check_notice_variables(at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    const KNOWN: [&str; 7] = ["id", "url", "tool", "upstream", "caller", "call_id", "expires"];
    let text = at.node.to_value().to_string();
    let expressions = text.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0));
    let mut names = expressions
        .flat_map(|expression| expression.split(|it: char| !it.is_alphanumeric() && !matches!(it, '_' | '.')))
        .filter_map(|path| path.strip_prefix("approval.")?.split('.').next());
    match names.find(|name| !KNOWN.contains(name)) {
        Some(name) => Err(at.error(format!("`approval` has no `{name}`, only {}", KNOWN.join(", ")))),
        None => Ok(()),
    }
}

fn check_audit(audit: &AuditConfig, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    at.require(
        audit.path.is_some() || audit.keep.is_some(),
        "say where lines go: `path` for a file, `keep` for the store, or both",
    )?;
    at.require_positive("keep", audit.keep)?;
    at.key("mask").require(
        audit.mask.iter().all(|path| !path.starts_with(['/', '$']) && !path.split('.').any(str::is_empty)),
        "expected argument names with dots between them, such as card.number",
    )
}

fn check_select_or_tools(
    select: Option<&Selection>,
    tools: Option<&Globs>,
    at: &ConfigCursor<'_>,
) -> Result<(), ConfigError> {
    let Some(selection) = select else { return Ok(()) };
    let at = at.key("select");
    at.require(
        tools.is_none(),
        "it takes the place of `tools`; move those globs into it, as `{tools: ...}`",
    )?;
    check_selects_something(selection, &at)
}

fn check_selects_something(selection: &Selection, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let ShortOr::Full(selector) = selection else { return Ok(()) };
    let selects = [&selector.upstreams, &selector.tools, &selector.prompts, &selector.resources]
        .iter()
        .any(|globs| globs.is_some());
    at.require(selects, "select something by upstreams, tools, prompts or resources")
}

fn check_allowed_origin(origin: &str, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let is_origin =
        origin.split_once("://").is_some_and(|(_, host)| !host.trim_end_matches('/').contains(['/', '*']));
    at.require(
        is_origin || origin == "*",
        "expected origins with no path, such as https://app.example.com, or `*`",
    )
}

fn check_execute_path(path: &str, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let first_segment: String = path.split_inclusive('/').take(2).collect();
    let is_taken =
        ["/mcp", "/sse", "/messages", "/.well-known"].contains(&first_segment.trim_end_matches('/'));
    at.require(
        path.starts_with('/') && !path.contains(['?', '#', ' ']) && !is_taken,
        "expected a path that starts with `/`, and is not under /mcp, /sse, /messages or /.well-known",
    )
}

fn check_limits(limits: &Limits, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    at.key("max_depth").require(limits.max_depth.get() <= 512, "expected at most 512")?;
    let durations = [
        ("max_ask", limits.max_ask),
        ("job_ttl", limits.job_ttl),
        ("header_timeout", limits.header_timeout),
        ("body_timeout", limits.body_timeout),
        ("write_timeout", limits.write_timeout),
    ];
    durations.into_iter().try_for_each(|(key, duration)| at.require_positive(key, Some(duration)))
}

fn check_cluster(cluster: &ClusterConfig, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    at.require_long_secrets(&cluster.secret)?;
    let Some(redis) = cluster.redis() else { return Ok(()) };
    let at = at.key("redis");
    at.require(
        !cluster.secret.is_empty(),
        "replicas that share Redis need the same `cluster.secret`; set it",
    )?;
    let has_sentinels = !redis.sentinels.is_empty();
    at.require(redis.url.is_some() != has_sentinels, "give either `url`, or `sentinels` and `master`")?;
    at.require(
        redis.master.is_some() == has_sentinels,
        "`sentinels` and `master`, the name that they know it by, go together",
    )
}
