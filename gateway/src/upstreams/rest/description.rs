//! An upstream's OpenAPI description: read with the config from files, or fetched from a URL on a timer.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use http::HeaderMap;
use indexmap::IndexMap;
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use crate::call::{Code, Failure};
use crate::catalog::{ListedEntry, OperationFacts};
use crate::config::files::{decode, digest};
use crate::config::{ConfigError, Files, HttpUrl, UpstreamConfig};
use crate::expr::Scope;
use crate::memory;
use crate::openapi::{self, LoadOptions, Operation};
use crate::upstreams::Outbound;

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_DOCUMENT_SIZE: usize = 128 << 20;
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);

type Operations = IndexMap<String, Arc<Operation>>;

/// The operations of an OpenAPI description, shared by all of an upstream's targets.
pub struct Description {
    /// The URL of the main document, which is a `file:` URL for a local one.
    root: Url,
    /// `None` until a remote description has been fetched.
    operations: ArcSwapOption<Operations>,
    /// The files that the description was read from, each with a digest of its text.
    file_digests: HashMap<PathBuf, u64>,
    /// When a remote description was last fetched. The lock is held during a fetch, so the upstream's targets share
    /// one.
    fetched_at: tokio::sync::Mutex<Option<Instant>>,
    pub warnings: Vec<String>,
}

impl Description {
    /// Reads a local description at once. A remote one is fetched when its tools are first listed.
    pub fn new(config: &UpstreamConfig, files: &Files) -> Result<Option<Description>, ConfigError> {
        let Some(location) = &config.openapi else { return Ok(None) };
        let error = |reason: String| config.error(format!("openapi: {location}: {reason}"));
        let unloaded = |root| Description {
            root,
            operations: None.into(),
            file_digests: HashMap::new(),
            fetched_at: None.into(),
            warnings: Vec::new(),
        };
        if let Ok(HttpUrl(root)) = location.parse() {
            return Ok(Some(unloaded(root)));
        }
        let path = config.resolve(location);
        let root = Url::from_file_path(&path)
            .map_err(|()| error(format!("{} is no usable path", path.display())))?;
        let mut file_digests = HashMap::new();
        let mut fetch = |url: &Url| {
            let path = url.to_file_path().map_err(|()| "a file may refer only to other files")?;
            let text = files.text(&path)?;
            file_digests.insert(path, digest(&text));
            openapi::parse(&text)
        };
        let (operations, warnings) = convert(config, &root, &mut fetch).map_err(error)?;
        Ok(Some(Description {
            operations: Some(Arc::new(operations)).into(),
            file_digests,
            warnings,
            ..unloaded(root)
        }))
    }

    /// Whether the description's files are unchanged. Reading them through `files` also has them watched for changes.
    pub fn is_current(&self, files: &Files) -> bool {
        self.file_digests
            .iter()
            .all(|(path, known)| files.text(path).is_ok_and(|text| digest(&text) == *known))
    }

    pub fn is_remote(&self) -> bool {
        self.root.scheme() != "file"
    }

    pub(super) fn operation(&self, name: &str) -> Option<Arc<Operation>> {
        self.operations.load().as_ref()?.get(name).cloned()
    }

    pub(super) fn first_server(&self) -> Option<Url> {
        self.operations.load().as_ref()?.values().find_map(|operation| operation.server.clone())
    }

    pub(super) async fn tools(&self, outbound: &Arc<Outbound>) -> Result<Vec<ListedEntry>, Failure> {
        let mut fetched_at = self.fetched_at.lock().await;
        if self.is_remote() && fetched_at.is_none_or(|at| at.elapsed() >= REFRESH_INTERVAL) {
            let (operations, warnings) = self.fetch(outbound).await?;
            if fetched_at.replace(Instant::now()).is_none() {
                for warning in warnings {
                    tracing::warn!(upstream = outbound.config.name, "{warning}");
                }
            }
            self.operations.store(Some(Arc::new(operations)));
        }
        let listed = |operation: &Arc<Operation>| ListedEntry {
            definition: operation.definition.clone(),
            category: operation.tags.first().map(|tag| tag.as_str().into()),
            operation: Some(Arc::new(OperationFacts {
                method: operation.plan.method.to_string(),
                path: operation.path.clone(),
                tags: operation.tags.clone(),
                renamed_arguments: operation.plan.renamed_arguments().collect(),
                reply_schema: operation.reply_schema.clone(),
            })),
            full_schema: operation.full_schema.clone(),
        };
        Ok(self.operations.load().iter().flat_map(|all| all.values()).map(listed).collect())
    }

    async fn fetch(&self, outbound: &Arc<Outbound>) -> Result<(Operations, Vec<String>), Failure> {
        let root = self.root.clone();
        let outbound = outbound.clone();
        let runtime = tokio::runtime::Handle::current();
        // The upstream's secrets go only to the upstream.
        let headers = if outbound.config.url.iter().any(|url| url.0.origin() == root.origin()) {
            outbound.headers(None, Scope::default()).await?
        } else {
            HeaderMap::new()
        };
        let converting = tokio::task::spawn_blocking(move || {
            let mut fetch = |url: &Url| {
                if url.origin() != root.origin() {
                    return Err("a fetched description may refer only to its own origin".into());
                }
                match runtime.block_on(outbound.client.fetch(
                    url,
                    &headers,
                    None,
                    FETCH_TIMEOUT,
                    MAX_DOCUMENT_SIZE,
                ))? {
                    (status, body) if status.is_success() => openapi::parse(&decode(&body)?),
                    (status, _) => Err(format!("{} answered {status}", url.path())),
                }
            };
            memory::uncharged(|| convert(&outbound.config, &root, &mut fetch))
        });
        let converted = converting.await.unwrap_or_else(|error| Err(error.to_string()));
        converted.map_err(|reason| {
            Failure::new(Code::Unavailable, format!("its `openapi` can't be loaded: {reason}"))
        })
    }
}

/// Loads the description at `root` and applies the config to it. Returns the operations, and warnings.
fn convert(
    config: &UpstreamConfig,
    root: &Url,
    fetch: &mut dyn FnMut(&Url) -> Result<Value, String>,
) -> Result<(Operations, Vec<String>), String> {
    let sent = config.headers.keys().chain(config.forward_headers.values()).map(|name| name.0.to_string());
    let configured = config
        .tools
        .entries()
        .flat_map(|(_, settings)| settings.argument_names().map(String::from).collect::<Vec<_>>());
    let options = LoadOptions {
        naming: config.naming,
        configured_arguments: configured.collect(),
        supplied_headers: sent.chain(config.credentials.as_ref().map(|_| "authorization".into())).collect(),
        supplied_query: config
            .url
            .iter()
            .flat_map(|url| url.0.query_pairs())
            .map(|(name, _)| name.into())
            .collect(),
    };
    let api = openapi::load(root, fetch, &options)?;
    let mut operations = Operations::new();
    let mut warnings = api.warnings;
    for mut operation in api.operations {
        if config.url.is_empty() && operation.server.is_none() {
            return Err(format!(
                "it gives no server address for `{}`; set the upstream's `url`",
                operation.name
            ));
        }
        for (argument, param) in config.tools.for_tool(&operation.name).params.iter() {
            if param.schema.get("x-multi-segment").is_some_and(|flag| flag.is_true()) {
                operation.plan.keep_slashes(argument);
            }
            if (param.style.is_some() || param.explode.is_some())
                && let Err(reason) = operation.plan.restyle(argument, param.style.as_deref(), param.explode)
            {
                warnings.push(format!("`{argument}` of `{}` keeps its style: {reason}", operation.name));
            }
        }
        operations.insert(operation.name.clone(), Arc::new(operation));
    }
    Ok((operations, warnings))
}
