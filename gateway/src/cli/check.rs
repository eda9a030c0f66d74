//! `check`: validates the config. With `--connect` it also tries each target, and says how to fix those that fail.

use std::sync::Arc;

use futures_util::future::join_all;
use serde::Serialize;
use serde_json::json;

use super::arguments::{Arguments, CheckArgs};
use super::caller::CommandCaller;
use super::direct_upstreams::{self, DirectUpstreams};
use super::error::{CliError, CommandResult};
use super::output;
use super::{check_config, check_connections, check_policy};
use crate::call::{Failure, Fault};
use crate::catalog::{UpstreamCatalog, lints, remarks};
use crate::config::UpstreamKind;
use crate::discovery::DiscoveryReport;
use crate::routing::{Route, Target};
use crate::store::{self, StoreLocation};
use crate::telemetry::secrets;
use crate::wire::revision::ListKind;

/// What `--connect` found at one target.
#[derive(Serialize)]
struct TargetReport {
    upstream: String,
    target: String,
    ok: bool,
    detail: String,
    warnings: Vec<String>,
    /// What is no fault here, but may be one in some client or use.
    notes: Vec<String>,
    /// The target's entries, if they are all known and none is withheld.
    #[serde(skip)]
    catalog: Option<UpstreamCatalog>,
}

impl TargetReport {
    /// A report on something other than an upstream, which `key` names.
    fn plain(key: &str, target: String, examined: Result<String, String>) -> TargetReport {
        TargetReport {
            upstream: key.into(),
            target,
            ok: examined.is_ok(),
            detail: secrets::mask(&examined.unwrap_or_else(|why| why)).into_owned(),
            warnings: Vec::new(),
            notes: Vec::new(),
            catalog: None,
        }
    }
}

pub async fn run(arguments: &Arguments, options: &CheckArgs) -> CommandResult {
    let connect = options.connect;
    let (upstreams, found) = check_config::validate(arguments, options).await.inspect_err(|error| {
        if arguments.json {
            let errors: Vec<_> = error
                .clone()
                .into_all()
                .iter()
                .map(|it| secrets::mask(&it.to_string()).into_owned())
                .collect();
            output::print(&json!({"ok": false, "error": errors.first(), "errors": errors}).to_string());
        }
    })?;
    let mut warnings = check_config::warnings(&upstreams);
    let count = upstreams.runtime.config.upstreams.len();
    let has_tests = !upstreams.runtime.config.tests.is_empty();
    let caller = if connect && options.caller.is_given() {
        Some(CommandCaller::new(&options.caller, &upstreams.runtime.config).await?)
    } else {
        None
    };
    let mut reports = if connect {
        if caller.is_some() && upstreams.runtime.config.connects_users() {
            upstreams.open_connections()?;
        } else {
            check_connections::open_saved_connections(&upstreams)?;
        }
        let routes = upstreams.runtime.routes.iter();
        let targets = routes.flat_map(|route| route.targets.iter().map(move |target| (route, target)));
        join_all(targets.map(|(route, target)| examine(&upstreams, route, target, caller.as_ref()))).await
    } else {
        Vec::new()
    };
    if connect {
        let is_listed =
            |name: &str| reports.iter().any(|report| report.upstream == name && report.catalog.is_some());
        let unlisted =
            upstreams.runtime.config.upstreams.values().filter(|upstream| !is_listed(&upstream.name));
        for kind in [ListKind::Tools, ListKind::Prompts] {
            let catalogs = reports.iter().filter_map(|report| report.catalog.as_ref());
            let names: Vec<_> = catalogs
                .flat_map(|catalog| catalog.of(kind))
                .flat_map(|entry| entry.subject.all_names())
                .collect();
            let unknown: Vec<_> =
                unlisted.clone().flat_map(|upstream| lints::name_starts(upstream, kind)).collect();
            warnings.extend(lints::in_selections(&upstreams.runtime.config, kind, &names, &unknown));
        }
    }
    let mut of_each_upstream: Vec<_> = reports.iter().filter(|report| report.catalog.is_some()).collect();
    of_each_upstream.dedup_by_key(|report| &report.upstream);
    warnings.extend(remarks::on_apps(
        &upstreams.runtime.config,
        &of_each_upstream.iter().filter_map(|report| report.catalog.as_ref()).collect::<Vec<_>>(),
    ));
    // A gateway serves without its Redis, so this is only a warning.
    if connect
        && let Some(cluster) = check_config::cluster_of(&upstreams.runtime.config)?
        && let Err(why) = cluster.try_redis().await
    {
        warnings.push(secrets::mask(&format!("cluster.redis can't be used: {why}")).into_owned());
    }
    if connect {
        reports.extend(examine_sign_in(&upstreams).await);
    }
    reports.extend(found.into_iter().map(discovery_report));
    upstreams.close().await;
    let headers = caller.map(|caller| caller.headers).unwrap_or_default();
    let tests = if connect && has_tests { check_policy::run(arguments, headers).await? } else { Vec::new() };
    let failed_targets = reports.iter().filter(|report| !report.ok).count();
    let failed_tests = tests.iter().filter(|test| !test.ok).count();
    let warning_count = warnings.len() + reports.iter().map(|report| report.warnings.len()).sum::<usize>();
    let failures = [
        (failed_targets > 0).then(|| format!("{failed_targets} of {} targets can't be used", reports.len())),
        (failed_tests > 0).then(|| format!("{failed_tests} of {} tests failed", tests.len())),
        (options.strict && warning_count > 0)
            .then(|| format!("--strict allows no warning, and found {warning_count}")),
    ];
    let failures: Vec<_> = failures.into_iter().flatten().collect();
    if arguments.json {
        let mut report = json!({"ok": failures.is_empty(), "warnings": warnings, "upstreams": reports});
        if !tests.is_empty() {
            report["tests"] = json!(tests);
        }
        output::print(&report.to_string());
    } else {
        warnings.iter().for_each(|warning| output::note(&format!("warning: {warning}")));
        output::print(&format!(
            "{} is valid, with {count} upstream{}.",
            arguments.config.display(),
            if count == 1 { "" } else { "s" }
        ));
        for TargetReport { upstream, target, ok, detail, warnings, notes, .. } in &reports {
            output::print(&format!(
                "{:6}  {upstream} ({target}): {detail}",
                if *ok { "ok" } else { "FAILED" }
            ));
            warnings.iter().for_each(|warning| output::note(&format!("warning: {upstream}: {warning}")));
            notes.iter().for_each(|note| output::note(&format!("note: {upstream}: {note}")));
        }
        tests.iter().for_each(check_policy::print);
        if has_tests && !connect {
            output::note("note: the config's `tests` run only with --connect");
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(CliError::Failed(failures.join("; "))) }
}

fn discovery_report(DiscoveryReport { source, outcome }: DiscoveryReport) -> TargetReport {
    TargetReport::plain("discovery", source, outcome.map(|count| format!("{count} found")))
}

/// Connects to one target and fetches its lists. Where each caller has their own lists, those are `caller`'s, and with
/// none it only probes.
async fn examine(
    upstreams: &DirectUpstreams,
    route: &Route,
    target: &Target,
    caller: Option<&CommandCaller>,
) -> TargetReport {
    let config = &route.config;
    let mut warnings = Vec::from_iter(check_connections::missing_command_warning(config));
    let mut notes = Vec::new();
    let mut whole_catalog = None;
    let examining = async {
        let needs_caller =
            config.has_catalog_by_caller() || config.connects_users() && config.kind() != UpstreamKind::Rest;
        if needs_caller && caller.is_none() {
            if let Some(tried) = check_connections::try_saved_connection(route, target).await {
                return tried;
            }
            if target.upstream.has_probe() {
                direct_upstreams::with_timeout(route, target.upstream.probe()).await?;
            }
            return Ok(if config.has_catalog_by_caller() {
                "its lists are each caller's own"
            } else {
                "it answers"
            }
            .into());
        }
        let listing = Arc::new(direct_upstreams::list(route, target, caller).await?);
        if config.kind() == UpstreamKind::Rest {
            direct_upstreams::with_timeout(route, target.upstream.probe()).await?;
        }
        if let Some(server) = target.upstream.as_mcp().filter(|_| !needs_caller) {
            notes.extend(direct_upstreams::with_timeout(route, server.try_second_session()).await?);
        }
        let catalog = UpstreamCatalog::new(config, listing, upstreams.runtime.checks_for(config));
        let detail = summary(target, &catalog);
        warnings.clone_from(&catalog.warnings);
        notes.extend(remarks::on_upstream(&catalog));
        whole_catalog = (catalog.withheld.is_empty() && !needs_caller).then_some(catalog);
        Ok(detail)
    };
    let examined: Result<String, Failure> = output::waiting_for(&config.name, examining).await;
    let is_refused = examined.as_ref().is_err_and(|failure| failure.status == Some(401));
    let examined = examined.map_err(|failure| diagnose(&failure, config.kind()));
    let examined = match (examined, &route.outbound.connections) {
        (Ok(detail), Some(connections)) => {
            check_connections::examine(upstreams, connections).await.map(|how| format!("{detail}; {how}"))
        }
        (examined, _) => examined,
    };
    let ok = examined.is_ok();
    let mut detail =
        secrets::mask(&examined.unwrap_or_else(|why| why)).split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some(advice) = check_connections::advice(upstreams, config, is_refused).await {
        if ok { notes.push(advice) } else { detail = format!("{detail} {advice}") }
    }
    TargetReport {
        upstream: config.name.clone(),
        target: target.label.clone(),
        ok,
        detail,
        warnings,
        notes,
        catalog: whole_catalog,
    }
}

/// Tries what sign-in needs: the provider, and a store that is a server.
async fn examine_sign_in(upstreams: &DirectUpstreams) -> Vec<TargetReport> {
    let runtime = &upstreams.runtime;
    let report = TargetReport::plain;
    let config = &runtime.config;
    let mut reports = Vec::new();
    if let Some(login) = &runtime.authenticator.login {
        let callback = format!("{}/oauth/callback", upstreams.own_url());
        let examined = match login.provider.try_credentials(&callback).await {
            Ok(()) => Ok(format!("register the redirect URI {callback} there")),
            Err(error) => Err(error.cause().into()),
        };
        reports.push(report("auth.login", login.settings.issuer().into(), examined));
    }
    if let Some(introspector) = &runtime.authenticator.introspector {
        let examined = introspector.post("trunkline-check").await.map(|_| "it answers".into());
        reports.push(report("auth.introspection", introspector.settings.url.redacted(), examined));
    }
    if config.needs_store()
        && let Ok(location @ StoreLocation::Postgres(_)) = StoreLocation::of(config)
    {
        let examined = store::try_connection(location.clone(), config).await.map(|()| "it answers".into());
        reports.push(report("store", location.to_string(), examined.map_err(|error| error.0)));
    }
    reports
}

/// Describes a working target, as in `MCP 2025-11-25, 3 tools, 1 prompt`.
fn summary(target: &Target, catalog: &UpstreamCatalog) -> String {
    let revision = target.upstream.revision();
    let other =
        if matches!(*target.upstream, crate::upstreams::Upstream::Scripts(_)) { "scripts" } else { "REST" };
    let mut parts =
        vec![revision.map_or_else(|| other.into(), |revision| format!("MCP {}", revision.name()))];
    for kind in [ListKind::Tools, ListKind::Prompts, ListKind::Resources] {
        match catalog.of(kind).len() {
            0 if kind != ListKind::Tools => {}
            1 => parts.push(format!("1 {}", kind.member().trim_end_matches('s'))),
            count => parts.push(format!("{count} {}", kind.member())),
        }
    }
    parts.join(", ")
}

/// The failure's reason, followed by its likeliest fix.
fn diagnose(failure: &Failure, kind: UpstreamKind) -> String {
    let reason = failure.reason();
    let mentions = |words: &[&str]| words.iter().any(|word| reason.to_lowercase().contains(word));
    let fix = match (kind, failure.status) {
        (UpstreamKind::Stdio, _) if mentions(&["its sandbox", "in a sandbox"]) => "",
        (UpstreamKind::Stdio, _) if mentions(&["process ended", "closed its pipes"]) => {
            "Run the command by hand, and check its `args` and `env`."
        }
        (UpstreamKind::Stdio, _) if mentions(&["no answer", "handshake"]) => {
            "Check that it is an MCP server, and that its `args` make it use stdio. If it first has to download a package, run it once by hand."
        }
        // An empty fix leaves the reason to stand alone.
        _ if failure.fault == Fault::Credential || mentions(&["second session"]) => "",
        (UpstreamKind::Stdio, _) | (_, Some(401)) => "",
        (_, Some(403)) => "Check that its `headers` or `credentials` grant access.",
        (UpstreamKind::Rest, None) if mentions(&["health.path"]) => {
            "Check `health.path`, which is resolved against `url` as a link is."
        }
        (_, Some(404 | 405)) => {
            "No MCP server is at this path: check the path in `url`, which usually ends in /mcp or /sse."
        }
        (_, Some(200..=299 | 400..=499)) => {
            "It is not an MCP server: check `url`, or for a REST API set `type: rest`."
        }
        (_, Some(500..)) => "The server is failing: look at its own log.",
        _ if mentions(&["unknownissuer", "certificate"]) => {
            "Its certificate is not trusted for this address: check the name in `url`, or give its authority in `tls.ca_file`."
        }
        _ if mentions(&["corrupt message", "invalidcontenttype"]) => {
            "It does not speak TLS: try http:// in `url`."
        }
        _ if mentions(&["dns", "lookup"]) => "The name does not resolve: check the host in `url`.",
        _ if mentions(&["refused"]) => {
            "Nothing listens there: start the server, or check the host and port in `url`."
        }
        _ if mentions(&["token_url", "openapi"]) => "",
        _ => "Check that the server is running, and the scheme, host and port in `url`.",
    };
    format!("{}. {fix}", reason.trim_end_matches('.'))
}
