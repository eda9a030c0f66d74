//! A real Gitea, from the Swagger file that it serves.

use std::collections::BTreeSet;
use std::process::Command;

use base64::prelude::*;
use regex::Regex;

use super::*;
use crate::sdk::peers::installed;

const USER: &str = "tester";
pub const PASSWORD: &str = "a-password-for-tests";

/// Starts Gitea at `url`, with these users.
pub fn gitea(folder: &Setup, url: &str, users: &[&str]) -> Process {
    // Gitea refuses to run as root without the first line.
    let settings = format!(
        "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {}\nROOT_URL = {url}/\nDISABLE_SSH = true\nOFFLINE_MODE = true
[database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nLOG_SQL = false
[security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2$1000$50
[indexer]\nISSUE_INDEXER_TYPE = db
[cron.update_checker]\nENABLED = false
[log]\nLEVEL = Warn\n",
        url.rsplit(':').next().unwrap()
    );
    folder.write("custom/conf/app.ini", settings);
    let command = |arguments: &[&str]| {
        let mut command = Command::new(installed("bin/gitea"));
        command.env("HOME", folder.path("")).arg("--work-path").arg(folder.path("")).args(arguments);
        Process::start(&mut command)
    };
    command(&["migrate"]).wait_up_to(LOADING).ok();
    for user in users {
        let email = format!("{user}@example.com");
        let account =
            ["--username", user, "--password", PASSWORD, "--email", &email, "--must-change-password=false"];
        command(&[&["admin", "user", "create"][..], &account].concat()).wait_up_to(LOADING).ok();
    }
    let server = command(&["web"]);
    eventually("Gitea to listen", || std::net::TcpStream::connect(url.trim_start_matches("http://")).is_ok());
    server
}

#[test]
fn sixty_issues_are_created_and_all_read_by_following_the_results() {
    let (folder, reservation) = (Setup::empty(), Backend::new(|_, _| {}));
    reservation.stop();
    let url = &reservation.url;
    let _gitea = gitea(&folder, url, &[USER]);
    let authorization = BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"));
    let settings = format!("headers: {{Authorization: Basic {authorization}}}");
    let gateway =
        Gateway::serve(config(&format!("{url}/api/v1"), &format!("{url}/swagger.v1.json"), &settings));
    let client = gateway.client(LEGACY);
    eventually("the tools", || client.tool_names().len() > 300);

    assert_eq!(
        client.call("createCurrentUserRepo", json!({"body": {"name": "notes"}})).structured()["name"],
        "notes"
    );
    let titles: BTreeSet<_> = (0..60).map(|number| format!("Issue {number}")).collect();
    for title in &titles {
        client
            .call("issueCreateIssue", json!({"owner": USER, "repo": "notes", "body": {"title": title}}))
            .ok();
    }

    // Only the text blocks are read, and the link's parameters are passed on as text, as a model would.
    let next_link = Regex::new(r#"<[^>?]*\?([^>]*)>; rel="next""#).unwrap();
    let (mut arguments, mut found, mut pages) = (json!({"owner": USER, "repo": "notes"}), BTreeSet::new(), 0);
    loop {
        let reply = client.call("issueListIssues", &arguments);
        found.extend(
            parse(reply.text())
                .as_array()
                .unwrap()
                .iter()
                .map(|issue| issue["title"].as_str().unwrap().to_owned()),
        );
        pages += 1;
        assert!(pages < 10, "the pages never end");
        let Some(link) = next_link.captures(reply.ok()["content"][1]["text"].as_str().unwrap()) else {
            break;
        };
        for (name, value) in decoded(&link[1]) {
            arguments[name] = value.into();
        }
    }
    assert_eq!((found, pages), (titles, 2));
    assert_has(client.call("renderMarkdownRaw", json!({"body": "# Title"})).text(), ">Title</h1>");
}
