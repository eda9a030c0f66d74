//! The settings of one upstream.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Deserialize;

use super::confinement::Confinement;
use super::connections::{AuthorizationCode, UserSecret};
use super::error::{ConfigError, FileLine};
use super::expose::ExposeFilter;
use super::fallback::FallbackSetting;
use super::files::digest;
use super::globs::Globs;
use super::sandbox::SandboxConfig;
use super::secrets::is_secret_name;
use super::short_or::ShortOr;
use super::switch::Switch;
use super::tls::ClientTls;
use super::tool::{CacheScope, ToolSettings, Tools};
use super::values::{
    FilePath, FileText, HeaderKey, HttpUrl, MarkedText, Protocol, Secret, TimeSpan, non_zero,
};
use crate::expr::{CALL_VARIABLES, CALLER, Compile, SECRETS, Template, WithVariables};

type HeaderTemplate = WithVariables<Template, { CALL_VARIABLES | SECRETS }>;

/// The longest tool name that model APIs take.
pub const DEFAULT_MAX_NAME: usize = 64;

const PACKAGE_RUNNERS: [&str; 11] =
    ["npx", "npm", "pnpm", "pnpx", "yarn", "bunx", "uv", "uvx", "pipx", "docker", "podman"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UpstreamConfig {
    /// Without it, `command` means stdio, and `url` means MCP with the transport detected.
    #[serde(rename = "type")]
    pub kind: Option<UpstreamKind>,
    /// One address, or a list of replicas.
    pub url: Vec<HttpUrl>,
    /// `dns` makes a replica of each address that the host in `url` has.
    pub replicas: Option<ReplicaSource>,
    /// `auto`, or a revision to use with no probe. Default `auto`.
    pub protocol: Protocol,
    /// The program to run.
    pub command: Option<String>,
    /// Its arguments.
    #[schemars(with = "Vec<MarkedText>")]
    pub args: Vec<String>,
    /// Its variables, beside the few that it inherits. Templates, with `isolation: caller`.
    #[serde(rename = "env")]
    pub(super) written_env: IndexMap<String, MarkedText>,
    /// Its working folder. Default: the config file's.
    pub cwd: Option<FilePath>,
    /// Confines its process: `true`, or a map of the paths and ports that it may use.
    pub(super) sandbox: Option<Switch<SandboxConfig>>,
    /// Names for what it gives or does, such as `untrusted`, `private` and `outward`. Rules read them as `tool.labels` and `seen`.
    pub labels: Vec<String>,
    /// Templates, sent with every request.
    pub headers: IndexMap<HeaderKey, HeaderTemplate>,
    /// The caller's headers to pass on, each with the name to send it under.
    pub forward_headers: IndexMap<HeaderKey, HeaderKey>,
    /// How the gateway gets a token for this upstream.
    pub credentials: Option<CredentialsConfig>,
    /// Values that each user enters in the console, which `env` and `headers` read as `secrets`.
    pub user_secrets: IndexMap<String, UserSecret>,
    /// Certificates for reaching it.
    pub tls: Option<ClientTls>,
    /// `false` skips it, also as a fallback. Default `true`.
    pub(super) enabled: Option<bool>,
    /// What its tools' names start with. Default: its name; `""` for nothing.
    prefix: Option<String>,
    /// Globs of its own tool names, with `!` to leave out. `[]` exposes nothing at all. Or a map that selects in bulk.
    pub expose: Option<ShortOr<Globs, ExposeFilter>>,
    /// A call's limit, which progress restarts. Default `60s`.
    pub timeout: Option<TimeSpan>,
    /// A call's limit whatever its progress. Default `10m`, or `timeout` if longer.
    pub max_timeout: Option<TimeSpan>,
    /// Who shares one session or process. Default `shared` for stdio with no `user_secrets`, else `caller`.
    isolation: Option<Isolation>,
    /// Sessions or processes at once. Default 32 for stdio, 1024 for HTTP.
    max_sessions: Option<NonZeroUsize>,
    /// When an unused session or process closes. Default `10m`.
    idle_timeout: Option<TimeSpan>,
    /// Whether a client's roots are passed on. Default `false`.
    pub roots: bool,
    /// Whether one list serves all callers. Default `caller` with `token_exchange`, `forward_headers` or connections,
    /// else `shared`.
    pub(super) catalog: Option<CacheScope>,
    /// When a target is taken out, and how it is probed.
    pub health: HealthConfig,
    /// Calls in flight to one target. Default 1024.
    max_concurrency: Option<NonZeroUsize>,
    /// How long an idle connection to it is kept. Keep it under the server's own. Default `4s`.
    pub keep_alive: Option<TimeSpan>,
    /// Where calls go when it can't serve them.
    pub fallback: Option<FallbackSetting>,
    /// An OpenAPI file or URL, for a REST upstream.
    pub openapi: Option<String>,
    /// What an OpenAPI operation's tool is named after. Default `operation_id`.
    pub naming: Naming,
    /// The path to which any tool is posted, for a REST upstream.
    pub execute: Option<String>,
    /// `false` exempts it from `pins`. Default `true`.
    pub pinned: Option<bool>,
    /// Settings by the upstream's own tool name, or by glob.
    #[schemars(with = "IndexMap<String, Option<ToolSettings>>")]
    pub tools: Tools,

    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub place: Option<FileLine>,
    /// Its limits, if a delegated file or a discovered Service adds it.
    #[serde(skip)]
    pub confinement: Option<Arc<Confinement>>,
    /// The top-level `max_name`.
    #[serde(skip)]
    pub(super) max_name: Option<usize>,
    /// `written_env`, compiled.
    #[serde(skip)]
    pub env: Vec<(String, Template)>,
    /// For each upstream that it or one of its tools falls back to: the `labels` of that one, and of those after it.
    #[serde(skip)]
    pub(super) fallback_labels: IndexMap<String, Vec<String>>,
    /// A digest of all its settings and of the files that they name.
    #[serde(skip)]
    pub digest: u64,
    /// A digest of the settings whose change calls for new sessions or processes, other than `url`.
    #[serde(skip)]
    pub connection_digest: u64,
}

#[derive(Clone, Copy, PartialEq, Deserialize, serde::Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UpstreamKind {
    Http,
    Sse,
    Stdio,
    Rest,
    Script,
}

impl UpstreamKind {
    pub fn is_mcp(self) -> bool {
        !matches!(self, UpstreamKind::Rest | UpstreamKind::Script)
    }
}

#[derive(Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Naming {
    #[default]
    OperationId,
    Summary,
    Path,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplicaSource {
    Dns,
}

/// Who shares one session or process of an upstream.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    Shared,
    Caller,
    Session,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HealthConfig {
    /// The time between probes. Default `5s`.
    pub interval: TimeSpan,
    /// Failures in a row that take a target out. Default 3.
    pub failures: NonZeroU32,
    /// What a REST probe gets, resolved against `url` as a link is.
    pub path: Option<String>,
}

impl Default for HealthConfig {
    fn default() -> HealthConfig {
        HealthConfig {
            interval: TimeSpan::seconds(5),
            failures: NonZeroU32::MIN.saturating_add(2),
            path: None,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CredentialsConfig {
    /// One token for all callers, by the OAuth client credentials grant.
    pub client_credentials: Option<OAuthClient>,
    /// A token for each caller, traded for the caller's own (RFC 8693).
    pub token_exchange: Option<OAuthClient>,
    /// A short-lived token that the gateway signs, and that names the caller.
    pub signed_jwt: Option<SignedJwt>,
    /// A token for each user, who connects their own account by the OAuth authorization code grant.
    pub authorization_code: Option<AuthorizationCode>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuthClient {
    /// The token endpoint: HTTPS, unless it is on loopback.
    pub token_url: HttpUrl,
    /// The gateway's client id there.
    pub client_id: String,
    /// Its secret.
    pub client_secret: Option<Secret>,
    /// The scopes to ask for.
    #[serde(default)]
    pub scope: Vec<String>,
    /// The audience to ask for.
    pub audience: Option<String>,
    /// The resource to ask for (RFC 8707). Default: the upstream's URL; `""` sends none.
    pub resource: Option<String>,
    /// Certificates for reaching it. Default: the upstream's `tls`.
    pub tls: Option<ClientTls>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignedJwt {
    /// An RSA, P-256, P-384 or Ed25519 private key, in PEM.
    pub key_file: FileText,
    /// The token's `aud`. Default: the upstream's URL.
    pub audience: Option<String>,
}

impl UpstreamConfig {
    pub fn kind(&self) -> UpstreamKind {
        self.kind.unwrap_or(if self.command.is_some() { UpstreamKind::Stdio } else { UpstreamKind::Http })
    }

    pub fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or(&self.name)
    }

    pub(super) fn confine(&mut self, confinement: Arc<Confinement>) {
        self.connection_digest = digest(&(self.connection_digest, &confinement.via));
        self.confinement = Some(confinement);
    }

    /// The upstreams that it or any of its tools falls back to first.
    pub(super) fn fallback_names(&self) -> Vec<String> {
        let fallbacks =
            self.tools.entries().filter_map(|(_, tool)| tool.fallback).chain(self.fallback.clone());
        fallbacks.map(|fallback| fallback.parts().0.to_owned()).collect()
    }

    /// The host names whose addresses are its replicas.
    pub fn replica_hosts(&self) -> impl Iterator<Item = &str> {
        self.url.iter().filter(|_| self.replicas.is_some()).filter_map(|url| url.0.domain())
    }

    /// Whether its command may have to download the server before it can start it.
    pub fn may_download_first(&self) -> bool {
        let program = self.command.as_deref().and_then(|command| command.rsplit('/').next());
        program.is_some_and(|program| PACKAGE_RUNNERS.contains(&program))
    }

    /// `None` unless it runs in a sandbox.
    pub fn sandbox(&self) -> Option<&SandboxConfig> {
        self.sandbox.as_ref()?.details()
    }

    /// The labels of one of its tools, or with `None` of anything else that it offers. A fallback may answer in its place,
    /// so its labels count too.
    pub fn labels_of<'a>(&'a self, tool: Option<&'a ToolSettings>) -> Vec<&'a str> {
        let fallback = tool.and_then(|tool| tool.fallback.as_ref()).or(self.fallback.as_ref());
        let of_fallback = fallback.and_then(|fallback| self.fallback_labels.get(fallback.parts().0));
        let lists = [Some(&self.labels), tool.map(|tool| &tool.labels), of_fallback];
        let labels: IndexSet<_> = lists.into_iter().flatten().flatten().map(String::as_str).collect();
        labels.into_iter().collect()
    }

    /// The templates of its `env` and its sandbox, which decide what its process is like.
    pub fn process_templates(&self) -> impl Iterator<Item = &Template> {
        self.env
            .iter()
            .map(|(_, value)| value)
            .chain(self.sandbox().into_iter().flat_map(SandboxConfig::paths))
    }

    /// Whether `pins` applies to it. A script's definition is the config's own.
    pub fn is_pinned(&self) -> bool {
        self.pinned != Some(false) && self.kind() != UpstreamKind::Script
    }

    pub fn exposes_nothing(&self) -> bool {
        matches!(&self.expose, Some(ShortOr::Short(globs)) if globs.written.is_empty())
    }

    pub fn max_name(&self) -> usize {
        self.max_name.unwrap_or(DEFAULT_MAX_NAME)
    }

    /// A path that one of its settings names. See `FileLine::resolve`.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.place.as_ref().map_or_else(|| path.into(), |place| place.resolve(path))
    }

    pub fn isolation(&self) -> Isolation {
        self.isolation.unwrap_or(if self.kind() == UpstreamKind::Stdio && self.user_secrets.is_empty() {
            Isolation::Shared
        } else {
            Isolation::Caller
        })
    }

    pub fn max_sessions(&self) -> usize {
        self.max_sessions
            .map_or(if self.kind() == UpstreamKind::Stdio { 32 } else { 1024 }, NonZeroUsize::get)
    }

    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout.unwrap_or(TimeSpan::seconds(600)).0
    }

    pub fn max_concurrency(&self) -> usize {
        self.max_concurrency.unwrap_or(non_zero(1024)).get().min(1 << 24)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(TimeSpan::seconds(60)).0
    }

    pub fn max_timeout(&self) -> Duration {
        self.max_timeout.unwrap_or(TimeSpan::seconds(600)).0
    }

    /// The longest that any call to it may take.
    pub fn longest_call(&self) -> Duration {
        let of_tools = self.tools.entries().filter_map(|(_, settings)| Some(settings.timeout?.0));
        of_tools.fold(self.max_timeout().max(self.timeout()), Duration::max)
    }

    /// Whether it signs in each caller by a credential of their own, so that a 401 is about that caller alone.
    pub fn takes_callers_credentials(&self) -> bool {
        let is_per_caller_secret = |(name, value): (&HeaderKey, &HeaderTemplate)| {
            value.used_variables() != 0 && is_secret_name(name.0.as_str())
        };
        let is_secret = |name: &HeaderKey| is_secret_name(name.0.as_str());
        // With no credential of the gateway's own, any forwarded header may be what signs the caller in.
        let has_own = self.credentials.is_some() || self.headers.keys().any(is_secret);
        self.forward_headers.iter().any(|(from, to)| !has_own || is_secret(from) || is_secret(to))
            || self.exchanges_tokens()
            || self.connects_users()
            || self.headers.iter().any(is_per_caller_secret)
    }

    pub fn exchanges_tokens(&self) -> bool {
        self.credentials.as_ref().is_some_and(|credentials| credentials.token_exchange.is_some())
    }

    pub fn authorization_code(&self) -> Option<&AuthorizationCode> {
        self.credentials.as_ref()?.authorization_code.as_ref()
    }

    /// Whether each user must connect an account of their own before they can use it.
    pub fn connects_users(&self) -> bool {
        self.authorization_code().is_some() || !self.user_secrets.is_empty()
    }

    /// The resource indicator (RFC 8707) that names it: its address, without anything that may be secret.
    pub fn resource_indicator(&self) -> Option<String> {
        let url = self.url.first()?;
        Some(if url.0.path() == "/" { url.0.origin().ascii_serialization() } else { url.redacted() })
    }

    /// Whether the upstream is asked for its lists separately for each caller.
    pub fn has_catalog_by_caller(&self) -> bool {
        let by_default = self.exchanges_tokens() || self.connects_users() || !self.forward_headers.is_empty();
        self.kind() != UpstreamKind::Rest
            && self.catalog.map_or(by_default, |catalog| catalog == CacheScope::Caller)
    }

    /// Whether the upstream's headers, credentials or environment differ from one caller to another.
    pub fn depends_on_caller(&self) -> bool {
        let templates = self.headers.values().map(|header| &header.0).chain(self.process_templates());
        !self.forward_headers.is_empty()
            || self.connects_users()
            || self.credentials.as_ref().is_some_and(|credentials| credentials.client_credentials.is_none())
            || templates.into_iter().any(|template| template.used_variables() & CALLER != 0)
    }

    /// An error that points at this upstream's entry in the config.
    pub fn error(&self, message: impl Into<String>) -> ConfigError {
        ConfigError::new(message).near(self.place.as_ref()).under(&self.name).under("upstreams")
    }
}
