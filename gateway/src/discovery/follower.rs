//! Runs the look-ups that a config asks for: once for a start or a command, and from then on for a server.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::dns;
use super::kubernetes::ServiceQuery;
use super::shared::SharedDiscovery;
use crate::config::{Config, Discovered, KubernetesConfig};

/// How long a start waits for the API server, and then for DNS.
const FIRST_LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_DNS_INTERVAL: Duration = Duration::from_secs(1);

/// How one look-up ended.
pub struct DiscoveryReport {
    /// Such as `kubernetes` or `dns:graph.default.svc`.
    pub source: String,
    /// How many Services or addresses were found.
    pub outcome: Result<usize, String>,
}

/// `config`, with what can be found just now.
pub async fn discover(mut config: Config) -> (Config, Vec<DiscoveryReport>) {
    let mut found = Discovered::default();
    let mut reports = Vec::new();
    if let Some(settings) = &config.kubernetes {
        let queries = ServiceQuery::all(settings);
        for (query, listed) in
            queries.iter().zip(join_all(queries.iter().map(|query| soon(query.list()))).await)
        {
            let outcome = listed.map(|(services, _)| {
                let count = services.len();
                query.replace_in(&mut found, services);
                count
            });
            reports.push(DiscoveryReport { source: query.name(), outcome });
        }
        config = config.with_discovered(found.clone());
    }
    let hosts: Vec<String> = replica_hosts(&config).into_keys().collect();
    for (host, resolved) in
        hosts.iter().zip(join_all(hosts.iter().map(|host| soon(dns::addresses_of(host)))).await)
    {
        let outcome =
            resolved.map(|addresses| found.addresses.entry(host.clone()).or_insert(addresses).len());
        reports.push(DiscoveryReport { source: format!("dns:{host}"), outcome });
    }
    if !hosts.is_empty() {
        config = config.with_discovered(found);
    }
    (config, reports)
}

async fn soon<T>(look_up: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let late = || format!("no answer within {} s", FIRST_LOOKUP_TIMEOUT.as_secs());
    timeout(FIRST_LOOKUP_TIMEOUT, look_up).await.unwrap_or_else(|_| Err(late()))
}

/// The hosts of `replicas: dns`, each with the time between its look-ups.
fn replica_hosts(config: &Config) -> BTreeMap<String, Duration> {
    let mut hosts = BTreeMap::new();
    for upstream in config.upstreams.values() {
        let interval = upstream.health.interval.0.max(MIN_DNS_INTERVAL);
        for host in upstream.replica_hosts() {
            hosts
                .entry(host.into())
                .and_modify(|known: &mut Duration| *known = interval.min(*known))
                .or_insert(interval);
        }
    }
    hosts
}

/// Keeps a `Discovered` up to date. It has no task while the config asks for no discovery.
pub struct DiscoveryFollower {
    shared: Arc<SharedDiscovery>,
    watches: Option<(KubernetesConfig, Vec<AbortOnDropHandle<()>>)>,
    /// By host and interval.
    look_ups: HashMap<(String, Duration), AbortOnDropHandle<()>>,
}

impl DiscoveryFollower {
    /// Starts from what `config` has.
    pub fn new(config: &Config) -> DiscoveryFollower {
        let shared =
            SharedDiscovery { found: config.discovered().clone().into(), ..SharedDiscovery::default() };
        DiscoveryFollower { shared: Arc::new(shared), watches: None, look_ups: HashMap::new() }
    }

    /// Starts and stops tasks, so that they are those which `config` asks for.
    pub fn follow(&mut self, config: &Config) {
        if self.watches.as_ref().map(|(settings, _)| settings) != config.kubernetes.as_ref() {
            let watch =
                |query: ServiceQuery| AbortOnDropHandle::new(tokio::spawn(query.follow(self.shared.clone())));
            self.watches = config.kubernetes.clone().map(|settings| {
                let tasks = ServiceQuery::all(&settings).into_iter().map(watch).collect();
                (settings, tasks)
            });
        }
        let hosts = replica_hosts(config);
        self.look_ups.retain(|(host, interval), _| hosts.get(host) == Some(interval));
        let mut found = self.shared.found.lock();
        let count_before = found.addresses.len() + found.services.len();
        found.addresses.retain(|host, _| hosts.contains_key(host));
        found
            .services
            .retain(|(namespace, _), _| config.kubernetes.as_ref().is_some_and(|it| it.covers(namespace)));
        // The config must forget these too, or a reload that asks for them again would bring back a stale set.
        if found.addresses.len() + found.services.len() < count_before {
            self.shared.changed.notify_one();
        }
        for (host, interval) in hosts {
            self.look_ups.entry((host.clone(), interval)).or_insert_with(|| {
                AbortOnDropHandle::new(tokio::spawn(dns::follow(host, interval, self.shared.clone())))
            });
        }
    }

    /// Returns when something may have changed.
    pub async fn until_change(&self) {
        self.shared.changed.notified().await;
    }

    pub fn found(&self) -> Discovered {
        self.shared.found.lock().clone()
    }
}
