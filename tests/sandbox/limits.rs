//! What a sandboxed child can and can't reach.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use super::*;

const READS: [&str; 4] = ["read", "read_by_symlink", "read_by_hard_link", "read_by_program"];

/// A gateway, its child that may read `docs` and write `own`, and its child with no sandbox.
fn confined_and_free(setup: &Setup) -> (Gateway, Probe, Probe) {
    setup.write("docs/page", "a page");
    setup.write("own/note", "a note");
    let env = json!({"OWN": setup.path("own")});
    let upstreams = json!({
        "confined": probe(json!({"env": env, "sandbox": {"read": ["docs"], "write": ["own"]}})),
        "free": probe(json!({"env": env})),
    });
    let gateway = serve(setup, upstreams);
    let (confined, free) = (Probe::new(&gateway, "confined"), Probe::new(&gateway, "free"));
    (gateway, confined, free)
}

#[test]
fn a_child_reads_what_it_was_given_and_neither_the_config_nor_state_dir() {
    let state = "xdg-state/trunkline";
    let setup = Setup::empty().file(&format!("{state}/kept"), "state");
    let (_gateway, confined, free) = confined_and_free(&setup);
    assert_eq!(confined.can("read", "docs/page"), "a page");
    for action in READS {
        assert_eq!(confined.can(action, setup.path("own/note")), "a note");
        for path in [CONFIG_FILE, &format!("docs/../{CONFIG_FILE}"), &format!("{state}/kept")] {
            confined.cannot(action, setup.path(path));
            free.can(action, setup.path(path));
        }
    }
    for folder in [setup.path(""), setup.path(state), "/etc".into()] {
        confined.cannot("list", &folder);
        free.can("list", &folder);
    }
}

#[test]
fn a_child_changes_only_what_it_may_write() {
    let setup = Setup::empty().file("outside/page", "a page");
    let (_gateway, confined, free) = confined_and_free(&setup);
    let changes =
        [("write", "new"), ("mkdir", "folder"), ("truncate", "page"), ("write", "page"), ("remove", "page")];
    for folder in ["outside", "docs", "own/../outside"] {
        for (action, name) in changes {
            confined.cannot(action, format!("{folder}/{name}"));
        }
        assert_eq!(setup.read(&format!("{folder}/page")), "a page");
    }
    setup.write("own/page", "a page");
    for (action, name) in changes {
        confined.can(action, format!("own/{name}"));
        free.can(action, format!("outside/{name}"));
        free.can(action, format!("docs/{name}"));
    }
    assert_eq!(setup.read("own/new"), "written");
}

#[test]
fn a_child_can_neither_look_into_nor_signal_the_gateway_or_another_child() {
    let setup = Setup::empty().env("OF_THE_GATEWAY", "private");
    let (gateway, confined, free) = confined_and_free(&setup);
    assert_eq!(confined.can("variable", "OF_THE_GATEWAY"), "None");
    assert_has(confined.can("read", "/proc/self/environ"), "OWN=");

    let limits_signals = free.can("landlock_version", "").parse::<i32>().unwrap() >= 6;
    for (pid, variable) in [(gateway.pid.into(), "OF_THE_GATEWAY="), (free.pid(), "OWN=")] {
        let environment = format!("/proc/{pid}/environ");
        confined.cannot("read", &environment);
        assert_has(free.can("read", &environment), variable);

        let config = format!("/proc/{pid}/cwd/{CONFIG_FILE}");
        confined.cannot("read", &config);
        free.can("read", &config);

        if limits_signals {
            confined.cannot("signal", pid.to_string());
        }
        free.can("signal", pid.to_string());
    }
    confined.can("signal", confined.pid().to_string());
}

#[test]
fn a_child_reaches_only_the_ports_that_it_was_given_and_no_unix_socket() {
    let setup = Setup::empty().file("own/note", "");
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [given, other] = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let _unix = UnixListener::bind(setup.path("own/socket")).unwrap();
    let upstreams = json!({
        "none": probe(json!({"sandbox": {"write": ["own"]}})),
        "listed": probe(json!({"sandbox": {"write": ["own"], "network": [given]}})),
        "all": probe(json!({"sandbox": {"write": ["own"], "network": true}})),
        "free": probe(json!({})),
    });
    let gateway = serve(&setup, upstreams);
    let probes = ["free", "all", "listed", "none"].map(|name| Probe::new(&gateway, name));

    // The number says how many of the probes, from the freest on, may do it.
    for (action, target, allowed) in [
        ("tcp", given.to_string(), 3),
        ("tcp", other.to_string(), 2),
        ("udp", udp.local_addr().unwrap().port().to_string(), 2),
        ("listen", String::new(), 2),
        ("unix", "own/socket".into(), 1),
    ] {
        for probe in &probes[..allowed] {
            probe.can(action, &target);
        }
        for probe in &probes[allowed..] {
            probe.cannot(action, &target);
        }
    }
}

#[test]
fn each_child_has_a_temporary_folder_that_is_its_home_and_that_no_other_can_use() {
    let sandboxed = probe(json!({"sandbox": true}));
    let gateway = serve(&Setup::empty(), json!({"a": sandboxed, "b": sandboxed, "free": probe(json!({}))}));
    let [owner, other, free] = ["a", "b", "free"].map(|name| Probe::new(&gateway, name));
    let folder = owner.can("variable", "TMPDIR");
    assert_eq!(owner.can("variable", "HOME"), folder);
    assert_eq!(std::fs::metadata(&folder).unwrap().permissions().mode() & 0o777, 0o700);

    let file = format!("{folder}/file");
    owner.can("write", &file);
    for (action, target) in [("read", &file), ("write", &file), ("list", &folder)] {
        other.cannot(action, target);
        free.can(action, target);
    }
    let environment = format!("/proc/{}/environ", owner.pid());
    other.cannot("read", &environment);
    free.can("read", &environment);
}
