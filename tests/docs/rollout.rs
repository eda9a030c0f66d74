//! Follows the rollout page: its commands in one shell, and its steps in one browser. Only the ports differ, and `npm`
//! links the installed packages in place of a download.

use std::collections::VecDeque;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use regex::Regex;

use super::blocks;
use crate::login::kit::*;
use crate::sdk::peers::installed;

const ADDRESSES: [&str; 5] =
    ["127.0.0.1:8080", "127.0.0.1:8081", "127.0.0.1:9000", "127.0.0.1:9001", "127.0.0.1:9002"];

/// A shell, with the page's blocks of commands that it has yet to run.
struct Terminal {
    shell: Process,
    blocks: VecDeque<String>,
    setup: Setup,
}

impl Terminal {
    fn output_file(&self) -> String {
        format!("output-{}", self.blocks.len())
    }

    /// Starts the next block, which must have `part`.
    #[track_caller]
    fn start(&mut self, part: &str) {
        let block = self.blocks.pop_front().expect("the page has another block");
        assert_has(&block, part);
        let file = self.output_file();
        self.setup.write(&file, "");
        let path = self.setup.path(&file);
        self.shell.write_line(&format!(
            "{{ {block} }} < /dev/null >> '{}' 2>&1; echo '{file} is complete'",
            path.display()
        ));
    }

    fn output(&self) -> String {
        self.setup.read(&self.output_file())
    }

    fn finish(&self) -> String {
        self.shell.wait_line(&[&format!("{} is complete", self.output_file())]);
        self.output()
    }

    #[track_caller]
    fn run_failing(&mut self, part: &str) -> String {
        self.start(part);
        let output = self.finish();
        assert_has(&output, "A COMMAND FAILED");
        output
    }

    #[track_caller]
    fn run(&mut self, part: &str) -> String {
        self.start(part);
        let output = self.finish();
        assert_lacks(&output, "A COMMAND FAILED");
        output
    }
}

fn link_in(output: &str, path: &str) -> Option<String> {
    let link = Regex::new(&format!(r"http://[0-9.:]+{path}[^\s>]*")).unwrap();
    link.find(output).map(|found| found.as_str().into())
}

/// Opens a page of the console, and signs in as `name` at the trial's provider.
#[track_caller]
fn open_as(browser: &UserAgent, name: &str, address: &str) -> Page {
    let choice = browser.open(address);
    browser.follow_until(browser.submit(&choice, name, &[]), |_| false)
}

#[track_caller]
fn sign_out(browser: &UserAgent) {
    browser.submit(&browser.open("/console"), "Sign out", &[]);
}

/// A folder that stands for the repository, with the programs that the page calls in `bin`.
fn checkout(on_free_ports: impl Fn(&str) -> String) -> Setup {
    let npm = format!(
        "#!/bin/sh\n[ \"$*\" = 'install --prefix trial' ] && ln -s '{}' trial/node_modules\n",
        installed("node/node_modules")
    );
    let setup = Setup::empty().file("bin/npm", npm);
    std::fs::set_permissions(setup.path("bin/npm"), std::fs::Permissions::from_mode(0o755)).unwrap();
    symlink(binary(), setup.path("bin/trunkline")).unwrap();
    for path in glob::glob(repo().join("config/rollout/**/*.*").to_str().unwrap()).unwrap().flatten() {
        let name = path.strip_prefix(repo()).unwrap().to_str().unwrap();
        setup.write(name, on_free_ports(&std::fs::read_to_string(&path).unwrap()));
    }
    let path = format!("{}:{}", setup.path("bin").display(), std::env::var("PATH").unwrap());
    setup.env("PATH", &path)
}

#[test]
fn the_page_ends_with_sign_in_two_teams_a_connected_account_an_approval_and_usage() {
    let ports = ADDRESSES.map(|_| Port::reserve());
    let on_free_ports = |text: &str| {
        let pairs = ADDRESSES.iter().zip(&ports);
        pairs.fold(text.to_owned(), |text, (written, port)| text.replace(written, &port.address.to_string()))
    };
    let page = on_free_ports(&std::fs::read_to_string(repo().join("docs/rollout.md")).unwrap());
    let setup = checkout(on_free_ports);
    let shell = Process::start(&mut setup.command_of(Path::new("bash"), &[]));
    shell.write_line("trap 'echo A COMMAND FAILED' ERR; trap 'kill $(jobs -p); wait' EXIT");
    let mut terminal = Terminal { shell, blocks: blocks(&page, "sh").into(), setup };
    let browser = UserAgent::new(&Front::direct(&format!("http://{}", ports[0].address)), "");

    terminal.run("node trial/servers.mjs");
    eventually("the trial's servers", || terminal.output().contains("The trial servers are ready."));
    assert_eq!(terminal.run("check --connect").matches("ok      test ").count(), 4);
    terminal.run("trunkline serve");
    eventually("the gateway", || terminal.output().contains("listening"));

    terminal.start("trunkline login");
    let link = wait_for("the sign-in link", || link_in(&terminal.output(), "/oauth/authorize"));
    let choice = browser.follow_until(browser.submit(&browser.open(&link), "Allow", &[]), |_| false);
    browser.follow_until(browser.submit(&choice, "ann", &[]), |_| false);
    assert_lacks(terminal.finish(), "A COMMAND FAILED");

    let listed = terminal.run("trunkline tools");
    for part in ["billing__refund", "tickets__mine", "INV-1: 4200 euros"] {
        assert_has(&listed, part);
    }

    let link = link_in(&terminal.run_failing("tickets__mine"), "/console/connections/tickets").unwrap();
    browser.submit(&open_as(&browser, "ann", &link), "Save", &[("key", "key-ann")]).location();
    assert_has(terminal.run("tickets__mine"), "Charged twice for INV-1");

    let link = link_in(&terminal.run_failing("amount=900"), "/console/approvals/").unwrap();
    sign_out(&browser);
    browser.submit(&open_as(&browser, "fay", &link), "Approve", &[]).location();
    assert_has(terminal.run("amount=900"), "Refunded 900 euros of INV-1.");

    sign_out(&browser);
    open_as(&browser, "pat", &link_in(&page, "/console/usage").unwrap());
    eventually("the calls on the usage page", || {
        let usage = browser.open("/console/usage?by=team_tool");
        ["Support", "billing__refund", "tickets__mine"].iter().all(|part| usage.text.contains(part))
    });
    assert_has(terminal.run("trunkline usage"), "Support");

    terminal.run("kill %1 %2");
    terminal.shell.write_line("unset CLIENT_SECRET TEAM_BILLING__TOKEN");
    assert_has(terminal.run("check --strict --no-secrets"), "is valid, with 2 upstreams");
    assert!(terminal.blocks.is_empty(), "not run: {:?}", terminal.blocks);
}

#[test]
fn the_trial_asks_for_the_packages_that_it_is_tested_with() {
    let read = |path: &str| parse(&std::fs::read_to_string(repo().join(path)).unwrap());
    let (trial, tested) = (read("config/rollout/trial/package.json"), read("tests/peers/package.json"));
    for (name, version) in trial["dependencies"].as_object().unwrap() {
        assert_eq!(version, &tested["dependencies"][name], "{name}");
    }
}
