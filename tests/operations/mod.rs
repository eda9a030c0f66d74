//! What operators see and run: metrics, logs, traces, the status page, and the files in `deploy/`.

mod admin_thread;
pub mod browser;
mod chart;
mod deployment;
mod logs;
mod metrics;
mod monitoring;

mod prometheus;
mod proxy;
mod status_page;
mod trace_context;
mod traces;
mod traffic;

use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::*;

/// The default of `limits.drain`, in seconds, which every supervisor must outwait.
const DEFAULT_DRAIN: u64 = 60;
/// For a cold start of a browser, an SDK or a checker on a busy machine.
const SLOW_START: Duration = Duration::from_secs(120);

/// A program under `.tools`, to be run at the top of the repository.
fn program(path: &str) -> Command {
    let path = repo().join(".tools").join(path);
    assert!(path.exists(), "{} is missing: run tests/setup", path.display());
    let mut command = Command::new(path);
    command.current_dir(repo()).env("NO_PROXY", "*").env("no_proxy", "*");
    command
}

#[track_caller]
fn finish(command: &mut Command) -> Output {
    let process = Process::start(command);
    process.close_input();
    process.wait_up_to(SLOW_START)
}

/// Waits for a line of standard output, by its number, from a process that may be slow to start.
#[track_caller]
pub fn output_line(process: &Process, index: usize) -> String {
    let start = Instant::now();
    loop {
        let has_ended = !process.is_running();
        if let Some(line) = process.stdout_line(index) {
            return line;
        }
        assert!(!has_ended && start.elapsed() < SLOW_START, "no line {index} on standard output");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn source(path: &str) -> String {
    std::fs::read_to_string(repo().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// Empty if the value is no list.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("expected text: {value}"))
}

/// An address that refuses connections, and that no other test is given. A server may listen on it.
fn vacant_address() -> (Backend, String) {
    let reservation = Backend::new(|_, _| {});
    reservation.stop();
    let address = reservation.url.replace("http://", "");
    (reservation, address)
}

/// Makes a key in the config's store.
#[track_caller]
fn issue_key(setup: &Setup) -> String {
    text(&parse(setup.run(&["key", "new", "--sub", "ci", "--json"]).ok())["key"]).to_owned()
}

fn accepts_key(gateway: &Gateway, key: &str) -> bool {
    get(format!("{}/v1/tools", gateway.url)).bearer_auth(key).fetch().status == 200
}

/// A provider that serves its metadata and nothing else, and an `auth.login` value for it.
fn provider() -> (Backend, String) {
    let provider = Backend::new(|request, out| {
        let issuer = format!("http://{}", request.header("host"));
        let metadata = json!({
            "issuer": issuer, "authorization_endpoint": format!("{issuer}/authorize"),
            "token_endpoint": format!("{issuer}/token"), "jwks_uri": format!("{issuer}/keys"),
        });
        out.json(if request.path().starts_with("/.well-known/") { 200 } else { 503 }, metadata);
    });
    let login = format!("{{issuer: '{}', client_id: gateway, client_secret: hush-hush}}", provider.url);
    (provider, login)
}

/// Begins a sign-in to the console, and comes back from the provider with `answer`, such as `code=1`.
#[track_caller]
fn return_from_provider(gateway_url: &str, answer: &str) -> Response {
    let begun = get(format!("{gateway_url}/console")).fetch();
    let location = url::Url::parse(begun.header("location")).expect(&begun.text);
    let param = |name: &str| location.query_pairs().find(|(key, _)| key == name).unwrap().1;
    let cookie = begun.header("set-cookie").split(';').next().unwrap();
    let callback = format!("{}?{answer}&state={}", param("redirect_uri"), param("state"));
    get(callback).header("cookie", cookie).fetch()
}

/// The log lines at a level, such as `warn`.
fn lines_at(gateway: &Gateway, level: &str) -> Vec<Value> {
    let is_at = |line: &Value| line["level"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(level));
    gateway.log().into_iter().filter(is_at).collect()
}

/// Large enough to count towards `limits.max_buffered`.
fn large_arguments() -> Value {
    json!({"text": "x".repeat(20_000)})
}
