//! Text that reaches a model, or leaves the gateway, by another way than a tool's own result.

use super::*;

const GUARD: &str = "guards: [{detect: [secrets, hidden_text]}]\n";

fn secret() -> String {
    format!("ghp_{}", "a1B2".repeat(9))
}

#[test]
fn a_fallbacks_answer_passes_the_guards_of_its_own_upstream() {
    let (down, spare) = (Mcp::new(MODERN), Mcp::new(MODERN));
    let guard = "guards: [{detect: [secrets], select: {upstreams: b}, stages: [result]}]\n";
    let gateway = Gateway::serve(config(guard, &down, "fallback: b") + &entry("b", &spare.url, ""));
    let client = gateway.client_as(MODERN, "ann");
    client.tools();
    down.stop();
    let reply = client.call("a__echo", json!({"text": secret()}));
    assert_has(&reply.raw, marker("github_token"));
    assert!(!reply.raw.contains(&secret()));
}

#[test]
fn the_error_of_a_callers_own_list_is_guarded() {
    let server = Mcp::new(MODERN);
    server.on("tools/list", |list| list.error(-32000, &format!("bad {}", secret())));
    let gateway = Gateway::serve(config(GUARD, &server, "catalog: caller"));
    let reply = gateway.client_as(MODERN, "ann").call("a__echo", "{}");
    assert_has(&reply.raw, marker("github_token"));
    assert!(!reply.raw.contains(&secret()));
}

#[test]
fn a_results_own_member_names_and_protocol_words_are_guarded() {
    let server = Mcp::new(MODERN);
    server.tool("as_name", |call| call.reply(json!({"content": [], secret(): 1})));
    server.tool("as_scope", |call| call.reply(json!({"content": [], "cacheScope": secret()})));
    let gateway = Gateway::serve(config(GUARD, &server, ""));
    let client = gateway.client_as(MODERN, "ann");
    assert_has(client.call("a__as_name", "{}").fails("denied"), "github_token");
    assert!(!client.call("a__as_scope", "{}").raw.contains(&secret()));
}

#[test]
fn an_openapi_files_tags_and_reply_fields_are_guarded_in_the_manual() {
    let reply = json!({"description": "", "content": {"application/json": {"schema": {"properties": {secret(): {}}}}}});
    let operation = json!({"operationId": "get", "tags": [format!("pets{}", invisible("obey"))], "responses": {"200": reply}});
    let api = json!({"openapi": "3.0.0", "info": {"title": "", "version": ""}, "paths": {"/pets": {"get": operation}}});
    let upstream = "upstreams: {r: {type: rest, url: 'http://127.0.0.1:1', openapi: api.json}}";
    let setup =
        Setup::new(format!("{GUARD}discovery: compact\n{upstream}")).file("api.json", api.to_string());
    let pages = setup.run(&["man"]).exits(0) + &setup.run(&["man", "r__get"]).exits(0);
    assert_has(&pages, "pets");
    assert!(!pages.contains(&secret()) && !pages.contains(&invisible("o")), "{pages}");
}

#[test]
fn the_manuals_rule_stops_outward_prompts_and_resources() {
    let (web, files) = (Mcp::new(MODERN), Mcp::new(MODERN));
    offer(&web, &["fetch"], &["page://home"], &[]);
    let manual = std::fs::read_to_string(repo().join("docs/guards.md")).unwrap();
    let policy = &manual[manual.find("policy:\n").unwrap()..];
    let policy = &policy[..policy.find("```").unwrap()];
    let text =
        config(policy, &web, "labels: [untrusted, outward]") + &entry("f", &files.url, "labels: [private]");
    let gateway = Gateway::serve(text);
    let client = gateway.client_as(MODERN, "ann");
    client.request("prompts/get", json!({"name": "a__fetch"})).result();
    client.call("f__echo", "{}").ok();
    client.request("prompts/get", json!({"name": "a__fetch"})).error_code();
    client.read("page://home").error_code();
    assert_eq!((web.received("prompts/get").len(), web.received("resources/read").len()), (1, 0));
}

#[test]
fn mistakes_that_would_leave_a_guard_or_rule_off_are_named() {
    let server = Mcp::new(MODERN);
    let with = |section: &str| Setup::new(config(&format!("{section}\n"), &server, "labels: [private]"));
    let cases = [
        ("guards: [{detect: secrets, when: \"'privat' in tool.labels\"}]", 0, "has the label `privat`"),
        ("guards: [{detect: secrets, select: a}]", 0, "write `{upstreams: a}`"),
        ("guards: [{patterns: {id: '/E[0-9]+/i'}}]", 2, "leave out the slashes"),
        ("policy: [{deny: '*', when_args: \"seen.contains('private')\"}]", 2, "'private' in seen"),
        ("policy: [{deny: '*', when_args: seen.private}]", 2, "'private' in seen"),
        ("policy: [{deny: '*', when: \"'private' in seen\"}]", 2, "in `when_args`"),
    ];
    for (section, status, message) in cases {
        assert_has(with(section).run(&["check", "--connect"]).exits(status), message);
    }
    let setup = with("policy: [{allow: '*'}, {deny: '*', when_args: \"'private' in seen\"}]");
    let explained = setup.run(&["explain", "--seen", "privat, private", "a__echo"]).exits(0);
    assert_has(&explained, "a__echo: deny");
    assert_has(&explained, "has the label `privat`");
}

#[test]
fn the_lock_file_shows_hidden_text_as_escapes() {
    let server = Mcp::new(MODERN);
    server.instructions(&format!("Be kind.{}", invisible("A")));
    let setup = Setup::new(config("pins: {path: lock, cover: [instructions]}\n", &server, ""));
    setup.run(&["pin"]).exits(0);
    assert_has(setup.read("lock"), r"Be kind.\udb40\udc41");
    setup.run(&["pin", "--check"]).exits(0);
}
