//! The requests to an upstream's token and revocation endpoints.

use std::sync::atomic::AtomicBool;

use url::Url;

use super::error::ConnectError;
use super::rows::{ClientOrigin, TokenServer, UpstreamTokens};
use crate::auth::oauth_client::{ClientCredentials, OAuthReply};
use crate::config::{AuthorizationCode, Secret, UpstreamConfig};
use crate::net::client::HttpClient;
use crate::telemetry::{escape_invisible, millis, now_ms, secrets};

/// The fraction of its lifetime after which a token is renewed in the background.
const RENEW_AFTER: f64 = 0.8;
/// The fraction of its lifetime after which it is no longer sent.
const EXPIRE_AFTER: f64 = 0.95;

/// The error codes with which services say that a user's code or refresh token is dead. Atlassian and Gitea use
/// `unauthorized_client`, and Dex `invalid_request`. GitHub's and Slack's, the last ones, come under the status 200.
#[rustfmt::skip]
const DEAD_TOKEN_ERRORS: [&str; 12] = [
    "invalid_grant", "unauthorized_client", "invalid_request", "invalid_token", "access_denied", "bad_refresh_token",
    "bad_verification_code", "invalid_refresh_token", "invalid_code", "token_expired", "token_revoked", "account_inactive",
];

/// Why a token endpoint gave no tokens. Each cause is for the log.
pub enum TokenError {
    /// It is down, or gave an answer that says nothing about the user.
    Unavailable(String),
    /// It doesn't know the gateway's client id or secret.
    ClientRefused(String),
    /// It refuses the user's code or refresh token.
    Refused(String),
}

impl TokenError {
    pub fn cause(&self) -> &str {
        let (TokenError::Unavailable(cause) | TokenError::ClientRefused(cause) | TokenError::Refused(cause)) =
            self;
        cause
    }
}

/// An upstream's `authorization_code`, ready to use.
pub struct UpstreamOAuth {
    pub settings: AuthorizationCode,
    pub upstream: String,
    /// For the authorization server, which may have other certificates than the upstream.
    pub client: HttpClient,
    /// Whether the operator has been told that the service gives no refresh tokens.
    pub has_warned_of_expiry: AtomicBool,
}

impl UpstreamOAuth {
    pub fn new(settings: &AuthorizationCode, upstream: &UpstreamConfig) -> Result<UpstreamOAuth, String> {
        let client = HttpClient::for_upstream(upstream, settings.tls.as_ref())?;
        Ok(UpstreamOAuth {
            settings: settings.clone(),
            upstream: upstream.name.clone(),
            client,
            has_warned_of_expiry: false.into(),
        })
    }

    /// For a fault of the upstream or the config, which the operator must hear of too. `why` goes on from "it".
    pub fn failure(&self, why: &str) -> ConnectError {
        let why = escape_invisible(&secrets::mask(why));
        tracing::warn!(upstream = self.upstream, "a user can't connect: {why}");
        ConnectError::Upstream(format!(
            "`{}` can't be connected: {why}. Try again, or tell the gateway's operator.",
            self.upstream
        ))
    }

    pub fn configured_origin(&self) -> ClientOrigin {
        ClientOrigin::Configured(
            self.settings.issuer.clone(),
            self.settings.token_url.as_ref().map(|url| url.0.to_string()),
        )
    }

    /// `None` if the config has named another client or server since, whose secret must not go to this one.
    fn credentials_for(&self, server: &TokenServer) -> Option<ClientCredentials> {
        let secret = match &server.client.origin {
            ClientOrigin::Configured(..) => {
                let is_same = self.settings.client_id.as_ref() == Some(&server.client.id)
                    && server.client.origin == self.configured_origin();
                is_same.then(|| self.settings.client_secret.clone())?
            }
            ClientOrigin::Registered { secret, .. } => secret.clone().map(Secret::new),
            ClientOrigin::Document => None,
        };
        let credentials = ClientCredentials::new(&server.client.id, secret);
        if server.client.sends_secret_in_form {
            credentials.send_secret_in_form();
        }
        Some(credentials)
    }

    /// Whether the config still has the client that got tokens from this server.
    pub fn has_client_for(&self, server: &TokenServer) -> bool {
        self.credentials_for(server).is_some()
    }

    /// Gives the reply, and whether the secret went in the form in the end.
    async fn post(
        &self,
        server: &TokenServer,
        url: &str,
        fields: &[(&str, &str)],
    ) -> Result<(OAuthReply, bool), TokenError> {
        let changed = || TokenError::Refused("the config has named another client since".into());
        let credentials = self.credentials_for(server).ok_or_else(changed)?;
        let url = Url::parse(url).map_err(|error| TokenError::Unavailable(error.to_string()))?;
        let reply = credentials
            .post(&self.client, &url, fields)
            .await
            .map_err(|error| TokenError::Unavailable(error.cause))?;
        Ok((reply, credentials.sends_secret_in_form()))
    }

    /// `grant` has the grant's type and its own fields. An answer with no refresh token keeps `earlier_refresh_token`.
    pub async fn request_tokens(
        &self,
        server: &TokenServer,
        grant: &[(&str, &str)],
        earlier_refresh_token: Option<&str>,
    ) -> Result<UpstreamTokens, TokenError> {
        let fields: Vec<_> =
            grant.iter().copied().chain(server.resource.as_deref().map(|it| ("resource", it))).collect();
        let requested_at = now_ms();
        let (reply, sends_secret_in_form) = self.post(server, &server.token_url, &fields).await?;
        let is_header_value =
            |token: &String| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        let access_token = reply.access_token().filter(is_header_value).ok_or_else(|| classify(&reply))?;
        let refresh_token = reply.body.string("refresh_token").filter(|token| !token.is_empty());
        let refresh_token = refresh_token.or(earlier_refresh_token.map(String::from));
        let after = |share: f64| {
            reply.lifetime().map_or(i64::MAX, |lifetime| requested_at + millis(lifetime.mul_f64(share)))
        };
        let mut server = server.clone();
        server.client.sends_secret_in_form = sends_secret_in_form;
        let (renew_after, expire_after) =
            if refresh_token.is_some() { (RENEW_AFTER, EXPIRE_AFTER) } else { (1.0, 1.0) };
        Ok(UpstreamTokens {
            access_token,
            refresh_token,
            renew_at: after(renew_after),
            expires_at: after(expire_after),
            server,
        })
    }

    /// Returns whether the service has taken the tokens back. Ending the refresh token usually ends both.
    pub async fn revoke(&self, tokens: &UpstreamTokens) -> bool {
        let Some(url) = &tokens.server.revocation_url else { return false };
        let revoke_one = async |token: &str, kind: &str| {
            let posted = self.post(&tokens.server, url, &[("token", token), ("token_type_hint", kind)]).await;
            posted.is_ok_and(|(reply, _)| reply.status.is_success())
        };
        match &tokens.refresh_token {
            Some(token) => {
                tokio::join!(
                    revoke_one(token, "refresh_token"),
                    revoke_one(&tokens.access_token, "access_token")
                )
                .0
            }
            None => revoke_one(&tokens.access_token, "access_token").await,
        }
    }
}

fn classify(reply: &OAuthReply) -> TokenError {
    let cause = format!("its token endpoint: {}", reply.describe());
    let says = |codes: &[&str]| {
        matches!(reply.status.as_u16(), 200 | 400 | 401 | 403)
            && codes.iter().any(|code| reply.is_error(code))
    };
    if says(&["invalid_client", "incorrect_client_credentials", "invalid_client_id", "bad_client_secret"]) {
        TokenError::ClientRefused(cause)
    } else if says(&DEAD_TOKEN_ERRORS) {
        TokenError::Refused(cause)
    } else {
        TokenError::Unavailable(cause)
    }
}
