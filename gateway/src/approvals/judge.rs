//! Who may approve a call.

use std::sync::Arc;

use super::request::{RequestedArguments, StoredRequest};
use super::rows;
use crate::auth::login::OAuthError;
use crate::call::{Caller, Subject};
use crate::expr::{ARGS, Data, Scope};
use crate::policy::{CallFacts, Effect, Rule, Seen};
use crate::snapshot::RuntimeConfig;
use crate::store::Store;
use crate::wire::json::Json;

/// One call, and the `approve` rules that apply to it. Each of them must be met.
pub struct Judge {
    pub rules: Vec<Arc<Rule>>,
    asker: Arc<Caller>,
    tool: Data,
    arguments: Data,
}

impl Judge {
    pub(super) fn new(
        rules: Vec<Arc<Rule>>,
        asker: Arc<Caller>,
        subject: &Subject,
        arguments: Data,
    ) -> Judge {
        Judge { rules, asker, tool: Data::new(subject.variable.json()), arguments }
    }

    /// Judges a stored request under the config in force, which may have other rules than when it was made.
    pub fn of_stored(
        runtime: &RuntimeConfig,
        stored: &StoredRequest,
        arguments: &RequestedArguments,
    ) -> Judge {
        let (asker, subject) = (stored.request.asker(), stored.request.tool.subject());
        let seen = stored.request.seen.as_ref().map(Seen::variable);
        let facts = CallFacts { arguments: Data::new(arguments.variable()), seen };
        let rules =
            runtime.policy.approve_rules(&runtime.policy.rules_for(&subject), &asker, &subject, &facts);
        Judge::new(rules, Arc::new(asker), &subject, facts.arguments)
    }

    /// Whether `person` may decide, if that is the same whichever of the tool's rules apply. A list asks this first, since
    /// it needs no arguments.
    pub fn foresee(runtime: &RuntimeConfig, stored: &StoredRequest, person: &Caller) -> Option<bool> {
        let subject = stored.request.tool.subject();
        let judge =
            Judge::new(Vec::new(), Arc::new(stored.request.asker()), &subject, Data::new(Json::EMPTY_OBJECT));
        let rules = runtime.policy.rules_for(&subject);
        let mut answers = rules.iter().filter(|rule| rule.effect == Effect::Approve).map(|rule| {
            rule.settings
                .by
                .as_ref()
                .is_none_or(|by| by.variables() & ARGS == 0)
                .then(|| judge.accepts(rule, person))
        });
        let first = answers.next().unwrap_or(Some(false))?;
        answers.all(|answer| answer == Some(first)).then_some(first)
    }

    /// Whether this person's approval would meet the rule. An expression that fails to evaluate accepts nobody.
    pub fn accepts(&self, rule: &Rule, person: &Caller) -> bool {
        let Some(by) = &rule.settings.by else { return is_asker(&self.asker, person) };
        let scope = Scope {
            approver: Some(&person.claims),
            caller: Some(&self.asker.claims),
            tool: Some(&self.tool),
            args: Some(&self.arguments),
            ..Scope::default()
        };
        !may_be_same_person(&self.asker, person) && by.test(&scope) == Ok(true)
    }

    pub fn may_decide(&self, person: &Caller) -> bool {
        self.rules.iter().any(|rule| self.accepts(rule, person))
    }

    pub(super) fn is_met_by(&self, approvers: &[CurrentApprover]) -> bool {
        self.rules.iter().all(|rule| approvers.iter().any(|approver| self.accepts(rule, &approver.caller)))
    }

    /// Those who have approved the request, and still may.
    pub(super) async fn current_approvers(
        &self,
        runtime: &RuntimeConfig,
        store: &Store,
        request_id: &str,
    ) -> Result<Vec<CurrentApprover>, OAuthError> {
        let mut approvers = Vec::new();
        for (row_id, holder) in rows::approvers_of(store, request_id).await? {
            let caller = runtime.authenticator.caller_of_session(runtime.accounts.as_ref(), &holder).await?;
            approvers.extend(
                caller.filter(|it| self.may_decide(it)).map(|caller| CurrentApprover { row_id, caller }),
            );
        }
        Ok(approvers)
    }
}

pub(super) struct CurrentApprover {
    pub row_id: String,
    pub caller: Caller,
}

/// With no `auth` there is one caller, and whoever has a link to the console stands for them.
fn is_asker(asker: &Caller, person: &Caller) -> bool {
    asker.id == person.id || !asker.signed_in
}

/// One person may have a key, a token of another issuer and a sign-in, each with an id of its own.
fn may_be_same_person(asker: &Caller, person: &Caller) -> bool {
    let names_of = |caller: &Caller| {
        let names = ["sub", "email"].into_iter().filter_map(|claim| caller.claims.json().string(claim));
        names.filter(|name| !name.is_empty()).map(|name| name.to_lowercase()).collect::<Vec<_>>()
    };
    let asker_names = names_of(asker);
    asker.id == person.id || names_of(person).iter().any(|name| asker_names.contains(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(claims: &'static str) -> Caller {
        Caller::new(Json::literal(claims).object().unwrap(), &Default::default())
    }

    #[test]
    fn a_person_is_known_by_their_sub_or_email_at_any_issuer() {
        let ann = caller(r#"{"iss":"a","sub":"17","email":"ann@example.com"}"#);
        let cases = [
            (r#"{"iss":"b","sub":"17"}"#, true),
            (r#"{"iss":"b","sub":"9","email":"Ann@Example.com"}"#, true),
            (r#"{"iss":"api-key","sub":"ann@example.com"}"#, true),
            (r#"{"iss":"a","sub":"18","email":"bob@example.com"}"#, false),
        ];
        for (claims, expected) in cases {
            assert_eq!(may_be_same_person(&ann, &caller(claims)), expected, "{claims}");
        }
        assert!(!may_be_same_person(
            &caller(r#"{"sub":"1","email":""}"#),
            &caller(r#"{"sub":"2","email":""}"#)
        ));
    }
}
