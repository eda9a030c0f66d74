//! Who gets a name that two delegated files claim.

use super::kit::*;

/// A server whose tool `path` says at which address it was called.
fn server() -> Mcp {
    let server = Mcp::new(MODERN);
    server.tool("path", |call| call.text(call.request.path()));
    server
}

fn claiming(name: &str, team: &str, server: &Mcp) -> String {
    upstream(name, &address(server, team), "")
}

#[track_caller]
fn owner(gateway: &Gateway, name: &str) -> String {
    gateway.client(MODERN).call(&format!("{name}__path"), "{}").text().replace("/mcp/", "")
}

#[test]
fn an_upstream_moves_between_files_in_one_change_whichever_comes_first() {
    let server = server();
    let (wiki, nothing) = (own_upstream("wiki", &server, ""), "upstreams: {}\n".to_owned());
    let setup = Setup::new(TEAMS);
    for (version, [a, z]) in [("v1", [&wiki, &nothing]), ("v2", [&nothing, &wiki])] {
        setup.write(&format!("{version}/a.yaml"), format!("{a}endpoints: {{a-{version}: {{}}}}"));
        setup.write(&format!("{version}/z.yaml"), format!("{z}endpoints: {{z-{version}: {{}}}}"));
    }
    let switch_to = |version: &str| {
        std::os::unix::fs::symlink(version, setup.path("next")).unwrap();
        std::fs::rename(setup.path("next"), setup.path("teams")).unwrap();
    };
    switch_to("v1");
    let gateway = setup.serve();
    for (version, endpoint) in [("v2", "z-v2"), ("v1", "a-v1")] {
        switch_to(version);
        let at_new_owner = Client::new(format!("{}/{endpoint}", gateway.mcp), MODERN);
        eventually("the move", || {
            assert_eq!(owner(&gateway, "wiki"), "wiki");
            at_new_owner.post_call("wiki__path", "{}").fetch().status == 200
        });
        at_new_owner.call("wiki__path", "{}").ok();
    }
    assert_lacks(gateway.stderr(), "has an error");
}

#[test]
fn a_name_stays_with_its_holder_until_it_is_given_up() {
    let server = server();
    let gateway = company("", &[("z", claiming("wiki", "z", &server))]).serve();
    for team in ["a", "wiki"] {
        gateway.setup.write(&team_file(team), claiming("wiki", team, &server));
    }
    for team in ["a", "wiki"] {
        wait_refused(&gateway, team, "the name `wiki` is taken by z.yaml");
    }
    gateway.setup.write("teams/z.yaml", "[");
    wait_refused(&gateway, "z", "");
    assert_eq!(owner(&gateway, "wiki"), "z");

    gateway.setup.write("teams/z.yaml", "upstreams: {}");
    wait_refused(&gateway, "a", "taken by wiki.yaml");
    gateway.wait_up("wiki", 1);
    eventually("the new owner", || gateway.client(MODERN).call("wiki__path", "{}").raw.contains("/mcp/wiki"));
}

#[test]
fn after_a_restart_a_name_goes_to_the_file_of_that_name_and_else_to_the_first() {
    let server = server();
    let teams = [("a", "wiki"), ("wiki", "wiki"), ("m", "docs"), ("z", "docs")];
    let gateway = company("", &teams.map(|(team, name)| (team, claiming(name, team, &server)))).serve();
    assert_eq!([owner(&gateway, "wiki"), owner(&gateway, "docs")], ["wiki", "m"]);
    wait_refused(&gateway, "a", "taken by wiki.yaml");
    wait_refused(&gateway, "z", "taken by m.yaml");
}

#[test]
fn the_main_file_takes_a_name_from_a_team() {
    let server = server();
    let gateway = company("", &[("wiki", claiming("wiki", "team", &server))]).serve();
    gateway.rewrite(format!("{TEAMS}{}", claiming("wiki", "main", &server)));
    assert_eq!(wait_refused(&gateway, "wiki", "taken by trunkline.yaml")["keeps_last_good"], false);
    eventually("the new owner", || gateway.client(MODERN).call("wiki__path", "{}").raw.contains("/mcp/main"));
}
