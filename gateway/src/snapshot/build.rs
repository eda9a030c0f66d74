//! The `Snapshot`, and how the next one is built from the last.

use std::collections::HashSet;
use std::sync::Arc;

use super::caller_catalog::CallerCatalog;
use super::connect_tool::connect_tool;
use super::declared_scripts::ToolsByName;
use super::entry_plan::{CatalogRow, EntryPlan};
use super::runtime_config::RuntimeConfig;
use crate::catalog::{
    BuiltInEntry, Catalog, CatalogParts, Entry, Executor, Listing, ReservedNames, RouteId, UpstreamCatalog,
    lints, names,
};
use crate::config::files::digest;
use crate::config::{Config, UpstreamConfig, UpstreamKind};
use crate::routing::{Route, Routes};
use crate::upstreams::scripts;
use crate::wire::json::Object;
use crate::wire::revision::ListKind;

/// An immutable pair of a config and the catalog built under it. A reload or a changed listing makes a new one.
pub struct Snapshot {
    pub runtime: Arc<RuntimeConfig>,
    /// The entries that all callers share.
    pub catalog: Catalog<EntryPlan>,
    /// The row under which the pipeline handles a request that names no tool, prompt or resource, such as a list.
    pub gateway_row: CatalogRow,
    /// Counts up from 1.
    pub version: u64,
    /// False at start, while some upstream is still being waited for.
    pub is_settled: bool,
    /// The warnings that the previous snapshot lacked, each with the upstream that it is about, if any.
    pub new_warnings: Vec<(Option<Arc<str>>, String)>,
    /// The upstreams that have `catalog: caller`, and those that only a connected user can list and none has yet.
    pub caller_catalog_routes: Vec<RouteId>,
    /// For each of those, what the names of its tools can start with.
    caller_tool_starts: Vec<Vec<String>>,
    /// For each upstream to which users connect accounts, a catalog of only its connect tool.
    pub connect_catalogs: Vec<Arc<CallerCatalog>>,
    reserved_names: Vec<ReservedNames>,
    /// By `RouteId`. `None` until that upstream has been listed, and for one with `catalog: caller`.
    upstreams: Vec<Option<BuiltUpstream>>,
    /// The warnings about the merged catalog.
    warnings: HashSet<String>,
}

#[derive(Clone)]
struct BuiltUpstream {
    catalog: Arc<UpstreamCatalog>,
    /// A digest of the settings, the listing, the pins and the guards that `catalog` was made from.
    inputs_digest: u64,
}

impl Snapshot {
    /// An upstream that has not been listed keeps the entries that it had, or if it is new, gets `last_known`.
    pub fn new(
        runtime: Arc<RuntimeConfig>,
        previous: Option<&Snapshot>,
        is_settled: bool,
        last_known: impl Fn(&UpstreamConfig) -> Option<Listing>,
    ) -> Snapshot {
        let mut upstreams = Vec::new();
        let mut new_warnings = Vec::new();
        for route in runtime.routes.iter() {
            let name = &route.config.name;
            let before = previous.and_then(|it| it.upstreams.get(it.routes().index_of(name)?));
            let listing = match before {
                _ if route.config.has_catalog_by_caller() => None,
                Some(before) => route.listing().or_else(|| Some(before.as_ref()?.catalog.listing.clone())),
                None => route.listing().or_else(|| last_known(&route.config).map(Arc::new)),
            };
            let before = before.and_then(Option::as_ref);
            let built = listing.map(|listing| build_upstream(&runtime, route, listing, before));
            for warning in built.iter().flat_map(|built| warnings_since(built, before)) {
                new_warnings.push((Some(name.as_str().into()), warning.clone()));
            }
            upstreams.push(built);
        }

        if runtime.config.script_upstreams().next().is_some() {
            mark_read_only_scripts(&runtime, &mut upstreams);
        }

        let listed: Vec<_> = (0..)
            .zip(&upstreams)
            .filter_map(|(route_id, built)| Some((route_id, built.as_ref()?.catalog.clone())))
            .collect();
        let reserved_names = reserved_names(&runtime.routes, &upstreams);
        let parts = CatalogParts {
            upstreams: &listed,
            built_in: &runtime.built_in_tools,
            reserved: &reserved_names,
            max_name: runtime.config.max_name(),
            shared: None,
        };
        let mut warnings = Vec::new();
        let catalog = Catalog::new(&parts, &mut warnings);
        for kind in [ListKind::Tools, ListKind::Prompts] {
            let names: Vec<_> = catalog.rows(kind).iter().flat_map(|row| row.subject().all_names()).collect();
            let unknown = starts_of_unknown_names(&runtime.routes, &upstreams, kind);
            warnings.extend(lints::in_selections(&runtime.config, kind, &names, &unknown));
        }
        let is_new =
            |warning: &&String| previous.is_none_or(|previous| !previous.warnings.contains(*warning));
        new_warnings.extend(warnings.iter().filter(is_new).map(|warning| (None, warning.clone())));

        let by_caller = |(route, built): &(&Route, &Option<BuiltUpstream>)| {
            let awaits_a_user =
                route.config.connects_users() && route.config.kind() != UpstreamKind::Rest && built.is_none();
            (route.config.has_catalog_by_caller() || awaits_a_user) && !route.config.exposes_nothing()
        };
        let routes = (0..).zip(runtime.routes.iter().zip(&upstreams)).filter(|(_, route)| by_caller(route));
        let (caller_catalog_routes, caller_tool_starts) =
            routes.map(|(id, (route, _))| (id, name_starts(&route.config, ListKind::Tools))).unzip();
        let mut snapshot = Snapshot {
            caller_catalog_routes,
            caller_tool_starts,
            connect_catalogs: Vec::new(),
            runtime,
            catalog,
            gateway_row: CatalogRow::new(Arc::new(Entry::built_in("", Object::new())), Executor::Method),
            version: previous.map_or(1, |previous| previous.version + 1),
            is_settled,
            new_warnings,
            reserved_names,
            upstreams,
            warnings: warnings.into_iter().collect(),
        };
        let connecting = (0..)
            .zip(snapshot.routes().iter())
            .filter(|(_, route)| route.config.connects_users() && !route.config.exposes_nothing());
        let no_lists = || Arc::new(Listing::of_tools(Vec::new()));
        snapshot.connect_catalogs = connecting
            .map(|(id, route)| {
                Arc::new(snapshot.caller_catalog(id, route, no_lists(), &[connect_tool(id, &route.config)]))
            })
            .collect();
        snapshot
    }

    /// A catalog of what one upstream lists to some callers, and of the gateway's `own_tools` for it.
    pub(super) fn caller_catalog(
        &self,
        route_id: RouteId,
        route: &Route,
        listing: Arc<Listing>,
        own_tools: &[BuiltInEntry],
    ) -> CallerCatalog {
        let upstream =
            Arc::new(UpstreamCatalog::new(&route.config, listing, self.runtime.checks_for(&route.config)));
        let parts = CatalogParts {
            upstreams: &[(route_id, upstream.clone())],
            built_in: own_tools,
            reserved: &self.reserved_names,
            max_name: self.config().max_name(),
            shared: Some(&self.catalog),
        };
        let catalog = Catalog::new(&parts, &mut Vec::new());
        CallerCatalog { route_id, upstream, catalog, snapshot_version: self.version }
    }

    pub fn connect_catalog(&self, route_id: RouteId) -> Option<&Arc<CallerCatalog>> {
        self.connect_catalogs.iter().find(|catalog| catalog.route_id == route_id)
    }

    /// Whether this upstream could have a tool or prompt with this name.
    pub fn could_have_name(&self, route_id: RouteId, kind: ListKind, name: &str) -> bool {
        self.routes()
            .at(route_id)
            .is_some_and(|route| name_starts(&route.config, kind).iter().any(|start| name.starts_with(start)))
    }

    /// The one of `caller_catalog_routes` that could have this tool, unless several could.
    pub fn only_caller_catalog_for(&self, tool: &str) -> Option<RouteId> {
        let routes = self.caller_catalog_routes.iter().zip(&self.caller_tool_starts);
        let mut able = routes.filter(|(_, starts)| starts.iter().any(|start| tool.starts_with(start)));
        able.next().filter(|_| able.next().is_none()).map(|(route_id, _)| *route_id)
    }

    pub fn config(&self) -> &Config {
        &self.runtime.config
    }

    pub fn routes(&self) -> &Routes {
        &self.runtime.routes
    }

    /// `None` until the upstream has been listed, and for one with `catalog: caller`.
    pub fn upstream_catalog(&self, route_id: RouteId) -> Option<&UpstreamCatalog> {
        Some(&self.upstreams.get(route_id)?.as_ref()?.catalog)
    }

    /// The rules, limits and inspectors that apply to `row`. They are cached in the row, so it must belong to this
    /// snapshot, or have been made for it.
    pub fn plan<'a>(&self, row: &'a CatalogRow) -> &'a EntryPlan {
        row.plan.get_or_init(|| EntryPlan::new(&self.runtime, row))
    }

    /// A row in this snapshot for an entry from another. It uses this catalog's entry for the same subject, if there
    /// is one.
    pub fn row_for(&self, entry: &Arc<Entry>) -> CatalogRow {
        match self.catalog.find_same(&entry.subject) {
            Some(row) => CatalogRow::new(row.entry.clone(), row.executor),
            None => self.unlisted_row(entry.clone()),
        }
    }

    /// A row for an entry that is not in the catalog, so that rules can judge it as they would a listed one.
    pub fn unlisted_row(&self, entry: Arc<Entry>) -> CatalogRow {
        let route_id = self.routes().index_of(&entry.subject.upstream);
        CatalogRow::new(entry, route_id.map_or(Executor::Method, Executor::Upstream))
    }
}

/// After a clash, a name may start with the upstream's name in place of its prefix.
fn name_starts(upstream: &UpstreamConfig, kind: ListKind) -> Vec<String> {
    [upstream.prefix(), &upstream.name]
        .into_iter()
        .flat_map(|prefix| names::common_starts(kind, prefix, upstream.max_name()))
        .collect()
}

/// Keeps the earlier catalog if it was made from the same inputs.
fn build_upstream(
    runtime: &RuntimeConfig,
    route: &Route,
    listing: Arc<Listing>,
    before: Option<&BuiltUpstream>,
) -> BuiltUpstream {
    let checks = runtime.checks_for(&route.config);
    let inputs_digest =
        digest(&(route.config.digest, listing.digest, checks.pins.digests(), runtime.config.guards_digest));
    match before {
        Some(unchanged) if unchanged.inputs_digest == inputs_digest => unchanged.clone(),
        _ => BuiltUpstream {
            catalog: Arc::new(UpstreamCatalog::new(&route.config, listing, checks)),
            inputs_digest,
        },
    }
}

/// Builds the upstreams of scripts again, now that the tools which they use are known.
fn mark_read_only_scripts(runtime: &RuntimeConfig, upstreams: &mut [Option<BuiltUpstream>]) {
    let catalogs: Vec<_> = upstreams.iter().flatten().map(|built| built.catalog.clone()).collect();
    let tools = ToolsByName::of(catalogs.iter().map(|catalog| &**catalog));
    for (route, built) in runtime.routes.iter().zip(upstreams) {
        if route.config.kind() == UpstreamKind::Script {
            let listing = scripts::listing(&route.config, |script| tools.only_reads(script));
            *built = Some(build_upstream(runtime, route, Arc::new(listing), None));
        }
    }
}

fn warnings_since<'a>(built: &'a BuiltUpstream, before: Option<&BuiltUpstream>) -> Vec<&'a String> {
    let known: HashSet<_> = before.iter().flat_map(|before| &before.catalog.warnings).collect();
    built.catalog.warnings.iter().filter(|warning| !known.contains(warning)).collect()
}

fn reserved_names(routes: &Routes, upstreams: &[Option<BuiltUpstream>]) -> Vec<ReservedNames> {
    let mut reserved = Vec::new();
    for (route, built) in routes.iter().zip(upstreams).filter(|(route, _)| !route.config.exposes_nothing()) {
        let tools = built.as_ref().map(|built| built.catalog.unused_names.clone());
        if tools.as_ref().is_none_or(|names| !names.is_empty()) {
            reserved.push(ReservedNames { prefix: route.config.prefix().into(), tools });
        }
    }
    reserved
}

/// How the names start of the upstreams that are not listed yet, or have a tool withheld. A name in the config that
/// starts so may match something later.
fn starts_of_unknown_names(
    routes: &Routes,
    upstreams: &[Option<BuiltUpstream>],
    kind: ListKind,
) -> Vec<String> {
    let mut starts = Vec::new();
    for (route, built) in routes.iter().zip(upstreams) {
        if route.listing().is_none() || built.as_ref().is_none_or(|built| !built.catalog.withheld.is_empty())
        {
            starts.extend(lints::name_starts(&route.config, kind));
        }
    }
    starts
}
