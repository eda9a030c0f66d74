//! Who may decide, and everything that must keep an approved call from running.

use super::kit::*;

on_both_stores!(
    a_changed_argument_or_another_caller_needs_a_new_approval,
    a_revoked_approver_runs_nothing,
    an_expired_request_runs_nothing,
    a_reloaded_deny_runs_nothing,
    while_the_store_is_down_nothing_runs,
    a_job_outwaits_a_store_that_is_down,
);

fn a_changed_argument_or_another_caller_needs_a_new_approval(database: Database) {
    let mut company = start(database, json!({}));
    let ann = token_of(&company, "ann");
    let address = ask(&company, &ann, LARGE);
    approve(&company, "fay", &address);
    for changed in [r#"{"amount":901,"invoice":"A-1"}"#, r#"{"amount":900,"invoice":"A-1","to":"me"}"#] {
        assert_ne!(ask(&company, &ann, changed), address);
    }
    assert_ne!(ask(&company, &token_of(&company, "bob"), LARGE), address);

    company
        .reconfigure(json!({"upstreams": {"a": {"tools": {"refund": {"inject": {"account": "another"}}}}}}));
    let replacement = ask(&company, &ann, LARGE);
    assert_ne!(replacement, address);
    assert_has(&company.browser("fay").open(&replacement).text, "another");
    assert_has(&company.browser("ann").open(&address).text, "final arguments changed");
    assert!(refunds(&company).is_empty());
}

fn a_revoked_approver_runs_nothing(database: Database) {
    let mut company = start(database, json!({}));
    let ann = token_of(&company, "ann");
    let address = ask(&company, &ann, LARGE);
    approve(&company, "fay", &address);
    company.run(&["revoke", "--sub", "fay"]).ok();
    assert_eq!(ask(&company, &ann, LARGE), address);
    approve(&company, "finn", &address);

    let mut stricter = refund_rule();
    stricter["by"] = "'platform' in approver.groups".into();
    company.reconfigure(json!({"policy": policy([stricter])}));
    assert_eq!(ask(&company, &ann, LARGE), address);
    assert!(refunds(&company).is_empty());
    approve(&company, "root", &address);
    assert_eq!(call(&company, &ann, "a__refund", LARGE).status, 200);
}

fn an_expired_request_runs_nothing(database: Database) {
    let mut company = start(database, json!({}));
    let (ann, fay) = (token_of(&company, "ann"), company.browser("fay"));
    let expire = |company: &Company| company.sql("UPDATE approvals SET open_until = created_at");
    let approved = ask(&company, &ann, LARGE);
    approve(&company, "fay", &approved);
    expire(&company);
    let pending = ask(&company, &ann, LARGE);
    assert_ne!(pending, approved);
    let page = fay.open(&pending);
    expire(&company);
    assert_has(&fay.open(&fay.submit(&page, "Approve", &[]).location()).text, "It expired, and nothing ran");

    company.reconfigure(json!({"approvals": {"wait": "1m", "ttl": "1s"}}));
    for door in [Door::Modern, Door::Job] {
        assert_has(door.call(&company.gateways[0], &ann, "a__refund", LARGE).is("denied"), "expired");
    }
    assert!(refunds(&company).is_empty());
}

fn a_reloaded_deny_runs_nothing(database: Database) {
    let mut company = start(database, json!({}));
    let ann = token_of(&company, "ann");
    approve(&company, "fay", &ask(&company, &ann, LARGE));
    company.reconfigure(json!({"approvals": {"wait": "1m"}}));
    let waiting =
        company.gateways[0].prepare(MODERN).token(&ann).begin_call("a__refund", r#"{"amount":700}"#);
    pending_request(&company);

    let deny = json!({"deny": "a__refund", "when_args": "args.amount > 600"});
    company.reconfigure(json!({"policy": policy([refund_rule(), deny])}));
    waiting.finish().fails("denied");
    everywhere(&company.gateways[0], &ann, "a__refund", LARGE, "denied");
    assert!(refunds(&company).is_empty());
}

fn while_the_store_is_down_nothing_runs(database: Database) {
    let company = start(database, json!({}));
    let ann = token_of(&company, "ann");
    approve(&company, "fay", &ask(&company, &ann, LARGE));
    company.assert_status(&ann, 200);
    company.set_store_down(true);
    let refusal = call(&company, &ann, "a__refund", LARGE);
    assert_eq!((refusal.status, &refusal.json()["code"]), (503, &json!("unavailable")));
    assert!(refunds(&company).is_empty());
    company.set_store_down(false);
    eventually("the approval to hold still", || call(&company, &ann, "a__refund", LARGE).status == 200);
}

#[test]
fn a_caller_who_is_revoked_while_waiting_runs_nothing() {
    let company = start_waiting(Database::Sqlite);
    let ann = token_of(&company, "ann");
    start_job(&company, &ann);
    let address = pending_request(&company);
    company.run(&["revoke", "--sub", "ann"]).ok();
    company.wait_status(&ann, 401);
    approve(&company, "fay", &address);
    assert_ne!(logged(&company, &["--tool", "a__refund"], 1)[0]["outcome"], "ok");
    assert!(refunds(&company).is_empty());
}

/// The status of an approval that is posted whether or not the page offers it.
fn force_approval(browser: &UserAgent, address: &str) -> u16 {
    let fields = [("csrf", &*csrf_of(browser)), ("decision", "approve")];
    browser.prepare("POST", address).header("origin", PUBLIC_URL).form(&fields).fetch().status
}

#[test]
fn neither_the_caller_nor_an_admin_stands_in_for_whom_the_rule_names() {
    let company = start(Database::Sqlite, json!({"auth": {"issued_keys": {}}}));
    let fays_key = company.new_key(&["--sub", "fays-script", "--claims", r#"{"email": "fay@example.com"}"#]);
    for token in [token_of(&company, "fay"), text(&fays_key["key"])] {
        let address = ask(&company, &token, LARGE);
        for user in ["fay", "root", "bob"] {
            let browser = company.browser(user);
            assert_lacks(&browser.open(&address).text, r#"value="approve""#);
            assert!([403, 404].contains(&force_approval(&browser, &address)), "{user}");
        }
        assert_eq!(ask(&company, &token, LARGE), address);
        approve(&company, "finn", &address);
        assert_eq!(call(&company, &token, "a__refund", LARGE).status, 200);
    }
}

#[test]
fn without_by_the_caller_alone_decides_and_every_rule_must_be_met() {
    let company =
        start(Database::Sqlite, json!({"policy": policy([json!({"approve": "a__refund"}), refund_rule()])}));
    let ann = token_of(&company, "ann");
    let small = ask(&company, &ann, r#"{"amount":5}"#);
    assert_eq!(force_approval(&company.browser("fay"), &small), 404);
    approve(&company, "ann", &small);
    assert_eq!(call(&company, &ann, "a__refund", r#"{"amount":5}"#).status, 200);

    let large = ask(&company, &ann, LARGE);
    approve(&company, "ann", &large);
    assert_eq!(ask(&company, &ann, LARGE), large);
    approve(&company, "fay", &large);
    assert_eq!(call(&company, &ann, "a__refund", LARGE).status, 200);
}

#[test]
fn an_open_console_decides_nothing_without_the_link() {
    let server = Mcp::new(MODERN);
    let rules = "approvals: {wait: 0s}\npolicy: [{allow: '*'}, {approve: a__echo}]\n";
    let gateway = Gateway::serve(format!("{rules}{}", upstream("a", &server.url, "")));
    let call = || post(format!("{}/v1/tools/a__echo", gateway.url), "{}").fetch();
    let (address, browser) = (text(&call().json()["url"]), UserAgent::new(&Front::direct(&gateway.url), ""));
    assert_has(&browser.open(&address).text, "trunkline console");
    let csrf =
        browser.open("/console/tools/a__echo").form("Call tool").1.into_iter().find(|it| it.0 == "csrf");
    let fields = [("csrf", &*csrf.unwrap().1), ("decision", "approve")];
    assert_eq!(browser.prepare("POST", &address).form(&fields).fetch().status, 403);
    assert_eq!(call().status, 409);

    browser.open(&gateway.console_link());
    decide(&browser, &address, "Approve", "");
    assert_eq!(call().status, 200);
}

#[test]
fn a_caller_withdraws_a_request_and_lets_a_rejected_call_ask_again() {
    let company = start_waiting(Database::Sqlite);
    let (client, browser) =
        (company.gateways[0].prepare(MODERN).token(&token_of(&company, "ann")), company.browser("ann"));
    let waiting = client.begin_call("a__refund", LARGE);
    browser.submit(&browser.open(&pending_request(&company)), "Withdraw this request", &[]).location();
    assert_has(waiting.finish().fails("denied"), "withdrawn");

    let waiting = client.begin_call("a__refund", LARGE);
    let address = pending_request(&company);
    decide(&company.browser("fay"), &address, "Reject", "");
    waiting.finish().fails("denied");
    browser.submit(&browser.open(&address), "Let this call ask again", &[]).location();
    let _waiting = client.begin_call("a__refund", LARGE);
    assert_ne!(pending_request(&company), address);
}

#[test]
fn the_cache_answers_no_call_that_lacks_its_approval() {
    let cached =
        json!({"a": {"tools": {"refund": {"annotations": {"readOnlyHint": true}, "cache": {"ttl": "1h"}}}}});
    let company = start(Database::Sqlite, json!({"upstreams": cached}));
    let ann = token_of(&company, "ann");
    approve(&company, "fay", &ask(&company, &ann, LARGE));
    assert_eq!(call(&company, &ann, "a__refund", LARGE).status, 200);
    ask(&company, &ann, LARGE);
}

#[test]
fn an_approval_is_kept_if_its_call_certainly_did_not_run() {
    let company = start(Database::Sqlite, json!({}));
    let ann = token_of(&company, "ann");
    approve(&company, "fay", &ask(&company, &ann, LARGE));
    company.server.stop();
    company.gateways[0].wait_up("a", 0);
    assert_eq!(call(&company, &ann, "a__refund", LARGE).json()["code"], "unavailable");
    company.server.start();
    eventually("the repeat to run", || call(&company, &ann, "a__refund", LARGE).status == 200);
    assert_eq!(refunds(&company).len(), 1);
}

#[test]
fn a_callers_requests_are_bounded_in_number_and_size() {
    let company = start(Database::Sqlite, json!({}));
    let ann = token_of(&company, "ann");
    let long = call(&company, &ann, "a__refund", json!({"amount": 900, "note": "n".repeat(256 << 10)}));
    assert_eq!(long.json()["code"], "invalid_arguments");
    for amount in 1000..1100 {
        ask(&company, &ann, &json!({"amount": amount}).to_string());
    }
    assert_eq!(call(&company, &ann, "a__refund", LARGE).status, 429);
    ask(&company, &token_of(&company, "bob"), LARGE);
}

#[test]
fn explain_names_the_approval_and_opens_no_request() {
    let company = start(Database::Sqlite, json!({}));
    let explain = |arguments| {
        let flags = [
            "explain",
            "a__refund",
            "--json",
            "--claims",
            r#"{"sub": "ann", "groups": []}"#,
            "--args",
            arguments,
        ];
        parse(&company.run(&flags).stdout)["decision"].clone()
    };
    assert_eq!([explain(LARGE), explain(r#"{"amount": 5}"#)], ["approve", "allow"]);
    assert_eq!(company.row_count("approvals"), 0);
}

fn start_job(company: &Company, token: &str) {
    let job = post(format!("{}/v1/tools/a__refund", company.gateways[0].url), LARGE)
        .header("prefer", "respond-async");
    assert_eq!(job.bearer_auth(token).fetch().status, 202);
}

fn jwt_issuer(secret: &str) -> Value {
    json!({"jwt": [{"issuer": ISSUER, "audience": AUDIENCE, "secret": secret, "leeway": "0s"}]})
}

#[test]
fn a_job_outlasts_its_token_but_not_its_issuers_key() {
    let mut company = start(Database::Sqlite, json!({"auth": jwt_issuer(SECRET)}));
    for (secret, outcome) in [(SECRET, "ok"), ("another-secret-for-tests-that-is-long-enough", "denied")] {
        let token = token_with(json!({"exp": now() + 3}));
        start_job(&company, &token);
        let address = pending_request(&company);
        company.wait_status(&token, 401);
        company.reconfigure(json!({"auth": jwt_issuer(secret), "instructions": outcome}));
        approve(&company, "fay", &address);
        logged(&company, &["--outcome", outcome], 1);
    }
    assert_eq!(refunds(&company).len(), 1);
}

#[test]
fn a_job_outlasts_its_token_but_not_its_clients_sign_in() {
    let company = start(Database::Sqlite, json!({"auth": {"login": {"token_ttl": "3s"}}}));
    for outcome in ["ok", "denied"] {
        let (app, tokens) = company.sign_in("ann");
        start_job(&company, &tokens.access);
        let address = pending_request(&company);
        company.wait_status(&tokens.access, 401);
        if outcome == "denied" {
            app.revoke(&tokens.refresh);
        }
        approve(&company, "fay", &address);
        logged(&company, &["--outcome", outcome], 1);
    }
    assert_eq!(refunds(&company).len(), 1);
}

fn a_job_outwaits_a_store_that_is_down(database: Database) {
    let mut company = start(database, json!({}));
    start_job(&company, &token_of(&company, "ann"));
    let address = pending_request(&company);
    company.set_store_down(true);
    company.reconfigure(json!({"instructions": "A reload wakes the job."}));
    company.set_store_down(false);
    approve(&company, "fay", &address);
    assert_eq!(logged(&company, &[], 1)[0]["outcome"], "ok");
}

#[test]
fn an_approval_covers_forwarded_headers_and_outlasts_a_token() {
    let forwarded = json!({"x-tenant": "x-tenant", "x-request-id": "x-request-id", "x-token": "x-token"});
    let upstream = json!({"forward_headers": forwarded, "catalog": "shared"});
    let company = start(Database::Sqlite, json!({"auth": jwt_issuer(SECRET), "upstreams": {"a": upstream}}));
    let refund = |tenant: &str, varying: &str| {
        let request = post(company.front.at("/v1/tools/a__refund"), LARGE).header("x-tenant", tenant);
        let token = token_with(json!({"at_hash": varying, "origin_jti": varying}));
        request.header("x-request-id", varying).header("x-token", varying).bearer_auth(token).fetch()
    };
    let address = text(&refund("sandbox", "of-the-first").json()["url"]);
    let page = company.browser("fay").open(&address);
    assert_has(&page.text, "x-tenant: <bdi>sandbox");
    assert_lacks(&page.text, "of-the-first");
    approve(&company, "fay", &address);
    assert_eq!(
        [refund("production", "of-the-first").status, refund("sandbox", "of-the-next").status],
        [409, 200]
    );
}

#[test]
fn a_pending_request_follows_the_config() {
    let mut company = start(Database::Sqlite, json!({}));
    let ann = token_of(&company, "ann");
    let stale = ask(&company, &ann, LARGE);
    company
        .reconfigure(json!({"upstreams": {"a": {"tools": {"refund": {"inject": {"account": "another"}}}}}}));
    assert_ne!(ask(&company, &ann, LARGE), stale);

    start_job(&company, &ann);
    start_job(&company, &ann);
    company.reconfigure(json!({"policy": policy([])}));
    let ids = each(&logged(&company, &["--outcome", "ok"], 2), "id");
    assert_ne!(ids[0], ids[1]);
    eventually("the request to end", || {
        company.sql("SELECT id FROM approvals WHERE status = 'pending'").is_empty()
    });
}

#[test]
fn the_page_of_deeply_nested_arguments_stays_small() {
    let company = start(Database::Sqlite, json!({}));
    let deep =
        format!(r#"{{"amount":900,"x":{}{}1{}}}"#, "[".repeat(100), "1,".repeat(50_000), "]".repeat(100));
    let page = company.browser("ann").open(&ask(&company, &token_of(&company, "ann"), &deep));
    assert!((100_000..400_000).contains(&page.text.len()), "{}", page.text.len());
}

#[test]
fn a_command_gives_the_address_of_the_running_gateways_console() {
    let server = Mcp::new(MODERN);
    let rules = "approvals: {wait: 0s}\npolicy: [{allow: '*'}, {approve: a__echo}]\n";
    let gateway = Gateway::serve(format!("{rules}{}", upstream("a", &server.url, "")));
    let address = format!("{}/console/approvals/", gateway.url);
    eventually("the address to be known", || {
        gateway.setup.run(&["call", "a__echo"]).exits(1).contains(&address)
    });
}
