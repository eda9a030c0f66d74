//! Shows what an upstream says of itself to the guards of the stage `definition`.
//!
//! All callers share a catalog, so a guard's `when` is evaluated with no caller. If it needs one, the guard applies.

use std::sync::Arc;

use super::entry::Entry;
use super::listing::OperationFacts;
use super::names;
use crate::call::{Findings, SubjectRange};
use crate::config::{GuardStage, UpstreamConfig};
use crate::expr::Data;
use crate::policy::{Guard, GuardChain, GuardRefusal, Guarded};
use crate::wire::json::{Json, Object};
use crate::wire::revision::ListKind;

const STAGE: GuardStage = GuardStage::Definition;

/// The guards, and what they have found in one upstream's listing.
pub struct DefinitionGuards<'a> {
    guards: &'a [Arc<Guard>],
    /// The name of each thing with a finding, followed by the kinds.
    pub reports: Vec<String>,
}

impl<'a> DefinitionGuards<'a> {
    pub fn new(guards: &'a [Arc<Guard>]) -> DefinitionGuards<'a> {
        DefinitionGuards { guards, reports: Vec::new() }
    }

    /// The entry as callers may see it. The error says why they may not.
    pub fn entry(&mut self, mut entry: Entry) -> Result<Entry, String> {
        let subject = &entry.subject;
        let chain = GuardChain::of(self.guards, |guard| {
            guard.has_stage(STAGE) && guard.selects(subject) && guard.applies(None, Some(&subject.variable))
        });
        if chain.is_empty() {
            return Ok(entry);
        }
        let refused = |GuardRefusal(what)| format!("a guard found this in it: {what}");
        let uncounted = Guarded { stage: STAGE, may_change: true, findings: None };
        let redacted = self.inspect(&chain, &subject.name, &entry.definition).map_err(refused)?;
        // Under a redacted name or URI it could not be called.
        chain
            .inspect(&Json::from(&*subject.name), Guarded { may_change: false, ..uncounted })
            .map_err(refused)?;
        // `man` shows the category, and this schema, which may be longer than the listed one.
        if let Some(tool) = entry.tool.as_mut().and_then(Arc::get_mut) {
            if let Some(schema) = chain.inspect(&tool.schema, uncounted).map_err(refused)? {
                tool.schema = schema;
            }
            let mut category = tool.category.to_string();
            chain.inspect_text(&mut category, uncounted).map_err(refused)?;
            tool.category = category.into();
            // A signature shows the reply's fields, and a manual page the path.
            if let Some(operation) = &tool.operation {
                let shown = Object::new()
                    .with("path", &*operation.path)
                    .with_some("reply", operation.reply_schema.as_ref());
                if !matches!(chain.inspect(&shown.into(), uncounted), Ok(None)) {
                    let path = "…".into();
                    tool.operation =
                        Some(Arc::new(OperationFacts { path, reply_schema: None, ..(**operation).clone() }));
                }
            }
        }
        Ok(match redacted.and_then(|definition| definition.object()) {
            Some(definition) => entry.with_definition(definition),
            None => entry,
        })
    }

    /// For what belongs to the upstream as a whole: its instructions, or a skill. `None` if a guard refuses it. A guard
    /// applies if it may select anything of that upstream.
    pub fn of_upstream(&mut self, upstream: &UpstreamConfig, name: &str, json: Json) -> Option<Json> {
        let variable = Data::new(Object::new().with("upstream", &*upstream.name));
        let overlaps = |guard: &Guard, kind| {
            names::common_starts(kind, upstream.prefix(), upstream.max_name()).iter().any(|name_prefix| {
                guard.overlaps(&SubjectRange {
                    kind,
                    upstream: &upstream.name,
                    name_prefix,
                    variable: &variable,
                })
            })
        };
        let chain = GuardChain::of(self.guards, |guard| {
            guard.has_stage(STAGE)
                && ListKind::ALL.into_iter().any(|kind| overlaps(guard, kind))
                && guard.applies(None, Some(&variable))
        });
        self.inspect(&chain, name, &json).ok().map(|redacted| redacted.unwrap_or(json))
    }

    fn inspect(&mut self, chain: &GuardChain, name: &str, json: &Json) -> Result<Option<Json>, GuardRefusal> {
        let findings = Findings::default();
        let inspected =
            chain.inspect(json, Guarded { stage: STAGE, may_change: true, findings: Some(&findings) });
        let kinds = findings.kinds();
        if !kinds.is_empty() {
            self.reports.push(format!("{} ({})", self.shown(name), kinds.join(", ")));
        }
        inspected
    }

    /// A name for a warning, which must not repeat a finding.
    pub fn shown(&self, name: &str) -> String {
        let chain = GuardChain::of(self.guards, |_| true);
        let mut shown = name.to_owned();
        match chain.inspect_text(&mut shown, Guarded { stage: STAGE, may_change: true, findings: None }) {
            Ok(()) => format!("{shown:.100}"),
            Err(_) => "…".into(),
        }
    }
}
