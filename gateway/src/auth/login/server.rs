//! The state that the authorization server's steps share.

use std::sync::Arc;

use url::Url;

use super::admission::UserAdmission;
use super::documents::ClientDocuments;
use super::error::OAuthError;
use super::pacing::{CallbackPacer, RefreshCounter};
use super::params::FormParams;
use crate::auth::accounts::Accounts;
use crate::auth::accounts::users::{self, StoredUser};
use crate::auth::provider::Provider;
use crate::cluster::Sealer;
use crate::config::{Auth, LoginConfig, Registration, is_loopback_host};
use crate::util::single_flight::SingleFlight;
use crate::wire::json::{Json, Object};

/// `auth.login`, ready to use. It connects to nothing until it is used.
pub struct Login {
    pub auth: Auth,
    pub settings: LoginConfig,
    pub provider: Arc<Provider>,
    /// What access tokens are sealed to, so that no gateway with another `public_url` takes them.
    pub audience: String,
    pub(super) documents: Arc<ClientDocuments>,
    /// The questions to the provider that are under way, by user. `None` is a user who is signed out.
    pub(super) rechecks: SingleFlight<String, Result<Option<StoredUser>, OAuthError>>,
    pub(super) callbacks: CallbackPacer,
    pub(super) refreshes: RefreshCounter,
}

impl Login {
    pub fn new(
        auth: &Auth,
        settings: &LoginConfig,
        audience: String,
        previous: Option<&Login>,
    ) -> Result<Login, String> {
        let provider = match previous {
            Some(previous) if previous.provider.is_same_as(settings) => previous.provider.clone(),
            _ => Arc::new(Provider::new(settings)?),
        };
        Ok(Login {
            auth: auth.clone(),
            settings: settings.clone(),
            provider,
            audience,
            documents: Arc::new(ClientDocuments::new(settings)?),
            rechecks: SingleFlight::default(),
            callbacks: CallbackPacer::default(),
            refreshes: RefreshCounter::default(),
        })
    }

    /// Applies the config to a stored user's claims. `None` unless they may sign in, and are still who they were,
    /// which a change of `issuer` or of `claims.sub` ends.
    pub fn admit(&self, user_id: &str, provider_claims: &Json) -> Option<UserAdmission> {
        UserAdmission::of(&self.auth, &self.settings, provider_claims)
            .filter(|admission| admission.refusal.is_none() && users::id_of(&admission.caller.id) == user_id)
    }

    /// Whether the config lets in the stored claims. If it doesn't, a refusal of new ones may be due to a slip in the
    /// config rather than to a change of the account, and so deletes nothing.
    pub(super) fn admits(&self, stored: &StoredUser) -> bool {
        self.admit(&stored.id, &stored.user.claims.merged()).is_some()
    }
}

/// The authorization server, as one request finds it.
#[derive(Clone)]
pub struct AuthorizationServer {
    pub login: Arc<Login>,
    pub accounts: Arc<Accounts>,
    pub sealer: Arc<Sealer>,
    /// The gateway's URL, with no trailing slash.
    pub issuer: String,
}

impl AuthorizationServer {
    /// The one address to register at the provider.
    pub fn callback_url(&self) -> String {
        format!("{}/oauth/callback", self.issuer)
    }

    /// The metadata of RFC 8414.
    pub fn metadata(&self) -> Object {
        let settings = &self.login.settings;
        let endpoint = |name| format!("{}/oauth/{name}", self.issuer);
        let scopes: Vec<&str> =
            self.login.auth.scopes_supported.iter().map(String::as_str).chain(["offline_access"]).collect();
        let auth_methods = Json::literal(r#"["none","client_secret_basic","client_secret_post"]"#);
        Object::new()
            .with("issuer", &*self.issuer)
            .with("authorization_endpoint", endpoint("authorize"))
            .with("token_endpoint", endpoint("token"))
            .with("revocation_endpoint", endpoint("revoke"))
            .with_some(
                "registration_endpoint",
                settings.offers(Registration::Dynamic).then(|| endpoint("register")),
            )
            .with("client_id_metadata_document_supported", settings.offers(Registration::Document))
            .with("scopes_supported", Json::of(&scopes))
            .with("response_types_supported", Json::literal(r#"["code"]"#))
            .with("response_modes_supported", Json::literal(r#"["query"]"#))
            .with("grant_types_supported", Json::literal(r#"["authorization_code","refresh_token"]"#))
            .with("code_challenge_methods_supported", Json::literal(r#"["S256"]"#))
            .with("token_endpoint_auth_methods_supported", &auth_methods)
            .with("revocation_endpoint_auth_methods_supported", auth_methods)
            .with("authorization_response_iss_parameter_supported", true)
    }

    /// Refuses a request for a token that is meant for another server (RFC 8707). A request may name no resource, or
    /// several.
    pub(super) fn check_resources(&self, params: &FormParams) -> Result<(), OAuthError> {
        if params.all("resource").all(|resource| is_under(&self.issuer, resource)) {
            return Ok(());
        }
        Err(OAuthError::new(
            "invalid_target",
            format!("The resource must be this gateway, at {}.", self.issuer),
        ))
    }
}

fn is_under(issuer: &str, resource: &str) -> bool {
    let (Ok(issuer), Ok(resource)) = (Url::parse(issuer), Url::parse(resource)) else { return false };
    // A gateway on loopback is reached as `localhost` and as 127.0.0.1.
    let is_loopback = |url: &Url| url.host_str().is_some_and(is_loopback_host);
    let is_same_host = issuer.host() == resource.host() || (is_loopback(&issuer) && is_loopback(&resource));
    let rest = resource.path().strip_prefix(issuer.path().trim_end_matches('/'));
    is_same_host
        && (issuer.scheme(), issuer.port()) == (resource.scheme(), resource.port())
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        && resource.fragment().is_none()
}

#[cfg(test)]
mod tests {
    use super::is_under;

    #[test]
    fn a_resource_is_the_gateways_only_under_its_own_origin_and_prefix() {
        let issuer = "https://example.com/gateway";
        for own in [
            "https://example.com/gateway",
            "https://EXAMPLE.com:443/gateway/mcp/team",
            "https://example.com/gateway/",
        ] {
            assert!(is_under(issuer, own), "{own}");
        }
        for foreign in [
            "https://example.com/gateway2/mcp",
            "https://example.com/gateway/../other",
            "https://example.com/mcp",
            "https://example.com.evil.test/gateway",
            "https://example.com:8443/gateway",
            "http://example.com/gateway",
            "/gateway/mcp",
        ] {
            assert!(!is_under(issuer, foreign), "{foreign}");
        }
        assert!(is_under("http://127.0.0.1:8080", "http://localhost:8080/mcp"));
        assert!(!is_under("http://127.0.0.1:8080", "http://localhost:8081/mcp"));
    }
}
