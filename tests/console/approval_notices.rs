//! What `approvals.notify` is told.

use super::kit::*;

fn with_hook(hook: &Backend, mut notify: Value) -> Company {
    notify["url"] = format!("{}/hook", hook.url).into();
    start(Database::Sqlite, json!({"approvals": {"notify": notify}, "audit": {"mask": ["card"]}}))
}

#[test]
fn a_request_is_announced_once_and_a_callers_text_stays_text() {
    let hook = Backend::answering(200, "{}");
    let body = json!({"text": "{{ approval.tool }} waits: {{ approval.url }}", "by": "{{ approval.caller }}", "sent": "{{ args }}"});
    let company = with_hook(&hook, json!({"headers": {"x-key": "for-the-hook"}, "body": body}));
    let ann = token_of(&company, "ann");
    let arguments =
        json!({"amount": 900, "card": "4111-1111", "note": "\", \"text\": \"<!channel> [pay](http://x)"});
    let address = at_once(4, |_| ask(&company, &ann, &arguments.to_string())).remove(0);
    company.gateways[0].signal(Signal::SIGTERM);
    company.gateways[0].wait().ok();

    let [notice] = &hook.requests()[..] else { panic!("expected one notice: {:?}", hook.requests()) };
    assert_eq!(notice.header("x-key"), "for-the-hook");
    assert_eq!(notice.json["text"], format!("a__refund waits: {address}"));
    assert_eq!(notice.json["by"], "ann@example.com");
    assert_eq!(notice.json["sent"]["note"], "\", \"text\": \"‹!channel› [pay] (http://x)");
    assert_lacks(notice.json.to_string(), "4111");
}

#[test]
fn a_hook_that_fails_is_tried_again_and_holds_up_no_call() {
    let hook = Backend::answering(503, "{}");
    let company = with_hook(&hook, json!({}));
    let address = ask(&company, &token_of(&company, "ann"), LARGE);
    eventually("a first try", || !hook.requests().is_empty());
    hook.set(|_, out| out.json(200, "{}"));
    let count =
        |result| company.gateways[0].metric("trunkline_approval_notices_total", &[("result", result)]);
    eventually("the notice to arrive", || count("sent") == 1.0);
    assert_has(text(&hook.requests().pop().unwrap().json["text"]), address);

    hook.set(|_, out| out.json(404, "{}"));
    ask(&company, &token_of(&company, "bob"), LARGE);
    eventually("the failure to be counted", || count("failed") == 1.0);
    company.wait_logged("approvals.notify");
}

#[test]
fn a_misspelled_variable_is_a_config_error() {
    let config = r#"approvals: {notify: {url: "https://chat.test", body: {text: "{{ approval.name }}"}}}"#;
    assert_has(Setup::new(config).run(&["check"]).exits(2), "`approval` has no `name`");
}
