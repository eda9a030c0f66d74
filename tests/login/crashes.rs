//! `kill -9` in the middle of a sign-in or a refresh locks out nobody who had a working token.

use std::sync::Arc;
use std::time::Duration;

use super::kit::*;

/// Kills the gateways once the provider has acted on a request to `path`, and before they have its answer.
fn crash_at<T>(company: &mut Company, path: &'static str, begin: impl FnOnce() -> T) {
    let (reached, reporter) = Gate::pair();
    company.provider.state().after_acting = Some(Arc::new(move |request, out| {
        if request.path() == path {
            reporter.open();
            out.hang();
        }
        request.path() == path
    }));
    let _request = begin();
    eventually("the provider to be asked", || reached.is_open());
    company.kill();
    company.provider.state().after_acting = None;
    company.restart();
}

/// A killed replica's lease lasts some seconds, which only one test needs to wait for.
fn expire_leases(company: &Company) {
    company.sql("UPDATE users SET lease_until = 2 WHERE lease_until > 0");
}

fn a_crash_during_a_sign_in_leaves_the_users_other_clients_working(database: Database) {
    let mut company = Company::start(database, json!({}));
    let (app, mut tokens) = company.sign_in("ann");
    let browser = company.browser("ann");
    for path in ["/token", "/userinfo"] {
        let callback = browser.callback_for(&app.authorize_url(&[]));
        crash_at(&mut company, path, || browser.prepare("GET", &callback).open());
        company.assert_status(&tokens.access, 200);
        tokens = app.refresh(&tokens);
    }
    // A sign-in also goes on across a crash between any two of its steps.
    let mut crash = || {
        company.kill();
        company.restart();
    };
    let consent = browser.get(&app.authorize_url(&[]));
    crash();
    let callback = browser.get(&browser.submit(&consent, "Allow", &[]).location()).location();
    crash();
    let code = &app.read_answer(&browser.get(&callback).location())["code"];
    crash();
    company.assert_status(&Tokens::from(app.redeem(code, &[])).access, 200);
}

fn a_crash_during_a_refresh_leaves_the_old_token_working(database: Database) {
    let mut company = Company::with_login(database, json!({"reuse_window": "0s"}));
    let (app, tokens) = company.sign_in("ann");
    crash_at(&mut company, "/userinfo", || app.prepare_refresh(&tokens.refresh, &[]).open());
    let tokens = app.refresh(&tokens);
    assert_eq!(company.provider.state().reuses, 0);

    // The provider has replaced its token, and the new one is lost for good.
    crash_at(&mut company, "/token", || app.prepare_refresh(&tokens.refresh, &[]).open());
    expire_leases(&company);
    let tokens = app.refresh(&app.refresh(&tokens));
    company.assert_status(&tokens.access, 200);
    company.wait_logged("was lost, so they must sign in within a day");
    // Any new sign-in mends that, for all the user's clients.
    company.browser("ann").open("/console");
    company.provider.disable("ann");
    assert_error(&app.try_refresh(&tokens), 400, "invalid_grant");
}

fn a_crash_gives_a_disabled_user_no_more_time_where_tokens_do_not_rotate(database: Database) {
    let mut company = Company::plan(database, Shape::Google, json!({})).started();
    let (app, tokens) = company.sign_in("ann");
    let tokens = app.refresh(&tokens);
    crash_at(&mut company, "/token", || app.prepare_refresh(&tokens.refresh, &[]).open());
    expire_leases(&company);
    company.provider.disable("ann");
    assert_error(&app.try_refresh(&tokens), 400, "invalid_grant");
}

fn crashes_at_random_points_of_refreshes_lock_nobody_out(database: Database) {
    let mut company = Company::with_login(database, json!({"reuse_window": "0s"}));
    let mut random = fastrand::Rng::with_seed(15);
    let mut devices: Vec<_> = ["ann", "ann", "bob"].map(|user| company.sign_in(user)).into();
    for _ in 0..12 {
        // The pause picks the point of the crash, and waits for nothing.
        let pause = Duration::from_micros(random.u64(0..60_000));
        std::thread::scope(|scope| {
            for (app, tokens) in &mut devices {
                scope.spawn(|| {
                    let attempt = |token: &str| {
                        block_on(async {
                            app.prepare_refresh(token, &[]).send().await?.json::<Value>().await
                        })
                    };
                    while let Ok(reply) = attempt(&tokens.refresh) {
                        (tokens.access, tokens.refresh) =
                            (text(&reply["access_token"]), text(&reply["refresh_token"]));
                    }
                });
            }
            std::thread::sleep(pause);
            company.kill();
        });
        company.restart();
        expire_leases(&company);
        for (app, tokens) in &mut devices {
            company.assert_status(&tokens.access, 200);
            *tokens = app.refresh(tokens);
        }
        // A user whose provider token was lost needs no provider any more, which would make later rounds too easy.
        for user in ["ann", "bob"] {
            company.browser(user).open("/console");
        }
    }
}

#[test]
fn a_graceful_stop_waits_until_the_providers_new_token_is_saved() {
    let mut company = Company::start(Database::Sqlite, json!({}));
    let (app, tokens) = company.sign_in("ann");
    let (gate, held) = Gate::pair();
    company.provider.state().after_acting = Some(Arc::new(move |_, _| {
        eventually("the gate to open", || held.is_open());
        false
    }));
    let refreshing = app.prepare_refresh(&tokens.refresh, &[]).open();
    eventually("the provider to be asked", || !company.provider.grants("refresh_token").is_empty());
    drop(refreshing);
    company.gateways[0].signal(Signal::SIGTERM);
    company.wait_logged("stopping once calls have finished");
    gate.open();
    company.gateways[0].wait().ok();
    company.restart();
    app.refresh(&tokens);
    assert_eq!(company.provider.state().reuses, 0);
}

fn the_day_after_a_lost_answer_counts_from_the_loss(database: Database) {
    let mut company = Company::start(database, json!({}));
    let (app, tokens) = company.sign_in("ann");
    company.sql("UPDATE users SET checked_at = checked_at - 200000000");
    crash_at(&mut company, "/token", || app.prepare_refresh(&tokens.refresh, &[]).open());
    expire_leases(&company);
    company.assert_status(&app.refresh(&tokens).access, 200);
}

fn a_crash_after_the_new_token_is_saved_gives_a_disabled_user_no_more_time(database: Database) {
    let mut company = Company::start(database, json!({}));
    let (app, tokens) = company.sign_in("ann");
    crash_at(&mut company, "/userinfo", || app.prepare_refresh(&tokens.refresh, &[]).open());
    expire_leases(&company);
    company.provider.disable("ann");
    assert_error(&app.try_refresh(&tokens), 400, "invalid_grant");
}

on_both_stores!(
    a_crash_during_a_sign_in_leaves_the_users_other_clients_working,
    a_crash_during_a_refresh_leaves_the_old_token_working,
    a_crash_gives_a_disabled_user_no_more_time_where_tokens_do_not_rotate,
    crashes_at_random_points_of_refreshes_lock_nobody_out,
    the_day_after_a_lost_answer_counts_from_the_loss,
    a_crash_after_the_new_token_is_saved_gives_a_disabled_user_no_more_time,
);
