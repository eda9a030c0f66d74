//! Connections together with the gateway's other features.

use super::kit::*;

const API: &str = r#"{"openapi": "3.0.3", "info": {"title": "API", "version": "1"},
  "paths": {"/api/me": {"get": {"operationId": "me", "responses": {"200": {"description": "The user"}}}}}}"#;

/// Gives the server a prompt, a resource and a tool, each named for the user who lists it.
fn make_personal(server: &Mcp) {
    server.on("tools/list", |call| {
        let tool = |name: &str| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}});
        call.reply(json!({"tools": [tool("whoami"), tool(user_of(call.request))]}));
    });
    server.on("prompts/list", |call| call.reply(json!({"prompts": [{"name": user_of(call.request)}]})));
    server
        .on("prompts/get", |call| call.reply(json!({"description": user_of(call.request), "messages": []})));
    server.on("resources/list", |call| {
        call.reply(json!({"resources": [{"uri": "note://own", "name": user_of(call.request)}]}));
    });
    server.on("resources/read", |call| {
        call.reply(json!({"contents": [{"uri": "note://own", "text": user_of(call.request)}]}));
    });
}

#[track_caller]
fn assert_seen_as(client: &Client, account: &str) {
    eventually("the account's own list", || client.tool_names().contains(&format!("s__{account}")));
    assert_eq!(client.tool_names().len(), 3);
    assert_eq!(client.call("s__whoami", "{}").text(), account);
    let prompt = client.request("prompts/get", json!({"name": format!("s__{account}")}));
    assert_eq!(prompt.result()["description"], account);
    let uri = text(&client.list("resources/list", "resources")[0]["uri"]);
    assert_eq!(client.read(&uri).result()["contents"][0]["text"], account);
}

fn no_session_list_or_cached_result_outlives_a_change_of_account(database: Database) {
    for (client_revision, server_revision) in PAIRINGS {
        let service = Service::new(server_revision);
        make_personal(&service.mcp);
        let company =
            plan(database, &service, settings(json!({"tools": {"whoami": {"cache": {"ttl": "1h"}}}})))
                .started();
        let [ann, bob] = ["ann", "bob"].map(|name| Person::connected(&company, name));
        let clients = [&ann, &bob].map(|person| person.client(last(&company), client_revision));
        for _ in 0..2 {
            assert_seen_as(&clients[0], "ann");
            assert_seen_as(&clients[1], "bob");
        }
        assert_eq!(service.mcp.calls().len(), 2);
        ann.connect_as("work");
        assert_seen_as(&clients[0], "work");
        assert_seen_as(&clients[1], "bob");

        let mut session_users = std::collections::HashMap::new();
        for request in service.mcp.requests().iter().filter(|it| !it.header("mcp-session-id").is_empty()) {
            let first_user = session_users.entry(request.header("mcp-session-id").to_owned());
            assert_eq!(first_user.or_insert(user_of(request).to_owned()), user_of(request));
        }
    }
}

fn listening_uses_the_callers_token_and_tells_of_a_new_connection(database: Database) {
    for (client_revision, server_revision) in PAIRINGS {
        let service = Service::new(server_revision);
        make_personal(&service.mcp);
        let company = plan(database, &service, json!({})).started();
        let ann = Person::new(&company, "ann");
        let client = ann.client(last(&company), client_revision);
        assert_eq!(client.tool_names(), ["a__echo", "s__connect"]);
        let changes = client.listen(&[]);
        ann.connect();
        changes.until("notifications/tools/list_changed");
        drop(changes);

        let client = ann.client(last(&company), client_revision);
        let uri = text(&client.list("resources/list", "resources")[0]["uri"]);
        let updates = client.listen(&[&uri]);
        service.mcp.push("notifications/resources/updated", json!({"uri": "note://own"}));
        assert_eq!(updates.until("notifications/resources/updated")["params"]["uri"], uri);
    }
}

fn a_fallback_never_gets_the_token(database: Database) {
    let spare = Mcp::new(MODERN);
    spare.read_only("whoami", |call| call.text("the spare"));
    let changes = json!({"upstreams": {"s": {"fallback": "spare"}, "spare": {"url": spare.url}}});
    let (company, service) = start(database, changes);
    let ann = Person::connected(&company, "ann");
    ann.assert_served(&company);
    Person::new(&company, "bob").call(last(&company), "s__whoami").fails("connection_required");
    service.mcp.stop();
    assert_eq!(ann.call(last(&company), "s__whoami").text(), "the spare");
    assert!(spare.requests().iter().all(|request| request.header("authorization").is_empty()));
}

fn a_job_and_a_batch_run_as_their_caller(database: Database) {
    let (company, _service) = start(database, json!({}));
    let (ann, gateway) = (Person::new(&company, "ann"), last(&company));
    let start_job = || ann.rest_call(gateway, "s__whoami").header("prefer", "respond-async").fetch();
    assert_eq!(start_job().status, 409);
    ann.connect();
    let address = format!("{}/v1/jobs/{}", gateway.url, text(&start_job().json()["id"]));
    let read = || {
        Some(get(&address).bearer_auth(&ann.token).fetch().json()).filter(|job| job["status"] != "working")
    };
    assert_eq!(wait_for("the job to end", read)["result"]["content"][0]["text"], "ann");

    let batch = post(
        format!("{}/v1/batch", gateway.url),
        json!({"calls": [{"tool_name": "s__whoami", "parameters": {}}]}),
    );
    assert_has(batch.bearer_auth(&ann.token).fetch().text, r#""result":"ann""#);
}

fn search_finds_the_connect_tool_and_then_the_users_own(database: Database) {
    let (company, _service) = start(database, json!({"discovery": "search"}));
    let (ann, bob) = (Person::connected(&company, "ann"), Person::new(&company, "bob"));
    let search = |person: &Person, query: &str| {
        person.client(last(&company), MODERN).call("search_tools", json!({"query": query})).raw
    };
    assert_has(search(&ann, "whoami"), "s__whoami");
    assert_lacks(search(&bob, "whoami"), "s__whoami");
    assert_has(search(&bob, "connect"), "s__connect");
    let call = |person: &Person| {
        person.client(last(&company), MODERN).call("call_tool", json!({"name": "s__whoami"}))
    };
    assert_eq!(call(&ann).text(), "ann");
    call(&bob).fails("connection_required");
}

fn a_shared_catalog_lends_tools_but_no_prompts_or_resources(database: Database) {
    let service = Service::new(MODERN);
    make_personal(&service.mcp);
    let company = plan(database, &service, settings(json!({"catalog": "shared"}))).started();
    let (ann, bob) = (Person::connected(&company, "ann"), Person::new(&company, "bob"));
    ann.assert_served(&company);
    let client = bob.client(last(&company), MODERN);
    eventually("the shared list", || client.tool_names().contains(&"s__whoami".into()));
    client.call("s__whoami", "{}").fails("connection_required");
    for kind in ["prompts", "resources"] {
        assert_lacks(client.request(&format!("{kind}/list"), "{}").raw, "ann");
    }
}

fn a_rest_upstream_lists_its_tools_first_and_then_calls_as_the_user(database: Database) {
    let service = Service::new(MODERN);
    let keys = json!({"issuer": service.authority.url});
    let changes = json!({"url": (*service.mcp).url, "type": "rest", "openapi": "api.json", "credentials": {"authorization_code": keys}});
    service.state().resource_metadata["resource"] = (*service.mcp).url.as_str().into();
    let company = plan(database, &service, settings(changes));
    company.setup.write("api.json", API);
    let company = company.started();
    let ann = Person::new(&company, "ann");
    assert_eq!(ann.client(last(&company), MODERN).tool_names(), ["a__echo", "s__me"]);
    ann.call(last(&company), "s__me").fails("connection_required");
    ann.connect();
    service.state().expire_access_tokens();
    assert_eq!(parse(ann.call(last(&company), "s__me").text()), json!({"user": "ann"}));
}

#[test]
fn pins_hold_for_each_users_list() {
    let service = Service::new(MODERN);
    let laptop = super::laptop::setup(&service, "pins: trunkline.lock\n");
    super::laptop::connect(&laptop);
    laptop.run(&["pin"]).ok();
    service.mcp.tool("unreviewed", |call| call.text("ran"));
    let gateway = laptop.serve();
    let client = gateway.client(MODERN);
    assert_eq!(client.tool_names(), ["s__echo", "s__whoami", "s__publish"]);
    assert_lacks(client.call("s__unreviewed", "{}").raw, r#""text":"ran""#);
}

#[test]
fn a_polled_job_ends_with_the_link_when_its_user_disconnects() {
    let api = Backend::answering(200, json!({"id": 7, "state": "running"}));
    let tool = json!({"description": "Runs a report.", "request": {"method": "POST", "path": "/jobs"},
        "poll": {"path": "/jobs/{{ created.id }}", "done": "response.state == 'done'"}});
    let upstream = json!({"type": "rest", "url": api.url, "tools": {"report": tool}, "user_secrets": {"key": {}}, "headers": {"X-Key": "{{ secrets.key }}"}});
    let company = Company::start(Database::Sqlite, settings(upstream));
    let ann = Person::new(&company, "ann");
    ann.press("Save", &[("key", "anns-key")]);
    let call = ann.client(last(&company), MODERN).begin_call("s__report", "{}");
    eventually("a poll", || !api.requests_to("/jobs/7").is_empty());
    ann.press("Disconnect", &[]);
    assert_has(call.finish().fails("connection_required"), "may have run in part");
}

#[test]
fn a_rest_upstream_must_name_its_address() {
    let config = "upstreams: {s: {type: rest, openapi: api.json, user_secrets: {key: {}}, headers: {X-Key: '{{ secrets.key }}'}}}";
    assert_has(Setup::new(config).file("api.json", API).run(&["check"]).exits(2), "add `url`");
}

on_both_stores!(
    no_session_list_or_cached_result_outlives_a_change_of_account,
    listening_uses_the_callers_token_and_tells_of_a_new_connection,
    a_fallback_never_gets_the_token,
    a_job_and_a_batch_run_as_their_caller,
    search_finds_the_connect_tool_and_then_the_users_own,
    a_shared_catalog_lends_tools_but_no_prompts_or_resources,
    a_rest_upstream_lists_its_tools_first_and_then_calls_as_the_user,
);
