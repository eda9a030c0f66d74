//! What a delegated file or a Service must not do, as far as it can be told without looking at the others.

use std::net::IpAddr;

use url::{Host, Url};

use crate::config::checks::ConfigCursor;
use crate::config::node::ConfigNode;
use crate::config::{
    ConfigError, DefaultSource, DefaultValue, HttpUrl, Settings, Switch, ToolSettings, UpstreamConfig,
    is_link_local, is_loopback_host,
};
use crate::util::suggest::did_you_mean;

const ALLOWED_KEYS: [&str; 5] = ["upstreams", "endpoints", "policy", "rate_limits", "tests"];

/// Paths of keys under an upstream, each with what it would do.
const FORBIDDEN_UPSTREAM_KEYS: [(&[&str], &str); 7] = [
    (&["command"], "run a command"),
    (&["forward_headers"], "pass on a caller's headers"),
    (&["credentials", "token_exchange"], "send a caller's token anywhere"),
    // The gateway publishes each signing key as its own, so the key's holder could sign for any upstream.
    (&["credentials", "signed_jwt"], "add a key that signs in the gateway's name"),
    (&["credentials", "authorization_code", "resource"], "ask for tokens to another resource than its own"),
    (
        &["credentials", "authorization_code", "params", "resource"],
        "ask for tokens to another resource than its own",
    ),
    (
        &["credentials", "authorization_code", "params", "audience"],
        "ask for tokens to another resource than its own",
    ),
];

fn refusal(action: &str) -> String {
    format!("a delegated upstream can't {action}; that takes the main file")
}

/// Takes out the keys that must not even be read, and gives an error for each.
pub fn remove_forbidden_keys(root: &mut ConfigNode) -> Vec<ConfigError> {
    let mut errors = Vec::new();
    let forbidden = root
        .members_mut()
        .into_iter()
        .flat_map(|all| all.extract_if(.., |it| !ALLOWED_KEYS.contains(&&*it.key)));
    for member in forbidden {
        let hint = did_you_mean(&member.key, ALLOWED_KEYS);
        let message =
            format!("a delegated file can't set `{}`, only {}{hint}", member.key, ALLOWED_KEYS.join(", "));
        errors.push(member.place.error(message));
    }
    let upstreams = root.get_mut("upstreams").and_then(ConfigNode::members_mut);
    for upstream in upstreams.into_iter().flatten() {
        for (path, action) in FORBIDDEN_UPSTREAM_KEYS {
            let Some((value, key)) = upstream.value.at(path).zip(path.first()) else { continue };
            let error =
                path.iter().rev().fold(value.place.error(refusal(action)), |error, key| error.under(key));
            errors.push(error.under(&upstream.key).under("upstreams"));
            upstream.value.remove(key);
        }
    }
    errors
}

/// `disabled` names the upstreams that are written but not in `own`.
pub fn check(
    own: &Settings,
    disabled: &[String],
    top: &ConfigCursor<'_>,
    main: &Settings,
) -> Vec<ConfigError> {
    let mut checked = Vec::new();
    for (name, upstream) in &own.upstreams {
        let at = top.key("upstreams").key(name);
        checked.push(check_names(upstream, &at));
        checked.push(
            at.key("pinned").require(upstream.pinned != Some(false), &refusal("be exempt from `pins`")),
        );
        checked.push(check_addresses(upstream, &at, main));
        for name in upstream.fallback_names() {
            let is_own = own.upstreams.contains_key(&name) || disabled.contains(&name);
            let action = format!("fall back to `{name}`, which is not in this file");
            checked.push(at.key("fallback").require(is_own, &refusal(&action)));
        }
        for (key, tool) in upstream.tools.entries() {
            checked.push(check_called_tools(&tool, &at.key("tools").key(key), own));
        }
    }
    for (name, endpoint) in &own.endpoints {
        let at = top.key("endpoints").key(name);
        let keeps_to_main = match endpoint.scripts {
            None | Some(Switch::Set(false)) => true,
            Some(Switch::Set(true)) => main.runs_scripts_at(None),
            Some(Switch::Detailed(_)) => false,
        };
        let message =
            "a delegated file can't turn scripts on or change their limits; that takes the main file";
        checked.push(at.key("scripts").require(keeps_to_main, message));
        let sets_limits = matches!(endpoint.large_results, Some(Switch::Detailed(_)));
        checked.push(
            at.key("large_results")
                .require(!sets_limits, "a delegated file can only write true or false here"),
        );
    }
    checked.into_iter().filter_map(Result::err).collect()
}

/// What a version that was accepted earlier must still fit, after the main file has changed.
pub fn check_against_main(own: &Settings, main: &Settings) -> Result<(), String> {
    if own.connects_users() && main.login().is_none() {
        return Err(
            "a delegated upstream can connect users' accounts only if the main file has `auth.login`".into(),
        );
    }
    if own.has_approve_rule() && !main.has_console() {
        return Err("an `approve` rule needs the console, which only the main file can turn on".into());
    }
    Ok(())
}

/// A name with `__` in it, or `_` at its end, would make tool names that look like another upstream's.
fn check_names(upstream: &UpstreamConfig, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let is_plain = |name: &str| {
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
        name.split('_').all(is_word)
    };
    let expected = "expected letters, digits and `-`, with single `_` between them";
    at.require(is_plain(&upstream.name), &format!("this can't name a delegated upstream: {expected}"))?;
    at.key("prefix").require(!upstream.prefix().is_empty(), &refusal("do without a prefix"))?;
    at.key("prefix").require(is_plain(upstream.prefix()), expected)
}

/// A look-up needs no `allow` rule, and a script's reader trusts its `uses`, so both stay within the file.
fn check_called_tools(tool: &ToolSettings, at: &ConfigCursor<'_>, own: &Settings) -> Result<(), ConfigError> {
    let chains = tool.defaults.values().filter_map(|default| match default {
        DefaultValue::Chain(chain) => Some(&chain.first_of),
        DefaultValue::Value(_) => None,
    });
    let looked_up = chains.flatten().filter_map(|source| match source {
        DefaultSource::LookUp(look_up) => Some(("defaults", &look_up.call)),
        DefaultSource::Value(_) => None,
    });
    for (key, name) in looked_up.chain(tool.uses.iter().map(|name| ("uses", name))) {
        let prefix = name.split_once("__").map(|(prefix, _)| prefix);
        let is_own = own.upstreams.values().any(|upstream| Some(upstream.prefix()) == prefix);
        at.key(key).require(is_own, &refusal(&format!("call `{name}`, which is no tool of this file")))?;
    }
    Ok(())
}

/// Names are checked when they are resolved, and the listeners know a delegated upstream's request by its `Via` header.
/// This finds the plain cases early.
fn check_addresses(
    upstream: &UpstreamConfig,
    at: &ConfigCursor<'_>,
    main: &Settings,
) -> Result<(), ConfigError> {
    at.key("openapi").require(
        upstream.openapi.is_none() || !upstream.url.is_empty(),
        "add `url`; a delegated upstream can't take its address from the OpenAPI file",
    )?;
    let probes_elsewhere = |base: &HttpUrl| {
        let probed = upstream.health.path.as_ref().and_then(|path| base.0.join(path).ok());
        probed.is_some_and(|probed| probed.origin() != base.0.origin())
    };
    at.key("health")
        .require(!upstream.url.iter().any(probes_elsewhere), &refusal("probe another host than its own"))?;

    let mut urls: Vec<(&str, HttpUrl)> = upstream.url.iter().map(|url| ("url", url.clone())).collect();
    urls.extend(upstream.openapi.as_ref().and_then(|url| Some(("openapi", url.parse().ok()?))));
    let client = upstream.credentials.as_ref().and_then(|it| it.client_credentials.as_ref());
    urls.extend(client.map(|client| ("credentials", client.token_url.clone())));
    if let Some(oauth) = upstream.authorization_code() {
        let issuer = oauth.issuer.as_ref().and_then(|issuer| issuer.parse().ok());
        let all = [issuer, oauth.token_url.clone(), oauth.revocation_url.clone()];
        urls.extend(all.into_iter().flatten().map(|url| ("credentials", url)));
    }
    for (key, HttpUrl(url)) in urls {
        at.key(key)
            .require(!ip_of(&url).is_some_and(is_link_local), &refusal("reach a link-local address"))?;
        at.key(key).require(!is_gateway(&url, main), &refusal("point at the gateway's own listeners"))?;
    }
    Ok(())
}

pub fn ip_of(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
        Host::Domain(_) => None,
    }
}

/// Whether the host means the machine that the gateway runs on, whichever that is.
pub fn is_this_machine(url: &Url) -> bool {
    ip_of(url).is_some_and(|address| address.is_unspecified() || address.is_loopback())
        || url.domain().is_some_and(|host| is_loopback_host(host.trim_end_matches('.')))
}

fn is_gateway(url: &Url, main: &Settings) -> bool {
    let is_listener = [main.listen(), main.admin_listen()].into_iter().any(|listener| {
        url.port_or_known_default() == Some(listener.port())
            && (is_this_machine(url) || ip_of(url) == Some(listener.ip()))
    });
    // Other services may share the host of a `public_url` that has a path.
    let is_public = main.public_url.as_ref().is_some_and(|HttpUrl(public)| {
        public.origin() == url.origin() && url.path().starts_with(public.path().trim_end_matches('/'))
    });
    is_listener || is_public
}
