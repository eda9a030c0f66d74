//! While a plain include is broken, the main file can still take access away, and can give none.

use std::process::Command;

use super::kit::*;

const INCLUDE: &str = "include: conf.d/*.yaml\n";
const INCLUDED: &str = "conf.d/a.yaml";
const ANN: &str = "the-key-of-ann";
const BOB: &str = "the-key-of-bob";

/// A gateway whose include has broken since it started. It serves `a__echo` and `a__drop`.
struct Stuck {
    gateway: Gateway,
    server: Mcp,
}

impl Stuck {
    fn new(main: &str) -> Stuck {
        let server = Mcp::new(MODERN);
        server.tool("drop", |call| call.echo());
        let gateway =
            Setup::new(format!("{INCLUDE}{main}")).file(INCLUDED, upstream("a", &server.url, "")).serve();
        gateway.setup.write(INCLUDED, "upstreams: {a: [");
        gateway.signal(Signal::SIGHUP);
        wait_valid(&gateway, INCLUDED, false);
        Stuck { gateway, server }
    }

    fn write_main(&self, main: &str) {
        self.gateway.rewrite(format!("{INCLUDE}{main}"));
    }

    fn mend(&self) {
        self.gateway.setup.write(INCLUDED, upstream("a", &self.server.url, ""));
        wait_valid(&self.gateway, INCLUDED, true);
    }

    fn accepts(&self, token: &str) -> bool {
        accepts(&self.gateway, token)
    }

    #[track_caller]
    fn wait_refuses(&self, token: &str) {
        eventually("the token to be refused", || !self.accepts(token));
    }

    #[track_caller]
    fn wait_revocations_applied(&self, expected: bool) {
        // The status leaves the key out where it would be false.
        let expected = json!(expected.then_some(true));
        eventually("the status", || status(&self.gateway)["reload"]["revocations_applied"] == expected);
    }
}

#[test]
fn a_removed_key_stops_working_and_an_added_one_waits_for_the_include() {
    let stuck = Stuck::new(&api_keys(&[ANN, BOB]));
    let ann = stuck.gateway.prepare(LEGACY).token(ANN).connect();
    assert!(stuck.accepts(BOB));
    stuck.write_main(&api_keys(&[ANN, "the-key-of-eve"]));
    stuck.wait_refuses(BOB);
    assert!(!stuck.accepts("the-key-of-eve"));
    ann.call("a__echo", "{}").ok();
    stuck.wait_revocations_applied(true);
    let reload = status(&stuck.gateway)["reload"].take();
    assert_eq!(reload["ok"], false);
    assert_has(reload["error"].to_string(), INCLUDED);
    wait_valid(&stuck.gateway, CONFIG_FILE, true);

    stuck.mend();
    assert!(stuck.accepts("the-key-of-eve") && !stuck.accepts(BOB));
    stuck.wait_revocations_applied(false);
    ann.call("a__echo", "{}").ok();
}

#[test]
fn a_key_stays_revoked_while_the_main_file_is_broken_too_and_works_once_it_is_put_back() {
    let stuck = Stuck::new(&api_keys(&[ANN, BOB]));
    stuck.write_main(&api_keys(&[ANN]));
    stuck.wait_refuses(BOB);
    stuck.write_main("auth: [");
    wait_valid(&stuck.gateway, CONFIG_FILE, false);
    assert!(stuck.accepts(ANN) && !stuck.accepts(BOB));

    stuck.write_main(&api_keys(&[ANN, BOB]));
    eventually("the key to work again", || stuck.accepts(BOB));
    stuck.wait_revocations_applied(false);
}

#[test]
fn removing_the_last_key_lets_nobody_in() {
    for emptied in ["auth:\n  api_keys:\n", "auth: {api_keys: []}\n"] {
        let stuck = Stuck::new(&api_keys(&[ANN]));
        stuck.write_main(emptied);
        stuck.wait_refuses(ANN);
        assert_eq!(get(format!("{}/v1/tools", stuck.gateway.url)).fetch().status, 401);
    }
}

#[test]
fn a_removed_issuer_or_a_replaced_secret_stops_its_tokens() {
    let with_key = |auth: &str| format!("{auth}  api_keys: [{{key: {ANN}, sub: ann}}]\n");
    let stuck = Stuck::new(&with_key(AUTH));
    let alice = token("alice");
    for revoking in
        [api_keys(&[ANN]), with_key(&AUTH.replace(SECRET, "another-secret-that-is-long-enough-too"))]
    {
        stuck.write_main(&with_key(AUTH));
        eventually("the token to work", || stuck.accepts(&alice));
        stuck.write_main(&revoking);
        stuck.wait_refuses(&alice);
        assert!(stuck.accepts(ANN));
    }
}

#[test]
fn a_new_deny_rule_applies_and_neither_a_new_allow_rule_nor_a_removed_deny_rule_does() {
    let of_bob = "when: \"caller.sub == 'bob'\"";
    let stuck = Stuck::new(&format!("{AUTH}policy: [{{allow: a__echo}}, {{deny: '*', {of_bob}}}]"));
    let (ann, bob) = (stuck.gateway.client_as(MODERN, "ann"), stuck.gateway.client_as(MODERN, "bob"));
    assert_eq!(ann.tool_names(), ["a__echo"]);
    stuck.write_main(&format!("{AUTH}policy: [{{allow: '*'}}, {{deny: a__echo}}]"));
    wait_tools(&ann, &[]);
    for (client, tool) in [(&ann, "a__echo"), (&ann, "a__drop"), (&bob, "a__drop")] {
        assert_eq!(client.call(tool, "{}").error_code(), -32602);
    }

    stuck.mend();
    assert_eq!([ann.tool_names(), bob.tool_names()], [["a__drop"], ["a__drop"]]);
}

#[test]
fn a_first_deny_rule_denies_only_what_it_names() {
    let stuck = Stuck::new("");
    let client = stuck.gateway.client(LEGACY);
    let changes = client.listen(&[]);
    stuck.write_main("policy: [{allow: '*'}, {deny: a__drop}]");
    changes.until("notifications/tools/list_changed");
    assert_eq!(client.tool_names(), ["a__echo"]);
    client.call("a__echo", "{}").ok();
    assert_eq!(client.call("a__drop", "{}").error_code(), -32602);

    // That policy was never in force as a whole, so leaving it out takes no restart.
    stuck.write_main("");
    stuck.mend();
    assert_eq!(sorted_tools(&client), ["a__drop", "a__echo"]);
}

#[test]
fn a_key_is_revoked_however_the_include_is_broken() {
    let keys = ["key-number-0", "key-number-1", "key-number-2", "key-number-3", ANN];
    let stuck = Stuck::new(&api_keys(&keys));
    let faults = [
        upstream("a", &stuck.server.url, "timeuot: 1s"),
        upstream("a", &stuck.server.url, "fallback: a"),
        upstream("a", &stuck.server.url, "type: rest, openapi: absent.json"),
        format!("hooks: [{{url: '{}', tls: {{ca_file: a.yaml}}}}]", stuck.server.url),
    ];
    for (index, fault) in faults.iter().enumerate() {
        stuck.gateway.setup.write(INCLUDED, fault);
        stuck.write_main(&api_keys(&keys[index + 1..]));
        stuck.gateway.signal(Signal::SIGHUP);
        stuck.wait_refuses(keys[index]);
        stuck.gateway.prepare(MODERN).token(ANN).call("a__echo", "{}").ok();
    }
}

/// A pipe stands for a team's large file: the load lasts until the test ends it.
#[test]
fn a_key_is_revoked_while_a_slow_load_is_under_way() {
    let server = Mcp::new(MODERN);
    let main = |keys: &[&str]| format!("{INCLUDE}{}", api_keys(keys));
    let setup = Setup::new(main(&[ANN, BOB, "the-key-of-eve"]));
    let gateway = setup.serve();
    Process::run(Command::new("mkfifo").arg(setup.path("slow"))).ok();
    setup.write(INCLUDED, upstream("a", &server.url, "headers: {X-Slow: '${file:../slow}'}"));
    gateway.rewrite(main(&[ANN, BOB]));
    gateway.signal(Signal::SIGHUP);
    eventually("the first key to be refused", || !accepts(&gateway, "the-key-of-eve"));
    let pipe = std::fs::File::options().write(true).open(setup.path("slow")).unwrap();
    gateway.rewrite(main(&[ANN]));
    eventually("the second key to be refused", || !accepts(&gateway, BOB));
    assert!(status(&gateway)["reload"].is_null());

    setup.write("slow", "");
    drop(pipe);
    let ann = gateway.prepare(MODERN).token(ANN);
    wait_tools(&ann, &["a__echo"]);
    assert!(!accepts(&gateway, BOB));
}
