//! Stdio servers in a sandbox. A refusal is tested beside a control: the same action, by a child with no sandbox.
#![cfg(target_os = "linux")]

mod callers;
mod checking;
mod lifetime;
mod limits;
mod real_servers;

use std::path::Path;

use crate::support::*;

/// An upstream that runs `probe.py`, with more `settings`.
fn probe(mut settings: Value) -> Value {
    settings["command"] = "python3".into();
    settings["args"] = json!(["-S", repo().join("tests/sandbox/probe.py")]);
    settings
}

fn config(upstreams: Value) -> String {
    format!("{AUTH}upstreams: {upstreams}\n")
}

/// Serves `upstreams` from the setup's folder, and waits until all are in service.
#[track_caller]
fn serve(setup: &Setup, upstreams: Value) -> Gateway {
    setup.write(CONFIG_FILE, config(upstreams.clone()));
    let gateway = setup.serve();
    for name in upstreams.as_object().unwrap().keys() {
        gateway.wait_up(name, 1);
    }
    gateway
}

/// One caller's way to one upstream that runs `probe.py`.
struct Probe {
    client: Client,
    tool: String,
}

impl Probe {
    fn new(gateway: &Gateway, upstream: &str) -> Self {
        Self::with_claims(gateway, upstream, json!({}))
    }

    fn with_claims(gateway: &Gateway, upstream: &str, claims: Value) -> Self {
        let client = gateway.prepare(MODERN).token(&token_with(claims)).connect();
        let tool = format!("{upstream}__attempt");
        eventually("the probe's tool", || client.tool_names().contains(&tool));
        Self { client, tool }
    }

    fn attempt(&self, action: &str, target: impl AsRef<Path>) -> Message {
        self.client.call(&self.tool, json!({"action": action, "target": target.as_ref()}))
    }

    /// What an action gave, once it is checked to have worked.
    #[track_caller]
    fn can(&self, action: &str, target: impl AsRef<Path>) -> String {
        let reply = self.attempt(action, &target);
        let Some(given) = reply.text().strip_prefix("ok ") else {
            panic!("{} could not {action} {:?}: {}", self.tool, target.as_ref(), reply.text())
        };
        given.to_owned()
    }

    #[track_caller]
    fn cannot(&self, action: &str, target: impl AsRef<Path>) {
        let reply = self.attempt(action, &target);
        // Landlock refuses a hard link as one between two file systems.
        let is_refused = ["EACCES", "EPERM", "EXDEV"].contains(&reply.text());
        assert!(is_refused, "{} was not refused {action} {:?}: {}", self.tool, target.as_ref(), reply.text());
    }

    #[track_caller]
    fn pid(&self) -> u64 {
        self.can("pid", "").parse().unwrap()
    }
}
