//! What comes after a call has begun: requests about its job, and answers to its questions.

use super::kit::*;
use crate::protocol::task_servers::start_task;

fn task_ids(client: &Client) -> Vec<String> {
    each(client.request("tasks/list", "{}").result()["tasks"].as_array().unwrap(), "taskId")
}

#[test]
fn a_job_is_out_of_reach_at_a_door_or_an_endpoint_that_lacks_its_tool() {
    let server = server_with(&["wipe"]);
    server.tool("pay", |call| call.hang());
    let endpoints = "endpoints: {reading: {when: tool.read_only}}";
    let gateway = Gateway::serve(format!(
        "{AUTH}{endpoints}\n{}",
        upstream("a", &server.url, "tools: {pay: {doors: [rest]}}")
    ));
    let ann = token("ann");
    let start = |tool: &str| {
        let started =
            post(format!("{}/v1/tools/{tool}", gateway.url), "{}").header("prefer", "respond-async");
        started.bearer_auth(&ann).fetch().json()["id"].as_str().unwrap().to_owned()
    };
    let (pay, wipe) = (start("a__pay"), start("a__wipe"));
    let main = gateway.client_as(LEGACY, "ann");
    let reading = Client::new(format!("{}/reading", gateway.mcp), LEGACY).token(&ann).connect();

    assert_eq!((task_ids(&main), task_ids(&reading)), (vec![wipe.clone()], vec![]));
    for (client, id) in [(&main, &pay), (&reading, &pay), (&reading, &wipe)] {
        for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
            assert_eq!(client.request(method, json!({"taskId": id})).error_code(), -32602, "{method}");
        }
    }
    main.request("tasks/result", json!({"taskId": wipe})).ok();
    assert_eq!(
        get(format!("{}/v1/jobs/{pay}", gateway.url)).bearer_auth(&ann).fetch().json()["status"],
        "working"
    );
    assert_eq!(server.cancellations(), 0);
}

#[test]
fn a_list_of_jobs_has_only_those_of_the_same_anonymous_session_or_the_same_claims() {
    let server = server_with(&[]);
    let open = Gateway::serve(upstream("a", &server.url, ""));
    let signed_in = Gateway::serve(config("", &server, ""));
    let tenant =
        |name| signed_in.prepare(LEGACY).token(&token_with(json!({"sub": "ann", "tenant": name}))).connect();
    let key = "a-key-that-two-people-share";
    let keyed = Gateway::serve(config_with_auth(
        &format!("auth: {{api_keys: [{{key: {key}, sub: ci}}]}}\n"),
        "",
        &server,
        "",
    ));
    let with_key = || keyed.prepare(LEGACY).token(key).connect();
    for (owner, other) in [
        (open.client(LEGACY), open.client(LEGACY)),
        (tenant("acme"), tenant("globex")),
        (with_key(), with_key()),
    ] {
        let task = start_task(&owner, "a__echo");
        assert_eq!(task_ids(&owner), [task["taskId"].as_str().unwrap()]);
        assert_eq!(task_ids(&other), [""; 0]);
    }
    assert_eq!(task_ids(&tenant("acme")).len(), 1);
}

#[test]
fn a_reload_while_a_confirm_is_open_stops_the_call() {
    let server = server_with(&["refund"]);
    let under = |rule: &str, settings: &str| {
        config(&format!("policy: [{{allow: '*'}}, {{confirm: '*'}}, {rule}]"), &server, settings)
    };
    let changes = [
        under("{deny: a__refund}", ""),
        under("{deny: a__refund, when_args: args.amount > 50}", ""),
        under("{deny: a__refund}", "tools: {refund: {name: payback}}"),
        under("", "expose: [echo]"),
    ];
    let gateway = Gateway::serve(under("", ""));
    for revision in ERAS {
        for changed in &changes {
            let client = gateway.prepare(revision).token(&token("ann")).askable().connect();
            let reply = client.converse(
                "tools/call",
                json!({"name": "a__refund", "arguments": {"amount": 70}}),
                |_| {
                    reload(&gateway, changed);
                    json!({"action": "accept", "content": {}})
                },
            );
            assert!(reply["error"].is_object() || reply["result"]["isError"] == true, "{}", reply.raw);
            assert!(server.calls().is_empty(), "in {revision}, under {changed}");
            reload(&gateway, under("", ""));
        }
    }
}

#[test]
fn a_reload_while_an_upstreams_question_is_open_keeps_the_answer_from_it() {
    for (client_revision, server_revision) in PAIRINGS {
        let server = Mcp::new(server_revision);
        server.tool("ask", |call| call.relay_question());
        let denying = |rule: &str| config(&format!("policy: [{{allow: '*'}}, {rule}]"), &server, "");
        let gateway = Gateway::serve(denying(""));
        let client = gateway.prepare(client_revision).token(&token("ann")).askable().connect();
        let reply = client.converse(
            "tools/call",
            json!({"name": "a__ask", "arguments": elicitation("Who?")}),
            |_| {
                reload(&gateway, denying("{deny: a__ask, when_args: has(args.method)}"));
                if client_revision == LEGACY && server_revision == LEGACY {
                    server.wait_received("notifications/cancelled");
                }
                accept("the-answer")
            },
        );
        reply.fails("denied");
        for request in server.requests() {
            assert_lacks(request.body, "the-answer");
        }
    }
}

#[test]
fn a_reload_that_leaves_the_call_allowed_lets_it_go_on() {
    let server = server_with(&[]);
    let limited = |limit| {
        config(&format!("policy: [{{allow: '*'}}, {{confirm: '*'}}]\npage_size: {limit}"), &server, "")
    };
    let gateway = Gateway::serve(limited(1));
    for (revision, limit) in [(MODERN, 2), (LEGACY, 3)] {
        let client = gateway.prepare(revision).token(&token("ann")).askable().connect();
        let accept_after_reload = |_: &Value| {
            reload(&gateway, limited(limit));
            json!({"action": "accept", "content": {}})
        };
        client.converse("tools/call", json!({"name": "a__echo"}), accept_after_reload).ok();
    }
}
