//! What `check` says of a sandbox, and what the manual says.

use std::net::TcpListener;

use regex::Regex;

use super::*;

fn with_probe(settings: Value) -> Setup {
    Setup::new(config(json!({"a": probe(settings)}))).file("docs/page", "")
}

#[test]
fn a_sandbox_that_is_malformed_or_holds_the_gateways_files_is_an_error() {
    let of_caller = |path: &str| json!({"isolation": "caller", "sandbox": {"write": [path]}});
    for (settings, reason) in [
        (json!({"sandbox": {"read": ["."]}}), "would give the server the config"),
        (json!({"sandbox": {"read": ["/"]}}), "would give the server the config"),
        (json!({"sandbox": {"read": ["docs/.."]}}), "would give the server the config"),
        (json!({"sandbox": {"read": ["link"]}}), "would give the server the config"),
        (json!({"sandbox": {"write": [CONFIG_FILE]}}), "would give the server the config"),
        (json!({"sandbox": {"read": ["xdg-state"]}}), "would give the server state_dir"),
        (json!({"sandbox": {"read": ["xdg-state/trunkline/inside"]}}), "would give the server state_dir"),
        (of_caller("xdg-state/trunkline/{{ caller.slug }}"), "would give the server state_dir"),
        (json!({"sandbox": {"write": [binary()]}}), "the gateway's program"),
        (json!({"sandbox": {"write": ["homes/{{ caller.slug }}"]}}), "set `isolation: caller`"),
        (of_caller("{{ caller.home }}"), "expected paths"),
        (json!({"sandbox": {"read": [""]}}), "expected paths"),
        (json!({"sandbox": {"read": ["docs/*"]}}), "can't be a pattern"),
        (json!({"sandbox": {"network": ["example.com"]}}), "hosts can't be named"),
        (json!({"sandbox": {"network": [0]}}), "from 1 to 65535"),
        (json!({"sandbox": {"network": [65536]}}), "from 1 to 65535"),
        (json!({"sandbox": {"reed": ["docs"]}}), "reed"),
    ] {
        let setup = with_probe(settings);
        std::os::unix::fs::symlink(setup.path(""), setup.path("link")).unwrap();
        assert_has(setup.run(&["check"]).exits(2), reason);
    }
    let remote = Setup::new(upstream("a", "http://127.0.0.1:1/mcp", "sandbox: true"));
    assert_has(remote.run(&["check"]).exits(2), "upstreams that run as a `command`");
}

#[test]
fn a_missing_path_and_an_argument_outside_the_sandbox_are_warnings() {
    assert_lacks(with_probe(json!({"sandbox": {"read": ["docs"]}})).run(&["check"]).exits(0), "warning");

    let missing = with_probe(json!({"sandbox": {"read": ["dogs"]}}));
    assert_has(missing.run(&["check"]).exits(0), "dogs does not exist here");
    assert_has(missing.run(&["check", "--connect"]).exits(1), "dogs does not exist; create it");

    let outside = json!({"a": {"command": "cat", "args": ["docs/page"], "sandbox": true}});
    let outside = Setup::new(config(outside)).file("docs/page", "");
    assert_has(outside.run(&["check"]).exits(0), "docs/page, which is outside its sandbox");
}

#[test]
fn a_path_in_env_outside_the_sandbox_and_a_link_that_another_server_could_plant_are_named() {
    let setup = Setup::empty().file("shared/page", "").file("private/page", "");
    let graph = setup.path("private/graph.json");
    setup.write(
        CONFIG_FILE,
        config(json!({"a": {"command": "cat", "env": {"GRAPH": graph}, "sandbox": true}})),
    );
    assert_has(setup.run(&["check"]).exits(0), "its `env` GRAPH names a path outside its sandbox");

    std::os::unix::fs::symlink(setup.path("private"), setup.path("shared/public")).unwrap();
    let servers = json!({
        "writer": {"command": "cat", "sandbox": {"write": "shared"}},
        "reader": {"command": "cat", "sandbox": {"read": "shared/public"}},
    });
    setup.write(CONFIG_FILE, config(servers));
    assert_has(setup.run(&["check"]).exits(2), "leads out of a folder which `writer` may write");
}

#[test]
fn a_server_that_fails_is_told_what_its_sandbox_lacks() {
    let setup = Setup::empty()
        .file("data/settings", "")
        .file("app/main.py", "import helper")
        .file("app/helper.py", "")
        .file("app/main.cjs", "require('helper')")
        .file("app/node_modules/helper/index.js", "")
        .file("beside_config.py", "import helper");
    let at = |name: &str| setup.path(name).display().to_string();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let run = |command: &str, args: &[&str]| json!({"command": command, "args": args, "sandbox": true});
    let python = |code: &str| run("python3", &["-Sc", code]);
    let node = |code: &str| run("node", &["-e", code]);
    let mut read_only = python("open('data/settings', 'a')");
    read_only["sandbox"] = json!({"read": ["data"]});
    let refuses = |name: &str| format!("Its sandbox refuses {}: add that to `sandbox.read`", at(name));
    let network = "set `sandbox.network`";

    let cases = [
        ("python_read", python("open('data/settings')"), refuses("data/settings")),
        ("node_read", node("fs.readFileSync('data/settings')"), refuses("data/settings")),
        ("python_module", run("python3", &["-S", "app/main.py"]), refuses("app")),
        ("node_module", run("node", &["app/main.cjs"]), refuses("app/node_modules")),
        (
            "vague",
            python(&format!("raise SystemExit('error: {} is no repository')", at("data"))),
            refuses("data"),
        ),
        ("create", python("open('data/new', 'w')"), format!("add {} to `sandbox.write`", at("data"))),
        ("change", read_only, "move that to `sandbox.write`".into()),
        ("config", python("open('trunkline.yaml')"), "can't be granted".into()),
        ("beside_config", run("python3", &["-S", "beside_config.py"]), "can't be granted".into()),
        (
            "python_network",
            python(&format!("import socket; socket.create_connection(('127.0.0.1', {port}))")),
            network.into(),
        ),
        ("node_network", node(&format!("net.connect({port}, '127.0.0.1')")), network.into()),
        ("silent", run("false", &[]), "strace".into()),
        ("absent", run("no-such-server", &[]), "command not found: `no-such-server`".into()),
    ];
    setup.write(
        CONFIG_FILE,
        config(cases.iter().map(|(name, upstream, _)| (*name, upstream.clone())).collect()),
    );
    let report = setup.run(&["check", "--connect"]).exits(1);
    for (name, _, advice) in cases {
        let line = report.lines().find(|line| line.starts_with(&format!("FAILED  {name} ")));
        let line = line.unwrap_or_else(|| panic!("{name} is not in: {report}"));
        assert_has(line, advice);
        assert_eq!(line.contains(network), name.ends_with("network"), "{line}");
        assert_eq!(line.contains("strace"), name == "silent", "{line}");
    }
}

#[test]
fn without_landlock_a_sandboxed_child_does_not_start_and_check_says_why() {
    let marking = json!({"command": "touch", "args": ["own/started"], "sandbox": {"write": ["own"]}});
    let setup =
        Setup::new(config(json!({"confined": marking, "free": probe(json!({}))}))).file("own/note", "");
    let without_landlock = |args: &[&str]| {
        let mut command = setup.command_of(Path::new("python3"), &["-S"]);
        Process::run(command.arg(repo().join("tests/sandbox/without_landlock.py")).arg(binary()).args(args))
    };
    assert_has(without_landlock(&["check"]).exits(0), "won't start: this kernel lacks Landlock");
    let report = without_landlock(&["check", "--connect"]).exits(1);
    assert_has(&report, "(touch): its sandbox can't be set up: this kernel lacks Landlock");
    assert_has(&report, "ok      free");
    assert!(!setup.path("own/started").exists());

    setup.run(&["check", "--connect"]);
    assert!(setup.path("own/started").exists());
}

#[test]
fn the_manual_lists_the_system_paths_of_the_source() {
    let paths_between = |file: &str, start: &str, end: &str| -> Vec<String> {
        let text = std::fs::read_to_string(repo().join(file)).unwrap();
        let part = text.split_once(start).unwrap().1.split_once(end).unwrap().0;
        let lines = part.lines().filter(|line| line.trim_start().starts_with(['"', '|']));
        let path = Regex::new(r"/[\w./-]+").unwrap();
        lines.flat_map(|line| path.find_iter(line)).map(|found| found.as_str().to_owned()).collect()
    };
    let in_source = paths_between("gateway/src/sandbox/grants.rs", "const SYSTEM_PATHS", "];");
    assert!(!in_source.is_empty());
    assert_eq!(paths_between("docs/sandbox.md", "### System paths", "\n#"), in_source);
}
