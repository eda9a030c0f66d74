//! The top level of a config. Doc comments here are the descriptions in `trunkline schema`.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::LazyLock;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::access::{Auth, HookConfig, RateLimitConfig, RuleConfig, Selection};
use super::agents::{LargeResults, ScriptLimits};
use super::approvals::ApprovalsConfig;
use super::audit::AuditConfig;
use super::files::digest;
use super::globs::Globs;
use super::guards::{GuardConfig, LabelsConfig, PinsConfig};
use super::kubernetes::KubernetesConfig;
use super::policy_test::PolicyTest;
use super::short_or::ShortOr;
use super::sign_in::{ConsoleConfig, LoginConfig, StoreConfig};
use super::switch::Switch;
use super::tls::{ClientTls, ListenerTls};
use super::upstream::{DEFAULT_MAX_NAME, UpstreamConfig, UpstreamKind};
use super::values::{FilePath, FixedHeaders, HttpUrl, Listen, Secret, Size, TimeSpan, non_zero};
use crate::expr::{CALLER, Expr, TOOL, WithVariables};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "trunkline configuration")]
pub struct Settings {
    /// Where callers connect. Port 0 picks a free one. Default `127.0.0.1:8080`.
    pub listen: Option<Listen>,
    /// How callers reach the gateway, when it is behind a proxy.
    pub public_url: Option<HttpUrl>,
    /// The listener for metrics, health and the status page.
    pub admin: AdminConfig,
    /// Serves HTTPS on `listen`.
    pub tls: Option<ListenerTls>,
    /// Browser origins that may call, such as `https://app.example.com`, or `*`. Turns on CORS.
    pub allowed_origins: Vec<String>,
    /// Files, or patterns, that add upstreams, endpoints and rules.
    include: Vec<Include>,
    /// Makes upstreams of the Kubernetes Services that have a label.
    pub kubernetes: Option<KubernetesConfig>,
    /// Where last known catalogs, the sealing secret and the SQLite store are kept. Default: the user's state folder.
    pub state_dir: Option<FilePath>,
    /// Entries in one page of a list. Default: the whole list.
    pub page_size: Option<NonZeroUsize>,
    /// The longest tool name, from 24 to 128. A longer one is cut, and ends in a hash. Default 64.
    pub(super) max_name: Option<usize>,
    /// Text for the model, ahead of the upstreams' own instructions.
    pub instructions: Option<String>,
    /// The MCP servers and REST APIs, by name.
    pub upstreams: IndexMap<String, Arc<UpstreamConfig>>,
    /// How callers sign in, or `none`. Required on a non-loopback listener or with `public_url`.
    pub auth: Option<ShortOr<String, Auth>>,
    /// Who may use what. With no policy, every signed-in caller may use everything.
    pub policy: Option<Vec<RuleConfig>>,
    /// How calls that an `approve` rule selects wait, and who is told.
    pub approvals: ApprovalsConfig,
    /// Limits on how often tools are called.
    pub rate_limits: Vec<RateLimitConfig>,
    /// Services that check or change calls and results.
    pub hooks: Vec<HookConfig>,
    /// Detectors of secrets, personal data and hidden text, which run inside the gateway.
    pub guards: Vec<GuardConfig>,
    /// How the labels that each caller has been given are kept, for rules that read `seen`.
    pub labels: LabelsConfig,
    /// Writes a line for every call.
    pub audit: Option<AuditConfig>,
    /// The lock file of accepted definitions: its path, or a map.
    #[schemars(with = "Option<ShortOr<FilePath, PinsConfig>>")]
    pub pins: Option<PinsConfig>,
    /// The REST door.
    pub rest: RestDoor,
    /// The result cache as a whole.
    pub cache: CacheConfig,
    /// Bounds on what callers and upstreams can make the gateway hold.
    pub limits: Limits,
    /// `full` lists every tool. `search` lists only the tools that find and call the others, and `compact` also keeps their replies
    /// short. Default `full`.
    pub discovery: Discovery,
    /// Offers `run_script`: `true`, or a map of limits, which also hold for declared scripts. Default `false`.
    pub scripts: Option<Switch<ScriptLimits>>,
    /// Keeps large results for `read_result`: `true`, `false`, or a map. Default: on with `discovery: compact`.
    pub large_results: Option<Switch<LargeResults>>,
    /// Globs of tools that `search` and `compact` list as well.
    pub always_list: Option<Globs>,
    /// How `search_tools` ranks.
    pub search: SearchConfig,
    /// Subsets of the catalog, each served at `/mcp/<name>`.
    pub endpoints: IndexMap<String, Arc<EndpointConfig>>,
    /// Makes several replicas one gateway.
    pub cluster: ClusterConfig,
    /// A PostgreSQL URL, for the sign-ins, keys, approvals and call log that replicas share. Default: SQLite, in `state_dir`.
    store: Option<ShortOr<Secret, StoreConfig>>,
    /// The web console, at `/console`. It is also on with `auth.login`, a connection or an `approve` rule.
    pub console: Option<ConsoleConfig>,
    /// Calls, each with what policy must decide. `check --connect` runs them.
    pub tests: Vec<PolicyTest>,

    /// Where the main file has no `policy`, but rules are in force all the same: the only upstreams whose use needs an
    /// `allow` rule.
    #[serde(skip)]
    pub default_deny_only_for: Option<BTreeSet<String>>,
}

/// The short form is the path or pattern of plain files.
pub(super) type Include = ShortOr<String, IncludeEntry>;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IncludeEntry {
    /// Paths, or patterns.
    pub files: Vec<String>,
    /// Whether each file is a team's, which stands alone and can affect only its own upstreams. Default `false`.
    #[serde(default)]
    pub delegated: bool,
}

impl Settings {
    pub fn listen(&self) -> SocketAddr {
        self.listen.map_or(([127, 0, 0, 1], 8080).into(), |listen| listen.0)
    }

    pub fn max_name(&self) -> usize {
        self.max_name.unwrap_or(DEFAULT_MAX_NAME)
    }

    pub fn admin_listen(&self) -> SocketAddr {
        self.admin.listen.map_or(([127, 0, 0, 1], 8081).into(), |listen| listen.0)
    }

    /// The `store` setting in its full form, whichever form was written.
    pub fn store(&self) -> Option<StoreConfig> {
        self.store.clone().map(|store| match store {
            ShortOr::Short(url) => StoreConfig { url, tls: None },
            ShortOr::Full(store) => store,
        })
    }

    /// `public_url`, with no trailing slash.
    pub fn public_base_url(&self) -> Option<String> {
        self.public_url.as_ref().map(|url| url.redacted().trim_end_matches('/').into())
    }

    /// The name that this gateway puts in the `Via` header of its requests to delegated upstreams, and by which its
    /// listeners know such a request. Replicas with a `public_url` share it.
    pub fn via_name(&self) -> String {
        static OF_PROCESS: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));
        format!("trunkline-{:016x}", self.public_base_url().map_or_else(|| *OF_PROCESS, |url| digest(&url)))
    }

    pub fn login(&self) -> Option<&LoginConfig> {
        self.auth_config()?.login.as_ref()
    }

    pub fn has_console(&self) -> bool {
        self.console.is_some() || self.login().is_some() || self.connects_users() || self.has_approve_rule()
    }

    /// Adds rules from outside the main file's `policy`. Where it has none, only `upstreams` come to need an `allow` rule.
    pub(super) fn add_rules(&mut self, rules: &[RuleConfig], upstreams: impl IntoIterator<Item = String>) {
        if self.policy.is_none() {
            self.default_deny_only_for = Some(BTreeSet::new());
        }
        if let Some(closed) = &mut self.default_deny_only_for {
            closed.extend(upstreams);
        }
        self.policy.get_or_insert_default().extend_from_slice(rules);
    }

    pub fn has_approve_rule(&self) -> bool {
        self.policy.iter().flatten().any(|rule| rule.approve.is_some())
    }

    /// How long the call log keeps a line. `None` while it is off.
    pub fn call_log_retention(&self) -> Option<Duration> {
        self.audit.as_ref()?.keep.map(|keep| keep.0)
    }

    /// Whether users connect their own accounts to any upstream.
    pub fn connects_users(&self) -> bool {
        self.upstreams.values().any(|upstream| upstream.connects_users())
    }

    /// Whether a feature that keeps rows is on. Without one, no store is opened.
    pub fn needs_store(&self) -> bool {
        self.has_console()
            || self.call_log_retention().is_some()
            || self.auth_config().is_some_and(|auth| auth.issued_keys.is_some())
    }

    /// `None` for the main endpoint, and then each named one.
    pub fn all_endpoints(&self) -> impl Iterator<Item = Option<&EndpointConfig>> {
        [None].into_iter().chain(self.endpoints.values().map(|endpoint| Some(&**endpoint)))
    }

    pub fn discovery_at(&self, endpoint: Option<&EndpointConfig>) -> Discovery {
        endpoint.and_then(|endpoint| endpoint.discovery).unwrap_or(self.discovery)
    }

    /// Whether `run_script` is on there.
    pub fn runs_scripts_at(&self, endpoint: Option<&EndpointConfig>) -> bool {
        match endpoint.and_then(|endpoint| endpoint.scripts.as_ref()).or(self.scripts.as_ref()) {
            Some(Switch::Set(is_on)) => *is_on,
            Some(Switch::Detailed(limits)) => limits.enabled,
            None => false,
        }
    }

    pub fn script_limits(&self, endpoint: Option<&EndpointConfig>) -> ScriptLimits {
        let own = endpoint.and_then(|endpoint| endpoint.scripts.as_ref()?.details());
        own.or_else(|| self.scripts.as_ref()?.details()).copied().unwrap_or_default()
    }

    /// `None` where results are not kept.
    pub fn large_results_at(&self, endpoint: Option<&EndpointConfig>) -> Option<LargeResults> {
        match endpoint.and_then(|endpoint| endpoint.large_results.as_ref()).or(self.large_results.as_ref()) {
            Some(Switch::Detailed(settings)) => Some(*settings),
            Some(Switch::Set(true)) => {
                Some(self.large_results.as_ref().and_then(Switch::details).copied().unwrap_or_default())
            }
            None if self.discovery_at(endpoint) == Discovery::Compact => Some(LargeResults::default()),
            Some(Switch::Set(false)) | None => None,
        }
    }

    /// Every label that an upstream or a tool has, sorted.
    pub fn all_labels(&self) -> Vec<String> {
        let of_upstream = |upstream: &Arc<UpstreamConfig>| {
            let of_tools = upstream.tools.entries().flat_map(|(_, settings)| settings.labels);
            of_tools.chain(upstream.labels.clone()).collect::<Vec<_>>()
        };
        self.upstreams.values().flat_map(of_upstream).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn script_upstreams(&self) -> impl Iterator<Item = &Arc<UpstreamConfig>> {
        self.upstreams.values().filter(|upstream| upstream.kind() == UpstreamKind::Script)
    }

    /// The `auth` section, unless it is missing or `none`.
    pub fn auth_config(&self) -> Option<&Auth> {
        match &self.auth {
            Some(ShortOr::Full(auth)) => Some(auth),
            _ => None,
        }
    }
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AdminConfig {
    /// Where it listens. Default `127.0.0.1:8081`. It has no sign-in: keep it private.
    pub listen: Option<Listen>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RestDoor {
    /// `false` closes the REST door. Default `true`.
    pub enabled: bool,
    /// A second path for `POST /v1/execute-tool`.
    pub execute_path: Option<String>,
}

impl Default for RestDoor {
    fn default() -> RestDoor {
        RestDoor { enabled: true, execute_path: None }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CacheConfig {
    /// The memory that cached results may take. Default `256MiB`.
    pub max_size: Size,
}

impl Default for CacheConfig {
    fn default() -> CacheConfig {
        CacheConfig { max_size: Size::mebibytes(256) }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// One request's body. Default `16MiB`.
    pub max_request: Size,
    /// One result, once decoded. Default `64MiB`.
    pub max_result: Size,
    /// All bodies held at once. Default `1GiB`.
    pub max_buffered: Size,
    /// Levels of nesting in a request. Default 128, at most 512.
    pub max_depth: NonZeroUsize,
    /// Calls in one batch. Default 100.
    pub max_batch: NonZeroUsize,
    /// Calls being served at once. Default 10000.
    pub max_in_flight: NonZeroUsize,
    /// Waiting calls and running jobs; one signed-in caller gets a tenth. Default 1000.
    pub max_held: NonZeroUsize,
    /// Open connections on one listener. Default 50000.
    pub max_connections: NonZeroUsize,
    /// Client sessions in memory. Idle ones make room, and stay valid. Default 50000.
    pub max_sessions: NonZeroUsize,
    /// Open listening streams. Default 20000.
    pub max_streams: NonZeroUsize,
    /// How long a user may take to answer a question. Default `10m`.
    pub max_ask: TimeSpan,
    /// How long a finished job's result is kept. Default `1h`.
    pub job_ttl: TimeSpan,
    /// How long calls may take to finish after SIGTERM. Default `60s`.
    pub drain: TimeSpan,
    /// How long a client may take to send a request's headers. Default `10s`.
    pub header_timeout: TimeSpan,
    /// How long a client may take to send a request's body. Default `30s`.
    pub body_timeout: TimeSpan,
    /// How long a client may leave a reply unread. Default `30s`.
    pub write_timeout: TimeSpan,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            max_request: Size::mebibytes(16),
            max_result: Size::mebibytes(64),
            max_buffered: Size::mebibytes(1024),
            max_depth: non_zero(128),
            max_batch: non_zero(100),
            max_in_flight: non_zero(10_000),
            max_held: non_zero(1000),
            max_connections: non_zero(50_000),
            max_sessions: non_zero(50_000),
            max_streams: non_zero(20_000),
            max_ask: TimeSpan::seconds(600),
            job_ttl: TimeSpan::seconds(3600),
            drain: TimeSpan::seconds(60),
            header_timeout: TimeSpan::seconds(10),
            body_timeout: TimeSpan::seconds(30),
            write_timeout: TimeSpan::seconds(30),
        }
    }
}

#[derive(Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Discovery {
    #[default]
    Full,
    Search,
    Compact,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SearchConfig {
    /// An OpenAI-compatible embeddings service, for ranking by meaning.
    pub embeddings: Option<EmbeddingsConfig>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EmbeddingsConfig {
    /// The address to post to, such as `http://ollama:11434/v1/embeddings`.
    pub url: HttpUrl,
    /// The model's name.
    pub model: String,
    /// Sent with every request.
    #[serde(default)]
    pub headers: FixedHeaders,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EndpointConfig {
    /// What it serves, selected as in a policy rule. Default: everything.
    pub include: Option<Selection>,
    /// An expression that narrows it, such as `tool.read_only`.
    pub when: Option<WithVariables<Expr, { CALLER | TOOL }>>,
    /// How its tools are listed. Default: the top-level `discovery`.
    pub discovery: Option<Discovery>,
    /// Offers `run_script` here. `true` takes the top-level limits. Default: the top-level `scripts`.
    pub scripts: Option<Switch<ScriptLimits>>,
    /// Keeps large results here. `true` takes the top-level settings. Default: the top-level `large_results`.
    pub large_results: Option<Switch<LargeResults>>,
    /// Globs of tools that `search` and `compact` list as well. Default: the top-level `always_list`.
    pub always_list: Option<Globs>,
    /// In place of the top-level `instructions`.
    pub instructions: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterConfig {
    /// Seals ids. Of a list, the first seals and all open. Default: one made and kept in `state_dir`.
    pub secret: Vec<Secret>,
    /// A `redis://` or `rediss://` URL, for shared limits, jobs and messages between replicas.
    pub redis: Option<ShortOr<Secret, RedisConfig>>,
}

#[derive(Default, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RedisConfig {
    /// A `redis://` or `rediss://` URL, with any password. Give this or `sentinels`.
    pub url: Option<Secret>,
    /// Each sentinel as `host:port`, or as a URL with the sentinels' own password. With `rediss://`, the master uses TLS too.
    pub sentinels: Vec<Secret>,
    /// The name under which the sentinels know the master.
    pub master: Option<String>,
    /// The user to sign in to Redis as, in place of any in `url`.
    pub username: Option<String>,
    /// The password for Redis, in place of any in `url`.
    pub password: Option<Secret>,
    /// Certificates, for `rediss://`.
    pub tls: Option<ClientTls>,
}

impl ClusterConfig {
    /// The `redis` setting in its full form, whichever form was written.
    pub fn redis(&self) -> Option<RedisConfig> {
        self.redis.clone().map(|redis| match redis {
            ShortOr::Short(url) => RedisConfig { url: Some(url), ..RedisConfig::default() },
            ShortOr::Full(redis) => redis,
        })
    }
}
