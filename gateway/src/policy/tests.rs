//! The rules and the rate limits, with no gateway around them.

use std::sync::Arc;

use super::{CallFacts, HiddenBy, Policy, RateLimit, Verdict};
use crate::call::{Caller, Subject, SubjectRange};
use crate::cluster::{Cluster, Sealer};
use crate::config::{Config, Secret};
use crate::expr::Data;
use crate::wire::json::{Json, Object};
use crate::wire::revision::ListKind;

fn config(text: &str) -> Config {
    let text =
        format!("upstreams: {{u: {{url: 'http://127.0.0.1:1'}}, v: {{url: 'http://127.0.0.1:1'}}}}\n{text}");
    Config::from_text(&text, "/trunkline.yaml".as_ref(), Arc::default()).unwrap()
}

fn policy(rules: &str) -> Policy {
    Policy::new(config(&format!("policy: [{rules}]")).policy.as_deref())
}

fn caller(claims: &'static str) -> Caller {
    Caller::new(Json::literal(claims).object().unwrap(), &Default::default())
}

fn subject(kind: ListKind, name: &str, aliases: &[&str]) -> Subject {
    Subject {
        kind,
        name: name.into(),
        upstream: "u".into(),
        upstream_name: name.trim_start_matches("u__").into(),
        traversal_target: None,
        second_name: None,
        aliases: aliases.iter().map(|alias| Arc::from(*alias)).collect(),
        variable: Data::new(
            Object::new().with("name", name).with("upstream", "u").with("read_only", name.ends_with("read")),
        ),
    }
}

fn tool(name: &str) -> Subject {
    subject(ListKind::Tools, name, &[])
}

/// Takes both steps, as a call does. Gives the verdict and the position of the rule that decided it.
fn judge(
    policy: &Policy,
    caller: &Caller,
    subject: &Subject,
    arguments: &'static str,
) -> (&'static str, Option<usize>) {
    let rules = policy.rules_for(subject);
    let mut verdict = policy.judge_subject(&rules, caller, subject);
    if matches!(verdict, Verdict::Allowed { .. }) && super::reads_arguments(&rules) {
        verdict = policy.judge_arguments(
            &rules,
            caller,
            subject,
            &CallFacts { arguments: Data::new(Json::literal(arguments)), seen: None },
            || false,
        );
    }
    match verdict {
        Verdict::Allowed { approve, .. } if !approve.is_empty() => ("approve", Some(approve[0].index)),
        Verdict::Allowed { confirm: Some(rule), .. } => ("confirm", Some(rule.index)),
        Verdict::Allowed { by, .. } => ("allowed", by.map(|rule| rule.index)),
        Verdict::Hidden(HiddenBy::DenyRule(rule)) => ("hidden", Some(rule.index)),
        Verdict::Hidden(_) => ("hidden", None),
        Verdict::LacksScopes(rule) => ("lacks scopes", Some(rule.index)),
        Verdict::Denied(rule) => ("denied", Some(rule.index)),
    }
}

#[test]
fn no_policy_allows_everything_and_an_empty_one_nothing_but_built_in_tools() {
    let anyone = caller("{}");
    assert_eq!(judge(&Policy::new(None), &anyone, &tool("u__x"), "{}"), ("allowed", None));
    assert_eq!(judge(&policy(""), &anyone, &tool("u__x"), "{}"), ("hidden", None));
    let built_in = Subject { upstream: "".into(), ..tool("man") };
    assert_eq!(judge(&policy("{deny: '*'}"), &anyone, &built_in, "{}"), ("allowed", None));
}

#[test]
fn rules_decide_a_call_as_the_manual_says() {
    let cases = [
        ("{allow: '*'}, {deny: u__x}", "{}", ("hidden", Some(1))),
        ("{deny: u__x}, {allow: '*'}", "{}", ("hidden", Some(0))),
        ("{allow: u__y}, {allow: 'u__*'}", "{}", ("allowed", Some(1))),
        ("{approve: '*'}", "{}", ("hidden", None)),
        ("{allow: '*'}, {approve: '*', when_args: args.n > 5}", r#"{"n":6}"#, ("approve", Some(1))),
        ("{allow: '*'}, {approve: '*', when_args: args.n > 5}", r#"{"n":5}"#, ("allowed", Some(0))),
        ("{allow: '*'}, {approve: '*', when_args: args.n > 5}", "{}", ("approve", Some(1))),
        (
            "{allow: '*'}, {approve: '*'}, {deny: '*', when_args: args.n > 5}",
            r#"{"n":6}"#,
            ("denied", Some(2)),
        ),
        ("{confirm: '*'}", "{}", ("hidden", None)),
        ("{allow: '*'}, {confirm: '*'}", "{}", ("confirm", Some(1))),
        ("{allow: '*'}, {confirm: '*', when_args: args.n > 5}", r#"{"n":1}"#, ("allowed", Some(0))),
        (
            "{allow: '*'}, {confirm: '*'}, {deny: '*', when_args: args.n > 5}",
            r#"{"n":9}"#,
            ("denied", Some(2)),
        ),
        ("{allow: '*', when_args: args.n > 5}", r#"{"n":1}"#, ("denied", Some(0))),
        (
            "{allow: '*', when_args: args.n > 5}, {allow: '*', when_args: args.n < 2}",
            r#"{"n":1}"#,
            ("allowed", Some(1)),
        ),
        ("{allow: '*', scopes: [read]}", "{}", ("allowed", Some(0))),
        ("{allow: '*', scopes: [read, write]}", "{}", ("lacks scopes", Some(0))),
        ("{allow: '*', scopes: [write]}, {allow: '*'}", "{}", ("allowed", Some(1))),
        (
            "{allow: '*', when_args: args.n < 5}, {allow: '*', scopes: [write]}",
            r#"{"n":9}"#,
            ("lacks scopes", Some(1)),
        ),
        // An expression that fails grants nothing.
        ("{allow: '*', when: caller.level > 1}", "{}", ("hidden", None)),
        ("{allow: '*'}, {deny: '*', when: caller.level > 1}", "{}", ("hidden", Some(1))),
        ("{allow: '*', when_args: args.n > 5}", "{}", ("denied", Some(0))),
        ("{allow: '*'}, {deny: '*', when_args: args.n > 5}", "{}", ("denied", Some(1))),
        ("{allow: '*'}, {confirm: '*', when_args: args.n > 5}", "{}", ("confirm", Some(1))),
    ];
    for (rules, arguments, expected) in cases {
        let verdict = judge(&policy(rules), &caller(r#"{"scope":"read"}"#), &tool("u__x"), arguments);
        assert_eq!(verdict, expected, "{rules} with {arguments}");
    }
}

#[test]
fn a_restriction_matches_every_name_and_a_grant_only_the_exposed_one() {
    let renamed = subject(ListKind::Tools, "u__new", &["u__old"]);
    let cases = [
        ("{allow: u__new}", "allowed"),
        ("{allow: u__old}", "hidden"),
        ("{allow: ['*', '!u__old']}", "hidden"),
        ("{allow: '*'}, {deny: u__old}", "hidden"),
        ("{allow: '*'}, {confirm: u__old}", "confirm"),
        // An exception to a deny is a grant.
        ("{allow: '*'}, {deny: ['*', '!u__new']}", "allowed"),
        ("{allow: '*'}, {deny: ['*', '!u__old']}", "hidden"),
    ];
    for (rules, expected) in cases {
        assert_eq!(judge(&policy(rules), &caller("{}"), &renamed, "{}").0, expected, "{rules}");
    }
}

#[test]
fn a_selection_covers_only_the_kinds_that_it_names() {
    let subjects = [
        tool("u__x"),
        subject(ListKind::Prompts, "u__x", &[]),
        subject(ListKind::Resources, "memo://x", &[]),
    ];
    let cases = [
        ("{allow: '*'}", ["allowed", "hidden", "hidden"]),
        ("{allow: {upstreams: u}}", ["allowed", "allowed", "allowed"]),
        ("{allow: {upstreams: v}}", ["hidden", "hidden", "hidden"]),
        ("{allow: {upstreams: u, resources: 'memo://*'}}", ["hidden", "hidden", "allowed"]),
        ("{allow: {upstreams: u}}, {confirm: {upstreams: u}}", ["confirm", "allowed", "allowed"]),
    ];
    for (rules, expected) in cases {
        let verdicts =
            subjects.each_ref().map(|subject| judge(&policy(rules), &caller("{}"), subject, "{}").0);
        assert_eq!(verdicts, expected, "{rules}");
    }
}

#[test]
fn what_is_cached_for_a_caller_holds_neither_for_another_tool_nor_after_a_reload() {
    let ann = caller(r#"{"level":2}"#);
    let by_tool = policy("{allow: '*', when: caller.level > 1 && tool.read_only}");
    assert_eq!(judge(&by_tool, &ann, &tool("u__read"), "{}").0, "allowed");
    assert_eq!(judge(&by_tool, &ann, &tool("u__write"), "{}").0, "hidden");
    for (level, expected) in [(1, "allowed"), (5, "hidden"), (1, "allowed")] {
        let reloaded = policy(&format!("{{allow: '*', when: caller.level > {level}}}"));
        assert_eq!(judge(&reloaded, &ann, &tool("u__x"), "{}").0, expected);
    }
}

#[test]
fn an_upstream_is_ruled_out_unlisted_only_if_none_of_its_tools_could_be_allowed() {
    let variable = Data::new(Object::new().with("upstream", "u"));
    let range =
        SubjectRange { kind: ListKind::Tools, upstream: "u", name_prefix: "u__", variable: &variable };
    let cases = [
        ("", false),
        ("{allow: 'v__*'}", false),
        ("{allow: {upstreams: v}}", false),
        ("{allow: {prompts: '*'}}", false),
        ("{allow: '*', when: caller.level > 5}", false),
        ("{allow: '*', when: \"tool.upstream == 'v'\"}", false),
        ("{allow: '*'}, {deny: 'u__*'}", false),
        ("{allow: '*'}, {deny: {upstreams: u}}", false),
        ("{allow: '*_read'}", true),
        ("{allow: u__x}", true),
        ("{allow: '*', when: tool.read_only}", true),
        ("{allow: '*'}, {deny: 'u__a*'}", true),
        ("{allow: '*'}, {deny: ['u__*', '!u__read']}", true),
        ("{allow: '*'}, {deny: 'u__*', when: tool.read_only}", true),
        ("{allow: '*'}, {deny: 'u__*', when_args: has(args.n)}", true),
    ];
    for (rules, expected) in cases {
        assert_eq!(policy(rules).may_show_some_of(&range, &caller(r#"{"level":2}"#)), expected, "{rules}");
    }
}

#[test]
fn a_rate_limits_bucket_is_by_caller_unless_per_says_otherwise_and_a_failure_lifts_no_limit() {
    let bucket = |settings: &str, claims| {
        let limits =
            RateLimit::all(&config(&format!("rate_limits: [{{limit: 1, {settings}}}]")).rate_limits, &[]);
        limits[0].bucket_for(&caller(claims), &tool("u__x"))
    };
    let (ann, bob) = (r#"{"sub":"ann","team":"eng"}"#, r#"{"sub":"bob","team":"eng"}"#);
    assert_ne!(bucket("", ann), bucket("", bob));
    assert_eq!(bucket("per: caller.team", ann), bucket("per: caller.team", bob));
    assert_eq!(bucket("per: caller.missing", ann), Some("".into()));
    assert_eq!(bucket("when: \"caller.team == 'ops'\"", ann), None);
    assert!(bucket("when: caller.missing == 1", ann).is_some());
}

#[tokio::test]
async fn an_unchanged_rate_limit_keeps_its_count_through_a_reload() {
    let cluster = Cluster::new(Arc::new(Sealer::new(&[Secret::new("secret")]).unwrap()), None).unwrap();
    let settings =
        |limit| config(&format!("rate_limits: [{{limit: {limit}, window: 1h}}]")).rate_limits.clone();
    let bucket = "ann".into();
    let first = RateLimit::all(&settings(1), &[]);
    assert_eq!(first[0].take(&bucket, &cluster).await, Ok(()));
    let wait = RateLimit::all(&settings(1), &first)[0].take(&bucket, &cluster).await.unwrap_err();
    assert!((3000..=3600).contains(&wait.as_secs()), "{wait:?}");
    assert_eq!(RateLimit::all(&settings(2), &first)[0].take(&bucket, &cluster).await, Ok(()));
}
