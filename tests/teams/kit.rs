//! What these tests share.

pub use crate::support::*;

/// The main file's `include`, for the files in `teams/`.
pub const TEAMS: &str = "include: [{files: teams/*.yaml, delegated: true}]\n";

pub fn team_file(team: &str) -> String {
    format!("teams/{team}.yaml")
}

/// A main file with `settings`, and each team's file.
pub fn company(settings: &str, teams: &[(&str, String)]) -> Setup {
    let setup = Setup::new(format!("{TEAMS}{settings}"));
    teams.iter().fold(setup, |setup, (team, text)| setup.file(&team_file(team), text))
}

/// An address of `server` for `name` alone, since no two files may have the same.
pub fn address(server: &Mcp, name: &str) -> String {
    format!("{}/{name}", server.url)
}

/// A config with one upstream, at an address of its own.
pub fn own_upstream(name: &str, server: &Mcp, settings: &str) -> String {
    upstream(name, &address(server, name), settings)
}

/// An `auth` section with these API keys, each of which signs in a caller of its own name.
pub fn api_keys(keys: &[&str]) -> String {
    let lines = keys.iter().map(|key| format!("    - {{key: {key}, sub: {key}}}\n"));
    format!("auth:\n  api_keys:\n{}", lines.collect::<String>())
}

/// An OpenAPI description with one operation, `read`.
pub fn description(response: Value) -> String {
    let paths = json!({"/x": {"get": {"operationId": "read", "responses": {"200": response}}}});
    json!({"openapi": "3.0.3", "info": {"title": "t", "version": "1"}, "paths": paths}).to_string()
}

pub fn accepts(gateway: &Gateway, token: &str) -> bool {
    let response = get(format!("{}/v1/tools", gateway.url)).bearer_auth(token).fetch();
    assert!(matches!(response.status, 200 | 401), "{response:?}");
    response.status == 200
}

pub fn status(gateway: &Gateway) -> Value {
    gateway.admin_get("/status.json").json()
}

/// The entries of `refused` in the status.
pub fn refused(gateway: &Gateway) -> Vec<Value> {
    status(gateway)["refused"].as_array().unwrap().clone()
}

/// Waits until a team's file is refused with `message`, and gives its entry in the status.
#[track_caller]
pub fn wait_refused(gateway: &Gateway, team: &str, message: &str) -> Value {
    wait_for(&format!("{team} to be refused with {message:?}"), || {
        let is_it = |entry: &Value| entry["error"].as_str().unwrap().contains(message);
        refused(gateway).into_iter().find(|entry| entry["source"] == team_file(team) && is_it(entry))
    })
}

/// Waits until `trunkline_config_valid` has exactly one series for `file`, with this value.
#[track_caller]
pub fn wait_valid(gateway: &Gateway, file: &str, is_valid: bool) {
    let line = format!("trunkline_config_valid{{file=\"{file}\"}} {}\n", u8::from(is_valid));
    eventually(&line, || gateway.admin_get("/metrics").text.contains(&line));
}

#[track_caller]
pub fn wait_tools(client: &Client, names: &[&str]) {
    eventually(&format!("the tools {names:?}"), || sorted_tools(client) == names);
}

pub fn sorted_tools(client: &Client) -> Vec<String> {
    let mut names = client.tool_names();
    names.sort();
    names
}

/// The errors that `check --json` reports, once its exit status is checked.
#[track_caller]
pub fn errors_of(setup: &Setup, flags: &[&str]) -> Vec<String> {
    let output = setup.run(&[&["check", "--json"], flags].concat());
    let errors: Vec<String> =
        serde_json::from_value(parse(&output.stdout)["errors"].take()).unwrap_or_default();
    output.exits(if errors.is_empty() { 0 } else { 2 });
    errors
}
