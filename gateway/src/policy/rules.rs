//! The `policy` rules. Lists, calls and `explain` all ask `judge_subject` and `judge_arguments`, so they can't
//! disagree.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use arc_swap::Guard;

use super::seen::Seen;
use crate::call::{Caller, Matching, RuleCache, Subject, SubjectRange};
use crate::config::{RuleConfig, Selection};
use crate::expr::{CALLER, Data, Expr, Scope};
use crate::wire::revision::ListKind;

// The values in a `RuleCache`.
const NOT_EVALUATED: u8 = 0;
const DOES_NOT_HOLD: u8 = 1;
const HOLDS: u8 = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Effect {
    Allow,
    Deny,
    Confirm,
    Approve,
}

pub struct Rule {
    pub effect: Effect,
    /// Where the config has the rule, as `file:line`.
    pub location: Arc<str>,
    pub settings: RuleConfig,
    selection: Selection,
    /// The rule's position in the policy, and so in a `RuleCache`.
    pub index: usize,
}

impl Rule {
    fn new(index: usize, settings: &RuleConfig) -> Option<Rule> {
        let (effect, selection) = match settings.selections() {
            [Some(selection), ..] => (Effect::Allow, selection),
            [_, Some(selection), ..] => (Effect::Deny, selection),
            [_, _, Some(selection), _] => (Effect::Confirm, selection),
            [.., selection] => (Effect::Approve, selection.as_ref()?),
        };
        let location = settings.place.as_ref().map(ToString::to_string).unwrap_or_default().into();
        Some(Rule { effect, location, settings: settings.clone(), selection: selection.clone(), index })
    }

    /// What to tell whoever the rule stops or asks: its `message`, and the calls behind the labels if it reads them.
    pub fn reason(&self, seen: Option<&Seen>) -> Option<String> {
        let of_labels = seen.filter(|_| self.settings.reads_seen()).and_then(Seen::explanation);
        let parts: Vec<_> = self.settings.message.clone().into_iter().chain(of_labels).collect();
        (!parts.is_empty()).then(|| parts.join("\n"))
    }

    fn selects(&self, subject: &Subject) -> bool {
        match self.effect {
            Effect::Allow => subject.matches(&self.selection, Matching::Grant),
            Effect::Deny => subject.matches(&self.selection, Matching::Restriction),
            // Such a rule that names only upstreams means their tools.
            Effect::Confirm | Effect::Approve => {
                subject.kind == ListKind::Tools && subject.matches(&self.selection, Matching::Restriction)
            }
        }
    }

    /// A condition that fails to evaluate never grants: it holds for every rule but an allow.
    fn holds(&self, condition: &Expr, scope: &Scope<'_>) -> bool {
        condition.test(scope).unwrap_or(self.effect != Effect::Allow)
    }

    fn when_args_holds(&self, scope: &Scope<'_>) -> bool {
        self.settings.when_args.as_ref().is_none_or(|condition| self.holds(condition, scope))
    }

    fn scopes_are_granted(&self, caller: &Caller) -> bool {
        self.settings.scopes.iter().all(|scope| caller.scopes.contains(scope))
    }

    /// Whether `when` holds for all the subjects in a range, or for none. `None` if it depends on which.
    fn when_holds_across(&self, range: &SubjectRange<'_>, caller: &Caller) -> Option<bool> {
        let Some(when) = &self.settings.when else { return Some(true) };
        let scope = Scope { caller: Some(&caller.claims), tool: Some(range.variable), ..Scope::default() };
        if reads_only_the_caller(when) { Some(self.holds(when, &scope)) } else { when.test(&scope).ok() }
    }
}

/// What `when_args` reads beyond the caller and the subject.
pub struct CallFacts {
    pub arguments: Data,
    /// `None` where no rule reads it.
    pub seen: Option<Data>,
}

impl CallFacts {
    pub fn scope<'a>(&'a self, caller: &'a Caller, subject: &'a Subject) -> Scope<'a> {
        Scope {
            caller: Some(&caller.claims),
            tool: Some(&subject.variable),
            args: Some(&self.arguments),
            seen: self.seen.as_ref(),
            ..Scope::default()
        }
    }
}

fn reads_only_the_caller(condition: &Expr) -> bool {
    condition.variables() & !CALLER == 0
}

pub enum Verdict<'a> {
    Allowed {
        /// The allow rule. `None` where no rule is needed.
        by: Option<&'a Arc<Rule>>,
        /// The confirm rule, if the user must accept the call first.
        confirm: Option<&'a Arc<Rule>>,
        /// The approve rules, each of which someone must meet first.
        approve: Vec<Arc<Rule>>,
    },
    /// The caller may not know that the subject exists.
    Hidden(HiddenBy<'a>),
    /// This allow rule would apply, but for its `scopes`.
    LacksScopes(&'a Arc<Rule>),
    /// The subject is listed, and this rule refuses the arguments.
    Denied(&'a Arc<Rule>),
}

#[derive(Clone, Copy)]
pub enum HiddenBy<'a> {
    DenyRule(&'a Arc<Rule>),
    NoAllowRule,
    /// The tool's `doors` leave out the one that the request came by.
    Door,
    /// The endpoint that the request came to doesn't serve the subject.
    Endpoint,
}

impl Verdict<'_> {
    pub const NEEDS_NO_RULE: Verdict<'static> =
        Verdict::Allowed { by: None, confirm: None, approve: Vec::new() };
}

pub struct Policy {
    /// Tells this policy's results in a caller's `RuleCache` from those of one before a reload.
    id: u64,
    /// `None` if the config has no `policy`, which allows everything.
    rules: Option<Vec<Arc<Rule>>>,
    /// See `Settings::default_deny_only_for`.
    default_deny_only_for: Option<BTreeSet<String>>,
}

impl Policy {
    pub fn new(rules: Option<&[RuleConfig]>) -> Policy {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let compile = |rules: &[RuleConfig]| {
            rules
                .iter()
                .enumerate()
                .filter_map(|(index, rule)| Rule::new(index, rule).map(Arc::new))
                .collect()
        };
        Policy { id: NEXT_ID.fetch_add(1, Relaxed), rules: rules.map(compile), default_deny_only_for: None }
    }

    #[must_use]
    pub fn with_default_deny_only_for(self, upstreams: Option<BTreeSet<String>>) -> Policy {
        Policy { default_deny_only_for: upstreams, ..self }
    }

    /// Whether what this upstream offers needs no `allow` rule, although there are rules.
    fn is_open(&self, upstream: &str) -> bool {
        self.default_deny_only_for.as_ref().is_some_and(|upstreams| !upstreams.contains(upstream))
    }

    pub fn reads_seen(&self) -> bool {
        self.rules.iter().flatten().any(|rule| rule.settings.reads_seen())
    }

    /// The rules that select a subject, whoever calls it. Built-in tools need no rule, so none selects them.
    pub fn rules_for(&self, subject: &Subject) -> Box<[Arc<Rule>]> {
        let rules = self.rules.iter().flatten();
        rules.filter(|rule| !subject.is_built_in() && rule.selects(subject)).cloned().collect()
    }

    /// Applies the rules as far as they don't read arguments. `rules` are those of `rules_for`.
    pub fn judge_subject<'a>(
        &self,
        rules: &'a [Arc<Rule>],
        caller: &Caller,
        subject: &Subject,
    ) -> Verdict<'a> {
        if self.rules.is_none() || subject.is_built_in() {
            return Verdict::NEEDS_NO_RULE;
        }
        let when_holds = self.when_evaluator(caller, subject);
        let with_effect = |effect| rules.iter().filter(move |rule| rule.effect == effect);

        let mut unconditional_denies =
            with_effect(Effect::Deny).filter(|rule| rule.settings.when_args.is_none());
        if let Some(deny) = unconditional_denies.find(|rule| when_holds(rule)) {
            return Verdict::Hidden(HiddenBy::DenyRule(deny));
        }
        if self.is_open(&subject.upstream) {
            return Verdict::NEEDS_NO_RULE;
        }
        let mut lacks_scopes = None;
        for allow in with_effect(Effect::Allow).filter(|rule| when_holds(rule)) {
            if allow.scopes_are_granted(caller) {
                return Verdict::Allowed { by: Some(allow), confirm: None, approve: Vec::new() };
            }
            lacks_scopes.get_or_insert(allow);
        }
        lacks_scopes.map_or(Verdict::Hidden(HiddenBy::NoAllowRule), Verdict::LacksScopes)
    }

    /// Applies `when_args`, confirm and approve rules, for a subject that `judge_subject` allowed. `needs_no_allow` is asked if no
    /// allow rule applies.
    pub fn judge_arguments<'a>(
        &self,
        rules: &'a [Arc<Rule>],
        caller: &Caller,
        subject: &Subject,
        facts: &CallFacts,
        needs_no_allow: impl FnOnce() -> bool,
    ) -> Verdict<'a> {
        let scope = facts.scope(caller, subject);
        let when_holds = &self.when_evaluator(caller, subject);
        let applying = |effect| rules.iter().filter(move |rule| rule.effect == effect && when_holds(rule));

        if let Some(deny) = applying(Effect::Deny).find(|rule| rule.when_args_holds(&scope)) {
            return Verdict::Denied(deny);
        }
        let confirm = || applying(Effect::Confirm).find(|rule| rule.when_args_holds(&scope));
        let approve = || self.approve_rules(rules, caller, subject, facts);
        let mut lacks_scopes = None;
        let mut refuses_arguments = None;
        for allow in applying(Effect::Allow) {
            if !allow.when_args_holds(&scope) {
                refuses_arguments.get_or_insert(allow);
            } else if !allow.scopes_are_granted(caller) {
                lacks_scopes.get_or_insert(allow);
            } else {
                return Verdict::Allowed { by: Some(allow), confirm: confirm(), approve: approve() };
            }
        }
        if self.is_open(&subject.upstream) || needs_no_allow() {
            return Verdict::Allowed { by: None, confirm: confirm(), approve: approve() };
        }
        // A missing scope is reported first, since the caller can get past it by signing in again.
        match (lacks_scopes, refuses_arguments) {
            (Some(allow), _) => Verdict::LacksScopes(allow),
            (None, Some(allow)) => Verdict::Denied(allow),
            (None, None) => Verdict::Hidden(HiddenBy::NoAllowRule),
        }
    }

    /// Those of `rules` under which this call needs approval.
    pub fn approve_rules(
        &self,
        rules: &[Arc<Rule>],
        caller: &Caller,
        subject: &Subject,
        facts: &CallFacts,
    ) -> Vec<Arc<Rule>> {
        let applies = |rule: &&Arc<Rule>| {
            rule.effect == Effect::Approve
                && self.when_evaluator(caller, subject)(rule)
                && rule.when_args_holds(&facts.scope(caller, subject))
        };
        rules.iter().filter(applies).cloned().collect()
    }

    /// False only if `judge_subject` would certainly hide every subject in the range from this caller.
    pub fn may_show_some_of(&self, range: &SubjectRange<'_>, caller: &Caller) -> bool {
        let Some(rules) = &self.rules else { return true };
        let hides_all = |rule: &Arc<Rule>| {
            rule.effect == Effect::Deny
                && rule.settings.when_args.is_none()
                && range.is_within(&rule.selection)
                && rule.when_holds_across(range, caller) == Some(true)
        };
        let may_allow_some = |rule: &Arc<Rule>| {
            rule.effect == Effect::Allow
                && range.may_overlap(&rule.selection)
                && rule.when_holds_across(range, caller) != Some(false)
        };
        (self.is_open(range.upstream) || rules.iter().any(may_allow_some)) && !rules.iter().any(hides_all)
    }

    /// Gives a function that tells whether a rule's `when` holds. A `when` that reads only the caller is
    /// evaluated once for each token, and kept in the caller's `RuleCache`.
    pub fn when_evaluator<'a>(
        &self,
        caller: &'a Caller,
        subject: &'a Subject,
    ) -> impl Fn(&Rule) -> bool + use<'a> {
        let cache = self.rule_cache_of(caller);
        move |rule| {
            let Some(when) = &rule.settings.when else { return true };
            let evaluate = || {
                let tool = Some(&subject.variable);
                rule.holds(when, &Scope { caller: Some(&caller.claims), tool, ..Scope::default() })
            };
            match cache.as_ref().and_then(|cache| cache.results.get(rule.index)) {
                Some(result) if reads_only_the_caller(when) => {
                    if result.load(Relaxed) == NOT_EVALUATED {
                        result.store(if evaluate() { HOLDS } else { DOES_NOT_HOLD }, Relaxed);
                    }
                    result.load(Relaxed) == HOLDS
                }
                _ => evaluate(),
            }
        }
    }

    fn rule_cache_of(&self, caller: &Caller) -> Guard<Option<Arc<RuleCache>>> {
        let cache = caller.rule_cache.load();
        if cache.as_ref().is_some_and(|cache| cache.policy_id == self.id) {
            return cache;
        }
        let results = self.rules.iter().flatten().map(|_| AtomicU8::new(NOT_EVALUATED)).collect();
        let cache = Some(Arc::new(RuleCache { policy_id: self.id, results }));
        caller.rule_cache.store(cache.clone());
        Guard::from_inner(cache)
    }
}

/// Whether `judge_arguments` has anything to add for these rules.
pub fn reads_arguments(rules: &[Arc<Rule>]) -> bool {
    rules.iter().any(|rule| {
        rule.settings.when_args.is_some() || matches!(rule.effect, Effect::Confirm | Effect::Approve)
    })
}
