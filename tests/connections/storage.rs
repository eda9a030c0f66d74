//! What the store holds of a connection.

use super::kit::*;

fn no_token_can_be_read_in_the_store_or_the_logs(database: Database) {
    let (company, service) = start(database, json!({"audit": {"path": "audit.log"}}));
    let ann = Person::connected(&company, "ann");
    service.state().expire_access_tokens();
    ann.assert_served(&company);
    service.state().expire_access_tokens();
    let echoed = json!({"error": "server_error", "error_description": "no luck with service-refresh.6"});
    service.state().refresh_failure = Some((500, echoed));
    let failure = ann.call(last(&company), "s__whoami").raw;
    let rows =
        TABLES.map(|table| company.sql(&format!("SELECT * FROM {table}")).concat().join(" ")).join(" ");
    eventually("the audit lines", || company.setup.read("audit.log").contains("unavailable"));
    for text in
        [rows, failure, company.log(), company.setup.read("audit.log"), ann.browser.open(PAGE).response.text]
    {
        for secret in ["service-access", "service-refresh", "service-client-secret", "service-code"] {
            assert_lacks(&text, secret);
        }
    }
}

fn a_connection_moved_to_another_row_does_not_open(database: Database) {
    let (mut company, _service) = start(database, json!({}));
    let people = ["ann", "bob"].map(|name| Person::connected(&company, name));
    company.sql("UPDATE connections SET sealed = (SELECT min(sealed) FROM connections)");
    company.restart();
    let replies = people.each_ref().map(|person| person.call(last(&company), "s__whoami"));
    let served: Vec<_> =
        people.iter().zip(&replies).filter(|(_, reply)| error_of(reply).is_empty()).collect();
    assert_eq!(served.len(), 1);
    assert_eq!(served[0].1.text(), served[0].0.name);
    for person in &people {
        person.connect();
        person.assert_served(&company);
    }
}

fn a_token_does_not_follow_its_upstream_to_another_address(database: Database) {
    let (mut company, service) = start(database, json!({}));
    let (ann, other) = (Person::connected(&company, "ann"), Service::new(MODERN));
    ann.assert_served(&company);
    company.reconfigure(settings(json!({"url": other.mcp.url})));
    ann.call(last(&company), "s__whoami").fails("connection_required");
    assert!(other.mcp.requests().iter().all(|request| request.header("authorization").is_empty()));
    company.reconfigure(settings(json!({"url": service.mcp.url})));
    ann.assert_served(&company);
}

fn a_connection_outlasts_a_kill_and_a_full_change_of_secret(database: Database) {
    let (mut company, service) = start(database, json!({}));
    Person::connected(&company, "ann");
    company.kill();
    company.restart();
    let second_secret = "the-second-cluster-secret-of-32-bytes-or-more";
    company.reconfigure(json!({"cluster": {"secret": [second_secret, CLUSTER_SECRET]}}));
    company.run(&["store", "reseal"]).ok();
    company.reconfigure(json!({"cluster": {"secret": second_secret}}));
    company.restart();
    service.state().expire_access_tokens();
    Person::new(&company, "ann").assert_served(&company);
    Person::connected(&company, "bob");
    assert_eq!(service.registration_count(), 1);
}

fn a_warm_call_goes_on_while_the_store_is_down(database: Database) {
    let (company, _service) = start(database, json!({}));
    let ann = Person::connected(&company, "ann");
    ann.assert_served(&company);
    company.set_store_down(true);
    ann.assert_served(&company);
}

on_both_stores!(
    no_token_can_be_read_in_the_store_or_the_logs,
    a_connection_moved_to_another_row_does_not_open,
    a_token_does_not_follow_its_upstream_to_another_address,
    a_connection_outlasts_a_kill_and_a_full_change_of_secret,
    a_warm_call_goes_on_while_the_store_is_down,
);
