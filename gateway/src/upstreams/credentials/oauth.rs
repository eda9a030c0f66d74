//! Token requests: the client credentials grant (RFC 6749) and token exchange (RFC 8693).

use std::time::SystemTime;

use http::StatusCode;

use super::issued::IssuedToken;
use crate::auth::oauth_client::{ClientCredentials, OAuthReply};
use crate::call::{Blame, Caller, Code, Failure, Fault};
use crate::config::{OAuthClient, UpstreamConfig};
use crate::net::client::HttpClient;

/// The error codes of RFC 6749 that refuse the gateway as a client, whichever user it asks for.
const CLIENT_REFUSALS: [&str; 3] = ["invalid_client", "unauthorized_client", "unsupported_grant_type"];
const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

/// An authorization server's token endpoint, and the gateway's client settings for it.
pub struct TokenEndpoint {
    settings: OAuthClient,
    resource: Option<String>,
    client: HttpClient,
    credentials: ClientCredentials,
}

pub fn fetch_failure(cause: &str) -> Failure {
    let advice = "The gateway can't get its token for the service behind this, and nothing was run. It is safe to try again.";
    Failure::new(Code::Unavailable, advice)
        .blaming(Blame::Refusal)
        .because(format!("no token from its token_url: {cause}"))
}

impl TokenEndpoint {
    pub fn new(settings: &OAuthClient, upstream: &UpstreamConfig) -> Result<TokenEndpoint, String> {
        let client = HttpClient::for_upstream(upstream, settings.tls.as_ref())?;
        let resource = settings
            .resource
            .clone()
            .or_else(|| upstream.resource_indicator())
            .filter(|resource| !resource.is_empty());
        let credentials = ClientCredentials::new(&settings.client_id, settings.client_secret.clone());
        Ok(TokenEndpoint { settings: settings.clone(), resource, client, credentials })
    }

    pub async fn client_credentials(&self) -> Result<IssuedToken, Failure> {
        self.read_token(&self.request(&[("grant_type", "client_credentials")]).await?)
    }

    pub async fn exchange(&self, caller: Option<&Caller>) -> Result<IssuedToken, Failure> {
        let denied = |advice| Failure::new(Code::Denied, advice).with_fault(Fault::Caller);
        let (token, expires) = match caller {
            Some(Caller { provider_token: Some(source), .. }) => source.get().await?,
            Some(Caller { token: Some(token), expires, .. }) => (token.clone(), *expires),
            _ => {
                return Err(denied(
                    "This service acts in the user's name. Sign in with a token, not an API key.",
                ));
            }
        };
        let grant = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("subject_token", token.expose()),
            ("subject_token_type", ACCESS_TOKEN),
            ("requested_token_type", ACCESS_TOKEN),
        ];
        let reply = self.request(&grant).await?;
        let mut issued = self.read_token(&reply).map_err(|failure| {
            if failure.fault == Fault::Credential || !matches!(reply.status.as_u16(), 400 | 403) {
                return failure;
            }
            denied("Your token could not be exchanged for this service. Sign in again, or ask for access.")
                .because(failure.reason())
        })?;
        // The new token must not outlast the one that it was exchanged for.
        let remaining = expires.and_then(|expires| expires.duration_since(SystemTime::now()).ok());
        issued.lifetime = issued.lifetime.into_iter().chain(remaining).min();
        Ok(issued)
    }

    /// Reads the reply. If it refuses the `resource` parameter, as Entra ID's does, the failure names the cure.
    fn read_token(&self, reply: &OAuthReply) -> Result<IssuedToken, Failure> {
        if let Some(token) = reply.access_token() {
            return Ok(IssuedToken { token, lifetime: reply.lifetime() });
        }
        let mut cause = reply.describe();
        let description = reply.body.string("error_description").unwrap_or_default();
        let blames_resource =
            reply.is_error("invalid_target") || description.to_lowercase().contains("resource");
        if self.resource.is_some() && blames_resource {
            cause += "; if the provider takes no `resource` parameter, set `resource: \"\"`";
        }
        let failure = fetch_failure(&cause);
        if reply.status == StatusCode::UNAUTHORIZED || CLIENT_REFUSALS.iter().any(|code| reply.is_error(code))
        {
            let advice = "The gateway's own credentials for the service behind this are refused, and nothing was run. Ask the gateway's operator to check them.";
            return Err(failure.advising(advice).with_fault(Fault::Credential));
        }
        Err(failure)
    }

    async fn request(&self, grant: &[(&str, &str)]) -> Result<OAuthReply, Failure> {
        let OAuthClient { token_url, scope, audience, .. } = &self.settings;
        let scope = Some(scope.join(" ")).filter(|scope| !scope.is_empty());
        let optional = [
            ("scope", scope.as_deref()),
            ("audience", audience.as_deref()),
            ("resource", self.resource.as_deref()),
        ];
        let mut fields = grant.to_vec();
        fields.extend(optional.into_iter().filter_map(|(name, value)| Some((name, value?))));
        self.credentials
            .post(&self.client, &token_url.0, &fields)
            .await
            .map_err(|error| fetch_failure(&error.cause))
    }
}
