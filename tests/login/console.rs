//! The console: who gets in, and what each may see and do.

use super::keys::{key_on, personal_key, with_keys};
use super::kit::*;

fn link(setup: &Setup, flags: &[&str]) -> String {
    setup.run(&[&["console"], flags].concat()).ok().trim().into()
}

fn a_user_sees_and_ends_only_their_own_clients(database: Database) {
    let company = with_keys(database, json!({}));
    let (ann, bob) = (company.browser("ann"), company.browser("bob"));
    assert_has(&ann.open("/console/connections").text, "No client is signed in");
    let tokens =
        App::register(&company.front, json!({"client_name": "Ann's <b>editor</b>"})).sign_in(&ann, &[]);
    let (_, bobs) = company.sign_in("bob");
    let (page, bobs_page) = (ann.open("/console/connections"), bob.open("/console/connections"));
    assert_has(&page.text, "Ann's &lt;b&gt;editor&lt;/b&gt;");
    assert_lacks(&bobs_page.text, "editor");

    let anns_id = page.form("Revoke").1.into_iter().find(|(name, _)| name == "id").unwrap().1;
    assert_lacks(bob.submit(&bobs_page, "Revoke", &[("id", &anns_id)]).location(), "done");
    company.assert_status(&tokens.access, 200);
    assert_has(&ann.open(&ann.submit(&page, "Revoke", &[]).location()).text, "That client is signed out");
    company.wait_status(&tokens.access, 401);
    company.assert_status(&bobs.access, 200);
}

fn a_key_is_shown_once_and_only_to_those_who_may_have_one(database: Database) {
    let company = with_keys(database, json!({}));
    let (ann, bob) = (company.browser("ann"), company.browser("bob"));
    let form = ann.open("/console/keys");
    for (field, value) in [("ttl", "91d"), ("ttl", "soon"), ("endpoint", "gone"), ("name", &"n".repeat(81))] {
        let page = ann.submit(&form, "Create key", &[(field, value)]);
        assert_eq!(page.status, 400);
        assert_has(&page.text, "aria-invalid");
    }
    let fields = [("name", "<i>Nightly</i>"), ("endpoint", "team")];
    let key = key_on(&ann.submit(&form, "Create key", &fields));
    let again = ann.submit(&form, "Create key", &fields);
    assert_eq!((again.status, company.row_count("api_keys")), (409, 1));
    assert_has(&again.text, "&lt;i&gt;Nightly&lt;/i&gt;");
    assert_lacks(&again.text, "tlk_");
    company.assert_status(&key, 403);

    let bobs_page = bob.open("/console/keys");
    assert_has(&bobs_page.text, "You may not make keys");
    let csrf = &bobs_page.form("Sign out").1[0].1;
    assert_eq!(bob.submit(&form, "Create key", &[("csrf", csrf)]).status, 403);
    assert_eq!(bob.submit(&again, "Revoke", &[("csrf", csrf)]).status, 403);
    ann.submit(&again, "Revoke", &[]).location();
    company.wait_status(&key, 401);
}

fn a_user_has_fifty_keys_at_most(database: Database) {
    let company = with_keys(database, json!({}));
    let ann = company.browser("ann");
    let page = ann.open("/console/keys");
    let made = at_once(6, |thread| {
        (0..10)
            .filter(|index| {
                ann.submit(&page, "Create key", &[("form", &format!("{thread} {index}"))]).status == 200
            })
            .count()
    });
    assert_eq!((made.iter().sum::<usize>(), company.row_count("api_keys")), (50, 50));

    company.provider.set_user("root", json!({"groups": ["platform"]}));
    let admin = company.browser("root");
    assert_has(&admin.open("/console/keys").text, "1 to 25 of 50");
    assert_has(
        &admin.open("/console/keys?q=ANN&keys_page=9").text,
        r#"26 to 50 of 50</span><a class="button compact" href="?q=ANN&amp;keys_page=1">"#,
    );
    assert_has(&admin.open("/console/keys?q=nobody").text, "Nothing matches");
}

fn an_admin_sees_and_revokes_all_keys_and_users(database: Database) {
    let company = with_keys(database, json!({}));
    company.provider.set_user("root", json!({"groups": ["platform"]}));
    let (ann, admin, (_, tokens)) = (company.browser("ann"), company.browser("root"), company.sign_in("ann"));
    let (anns_key, service) = (personal_key(&ann, &[]), company.new_key(&["--sub", "ci"]));
    let (page, anns_page) = (admin.open("/console/keys"), ann.open("/console/keys"));
    for part in ["All keys", "root@example.com", &text(&service["id"])] {
        assert_has(&page.text, part);
        assert_lacks(&anns_page.text, part);
    }
    let csrf = &anns_page.form("Sign out").1[0].1;
    for button in ["root@example.com", &text(&service["id"])] {
        assert_eq!(ann.submit(&page, button, &[("csrf", csrf)]).status, 403);
    }
    admin.submit(&page, &text(&service["id"]), &[]).location();
    company.wait_status(&text(&service["key"]), 401);
    admin.submit(&page, "ann@example.com", &[]).location();
    company.wait_status(&tokens.access, 401);
    company.wait_status(&anns_key, 401);
    assert_eq!(ann.get("/console").status, 303);
}

fn no_action_works_without_the_session_its_token_and_the_own_origin(database: Database) {
    let mut company = with_keys(database, json!({}));
    company.reconfigure(json!({"allowed_origins": "https://app.test"}));
    company.provider.set_user("root", json!({"groups": ["platform", "eng"]}));
    let (admin, (_, tokens)) = (company.browser("root"), company.sign_in("root"));
    let key = personal_key(&admin, &[]);
    let (keys, clients) = (admin.open("/console/keys"), admin.open("/console/connections"));
    let others_token = company.browser("ann").open("/console").form("Sign out").1[0].1.clone();
    for (page, button) in [
        (&keys, "Create key"),
        (&keys, "the key"),
        (&keys, "root@example.com"),
        (&keys, "Sign out"),
        (&clients, "Revoke"),
    ] {
        let genuine = || admin.prepare_submit(page, button, &[]);
        for (request, status) in [
            (genuine().with("cookie", ""), 401),
            (genuine().with("cookie", "").bearer_auth(&tokens.access), 401),
            (genuine().with("cookie", "").bearer_auth(&key), 401),
            (genuine().with("origin", "https://app.test"), 403),
            (admin.prepare_submit(page, button, &[("csrf", "")]), 403),
            (admin.prepare_submit(page, button, &[("csrf", &others_token)]), 403),
        ] {
            assert_eq!(request.fetch().status, status, "{button}");
        }
    }
    assert_eq!(["api_keys", "grants", "sessions"].map(|table| company.row_count(table)), [1, 1, 2]);
    assert_eq!(
        admin
            .prepare("GET", "/console/keys")
            .header("origin", "https://app.test")
            .fetch()
            .header("access-control-allow-origin"),
        ""
    );

    let stolen = admin.copy();
    assert_has(&admin.submit(&keys, "Sign out", &[]).text, "You are signed out");
    assert_eq!(stolen.get("/console").status, 303);
    company.assert_status(&key, 200);
}

fn a_link_signs_one_browser_in_once(database: Database) {
    let company = Company::start(
        database,
        json!({"auth": {"login": null, "issued_keys": {}}, "console": {"admins": "'platform' in caller.groups"}}),
    );
    let stranger = company.browser("");
    let page = stranger.get("/console");
    assert_eq!(page.status, 401);
    assert_has(&page.text, "trunkline console");

    let address = link(&company.setup, &[]);
    let as_cookie = format!("__Host-trunkline-session={}", params_of(&address)["link"]);
    assert_eq!(stranger.prepare("GET", "/console").header("cookie", as_cookie).fetch().status, 401);
    assert_eq!(stranger.prepare("HEAD", &address).fetch().header("set-cookie"), "");
    let pages = at_once(8, |_| company.browser("").open(&address));
    assert_eq!(pages.iter().filter(|page| page.status == 200).count(), 1);

    for (flags, is_admin) in [
        (&[][..], true),
        (&["--claims", r#"{"sub": "ann"}"#], false),
        (&["--claims", r#"{"sub": "cy", "groups": ["platform"]}"#], true),
    ] {
        let browser = company.browser("");
        browser.open(&link(&company.setup, flags));
        assert_eq!(browser.open("/console/keys").text.contains("All keys"), is_admin, "{flags:?}");
    }
    let browser = company.browser("");
    browser.open(&link(&company.setup, &["--claims", r#"{"sub": "dee"}"#]));
    company.run(&["revoke", "--sub", "dee"]).ok();
    assert_eq!(browser.get("/console").status, 401);

    let address = link(&company.setup, &[]);
    company.sql("UPDATE sessions SET expires_at = expires_at - 300000");
    assert_eq!(stranger.open(&address).status, 403);
}

#[test]
fn the_console_is_open_only_on_loopback_with_no_auth_and_no_public_url() {
    let gateway = Gateway::serve("console:");
    let browser = UserAgent::new(&Front::direct(&gateway.url), "");
    assert_has(&browser.get("/console").text, &gateway.mcp);
    assert_has(&browser.get("/console/keys").text, "Keys are off");
    assert_has(&browser.get("/console/connections").text, "auth.login");
    assert_eq!(browser.get("/console/nothing").status, 404);
    assert_eq!(browser.prepare("GET", "/console").header("host", "evil.test").fetch().status, 403);
    // The port was chosen by the system, and the link still names it.
    eventually("the link to name the gateway", || link(&gateway.setup, &[]).starts_with(&gateway.url));

    reload(&gateway, "console:\nauth: none\npublic_url: https://gateway.test");
    assert_eq!(browser.get("/console").status, 401);
    reload(&gateway, "rest: {execute_path: /console/run}");
    assert_eq!(browser.get("/console").status, 404);
    assert_eq!(post(format!("{}/console/run", gateway.url), "{}").fetch().json()["success"], false);
    assert_has(gateway.setup.run(&["console"]).exits(2), "console: {}");
}

on_both_stores!(
    a_user_sees_and_ends_only_their_own_clients,
    a_key_is_shown_once_and_only_to_those_who_may_have_one,
    a_user_has_fifty_keys_at_most,
    an_admin_sees_and_revokes_all_keys_and_users,
    no_action_works_without_the_session_its_token_and_the_own_origin,
    a_link_signs_one_browser_in_once,
);
