//! A sandbox follows the config, and nothing of it outlasts the gateway.

use super::*;

#[test]
fn a_reload_changes_the_sandbox_and_removes_the_old_temporary_folder() {
    let setup = Setup::empty().file("old/page", "old").file("new/page", "new");
    let reading = |folder: &str| json!({"a": probe(json!({"sandbox": {"read": [folder]}}))});
    let gateway = serve(&setup, reading("old"));
    let child = Probe::new(&gateway, "a");
    child.can("read", "old/page");
    child.cannot("read", "new/page");
    let (pid, folder) = (child.pid(), child.can("variable", "TMPDIR"));

    gateway.rewrite(config(reading("new")));
    eventually("the old child and its folder to go", || !is_alive(pid) && !Path::new(&folder).exists());
    eventually("the new sandbox", || child.attempt("read", "new/page").raw.contains("ok new"));
    child.cannot("read", "old/page");
}

#[test]
fn a_child_its_descendants_and_its_temporary_folder_go_with_the_gateway() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let temporary = tempfile::tempdir().unwrap();
        let setup = Setup::empty().env("TMPDIR", temporary.path().to_str().unwrap());
        let gateway = serve(&setup, json!({"a": probe(json!({"sandbox": true}))}));
        let child = Probe::new(&gateway, "a");
        let pids = [child.pid(), child.can("start_stubborn", "").parse().unwrap()];
        let folder = child.can("variable", "TMPDIR");
        child.can("write", format!("{folder}/file"));

        gateway.signal(signal);
        gateway.wait();
        eventually("the whole tree to end", || !pids.into_iter().any(is_alive));
        // A gateway that is killed outright has no chance to remove the folder.
        assert!(signal == Signal::SIGKILL || !Path::new(&folder).exists());
    }
}

#[test]
fn a_command_that_serves_nothing_leaves_no_temporary_folder() {
    let temporary = tempfile::tempdir().unwrap();
    let upstreams = json!({"a": probe(json!({"sandbox": true}))});
    let setup = Setup::new(config(upstreams)).env("TMPDIR", temporary.path().to_str().unwrap());
    setup.run(&["check", "--connect"]).ok();
    assert_eq!(std::fs::read_dir(temporary.path()).unwrap().count(), 0);
}
