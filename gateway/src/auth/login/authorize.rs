//! The authorization endpoint: checks a client's request, and holds it while the user decides.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use super::error::OAuthError;
use super::params::FormParams;
use super::server::{AuthorizationServer, Login};
use super::{clients, redirects};
use crate::auth::accounts::{ClientIdentity, ClientSource};
use crate::auth::pkce;
use crate::cluster::SealPurpose;
use crate::wire::json::Json;

/// How long a consent page can stay open.
const CONSENT_LIFETIME: Duration = Duration::from_secs(1800);
/// A request is sealed into a cookie, and a browser drops a cookie of over 4096 bytes.
const MAX_REQUEST_LEN: usize = 2700;

/// A request that has passed every check.
#[derive(Serialize, Deserialize)]
pub struct AuthorizationRequest {
    pub client: ClientIdentity,
    pub reply_to: ClientRedirect,
    pub code_challenge: String,
    /// What the user is asked to allow. They are granted those of these that they may have.
    pub scopes: Vec<String>,
}

/// Where a client is told how its request ended.
#[derive(Clone, Serialize, Deserialize)]
pub struct ClientRedirect {
    pub uri: String,
    state: Option<String>,
}

impl ClientRedirect {
    /// `iss` lets a client tell this server's answer from another's (RFC 9207).
    pub fn with(&self, server: &AuthorizationServer, params: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(params).extend_pairs(self.state.iter().map(|state| ("state", state)));
        let separator = if self.uri.contains('?') { '&' } else { '?' };
        format!("{}{separator}{}", self.uri, query.append_pair("iss", &server.issuer).finish())
    }

    pub fn with_error(&self, server: &AuthorizationServer, error: &OAuthError) -> String {
        self.with(server, &[("error", error.code), ("error_description", &error.description)])
    }
}

pub enum AuthorizeFailure {
    /// The client or its redirect URI is not known, so the browser must not be sent there. The text is for a page.
    Untrusted(Cow<'static, str>),
    /// The client is told, at this address.
    Redirect(String),
}

pub async fn check(
    server: &AuthorizationServer,
    params: &FormParams,
) -> Result<AuthorizationRequest, AuthorizeFailure> {
    let login = &server.login;
    let client_id = params
        .only("client_id")
        .ok_or(AuthorizeFailure::Untrusted("Its request needs one client_id.".into()))?;
    let client = clients::find(&login.settings, &login.documents, client_id)
        .await
        .map_err(|why| AuthorizeFailure::Untrusted(why.into()))?;
    let uri = match (params.get("redirect_uri"), &client.redirect_uris[..]) {
        (Ok(Some(requested)), registered)
            if registered.iter().any(|uri| redirects::matches(uri, requested)) =>
        {
            requested
        }
        (Ok(None), [only]) => only,
        _ => {
            return Err(AuthorizeFailure::Untrusted(
                "It asks for your sign-in to be sent to an address that is not allowed for it. If you trust it, ask the \
                 gateway's operator to add its redirect URI to auth.login.redirect_uris.".into(),
            ));
        }
    };
    let reply_to = ClientRedirect { uri: uri.into(), state: params.all("state").next().map(String::from) };
    let is_known = matches!(client.identity.source, ClientSource::Configured(_))
        || redirects::is_known(&login.settings, uri);
    check_rest(server, params, client.identity, reply_to.clone()).map_err(|error| {
        if is_known {
            AuthorizeFailure::Redirect(reply_to.with_error(server, &error))
        } else {
            // A redirect would let any link to the gateway lead on to any site, with no click (RFC 9700, 4.11.2).
            AuthorizeFailure::Untrusted(format!("Its request is not valid. {}", error.description).into())
        }
    })
}

fn check_rest(
    server: &AuthorizationServer,
    params: &FormParams,
    client: ClientIdentity,
    reply_to: ClientRedirect,
) -> Result<AuthorizationRequest, OAuthError> {
    params.get("state")?;
    if params.require("response_type")? != "code" {
        return Err(OAuthError::new("unsupported_response_type", "The response_type must be code."));
    }
    if params.get("response_mode")?.is_some_and(|mode| mode != "query") {
        return Err(OAuthError::invalid_request("The response_mode must be query."));
    }
    let code_challenge = params.require("code_challenge")?;
    if params.get("code_challenge_method")? != Some("S256") || !pkce::is_challenge(code_challenge) {
        return Err(OAuthError::invalid_request(
            "The code_challenge must be made by the code_challenge_method S256.",
        ));
    }
    server.check_resources(params)?;
    let scopes = requested_scopes(&server.login, params.get("scope")?.unwrap_or_default());
    let request = AuthorizationRequest { client, reply_to, code_challenge: code_challenge.into(), scopes };
    if Json::of(&request).bytes().len() > MAX_REQUEST_LEN {
        return Err(OAuthError::invalid_request("The state and scope are too long together. Send less."));
    }
    Ok(request)
}

/// A client that names no scope asks for `scopes_supported`. One that nobody could be granted is dropped.
fn requested_scopes(login: &Login, scope: &str) -> Vec<String> {
    let auth = &login.auth;
    let named: indexmap::IndexSet<&str> =
        scope.split_whitespace().filter(|scope| *scope != "offline_access").collect();
    if named.is_empty() {
        return auth.scopes_supported.clone();
    }
    let listed = || auth.scopes_supported.iter().chain(auth.scope_implies.values().flatten());
    // What the `scopes` expression gives is not known until the user is.
    let may_exist = |scope: &&str| login.settings.scopes.is_some() || listed().any(|known| known == scope);
    named.into_iter().filter(may_exist).map(String::from).collect()
}

impl AuthorizationRequest {
    /// The value for the consent form. It opens only beside the cookie `browser`, so no other site can post it.
    pub fn seal_for(&self, server: &AuthorizationServer, browser: &str) -> String {
        server.sealer.seal(SealPurpose::Consent, browser, CONSENT_LIFETIME, Json::of(self).bytes())
    }

    pub fn open(server: &AuthorizationServer, browser: &str, sealed: &str) -> Option<AuthorizationRequest> {
        serde_json::from_slice(&server.sealer.open(SealPurpose::Consent, browser, sealed)?).ok()
    }
}
