//! One issuer's keys: given in the config, or fetched as a JWKS and kept while the issuer is down.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Duration;

use arc_swap::ArcSwap;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use crate::auth::discovery::{MetadataOrder, get_json, issuer_metadata};
use crate::config::{HttpUrl, IssuerConfig};
use crate::net::client::HttpClient;
use crate::telemetry::metrics::{METRICS, ok_or_error};
use crate::wire::json::Json;

const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// The least time between two fetches that tokens with unknown keys cause, and the delay after a failed refresh.
const COOL_DOWN: Duration = Duration::from_secs(10);
/// The least time between such fetches while no key is known at all, when every token would be refused.
const COOL_DOWN_WITHOUT_KEYS: Duration = Duration::from_secs(1);
const MAX_KEYS: usize = 100;

pub struct VerifyingKey {
    id: Option<String>,
    pub algorithms: Vec<Algorithm>,
    pub key: DecodingKey,
    /// The key as it was published, to tell whether a later set still holds it.
    jwk: Json,
}

pub struct KeySet {
    settings: IssuerConfig,
    keys: ArcSwap<Vec<Arc<VerifyingKey>>>,
    /// Counts the times that a key was withdrawn.
    generation: AtomicU64,
    /// `None` if the config gives the keys.
    fetcher: Option<JwksFetcher>,
}

struct JwksFetcher {
    client: Arc<HttpClient>,
    /// Held during a fetch, so that many tokens wait for one.
    state: Arc<Mutex<FetchState>>,
    started: Once,
}

#[derive(Default)]
struct FetchState {
    /// When a token with an unknown key last caused a fetch.
    last_on_demand: Option<Instant>,
    is_failing: bool,
}

impl KeySet {
    pub fn new(settings: &IssuerConfig) -> Result<KeySet, String> {
        let keys = match (&settings.secret, &settings.jwks_file) {
            (Some(secret), _) => {
                let key = DecodingKey::from_secret(secret.expose().as_bytes())
                    .map_err(|error| error.to_string())?;
                vec![Arc::new(VerifyingKey {
                    id: None,
                    algorithms: AlgorithmFamily::Hmac.algorithms().into(),
                    key,
                    jwk: Json::NULL,
                })]
            }
            (_, Some(file)) => {
                let document = Json::parse(file.0.clone().into()).map_err(|_| "`jwks_file` is not JSON")?;
                read_keys(&document, SharedSecrets::Trust).map_err(|error| format!("`jwks_file`: {error}"))?
            }
            _ => Vec::new(),
        };
        let fetcher = if keys.is_empty() {
            let client = Arc::new(HttpClient::new(settings.tls.as_ref())?);
            Some(JwksFetcher { client, state: Arc::default(), started: Once::new() })
        } else {
            None
        };
        Ok(KeySet {
            settings: settings.clone(),
            keys: ArcSwap::from_pointee(keys),
            generation: 0.into(),
            fetcher,
        })
    }

    /// Whether `settings` would fetch the same keys.
    pub fn has_same_source(&self, settings: &IssuerConfig) -> bool {
        let current = &self.settings;
        let both_fetch = self.fetcher.is_some() && settings.secret.is_none() && settings.jwks_file.is_none();
        both_fetch
            && (&current.issuer, &current.jwks_url, &current.tls)
                == (&settings.issuer, &settings.jwks_url, &settings.tls)
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    /// The keys that may have signed a token with this `kid`. If none is known, the issuer's keys are fetched first,
    /// unless a token caused a fetch too recently.
    pub async fn find_or_fetch(self: &Arc<Self>, id: Option<&str>) -> Vec<Arc<VerifyingKey>> {
        if let Some(fetcher) = &self.fetcher
            && self.find(id).is_empty()
        {
            let mut state = fetcher.state.clone().lock_owned().await;
            let cool_down = if self.keys.load().is_empty() { COOL_DOWN_WITHOUT_KEYS } else { COOL_DOWN };
            // The key may have arrived while this token waited for the lock.
            if self.find(id).is_empty() && state.last_on_demand.is_none_or(|last| last.elapsed() >= cool_down)
            {
                let set = self.clone();
                let client = fetcher.client.clone();
                // The fetch runs in its own task, so that a caller who disconnects can't cancel it and so keep a new
                // key from being learnt.
                let _ = tokio::spawn(async move {
                    set.refresh(&client, &mut state).await;
                    state.last_on_demand = Some(Instant::now());
                })
                .await;
            }
        }
        self.find(id)
    }

    fn find(&self, id: Option<&str>) -> Vec<Arc<VerifyingKey>> {
        let fits = |key: &&Arc<VerifyingKey>| id.is_none() || key.id.is_none() || key.id.as_deref() == id;
        self.keys.load().iter().filter(fits).cloned().collect()
    }

    /// Starts the task that fetches the keys on a timer, unless it is running. The task ends with the set.
    pub fn start_refreshing(self: &Arc<Self>) {
        let Some(fetcher) = &self.fetcher else { return };
        let weak = Arc::downgrade(self);
        fetcher.started.call_once(|| {
            tokio::spawn(async move {
                while let Some(set) = weak.upgrade() {
                    let Some(fetcher) = &set.fetcher else { return };
                    let mut state = fetcher.state.lock().await;
                    set.refresh(&fetcher.client, &mut state).await;
                    let delay = if state.is_failing { COOL_DOWN } else { REFRESH_INTERVAL };
                    drop(state);
                    drop(set);
                    tokio::time::sleep(delay).await;
                }
            });
        });
    }

    async fn refresh(&self, client: &HttpClient, state: &mut FetchState) {
        let fetched = self.fetch(client).await;
        METRICS.key_fetches.with_label_values(&[ok_or_error(&fetched)]).inc();
        let was_failing = std::mem::replace(&mut state.is_failing, fetched.is_err());
        match fetched {
            Ok(keys) => {
                let old = self.keys.swap(Arc::new(keys.clone()));
                if !old.iter().all(|old| keys.iter().any(|key| key.jwk == old.jwk)) {
                    self.generation.fetch_add(1, Relaxed);
                }
            }
            Err(error) if !was_failing => {
                tracing::warn!(
                    issuer = self.settings.issuer,
                    "the issuer's keys can't be fetched, so any known ones stay in use: {error}"
                );
            }
            Err(_) => {}
        }
    }

    async fn fetch(&self, client: &HttpClient) -> Result<Vec<Arc<VerifyingKey>>, String> {
        let address = match &self.settings.jwks_url {
            Some(url) => url.0.clone(),
            None => self.discover(client).await?,
        };
        read_keys(&get_json(client, &address).await?, SharedSecrets::Skip)
    }

    /// Finds the JWKS's address in the issuer's metadata.
    async fn discover(&self, client: &HttpClient) -> Result<Url, String> {
        let issuer = self.settings.issuer.parse::<HttpUrl>()?.0;
        let metadata = issuer_metadata(client, &self.settings.issuer, MetadataOrder::OpenIdFirst).await?;
        let keys = metadata
            .string("jwks_uri")
            .ok_or("its metadata has no jwks_uri; set `jwks_url`")?
            .parse::<HttpUrl>()?;
        let downgraded = issuer.scheme() == "https" && keys.0.scheme() != "https";
        if downgraded { Err("its jwks_uri is not https".into()) } else { Ok(keys.0) }
    }
}

/// What to do with a symmetric key in a JWKS. A published set is public, so a secret in one can't be trusted.
#[derive(Clone, Copy, PartialEq)]
enum SharedSecrets {
    Trust,
    Skip,
}

/// Reads a JWKS, skipping any key that can't be used.
fn read_keys(document: &Json, shared_secrets: SharedSecrets) -> Result<Vec<Arc<VerifyingKey>>, String> {
    let read = |jwk: Json| {
        if jwk.string("use").is_some_and(|purpose| purpose != "sig") {
            return None;
        }
        let mut algorithms = match (jwk.string("kty")?.as_str(), jwk.string("crv").as_deref()) {
            ("RSA", _) => AlgorithmFamily::Rsa.algorithms().to_vec(),
            ("EC", Some("P-256")) => vec![Algorithm::ES256],
            ("EC", Some("P-384")) => vec![Algorithm::ES384],
            ("OKP", Some("Ed25519")) => vec![Algorithm::EdDSA],
            ("oct", _) if shared_secrets == SharedSecrets::Trust => {
                AlgorithmFamily::Hmac.algorithms().to_vec()
            }
            _ => return None,
        };
        if let Some(stated) = jwk.string("alg").filter(|name| name != "Ed25519") {
            algorithms.retain(|algorithm| stated.parse().is_ok_and(|stated: Algorithm| stated == *algorithm));
        }
        if algorithms.is_empty() {
            return None;
        }
        let mut key_material = jwk.object()?;
        key_material.retain(|name, _| matches!(name, "kty" | "crv" | "n" | "e" | "x" | "y" | "k"));
        let key = DecodingKey::from_jwk(&key_material.to_json().read::<Jwk>()?).ok()?;
        Some(Arc::new(VerifyingKey { id: jwk.string("kid"), algorithms, key, jwk }))
    };
    let keys: Vec<_> =
        document.get("keys").iter().flat_map(Json::items).filter_map(read).take(MAX_KEYS).collect();
    if keys.is_empty() { Err("it holds no usable signing key under `keys`".into()) } else { Ok(keys) }
}
