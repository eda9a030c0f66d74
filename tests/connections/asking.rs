//! What a user meets who has not connected yet.

use super::kit::*;

fn link() -> String {
    format!("{PUBLIC_URL}{PAGE}")
}

fn an_unconnected_call_gets_the_link_and_runs_nothing(database: Database) {
    let (company, service) = start(database, json!({}));
    let ann = Person::new(&company, "ann");
    for revision in REVISIONS {
        let client = ann.client(last(&company), revision);
        assert_eq!(client.tool_names(), ["a__echo", "s__connect"]);
        for tool in ["s__connect", "s__whoami", "s__from_an_old_list"] {
            let reply = client.call(tool, "{}");
            assert_has(reply.fails("connection_required"), link());
            assert_eq!(reply.result()["_meta"]["trunkline/error"]["url"], link());
        }
    }
    let response = ann.rest_call(last(&company), "s__whoami").fetch();
    assert_eq!((response.status, &response.json()["url"]), (409, &json!(link())), "{}", response.text);
    assert!(service.mcp.calls().is_empty());
}

fn a_call_waits_for_the_connection_and_runs_once(database: Database) {
    let (company, service) = start(database, json!({}));
    for (number, revision) in ERAS.into_iter().enumerate() {
        let person = Person::new(&company, &format!("user{number}"));
        let client = last(&company).prepare(revision).token(&person.token).askable().connect();
        let person = &person;
        let reply = std::thread::scope(|scope| {
            client.converse("tools/call", json!({"name": "s__whoami"}), |question| {
                assert_eq!(
                    (&question["params"]["mode"], &question["params"]["url"]),
                    (&json!("url"), &json!(link()))
                );
                scope.spawn(move || person.connect());
                json!({"action": "accept"})
            })
        });
        assert_eq!(reply.text(), person.name);
        assert_eq!(service.mcp.calls().len(), number + 1);
    }
}

fn a_call_ends_if_the_user_declines_or_never_connects(database: Database) {
    let (company, service) = start(database, json!({"limits": {"max_ask": "1s"}}));
    let ann = Person::new(&company, "ann");
    for (revision, action) in ERAS.into_iter().flat_map(|era| [(era, "decline"), (era, "accept")]) {
        let client = last(&company).prepare(revision).token(&ann.token).askable().connect();
        let reply =
            client.converse("tools/call", json!({"name": "s__whoami"}), |_| json!({"action": action}));
        assert_has(reply.fails("connection_required"), link());
    }
    assert!(service.mcp.calls().is_empty());
}

fn another_user_gains_nothing_from_a_link_or_a_callback(database: Database) {
    let (company, service) = start(database, json!({}));
    let (ann, bob) = (Person::new(&company, "ann"), Person::new(&company, "bob"));
    assert!(company.browser("stranger").get(&link()).status != 200);
    assert_has(&bob.browser.open(&link()).text, "Not connected");
    assert_eq!(ann.browser.open(&format!("{PAGE}/connect")).status, 405);
    assert_eq!(company.row_count("connect_flows"), 0);

    // Neither Ann's own answer from the service, nor one for Bob's account there, is taken in Bob's browser.
    let address = ann.begin_connecting();
    for signer in [&ann, &bob] {
        assert_eq!(bob.browser.open(&signer.browser.get(&address).location()).status, 400);
    }
    assert_eq!((company.row_count("connections"), service.authority.requests_to("/token").len()), (0, 0));

    let callback = ann.browser.get(&address).location();
    assert_has(&ann.browser.open(&callback).text, "You are connected");
    ann.browser.open(&callback);
    assert_eq!(service.authority.requests_to("/token").len(), 1);
    bob.wait_unconnected(&company);
}

fn one_users_refusals_and_a_broken_service_harm_nobody_else(database: Database) {
    let (company, service) = start(database, json!({}));
    let (ann, bob) = (Person::connected(&company, "ann"), Person::connected(&company, "bob"));
    service.mcp.read_only("whoami", |call| match user_of(call.request) {
        "bob" => call.out.status(401),
        user => call.text(user),
    });
    for _ in 0..30 {
        bob.call(last(&company), "s__whoami").fails("connection_required");
    }
    assert!(service.refresh_count() < 10);
    ann.assert_served(&company);

    service.mcp.stop();
    service.authority.stop();
    let cat = Person::new(&company, "cat");
    assert_eq!(cat.press("Connect", &[]).status, 502);
    for person in [&ann, &cat] {
        assert!(person.client(last(&company), MODERN).tool_names().contains(&"a__echo".into()));
        person.call(last(&company), "a__echo").ok();
    }
}

fn policy_hides_the_connect_tool_and_the_page(database: Database) {
    let policy = json!([{"allow": "a__*"}, {"allow": "s__whoami", "when": "caller.sub == 'ann'"}]);
    let (company, _service) = start(database, json!({"policy": policy}));
    let (ann, bob) = (Person::new(&company, "ann"), Person::new(&company, "bob"));
    assert_eq!(bob.client(last(&company), MODERN).tool_names(), ["a__echo"]);
    assert_lacks(&bob.call(last(&company), "s__whoami").raw, PAGE);
    assert_eq!(bob.browser.open(PAGE).status, 404);
    assert_lacks(&bob.browser.open("/console/connections").text, PAGE);

    assert_eq!(ann.client(last(&company), MODERN).tool_names(), ["a__echo", "s__connect"]);
    assert_lacks(&ann.call(last(&company), "s__publish").raw, PAGE);
    ann.connect();
    ann.assert_served(&company);
    assert_eq!(ann.client(last(&company), MODERN).tool_names(), ["a__echo", "s__whoami"]);
}

fn a_missing_scope_asks_for_the_union_once(database: Database) {
    let (company, service) = start(database, json!({}));
    let ann = Person::connected(&company, "ann");
    assert_has(ann.call(last(&company), "s__publish").fails("connection_required"), "more access");
    assert_eq!(params_of(&ann.begin_connecting())["scope"], "read write");
    ann.assert_served(&company);
    ann.connect();
    eventually("the wider token", || ann.call(last(&company), "s__publish").raw.contains("published"));

    service.mcp.tool("publish", |call| {
        call.out
            .header("www-authenticate", "Bearer error=\"insufficient_scope\", scope=\"write\"")
            .status(403);
    });
    ann.call(last(&company), "s__publish").fails("denied");
}

#[test]
fn a_call_past_its_first_round_is_not_started_again() {
    let (company, service) = start(Database::Sqlite, json!({}));
    service.mcp.tool("ask", |call| call.relay_question());
    let ann = Person::connected(&company, "ann");
    let client = last(&company).prepare(MODERN).token(&ann.token).askable().connect();
    let reply = client.converse(
        "tools/call",
        json!({"name": "s__ask", "arguments": elicitation("Go on?")}),
        |question| {
            assert_eq!(question["params"]["message"], "Go on?");
            ann.press("Disconnect", &[]);
            accept("yes")
        },
    );
    assert_has(reply.fails("connection_required"), "may have run in part");
}

on_both_stores!(
    an_unconnected_call_gets_the_link_and_runs_nothing,
    a_call_waits_for_the_connection_and_runs_once,
    a_call_ends_if_the_user_declines_or_never_connects,
    another_user_gains_nothing_from_a_link_or_a_callback,
    one_users_refusals_and_a_broken_service_harm_nobody_else,
    policy_hides_the_connect_tool_and_the_page,
    a_missing_scope_asks_for_the_union_once,
);
