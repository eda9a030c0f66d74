//! Keeping a connection alive, and ending it.

use super::kit::*;

/// Ann is connected and known to every replica, and the service no longer takes her access token.
fn with_expired_token(database: Database) -> (Company, Service, Person) {
    let (company, service) = start(database, json!({}));
    let ann = Person::connected(&company, "ann");
    ann.assert_served(&company);
    service.state().expire_access_tokens();
    (company, service, ann)
}

/// Starts a call that needs a refresh, and waits until the service has rotated the token. Its answer is held back.
fn begin_refresh(company: &Company, service: &Service, person: &Person) -> (Gate, Messages) {
    let gate = service.hold_refreshes();
    let call = person.client(&company.gateways[0], MODERN).begin_call("s__whoami", "{}");
    eventually("a refresh", || service.refresh_count() == 1);
    (gate, call)
}

/// Checks that the store holds the newest refresh token, which a restart then has to use.
#[track_caller]
fn assert_saved(company: &mut Company, service: &Service, person: &Person) {
    eventually("the lease to end", || company.sql("SELECT lease_until FROM connections") == [["0"]]);
    company.kill();
    company.restart();
    service.state().expire_access_tokens();
    person.assert_served(company);
    assert_eq!(service.state().reuses, 0);
}

fn fifty_calls_make_one_refresh(database: Database) {
    let (company, service, ann) = with_expired_token(database);
    at_once(50, |index| {
        assert_eq!(ann.call(&company.gateways[index % company.gateways.len()], "s__whoami").text(), "ann");
    });
    assert_eq!((service.refresh_count(), service.state().reuses), (1, 0));
}

fn a_cancelled_call_does_not_lose_a_refresh(database: Database) {
    let (mut company, service, ann) = with_expired_token(database);
    let (gate, call) = begin_refresh(&company, &service, &ann);
    drop(call);
    eventually("the call to end", || {
        company.gateways[0].metric("trunkline_calls_total", &[("outcome", "cancelled")]) > 0.0
    });
    gate.open();
    assert_saved(&mut company, &service, &ann);
}

fn a_stop_does_not_lose_a_refresh(database: Database) {
    let (mut company, service, ann) = with_expired_token(database);
    let (gate, call) = begin_refresh(&company, &service, &ann);
    drop(call);
    let stopping = &company.gateways[0];
    stopping.signal(Signal::SIGTERM);
    eventually("the listener to close", || block_on(async { get(&stopping.url).send().await }).is_err());
    gate.open();
    stopping.wait().ok();
    company.gateways.remove(0);
    assert_saved(&mut company, &service, &ann);
}

fn a_failed_save_is_tried_again(database: Database) {
    let (mut company, service, ann) = with_expired_token(database);
    let (gate, call) = begin_refresh(&company, &service, &ann);
    company.set_store_down(true);
    gate.open();
    assert_eq!(call.finish().text(), "ann");
    company.set_store_down(false);
    assert_saved(&mut company, &service, &ann);
}

fn a_401_rereads_the_row_and_is_retried_once(database: Database) {
    let (company, service, ann) = with_expired_token(database);
    ann.assert_served(&company);
    assert_eq!(service.refresh_count(), 1);

    service.mcp.tool("echo", |call| call.out.status(401));
    let calls_before = service.mcp.calls().len();
    ann.call(last(&company), "s__echo").fails("connection_required");
    assert_eq!(service.mcp.calls().len() - calls_before, 2);
}

fn a_refused_refresh_asks_the_user_to_connect_again(database: Database) {
    let (company, service, ann) = with_expired_token(database);
    for (status, error) in [(400, "invalid_grant"), (400, "unauthorized_client"), (200, "bad_refresh_token")]
    {
        service.state().expire_access_tokens();
        service.state().refresh_failure = Some((status, json!({"error": error})));
        ann.wait_unconnected(&company);
        assert_has(&ann.browser.open(PAGE).text, "Needs connecting");
        ann.connect();
        ann.assert_served(&company);
    }
}

fn a_service_that_is_busy_or_silent_keeps_the_connection(database: Database) {
    for status in [429, 503, 0] {
        let (company, service, ann) = with_expired_token(database);
        service.state().refresh_failure = Some((status, json!({"error": "invalid_grant"})));
        ann.call(last(&company), "s__whoami").fails("unavailable");
        service.state().refresh_failure = None;
        eventually("a call to work", || error_of(&ann.call(last(&company), "s__whoami")).is_empty());
        ann.assert_served(&company);
    }
}

fn an_answer_with_no_refresh_token_keeps_the_old_one(database: Database) {
    let (company, service, ann) = with_expired_token(database);
    service.state().omits_refresh_token = true;
    ann.assert_served(&company);
    service.state().expire_access_tokens();
    ann.assert_served(&company);
    assert_eq!(service.refresh_count(), 2);
}

fn disconnecting_revokes_where_it_can_and_deletes_either_way(database: Database) {
    let (company, service) = start(database, json!({}));
    let [ann, bob, cat] = ["ann", "bob", "cat"].map(|name| Person::connected(&company, name));
    ann.assert_served(&company);
    assert_has(&ann.press("Disconnect", &[]).text, "You are disconnected.");
    assert_eq!(service.state().live_grants(), 2);
    ann.wait_unconnected(&company);

    company.run(&["revoke", "--sub", "cat", "--connections"]).ok();
    assert_eq!(service.state().live_grants(), 1);
    company.wait_status(&cat.token, 401);

    bob.assert_served(&company);
    service.authority.stop();
    assert_has(&bob.press("Disconnect", &[]).text, "could not revoke");
    bob.wait_unconnected(&company);
    assert_eq!(company.row_count("connections"), 0);
}

fn a_refresh_in_flight_does_not_undo_a_disconnection(database: Database) {
    let (company, service, ann) = with_expired_token(database);
    let (gate, call) = begin_refresh(&company, &service, &ann);
    ann.press("Disconnect", &[]);
    gate.open();
    call.finish().fails("connection_required");
    assert_eq!((company.row_count("connections"), service.state().live_grants()), (0, 0));
}

fn a_mistyped_client_id_loses_no_connection(database: Database) {
    let service = Service::new(MODERN);
    service.state().clients.insert("by-hand".into());
    let with_id = |id: &str| settings(json!({"credentials": {"authorization_code": {"client_id": id}}}));
    let mut company = plan(database, &service, with_id("by-hand")).started();
    let ann = Person::connected(&company, "ann");
    company.reconfigure(with_id("by-hnad"));
    service.state().expire_access_tokens();
    ann.wait_unconnected(&company);
    company.reconfigure(with_id("by-hand"));
    ann.assert_served(&company);
}

#[test]
fn a_killed_replicas_lease_runs_out() {
    let (company, service, ann) = with_expired_token(Database::Postgres);
    service.state().omits_refresh_token = true;
    let (gate, _call) = begin_refresh(&company, &service, &ann);
    company.gateways[0].signal(Signal::SIGKILL);
    company.gateways[0].wait();
    gate.open();
    // Waiting out the whole lease would take most of a test's patience.
    company.sql("UPDATE connections SET lease_until = 1");
    assert_eq!(ann.call(last(&company), "s__whoami").text(), "ann");
}

on_both_stores!(
    fifty_calls_make_one_refresh,
    a_cancelled_call_does_not_lose_a_refresh,
    a_stop_does_not_lose_a_refresh,
    a_failed_save_is_tried_again,
    a_401_rereads_the_row_and_is_retried_once,
    a_refused_refresh_asks_the_user_to_connect_again,
    a_service_that_is_busy_or_silent_keeps_the_connection,
    an_answer_with_no_refresh_token_keeps_the_old_one,
    disconnecting_revokes_where_it_can_and_deletes_either_way,
    a_refresh_in_flight_does_not_undo_a_disconnection,
    a_mistyped_client_id_loses_no_connection,
);
