//! Scripts that a config declares as tools.

use super::*;

/// The server is the upstream `a`, whose `write` is for the REST door alone. `scripts` are the tools of `desk`.
fn with_scripts(sections: &str, server: &Mcp, scripts: &Value) -> String {
    let desk = json!({"type": "script", "tools": scripts});
    format!("{}  desk: {desk}\n", config(sections, server, "tools: {write: {doors: [rest]}}"))
}

#[test]
fn it_is_an_ordinary_tool_at_every_door() {
    let server = tools();
    let order = json!({
        "description": "Orders goods.",
        "params": {"count": {"type": "integer", "required": true}},
        "inject": {"by": "{{ caller.sub }}"},
        "uses": "a__write",
        "script": "return await tools.a__write({line: `${input.count} for ${input.by} at $${3}`})",
    });
    let policy = "policy: [{allow: '*'}, {deny: desk__order, when_args: args.count > 9}]";
    let gateway = Gateway::serve(with_scripts(policy, &server, &json!({"order": order})));
    let alice = token("alice");
    for reply in everywhere(&gateway, &alice, "desk__order", r#"{"count": 2}"#, "ok") {
        assert_has(reply, "2 for alice at $3");
    }
    everywhere(&gateway, &alice, "desk__order", "{}", "invalid_arguments");
    everywhere(&gateway, &alice, "desk__order", r#"{"count": 10}"#, "denied");
    assert_eq!(server.calls().len(), DOORS.len());

    let client = gateway.client_as(MODERN, "alice");
    assert!(!client.tool_names().contains(&"run_script".into()));
    assert_has(client.call("man", json!({"tool": "desk__order"})).text(), "count (integer, required)");
    assert_has(gateway.setup.run(&["check", "--connect"]).ok(), "desk");
}

#[test]
fn it_calls_only_what_it_uses_and_only_what_its_caller_may() {
    let server = tools();
    let any = json!({"uses": ["a__write", "a__secret"], "params": {"name": {"type": "string"}}, "script": "await call(input.name)"});
    let policy = "policy: [{allow: '*'}, {deny: a__secret, when: caller.sub == 'bob'}]";
    let text = with_scripts(policy, &server, &json!({"any": any}))
        .replace("discovery: search", "discovery: search, include: 'desk__*'");
    let gateway = Gateway::serve(text);
    for (sub, name, code) in [
        ("alice", "a__secret", "ok"),
        ("bob", "a__write", "ok"),
        ("bob", "a__secret", "tool_error"),
        ("alice", "a__read", "tool_error"),
    ] {
        for door in [Door::Modern, Door::CallTool] {
            let answer = door.call(&gateway, &token(sub), "desk__any", json!({"name": name}));
            assert_eq!(answer.is(code).contains("Unknown tool"), code != "ok");
        }
    }
    assert_eq!(called(&server), ["secret", "secret", "write", "write"]);
}

#[test]
fn it_is_read_only_if_all_that_it_uses_is() {
    let server = tools();
    let using = |names: &[&str]| json!({"uses": names, "script": "return 1"});
    let scripts = json!({
        "reads": using(&["a__read"]),
        "writes": using(&["a__read", "a__write"]),
        "through_reads": using(&["desk__reads", "desk__through_reads"]),
        "through_writes": using(&["desk__writes"]),
        "unknown": using(&["a__later"]),
    });
    let gateway = Gateway::serve(with_scripts("", &server, &scripts));
    let client = gateway.client_as(MODERN, "alice");
    let is_read_only =
        |name: &str| client.tool(&format!("desk__{name}"))["annotations"]["readOnlyHint"] == true;
    assert_eq!(
        ["reads", "writes", "through_reads", "through_writes", "unknown"].map(is_read_only),
        [true, false, true, false, false]
    );
    gateway.wait_line(&["uses `a__later`, which no upstream lists"]);
    let checked = gateway.setup.run(&["check", "--connect", "--json"]).ok().to_owned();
    assert_has(&checked, "uses `a__later`");
    assert_has(&checked, "scripts, 5 tools");

    server.read_only("later", |call| call.echo()).push("notifications/tools/list_changed", json!({}));
    eventually("the script to follow its tool", || is_read_only("unknown"));
}

#[test]
fn a_models_script_learns_which_calls_of_a_declared_one_ran() {
    let server = tools();
    let halfway = json!({"uses": ["a__write", "a__fail"], "script": "await tools.a__write({n: 'x'.repeat(300)}); await tools.a__write({n: 2}); await tools.a__fail()"});
    let endless = json!({"uses": "desk__endless", "script": "await tools.desk__endless()"});
    let gateway = Gateway::serve(with_scripts(
        "discovery: compact\nscripts: {max_running: 6}",
        &server,
        &json!({"halfway": halfway, "endless": endless}),
    ));
    for call in ["tools.desk__halfway()", "tools.call_tool({name: 'desk__halfway'})"] {
        let text = failure(&run(&gateway, &format!("await {call}.catch(() => {{}}); null.x")));
        assert_has(&text, "1. desk__halfway {}: failed");
        assert_has(&text, "2. a__write: ok 3. a__fail: failed");
    }
    assert_has(
        failure(&gateway.client_as(MODERN, "alice").call("desk__endless", "{}")),
        "scripts.max_running",
    );
}

#[test]
fn ask_gives_what_the_user_entered_and_throws_if_they_decline() {
    let greet = json!({"script": "const {name} = await ask('Who?', {properties: {name: {type: 'string'}}}); return `Hello, ${name}`"});
    let gateway = Gateway::serve(with_scripts("", &tools(), &json!({"greet": greet})));
    for era in ERAS {
        let client = gateway.prepare(era).token(&token("alice")).askable().connect();
        let answering =
            |answer: Value| client.converse("tools/call", json!({"name": "desk__greet"}), |_| answer.clone());
        assert_eq!(returned(&answering(accept("Zoë"))), r#""Hello, Zoë""#);
        assert_has(failure(&answering(json!({"action": "decline"}))), "(ask, denied)");
    }
    assert_has(Door::Rest.call(&gateway, &token("alice"), "desk__greet", "{}").text, "can't be asked");
}

#[test]
fn a_file_is_read_as_people_save_it_and_again_when_it_changes() {
    let text = with_scripts(
        "scripts: {enabled: false, max_output: 1KiB}",
        &tools(),
        &json!({"say": {"file": "say.js", "timeout": "1s"}}),
    );
    let gateway = Setup::new(text).file("say.js", "\u{feff}const n = 1;\r\nreturn `n is ${n}`;\r\n").serve();
    let say = || gateway.client_as(MODERN, "alice").call("desk__say", "{}");
    assert_eq!(returned(&say()), r#""n is 1""#);
    for (code, limit) in [("return 'x'.repeat(2000)", "scripts.max_output"), ("await sleep(9999)", "(1s)")] {
        gateway.setup.write("say.js", code);
        eventually(limit, || say().raw.contains(limit));
    }
    assert!(!gateway.client_as(MODERN, "alice").tool_names().contains(&"run_script".into()));
}

#[test]
fn a_mistake_in_the_config_is_named() {
    let script = |tool: Value| json!({"desk": {"type": "script", "tools": {"t": tool}}});
    for (upstreams, part) in [
        (script(json!({})), "give it a `script`"),
        (script(json!({"script": "1;\nlet a: string"})), "tools.t.script: this is not valid JavaScript"),
        (script(json!({"script": "1", "file": "t.js"})), "keep either"),
        (script(json!({"script": "// Greets. return 1"})), "this has no code"),
        (script(json!({"script": "greet.js"})), "goes under `file`"),
        (script(json!({"file": "missing.js"})), "missing.js"),
        (script(json!({"script": "1", "uses": "a__*"})), "name each tool in full"),
        (script(json!({"script": "1", "cache": {"ttl": "1s"}})), "never replayed"),
        (json!({"desk": {"type": "script", "url": "http://a.test"}}), "not for an upstream of scripts"),
        (json!({"a": {"url": "http://a.test", "tools": {"t": {"script": "1"}}}}), "needs `type: script`"),
        (
            json!({"a": {"url": "http://a.test", "fallback": "desk"}, "desk": {"type": "script"}}),
            "can't be a fallback",
        ),
    ] {
        assert_has(Setup::new(json!({"upstreams": upstreams}).to_string()).run(&["check"]).exits(2), part);
    }
}

#[test]
fn its_list_of_calls_has_no_arguments_and_is_never_cut() {
    let server = tools();
    let many = json!({
        "uses": ["a__write"],
        "truncate": 100,
        "script": "for (let n = 0; n < 80; n++) await tools.a__write({key: 'hunter2'}); await tools.a__read()",
    });
    let gateway =
        Gateway::serve(with_scripts("large_results: {over: 1KiB}", &server, &json!({"many": many})));
    let text = failure(&gateway.client_as(MODERN, "alice").call("desk__many", "{}"));
    assert_has(&text, "80. a__write: ok");
    assert_has(&text, "not in this script's `uses`");
    assert!(!text.contains("hunter2"), "{text}");
}

#[test]
fn a_models_script_that_times_out_lists_the_calls_of_the_declared_one_in_flight() {
    let server = tools();
    let slow = json!({"uses": ["a__write", "a__hang"], "timeout": "1m", "script": "await tools.a__write(); await tools.a__hang()"});
    let gateway = Gateway::serve(with_scripts("scripts: {timeout: 2s}", &server, &json!({"slow": slow})));
    let reply = run(&gateway, "await tools.desk__slow()");
    assert_has(reply.fails("timeout"), "1. a__write: ok 2. a__hang: outcome_unknown");
}
