//! A real PostgreSQL on loopback, with the user and the database `trunkline`.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;

use super::*;

pub const PASSWORD: &str = "a-password-for-the-store";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    pub address: String,
    process: Option<Process>,
    folder: Setup,
    _reservation: Backend,
}

impl Postgres {
    pub fn new() -> Self {
        let folder = Setup::empty().file("password", PASSWORD);
        if folder.path("").metadata().unwrap().uid() == 0 {
            for name in ["", "password"] {
                std::os::unix::fs::chown(folder.path(name), Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        let (reservation, address) = vacant_address();
        let mut postgres = Self { address, process: None, folder, _reservation: reservation };
        let flags =
            ["-D", "data", "-U", "trunkline", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"];
        finish(postgres.command("initdb").args(flags)).ok();
        postgres.start();
        let flags = ["-h", "127.0.0.1", "-p", postgres.port(), "-U", "trunkline", "trunkline"];
        finish(postgres.command("createdb").args(flags).env("PGPASSWORD", PASSWORD)).ok();
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://trunkline:{PASSWORD}@{}/trunkline", self.address)
    }

    pub fn port(&self) -> &str {
        self.address.rsplit(':').next().unwrap()
    }

    /// One of PostgreSQL's programs, from where Debian keeps them, or else from the `PATH`.
    pub fn command(&self, name: &str) -> Command {
        let installed = glob::glob(&format!("/usr/lib/postgresql/*/bin/{name}")).unwrap().flatten().last();
        let mut command = Command::new(installed.unwrap_or_else(|| name.into()));
        let owner = self.folder.path("").metadata().unwrap();
        command.current_dir(self.folder.path("")).uid(owner.uid()).gid(owner.gid());
        command
    }

    pub fn start(&mut self) {
        let flags = ["-D", "data", "-h", "127.0.0.1", "-p", self.port(), "-k", "", "-F"];
        let process = Process::start(self.command("postgres").args(flags));
        process.wait_line(&["ready to accept connections"]);
        self.process = Some(process);
    }

    pub fn stop(&mut self) {
        if let Some(process) = self.process.take() {
            // SIGTERM would wait for clients to leave.
            process.signal(Signal::SIGINT);
            process.wait();
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
