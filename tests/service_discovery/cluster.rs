//! Discovery against a real API server. A cluster is slow to start, so the cases share one, each in its own namespaces.

use std::process::Command;

use super::kit::*;
use crate::reliability::kit::reloads;
use crate::sdk::peers::installed;

/// A user who has no role.
const NOBODY: &str = "nobody";

type Case = fn(&KubeCluster);

macro_rules! named {
    ($($case:ident),* $(,)?) => { [$((stringify!($case), $case as Case)),*] };
}

#[test]
fn services_of_a_real_cluster_become_upstreams() {
    let mut cluster = KubeCluster::start(&[NOBODY]);
    let cases = named![
        tools_come_and_go_with_the_label_and_the_service,
        namespaces_and_the_selector_choose_the_services,
        annotations_and_defaults_shape_the_upstream,
        a_token_without_rights_is_explained_and_a_rotated_one_is_read,
        a_pod_with_the_charts_role_finds_services,
        the_older_of_two_services_keeps_the_name,
        the_main_policy_grants_a_service,
        commands_see_services_and_pins_bind_them,
        a_reload_turns_discovery_on_and_off,
        discovery_goes_on_while_the_main_file_is_broken,
    ];
    let failed: Vec<_> = std::thread::scope(|scope| {
        let cluster = &cluster;
        let running = cases.map(|(name, case)| {
            (
                name,
                std::thread::Builder::new()
                    .name(name.into())
                    .spawn_scoped(scope, move || case(cluster))
                    .unwrap(),
            )
        });
        running.into_iter().filter_map(|(name, thread)| thread.join().is_err().then_some(name)).collect()
    });
    the_watch_survives_a_restart_of_the_api_server(&mut cluster);
    assert!(failed.is_empty(), "these cases failed: {failed:?}");
}

/// A config whose `kubernetes` has `settings`, in flow style, besides the kubeconfig.
fn config(settings: &str) -> String {
    format!("kubernetes: {{kubeconfig: kubeconfig, {settings}}}\n")
}

fn as_admin(cluster: &KubeCluster, config: &str) -> Setup {
    Setup::new(config).file("kubeconfig", cluster.kubeconfig(KubeCluster::ADMIN_TOKEN))
}

/// Makes a namespace, and a folder whose config looks only there. `rest` is the rest of that config.
fn watching(cluster: &KubeCluster, namespace: &str, rest: &str) -> Setup {
    cluster.create_namespace(namespace);
    as_admin(cluster, &(config(&format!("namespaces: [{namespace}]")) + rest))
}

/// Gives the new Service's path.
#[track_caller]
fn create(cluster: &KubeCluster, service: Value) -> String {
    let [namespace, name] =
        ["namespace", "name"].map(|key| service["metadata"][key].as_str().unwrap().to_owned());
    let collection = format!("/api/v1/namespaces/{namespace}/services");
    cluster.create(&collection, service);
    format!("{collection}/{name}")
}

fn tools_come_and_go_with_the_label_and_the_service(cluster: &KubeCluster) {
    let (early, late) = (Mcp::new(MODERN), Mcp::new(LEGACY));
    let setup = watching(cluster, "life", "");
    let early_path = create(cluster, service("life", "early", &early.url, &[]));
    let gateway = setup.serve();
    assert_eq!(gateway.client(MODERN).tool_names(), ["life-early__echo"]);
    let listener = gateway.client(LEGACY);
    let changes = listener.listen(&[]);

    let late_path = create(cluster, service("life", "late", &late.url, &[]));
    changes.until("notifications/tools/list_changed");
    let both = ["life-early__echo", "life-late__echo"];
    wait_tools(&gateway, &both);
    for (revision, tool) in ERAS.into_iter().flat_map(|revision| both.map(|tool| (revision, tool))) {
        assert_eq!(gateway.client(revision).call(tool, json!({"x": 1})).structured()["x"], 1);
    }
    assert_eq!(late.calls()[0].path(), "/mcp");
    let handshakes = late.received("initialize").len();

    cluster.patch(&early_path, json!({"metadata": {"labels": {LABEL: null}}}));
    wait_tools(&gateway, &["life-late__echo"]);
    assert_eq!(gateway.client(MODERN).call("life-early__echo", json!({})).error_code(), -32602);
    cluster.patch(&early_path, json!({"metadata": {"labels": {LABEL: "true"}}}));
    wait_tools(&gateway, &both);
    gateway.client(MODERN).call("life-late__echo", json!({})).ok();
    assert_eq!(late.received("initialize").len(), handshakes, "another Service's change ended a session");

    cluster.delete(&late_path);
    wait_tools(&gateway, &["life-early__echo"]);
    eventually("its session to be closed", || {
        late.requests().iter().any(|request| request.method == "DELETE")
    });
}

fn namespaces_and_the_selector_choose_the_services(cluster: &KubeCluster) {
    let server = Mcp::new(MODERN);
    for namespace in ["red", "green", "blue"] {
        cluster.create_namespace(namespace);
        for (name, labels) in [("gold", json!({"tier": "gold"})), ("plain", json!({LABEL: "true"}))] {
            let mut service =
                service(namespace, name, &server.url, &[("path", &format!("/{namespace}/{name}"))]);
            service["metadata"]["labels"] = labels;
            create(cluster, service);
        }
    }
    let gateway = as_admin(cluster, &config("namespaces: [red, green]")).serve();
    assert_eq!(sorted_tools(&gateway.client(MODERN)), ["green-plain__echo", "red-plain__echo"]);
    wait_discovery_up(&gateway, "kubernetes:green", 1);

    gateway.rewrite(config("selector: 'tier in (gold, silver)'"));
    wait_tools(&gateway, &["blue-gold__echo", "green-gold__echo", "red-gold__echo"]);
    wait_discovery_up(&gateway, "kubernetes", 1);
    assert_lacks(gateway.admin_get("/metrics").text, "kubernetes:green");

    gateway.rewrite(config("selector: tier=gold, namespaces: [blue]"));
    wait_tools(&gateway, &["blue-gold__echo"]);
}

fn annotations_and_defaults_shape_the_upstream(cluster: &KubeCluster) {
    let (server, unused) = (Mcp::new(MODERN), Mcp::new(MODERN));
    let description = json!({
        "openapi": "3.0.3",
        "info": {"title": "Pets", "version": "1"},
        "servers": [{"url": unused.url}],
        "paths": {"/pets": {"get": {"operationId": "pets", "responses": {"200": {"description": "The pets."}}}}},
    });
    let api = Backend::new(move |request, out| match request.path() {
        "/spec.json" => out.json(200, &description),
        _ => out.json(200, json!({"pet": "Rex"})),
    });
    cluster.create_namespace("shape");
    let number = port_of(&server.url).to_string();
    let ports = json!([{"name": "metrics", "port": port_of(&unused.url)}, {"name": "mcp", "port": port_of(&server.url)}]);
    let mut paths = Vec::new();
    for (name, port) in [("named", "mcp"), ("numbered", &number)] {
        let mut service =
            service("shape", name, &server.url, &[("port", port), ("path", &format!("/{name}"))]);
        service["spec"]["ports"] = ports.clone();
        paths.push(create(cluster, service));
    }
    create(
        cluster,
        service("shape", "api", &api.url, &[("openapi", "/spec.json"), ("path", "/v1"), ("prefix", "zoo")]),
    );
    let with_header = |value: &str| {
        config(&format!("namespaces: [shape], defaults: {{headers: {{X-From: {value}}}, max_sessions: 9}}"))
    };
    let gateway = as_admin(cluster, &with_header("first")).serve();
    let client = gateway.client(MODERN);
    assert_eq!(sorted_tools(&client), ["shape-named__echo", "shape-numbered__echo", "zoo__pets"]);
    for name in ["named", "numbered"] {
        client.call(&format!("shape-{name}__echo"), json!({})).ok();
        let call = server.calls().pop().unwrap();
        assert_eq!((call.path(), call.header("x-from")), (&*format!("/{name}"), "first"));
    }
    assert_has(client.call("zoo__pets", json!({})).text(), "Rex");
    assert_eq!(api.requests_to("/v1/pets")[0].header("x-from"), "first");

    cluster.patch(&paths[0], json!({"metadata": {"annotations": {"trunkline/prefix": "renamed"}}}));
    wait_tools(&gateway, &["renamed__echo", "shape-numbered__echo", "zoo__pets"]);
    gateway.rewrite(with_header("second"));
    eventually("the reload", || reloads(&gateway, "ok") == 1.0);
    client.call("renamed__echo", json!({})).ok();
    assert_eq!(server.calls().pop().unwrap().header("x-from"), "second");
    assert!(unused.requests().is_empty());
}

fn a_token_without_rights_is_explained_and_a_rotated_one_is_read(cluster: &KubeCluster) {
    let server = Mcp::new(MODERN);
    let mut kubeconfig = parse(&cluster.kubeconfig(""));
    kubeconfig["users"][0]["user"] = json!({"tokenFile": "token"});
    let token = KubeCluster::token_of(NOBODY);
    let setup =
        watching(cluster, "rights", "").file("kubeconfig", kubeconfig.to_string()).file("token", &token);
    create(cluster, service("rights", "a", &server.url, &[]));

    let reason = ["403", NOBODY, "cannot list", "services", "rights"];
    let output = setup.run(&["check", "--connect"]).exits(1);
    for part in reason.into_iter().chain(["FAILED  discovery (kubernetes:rights)"]) {
        assert_has(&output, part);
    }
    assert_has(setup.run(&["tools"]).stderr, "cannot list");
    let gateway = setup.serve();
    gateway.wait_line(&reason);
    wait_discovery_up(&gateway, "kubernetes:rights", 0);
    assert!(gateway.client(MODERN).tool_names().is_empty());

    setup.write("token", format!("{}\n", KubeCluster::ADMIN_TOKEN));
    wait_tools(&gateway, &["rights-a__echo"]);
    wait_discovery_up(&gateway, "kubernetes:rights", 1);
    assert_lacks(output + &gateway.stderr(), token);
}

fn a_pod_with_the_charts_role_finds_services(cluster: &KubeCluster) {
    let server = Mcp::new(MODERN);
    let section = "kubernetes: {namespaces: [pods]}";
    let setup = watching(cluster, "pods", "").file(CONFIG_FILE, section);
    let mut helm = Command::new(installed("bin/helm"));
    helm.args(["install", "edge"]).arg(repo().join("deploy/helm/trunkline"));
    helm.args(["--namespace=pods", "--kubeconfig=kubeconfig", "--set=rbac.create=true", "--set=replicas=1"]);
    helm.arg(format!("--set-literal=config=auth: none\n{section}"));
    helm.current_dir(setup.path("")).env("KUBECACHEDIR", setup.path("cache")).env("NO_PROXY", "*");
    Process::start(&mut helm).wait_up_to(4 * PATIENCE).ok();

    let setup = setup
        .file(
            "run/secrets/kubernetes.io/serviceaccount/token",
            cluster.service_account_token("pods", "edge-trunkline"),
        )
        .file("run/secrets/kubernetes.io/serviceaccount/ca.crt", &cluster.certificates.ca)
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", &port_of(&cluster.url).to_string());
    let gateway = setup
        .launch(with_mounts(&setup, "mount -n --bind run /var/run", &["serve"]).args(FREE_PORTS))
        .ready();
    wait_discovery_up(&gateway, "kubernetes:pods", 1);
    let path = create(cluster, service("pods", "a", &server.url, &[]));
    wait_tools(&gateway, &["pods-a__echo"]);
    cluster.delete(&path);
    wait_tools(&gateway, &[]);
}

fn the_older_of_two_services_keeps_the_name(cluster: &KubeCluster) {
    let (older, newer) = (Mcp::new(MODERN), Mcp::new(MODERN));
    older.tool("echo", |call| call.text("older"));
    newer.tool("echo", |call| call.text("newer"));
    cluster.create_namespace("x");
    cluster.create_namespace("x-y");
    let gateway = as_admin(cluster, &config("namespaces: [x, x-y]")).serve();
    let who_answers = |gateway: &Gateway| {
        gateway.client(MODERN).call("x-y-z__echo", json!({}))["result"]["content"][0]["text"].clone()
    };
    // The older one sorts last by name, so that only its age can make it win.
    let older_path = create(cluster, service("x-y", "z", &older.url, &[]));
    let created = now();
    // Each namespace has its own watch, so the gateway could otherwise hear of the newer one first.
    wait_tools(&gateway, &["x-y-z__echo"]);
    eventually("the next second, since ages are in whole seconds", || now() > created);
    create(cluster, service("x", "y-z", &newer.url, &[]));
    assert_has(
        wait_refused(&gateway, "x/y-z")["error"].as_str().unwrap(),
        "taken by the older Service x-y/z",
    );
    assert_eq!(who_answers(&gateway), "older");
    let gateway = gateway.restart();
    assert_eq!(who_answers(&gateway), "older");
    assert!(newer.requests().is_empty());

    cluster.delete(&older_path);
    eventually("the name to pass on", || who_answers(&gateway) == "newer");
}

fn the_main_policy_grants_a_service(cluster: &KubeCluster) {
    let (granted, other) = (Mcp::new(MODERN), Mcp::new(MODERN));
    granted.tool("erase", |call| call.echo());
    let policy = "policy:
  - {allow: {upstreams: rules-granted}, when: \"caller.sub == 'ann'\"}
  - {deny: '*__erase'}
";
    let gateway = watching(cluster, "rules", &format!("{AUTH}{policy}")).serve();
    create(cluster, service("rules", "granted", &granted.url, &[]));
    create(cluster, service("rules", "other", &other.url, &[]));
    eventually("both to be listed", || gateway.metric("trunkline_tools", &[("state", "listed")]) == 3.0);
    let (ann, bob) = (gateway.client_as(MODERN, "ann"), gateway.client_as(MODERN, "bob"));
    assert_eq!(ann.tool_names(), ["rules-granted__echo"]);
    assert!(bob.tool_names().is_empty());
    ann.call("rules-granted__echo", json!({})).ok();
    for (client, tool) in
        [(&bob, "rules-granted__echo"), (&ann, "rules-granted__erase"), (&ann, "rules-other__echo")]
    {
        assert_eq!(client.call(tool, json!({})).error_code(), -32602, "{tool}");
    }
    assert_eq!((granted.calls().len(), other.calls().len()), (1, 0));
}

fn commands_see_services_and_pins_bind_them(cluster: &KubeCluster) {
    let server = Mcp::new(MODERN);
    let setup = watching(cluster, "pins", "pins: trunkline.lock\n");
    let gateway = setup.serve();
    create(cluster, service("pins", "a", &server.url, &[]));
    let withheld = || gateway.metric("trunkline_tools", &[("upstream", "pins-a"), ("state", "withheld")]);
    eventually("its tool to be withheld", || withheld() == 1.0);
    assert!(gateway.client(MODERN).tool_names().is_empty());

    assert_has(setup.run(&["pin"]).ok(), "pins-a");
    wait_tools(&gateway, &["pins-a__echo"]);
    assert_has(setup.run(&["tools"]).ok(), "pins-a__echo");
    let report = setup.run(&["check", "--connect"]);
    assert_has(report.ok(), "ok      pins-a (http://localhost:");
    assert_has(report.ok(), "discovery (kubernetes:pins): 1 found");

    let changed = json!({"name": "echo", "description": "Changed.", "inputSchema": {"type": "object"}});
    server.define(changed, |call| call.echo()).push("notifications/tools/list_changed", json!({}));
    wait_tools(&gateway, &[]);
    assert_eq!(withheld(), 1.0);
}

fn a_reload_turns_discovery_on_and_off(cluster: &KubeCluster) {
    let (own, found) = (Mcp::new(MODERN), Mcp::new(MODERN));
    let off = upstream("own", &own.url, "");
    let setup = watching(cluster, "switch", &off);
    let on = setup.read(CONFIG_FILE);
    create(cluster, service("switch", "a", &found.url, &[]));
    let gateway = setup.file(CONFIG_FILE, &off).serve();
    assert_eq!(gateway.client(MODERN).tool_names(), ["own__echo"]);
    for _ in 0..2 {
        gateway.rewrite(&on);
        wait_tools(&gateway, &["own__echo", "switch-a__echo"]);
        wait_discovery_up(&gateway, "kubernetes:switch", 1);
        gateway.rewrite(&off);
        wait_tools(&gateway, &["own__echo"]);
        eventually("the gauge to go", || !gateway.admin_get("/metrics").text.contains(DISCOVERY_UP));
    }
}

fn discovery_goes_on_while_the_main_file_is_broken(cluster: &KubeCluster) {
    let server = Mcp::new(MODERN);
    let gateway = watching(cluster, "broken", "").serve();
    for (count, broken) in [(1.0, "kubernetes: ["), (2.0, "no_such_key: 1")] {
        gateway.rewrite(broken);
        eventually("the reload to fail", || reloads(&gateway, "error") == count);
        let path = create(cluster, service("broken", "a", &server.url, &[]));
        wait_tools(&gateway, &["broken-a__echo"]);
        cluster.delete(&path);
        wait_tools(&gateway, &[]);
        assert_has(gateway.admin_get("/metrics").text, "trunkline_config_valid{file=\"trunkline.yaml\"} 0");
    }
}

fn the_watch_survives_a_restart_of_the_api_server(cluster: &mut KubeCluster) {
    let (before, after) = (Mcp::new(LEGACY), Mcp::new(MODERN));
    let setup = watching(cluster, "restart", "");
    let path = create(cluster, service("restart", "before", &before.url, &[]));
    let gateway = setup.serve();
    wait_discovery_up(&gateway, "kubernetes:restart", 1);
    let call = || gateway.client(MODERN).call("restart-before__echo", json!({}));
    call().ok();
    let handshakes = before.received("initialize").len();

    cluster.stop_api_server();
    wait_discovery_up(&gateway, "kubernetes:restart", 0);
    gateway.wait_line(&["the last known set serves"]);
    gateway.rewrite(setup.read(CONFIG_FILE) + "page_size: 100\n");
    eventually("a reload meanwhile", || reloads(&gateway, "ok") == 1.0);
    call().ok();

    cluster.start_api_server();
    create(cluster, service("restart", "after", &after.url, &[]));
    wait_tools(&gateway, &["restart-after__echo", "restart-before__echo"]);
    wait_discovery_up(&gateway, "kubernetes:restart", 1);
    call().ok();
    assert_eq!(before.received("initialize").len(), handshakes, "the outage ended a session");
    cluster.delete(&path);
    wait_tools(&gateway, &["restart-after__echo"]);
}
