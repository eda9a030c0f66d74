//! The entries of several upstreams in one table, with their name clashes resolved.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use super::apps::AppOwners;
use super::entry::Entry;
use super::upstream_catalog::UpstreamCatalog;
use super::{names, uris};
use crate::call::Subject;
use crate::config::{DEFAULT_MAX_NAME, Discovery, EndpointConfig, Settings};
use crate::util::table::Hasher;
use crate::wire::revision::ListKind;

/// An upstream's position in the config, and so in one snapshot's routes.
pub type RouteId = usize;

/// What answers a call to an entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Executor {
    Upstream(RouteId),
    /// The built-in tool at this position in `tools::ALL`.
    Local {
        index: usize,
        need: ToolNeed,
    },
    /// The gateway's tool for connecting an account at this upstream.
    Connect(RouteId),
    /// No tool or upstream: the method's own handler answers, as for `tools/list`.
    Method,
}

/// The setting without which a built-in tool doesn't exist at an endpoint.
#[derive(Clone, Copy, PartialEq)]
pub enum ToolNeed {
    Nothing,
    /// `discovery` is `search` or `compact`.
    Search,
    Scripts,
    KeptResults,
}

impl ToolNeed {
    pub fn is_met(self, settings: &Settings, endpoint: Option<&EndpointConfig>) -> bool {
        match self {
            ToolNeed::Nothing => true,
            ToolNeed::Search => settings.discovery_at(endpoint) != Discovery::Full,
            ToolNeed::Scripts => settings.runs_scripts_at(endpoint),
            ToolNeed::KeptResults => settings.large_results_at(endpoint).is_some(),
        }
    }
}

pub struct BuiltInEntry {
    pub entry: Arc<Entry>,
    pub executor: Executor,
}

/// An entry in a catalog. `Plan` is what a higher layer works out for the entry at its first use.
pub struct Row<Plan> {
    pub entry: Arc<Entry>,
    pub executor: Executor,
    pub plan: OnceLock<Plan>,
}

impl<Plan> Row<Plan> {
    pub fn new(entry: Arc<Entry>, executor: Executor) -> Row<Plan> {
        Row { entry, executor, plan: OnceLock::new() }
    }

    pub fn subject(&self) -> &Subject {
        &self.entry.subject
    }

    /// Whether it is `run_script`, or a declared script.
    pub fn runs_a_script(&self) -> bool {
        matches!(self.executor, Executor::Local { need: ToolNeed::Scripts, .. })
            || self.entry.tool.as_ref().is_some_and(|tool| tool.settings.script.is_some())
    }

    /// `None` unless an upstream answers.
    pub fn route_id(&self) -> Option<RouteId> {
        match self.executor {
            Executor::Upstream(route_id) => Some(route_id),
            Executor::Local { .. } | Executor::Connect(_) | Executor::Method => None,
        }
    }
}

/// What a catalog is merged from.
pub struct CatalogParts<'a, Plan> {
    pub upstreams: &'a [(RouteId, Arc<UpstreamCatalog>)],
    pub built_in: &'a [BuiltInEntry],
    pub reserved: &'a [ReservedNames],
    pub max_name: usize,
    /// For one caller's own catalog: the catalog of all callers, whose names are taken already.
    pub shared: Option<&'a Catalog<Plan>>,
}

/// Names under an upstream's prefix that it has no entry for just now. An upstream with a shorter prefix, or
/// none, may not take them in the meantime.
pub struct ReservedNames {
    pub prefix: String,
    /// `UpstreamCatalog::unused_names`. `None` reserves every name, for an upstream whose list is not known.
    pub tools: Option<Arc<HashSet<Arc<str>>>>,
}

impl ReservedNames {
    fn covers(&self, entry: &Entry, name: &str, max_name: usize) -> bool {
        let kind = &entry.subject.kind;
        if entry.prefix_len >= self.prefix.len() || entry.subject.is_built_in() {
            return false;
        }
        match (&self.tools, kind) {
            (Some(tools), ListKind::Tools) => tools.contains(name),
            (None, ListKind::Tools | ListKind::Prompts) => {
                names::after_prefix(name, *kind, &self.prefix, max_name).is_some()
            }
            _ => false,
        }
    }
}

pub struct Catalog<Plan> {
    /// Indexed by `ListKind`.
    tables: [KindTable<Plan>; 4],
    /// The positions of the tools that have an app.
    app_tools: Vec<usize>,
    app_owners: AppOwners,
}

struct KindTable<Plan> {
    /// The upstreams' entries in the config's order, then the built-in ones.
    rows: Vec<Row<Plan>>,
    /// By name, and for a tool by its second name too.
    positions: HashMap<Arc<str>, usize, Hasher>,
}

impl<Plan> Catalog<Plan> {
    /// Adds a warning for each name clash.
    pub fn new(parts: &CatalogParts<'_, Plan>, warnings: &mut Vec<String>) -> Catalog<Plan> {
        let mut tables = ListKind::ALL.map(|kind| {
            let mut rows = Vec::new();
            for (route_id, upstream) in parts.upstreams {
                let executor = Executor::Upstream(*route_id);
                rows.extend(upstream.of(kind).iter().map(|entry| Row::new(entry.clone(), executor)));
            }
            let built_in = parts.built_in.iter().filter(|tool| tool.entry.subject.kind == kind);
            rows.extend(built_in.map(|tool| Row::new(tool.entry.clone(), tool.executor)));
            resolve_clashes(&mut rows, parts, warnings);
            let mut positions = HashMap::default();
            for (position, row) in rows.iter().enumerate() {
                let second_name = row.subject().second_name.clone().filter(|_| kind == ListKind::Tools);
                positions.extend(
                    second_name.into_iter().chain([row.subject().name.clone()]).map(|name| (name, position)),
                );
            }
            KindTable { rows, positions }
        });
        let (mut app_tools, mut app_owners) = (Vec::new(), AppOwners::default());
        let [tools, _, resources, _] = &mut tables;
        for (position, row) in tools.rows.iter_mut().enumerate() {
            let Some(uri) = row.entry.app_uri() else { continue };
            app_tools.push(position);
            let listed = resources.positions.get(uri).and_then(|at| resources.rows.get(*at));
            // A caller's own catalog is built without knowing their others, any of which may use the same URI.
            if let Some(entry) =
                app_owners.claim(&row.entry, listed.map(|row| &*row.entry), parts.shared.is_some())
            {
                row.entry = Arc::new(entry);
            }
        }
        Catalog { tables, app_tools, app_owners }
    }

    /// The tools that have an app.
    pub fn app_tools(&self) -> impl Iterator<Item = &Row<Plan>> {
        self.app_tools.iter().filter_map(|position| self.rows(ListKind::Tools).get(*position))
    }

    /// The name of the upstream whose app has this plain URI, which it need not list as a resource.
    pub fn app_owner(&self, uri: &str) -> Option<&str> {
        self.app_owners.of(uri)
    }

    pub fn rows(&self, kind: ListKind) -> &[Row<Plan>] {
        &self.tables[kind as usize].rows
    }

    pub fn find(&self, kind: ListKind, name: &str) -> Option<&Row<Plan>> {
        let table = &self.tables[kind as usize];
        table.rows.get(*table.positions.get(name)?)
    }

    /// The index in `rows`.
    pub fn position(&self, kind: ListKind, name: &str) -> Option<usize> {
        self.tables[kind as usize].positions.get(name).copied()
    }

    /// The row for the same thing as `subject`, which may have come from another catalog under another name.
    pub fn find_same(&self, subject: &Subject) -> Option<&Row<Plan>> {
        let is_same = |row: &&Row<Plan>| row.subject().is_same_as(subject);
        self.find(subject.kind, &subject.name)
            .filter(is_same)
            .or_else(|| self.rows(subject.kind).iter().find(is_same))
    }
}

/// The sort key among entries that want the same name. The entry with the lowest key gets it.
fn precedence<Plan>(row: &Row<Plan>) -> impl Ord + use<Plan> {
    let Entry { subject, full_name, prefix_len, .. } = &*row.entry;
    (
        !subject.is_built_in(),
        // The longer prefix wins, so one upstream can't take `other__tool` from the upstream whose prefix is `other`.
        Reverse(*prefix_len),
        // A name that needed no change never loses to one that only looks like it after a change.
        subject.second_name.as_ref().unwrap_or(&subject.name) != full_name,
        subject.name != *full_name,
        row.route_id(),
        subject.upstream_name.clone(),
    )
}

/// Gives another name to each entry whose own is taken.
fn resolve_clashes<Plan>(rows: &mut [Row<Plan>], parts: &CatalogParts<'_, Plan>, warnings: &mut Vec<String>) {
    // By name, the length of the prefix of the entry that has it.
    let mut taken: HashMap<Arc<str>, usize> = HashMap::new();
    let is_free = |taken: &HashMap<Arc<str>, usize>, kind, name: &str| {
        !taken.contains_key(name) && parts.shared.is_none_or(|shared| shared.find(kind, name).is_none())
    };
    let is_reserved = |entry: &Entry, name: &str| {
        parts.reserved.iter().any(|reserved| reserved.covers(entry, name, parts.max_name))
    };
    let mut in_order: Vec<_> = rows.iter_mut().collect();
    in_order.sort_by_cached_key(|row| precedence(row));
    let (mut winners, mut losers) = (Vec::new(), Vec::new());
    for row in in_order {
        let Entry { subject, prefix_len, .. } = &*row.entry;
        let is_reserved = is_reserved(&row.entry, &subject.name);
        if !is_reserved && is_free(&taken, subject.kind, &subject.name) {
            taken.insert(subject.name.clone(), *prefix_len);
            winners.push(row);
        } else {
            let lost_to_a_prefix =
                is_reserved || taken.get(&subject.name).is_some_and(|len| len > prefix_len);
            losers.push((row, lost_to_a_prefix));
        }
    }
    for row in winners {
        let Some(second_name) = &row.subject().second_name else { continue };
        if !is_reserved(&row.entry, second_name) && is_free(&taken, row.subject().kind, second_name) {
            taken.insert(second_name.clone(), row.entry.prefix_len);
        } else {
            row.entry = Arc::new(row.entry.without_second_name());
        }
    }
    for (row, lost_to_a_prefix) in losers {
        let Subject { kind, name, upstream, upstream_name, .. } = row.subject();
        let new_name = other_names(&row.entry, lost_to_a_prefix, Some(parts.max_name))
            .find(|name| is_free(&taken, *kind, name));
        let Some(new_name) = new_name else { continue };
        let unreserved = row.subject().second_name.clone().filter(|name| !is_reserved(&row.entry, name));
        let stable_name = unreserved
            .into_iter()
            .chain(other_names(&row.entry, lost_to_a_prefix, None))
            .find(|name| is_free(&taken, *kind, name))
            .filter(|stable| *kind == ListKind::Tools && *stable != new_name);
        warnings.push(format!(
            "the name `{name}` is taken, so `{upstream_name}` of upstream `{upstream}` is exposed as `{new_name}`"
        ));
        taken.extend(stable_name.iter().chain([&new_name]).map(|name| (name.clone(), row.entry.prefix_len)));
        row.entry = Arc::new(row.entry.renamed(new_name, stable_name));
    }
}

/// The names to try for an entry that has lost its own, best first. `lost_to_a_prefix` means that its name starts with
/// another upstream's prefix. The new name must not, or allow rules for that upstream would match it.
/// Without `max_name`, they are spelled as `names::stable` does.
fn other_names(
    entry: &Entry,
    lost_to_a_prefix: bool,
    max_name: Option<usize>,
) -> impl Iterator<Item = Arc<str>> {
    let Subject { kind, name, second_name, upstream, upstream_name, .. } = &entry.subject;
    let name = second_name.as_ref().filter(|_| max_name.is_none()).unwrap_or(name);
    let full_name = names::prefixed(upstream, name);
    let with_upstream = match max_name {
        Some(max_name) => names::preferred(*kind, &full_name, upstream, upstream_name, max_name),
        None => names::stable(&full_name, upstream, upstream_name),
    };
    let max_name = max_name.unwrap_or(DEFAULT_MAX_NAME);
    let is_bare = entry.prefix_len == 0 && *name == entry.full_name;
    let readable = match kind {
        ListKind::Resources => Some(uris::qualify(upstream, upstream_name)),
        ListKind::Templates => Some(uris::qualify_template(upstream, upstream_name)),
        ListKind::Tools | ListKind::Prompts => (is_bare || lost_to_a_prefix).then(|| with_upstream.clone()),
    };
    let stem = if lost_to_a_prefix { with_upstream } else { name.to_string() };
    let hashed = (0..).map(move |attempt| names::hashed(&stem, upstream, upstream_name, attempt, max_name));
    readable.into_iter().chain(hashed).map(Arc::from)
}
