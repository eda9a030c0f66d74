//! The status page, in a real browser.

use super::browser::Browser;
use super::*;
use crate::login::kit::{DB_PASSWORD, Postgres};

fn server_with(revision: &'static str, tools: &[(&str, &str)]) -> Mcp {
    let server = Mcp::new(revision);
    for (name, description) in tools {
        let read_only = ["get_", "list_", "search_"].iter().any(|start| name.starts_with(start));
        let definition = json!({
            "name": name, "description": description, "inputSchema": {"type": "object"},
            "annotations": {"readOnlyHint": read_only},
        });
        server.define(definition, |call| call.echo());
    }
    server
}

fn row(upstream: &str) -> String {
    format!(".upstream:has(h3:text-is('{upstream}'))")
}

#[test]
fn the_page_follows_an_upstream_down_and_back_in_light_dark_and_on_a_phone() {
    let graph =
        [("get_entity", "Fetch an entity and its relations."), ("add_relation", "Link two entities.")];
    let replicas = [server_with(MODERN, &graph), server_with(MODERN, &graph)];
    let tickets = server_with(LEGACY, &[("search_issues", "Find issues by text, label or assignee.")]);
    let direct = Backend::answering(200, json!({"success": true, "result": {}}));
    let common = "expose: ['*', '!echo'], health: {interval: 200ms, failures: 1}";
    let gateway = Gateway::serve(format!(
        "upstreams:
  graph: {{url: [{}, {}], {common}}}
  tickets: {{url: '{}', fallback: tickets_api, {common}}}
  tickets_api: {{type: rest, url: '{}', execute: /execute, health: {{path: /health}}}}",
        replicas[0].url, replicas[1].url, tickets.url, direct.url
    ));
    let browser = Browser::open(&gateway.admin);
    let (tickets_row, state) = (row("tickets"), format!("{} .state", row("tickets")));
    browser.wait_text("#verdict", "All upstreams up");
    gateway.client(MODERN).call("tickets__search_issues", json!({})).ok();
    browser.wait_text(&format!("{tickets_row} .latency"), "s");
    assert_eq!(browser.texts(&format!("{tickets_row} .revision")), [format!("MCP {LEGACY}")]);
    assert_eq!(browser.texts(&format!("{} .revision", row("graph"))), vec![format!("MCP {MODERN}"); 2]);
    assert_eq!(browser.texts(".fallback"), ["Falls back to tickets_api"]);
    assert_eq!(browser.texts(".upstream h3"), ["graph", "tickets", "tickets_api"]);

    tickets.stop();
    browser.wait_text(&state, "down");
    assert_eq!(browser.texts("#verdict"), ["1 upstream down"]);
    assert_eq!(browser.texts(".upstream h3")[0], "tickets", "what hurts comes first");
    browser.wait_text(&format!("{tickets_row} .error"), "Last error");
    for (name, width, scheme) in [("light", 1000, "light"), ("dark", 1000, "dark"), ("phone", 360, "light")] {
        let view = browser.view(name, width, scheme);
        assert_eq!(view["dark"], scheme == "dark");
        assert!(view["width"].as_u64().unwrap() <= width.into(), "the page overflows: {view}");
    }

    tickets.start();
    browser.wait_text(&state, "up");
    replicas[1].stop();
    browser.wait_text("#verdict", "1 upstream degraded");
    assert_eq!(browser.texts(&format!("{} .dot", row("graph"))), ["up", "down"]);
    browser.assert_clean(&gateway.admin);

    gateway.signal(Signal::SIGKILL);
    browser.wait_text("#unreachable", "The gateway does not answer");
}

#[test]
fn text_from_an_upstream_stays_text_and_the_catalog_can_be_searched() {
    let markup = "<script>alert(1)</script><img src=x onerror=alert(2)> & <b>bold</b>";
    let long_word = "x".repeat(300);
    let server =
        server_with(MODERN, &[("get_markup", markup), ("forecast", &format!("Weather {long_word}"))]);
    let broken = Mcp::new(LEGACY);
    broken.on("initialize", move |call| call.error(-32603, markup));
    let config = upstream("a", &server.url, "") + &entry("broken", &broken.url, "");
    let gateway = Gateway::serve(config);
    let browser = Browser::open(&gateway.admin);

    browser.wait_text(".description", markup);
    browser.wait_text(".error", markup);
    assert_eq!(browser.step(json!({"op": "count", "selector": "main :is(script, img, b)"})), 0);

    assert_eq!(browser.search("MARKUP"), ["a__get_markup"]);
    assert_has(&browser.texts(".tool")[0], "read-only");
    assert_eq!(browser.search("weather a__"), ["a__forecast"]);
    browser.step(json!({"op": "click", "selector": ".tool summary"}));
    assert!(browser.view("long-text", 360, "dark")["width"].as_u64().unwrap() <= 360);
    assert!(browser.search("nothing like it").is_empty());
    browser.wait_text("#tools", "No tool matches");

    for number in 0..70 {
        server.tool(&format!("late_{number}"), |call| call.echo());
    }
    server.push("notifications/tools/list_changed", json!({}));
    eventually("a first page of the new tools", || browser.search("late_").len() == 50);
    browser.step(json!({"op": "click", "selector": "#more"}));
    assert_eq!(browser.texts(".tool").len(), 70);
    browser.assert_clean(&gateway.admin);
}

#[test]
fn the_page_shows_how_the_last_reload_went() {
    let server = Mcp::new(MODERN);
    let config = upstream("a", &server.url, "");
    let gateway = Gateway::serve(&config);
    let browser = Browser::open(&gateway.admin);
    browser.wait_text("#facts", "none yet");
    assert_lacks(browser.texts("#facts").concat(), "Store");
    assert!(gateway.admin_get("/status.json").json()["store"].is_null());
    assert_lacks(gateway.admin_get("/metrics").text, "trunkline_store_up");

    gateway.rewrite(upstream("a", &server.url, "timout: 1s"));
    browser.wait_text("#notices", "timout");
    browser.wait_text("#facts", "failed");
    browser.view("reload-failed", 1000, "light");

    gateway.rewrite(format!("state_dir: elsewhere\n{config}{}", entry("b", &server.url, "")));
    browser.wait_text("#notices", "Restart the gateway to apply state_dir");
    assert_lacks(browser.texts("main").concat(), "failed");
    browser.wait_text(".tool", "b__echo");
    browser.assert_clean(&gateway.admin);
}

#[test]
fn the_page_and_the_metric_follow_the_store_down_and_back() {
    let postgres = Postgres::create();
    let config =
        format!("auth: {{issued_keys: {{}}}}\nstore: {}\ncluster: {{secret: {SECRET}}}", postgres.url());
    let gateway = Gateway::serve(config);
    let browser = Browser::open(&gateway.admin);
    let wait_until = |state: &str, gauge: f64| {
        browser.wait_text("#facts div:has(dt:text-is('Store')) dd", state);
        eventually("the gauge", || gateway.metric("trunkline_store_up", &[]) == gauge);
    };
    wait_until("up", 1.0);

    postgres.relay.set_down(true);
    wait_until("down", 0.0);
    browser.wait_text("#notices", "The store is down");
    assert!(!browser.texts("#notices pre").concat().is_empty(), "the page doesn't say why");
    let status = gateway.admin_get("/status.json");
    assert_eq!(status.json()["store"], "down");
    assert!(status.json()["store_error"].is_string());
    assert_lacks(status.text, DB_PASSWORD);
    assert_eq!(gateway.admin_get("/readyz").status, 200);

    postgres.relay.set_down(false);
    wait_until("up", 1.0);
    assert_lacks(browser.texts("main").concat(), "The store is down");
    browser.assert_clean(&gateway.admin);
}

#[test]
fn the_page_may_run_only_its_own_script_and_shows_no_argument_or_result() {
    let server = Mcp::new(MODERN);
    server.tool("fail", |call| call.error(-32603, "private-result"));
    let gateway = Gateway::serve(upstream("a", &server.url, ""));
    let policy = gateway.admin_get("/").header("content-security-policy").to_owned();
    assert_has(&policy, "default-src 'none'");
    assert_lacks(&policy, "unsafe");

    gateway.client(MODERN).call("a__echo", json!({"x": "private-argument"})).ok();
    gateway.client(MODERN).call("a__fail", json!({})).error_code();
    for path in ["/status.json", "/catalog.json", "/metrics"] {
        let page = gateway.admin_get(path);
        assert_eq!(page.status, 200);
        assert_lacks(page.text, "private-");
        assert_eq!(get(format!("{}{path}", gateway.url)).fetch().status, 404, "{path} is for admins alone");
    }
}
