//! One config, compiled and ready to serve.

use std::sync::{Arc, OnceLock};

use crate::auth::Authenticator;
use crate::auth::accounts::Accounts;
use crate::catalog::pins::Pins;
use crate::catalog::{BuiltInEntry, CatalogChecks, Executor, ToolNeed};
use crate::cluster::Sealer;
use crate::config::{Config, ConfigError, Isolation, UpstreamConfig};
use crate::connections::ConnectionHub;
use crate::net::client::HttpClient;
use crate::net::client::proxy_for;
use crate::policy::{self, Guard, Hook, Inspector, Policy, RateLimit};
use crate::routing::Route;
use crate::routing::{Routes, TargetDeps};
use crate::sandbox;
use crate::telemetry::audit::{ArgumentMask, Audit, LineQueue};
use crate::upstreams::credentials;
use crate::wire::json::Json;

pub struct RuntimeConfig {
    pub config: Config,
    pub authenticator: Authenticator,
    pub policy: Policy,
    /// In the order that a call is checked against them.
    pub rate_limits: Vec<RateLimit>,
    /// In the order that they see a call.
    pub inspectors: Vec<Box<dyn Inspector>>,
    pub guards: Vec<Arc<Guard>>,
    /// What this machine lacks for a sandbox, each after the name of its upstream.
    sandbox_warnings: Vec<(String, String)>,
    pub routes: Routes,
    pub built_in_tools: Vec<BuiltInEntry>,
    /// Some endpoint has `large_results`.
    pub keeps_large_results: bool,
    /// Some upstream has `isolation: session`, and Redis lets a call go to the replica that holds its session there.
    pub keeps_sessions_at_one_replica: bool,
    /// The accepted tool definitions, from the lock file. `None` if the config has no `pins`.
    pub pins: Option<Pins>,
    /// The JWKS document of the keys that the gateway signs upstreams' tokens with.
    pub public_keys: Json,
    pub embeddings_client: Option<HttpClient>,
    /// The client for `approvals.notify`.
    pub notify_client: Option<HttpClient>,
    argument_mask: OnceLock<Arc<ArgumentMask>>,
    pub audit: Option<Arc<Audit>>,
    /// The call log's queue, once any config of this process has had `audit.keep`.
    pub call_log: Option<Arc<LineQueue>>,
    pub sealer: Option<Arc<Sealer>>,
    /// The store. `None` unless a feature needs it.
    pub accounts: Option<Arc<Accounts>>,
    pub connections: Arc<ConnectionHub>,
}

impl RuntimeConfig {
    /// Finds the errors that the config's text alone can't show, such as a bad key or OpenAPI file. It connects
    /// to nothing, and leaves `audit`, `call_log`, `sealer` and `accounts`, which write files, for the caller to set.
    ///
    /// What `previous` has with the same settings is kept, with its state: keys, buckets and sessions.
    pub fn new(
        mut config: Config,
        previous: Option<&RuntimeConfig>,
        target_deps: &TargetDeps,
        mut built_in_tools: Vec<BuiltInEntry>,
    ) -> Result<RuntimeConfig, ConfigError> {
        let under = |key: &'static str| move |why: String| ConfigError::new(why).under(key);
        let authenticator = Authenticator::new(&config, previous.map(|it| &it.authenticator))?;
        // Each round rules out a version of a delegated file or Service, or fails.
        let routes = loop {
            match Routes::new(&config, previous.map(|it| &it.routes), target_deps) {
                Ok(routes) => break routes,
                Err(error) => config = config.without_faulty(error)?,
            }
        };
        let pins = match previous.filter(|previous| previous.config.has_files_of(&config)) {
            Some(same) => same.pins.clone().map(Ok),
            None => config.pins.as_ref().map(|settings| Pins::read(settings, &config.files)),
        };
        let mut sandbox_warnings = Vec::new();
        for (name, upstream) in &config.upstreams {
            sandbox_warnings
                .extend(sandbox::check(upstream)?.into_iter().map(|warning| (name.clone(), warning)));
        }
        let mut inspectors: Vec<Box<dyn Inspector>> = Vec::new();
        for hook in &config.hooks {
            inspectors
                .push(Box::new(Hook::new(hook, config.limits.max_depth.get()).map_err(under("hooks"))?));
        }
        let embeddings_client = config.search.embeddings.as_ref().map(|_| HttpClient::new(None));
        let notify_client =
            config.approvals.notify.as_ref().map(|notify| HttpClient::new(notify.tls.as_ref()));
        let is_met_anywhere =
            |need: ToolNeed| config.all_endpoints().any(|endpoint| need.is_met(&config, endpoint));
        // While these two are off, an upstream's tool may have their names.
        built_in_tools.retain(|tool| match tool.executor {
            Executor::Local { need: need @ (ToolNeed::Scripts | ToolNeed::KeptResults), .. } => {
                is_met_anywhere(need)
            }
            _ => true,
        });
        Ok(RuntimeConfig {
            keeps_large_results: is_met_anywhere(ToolNeed::KeptResults),
            authenticator,
            policy: Policy::new(config.policy.as_deref())
                .with_default_deny_only_for(config.default_deny_only_for.clone()),
            rate_limits: RateLimit::all(&config.rate_limits, previous.map_or(&[], |it| &it.rate_limits)),
            inspectors,
            guards: Guard::all(&config),
            sandbox_warnings,
            routes,
            built_in_tools,
            keeps_sessions_at_one_replica: config.cluster.redis.is_some()
                && config.upstreams.values().any(|upstream| upstream.isolation() == Isolation::Session),
            pins: pins.transpose().map_err(under("pins"))?,
            public_keys: credentials::public_keys(&config),
            embeddings_client: embeddings_client.transpose().map_err(under("search"))?,
            notify_client: notify_client.transpose().map_err(under("approvals"))?,
            argument_mask: OnceLock::new(),
            audit: None,
            call_log: None,
            sealer: None,
            accounts: None,
            connections: target_deps.connections.clone(),
            config,
        })
    }

    /// The config's warnings, each with the upstream that it is about, if any.
    pub fn warnings(&self) -> impl Iterator<Item = (Option<&str>, &str)> {
        let of_openapi_files = self.routes.iter().flat_map(|route| {
            let warnings = route.api.iter().flat_map(|api| &api.warnings);
            warnings.map(|warning| (Some(&*route.config.name), &**warning))
        });
        let of_sandboxes =
            self.sandbox_warnings.iter().map(|(upstream, warning)| (Some(&**upstream), &**warning));
        let is_proxied = |route: &&Route| route.config.url.iter().any(|url| proxy_for(&url.0).is_some());
        let of_proxies = self.routes.iter().filter(|route| route.config.replicas.is_some()).filter(is_proxied).map(|route| {
            (Some(&*route.config.name), "a proxy resolves its host, so `replicas: dns` spreads no calls; add the host to NO_PROXY")
        });
        self.config
            .warnings
            .iter()
            .map(|warning| (None, &**warning))
            .chain(of_openapi_files)
            .chain(of_sandboxes)
            .chain(of_proxies)
    }

    /// Hides `audit.mask`, and what any guard looks for, in what is kept or sent about a call.
    pub fn argument_mask(&self) -> &Arc<ArgumentMask> {
        self.argument_mask.get_or_init(|| {
            let detectors =
                (!self.guards.is_empty()).then(|| policy::scanner_of(&self.config.guards, &self.config));
            Arc::new(ArgumentMask::new(
                self.config.audit.as_ref().map_or(&[], |audit| &audit.mask),
                detectors,
            ))
        })
    }

    /// The pins and guards that an upstream's definitions must pass.
    pub fn checks_for(&self, upstream: &UpstreamConfig) -> CatalogChecks<'_> {
        let lock_file = self.pins.as_ref().zip(self.config.pins.as_ref()).filter(|_| upstream.is_pinned());
        let pins =
            lock_file.map(|(pins, settings)| pins.accepted(&upstream.name, settings)).unwrap_or_default();
        CatalogChecks { pins, guards: &self.guards }
    }
}
