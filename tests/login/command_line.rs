//! `login`, `logout` and `bridge`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::kit::*;

/// A gateway that is reached at its own address, and a user's computer.
fn company_and_laptop(mut changes: Value) -> (Company, Setup) {
    changes["public_url"] = Value::Null;
    (Company::start(Database::Sqlite, changes), Setup::empty())
}

fn begin_login(company: &Company, laptop: &Setup, flags: &[&str]) -> (Process, String) {
    let process = Process::start(
        &mut laptop.command(&[&["login", &company.gateways[0].mcp, "--no-browser"], flags].concat()),
    );
    let address = process.wait_line(&["/oauth/authorize?"]);
    (process, address)
}

fn log_in(company: &Company, laptop: &Setup, flags: &[&str]) -> Output {
    let (process, address) = begin_login(company, laptop, flags);
    assert_has(get(company.browser("ann").authorize(&address)).fetch().text, "You can close this page");
    process.wait()
}

fn saved_file(laptop: &Setup) -> Option<PathBuf> {
    glob::glob(laptop.path("xdg-state/trunkline/logins/*.v1.json").to_str().unwrap())
        .unwrap()
        .next()
        .map(Result::unwrap)
}

fn saved_token(laptop: &Setup) -> String {
    text(&parse(&std::fs::read_to_string(saved_file(laptop).unwrap()).unwrap())["access_token"])
}

fn bridge(laptop: &Setup, url: &str, revision: &'static str) -> Client {
    Client::on_stdio(Process::start(&mut laptop.command(&["bridge", url])), revision).askable()
}

#[test]
fn after_login_commands_use_and_refresh_the_tokens_until_logout() {
    let (company, laptop) =
        company_and_laptop(json!({"auth": {"login": {"token_ttl": "2s", "reuse_window": "0s"}}}));
    let url = &company.gateways[0].url;
    assert_has(laptop.run(&["tools", "--url", url]).exits(1), "trunkline login");
    log_in(&company, &laptop, &[]).ok();
    assert_eq!(std::fs::metadata(saved_file(&laptop).unwrap()).unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(laptop.run(&["call", "a__echo", "--url", url]).ok(), "ann@example.com");

    company.wait_status(&saved_token(&laptop), 401);
    for output in at_once(4, |_| laptop.run(&["tools", "--url", url])) {
        assert_has(output.ok(), "a__echo");
    }
    assert_has(laptop.run(&["logout", url]).ok(), "Signed out");
    assert_eq!((saved_file(&laptop), company.row_count("grants")), (None, 0));
    assert_has(laptop.run(&["logout", url]).ok(), "not signed in");
}

#[test]
fn login_opens_the_browser_and_takes_only_its_own_answer() {
    let (company, laptop) = company_and_laptop(json!({}));
    let laptop =
        laptop.file("browser", "#!/bin/sh\nprintf '%s\\n' \"$1\" >opened\n").env("BROWSER", "./browser");
    std::fs::set_permissions(laptop.path("browser"), PermissionsExt::from_mode(0o700)).unwrap();
    let process = Process::start(&mut laptop.command(&["login", &company.gateways[0].url]));
    let address =
        wait_for("the browser to open", || laptop.read("opened").strip_suffix('\n').map(String::from));
    assert_eq!(
        get(format!("{}?code=x&state=another", params_of(&address)["redirect_uri"])).fetch().status,
        400
    );
    let browser = company.browser("ann");
    get(browser.submit(&browser.get(&address), "Deny", &[]).location()).fetch();
    assert_has(process.wait().exits(1), "The user denied the request");
    assert_eq!(saved_file(&laptop), None);

    let (process, address) = begin_login(&company, &laptop, &[]);
    get(browser.authorize(&address).replace("&iss=", "&iss=x")).fetch();
    assert_has(process.wait().exits(1), "another authorization server");
}

#[test]
fn login_says_what_is_wrong_with_an_address() {
    let laptop = Setup::empty();
    assert_has(laptop.run(&["login", "http://mcp.example.com"]).exits(2), "https");
    assert_has(laptop.run(&["login", &Gateway::serve("upstreams: {}").url]).exits(1), "asks for no sign-in");
    assert_has(laptop.run(&["login", &Gateway::serve("auth: {issued_keys: {}}").url]).exits(1), "--token");

    let by_hand = json!({"client_id": "cli", "redirect_uris": "http://127.0.0.1/callback"});
    let (company, laptop) =
        company_and_laptop(json!({"auth": {"login": {"registration": [], "clients": [by_hand]}}}));
    assert_has(laptop.run(&["login", &company.gateways[0].url]).exits(1), "--client-id");
    assert_has(
        log_in(&company, &laptop, &["--client-id", "cli", "--scope", "admin"]).exits(0),
        "not granted: admin",
    );
    company.run(&["revoke", "--sub", "ann"]).ok();
    company.wait_status(&saved_token(&laptop), 401);
    assert_has(laptop.run(&["tools", "--url", &company.gateways[0].url]).exits(1), "your sign-in has ended");
}

#[test]
fn the_bridge_passes_calls_questions_and_cancellations_of_every_revision_unchanged() {
    let (company, laptop) = company_and_laptop(json!({}));
    let mirrored =
        json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    company.server.define(json!({"name": "raw", "inputSchema": mirrored}), |call| call.echo());
    company.server.tool("ask", |call| call.relay_question()).tool("hold", |call| {
        call.progress(1);
        call.hang();
    });
    company.server.push("notifications/tools/list_changed", json!({}));
    log_in(&company, &laptop, &[]).ok();
    for (index, revision) in REVISIONS.into_iter().enumerate() {
        let client = bridge(&laptop, &company.gateways[0].url, revision).connect();
        eventually("the tools to be listed", || client.tool_names().len() == 4);
        let arguments = r#"{"z":1.0,"region":"é","big":123456789012345678901234567890}"#;
        assert_has(&client.call("a__raw", arguments).raw, format!(r#""structuredContent":{arguments}"#));
        if ERAS.contains(&revision) {
            let asked = client.converse(
                "tools/call",
                json!({"name": "a__ask", "arguments": elicitation("Name?")}),
                |_| accept("ann"),
            );
            assert_has(asked.text(), "ann");
        }
        let held = client.begin("tools/call", json!({"name": "a__hold", "_meta": {"progressToken": 1}}));
        held.until("notifications/progress");
        client.cancel(held);
        eventually("the cancellation", || company.server.cancellations() == index + 1);
        client.process.as_ref().unwrap().write_line("not json");
        assert_eq!(client.request("no/such", "{}").error_code(), -32700);
        client.process.as_ref().unwrap().close_input();
        client.process.as_ref().unwrap().wait().ok();
    }
}

#[test]
fn the_bridge_outlasts_its_token_and_its_session() {
    let (mut company, laptop) = company_and_laptop(json!({"auth": {"login": {"token_ttl": "2s"}}}));
    log_in(&company, &laptop, &[]).ok();
    for revision in ERAS {
        let client = bridge(&laptop, &company.gateways[0].mcp, revision).connect();
        let stream = client.listen(&[]);
        company.wait_status(&saved_token(&laptop), 401);
        client.call("a__echo", "{}").ok();
        eventually("the stream to be open again", || {
            company.gateways[0].metric("trunkline_streams", &[]) == 1.0
        });
        company.server.tool(&format!("new_{}", &revision[..4]), |call| call.echo());
        company.server.push("notifications/tools/list_changed", json!({}));
        stream.until("notifications/tools/list_changed");
    }
    // A change of secret ends both the access token and the session.
    let client = bridge(&laptop, &company.gateways[0].mcp, LEGACY).connect();
    company.reconfigure(json!({"cluster": {"secret": [SECRET, CLUSTER_SECRET]}}));
    company.run(&["store", "reseal"]).ok();
    company.reconfigure(json!({"cluster": {"secret": SECRET}}));
    client.call("a__echo", "{}").ok();
}

#[test]
fn the_bridge_tells_its_client_what_the_user_must_do() {
    let login = json!({"scopes": "['read', 'write', 'deploy']"});
    let (company, laptop) = company_and_laptop(
        json!({"auth": {"login": login, "issued_keys": {}}, "policy": [{"allow": "*", "scopes": "deploy"}]}),
    );
    let url = company.gateways[0].url.clone();
    let client = bridge(&laptop, &url, MODERN);
    let advice = |client: &Client| text(&client.call("a__echo", "{}")["error"]["message"]);
    assert_has(advice(&client), format!("trunkline login {url}"));
    log_in(&company, &laptop, &[]).ok();
    assert_has(advice(&client), "--scope deploy");
    log_in(&company, &laptop, &["--scope", "deploy"]).ok();
    assert_eq!(
        client.call("a__echo", "{}").structured()["caller"]["scopes"],
        json!(["read", "write", "deploy"])
    );
    assert_eq!(company.row_count("grants"), 1);
    assert_has(advice(&bridge(&laptop, &format!("{url}/mcp/none"), MODERN)), "no endpoint of that name");

    let key = text(&company.new_key(&["--sub", "ci", "--claims", r#"{"scope": "deploy"}"#])["key"]);
    let with_key = bridge(&laptop.clone().env("TRUNKLINE_TOKEN", &key), &url, MODERN);
    assert_eq!(with_key.call("a__echo", "{}").structured()["caller"]["sub"], "ci");
    company.kill();
    eventually("the gateway to be missed", || advice(&client).contains("nothing was run"));
}
