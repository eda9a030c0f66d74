//! Each limit ends one script, and says its name.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;

#[test]
fn a_runaway_script_fails_alone_and_names_its_limit() {
    let server = tools();
    let gateway = serve("{cpu: 500ms, memory: 32MiB}", "", &server);
    for (code, limit) in [
        ("for (;;) {}", "scripts.cpu"),
        ("for (;;) await 0", "scripts.cpu"),
        ("/^(a+)+$/.test('a'.repeat(60) + '!')", "scripts.cpu"),
        ("'a'.repeat(4e6).indexOf('a'.repeat(1e6) + 'b')", "scripts.cpu"),
        ("const all = []; for (;;) all.push(new Array(1e5).fill(1))", "scripts.memory"),
        ("globalThis.all = []; for (;;) all.push('x'.repeat(1e4) + all.length)", "scripts.memory"),
        ("const deeper = () => deeper() + 1; deeper()", "Maximum call stack size"),
        ("JSON.parse('['.repeat(1e6))", "Maximum call stack size"),
        ("for (;;) sleep(9999)", "scripts.max_calls"),
    ] {
        let text = failure(&run(&gateway, &format!("await tools.a__write(); {code}")));
        assert_has(&text, limit);
        assert_has(&text, "1. a__write {}: ok");
        assert_eq!(returned(&run(&gateway, "return 1")), "1");
    }
}

#[test]
fn at_the_timeout_a_call_in_flight_is_cancelled_and_its_outcome_unknown() {
    let server = tools();
    let reply = run(&serve("{timeout: 2s}", "", &server), "await tools.a__hang()");
    assert_has(reply.fails("timeout"), "scripts.timeout (2s)");
    assert_has(reply.fails("timeout"), "1. a__hang {}: outcome_unknown");
    eventually("the upstream to be told", || server.cancellations() == 1);
}

#[test]
fn calls_past_max_parallel_queue_and_the_one_past_max_calls_is_not_sent() {
    let (server, in_flight, most) = (tools(), Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    server.tool("count", move |call| {
        seen.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        call.wait(|| seen.load(SeqCst) >= 3);
        in_flight.fetch_sub(1, SeqCst);
        call.echo();
    });
    let gateway = serve("{max_parallel: 3, max_calls: 12}", "", &server);
    let text = failure(&run(
        &gateway,
        "await Promise.all(Array.from({length: 12}, () => tools.a__count())); await tools.a__write()",
    ));
    assert_has(text, "1 more, from a__write on, were past scripts.max_calls (12): not_sent");
    assert_eq!((most.load(SeqCst), called(&server)), (3, vec!["count".to_owned(); 12]));
}

#[test]
fn code_and_arguments_are_bounded_as_a_request_is() {
    let server = tools();
    let gateway = serve("{max_code: 1KiB}", "limits: {max_request: 64KiB}", &server);
    assert_has(run(&gateway, &"1;".repeat(600)).fails("invalid_arguments"), "scripts.max_code");
    assert_has(
        failure(&run(&gateway, "await tools.a__write({text: 'x'.repeat(1e5)})")),
        "limits.max_request",
    );
    assert_has(
        failure(&run(
            &gateway,
            "let a = []; for (let n = 0; n < 200; n++) a = [a]; await tools.a__write({a})",
        )),
        "limits.max_depth",
    );
    assert_has(failure(&run(&gateway, "await tools.a__write('id')")), "must be one object");
    assert!(server.calls().is_empty());
}

#[test]
fn one_caller_cannot_take_all_of_max_running() {
    let server = tools();
    let gateway = serve("{max_running: 4}", "", &server);
    let (alice, hanging) = (gateway.client_as(MODERN, "alice"), json!({"code": "await tools.a__hang()"}));
    let running: Vec<_> = (0..3).map(|_| alice.begin_call("run_script", &hanging)).collect();
    eventually("three to run", || server.calls().len() == 3);
    assert_has(run(&gateway, "").fails("unavailable"), "your share of scripts.max_running");
    gateway.client_as(MODERN, "bob").call("run_script", json!({"code": ""})).ok();
    assert_eq!(gateway.metric("trunkline_scripts_running", &[]), 3.0);
    drop(running);
    eventually("their places to be free", || gateway.metric("trunkline_scripts_running", &[]) == 0.0);
}

#[test]
fn a_bad_limit_is_a_config_error_that_names_it() {
    for (text, part) in [
        ("scripts: sometimes", "true, false, or a map"),
        ("scripts: {timout: 1s}", "did you mean `timeout`"),
        ("scripts: {cpu: 0s}", "scripts.cpu"),
        ("endpoints: {a: {scripts: {memory: 1KiB}}}", "endpoints.a.scripts.memory"),
        ("large_results: {over: 10}", "large_results.over"),
    ] {
        assert_has(Setup::new(text).run(&["check"]).exits(2), part);
    }
    let gateway = Setup::new("scripts: ${SCRIPTS}\nlarge_results:\n").env("SCRIPTS", "True").serve();
    assert_eq!(gateway.client(MODERN).tool_names(), ["run_script", "read_result"]);
}
