//! What a finding leads to, and which calls a guard sees.

use super::samples::*;
use super::*;

/// `read` and `write` echo, and `leak` gives a GitHub token.
fn server() -> Mcp {
    let server = server_with(&["write"]);
    server.read_only("read", |call| call.echo()).read_only("leak", |call| call.text(secret("github_token")));
    server
}

#[test]
fn a_read_is_rewritten_and_a_write_or_a_marker_is_refused_at_every_door() {
    let (server, key) = (server(), secret("github_token"));
    let own = format!("inject: {{key: {key}}}, defaults: {{other: {}}}", secret("npm_token"));
    server.tool("signed", |call| call.text("sent"));
    let settings = format!("{}, tools: {{signed: {{{own}}}}}", own_secret());
    let gateway = Gateway::serve(config("guards: [{detect: [secrets]}]\nscripts: true", &server, &settings));
    let (alice, secrets) = (token("alice"), json!({"text": all_secrets()}));

    for door in DOORS {
        door.call(&gateway, &alice, "a__read", &secrets).is("ok");
        assert_eq!(last_arguments(&server)["text"], all_redacted(), "at {door:?}");
    }
    let count = server.calls().len();
    for reply in everywhere(&gateway, &alice, "a__write", &secrets, "denied") {
        assert_no_secret("a refusal", &reply);
        assert_has(&reply, "github_token");
        assert_has(&reply, "Nothing was run");
    }
    for text in ["KEY=[redacted:github_token]", r"\u005bredacted:card]"] {
        everywhere(&gateway, &alice, "a__write", format!(r#"{{"text":"{text}"}}"#), "denied");
    }
    let client = gateway.client_as(MODERN, "alice");
    let code = "await tools.a__write({text: await tools.a__leak({})})";
    assert_has(client.call("run_script", json!({"code": code})).raw, "marker");
    assert_eq!(server.calls().len(), count + 1);

    client.call("a__read", json!({"text": marker("card")})).ok();
    client.call("a__signed", "{}").ok();
    assert_eq!(last_arguments(&server), json!({"key": key, "other": secret("npm_token")}));
}

#[test]
fn action_select_when_and_stages_decide_and_a_reload_changes_them() {
    let (server, key) = (server(), secret("github_token"));
    server.define(
        json!({"name": "described", "description": key, "inputSchema": {"type": "object"}}),
        |call| call.echo(),
    );
    server.tool("noisy", move |call| {
        let token = call.params["_meta"]["progressToken"].clone();
        call.notify("notifications/progress", json!({"progressToken": token, "progress": 1, "message": key}));
        call.text("done");
    });
    server.tool("ask", move |call| {
        call.ask(&elicitation(key));
    });
    offer(&server, &[], &[], &["x://{name}"]);
    let with =
        |guards: &str| config(&format!("guards: [{guards}]"), &server, "tools: {leak: {cache: {ttl: 1h}}}");
    let gateway = Gateway::serve(with(""));
    let (client, arguments) = (gateway.client_as(MODERN, "alice").askable(), json!({"text": key}));
    let (marked, redacted) = (json!({"text": marker("card")}), marker("github_token"));
    assert_eq!(client.call("a__leak", "{}").text(), key);
    client.call("a__write", &marked).ok();

    reload(&gateway, with("{detect: [secrets], action: deny}"));
    for reply in everywhere(&gateway, &token("alice"), "a__leak", "{}", "denied") {
        assert_has(
            &reply,
            "The call ran, but its result is withheld. A guard found this in it: github_token.",
        );
        assert_lacks(&reply, key);
    }
    client.call("a__read", &arguments).fails("denied");
    assert!(!client.tool_names().contains(&"a__described".into()));
    let reply = client.request("tools/call", json!({"name": "a__noisy", "_meta": {"progressToken": 1}}));
    assert_eq!((reply.text(), reply.earlier.len()), ("done", 0));
    assert_lacks(client.call("a__ask", "{}").fails("denied"), key);

    reload(&gateway, with("{detect: [secrets], action: log}"));
    assert_eq!(client.call("a__write", &arguments).structured()["text"], key);
    assert_eq!(client.tool("a__described")["description"], key);
    client.call("a__write", &marked).ok();
    for stage in ["call", "result"] {
        assert!(gateway.metric(FINDINGS, &[("action", "log"), ("stage", stage)]) > 0.0, "{stage}");
    }

    reload(&gateway, with("{detect: [secrets], stages: [result]}"));
    assert_eq!(client.call("a__write", &arguments).structured()["text"], redacted);
    assert_eq!(last_arguments(&server), arguments);
    assert_eq!(client.tool("a__described")["description"], key);
    assert_has(client.call("a__write", &marked).fails("denied"), "marker");

    reload(&gateway, with("{detect: [secrets], stages: [call]}"));
    assert_eq!(client.call("a__leak", "{}").text(), key);
    assert_has(client.read(&format!("x://{key}")).raw, "A guard found this in the URI");
    assert!(server.received("resources/read").is_empty());

    reload(&gateway, with("{detect: [secrets], select: [a__leak], when: \"caller.sub != 'root'\"}"));
    assert_eq!(client.call("a__leak", "{}").text(), redacted);
    assert_eq!(gateway.client_as(MODERN, "root").call("a__leak", "{}").text(), key);
    assert_eq!(client.call("a__read", &arguments).structured()["text"], key);
    client.call("a__write", &marked).ok();

    // A condition that fails lifts no guard.
    reload(&gateway, with("{detect: [secrets], when: \"caller.missing == 1\"}"));
    assert_eq!(client.call("a__leak", "{}").text(), redacted);
    assert_eq!(client.tool("a__described")["description"], redacted);
}

#[test]
fn a_mistake_in_a_guard_or_a_label_is_a_config_error_that_says_what_to_do() {
    let mistakes = [
        ("guards: [{action: deny}]", "say what to look for"),
        ("guards: [{detect: [secret]}]", "secrets"),
        ("guards: [{detect: [secrets], action: block}]", "redact"),
        ("guards: [{detect: [secrets], stages: []}]", "name at least one"),
        ("guards: [{detect: [secrets], when: 'args.a == 1'}]", "args"),
        ("guards: [{patterns: {id: '('}}]", "not a valid regular expression"),
        ("guards: [{patterns: {id: 'a*'}}]", "matches empty text"),
        (r#"guards: [{patterns: {id: "\bE1"}}]"#, "single quotes"),
        ("guards: [{patterns: {'an id': a}}]", "a pattern's name"),
        ("upstreams: {a: {url: 'http://127.0.0.1:1', labels: ['a b']}}", "a label has"),
        ("policy: [{deny: '*', when: \"'private' in seen\"}]", "seen"),
        ("guards: [{detect: [secrets], when: \"'private' in seen\"}]", "seen"),
        ("labels: {per: tool.name}", "tool"),
        ("pins: {path: a.lock, cover: [resources]}", "prompts"),
    ];
    for (mistake, advice) in mistakes {
        let shown = Setup::new(mistake).run(&["check"]).exits(2);
        assert_has(&shown, advice);
        assert_has(&shown, "trunkline.yaml:1");
    }
}
