//! The trip to the provider and back. A flow lives in a sealed cookie, so it can be finished only in the browser that
//! began it, and one that is never finished costs the gateway nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::admission::UserAdmission;
use super::authorize::AuthorizationRequest;
use super::error::OAuthError;
use super::params::FormParams;
use super::server::AuthorizationServer;
use super::tokens::{self, GrantSecret};
use crate::auth::accounts::grants::{Grant, StoredGrant};
use crate::auth::accounts::sessions;
use crate::auth::accounts::users::{self, ProviderClaims, ProviderTokens, User};
use crate::auth::provider::{ProviderError, ProviderLeg, TokenResponse};
use crate::cluster::SealPurpose;
use crate::store::{Statement, StoreError, sql};
use crate::telemetry::{excerpt, millis, now_ms};
use crate::util::crypto::{hex, random_bytes, random_id, random_secret, sha256};
use crate::wire::json::Json;

pub const FLOW_LIFETIME: Duration = Duration::from_secs(600);
const CODE_LIFETIME_MS: i64 = 60_000;

/// What a user signs in for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FlowPurpose {
    /// A client's request, which the user has allowed.
    Client(AuthorizationRequest),
    /// The console, at this path of its own.
    Console(String),
}

#[derive(Serialize, Deserialize)]
pub struct Flow {
    pub purpose: FlowPurpose,
    leg: ProviderLeg,
    #[serde(skip)]
    state: String,
}

pub struct StartedFlow {
    pub provider_url: Url,
    pub state: String,
    /// The value for the flow's cookie.
    pub sealed: String,
}

pub async fn start(server: &AuthorizationServer, purpose: FlowPurpose) -> Result<StartedFlow, OAuthError> {
    let flow = Flow { purpose, leg: ProviderLeg::generate(), state: random_id() };
    let url = server.login.provider.sign_in_url(&server.callback_url(), &flow.state, &flow.leg).await;
    let sealed = server.sealer.seal(SealPurpose::Flow, &flow.state, FLOW_LIFETIME, Json::of(&flow).bytes());
    Ok(StartedFlow { provider_url: url.map_err(provider_failure)?, state: flow.state, sealed })
}

impl Flow {
    /// `None` unless the cookie was made for this `state`, within `FLOW_LIFETIME`.
    pub fn open(server: &AuthorizationServer, state: &str, cookie: &str) -> Option<Flow> {
        let flow = serde_json::from_slice(&server.sealer.open(SealPurpose::Flow, state, cookie)?).ok()?;
        Some(Flow { state: state.into(), ..flow })
    }
}

/// Takes the provider's answer, and gives the client's code or the secret of a console session. `None` if this flow
/// has come back before.
pub async fn finish(
    server: &AuthorizationServer,
    flow: &Flow,
    params: &FormParams,
) -> Result<Option<String>, OAuthError> {
    let (login, store) = (&server.login, &server.accounts.store);
    if let Some(error) = params.get("error")? {
        return Err(refused_at_provider(error, params.only("error_description").unwrap_or_default()));
    }
    let code = params.require("code")?;
    let turn = login.callbacks.take_turn().await?;
    // A provider that is sent a code twice may revoke the tokens that it gave the first time.
    let Some(_open) = login.callbacks.begin(&flow.state) else { return Ok(None) };
    let flow_id = hex(&sha256(flow.state.as_bytes()));
    if store.find(sql("SELECT id FROM finished_flows WHERE id = $1").bind(&*flow_id)).await?.is_some() {
        return Ok(None);
    }
    let redeemed = login.provider.redeem(&server.callback_url(), code, params.get("iss")?, &flow.leg).await;
    if matches!(redeemed, Err(ProviderError::Refused(_))) {
        login.callbacks.note_refusal(&flow.state, turn);
    }
    let response = redeemed.map_err(provider_failure)?;
    replace_known_users_tokens(server, &response, &flow.leg).await?;
    let claims = login.provider.first_claims(&response, &flow.leg).await.map_err(provider_failure)?;

    let no_subject =
        || provider_failure(ProviderError::Invalid("`auth.login.claims` leaves the user no `sub`".into()));
    let admission =
        UserAdmission::of(&login.auth, &login.settings, &claims.merged()).ok_or_else(no_subject)?;
    let user_id = users::id_of(&admission.caller.id);
    let earlier = users::load(store, &user_id).await?;
    let was_admitted = earlier.as_ref().is_some_and(|earlier| login.admits(earlier));
    let earlier = earlier.map(|stored| stored.user);
    let has_changed = earlier.as_ref().is_some_and(|earlier| earlier.claims != claims);
    if let Some(why) = &admission.refusal {
        // The usual cause is a claim that the provider leaves out until it is asked for.
        let given = claims.merged().object().unwrap_or_default();
        let names = given.iter().map(|(name, _)| name.into_owned()).collect::<Vec<_>>().join(" ");
        tracing::info!(caller = &*admission.caller.id, claims = names, "a user may not sign in: {why}");
        if was_admitted {
            users::revoke(&server.accounts, &user_id).await?;
        }
        let advice = "Your account may not use this gateway. Ask its operator for access, or sign in with another account.";
        return Err(OAuthError::new("access_denied", advice));
    }

    let finished = sql("INSERT INTO finished_flows VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING id");
    let mut statements = vec![
        finished.bind(flow_id).bind(now_ms() + 2 * millis(FLOW_LIFETIME)).required(),
        users::upsert(
            store,
            &user_id,
            &signed_in_user(&admission, claims, response.tokens, earlier.as_ref()),
        ),
    ];
    let (secret, own_rows) = match &flow.purpose {
        FlowPurpose::Client(request) => new_grant(server, request, &admission, &user_id),
        FlowPurpose::Console(_) => sessions::begin(store, &user_id),
    };
    statements.extend(own_rows);
    // The end of a user who can't be checked counts from their last sign-in, so replicas must learn of this one.
    let is_committed = if has_changed || earlier.is_some_and(|earlier| !earlier.tokens.can_check_user()) {
        server.accounts.commit_change(statements, &user_id).await?
    } else {
        store.commit(statements).await?
    };
    if is_committed {
        tracing::info!(caller = &*admission.caller.id, "a user signed in");
    }
    Ok(is_committed.then_some(secret))
}

/// At some providers, such as Dex, a sign-in ends the user's earlier refresh token. So the new one is saved before any
/// step that may yet fail.
async fn replace_known_users_tokens(
    server: &AuthorizationServer,
    response: &TokenResponse,
    leg: &ProviderLeg,
) -> Result<(), StoreError> {
    let (login, store) = (&server.login, &server.accounts.store);
    let Some(claims) = login.provider.id_claims(response, leg).await else { return Ok(()) };
    let Some(admission) = UserAdmission::of(&login.auth, &login.settings, &claims) else { return Ok(()) };
    if let Some(mut stored) = users::load(store, &users::id_of(&admission.caller.id)).await?
        && stored.user.claims.id_token.string("sub") == claims.string("sub")
        && stored.user.tokens.refresh_token.is_some()
        && response.tokens.refresh_token.is_some()
    {
        let replacing = std::mem::replace(&mut stored.version, users::new_version());
        (stored.user.tokens, stored.lease_until) = (response.tokens.clone(), 0);
        store.commit([stored.update(store, replacing)]).await?;
    }
    Ok(())
}

fn signed_in_user(
    admission: &UserAdmission,
    claims: ProviderClaims,
    mut tokens: ProviderTokens,
    earlier: Option<&User>,
) -> User {
    // Google may give a refresh token at the first sign-in only.
    if let (None, Some(earlier)) = (&tokens.refresh_token, earlier) {
        tokens.refresh_token.clone_from(&earlier.tokens.refresh_token);
    }
    if !tokens.can_check_user() {
        tracing::warn!(
            "the provider gave no refresh token, so this user must sign in again each day; see `auth.login.scope`"
        );
    }
    let caller = &admission.caller;
    User { sub: caller.name.string("sub").unwrap_or_default(), label: caller.label(), claims, tokens }
}

/// A grant's code, and the statements that make it valid.
fn new_grant(
    server: &AuthorizationServer,
    request: &AuthorizationRequest,
    admission: &UserAdmission,
    user_id: &str,
) -> (String, [Statement; 2]) {
    let now = now_ms();
    let grant = Grant {
        user_id: user_id.into(),
        client: request.client.clone(),
        redirect_uri: request.reply_to.uri.clone(),
        code_challenge: request.code_challenge.clone(),
        scopes: admission.grantable(&request.scopes),
        created_at: now,
        token_key: random_secret(),
        replaced_at: Vec::new(),
    };
    let stored = StoredGrant {
        id: hex(&random_bytes::<{ tokens::GRANT_ID_BYTES }>()),
        grant,
        generation: 0,
        delivered_at: 0,
        last_used_at: now,
        expires_at: now + CODE_LIFETIME_MS,
        lacked_scope_at: 0,
    };
    (GrantSecret::current(&stored), stored.insert(&server.accounts.store))
}

fn refused_at_provider(error: &str, description: &str) -> OAuthError {
    let said = excerpt(format!("{error}: {description}").as_bytes(), 400);
    tracing::info!("the provider ended a sign-in with {said}");
    if error == "access_denied" {
        return OAuthError::new(
            "access_denied",
            "The sign-in was cancelled or refused at your identity provider.",
        );
    }
    OAuthError::new(
        "server_error",
        "Your identity provider refused the gateway's request. The gateway's log says why.",
    )
}

fn provider_failure(error: ProviderError) -> OAuthError {
    tracing::warn!("a sign-in failed at the provider: {}", error.cause());
    match error {
        ProviderError::Unavailable(_) | ProviderError::NoAnswer(_) => {
            OAuthError::unavailable("your identity provider")
        }
        ProviderError::ClientRefused(_) => {
            OAuthError { code: "server_error", ..OAuthError::refused_by_provider() }
        }
        ProviderError::Refused(_) | ProviderError::Invalid(_) => OAuthError::new(
            "server_error",
            "Your identity provider's answer can't be used. Try again; if it fails again, the gateway's log says why.",
        ),
    }
}
