//! The demo, run from an empty folder with no programs to start, and followed as it prints.

use std::process::Command;

use crate::login::kit::*;

fn start() -> Gateway {
    let setup = Setup::empty().env("PATH", "");
    let demo = setup.launch(setup.command(&["demo"]).args(FREE_PORTS)).ready();
    eventually("the instructions", || curl_lines(&demo).len() >= 3 && client_settings(&demo).is_some());
    demo
}

fn curl_lines(demo: &Gateway) -> Vec<String> {
    demo.stdout().lines().map(str::trim).filter(|line| line.starts_with("curl ")).map(Into::into).collect()
}

fn client_settings(demo: &Gateway) -> Option<Value> {
    let printed = demo.stdout();
    let start = printed[..printed.find("\"mcpServers\"")?].rfind('{')?;
    serde_json::Deserializer::from_str(&printed[start..]).into_iter().next()?.ok()
}

fn run_as_printed(line: &str) -> String {
    Process::run(Command::new("sh").args(["-c", line]).env("no_proxy", "*")).ok().replace([' ', '\\'], "")
}

#[test]
fn the_printed_commands_call_a_tool_take_its_server_down_and_bring_it_back() {
    let demo = start();
    let [call, down, up] = &curl_lines(&demo)[..] else { panic!("expected three curl lines") };
    assert_has(run_as_printed(call), r#""served_by":"mcp""#);

    run_as_printed(down);
    assert_has(run_as_printed(call), r#""served_by":"rest""#);

    run_as_printed(up);
    eventually("calls to return", || run_as_printed(call).contains(r#""served_by":"mcp""#));
    demo.signal(Signal::SIGINT);
    demo.wait().exits(0);
}

#[test]
fn the_printed_client_settings_sign_in_and_leave_no_file_behind() {
    let demo = start();
    let settings = client_settings(&demo).unwrap();
    let server = settings["mcpServers"].as_object().unwrap().values().next().unwrap();
    let (url, authorization) =
        (server["url"].as_str().unwrap(), server["headers"]["Authorization"].as_str().unwrap());

    for era in ERAS {
        let client = Client::new(url, era).header("authorization", authorization).connect();
        let names = client.tool_names();
        assert!(names.len() > 1, "{names:?}");
        assert_has(client.call("man", "{}").text(), &names[0]);
    }
    assert_eq!(Client::new(url, MODERN).post_call("man", "{}").fetch().status, 401);
    assert_eq!(std::fs::read_dir(demo.setup.path("")).unwrap().count(), 0);
}

#[test]
fn the_printed_links_open_a_console_with_traffic_and_a_refund_to_approve() {
    let demo = start();
    let printed = demo.stdout();
    let line_with =
        |part: &str| printed.lines().filter(|line| line.contains(part)).map(String::from).collect::<Vec<_>>();
    let signed_in_by = |link: &str| {
        let browser = UserAgent::new(&Front::direct(&demo.url), "");
        assert_eq!(browser.open(link.trim()).status, 200);
        browser
    };
    let [admin, user] = [0, 1].map(|index| signed_in_by(&line_with("/console/sign-in")[index]));
    eventually("the traffic to be counted", || admin.open("/console/usage").text.contains("Finance"));
    assert_has(&admin.open("/console/calls?outcome=error").text, "reports-stay-out-of-billing");
    assert_lacks(&user.open("/console/calls").text, "nightly-report");

    let list = admin.open("/console/approvals").text.clone();
    let request = regex::Regex::new(r"/console/approvals/[\w-]+").unwrap().find(&list).unwrap().as_str();
    assert_has(&user.open(request).text, "Someone else must decide");
    admin.submit(&admin.open(request), "Approve", &[]).location();
    eventually("the refund to run", || {
        user.open("/console/calls?tool=billing__refund&outcome=ok").text.contains("<td")
    });

    let command = line_with(" console --claims")[0].replacen("trunkline", binary().to_str().unwrap(), 1);
    assert_eq!(signed_in_by(&run_as_printed(&command)).open("/console/upstreams").status, 200);
    let config = line_with(" console --claims")[0].split(' ').nth(2).unwrap().to_owned();
    demo.signal(Signal::SIGINT);
    demo.wait().exits(0);
    assert!(!std::path::Path::new(&config).parent().unwrap().exists());
}
