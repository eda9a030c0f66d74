//! The checks of one upstream and its tools.

use std::sync::Arc;

use indexmap::IndexMap;

use super::cursor::ConfigCursor;
use crate::config::fallback::FallbackSetting;
use crate::config::settings::ClusterConfig;
use crate::config::{
    CacheScope, ConfigError, HeaderKey, Isolation, OAuthClient, Settings, ShortOr, ToolSettings,
    UpstreamConfig, UpstreamKind,
};
use crate::util::suggest::did_you_mean;

// The keys that only one kind of upstream may set.
const STDIO_KEYS: [&str; 4] = ["command", "args", "env", "cwd"];
const HTTP_KEYS: [&str; 6] = ["url", "replicas", "headers", "forward_headers", "credentials", "tls"];
const REST_KEYS: [&str; 2] = ["openapi", "execute"];
const MCP_KEYS: [&str; 5] = ["protocol", "isolation", "max_sessions", "idle_timeout", "roots"];
/// Headers that the gateway sets itself, so a config may not.
const RESERVED_HEADERS: [&str; 6] =
    ["content-length", "transfer-encoding", "connection", "mcp-session-id", "mcp-method", "mcp-name"];

type Upstreams = IndexMap<String, Arc<UpstreamConfig>>;

/// `neighbours` are the upstreams that it may fall back to.
pub fn check(
    upstream: &UpstreamConfig,
    at: &ConfigCursor<'_>,
    neighbours: &Upstreams,
    settings: &Settings,
    disabled: &[String],
    warnings: &mut Vec<String>,
) -> Result<(), ConfigError> {
    at.require(!upstream.name.trim().is_empty(), "an upstream needs a name")?;
    check_transport(upstream, at)?;
    check_headers_and_credentials(upstream, at, settings)?;
    if upstream.openapi.is_none() {
        at.key("naming").require(at.node.get("naming").is_none(), "this key needs `openapi`")?;
        let reads_operations =
            matches!(&upstream.expose, Some(ShortOr::Full(filter)) if filter.reads_operations());
        at.key("expose")
            .require(!reads_operations, "`tags`, `methods` and `paths` need `openapi`; select by `tools`")?;
    }
    at.require_positive("timeout", upstream.timeout)?;
    at.require_positive("max_timeout", upstream.max_timeout)?;
    at.key("health").require_positive("interval", Some(upstream.health.interval))?;
    if upstream.roots && upstream.isolation() == Isolation::Shared {
        let warning = "roots reach a shared session only under `serve --stdio`; set `isolation: caller`";
        warnings.push(at.key("roots").error(warning).to_string());
    }
    if let Some(warning) = split_state_warning(upstream, &settings.cluster) {
        warnings.push(at.key("isolation").error(warning).to_string());
    }
    let names_caller =
        |text: &str| text.contains("{{") && (text.contains("caller.") || text.contains("secrets."));
    if upstream.isolation() == Isolation::Shared
        && upstream.written_env.values().any(|text| names_caller(&text.0))
    {
        let reads_secrets = upstream.written_env.values().any(|text| text.0.contains("secrets."));
        let fix = if reads_secrets { "declare `user_secrets`" } else { "set `isolation: caller`" };
        let warning = format!("all callers share this process, so a template is passed as plain text; {fix}");
        warnings.push(at.key("env").error(warning).to_string());
    }
    if upstream.args.iter().any(|argument| names_caller(argument)) {
        let warning = "a template here is passed as plain text; only `env` can depend on the caller";
        warnings.push(at.key("args").error(warning).to_string());
    }
    let chain = |fallback: Option<&FallbackSetting>, at: &ConfigCursor<'_>| {
        check_fallbacks(upstream, fallback, &at.key("fallback"), neighbours, disabled)
    };
    let upstream_chain = chain(upstream.fallback.as_ref(), at)?;
    for (key, own_settings) in upstream.tools.entries() {
        let at = at.key("tools").key(key);
        check_tool(&own_settings, &at, upstream)?;
        let merged = upstream.tools.for_key(key);
        let route = if merged.fallback.is_some() {
            chain(merged.fallback.as_ref(), &at)?
        } else {
            upstream_chain.clone()
        };
        let depends_on_caller =
            route.iter().any(|hop| hop.depends_on_caller() || hop.tools.for_key(key).depends_on_caller());
        at.key("cache").require(
            !(depends_on_caller && merged.cache.is_some_and(|cache| cache.scope == CacheScope::Shared)),
            "`scope: shared` would show one caller's result to another, since headers, credentials or the request \
             depend on the caller; use `scope: caller`",
        )?;
    }
    if upstream.kind() == UpstreamKind::Rest && upstream.openapi.is_none() && upstream.execute.is_none() {
        for name in upstream.tools.names() {
            let reachable = upstream.tools.for_tool(name).request.is_some();
            at.key("tools")
                .key(name)
                .require(reachable, "give it a `request`, or give the upstream `execute`")?;
        }
    }
    Ok(())
}

/// Warns where each replica would keep its own part of one client's state. A `cluster.secret` is the sign of replicas.
fn split_state_warning(upstream: &UpstreamConfig, cluster: &ClusterConfig) -> Option<&'static str> {
    match upstream.isolation() {
        _ if cluster.secret.is_empty() => None,
        Isolation::Session if cluster.redis.is_none() => Some(
            "with several replicas, each keeps a session of its own for one client; set `cluster.redis`, or use sticky routing",
        ),
        Isolation::Caller if upstream.kind() == UpstreamKind::Stdio => Some(
            "with several replicas, each starts a process of its own for one caller; if it keeps state, use sticky routing",
        ),
        _ => None,
    }
}

fn check_transport(upstream: &UpstreamConfig, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let refuse_keys = |keys: &[&str], message: &str| {
        let given = |key: &str| at.node.get(key).is_some_and(|value| !value.is_blank());
        keys.iter().try_for_each(|key| at.key(key).require(!given(key), message))
    };
    let kind = upstream.kind();
    if kind == UpstreamKind::Script {
        return Ok(());
    }
    if kind == UpstreamKind::Rest {
        refuse_keys(&MCP_KEYS, "this key is for MCP upstreams")?;
        at.key("catalog")
            .require(upstream.catalog != Some(CacheScope::Caller), "`caller` is for MCP upstreams")?;
        let has_probe_url = upstream.health.path.is_none() || !upstream.url.is_empty();
        at.key("health").require(has_probe_url, "a probe's path needs the upstream's `url`")?;
    } else {
        refuse_keys(&REST_KEYS, "this key needs `type: rest`")?;
        at.key("health")
            .key("path")
            .require(upstream.health.path.is_none(), "this key needs `type: rest`")?;
    }
    if kind == UpstreamKind::Stdio {
        if upstream.url.is_empty() {
            refuse_keys(
                &["credentials"],
                "this key is for upstreams reached over HTTP; a `command` gets its key in `env`, or each user's from `user_secrets`",
            )?;
        }
        refuse_keys(
            &HTTP_KEYS,
            "this key is for upstreams reached over HTTP; keep either `command` or `url`",
        )?;
        return at.require(
            upstream.command.as_ref().is_some_and(|command| !command.is_empty()),
            "add the `command` to run",
        );
    }
    at.require(!upstream.url.is_empty() || upstream.openapi.is_some(), "add a `url`, or a `command` to run")?;
    refuse_keys(&STDIO_KEYS, "this key is for upstreams that run as a `command`")?;
    at.key("sandbox")
        .require(upstream.sandbox().is_none(), "this key is for upstreams that run as a `command`")?;
    at.key("replicas").require(
        upstream.replicas.is_none() || upstream.replica_hosts().next().is_some(),
        "`dns` needs a `url` with a host name, not with an address",
    )?;
    let repeated = upstream.url.iter().enumerate().any(|(index, url)| upstream.url[..index].contains(url));
    at.key("url").require(!repeated, "an address is listed twice")?;
    let supports_transport =
        kind != UpstreamKind::Sse || upstream.protocol.0.is_none_or(|revision| revision.has_sessions());
    at.key("protocol").require(supports_transport, "this revision has no `sse` transport; remove `type`")
}

fn check_headers_and_credentials(
    upstream: &UpstreamConfig,
    at: &ConfigCursor<'_>,
    settings: &Settings,
) -> Result<(), ConfigError> {
    let sent_headers =
        || upstream.headers.keys().chain(upstream.forward_headers.values()).map(|name| name.0.as_str());
    at.key("headers").require(
        !sent_headers().any(|name| RESERVED_HEADERS.contains(&name)),
        "the gateway sets that header itself",
    )?;
    if let Some(auth) = settings.auth_config() {
        let signs_in = |name: &HeaderKey| match name.0.as_str() {
            "authorization" => true,
            "x-api-key" => !auth.api_keys.is_empty() || auth.issued_keys.is_some(),
            "cookie" => auth.login.is_some(),
            _ => false,
        };
        at.key("forward_headers").require(
            !upstream.forward_headers.keys().any(signs_in),
            "the header that signs a caller in is never forwarded; have callers send their token in another",
        )?;
    }
    for (name, template) in &upstream.headers {
        let valid =
            template.fixed_texts().iter().all(|text| http::HeaderValue::from_bytes(text.as_bytes()).is_ok());
        at.key("headers")
            .require(valid, &format!("the value of {} holds a line break or a control character", name.0))?;
    }
    let Some(credentials) = &upstream.credentials else { return Ok(()) };
    let at = at.key("credentials");
    let clients = [&credentials.client_credentials, &credentials.token_exchange];
    let given = clients.iter().filter(|client| client.is_some()).count()
        + usize::from(credentials.signed_jwt.is_some())
        + usize::from(credentials.authorization_code.is_some());
    at.require(
        given == 1,
        "give one of client_credentials, token_exchange, signed_jwt and authorization_code",
    )?;
    at.require(
        !sent_headers().any(|name| name == "authorization"),
        "this sets Authorization, as a header does; keep one",
    )?;
    let is_secure =
        |client: &OAuthClient| client.token_url.0.scheme() == "https" || client.token_url.is_loopback();
    at.require(
        clients.into_iter().flatten().all(is_secure),
        "a `token_url` must use https, unless it is on loopback",
    )
}

/// Checks a chain of fallbacks, and gives the upstreams that a call may reach, this one first.
fn check_fallbacks<'a>(
    upstream: &'a UpstreamConfig,
    first: Option<&FallbackSetting>,
    at: &ConfigCursor<'_>,
    neighbours: &'a Upstreams,
    disabled: &[String],
) -> Result<Vec<&'a UpstreamConfig>, ConfigError> {
    let mut chain = vec![upstream];
    let mut next = first;
    while let Some((name, _, share)) = next.map(FallbackSetting::parts) {
        // A later hop's own mistakes are reported when that upstream is checked.
        let is_first_hop = chain.len() == 1;
        at.require(!is_first_hop || (0.0..=1.0).contains(&share), "`share` is a number from 0 to 1")?;
        let Some(hop) = neighbours.get(name) else {
            let hint = did_you_mean(name, neighbours.keys().map(String::as_str));
            at.require(
                !is_first_hop || disabled.iter().any(|other| other == name),
                &format!("no upstream is named `{name}`{hint}"),
            )?;
            break;
        };
        at.require(hop.kind() != UpstreamKind::Script, "a script can't be a fallback")?;
        let names: Vec<_> = chain.iter().map(|hop| hop.name.as_str()).collect();
        let cycle = format!("the fallbacks form a cycle: {} -> {name}; remove one", names.join(" -> "));
        at.require(!names.contains(&name), &cycle)?;
        chain.push(hop);
        next = hop.fallback.as_ref();
    }
    Ok(chain)
}

fn check_tool(
    tool: &ToolSettings,
    at: &ConfigCursor<'_>,
    upstream: &UpstreamConfig,
) -> Result<(), ConfigError> {
    let rest_keys = [
        ("request", tool.request.is_some()),
        ("poll", tool.poll.is_some()),
        ("response", tool.response.is_some()),
    ];
    for (key, given) in rest_keys {
        at.key(key).require(
            !given || upstream.kind() == UpstreamKind::Rest,
            "this key needs `type: rest` on the upstream",
        )?;
    }
    at.require_positive("timeout", tool.timeout)?;
    at.key("name").require(tool.name.as_ref().is_none_or(|name| !name.is_empty()), "the name is empty")?;
    let paths = [
        ("request", tool.request.as_ref().and_then(|request| request.path.as_deref())),
        ("poll", tool.poll.as_ref().map(|poll| &poll.path.0)),
    ];
    for (key, path) in paths {
        let has_braces = path.is_some_and(|path| path.fixed_texts().iter().any(|text| text.contains("/{")));
        at.key(key)
            .key("path")
            .require(!has_braces, "a value goes in a path as `{{ args.name }}`, not as `{name}`")?;
    }
    if let Some(request) = &tool.request {
        at.key("request")
            .require(request.body.is_none() || request.form.is_none(), "keep either `body` or `form`")?;
    }
    if let Some(poll) = &tool.poll {
        let at = at.key("poll");
        at.key("factor").require(
            poll.factor.is_none_or(|factor| (1.0..=100.0).contains(&factor)),
            "expected a number from 1 to 100",
        )?;
        at.require_positive("interval", poll.interval)?;
        at.require_positive("max_interval", poll.max_interval)?;
        at.require_positive("timeout", poll.timeout)?;
    }
    let is_path = |path: &String| !path.split('.').any(str::is_empty);
    let expected = "expected names, or dotted paths such as body.owner";
    at.key("inject").require(tool.inject.keys().all(is_path), expected)?;
    at.key("defaults").require(tool.defaults.keys().all(is_path), expected)
}
