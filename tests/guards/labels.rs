//! What sets a label, who shares it and for how long, and how the commands show it.

use super::*;
use crate::console::kit as console;

const RULE: &str = "policy:
  - allow: {upstreams: '*'}
  - deny: a__send
    when_args: \"'private' in seen\"
";

fn may_send(client: &Client) -> bool {
    client.call("a__send", "{}").result()["isError"] != true
}

#[test]
fn errors_prompts_resources_and_fallbacks_set_labels_and_a_refused_call_sets_none() {
    let (server, vault, down) =
        (server_with(&["send", "payroll"]), server_with(&["hidden"]), Mcp::new(MODERN));
    vault.tool("fail", |call| call.reply(json!({"isError": true, "content": []})));
    vault.tool("break", |call| call.error(-32000, "No row has the salary 900."));
    offer(&vault, &["greet"], &["x://plan"], &[]);
    let text =
        config(&format!("{RULE}  - deny: v__hidden"), &server, "tools: {payroll: {labels: [private]}}")
            + &entry("v", &vault.url, "labels: [private]")
            + &entry("d", &down.url, "fallback: v");
    let gateway = Gateway::serve(&text);
    down.stop();

    let typed =
        json!({"ref": {"type": "ref/prompt", "name": "v__greet"}, "argument": {"name": "a", "value": ""}});
    let readings = [
        ("tools/call", json!({"name": "a__payroll"}), "a__payroll"),
        ("tools/call", json!({"name": "v__fail"}), "v__fail"),
        ("tools/call", json!({"name": "v__break"}), "v__break"),
        ("tools/call", json!({"name": "d__echo"}), "d__echo"),
        ("prompts/get", json!({"name": "v__greet"}), "v__greet"),
        ("completion/complete", typed, "v__greet"),
        ("resources/read", json!({"uri": "x://plan"}), "a resource of v"),
    ];
    for (index, (method, params, source)) in readings.into_iter().enumerate() {
        let client = gateway.client_as(MODERN, &format!("user-{index}"));
        client.tools();
        client.call("v__hidden", "{}").error_code();
        client.call("a__echo", "{}").ok();
        assert!(may_send(&client), "before {source}");
        client.request(method, params);
        assert_has(client.call("a__send", "{}").fails("denied"), format!("private (from {source})"));
    }

    // A new session and a reload keep the labels, and a restart without Redis loses them.
    reload(&gateway, text + "scripts: true\n");
    assert!(!may_send(&gateway.client_as(LEGACY, "user-0")));
    assert!(may_send(&gateway.restart().client_as(MODERN, "user-0")));
}

#[test]
fn callers_with_one_value_of_per_share_labels_until_the_idle_timeout() {
    let server = server_with(&["send", "payroll"]);
    let with = |timeout: &str| {
        let sections = format!("{RULE}labels: {{per: caller.team, idle_timeout: {timeout}}}");
        config(&sections, &server, "tools: {payroll: {labels: [private]}}")
    };
    let gateway = Gateway::serve(with("1h"));
    let member = |sub: &str, team: Value| {
        gateway.prepare(MODERN).token(&token_with(json!({"sub": sub, "team": team})))
    };
    member("ann", json!("red")).call("a__payroll", "{}").ok();
    assert!(!may_send(&member("bob", json!("red"))));
    assert!(may_send(&member("cy", json!("blue"))));

    // A caller for whom `per` fails has labels of their own.
    member("dee", Value::Null).call("a__payroll", "{}").ok();
    assert!(!may_send(&member("dee", Value::Null)));
    assert!(may_send(&member("eve", Value::Null)));

    reload(&gateway, with("1s"));
    let (client, start) = (member("cy", json!("blue")), std::time::Instant::now());
    client.call("a__payroll", "{}").ok();
    eventually("the label to expire", || may_send(&client));
    assert!(start.elapsed().as_secs() >= 1);
}

#[test]
fn an_approver_is_told_of_the_calls_and_an_approval_clears_no_label() {
    let rule = json!({"approve": "a__refund", "when_args": "'private' in seen", "by": "'finance' in approver.groups"});
    let upstreams = json!({"a": {"tools": {"payroll": {"labels": ["private"]}}}});
    let changes = json!({"policy": console::policy([rule]), "upstreams": upstreams});
    let company = console::start(console::Database::Sqlite, changes);
    let ann = console::token_of(&company, "ann");
    let refund = || console::call(&company, &ann, "a__refund", console::LARGE);
    assert_eq!(refund().status, 200);

    console::call(&company, &ann, "a__payroll", "{}");
    let address = console::ask(&company, &ann, console::LARGE);
    assert_has(refund().text, "private (from a__payroll)");
    assert_has(&company.browser("fay").open(&address).text, "private (from a__payroll)");
    console::approve(&company, "fay", &address);
    assert_eq!([refund().status, refund().status], [200, 409]);
    assert_eq!(console::refunds(&company).len(), 2);
}

#[test]
fn check_warns_of_a_rule_that_would_not_hold_and_explain_takes_labels() {
    let server = server_with(&["send"]);
    let check =
        |sections: &str| Setup::new(config(sections, &server, "labels: [private]")).run(&["check"]).exits(0);
    assert_lacks(check(RULE), "label");
    let misspelled = check(&RULE.replace("private", "privat"));
    assert_has(&misspelled, "no upstream or tool has the label `privat`");
    assert_has(&misspelled, "private");
    assert_has(check(&format!("{RULE}cluster: {{secret: {SECRET}}}")), "set `cluster.redis`");

    let setup = Setup::new(config(RULE, &server, "labels: [private]"));
    let decision = |flags: &[&str]| {
        let arguments = [&["explain", "--json", "--claims", r#"{"sub":"ann"}"#, "a__send"], flags].concat();
        parse(setup.run(&arguments).ok())["decision"].clone()
    };
    assert_eq!(decision(&[]), "allow");
    assert_eq!(decision(&["--seen", "untrusted"]), "allow");
    assert_eq!(decision(&["--seen", "untrusted,private"]), "deny");
    assert!(server.calls().is_empty());
}
