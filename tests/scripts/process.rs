//! The process in which a script runs.
#![cfg(target_os = "linux")]

use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::*;

/// Starts a script that writes and then waits for a call, and gives its process's id.
fn begin_hanging(gateway: &Gateway, server: &Mcp, client: &Client) -> (Messages, u64) {
    let earlier = server.calls().len();
    let running =
        client.begin_call("run_script", json!({"code": "await tools.a__write(); await tools.a__hang()"}));
    eventually("the call to arrive", || server.calls().len() == earlier + 2);
    (running, engines(gateway)[0])
}

#[test]
fn the_child_has_no_environment_only_its_pipes_and_a_seccomp_filter() {
    let server = tools();
    let setup = Setup::new(config("scripts: true", &server, "")).env("A_SECRET", "hush");
    // The shell leaves the gateway a file that its children would inherit.
    let script = r#"exec 7<trunkline.yaml; exec "$0" serve --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0"#;
    let mut command = setup.command_of("/bin/sh".as_ref(), &["-c", script, binary().to_str().unwrap()]);
    let gateway = setup.launch(&mut command).ready();
    let (_running, pid) = begin_hanging(&gateway, &server, &gateway.client_as(MODERN, "alice"));
    let read = |file: &str| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    assert_eq!(read("environ"), "");
    assert_has(read("status"), "Seccomp:\t2");
    let files = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let kinds: Vec<_> = files
        .map(|file| format!("{:.5}", file.unwrap().path().read_link().unwrap().display().to_string()))
        .collect();
    assert_eq!(kinds, ["pipe:", "pipe:", "/dev/"]);
}

#[test]
fn a_killed_child_fails_its_script_with_the_list_of_calls() {
    let server = tools();
    let gateway = serve("true", "", &server);
    let (running, pid) = begin_hanging(&gateway, &server, &gateway.client_as(LEGACY, "alice"));
    kill(Pid::from_raw(pid as i32), Signal::SIGKILL).unwrap();
    let text = failure(&running.finish());
    assert_has(&text, "was killed");
    assert_has(&text, "1. a__write {}: ok\n2. a__hang {}: outcome_unknown");
    assert_eq!(called(&server), ["write", "hang"], "the script is not run again");
}

#[test]
fn cancelling_kills_the_child_and_cancels_its_calls() {
    let server = tools();
    let gateway = serve("true", "", &server);
    for (index, era) in ERAS.into_iter().enumerate() {
        let client = gateway.client_as(era, "alice");
        let (running, pid) = begin_hanging(&gateway, &server, &client);
        client.cancel(running);
        eventually("the child and its call to end", || !is_alive(pid) && server.cancellations() == index + 1);
    }
}

#[test]
fn no_child_outlives_the_gateway() {
    let server = tools();
    let gateway = serve("{cpu: 1m}", "", &server);
    let _running = gateway
        .client_as(MODERN, "alice")
        .begin_call("run_script", json!({"code": "await tools.a__write(); for (;;) {}"}));
    server.wait_received("tools/call");
    let pid = engines(&gateway)[0];
    gateway.signal(Signal::SIGKILL);
    eventually("the child to end", || !is_alive(pid));
}

#[test]
fn without_seccomp_scripts_are_refused_unless_the_config_opts_out() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    // What this thread starts finds a kernel that has no seccomp.
    let missing = SeccompAction::Errno(nix::libc::ENOSYS.unsigned_abs());
    let rules = [(nix::libc::SYS_seccomp, Vec::new())].into();
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, missing, std::env::consts::ARCH.try_into().unwrap());
    let server = tools();
    let gateway = std::thread::scope(|threads| {
        let starting = threads.spawn(|| {
            seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
            serve("true", "", &server)
        });
        starting.join().unwrap()
    });
    assert_has(run(&gateway, "await tools.a__write()").fails("denied"), "scripts.allow_unconfined");
    assert!(server.calls().is_empty());
    reload(&gateway, config("scripts: {allow_unconfined: true}", &server, ""));
    assert_eq!(returned(&run(&gateway, "return 1")), "1");
}

#[test]
fn a_script_that_outlasts_a_drain_says_what_ran() {
    let server = tools();
    let gateway = serve("true", "limits: {drain: 200ms}", &server);
    let code = json!({"code": "await tools.a__write(); await sleep(40000)"});
    let running = gateway.client_as(MODERN, "alice").begin_call("run_script", code);
    server.wait_received("tools/call");
    gateway.signal(Signal::SIGTERM);
    let text = failure(&running.finish());
    assert_has(&text, "The gateway is stopping");
    assert_has(&text, "1. a__write {}: ");
}
