//! A team's rules reach only its own upstreams, and the main file's bind it.

use super::kit::*;

/// The main file has the upstream `main`, and each team one of its own name, followed by its other settings.
fn with_teams(server: &Mcp, main: &str, teams: &[(&str, &str)]) -> Setup {
    let file = |name: &str, rest: &str| format!("{}{rest}\n", own_upstream(name, server, ""));
    company(&file("main", main), &Vec::from_iter(teams.iter().map(|(team, rest)| (*team, file(team, rest)))))
}

#[track_caller]
fn assert_usable(client: &Client, usable: &[&str], hidden: &[&str]) {
    assert_eq!(sorted_tools(client), Vec::from_iter(usable.iter().map(|name| format!("{name}__echo"))));
    for name in usable {
        client.call(&format!("{name}__echo"), "{}").ok();
    }
    for name in hidden {
        assert_eq!(client.call(&format!("{name}__echo"), "{}").error_code(), -32602, "{name}");
    }
}

#[test]
fn a_teams_allow_grants_only_its_own_upstreams() {
    let server = Mcp::new(MODERN);
    server.answer("prompts/list", r#"{"prompts":[{"name":"greet"}]}"#);
    let grabbing = "policy: [{allow: '*'}, {allow: {upstreams: ['*']}}, {allow: {upstreams: [main, crm]}}, {allow: main__echo}]";
    let setup = with_teams(&server, "policy: []", &[("crm", ""), ("data", grabbing)]);
    let gateway = setup.serve();
    let client = gateway.client(MODERN);
    assert_usable(&client, &["data"], &["main", "crm"]);
    assert_eq!(
        Vec::from_iter(client.list("prompts/list", "prompts").iter().map(|it| &it["name"])),
        ["data__greet"]
    );
    assert_has(setup.run(&["check"]).exits(0), "a delegated file's rules reach only its own upstreams");
}

#[test]
fn a_file_with_no_upstream_grants_and_denies_nothing() {
    let server = Mcp::new(MODERN);
    let setup = with_teams(&server, "policy: [{allow: main__*}]", &[("crm", "")])
        .file("teams/idle.yaml", "policy: [{allow: '*'}, {deny: '*'}]\nrate_limits: [{limit: 1}]");
    let gateway = setup.serve();
    assert!(refused(&gateway).is_empty());
    for _ in 0..2 {
        assert_usable(&gateway.client(MODERN), &["main"], &["crm"]);
    }
}

#[test]
fn a_teams_deny_and_confirm_reach_only_its_own_upstreams() {
    let server = Mcp::new(MODERN);
    let teams = [("crm", ""), ("data", "policy: [{deny: '*'}, {confirm: '*'}, {deny: {upstreams: ['*']}}]")];
    let gateway = with_teams(&server, "policy: [{allow: '*'}]", &teams).serve();
    assert_usable(&gateway.client(MODERN), &["crm", "main"], &["data"]);
    gateway.client(MODERN).call("man", "{}").ok();
}

#[test]
fn a_teams_rules_turn_on_default_deny_for_its_own_upstreams_alone() {
    let server = Mcp::new(MODERN);
    let teams = [("crm", ""), ("data", "policy: [{allow: '*', when: \"caller.sub == 'ann'\"}]")];
    let gateway = with_teams(&server, AUTH, &teams).serve();
    assert_usable(&gateway.client_as(MODERN, "ann"), &["crm", "data", "main"], &[]);
    let bob = gateway.client_as(MODERN, "bob");
    assert_usable(&bob, &["crm", "main"], &["data"]);

    gateway.setup.write("teams/data.yaml", own_upstream("data", &server, ""));
    wait_tools(&bob, &["crm__echo", "data__echo", "main__echo"]);
}

#[test]
fn a_teams_limit_counts_only_its_own_calls_even_where_another_has_the_same() {
    let (server, limit) = (Mcp::new(MODERN), "rate_limits: [{limit: 2, window: 24h}]");
    let gateway = with_teams(&server, "", &[("crm", limit), ("data", limit), ("free", "")]).serve();
    let client = gateway.client(MODERN);
    for _ in 0..2 {
        assert_usable(&client, &["crm", "data", "free", "main"], &[]);
    }
    // The buckets outlive a reload.
    gateway.setup.write("teams/new.yaml", own_upstream("new", &server, ""));
    eventually("the new team", || client.tool_names().len() == 5);
    for team in ["crm", "data"] {
        client.call(&format!("{team}__echo"), "{}").fails("rate_limited");
    }
    for name in ["free", "main"] {
        client.call(&format!("{name}__echo"), "{}").ok();
    }
}

#[test]
fn a_teams_endpoint_serves_only_its_own_upstreams() {
    let server = Mcp::new(MODERN);
    let endpoints = "endpoints: {bare: {}, all: {include: '*'}, theirs: {include: {upstreams: [main, crm]}}}";
    let gateway = with_teams(&server, "", &[("crm", ""), ("data", endpoints)]).serve();
    let at = |endpoint: &str| Client::new(format!("{}/{endpoint}", gateway.mcp), MODERN);
    assert_usable(&at("bare"), &["data"], &["main", "crm"]);
    assert_usable(&at("all"), &["data"], &["main", "crm"]);
    assert_usable(&at("theirs"), &[], &["main", "crm", "data"]);
}

#[test]
fn the_main_files_deny_pins_guards_and_hooks_bind_a_team() {
    let server = Mcp::new(MODERN);
    server.tool("drop", |call| call.echo()).tool("vetoed", |call| call.echo());
    server.read_only("card", |call| call.text("pay with 4111 1111 1111 1111"));
    let hook = Backend::answering(200, r#"{"allow":false,"message":"the hook says no"}"#);
    let main = format!(
        "policy: [{{deny: '*__drop'}}]\npins: trunkline.lock\nguards: [{{detect: [cards]}}]\n\
         hooks: [{{url: '{}', tools: '*__vetoed'}}]",
        hook.url
    );
    let setup = with_teams(&server, &main, &[("data", "policy: [{allow: '*'}]")]);
    setup.run(&["pin"]).ok();
    server.tool("unpinned", |call| call.echo());
    let gateway = setup.serve();
    let client = gateway.client(MODERN);
    assert_eq!(sorted_tools(&client), ["data__card", "data__echo", "data__vetoed"]);
    for tool in ["data__drop", "data__unpinned"] {
        assert_eq!(client.call(tool, "{}").error_code(), -32602);
    }
    assert_has(client.call("data__vetoed", "{}").fails("denied"), "the hook says no");
    assert!(server.calls().is_empty());
    assert_eq!(client.call("data__card", "{}").text(), "pay with [redacted:card]");
}

#[test]
fn a_team_reads_its_own_variables_and_files_also_from_a_config_map() {
    let server = Mcp::new(MODERN);
    let headers = "headers: {X-Key: '${TEAM_DATA_ENG__KEY}', X-Token: '${file:data-eng/deep/token}'}";
    let setup = Setup::new(TEAMS)
        .env("TEAM_DATA_ENG__KEY", "from-the-variable")
        .file("teams/..v1/data-eng.yaml", own_upstream("data", &server, headers))
        .file("teams/..v1/data-eng/deep/token", "from-the-file\n");
    for (target, link) in
        [("..v1", "..data"), ("..data/data-eng.yaml", "data-eng.yaml"), ("..data/data-eng", "data-eng")]
    {
        std::os::unix::fs::symlink(target, setup.path(&format!("teams/{link}"))).unwrap();
    }
    setup.run(&["call", "data__echo"]).ok();
    let sent = &server.calls()[0];
    assert_eq!((sent.header("x-key"), sent.header("x-token")), ("from-the-variable", "from-the-file"));
}
