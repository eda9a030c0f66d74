//! What applies to one catalog entry, whoever calls it.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use prometheus::{Histogram, IntCounter};

use super::runtime_config::RuntimeConfig;
use crate::call::{Door, Fault, Subject};
use crate::catalog::{Entry, Executor, Row};
use crate::config::{DoorName, Stage, ToolSettings};
use crate::policy::{self, Guard, Rule};
use crate::routing::Hop;
use crate::telemetry::metrics::METRICS;
use crate::wire::json::Object;
use crate::wire::revision::ListKind;

pub type CatalogRow = Row<EntryPlan>;

/// The rules, rate limits and inspectors that select one entry. They are worked out at its first use, so that later
/// calls need no glob matching.
pub struct EntryPlan {
    pub rules: Box<[Arc<Rule>]>,
    /// Whether any of `rules` must see the arguments.
    pub rules_read_arguments: bool,
    pub rules_read_seen: bool,
    /// The names of the arguments that `rules` read or `inject` sets, at any depth.
    pub guarded_names: Box<[String]>,
    /// What a call adds to its caller's `seen`.
    pub labels: Box<[String]>,
    /// The guards that select the entry, at whatever stage.
    pub guards: Box<[Arc<Guard>]>,
    /// Positions in `RuntimeConfig::rate_limits`.
    pub rate_limits: Box<[usize]>,
    /// Positions in `RuntimeConfig::inspectors`, of those that see the call.
    pub call_inspectors: Box<[usize]>,
    /// Positions in `RuntimeConfig::inspectors`, of those that see the result.
    pub result_inspectors: Box<[usize]>,
    /// Whether its upstream, or a fallback, takes each user's own account.
    pub may_use_connection: bool,
    /// A tool's `doors`. `None` opens all.
    doors: Option<Vec<DoorName>>,
    metrics: OnceLock<Arc<CallMetrics>>,
}

impl EntryPlan {
    pub fn new(runtime: &RuntimeConfig, row: &CatalogRow) -> EntryPlan {
        let subject = row.subject();
        // A request that names nothing, such as a list, is no call: no limit counts it, and no hook sees it.
        // Nor is the connect tool, which is for whoever may use anything of its upstream.
        let is_connect_tool = matches!(row.executor, Executor::Connect(_));
        let is_callable = !(is_connect_tool || row.executor == Executor::Method && subject.is_built_in());
        let rules = if is_connect_tool { Box::default() } else { runtime.policy.rules_for(subject) };
        let settings = row.entry.tool.as_ref().map(|tool| &*tool.settings);
        let chain = row
            .route_id()
            .and_then(|id| runtime.routes.at(id))
            .into_iter()
            .flat_map(|route| runtime.routes.chain(route, settings));
        // A fallback's answer must pass the guards of its own upstream too.
        let as_fallback = |hop: Hop<'_>| {
            let name = hop.tool.unwrap_or(&subject.upstream_name);
            Entry::new(subject.kind, &hop.route.config, name, Object::new(), None)
        };
        let fallbacks: Vec<_> =
            chain.clone().skip(1).filter(|_| !runtime.guards.is_empty()).map(as_fallback).collect();
        let is_guarded_by =
            |guard: &Guard| guard.selects(subject) || fallbacks.iter().any(|it| guard.selects(&it.subject));
        let inspectors_at =
            |stage| positions(&runtime.inspectors, |it| is_callable && it.inspects(subject, stage));
        EntryPlan {
            rules_read_arguments: policy::reads_arguments(&rules),
            rules_read_seen: rules.iter().any(|rule| rule.settings.reads_seen()),
            guarded_names: guarded_names(&rules, settings),
            labels: subject
                .variable
                .json()
                .get("labels")
                .and_then(|labels| labels.read())
                .unwrap_or_default(),
            guards: runtime
                .guards
                .iter()
                .filter(|guard| is_callable && is_guarded_by(guard))
                .cloned()
                .collect(),
            rules,
            rate_limits: positions(&runtime.rate_limits, |limit| is_callable && limit.counts(subject)),
            call_inspectors: inspectors_at(Stage::Call),
            result_inspectors: inspectors_at(Stage::Result),
            may_use_connection: chain.clone().any(|hop| hop.route.config.connects_users()),
            doors: doors_of(runtime, &row.entry),
            metrics: OnceLock::new(),
        }
    }

    /// The command line and the console count as the MCP door.
    pub fn is_open_to(&self, door: Door) -> bool {
        let name = if door == Door::Rest { DoorName::Rest } else { DoorName::Mcp };
        self.doors.as_ref().is_none_or(|doors| doors.contains(&name))
    }

    pub fn is_inspected(&self) -> bool {
        !self.call_inspectors.is_empty() || !self.result_inspectors.is_empty()
    }

    pub fn metrics(&self, runtime: &RuntimeConfig, subject: &Subject) -> &Arc<CallMetrics> {
        self.metrics.get_or_init(|| Arc::new(CallMetrics::new(runtime, subject)))
    }
}

fn positions<T>(all: &[T], applies: impl Fn(&T) -> bool) -> Box<[usize]> {
    all.iter().enumerate().filter(|(_, item)| applies(item)).map(|(position, _)| position).collect()
}

fn guarded_names(rules: &[Arc<Rule>], settings: Option<&ToolSettings>) -> Box<[String]> {
    let conditions = rules
        .iter()
        .flat_map(|rule| [rule.settings.when_args.as_deref(), rule.settings.by.as_deref()])
        .flatten();
    let read_by_rules = conditions.flat_map(|condition| condition.argument_names()).map(String::as_str);
    let injected_paths = settings.into_iter().flat_map(|settings| settings.inject.keys());
    let injected = injected_paths.flat_map(|path| path.split('.').chain([path.as_str()]));
    BTreeSet::from_iter(read_by_rules.chain(injected)).into_iter().map(String::from).collect()
}

/// An entry that only stands in for a tool, as a task's does, has no settings of its own, so the config is read.
fn doors_of(runtime: &RuntimeConfig, entry: &Entry) -> Option<Vec<DoorName>> {
    match &entry.tool {
        Some(tool) => tool.settings.doors.clone(),
        None if entry.subject.kind == ListKind::Tools => {
            let upstream = runtime.config.upstreams.get(&*entry.subject.upstream)?;
            upstream.tools.for_tool(&entry.subject.upstream_name).doors.clone()
        }
        None => None,
    }
}

/// One entry's metric labels, with handles to the series that most calls use, since finding a series by its labels
/// takes a lock.
pub struct CallMetrics {
    /// Empty for a built-in tool.
    pub upstream: Arc<str>,
    tool_label: Arc<str>,
    duration: Option<Histogram>,
    successes_by_door: [OnceLock<IntCounter>; Door::COUNT],
    cache_hits: OnceLock<IntCounter>,
}

impl CallMetrics {
    fn new(runtime: &RuntimeConfig, subject: &Subject) -> CallMetrics {
        let route = runtime.routes.named(&subject.upstream);
        // A tool from a caller's own catalog gets no label: `/metrics` needs no sign-in, and such names are private
        // and unbounded in number.
        let is_private = route.is_some_and(|route| route.config.has_catalog_by_caller());
        CallMetrics {
            upstream: subject.upstream.clone(),
            tool_label: if is_private {
                "".into()
            } else {
                subject.second_name.as_ref().unwrap_or(&subject.name).clone()
            },
            duration: route.map(|route| route.duration.clone()),
            successes_by_door: Default::default(),
            cache_hits: OnceLock::new(),
        }
    }

    pub fn count_call(&self, door: Door, outcome: &str, duration: Duration) {
        let series =
            || METRICS.calls.with_label_values(&[door.name(), &self.upstream, &self.tool_label, outcome]);
        if outcome == "ok" {
            self.successes_by_door[door as usize].get_or_init(series).inc();
        } else {
            series().inc();
        }
        if let Some(histogram) = &self.duration {
            histogram.observe(duration.as_secs_f64());
        }
    }

    pub fn count_failure(&self, outcome: &str, fault: Fault) {
        METRICS.call_failures.with_label_values(&[&self.upstream, outcome, fault.name()]).inc();
    }

    /// `result` is `hit`, `miss` or `stale`.
    pub fn count_cache_request(&self, result: &str) {
        let series = || METRICS.cache_requests.with_label_values(&[&self.upstream, result]);
        if result == "hit" {
            self.cache_hits.get_or_init(series).inc();
        } else {
            series().inc();
        }
    }
}
