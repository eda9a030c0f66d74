//! The pages in a real browser, which alone enforces cookie attributes and the content security policy.

use super::kit::*;
use super::real_clients::RealCompany;
use crate::operations::browser::Browser;

pub fn click(browser: &Browser, text: &str) {
    browser.step(json!({"op": "click", "selector": format!(":is(a, button):text-is({text:?})")}));
}

/// Checks the page's width and accessibility, wide and narrow, light and dark, and leaves a screenshot of each.
pub fn look_at(browser: &Browser, name: &str) {
    for (width, scheme) in [(1280, "light"), (1280, "dark"), (375, "dark"), (375, "light")] {
        let view = browser.view(&format!("{name}-{width}-{scheme}"), width, scheme);
        assert_eq!(view["dark"], scheme == "dark");
        assert!(view["width"].as_u64().unwrap() <= width.into(), "{name} is {} wide", view["width"]);
        assert_eq!(browser.step(json!({"op": "axe"})), json!([]), "{name}, {width} wide and {scheme}");
    }
}

pub fn sign_in_at_provider(browser: &Browser) {
    browser.step(json!({"op": "fill", "selector": "[name=user]", "text": "ann"}));
    click(browser, "Sign in");
}

#[test]
fn allow_reaches_a_client_on_another_origin_and_the_page_cannot_be_framed() {
    let company = RealCompany::start(Setup::empty(), json!({}));
    let client = Backend::new(|request, out| {
        let frame = params_of(&request.target)
            .get("frame")
            .map(|address| format!("<iframe src='{address}'></iframe>"));
        out.send(200, "text/html", frame.unwrap_or("Done".into()));
    });
    let redirect = format!("{}/callback", client.url.replace("127.0.0.1", "localhost"));
    let app =
        App::register(&company.front, json!({"client_name": "Claude Code", "redirect_uris": [redirect]}))
            .redirecting_to(&redirect);
    let browser = Browser::open(&app.authorize_url(&[("scope", "files.read files.write")]));
    look_at(&browser, "consent");
    browser.assert_clean(&company.front.url);
    click(&browser, "Allow");
    sign_in_at_provider(&browser);
    let answer = wait_for("the callback", || client.requests_to("/callback").pop());
    assert_eq!(app.redeem(&params_of(&answer.target)["code"], &[]).status, 200);
    browser.assert_clean("http://");

    browser.step(json!({"op": "open", "url": App::with_id(&company.front, "unknown").authorize_url(&[])}));
    look_at(&browser, "error");
    browser.step(json!({"op": "open", "url": format!("{}/?{}", client.url, encode(&[("frame", &app.authorize_url(&[]))]))}));
    eventually("the frame to be refused", || {
        browser.step(json!({"op": "seen"}))["problems"].to_string().contains("frame-ancestors")
    });
}

#[test]
fn an_sdk_signs_in_through_chromium() {
    let company = RealCompany::start(Setup::empty(), json!({}));
    let client = Backend::new(|_, out| out.send(200, "text/html", "Done"));
    company.exercise_sdk("ts2", &format!("{}/callback", client.url), "", |address| {
        let (browser, earlier) = (Browser::open(address), client.requests_to("/callback").len());
        click(&browser, "Allow");
        sign_in_at_provider(&browser);
        wait_for("the callback", || client.requests_to("/callback").into_iter().nth(earlier)).target
    });
}

#[test]
fn a_user_makes_a_key_and_ends_a_client_in_the_console() {
    let changes = json!({
        "auth": {"login": {"token_ttl": "1h"}, "issued_keys": {"personal": true}},
        "console": {"admins": "'eng' in caller.groups"},
        "endpoints": {"support": {}, "read-only": {}},
    });
    let company = RealCompany::start(Setup::empty(), changes);
    let sign_in = |user, name| {
        App::register(&company.front, json!({"client_name": name}))
            .sign_in(&UserAgent::new(&company.front, user), &[])
    };
    let tokens = sign_in("ann", "Claude Code");
    sign_in("bob", "VS Code");
    company
        .gateway
        .setup
        .run(&["key", "new", "--sub", "ci", "--name", "Deploys", "--endpoint", "support"])
        .ok();

    let browser = Browser::open(&format!("{}/console", company.front.url));
    sign_in_at_provider(&browser);
    browser.wait_text(".snippet", &company.gateway.mcp);
    look_at(&browser, "overview");

    click(&browser, "Keys");
    browser.step(json!({"op": "fill", "selector": "#name", "text": "Nightly report"}));
    click(&browser, "Create key");
    browser.wait_text(".callout", "tlk_");
    assert_eq!(status_for(&company.gateway, &browser.texts(".snippet code")[0]), 200);
    look_at(&browser, "keys");

    click(&browser, "Connections");
    browser.wait_text("td", "Claude Code");
    look_at(&browser, "connections");
    click(&browser, "Revoke");
    browser.wait_text(".callout", "That client is signed out");
    assert_eq!(status_for(&company.gateway, &tokens.access), 401);
    click(&browser, "Sign out");
    browser.wait_text("h1", "You are signed out");
    browser.assert_clean("http://127.0.0.1:");
}
