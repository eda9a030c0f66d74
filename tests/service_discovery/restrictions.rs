//! What a Service's annotations and `kubernetes.defaults` must not do. Link-local addresses are left to the unit tests of
//! `config/delegated/service.rs`, which open no connection.

use super::kit::*;
use crate::reliability::kit::Port;

#[test]
fn a_service_that_oversteps_is_refused_and_changes_nothing_else() {
    let (of_main, of_team, of_service) = (Mcp::new(MODERN), Mcp::new(MODERN), Mcp::new(MODERN));
    // Only refused Services lead here.
    let (unused, elsewhere) = (Mcp::new(MODERN), Mcp::new(MODERN));
    let (listener, admin) = (Port::reserve(), Port::reserve());
    let [listener_url, admin_url] = [&listener, &admin].map(|port| format!("http://{}", port.address));
    let other_host = format!("127.0.0.1:{}/mcp", port_of(&elsewhere.url));
    let [slashes, backslash, at_sign, absolute] =
        ["//", "/\\", "@", "http://"].map(|start| format!("{start}{other_host}"));
    let with_password = format!("//user:word@localhost:{}/mcp", port_of(&unused.url));
    let off_service = "expected a path on this Service";
    type Annotations<'a> = &'a [(&'a str, &'a str)];
    let cases: [(&str, &str, Annotations, &str); 26] = [
        ("no-prefix", &unused.url, &[("prefix", "")], "do without a prefix"),
        ("blank-prefix", &unused.url, &[("prefix", " ")], "do without a prefix"),
        ("nested-prefix", &unused.url, &[("prefix", "own__x")], "expected letters"),
        ("variable-prefix", &unused.url, &[("prefix", "${PLAIN}")], "expected letters"),
        ("listed", &unused.url, &[], "the name `ns-listed` is taken by trunkline.yaml"),
        ("mains-prefix", &unused.url, &[("prefix", "own")], "the prefix `own` is taken by trunkline.yaml"),
        ("other-case", &unused.url, &[("prefix", "OWN")], "the prefix `OWN` is taken by trunkline.yaml"),
        ("teams-prefix", &unused.url, &[("prefix", "data")], "the prefix `data` is taken by data.yaml"),
        ("services-prefix", &unused.url, &[("prefix", "ns-good")], "is taken by Service ns/good"),
        ("mains-address", &of_main.url, &[], "its address is taken by trunkline.yaml"),
        ("respelt-address", &of_main.url, &[("path", "/x/../%6dcp/?a")], "its address is taken by"),
        ("mains-server", &of_main.url, &[("openapi", "/api.json")], "its address is taken by"),
        ("teams-address", &of_team.url, &[], "its address is taken by data.yaml"),
        ("services-address", &of_service.url, &[], "its address is taken by Service ns/good"),
        ("slashes", &unused.url, &[("path", &slashes)], off_service),
        ("backslash", &unused.url, &[("path", &backslash)], off_service),
        ("at-sign", &unused.url, &[("path", &at_sign)], off_service),
        ("absolute", &unused.url, &[("path", &absolute)], off_service),
        ("password", &unused.url, &[("path", &with_password)], off_service),
        ("far-openapi", &unused.url, &[("openapi", &slashes)], off_service),
        ("file-openapi", &unused.url, &[("openapi", "trunkline.yaml")], off_service),
        ("host-in-port", &unused.url, &[("port", &at_sign)], "expected a port's number"),
        ("command", &unused.url, &[("command", "true")], "unknown annotation `trunkline/command`"),
        ("misspelt", &unused.url, &[("prefx", "a")], "`prefix`"),
        ("listener", &listener_url, &[], "the gateway's own listeners"),
        ("admin", &admin_url, &[("openapi", "/status.json")], "the gateway's own listeners"),
    ];
    let created = |mut service: Value, time: &str| {
        service["metadata"]["creationTimestamp"] = time.into();
        service
    };
    let mut services = vec![created(service("ns", "good", &of_service.url, &[]), "2026-01-01T00:00:00Z")];
    for (name, url, annotations, _) in cases {
        services.push(created(service("ns", name, url, annotations), "2026-01-02T00:00:00Z"));
    }
    let api = MockApi::new(services);
    let config = format!(
        "listen: {}\nadmin: {{listen: {}}}\ninclude: [{{files: teams/*.yaml, delegated: true}}]\n{}{}",
        listener.address,
        admin.address,
        upstream("own", &of_main.url, ""),
        entry("ns-listed", &format!("{}/listed", of_main.url), ""),
    );
    let setup =
        api.setup(&config).file("teams/data.yaml", upstream("data", &of_team.url, "")).env("PLAIN", "word");
    let gateway = setup.launch(&mut setup.command(&["serve"])).ready();

    for (name, _, _, reason) in cases {
        let refused = wait_refused(&gateway, &format!("ns/{name}"));
        assert_has(refused["error"].as_str().unwrap(), reason);
        gateway.wait_line(&[&format!("Service ns/{name} has an error, and is skipped")]);
    }
    let client = gateway.client(MODERN);
    let tools = sorted_tools(&client);
    assert_eq!(tools, ["data__echo", "ns-good__echo", "ns-listed__echo", "own__echo"]);
    for tool in tools {
        client.call(&tool, json!({})).ok();
    }
    assert_eq!([&of_main, &of_team, &of_service].map(|server| server.calls().len()), [2, 1, 1]);
    assert_eq!((unused.requests().len(), elsewhere.requests().len()), (0, 0));
}

#[test]
fn variables_and_templates_in_an_annotation_stay_plain_text() {
    let server = Mcp::new(MODERN);
    let path = "/${API_TOKEN}?a=${API_TOKEN}&b=${file:note.txt}&c={{1+1}}";
    let api = MockApi::new(vec![service("ns", "a", &server.url, &[("path", path)])]);
    let gateway = api.setup("").env("API_TOKEN", "hush-hush").file("note.txt", "hush-hush").serve();
    gateway.client(MODERN).call("ns-a__echo", json!({})).ok();
    assert_eq!(server.calls()[0].target, "/$%7BAPI_TOKEN%7D?a=${API_TOKEN}&b=${file:note.txt}&c={{1+1}}");
}

/// The config names neither port here, so only the listeners themselves can tell.
#[test]
fn the_listeners_refuse_a_service_that_leads_back_to_them() {
    let server = Mcp::new(MODERN);
    let api = MockApi::new(Vec::new());
    let gateway = api.setup(&upstream("own", &server.url, "")).serve();
    api.send_event("ADDED", service("ns", "door", &gateway.url, &[]));
    api.send_event("ADDED", service("ns", "admin", &gateway.admin, &[("openapi", "/status.json")]));
    for name in ["ns-door", "ns-admin"] {
        gateway.wait_log(name, "403");
    }
    assert_eq!(gateway.client(MODERN).tool_names(), ["own__echo"]);
}

#[test]
fn a_service_that_is_changed_for_the_worse_keeps_its_last_good_version() {
    let server = Mcp::new(MODERN);
    let api = MockApi::new(vec![service("ns", "a", &server.url, &[])]);
    let gateway = api.setup("").serve();
    api.send_event("MODIFIED", service("ns", "a", &server.url, &[("prefix", "")]));
    assert_eq!(wait_refused(&gateway, "ns/a")["keeps_last_good"], true);
    assert_eq!(gateway.client(MODERN).tool_names(), ["ns-a__echo"]);

    api.send_event("MODIFIED", service("ns", "a", &server.url, &[("prefix", "better")]));
    wait_tools(&gateway, &["better__echo"]);
    assert_eq!(gateway.admin_get("/status.json").json()["refused"], json!([]));
}

#[test]
fn defaults_hold_no_secret_credential_address_or_name() {
    let certificates = Certificates::generate();
    let setup = Setup::empty()
        .env("API_TOKEN", "hush-hush-0123456789")
        .file("cert.pem", &certificates.cert)
        .file("key.pem", &certificates.key)
        .file("token", "hush-hush-0123456789");
    let check = |defaults: &str| {
        setup.write(CONFIG_FILE, format!("kubernetes:\n  defaults: {{{defaults}}}\n"));
        setup.run(&["check"])
    };
    check("timeout: 30s, headers: {X-From: gateway}, tls: {ca_file: cert.pem}").ok();
    let client = "{token_url: 'https://issuer.test/token', client_id: a, client_secret: hush-hush}";
    for (defaults, reason) in [
        ("headers: {Authorization: hush-hush}", "holds a secret"),
        ("headers: {X-Api-Key: hush-hush}", "holds a secret"),
        ("headers: {X-From: '${API_TOKEN}'}", "holds a secret"),
        ("headers: {X-From: '${file:token}'}", "holds a secret"),
        ("tools: {a: {defaults: {b: '${API_TOKEN}'}}}", "holds a secret"),
        ("tls: {cert_file: cert.pem, key_file: key.pem}", "`cert_file` can't be a default"),
        ("tls: {key_file: key.pem}", "`key_file` can't be a default"),
        ("headers: {Authorization: '{{ caller.sub }}'}", "`Authorization` can't be a default"),
        ("tools: {a: {fallback: other}}", "can't fall back to `other`"),
        (
            "credentials: {token_exchange: {token_url: 'https://issuer.test/token', client_id: a}}",
            "`credentials` can't be a default",
        ),
        (&format!("credentials: {{client_credentials: {client}}}"), "holds a secret"),
        ("forward_headers: {X-User: X-User}", "`forward_headers` can't be a default"),
        ("command: cat", "`command` can't be a default"),
        ("url: 'https://other.test/mcp'", "`url` can't be a default"),
        ("prefix: ''", "`prefix` can't be a default"),
        ("pinned: false", "`pinned` can't be a default"),
        ("fallback: other", "`fallback` can't be a default"),
        ("timeout: soon", "kubernetes.defaults.timeout"),
    ] {
        let output = check(defaults);
        assert_ne!(output.status, 0, "{defaults} was accepted");
        assert_has(&output.stderr, reason);
        assert_lacks(&output.stderr, "hush-hush");
    }
}
