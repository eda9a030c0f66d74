//! A script's calls: each takes the steps of a direct one, and the reply says which ran.

use super::*;

/// Gives the code of the `ToolError` that a call throws, or `ok`.
const CODE_OF: &str =
    "const codeOf = (name, args) => call(name, args).then(() => 'ok', error => error.code);";

#[test]
fn a_script_runs_at_every_door_and_only_where_it_is_on() {
    let server = tools();
    let gateway = serve("true", "", &server);
    let code = json!({"code": "return (await tools.a__read({n: 20})).n + 22"});
    for reply in everywhere(&gateway, &token("alice"), "run_script", &code, "ok") {
        assert_has(reply, "42");
    }
    let output = gateway.setup.run(&["call", "run_script", "code=return (await tools.a__read({n: 7})).n"]);
    assert_eq!(output.ok().trim(), "7");

    let endpoints = "endpoints: {on: {scripts: true}, off: {}}\n";
    let gateway = Gateway::serve(format!("{endpoints}{}", upstream("a", &server.url, "")));
    for (path, is_on) in [("", false), ("/on", true), ("/off", false)] {
        let client = Client::new(format!("{}{path}", gateway.mcp), MODERN);
        assert_eq!(client.tool_names().contains(&"run_script".into()), is_on);
        assert_eq!(client.call("run_script", &code)["error"].is_null(), is_on);
    }
}

#[test]
fn while_they_are_off_an_upstream_may_have_the_two_names() {
    let server = server_with(&["run_script", "read_result"]);
    let gateway = Gateway::serve(format!("discovery: search\n{}", upstream("a", &server.url, "prefix: ''")));
    for name in ["run_script", "read_result"] {
        assert_eq!(gateway.client(MODERN).call(name, r#"{"n":1}"#).structured()["n"], 1);
    }
}

#[test]
fn each_call_meets_policy_limits_hooks_settings_and_the_cache_and_has_its_own_line() {
    let (server, hook) = (tools(), Backend::answering(200, r#"{"allow": false}"#));
    let sections = format!(
        "audit: {{path: audit.jsonl}}
policy: [{{allow: '*'}}, {{deny: a__write, when_args: args.n > 1}}]
rate_limits: [{{tools: a__echo, limit: 1, window: 1h}}]
hooks: [{{url: {}, tools: a__secret}}]",
        hook.url
    );
    let settings = r#"tools: {read: {cache: {ttl: 1h}, inject: {who: "{{ caller.sub }}"}}}"#;
    let gateway = Gateway::serve(config(&format!("scripts: true\n{sections}"), &server, settings));
    let code = format!(
        "{CODE_OF} await tools.a__read();
        return [(await tools.a__read({{who: 'root'}})).who, await codeOf('a__write', {{n: 2}}),
            await codeOf('a__secret'), await codeOf('a__echo'), await codeOf('a__echo')]"
    );
    assert_eq!(returned(&run(&gateway, &code)), r#"["alice","denied","denied","ok","rate_limited"]"#);
    assert_eq!(called(&server), ["read", "echo"]);

    let lines = wait_for("the lines", || {
        Some(gateway.setup.read("audit.jsonl").lines().map(parse).collect::<Vec<_>>())
            .filter(|lines| lines.len() == 7)
    });
    assert_eq!(lines[6]["tool"], "run_script");
    assert!(
        lines[..6].iter().all(|line| line["parent"] == lines[6]["id"] && line["caller"]["sub"] == "alice")
    );
}

#[test]
fn a_reload_or_the_end_of_a_token_stops_the_next_call() {
    let (server, (gate, opened)) = (tools(), Gate::pair());
    server.tool("slow", move |call| {
        call.wait(|| opened.is_open());
        call.echo();
    });
    let gateway = serve("true", "", &server);
    let code = json!({"code": format!("{CODE_OF} await tools.a__slow(); return [await codeOf('a__write'), await codeOf('a__read')]")});
    let brief = token_with(json!({"exp": now() + 3}));
    let [denied, expired] = [token("alice"), brief.clone()]
        .map(|token| gateway.prepare(MODERN).token(&token).begin_call("run_script", &code));
    eventually("both to wait", || server.calls().len() == 2);
    reload(&gateway, config("scripts: true\npolicy: [{allow: '*'}, {deny: a__write}]", &server, ""));
    let expiry = now() + 3;
    eventually("the token to expire", || now() > expiry);
    gate.open();
    assert_eq!(returned(&denied.finish()), r#"["not_found","ok"]"#);
    assert_eq!(returned(&expired.finish()), r#"["unauthenticated","unauthenticated"]"#);
    assert_eq!(called(&server), ["slow", "slow", "read"]);
}

#[test]
fn what_the_model_could_not_call_is_unknown_and_so_is_run_script() {
    let server = tools();
    let sections = "scripts: true\npolicy: [{allow: '*'}, {deny: a__secret}]
endpoints: {desk: {include: ['a__*', '!a__read'], discovery: search}}\n";
    let gateway = Gateway::serve(format!(
        "{sections}{}",
        upstream("a", &server.url, "tools: {write: {doors: [rest]}}")
    ));
    let lacking = Gateway::serve(format!(
        "{sections}{}",
        upstream("a", &server.url, "expose: ['*', '!secret', '!read', '!write']")
    ));
    let outcome = |gateway: &Gateway, name: &str, call: &str| {
        let client = Client::new(format!("{}/desk", gateway.mcp), MODERN);
        failure(&client.call("run_script", json!({"code": call, "input": {"name": name}})))
    };
    for call in [
        "await call(input.name, {code: ''})",
        "await tools.call_tool({name: input.name, arguments: {code: ''}})",
    ] {
        for name in ["a__secret", "a__read", "a__write", "run_script"] {
            assert_has(outcome(&gateway, name, call), "not_found");
            assert_eq!(outcome(&gateway, name, call), outcome(&lacking, name, call));
        }
    }
    assert!(server.calls().is_empty());
}

#[test]
fn a_failure_lists_each_call_and_whether_it_ran() {
    let server = tools();
    server.tool("cut", |call| call.cut());
    let gateway = serve("true", "", &server);
    let code = "for (const name of ['write', 'fail', 'cut', 'nothing']) await call('a__' + name, {name}).catch(() => {});
        console.log('before the end'); throw new Error('The end')";
    let text = failure(&run(&gateway, code));
    for line in [
        "Error on line 2: The end",
        r#"1. a__write {"name":"write"}: ok"#,
        r#"2. a__fail {"name":"fail"}: failed (Out of stock)"#,
        r#"3. a__cut {"name":"cut"}: outcome_unknown"#,
        r#"4. a__nothing {"name":"nothing"}: not_sent"#,
        "before the end",
    ] {
        assert_has(&text, line);
    }
    assert_eq!(called(&server), ["write", "fail", "cut"], "nothing is sent twice");
}

#[test]
fn when_a_script_throws_calls_in_flight_end_and_queued_ones_are_not_sent() {
    let (server, (gate, opened)) = (tools(), Gate::pair());
    server.tool("slow", move |call| {
        call.wait(|| opened.is_open());
        call.echo();
    });
    let gateway = serve("{max_parallel: 2}", "", &server);
    let code = "const all = [tools.a__slow(), tools.a__read(), tools.a__slow(), tools.a__write()]; await all[1]; await sleep(200); throw 1";
    let running = gateway.client_as(MODERN, "alice").begin_call("run_script", json!({"code": code}));
    eventually("the script to end", || server.calls().len() == 3 && engines(&gateway).is_empty());
    gate.open();
    assert_has(
        failure(&running.finish()),
        "1. a__slow {}: ok\n2. a__read {}: ok\n3. a__slow {}: ok\n4. a__write {}: not_sent",
    );
}

#[test]
fn cutting_output_drops_no_write() {
    let server = tools();
    let gateway = serve("{max_output: 1KiB}", "", &server);
    let calls = "for (let n = 0; n < 50; n++) { await tools.a__read({n}); await tools.a__write({n}); console.log('x'.repeat(999)) }";
    let text = failure(&run(&gateway, &format!("{calls} throw 'y'.repeat(99999)")));
    assert!((0..50).all(|n| text.contains(&format!("a__write {{\"n\":{n}}}: ok"))), "{text}");
    assert_has(&text, "The other 50 only read: ok");
    assert!(text.len() < 5000, "{}", text.len());

    let long = run(&gateway, &format!("{calls} return 'é'.repeat(9999)"));
    assert!(returned(&long).len() <= 1024);
    assert_has(notes(&long), "scripts.max_output");
    assert_has(notes(&long), "a__write (50)");
}

#[test]
fn a_failed_call_that_nobody_awaited_is_reported() {
    let reply = run(
        &serve("true", "", &tools()),
        "[1].forEach(async () => { await tools.a__fail() }); tools.a__write(); return 1",
    );
    assert_eq!(returned(&reply), "1");
    for part in
        ["Nothing awaited this failure: ToolError (a__fail", "1. a__fail {}: failed", "2. a__write {}: ok"]
    {
        assert_has(notes(&reply), part);
    }
}

#[test]
fn a_scripts_results_are_whole_and_count_against_max_buffered() {
    let server = tools();
    server.read_only("long", |call| {
        call.text("x".repeat(call.params["arguments"]["size"].as_u64().unwrap() as usize))
    });
    let sections = "scripts: true\nlarge_results: {over: 1KiB}\nlimits: {max_buffered: 8MiB}";
    let gateway = Gateway::serve(config(sections, &server, "tools: {long: {truncate: 2KiB}}"));
    assert_eq!(returned(&run(&gateway, "return (await tools.a__long({size: 500000})).length")), "500000");
    assert_has(failure(&run(&gateway, "await tools.a__long({size: 12000000})")), "limits.max_buffered");
}

#[test]
fn fifty_results_are_summed_in_one_short_reply() {
    let server = tools();
    server.read_only("page", |call| {
        call.text(json!({"amount": call.params["arguments"]["n"], "notes": "n".repeat(20_000)}))
    });
    let code = "const pages = await Promise.all(Array.from({length: 50}, (_, n) => tools.a__page({n})));
        return pages.reduce((sum, page) => sum + page.amount, 0)";
    let reply = run(&serve("true", "", &server), code);
    assert_eq!(returned(&reply), "1225");
    assert!(reply.raw.len() < 1000, "{}", reply.raw);
}

#[test]
fn its_audit_line_shows_nothing_that_is_masked() {
    let server = tools();
    let gateway = serve("true", "audit: {path: /dev/stderr, arguments: true, mask: [card]}", &server);
    let arguments = json!({"code": "console.log(input); await tools.a__write(input); await tools.a__fail(input)", "input": {"card": "4111-2222"}});
    assert_has(failure(&gateway.client_as(MODERN, "alice").call("run_script", arguments)), "4111-2222");
    let line = gateway.wait_line(&["run_script", "The script failed"]).to_string();
    assert!(!line.contains("4111-2222"), "{line}");
}

#[test]
fn a_result_that_a_hook_withholds_still_lists_the_calls() {
    let (server, hook) = (tools(), Backend::answering(200, json!({"allow": false})));
    let gateway = serve(
        "true",
        &format!("hooks: [{{url: {}, tools: run_script, stages: [result]}}]", hook.url),
        &server,
    );
    let reply = run(&gateway, "await tools.a__write({n: 1})");
    assert_has(reply.fails("denied"), "1. a__write: ok");
}

#[test]
fn a_list_in_several_blocks_is_parsed_and_an_unread_page_is_noted() {
    let server = tools();
    server.read_only("list", |call| {
        call.reply(json!({"content": [{"type": "text", "text": r#"{"n":1}"#}, {"type": "text", "text": r#"{"n":2}"#}]}))
    });
    let api = Backend::new(|_, out| {
        out.header("link", "</pets?page=2>; rel=\"next\"").send(200, "application/json", "[1]")
    });
    let pets = upstream("b", &api.url, "type: rest, tools: {pets: {request: {method: GET, path: /pets}}}");
    let text = config("scripts: true", &server, "") + pets.trim_start_matches("upstreams:\n");
    let gateway = Gateway::serve(text);
    let reply = run(&gateway, "return [await tools.a__list(), await tools.b__pets()]");
    assert_eq!(returned(&reply), r#"[[{"n":1},{"n":2}],[1]]"#);
    assert_eq!(notes(&reply), "The last reply of b__pets had more pages.");
}
