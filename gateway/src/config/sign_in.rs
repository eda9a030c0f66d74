//! The settings for signing in through the gateway: `auth.login`, issued keys, introspection, the console, and the
//! store that they need.

use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::tls::ClientTls;
use super::url_pattern::UrlPattern;
use super::values::{HttpUrl, Secret, TimeSpan};
use crate::expr::{CALLER, CLAIMS, Expr, WithVariables};

const DAY: u64 = 86_400;
const GITHUB: &str = "https://github.com";
/// The `iss` of a service key's caller.
pub const ISSUED_KEY_ISSUER: &str = "issued-key";

/// Claims to add to `caller`, as expressions over those that a provider gave.
pub type ClaimMapping = IndexMap<String, WithVariables<Expr, CLAIMS>>;

/// The provider that people sign in with, and the clients that they may sign in to.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoginConfig {
    /// The kind of provider. Default `oidc`.
    #[serde(rename = "type")]
    pub kind: ProviderKind,
    /// The provider's issuer URL. For `github` the default is `https://github.com`.
    issuer: Option<String>,
    /// The id of the gateway's application at the provider.
    pub client_id: String,
    /// That application's secret.
    pub client_secret: Option<Secret>,
    /// Certificates for reaching the provider.
    pub tls: Option<ClientTls>,
    /// What to ask the provider for. Default `openid email profile`, with `offline_access` if it is offered.
    pub scope: Vec<String>,
    /// More parameters for the provider's sign-in page. An empty value removes a default one.
    pub params: IndexMap<String, String>,
    /// Claims to add to `caller`, as expressions over the `claims` of the ID token and userinfo.
    pub claims: ClaimMapping,
    /// An expression that says who may sign in. Required for Google and GitHub.
    pub when: Option<WithVariables<Expr, { CALLER | CLAIMS }>>,
    /// An expression that gives the scopes which this user may be granted. Default: `scopes_supported`.
    pub scopes: Option<WithVariables<Expr, { CALLER | CLAIMS }>>,
    /// Redirect URIs to allow beside loopback and those of well-known clients, or `*`.
    pub redirect_uris: Vec<String>,
    /// How clients may make themselves known. Default `[document, dynamic]`.
    pub registration: Vec<Registration>,
    /// Globs of the URLs that a client's metadata document may have. Default: any public host.
    pub client_urls: Option<Vec<UrlPattern>>,
    /// Clients that are registered by hand.
    pub clients: Vec<ClientConfig>,
    /// How long an access token lasts, and so how soon a change at the provider takes effect. Default `1h`.
    pub token_ttl: TimeSpan,
    /// How long a client stays signed in without refreshing. Default `30d`.
    pub idle_timeout: TimeSpan,
    /// How long a client stays signed in at most. Default `90d`.
    pub max_age: TimeSpan,
    /// How long a replaced refresh token still gets its successor. Default `5m`.
    pub reuse_window: TimeSpan,
}

impl Default for LoginConfig {
    fn default() -> LoginConfig {
        LoginConfig {
            kind: ProviderKind::Oidc,
            issuer: None,
            client_id: String::new(),
            client_secret: None,
            tls: None,
            scope: Vec::new(),
            params: IndexMap::new(),
            claims: IndexMap::new(),
            when: None,
            scopes: None,
            redirect_uris: Vec::new(),
            registration: vec![Registration::Document, Registration::Dynamic],
            client_urls: None,
            clients: Vec::new(),
            token_ttl: TimeSpan::seconds(3600),
            idle_timeout: TimeSpan::seconds(30 * DAY),
            max_age: TimeSpan::seconds(90 * DAY),
            reuse_window: TimeSpan::seconds(300),
        }
    }
}

impl LoginConfig {
    /// The `iss` of those who sign in.
    pub fn issuer(&self) -> &str {
        match self.kind {
            ProviderKind::Oidc => self.issuer.as_deref().unwrap_or_default(),
            ProviderKind::Github => self.issuer.as_deref().unwrap_or(GITHUB).trim_end_matches('/'),
        }
    }

    pub fn is_google(&self) -> bool {
        self.issuer().parse::<HttpUrl>().is_ok_and(|url| url.0.host_str() == Some("accounts.google.com"))
    }

    pub fn offers(&self, registration: Registration) -> bool {
        self.registration.contains(&registration)
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProviderKind {
    Oidc,
    Github,
}

/// By a client id metadata document, or by dynamic client registration (RFC 7591).
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Registration {
    Document,
    Dynamic,
}

/// A client that is registered by hand.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientConfig {
    /// The id that the client sends.
    pub client_id: String,
    /// The secret that it must send for its tokens. Leave it out for a public client.
    pub client_secret: Option<Secret>,
    /// What the consent page calls it. Default: its id.
    pub name: Option<String>,
    /// Where it gets its codes. A loopback address matches on any port.
    pub redirect_uris: Vec<String>,
}

/// API keys that are kept in the store.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IssuedKeysConfig {
    /// The longest that a new key may last. Default `90d`.
    pub max_ttl: TimeSpan,
    /// An expression that says who may make keys for themselves in the console. Default: nobody.
    pub personal: Option<WithVariables<Expr, CALLER>>,
}

impl Default for IssuedKeysConfig {
    fn default() -> IssuedKeysConfig {
        IssuedKeysConfig { max_ttl: TimeSpan::seconds(90 * DAY), personal: None }
    }
}

impl IssuedKeysConfig {
    /// How long a key lasts if its maker doesn't say.
    pub fn default_ttl(&self) -> Duration {
        self.max_ttl.0.min(Duration::from_secs(30 * DAY))
    }
}

/// A provider's endpoint that says whose an opaque token is (RFC 7662).
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IntrospectionConfig {
    /// The introspection endpoint.
    pub url: HttpUrl,
    /// The callers' `iss`. An answer that names another issuer is refused.
    pub issuer: String,
    /// An answer's `aud` must hold one of these.
    pub audience: Vec<String>,
    /// The gateway's client id at the provider.
    pub client_id: String,
    /// Its secret.
    pub client_secret: Option<Secret>,
    /// Claims to add to `caller`, as expressions over the answer's `claims`. They may set `aud` and `sub`.
    #[serde(default)]
    pub claims: ClaimMapping,
    /// How long an answer is kept. Default `1m`.
    pub ttl: Option<TimeSpan>,
    /// Certificates for reaching it.
    pub tls: Option<ClientTls>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConsoleConfig {
    /// An expression that says who is an admin. Default: nobody.
    pub admins: Option<WithVariables<Expr, CALLER>>,
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StoreConfig {
    /// A `postgres://` URL, with any password.
    pub url: Secret,
    /// Certificates for reaching it. With these, TLS is required.
    pub tls: Option<ClientTls>,
}
