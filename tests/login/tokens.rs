//! Codes, and what an access token is good for.

use super::kit::*;
use crate::access::kit::DOORS;

fn pkce_with_s256_is_required(database: Database) {
    let company = Company::start(database, json!({}));
    let (app, browser) = (company.app(), company.browser("ann"));
    for changes in [
        &[("code_challenge", "")][..],
        &[("code_challenge_method", "")],
        &[("code_challenge_method", "plain")],
        &[("code_challenge", "short")],
    ] {
        assert_eq!(
            app.read_answer(&browser.get(&app.authorize_url(changes)).location())["error"],
            "invalid_request"
        );
    }
    let code = app.code(&browser, &[]);
    assert_error(&app.redeem(&code, &[("code_verifier", "")]), 400, "invalid_request");
    for wrong in [challenge_of(VERIFIER), "v".repeat(43)] {
        assert_error(&app.redeem(&code, &[("code_verifier", &wrong)]), 400, "invalid_grant");
    }
    assert_error(&company.app().redeem(&code, &[]), 400, "invalid_grant");
    assert_error(&app.redeem(&code, &[("grant_type", "password")]), 400, "unsupported_grant_type");
    assert_eq!(app.redeem(&code, &[]).status, 200);
}

fn a_code_is_used_once_and_a_valid_replay_ends_only_its_grant(database: Database) {
    let company = Company::start(database, json!({}));
    let (app, other_device) = company.sign_in("ann");
    let code = app.code(&company.browser("ann"), &[]);
    let statuses = at_once(20, |_| app.redeem(&code, &[]).status);
    assert_eq!([200, 400].map(|wanted| statuses.iter().filter(|status| **status == wanted).count()), [1, 19]);

    let code = app.code(&company.browser("ann"), &[]);
    let tokens = Tokens::from(app.redeem(&code, &[]));
    assert_error(&app.redeem(&code, &[("code_verifier", &"v".repeat(43))]), 400, "invalid_grant");
    let tokens = app.refresh(&tokens);
    company.assert_status(&tokens.access, 200);
    assert_error(&app.redeem(&code, &[]), 400, "invalid_grant");
    company.wait_status(&tokens.access, 401);
    assert_error(&app.try_refresh(&tokens), 400, "invalid_grant");
    company.assert_status(&app.refresh(&other_device).access, 200);
}

fn a_code_lasts_a_minute(database: Database) {
    let company = Company::start(database, json!({}));
    let app = company.app();
    let code = app.code(&company.browser("ann"), &[]);
    company.sql("UPDATE grants SET expires_at = expires_at - 60000");
    assert_error(&app.redeem(&code, &[]), 400, "invalid_grant");
}

fn a_resource_may_be_missing_or_doubled_but_not_foreign(database: Database) {
    let company = Company::start(database, json!({"endpoints": {"team": {}}}));
    let app = company.app();
    let own = |path| format!("{PUBLIC_URL}{path}");
    let (mcp, team, sse) = (own("/mcp"), own("/mcp/team"), own("/sse"));
    for resources in [
        &[("resource", "")][..],
        &[("resource", &mcp), ("resource", &mcp)],
        &[("resource", &team)],
        &[("resource", &sse), ("resource", PUBLIC_URL)],
    ] {
        let code = app.code(&company.browser("ann"), resources);
        let foreign = [("resource", mcp.as_str()), ("resource", "https://gateway.test.evil.test/mcp")];
        assert_error(&app.redeem(&code, &foreign), 400, "invalid_target");
        let tokens = Tokens::from(app.redeem(&code, resources));
        assert_error(&app.prepare_refresh(&tokens.refresh, &foreign).fetch(), 400, "invalid_target");
        let tokens = Tokens::from(app.prepare_refresh(&tokens.refresh, resources).fetch());
        for path in ["/mcp", "/mcp/team"] {
            Client::new(company.front.at(path), MODERN).token(&tokens.access).call("a__echo", "{}").ok();
        }
    }
}

fn only_known_scopes_that_the_user_may_have_are_granted(database: Database) {
    let mut company = Company::start(database, json!({}));
    company
        .provider
        .set_user("ann", json!({"groups": ["eng"], "scope": "admin", "scopes": ["admin"], "scp": "admin"}));
    let granted = |company: &Company, user: &str, scope: &str| {
        let tokens = company.app().sign_in(&company.browser(user), &[("scope", scope)]);
        assert_eq!(
            company.caller(&tokens.access)["scopes"],
            json!(tokens.scope.split_whitespace().collect::<Vec<_>>())
        );
        tokens.scope
    };
    for (asked, given) in
        [("", "read write"), ("offline_access", "read write"), ("read admin openid", "read"), ("admin", "")]
    {
        assert_eq!(granted(&company, "ann", asked), given);
    }
    let (app, earlier) = company.sign_in("bob");
    company.reconfigure(json!({"auth": {"login": {"scopes": "'eng' in caller.groups ? ['read', 'write', 'deploy'] : ['read']"}}}));
    assert_eq!(granted(&company, "ann", "deploy admin"), "deploy");
    assert_eq!(granted(&company, "bob", "read write deploy"), "read");
    assert_eq!(
        (company.caller(&earlier.access)["scopes"].clone(), app.refresh(&earlier).scope),
        (json!(["read"]), "read".into())
    );

    let (app, tokens) = company.sign_in("ann");
    let narrowed = Tokens::from(app.prepare_refresh(&tokens.refresh, &[("scope", "read deploy")]).fetch());
    assert_eq!((narrowed.scope.as_str(), app.refresh(&narrowed).scope.as_str()), ("read", "read write"));
}

fn only_an_access_token_is_a_bearer_and_none_opens_the_console(database: Database) {
    let mut company = Company::plan(database, Shape::Standard, json!({"auth": {"issued_keys": {}}}));
    company.setup.write("key.pem", Certificates::generate().key);
    company.try_reconfigure(json!({"upstreams": {"a": {"credentials": {"signed_jwt": {"key_file": "key.pem", "audience": PUBLIC_URL}}}}}));
    let company = company.started();
    let (app, tokens) = company.sign_in("ann");
    let browser = company.browser("ann");
    browser.open("/console");
    let code = app.code(&browser, &[]);
    browser.callback_for(&app.authorize_url(&[]));
    let client = company.gateways[0].prepare(LEGACY).token(&tokens.access).connect();
    client.call("a__echo", "{}").ok();
    let signed_jwt = company.server.calls()[0].header("authorization").replace("Bearer ", "");
    let cookies: Vec<_> = browser.cookies.lock().values().cloned().collect();
    assert_eq!(cookies.len(), 3);
    let providers = company.provider.state().secrets.clone();
    for other in [&tokens.refresh, &code, &client.session, &signed_jwt, &app.id]
        .into_iter()
        .chain(&cookies)
        .chain(&providers)
    {
        company.assert_status(other, 401);
        company.assert_status(&format!("tla_{other}"), 401);
    }
    for other in [&tokens.access, &code] {
        assert_error(&app.prepare_refresh(other, &[]).fetch(), 400, "invalid_grant");
    }
    assert_error(&app.redeem(&tokens.refresh, &[]), 400, "invalid_grant");
    assert_eq!(get(company.front.at("/v1/tools")).header("x-api-key", &tokens.access).fetch().status, 401);

    for secret in [&tokens.access, &text(&company.new_key(&["--sub", "ci"])["key"])] {
        let cookie = format!("__Host-trunkline-session={secret}");
        let response = get(company.front.at("/console/keys"))
            .bearer_auth(secret)
            .header("x-api-key", secret)
            .header("cookie", cookie)
            .fetch();
        assert_has(response.header("location"), &company.provider.issuer);
    }
}

fn a_token_works_at_every_door_and_steps_up_for_a_scope(database: Database) {
    let policy = json!([{"allow": "a__echo", "scopes": "write"}]);
    let company =
        Company::start(database, json!({"policy": policy, "endpoints": {"search": {"discovery": "search"}}}));
    let (app, browser) = (company.app(), company.browser("ann"));
    let [weak, strong] =
        ["read", "read write"].map(|scope| app.sign_in(&browser, &[("scope", scope)]).access);
    for door in DOORS {
        door.call(&company.gateways[0], &weak, "a__echo", "{}").is("insufficient_scope");
        door.call(&company.gateways[0], &strong, "a__echo", "{}").is("ok");
    }
}

fn one_refresh_right_after_a_lack_of_scope_is_sent_to_the_user(database: Database) {
    let company = Company::start(database, json!({"policy": [{"allow": "a__echo", "scopes": "write"}]}));
    let app = company.app();
    let mut tokens = app.sign_in(&company.browser("ann"), &[("scope", "read")]);
    for revision in ERAS {
        assert_eq!(
            company.gateways[0]
                .prepare(revision)
                .token(&tokens.access)
                .connect()
                .call("a__echo", "{}")
                .http
                .status,
            403
        );
        if revision == LEGACY {
            assert_error(&app.try_refresh(&tokens), 400, "consent_required");
        }
        tokens = app.refresh(&tokens);
        assert_eq!(tokens.scope, "read");
    }
}

fn a_client_revokes_only_its_own_tokens_and_open_streams_end_everywhere(database: Database) {
    let company = Company::start(database, json!({}));
    let (other_app, others) = company.sign_in("ann");
    for by_refresh_token in [true, false] {
        let (app, tokens) = company.sign_in("ann");
        let listen = |token: &str| -> Vec<_> {
            let clients = company.gateways.iter().flat_map(|gateway| {
                [MODERN, LEGACY, SSE_2024].map(|it| gateway.prepare(it).token(token).connect())
            });
            clients.map(|client| client.listen(&[])).collect()
        };
        let (streams, others_streams) = (listen(&tokens.access), listen(&others.access));
        let token = if by_refresh_token { &tokens.refresh } else { &tokens.access };
        assert_eq!(other_app.revoke(token).status, 200);
        assert_eq!(app.revoke(&format!("{}0", &tokens.refresh)).status, 200);
        company.assert_status(&app.refresh(&tokens).access, 200);

        assert_eq!(app.revoke(token).status, 200);
        for stream in streams {
            while stream.try_next().is_some() {}
        }
        company.assert_status(&tokens.access, 401);
        assert_error(&app.try_refresh(&tokens), 400, "invalid_grant");
        company.server.tool(&format!("new_{by_refresh_token}"), |call| call.echo());
        for stream in others_streams {
            company.server.push("notifications/tools/list_changed", json!({}));
            stream.until("notifications/tools/list_changed");
        }
    }
}

#[test]
fn a_call_that_waits_for_its_user_does_not_run_once_its_token_is_revoked() {
    let company =
        Company::start(Database::Sqlite, json!({"policy": [{"allow": "*"}, {"confirm": "a__echo"}]}));
    let ((app, tokens), (_, second)) = (company.sign_in("ann"), company.sign_in("ann"));
    let connect =
        |tokens: &Tokens| company.gateways[0].prepare(LEGACY).askable().token(&tokens.access).connect();
    let call = connect(&tokens).begin_call("a__echo", "{}");
    let question = call.until("elicitation/create");
    app.revoke(&tokens.access);
    connect(&second).respond(&question, json!({"action": "accept", "content": {}}));
    assert_eq!(call.finish().result()["isError"], true);
    assert!(company.server.calls().is_empty());
}

fn token_exchange_sends_the_providers_own_token(database: Database) {
    let exchange = Backend::answering(200, json!({"access_token": "for-the-upstream", "expires_in": 600}));
    let credentials = json!({"token_exchange": {"token_url": exchange.url, "client_id": "gateway"}});
    let company = Company::start(database, json!({"upstreams": {"a": {"credentials": credentials}}}));
    for user in ["ann", "bob"] {
        company.caller(&company.sign_in(user).1.access);
        let sent = params_of(&exchange.requests().last().unwrap().body);
        assert_eq!(company.provider.owner_of(&sent["subject_token"]).as_deref(), Some(user));
    }
    assert_eq!(company.server.calls()[0].header("authorization"), "Bearer for-the-upstream");
}

on_both_stores!(
    pkce_with_s256_is_required,
    a_code_is_used_once_and_a_valid_replay_ends_only_its_grant,
    a_code_lasts_a_minute,
    a_resource_may_be_missing_or_doubled_but_not_foreign,
    only_known_scopes_that_the_user_may_have_are_granted,
    only_an_access_token_is_a_bearer_and_none_opens_the_console,
    a_token_works_at_every_door_and_steps_up_for_a_scope,
    one_refresh_right_after_a_lack_of_scope_is_sent_to_the_user,
    a_client_revokes_only_its_own_tokens_and_open_streams_end_everywhere,
    token_exchange_sends_the_providers_own_token,
);
