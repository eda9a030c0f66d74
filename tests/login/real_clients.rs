//! Real clients that are given only the URL, in front of a real provider: npm's `oidc-provider`, with registration off.

use std::cell::Cell;
use std::process::Command;
use std::time::Duration;

use super::kit::*;
use crate::operations::output_line;
use crate::replicas::nginx::Nginx;
use crate::sdk::peers::{installed, start};

fn script(name: &str) -> String {
    repo().join("tests/peers/oidc").join(name).to_str().unwrap().into()
}

/// A gateway at a port that is known beforehand, since the provider must be told its callback.
pub struct RealCompany {
    pub gateway: Gateway,
    pub front: Front,
    _parts: (Process, Mcp, Port),
}

impl RealCompany {
    /// Tokens last 2 s. `a__echo` shows the caller, and `a__write` needs a scope that clients don't ask for at first.
    pub fn start(setup: Setup, changes: Value) -> Self {
        let (port, server) = (Port::reserve(), Mcp::new(MODERN));
        server.tool("write", |call| call.echo());
        let url = changes["public_url"].as_str().map_or(format!("http://{}", port.address), String::from);
        let provider = start(&["node".into(), script("company.mjs"), format!("{url}/oauth/callback")]);
        let login = json!({"issuer": provider.wait_url(), "client_id": "gateway", "client_secret": "only for tests: +/%", "token_ttl": "2s", "scopes": "['files.read', 'files.write']"});
        let mut config = json!({
            "listen": port.address.to_string(),
            "auth": {"login": login, "scopes_supported": "files.read"},
            "upstreams": {"a": {"url": server.url, "tools": {"*": {"inject": {"caller": "{{ caller }}"}}}}},
            "policy": [{"allow": "a__echo", "when": "'eng' in caller.groups"}, {"allow": "a__write", "scopes": "files.write"}],
        });
        merge(&mut config, &changes);
        let setup = setup.file(CONFIG_FILE, config.to_string());
        let gateway = setup.launch(&mut setup.command(&["serve", "--admin-listen", "127.0.0.1:0"])).ready();
        Self { gateway, front: Front::direct(&url), _parts: (provider, server, port) }
    }

    fn plain() -> Self {
        Self::start(Setup::empty(), json!({}))
    }

    fn scripted_browser(&self) -> impl Fn(&str) -> String {
        let browser = UserAgent::new(&self.front, "ann");
        move |address| browser.authorize(address)
    }

    /// Has a client sign in, call a tool, refresh its token and step up. `call` gives a tool's result, and `sign_ins`
    /// how often the user has been sent to the browser.
    fn exercise(&self, call: impl Fn(&str) -> Value, sign_ins: impl Fn() -> usize) {
        let caller = |tool| call(tool)["structuredContent"]["caller"].clone();
        let first = caller("a__echo");
        assert_eq!(
            (&first["email"], &first["scopes"], sign_ins()),
            (&json!("ann@example.com"), &json!(["files.read"]), 1)
        );
        let issued = || self.gateway.metric("trunkline_token_requests_total", &[("result", "ok")]);
        let before = issued();
        eventually("a refresh", || caller("a__echo")["sub"] == "ann" && issued() > before);
        assert_eq!(sign_ins(), 1);
        assert_has(caller("a__write")["scopes"].to_string(), "files.write");
        assert_eq!(sign_ins(), 2);
        assert_lacks(self.gateway.stderr(), "\"WARN\"");
    }

    /// Runs `exercise` with one of the SDK programs. `browse` takes the address to open, and gives the one that it ends at.
    pub fn exercise_sdk(&self, sdk: &str, redirect: &str, document: &str, browse: impl Fn(&str) -> String) {
        let program = match sdk {
            "py2" => vec![installed("py2/bin/python"), script("login_client.py")],
            _ => vec!["node".into(), script("login-client.mjs"), sdk.into()],
        };
        let client = start(
            &[program, vec![format!("{}/mcp", self.front.url), redirect.into(), document.into()]].concat(),
        );
        let (lines, sign_ins) = (Cell::new(0), Cell::new(0));
        let call = |tool: &str| {
            client.write_line(tool);
            loop {
                let line = parse(&output_line(&client, lines.replace(lines.get() + 1)));
                let Some(address) = line["open"].as_str() else { return line["result"].clone() };
                assert!(document.is_empty() || params_of(address)["client_id"] == document, "{address}");
                sign_ins.set(sign_ins.get() + 1);
                client.write_line(&browse(address));
            }
        };
        self.exercise(call, || sign_ins.get());
    }
}

#[test]
fn the_first_typescript_sdk_signs_in_refreshes_and_steps_up() {
    let company = RealCompany::plain();
    company.exercise_sdk("ts1", REDIRECT, "", company.scripted_browser());
}

#[test]
fn the_second_typescript_sdk_signs_in_refreshes_and_steps_up() {
    let company = RealCompany::plain();
    company.exercise_sdk("ts2", REDIRECT, "", company.scripted_browser());
}

#[test]
fn the_python_sdk_signs_in_refreshes_and_steps_up() {
    let company = RealCompany::plain();
    company.exercise_sdk("py2", REDIRECT, "", company.scripted_browser());
}

#[test]
fn mcp_remote_signs_in_refreshes_and_steps_up() {
    let (company, home) = (RealCompany::plain(), Setup::empty());
    // Left to itself, it derives its callback's port from the URL, and another test may be using that.
    let callback = Port::reserve();
    let mut command = Command::new("node");
    command.arg(installed("node/node_modules/mcp-remote/dist/proxy.js")).args([
        &company.gateway.mcp,
        &callback.address.port().to_string(),
        "--host",
        "127.0.0.1",
    ]);
    command.env("MCP_REMOTE_CONFIG_DIR", home.path("")).env("BROWSER", "true").env("NO_PROXY", "*");
    let client = Client::on_stdio(Process::start(&mut command), LEGACY);
    let process = client.process.clone().unwrap();
    let (sign_ins, (done, finished)) = (std::sync::atomic::AtomicUsize::new(0), Gate::pair());
    let count = || sign_ins.load(std::sync::atomic::Ordering::SeqCst);
    std::thread::scope(|scope| {
        // It asks for the browser on its standard error, while a request waits.
        scope.spawn(|| {
            let browse = company.scripted_browser();
            while !finished.is_open() && process.is_running() {
                let log = process.stderr();
                let addresses = log
                    .lines()
                    .filter(|line| line.starts_with(&format!("{}/oauth/authorize?", company.front.url)));
                for address in addresses.skip(count()) {
                    sign_ins.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
                    get(browse(address)).fetch();
                }
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let client = client.connect();
            company.exercise(|tool| client.call(tool, "{}").ok().clone(), count);
        }));
        done.open();
        outcome.unwrap();
    });
}

#[test]
fn an_sdk_signs_in_by_its_metadata_document() {
    let certificates = Certificates::generate();
    let host = Backend::with_tls(Some(certificates.server(false)), |_, _| {});
    let id = format!("{}/client.json", host.url);
    let document =
        json!({"client_id": id, "client_name": "An SDK", "redirect_uris": ["http://127.0.0.1/callback"]});
    host.set(move |_, out| out.json(200, &document));
    for sdk in ["ts2", "py2"] {
        let login = json!({"registration": "document", "client_urls": id, "tls": {"ca_file": "ca.pem"}});
        let company = RealCompany::start(
            Setup::empty().file("ca.pem", &certificates.ca),
            json!({"auth": {"login": login}}),
        );
        company.exercise_sdk(sdk, REDIRECT, &id, company.scripted_browser());
    }
}

#[test]
fn an_sdk_signs_in_behind_nginx_under_a_path_prefix() {
    let manual = std::fs::read_to_string(repo().join("docs/sign-in.md")).unwrap();
    let locations = manual.split_once("```nginx\n").unwrap().1.split_once("```").unwrap().0;
    let links = regex::Regex::new(r#"(?:href|src)="(/[^"]*)""#).unwrap();
    for sdk in ["ts1", "ts2", "py2"] {
        let port = Port::reserve();
        let company = RealCompany::start(
            Setup::empty(),
            json!({"public_url": format!("http://{}/gateway", port.address)}),
        );
        let server = format!(
            "server {{ listen $address; {} }} }}",
            locations.replace("http://127.0.0.1:8080", &company.gateway.url)
        );
        let common = include_str!("../replicas/nginx.conf").split_once("upstream trunkline").unwrap().0;
        let _nginx = Nginx::with_config(&port, &format!("{common}{server}"), Setup::empty());
        company.exercise_sdk(sdk, REDIRECT, "", company.scripted_browser());

        let browser = UserAgent::new(&company.front, "ann");
        let console = browser.follow_until(
            browser.submit(&browser.open("/console/connections"), "Sign in", &[("user", "ann")]),
            |_| false,
        );
        for link in links.captures_iter(&console.text) {
            assert_eq!(
                browser.get(&format!("http://{}{}", port.address, &link[1])).status,
                200,
                "{}",
                &link[1]
            );
        }
        assert_has(browser.submit(&console, "Revoke", &[]).location(), "/gateway/console/connections?done");
    }
}

#[test]
fn two_replicas_never_use_a_real_providers_refresh_token_twice() {
    let provider = start(&["node".into(), script("company.mjs"), format!("{PUBLIC_URL}/oauth/callback")]);
    let company = Company::with_login(
        Database::Postgres,
        json!({"issuer": provider.wait_url(), "client_secret": "only for tests: +/%"}),
    );
    let devices = [0, 1, 2, 3].map(|_| company.sign_in("ann"));
    at_once(4, |index| (0..10).fold(devices[index].1.clone(), |tokens, _| devices[index].0.refresh(&tokens)));
    assert_lacks(company.log(), "\"WARN\"");
}
