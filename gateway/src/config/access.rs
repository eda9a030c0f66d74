//! The settings for sign-in, policy, rate limits and hooks.

use std::num::NonZeroU32;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::error::FileLine;
use super::globs::Globs;
use super::short_or::ShortOr;
use super::sign_in::{ClaimMapping, IntrospectionConfig, IssuedKeysConfig, LoginConfig};
use super::tls::ClientTls;
use super::values::{FileText, FixedHeaders, HttpUrl, Secret, TimeSpan};
use crate::expr::{APPROVER, ARGS, CALLER, Expr, SEEN, TOOL, WithVariables};
use crate::util::crypto::{hex, sha256};

#[derive(Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// The issuers whose tokens are accepted.
    pub jwt: Vec<IssuerConfig>,
    /// Fixed keys, sent as a bearer token or as `X-API-Key`.
    pub api_keys: Vec<ApiKey>,
    /// Signs people in through a provider, so that a client needs only the gateway's URL.
    pub login: Option<LoginConfig>,
    /// API keys that are made by command or in the console, and kept in the store.
    pub issued_keys: Option<IssuedKeysConfig>,
    /// Asks a provider about opaque tokens.
    pub introspection: Option<IntrospectionConfig>,
    /// The scopes that clients are told to ask for when they sign in.
    pub scopes_supported: Vec<String>,
    /// Scopes that a broader one also grants.
    pub scope_implies: IndexMap<String, Vec<String>>,
}

impl Auth {
    /// The providers whose own tokens are accepted.
    pub fn outside_issuers(&self) -> impl Iterator<Item = &str> {
        let introspected = self.introspection.iter().map(|introspection| &*introspection.issuer);
        self.jwt.iter().map(|issuer| &*issuer.issuer).chain(introspected)
    }

    /// Whether a client can get a token by OAuth, here or at a provider.
    pub fn has_authorization_server(&self) -> bool {
        self.login.is_some() || self.outside_issuers().next().is_some()
    }
}

/// An issuer of JWTs, and how its tokens are verified.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IssuerConfig {
    /// The tokens' `iss`. Keys are discovered from it, unless another source is given.
    pub issuer: String,
    /// A token's `aud` must hold one of these.
    pub audience: Vec<String>,
    /// Claims to add to `caller`, as expressions over the token's `claims`. They may set `aud` and `sub`.
    #[serde(default)]
    pub claims: ClaimMapping,
    /// Where to fetch the keys.
    pub jwks_url: Option<HttpUrl>,
    /// A file that holds the keys.
    pub jwks_file: Option<FileText>,
    /// A shared HMAC secret of 32 bytes or more.
    pub secret: Option<Secret>,
    /// How far clocks may differ. Default `30s`.
    pub leeway: Option<TimeSpan>,
    /// Certificates for fetching keys.
    pub tls: Option<ClientTls>,
    #[serde(skip)]
    pub place: Option<FileLine>,
}

impl IssuerConfig {
    /// The settings that find an issuer's keys by discovery.
    pub fn discovered(issuer: &str, tls: Option<ClientTls>) -> IssuerConfig {
        IssuerConfig {
            issuer: issuer.into(),
            audience: Vec::new(),
            claims: ClaimMapping::new(),
            jwks_url: None,
            jwks_file: None,
            secret: None,
            leeway: None,
            tls,
            place: None,
        }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApiKey {
    /// The key itself.
    pub key: Option<Secret>,
    /// Its SHA-256 digest in hex, in place of `key`.
    pub sha256: Option<String>,
    /// Who the key signs in.
    pub sub: String,
    /// More claims for `caller`, such as `groups` and `scopes`.
    #[serde(default)]
    pub claims: serde_json::Map<String, serde_json::Value>,
}

impl ApiKey {
    /// The key's SHA-256 digest, in lower-case hex.
    pub fn digest(&self) -> String {
        let of_key = self.key.as_ref().map(|key| hex(&sha256(key.expose().trim().as_bytes())));
        of_key.or_else(|| self.sha256.clone()).unwrap_or_default().to_lowercase()
    }
}

/// What a rule, limit, hook or endpoint applies to. The short form is a list of globs of tool names.
pub type Selection = ShortOr<Globs, Selector>;

/// Selects tools, prompts and resources by their names and upstreams.
#[derive(Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selector {
    /// Globs of upstream names. Alone, it selects all that they offer; else it narrows the other keys.
    pub upstreams: Option<Globs>,
    /// Globs of exposed tool names.
    pub tools: Option<Globs>,
    /// Globs of exposed prompt names.
    pub prompts: Option<Globs>,
    /// Globs of resource URIs.
    pub resources: Option<Globs>,
}

/// One rule of `policy`.
#[derive(Default, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleConfig {
    /// What audit lines and the console call the rule.
    pub name: Option<String>,
    /// What the rule allows.
    pub allow: Option<Selection>,
    /// What it denies. Deny wins.
    pub deny: Option<Selection>,
    /// The tools whose calls the user must accept first.
    pub confirm: Option<Selection>,
    /// The tools whose calls wait until someone approves them in the console.
    pub approve: Option<Selection>,
    /// Who may decide, for an `approve` rule: an expression over `approver`, who is never the caller. Default: the caller.
    pub by: Option<WithVariables<Expr, { APPROVER | CALLER | TOOL | ARGS }>>,
    /// An expression over `caller` and `tool`. It also decides what is listed.
    pub when: Option<WithVariables<Expr, { CALLER | TOOL }>>,
    /// An expression that may also read `args` and `seen`, checked at the call.
    pub when_args: Option<WithVariables<Expr, { CALLER | TOOL | ARGS | SEEN }>>,
    /// Scopes that a call needs, for an `allow` rule.
    pub scopes: Vec<String>,
    /// What to tell the caller.
    pub message: Option<String>,
    #[serde(skip)]
    pub place: Option<FileLine>,
    /// A digest of the rule as it is written.
    #[serde(skip)]
    pub digest: u64,
}

impl RuleConfig {
    pub fn reads_seen(&self) -> bool {
        self.when_args.as_ref().is_some_and(|condition| condition.variables() & SEEN != 0)
    }

    /// `allow`, `deny`, `confirm` and `approve`, of which a rule has one.
    pub fn selections(&self) -> [&Option<Selection>; 4] {
        [&self.allow, &self.deny, &self.confirm, &self.approve]
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RateLimitConfig {
    /// Globs of exposed tool names. Default: all tools.
    pub tools: Option<Globs>,
    /// In place of `tools`: what the limit counts, written as in a policy rule, so it can name prompts and resources.
    pub select: Option<Selection>,
    /// An expression whose every value has its own bucket. Default `caller.id`.
    pub per: Option<WithVariables<Expr, { CALLER | TOOL }>>,
    /// Calls in one `window`.
    pub limit: NonZeroU32,
    /// The time over which `limit` counts. Default `1m`.
    pub window: Option<TimeSpan>,
    /// An expression that says whether the limit applies.
    pub when: Option<WithVariables<Expr, { CALLER | TOOL }>>,
    /// A digest of this limit's settings. It names the buckets, so that they outlive a reload and are
    /// shared by replicas.
    #[serde(skip)]
    pub digest: u64,
}

/// A webhook that may refuse or change calls and results.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookConfig {
    /// Where to post.
    pub url: HttpUrl,
    /// Globs of exposed tool names. Default: all tools.
    pub tools: Option<Globs>,
    /// In place of `tools`: what the hook sees, written as in a policy rule, so it can name prompts and resources.
    pub select: Option<Selection>,
    /// When the hook is asked. Default `[call, result]`.
    pub stages: Option<Vec<Stage>>,
    /// Sent with every request.
    #[serde(default)]
    pub headers: FixedHeaders,
    /// How long the hook may take to answer. Default `2s`.
    pub timeout: Option<TimeSpan>,
    /// Certificates for reaching it.
    pub tls: Option<ClientTls>,
}

/// When a hook is asked: before the call is sent, or once its result is in.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Call,
    Result,
}
