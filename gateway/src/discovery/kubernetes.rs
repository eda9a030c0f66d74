//! Lists and watches the Services of one namespace, or of all.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};

use super::credentials::ApiAccess;
use super::shared::{SharedDiscovery, SourceHealth};
use crate::config::{Discovered, KubernetesConfig, KubernetesService};
use crate::net::client::{Address, HttpClient, HttpResponse, JSON};
use crate::telemetry::excerpt;
use crate::util::backoff::Backoff;

const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const PAGE_SIZE: &str = "200";
const MAX_PAGE_BYTES: usize = 64 << 20;
/// The API server stores no object of more than 1.5 MiB.
const MAX_EVENT_BYTES: usize = 4 << 20;
const MAX_SERVICES: usize = 5000;
/// The server ends a watch after this long. One that lasts longer is on a dead connection.
const WATCH_DURATION: Duration = Duration::from_secs(240);
const WATCH_GRACE: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const MAX_RETRY: Duration = Duration::from_secs(1);
/// A watch that has lasted this long ends the backoff.
const STABLE_WATCH: Duration = Duration::from_secs(10);

/// The Services that one list and one watch cover.
pub struct ServiceQuery {
    settings: KubernetesConfig,
    /// `None` for all.
    namespace: Option<String>,
}

#[derive(Deserialize)]
struct ServicePage {
    metadata: PageMetadata,
    items: Option<Vec<KubernetesService>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    #[serde(default, rename = "continue")]
    next_page: String,
}

#[derive(Deserialize)]
struct WatchEvent {
    #[serde(rename = "type")]
    kind: String,
    object: Value,
}

impl ServiceQuery {
    pub fn all(settings: &KubernetesConfig) -> Vec<ServiceQuery> {
        let query = |namespace| ServiceQuery { settings: settings.clone(), namespace };
        if settings.namespaces.is_empty() {
            return vec![query(None)];
        }
        settings.namespaces.iter().cloned().map(Some).map(query).collect()
    }

    /// Its name in logs and metrics.
    pub fn name(&self) -> String {
        self.namespace
            .as_ref()
            .map_or_else(|| "kubernetes".into(), |namespace| format!("kubernetes:{namespace}"))
    }

    /// Keeps `shared` up to date, until the task is aborted.
    pub async fn follow(self, shared: Arc<SharedDiscovery>) {
        let mut health = SourceHealth::new(self.name());
        let mut backoff = Backoff::new(FIRST_RETRY, MAX_RETRY);
        loop {
            let started = Instant::now();
            // Whatever ends a watch, a new list makes up for all that it has missed. So a 410 needs nothing special.
            let outcome = async {
                let (services, version) = self.list().await?;
                shared.update(|found| self.replace_in(found, services));
                let events = self.open_watch(&version).await?;
                health.record(Ok(()));
                apply_events(events, &shared).await;
                Ok::<(), String>(())
            };
            let outcome: Result<(), String> = outcome.await;
            if let Err(error) = outcome {
                health.record(Err(&error));
            }
            if started.elapsed() >= STABLE_WATCH {
                backoff.reset();
            }
            backoff.wait().await;
        }
    }

    /// The Services, and the version from which to watch them.
    pub async fn list(&self) -> Result<(Vec<KubernetesService>, String), String> {
        let listing = async {
            let mut services = Vec::new();
            let mut next_page = String::new();
            loop {
                let mut response = self.get(&[("limit", PAGE_SIZE), ("continue", &next_page)]).await?;
                let body = response.bytes(MAX_PAGE_BYTES).await.map_err(|error| error.to_string())?;
                let page: ServicePage =
                    serde_json::from_slice(&body).map_err(|_| "its answer is no list of Services")?;
                services.extend(page.items.into_iter().flatten().map(without_foreign_annotations));
                next_page = page.metadata.next_page;
                if next_page.is_empty() || services.len() >= MAX_SERVICES {
                    if !next_page.is_empty() {
                        tracing::warn!(
                            source = self.name(),
                            "only the first {MAX_SERVICES} Services are used"
                        );
                    }
                    return Ok((services, page.metadata.resource_version));
                }
            }
        };
        timeout(LIST_TIMEOUT, listing).await.unwrap_or_else(|_| Err("the API server gave no answer".into()))
    }

    /// Puts `services` in the place of those that this query found before.
    pub fn replace_in(&self, found: &mut Discovered, services: Vec<KubernetesService>) {
        found
            .services
            .retain(|(namespace, _), _| self.namespace.as_ref().is_some_and(|own| own != namespace));
        services.into_iter().for_each(|service| insert(found, service));
    }

    async fn open_watch(&self, version: &str) -> Result<HttpResponse, String> {
        let seconds = WATCH_DURATION.as_secs().to_string();
        let params = [("watch", "true"), ("resourceVersion", version), ("timeoutSeconds", &seconds)];
        timeout(LIST_TIMEOUT, self.get(&params))
            .await
            .unwrap_or_else(|_| Err("the API server gave no answer".into()))
    }

    async fn get(&self, params: &[(&str, &str)]) -> Result<HttpResponse, String> {
        let ApiAccess { server: mut url, tls, token } = ApiAccess::read(&self.settings)?;
        let namespace = self.namespace.iter().flat_map(|namespace| ["namespaces", namespace]);
        url.path_segments_mut()
            .map_err(|()| "the API server's address is no HTTP URL")?
            .pop_if_empty()
            .extend(["api", "v1"].into_iter().chain(namespace).chain(["services"]));
        url.query_pairs_mut().append_pair("labelSelector", self.settings.selector()).extend_pairs(params);
        let mut headers = HeaderMap::from_iter([(ACCEPT, JSON)]);
        if let Some(token) = token {
            let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
            headers.insert(AUTHORIZATION, value.map_err(|_| "the token holds a control character")?);
        }
        let (client, address) = (HttpClient::new(Some(&tls))?, Address::new(url));
        let sent = client.send(Method::GET, &address, || headers.clone(), Default::default()).await;
        let mut response =
            sent.map_err(|error| format!("the API server can't be reached: {}", error.cause))?;
        if response.status.is_success() {
            return Ok(response);
        }
        let body = response.bytes(MAX_EVENT_BYTES).await.unwrap_or_default();
        let status: Value = serde_json::from_slice(&body).unwrap_or_default();
        let message = excerpt(status["message"].as_str().unwrap_or_default().as_bytes(), 400);
        Err(format!("the API server answered {}: {message}", response.status))
    }
}

/// Returns when the watch ends, breaks, or reports an error.
async fn apply_events(mut events: HttpResponse, shared: &SharedDiscovery) {
    let deadline = Instant::now() + WATCH_DURATION + WATCH_GRACE;
    let mut unread = Vec::new();
    while let Ok(Ok(Some(chunk))) = timeout_at(deadline, events.chunk()).await {
        unread.extend_from_slice(&chunk);
        while let Some(end) = memchr::memchr(b'\n', &unread) {
            let Ok(WatchEvent { kind, object }) = serde_json::from_slice(&unread[..end]) else { return };
            unread.drain(..=end);
            match (kind.as_str(), serde_json::from_value::<KubernetesService>(object)) {
                ("ADDED" | "MODIFIED", Ok(service)) => {
                    shared.update(|found| insert(found, without_foreign_annotations(service)));
                }
                ("DELETED", Ok(service)) => {
                    shared.update(|found| drop(found.services.remove(&service.key())))
                }
                _ => return,
            }
        }
        if unread.len() > MAX_EVENT_BYTES {
            return;
        }
    }
}

fn insert(found: &mut Discovered, service: KubernetesService) {
    if found.services.len() < MAX_SERVICES || found.services.contains_key(&service.key()) {
        found.services.insert(service.key(), service);
    } else {
        tracing::warn!(
            upstream = service.upstream_name(),
            "this Service is left out, since {MAX_SERVICES} are known"
        );
    }
}

/// Other annotations can be large, and a change to one must not rebuild the catalog.
fn without_foreign_annotations(mut service: KubernetesService) -> KubernetesService {
    service.metadata.annotations.retain(|key, _| key.starts_with(KubernetesService::ANNOTATION_PREFIX));
    service
}
