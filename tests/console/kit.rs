//! A company whose gateway keeps a call log, and needs a second person for large refunds.

pub use crate::access::kit::{DOORS, Door, each, everywhere};
pub use crate::login::kit::*;
pub(crate) use crate::login::on_both_stores;

pub const LARGE: &str = r#"{"amount":900,"invoice":"A-1"}"#;
/// Text that becomes an element, a script or a formula wherever it is not kept as text.
pub const MARKUP: &str = "=<img src=x onerror=alert(1)>";

pub fn refund_rule() -> Value {
    json!({
        "name": "large-refunds",
        "approve": "a__refund",
        "when_args": "args.amount > 500",
        "by": "'finance' in approver.groups",
    })
}

/// `allow: *`, and then these.
pub fn policy(rules: impl IntoIterator<Item = Value>) -> Value {
    std::iter::once(json!({"allow": "*"})).chain(rules).collect()
}

/// `ann` is in `eng`, `bob` in `sales`, `fay` and `finn` in `finance`, and `root` is an admin. A call doesn't wait for
/// its approval. `a__refund` echoes, `a__fail` fails with its `text`, and `a__payroll` is hidden from `sales`.
pub fn plan(database: Database, changes: Value) -> Company {
    let hiding =
        json!({"name": "no-payroll-for-sales", "deny": "a__payroll", "when": "'sales' in caller.groups"});
    let mut config = json!({
        "console": {"admins": "'platform' in caller.groups"},
        "audit": {"keep": "30d", "team": "caller.groups", "arguments": true},
        "approvals": {"wait": "0s"},
        "policy": policy([refund_rule(), hiding]),
        "endpoints": {"search": {"discovery": "search"}},
    });
    merge(&mut config, &changes);
    // A null would be lost in the merge, and `Company` needs this one.
    if let Some(url) = changes.get("public_url") {
        config["public_url"] = url.clone();
    }
    let company = Company::plan(database, Shape::Standard, config);
    for (user, group) in [("fay", "finance"), ("finn", "finance"), ("root", "platform")] {
        company.provider.set_user(user, json!({"groups": [group]}));
    }
    company.server.tool("refund", |call| call.echo()).tool("payroll", |call| call.echo());
    company.server.tool("fail", |call| {
        let text = call.params["arguments"]["text"].clone();
        call.reply(json!({"isError": true, "content": [{"type": "text", "text": text}]}));
    });
    company
}

pub fn start(database: Database, changes: Value) -> Company {
    plan(database, changes).started()
}

/// With calls that wait for a decision for longer than a test does.
pub fn start_waiting(database: Database) -> Company {
    start(database, json!({"approvals": {"wait": "1m"}}))
}

pub fn token_of(company: &Company, user: &str) -> String {
    company.sign_in(user).1.access
}

/// A call over REST, at each replica in turn.
#[track_caller]
pub fn call(company: &Company, token: &str, tool: &str, arguments: impl ToString) -> Response {
    post(company.front.at(&format!("/v1/tools/{tool}")), arguments).bearer_auth(token).fetch()
}

/// Makes a call that needs approval, and gives its request's address.
#[track_caller]
pub fn ask(company: &Company, token: &str, arguments: &str) -> String {
    let response = call(company, token, "a__refund", arguments);
    assert_eq!(
        (response.status, &response.json()["code"]),
        (409, &json!("approval_pending")),
        "{}",
        response.text
    );
    text(&response.json()["url"])
}

/// The address of the one request that is pending.
#[track_caller]
pub fn pending_request(company: &Company) -> String {
    let ids = wait_for("a request", || {
        Some(company.sql("SELECT id FROM approvals WHERE status = 'pending'")).filter(|ids| !ids.is_empty())
    });
    assert_eq!(ids.len(), 1);
    format!("{}/console/approvals/{}", company.front.url, ids[0][0])
}

#[track_caller]
pub fn decide(browser: &UserAgent, address: &str, button: &str, reason: &str) {
    let decided = browser.submit(&browser.open(address), button, &[("reason", reason)]);
    assert_has(decided.location(), "done=decided");
}

#[track_caller]
pub fn approve(company: &Company, user: &str, address: &str) {
    decide(&company.browser(user), address, "Approve", "");
}

/// The arguments of each refund that has reached the upstream.
pub fn refunds(company: &Company) -> Vec<Value> {
    let calls = company.server.calls().into_iter().map(|request| request.json["params"].clone());
    calls.filter(|params| params["name"] == "refund").map(|params| params["arguments"].clone()).collect()
}

/// What `trunkline calls --json` prints, once that is `count` lines.
#[track_caller]
pub fn logged(company: &Company, flags: &[&str], count: usize) -> Vec<Value> {
    let lines = wait_for(&format!("{count} lines for {flags:?}"), || {
        let lines = parse(company.run(&[&["calls", "--json"], flags].concat()).ok()).as_array()?.clone();
        (lines.len() >= count).then_some(lines)
    });
    assert_eq!(lines.len(), count, "{lines:#?}");
    lines
}

/// A page, once it has `part`.
#[track_caller]
pub fn page_with(browser: &UserAgent, address: &str, part: &str) -> Page {
    wait_for(&format!("{part:?} on {address}"), || {
        Some(browser.open(address)).filter(|page| page.text.contains(part))
    })
}

/// The token that a viewer's forms carry.
pub fn csrf_of(browser: &UserAgent) -> String {
    browser.open("/console").form("Sign out").1[0].1.clone()
}

/// The rows of a CSV file, by the names in its first line.
#[track_caller]
pub fn csv_rows(file: &Page) -> Vec<Params> {
    assert_eq!((file.status, file.header("content-type")), (200, "text/csv; charset=utf-8"));
    csv::Reader::from_reader(file.text.as_bytes()).deserialize().map(Result::unwrap).collect()
}
