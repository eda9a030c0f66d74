//! Metadata, registration, and where codes may go.

use super::kit::*;

/// The client or its redirect is refused on a page of the gateway's own.
#[track_caller]
pub fn assert_refused_here(company: &Company, app: &App) -> Page {
    let page = company.browser("ann").get(&app.authorize_url(&[]));
    assert_eq!((page.status, page.header("location")), (400, ""), "{}", app.redirect);
    assert_has(&page.text, "This application can't sign you in");
    page
}

fn the_issuer_is_the_same_bytes_everywhere_also_under_a_prefix(database: Database) {
    let issuer = "https://gateway.test/team/gateway";
    let jwt = json!([{"issuer": ISSUER, "audience": AUDIENCE, "secret": SECRET}]);
    let company = Company::start(database, json!({"public_url": format!("{issuer}/"), "auth": {"jwt": jwt}}));
    let front = Front::new(issuer, company.gateways.iter().map(|gateway| gateway.url.clone()).collect());
    let challenge = post(front.at("/mcp"), "{}").fetch();
    assert_has(
        challenge.header("www-authenticate"),
        format!("{issuer}/.well-known/oauth-protected-resource/mcp"),
    );
    let resource = get(front.at("/.well-known/oauth-protected-resource/mcp")).fetch().json();
    assert_eq!(resource["authorization_servers"], json!([issuer, ISSUER]));
    let known = "/.well-known/oauth-authorization-server";
    for path in
        [known.into(), format!("{known}/team/gateway"), format!("{known}/mcp"), format!("/mcp{known}")]
    {
        let metadata = get(front.at(&path)).fetch().json();
        assert_eq!(
            (&metadata["issuer"], &metadata["token_endpoint"]),
            (&json!(issuer), &json!(format!("{issuer}/oauth/token"))),
            "{path}"
        );
    }
    for path in ["/.well-known/openid-configuration".into(), format!("{known}/elsewhere")] {
        assert_eq!(get(front.at(&path)).fetch().status, 404, "{path}");
    }
    // `sign_in` checks `iss`.
    let tokens = App::register(&front, json!({})).sign_in(&UserAgent::new(&front, "ann"), &[]);
    company.assert_status(&tokens.access, 200);
    assert_eq!(company.provider.authorizations()[0]["redirect_uri"], format!("{issuer}/oauth/callback"));
}

fn the_metadata_offers_s256_public_clients_and_offline_access(database: Database) {
    let company = Company::start(database, json!({}));
    let metadata = get(company.front.at("/.well-known/oauth-authorization-server")).fetch().json();
    assert_eq!(metadata["code_challenge_methods_supported"], json!(["S256"]));
    assert_eq!(metadata["token_endpoint_auth_methods_supported"][0], "none");
    assert_eq!(metadata["scopes_supported"], json!(["read", "write", "offline_access"]));
    assert_eq!(metadata["client_id_metadata_document_supported"], true);
    let resource = get(company.front.at("/.well-known/oauth-protected-resource/mcp")).fetch();
    assert_eq!(resource.json()["scopes_supported"], json!(["read", "write"]));
    assert_has(
        post(company.front.at("/mcp"), "{}").fetch().header("www-authenticate"),
        r#"scope="read write""#,
    );
}

fn clients_that_register_as_real_ones_do_sign_in(database: Database) {
    let company = Company::start(database, json!({}));
    let cursor = [
        "http://localhost:8787/callback",
        "https://www.cursor.com/agents/mcp/oauth/callback",
        "cursor://anysphere.cursor-mcp/oauth/callback",
    ];
    let more_grants = [
        "authorization_code",
        "refresh_token",
        "urn:ietf:params:oauth:grant-type:jwt-bearer",
        "urn:ietf:params:oauth:grant-type:device_code",
    ];
    for (name, redirect_uris, method) in [
        ("claude.ai", &["https://claude.ai/api/mcp/auth_callback"][..], json!("client_secret_post")),
        ("VS Code", &["http://127.0.0.1:33418/", "https://vscode.dev/redirect"], json!("none")),
        ("Cursor", &cursor, json!("none")),
        (
            "ChatGPT",
            &[
                "https://chatgpt.com/connector_platform_oauth_redirect",
                "https://chatgpt.com/connector/oauth/a1-B_2",
            ],
            json!("private_key_jwt"),
        ),
        ("Gemini CLI", &["http://localhost:7777/oauth/callback"], json!("none")),
        ("mcp-remote", &["http://localhost:3335/oauth/callback"], json!("none")),
        (
            "Inspector",
            &["http://localhost:6274/oauth/callback", "http://127.0.0.1:6276/oauth/callback"],
            json!(null),
        ),
    ] {
        let metadata = json!({"client_name": name, "redirect_uris": redirect_uris, "token_endpoint_auth_method": method, "grant_types": more_grants});
        let app = App::register(&company.front, metadata);
        for app in redirect_uris.iter().map(|uri| app.redirecting_to(uri)) {
            let tokens =
                app.refresh(&app.sign_in(&company.browser("ann"), &[("scope", "read offline_access")]));
            assert_eq!(company.caller(&tokens.access)["sub"], "ann", "{name}");
        }
    }
}

fn a_web_page_of_any_origin_can_get_tokens_but_not_call_with_them(database: Database) {
    let company = Company::start(database, json!({}));
    let origin = "http://localhost:6274";
    for path in [
        "/oauth/token",
        "/oauth/register",
        "/.well-known/oauth-authorization-server",
        "/.well-known/oauth-protected-resource/mcp",
    ] {
        let preflight = request("OPTIONS", company.front.at(path))
            .header("origin", origin)
            .header("access-control-request-method", "POST")
            .fetch();
        assert_eq!(
            (preflight.status, preflight.header("access-control-allow-origin")),
            (200, origin),
            "{path}"
        );
        assert_eq!(preflight.header("access-control-allow-credentials"), "");
    }
    let (app, tokens) = company.sign_in("ann");
    let refreshed = app.prepare_refresh(&tokens.refresh, &[]).header("origin", origin).fetch();
    assert_eq!((refreshed.status, refreshed.header("access-control-allow-origin")), (200, origin));
    assert_eq!(
        get(company.front.at("/v1/tools"))
            .bearer_auth(&tokens.access)
            .header("origin", origin)
            .fetch()
            .status,
        403
    );
    assert_eq!(
        get(company.front.at("/.well-known/oauth-authorization-server"))
            .header("host", "evil.test")
            .fetch()
            .status,
        403
    );
}

fn a_loopback_redirect_matches_on_any_port_and_all_else_exactly(database: Database) {
    let company = Company::with_login(database, json!({"redirect_uris": "https://app.test/cb"}));
    let app = App::register(
        &company.front,
        json!({"redirect_uris": ["http://localhost/callback", "http://127.0.0.1:33418/", "https://app.test/cb"]}),
    );
    for uri in ["http://localhost:51234/callback", "http://127.0.0.1:9/", "https://app.test/cb"] {
        let app = app.redirecting_to(uri);
        let code = app.code(&company.browser("ann"), &[]);
        assert_error(
            &app.redeem(&code, &[("redirect_uri", "http://localhost:1/callback")]),
            400,
            "invalid_grant",
        );
        assert_eq!(app.redeem(&code, &[]).status, 200, "{uri}");
    }
    for uri in [
        "http://127.0.0.1/callback",
        "http://localhost/callback/x",
        "https://app.test/cb/",
        "https://app.test:444/cb",
        "https://app.test/cb?x=1",
        "",
    ] {
        assert_refused_here(&company, &app.redirecting_to(uri));
    }
}

fn a_redirect_that_the_config_does_not_allow_gets_no_code(database: Database) {
    let mut company = Company::with_login(database, json!({"redirect_uris": "https://app.test/cb"}));
    assert_error(
        &try_register(&company.front, json!({"redirect_uris": ["https://evil.test/cb"]})),
        400,
        "invalid_redirect_uri",
    );
    let mixed = json!({"redirect_uris": ["https://evil.test/cb", REDIRECT, "https://app.test/cb"]});
    assert_eq!(
        try_register(&company.front, mixed.clone()).json()["redirect_uris"],
        json!([REDIRECT, "https://app.test/cb"])
    );
    let app = App::register(&company.front, mixed);
    assert_refused_here(&company, &app.redirecting_to("https://evil.test/cb"));
    app.sign_in(&company.browser("ann"), &[]);

    // An id holds its own redirects, so one that was written by hand must gain nothing.
    let forged = crate::access::kit::base64url(
        json!({"i": "", "n": "Forged", "r": ["https://evil.test/cb"]}).to_string(),
    );
    assert_refused_here(
        &company,
        &App::with_id(&company.front, &format!("tlc1_{forged}")).redirecting_to("https://evil.test/cb"),
    );

    let remote = app.redirecting_to("https://app.test/cb").sign_in(&company.browser("ann"), &[]);
    company.reconfigure(json!({"auth": {"login": {"redirect_uris": []}}}));
    company.assert_status(&remote.access, 401);
    assert_error(&app.try_refresh(&remote), 400, "invalid_grant");
    assert_refused_here(&company, &app.redirecting_to("https://app.test/cb"));
}

fn some_redirects_are_never_allowed(database: Database) {
    let company = Company::with_login(database, json!({"redirect_uris": "*"}));
    let app = App::register(
        &company.front,
        json!({"redirect_uris": ["https://any.test/cb", "com.example.app:/cb", "http://localhost/cb"]}),
    );
    app.redirecting_to("com.example.app:/cb").sign_in(&company.browser("ann"), &[]);
    // Nor does an error lead to a stranger's address, since that would take no click.
    let invalid = app.redirecting_to("https://any.test/cb").authorize_url(&[("response_type", "")]);
    assert_eq!(company.browser("ann").get(&invalid).status, 400);
    for uri in [
        "javascript:alert(1)",
        "JavaScript://any.test/%0aalert(1)",
        "data:text/html,x",
        "file:///etc/passwd",
        "http://any.test/cb",
        "http://localhost.any.test/cb",
        "https://any.test/cb#x",
        "http://localhost/cb#",
        "https://user@any.test/cb",
        "http://@localhost/cb",
        "https://any.test/x/../cb",
        "http://localhost/x/%2E%2e/cb",
        "https://any.test\\@evil.test/cb",
        "http://local\thost/cb",
        "https:any.test/cb",
        "/cb",
    ] {
        assert_error(
            &try_register(&company.front, json!({"redirect_uris": [uri]})),
            400,
            "invalid_redirect_uri",
        );
        assert_refused_here(&company, &app.redirecting_to(uri));
    }
}

fn only_a_known_client_is_told_of_errors_by_redirect(database: Database) {
    let company = Company::start(database, json!({}));
    for id in ["unknown", "tlc1_x", "<script>alert(1)</script>", "a\0b", "http://plain.test/client.json", ""]
    {
        assert_lacks(&assert_refused_here(&company, &App::with_id(&company.front, id)).text, "alert(1)");
    }
    let (app, long) = (company.app(), "s".repeat(3000));
    for (changes, error) in [
        (&[("response_type", "token")][..], "unsupported_response_type"),
        (&[("response_type", "")], "invalid_request"),
        (&[("response_mode", "fragment")], "invalid_request"),
        (&[("scope", "read"), ("scope", "write")], "invalid_request"),
        (&[("resource", "https://other.test/mcp")], "invalid_target"),
    ] {
        let answer = app.read_answer(&company.browser("ann").get(&app.authorize_url(changes)).location());
        assert_eq!((answer["error"].as_str(), answer.get("code")), (error, None), "{changes:?}");
    }
    assert_has(
        company.browser("ann").get(&app.authorize_url(&[("state", &long)])).location(),
        "error=invalid_request",
    );
    assert_has(company.browser("ann").authorize(&app.authorize_url(&[("state", &long[..2000])])), "code=");
    assert_eq!(company.provider.authorizations().len(), 1);
}

fn a_client_with_a_secret_must_send_it(database: Database) {
    let by_hand = json!({"client_id": "my app", "client_secret": "its secret: +%41", "name": "Ours", "redirect_uris": "https://ours.test/cb"});
    let mut company = Company::with_login(database, json!({"clients": [by_hand]}));
    let mut ours = App::with_id(&company.front, "my app").redirecting_to("https://ours.test/cb");
    ours.secret = "its secret: +%41".into();
    let registered =
        App::register(&company.front, json!({"token_endpoint_auth_method": "client_secret_basic"}));
    let mut signed_in = Vec::new();
    for app in [&ours, &registered] {
        let code = app.code(&company.browser("ann"), &[]);
        assert_error(&app.redeem(&code, &[("client_secret", "")]), 401, "invalid_client");
        assert_error(&app.redeem(&code, &[("client_secret", "wrong")]), 401, "invalid_client");
        let mut tokens = Tokens::from(app.redeem(&code, &[]));
        let encoded = |text: &str| encode(&[("", text)])[1..].to_owned();
        for (id, secret) in [(app.id.clone(), app.secret.clone()), (encoded(&app.id), encoded(&app.secret))] {
            let request = app.prepare_refresh(&tokens.refresh, &[("client_id", ""), ("client_secret", "")]);
            tokens = request.basic_auth(id, Some(secret)).fetch().into();
        }
        signed_in.push(tokens);
    }

    company.reconfigure(json!({"auth": {"login": {"registration": []}}}));
    assert_eq!(try_register(&company.front, json!({})).status, 404);
    assert_eq!(
        get(company.front.at("/.well-known/oauth-authorization-server"))
            .fetch()
            .json()
            .get("registration_endpoint"),
        None
    );
    company.assert_status(&signed_in[0].access, 200);
    company.assert_status(&signed_in[1].access, 401);
    company.reconfigure(json!({"auth": {"login": {"clients": []}}}));
    company.assert_status(&signed_in[0].access, 401);
    assert_error(&ours.try_refresh(&signed_in[0]), 401, "invalid_client");
}

fn a_flood_of_registrations_and_unfinished_sign_ins_stores_nothing_and_evicts_nobody(database: Database) {
    let company = Company::start(database, json!({}));
    let (signed_in, tokens) = company.sign_in("ann");
    let (waiting, browser) = (company.app(), company.browser("bob"));
    let callback = browser.callback_for(&waiting.authorize_url(&[]));
    let rows = || TABLES.map(|table| company.row_count(table));
    let before = rows();

    at_once(4, |_| {
        let stranger = company.browser("nobody");
        for round in 0..250 {
            let app = company.app();
            if round % 10 == 0 {
                let callback =
                    stranger.submit(&stranger.get(&app.authorize_url(&[])), "Allow", &[]).location();
                let made_up = encode(&[
                    ("code", "made-up"),
                    ("state", &params_of(&callback)["state"]),
                    ("iss", &company.provider.issuer),
                ]);
                assert_has(
                    stranger.copy().get(&format!("/oauth/callback?{made_up}")).location(),
                    "error=server_error",
                );
            }
        }
        assert!(stranger.cookies.lock().values().map(String::len).sum::<usize>() < 7000);
    });
    let many: Vec<_> = (0..200).map(|port| format!("http://127.0.0.1:{port}/")).collect();
    assert_error(
        &try_register(&company.front, json!({"redirect_uris": many})),
        400,
        "invalid_client_metadata",
    );
    assert_error(
        &try_register(&company.front, json!({"more": "x".repeat(20_000)})),
        400,
        "invalid_client_metadata",
    );

    assert_eq!(rows(), before);
    company.assert_status(&signed_in.refresh(&tokens).access, 200);
    let code = &waiting.read_answer(&browser.get(&callback).location())["code"];
    assert_eq!(company.caller(&Tokens::from(waiting.redeem(code, &[])).access)["sub"], "bob");
}

on_both_stores!(
    the_issuer_is_the_same_bytes_everywhere_also_under_a_prefix,
    the_metadata_offers_s256_public_clients_and_offline_access,
    clients_that_register_as_real_ones_do_sign_in,
    a_web_page_of_any_origin_can_get_tokens_but_not_call_with_them,
    a_loopback_redirect_matches_on_any_port_and_all_else_exactly,
    a_redirect_that_the_config_does_not_allow_gets_no_code,
    some_redirects_are_never_allowed,
    only_a_known_client_is_told_of_errors_by_redirect,
    a_client_with_a_secret_must_send_it,
    a_flood_of_registrations_and_unfinished_sign_ins_stores_nothing_and_evicts_nobody,
);
