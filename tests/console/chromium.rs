//! Each page's work in Chromium, as a user and as an admin, by mouse and by keyboard alone.

use super::kit::*;
use super::person::{Input, Person};
use super::tool_form::define_order;

/// A company that a real browser can reach. Its provider signs in whoever `sign_in` names.
fn start_on_loopback() -> (Company, Mcp) {
    let wiki = Mcp::new(MODERN);
    let secrets =
        json!({"url": wiki.url, "user_secrets": {"token": {}}, "headers": {"x-key": "{{ secrets.token }}"}});
    let changes = json!({"public_url": null, "auth": {"issued_keys": {"personal": true}}, "upstreams": {"wiki": secrets}});
    let company = plan(Database::Sqlite, changes);
    define_order(&company.server);
    (company.started(), wiki)
}

fn sign_in(company: &Company, user: &str, input: Input) -> Person {
    company.provider.state().user_of_real_browsers = user.into();
    Person::opening(&format!("{}/console", company.front.url), input)
}

fn a_user_does_each_pages_work(input: Input) {
    let (company, _wiki) = start_on_loopback();
    let token = App::register(&company.front, json!({"client_name": "Editor"}))
        .sign_in(&company.browser("ann"), &[])
        .access;
    ask(&company, &token, LARGE);
    let ann = sign_in(&company, "ann", input);
    ann.sees(".snippet", &company.gateways[0].mcp);
    ann.inspects("user-overview");

    ann.choose("Tools");
    ann.inspects("user-tools");
    ann.enter("q", "goods");
    ann.choose("Search");
    assert_eq!(ann.browser.texts("td code"), ["a__order"]);
    ann.choose("a__order");
    order_goods(&company, &ann);

    ann.choose("Approvals");
    ann.choose("a__refund");
    ann.inspects("user-request");
    ann.choose("Withdraw this request");
    ann.sees("main", "Its caller withdrew it");

    ann.choose("Calls");
    call(&company, &token, "a__fail", json!({"text": MARKUP}));
    ann.sees(".why", MARKUP);
    ann.inspects("user-calls");
    ann.enter("outcome", "tool_error");
    ann.choose("Filter");
    assert_eq!(ann.browser.texts("td code"), ["a__fail"]);
    ann.choose("tool_error");
    ann.sees(".block", MARKUP);
    ann.inspects("user-call");

    page_with(&company.browser("ann"), "/console/usage", "a__fail");
    ann.choose("Usage");
    ann.choose("1 hour");
    assert_eq!(ann.browser.texts(".tile strong")[0], "3");
    ann.inspects("user-usage");

    ann.choose("Keys");
    ann.enter("name", "Nightly report");
    ann.choose("Create key");
    company.assert_status(&ann.browser.texts(".snippet code")[0], 200);
    ann.inspects("user-keys");

    ann.choose("Connections");
    ann.inspects("user-connections");
    ann.choose("Revoke Editor");
    company.wait_status(&token, 401);
    ann.choose("Set up wiki");
    ann.enter("token", "secret-of-ann");
    ann.choose("Save");
    assert_eq!(company.row_count("connections"), 1);
    ann.choose("Sign out");
    ann.sees("h1", "You are signed out");
    ann.browser.assert_clean("http://127.0.0.1:");
}

fn order_goods(company: &Company, ann: &Person) {
    company.setup.write("label.txt", "Fragile");
    ann.attach("args/label", &company.setup.path("label.txt"));
    ann.choose("Call tool");
    assert_eq!(ann.browser.texts(".field-error").len(), 2);
    ann.inspects("tool-errors");
    ann.enter("args/customer/name", "Zoë");
    ann.enter("args/speed", "express");
    ann.choose("Add an item to lines");
    ann.enter("args/lines/0/sku", "A-7");
    ann.choose("Call tool");
    ann.sees("#result", "Ordered.");
    assert_eq!(ann.browser.step(json!({"op": "count", "selector": "#result img"})), 1);
    ann.inspects("tool-result");
    let sent = json!({"customer": {"name": "Zoë"}, "speed": "express", "lines": [{"sku": "A-7"}], "label": "RnJhZ2lsZQ=="});
    assert_eq!(company.server.calls()[0].json["params"]["arguments"], sent);
    ann.choose("Edit as JSON");
    ann.inspects("tool-json");
}

/// Ann of `eng` reads the payroll twice and asks for a refund. Bob of `sales` fails to read it, and echoes.
fn make_traffic(company: &Company) -> String {
    let (ann, bob) = (token_of(company, "ann"), token_of(company, "bob"));
    for (token, tool) in [(&ann, "a__payroll"), (&ann, "a__payroll"), (&bob, "a__payroll"), (&bob, "a__echo")]
    {
        call(company, token, tool, "{}");
    }
    ask(company, &ann, LARGE);
    page_with(&company.browser("root"), "/console/usage?by=tool", "a__refund");
    ann
}

fn an_admin_does_each_pages_work(input: Input) {
    let (company, _wiki) = start_on_loopback();
    company.provider.set_user("root", json!({"groups": ["platform", "finance"]}));
    let ann = make_traffic(&company);
    let key = company.new_key(&["--sub", "ci", "--name", "Deploys"]);
    let admin = sign_in(&company, "root", input);
    admin.sees(".to-do", "a__refund");
    admin.inspects("admin-overview");

    admin.choose("Approvals");
    admin.inspects("admin-approvals");
    admin.choose("a__refund");
    admin.sees(".block", "A-1");
    admin.inspects("admin-request");
    admin.enter("reason", "Checked with the customer");
    admin.choose("Approve");
    admin.sees(".callout", "Checked with the customer");
    assert_eq!(call(&company, &ann, "a__refund", LARGE).status, 200);

    admin.choose("Tools");
    admin.enter("as", "bob@example.com");
    admin.choose("View as user");
    admin.inspects("admin-tools");
    admin.choose("a__payroll");
    admin.sees("td", "no-payroll-for-sales");
    admin.inspects("admin-reasons");

    admin.choose("Calls");
    admin.inspects("admin-calls");
    admin.enter("team", "sales");
    admin.choose("Filter");
    assert_eq!(admin.browser.texts("td code"), ["a__echo", "a__payroll"]);
    admin.choose("Download CSV");
    let file = text(&admin.browser.step(json!({"op": "downloaded"})));
    assert_eq!(
        file.lines().map(|row| row.contains("bob@example.com")).collect::<Vec<_>>(),
        [false, true, true]
    );

    admin.choose("Usage");
    admin.inspects("admin-usage");
    admin.choose("Teams");
    assert_eq!(admin.browser.texts("td:first-child"), ["eng", "sales"]);
    admin.choose("Team");
    admin.choose("Team");
    assert_eq!(admin.browser.texts("td:first-child"), ["sales", "eng"]);
    admin.choose("Unused");
    assert_eq!(admin.browser.texts("td code"), ["a__fail", "a__order"]);

    admin.choose("Upstreams");
    admin.inspects("admin-upstreams");
    admin.enter("q", "wiki");
    admin.choose("Filter");
    assert_eq!(admin.browser.texts("td strong"), ["wiki"]);

    admin.choose("Connections");
    admin.sees("td", "wiki");
    admin.choose("Keys");
    admin.inspects("admin-keys");
    admin.choose("Revoke the key");
    company.wait_status(&text(&key["key"]), 401);
    admin.browser.assert_clean("http://127.0.0.1:");
}

#[test]
fn a_user_does_each_pages_work_by_mouse() {
    a_user_does_each_pages_work(Input::Mouse);
}

#[test]
fn a_user_does_each_pages_work_by_keyboard() {
    a_user_does_each_pages_work(Input::Keyboard);
}

#[test]
fn an_admin_does_each_pages_work_by_mouse() {
    an_admin_does_each_pages_work(Input::Mouse);
}

#[test]
fn an_admin_does_each_pages_work_by_keyboard() {
    an_admin_does_each_pages_work(Input::Keyboard);
}

#[test]
fn each_of_the_three_questions_takes_three_clicks_at_most() {
    let (company, _wiki) = start_on_loopback();
    make_traffic(&company);
    let admin = sign_in(&company, "root", Input::Mouse);
    let from_the_overview = |names: [&str; 3]| {
        admin.choose("Overview");
        for name in names.into_iter().filter(|name| !name.is_empty()) {
            admin.choose(name);
        }
    };

    from_the_overview(["Tools", "a__payroll", "Who called it"]);
    assert_eq!(
        admin.browser.texts("td[data-label=User] a"),
        ["bob@example.com", "ann@example.com", "ann@example.com"]
    );

    from_the_overview(["Usage", "Teams and tools", ""]);
    let pairs = admin.browser.texts("td:nth-child(-n+2)");
    assert_eq!(pairs[..2], ["eng", "a__payroll"]);
    assert!(pairs.chunks(2).any(|pair| pair == ["sales", "a__echo"]), "{pairs:?}");

    from_the_overview(["Calls", "bob@example.com", "not_found"]);
    admin.sees(".callout", "no-payroll-for-sales");
    admin.inspects("admin-call");
}
