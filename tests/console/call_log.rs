//! The call log in the store, and the commands that read it.

use super::kit::*;

on_both_stores!(
    one_command_answers_each_of_the_three_questions,
    every_line_is_kept_once_and_pages_miss_none,
    old_lines_go_by_keep,
    calls_go_on_while_the_store_is_down_and_their_lines_follow,
    with_required_no_call_runs_while_the_log_cannot_be_written,
    lines_are_sealed_and_outlast_a_change_of_secret,
);

fn batch(company: &Company, token: &str, tool: &str, arguments: &Value, count: usize) {
    let calls = vec![json!({"tool_name": tool, "parameters": arguments}); count];
    assert_eq!(
        post(company.front.at("/v1/batch"), json!({"calls": calls})).bearer_auth(token).fetch().status,
        200
    );
}

fn usage(company: &Company, flags: &[&str]) -> Value {
    parse(company.run(&[&["usage", "--json"], flags].concat()).ok())
}

fn one_command_answers_each_of_the_three_questions(database: Database) {
    let company = start(database, json!({}));
    let (ann, bob) = (token_of(&company, "ann"), token_of(&company, "bob"));
    batch(&company, &ann, "a__payroll", &json!({}), 3);
    batch(&company, &bob, "a__echo", &json!({}), 2);
    call(&company, &bob, "a__payroll", "{}");
    call(&company, &bob, "a__fail", json!({"text": "The quota is used up\n\u{1b}[2J"}));
    logged(&company, &[], 7);
    let table = |arguments: &[&str]| company.run(arguments).ok().to_owned();

    let callers = table(&["calls", "--tool", "a__payroll", "--outcome", "ok"]);
    assert_eq!((callers.matches("ann@example.com").count(), callers.matches("bob").count()), (3, 0));
    let teams = table(&["usage", "--by", "team"]);
    assert!(teams.lines().any(|line| line.starts_with("eng") && line.ends_with("a__payroll 3")), "{teams}");
    let failures = table(&["calls", "--sub", "bob@example.com", "--outcome", "error"]);
    assert_has(&failures, "Hidden from this user by the rule no-payroll-for-sales");
    assert_has(&failures, "The quota is used up");
    assert_lacks(&failures, "\u{1b}");

    let sales = &usage(&company, &["--by", "team"])[0];
    assert_eq!([&sales["team"], &sales["calls"], &sales["errors"]], [&json!("sales"), &json!(4), &json!(2)]);
    assert_eq!(usage(&company, &["--by", "user", "--tool", "a__echo"])[0]["sub"], "bob");
    assert_eq!(usage(&company, &["--by", "upstream", "--sub", "ann", "--since", "1h"])[0]["calls"], 3);
    assert_eq!(usage(&company, &["--by", "tool", "--outcome", "tool_error"])[0]["tool"], "a__fail");
    logged(&company, &["--tool", "a__e*"], 2);
    logged(&company, &["--team", "eng", "--upstream", "a", "--limit", "2"], 2);
    logged(&company, &["--sub", "nobody' OR '1' = '1"], 0);
    assert_has(company.run(&["calls", "--outcome", "fine"]).exits(2), "tool_error");
}

fn every_line_is_kept_once_and_pages_miss_none(database: Database) {
    let mut company = start(database, json!({}));
    let tokens = ["ann", "bob", "fay"].map(|user| token_of(&company, user));
    at_once(6, |thread| batch(&company, &tokens[thread % 3], "a__echo", &json!({}), 100));
    for gateway in &company.gateways {
        gateway.signal(Signal::SIGTERM);
        gateway.wait().ok();
    }
    let mut ids = each(&logged(&company, &[], 600), "id");
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), 600);

    company.restart();
    let admin = company.browser("root");
    let link = regex::Regex::new(r#"<td><a href="/console/calls/([^"]+)""#).unwrap();
    let older = regex::Regex::new(r#"href="(\?before=\d+)">Older"#).unwrap();
    let (mut shown, mut next) = (Vec::new(), Some(String::new()));
    while let Some(query) = next {
        let page = admin.open(&format!("/console/calls{query}"));
        shown.extend(link.captures_iter(&page.text).map(|found| found[1].to_owned()));
        next = older.captures(&page.text).map(|found| found[1].to_owned());
    }
    shown.sort();
    assert_eq!(shown, ids);
    assert_eq!(csv_rows(&admin.open("/console/calls.csv")).len(), 600);
    for period in ["1h", "24h", "30d"] {
        let rows = csv_rows(&admin.open(&format!("/console/usage.csv?by=user&since={period}")));
        assert_eq!(rows.iter().map(|row| &*row["calls"]).collect::<Vec<_>>(), ["200"; 3]);
    }
}

fn old_lines_go_by_keep(database: Database) {
    let mut company = start(database, json!({}));
    let ann = token_of(&company, "ann");
    call(&company, &ann, "a__payroll", "{}");
    page_with(&company.browser("root"), "/console/usage?by=tool", "a__payroll");
    company.gateways.clear();
    let month = 31 * 86_400_i64;
    let month_us = month * 1_000_000;
    company
        .sql(&format!("UPDATE calls SET first_at = first_at - {month_us}, last_at = last_at - {month_us}"));
    company.sql(&format!("UPDATE call_usage SET bucket = bucket - {month}"));
    company.sql(&format!("UPDATE call_names SET seen_at = seen_at - {}", 2 * month * 1000));
    logged(&company, &[], 0);

    company.restart();
    eventually("the rows to go", || {
        ["calls", "call_usage", "call_names"].map(|table| company.row_count(table)) == [0; 3]
    });
    call(&company, &ann, "a__echo", "{}");
    assert_eq!(each(&logged(&company, &[], 1), "tool"), ["a__echo"]);
}

fn calls_go_on_while_the_store_is_down_and_their_lines_follow(database: Database) {
    let company = start(database, json!({}));
    let ann = token_of(&company, "ann");
    company.assert_status(&ann, 200);
    company.set_store_down(true);
    everywhere(&company.gateways[0], &ann, "a__payroll", "{}", "ok");
    company.set_store_down(false);
    logged(&company, &["--tool", "a__payroll"], DOORS.len());

    company.set_store_down(true);
    let dropped =
        || company.gateways.iter().any(|gateway| gateway.metric("trunkline_audit_dropped_total", &[]) > 0.0);
    let long = json!({"note": "n".repeat(15_000)});
    eventually("lines to be dropped and counted", || {
        batch(&company, &ann, "a__payroll", &long, 100);
        dropped()
    });
    assert_eq!(call(&company, &ann, "a__payroll", "{}").status, 200);
}

fn with_required_no_call_runs_while_the_log_cannot_be_written(database: Database) {
    let company = start(database, json!({"audit": {"required": true}}));
    let (ann, gateway) = (token_of(&company, "ann"), &company.gateways[0]);
    let refund = || Door::Modern.call(gateway, &ann, "a__refund", r#"{"amount":1}"#);
    refund().is("ok");
    company.set_store_down(true);
    assert_has(
        wait_for("a refusal", || Some(refund()).filter(|it| it.code != "ok")).is("unavailable"),
        "audit",
    );
    company.set_store_down(false);
    eventually("calls to be taken again", || refund().code == "ok");
    logged(&company, &["--outcome", "ok"], refunds(&company).len());
}

fn lines_are_sealed_and_outlast_a_change_of_secret(database: Database) {
    let mut company = start(database, json!({}));
    let ann = token_of(&company, "ann");
    let address = ask(&company, &ann, r#"{"amount":900,"invoice":"a-private-invoice"}"#);
    let lines = logged(&company, &[], 1);
    let rows = TABLES.map(|table| company.sql(&format!("SELECT * FROM {table}")).concat().concat()).concat();
    for private in ["a-private-invoice", "ann@example.com", "a__refund"] {
        assert_lacks(&rows, private);
    }

    let new_secret = "the-second-cluster-secret-of-32-bytes-or-more";
    for secret in [json!([new_secret, CLUSTER_SECRET]), json!(new_secret)] {
        company.gateways.clear();
        merge(&mut company.config, &json!({"cluster": {"secret": secret}}));
        company.setup.write(CONFIG_FILE, company.config.to_string());
        company.run(&["store", "reseal"]).ok();
    }
    company.restart();
    assert_eq!(logged(&company, &["--sub", "ann"], 1), lines);
    assert_has(&company.browser("fay").open(&address).text, "a-private-invoice");
}

#[test]
fn the_log_can_be_turned_on_and_off_by_a_reload() {
    let mut company = start(Database::Sqlite, json!({"audit": {"keep": null, "path": "audit.jsonl"}}));
    let (ann, admin) = (token_of(&company, "ann"), company.browser("root"));
    assert_has(company.run(&["calls"]).exits(2), "keep: 30d");
    for (keep, tool) in [(json!("1d"), "a__echo"), (Value::Null, "a__fail"), (json!("2d"), "a__payroll")] {
        company.reconfigure(json!({"audit": {"keep": keep}}));
        call(&company, &ann, tool, "{}");
        assert_eq!(admin.open("/console/calls").text.contains("The call log is off"), keep.is_null());
    }
    assert_eq!(each(&logged(&company, &[], 2), "tool"), ["a__payroll", "a__echo"]);
}

#[test]
fn failed_sign_ins_cannot_fill_the_store() {
    let company = start(Database::Sqlite, json!({"audit": {"path": "audit.jsonl"}}));
    at_once(4, |_| (0..100).for_each(|_| assert_eq!(call(&company, "wrong", "a__echo", "{}").status, 401)));
    company.gateways[0].signal(Signal::SIGTERM);
    company.gateways[0].wait().ok();
    let kept = parse(company.run(&["calls", "--json"]).ok()).as_array().unwrap().len();
    assert!((60..200).contains(&kept), "{kept}");
    assert_eq!(company.setup.read("audit.jsonl").lines().count(), 400);
}
