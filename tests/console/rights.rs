//! Every console route, tried by everyone who must get nothing from it.

use std::collections::BTreeSet;

use super::kit::*;

on_both_stores!(no_route_reads_or_changes_anything_for_those_without_the_right);

/// Whom a request is for.
#[derive(Clone, Copy, PartialEq)]
enum Audience {
    /// Any viewer, each of whom gets only their own.
    Viewers,
    /// Ann, whose things it names, and admins.
    Owner,
    Admins,
}

struct Route {
    /// As it stands in the router.
    pattern: &'static str,
    method: &'static str,
    path: String,
    fields: Vec<(&'static str, String)>,
    audience: Audience,
}

/// These take no session: each is the first or the last step of a sign-in, or a public document.
const PUBLIC_PATTERNS: [&str; 3] =
    ["/console/sign-in", "/oauth/upstreams/{name}/callback", "/oauth/upstreams/{name}/client.json"];

/// Gives Ann a client, a key, a connection, a call and a request. Each has her name or `of-ann` in it.
fn routes_to_anns_things(company: &Company, ann: &UserAgent) -> (Vec<Route>, [String; 2]) {
    let token =
        App::register(&company.front, json!({"client_name": "editor-of-ann"})).sign_in(ann, &[]).access;
    let keys = ann.submit(&ann.open("/console/keys"), "Create key", &[("name", "key-of-ann")]);
    let key = regex::Regex::new(r"tlk_[\w-]+").unwrap().find(&keys.text).unwrap().as_str().to_owned();
    ann.submit(&ann.open("/console/connections/wiki"), "Save", &[("token", "secret-of-ann")]).location();
    let pending = call(company, &token, "a__refund", r#"{"amount":900,"invoice":"invoice-of-ann"}"#).json();
    let request_path = text(&pending["url"]).replace(PUBLIC_URL, "");
    let id_in = |page: &Page, button| page.form(button).1.into_iter().find(|it| it.0 == "id").unwrap().1;
    let client_id = id_in(&ann.open("/console/connections"), "Revoke editor-of-ann");
    let user_id = id_in(&company.browser("root").open("/console/keys"), "Revoke ann@example.com");
    page_with(ann, "/console/usage", "a__refund");

    let route = |method, pattern, path: &str, fields: &[(&'static str, &str)], audience| {
        let fields = fields.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
        Route { pattern, method, path: path.into(), fields, audience }
    };
    let page =
        |pattern, query: &str, audience| route("GET", pattern, &format!("{pattern}{query}"), &[], audience);
    let form = |pattern: &'static str, fields: &[(&'static str, &str)], audience| {
        route("POST", pattern, &pattern.replace("{name}", "wiki"), fields, audience)
    };
    use Audience::{Admins, Owner, Viewers};
    let routes = vec![
        page("/console", "", Viewers),
        page("/console/", "", Viewers),
        page("/console/tools", "", Viewers),
        page("/console/tools", "?as=ann", Admins),
        route("GET", "/console/tools/{name}", "/console/tools/a__echo", &[], Viewers),
        route("GET", "/console/tools/{name}", "/console/tools/a__payroll", &[], Owner),
        route("GET", "/console/tools/{name}", "/console/tools/a__echo?as=ann", &[], Admins),
        route("POST", "/console/tools/{name}", "/console/tools/a__payroll", &[("action", "call")], Owner),
        page("/console/approvals", "?show=all", Viewers),
        route("GET", "/console/approvals/{id}", &request_path, &[], Owner),
        route("POST", "/console/approvals/{id}", &request_path, &[("decision", "withdraw")], Owner),
        route("POST", "/console/approvals/{id}", &request_path, &[("decision", "approve")], Admins),
        route("POST", "/console/approvals/{id}", &request_path, &[("decision", "reject")], Admins),
        page("/console/calls", "", Viewers),
        page("/console/calls", "?user=ann&team=eng", Viewers),
        page("/console/calls.csv", "", Admins),
        route("GET", "/console/calls/{id}", &format!("/console/calls/{}", text(&pending["id"])), &[], Owner),
        page("/console/usage", "?by=user", Viewers),
        page("/console/usage", "?user=ann", Viewers),
        page("/console/usage.csv", "", Admins),
        page("/console/upstreams", "", Admins),
        page("/console/connections", "", Viewers),
        route("GET", "/console/connections/{name}", "/console/connections/wiki", &[], Viewers),
        route("GET", "/console/connections/{name}/finish", "/console/connections/wiki/finish", &[], Viewers),
        form("/console/connections/{name}/connect", &[], Viewers),
        form("/console/connections/{name}/save", &[], Viewers),
        form("/console/connections/{name}/disconnect", &[], Viewers),
        form("/console/clients/revoke", &[("id", &client_id)], Viewers),
        page("/console/keys", "", Viewers),
        form("/console/keys", &[("name", "more"), ("ttl", "1d"), ("form", "1")], Owner),
        form("/console/keys/revoke", &[("id", &id_in(&keys, "Revoke the key"))], Owner),
        form("/console/users/revoke", &[("id", &user_id)], Admins),
        form("/console/sign-out", &[], Viewers),
    ];
    (routes, [token, key])
}

fn patterns_in_the_router() -> BTreeSet<String> {
    let source = std::fs::read_to_string(repo().join("gateway/src/doors/console/routes.rs")).unwrap();
    let route = regex::Regex::new(r#"\.route\(\s*"([^"]+)""#).unwrap();
    route.captures_iter(&source).map(|found| found[1].to_owned()).collect()
}

fn no_route_reads_or_changes_anything_for_those_without_the_right(database: Database) {
    let mut company = plan(database, json!({}));
    let wiki = json!({"url": company.server.url, "user_secrets": {"token": {}}, "headers": {"x-key": "{{ secrets.token }}"}});
    let keys = json!({"issued_keys": {"personal": "'eng' in caller.groups"}});
    merge(
        &mut company.config,
        &json!({"auth": keys, "upstreams": {"wiki": wiki}, "allowed_origins": "https://app.test"}),
    );
    company.setup.write(CONFIG_FILE, company.config.to_string());
    let company = company.started();
    let [ann, bob, admin] = ["ann", "bob", "root"].map(|user| company.browser(user));
    let (routes, [anns_token, anns_key]) = routes_to_anns_things(&company, &ann);
    let tried = routes.iter().map(|route| route.pattern).chain(PUBLIC_PATTERNS).map(String::from);
    assert_eq!(tried.collect::<BTreeSet<_>>(), patterns_in_the_router());

    let bearer_tokens = [anns_token, anns_key, token_of(&company, "root")];
    let [anns_csrf, bobs_csrf, admins_csrf] = [&ann, &bob, &admin].map(csrf_of);
    let state = || {
        let rows = ["approvals", "approvers", "api_keys", "connections", "grants", "users"]
            .map(|table| company.sql(&format!("SELECT id FROM {table} ORDER BY id")));
        (rows, company.sql("SELECT status FROM approvals"), company.server.calls().len())
    };
    let before = state();
    for route in &routes {
        let prepare = |browser: &UserAgent, csrf: &str| {
            let request = browser.prepare(route.method, &route.path);
            let fields = [&route.fields[..], &[("csrf", csrf.to_owned())]].concat();
            if route.method == "POST" { request.header("origin", PUBLIC_URL).form(&fields) } else { request }
        };
        let check = |who: &str, request: reqwest::RequestBuilder, statuses: &[u16]| {
            let (response, what) = (request.fetch(), format!("{} {} by {who}", route.method, route.path));
            assert!(statuses.contains(&response.status), "{what}: {}", response.status);
            for private in ["of-ann", "ann@example.com", "a__payroll"] {
                assert!(who == "ann" || !response.text.contains(private), "{what} shows {private}");
            }
            assert_eq!(state(), before, "{what}");
            response
        };
        let signed_out: &[u16] = if route.method == "GET" { &[303] } else { &[401] };
        let stranger = company.browser("");
        check("nobody", prepare(&stranger, &admins_csrf), signed_out);
        for token in &bearer_tokens {
            let response = check("a token", prepare(&stranger, &anns_csrf).bearer_auth(token), signed_out);
            assert_lacks(response.header("set-cookie"), "trunkline-session");
        }
        for (browser, csrf) in [(&ann, &anns_csrf), (&admin, &admins_csrf)] {
            for origin in ["https://evil.test", "https://app.test", "null"] {
                let response = check(origin, prepare(browser, csrf).with("origin", origin), &[403]);
                assert_eq!(response.header("access-control-allow-origin"), "");
            }
            if route.method == "POST" {
                check("another's form", prepare(browser, &bobs_csrf), &[403]);
            }
        }
        if route.audience == Audience::Admins {
            check("ann", prepare(&ann, &anns_csrf), &[403]);
        }
        let statuses: &[u16] =
            if route.audience == Audience::Viewers { &[200, 303, 400, 404] } else { &[403, 404] };
        check("bob", prepare(&bob, &bobs_csrf), statuses);
        if route.method == "GET" && !route.path.ends_with("/finish") {
            let entitled = if route.audience == Audience::Admins { &admin } else { &ann };
            assert_eq!(entitled.get(&route.path).status, 200, "{} is a real page", route.path);
        }
    }
}
