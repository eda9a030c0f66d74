//! `--help`, bad usage and shell completions.

use std::process::Command;

use crate::support::*;

const COMMANDS: [&str; 14] = [
    "calls",
    "usage",
    "serve",
    "demo",
    "check",
    "tools",
    "man",
    "call",
    "import",
    "explain",
    "pin",
    "token",
    "schema",
    "completions",
];

fn help(command: &str) -> String {
    Setup::empty().run(&[command, "--help"]).ok().to_owned()
}

/// The command lines in a text, from the word `trunkline` on.
fn examples(text: &str) -> Vec<&str> {
    let lines = text.lines().map(|line| line.trim().trim_start_matches("$ "));
    lines.filter(|line| line.starts_with("trunkline ")).collect()
}

/// With `--help` at its end, a line is parsed as far as that, and nothing is run.
fn assert_parses(example: &str) {
    let words = example.split(" #").next().unwrap().split(['>', '|']).next().unwrap();
    let script = format!("trunkline() {{ \"$BINARY\" \"$@\" --help; }}; {words}");
    let output =
        Process::run(Command::new("sh").args(["-c", &script]).env("BINARY", binary()).env("TOKEN", "x"));
    assert_eq!(output.status, 0, "{example}\n{}", output.stderr);
}

#[test]
fn every_command_is_listed_and_its_help_has_examples_that_parse() {
    let overview = Setup::empty().run(&["--help"]).ok().to_owned();
    examples(&overview).into_iter().for_each(assert_parses);
    for command in COMMANDS {
        assert!(overview.lines().any(|line| line.trim().starts_with(command)), "{command} in {overview}");
        let help = help(command);
        let examples = examples(&help);
        assert!(examples.iter().any(|line| line.contains(command)), "no example in {help}");
        examples.into_iter().for_each(assert_parses);
    }
}

#[test]
fn the_manual_has_every_command_and_flag_and_its_examples_parse() {
    let manual = std::fs::read_to_string(repo().join("docs/cli.md")).unwrap();
    examples(&manual).into_iter().for_each(assert_parses);
    let flags = regex::Regex::new(r"--[a-z-]+").unwrap();
    for command in COMMANDS {
        assert_has(&manual, format!("trunkline {command}"));
        flags.find_iter(&help(command)).for_each(|flag| assert_has(&manual, flag.as_str()));
    }
}

#[test]
fn bad_usage_exits_with_2_and_a_hint() {
    for (args, hint) in [
        (&[][..], "serve"),
        (&["serv"], "serve"),
        (&["check", "--conect"], "--connect"),
        (&["call"], "TOOL"),
        (&["serve", "--listen", "127.0.0.1:port"], "--listen"),
        (&["serve", "--workers", "0"], "--workers"),
        (&["tools", "--url", "no address"], "--url"),
        (&["completions", "dos"], "bash"),
    ] {
        assert_has(Setup::empty().run(args).exits(2), hint);
    }
}

#[test]
fn the_version_is_the_packages() {
    assert_eq!(Setup::empty().run(&["--version"]).ok(), format!("trunkline {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn completions_are_printed_for_each_shell_and_work_in_bash() {
    let setup = Setup::empty();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let output = setup.run(&["completions", shell]);
        assert_has(output.ok(), "admin-listen");
        setup.write(shell, output.ok());
    }
    let script = r#"source "$0"; COMP_WORDS=(trunkline check --conn); COMP_CWORD=2
        _trunkline trunkline --conn check; echo "${COMPREPLY[@]}""#;
    assert_eq!(
        Process::run(Command::new("bash").args(["-c", script]).arg(setup.path("bash"))).ok(),
        "--connect\n"
    );
}

#[test]
fn a_reader_that_has_gone_causes_no_panic() {
    for args in [&["schema"][..], &["completions", "bash"], &["tools"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let setup = Setup::new("upstreams: {}");
        let output = setup.command(args).stdout(writer).output().unwrap();
        assert_lacks(String::from_utf8_lossy(&output.stderr), "panicked");
    }
}

#[test]
fn serve_on_stdio_opens_no_listener_and_ends_with_its_input() {
    let server = Mcp::new(MODERN);
    let setup = Setup::new(format!(
        "listen: 127.0.0.1:0\nadmin: {{listen: '127.0.0.1:0'}}\n{}",
        upstream("a", &server.url, "")
    ));
    let client = setup.stdio(LEGACY).connect();
    client.call("a__echo", "{}").ok();

    let process = client.process.as_ref().unwrap();
    process.close_input();
    assert_lacks(process.wait().exits(0), "\"listening\"");
}
