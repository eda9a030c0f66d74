//! Checks of an upstream's `credentials.authorization_code` and `user_secrets`.

use super::cursor::ConfigCursor;
use super::sign_in::{check_client_secret, check_params, is_confidential};
use crate::config::{AuthorizationCode, ConfigError, Isolation, Settings, UpstreamConfig, UpstreamKind};
use crate::expr::{Compile, Data, EvalError, SECRETS, Scope, Template};
use crate::wire::json::Object;

pub fn check(
    upstream: &UpstreamConfig,
    at: &ConfigCursor<'_>,
    settings: &Settings,
) -> Result<(), ConfigError> {
    check_secrets(upstream, at)?;
    if !upstream.connects_users() {
        return Ok(());
    }
    let own_key = at.key(if upstream.user_secrets.is_empty() { "credentials" } else { "user_secrets" });
    own_key.require(
        settings.login().is_some() || (settings.auth_config().is_none() && settings.public_url.is_none()),
        "users connect their accounts in a browser, so this needs `auth.login`; on one machine, leave out `auth` and \
         `public_url` instead",
    )?;
    own_key.require(
        upstream.kind() != UpstreamKind::Rest || !upstream.url.is_empty(),
        "add `url`, so that the OpenAPI file can't choose where users' credentials go",
    )?;
    at.key("isolation").require(
        upstream.kind() == UpstreamKind::Rest || upstream.isolation() != Isolation::Shared,
        "one session or process can't act for several accounts; use `caller` or `session`",
    )?;
    match upstream.authorization_code() {
        Some(oauth) => check_oauth(oauth, &at.key("credentials").key("authorization_code")),
        None => Ok(()),
    }
}

fn check_oauth(oauth: &AuthorizationCode, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let names_token_endpoint = oauth.issuer.is_some() || oauth.token_url.is_some();
    at.key("client_id")
        .require(oauth.client_id.as_ref().is_none_or(|id| !id.is_empty()), "the id is empty")?;
    if oauth.client_secret.is_some() {
        let at = at.key("client_secret");
        at.require(oauth.client_id.is_some(), "it needs its `client_id`")?;
        at.require(
            names_token_endpoint,
            "add `issuer` or `token_url`, so that the upstream can't choose where the secret goes",
        )?;
    }
    check_client_secret(oauth.client_secret.as_ref(), at)?;
    at.key("authorization_url")
        .require(oauth.authorization_url.is_none() || names_token_endpoint, "add its `token_url`")?;
    let has_both_endpoints = oauth.authorization_url.is_some() && oauth.token_url.is_some();
    at.require(
        !has_both_endpoints || oauth.issuer.is_some() || oauth.client_id.is_some(),
        "add the `client_id` of an application that you have registered there",
    )?;

    at.key("issuer").require(
        oauth.issuer.as_ref().is_none_or(|issuer| {
            issuer.parse().is_ok_and(|url| is_confidential(&url)) && !issuer.contains("/.well-known/")
        }),
        "expected the issuer as an https URL, which ends before any /.well-known",
    )?;
    let endpoints = [
        ("authorization_url", &oauth.authorization_url),
        ("token_url", &oauth.token_url),
        ("revocation_url", &oauth.revocation_url),
    ];
    for (key, url) in endpoints {
        at.key(key).require(
            url.as_ref().is_none_or(is_confidential),
            "it must use https, unless it is on loopback",
        )?;
    }
    check_params(&oauth.params, at)
}

fn check_secrets(upstream: &UpstreamConfig, at: &ConfigCursor<'_>) -> Result<(), ConfigError> {
    let mut samples = Object::new();
    for (name, secret) in &upstream.user_secrets {
        let at = at.key("user_secrets").key(name);
        let is_name = name.starts_with(char::is_alphabetic)
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        at.require(
            is_name && name != "csrf",
            "a secret's name starts with a letter, has only letters, digits and `_`, and is not `csrf`",
        )?;
        if let Some(Err(error)) = secret.pattern.as_deref().map(regex::Regex::new) {
            return Err(at.key("pattern").error(format!("it is no regular expression: {error}")));
        }
        samples.push(name, "sample");
    }
    let samples = Data::new(samples);
    let headers = upstream.headers.values().map(|header| ("headers", &header.0));
    let mut templates: Vec<(&str, &Template)> =
        headers.chain(upstream.env.iter().map(|(_, value)| ("env", value))).collect();
    templates.retain(|(_, template)| template.used_variables() & SECRETS != 0);
    for (key, template) in &templates {
        at.key(key).require(
            !upstream.user_secrets.is_empty(),
            "it reads `secrets`, so declare them in `user_secrets`",
        )?;
        if template.used_variables() == SECRETS
            && let Err(EvalError::Missing(name)) =
                template.text(&Scope { secrets: Some(&samples), ..Scope::default() })
        {
            return Err(at
                .key(key)
                .error(format!("it reads the secret `{name}`, which `user_secrets` doesn't declare")));
        }
    }
    at.key("user_secrets").require(
        upstream.user_secrets.is_empty()
            || !templates.is_empty()
            || upstream.isolation() == Isolation::Shared,
        "nothing reads them; use `{{ secrets.NAME }}` in `env` or `headers`",
    )
}
