//! The token and revocation endpoints. A request that fails a check uses nothing up.

use super::clients;
use super::error::OAuthError;
use super::params::FormParams;
use super::recheck::recheck;
use super::server::AuthorizationServer;
use super::tokens::{AccessToken, GrantSecret};
use crate::auth::accounts::grants::{self, Grant, StoredGrant};
use crate::auth::accounts::users::{self, StoredUser};
use crate::auth::pkce;
use crate::config::LoginConfig;
use crate::telemetry::{millis, now_ms};
use crate::wire::json::Object;

/// How many replaced refresh tokens of one grant can be inside `reuse_window` at once.
const MAX_REPLACED_TOKENS: usize = 32;

/// A refresh this soon after a call that lacked a scope is taken for an attempt to get that scope.
const STEP_UP_WINDOW_MS: i64 = 3000;

/// A successful response, and the grant as it now stands.
pub struct IssuedTokens {
    pub response: Object,
    pub access_token: String,
    pub grant: StoredGrant,
}

/// `client` is the digest that `clients::authenticate` gave.
pub async fn issue(
    server: &AuthorizationServer,
    client: &str,
    params: &FormParams,
) -> Result<IssuedTokens, OAuthError> {
    server.check_resources(params)?;
    match params.require("grant_type")? {
        "authorization_code" => redeem_code(server, client, params).await,
        "refresh_token" => refresh(server, client, params).await,
        _ => Err(OAuthError::new(
            "unsupported_grant_type",
            "The grant_type must be authorization_code or refresh_token.",
        )),
    }
}

async fn redeem_code(
    server: &AuthorizationServer,
    client: &str,
    params: &FormParams,
) -> Result<IssuedTokens, OAuthError> {
    let code = GrantSecret::parse(params.require("code")?).filter(|code| code.generation == 0);
    let verifier = params.require("code_verifier")?;
    let stored = live_grant(server, client, code.as_ref()).await?;
    if !pkce::verifies(verifier, &stored.grant.code_challenge) {
        return Err(OAuthError::invalid_grant("The code_verifier does not match the code_challenge."));
    }
    if params.get("redirect_uri")?.is_some_and(|uri| uri != stored.grant.redirect_uri) {
        return Err(OAuthError::invalid_grant("The redirect_uri is not the one that the code was sent to."));
    }
    let user = users::load(&server.accounts.store, &stored.grant.user_id).await?.ok_or_else(signed_out)?;
    let tokens = tokens_for(server, next_generation(&server.login.settings, &stored), &user, None)?;
    // Only the holder of the verifier gets this far, so a stranger who has seen the code can't end the grant.
    if stored.generation != 0 || !tokens.grant.advance(&server.accounts.store).await? {
        return Err(end_after_reuse(server, &stored, "code").await);
    }
    if let Err(error) = grants::trim(&server.accounts, &user.id).await {
        tracing::warn!("a user's oldest grants can't be ended: {error}");
    }
    Ok(tokens)
}

async fn refresh(
    server: &AuthorizationServer,
    client: &str,
    params: &FormParams,
) -> Result<IssuedTokens, OAuthError> {
    let settings = &server.login.settings;
    let token = GrantSecret::parse(params.require("refresh_token")?).filter(|token| token.generation > 0);
    let generation = token.as_ref().map_or(0, |token| token.generation);
    let scope = params.get("scope")?;
    let mut stored = live_grant(server, client, token.as_ref()).await?;
    if !is_usable(settings, &stored, generation, now_ms()) {
        return Err(end_after_reuse(server, &stored, "refresh token").await);
    }
    // The 1.x TypeScript SDK answers `insufficient_scope` with a refresh, which can add no scope, and then gives up. It
    // asks its user only if that refresh fails, so one such refresh does.
    if scope.is_none() && now_ms() < stored.lacked_scope_at + STEP_UP_WINDOW_MS {
        grants::forget_lack_of_scope(&server.accounts.store, &stored.id).await?;
        return Err(OAuthError::new(
            "consent_required",
            "A refresh adds no scope. Send the user to allow the one that the call needs.",
        ));
    }
    let user = current_user(server, &stored.grant.user_id).await?.ok_or_else(signed_out)?;
    // The token was replaced if the stored generation is later, and not if it is earlier, as after a restore.
    if generation >= stored.generation {
        let tokens = tokens_for(server, next_generation(settings, &stored), &user, scope)?;
        if tokens.grant.advance(&server.accounts.store).await? {
            return Ok(tokens);
        }
    }
    // Another request has replaced this token, so this one gets the same successor.
    stored = live_grant(server, client, token.as_ref()).await?;
    tokens_for(server, stored, &user, scope)
}

/// Asks the provider, unless this user's clients refresh in a loop and it has just been asked.
async fn current_user(server: &AuthorizationServer, user_id: &str) -> Result<Option<StoredUser>, OAuthError> {
    let recently = now_ms() - millis(server.login.settings.token_ttl.0 / 60);
    if server.login.refreshes.is_excessive(user_id)
        && let Some(stored) = users::load(&server.accounts.store, user_id).await?
        && stored.checked_at > recently
    {
        return Ok(Some(stored));
    }
    recheck(&server.login, &server.accounts, user_id).await
}

/// The grant that a code or refresh token belongs to, if it is this client's and has not ended.
async fn live_grant(
    server: &AuthorizationServer,
    client: &str,
    secret: Option<&GrantSecret<'_>>,
) -> Result<StoredGrant, OAuthError> {
    let unknown = || OAuthError::invalid_grant("The code or token is unknown, expired or revoked.");
    let secret = secret.ok_or_else(unknown)?;
    let stored = grants::load(&server.accounts.store, secret.grant_id).await?.ok_or_else(unknown)?;
    let is_live =
        now_ms() < stored.expires_at.min(stored.grant.created_at + millis(server.login.settings.max_age.0));
    let Grant { client: owner, redirect_uri, .. } = &stored.grant;
    let is_allowed = clients::is_still_allowed(&server.login.settings, &owner.source, redirect_uri);
    if is_live && is_allowed && secret.belongs_to(&stored) && owner.digest == client {
        Ok(stored)
    } else {
        Err(unknown())
    }
}

/// Whether the refresh token of this generation is the current one, or was replaced within `reuse_window`.
fn is_usable(settings: &LoginConfig, stored: &StoredGrant, generation: i64, now: i64) -> bool {
    let replaced_at = match usize::try_from(stored.generation - generation) {
        Ok(0) | Err(_) => return true,
        // The reply with its successor was never sent, as when the gateway was killed. The client has no other token.
        Ok(1) if stored.delivered_at == 0 => return true,
        Ok(1) => Some(stored.delivered_at),
        Ok(age) => stored.grant.replaced_at.get(age - 2).copied(),
    };
    replaced_at.is_some_and(|at| now < at + millis(settings.reuse_window.0))
}

fn next_generation(settings: &LoginConfig, stored: &StoredGrant) -> StoredGrant {
    let now = now_ms();
    let mut grant = stored.grant.clone();
    grant.replaced_at.insert(0, if stored.delivered_at == 0 { now } else { stored.delivered_at });
    grant.replaced_at.retain(|at| now < at + millis(settings.reuse_window.0));
    grant.replaced_at.truncate(MAX_REPLACED_TOKENS);
    let expires_at =
        (now + millis(settings.idle_timeout.0)).min(grant.created_at + millis(settings.max_age.0));
    StoredGrant {
        id: stored.id.clone(),
        grant,
        generation: stored.generation + 1,
        delivered_at: 0,
        last_used_at: now,
        expires_at,
        lacked_scope_at: 0,
    }
}

/// `scope` may narrow the access token, and never widens it.
fn tokens_for(
    server: &AuthorizationServer,
    stored: StoredGrant,
    user: &StoredUser,
    scope: Option<&str>,
) -> Result<IssuedTokens, OAuthError> {
    let login = &server.login;
    let now = now_ms();
    let admission = login.admit(&user.id, &user.user.claims.merged()).filter(|_| now < user.vouched_until());
    let mut scopes = admission.ok_or_else(signed_out)?.grantable(&stored.grant.scopes);
    let wanted: Vec<_> =
        scope.unwrap_or_default().split_whitespace().filter(|scope| *scope != "offline_access").collect();
    if !wanted.is_empty() {
        scopes.retain(|scope| wanted.contains(&scope.as_str()));
    }
    let expires_at =
        (now + millis(login.settings.token_ttl.0)).min(stored.expires_at).min(user.vouched_until());
    let granted = scopes.join(" ");
    let access_token =
        AccessToken { grant_id: stored.id.clone(), scopes, expires_at }.seal(&server.sealer, &login.audience);
    let response = Object::new()
        .with("access_token", &*access_token)
        .with("token_type", "Bearer")
        .with("expires_in", ((expires_at - now) / 1000).max(1))
        .with("refresh_token", GrantSecret::current(&stored))
        .with("scope", granted);
    Ok(IssuedTokens { response, access_token, grant: stored })
}

fn signed_out() -> OAuthError {
    OAuthError::invalid_grant(
        "The user is no longer signed in at the identity provider, or may no longer use this gateway.",
    )
}

/// Two parties hold the same secret, and the gateway can't tell which is the thief, so it ends the grant for both.
async fn end_after_reuse(server: &AuthorizationServer, stored: &StoredGrant, what: &str) -> OAuthError {
    match grants::revoke(&server.accounts, &stored.id, &stored.grant.user_id).await {
        Ok(_) => {
            tracing::warn!(
                client = stored.grant.client.name,
                grant = stored.id,
                "a {what} was used again, so its grant has ended"
            );
            OAuthError::invalid_grant(&format!(
                "The {what} was already used, so this sign-in has been ended."
            ))
        }
        Err(error) => error.into(),
    }
}

/// Ends the grant of an access or refresh token (RFC 7009). An unknown token, or another client's, changes nothing.
pub async fn revoke(
    server: &AuthorizationServer,
    client: &str,
    params: &FormParams,
) -> Result<(), OAuthError> {
    let text = params.require("token")?;
    let secret = GrantSecret::parse(text);
    let access_token = AccessToken::open(&server.sealer, &server.login.audience, text);
    let grant_id =
        secret.as_ref().map(|secret| secret.grant_id).or(access_token.as_ref().map(|token| &*token.grant_id));
    let Some(grant_id) = grant_id else { return Ok(()) };
    if let Some(stored) = grants::load(&server.accounts.store, grant_id).await?
        && stored.grant.client.digest == client
        && secret.as_ref().is_none_or(|secret| secret.belongs_to(&stored))
    {
        grants::revoke(&server.accounts, &stored.id, &stored.grant.user_id).await?;
    }
    Ok(())
}
