//! One upstream's entries: those that are well formed, exposed and accepted, with its settings applied.

use std::collections::HashSet;
use std::sync::Arc;

use super::guarded::DefinitionGuards;
use super::pins::{self, AcceptedPins, Pin, UpstreamPins};
use super::{Entry, ListedEntry, Listing, Tool, exposure, lints, names, validate};
use crate::call::Subject;
use crate::config::{PinKind, UpstreamConfig};
use crate::policy::Guard;
use crate::wire::json::Json;
use crate::wire::revision::{ListKind, skills};

/// How many slashes into a URI a skill's folder is looked for. It bounds the work for a URI with thousands.
const MAX_SKILL_DEPTH: usize = 32;

/// How many tools a warning names.
const MAX_NAMED: usize = 50;

/// What a definition must pass. Pins are about the bytes that came, so they go first.
#[derive(Clone, Copy)]
pub struct CatalogChecks<'a> {
    pub pins: AcceptedPins<'a>,
    pub guards: &'a [Arc<Guard>],
}

/// Something that differs from its pin, and so is not exposed.
pub struct WithheldDefinition {
    pub kind: PinKind,
    /// The upstream's own name for it.
    pub name: String,
    /// The name that callers would know it by.
    pub exposed_name: Arc<str>,
    pub definition: Json,
}

pub struct UpstreamCatalog {
    /// The entries of each list, indexed by `ListKind`.
    entries: [Vec<Arc<Entry>>; 4],
    pub listing: Arc<Listing>,
    /// The listing's instructions and skills, as far as pins and guards let callers see them.
    pub instructions: Option<String>,
    pub skills: Vec<Json>,
    pub withheld: Vec<WithheldDefinition>,
    /// The names of listed tools that are not exposed under them, being hidden, withheld, dropped or renamed.
    pub unused_names: Arc<HashSet<Arc<str>>>,
    /// Whether any exposed tool has an app.
    pub has_apps: bool,
    /// `skills::roots` of each skill.
    skill_roots: HashSet<String>,
    /// The number of tools whose definitions are malformed, or refused by a guard.
    pub dropped: usize,
    pub warnings: Vec<String>,
}

impl UpstreamCatalog {
    pub fn new(
        upstream: &UpstreamConfig,
        listing: Arc<Listing>,
        checks: CatalogChecks<'_>,
    ) -> UpstreamCatalog {
        let mut catalog = UpstreamCatalog {
            entries: Default::default(),
            listing: listing.clone(),
            instructions: None,
            skills: Vec::new(),
            withheld: Vec::new(),
            unused_names: Arc::default(),
            has_apps: false,
            skill_roots: HashSet::new(),
            dropped: 0,
            warnings: Vec::new(),
        };
        if upstream.exposes_nothing() {
            return catalog;
        }
        let mut guards = DefinitionGuards::new(checks.guards);
        for kind in ListKind::ALL {
            let mut seen = HashSet::new();
            for listed in listing.of(kind) {
                let name = listed.definition.string(kind.identifier()).unwrap_or_default();
                let entry = match exposed_entry(upstream, kind, &name, listed) {
                    Ok(None) => continue,
                    // Of a name that is listed twice, the first is served.
                    Ok(Some(_)) if !seen.insert(name.clone()) => continue,
                    Ok(Some(entry)) => match pins::kind_for(kind) {
                        Some(kind) if !checks.pins.accepts(kind, &name, &listed.definition) => {
                            let (exposed_name, definition) = (entry.subject.name, listed.definition.clone());
                            catalog.withheld.push(WithheldDefinition {
                                kind,
                                name,
                                exposed_name,
                                definition,
                            });
                            continue;
                        }
                        _ => guards.entry(entry),
                    },
                    Err(why) => Err(why),
                };
                match entry {
                    Ok(entry) => catalog.entries[kind as usize].push(Arc::new(entry)),
                    Err(why) => {
                        catalog.dropped += usize::from(kind == ListKind::Tools);
                        let name = guards.shown(&name);
                        catalog
                            .warnings
                            .push(format!("`{name}` is dropped from its {}: {why}", kind.member()));
                    }
                }
            }
        }
        catalog.instructions = catalog.accepted_instructions(checks.pins).and_then(|text| {
            guards.of_upstream(upstream, "its instructions", text.into())?.as_str().map(String::from)
        });
        catalog.skills = listing
            .skills
            .iter()
            .filter_map(|it| guards.of_upstream(upstream, "a skill", it.clone()))
            .collect();
        let reports = guards.reports.iter().map(String::as_str);
        catalog.warnings.extend(naming(reports).map(|names| format!("guards have findings in: {names}")));
        catalog.unused_names = Arc::new(catalog.find_unused_names(upstream));
        catalog.has_apps = catalog.of(ListKind::Tools).iter().any(|tool| tool.app_uri().is_some());
        catalog.skill_roots = catalog.skills.iter().flat_map(skills::roots).collect();
        catalog.lint(upstream);
        catalog
    }

    fn accepted_instructions(&mut self, accepted: AcceptedPins<'_>) -> Option<String> {
        let (name, definition) = pins::instructions_of(&self.listing)?;
        if accepted.accepts(PinKind::Instructions, &name, &definition) {
            return self.listing.instructions.clone();
        }
        let exposed_name = name.as_str().into();
        self.withheld.push(WithheldDefinition {
            kind: PinKind::Instructions,
            name,
            exposed_name,
            definition,
        });
        None
    }

    pub fn withheld_of(&self, kind: PinKind) -> impl Iterator<Item = &WithheldDefinition> {
        self.withheld.iter().filter(move |withheld| withheld.kind == kind)
    }

    pub fn has_resources(&self) -> bool {
        !self.of(ListKind::Resources).is_empty()
            || !self.of(ListKind::Templates).is_empty()
            || self.has_apps
            || !self.skill_roots.is_empty()
    }

    /// Whether `uri` is the folder of one of its listed skills, or is inside one.
    pub fn has_skill_at(&self, uri: &str) -> bool {
        let parents = uri.match_indices('/').map(|(end, _)| &uri[..end]).take(MAX_SKILL_DEPTH);
        !self.skill_roots.is_empty() && parents.chain([uri]).any(|root| self.skill_roots.contains(root))
    }

    /// The settings with which the upstream declares an extension.
    pub fn extension(&self, name: &str) -> Option<Json> {
        self.listing.capabilities.at(&["extensions", name])
    }

    pub fn of(&self, kind: ListKind) -> &[Arc<Entry>] {
        &self.entries[kind as usize]
    }

    /// What the lock file would hold of one kind, if all that a listing exposes were accepted.
    pub fn pins_of(upstream: &UpstreamConfig, listing: &Listing, kind: PinKind) -> UpstreamPins {
        let kind = match kind {
            PinKind::Tools => ListKind::Tools,
            PinKind::Prompts => ListKind::Prompts,
            PinKind::Instructions => {
                return pins::instructions_of(listing)
                    .map(|(name, it)| (name, Pin::of(&it)))
                    .into_iter()
                    .collect();
            }
        };
        let pin = |listed: &ListedEntry| {
            let name = listed.definition.string("name")?;
            exposed_entry(upstream, kind, &name, listed).ok()??;
            Some((name, Pin::of(&listed.definition)))
        };
        // Of a name listed twice, the first is the one served.
        listing.of(kind).iter().rev().filter_map(pin).collect()
    }

    fn find_unused_names(&self, upstream: &UpstreamConfig) -> HashSet<Arc<str>> {
        let listed =
            self.listing.of(ListKind::Tools).iter().filter_map(|tool| tool.definition.string("name"));
        let default_names = |name: String| {
            let full_name = names::prefixed(upstream.prefix(), &name);
            let exposed =
                names::preferred(ListKind::Tools, &full_name, &upstream.name, &name, upstream.max_name());
            [exposed, names::stable(&full_name, &upstream.name, &name)].map(Arc::from)
        };
        let mut unused: HashSet<_> = listed.flat_map(default_names).collect();
        unused.extend(self.withheld_of(PinKind::Tools).map(|tool| tool.exposed_name.clone()));
        for entry in self.of(ListKind::Tools) {
            unused.remove(&entry.subject.name);
            if let Some(second_name) = &entry.subject.second_name {
                unused.remove(second_name);
            }
        }
        unused.shrink_to_fit();
        unused
    }

    fn lint(&mut self, upstream: &UpstreamConfig) {
        let what = "are new or changed, and withheld until `trunkline pin` accepts them";
        for (kind, noun) in [(PinKind::Tools, "tools"), (PinKind::Prompts, "prompts")] {
            let names = naming(self.withheld_of(kind).map(|withheld| &*withheld.name));
            self.warnings.extend(names.map(|names| format!("these {noun} {what}: {names}")));
        }
        if self.withheld_of(PinKind::Instructions).next().is_some() {
            self.warnings.push(format!("its instructions {what}"));
        }
        let uncached = self.entries[ListKind::Tools as usize].iter().filter(|entry| {
            entry.tool.as_ref().is_some_and(|tool| tool.settings.cache.is_some() && tool.cache.is_none())
        });
        let what = "are not cached, since a glob set `cache` and they are not read-only";
        self.warnings.extend(warning_about(uncached.map(|entry| &entry.subject), what));
        self.warnings.extend(lints::in_tool_settings(upstream, &self.listing));
        self.warnings.extend(exposure::unmatched_globs(upstream, &self.listing));
    }
}

/// `None` if there are no such tools.
pub(super) fn warning_about<'a>(tools: impl Iterator<Item = &'a Subject>, what: &str) -> Option<String> {
    naming(tools.map(|tool| &*tool.upstream_name)).map(|names| format!("these tools {what}: {names}"))
}

/// The first names, as a list in words. `None` if there are none.
fn naming<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    let named: Vec<_> = names.by_ref().take(MAX_NAMED).collect();
    let more = if names.next().is_some() { ", …" } else { "" };
    (!named.is_empty()).then(|| format!("{}{more}", named.join(", ")))
}

/// Checks a listed definition, and applies the settings to it. `None` if `expose` leaves it out.
fn exposed_entry(
    upstream: &UpstreamConfig,
    kind: ListKind,
    name: &str,
    listed: &ListedEntry,
) -> Result<Option<Entry>, String> {
    let is_tool = kind == ListKind::Tools;
    if is_tool && !exposure::is_exposed(upstream, name, listed) {
        return Ok(None);
    }
    let mut definition = validate::definition(kind, &listed.definition)?;
    let tool = is_tool.then(|| Tool::new(upstream, name, listed, &mut definition)).transpose()?;
    Ok(Some(Entry::new(kind, upstream, name, definition, tool)))
}
