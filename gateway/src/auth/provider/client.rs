//! The requests that the gateway makes to its provider, as an OAuth client.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use url::Url;

use super::error::ProviderError;
use super::github;
use super::oidc::{Occasion, OidcVerifier};
use crate::auth::accounts::users::{ProviderClaims, ProviderTokens};
use crate::auth::discovery::MetadataOrder;
use crate::auth::oauth_client::{ClientCredentials, OAuthReply};
use crate::auth::{discovery, pkce};
use crate::config::{LoginConfig, ProviderKind};
use crate::net::client::HttpClient;
use crate::telemetry::{millis, now_ms};
use crate::util::crypto::{random_id, random_secret};
use crate::util::single_flight::SingleFlight;
use crate::wire::json::Json;

const METADATA_TTL: Duration = Duration::from_secs(3600);
/// The error codes with which providers refuse a user's code or refresh token. Dex uses `invalid_request`, and the
/// last two are GitHub's. Any other error, such as `invalid_client`, is no reason to sign a user out.
#[rustfmt::skip]
const USER_REFUSALS: [&str; 9] = [
    "invalid_grant", "invalid_request", "invalid_token", "access_denied", "consent_required", "interaction_required",
    "login_required", "bad_refresh_token", "bad_verification_code",
];

/// The secrets of one sign-in at the provider. They are the gateway's own: nothing of the client's goes there.
#[derive(Serialize, Deserialize)]
pub struct ProviderLeg {
    nonce: String,
    verifier: String,
}

impl ProviderLeg {
    pub fn generate() -> ProviderLeg {
        ProviderLeg { nonce: random_id(), verifier: random_secret() }
    }
}

/// A token endpoint's answer.
pub struct TokenResponse {
    pub tokens: ProviderTokens,
    pub id_token: Option<String>,
}

pub struct Provider {
    settings: LoginConfig,
    client: HttpClient,
    credentials: ClientCredentials,
    /// `None` for GitHub.
    oidc: Option<OidcVerifier>,
    metadata: ArcSwapOption<(Instant, Json)>,
    discoveries: SingleFlight<(), Result<Json, String>>,
}

impl Provider {
    /// Connects to nothing yet.
    pub fn new(settings: &LoginConfig) -> Result<Provider, String> {
        Ok(Provider {
            settings: settings.clone(),
            client: HttpClient::new(settings.tls.as_ref())?,
            credentials: ClientCredentials::new(&settings.client_id, settings.client_secret.clone()),
            oidc: (settings.kind == ProviderKind::Oidc).then(|| OidcVerifier::new(settings)).transpose()?,
            metadata: None.into(),
            discoveries: SingleFlight::default(),
        })
    }

    /// Whether `settings` would make the same requests, so that a reload can keep the metadata and keys.
    pub fn is_same_as(&self, settings: &LoginConfig) -> bool {
        let own = &self.settings;
        (own.kind, own.issuer(), &own.client_id, &own.client_secret)
            == (settings.kind, settings.issuer(), &settings.client_id, &settings.client_secret)
            && (&own.tls, &own.scope, &own.params) == (&settings.tls, &settings.scope, &settings.params)
    }

    /// Starts fetching the keys of its ID tokens.
    pub fn start(&self) {
        if let Some(oidc) = &self.oidc {
            oidc.start();
        }
    }

    /// Metadata that is out of date still serves, while it is fetched again.
    pub async fn metadata(self: &Arc<Self>) -> Result<Json, ProviderError> {
        let discover = || self.clone().discover();
        let Some(known) = self.metadata.load_full() else {
            return self.discoveries.join((), (), discover).work.await.map_err(ProviderError::Unavailable);
        };
        if known.0.elapsed() > METADATA_TTL {
            self.discoveries.join_detached((), (), discover);
        }
        Ok(known.1.clone())
    }

    async fn discover(self: Arc<Self>) -> Result<Json, String> {
        let metadata = match self.settings.kind {
            ProviderKind::Oidc => {
                discovery::issuer_metadata(&self.client, self.settings.issuer(), MetadataOrder::OpenIdFirst)
                    .await?
            }
            ProviderKind::Github => github::metadata(self.settings.issuer()),
        };
        for name in ["authorization_endpoint", "token_endpoint"] {
            discovery::endpoint(&metadata, name)?;
        }
        let methods = discovery::listed(&metadata, "token_endpoint_auth_methods_supported");
        if methods.is_some_and(|methods| !methods.iter().any(|method| method == "client_secret_basic")) {
            self.credentials.send_secret_in_form();
        }
        self.metadata.store(Some(Arc::new((Instant::now(), metadata.clone()))));
        Ok(metadata)
    }

    fn scope(&self, metadata: &Json) -> String {
        match self.settings.kind {
            _ if !self.settings.scope.is_empty() => self.settings.scope.join(" "),
            ProviderKind::Github => github::DEFAULT_SCOPE.into(),
            ProviderKind::Oidc if discovery::offers_offline_access(metadata) == Some(true) => {
                "openid email profile offline_access".into()
            }
            ProviderKind::Oidc => "openid email profile".into(),
        }
    }

    /// What the gateway asks the provider for, for the consent page.
    pub fn described_scope(&self) -> String {
        self.scope(&Json::NULL).replace(' ', ", ")
    }

    /// The address of the provider's sign-in page.
    pub async fn sign_in_url(
        self: &Arc<Self>,
        callback: &str,
        state: &str,
        leg: &ProviderLeg,
    ) -> Result<Url, ProviderError> {
        let metadata = self.metadata().await?;
        let mut url =
            discovery::endpoint(&metadata, "authorization_endpoint").map_err(ProviderError::Unavailable)?;
        let scope = self.scope(&metadata);
        let challenge = pkce::challenge_of(&leg.verifier);
        let mut params = IndexMap::from([
            ("response_type", "code"),
            ("client_id", &self.settings.client_id),
            ("redirect_uri", callback),
            ("scope", &scope),
            ("state", state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ]);
        if self.oidc.is_some() {
            params.insert("nonce", &leg.nonce);
            params.extend(discovery::refresh_token_params(&metadata, &scope));
        }
        params.extend(self.settings.params.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        url.query_pairs_mut().extend_pairs(params.into_iter().filter(|(_, value)| !value.is_empty()));
        Ok(url)
    }

    /// Exchanges the code of a callback, whose `iss` parameter was `named_issuer`.
    pub async fn redeem(
        self: &Arc<Self>,
        callback: &str,
        code: &str,
        named_issuer: Option<&str>,
        leg: &ProviderLeg,
    ) -> Result<TokenResponse, ProviderError> {
        // GitHub has no metadata that would say what its `iss` is.
        if self.oidc.is_some() && !discovery::is_answer_from(&self.metadata().await?, named_issuer) {
            return Err(ProviderError::Invalid("the callback's `iss` is not the provider's".into()));
        }
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", callback),
            ("code_verifier", &leg.verifier),
        ];
        self.read_tokens(&self.post(&fields).await?)
    }

    /// The claims of a sign-in's ID token alone, if it has a valid one.
    pub async fn id_claims(&self, response: &TokenResponse, leg: &ProviderLeg) -> Option<Json> {
        let occasion = Occasion::SignIn { nonce: &leg.nonce };
        self.oidc.as_ref()?.verify(response.id_token.as_ref()?, occasion).await.ok().map(Json::from)
    }

    /// Finds out who has signed in.
    pub async fn first_claims(
        self: &Arc<Self>,
        response: &TokenResponse,
        leg: &ProviderLeg,
    ) -> Result<ProviderClaims, ProviderError> {
        self.claims(response, Occasion::SignIn { nonce: &leg.nonce }).await
    }

    /// Finds out whether the provider takes the gateway's id and secret, by sending it a made-up code.
    pub async fn try_credentials(self: &Arc<Self>, callback: &str) -> Result<(), ProviderError> {
        let fields =
            [("grant_type", "authorization_code"), ("code", "trunkline-check"), ("redirect_uri", callback)];
        match self.read_tokens(&self.post(&fields).await?) {
            Err(error @ ProviderError::ClientRefused(_)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Renews the tokens. The answer must be saved before anything else, since `refresh_token` may be used up.
    pub async fn refresh(self: &Arc<Self>, refresh_token: &str) -> Result<TokenResponse, ProviderError> {
        // Entra ID narrows a refresh that names no scope. Others refuse one that names more than the user granted.
        let scope = self.scope(&self.metadata().await?);
        let fields = [("grant_type", "refresh_token"), ("refresh_token", refresh_token), ("scope", &scope)];
        let without_scope = &fields[..2];
        let mut reply = self.post(if self.oidc.is_some() { &fields } else { without_scope }).await?;
        if reply.is_error("invalid_scope") {
            reply = self.post(without_scope).await?;
        }
        let mut response = self.read_tokens(&reply)?;
        let kept = response.tokens.refresh_token.get_or_insert_with(|| refresh_token.into());
        response.tokens.keeps_refresh_token = kept == refresh_token;
        Ok(response)
    }

    /// The user's claims as they are now.
    pub async fn current_claims(
        self: &Arc<Self>,
        response: &TokenResponse,
        earlier: &ProviderClaims,
    ) -> Result<ProviderClaims, ProviderError> {
        match self.claims(response, Occasion::Refresh { earlier }).await {
            // The provider has just renewed this token, so its API's refusal of it is a fault of its own.
            Err(ProviderError::Refused(cause)) if response.tokens.refresh_token.is_some() => {
                Err(ProviderError::Unavailable(cause))
            }
            claims => claims,
        }
    }

    async fn claims(
        self: &Arc<Self>,
        response: &TokenResponse,
        occasion: Occasion<'_>,
    ) -> Result<ProviderClaims, ProviderError> {
        let access_token = &response.tokens.access_token;
        match &self.oidc {
            Some(oidc) => {
                oidc.claims(
                    &self.client,
                    &self.metadata().await?,
                    access_token,
                    response.id_token.as_deref(),
                    occasion,
                )
                .await
            }
            None => github::claims(&self.client, self.settings.issuer(), access_token).await,
        }
    }

    async fn post(self: &Arc<Self>, fields: &[(&str, &str)]) -> Result<OAuthReply, ProviderError> {
        let url = discovery::endpoint(&self.metadata().await?, "token_endpoint")
            .map_err(ProviderError::Unavailable)?;
        self.credentials.post(&self.client, &url, fields).await.map_err(|error| {
            if error.may_have_run {
                ProviderError::NoAnswer(error.cause)
            } else {
                ProviderError::Unavailable(error.cause)
            }
        })
    }

    fn read_tokens(&self, reply: &OAuthReply) -> Result<TokenResponse, ProviderError> {
        let Some(access_token) = reply.access_token() else {
            // GitHub sends its errors under the status 200.
            let is_refusal = matches!(reply.status.as_u16(), 200 | 400 | 401 | 403)
                && USER_REFUSALS.iter().any(|code| reply.is_error(code));
            let cause = format!("its token endpoint: {}", reply.describe());
            return Err(
                if reply.is_error("invalid_client") || reply.is_error("incorrect_client_credentials") {
                    ProviderError::ClientRefused(format!(
                        "{cause}; check `auth.login.client_id` and `client_secret`"
                    ))
                } else if is_refusal {
                    ProviderError::Refused(cause)
                } else {
                    ProviderError::Unavailable(cause)
                },
            );
        };
        let tokens = ProviderTokens {
            access_token,
            access_expires_at: reply.lifetime().map(|lifetime| now_ms() + millis(lifetime)),
            refresh_token: reply.body.string("refresh_token").filter(|token| !token.is_empty()),
            is_lasting: self.oidc.is_none() && reply.lifetime().is_none(),
            ..ProviderTokens::default()
        };
        Ok(TokenResponse { tokens, id_token: reply.body.string("id_token") })
    }
}
