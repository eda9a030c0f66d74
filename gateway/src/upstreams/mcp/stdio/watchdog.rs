//! Ends the children of a gateway that was killed outright.
//!
//! The watchdog is this same program, started with the first child. It reads a `GROUP MARKER` line for each child,
//! with an empty marker once it has ended, from a pipe that the system closes however the gateway ends.

use std::collections::HashMap;
use std::io::{BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::process_tree::{GRACE_PERIOD, ProcessTree};

/// The argument that makes this program run as the watchdog.
pub const COMMAND: &str = "watchdog";

static WATCHDOG: Mutex<Watchdog> = Mutex::new(Watchdog { process: None, groups: Vec::new() });

/// The gateway's side of the watchdog.
struct Watchdog {
    process: Option<Child>,
    /// The process groups of the running children, for a watchdog that has to be started again.
    groups: Vec<(Pid, String)>,
}

impl Watchdog {
    /// Returns false if no watchdog is there to read the line.
    fn send(&mut self, group: Pid, marker: &str) -> bool {
        let pipe = self.process.as_mut().and_then(|process| process.stdin.as_mut());
        pipe.is_some_and(|pipe| pipe.write_all(format!("{group} {marker}\n").as_bytes()).is_ok())
    }

    fn restart(&mut self) {
        if let Some(mut dead) = self.process.take() {
            let _ = dead.kill().and_then(|()| dead.wait());
        }
        match spawn() {
            Ok(process) => self.process = Some(process),
            Err(error) => tracing::warn!("children may outlive a killed gateway: no watchdog: {error}"),
        }
        for (group, marker) in self.groups.clone() {
            self.send(group, &marker);
        }
    }
}

/// This program's file. The path under `/proc` still works after an upgrade has replaced it.
pub fn own_program() -> std::io::Result<std::path::PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

fn spawn() -> std::io::Result<Child> {
    let mut command = Command::new(own_program()?);
    command.arg0("trunkline").arg(COMMAND).env_clear().process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

pub fn register(group: Pid, marker: &str) {
    let mut watchdog = WATCHDOG.lock();
    watchdog.groups.push((group, marker.into()));
    if !watchdog.send(group, marker) {
        watchdog.restart();
    }
}

pub fn unregister(group: Pid) {
    let mut watchdog = WATCHDOG.lock();
    watchdog.groups.retain(|(registered, _)| *registered != group);
    watchdog.send(group, "");
}

/// Closes the watchdog's pipe and waits for it to exit, so that a graceful shutdown leaves no process behind.
pub fn stop() {
    if let Some(mut process) = WATCHDOG.lock().process.take() {
        let _ = process.wait();
    }
}

/// The watchdog's `main`: reads lines until the pipe closes, and then ends the groups that are left.
pub fn run() {
    let mut groups = HashMap::new();
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        // A line with a marker adds a group, and one without takes it away.
        match line.split_once(' ').map(|(group, marker)| (group.parse::<i32>(), marker)) {
            Some((Ok(group), "")) => groups.remove(&group),
            Some((Ok(group @ 2..), marker)) => groups.insert(group, marker.to_owned()),
            _ => continue,
        };
    }
    let mut trees: Vec<_> =
        groups.into_iter().map(|(group, marker)| ProcessTree::scan(Pid::from_raw(group), &marker)).collect();
    trees.retain(|tree| tree.signal(Some(Signal::SIGTERM)));
    if !trees.is_empty() {
        std::thread::sleep(GRACE_PERIOD);
        trees.retain(|tree| tree.signal(Some(Signal::SIGKILL)));
    }
}
