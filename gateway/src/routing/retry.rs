//! The retry rule: where a call may go after a failure, and which failure its caller is told of. It does no I/O.

use tower::retry::budget::Budget;

use super::health::HealthState;
use super::plan::{Destination, Hop, RoutePlan};
use super::route::Route;
use super::target::Target;
use crate::call::{Blame, Code, Failure, Ran, Request};
use crate::catalog::Repeat;
use crate::telemetry::metrics::METRICS;
use crate::wire::revision::Method;

/// How many times one call may renew a stale session. The second covers a server that was replaced during the first.
const MAX_RENEWALS: u8 = 2;

/// Whether a call may be sent to `route`. Once it may have run on some upstream, `repeat` limits where it goes next.
fn may_send(repeat: Repeat, may_have_run_on: Option<&Route>, route: &Route) -> bool {
    let Some(earlier) = may_have_run_on else { return true };
    match repeat {
        Repeat::Anywhere => true,
        Repeat::SameUpstream => route.is(earlier),
        Repeat::Nowhere => false,
    }
}

/// What one call's failed attempts have shown so far.
pub struct RetryState<'a, Hops> {
    pub plan: RoutePlan<'a>,
    /// The upstreams that the call may try, in order.
    hops: Hops,
    method: Method,
    tried: Vec<&'a Target>,
    /// The upstream of the latest failed attempt that may have run there.
    may_have_run_on: Option<&'a Route>,
    /// How much of `MAX_RENEWALS` the call has used.
    renewals: u8,
    has_resent_to_same_target: bool,
    /// The most informative failure so far.
    failure_to_report: Option<Failure>,
}

impl<'a, Hops: Iterator<Item = Hop<'a>> + Clone> RetryState<'a, Hops> {
    pub fn new(plan: RoutePlan<'a>, hops: Hops, method: Method) -> Self {
        RetryState {
            plan,
            hops,
            method,
            tried: Vec::new(),
            may_have_run_on: None,
            renewals: 0,
            has_resent_to_same_target: false,
            failure_to_report: None,
        }
    }

    /// Where the first attempt goes. `None` if no target is in service.
    pub fn first(&self, request: &Request) -> Option<Destination<'a>> {
        if self.plan.repeat != Repeat::Nowhere {
            self.plan.route.state.retry_budget.deposit();
        }
        let first = self.pick_untried(request).or_else(|| self.last_resort())?;
        self.count_fallback(self.plan.route, first.hop.route);
        Some(first)
    }

    /// Where the call goes after it failed at `failed`. `None` ends the call.
    pub fn next_after(
        &mut self,
        failed: Destination<'a>,
        failure: Failure,
        request: &Request,
    ) -> Option<Destination<'a>> {
        let (blame, ran) = (failure.blame, failure.ran);
        // A user who must connect is asked to, rather than served by a fallback as someone else.
        let needs_connection =
            failure.code == Code::ConnectionRequired && failed.hop.route.is(self.plan.route);
        self.record(failed, failure);
        let next = match (blame, ran) {
            (Blame::Call, _) => return None,
            (Blame::Stale, Ran::CertainlyNot) if self.claim_renewal() => failed,
            _ if needs_connection => return None,
            (Blame::Target, Ran::Maybe) => {
                self.pick_untried(request).or_else(|| self.claim_resend(failed))?
            }
            _ => self.pick_untried(request)?,
        };
        // The budget keeps repeated work from piling onto an upstream that is already in trouble.
        if ran == Ran::Maybe && !self.plan.route.state.retry_budget.withdraw() {
            return None;
        }
        METRICS.retries.with_label_values(&[&self.plan.route.config.name]).inc();
        self.count_fallback(failed.hop.route, next.hop.route);
        Some(next)
    }

    /// Ends the call after a failure that allows no retry, and returns the failure to report.
    pub fn give_up(&mut self, failed: Destination<'a>, failure: Failure) -> Failure {
        self.record(failed, failure);
        self.final_failure()
    }

    /// The failure to report once no destination is left.
    pub fn final_failure(&mut self) -> Failure {
        match self.failure_to_report.take() {
            Some(lost) if lost.code == Code::OutcomeUnknown && self.plan.repeat == Repeat::Anywhere => lost.advising(
                "The call was sent and may have run, but its answer was lost. Repeating it is harmless, so it is safe to try again.",
            ),
            Some(failure) => failure,
            None => Failure::unreachable("no target is in service"),
        }
    }

    /// Whether the call could go to a healthy target if its attempt at `current` were dropped now.
    pub fn has_healthy_alternative(&self, current: &Destination<'a>, ran: Ran) -> bool {
        let may_have_run_on = if ran == Ran::Maybe { Some(current.hop.route) } else { self.may_have_run_on };
        self.hops
            .clone()
            .filter(|hop| may_send(self.plan.repeat, may_have_run_on, hop.route))
            .flat_map(|hop| &hop.route.targets)
            .filter(|target| !std::ptr::eq(target.as_ref(), current.target) && self.is_untried(target))
            .any(|target| target.health.is_responsive())
    }

    fn record(&mut self, failed: Destination<'a>, failure: Failure) {
        self.tried.push(failed.target);
        if failure.ran == Ran::Maybe {
            self.may_have_run_on = Some(failed.hop.route);
        }
        match &mut self.failure_to_report {
            Some(earlier) if is_more_informative(earlier, &failure) => {
                // The caller still learns that the time ran out.
                if failure.code == Code::Timeout {
                    earlier.code = Code::Timeout;
                }
            }
            to_report => *to_report = Some(failure),
        }
    }

    fn is_untried(&self, target: &Target) -> bool {
        !self.tried.iter().any(|tried| std::ptr::eq(*tried, target))
    }

    /// An untried target of the first upstream that has one, and that `may_send` allows.
    fn pick_untried(&self, request: &Request) -> Option<Destination<'a>> {
        self.hops
            .clone()
            .filter(|hop| may_send(self.plan.repeat, self.may_have_run_on, hop.route))
            .find_map(|hop| Some(Destination { hop, target: self.pick_target(hop.route, request)? }))
    }

    /// With no target in service, a call is better tried than refused, unless a probe has proved that it would fail.
    fn last_resort(&self) -> Option<Destination<'a>> {
        if self.plan.resume_at.is_some() {
            return None;
        }
        self.hops.clone().find_map(|hop| {
            let target = hop.route.targets.iter().find(|target| !target.health.is_proved_down())?;
            Some(Destination { hop, target })
        })
    }

    /// A resumed call prefers the target where it began. Any other call is load balanced.
    fn pick_target(&self, route: &'a Route, request: &Request) -> Option<&'a Target> {
        if let Some(affinity) = self.plan.resume_at
            && let Some(original) = route.targets.iter().find(|target| target.label == *affinity.target)
        {
            // Two kinds of call can't move: a request about a task, which exists only where it began, and a
            // later round of a call that must not be repeated.
            let is_pinned =
                self.method.subject_param() == Some("taskId") || self.plan.repeat == Repeat::Nowhere;
            if self.is_untried(original) && (is_pinned || original.health.state() != HealthState::Down) {
                return Some(original);
            }
            if is_pinned {
                return None;
            }
        }
        route.pick(Some(request), |target| self.is_untried(target)).map(|target| &**target)
    }

    /// Whether the call may try the same target again, with a renewed session or token.
    fn claim_renewal(&mut self) -> bool {
        // A refused token uses up all renewals, so it is renewed only once.
        let token_was_refused =
            self.failure_to_report.as_ref().is_some_and(|failure| failure.status == Some(401));
        self.renewals = self.renewals.saturating_add(if token_was_refused { MAX_RENEWALS } else { 1 });
        self.renewals <= MAX_RENEWALS
    }

    /// With nowhere else to go, a repeatable call gets one more try at the target that lost its answer.
    fn claim_resend(&mut self, failed: Destination<'a>) -> Option<Destination<'a>> {
        let is_allowed = !self.has_resent_to_same_target
            && may_send(self.plan.repeat, self.may_have_run_on, failed.hop.route)
            && failed.target.health.state() != HealthState::Down;
        self.has_resent_to_same_target = true;
        is_allowed.then_some(failed)
    }

    /// Counts a move to a fallback. A resumed call was counted when it first went there.
    fn count_fallback(&self, from: &Route, to: &Route) {
        let primary = self.plan.route;
        if !to.is(from) && !to.is(primary) && self.plan.resume_at.is_none() {
            METRICS.fallbacks.with_label_values(&[&primary.config.name, &to.config.name]).inc();
        }
    }
}

/// Whether the caller should hear of `earlier` rather than of `later`. If any attempt may have run, the reported
/// failure must say so. Otherwise a specific refusal, such as a rate limit, says more than "unavailable".
fn is_more_informative(earlier: &Failure, later: &Failure) -> bool {
    match (earlier.ran, later.ran) {
        (_, Ran::Maybe) => false,
        (Ran::Maybe, Ran::CertainlyNot) => true,
        (Ran::CertainlyNot, Ran::CertainlyNot) => {
            later.code == Code::Unavailable
                && earlier.code != Code::Unavailable
                && earlier.blame != Blame::Stale
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::routing::fixtures::{request, routes};
    use crate::routing::{Affinity, Routes};

    const ALONE: &str = "a: {url: 'http://127.0.0.1:1'}";
    const WITH_FALLBACK: &str = "a: {url: 'http://127.0.0.1:1', fallback: b}, b: {url: 'http://127.0.0.1:3'}";
    const REPLICAS_AND_FALLBACK: &str =
        "a: {url: ['http://127.0.0.1:1', 'http://127.0.0.1:2'], fallback: b}, b: {url: 'http://127.0.0.1:3'}";
    const REPEATS: [Repeat; 3] = [Repeat::Nowhere, Repeat::SameUpstream, Repeat::Anywhere];
    const RANS: [Ran; 2] = [Ran::CertainlyNot, Ran::Maybe];
    const BLAMES: [Blame; 4] = [Blame::Call, Blame::Refusal, Blame::Target, Blame::Stale];

    fn healthy(upstreams: &str) -> Routes {
        let routes = routes(upstreams);
        for target in routes.targets() {
            target.health.mark_up();
        }
        routes
    }

    fn take_down(target: &Target) {
        while target.health.state() != HealthState::Down {
            target.health.record_failed_probe(&Failure::unreachable("refused"));
        }
    }

    fn plan(routes: &Routes, repeat: Repeat) -> RoutePlan<'_> {
        RoutePlan { route: routes.named("a").unwrap(), settings: None, repeat, resume_at: None, span: None }
    }

    fn failure(ran: Ran, blame: Blame) -> Failure {
        let failure = if ran == Ran::Maybe { Failure::lost("") } else { Failure::unreachable("") };
        failure.blaming(blame)
    }

    /// Fails a call's attempts with `failures` in turn, the last of them for as long as the call goes on.
    /// Returns the name of each attempt's upstream, as in "aab", and the failure that is reported.
    fn fail_with(routes: &Routes, plan: RoutePlan<'_>, failures: &[Failure]) -> (String, Failure) {
        let request = request();
        let mut retries = RetryState::new(plan, routes.hops(plan, Method::CallTool), Method::CallTool);
        let mut attempts = String::new();
        let mut next = retries.first(&request);
        while let Some(destination) = next {
            let failure = &failures[attempts.len().min(failures.len() - 1)];
            attempts += &destination.hop.route.config.name;
            assert!(attempts.len() < 20, "the call never ends");
            next = retries.next_after(destination, failure.clone(), &request);
        }
        (attempts, retries.final_failure())
    }

    fn attempts(upstreams: &str, repeat: Repeat, failures: &[Failure]) -> String {
        let routes = healthy(upstreams);
        fail_with(&routes, plan(&routes, repeat), failures).0
    }

    fn reported(repeat: Repeat, failures: &[Failure]) -> Failure {
        let routes = healthy(WITH_FALLBACK);
        fail_with(&routes, plan(&routes, repeat), failures).1
    }

    #[test]
    fn every_combination_of_repeat_ran_and_blame_goes_where_the_rule_says() {
        // The attempts under `Nowhere`, `SameUpstream` and `Anywhere`, if every one fails alike.
        for (ran, blame, expected) in [
            (Ran::CertainlyNot, Blame::Call, ["a", "a", "a"]),
            (Ran::CertainlyNot, Blame::Refusal, ["aab", "aab", "aab"]),
            (Ran::CertainlyNot, Blame::Target, ["aab", "aab", "aab"]),
            (Ran::CertainlyNot, Blame::Stale, ["aaaab", "aaaab", "aaaab"]),
            (Ran::Maybe, Blame::Call, ["a", "a", "a"]),
            (Ran::Maybe, Blame::Refusal, ["a", "aa", "aab"]),
            (Ran::Maybe, Blame::Target, ["a", "aaa", "aabb"]),
            (Ran::Maybe, Blame::Stale, ["a", "aa", "aab"]),
        ] {
            let actual =
                REPEATS.map(|repeat| attempts(REPLICAS_AND_FALLBACK, repeat, &[failure(ran, blame)]));
            assert_eq!(actual, expected, "{ran:?}, {blame:?}");
        }
    }

    #[test]
    fn no_sequence_of_failures_repeats_a_call_where_it_must_not_or_hides_that_it_ran() {
        let kinds: Vec<_> = RANS.iter().flat_map(|ran| BLAMES.map(|blame| failure(*ran, blame))).collect();
        for repeat in REPEATS {
            for number in 0..kinds.len().pow(3) {
                let failures =
                    [0, 1, 2].map(|place| kinds[number / kinds.len().pow(place) % kinds.len()].clone());
                let routes = healthy(REPLICAS_AND_FALLBACK);
                let (attempts, reported) = fail_with(&routes, plan(&routes, repeat), &failures);
                let first_run =
                    failures.iter().take(attempts.len()).position(|failure| failure.ran == Ran::Maybe);
                assert_eq!(reported.ran == Ran::Maybe, first_run.is_some(), "{failures:?}");
                let Some(first_run) = first_run else { continue };
                let (ran_on, later) = attempts[first_run..].split_at(1);
                match repeat {
                    Repeat::Nowhere => assert_eq!(later, "", "{failures:?}"),
                    Repeat::SameUpstream => assert_eq!(later.replace(ran_on, ""), "", "{failures:?}"),
                    Repeat::Anywhere => {}
                }
            }
        }
    }

    #[test]
    fn a_lost_answer_is_asked_for_once_more_at_the_only_target_unless_that_is_down() {
        let lost = [Failure::lost("")];
        assert_eq!(REPEATS.map(|repeat| attempts(ALONE, repeat, &lost)), ["a", "aa", "aa"]);

        let (routes, request) = (healthy(ALONE), request());
        let plan = plan(&routes, Repeat::Anywhere);
        let mut retries = RetryState::new(plan, routes.hops(plan, Method::CallTool), Method::CallTool);
        let first = retries.first(&request).unwrap();
        take_down(first.target);
        assert!(retries.next_after(first, Failure::lost(""), &request).is_none());
    }

    #[test]
    fn a_session_is_renewed_twice_and_a_token_once() {
        let stale_session = failure(Ran::CertainlyNot, Blame::Stale);
        let mut refused_token = stale_session.clone();
        refused_token.status = Some(401);
        assert_eq!(attempts(ALONE, Repeat::Nowhere, &[stale_session]), "aaa");
        assert_eq!(attempts(ALONE, Repeat::Nowhere, &[refused_token]), "aa");
    }

    #[test]
    fn a_target_that_is_down_gets_no_attempt() {
        let routes = healthy(WITH_FALLBACK);
        let fail = || fail_with(&routes, plan(&routes, Repeat::Nowhere), &[Failure::unreachable("")]);
        take_down(&routes.named("a").unwrap().targets[0]);
        assert_eq!(fail().0, "b");
        take_down(&routes.named("b").unwrap().targets[0]);
        let (attempts, reported) = fail();
        assert_eq!((attempts.as_str(), reported.reason()), ("", "no target is in service"));
    }

    #[test]
    fn the_last_target_is_still_tried_unless_a_probe_has_proved_it_dead() {
        let routes = healthy(ALONE);
        let target = &routes.named("a").unwrap().targets[0];
        while target.health.state() != HealthState::Down {
            target.record_failure(&Failure::lost("504"), None);
        }
        let fail = || fail_with(&routes, plan(&routes, Repeat::Anywhere), &[Failure::lost("")]).0;
        assert_eq!(fail(), "a");
        target.health.record_failed_probe(&Failure::unreachable("refused"));
        assert_eq!(fail(), "");
    }

    #[test]
    fn a_resumed_call_stays_on_its_upstream_and_a_write_on_its_target() {
        let routes = healthy(REPLICAS_AND_FALLBACK);
        let target = routes.named("a").unwrap().targets[1].label.as_str().into();
        let affinity = Affinity { upstream: "a".into(), target, tool: None };
        let attempts = REPEATS.map(|repeat| {
            let plan = RoutePlan { resume_at: Some(&affinity), ..plan(&routes, repeat) };
            let retries = RetryState::new(plan, routes.hops(plan, Method::CallTool), Method::CallTool);
            assert_eq!(retries.first(&request()).unwrap().target.label, *affinity.target);
            fail_with(&routes, plan, &[Failure::unreachable("")]).0
        });
        assert_eq!(attempts, ["a", "aa", "aa"]);
    }

    #[test]
    fn a_waiting_call_can_fail_over_only_where_it_may_be_repeated() {
        for (upstreams, ran, expected) in [
            (ALONE, Ran::CertainlyNot, [false, false, false]),
            (WITH_FALLBACK, Ran::CertainlyNot, [true, true, true]),
            (WITH_FALLBACK, Ran::Maybe, [false, false, true]),
            (REPLICAS_AND_FALLBACK, Ran::Maybe, [false, true, true]),
        ] {
            let routes = healthy(upstreams);
            let actual = REPEATS.map(|repeat| {
                let plan = plan(&routes, repeat);
                let retries = RetryState::new(plan, routes.hops(plan, Method::CallTool), Method::CallTool);
                retries.has_healthy_alternative(&retries.first(&request()).unwrap(), ran)
            });
            assert_eq!(actual, expected, "{upstreams}, {ran:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_retry_budget_limits_only_retries_of_calls_that_may_have_run() {
        let routes = healthy(WITH_FALLBACK);
        let fail =
            |ran| fail_with(&routes, plan(&routes, Repeat::Anywhere), &[failure(ran, Blame::Refusal)]).0;
        let retried = (0..1000).filter(|_| fail(Ran::Maybe) == "ab").count();
        // A fifth of the calls, and ten for each second of the budget's window.
        assert!((290..=300).contains(&retried), "{retried}");
        assert!((0..1000).all(|_| fail(Ran::CertainlyNot) == "ab"));
    }

    #[test]
    fn the_most_informative_failure_is_reported() {
        let limited = || Failure::rate_limited("a", Duration::from_secs(1)).blaming(Blame::Refusal);
        let unreachable = || Failure::unreachable("");
        let timed_out = || Failure::new(Code::Timeout, "");
        let stale = || Failure::new(Code::UpstreamError, "").blaming(Blame::Stale);
        for (failures, code, ran) in [
            ([limited(), unreachable()], Code::RateLimited, Ran::CertainlyNot),
            ([unreachable(), limited()], Code::RateLimited, Ran::CertainlyNot),
            ([stale(), unreachable()], Code::Unavailable, Ran::CertainlyNot),
            ([limited(), Failure::lost("")], Code::OutcomeUnknown, Ran::Maybe),
            ([Failure::lost(""), limited()], Code::OutcomeUnknown, Ran::Maybe),
            ([Failure::lost(""), timed_out()], Code::Timeout, Ran::Maybe),
        ] {
            let reported = reported(Repeat::Anywhere, &failures);
            assert_eq!((reported.code, reported.ran), (code, ran), "{failures:?}");
        }
    }

    #[test]
    fn a_lost_answer_is_called_safe_to_retry_only_for_a_harmless_call() {
        let is_safe = |repeat| reported(repeat, &[Failure::lost("")]).advice.contains("safe to try again");
        assert_eq!(REPEATS.map(is_safe), [false, false, true]);
    }
}
