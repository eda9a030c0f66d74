//! The catalog as one caller sees it, at one door and endpoint. Every list, search, hint and call asks here.

use std::sync::Arc;

use super::build::Snapshot;
use super::caller_catalog::CallerCatalog;
use super::entry_plan::CatalogRow;
use crate::call::{Caller, Door, Matching, Request, Subject, SubjectRange};
use crate::catalog::{Executor, RouteId, UpstreamCatalog, names};
use crate::config::{Discovery, EndpointConfig, Globs, LargeResults};
use crate::expr::{CALLER, Data, Scope};
use crate::policy::{CallFacts, HiddenBy, Seen, Verdict};
use crate::wire::json::{Json, Object};
use crate::wire::revision::ListKind;

pub struct CatalogView<'a> {
    pub snapshot: &'a Snapshot,
    pub caller: &'a Caller,
    pub door: Door,
    endpoint: ViewedEndpoint<'a>,
    /// The caller's own catalogs, from upstreams with `catalog: caller`. Only those that this request needs are here.
    pub caller_catalogs: Vec<Arc<CallerCatalog>>,
    /// Set for a call that the config asks for, as a look-up and a declared script do. Policy applies to it, but the tool's
    /// `doors` and the endpoint's filter don't.
    pub is_internal: bool,
}

#[derive(Clone, Copy)]
enum ViewedEndpoint<'a> {
    /// `/mcp`, the REST door or the command line, which serve everything.
    Main,
    Named(&'a EndpointConfig),
    /// A reload has removed the endpoint that the request came to, so it serves nothing.
    Removed,
}

impl<'a> CatalogView<'a> {
    /// A view of the shared catalog, with none of the caller's own.
    pub fn new(snapshot: &'a Snapshot, request: &'a Request) -> CatalogView<'a> {
        let endpoint =
            match request.client.endpoint.as_ref().map(|name| snapshot.config().endpoints.get(&**name)) {
                None => ViewedEndpoint::Main,
                Some(Some(endpoint)) => ViewedEndpoint::Named(endpoint),
                Some(None) => ViewedEndpoint::Removed,
            };
        let caller = &request.caller;
        CatalogView {
            snapshot,
            caller,
            door: request.client.door,
            endpoint,
            caller_catalogs: Vec::new(),
            is_internal: false,
        }
    }

    pub fn named_endpoint(&self) -> Option<&'a EndpointConfig> {
        match self.endpoint {
            ViewedEndpoint::Named(endpoint) => Some(endpoint),
            ViewedEndpoint::Main | ViewedEndpoint::Removed => None,
        }
    }

    pub fn discovery(&self) -> Discovery {
        self.snapshot.config().discovery_at(self.named_endpoint())
    }

    pub fn runs_scripts(&self) -> bool {
        self.snapshot.config().runs_scripts_at(self.named_endpoint())
    }

    pub fn large_results(&self) -> Option<LargeResults> {
        self.snapshot.config().large_results_at(self.named_endpoint())
    }

    pub fn always_list(&self) -> Option<&'a Globs> {
        let of_endpoint = self.named_endpoint().and_then(|endpoint| endpoint.always_list.as_ref());
        of_endpoint.or(self.snapshot.config().always_list.as_ref())
    }

    /// Whether policy or the endpoint might hide something.
    pub fn is_filtered(&self) -> bool {
        self.snapshot.config().policy.is_some() || !matches!(self.endpoint, ViewedEndpoint::Main)
    }

    /// Checks the door, the endpoint, and the rules as far as they don't read a call's arguments.
    pub fn judge_subject<'r>(&self, row: &'r CatalogRow) -> Verdict<'r> {
        let plan = self.snapshot.plan(row);
        if let Executor::Connect(route_id) = row.executor {
            let is_shown = self.may_see_some_of(route_id, &ListKind::ALL);
            return if is_shown { Verdict::NEEDS_NO_RULE } else { Verdict::Hidden(HiddenBy::NoAllowRule) };
        }
        if let Executor::Local { need, .. } = row.executor
            && !need.is_met(self.snapshot.config(), self.named_endpoint())
        {
            return Verdict::Hidden(HiddenBy::Endpoint);
        }
        if !self.is_internal && !row.subject().is_built_in() {
            if !plan.is_open_to(self.door) {
                return Verdict::Hidden(HiddenBy::Door);
            }
            if !self.endpoint_serves(row.subject()) && !self.is_app_of_usable_tool(row) {
                return Verdict::Hidden(HiddenBy::Endpoint);
            }
        }
        match self.snapshot.runtime.policy.judge_subject(&plan.rules, self.caller, row.subject()) {
            Verdict::Hidden(HiddenBy::NoAllowRule) | Verdict::LacksScopes(_)
                if self.is_app_of_usable_tool(row) =>
            {
                Verdict::NEEDS_NO_RULE
            }
            verdict => verdict,
        }
    }

    /// Whoever may use a tool may read its app, with no allow rule for that. A deny rule still counts.
    fn is_app_of_usable_tool(&self, row: &CatalogRow) -> bool {
        let Subject { kind, upstream, upstream_name, traversal_target, .. } = row.subject();
        *kind == ListKind::Resources
            && traversal_target.is_none()
            && self.app_tools().any(|tool| {
                tool.entry.app_uri() == Some(upstream_name)
                    && tool.subject().upstream == *upstream
                    && self.allows_subject(tool)
            })
    }

    /// The tools that have an app, hidden ones too.
    pub fn app_tools(&self) -> impl Iterator<Item = &CatalogRow> {
        self.snapshot
            .catalog
            .app_tools()
            .chain(self.caller_catalogs.iter().flat_map(|own| own.catalog.app_tools()))
    }

    /// Applies `when_args` and confirm rules to a row that `judge_subject` allowed. `None` if no such rule selects the
    /// row.
    pub fn judge_arguments<'r>(
        &self,
        row: &'r CatalogRow,
        arguments: Option<&Json>,
        seen: Option<&Seen>,
    ) -> Option<Verdict<'r>> {
        let plan = self.snapshot.plan(row);
        plan.rules_read_arguments.then(|| {
            let arguments =
                Data::new(row.entry.with_other_spellings(arguments.unwrap_or(&Json::EMPTY_OBJECT)));
            let facts = CallFacts { arguments, seen: seen.map(Seen::variable) };
            let policy = &self.snapshot.runtime.policy;
            policy.judge_arguments(&plan.rules, self.caller, row.subject(), &facts, || {
                self.is_app_of_usable_tool(row)
            })
        })
    }

    /// Whether the caller may know that the entry exists.
    pub fn sees(&self, row: &CatalogRow) -> bool {
        !matches!(self.judge_subject(row), Verdict::Hidden(_))
    }

    /// Whether the caller could use the entry right now, if no rule refuses the arguments.
    pub fn allows_subject(&self, row: &CatalogRow) -> bool {
        matches!(self.judge_subject(row), Verdict::Allowed { .. })
    }

    /// Whether the caller could use the entry right now, with no arguments and nothing seen.
    pub fn allows(&self, row: &CatalogRow) -> bool {
        self.allows_subject(row)
            && self
                .judge_arguments(row, None, Some(Seen::NOTHING))
                .is_none_or(|verdict| matches!(verdict, Verdict::Allowed { .. }))
    }

    /// False only if the caller certainly sees no entry of these kinds from this upstream, whatever it lists.
    pub fn may_see_some_of(&self, route_id: RouteId, kinds: &[ListKind]) -> bool {
        let Some(upstream) = self.snapshot.routes().at(route_id).map(|route| &route.config) else {
            return false;
        };
        let variable = Data::new(Object::new().with("upstream", &*upstream.name));
        let starts = |&kind| {
            names::common_starts(kind, upstream.prefix(), upstream.max_name()).map(|start| (kind, start))
        };
        kinds.iter().flat_map(starts).any(|(kind, name_prefix)| {
            let range = SubjectRange {
                kind,
                upstream: &upstream.name,
                name_prefix: &name_prefix,
                variable: &variable,
            };
            (self.is_internal || self.endpoint_may_serve(&range))
                && self.snapshot.runtime.policy.may_show_some_of(&range, self.caller)
        })
    }

    fn endpoint_serves(&self, subject: &Subject) -> bool {
        let Some(endpoint) = self.named_endpoint() else {
            return matches!(self.endpoint, ViewedEndpoint::Main);
        };
        let scope =
            Scope { caller: Some(&self.caller.claims), tool: Some(&subject.variable), ..Scope::default() };
        endpoint.include.as_ref().is_none_or(|selection| subject.matches(selection, Matching::Grant))
            && endpoint.when.as_ref().is_none_or(|when| when.test(&scope) == Ok(true))
    }

    fn endpoint_may_serve(&self, range: &SubjectRange<'_>) -> bool {
        let Some(endpoint) = self.named_endpoint() else {
            return matches!(self.endpoint, ViewedEndpoint::Main);
        };
        let scope =
            Scope { caller: Some(&self.caller.claims), tool: Some(range.variable), ..Scope::default() };
        // A `when` that reads `tool` may fail here only because the tool isn't known yet.
        let may_hold = endpoint
            .when
            .as_ref()
            .is_none_or(|when| when.test(&scope).unwrap_or(when.variables() & !CALLER != 0));
        may_hold && endpoint.include.as_ref().is_none_or(|selection| range.may_overlap(selection))
    }

    /// Every row, hidden ones too: the upstreams' shared ones, the caller's own, then the built-in tools.
    pub fn all_rows(&self, kind: ListKind) -> impl Iterator<Item = &CatalogRow> {
        let shared = self.snapshot.catalog.rows(kind);
        let (of_upstreams, built_in) =
            shared.split_at(shared.partition_point(|row| !row.subject().is_built_in()));
        // Of two of the caller's own catalogs that have one name, the first keeps it.
        let own = self.caller_catalogs.iter().flat_map(move |own| own.catalog.rows(kind));
        let own = own.filter(move |row| {
            self.find(kind, &row.subject().name).is_some_and(|first| std::ptr::eq(first, *row))
        });
        of_upstreams.iter().chain(own).chain(built_in)
    }

    /// The upstreams' tools that the caller sees, other than those for an app alone.
    pub fn tools_for_model(&self) -> impl Iterator<Item = &CatalogRow> {
        self.all_rows(ListKind::Tools)
            .filter(|row| !row.subject().is_built_in() && row.entry.is_for_model() && self.sees(row))
    }

    /// The names of the upstreams of which the caller sees a tool, in the config's order.
    pub fn upstreams_with_tools(&self) -> Vec<&'a str> {
        let upstreams = &self.snapshot.config().upstreams;
        let mut is_seen = vec![false; upstreams.len()];
        for row in self.all_rows(ListKind::Tools) {
            if let Executor::Upstream(route_id) | Executor::Connect(route_id) = row.executor
                && let Some(is_seen @ false) = is_seen.get_mut(route_id)
            {
                *is_seen = row.entry.is_for_model() && self.sees(row);
            }
        }
        upstreams.keys().zip(is_seen).filter(|(_, is_seen)| *is_seen).map(|(name, _)| &**name).collect()
    }

    pub fn find_tool_for_model(&self, name: &str) -> Option<&CatalogRow> {
        self.find_visible(ListKind::Tools, name).filter(|row| row.entry.is_for_model())
    }

    /// The row with this exposed name, even if it is hidden from the caller.
    pub fn find(&self, kind: ListKind, name: &str) -> Option<&CatalogRow> {
        let shared = self.snapshot.catalog.find(kind, name);
        shared.or_else(|| self.caller_catalogs.iter().find_map(|own| own.catalog.find(kind, name)))
    }

    pub fn find_visible(&self, kind: ListKind, name: &str) -> Option<&CatalogRow> {
        self.find(kind, name).filter(|row| self.sees(row))
    }

    /// Where `all_rows` has the entry, if the caller sees it.
    pub fn position_of_visible(&self, kind: ListKind, name: &str) -> Option<usize> {
        let row = self.find_visible(kind, name)?;
        match self.snapshot.catalog.position(kind, name) {
            Some(position) if !row.subject().is_built_in() => Some(position),
            _ => self.all_rows(kind).position(|other| std::ptr::eq(other, row)),
        }
    }

    /// How many skills the upstreams list, hidden ones too.
    pub fn skill_count(&self) -> usize {
        let catalogs = (0..self.snapshot.config().upstreams.len()).filter_map(|id| self.upstream_catalog(id));
        catalogs.map(|catalog| catalog.skills.len()).sum()
    }

    /// Whether the view lacks one of the caller's own catalogs in which they might see a tool.
    pub fn lacks_a_caller_catalog(&self) -> bool {
        self.snapshot.caller_catalog_routes.iter().any(|route_id| {
            self.upstream_catalog(*route_id).is_none() && self.may_see_some_of(*route_id, &[ListKind::Tools])
        })
    }

    pub fn upstream_catalog(&self, route_id: RouteId) -> Option<&UpstreamCatalog> {
        let own =
            || self.caller_catalogs.iter().find(|own| own.route_id == route_id).map(|own| &*own.upstream);
        self.snapshot.upstream_catalog(route_id).or_else(own)
    }
}
