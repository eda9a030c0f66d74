//! A guard: an inspector that runs detectors inside the gateway, and so needs no other service and never waits.

use std::sync::Arc;

use super::inspector::Inspection;
use crate::call::{Caller, Findings, Matching, Subject, SubjectRange};
use crate::config::{Config, GuardAction, GuardConfig, GuardStage};
use crate::detect::{self, Scanner, TooManyFindings};
use crate::expr::{Data, Scope};
use crate::memory::{self, Reservation};
use crate::telemetry::metrics::METRICS;
use crate::telemetry::secrets;
use crate::wire::json::{Json, Kind, Object};

/// What a scan may take beside its text, as a multiple of that: the decoded copy, and one without its hidden text.
const SCAN_SIZE_FACTOR: usize = 2;

pub struct Guard {
    settings: GuardConfig,
    scanner: Scanner,
}

/// What a guard is shown.
#[derive(Clone, Copy)]
pub struct Guarded<'a> {
    pub stage: GuardStage,
    /// False for what must pass unchanged or not at all, such as the arguments of a write.
    pub may_change: bool,
    /// Where the kinds that are found are noted. With `None`, findings are not counted either.
    pub findings: Option<&'a Findings>,
}

impl Guard {
    pub fn all(config: &Config) -> Vec<Arc<Guard>> {
        let compile = |settings: &GuardConfig| Guard {
            scanner: scanner_of([settings], config),
            settings: settings.clone(),
        };
        config.guards.iter().map(compile).map(Arc::new).collect()
    }

    pub fn selects(&self, subject: &Subject) -> bool {
        self.settings
            .select
            .as_ref()
            .is_none_or(|selection| subject.matches(selection, Matching::Restriction))
    }

    /// Whether it may select some subject of the range.
    pub fn overlaps(&self, range: &SubjectRange<'_>) -> bool {
        self.settings.select.as_ref().is_none_or(|selection| range.may_overlap(selection))
    }

    pub fn has_stage(&self, stage: GuardStage) -> bool {
        self.settings.stages.as_ref().is_none_or(|stages| stages.contains(&stage))
    }

    /// A `when` that can't be evaluated, as for lack of a caller, never lifts the guard.
    pub fn applies(&self, caller: Option<&Caller>, tool: Option<&Data>) -> bool {
        let scope = || Scope { caller: caller.map(|caller| &caller.claims), tool, ..Scope::default() };
        self.settings.when.as_ref().is_none_or(|when| when.test(&scope()) != Ok(false))
    }

    pub fn only_logs(&self) -> bool {
        self.settings.action == GuardAction::Log
    }

    /// A `Reject` says what was found, by kind.
    fn inspect(&self, json: &Json, guarded: Guarded<'_>) -> Inspection<Json> {
        let len = json.bytes().len();
        let _reservation =
            (len > memory::MAX_UNCOUNTED_SIZE).then(|| Reservation::forced(len * SCAN_SIZE_FACTOR));
        let action = match self.settings.action {
            GuardAction::Redact if !guarded.may_change => GuardAction::Deny,
            action => action,
        };
        let found = match self.scanner.find(json.bytes()) {
            Ok(found) if found.is_empty() => return Inspection::Pass,
            Ok(found) => found,
            Err(TooManyFindings) => {
                note(guarded, action, "too_many", 1);
                let what = "more findings than it can handle".into();
                return if self.only_logs() { Inspection::Pass } else { Inspection::Reject(Some(what)) };
            }
        };
        let mut counts = indexmap::IndexMap::<&str, u64>::new();
        found.iter().for_each(|finding| *counts.entry(finding.kind).or_default() += 1);
        counts.iter().for_each(|(kind, count)| note(guarded, action, kind, *count));
        match action {
            GuardAction::Log => Inspection::Pass,
            GuardAction::Deny => Inspection::Reject(Some(counts.into_keys().collect::<Vec<_>>().join(", "))),
            GuardAction::Redact => Json::parse(memory::charged(detect::redact(json.bytes(), &found)))
                .map_or(Inspection::Failed, Inspection::Replace),
        }
    }
}

fn is_short_word(text: &str) -> bool {
    text.len() < 20 && text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
}

fn note(guarded: Guarded<'_>, action: GuardAction, kind: &str, count: u64) {
    if let Some(findings) = guarded.findings {
        findings.add(kind);
        METRICS.guard_findings.with_label_values(&[kind, guarded.stage.name(), action.name()]).inc_by(count);
    }
}

/// One scanner for all that these guards look for.
pub fn scanner_of<'a>(guards: impl IntoIterator<Item = &'a GuardConfig>, config: &Config) -> Scanner {
    let (mut detectors, mut patterns) = (Vec::new(), Vec::new());
    for guard in guards {
        for detector in &guard.detect {
            if !detectors.contains(detector) {
                detectors.push(*detector);
            }
        }
        patterns.extend(guard.patterns.iter().map(|(kind, pattern)| (kind.clone(), pattern.0.clone())));
    }
    let own_secrets: Vec<_> = config.secrets.iter().flat_map(|secret| secrets::forms_of(secret)).collect();
    Scanner::new(detectors, patterns, &own_secrets)
}

/// The guards that apply to one thing, in the config's order.
#[derive(Default, Clone)]
pub struct GuardChain(Vec<Arc<Guard>>);

/// A guard has refused something. It holds what was found, in words.
pub struct GuardRefusal(pub String);

impl GuardChain {
    pub fn of<'a>(
        guards: impl IntoIterator<Item = &'a Arc<Guard>>,
        applies: impl Fn(&Guard) -> bool,
    ) -> GuardChain {
        GuardChain(guards.into_iter().filter(|guard| applies(guard)).cloned().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives each guard what the one before it has left. `Ok(None)` if none has changed it.
    pub fn inspect(&self, json: &Json, guarded: Guarded<'_>) -> Result<Option<Json>, GuardRefusal> {
        let mut changed = None;
        if matches!(json.kind(), Kind::Null | Kind::Bool | Kind::Number) {
            return Ok(None);
        }
        for guard in &self.0 {
            match guard.inspect(changed.as_ref().unwrap_or(json), guarded) {
                Inspection::Pass => {}
                Inspection::Replace(redacted) => changed = Some(redacted),
                Inspection::Reject(what) => return Err(GuardRefusal(what.unwrap_or_default())),
                Inspection::Failed => {
                    return Err(GuardRefusal("something that it could not take out".into()));
                }
            }
        }
        Ok(changed)
    }

    /// Inspects each member but those named in `exempt`, so that a large one which stays the same is not copied.
    pub fn inspect_members(
        &self,
        object: &mut Object,
        exempt: &[&str],
        guarded: Guarded<'_>,
    ) -> Result<(), GuardRefusal> {
        let mut changes = Vec::new();
        for (name, value) in object.iter().filter(|(name, _)| !exempt.contains(&&**name)) {
            // A name that is one short word can hold no finding, and a redacted one could clash with another.
            if !is_short_word(&name) {
                self.inspect(&Json::from(&*name), Guarded { may_change: false, ..guarded })?;
            }
            let is_protocol_word = matches!(&*name, "resultType" | "cacheScope")
                && value.as_str().is_some_and(|it| is_short_word(&it));
            if !is_protocol_word && let Some(redacted) = self.inspect(value, guarded)? {
                changes.push((name.into_owned(), redacted));
            }
        }
        changes.into_iter().for_each(|(name, redacted)| object.insert(&name, redacted));
        Ok(())
    }

    pub fn inspect_text(&self, text: &mut String, guarded: Guarded<'_>) -> Result<(), GuardRefusal> {
        if let Some(redacted) = self.inspect(&Json::from(&**text), guarded)? {
            *text = redacted.as_str().unwrap_or_default().into();
        }
        Ok(())
    }
}
