//! A company's deployment: a provider, an upstream, and a gateway on SQLite or two replicas on PostgreSQL.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::*;

/// The gateway's `public_url`. No request goes there: `Front` sends each to a replica.
pub const PUBLIC_URL: &str = "https://gateway.test";
pub const CLUSTER_SECRET: &str = "the-first-cluster-secret-of-32-bytes-or-more";

#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

/// Stands for a load balancer: sends requests for `url` to the replicas in turn.
#[derive(Clone)]
pub struct Front {
    pub url: String,
    replicas: Arc<Mutex<Vec<String>>>,
    turn: Arc<AtomicUsize>,
}

impl Front {
    pub fn new(url: &str, replicas: Vec<String>) -> Self {
        Self { url: url.into(), replicas: Arc::new(Mutex::new(replicas)), turn: Arc::default() }
    }

    /// For a gateway that is reached at its own URL.
    pub fn direct(url: &str) -> Self {
        Self::new(url, vec![url.into()])
    }

    /// The real address of one of the gateway's URLs. Any other stays as it is.
    pub fn resolve(&self, address: &str) -> String {
        let replicas = self.replicas.lock();
        match address.strip_prefix(&self.url) {
            Some(path) => format!("{}{path}", replicas[self.turn.fetch_add(1, Relaxed) % replicas.len()]),
            None => address.into(),
        }
    }

    pub fn at(&self, path: &str) -> String {
        self.resolve(&format!("{}{path}", self.url))
    }
}

pub struct Company {
    pub gateways: Vec<Gateway>,
    pub front: Front,
    pub provider: Provider,
    pub server: Mcp,
    pub setup: Setup,
    pub config: Value,
    pub postgres: Option<Postgres>,
}

/// Lays `changes` over `value`, map by map. A null removes a key.
pub fn merge(value: &mut Value, changes: &Value) {
    match (value.as_object_mut(), changes.as_object()) {
        (Some(map), Some(changes)) => {
            for (key, change) in changes {
                merge(map.entry(key).or_insert(Value::Null), change);
            }
            map.retain(|_, value| !value.is_null());
        }
        _ => *value = changes.clone(),
    }
}

pub fn login_settings(provider: &Provider) -> Value {
    json!({"issuer": provider.issuer, "client_id": "gateway", "client_secret": PROVIDER_SECRET})
}

impl Company {
    /// With these settings under `auth.login`.
    pub fn with_login(database: Database, login: Value) -> Self {
        Self::start(database, json!({"auth": {"login": login}}))
    }

    pub fn start(database: Database, changes: Value) -> Self {
        Self::plan(database, Shape::Standard, changes).started()
    }

    /// The config, with `changes`, has the scopes `read` and `write`, and an upstream `a` whose `echo` shows the caller.
    pub fn plan(database: Database, shape: Shape, changes: Value) -> Self {
        let (provider, server) = (Provider::new(shape), Mcp::new(MODERN));
        let postgres = (database == Database::Postgres).then(Postgres::create);
        let mut config = json!({
            "public_url": PUBLIC_URL,
            "state_dir": "state",
            "store": postgres.as_ref().map(Postgres::url),
            "cluster": {"secret": CLUSTER_SECRET},
            "auth": {"login": login_settings(&provider), "scopes_supported": ["read", "write"]},
            "upstreams": {"a": {"url": server.url, "tools": {"echo": {"inject": {"caller": "{{ caller }}"}}}}},
        });
        merge(&mut config, &changes);
        let front = Front::new(config["public_url"].as_str().unwrap_or_default(), Vec::new());
        let setup = Setup::new(config.to_string()).flags(&["--workers", "2"]);
        Self { gateways: Vec::new(), front, provider, server, setup, config, postgres }
    }

    /// The replicas start at once, so they race to make the tables.
    pub fn started(mut self) -> Self {
        self.restart();
        self
    }

    pub fn restart(&mut self) {
        self.gateways.clear();
        self.gateways = at_once(if self.postgres.is_some() { 2 } else { 1 }, |_| self.setup.serve());
        if self.config["public_url"].is_null() {
            self.front.url.clone_from(&self.gateways[0].url);
        }
        *self.front.replicas.lock() = self.gateways.iter().map(|gateway| gateway.url.clone()).collect();
    }

    pub fn kill(&self) {
        for gateway in &self.gateways {
            gateway.signal(Signal::SIGKILL);
            gateway.wait();
        }
    }

    /// Changes the config, and gives whether every replica took it.
    pub fn try_reconfigure(&mut self, changes: Value) -> bool {
        let counts = |gateway: &Gateway| {
            ["ok", "error"]
                .map(|result| gateway.metric("trunkline_config_reloads_total", &[("result", result)]))
        };
        let before: Vec<_> = self.gateways.iter().map(counts).collect();
        merge(&mut self.config, &changes);
        self.setup.write(CONFIG_FILE, self.config.to_string());
        let is_taken = |(gateway, before): (&Gateway, [f64; 2])| {
            wait_for("a reload", || Some(counts(gateway)).filter(|now| *now != before))[0] > before[0]
        };
        self.gateways.iter().zip(before).map(is_taken).filter(|is_taken| *is_taken).count()
            == self.gateways.len()
    }

    #[track_caller]
    pub fn reconfigure(&mut self, changes: Value) {
        assert!(self.try_reconfigure(changes), "the config was refused");
    }

    pub fn browser(&self, user: &str) -> UserAgent {
        UserAgent::new(&self.front, user)
    }

    /// A public client that has registered itself.
    pub fn app(&self) -> App {
        App::register(&self.front, json!({}))
    }

    /// Signs a user in at a new client.
    #[track_caller]
    pub fn sign_in(&self, user: &str) -> (App, Tokens) {
        let app = self.app();
        let tokens = app.sign_in(&self.browser(user), &[]);
        (app, tokens)
    }

    /// The caller that a token makes, which every replica must agree on.
    #[track_caller]
    pub fn caller(&self, token: &str) -> Value {
        let callers: Vec<_> = self.gateways.iter().map(|gateway| seen_caller(gateway, token)).collect();
        assert!(callers.iter().all(|caller| *caller == callers[0]), "{callers:?}");
        callers[0].clone()
    }

    /// Checks the status that a token gets at every replica.
    #[track_caller]
    pub fn assert_status(&self, token: &str, status: u16) {
        for gateway in &self.gateways {
            assert_eq!(status_for(gateway, token), status);
        }
    }

    #[track_caller]
    pub fn wait_status(&self, token: &str, status: u16) {
        for gateway in &self.gateways {
            eventually(&format!("the status {status}"), || status_for(gateway, token) == status);
        }
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.setup.run(args)
    }

    /// Makes a service key.
    pub fn new_key(&self, flags: &[&str]) -> Value {
        parse(self.run(&[&["key", "new", "--json"], flags].concat()).ok())
    }

    pub fn log(&self) -> String {
        self.gateways.iter().map(|gateway| gateway.stderr()).collect()
    }

    #[track_caller]
    pub fn wait_logged(&self, part: &str) {
        eventually(&format!("{part:?} in the log"), || self.log().contains(part));
    }

    /// Runs one statement on the store, and gives its rows as text.
    pub fn sql(&self, text: &str) -> Vec<Vec<String>> {
        if let Some(postgres) = &self.postgres {
            return postgres.sql(text);
        }
        let connection = rusqlite::Connection::open(self.setup.path("state/store.db")).unwrap();
        connection.busy_timeout(PATIENCE).unwrap();
        let mut statement = connection.prepare(text).unwrap();
        let width = statement.column_count();
        let cell = |row: &rusqlite::Row, column: usize| {
            row.get::<_, i64>(column)
                .map(|it| it.to_string())
                .or_else(|_| row.get(column))
                .unwrap_or_default()
        };
        statement
            .query_map([], |row| Ok((0..width).map(|column| cell(row, column)).collect()))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    }

    pub fn row_count(&self, table: &str) -> usize {
        self.sql(&format!("SELECT count(*) FROM {table}"))[0][0].parse().unwrap()
    }

    /// PostgreSQL is cut off. A file can't be, so SQLite's tables are hidden, which fails every statement just the same.
    pub fn set_store_down(&self, is_down: bool) {
        match &self.postgres {
            Some(postgres) => postgres.relay.set_down(is_down),
            None => {
                for table in TABLES {
                    let (from, to) = if is_down { ("", "hidden_") } else { ("hidden_", "") };
                    self.sql(&format!("ALTER TABLE {from}{table} RENAME TO {to}{table}"));
                }
            }
        }
        for gateway in &self.gateways {
            eventually("the store's state to be seen", || {
                gateway.metric("trunkline_store_up", &[]) == f64::from(!is_down)
            });
        }
    }
}

pub const TABLES: [&str; 18] = [
    "trunkline",
    "secrets",
    "connections",
    "upstream_clients",
    "connect_flows",
    "users",
    "grants",
    "api_keys",
    "sessions",
    "finished_flows",
    "changes",
    "calls",
    "call_names",
    "call_usage",
    "call_writers",
    "approvals",
    "approval_arguments",
    "approvers",
];
