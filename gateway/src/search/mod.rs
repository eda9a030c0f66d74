//! Finds tools for `search_tools`.
//!
//! Tools are always ranked by their words: `keyword` indexes them, `query` reads the query, and `scoring` matches the
//! two. With an embeddings service they are also ranked by meaning (`semantic`), and the two scores are merged
//! (`ranking`). `selection` keeps the best that the caller may see. Two tasks keep indexing off the request path: one
//! indexes the latest catalog, and one fetches the vectors that it lacks (`backfill`).

mod backfill;
mod embeddings;
mod indexes;
mod intent;
mod keyword;
mod lexicon;
mod patch;
mod query;
mod ranking;
mod scoring;
mod selection;
mod semantic;
mod tool_text;
mod vectors;
mod words;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use crate::manual::{ToolDoc, truncate};
use crate::util::state_dir::StateDir;
use indexes::CatalogIndexes;
use keyword::KeywordIndex;
use patch::IndexPatch;
use scoring::Matches;
use selection::Candidates;
use semantic::SemanticIndex;

pub use embeddings::EmbeddingsClient;
pub use selection::SearchResults;

const MAX_QUERY_BYTES: usize = 1024;
const REINDEX_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

/// The search over the shared catalog.
pub struct Search {
    state: StateDir,
    queue: Mutex<IndexQueue>,
    /// The latest indexes that were built. Searches and the backfill task watch it.
    indexed: watch::Sender<Arc<CatalogIndexes>>,
}

/// A queue of one: only the latest catalog is worth indexing.
#[derive(Default)]
struct IndexQueue {
    /// The number of calls of `set_catalog` so far.
    version: u64,
    waiting: Option<IndexJob>,
    is_indexing: bool,
    /// Lets searches go on with an older index while the latest catalog is indexed. `None` makes them wait.
    patch: Option<Arc<IndexPatch>>,
}

/// A catalog that waits to be indexed.
struct IndexJob {
    version: u64,
    tools: Vec<ToolDoc>,
    embeddings: Option<EmbeddingsClient>,
}

impl Search {
    pub fn new(state: StateDir) -> Arc<Search> {
        Arc::new(Search { state, queue: Mutex::default(), indexed: watch::Sender::default() })
    }

    /// Queues a new catalog for indexing, and returns at once. It replaces one that is still waiting.
    pub fn set_catalog(self: &Arc<Self>, tools: Vec<ToolDoc>, embeddings: Option<EmbeddingsClient>) {
        let indexed = self.indexed.borrow().clone();
        let patch = IndexPatch::new(indexed, &tools);
        let mut queue = self.queue.lock();
        queue.version += 1;
        queue.patch = patch.map(Arc::new);
        queue.waiting = Some(IndexJob { version: queue.version, tools, embeddings });
        if queue.version == 1 {
            tokio::spawn(backfill::run_backfills(self.indexed.subscribe(), self.state.clone()));
        }
        if !queue.is_indexing {
            queue.is_indexing = true;
            tokio::spawn(self.clone().index_until_idle());
        }
    }

    /// Finds up to `limit` tools. `allowed` is asked only about the catalog's tools that could change the
    /// results, and about each at most once.
    ///
    /// `caller_tools` are tools outside the shared catalog that this caller is already known to be allowed.
    /// They are ranked by words alone, so that they reach neither the embeddings service nor the disk.
    pub async fn find(
        &self,
        query: &str,
        limit: usize,
        allowed: &(dyn Fn(&str) -> bool + Sync),
        caller_tools: &[ToolDoc],
    ) -> SearchResults {
        let query = truncate(query.trim(), MAX_QUERY_BYTES);
        let (indexed, patch) = self.latest().await;
        let caller_tools = index_of(caller_tools).await;
        let cosines = match &indexed.semantic {
            Some(semantic) if !query.is_empty() => cosines_to(query, semantic).await,
            _ => None,
        };
        let no_changes = KeywordIndex::default();
        let indexes =
            [&indexed.keyword, patch.as_ref().map_or(&no_changes, |patch| &patch.changed), &caller_tools];
        let mut matches = Matches::of(query, &indexes);
        for outdated in patch.iter().flat_map(|patch| &patch.outdated) {
            matches.discard(*outdated);
        }
        Candidates::new(indexes, allowed).select(query, limit, &matches, cosines.as_deref())
    }

    /// The indexes of the catalog that was queued last, or older ones with a patch. Without either, it waits.
    async fn latest(&self) -> (Arc<CatalogIndexes>, Option<Arc<IndexPatch>>) {
        let (version, patch) = {
            let queue = self.queue.lock();
            (queue.version.max(1), queue.patch.clone())
        };
        let mut indexed = self.indexed.subscribe();
        if let Some(patch) = patch.filter(|_| indexed.borrow().version < version) {
            return (patch.base.clone(), Some(patch));
        }
        let ready = indexed.wait_for(|indexed| indexed.version >= version).await;
        (ready.map(|indexed| indexed.clone()).unwrap_or_default(), None)
    }

    async fn index_until_idle(self: Arc<Self>) {
        while let Some(IndexJob { version, tools, embeddings }) = self.take_waiting() {
            let previous = self.indexed.borrow().semantic.clone();
            let state = self.state.clone();
            let built = spawn_blocking(move || {
                let semantic = embeddings
                    .map(|service| SemanticIndex::new(&tools, service, previous.as_deref(), &state));
                CatalogIndexes {
                    version,
                    keyword: KeywordIndex::new(&tools),
                    tools: tools
                        .into_iter()
                        .enumerate()
                        .map(|(number, tool)| (tool.name.clone(), (number, tool)))
                        .collect(),
                    semantic: semantic.map(Arc::new),
                }
            });
            // Even a failed build must end the wait of searches.
            let indexed =
                built.await.unwrap_or_else(|_| CatalogIndexes { version, ..CatalogIndexes::default() });
            self.indexed.send_replace(Arc::new(indexed));
            // While searches are served from a patch, a list that keeps changing need not keep a core busy.
            let is_patched = {
                let queue = self.queue.lock();
                queue.waiting.is_some() && queue.patch.is_some()
            };
            if is_patched {
                tokio::time::sleep(REINDEX_PAUSE).await;
            }
        }
    }

    fn take_waiting(&self) -> Option<IndexJob> {
        let mut queue = self.queue.lock();
        queue.is_indexing = queue.waiting.is_some();
        if !queue.is_indexing {
            queue.patch = None;
        }
        queue.waiting.take()
    }
}

async fn index_of(tools: &[ToolDoc]) -> KeywordIndex {
    if tools.is_empty() {
        return KeywordIndex::default();
    }
    let tools = tools.to_vec();
    spawn_blocking(move || KeywordIndex::new(&tools)).await.unwrap_or_default()
}

/// How near each tool of the catalog is to the query. `None` if there is no ranking by meaning for now.
async fn cosines_to(query: &str, semantic: &Arc<SemanticIndex>) -> Option<Vec<Option<f32>>> {
    let vector = semantic.query_vector(query).await?;
    let semantic = semantic.clone();
    let cosines = spawn_blocking(move || semantic.vectors.cosines(&vector, &semantic.keys)).await.ok()?;
    cosines.iter().any(Option::is_some).then_some(cosines)
}

#[cfg(test)]
mod tests;
