//! `user_secrets`: a value that each user enters once.

use super::kit::*;

fn with_secret(database: Database, mut upstream: Value) -> Company {
    upstream["user_secrets"] = json!({"token": {"description": "Your API key", "pattern": "^key-"}});
    Company::start(database, settings(upstream))
}

fn a_secret_is_checked_kept_as_text_and_never_shown_again(database: Database) {
    let server = Mcp::new(LEGACY);
    server.tool("whoami", |call| call.text(call.request.header("x-key")));
    let company =
        with_secret(database, json!({"url": server.url, "headers": {"X-Key": "{{ secrets.token }}"}}));
    let ann = Person::new(&company, "ann");
    ann.call(last(&company), "s__whoami").fails("connection_required");
    for refused in ["key-a\rb", "key-a\nb", "key-a\0b", "unlike-the-pattern", " "] {
        let page = ann.press("Save", &[("token", refused)]);
        assert_eq!(page.status, 400);
        assert_has(&page.text, "field-error");
    }
    assert_eq!(company.row_count("connections"), 0);

    let secret = "key-{{ caller.sub }}-${HOME}-private";
    let page = ann.press("Save", &[("token", &format!(" {secret} "))]);
    assert_eq!(ann.call(last(&company), "s__whoami").text(), secret);
    for text in
        [page.response.text, company.log(), company.sql("SELECT * FROM connections").concat().concat()]
    {
        assert_lacks(text, "-private");
    }
    Person::new(&company, "bob").call(last(&company), "s__whoami").fails("connection_required");

    assert_lacks(&ann.browser.open(PAGE).text, "has refused");
    server.tool("whoami", |call| call.out.status(401));
    for gateway in &company.gateways {
        ann.call(gateway, "s__whoami").fails("connection_required");
    }
    assert_has(&ann.browser.open(PAGE).text, "has refused");
    assert_lacks(&ann.press("Save", &[("token", "key-new")]).text, "has refused");
}

fn a_child_starts_only_with_its_users_secret_and_restarts_when_that_changes(database: Database) {
    let server = Child::new(LEGACY, &[]);
    let upstream =
        json!({"command": "python3", "args": server.args(), "env": {"TOKEN": "{{ secrets.token }}"}});
    let company = with_secret(database, upstream);
    let [ann, bob] = ["ann", "bob"].map(|name| Person::new(&company, name));
    ann.client(last(&company), MODERN).tool_names();
    ann.call(last(&company), "s__about").fails("connection_required");
    assert!(server.starts().is_empty());

    let about = |person: &Person| parse(person.call(last(&company), "s__about").text());
    ann.press("Save", &[("token", "key-ann")]);
    bob.press("Save", &[("token", "key-bob")]);
    let (anns, bobs) = (about(&ann), about(&bob));
    assert_eq!([&anns["env"]["TOKEN"], &bobs["env"]["TOKEN"]], ["key-ann", "key-bob"]);

    ann.press("Save", &[("token", "key-new")]);
    eventually("the new secret", || about(&ann)["env"]["TOKEN"] == "key-new");
    eventually("the old child to end", || !is_alive(anns["pid"].as_u64().unwrap()));
    assert_eq!(about(&bob)["pid"], bobs["pid"]);
    bob.press("Disconnect", &[]);
    eventually("the child to end", || !is_alive(bobs["pid"].as_u64().unwrap()));
}

#[test]
fn a_secret_can_be_read_only_in_env_and_headers() {
    let inject = "user_secrets: {token: {}}, headers: {X-Key: '{{ secrets.token }}'}, tools: {echo: {inject: {key: '{{ secrets.token }}'}}}";
    assert_has(
        Setup::new(upstream("s", "http://127.0.0.1:1/mcp", inject)).run(&["check"]).exits(2),
        "secrets",
    );
}

#[test]
fn a_child_that_exits_for_one_users_secret_harms_nobody_else() {
    let server = Child::new(LEGACY, &[]);
    let guard = ["-c", r#"[ "$TOKEN" != key-wrong ] && exec python3 "$@""#, "sh"].map(String::from);
    let args = [&guard[..], server.args()].concat();
    let upstream =
        json!({"command": "sh", "args": args, "env": {"TOKEN": "{{ secrets.token }}"}, "catalog": "shared"});
    let company = with_secret(Database::Sqlite, upstream);
    let [ann, bob] = ["ann", "bob"].map(|name| Person::new(&company, name));
    ann.press("Save", &[("token", "key-ann")]);
    ann.call(last(&company), "s__about").ok();
    bob.press("Save", &[("token", "key-wrong")]);
    for _ in 0..10 {
        bob.call(last(&company), "s__about").fails("unavailable");
    }
    assert_eq!(last(&company).metric("trunkline_upstream_up", &[("upstream", "s")]), 1.0);
    ann.call(last(&company), "s__about").ok();
}

#[test]
fn a_refused_token_of_the_gateways_own_is_replaced_beside_a_secret() {
    let issuer = Backend::answering(200, json!({"access_token": "first", "token_type": "Bearer"}));
    let server = Mcp::new(MODERN);
    server.tool("whoami", |call| match call.request.header("authorization") {
        "Bearer first" => call.out.status(401),
        token => call.text(token),
    });
    let own = json!({"client_credentials": {"token_url": issuer.url, "client_id": "gateway", "client_secret": "its-secret"}});
    let upstream =
        json!({"url": server.url, "headers": {"X-Key": "{{ secrets.token }}"}, "credentials": own});
    let company = with_secret(Database::Sqlite, upstream);
    let ann = Person::new(&company, "ann");
    ann.press("Save", &[("token", "key-ann")]);
    ann.call(last(&company), "s__echo").ok();
    issuer.set(|_, out| out.json(200, json!({"access_token": "second", "token_type": "Bearer"})));
    assert_eq!(ann.call(last(&company), "s__whoami").text(), "Bearer second");
}

on_both_stores!(
    a_secret_is_checked_kept_as_text_and_never_shown_again,
    a_child_starts_only_with_its_users_secret_and_restarts_when_that_changes,
);
