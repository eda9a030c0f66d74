//! An approval at each door, from real clients, across replicas and restarts.

use super::kit::*;
use crate::operations::output_line;
use crate::sdk::peers::{self, Sdk, installed};

on_both_stores!(
    at_every_door_an_approval_lets_the_repeat_run_once,
    a_waiting_call_runs_when_someone_approves_at_any_replica,
    a_job_waits_for_its_approval,
    a_request_and_its_approval_outlast_a_kill,
    of_twenty_equal_calls_after_one_approval_one_runs,
    of_twenty_equal_calls_that_wait_one_runs,
);

fn at_every_door_an_approval_lets_the_repeat_run_once(database: Database) {
    let company = start(database, json!({}));
    let (ann, fay, gateway) = (token_of(&company, "ann"), company.browser("fay"), &company.gateways[0]);
    everywhere(gateway, &ann, "a__refund", r#"{"amount":500}"#, "ok");
    for (index, door) in DOORS.into_iter().filter(|door| *door != Door::Job).enumerate() {
        let arguments = json!({"amount": 600 + index});
        let run_count = || refunds(&company).iter().filter(|sent| **sent == arguments).count();
        let pending = door.call(gateway, &ann, "a__refund", &arguments);
        let address = pending_request(&company);
        assert_has(pending.is("approval_pending"), &address);
        assert_has(&pending.text, "make the same call again");
        decide(&fay, &address, "Approve", "");
        assert_eq!(run_count(), 0, "it ran with nobody waiting for it");

        door.call(gateway, &ann, "a__refund", &arguments).is("ok");
        door.call(gateway, &ann, "a__refund", &arguments).is("approval_pending");
        decide(&fay, &pending_request(&company), "Reject", "Once is enough");
        let refusal = door.call(gateway, &ann, "a__refund", &arguments);
        assert_has(refusal.is("denied"), "rejected by fay@example.com");
        assert_has(&refusal.text, "Once is enough");
        assert_eq!(run_count(), 1, "{door:?}");
    }
}

fn a_waiting_call_runs_when_someone_approves_at_any_replica(database: Database) {
    let company = start_waiting(database);
    let ann = token_of(&company, "ann");
    let other_replica = Front::new(PUBLIC_URL, vec![company.gateways.last().unwrap().url.clone()]);
    let fay = UserAgent::new(&other_replica, "fay");
    for (index, revision) in REVISIONS.into_iter().enumerate() {
        let client = company.gateways[0].prepare(revision).token(&ann).connect();
        let params =
            json!({"name": "a__refund", "arguments": {"amount": 900}, "_meta": {"progressToken": 7}});
        let messages = client.begin("tools/call", params);
        let progress = messages.until("notifications/progress");
        let address = pending_request(&company);
        assert_eq!(progress["params"]["message"], format!("Waiting for approval: {address}"));
        assert_eq!(refunds(&company).len(), index);
        decide(&fay, &address, "Approve", "");
        assert_eq!(messages.finish().structured()["amount"], 900);
    }
    for line in logged(&company, &[], REVISIONS.len()) {
        assert_eq!((&line["outcome"], &line["decided_by"]), (&json!("ok"), &json!(["fay@example.com"])));
        assert!(line["waited_ms"].as_f64().unwrap() <= line["duration_ms"].as_f64().unwrap());
    }
}

fn a_job_waits_for_its_approval(database: Database) {
    let company = start(database, json!({}));
    let ann = token_of(&company, "ann");
    for (button, outcome) in [("Approve", "ok"), ("Reject", "denied")] {
        std::thread::scope(|threads| {
            let job = threads.spawn(|| Door::Job.call(&company.gateways[0], &ann, "a__refund", LARGE));
            decide(&company.browser("fay"), &pending_request(&company), button, "");
            job.join().unwrap().is(outcome);
        });
        assert_eq!(refunds(&company).len(), 1);
    }
}

fn a_request_and_its_approval_outlast_a_kill(database: Database) {
    let inject = json!({"refund": {"inject": {"key": "{{ call.id }}"}}});
    let mut company = start(database, json!({"upstreams": {"a": {"tools": inject}}}));
    let ann = token_of(&company, "ann");
    let pending = call(&company, &ann, "a__refund", LARGE).json();
    company.kill();
    company.restart();
    approve(&company, "fay", &text(&pending["url"]));
    company.kill();
    company.restart();
    assert_eq!(call(&company, &ann, "a__refund", r#"{ "invoice": "A-1", "amount": 900 }"#).status, 200);
    assert_eq!(each(&refunds(&company), "key"), [text(&pending["id"])], "the repeat keeps the first id");
}

fn of_twenty_equal_calls_after_one_approval_one_runs(database: Database) {
    let company = start(database, json!({}));
    let ann = token_of(&company, "ann");
    let addresses = at_once(20, |_| ask(&company, &ann, LARGE));
    assert!(addresses.iter().all(|address| *address == pending_request(&company)), "{addresses:?}");
    approve(&company, "fay", &addresses[0]);

    let mut statuses = at_once(20, |_| call(&company, &ann, "a__refund", LARGE).status);
    statuses.sort_unstable();
    assert_eq!(statuses, [[200].as_slice(), &[409; 19]].concat());
    assert_eq!(refunds(&company).len(), 1);
    assert_ne!(pending_request(&company), addresses[0]);
}

fn of_twenty_equal_calls_that_wait_one_runs(database: Database) {
    let company = start_waiting(database);
    let ann = token_of(&company, "ann");
    let begin = |gateway: &Gateway| {
        let params =
            json!({"name": "a__refund", "arguments": {"amount": 900}, "_meta": {"progressToken": 7}});
        let messages = gateway.prepare(MODERN).token(&ann).begin("tools/call", params);
        messages.until("notifications/progress");
        messages
    };
    let calls: Vec<_> = company.gateways.iter().cycle().take(20).map(begin).collect();
    approve(&company, "fay", &pending_request(&company));
    assert_has(
        &company.browser("fay").open(&pending_request(&company)).text,
        "An equal call has already run",
    );
    decide(&company.browser("fay"), &pending_request(&company), "Reject", "");
    let successes = calls.iter().filter(|call| call.finish().result()["isError"] != true).count();
    assert_eq!((successes, refunds(&company).len()), (1, 1));
}

#[test]
fn a_call_that_nobody_decides_in_time_ends_as_pending() {
    let company = start(Database::Sqlite, json!({"approvals": {"wait": "200ms"}}));
    let reply = company.gateways[0]
        .prepare(LEGACY)
        .token(&token_of(&company, "ann"))
        .connect()
        .call("a__refund", LARGE);
    reply.fails("approval_pending");
    assert_eq!(reply.result()["_meta"]["trunkline/error"]["url"], pending_request(&company));
}

#[test]
fn a_call_whose_client_has_left_does_not_run() {
    let company = start_waiting(Database::Sqlite);
    let (ann, gateway) = (token_of(&company, "ann"), &company.gateways[0]);
    for (index, era) in ERAS.into_iter().enumerate() {
        let client = gateway.prepare(era).token(&ann).connect();
        let waiting = client.begin_call("a__refund", LARGE);
        let address = pending_request(&company);
        client.cancel(waiting);
        logged(&company, &["--outcome", "cancelled"], index + 1);
        approve(&company, "fay", &address);
        client.call("a__refund", LARGE).ok();
        assert_eq!(refunds(&company).len(), index + 1);
    }
}

#[test]
fn each_sdk_waits_for_an_approval() {
    let company = start_waiting(Database::Sqlite);
    let connection =
        json!({"transport": "http", "url": company.gateways[0].mcp, "token": token_of(&company, "ann")});
    for sdk in Sdk::ALL {
        let client = peers::start(&sdk.program("clients"));
        client.write_line(&connection.to_string());
        client.write_line(&json!({"op": "call", "name": "a__refund", "arguments": parse(LARGE)}).to_string());
        approve(&company, "fay", &pending_request(&company));
        assert_eq!(parse(&output_line(&client, 1))["result"]["structuredContent"], parse(LARGE), "{sdk:?}");
    }
    assert_eq!(refunds(&company).len(), Sdk::ALL.len());
}

#[test]
fn an_openai_agent_is_told_where_to_ask_and_its_repeat_runs() {
    let mut company = start(Database::Sqlite, json!({}));
    let program = repo().join("tests/peers/clients/openai_agent.py").to_str().unwrap().into();
    let url = company.gateways[0].mcp.clone();
    let agent = peers::start(&[installed("agents/bin/python"), program, url, token_of(&company, "ann")]);
    let refund = || agent.write_line(&json!({"name": "a__refund", "arguments": parse(LARGE)}).to_string());
    refund();
    assert_has(output_line(&agent, 0), pending_request(&company));
    approve(&company, "fay", &pending_request(&company));
    refund();
    assert_has(output_line(&agent, 1), "A-1");

    // Its client gives up after 5 s, which is before the default `wait` ends. The request stands all the same.
    company.reconfigure(json!({"approvals": null}));
    refund();
    assert_lacks(output_line(&agent, 2), "A-1");
    logged(&company, &["--outcome", "cancelled"], 1);
    approve(&company, "fay", &pending_request(&company));
    refund();
    assert_has(output_line(&agent, 3), "A-1");
    assert_eq!(refunds(&company).len(), 2);
}
