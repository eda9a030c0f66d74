//! A user's trip to an upstream's authorization server and back. It is kept in the table `connect_flows`, so that it can
//! end at any replica, and only the user who began it can end it.

use std::sync::atomic::Ordering::Relaxed;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use url::Url;

use super::discovery::{UpstreamAuthority, discover};
use super::error::ConnectError;
use super::oauth::{TokenError, UpstreamOAuth};
use super::registration::{self, ClientRequest};
use super::rows::{self, ConnectionRecord, TokenServer};
use super::upstream::UserConnections;
use crate::auth::login::FormParams;
use crate::auth::login::flow::FLOW_LIFETIME;
use crate::auth::{discovery, pkce};
use crate::call::Caller;
use crate::store::{SealedRecord, Store, StoreError, sql};
use crate::telemetry::{excerpt, millis, now_ms};
use crate::util::crypto::{hex, random_secret, sha256};

/// How many sign-ins at one upstream a user can have under way.
const MAX_FLOWS: i64 = 5;

#[derive(Serialize, Deserialize)]
struct ConnectFlow {
    verifier: String,
    callback: String,
    scopes: Vec<String>,
    server: TokenServer,
    /// What the answer's `iss` must be, if that is known, and whether it must have one (RFC 9207).
    issuer: Option<String>,
    promises_issuer: bool,
    /// The upstream's addresses when the flow began. See `ConnectionRecord::addresses`.
    addresses: Vec<String>,
}

impl SealedRecord for ConnectFlow {
    const TABLE: &'static str = "connect_flows";
}

/// A flow is found only by its `state` together with its user and upstream.
fn flow_id(connection_id: &str, state: &str) -> String {
    hex(&sha256(format!("{connection_id} {state}").as_bytes()))
}

fn oauth_of(connections: &UserConnections) -> Result<&UpstreamOAuth, ConnectError> {
    connections
        .oauth
        .as_deref()
        .ok_or_else(|| ConnectError::Invalid("This service has no sign-in to connect with.".into()))
}

/// Finds the upstream's authorization server, as a sign-in would. `None` if the upstream has only secrets.
pub async fn authority_of(connections: &UserConnections) -> Option<Result<UpstreamAuthority, String>> {
    Some(discover(connections.oauth.as_ref()?, &connections.config).await)
}

/// Gives the address of the page on which the user signs in, and the `state` that will come back to `callback`.
pub async fn begin(
    connections: &UserConnections,
    caller: &Caller,
    callback: &str,
) -> Result<(Url, String), ConnectError> {
    let (oauth, store) = (oauth_of(connections)?, connections.hub.store()?);
    let authority = discover(oauth, &connections.config).await.map_err(|why| oauth.failure(&why))?;
    let earlier =
        connections.record_of(caller).await?.filter(|record| connections.owns(record)).unwrap_or_default();
    // What a user has been asked for on top of the first scopes is asked for again, so that they lose none of it.
    let scopes: IndexSet<_> = authority.scopes.iter().chain(&earlier.wanted_scopes).cloned().collect();
    let scopes = Vec::from_iter(scopes);

    let connection_id = rows::id_of(&connections.config.name, &caller.id);
    let unfinished = store
        .find(sql("SELECT id FROM connect_flows WHERE connection_id = $1").bind(&*connection_id))
        .await?;
    let request = ClientRequest {
        oauth,
        authority: &authority,
        callback,
        scopes: &scopes,
        doubts_registration: unfinished.is_some(),
    };
    let server = TokenServer {
        client: request.client(store).await?,
        token_url: authority.token_url.to_string(),
        revocation_url: authority.revocation_url.as_ref().map(Url::to_string),
        resource: authority.resource.clone(),
    };
    let flow = ConnectFlow {
        verifier: random_secret(),
        callback: callback.into(),
        scopes,
        server,
        issuer: authority.metadata.string("issuer"),
        promises_issuer: !discovery::is_answer_from(&authority.metadata, None),
        addresses: connections.addresses.clone(),
    };
    let state = random_secret();
    let id = flow_id(&connection_id, &state);
    let insert = sql("INSERT INTO connect_flows VALUES ($1, $2, $3, $4)").bind(&*id).bind(&*connection_id);
    let trim = sql("DELETE FROM connect_flows WHERE connection_id = $1 AND id NOT IN \
        (SELECT id FROM connect_flows WHERE connection_id = $1 ORDER BY expires_at DESC LIMIT $2)");
    let insert = insert.bind(store.seal(&id, &flow)).bind(now_ms() + millis(FLOW_LIFETIME));
    store.commit([insert, trim.bind(connection_id).bind(MAX_FLOWS)]).await?;
    Ok((sign_in_url(oauth, &authority, &flow, &state), state))
}

fn sign_in_url(oauth: &UpstreamOAuth, authority: &UpstreamAuthority, flow: &ConnectFlow, state: &str) -> Url {
    let (scope, challenge) = (flow.scopes.join(" "), pkce::challenge_of(&flow.verifier));
    let mut params = IndexMap::from([
        ("response_type", "code"),
        ("client_id", &flow.server.client.id),
        ("redirect_uri", &flow.callback),
        ("scope", &scope),
        ("resource", flow.server.resource.as_deref().unwrap_or_default()),
        ("state", state),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
    ]);
    params.extend(discovery::refresh_token_params(&authority.metadata, &scope));
    params.extend(oauth.settings.params.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    let mut url = authority.authorization_url.clone();
    url.query_pairs_mut().extend_pairs(params.into_iter().filter(|(_, value)| !value.is_empty()));
    url
}

/// Uses up the flow with this `state`, if it is this connection's.
async fn take(store: &Store, connection_id: &str, state: &str) -> Result<Option<ConnectFlow>, StoreError> {
    let id = flow_id(connection_id, state);
    let delete = sql("DELETE FROM connect_flows WHERE id = $1 AND expires_at > $2 RETURNING sealed");
    store.find(delete.bind(&*id).bind(now_ms())).await?.map(|row| store.unseal(&id, row.text(0))).transpose()
}

/// Takes the authorization server's answer, and stores the connection.
pub async fn finish(
    connections: &UserConnections,
    caller: &Caller,
    answer: &FormParams,
) -> Result<(), ConnectError> {
    let (oauth, store) = (oauth_of(connections)?, connections.hub.store()?);
    let connection_id = rows::id_of(&connections.config.name, &caller.id);
    let flow = take(store, &connection_id, answer.only("state").unwrap_or_default()).await?;
    let flow = flow.filter(|flow| flow.addresses == connections.addresses).ok_or_else(|| {
        let advice = "This sign-in was begun by someone else, has been finished already, or took over 10 minutes. Nothing \
            was stored. To connect, start again.";
        ConnectError::Invalid(advice.into())
    })?;
    let is_from_issuer = match (answer.get("iss"), &flow.issuer) {
        (Ok(Some(named)), issuer) => issuer.as_ref().is_none_or(|issuer| issuer == named),
        (named, _) => named.is_ok() && !flow.promises_issuer,
    };
    if !is_from_issuer {
        return Err(oauth.failure("the answer's `iss` is not its authorization server's"));
    }
    let tokens = match answer.only("code") {
        Some(code) => {
            let grant = [
                ("grant_type", "authorization_code"),
                ("code", code),
                ("redirect_uri", &flow.callback),
                ("code_verifier", &flow.verifier),
            ];
            oauth.request_tokens(&flow.server, &grant, None).await
        }
        None if answer.only("error") == Some("access_denied") => {
            return Err(ConnectError::Invalid(
                "The sign-in was cancelled or refused there, so nothing has changed.".into(),
            ));
        }
        None => Err(error_in(answer)),
    };
    let tokens = match tokens {
        Ok(tokens) => tokens,
        Err(error) => return Err(explain(oauth, store, &flow, &error).await),
    };
    if tokens.refresh_token.is_none()
        && tokens.expires_at != i64::MAX
        && !oauth.has_warned_of_expiry.swap(true, Relaxed)
    {
        tracing::warn!(
            upstream = oauth.upstream,
            "it gave no refresh token, so its users must connect again when their token expires; see `scope` and `params`"
        );
    }
    let store_tokens = |record: &mut ConnectionRecord| {
        (record.tokens, record.scopes) = (Some(tokens.clone()), flow.scopes.clone())
    };
    connections.connect(caller, store_tokens).await?;
    // The user's other tries are moot, and must not pass for ones that never came back.
    let _ = store.query(sql("DELETE FROM connect_flows WHERE connection_id = $1").bind(connection_id)).await;
    Ok(())
}

fn error_in(answer: &FormParams) -> TokenError {
    let code = answer.only("error").unwrap_or("no code");
    let said =
        excerpt(format!("{code}: {}", answer.only("error_description").unwrap_or_default()).as_bytes(), 400);
    let cause = format!("its sign-in page answered {said}");
    if matches!(code, "invalid_client" | "unauthorized_client") {
        TokenError::ClientRefused(cause)
    } else {
        TokenError::Refused(cause)
    }
}

async fn explain(
    oauth: &UpstreamOAuth,
    store: &Store,
    flow: &ConnectFlow,
    error: &TokenError,
) -> ConnectError {
    tracing::warn!(upstream = oauth.upstream, "a user can't connect: {}", error.cause());
    let advice = match error {
        TokenError::ClientRefused(_) => {
            let _ = registration::forget(store, &flow.server.client).await;
            "The service doesn't know the gateway's client id or secret. Try once more, and then tell the gateway's operator."
        }
        TokenError::Refused(_) => {
            "The service refused the sign-in. Try again; if it fails again, the gateway's log says why."
        }
        TokenError::Unavailable(_) => {
            "The service gave no token. Try again; if it fails again, the gateway's log says why."
        }
    };
    ConnectError::Upstream(advice.into())
}
