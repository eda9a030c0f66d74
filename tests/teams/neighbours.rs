//! What a team's file or server could do to the gateway as a whole, and must not.

use super::kit::*;
use crate::access::kit::offer;

#[test]
fn a_file_that_would_exhaust_the_stack_the_memory_or_the_masking_is_an_error() {
    let with_header =
        |value: &str| upstream("data", "http://data.test/mcp", &format!("headers: {{X-Token: '{value}'}}"));
    let nested = format!("{}x{}", "${TEAM_DATA__A:-".repeat(9000), "}".repeat(9000));
    let many_lines: String = (0..300).map(|line| format!("a-line-of-a-secret-{line}\n")).collect();
    let of_tool = "tools: {t: {defaults: {password: '${file:data/lines}'}}}";
    let cases = [
        (with_header(&nested), "nested more than 32 deep"),
        (upstream("data", "http://data.test/mcp", of_tool), "secrets may be at most 200 lines"),
        (
            format!("endpoints: {{data: {{instructions: '{}'}}}}", "${file:data/large}".repeat(100)),
            "64 MiB of files in all",
        ),
    ];
    for (text, message) in cases {
        let setup = company("", &[("data", text)]).file("teams/data/lines", &many_lines);
        setup.write("teams/data/large", "a".repeat(2 << 20));
        assert_has(errors_of(&setup, &[]).join("\n"), message);
    }
}

#[test]
fn a_team_cannot_blank_ordinary_text_in_the_audit_log() {
    let server = Mcp::new(MODERN);
    let headers = "headers: {X-Token: production-db, X-Api-Key: '${TEAM_DATA__KEY}'}";
    let main = format!("audit: {{path: audit.log, arguments: true}}\n{}", own_upstream("main", &server, ""));
    let setup = company(&main, &[("data", own_upstream("data", &server, headers))])
        .env("TEAM_DATA__KEY", "k3y-of-data");
    let gateway = setup.serve();
    gateway.client(MODERN).call("main__echo", json!({"a": "production-db", "b": "k3y-of-data"})).ok();
    eventually("the audit line", || gateway.setup.read("audit.log").contains("main__echo"));
    assert_has(gateway.setup.read("audit.log"), r#"{"a":"production-db","b":"***"}"#);
}

#[test]
fn a_team_cannot_take_a_uri_from_the_main_files_upstream_by_listing_it() {
    let (docs, team) = (Mcp::new(MODERN), Mcp::new(MODERN));
    let qualified = "trunkline://docs/other%3A%2F%2Fpage";
    offer(&docs, &[], &[], &["docs://{id}"]);
    offer(&team, &[], &["docs://handbook", qualified, "data://own"], &[]);
    let gateway =
        company(&own_upstream("docs", &docs, ""), &[("data", own_upstream("data", &team, ""))]).serve();
    let client = gateway.client(MODERN);
    for uri in ["docs://handbook", qualified, "data://own"] {
        client.read(uri).result();
    }
    assert_eq!([&docs, &team].map(|server| server.received("resources/read").len()), [2, 1]);
}

#[test]
fn a_file_that_is_broken_at_the_start_keeps_its_name_from_others() {
    let server = Mcp::new(MODERN);
    let teams = [("billing", "[".into()), ("zed", upstream("billing", &address(&server, "zed"), ""))];
    let gateway = company("", &teams).serve();
    wait_refused(&gateway, "zed", "the name `billing` is taken by billing.yaml");
    gateway.setup.write("teams/billing.yaml", own_upstream("billing", &server, ""));
    wait_valid(&gateway, "teams/billing.yaml", true);
}

#[test]
fn sign_in_parameters_cannot_name_another_resource() {
    for name in ["resource", "audience"] {
        let credentials = format!("credentials: {{authorization_code: {{params: {{{name}: other}}}}}}");
        let setup = company("", &[("data", upstream("data", "https://data.test/mcp", &credentials))]);
        assert_has(errors_of(&setup, &[]).join("\n"), "ask for tokens to another resource");
    }
}

#[test]
fn an_empty_file_and_a_rule_that_can_match_nothing_fail_a_strict_check() {
    let with_rule = |rule: &str| format!("{}policy: [{rule}]", upstream("data", "http://data.test/mcp", ""));
    let check = |text: String| company("", &[("data", text)]).run(&["check", "--strict", "--no-secrets"]);
    assert_has(check(String::new()).exits(1), "the file is empty");
    assert_has(check(with_rule("{deny: query}")).exits(1), "`query` can match no tool of this file");
    check(with_rule("{deny: [data__query, '*_all', 'da*', '!data__x']}")).exits(0);
}

#[test]
fn an_issued_key_is_revoked_by_command_while_the_config_is_broken() {
    let main = "include: plain.yaml\nstate_dir: state\nauth: {issued_keys: {}}\n";
    let gateway = Setup::new(main).file("plain.yaml", "upstreams: {}").serve();
    let key = gateway.setup.run(&["key", "new", "--sub", "ci"]).stdout.trim().to_owned();
    assert!(accepts(&gateway, &key));
    gateway.setup.write("plain.yaml", "upstreams: [");
    gateway.setup.write("other.yaml", main.replace("state_dir", "state_dri"));
    assert_has(gateway.setup.run(&["key", "revoke", &key, "-c", "other.yaml"]).exits(2), "Nothing was done");
    assert_has(gateway.setup.run(&["key", "revoke", &key]).exits(0), "Revoked the key");
    eventually("the key to be refused", || !accepts(&gateway, &key));
}
