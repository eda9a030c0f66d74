//! A script that waits for a person: for a `confirm`, an upstream's question, an approval or a connection.

use super::*;
use crate::console::kit as company;
use crate::replicas::cluster::Cluster;
use crate::replicas::valkey::Valkey;

const CONFIRM: &str = "policy: [{allow: '*'}, {confirm: a__secret}]";

fn script(code: &str) -> Value {
    json!({"name": "run_script", "arguments": {"code": code}})
}

#[test]
fn a_confirm_or_an_upstreams_question_suspends_it_and_earlier_calls_run_once() {
    for (client_era, server_era) in PAIRINGS {
        let server = Mcp::new(server_era);
        server
            .tool("write", |call| call.echo())
            .tool("secret", |call| call.echo())
            .tool("asks", |call| call.relay_question());
        let gateway = serve("true", CONFIRM, &server);
        let client = gateway.prepare(client_era).token(&token("alice")).askable().connect();
        let code = format!(
            "await tools.a__write(); await tools.a__secret(); return await tools.a__asks({})",
            elicitation("Who?")
        );
        let mut messages = Vec::new();
        let reply = client.converse("tools/call", script(&code), |question| {
            messages.push(question["params"]["message"].as_str().unwrap().to_owned());
            accept("Zoë")
        });
        assert_has(returned(&reply), "Zoë");
        assert!(
            messages.len() == 2 && messages[0].contains("a__secret") && messages[1] == "Who?",
            "{messages:?}"
        );
        assert_eq!(called(&server)[..3], ["write", "secret", "asks"]);
        assert!(called(&server)[2..].iter().all(|name| name == "asks"));
    }
}

#[test]
fn waiting_does_not_count_against_the_timeout_and_other_calls_go_on() {
    let server = tools();
    let gateway = serve("{timeout: 2s}", CONFIRM, &server);
    at_once(2, |index| {
        let client = gateway.prepare(ERAS[index]).token(&token("alice")).askable().connect();
        let code = "const asking = tools.a__secret(); await sleep(2500); await tools.a__write(input); await asking; return 1";
        let params = json!({"name": "run_script", "arguments": {"code": code, "input": {"from": index}}});
        let reply = client.converse("tools/call", params, |_| {
            eventually("the later call", || {
                server.calls().iter().any(|call| call.json["params"]["arguments"]["from"] == index)
            });
            json!({"action": "accept"})
        });
        assert_eq!(returned(&reply), "1");
    });
}

#[test]
fn parallel_questions_come_one_at_a_time_and_none_after_a_refusal() {
    let server = tools();
    let gateway = serve("true", CONFIRM, &server);
    let code = "return (await Promise.allSettled([1, 2, 3, 4].map(n => tools.a__secret({n})))).map(it => it.reason?.message ?? 'ok')";
    for era in ERAS {
        let (client, earlier) =
            (gateway.prepare(era).token(&token("alice")).askable().connect(), server.calls().len());
        let mut answers = ["accept", "decline"].into_iter();
        let reply = client.converse(
            "tools/call",
            script(code),
            |_| json!({"action": answers.next().expect("no third question")}),
        );
        let outcomes = returned(&reply);
        assert_eq!(
            ["\"ok\"", "did not accept", "may ask no more"].map(|part| outcomes.matches(part).count()),
            [1, 1, 2],
            "{outcomes}"
        );
        assert_eq!(server.calls().len(), earlier + 1);
    }
}

#[test]
fn a_client_that_cannot_be_asked_or_does_not_answer_learns_what_ran() {
    let server = tools();
    let gateway = serve("true", &format!("{CONFIRM}\nlimits: {{max_ask: 300ms}}"), &server);
    let arguments = json!({"code": "await tools.a__write(); await tools.a__secret()"});
    let silent = gateway.prepare(LEGACY).token(&token("alice")).askable().connect();
    for reply in [
        gateway.client_as(MODERN, "alice").call("run_script", &arguments),
        silent.call("run_script", &arguments),
    ] {
        assert_has(failure(&reply), "(a__secret, input_required)");
        assert_has(failure(&reply), "1. a__write {}: ok\n2. a__secret {}: not_sent");
    }
}

#[test]
fn a_script_that_is_waiting_runs_to_its_end_after_a_reload_turns_scripts_off() {
    let server = tools();
    let gateway = serve("true", CONFIRM, &server);
    for era in ERAS {
        let client = gateway.prepare(era).token(&token("alice")).askable().connect();
        let reply =
            client.converse("tools/call", script("await tools.a__write(); await tools.a__secret()"), |_| {
                reload(&gateway, config(CONFIRM, &server, ""));
                json!({"action": "accept"})
            });
        assert_has(notes(&reply), "a__write (1), a__secret (1)");
        reload(&gateway, config(&format!("scripts: true\n{CONFIRM}"), &server, ""));
    }
    assert_eq!(called(&server), ["write", "secret", "write", "secret"]);
}

#[test]
fn the_answer_may_come_to_another_replica() {
    let (valkey, server) = (Valkey::start(), tools());
    let cluster = Cluster::with_valkey(&valkey, &config(&format!("scripts: true\n{CONFIRM}"), &server, ""));
    let [first, second] = cluster.client(MODERN, "alice");
    let mut params = script("await tools.a__write(); await tools.a__secret(); return 1");
    let asked = first.request("tools/call", &params).result().clone();
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    params["inputResponses"] = json!({key: {"action": "accept"}});
    params["requestState"] = asked["requestState"].clone();
    assert_eq!(returned(&second.request("tools/call", params)), "1");
    assert_eq!(called(&server), ["write", "secret"]);
}

#[test]
fn an_approval_suspends_it_and_one_that_stays_open_says_to_repeat_that_call() {
    let mut office = company::start(company::Database::Sqlite, json!({"scripts": {"timeout": "2s"}}));
    let ann = company::token_of(&office, "ann");
    let code =
        "await tools.a__payroll(); const refund = tools.a__refund({amount: 900, note: 'n'.repeat(300)});
        await sleep(2500); await tools.a__echo(); return (await refund).amount";
    for (index, era) in ERAS.into_iter().enumerate() {
        let mut params = script(code);
        params["_meta"] = json!({"progressToken": 1});
        let waiting = office.gateways[0].prepare(era).token(&ann).connect().begin("tools/call", params);
        let address = company::pending_request(&office);
        assert_has(waiting.until("notifications/progress").raw, &address);
        eventually("the timeout to have passed", || called(&office.server).len() == 3 * index + 2);
        company::approve(&office, "fay", &address);
        assert_eq!(returned(&waiting.finish()), "900");
    }
    assert_eq!(called(&office.server), ["payroll", "echo", "refund"].repeat(2));

    office.reconfigure(json!({"limits": {"max_ask": "300ms"}}));
    let client = office.gateways[0].prepare(MODERN).token(&ann);
    let arguments = json!({"amount": 900, "note": "n".repeat(300)});
    let text = failure(&client.request("tools/call", script(&format!("await tools.a__refund({arguments})"))));
    for part in
        ["approval_pending", "make this one call again", "Don't repeat the script", &arguments.to_string()]
    {
        assert_has(&text, part);
    }
    company::approve(&office, "fay", &company::pending_request(&office));
    client.call("a__refund", arguments).ok();
}

#[test]
fn a_connection_suspends_it() {
    let wiki = Mcp::new(MODERN);
    let settings =
        json!({"url": wiki.url, "user_secrets": {"token": {}}, "headers": {"x-key": "{{ secrets.token }}"}});
    let office =
        company::start(company::Database::Sqlite, json!({"scripts": true, "upstreams": {"wiki": settings}}));
    for (era, user) in ERAS.into_iter().zip(["ann", "fay"]) {
        let client =
            office.gateways[0].prepare(era).token(&company::token_of(&office, user)).askable().connect();
        let reply = client.converse(
            "tools/call",
            script("await tools.a__payroll(); return await tools.wiki__echo({n: 1})"),
            |question| {
                let browser = office.browser(user);
                browser
                    .submit(
                        &browser.open(question["params"]["url"].as_str().unwrap()),
                        "Save",
                        &[("token", "a-secret")],
                    )
                    .location();
                json!({"action": "accept"})
            },
        );
        assert_eq!(returned(&reply), r#"{"n":1}"#);
    }
    assert_eq!(called(&office.server), ["payroll", "payroll"]);
}

#[test]
fn an_answer_that_comes_too_late_learns_what_ran() {
    let server = tools();
    let gateway = serve(
        "true",
        &format!("{CONFIRM}\naudit: {{path: /dev/stderr}}\nlimits: {{max_ask: 300ms}}"),
        &server,
    );
    let client = gateway.prepare(MODERN).token(&token("alice")).askable().connect();
    let reply =
        client.converse("tools/call", script("await tools.a__write(); await tools.a__secret()"), |_| {
            gateway.wait_line(&["run_script", "input_required"]);
            json!({"action": "accept"})
        });
    assert_has(&reply.raw, "1. a__write {}: ok");
    assert_eq!(called(&server), ["write"]);
}
