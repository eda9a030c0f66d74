//! Makes an upstream of each discovered Kubernetes Service.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use url::Url;

use super::additions::Additions;
use super::admission::{Candidate, SourceVersion};
use super::claims::Claim;
use crate::config::confinement::Confinement;
use crate::config::main_config::MainConfig;
use crate::config::node::{ConfigNode, Member};
use crate::config::read_settings::read_settings;
use crate::config::tree_loader::TreeLoader;
use crate::config::{ConfigError, Discovered, FileLine, Files, KubernetesService, is_secret_name};
use crate::util::suggest::did_you_mean;

const ANNOTATIONS: [&str; 4] = ["path", "port", "prefix", "openapi"];
/// What `kubernetes.defaults` may set.
const DEFAULTS_KEYS: [&str; 18] = [
    "replicas",
    "protocol",
    "labels",
    "headers",
    "tls",
    "expose",
    "timeout",
    "max_timeout",
    "isolation",
    "max_sessions",
    "idle_timeout",
    "roots",
    "catalog",
    "health",
    "max_concurrency",
    "keep_alive",
    "naming",
    "tools",
];
/// The defaults that only one kind of upstream takes.
const MCP_ONLY_KEYS: [&str; 6] =
    ["protocol", "isolation", "max_sessions", "idle_timeout", "roots", "catalog"];
const REST_ONLY_KEYS: [&str; 1] = ["naming"];

/// `previous` are the Services as the config in force has them. The result is in order of age.
pub fn read_services(main: &MainConfig, discovered: &Discovered, previous: &[Candidate]) -> Vec<Candidate> {
    let Some(settings) = &main.settings.kubernetes else { return Vec::new() };
    let in_force = Candidate::versions_in_force(previous);
    let mut services: Vec<_> =
        discovered.services.values().filter(|it| settings.covers(&it.metadata.namespace)).collect();
    services.sort_by_key(|service| &service.metadata.creation_timestamp);
    let mut oldest_by_name = HashMap::new();
    let candidate = |service: &KubernetesService| {
        let (namespace, name) = service.key();
        let source: Arc<Path> = Path::new(&format!("Service {namespace}/{name}")).into();
        let place = FileLine { file: source.clone(), line: 0 };
        let name = service.upstream_name();
        let oldest = oldest_by_name.entry(name.clone()).or_insert_with(|| source.clone());
        // Age alone decides this, so that all replicas agree whenever they started.
        if *oldest != source {
            let error = place.error(format!("the name `{name}` is taken by the older {}", oldest.display()));
            return Candidate::new(source, Err(error), None);
        }
        let last_good = in_force.get(&*source).map(|version| Arc::clone(version));
        let written = written_upstream(service).map_err(|why| place.error(why));
        Candidate::new(source, written.and_then(|written| read(&name, &written, &place, main)), last_good)
    };
    services.into_iter().map(candidate).collect()
}

/// Reads the upstream that is `written`, with the main file's defaults.
fn read(
    name: &str,
    written: &serde_json::Value,
    place: &FileLine,
    main: &MainConfig,
) -> Result<SourceVersion, ConfigError> {
    let mut upstream = ConfigNode::from_value(written, place);
    let is_rest = upstream.get("openapi").is_some();
    let of_other_kind: &[&str] = if is_rest { &MCP_ONLY_KEYS } else { &REST_ONLY_KEYS };
    let defaults = main.service_defaults.iter().flat_map(ConfigNode::members);
    defaults
        .filter(|it| !of_other_kind.contains(&&*it.key))
        .for_each(|default| upstream.push(default.clone()));
    if let Some(health) = upstream.get_mut("health").filter(|_| !is_rest) {
        health.remove("path");
    }
    // Only the main file's `defaults` can name a file here, and `check_service_defaults` has it watched.
    let files = Files::default();
    let root = as_config(name, upstream, place);
    let mut additions = Additions::read(root, TreeLoader::new(&files), &main.settings)?;
    let confinement = Arc::new(Confinement::of_service(main.settings.via_name()));
    for upstream in additions.own.upstreams.values_mut().filter_map(Arc::get_mut) {
        upstream.confine(confinement.clone());
    }
    Ok(SourceVersion { claims: Claim::all_of(&additions.own), additions })
}

/// The tree of a config that has just this upstream.
fn as_config(name: &str, upstream: ConfigNode, place: &FileLine) -> ConfigNode {
    let mut root = ConfigNode::from_value(&json!({"upstreams": {}}), place);
    if let Some(upstreams) = root.get_mut("upstreams") {
        upstreams.push(Member { key: name.into(), place: place.clone(), value: upstream });
    }
    root
}

/// The settings that the Service and its annotations stand for. Nothing in them is substituted.
fn written_upstream(service: &KubernetesService) -> Result<serde_json::Value, String> {
    let prefix = KubernetesService::ANNOTATION_PREFIX;
    let annotations = &service.metadata.annotations;
    let mut names = annotations.keys().filter_map(|key| key.strip_prefix(prefix));
    // `upstream` is the usual label, which people also write as an annotation.
    if let Some(name) = names.find(|name| !ANNOTATIONS.contains(name) && *name != "upstream") {
        let hint = did_you_mean(name, ANNOTATIONS);
        return Err(format!(
            "unknown annotation `{prefix}{name}`; there are {}{hint}",
            ANNOTATIONS.join(", ")
        ));
    }
    let annotation = |name: &str| annotations.get(&format!("{prefix}{name}")).map(|value| value.trim());
    let origin = origin(service, annotation("port"))?;
    let at_path = |name: &str, default: &str| {
        let path = annotation(name).unwrap_or(default);
        let url = origin.join(path).ok().filter(|url| {
            path.starts_with('/') && url[..url::Position::BeforePath] == origin[..url::Position::BeforePath]
        });
        url.map(String::from)
            .ok_or_else(|| format!("{prefix}{name}: expected a path on this Service, such as /mcp"))
    };
    let mut upstream = match annotation("openapi") {
        Some(_) => json!({"type": "rest", "url": at_path("path", "/")?, "openapi": at_path("openapi", "")?}),
        None => json!({"url": at_path("path", "/mcp")?}),
    };
    if let Some(name) = annotation("prefix") {
        upstream["prefix"] = name.escape_default().to_string().into();
    }
    Ok(upstream)
}

/// `port` is a number, or the name of one of the Service's ports.
fn origin(service: &KubernetesService, port: Option<&str>) -> Result<Url, String> {
    let (namespace, name) = service.key();
    let host = match service.spec.external_name.as_ref().filter(|_| service.spec.kind == "ExternalName") {
        Some(host) => host.clone(),
        None => format!("{name}.{namespace}.svc"),
    };
    let listed = service.spec.ports.iter().find(|listed| {
        port.is_none_or(|port| listed.name.as_deref() == Some(port) || port.parse() == Ok(listed.port))
    });
    let number =
        listed.map(|listed| listed.port).or_else(|| port?.parse().ok()).filter(|number| *number != 0);
    let number = number.ok_or(match port {
        Some(_) => "trunkline/port: expected a port's number, or the name of one of this Service's ports",
        None => "it has no port; add one, or the annotation trunkline/port",
    })?;
    let is_named_https =
        listed.is_some_and(|it| it.app_protocol.as_deref().or(it.name.as_deref()) == Some("https"));
    let scheme = if is_named_https || number == 443 { "https" } else { "http" };
    Url::parse(&format!("{scheme}://{host}:{number}"))
        .map_err(|error| format!("its host name can't be used: {error}"))
}

/// Checks `kubernetes.defaults`, whether or not any Service is there yet.
pub fn check_service_defaults(main: &MainConfig) -> Result<(), ConfigError> {
    let Some(defaults) = &main.service_defaults else { return Ok(()) };
    let mut errors = Vec::new();
    let mut refuse = |member: &Member, why: &str| {
        let error = member.place.error(format!("`{}` can't be a default, {why}", member.key));
        errors.push(error.under("defaults").under("kubernetes"));
    };
    for member in defaults.members().iter().filter(|member| !DEFAULTS_KEYS.contains(&&*member.key)) {
        refuse(member, &format!("only {}", DEFAULTS_KEYS.join(", ")));
    }
    let members_of = |key| defaults.get(key).map(ConfigNode::members).unwrap_or_default();
    let client_key = members_of("tls").iter().filter(|member| member.key != "ca_file");
    for member in client_key.chain(members_of("headers").iter().filter(|header| is_secret_name(&header.key)))
    {
        refuse(member, "since anyone who can label a Service would get the use of that secret");
    }
    let mut root = as_config("defaults", defaults.clone(), &defaults.place);
    let mut unreadable = Vec::new();
    read_settings(&mut root, None, &main.files, &mut unreadable)?;
    errors.extend(unreadable.into_iter().map(|error| error.with_outermost_key("kubernetes")));
    ConfigError::none_of(errors)?;

    // Defaults that would have every Service refused are the main file's fault. Nothing connects to these stand-ins.
    let url = "http://service.invalid/";
    let try_on = |written| read("defaults", &written, &defaults.place, main).map(drop);
    let errors = try_on(json!({"url": url})).err().map(ConfigError::into_all).unwrap_or_default();
    if try_on(json!({"type": "rest", "url": url, "openapi": url})).is_ok() {
        return Ok(());
    }
    ConfigError::none_of(errors.into_iter().map(|error| error.with_outermost_key("kubernetes")))
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use serde_json::{Value, json};

    use crate::config::{Config, Discovered, KubernetesService};

    /// The address of the upstream that a Service with this `spec` becomes, or why it is refused. It connects to nothing.
    fn address_of(spec: Value) -> Result<String, String> {
        let service = json!({"metadata": {"namespace": "tools", "name": "search"}, "spec": spec});
        let service: KubernetesService = serde_json::from_value(service).unwrap();
        let found = Discovered { services: [(service.key(), service)].into(), ..Discovered::default() };
        let config =
            Config::from_text("kubernetes: {}", Path::new("/trunkline.yaml"), Arc::default()).unwrap();
        let config = config.with_discovered(found);
        match config.upstreams.get("tools-search") {
            Some(upstream) => Ok(upstream.url[0].0.to_string()),
            None => Err(config.refused[0].error.to_string()),
        }
    }

    #[test]
    fn a_service_is_reached_by_its_name_in_the_cluster_and_its_first_port() {
        for (ports, expected) in [
            (json!([{"port": 3000}, {"port": 9090}]), "http://search.tools.svc:3000/mcp"),
            (json!([{"port": 443}]), "https://search.tools.svc/mcp"),
            (json!([{"port": 8443, "name": "https"}]), "https://search.tools.svc:8443/mcp"),
            (
                json!([{"port": 8443, "name": "mcp", "appProtocol": "https"}]),
                "https://search.tools.svc:8443/mcp",
            ),
        ] {
            assert_eq!(address_of(json!({"type": "ClusterIP", "ports": ports})).as_deref(), Ok(expected));
        }
        assert!(address_of(json!({"type": "ClusterIP"})).unwrap_err().contains("it has no port"));
    }

    #[test]
    fn an_external_name_that_is_a_link_local_address_is_refused_in_any_spelling() {
        for host in
            ["169.254.0.9", "169.254.0.9.", "2851995657", "0xa9fe0009", "0251.0376.0.9", "100.100.100.200"]
        {
            let spec = json!({"type": "ExternalName", "externalName": host, "ports": [{"port": 80}]});
            assert!(address_of(spec).is_err_and(|why| why.contains("link-local")), "{host}");
        }
    }
}
