//! Two users connect their own accounts at a real FastMCP server and a real Gitea. Ann does it in Chromium.

use std::cell::RefCell;
use std::collections::HashMap;

use regex::Regex;

use crate::login::chromium::{click, look_at};
use crate::login::kit::*;
use crate::login::real_clients::RealCompany;
use crate::openapi::gitea::{PASSWORD, gitea};
use crate::operations::browser::Browser;
use crate::reliability::kit::rest_call;
use crate::rest::fixtures::DoorReply;
use crate::sdk::driver::{Driver, Kind, text_of};
use crate::sdk::peers::{Sdk, Transport, installed, start};

/// What a user does in a browser, real or scripted.
trait Window {
    fn visit(&self, address: &str);
    /// Fills in these fields, and presses the button.
    fn press(&self, button: &str, fields: &[(&str, &str)]);
    fn expect_text(&self, part: &str);
    /// Checks the layout and leaves screenshots, if the browser draws anything.
    fn inspect(&self, _name: &str) {}
}

impl Window for Browser {
    fn visit(&self, address: &str) {
        assert_eq!(self.step(json!({"op": "open", "url": address})), 200);
    }

    fn press(&self, button: &str, fields: &[(&str, &str)]) {
        for (name, text) in fields {
            self.step(json!({"op": "fill", "selector": format!("input[name={name}]"), "text": text}));
        }
        // Gitea's menu has a link with the same text as its button.
        self.step(json!({"op": "click", "selector": format!("button:text-is({button:?})")}));
    }

    fn expect_text(&self, part: &str) {
        self.wait_text("body", part);
    }

    fn inspect(&self, name: &str) {
        look_at(self, name);
    }
}

struct ScriptedWindow {
    agent: UserAgent,
    page: RefCell<Page>,
}

impl ScriptedWindow {
    fn open(front: &Front, user: &str, address: &str) -> Self {
        let agent = UserAgent::new(front, user);
        Self { page: RefCell::new(agent.open(address)), agent }
    }
}

impl Window for ScriptedWindow {
    fn visit(&self, address: &str) {
        self.page.replace(self.agent.open(address));
    }

    fn press(&self, button: &str, fields: &[(&str, &str)]) {
        // Gitea pads the text of its buttons.
        let mut page = self.page.borrow().clone();
        page.response.text = Regex::new(r"\s*([<>])\s*").unwrap().replace_all(&page.text, "$1").into();
        self.page.replace(self.agent.follow_until(self.agent.submit(&page, button, fields), |_| false));
    }

    fn expect_text(&self, part: &str) {
        assert_has(&self.page.borrow().text, part);
    }
}

struct User<'a> {
    /// Their name at the upstream, which is not the one that the gateway knows.
    account: &'static str,
    /// What their clients send to the gateway.
    token: String,
    window: &'a dyn Window,
}

const ACCOUNTS: [&str; 2] = ["ann-at-home", "bob-at-home"];

/// A kind of client from which a user first needs the connection.
#[derive(Clone, Copy, Debug)]
enum Way {
    /// An SDK with URL elicitation.
    Asked(Sdk),
    /// A client of this revision with no elicitation.
    Told(&'static str),
    Rest,
}

const WAYS: [Way; 5] = [
    Way::Asked(Sdk::TypeScript2),
    Way::Asked(Sdk::TypeScript1),
    Way::Told(MODERN),
    Way::Told(LEGACY),
    Way::Rest,
];

/// A company's gateway with one upstream at which each user has an account.
struct Deployment {
    company: RealCompany,
    upstream: &'static str,
    /// Answers with the account's name, as `login`.
    tool: String,
}

impl Deployment {
    /// `settings` is given the gateway's callback for the upstream, since Gitea must be told it first.
    fn start(upstream: &'static str, tool: &str, settings: impl FnOnce(&str) -> Value) -> Self {
        let changes = json!({"auth": {"login": {"token_ttl": "1h"}}, "policy": [{"allow": "*"}]});
        let company = RealCompany::start(Setup::empty(), changes);
        let mut config = parse(&company.gateway.setup.read(CONFIG_FILE));
        let callback = format!("{}/oauth/upstreams/{upstream}/callback", company.front.url);
        config["upstreams"] = json!({upstream: settings(&callback)});
        reload(&company.gateway, config.to_string());
        Self { company, upstream, tool: format!("{upstream}__{tool}") }
    }

    fn page(&self) -> String {
        format!("{}/console/connections/{}", self.company.front.url, self.upstream)
    }

    /// Signs a user in to the gateway: in `window`, which is at the provider's form, and for their clients.
    fn sign_in<'a>(&self, name: &str, account: &'static str, window: &'a dyn Window) -> User<'a> {
        window.press("Sign in", &[("user", name)]);
        window.expect_text("Sign out");
        let front = &self.company.front;
        let tokens = App::register(front, json!({})).sign_in(&UserAgent::new(front, name), &[]);
        User { account, token: tokens.access, window }
    }

    fn client(&self, user: &User, revision: &'static str) -> Client {
        self.company.gateway.prepare(revision).token(&user.token).connect()
    }

    fn call_over_rest(&self, user: &User) -> Response {
        rest_call(&self.company.gateway, &self.tool, "{}").bearer_auth(&user.token).fetch()
    }

    /// Calls the tool as a user who has no connection, has them `connect` at the link they get, and gives the tool's text.
    fn first_call(&self, user: &User, way: Way, connect: impl Fn(&str)) -> String {
        match way {
            Way::Asked(sdk) => {
                let address =
                    json!({"url": self.company.gateway.mcp, "token": user.token, "opens_links": true});
                let mut driver = Driver::connect(Kind::Program(sdk), Transport::Http, address);
                driver.step(json!({"op": "start", "name": self.tool, "arguments": {}}));
                connect(&text(&driver.wait_events("link", 1)[0]));
                text_of(&driver.step(json!({"op": "finish"})))
            }
            Way::Told(revision) => {
                let client = self.client(user, revision);
                let refusal = client.call(&self.tool, "{}");
                let link = text(&refusal.result()["_meta"]["trunkline/error"]["url"]);
                assert_has(refusal.fails("connection_required"), &link);
                connect(&link);
                client.call(&self.tool, "{}").text().into()
            }
            Way::Rest => {
                let refusal = self.call_over_rest(user);
                let link = text(&refusal.json()["url"]);
                assert_has(refusal.fails(409, "connection_required"), &link);
                connect(&link);
                text_of(&self.call_over_rest(user).ok())
            }
        }
    }

    /// In each of the `WAYS`, both users connect, are seen as themselves, and disconnect. `listed_before` is the tool that
    /// they see until they connect. `connect` starts at the connection's page, and is told if it is the user's first time.
    fn exercise(&self, listed_before: &str, connect: impl Fn(&User, bool)) {
        let (front, console) = (&self.company.front, format!("{}/console", self.company.front.url));
        let (chromium, scripted) = (Browser::open(&console), ScriptedWindow::open(front, "bob", &console));
        let users =
            [self.sign_in("ann", ACCOUNTS[0], &chromium), self.sign_in("bob", ACCOUNTS[1], &scripted)];
        let lists = |user, tool: &str| self.client(user, MODERN).tool_names().contains(&tool.into());
        eventually("the upstream to be listed", || lists(&users[0], listed_before));

        for (round, way) in WAYS.into_iter().enumerate() {
            let inspect = |user: &User, state| {
                if round == 0 {
                    user.window.inspect(&format!("account-{}-{state}", self.upstream));
                }
            };
            // Bob is asked although Ann has connected by then.
            for user in &users {
                assert!(lists(user, listed_before), "{way:?}");
                let answer = self.first_call(user, way, |link| {
                    assert_eq!(link, self.page());
                    user.window.visit(link);
                    user.window.expect_text("Not connected");
                    inspect(user, "before");
                    connect(user, round == 0);
                    user.window.expect_text("You are connected");
                    inspect(user, "connected");
                });
                assert_eq!(parse(&answer)["login"], user.account, "{way:?}");
            }
            // One connection serves all of a user's clients.
            for user in &users {
                assert!(lists(user, &self.tool), "{way:?}");
                for revision in ERAS {
                    let reply = self.client(user, revision).call(&self.tool, "{}");
                    assert_eq!(parse(reply.text())["login"], user.account, "{way:?}");
                }
            }
            if round == 0 {
                click(&chromium, "All connections");
                chromium.wait_text("td", self.upstream);
                inspect(&users[0], "list");
            }
            // Bob's connection outlasts Ann's.
            for user in &users {
                assert_eq!(parse(&text_of(&self.call_over_rest(user).ok()))["login"], user.account);
                user.window.visit(&self.page());
                user.window.press("Disconnect", &[]);
                user.window.expect_text("You are disconnected");
                inspect(user, "disconnected");
                self.call_over_rest(user).fails(409, "connection_required");
            }
        }
        chromium.assert_clean("http://127.0.0.1:");
        assert_lacks(self.company.gateway.stderr(), "\"WARN\"");
    }
}

/// A FastMCP server with a provider of its own, and a gateway that is told only its URL.
fn fastmcp(token_seconds: u32) -> (Deployment, [Process; 2]) {
    let peer = |path| repo().join("tests/peers").join(path).to_str().unwrap().to_owned();
    let server = start(&[
        installed("fastmcp/bin/python"),
        peer("servers/fastmcp_oauth.py"),
        token_seconds.to_string(),
    ]);
    let url = server.wait_url();
    let provider = start(&["node".into(), peer("oidc/company.mjs"), format!("{url}/auth/callback")]);
    server.write_line(&provider.wait_url());
    assert_eq!(get(format!("{url}/mcp")).fetch().status, 401);
    let settings = json!({"url": format!("{url}/mcp"), "credentials": {"authorization_code": {}}});
    (Deployment::start("notes", "whoami", |_| settings), [server, provider])
}

fn connect_at_fastmcp(user: &User) {
    user.window.press("Connect", &[]);
    user.window.press("Allow Access", &[]);
    user.window.press("Sign in", &[("user", user.account)]);
}

#[test]
fn two_users_are_themselves_at_fastmcp_where_the_gateway_registers_itself() {
    let (deployment, _peers) = fastmcp(3600);
    deployment.exercise("notes__connect", |user, _| connect_at_fastmcp(user));
}

#[test]
fn a_connection_outlasts_fastmcps_tokens() {
    let (deployment, _peers) = fastmcp(5);
    let window = ScriptedWindow::open(&deployment.company.front, "bob", &deployment.page());
    let user = deployment.sign_in("bob", ACCOUNTS[1], &window);
    connect_at_fastmcp(&user);
    let (gateway, client) = (&deployment.company.gateway, deployment.client(&user, MODERN));
    // FastMCP rotates refresh tokens, so the second refresh needs what the first one gave.
    eventually("two refreshes", || {
        assert_eq!(client.call(&deployment.tool, "{}").structured()["login"], user.account);
        gateway.metric("trunkline_credential_fetches_total", &[("upstream", "notes"), ("result", "ok")])
            >= 2.0
    });
    assert_lacks(gateway.stderr(), "\"WARN\"");
}

/// A Gitea that has the `ACCOUNTS`.
struct Gitea {
    url: String,
    _parts: (Process, Setup, Port),
}

impl Gitea {
    fn start() -> Self {
        let (folder, port) = (Setup::empty(), Port::reserve());
        let url = format!("http://{}", port.address);
        Self { _parts: (gitea(&folder, &url, &ACCOUNTS), folder, port), url }
    }

    fn create(&self, account: &str, path: &str, body: Value) -> Value {
        let response =
            post(format!("{}/api/v1{path}", self.url), body).basic_auth(account, Some(PASSWORD)).fetch();
        assert_eq!(response.status, 201, "{}", response.text);
        response.json()
    }

    fn as_upstream(&self, changes: Value) -> Value {
        let mut settings = json!({
            "type": "rest",
            "url": format!("{}/api/v1", self.url),
            "openapi": format!("{}/swagger.v1.json", self.url),
            "expose": "userGetCurrent",
        });
        merge(&mut settings, &changes);
        settings
    }
}

#[test]
fn two_users_are_themselves_at_gitea_through_its_oauth_application() {
    let gitea = Gitea::start();
    let deployment = Deployment::start("gitea", "userGetCurrent", |callback| {
        let application =
            json!({"name": "Gateway", "confidential_client": true, "redirect_uris": [callback]});
        let client = gitea.create(ACCOUNTS[0], "/user/applications/oauth2", application);
        gitea.as_upstream(json!({"credentials": {"authorization_code": {
            "issuer": gitea.url,
            "client_id": client["client_id"],
            "client_secret": client["client_secret"],
            "scope": "read:user",
        }}}))
    });
    deployment.exercise(&deployment.tool, |user, is_first| {
        user.window.press("Connect", &[]);
        if is_first {
            user.window.press("Sign In", &[("user_name", user.account), ("password", PASSWORD)]);
            user.window.press("Authorize Application", &[]);
        }
    });
}

#[test]
fn two_users_are_themselves_at_gitea_with_their_own_access_tokens() {
    let gitea = Gitea::start();
    let tokens = ACCOUNTS.map(|account| {
        let token = json!({"name": "Gateway", "scopes": ["read:user"]});
        (account, text(&gitea.create(account, &format!("/users/{account}/tokens"), token)["sha1"]))
    });
    let tokens = HashMap::from(tokens);
    let secret = json!({"description": "Your Gitea access token", "url": format!("{}/user/settings/applications", gitea.url)});
    let settings = gitea.as_upstream(
        json!({"user_secrets": {"token": secret}, "headers": {"Authorization": "token {{ secrets.token }}"}}),
    );
    let deployment = Deployment::start("forge", "userGetCurrent", |_| settings);
    deployment
        .exercise(&deployment.tool, |user, _| user.window.press("Save", &[("token", &tokens[user.account])]));
}
