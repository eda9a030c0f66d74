//! One user, no `auth`: `trunkline connect`, and the advice of `check --connect`.

use super::kit::*;

/// `top` holds more top-level keys, each on its own line.
pub fn setup(service: &Service, top: &str) -> Setup {
    Setup::new(format!("{top}{}", upstream("s", &service.mcp.url, "credentials: {authorization_code: {}}")))
}

#[track_caller]
pub fn connect(laptop: &Setup) {
    let command = Process::start(&mut laptop.command(&["connect", "s", "--no-browser"]));
    let answer = get(command.wait_line(&["/authorize?"])).header("x-user", "ann").fetch();
    assert_has(get(answer.header("location")).fetch().text, "You can close this page");
    assert_has(command.wait().ok(), "Connected to s.");
}

#[test]
fn one_hosted_server_and_one_command_are_enough() {
    let service = Service::new(LEGACY);
    let laptop = setup(&service, "");
    let over_stdio = laptop.stdio(LEGACY).connect();
    assert_has(over_stdio.call("s__connect", "{}").fails("connection_required"), "trunkline connect s");
    connect(&laptop);
    let gateway = laptop.serve();
    service.state().expire_access_tokens();
    assert_eq!(over_stdio.call("s__whoami", "{}").text(), "ann");
    assert_eq!(gateway.client(MODERN).call("s__whoami", "{}").text(), "ann");
    assert_has(laptop.run(&["call", "s__whoami"]).ok(), "ann");

    assert_has(laptop.run(&["check", "--connect"]).ok(), "your connection works");
    assert_has(laptop.run(&["disconnect", "s"]).ok(), "Disconnected from s.");
    assert_eq!(service.state().live_grants(), 0);
    eventually("the gateway to know", || {
        error_of(&gateway.client(MODERN).call("s__whoami", "{}")) == "connection_required"
    });
}

#[test]
fn the_page_works_with_no_sign_in() {
    let service = Service::new(MODERN);
    let gateway = setup(&service, "").serve();
    let reply = gateway.client(MODERN).call("s__connect", "{}");
    let browser = UserAgent::new(&Front::direct(&gateway.url), "ann");
    let page = browser.open(&text(&reply.result()["_meta"]["trunkline/error"]["url"]));
    assert_eq!(
        browser.prepare("POST", &page.form("Connect").0).form(&[("csrf", "guessed")]).fetch().status,
        403
    );
    assert_has(
        &browser.follow_until(browser.submit(&page, "Connect", &[]), |_| false).text,
        "You are connected",
    );
    assert_eq!(gateway.client(MODERN).call("s__whoami", "{}").text(), "ann");
}

#[test]
fn connect_reads_a_secret_from_standard_input() {
    let server = Mcp::new(MODERN);
    server.tool("whoami", |call| call.text(call.request.header("x-key")));
    let laptop = Setup::new(upstream(
        "s",
        &server.url,
        "user_secrets: {token: {}}, headers: {X-Key: '{{ secrets.token }}'}",
    ));
    let command = Process::start(&mut laptop.command(&["connect", "s"]));
    command.write_line("typed-key\r");
    command.wait().ok();
    assert_eq!(laptop.serve().client(MODERN).call("s__whoami", "{}").text(), "typed-key");
}

#[test]
fn check_shows_the_lines_that_an_oauth_upstream_needs() {
    let service = Service::new(MODERN);
    let bare = format!("upstreams:\n  s:\n    url: {}\n", service.mcp.url);
    let advice = Setup::new(&bare).run(&["check", "--connect"]).exits(1);
    let lines = "    credentials:\n      authorization_code: {}\n";
    assert_has(&advice, lines.lines().last().unwrap());
    assert_has(&advice, "trunkline connect s");
    assert_has(Setup::new(bare + lines).run(&["check", "--connect"]).ok(), "the gateway registers itself");
    assert_eq!(service.registration_count(), 0);
}

#[test]
fn connections_need_sign_in_unless_the_listener_is_loopback() {
    let service = Service::new(MODERN);
    assert_has(setup(&service, "listen: 0.0.0.0:8080\n").run(&["check"]).exits(2), "auth.login");
}

#[test]
fn an_interrupted_command_does_not_lose_a_refresh() {
    let service = Service::new(MODERN);
    let laptop = setup(&service, "");
    connect(&laptop);
    service.state().expire_access_tokens();
    let gate = service.hold_refreshes();
    let command = Process::start(&mut laptop.command(&["call", "s__whoami"]));
    eventually("a refresh", || service.refresh_count() == 1);
    command.signal(Signal::SIGINT);
    gate.open();
    command.wait();
    assert_has(laptop.run(&["call", "s__whoami"]).ok(), "ann");
    assert_eq!(
        parse(laptop.run(&["disconnect", "s", "--json"]).ok()),
        json!({"deleted": true, "revoked": true})
    );
}

#[test]
fn a_wrong_secret_or_command_is_named() {
    let child =
        "command: sh, args: [-c, 'exit 1'], user_secrets: {token: {}}, env: {TOKEN: '{{ secrets.token }}'}";
    let laptop = Setup::new(format!("upstreams: {{s: {{{child}}}}}"));
    assert_has(laptop.run(&["check", "--connect"]).ok(), "trunkline connect s");
    let command = Process::start(&mut laptop.command(&["connect", "s"]));
    command.write_line("wrong-key");
    command.wait().ok();
    assert_has(laptop.run(&["check", "--connect"]).exits(1), "Run the command by hand");
    assert_has(laptop.run(&["call", "s__echo"]).exits(1), "trunkline connect s");
    assert_has(laptop.run(&["tools"]).stderr, "gave no lists");

    let mistyped = Setup::new(format!("upstreams: {{s: {{{}}}}}", child.replace("sh,", "shh-missing,")));
    assert_has(mistyped.run(&["check", "--connect"]).stderr, "`shh-missing` is not on this PATH");
}

#[test]
fn likely_mistakes_in_the_config_are_told_their_fix() {
    for (keys, fix) in [
        ("url: 'http://127.0.0.1:1', oauth: true", "credentials: {authorization_code: {}}"),
        ("url: 'http://127.0.0.1:1', authorization_code: {}", "credentials: {authorization_code: {}}"),
        ("command: sh, credentials: {authorization_code: {}}", "`user_secrets`"),
        ("command: sh, user_secrets: {token: Your key}", "{description: Your API key}"),
        ("command: sh, user_secrets: {token: {}}, env: {T: '${{ secrets.token }}'}", "with no `$`"),
        ("command: sh, user_secrets: {token: {}}, env: {T: '${secrets.token}'}", "with no `$`"),
    ] {
        assert_has(Setup::new(format!("upstreams: {{s: {{{keys}}}}}")).run(&["check"]).exits(2), fix);
    }
}
