//! A folder for each caller.

use super::*;

fn with_team_folders(setup: &Setup) -> Gateway {
    let env = json!({"OWN": setup.path("teams/{{ caller.team }}")});
    let sandbox = json!({"write": ["teams/{{ caller.team }}"]});
    let upstreams = json!({
        "confined": probe(json!({"isolation": "caller", "env": env, "sandbox": sandbox})),
        "free": probe(json!({"isolation": "caller", "env": env})),
    });
    serve(setup, upstreams)
}

#[test]
fn a_caller_cannot_reach_anothers_folder() {
    let setup = Setup::empty();
    let gateway = with_team_folders(&setup);
    let bob = Probe::with_claims(&gateway, "confined", json!({"sub": "bob", "team": "blue"}));
    let [ann, ann_unconfined] = ["confined", "free"]
        .map(|name| Probe::with_claims(&gateway, name, json!({"sub": "ann", "team": "red"})));
    bob.can("write", "teams/blue/note");
    ann.can("write", "teams/red/note");

    for (action, path) in [
        ("read", "teams/blue/note"),
        ("read", "teams/red/../blue/note"),
        ("read_by_symlink", "teams/blue/note"),
        ("read_by_hard_link", "teams/blue/note"),
        ("write", "teams/blue/note"),
        ("list", "teams/blue"),
        ("list", "teams"),
    ] {
        ann.cannot(action, setup.path(path));
        ann_unconfined.can(action, setup.path(path));
    }
}

#[test]
fn a_claim_that_is_no_plain_name_is_refused_and_affects_only_its_caller() {
    let setup = Setup::empty().file("teams/blue/note", "a note");
    let upstream = probe(json!({"isolation": "caller", "sandbox": {"write": ["teams/{{ caller.team }}"]}}));
    let gateway = serve(&setup, json!({"a": upstream}));
    let bob = Probe::with_claims(&gateway, "a", json!({"sub": "bob", "team": "blue"}));
    let pid = bob.pid();

    let too_long = "x".repeat(300);
    let teams = ["..", ".", "", "red/../blue", "blue/", "../outside", "a\0b", &too_long].map(Value::from);
    for team in teams.into_iter().chain([Value::Null]) {
        let eve = Probe::with_claims(&gateway, "a", json!({"sub": "eve", "team": team}));
        let refusal = eve.attempt("read", "teams/blue/note");
        assert_lacks(refusal.fails("denied"), setup.path("").to_str().unwrap());
    }
    assert_eq!(std::fs::read_dir(setup.path("teams")).unwrap().count(), 1);
    assert!(!setup.path("outside").exists());

    assert_eq!(bob.pid(), pid);
    Probe::with_claims(&gateway, "a", json!({"sub": "eve", "team": "red"})).can("write", "teams/red/note");
}

#[test]
fn a_claim_cannot_name_the_gateways_own_folder() {
    let setup = Setup::empty();
    let upstream = probe(json!({"isolation": "caller", "sandbox": {"write": ["./{{ caller.team }}"]}}));
    let gateway = serve(&setup, json!({"a": upstream}));
    for team in ["xdg-state", CONFIG_FILE] {
        Probe::with_claims(&gateway, "a", json!({"team": team})).attempt("pid", "").fails("denied");
    }
    Probe::with_claims(&gateway, "a", json!({"team": "red"})).can("write", "red/note");
}

#[test]
fn two_tokens_of_one_user_with_different_folders_do_not_share_a_process() {
    let upstream = probe(json!({"isolation": "caller", "sandbox": {"write": ["teams/{{ caller.team }}"]}}));
    let gateway = serve(&Setup::empty(), json!({"a": upstream}));
    let [red, blue] = ["red", "blue"].map(|team| Probe::with_claims(&gateway, "a", json!({"team": team})));
    red.can("write", "teams/red/note");
    blue.can("write", "teams/blue/note");
    assert_ne!(red.pid(), blue.pid());
    red.cannot("read", "teams/blue/note");
    blue.cannot("read", "teams/red/note");
}
