//! Refresh tokens, and following the user's account at the provider.

use super::kit::*;

/// Waits until the gateway has noted that the latest refresh tokens were sent.
fn wait_delivered(company: &Company) {
    eventually("the delivery to be noted", || {
        company.row_count("grants WHERE generation > 1 AND delivered_at = 0") == 0
    });
}

fn parallel_refreshes_get_one_successor_and_use_the_providers_token_once(database: Database) {
    let company = Company::start(database, json!({}));
    let (app, mut tokens) = company.sign_in("ann");
    for _ in 0..3 {
        let results = at_once(20, |_| app.refresh(&tokens));
        assert!(results.iter().all(|it| it.refresh == results[0].refresh && it.refresh != tokens.refresh));
        results.iter().for_each(|it| company.assert_status(&it.access, 200));
        tokens = results[0].clone();
    }
    assert_eq!(company.provider.state().reuses, 0);
}

fn a_replaced_token_works_inside_the_window_and_ends_its_grant_after(database: Database) {
    let mut company = Company::start(database, json!({}));
    let (app, first) = company.sign_in("ann");
    let other_device = app.sign_in(&company.browser("ann"), &[]);
    let second = app.refresh(&first);
    assert_eq!(app.refresh(&first).refresh, second.refresh);
    let third = app.refresh(&second);
    assert_eq!(app.refresh(&first).refresh, third.refresh);

    company.reconfigure(json!({"auth": {"login": {"reuse_window": "0s"}}}));
    let forged = Tokens { refresh: first.refresh.replacen("_1_", "_2_", 1), ..first.clone() };
    assert_error(&app.try_refresh(&forged), 400, "invalid_grant");
    assert_error(&company.app().try_refresh(&first), 400, "invalid_grant");
    let fourth = app.refresh(&third);
    wait_delivered(&company);
    assert_error(&app.try_refresh(&first), 400, "invalid_grant");
    assert_error(&app.try_refresh(&fourth), 400, "invalid_grant");
    company.wait_status(&fourth.access, 401);

    let renewed = app.refresh(&other_device);
    company.assert_status(&renewed.access, 200);
    wait_delivered(&company);
    assert_error(&app.try_refresh(&other_device), 400, "invalid_grant");
    company.wait_status(&renewed.access, 401);
}

fn a_second_device_leaves_the_first_signed_in_where_the_provider_keeps_one_token(database: Database) {
    let company = Company::plan(database, Shape::Dex, json!({})).started();
    let (app, laptop) = company.sign_in("ann");
    let phone = app.sign_in(&company.browser("ann"), &[]);
    for tokens in [&laptop, &phone] {
        company.assert_status(&app.refresh(&app.refresh(tokens)).access, 200);
    }
    company.provider.disable("ann");
    assert_error(&app.try_refresh(&laptop), 400, "invalid_grant");
}

fn a_changed_group_or_a_disabled_user_takes_effect_within_token_ttl(database: Database) {
    let mut company = Company::with_login(database, json!({"when": "size(caller.groups) > 0"}));
    let ((app, ann), (_, anns_other)) = (company.sign_in("ann"), company.sign_in("ann"));
    company.caller(&anns_other.access);
    company.provider.set_user("ann", json!({"groups": ["ops"]}));
    let ann = app.refresh(&ann);
    assert_eq!(company.caller(&ann.access)["groups"], json!(["ops"]));
    for gateway in &company.gateways {
        eventually("the other client's claims to change", || {
            seen_caller(gateway, &anns_other.access)["groups"] == json!(["ops"])
        });
    }
    company.provider.set_user("ann", json!({"groups": []}));
    assert_error(&app.try_refresh(&ann), 400, "invalid_grant");
    company.wait_status(&anns_other.access, 401);

    company.reconfigure(json!({"auth": {"login": {"token_ttl": "1s"}}}));
    let (app, bob) = company.sign_in("bob");
    let browser = company.browser("bob");
    assert_eq!(browser.open("/console").status, 200);
    company.provider.disable("bob");
    company.wait_status(&bob.access, 401);
    eventually("the console to close", || browser.get("/console").status == 303);
    assert_error(&app.try_refresh(&bob), 400, "invalid_grant");
    assert_eq!(["grants", "sessions"].map(|table| company.row_count(table)), [0, 0]);
}

fn with_no_refresh_token_from_the_provider_a_grant_ends_in_a_day(database: Database) {
    let company = Company::start(database, json!({}));
    company.provider.state().gives_no_refresh_token = true;
    let (app, tokens) = company.sign_in("ann");
    company.wait_logged("the provider gave no refresh token");
    company.sql("UPDATE users SET checked_at = checked_at - 86100000");
    let response = app.try_refresh(&tokens);
    assert!((200..=300).contains(&response.json()["expires_in"].as_u64().unwrap()), "{}", response.text);
    company.sql("UPDATE users SET checked_at = checked_at - 300000");
    assert_error(&app.try_refresh(&response.into()), 400, "invalid_grant");
}

fn a_grant_ends_when_idle_or_old(database: Database) {
    let mut company = Company::with_login(database, json!({"idle_timeout": "1s"}));
    let (app, tokens) = company.sign_in("ann");
    company.wait_status(&tokens.access, 401);
    assert_error(&app.try_refresh(&tokens), 400, "invalid_grant");

    company.reconfigure(json!({"auth": {"login": {"idle_timeout": "1h", "max_age": "3s"}}}));
    let (app, mut tokens) = company.sign_in("ann");
    let refusal = wait_for("the grant to end", || match app.try_refresh(&tokens) {
        response if response.status == 200 => {
            tokens = response.into();
            None
        }
        refusal => Some(refusal),
    });
    assert_error(&refusal, 400, "invalid_grant");
}

fn while_the_provider_or_the_store_is_down_a_refresh_gets_503_and_works_afterwards(database: Database) {
    let company = Company::with_login(database, json!({"reuse_window": "0s"}));
    let (app, mut tokens) = company.sign_in("ann");
    let mut suffer = |fail: &dyn Fn(), recover: &dyn Fn()| {
        company.assert_status(&tokens.access, 200);
        fail();
        for _ in &company.gateways {
            let response = app.try_refresh(&tokens);
            assert_error(&response, 503, "temporarily_unavailable");
            assert_ne!(response.header("retry-after"), "");
        }
        company.assert_status(&tokens.access, 200);
        recover();
        tokens = app.refresh(&tokens);
    };
    let provider = &company.provider;
    suffer(&|| provider.stop(), &|| provider.start());
    for (status, body) in [
        (500, r#"{"error":"invalid_grant"}"#),
        (429, ""),
        (401, r#"{"error":"invalid_client"}"#),
        (200, "<html>"),
        (400, ""),
    ] {
        suffer(&|| provider.set(move |_, out| out.json(status, body)), &|| provider.recover());
    }
    // The provider has rotated its token by the time that userinfo fails.
    for status in [502, 401] {
        suffer(&|| provider.fail_after_acting(Some(("/userinfo", status))), &|| {
            provider.fail_after_acting(None)
        });
    }
    suffer(&|| company.set_store_down(true), &|| company.set_store_down(false));
    assert_eq!(provider.state().reuses, 0);
}

fn a_rotated_token_is_saved_though_the_client_hangs_up_or_the_store_fails_meanwhile(database: Database) {
    let company = Company::with_login(database, json!({"reuse_window": "0s"}));
    let (app, tokens) = company.sign_in("ann");
    let (gate, held) = Gate::pair();
    company.provider.state().after_acting = Some(std::sync::Arc::new(move |_, _| {
        eventually("the gate to open", || held.is_open());
        false
    }));
    let refreshing = app.prepare_refresh(&tokens.refresh, &[]).open();
    eventually("the provider to be asked", || !company.provider.grants("refresh_token").is_empty());
    drop(refreshing);
    company.set_store_down(true);
    gate.open();
    company.set_store_down(false);
    app.refresh(&app.refresh(&tokens));
    assert_eq!(company.provider.state().reuses, 0);
    assert_lacks(company.log(), "was lost");
}

#[test]
fn a_user_keeps_a_hundred_grants_and_loses_the_least_recently_used() {
    let company = Company::start(Database::Sqlite, json!({}));
    let ((app, oldest), browser) = (company.sign_in("ann"), company.browser("ann"));
    let idle = app.sign_in(&browser, &[]);
    let oldest = app.refresh(&oldest);
    for _ in 0..99 {
        app.sign_in(&browser, &[]);
    }
    assert_eq!(company.row_count("grants"), 100);
    company.assert_status(&idle.access, 401);
    company.assert_status(&oldest.access, 200);
}

fn a_second_sign_in_that_fails_halfway_leaves_the_first_signed_in(database: Database) {
    let company = Company::plan(database, Shape::Dex, json!({})).started();
    let ((app, tokens), browser) = (company.sign_in("ann"), company.browser("ann"));
    let callback = browser.callback_for(&app.authorize_url(&[]));
    company.provider.fail_after_acting(Some(("/userinfo", 502)));
    assert_eq!(browser.get(&callback).status, 503);
    company.provider.fail_after_acting(None);
    company.assert_status(&app.refresh(&tokens).access, 200);
}

#[test]
fn a_client_that_refreshes_in_a_loop_does_not_use_up_the_providers_limit() {
    let company = Company::start(Database::Sqlite, json!({}));
    let (app, first) = company.sign_in("ann");
    let last = (0..60).fold(first.clone(), |tokens, _| app.refresh(&tokens));
    assert_eq!(company.provider.grants("refresh_token").len(), 30);
    // Memory keeps a grant's latest tokens only, and the others are read from the store.
    company.set_store_down(true);
    company.assert_status(&last.access, 200);
    company.assert_status(&first.access, 503);
    company.set_store_down(false);
    company.assert_status(&first.access, 200);
}

on_both_stores!(
    parallel_refreshes_get_one_successor_and_use_the_providers_token_once,
    a_replaced_token_works_inside_the_window_and_ends_its_grant_after,
    a_second_device_leaves_the_first_signed_in_where_the_provider_keeps_one_token,
    a_changed_group_or_a_disabled_user_takes_effect_within_token_ttl,
    with_no_refresh_token_from_the_provider_a_grant_ends_in_a_day,
    a_grant_ends_when_idle_or_old,
    while_the_provider_or_the_store_is_down_a_refresh_gets_503_and_works_afterwards,
    a_rotated_token_is_saved_though_the_client_hangs_up_or_the_store_fails_meanwhile,
    a_second_sign_in_that_fails_halfway_leaves_the_first_signed_in,
);
