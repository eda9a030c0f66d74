//! Fifty delegated files, of which some are broken in every way. Nothing else changes.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use super::kit::*;

const TEAM_COUNT: usize = 50;
const REST_TEAM: &str = "t00";
const TLS_TEAM: &str = "t01";
const RESTLESS_TEAM: &str = "t49";
const KEPT_KEY: &str = "the-key-that-stays";
const LEAKED_KEY: &str = "the-key-that-leaked";

struct Fleet {
    setup: Setup,
    server: Mcp,
    tls_server: Mcp,
    api: Backend,
    authority: String,
}

fn teams() -> impl Iterator<Item = String> {
    (0..TEAM_COUNT).map(|number| format!("t{number:02}"))
}

fn tool_of(team: &str) -> String {
    format!("{team}__read")
}

impl Fleet {
    /// Each team has one tool, which gives the upstream's session and the team's key.
    fn new() -> Fleet {
        let certificates = Certificates::generate();
        let (server, tls_server) =
            (Mcp::new(LEGACY), Mcp::with_tls(LEGACY, Some(certificates.server(false))));
        for server in [&server, &tls_server] {
            server.tool("read", |call| {
                call.text(format!(
                    "{} {}",
                    call.request.header("mcp-session-id"),
                    call.request.header("x-team")
                ))
            });
        }
        let api = Backend::answering(200, r#"{"from":"the api"}"#);
        let fleet = Fleet { setup: Setup::empty(), server, tls_server, api, authority: certificates.ca };
        fleet.write_main(&[KEPT_KEY, LEAKED_KEY]);
        teams().for_each(|team| fleet.write_good(&team));
        fleet
    }

    fn write_main(&self, keys: &[&str]) {
        let own = own_upstream("main", &self.server, "expose: [read]");
        self.setup.write(CONFIG_FILE, format!("{TEAMS}{}{own}", api_keys(keys)));
    }

    fn write_good(&self, team: &str) {
        self.setup.write(&format!("teams/{team}/name"), team);
        let text = match team {
            REST_TEAM => {
                self.setup.write("teams/t00/api.json", description(json!({"description": "fine"})));
                upstream(team, &self.api.url, "type: rest, openapi: t00/api.json")
            }
            TLS_TEAM => {
                self.setup.write("teams/t01/ca.pem", &self.authority);
                own_upstream(team, &self.tls_server, "expose: [read], tls: {ca_file: t01/ca.pem}")
            }
            _ => {
                let settings = format!("expose: [read], headers: {{X-Team: '${{file:{team}/name}}'}}");
                own_upstream(team, &self.server, &settings)
            }
        };
        self.setup.write(&team_file(team), text);
    }

    /// Gives each broken team, with a part of its error.
    fn break_some(&self) -> BTreeMap<&'static str, &'static str> {
        let with = |team, settings| own_upstream(team, &self.server, settings).into_bytes();
        let script = "upstreams: {t14: {type: script, tools: {read: {description: d, file: t14/absent.js}}}}";
        let broken: [(&str, &str, Vec<u8>, &str); 13] = [
            (REST_TEAM, "/api.json", b"{\"openapi\": [".into(), "openapi"),
            (TLS_TEAM, "/ca.pem", b"no certificate".into(), "ca_file"),
            ("t03", ".yaml", b"upstreams: {t03: [".into(), "teams/t03.yaml:1"),
            ("t04", ".yaml", with("t04", "timeuot: 1s"), "unknown key `timeuot`"),
            ("t05", ".yaml", with("t05", "max_sessions: many"), "expected a whole number"),
            (
                "t06",
                ".yaml",
                with("t06", "headers: {X-A: '${TEAM_T06__UNSET}'}"),
                "TEAM_T06__UNSET is not set",
            ),
            ("t07", ".yaml", b"# caf\xe9\nupstreams: {}\n".into(), "not UTF-8"),
            ("t08", ".yaml", vec![b'#'; (4 << 20) + 1], "over 4 MiB"),
            ("t09", ".yaml", with("t30", ""), "the name `t30` is taken by t30.yaml"),
            ("t10", ".yaml", with("main", ""), "the name `main` is taken by trunkline.yaml"),
            ("t11", ".yaml", b"- a list\n".into(), "expected a map"),
            ("t12", ".yaml", b"policy: [{allow: '*', when: 'caller.sub =='}]".into(), "when"),
            ("t14", ".yaml", script.into(), "absent.js"),
        ];
        for (team, ending, content, _) in &broken {
            self.setup.write(&format!("teams/{team}{ending}"), content);
        }
        Process::run(Command::new("mkfifo").arg(self.setup.path("pipe"))).ok();
        std::fs::rename(self.setup.path("pipe"), self.setup.path("teams/t02/name")).unwrap();
        broken
            .iter()
            .map(|(team, .., error)| (*team, *error))
            .chain([("t02", "not a regular file")])
            .collect()
    }

    /// Runs `work` while one team's file is rewritten in place all the time, and is never valid.
    fn while_one_keeps_changing<T>(&self, work: impl FnOnce() -> T) -> T {
        let path = self.setup.path(&team_file(RESTLESS_TEAM));
        let write = move |draft: u64| std::fs::write(&path, format!("upstreams: {{draft{draft}: [")).unwrap();
        write(0);
        std::thread::scope(|scope| {
            let (_keep_going, stop) = channel::<()>();
            scope.spawn(move || {
                let goes_on =
                    |_: &u64| stop.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout);
                (1..).take_while(goes_on).for_each(write);
            });
            work()
        })
    }
}

/// What each tool answers, by its name.
fn answers(client: &Client) -> BTreeMap<String, String> {
    client
        .tool_names()
        .into_iter()
        .map(|tool| (tool.clone(), client.call(&tool, "{}").text().into()))
        .collect()
}

#[track_caller]
fn assert_reported(gateway: &Gateway, broken: &BTreeMap<&str, &str>, keeps_last_good: bool) {
    for (team, error) in broken {
        assert_eq!(wait_refused(gateway, team, error)["keeps_last_good"], keeps_last_good, "{team}");
    }
    assert_eq!(refused(gateway).len(), broken.len());
    for team in teams() {
        wait_valid(gateway, &team_file(&team), !broken.contains_key(&*team));
    }
    wait_valid(gateway, CONFIG_FILE, true);
}

#[test]
fn broken_files_are_skipped_at_the_start_and_serve_once_they_are_mended() {
    let fleet = Fleet::new();
    let broken = fleet.break_some();
    let gateway = fleet.setup.serve();
    let client = gateway.prepare(LEGACY).token(KEPT_KEY).connect();
    assert_reported(&gateway, &broken, false);
    gateway.wait_line(&["teams/t04.yaml has an error, and is skipped", "timeuot"]);
    let good = teams().filter(|team| !broken.contains_key(&**team));
    let expected: Vec<_> = ["main".into()].into_iter().chain(good).map(|team| tool_of(&team)).collect();
    eventually("the good teams' tools", || sorted_tools(&client) == expected);
    let before = answers(&client);

    broken.keys().for_each(|team| fleet.write_good(team));
    eventually("every team's tool", || client.tool_names().len() == TEAM_COUNT + 1);
    assert_reported(&gateway, &BTreeMap::new(), false);
    let mut after = answers(&client);
    after.retain(|tool, _| before.contains_key(tool));
    assert_eq!(after, before);
}

#[test]
fn broken_files_keep_their_last_good_version_and_a_deleted_key_stops_working() {
    let fleet = Fleet::new();
    let gateway = fleet.setup.serve();
    let client = gateway.prepare(LEGACY).token(KEPT_KEY).connect();
    eventually("every team's tool", || client.tool_names().len() == TEAM_COUNT + 1);
    let before = answers(&client);
    assert!(accepts(&gateway, LEAKED_KEY));

    let broken = fleet.while_one_keeps_changing(|| {
        let mut broken = fleet.break_some();
        fleet.setup.write("teams/t13.yaml", "");
        broken.extend([("t13", "the file is empty"), (RESTLESS_TEAM, "teams/t49.yaml")]);
        assert_reported(&gateway, &broken, true);
        assert_eq!(answers(&client), before);

        fleet.write_main(&[KEPT_KEY]);
        eventually("the deleted key to be refused", || !accepts(&gateway, LEAKED_KEY));
        fleet.setup.write("teams/t20/name", "renamed");
        eventually("a good team's change", || client.call("t20__read", "{}").text().ends_with("renamed"));
        assert_reported(&gateway, &broken, true);
        assert_eq!(status(&gateway)["reload"]["ok"], true);
        broken
    });
    gateway.wait_line(&["teams/t04.yaml has an error, and keeps its last good version", "timeuot"]);
    let unchanged = |mut all: BTreeMap<String, String>| {
        all.remove("t20__read").unwrap();
        all
    };
    assert_eq!(unchanged(answers(&client)), unchanged(before.clone()));

    broken.keys().for_each(|team| fleet.write_good(team));
    eventually("no file to be refused", || refused(&gateway).is_empty());
    assert_reported(&gateway, &BTreeMap::new(), false);
    assert_eq!(unchanged(answers(&client)), unchanged(before));
}

#[test]
fn a_file_that_is_empty_from_the_start_is_valid_and_a_deleted_one_takes_its_upstreams_and_its_series() {
    let server = Mcp::new(MODERN);
    let gateway = company("", &[("data", own_upstream("data", &server, "")), ("new", String::new())]).serve();
    let client = gateway.client(LEGACY);
    wait_valid(&gateway, "teams/new.yaml", true);
    gateway.setup.write("teams/data.yaml", "[");
    wait_valid(&gateway, "teams/data.yaml", false);
    assert_eq!(client.tool_names(), ["data__echo"]);

    std::fs::remove_file(gateway.setup.path("teams/data.yaml")).unwrap();
    wait_tools(&client, &[]);
    eventually("the series to go", || !gateway.admin_get("/metrics").text.contains("teams/data.yaml"));
    assert!(refused(&gateway).is_empty());
}
