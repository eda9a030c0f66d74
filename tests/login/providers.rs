//! The configs in `docs/sign-in.md`, against mocks in the shape of each provider.

use super::kit::*;

/// A company with the `auth.login` of the manual's section on a provider, pointed at its mock.
fn company_under(heading: &str, shape: Shape) -> Company {
    let manual = std::fs::read_to_string(repo().join("docs/sign-in.md")).unwrap();
    let section = manual.split_once(&format!("\n### {heading}\n")).expect("the provider's section").1;
    let block = section.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    let mut login = serde_saphyr::from_str::<Value>(block).unwrap()["auth"]["login"].take();
    let mut company = Company::plan(Database::Sqlite, shape, json!({}));
    merge(&mut login, &login_settings(&company.provider));
    company.try_reconfigure(json!({"auth": {"login": login}}));
    company.started()
}

/// Signs `ann` in, changes her claims at the provider, and gives the caller before and after a refresh.
fn callers_around(company: &Company, before: Value, after: Value) -> [Value; 2] {
    company.provider.set_user("ann", before);
    let (app, tokens) = company.sign_in("ann");
    let first = company.caller(&tokens.access);
    company.provider.set_user("ann", after);
    let tokens = app.refresh(&app.refresh(&tokens));
    let second = company.caller(&tokens.access);
    company.provider.disable("ann");
    assert_error(&app.try_refresh(&tokens), 400, "invalid_grant");
    [first, second]
}

#[track_caller]
fn assert_denied(company: &Company, claims: Value) {
    company.provider.set_user("bob", claims);
    assert_eq!(company.app().answer(&company.browser("bob"), &[])["error"], "access_denied");
}

#[test]
fn entra_id_names_users_by_oid_and_may_leave_their_groups_out() {
    let mut company = company_under("Entra ID", Shape::EntraId);
    let with_roles =
        |roles| json!({"oid": "oid-of-ann", "roles": [roles], "_claim_names": {"groups": "src1"}});
    let [first, second] = callers_around(&company, with_roles("eng"), with_roles("ops"));
    assert_eq!(
        (&first["sub"], &first["groups"], &second["groups"]),
        (&json!("oid-of-ann"), &json!(["eng"]), &json!(["ops"]))
    );

    company.reconfigure(json!({"auth": {"login": {"claims": {"groups": null}}}}));
    assert_denied(&company, with_roles("eng"));
    assert_denied(&company, json!({"oid": "oid-of-bob", "hasgroups": true}));
    company.wait_logged("the provider left out their groups");
}

#[test]
fn okta_has_a_thin_id_token_so_groups_come_from_userinfo() {
    let company = company_under("Okta", Shape::Okta);
    let [first, second] = callers_around(&company, json!({"groups": ["Everyone", "eng"]}), json!({}));
    assert_eq!(
        (&first["email"], &first["groups"], &second["groups"]),
        (&json!("ann@example.com"), &json!(["Everyone", "eng"]), &json!([]))
    );
    assert_has(&company.provider.authorizations()[0]["scope"], "groups");
}

#[test]
fn google_gives_one_refresh_token_and_is_limited_by_domain() {
    let company = company_under("Google", Shape::Google);
    company.provider.set_user("ann", json!({"hd": "example.com"}));
    company.sign_in("ann");
    // Her second sign-in brings no refresh token, and the first one's still tells that she is disabled.
    let [first, second] =
        callers_around(&company, json!({"hd": "example.com"}), json!({"hd": "example.com", "name": "Ann"}));
    assert_eq!((&first["iss"], &second["name"]), (&json!(company.provider.issuer), &json!("Ann")));
    let asked = &company.provider.authorizations()[0];
    assert_eq!((asked["access_type"].as_str(), asked["prompt"].as_str()), ("offline", "consent"));
    assert_denied(&company, json!({}));
    assert_denied(&company, json!({"hd": "other.test"}));
}

#[test]
fn github_names_users_by_number_and_makes_groups_of_organizations_and_teams() {
    let company = company_under("GitHub", Shape::GitHub);
    let many: Vec<_> =
        (0..150).map(|team| format!("my-org/team-{team:03}")).chain(["my-org".into()]).collect();
    let [first, second] =
        callers_around(&company, json!({"groups": ["my-org", "my-org/eng"]}), json!({"groups": many}));
    assert_eq!(
        (&first["sub"], &first["login"], &first["email"]),
        (&json!("583234"), &json!("ann"), &json!("ann@example.com"))
    );
    assert_eq!(
        (&first["groups"], second["groups"].as_array().unwrap().len()),
        (&json!(["my-org", "my-org/eng"]), 151)
    );
    assert_has(&company.provider.authorizations()[0]["scope"], "read:org");
    assert_denied(&company, json!({"groups": ["other-org"]}));

    // Its errors come under the status 200.
    let (app, browser) = (company.app(), company.browser("bob"));
    let callback = browser.callback_for(&app.authorize_url(&[])).replace("code=", "code=wrong");
    assert_eq!(app.read_answer(&browser.get(&callback).location())["error"], "server_error");
    company.wait_logged("bad_verification_code");
}

#[test]
fn after_a_change_of_provider_the_old_ones_tokens_are_not_sent_to_the_new() {
    let mut company = Company::start(Database::Sqlite, json!({}));
    let ((app, tokens), next) = (company.sign_in("ann"), Provider::new(Shape::Standard));
    company.reconfigure(json!({"auth": {"login": login_settings(&next)}}));
    company.assert_status(&tokens.access, 401);
    assert_error(&app.try_refresh(&tokens), 400, "invalid_grant");
    assert!(next.grants("refresh_token").is_empty());
}
