//! What a real API server does only when it is large or busy: pages, and versions that have expired.

use super::kit::*;
use crate::reliability::kit::reloads;

/// Services that share a server, each at a path of its own.
fn services(server: &Mcp, names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| service("ns", name, &server.url, &[("path", &format!("/{name}"))])).collect()
}

#[test]
fn every_page_is_read_and_the_watch_starts_at_the_lists_version() {
    let server = Mcp::new(MODERN);
    let api = MockApi::new(services(&server, &["a", "b", "c", "d", "e"]));
    let gateway = api.setup("").serve();
    assert_eq!(
        sorted_tools(&gateway.client(MODERN)),
        ["ns-a__echo", "ns-b__echo", "ns-c__echo", "ns-d__echo", "ns-e__echo"]
    );
    let watch = wait_for("a watch", || api.watches().pop());
    assert_eq!(query(&watch, "resourceVersion"), MockApi::VERSION);
    for request in api.backend.requests() {
        assert_eq!(request.path(), "/api/v1/services");
        assert_eq!(query(&request, "labelSelector"), "trunkline/upstream=true");
    }
}

#[test]
fn after_a_410_a_new_list_makes_up_for_missed_events_and_half_a_list_is_never_used() {
    let server = Mcp::new(LEGACY);
    let api = MockApi::new(services(&server, &["gone", "kept"]));
    let gateway = api.setup("").serve();
    wait_for("a watch", || api.watches().pop());

    api.set_services(services(&server, &["a", "b", "kept"]));
    api.expire_next_page();
    api.send_event("ERROR", MockApi::expired());
    wait_tools(&gateway, &["ns-a__echo", "ns-b__echo", "ns-kept__echo"]);
    gateway.wait_line(&["discovery fails", "410", "too old"]);
    wait_discovery_up(&gateway, "kubernetes", 1);
    // The first page lacks `kept`, so using that page alone would have cost it its session.
    let handshakes = server.received("initialize");
    assert_eq!(handshakes.iter().filter(|request| request.path() == "/kept").count(), 1);

    api.send_event("DELETED", services(&server, &["a"]).remove(0));
    wait_tools(&gateway, &["ns-b__echo", "ns-kept__echo"]);
}

#[test]
fn a_gateway_starts_without_the_api_server_and_logs_each_new_reason() {
    let server = Mcp::new(MODERN);
    let api = MockApi::new(Vec::new());
    api.backend.stop();
    let gateway = api.setup(&upstream("own", &server.url, "")).serve();
    assert_eq!(gateway.client(MODERN).tool_names(), ["own__echo"]);
    gateway.wait_line(&["the last known set serves", "can't be reached"]);
    wait_discovery_up(&gateway, "kubernetes", 0);

    api.backend.set(|_, out| out.json(403, json!({"message": "services is forbidden"})));
    api.backend.start();
    gateway.wait_line(&["the last known set serves", "services is forbidden"]);
}

#[test]
fn turning_discovery_off_forgets_its_services() {
    let (server, own) = (Mcp::new(MODERN), Mcp::new(MODERN));
    let api = MockApi::new(services(&server, &["old"]));
    let own_upstream = upstream("own", &own.url, "");
    let gateway = api.setup(&own_upstream).serve();
    let discovering = gateway.setup.read(CONFIG_FILE);
    wait_for("a watch", || api.watches().pop());
    wait_tools(&gateway, &["ns-old__echo", "own__echo"]);
    gateway.rewrite(own_upstream);
    wait_tools(&gateway, &["own__echo"]);

    api.backend.stop();
    gateway.rewrite(discovering);
    eventually("both reloads", || reloads(&gateway, "ok") == 2.0);
    wait_discovery_up(&gateway, "kubernetes", 0);
    let status = gateway.admin_get("/status.json").json();
    assert_eq!(status["upstreams"].as_array().unwrap().len(), 1, "{status}");
}

#[test]
fn a_kubeconfig_that_cannot_be_used_says_why_and_is_not_quoted() {
    let api = MockApi::new(Vec::new());
    let setup = api.setup("");
    let changed = |change: fn(&mut Value)| {
        let mut kubeconfig = parse(&setup.read("kubeconfig"));
        kubeconfig["contexts"][0]["context"]["user"] = "me".into();
        change(&mut kubeconfig);
        kubeconfig.to_string()
    };
    for (kubeconfig, reason) in [
        ("users: {token: hush-hush".to_owned(), "not a valid kubeconfig"),
        (changed(|it| it["current-context"] = "other".into()), "`current-context`"),
        (
            changed(|it| it["users"] = json!([{"name": "me", "user": {"exec": {"command": "true"}}}])),
            "plugin",
        ),
        (changed(|it| it["users"] = json!([{"name": "me", "user": {"tokenFile": "absent"}}])), "absent"),
        (
            changed(|it| it["clusters"][0]["cluster"]["insecure-skip-tls-verify"] = true.into()),
            "always verifies",
        ),
    ] {
        setup.write("kubeconfig", kubeconfig);
        let output = setup.run(&["check", "--connect"]).exits(1);
        assert_has(&output, reason);
        assert_lacks(&output, "hush-hush");
    }
    assert!(api.backend.requests().is_empty());
}
