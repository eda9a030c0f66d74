//! One real PostgreSQL server on loopback for the whole run, with a database for each test.

use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::*;
use crate::sdk::peers::installed;

/// It has the characters that would end a URL's password, as a generated one may.
pub const DB_PASSWORD: &str = "the/database@pass#word";
const NOBODY: u32 = 65534;

/// The server stops, and its files go, when the test program's end closes this script's input.
const SCRIPT: &str = r#"
"$1/initdb" --pgdata data --username trunkline --auth scram-sha-256 --pwfile password --no-sync --locale C --encoding UTF8 || exit
"$1/postgres" -D data -p "$2" -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off \
  -c max_connections=400 -c ssl=on -c ssl_cert_file="$PWD/cert.pem" -c ssl_key_file="$PWD/key.pem" &
read -r _
kill -QUIT $!
wait
rm -rf "$PWD"
"#;

/// The folder of PostgreSQL's programs.
pub fn postgres_programs() -> std::path::PathBuf {
    std::fs::canonicalize(installed("bin/initdb")).unwrap().parent().unwrap().into()
}

struct Server {
    port: Port,
    ca: String,
    _process: Process,
}

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    let (folder, port, certificates) =
        (tempfile::TempDir::new().unwrap().keep(), Port::reserve(), Certificates::generate());

    let mut command = Command::new("sh");
    command.args(["-c", SCRIPT, "sh"]).arg(postgres_programs()).arg(port.address.port().to_string());
    let mut paths = vec![folder.clone()];
    for (name, content) in
        [("password", DB_PASSWORD), ("cert.pem", &certificates.cert), ("key.pem", &certificates.key)]
    {
        paths.push(folder.join(name));
        std::fs::write(folder.join(name), content).unwrap();
        std::fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o600)).unwrap();
    }
    // PostgreSQL refuses to run as root.
    if paths.iter().all(|path| chown(path, Some(NOBODY), Some(NOBODY)).is_ok()) {
        command.uid(NOBODY).gid(NOBODY);
    }
    let process = Process::start(command.current_dir(folder));
    process.wait_line(&["ready to accept connections"]);
    Server { port, ca: certificates.ca, _process: process }
});

/// An empty database. Gateways reach it through `relay`.
pub struct Postgres {
    name: String,
    pub relay: Relay,
}

impl Postgres {
    pub fn create() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self::named(&format!("test_{}", COUNT.fetch_add(1, Relaxed)))
    }

    pub fn named(name: &str) -> Self {
        run("postgres", &format!("CREATE DATABASE {name}"));
        Self { name: name.into(), relay: Relay::to(SERVER.port.address) }
    }

    pub fn url(&self) -> String {
        format!("postgres://trunkline:{DB_PASSWORD}@{}/{}", self.relay.address, self.name)
    }

    /// The authority of the server's certificate.
    pub fn ca(&self) -> &str {
        &SERVER.ca
    }

    /// Runs SQL, and gives the rows as text.
    pub fn sql(&self, text: &str) -> Vec<Vec<String>> {
        run(&self.name, &text.replace("$database", &self.name))
    }
}

fn run(database: &str, text: &str) -> Vec<Vec<String>> {
    let mut config = tokio_postgres::Config::new();
    config
        .host("127.0.0.1")
        .port(SERVER.port.address.port())
        .user("trunkline")
        .password(DB_PASSWORD)
        .dbname(database);
    let messages = block_on(async {
        let (client, connection) = config.connect(NoTls).await.unwrap();
        tokio::spawn(connection);
        client.simple_query(text).await.unwrap()
    });
    let row = |message| match message {
        SimpleQueryMessage::Row(row) => {
            Some((0..row.len()).map(|column| row.get(column).unwrap_or_default().into()).collect())
        }
        _ => None,
    };
    messages.into_iter().filter_map(row).collect()
}
