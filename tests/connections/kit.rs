//! A company whose gateway has the service as its upstream `s`, and the people who use it.

pub use super::service::*;
pub use crate::login::kit::*;
pub(super) use crate::login::on_both_stores;

pub const PAGE: &str = "/console/connections/s";

/// The gateway, not yet started, with `changes` to its config.
pub fn plan(database: Database, service: &Service, changes: Value) -> Company {
    let mut config =
        json!({"upstreams": {"s": {"url": service.mcp.url, "credentials": {"authorization_code": {}}}}});
    merge(&mut config, &changes);
    Company::plan(database, Shape::Standard, config)
}

pub fn start(database: Database, changes: Value) -> (Company, Service) {
    let service = Service::new(MODERN);
    (plan(database, &service, changes).started(), service)
}

/// Changes to the upstream `s`.
pub fn settings(changes: Value) -> Value {
    json!({"upstreams": {"s": changes}})
}

/// Someone who has signed in to the gateway, with a client and a browser.
pub struct Person {
    pub name: String,
    pub token: String,
    pub browser: UserAgent,
}

impl Person {
    pub fn new(company: &Company, name: &str) -> Self {
        company.provider.set_user(name, json!({}));
        let browser = company.browser(name);
        Self { name: name.into(), token: company.app().sign_in(&browser, &[]).access, browser }
    }

    pub fn connected(company: &Company, name: &str) -> Self {
        let person = Self::new(company, name);
        person.connect();
        person
    }

    /// Presses a button on the upstream's page, and gives the page that it all ends on.
    #[track_caller]
    pub fn press(&self, button: &str, fields: &[(&str, &str)]) -> Page {
        let answer = self.browser.submit(&self.browser.open(PAGE), button, fields);
        self.browser.follow_until(answer, |_| false)
    }

    #[track_caller]
    pub fn connect(&self) {
        assert_has(&self.press("Connect", &[]).text, "You are connected");
    }

    /// The address at the service to which **Connect** leads.
    #[track_caller]
    pub fn begin_connecting(&self) -> String {
        self.browser.submit(&self.browser.open(PAGE), "Connect", &[]).location()
    }

    /// Connects, but signs in at the service under another name.
    #[track_caller]
    pub fn connect_as(&self, account: &str) {
        let answer = get(self.begin_connecting()).header("x-user", account).fetch();
        assert_has(&self.browser.open(answer.header("location")).text, "You are connected");
    }

    pub fn client(&self, gateway: &Gateway, revision: &'static str) -> Client {
        gateway.prepare(revision).token(&self.token).connect()
    }

    #[track_caller]
    pub fn call(&self, gateway: &Gateway, tool: &str) -> Message {
        self.client(gateway, MODERN).call(tool, "{}")
    }

    /// A call through the REST door, to be sent.
    pub fn rest_call(&self, gateway: &Gateway, tool: &str) -> reqwest::RequestBuilder {
        post(format!("{}/v1/tools/{tool}", gateway.url), "{}").bearer_auth(&self.token)
    }

    /// Checks that the service sees them as themselves, through every replica.
    #[track_caller]
    pub fn assert_served(&self, company: &Company) {
        for gateway in &company.gateways {
            assert_eq!(self.call(gateway, "s__whoami").text(), self.name);
        }
    }

    /// Waits until every replica asks them to connect.
    #[track_caller]
    pub fn wait_unconnected(&self, company: &Company) {
        for gateway in &company.gateways {
            eventually("`connection_required`", || {
                error_of(&self.call(gateway, "s__whoami")) == "connection_required"
            });
        }
    }
}

/// The code of the gateway's failure. Empty for any other reply.
pub fn error_of(reply: &Message) -> &str {
    reply["result"]["_meta"]["trunkline/error"]["code"].as_str().unwrap_or_default()
}

/// The replica that is not the first, where there are two.
pub fn last(company: &Company) -> &Gateway {
    company.gateways.last().unwrap()
}
