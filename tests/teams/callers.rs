//! `--token` and `--header`, with which a command tries an upstream whose tools are each user's own.

use super::kit::*;

const KEY: &str = "the-key-of-ann";
const USERS_TOKEN: &str = "what-the-upstream-knows-ann-by";
const HEADER: &str = "X-Wiki-Token: what-the-upstream-knows-ann-by";

/// An upstream that lists and runs `mine` only for the user's own token, which only `ann` may use.
fn per_user(auth: &str, settings: &str) -> (Setup, Mcp) {
    let server = Mcp::new(MODERN);
    server.tool("mine", |call| call.text("ann's page")).intercept(|request, out| {
        let is_refused = request.header("x-token") != USERS_TOKEN;
        if is_refused {
            out.status(401);
        }
        is_refused
    });
    let wiki = upstream("wiki", &server.url, "forward_headers: {X-Wiki-Token: X-Token}, expose: [mine]");
    let policy = "policy: [{allow: '*', when: \"caller.sub == 'ann'\"}]\n";
    (Setup::new(format!("{auth}{policy}{settings}{wiki}")), server)
}

fn with_key() -> String {
    format!("{AUTH}  api_keys: [{{key: {KEY}, sub: ann}}]\n")
}

fn run_as(setup: &Setup, command: &[&str], token: &str) -> Output {
    setup.run(&[command, &["--token", token, "--header", HEADER]].concat())
}

#[track_caller]
fn assert_every_command_works(setup: &Setup, token: &str) {
    for (command, expected) in [
        (&["pin"][..], "wiki: mine"),
        (&["check", "--connect"], "1 tool"),
        (&["tools"], "wiki__mine"),
        (&["explain", "wiki__mine"], "wiki__mine: allow"),
        (&["call", "wiki__mine"], "ann's page"),
    ] {
        let output = run_as(setup, command, token).exits(0);
        assert_has(&output, expected);
        assert!(!output.contains(token) && !output.contains(USERS_TOKEN), "{output}");
    }
}

#[test]
fn every_command_acts_as_the_caller_of_a_token_or_key() {
    for token in [token("ann"), KEY.into()] {
        let (setup, server) = per_user(&with_key(), "pins: trunkline.lock\n");
        assert_every_command_works(&setup, &token);
        assert_has(setup.read("trunkline.lock"), "mine");
        assert_eq!(server.calls().len(), 1);
        assert_lacks(format!("{:?}", server.requests()), &token);
    }
}

#[test]
fn an_issued_key_works_until_it_is_revoked() {
    let (setup, _server) = per_user("auth: {issued_keys: {}}\n", "pins: trunkline.lock\n");
    let key = setup.run(&["key", "new", "--sub", "ann"]).ok().trim().to_owned();
    assert_every_command_works(&setup, &key);
    setup.run(&["key", "revoke", &key]).ok();
    assert_has(run_as(&setup, &["tools"], &key).exits(1), "the token or key is refused");
}

#[test]
fn a_bad_token_or_header_is_refused_and_not_shown() {
    let (setup, server) = per_user(&with_key(), "pins: trunkline.lock\n");
    let expired = token_with(json!({"sub": "ann", "exp": now() - 3600}));
    for command in [&["pin"][..], &["check", "--connect"], &["tools"], &["explain", "x"], &["call", "x"]] {
        let output = run_as(&setup, command, &expired).exits(1);
        assert_has(&output, "the token or key is refused");
        assert_lacks(&output, &expired);
    }
    let output = setup.run(&["tools", "--header", USERS_TOKEN]).exits(2);
    assert_has(&output, "write --header 'Name: value'");
    assert_lacks(&output, USERS_TOKEN);
    assert!(server.requests().is_empty());
}

#[test]
fn policy_judges_the_tokens_caller_and_the_upstream_needs_the_header() {
    let (setup, server) = per_user(&with_key(), "");
    assert_lacks(run_as(&setup, &["tools"], &token("bob")).ok(), "wiki__mine");
    run_as(&setup, &["call", "wiki__mine"], &token("bob")).exits(1);
    setup.run(&["call", "wiki__mine", "--token", KEY]).exits(1);
    assert!(server.calls().iter().all(|call| call.header("x-token").is_empty()));
    let wrong = setup.run(&["check", "--connect", "--token", KEY, "-H", "X-Wiki-Token: wrong"]);
    assert_has(wrong.exits(1), "FAILED  wiki");

    let by_header = setup.run(&["call", "wiki__mine", "-H", &format!("X-API-Key: {KEY}"), "-H", HEADER]);
    assert_has(by_header.ok(), "ann's page");
    let by_claims = setup.run(&["call", "wiki__mine", "--claims", r#"{"sub":"ann"}"#, "-H", HEADER]);
    assert_has(by_claims.ok(), "ann's page");
}

#[test]
fn the_configs_tests_send_the_headers_of_check() {
    let tests = "tests: [{claims: {sub: ann}, tool: wiki__mine, expect: allow}]\n";
    let (setup, _server) = per_user(&with_key(), tests);
    assert_has(run_as(&setup, &["check", "--connect"], KEY).exits(0), "wiki__mine: allow");
}

#[test]
fn with_url_they_go_to_the_running_gateway() {
    let (setup, _server) = per_user(&with_key(), "");
    let gateway = setup.serve();
    let elsewhere = Setup::empty().env("TRUNKLINE_TOKEN", &token("bob"));
    assert_has(run_as(&elsewhere, &["tools", "--url", &gateway.url], KEY).ok(), "wiki__mine");
    let call = ["call", "wiki__mine", "--url", &gateway.url];
    assert_has(run_as(&elsewhere, &call, &token("ann")).ok(), "ann's page");
    for sign_in in [format!("Authorization: Bearer {KEY}"), format!("X-API-Key: {KEY}")] {
        assert_has(elsewhere.run(&[&call[..], &["-H", &sign_in, "-H", HEADER]].concat()).ok(), "ann's page");
    }
    assert_has(run_as(&elsewhere, &call, "not-a-key-here").exits(1), "401");
}
