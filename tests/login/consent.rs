//! The consent page, the trip to the provider, and the callback.

use super::kit::*;

fn consent_is_asked_each_time_before_the_provider_and_shows_who_asks(database: Database) {
    let company = Company::with_login(database, json!({"redirect_uris": "https://app.test/cb"}));
    let name = "<img src=x onerror=alert(1)>\u{202e}evil";
    let app =
        App::register(&company.front, json!({"client_name": name, "redirect_uris": ["https://app.test/cb"]}))
            .redirecting_to("https://app.test/cb");
    let browser = company.browser("ann");
    for visits in 0..2 {
        let page = browser.get(&app.authorize_url(&[("scope", "write"), ("prompt", "none")]));
        assert_eq!((page.status, company.provider.authorizations().len()), (200, visits));
        for part in [
            "&lt;img src=x onerror=alert(1)&gt;",
            "<strong>app.test</strong>",
            "<bdi>write</bdi>",
            "Not verified",
            "asks for: openid, email, profile",
        ] {
            assert_has(&page.text, part);
        }
        for part in ["<img src=x", "\u{202e}", "<bdi>read</bdi>"] {
            assert_lacks(&page.text, part);
        }
        assert_has(page.header("content-security-policy"), "frame-ancestors 'none'");
        let cookie = page.header("set-cookie");
        assert!(
            cookie.starts_with("__Host-")
                && ["Secure", "HttpOnly", "SameSite=Lax", "Path=/"].iter().all(|part| cookie.contains(part)),
            "{cookie}"
        );
        app.sign_in(&browser, &[]);
    }
    let denied =
        app.read_answer(&browser.submit(&browser.get(&app.authorize_url(&[])), "Deny", &[]).location());
    assert_eq!((denied["error"].as_str(), company.provider.authorizations().len()), ("access_denied", 2));
    assert_has(&browser.get(&company.app().authorize_url(&[])).text, "a program on this computer");
}

fn a_consent_needs_its_own_cookie_and_token(database: Database) {
    let company = Company::start(database, json!({"allowed_origins": "*"}));
    let (app, victim, attacker) = (company.app(), company.browser("ann"), company.browser("bob"));
    let (page, attackers_page) = (victim.get(&app.authorize_url(&[])), attacker.get(&app.authorize_url(&[])));
    for request in [
        victim.prepare_submit(&page, "Allow", &[]).with("cookie", ""),
        victim.prepare_submit(&page, "Allow", &[("request", "")]),
        victim.prepare_submit(&attackers_page, "Allow", &[]),
        victim.prepare_submit(&page, "Allow", &[]).with("origin", "https://evil.test"),
        victim.prepare_submit(&page, "Allow", &[]).with("origin", "null"),
    ] {
        let response = request.fetch();
        assert_eq!(
            (response.status, response.header("location"), response.header("set-cookie")),
            (403, "", "")
        );
    }
}

fn a_reload_and_two_tabs_both_work(database: Database) {
    let company = Company::start(database, json!({}));
    let (browser, apps) = (company.browser("ann"), [company.app(), company.app()]);
    let tabs = apps.each_ref().map(|app| browser.get(&app.authorize_url(&[])));
    browser.get(&apps[0].authorize_url(&[]));
    let callbacks = tabs.map(|tab| browser.get(&browser.submit(&tab, "Allow", &[]).location()).location());
    for (app, callback) in apps.iter().zip(callbacks).rev() {
        let code = &app.read_answer(&browser.get(&callback).location())["code"];
        assert_eq!(app.redeem(code, &[]).status, 200);
    }
}

fn a_callback_works_once_and_only_in_the_browser_that_began_it(database: Database) {
    let company = Company::start(database, json!({}));
    let (app, browser, other) = (company.app(), company.browser("ann"), company.browser("ann"));
    let refused = |page: Page| assert_eq!((page.status, page.header("location")), (400, ""), "{}", page.text);
    // The attacker consents, and sends the provider's address to a victim, who has a flow of their own under way.
    let allowed = browser.submit(&browser.get(&app.authorize_url(&[])), "Allow", &[]);
    other.callback_for(&app.authorize_url(&[]));
    refused(other.get(&other.get(&allowed.location()).location()));
    assert_has(allowed.header("set-cookie"), "Max-Age=600");

    let callback = browser.get(&allowed.location()).location();
    let with_the_old_cookie = browser.copy();
    assert_has(browser.get(&callback).location(), "code=");
    refused(browser.get(&callback));
    refused(with_the_old_cookie.get(&callback));
    refused(with_the_old_cookie.get(&browser.get(&allowed.location()).location()));
    assert_eq!((company.row_count("grants"), company.provider.grants("authorization_code").len()), (1, 1));
}

fn the_provider_gets_nothing_of_the_clients(database: Database) {
    let company =
        Company::with_login(database, json!({"params": {"domain_hint": "example.com", "prompt": ""}}));
    let app = company.app();
    app.sign_in(
        &company.browser("ann"),
        &[("scope", "write"), ("login_hint", "x"), ("nonce", "the-clients-nonce")],
    );
    app.sign_in(&company.browser("ann"), &[]);
    let [first, second] = <[Params; 2]>::try_from(company.provider.authorizations()).unwrap();
    let mut names: Vec<_> = first.keys().map(String::as_str).collect();
    names.sort_unstable();
    assert_eq!(
        names.join(" "),
        "client_id code_challenge code_challenge_method domain_hint nonce redirect_uri response_type scope state"
    );
    assert_eq!(
        (first["client_id"].as_str(), first["scope"].as_str()),
        ("gateway", "openid email profile offline_access")
    );
    for (name, clients) in
        [("state", STATE), ("nonce", "the-clients-nonce"), ("code_challenge", &challenge_of(VERIFIER))]
    {
        assert!(first[name] != clients && first[name] != second[name], "{name}");
    }
}

fn a_bad_id_token_or_userinfo_signs_nobody_in(database: Database) {
    let company = Company::start(database, json!({}));
    let app = company.app();
    let refused = || assert_eq!(app.answer(&company.browser("ann"), &[])["error"], "server_error");
    for changes in [
        json!({"iss": "https://other.test"}),
        json!({"aud": "another-client"}),
        json!({"aud": ["gateway", "another-client"], "azp": "another-client"}),
        json!({"nonce": "another"}),
        json!({"nonce": null}),
        json!({"exp": now() - 600}),
        json!({"exp": null}),
        json!({"nbf": now() + 600}),
        json!({"iat": now() + 3600}),
        json!({"sub": null}),
    ] {
        company.provider.state().id_token_changes = changes;
        refused();
    }
    company.provider.state().id_token_changes = json!({});
    company.provider.state().userinfo_changes = json!({"sub": "bob"});
    refused();
    company.provider.state().userinfo_changes = json!({"iss": "https://other.test"});
    company.provider.state().signs_with_another_key = true;
    refused();
    company.provider.state().signs_with_another_key = false;
    for issuer in ["&iss=https://other.test", ""] {
        let browser = company.browser("ann");
        let callback = browser.callback_for(&app.authorize_url(&[]));
        let callback = format!("{}{issuer}", callback.split_once("&iss=").unwrap().0);
        assert_eq!(app.read_answer(&browser.get(&callback).location())["error"], "server_error");
    }
    assert_eq!(company.row_count("users"), 0);
    assert_eq!(company.caller(&company.sign_in("ann").1.access)["iss"], company.provider.issuer);
}

fn a_user_who_fails_when_or_whom_the_provider_refuses_is_denied(database: Database) {
    let mut company =
        Company::with_login(database, json!({"when": "'eng' in caller.groups && caller.level > 1"}));
    company.provider.set_user("cy", json!({"groups": ["eng"], "level": 2}));
    for user in ["bob", "ann", "unknown"] {
        assert_eq!(company.app().answer(&company.browser(user), &[])["error"], "access_denied", "{user}");
        assert_eq!(company.browser(user).open("/console").status, 403);
    }
    assert_eq!(company.row_count("users"), 0);

    // A slip in the config shuts users out for as long as it lasts, and deletes nothing.
    let (app, tokens) = company.sign_in("cy");
    company.reconfigure(json!({"auth": {"login": {"when": "caller.level > 2"}}}));
    company.assert_status(&tokens.access, 401);
    for level in [1, 2] {
        company.provider.set_user("cy", json!({"groups": ["eng"], "level": level}));
        assert_error(&app.try_refresh(&tokens), 400, "invalid_grant");
        assert_eq!(app.answer(&company.browser("cy"), &[])["error"], "access_denied");
    }
    company.reconfigure(json!({"auth": {"login": {"when": null}}}));
    company.assert_status(&app.refresh(&tokens).access, 200);
}

fn a_caller_is_the_same_by_login_and_by_jwt(database: Database) {
    let mut company = Company::plan(database, Shape::Standard, json!({}));
    let issuer = company.provider.issuer.clone();
    let rule = json!({"allow": "*", "when": format!("caller.iss == '{issuer}' && caller.sub == 'ann' && 'eng' in caller.groups")});
    company.try_reconfigure(json!({"policy": [rule], "auth": {"jwt": [{"issuer": issuer, "audience": AUDIENCE, "secret": SECRET}]}}));
    let company = company.started();
    let by_jwt = company.caller(&token_with(json!({"iss": issuer, "sub": "ann", "groups": ["eng"]})));
    let by_login = company.caller(&company.sign_in("ann").1.access);
    assert_eq!(
        (&by_login["id"], &by_login["slug"], &by_login["email"]),
        (&by_jwt["id"], &by_jwt["slug"], &json!("ann@example.com"))
    );
    assert_eq!(
        company.gateways[0].prepare(MODERN).token(&company.sign_in("bob").1.access).tool_names(),
        [""; 0]
    );
}

fn no_parameter_leads_off_the_gateway_after_a_sign_in(database: Database) {
    let company = Company::start(database, json!({}));
    let evil = "https://evil.test/";
    let query =
        encode(&["next", "return_to", "redirect_uri", "url", "state", "link"].map(|name| (name, evil)));
    for path in [
        "/console",
        "/console/keys",
        "/console/sign-in",
        "/console//evil.test",
        "/console/%2F%2Fevil.test",
        "/oauth/callback",
    ] {
        let browser = company.browser("ann");
        let is_elsewhere = |next: &str| {
            !next.starts_with(&format!("{PUBLIC_URL}/")) && !next.starts_with(&company.provider.issuer)
        };
        let page = browser.follow_until(browser.get(&format!("{path}?{query}")), is_elsewhere);
        assert_eq!(page.header("location"), "", "{path}");
    }
    assert_eq!(
        company.browser("ann").open("/console/keys?q=a").url,
        format!("{PUBLIC_URL}/console/keys?q=a")
    );
}

fn a_provider_may_post_its_answer(database: Database) {
    let company = Company::start(database, json!({}));
    let (app, browser) = (company.app(), company.browser("ann"));
    let answer = params_of(&browser.callback_for(&app.authorize_url(&[])));
    let posted = request("POST", company.front.at("/oauth/callback"))
        .header("origin", &company.provider.url)
        .form(&answer)
        .fetch();
    assert_has(browser.get(posted.header("location")).location(), "code=");
}

fn a_sign_in_that_meets_an_outage_can_be_taken_up_again(database: Database) {
    let company = Company::start(database, json!({}));
    let (app, browser) = (company.app(), company.browser("ann"));
    company.provider.stop();
    let page = browser.get(&app.authorize_url(&[]));
    assert_eq!(browser.submit(&page, "Allow", &[]).status, 503);
    company.provider.start();
    let callback = browser.get(&browser.submit(&page, "Allow", &[]).location()).location();
    company.set_store_down(true);
    assert_eq!(browser.get(&callback).status, 503);
    company.set_store_down(false);
    assert_has(browser.get(&callback).location(), "code=");
}

#[test]
fn on_loopback_no_public_url_is_needed_and_localhost_works_too() {
    let company = Company::start(Database::Sqlite, json!({"public_url": null, "cluster": null}));
    let (app, browser) = (company.app(), company.browser("ann"));
    let localhost = company.front.url.replace("127.0.0.1", "localhost");
    let address = app.authorize_url(&[("resource", &format!("{localhost}/mcp"))]).replacen(
        &company.front.url,
        &localhost,
        1,
    );
    let code = &app.read_answer(&browser.authorize(&address))["code"];
    company.assert_status(&Tokens::from(app.redeem(code, &[])).access, 200);
    let signed_in = browser
        .follow_until(browser.get(&format!("{localhost}/console")), |next| next.contains("/oauth/callback"));
    // Cookies ignore ports, so the path is all that keeps this one from a client's callback.
    assert_has(browser.get(&signed_in.location()).header("set-cookie"), "Path=/console");
    assert_eq!(browser.open("/console").status, 200);
    assert_eq!(
        try_register(&company.front, json!({"redirect_uris": ["http://127.0.0.1:1/console/cb"]})).status,
        400
    );
}

#[test]
fn a_callback_whose_code_is_refused_is_used_up() {
    let company = Company::start(Database::Sqlite, json!({}));
    let browser = company.browser("ann");
    let made_up = browser.callback_for(&company.app().authorize_url(&[])).replace("code=", "code=x");
    assert_has(browser.copy().get(&made_up).location(), "error=server_error");
    assert_eq!(browser.get(&made_up).status, 400);
    assert_eq!(company.provider.grants("authorization_code").len(), 1);
}

#[test]
fn a_wrong_client_secret_is_named_by_check_and_is_not_taken_for_an_outage() {
    let mut company = Company::start(Database::Sqlite, json!({}));
    let (app, tokens) = company.sign_in("ann");
    company.reconfigure(json!({"auth": {"login": {"client_secret": "wrong"}}}));
    assert_has(
        company.run(&["check", "--connect"]).exits(1),
        "check `auth.login.client_id` and `client_secret`",
    );
    assert_has(
        &app.answer(&company.browser("ann"), &[])["error_description"],
        "the gateway's own credentials",
    );
    let refresh = app.try_refresh(&tokens);
    assert_eq!(refresh.status, 503);
    assert_has(&refresh.text, "the gateway's own credentials");
}

on_both_stores!(
    consent_is_asked_each_time_before_the_provider_and_shows_who_asks,
    a_consent_needs_its_own_cookie_and_token,
    a_reload_and_two_tabs_both_work,
    a_callback_works_once_and_only_in_the_browser_that_began_it,
    the_provider_gets_nothing_of_the_clients,
    a_bad_id_token_or_userinfo_signs_nobody_in,
    a_user_who_fails_when_or_whom_the_provider_refuses_is_denied,
    a_caller_is_the_same_by_login_and_by_jwt,
    no_parameter_leads_off_the_gateway_after_a_sign_in,
    a_provider_may_post_its_answer,
    a_sign_in_that_meets_an_outage_can_be_taken_up_again,
);
