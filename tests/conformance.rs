//! The official conformance suite, with the gateway as the server and as the client.
//!
//! A scenario passes here only if one of its checks succeeds, and none fails or warns.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use tempfile::TempDir;

use crate::login::kit::{Company, Database, Port};
use crate::support::*;

const RUN_LIMIT: Duration = Duration::from_secs(300);

/// Some checks allow only half a second, so the runs don't compete with each other.
static ONE_RUN_AT_A_TIME: Mutex<()> = Mutex::new(());

const SCHEMA_AND_HEADER_SCENARIOS: [&str; 3] =
    ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"];

/// All but `tasks-status-notifications`, in which the suite checks nothing yet.
const TASK_SCENARIOS: [&str; 9] = [
    "tasks-lifecycle",
    "tasks-capability-negotiation",
    "tasks-wire-fields",
    "tasks-request-state-removal",
    "tasks-mrtr-input",
    "tasks-request-headers",
    "tasks-dispatch-and-envelope",
    "tasks-required-task-error",
    "tasks-mrtr-composition",
];

/// The checks that ask of a server what one from before 2026 has no way to say.
const BEYOND_A_LEGACY_SERVER: [&str; 5] = [
    // Its capabilities are fixed when the session opens, so it can't refuse one call for lacking one.
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    // Its questions have no keys, and these two expect the key `user_name`.
    "sep-2322-elicitation-incomplete",
    "sep-2322-ignore-unexpected-params",
    // It sends each question alone, and this expects three in one result.
    "sep-2322-multiple-inputs-incomplete",
];

#[test]
fn a_legacy_server_passes_the_2025_11_25_scenarios_through_the_gateway() {
    let results = run_server_scenarios(LEGACY, "legacy");
    results.assert_passed(&required(LEGACY).server, 30);
    results.assert_passed(&["json-schema-2020-12", "server-session-lifecycle"], 2);
}

#[test]
fn a_modern_server_passes_the_2025_11_25_scenarios_through_the_gateway() {
    let results = run_server_scenarios(LEGACY, "modern");
    results.assert_passed(&required(LEGACY).server, 30);
    results.assert_passed(&["json-schema-2020-12", "server-session-lifecycle"], 2);
}

#[test]
fn a_modern_server_passes_the_2026_07_28_scenarios_through_the_gateway() {
    let results = run_server_scenarios(MODERN, "modern");
    results.assert_passed(&required(MODERN).server, 37);
    results.assert_passed(&SCHEMA_AND_HEADER_SCENARIOS, 3);
    results.assert_passed(&TASK_SCENARIOS, 9);
}

#[test]
fn a_legacy_server_passes_the_2026_07_28_scenarios_that_it_can_express() {
    let results = run_server_scenarios(MODERN, "legacy");
    results.assert_passed_but(&required(MODERN).server, 33, &BEYOND_A_LEGACY_SERVER);
    results.assert_passed(&SCHEMA_AND_HEADER_SCENARIOS, 3);
}

#[test]
fn the_gateway_passes_the_2025_11_25_client_scenarios_that_need_no_sign_in() {
    assert_client_scenarios_pass(LEGACY, 4);
}

#[test]
fn the_gateway_passes_the_2026_07_28_client_scenarios_that_need_no_sign_in() {
    assert_client_scenarios_pass(MODERN, 7);
}

#[test]
fn the_gateway_passes_the_2025_11_25_client_scenarios_for_authorization() {
    assert_authorization_scenarios_pass(LEGACY, 14);
}

#[test]
fn the_gateway_passes_the_2026_07_28_client_scenarios_for_authorization() {
    assert_authorization_scenarios_pass(MODERN, 25);
}

#[test]
fn the_gateway_passes_the_authorization_server_scenarios() {
    let (port, folder) = (Port::reserve(), TempDir::new().unwrap());
    let client = json!({"client_id": "suite", "redirect_uris": format!("http://{}/callback", port.address)});
    let company = Company::start(
        Database::Sqlite,
        json!({"public_url": null, "auth": {"login": {"clients": [client]}}}),
    );
    let gateway = &company.gateways[0];
    let mut command = node("suite.mjs");
    command.args([
        "authorization",
        "--url",
        &gateway.url,
        "--client-id",
        "suite",
        "--resource",
        &gateway.mcp,
    ]);
    let suite = Process::start(
        command.args(["-p", &port.address.port().to_string(), "--output-dir"]).arg(folder.path()),
    );
    let address = suite.wait_line(&["/oauth/authorize?"]);
    port.wait_listening();
    get(company.browser("ann").authorize(&address[address.find("http://").unwrap()..])).fetch();
    suite.wait_up_to(RUN_LIMIT).ok();
    let results = Results::read(folder.path());
    results.assert_passed(&results.0.keys().collect::<Vec<_>>(), 2);
}

fn run_server_scenarios(revision: &str, fixture_era: &str) -> Results {
    let _turn = ONE_RUN_AT_A_TIME.lock();
    let fixture = Process::start(node("server.mjs").arg(fixture_era));
    let gateway = Gateway::serve(upstream("fixture", &fixture.wait_url(), r#"prefix: "", roots: true"#));
    let (results, _) = run_suite(&["server", "--url", &gateway.mcp, "--requirements", revision]);
    // The test runner shows this only if the test fails.
    println!("the gateway wrote:\n{:.12000}", gateway.stderr());
    results
}

fn assert_client_scenarios_pass(revision: &str, count: usize) {
    const UNSCORED: &str = "json-schema-2020-12-preservation";
    let mut scenarios = required(revision).client;
    scenarios.retain(|name| !name.starts_with("auth/"));
    let results = run_client_scenarios(revision, scenarios.iter().map(String::as_str).chain([UNSCORED]));
    results.assert_passed(&scenarios, count);
    results.assert_passed(&[UNSCORED], 1);
}

fn assert_authorization_scenarios_pass(revision: &str, count: usize) {
    let mut scenarios = required(revision).client;
    scenarios.retain(|name| name.starts_with("auth/"));
    run_client_scenarios(revision, scenarios.iter().map(String::as_str)).assert_passed(&scenarios, count);
}

fn run_client_scenarios<'a>(revision: &str, scenarios: impl Iterator<Item = &'a str>) -> Results {
    let _turn = ONE_RUN_AT_A_TIME.lock();
    let mut results = Results::default();
    let mut failed_runs = Vec::new();
    for scenario in scenarios {
        let client = ["client", "--command", "node driver.mjs"];
        let (Results(checks), output) =
            run_suite(&[&client[..], &["--scenario", scenario, "--spec-version", revision]].concat());
        results.0.extend(checks);
        if output.status != 0 {
            println!("--- {scenario}\n{:.12000}", output.stderr);
            failed_runs.push(scenario);
        }
    }
    // The suite's checks see what the gateway sent; the driver's status says that its calls were answered.
    assert!(failed_runs.is_empty(), "the driver failed in {failed_runs:?}");
    results
}

fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(script).current_dir(repo().join("tests/peers/conformance"));
    command
}

fn run_suite(args: &[&str]) -> (Results, Output) {
    let folder = TempDir::new().unwrap();
    let mut command = node("suite.mjs");
    command.args(args).arg("--output-dir").arg(folder.path());
    command.env("TRUNKLINE_BIN", std::path::absolute(binary()).unwrap());
    let output = Process::start(&mut command).wait_up_to(RUN_LIMIT);
    let results = Results::read(folder.path());
    assert!(!results.0.is_empty(), "the suite ran nothing:\n{}", output.stderr);
    (results, output)
}

/// The scenarios that count towards a revision, by the suite's own list.
#[derive(Deserialize)]
struct Requirements {
    server: Vec<String>,
    client: Vec<String>,
}

fn required(revision: &str) -> Requirements {
    let folder = repo().join("tests/peers/node_modules/@modelcontextprotocol/conformance/requirements");
    serde_saphyr::from_str(&fs::read_to_string(folder.join(format!("{revision}.yaml"))).unwrap()).unwrap()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    id: String,
    status: String,
    error_message: Option<String>,
    #[serde(default)]
    details: Value,
}

impl Check {
    fn is_miss(&self) -> bool {
        matches!(self.status.as_str(), "FAILURE" | "WARNING")
    }
}

/// Each scenario's checks, by its name.
#[derive(Default)]
struct Results(BTreeMap<String, Vec<Check>>);

impl Results {
    /// The suite writes `[auth/][server-]<scenario>-<time>/checks.json`.
    fn read(folder: &Path) -> Self {
        let scenarios =
            glob::glob(&format!("{}/**/checks.json", folder.display())).unwrap().filter_map(|path| {
                let path = path.unwrap();
                let checks = fs::read(&path).ok()?;
                let name = path.parent()?.strip_prefix(folder).ok()?.to_str()?;
                let name = &name[..name.len() - "-2026-07-28T00-00-00-000Z".len()];
                let name = name.strip_prefix("server-").unwrap_or(name);
                Some((name.to_owned(), serde_json::from_slice(&checks).unwrap()))
            });
        Self(scenarios.collect())
    }

    #[track_caller]
    fn assert_passed(&self, scenarios: &[impl AsRef<str>], count: usize) {
        self.assert_passed_but(scenarios, count, &[]);
    }

    /// Exactly `count` of the scenarios pass, and the checks that miss are exactly `known_misses`.
    #[track_caller]
    fn assert_passed_but(&self, scenarios: &[impl AsRef<str>], count: usize, known_misses: &[&str]) {
        let (mut passed, mut misses, mut report) = (0, Vec::new(), String::new());
        for scenario in scenarios.iter().map(AsRef::as_ref) {
            let checks = self.0.get(scenario).map_or(&[][..], Vec::as_slice);
            for check in checks.iter().filter(|check| check.is_miss()) {
                let (message, details) = (check.error_message.as_deref(), check.details.to_string());
                report += &format!("\n{scenario}: {} {}", check.status, check.id);
                report += &format!("\n    {:.1000}\n    {details:.1000}", message.unwrap_or_default());
                misses.push(check.id.as_str());
            }
            if !checks.iter().any(|check| check.status == "SUCCESS") {
                report += &format!("\n{scenario}: no check succeeded");
            } else if !checks.iter().any(Check::is_miss) {
                passed += 1;
            }
        }
        let mut known_misses = known_misses.to_vec();
        known_misses.sort_unstable();
        misses.sort_unstable();
        assert!(
            passed == count && misses == known_misses,
            "{passed} of {} passed; expected {count}, with these checks missed: {known_misses:?}{report}",
            scenarios.len(),
        );
    }
}
