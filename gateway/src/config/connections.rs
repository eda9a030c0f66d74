//! The settings with which each user connects their own account to an upstream.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::sign_in::Registration;
use super::tls::ClientTls;
use super::values::{HttpUrl, Secret};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AuthorizationCode {
    /// The gateway's client id there. Default: the gateway registers itself.
    pub client_id: Option<String>,
    /// Its secret, which needs `issuer` or `token_url`.
    pub client_secret: Option<Secret>,
    /// The scopes to ask for. Default: those that the upstream names.
    pub scope: Vec<String>,
    /// The resource to ask for (RFC 8707). Default: the one that the upstream names; `""` sends none.
    pub resource: Option<String>,
    /// More parameters for its sign-in page. An empty value removes a default one.
    pub params: IndexMap<String, String>,
    /// Certificates for reaching the authorization server. Default: the upstream's `tls`.
    pub tls: Option<ClientTls>,
    /// How the gateway makes itself known without a `client_id`, the preferred way first. Default `[dynamic, document]`.
    registration: Option<Vec<Registration>>,
    /// Where the authorization server's metadata is fetched. Default: where the upstream says.
    pub issuer: Option<String>,
    /// Its sign-in page, for a service with no metadata.
    pub authorization_url: Option<HttpUrl>,
    /// Its token endpoint.
    pub token_url: Option<HttpUrl>,
    /// Its revocation endpoint (RFC 7009).
    pub revocation_url: Option<HttpUrl>,
}

impl AuthorizationCode {
    pub fn registration(&self) -> &[Registration] {
        self.registration.as_deref().unwrap_or(&[Registration::Dynamic, Registration::Document])
    }
}

/// A value that each user enters in the console.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UserSecret {
    /// What the user is asked for.
    pub description: Option<String>,
    /// The page on which they can get one.
    pub url: Option<HttpUrl>,
    /// A regular expression that the value must match.
    pub pattern: Option<String>,
}
