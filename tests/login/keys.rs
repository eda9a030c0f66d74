//! Issued keys, and `trunkline revoke`.

use super::kit::*;

/// The key that a page of the console shows.
#[track_caller]
pub fn key_on(page: &Page) -> String {
    regex::Regex::new(r"tlk_\w+")
        .unwrap()
        .find(&page.text)
        .unwrap_or_else(|| panic!("no key in {}", page.text))
        .as_str()
        .into()
}

#[track_caller]
pub fn personal_key(browser: &UserAgent, changes: &[(&str, &str)]) -> String {
    key_on(&browser.submit(&browser.open("/console/keys"), "Create key", changes))
}

pub fn with_keys(database: Database, login: Value) -> Company {
    Company::start(
        database,
        json!({
            "auth": {"login": login, "issued_keys": {"personal": "'eng' in caller.groups"}},
            "console": {"admins": "'platform' in caller.groups"},
            "endpoints": {"team": {}, "other": {}},
        }),
    )
}

fn a_service_key_is_made_used_listed_and_revoked(database: Database) {
    let company = Company::start(database, json!({"auth": {"login": null, "issued_keys": {}}}));
    let claims = r#"{"groups": ["bots"], "iss": "https://login.example.com", "sub": "admin", "id": "x", "big": 123456789012345678901234567890}"#;
    let made = company.new_key(&["--sub", "ci", "--claims", claims, "--name", "Deploys"]);
    let (id, key) = (text(&made["id"]), text(&made["key"]));
    assert!(key.starts_with("tlk_") && made.as_object().unwrap().len() == 3, "{made}");
    let lasts = humantime::parse_rfc3339(&text(&made["expires"]))
        .unwrap()
        .duration_since(std::time::SystemTime::now())
        .unwrap();
    assert_eq!(lasts.as_secs().div_ceil(3600), 30 * 24);
    let listed = || parse(company.run(&["key", "list", "--json"]).ok())[0].clone();
    assert_eq!((&listed()["id"], &listed()["last_used"]), (&json!(id), &Value::Null));

    let caller = company.caller(&key);
    assert_eq!((&caller["id"], &caller["groups"]), (&json!("issued-key#ci"), &json!(["bots"])));
    assert_has(&company.server.calls()[0].body, "123456789012345678901234567890");
    assert_eq!(get(company.front.at("/v1/tools")).header("x-api-key", &key).fetch().status, 200);
    eventually("its use to be recorded", || listed()["last_used"].is_string());
    let table = company.run(&["key", "list"]).exits(0);
    assert!(table.contains(&id) && table.contains("Deploys") && !table.contains(&key), "{table}");
    for wrong in [&format!("{key}0"), &key[..key.len() - 1], &format!("tlk_{id}_"), "tlk_", &id] {
        company.assert_status(wrong, 401);
    }

    let streams: Vec<_> =
        company.gateways.iter().map(|gateway| gateway.prepare(MODERN).token(&key).listen(&[])).collect();
    company.run(&["key", "revoke", &id]).ok();
    for stream in streams {
        while stream.try_next().is_some() {}
    }
    company.assert_status(&key, 401);
    assert_has(company.run(&["key", "revoke", &id]).exits(1), "trunkline key list");
}

fn a_key_expires_and_ends_with_the_feature(database: Database) {
    let mut company = Company::start(
        database,
        json!({"auth": {"issued_keys": {"max_ttl": "1d"}}, "endpoints": {"team": {}}}),
    );
    assert_has(company.run(&["key", "new", "--sub", "ci", "--ttl", "2d"]).exits(2), "max_ttl (1d)");
    assert_has(company.run(&["key", "new", "--sub", "ci", "--endpoint", "teem"]).exits(2), "team");
    company.wait_status(&text(&company.new_key(&["--sub", "ci", "--ttl", "1s"])["key"]), 401);
    assert_has(company.run(&["key", "list"]).ok(), "expired");

    let [leaked, key] = [0, 1].map(|_| company.run(&["key", "new", "--sub", "ci"]).ok().trim().to_owned());
    assert_lacks(company.run(&["key", "revoke", &leaked]).ok(), &leaked);
    company.wait_status(&leaked, 401);
    company.assert_status(&key, 200);
    company.reconfigure(json!({"auth": {"issued_keys": null}}));
    company.assert_status(&key, 401);
    assert_has(company.run(&["key", "new", "--sub", "ci"]).exits(2), "issued_keys");
}

#[test]
fn a_key_that_is_tied_to_an_endpoint_opens_no_other_route() {
    let company = with_keys(Database::Sqlite, json!({}));
    let (gateway, key) =
        (&company.gateways[0], text(&company.new_key(&["--sub", "ci", "--endpoint", "team"])["key"]));
    for (path, revision) in [("/mcp/team", MODERN), ("/mcp/team/", LEGACY), ("/sse/team", SSE_2024)] {
        Client::new(format!("{}{path}", gateway.url), revision)
            .token(&key)
            .connect()
            .call("a__echo", "{}")
            .ok();
    }
    let routes = "POST /mcp, POST /mcp/other, POST /mcp/team2, POST /mcp/team/other, GET /sse, GET /sse/other, GET /v1/tools, \
        POST /v1/tools/a__echo, POST /v1/batch, POST /v1/execute-tool, GET /v1/jobs/x, GET /openapi.json";
    for (method, path) in routes.split(", ").filter_map(|route| route.split_once(' ')) {
        let response = request(method, company.front.at(path)).bearer_auth(&key).json(&json!({})).fetch();
        assert_eq!(response.status, 403, "{path}");
        assert_has(&response.text, "/mcp/team");
    }
    // A stream that another key of the same service opened is no way round.
    let wide = gateway.prepare(SSE_2024).token(&text(&company.new_key(&["--sub", "ci"])["key"])).connect();
    assert_eq!(
        wide.post_call("a__echo", "{}").with("authorization", &format!("Bearer {key}")).fetch().status,
        403
    );
    assert_eq!(company.server.calls().len(), 3);
}

fn a_personal_key_has_its_owners_current_claims_and_ends_with_their_account(database: Database) {
    let company = with_keys(database, json!({"token_ttl": "1s"}));
    let key = personal_key(&company.browser("ann"), &[]);
    let caller = company.caller(&key);
    assert_eq!(
        (&caller["iss"], &caller["sub"], &caller["scopes"]),
        (&json!(company.provider.issuer), &json!("ann"), &json!(["read", "write"]))
    );
    company.provider.set_user("ann", json!({"groups": ["eng", "ops"]}));
    for gateway in &company.gateways {
        eventually("the key's claims to change", || {
            seen_caller(gateway, &key)["groups"] == json!(["eng", "ops"])
        });
    }
    company.provider.set_user("ann", json!({"groups": ["ops"]}));
    company.wait_status(&key, 401);
    company.provider.set_user("ann", json!({"groups": ["eng"]}));
    company.wait_status(&key, 200);

    company.provider.stop();
    company.wait_logged("the provider can't be asked about a user");
    company.assert_status(&key, 200);
    company.provider.disable("ann");
    company.provider.start();
    company.wait_status(&key, 401);
    assert_eq!(company.provider.state().reuses, 0);

    // A provider's refusal may be a fault of its own, so the key comes back with its owner's next sign-in.
    company.provider.set_user("ann", json!({"groups": ["eng"]}));
    company.assert_status(&key, 401);
    company.sign_in("ann");
    company.assert_status(&key, 200);
}

fn revoke_ends_a_users_grants_personal_keys_and_browser_sign_ins(database: Database) {
    let company = with_keys(database, json!({}));
    let (service_key, (_, bobs)) = (text(&company.new_key(&["--sub", "ann"])["key"]), company.sign_in("bob"));
    for name in ["ann", "Ann@example.com", &format!("{}#ann", company.provider.issuer)] {
        let (browser, (app, tokens)) = (company.browser("ann"), company.sign_in("ann"));
        let (key, code) = (personal_key(&browser, &[]), app.code(&browser, &[]));
        company.assert_status(&key, 200);
        assert_eq!(
            parse(company.run(&["revoke", "--sub", name, "--json"]).ok()),
            json!({"users": 1, "clients": 1, "keys": 1})
        );
        company.wait_status(&tokens.access, 401);
        company.wait_status(&key, 401);
        assert_eq!(browser.get("/console").status, 303);
        // Signing in again brings none of them back.
        company.sign_in("ann");
        assert_error(&app.try_refresh(&tokens), 400, "invalid_grant");
        assert_error(&app.redeem(&code, &[]), 400, "invalid_grant");
        company.assert_status(&key, 401);
        company.run(&["revoke", "--sub", "ann"]).ok();
    }
    let said = company.run(&["revoke", "--sub", "ann"]).exits(1);
    assert_has(&said, "trunkline key revoke");
    assert_has(&said, "Using the store of");
    company.assert_status(&service_key, 200);
    company.assert_status(&bobs.access, 200);
}

#[test]
fn a_key_in_the_config_may_look_like_an_issued_one() {
    let company = Company::start(
        Database::Sqlite,
        json!({"auth": {"issued_keys": {}, "api_keys": [{"key": "tlk_from_the_config", "sub": "old"}]}}),
    );
    assert_eq!(company.caller("tlk_from_the_config")["id"], "api-key#old");
}

fn a_personal_key_stops_after_a_day_in_which_its_owner_could_not_be_checked(database: Database) {
    let mut company = with_keys(database, json!({}));
    let key = personal_key(&company.browser("ann"), &[]);
    company.provider.fail_after_acting(Some(("/userinfo", 403)));
    company.sql("UPDATE users SET checked_at = checked_at - 90000000");
    company.restart();
    company.assert_status(&key, 503);
    company.provider.fail_after_acting(None);
    company.assert_status(&key, 200);
}

fn a_revocation_ends_an_sse_stream_whose_call_is_still_running(database: Database) {
    let company = with_keys(database, json!({}));
    let key = company.new_key(&["--sub", "ci"]);
    let client = company.gateways[0].prepare(SSE_2024).token(&text(&key["key"])).connect();
    company.server.tool("echo", |exchange| exchange.hang());
    assert_eq!(client.post_call("a__echo", "{}").fetch().status, 202);
    eventually("the call to run", || !company.server.calls().is_empty());
    company.run(&["key", "revoke", &text(&key["id"])]).ok();
    eventually("the call to be cancelled", || company.server.cancellations() == 1);
}

on_both_stores!(
    a_service_key_is_made_used_listed_and_revoked,
    a_key_expires_and_ends_with_the_feature,
    a_personal_key_has_its_owners_current_claims_and_ends_with_their_account,
    revoke_ends_a_users_grants_personal_keys_and_browser_sign_ins,
    a_personal_key_stops_after_a_day_in_which_its_owner_could_not_be_checked,
    a_revocation_ends_an_sse_stream_whose_call_is_still_running,
);
