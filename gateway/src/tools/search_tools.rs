//! `search_tools`: finds the caller's tools by what they do.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::arguments::ToolArguments;
use super::local_tool::{LocalCall, LocalTool};
use super::search_reply::{self, Detail};
use crate::call::Failure;
use crate::catalog::ToolNeed;
use crate::config::Discovery;
use crate::manual::ToolDoc;
use crate::pipeline::CallContext;
use crate::search::{EmbeddingsClient, Search};
use crate::snapshot::{CatalogRow, CatalogView, Snapshot};
use crate::telemetry::metrics::METRICS;
use crate::wire::json::{Json, Object};
use crate::wire::revision::ListKind;

const DEFAULT_LIMIT: usize = 5;
const COMPACT_LIMIT: usize = 10;
/// How much of the tool's description may go to the names of upstreams.
const MAX_UPSTREAM_NAMES_LEN: usize = 600;
const MAX_LIMIT: usize = 50;

/// Added to the server's `instructions` unless `discovery` is `full`.
pub const HOW_TO_SEARCH: &str = "There are more tools than are listed. Find one with `search_tools`, read about it with `man` \
     if its definition is not enough, and run it with `call_tool`.";

pub struct SearchTools;

impl LocalTool for SearchTools {
    fn definition(&self) -> &'static str {
        include_str!("definitions/search_tools.json")
    }

    fn need(&self) -> ToolNeed {
        ToolNeed::Search
    }

    fn adapt_definition(&self, definition: Json, view: &CatalogView<'_>) -> Json {
        let mut definition = definition.object().unwrap_or_default();
        let description = format!(
            "{} Upstreams: {}.",
            definition.str("description").unwrap_or_default(),
            listed(&view.upstreams_with_tools())
        );
        definition.set("description", description);
        if view.discovery() == Discovery::Compact {
            definition.edit("inputSchema", |schema| {
                schema.edit("properties", |properties| {
                    properties.edit("limit", |limit| limit.set("default", COMPACT_LIMIT as u64));
                    properties.edit("detail", |detail| detail.set("default", "signatures"));
                })
            });
        }
        definition.into()
    }

    fn run<'a>(
        &self,
        LocalCall { context, arguments, .. }: LocalCall<'a>,
    ) -> BoxFuture<'a, Result<Object, Failure>> {
        Box::pin(async move {
            let arguments = ToolArguments::read(
                arguments,
                &["query", "limit", "upstream", "detail"],
                context.request.client.door,
            )?;
            let view = context.full_view(&[ListKind::Tools]).await;
            let is_compact = view.discovery() == Discovery::Compact;
            let bad_detail = || Failure::invalid_arguments("`detail` takes names, signatures or full");
            let detail =
                arguments.get("detail").map(|detail| detail.read().ok_or_else(bad_detail)).transpose()?;
            let (rows, is_weak) = search(context, &view, &arguments).await?;
            let docs =
                || rows.iter().map(|row| ToolDoc::of(&row.entry, Some(view.caller))).collect::<Vec<_>>();
            Ok(match detail.or(is_compact.then_some(Detail::Signatures)) {
                Some(Detail::Names) => search_reply::with_names(&docs(), is_weak),
                Some(Detail::Signatures) => search_reply::with_signatures(&docs(), is_weak),
                // The default reply under `search` holds the definitions and nothing else.
                Some(Detail::Full) | None => {
                    let needs_object_schemas = context.request.client.needs_object_schemas;
                    let definitions: Vec<_> = rows
                        .iter()
                        .map(|row| row.entry.definition_for(view.caller, needs_object_schemas).into_owned())
                        .collect();
                    search_reply::with_definitions(&definitions, is_weak && detail.is_some())
                }
            })
        })
    }
}

/// As many of the names as fit in `MAX_UPSTREAM_NAMES_LEN`.
fn listed(names: &[&str]) -> String {
    let mut length = 0;
    let fits = |name: &&&str| {
        length += Json::from(**name).bytes().len();
        length <= MAX_UPSTREAM_NAMES_LEN
    };
    let shown: Vec<_> = names.iter().take_while(fits).copied().collect();
    match names.len() - shown.len() {
        0 if names.is_empty() => "none".into(),
        0 => shown.join(", "),
        more => format!("{}, and {more} more, which `man` names", shown.join(", ")),
    }
}

/// The best matches that the caller sees, and whether they are all weak.
async fn search<'v>(
    context: &CallContext,
    view: &'v CatalogView<'_>,
    arguments: &ToolArguments,
) -> Result<(Vec<&'v CatalogRow>, bool), Failure> {
    let no_query =
        || Failure::invalid_arguments("`query` is required: a few words about what the tool should do");
    let query = arguments.text("query")?.ok_or_else(no_query)?;
    let default_limit = if view.discovery() == Discovery::Compact { COMPACT_LIMIT } else { DEFAULT_LIMIT };
    let limit = arguments.count("limit", 1)?.unwrap_or(default_limit).min(MAX_LIMIT);
    let upstream = arguments.text("upstream")?.map(|name| visible_upstream(view, name.trim())).transpose()?;

    let is_wanted = |row: &&CatalogRow| {
        upstream.is_none_or(|name| name == &*row.subject().upstream)
            && row.entry.is_for_model()
            && view.sees(row)
    };
    let visible = |name: &str| view.find(ListKind::Tools, name).filter(is_wanted);
    let own_rows = view.caller_catalogs.iter().flat_map(|own| own.catalog.rows(ListKind::Tools));
    let own_tools: Vec<_> =
        own_rows.filter(is_wanted).map(|row| ToolDoc::of(&row.entry, Some(view.caller))).collect();
    let found =
        context.services.search.find(&query, limit, &|name| visible(name).is_some(), &own_tools).await;
    METRICS.searches.with_label_values(&[if found.by_meaning { "meaning" } else { "words" }]).inc();
    Ok((found.names.iter().filter_map(|name| visible(name)).collect(), found.is_weak))
}

/// A hidden upstream gets the same answer as one that doesn't exist.
fn visible_upstream<'v>(view: &CatalogView<'v>, wanted: &str) -> Result<&'v str, Failure> {
    let names = view.upstreams_with_tools();
    let found = names
        .iter()
        .find(|name| **name == wanted)
        .or_else(|| names.iter().find(|name| name.eq_ignore_ascii_case(wanted)));
    found
        .copied()
        .ok_or_else(|| Failure::invalid_arguments(&format!("`upstream` takes one of: {}", listed(&names))))
}

/// Queues a new snapshot's tools for indexing, unless `discovery` is `full` at the top level and at every endpoint.
pub fn update_search_index(search: &Arc<Search>, snapshot: &Snapshot) {
    let config = snapshot.config();
    if config.all_endpoints().all(|endpoint| config.discovery_at(endpoint) == Discovery::Full) {
        return;
    }
    let embeddings = config.search.embeddings.as_ref().and_then(|service| {
        Some(EmbeddingsClient {
            url: service.url.0.clone(),
            model: service.model.clone(),
            headers: service.headers.0.clone(),
            client: snapshot.runtime.embeddings_client.as_ref()?.reqwest_client().ok()?,
        })
    });
    let rows = snapshot
        .catalog
        .rows(ListKind::Tools)
        .iter()
        .filter(|row| !row.subject().is_built_in() && row.entry.is_for_model());
    search.set_catalog(rows.map(|row| ToolDoc::of(&row.entry, None)).collect(), embeddings);
}
