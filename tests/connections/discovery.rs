//! Finding a service's authorization server, and registering there.

use super::kit::*;

/// The page that **Connect** ends on, once it is checked that the user was sent nowhere.
#[track_caller]
fn refusal(person: &Person, service: &Service) -> String {
    let page = person.press("Connect", &[]);
    assert_eq!(page.status, 502, "{}", page.text);
    assert!(service.authority.requests_to("/authorize").is_empty());
    page.response.text
}

fn oauth_settings(keys: Value) -> Value {
    settings(json!({"credentials": {"authorization_code": keys}}))
}

fn metadata_for_another_resource_is_refused(database: Database) {
    let service = Service::new(MODERN);
    service.state().resource_metadata["resource"] = "https://other.example.com/mcp".into();
    let company = plan(database, &service, json!({})).started();
    assert_has(refusal(&Person::new(&company, "ann"), &service), "other.example.com");
    assert!(service.authority.requests().is_empty());
}

fn a_configured_secret_goes_only_where_the_config_says(database: Database) {
    let (service, other) = (Service::new(MODERN), Service::new(MODERN));
    service.state().resource_metadata["authorization_servers"] = json!([other.authority.url]);
    service.state().clients.insert("by-hand".into());
    let mut keys = json!({"client_id": "by-hand", "client_secret": "configured-secret"});
    assert_has(plan(database, &service, oauth_settings(keys.clone())).run(&["check"]).exits(2), "`issuer`");

    keys["issuer"] = service.authority.url.as_str().into();
    let company = plan(database, &service, oauth_settings(keys)).started();
    Person::connected(&company, "ann").assert_served(&company);
    assert_eq!(
        params_of(&service.authority.requests_to("/token")[0].body)["client_secret"],
        "configured-secret"
    );
    assert!(other.authority.requests().is_empty());
    assert_eq!(service.registration_count(), 0);
}

/// Checks that a service is refused with advice, and works once the advice is taken.
fn assert_needs_issuer(database: Database, service: &Service, issuer: &str) {
    let mut company = plan(database, service, json!({})).started();
    let ann = Person::new(&company, "ann");
    assert_has(refusal(&ann, service), format!("set `issuer: {issuer}`"));
    company.reconfigure(oauth_settings(json!({"issuer": issuer})));
    ann.connect();
    ann.assert_served(&company);
}

fn metadata_that_names_another_issuer_as_atlassians_does_needs_issuer(database: Database) {
    let service = Service::new(LEGACY);
    service.state().metadata["issuer"] = "https://cf.example.com".into();
    assert_needs_issuer(database, &service, &service.authority.url);
}

fn an_issuer_with_a_stray_slash_as_googles_has_needs_issuer(database: Database) {
    let service = Service::new(MODERN);
    let named = format!("{}/", service.authority.url);
    service.state().resource_metadata["authorization_servers"] = json!([named]);
    assert_needs_issuer(database, &service, &named);
}

/// The rule for private addresses has a unit test, since no upstream here is public.
fn a_discovered_address_must_be_https_or_loopback(database: Database) {
    for (endpoint, address) in [
        ("token_endpoint", "http://service.invalid/token"),
        ("authorization_endpoint", "javascript:alert(1)"),
    ] {
        let service = Service::new(MODERN);
        service.state().metadata[endpoint] = address.into();
        let company = plan(database, &service, json!({})).started();
        assert_has(refusal(&Person::new(&company, "ann"), &service), format!("{endpoint} is not https"));
    }
}

fn twenty_users_share_one_registration_until_the_service_forgets_it(database: Database) {
    let (mut company, service) = start(database, json!({}));
    let people: Vec<_> = (0..20).map(|number| Person::new(&company, &format!("user{number}"))).collect();
    at_once(people.len(), |index| people[index].connect());
    assert_eq!(service.registration_count(), 1);
    people.iter().for_each(|person| person.assert_served(&company));

    service.state().clients.clear();
    service.state().expire_access_tokens();
    people[0].wait_unconnected(&company);
    people[0].connect();
    people[0].assert_served(&company);
    assert_eq!(service.registration_count(), 2);

    let issuer = format!("{}/second", service.authority.url);
    service.state().metadata["issuer"] = issuer.as_str().into();
    company.reconfigure(oauth_settings(json!({"issuer": issuer})));
    people[1].connect();
    assert_eq!(service.registration_count(), 3);
}

on_both_stores!(
    metadata_for_another_resource_is_refused,
    a_configured_secret_goes_only_where_the_config_says,
    metadata_that_names_another_issuer_as_atlassians_does_needs_issuer,
    an_issuer_with_a_stray_slash_as_googles_has_needs_issuer,
    a_discovered_address_must_be_https_or_loopback,
    twenty_users_share_one_registration_until_the_service_forgets_it,
);
