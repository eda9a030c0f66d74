//! Checks of `auth.login`, `auth.issued_keys`, `auth.introspection` and `store`.

use indexmap::IndexMap;

use super::cursor::ConfigCursor;
use crate::config::{
    ClaimMapping, ConfigError, HttpUrl, ISSUED_KEY_ISSUER, IntrospectionConfig, LoginConfig, ProviderKind,
    Secret, Settings, parse_redirect_uri,
};

/// The parameters that the gateway itself sends to the provider's sign-in page.
const RESERVED_PARAMS: [&str; 8] = [
    "client_id",
    "redirect_uri",
    "response_type",
    "scope",
    "state",
    "nonce",
    "code_challenge",
    "code_challenge_method",
];

pub fn check(
    settings: &Settings,
    top: &ConfigCursor<'_>,
    warnings: &mut Vec<String>,
) -> Result<(), ConfigError> {
    check_store(settings, top)?;
    if settings.has_console() {
        let first_segment = settings.rest.execute_path.as_deref().and_then(|path| path.split('/').nth(1));
        top.key("rest").key("execute_path").require(
            !matches!(first_segment, Some("console" | "oauth")),
            "/console and /oauth are the console's and sign-in's; use another path",
        )?;
    }
    let Some(auth) = settings.auth_config() else { return Ok(()) };
    let at = top.key("auth");
    if let Some(login) = &auth.login {
        top.key("public_url").require(
            settings.public_url.as_ref().is_none_or(is_confidential),
            "tokens and cookies go to this address, so with `auth.login` it must be https",
        )?;
        at.key("scopes_supported").require(
            auth.scopes_supported.iter().all(|scope| scope != "offline_access" && !scope.contains(' ')),
            "write a list of scopes, and leave out `offline_access`: every client gets a refresh token",
        )?;
        check_login(login, &at.key("login"))?;
        warnings.extend(ungrantable_scope_warning(settings, login, &at));
        if settings
            .public_url
            .as_ref()
            .is_some_and(|url| url.0.path().trim_end_matches('/').ends_with("/mcp"))
        {
            let message =
                "this is the gateway's own address, so clients would need /mcp/mcp; leave out the /mcp";
            warnings.push(top.key("public_url").error(message).to_string());
        }
    }
    if let Some(keys) = &auth.issued_keys {
        let at = at.key("issued_keys");
        at.require_positive("max_ttl", Some(keys.max_ttl))?;
        at.require(
            auth.outside_issuers().all(|issuer| issuer != ISSUED_KEY_ISSUER),
            "`issued-key` is the issuer of these keys, so no other issuer can have that name",
        )?;
        if keys.personal.is_some() && auth.login.is_none() {
            let message = "a personal key follows its owner's account at the provider, so nobody can make one \
                           without `auth.login`";
            warnings.push(at.key("personal").error(message).to_string());
        }
    }
    match &auth.introspection {
        Some(introspection) => check_introspection(introspection, &at.key("introspection")),
        None => Ok(()),
    }
}

pub fn is_confidential(url: &HttpUrl) -> bool {
    url.0.scheme() == "https" || url.is_loopback()
}

fn check_store(settings: &Settings, top: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let Some(store) = settings.store() else { return Ok(()) };
    let at = top.key("store");
    at.require(
        matches!(store.url.expose().trim().split_once("://"), Some(("postgres" | "postgresql", _))),
        "expected a URL such as postgres://user:password@host/database; leave `store` out for SQLite in `state_dir`",
    )?;
    at.require(
        !settings.cluster.secret.is_empty(),
        "what is stored there is sealed with `cluster.secret`, which every replica needs; set it",
    )
}

fn check_login(login: &LoginConfig, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    at.key("issuer").require(
        login.issuer().parse().is_ok_and(|url| is_confidential(&url)),
        "expected the provider's issuer, as an https URL",
    )?;
    at.key("issuer").require(
        !login.issuer().contains("/.well-known/"),
        "give the issuer itself, which ends before /.well-known",
    )?;
    check_client_secret(login.client_secret.as_ref(), at)?;
    at.key("client_id")
        .require(!login.client_id.is_empty(), "give the id of the gateway's application at the provider")?;
    if login.when.is_none() {
        at.require(
            login.kind != ProviderKind::Github,
            "anyone can have a GitHub account, so add `when`, such as \"'my-org' in caller.groups\"",
        )?;
        at.require(
            !login.is_google(),
            "anyone can have a Google account, so add `when`, such as \"caller.hd == 'example.com'\"",
        )?;
    }
    let mut scopes = login.scope.iter().flat_map(|scopes| scopes.split_whitespace());
    at.key("scope").require(
        login.kind != ProviderKind::Oidc || login.scope.is_empty() || scopes.any(|scope| scope == "openid"),
        "it replaces the default, so it must include `openid`",
    )?;
    check_params(&login.params, at)?;
    check_claims(&login.claims, at)?;
    for (key, duration) in
        [("token_ttl", login.token_ttl), ("idle_timeout", login.idle_timeout), ("max_age", login.max_age)]
    {
        at.key(key).require(duration.0.as_secs() >= 1, "expected a second or more")?;
    }
    check_redirect_uris(login.redirect_uris.iter().filter(|uri| *uri != "*"), at)?;
    for (index, client) in login.clients.iter().enumerate() {
        let at = at.key("clients").item(index);
        let is_repeated = login.clients[..index].iter().any(|earlier| earlier.client_id == client.client_id);
        at.key("client_id")
            .require(!client.client_id.is_empty() && !is_repeated, "each client needs an id of its own")?;
        at.key("client_secret").require(
            client.client_secret.as_ref().is_none_or(|secret| !secret.expose().is_empty()),
            "the secret is empty; leave it out for a public client",
        )?;
        at.key("redirect_uris").require(!client.redirect_uris.is_empty(), "give at least one")?;
        check_redirect_uris(&client.redirect_uris, &at)?;
    }
    Ok(())
}

pub fn check_client_secret(secret: Option<&Secret>, parent: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let is_usable = |secret: &Secret| !secret.expose().is_empty() && !secret.expose().contains(['\r', '\n']);
    parent.key("client_secret").require(secret.is_none_or(is_usable), "it is empty, or holds a line break")
}

pub fn check_params(params: &IndexMap<String, String>, parent: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let reserved = params.keys().find(|name| RESERVED_PARAMS.contains(&name.as_str()));
    reserved.map_or(Ok(()), |name| {
        Err(parent.key("params").key(name).error("the gateway sets this parameter itself"))
    })
}

fn check_redirect_uris<'a>(
    uris: impl IntoIterator<Item = &'a String>,
    parent: &ConfigCursor<'_>,
) -> Result<(), ConfigError> {
    let at = parent.key("redirect_uris");
    for uri in uris {
        at.require(!uri.contains('*'), "a redirect URI is matched exactly, so write each one out")?;
        parse_redirect_uri(uri).map_err(|why| at.error(format!("`{uri}` can't be used: {why}")))?;
    }
    Ok(())
}

pub fn check_claims(claims: &ClaimMapping, parent: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let replaces_reserved = claims.keys().any(|name| matches!(name.as_str(), "iss" | "id"));
    parent.key("claims").require(!replaces_reserved, "`iss` and `id` can't be replaced")
}

/// A client that is asked for a scope which nobody may be granted would send its user to sign in again and again.
fn ungrantable_scope_warning(
    settings: &Settings,
    login: &LoginConfig,
    at: &ConfigCursor<'_>,
) -> Option<String> {
    let auth = settings.auth_config().filter(|_| login.scopes.is_none())?;
    let is_grantable = |scope: &String| {
        auth.scopes_supported.contains(scope) || auth.scope_implies.values().flatten().any(|it| it == scope)
    };
    let mut needed = settings.policy.iter().flatten().flat_map(|rule| &rule.scopes);
    let scope = needed.find(|scope| !is_grantable(scope))?;
    let message = format!(
        "a rule needs the scope `{scope}`, which nobody who signs in here can get; add it to `scopes_supported`, or set `scopes`"
    );
    Some(at.key("login").error(message).to_string())
}

fn check_introspection(
    introspection: &IntrospectionConfig,
    at: &ConfigCursor<'_>,
) -> Result<(), ConfigError> {
    at.key("url").require(is_confidential(&introspection.url), "tokens are sent there, so use https")?;
    at.key("issuer").require(
        !matches!(introspection.issuer.as_str(), "" | "api-key"),
        "name the provider's issuer, which its callers get as `iss`",
    )?;
    let has_audience = !introspection.audience.is_empty() && !introspection.audience.contains(&String::new());
    at.key("audience").require(has_audience, "name the audience that tokens must be for")?;
    at.require_positive("ttl", introspection.ttl)?;
    check_claims(&introspection.claims, at)
}
