//! Runs the binary, as a server or as a command, in a folder of its own.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use super::*;

pub const CONFIG_FILE: &str = "trunkline.yaml";
pub const FREE_PORTS: [&str; 4] = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"];

/// A folder with a config, and how to run the binary there. Clones share the folder, state included.
#[derive(Clone)]
pub struct Setup {
    folder: Arc<TempDir>,
    env: Vec<(String, String)>,
    flags: Vec<String>,
}

impl Setup {
    pub fn new(config: impl AsRef<[u8]>) -> Self {
        Self::empty().file(CONFIG_FILE, config)
    }

    pub fn empty() -> Self {
        Self { folder: Arc::new(TempDir::new().unwrap()), env: Vec::new(), flags: Vec::new() }
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// More flags for `serve`.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Replaces a file in one step.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let (draft, path) = (self.path(".draft"), self.path(name));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&draft, content).unwrap();
        std::fs::rename(draft, path).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The binary, to be run in the folder, where it finds the config under its default name.
    pub fn command(&self, args: &[&str]) -> Command {
        self.command_of(&binary(), args)
    }

    /// Like `command`, for another build of the gateway.
    pub fn command_of(&self, program: &std::path::Path, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        for name in
            ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "TRUNKLINE_CONFIG", "TRUNKLINE_LOG"]
        {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        command.args(args).current_dir(self.folder.path()).env("XDG_STATE_HOME", self.path("xdg-state"));
        command.envs(self.env.iter().cloned());
        command
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        Process::run(&mut self.command(args))
    }

    /// Serves, and waits until the gateway is ready.
    #[track_caller]
    pub fn serve(&self) -> Gateway {
        self.spawn().ready()
    }

    /// Serves, and waits only until the gateway listens.
    #[track_caller]
    pub fn spawn(&self) -> Gateway {
        self.launch(self.command(&["serve", "-c", CONFIG_FILE]).args(FREE_PORTS).args(&self.flags))
    }

    /// Starts any command that opens both listeners.
    #[track_caller]
    pub fn launch(&self, command: &mut Command) -> Gateway {
        let process = Process::start(command);
        let address = |listener: &str| {
            let line = process.wait_line(&["\"listening\"", &format!("\"listener\":\"{listener}\"")]);
            parse(&line)["url"].as_str().unwrap().to_owned()
        };
        let (url, admin) = (address("mcp"), address("admin"));
        Gateway { mcp: format!("{url}/mcp"), url, admin, process, setup: self.clone() }
    }

    /// A client of `serve --stdio` that has not yet connected.
    pub fn stdio(&self, revision: &'static str) -> Client {
        Client::on_stdio(Process::start(self.command(&["serve", "--stdio"]).args(&self.flags)), revision)
    }
}

/// A running gateway. It is also its `Process`, for signals and output.
pub struct Gateway {
    /// With no path.
    pub url: String,
    /// `url` and `/mcp`.
    pub mcp: String,
    pub admin: String,
    process: Process,
    pub setup: Setup,
}

impl Deref for Gateway {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Gateway {
    #[track_caller]
    pub fn serve(config: impl AsRef<[u8]>) -> Self {
        Setup::new(config).serve()
    }

    #[track_caller]
    pub fn ready(self) -> Self {
        eventually("the gateway to be ready", || self.admin_get("/readyz").status == 200);
        self
    }

    /// Stops the gateway, and starts another with the same files and state.
    pub fn restart(self) -> Self {
        let setup = self.setup.clone();
        drop(self);
        setup.serve()
    }

    pub fn rewrite(&self, config: impl AsRef<[u8]>) {
        self.setup.write(CONFIG_FILE, config);
    }

    /// A client that has not yet connected, for setting a token or capabilities first.
    pub fn prepare(&self, revision: &'static str) -> Client {
        Client::new(
            if revision == SSE_2024 { format!("{}/sse", self.url) } else { self.mcp.clone() },
            revision,
        )
    }

    #[track_caller]
    pub fn client(&self, revision: &'static str) -> Client {
        self.prepare(revision).connect()
    }

    /// A client signed in as `sub`, for a config with `AUTH`.
    #[track_caller]
    pub fn client_as(&self, revision: &'static str, sub: &str) -> Client {
        self.prepare(revision).token(&token(sub)).connect()
    }

    #[track_caller]
    pub fn admin_get(&self, path: &str) -> Response {
        get(format!("{}{path}", self.admin)).fetch()
    }

    /// The sum of a metric's series that have all of `labels`; 0 if there are none.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let page = self.admin_get("/metrics").text;
        page.lines()
            .filter(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with(['{', ' '])))
            .filter(|line| {
                labels.iter().all(|(label, value)| {
                    ['{', ','].iter().any(|lead| line.contains(&format!("{lead}{label}=\"{value}\"")))
                })
            })
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    /// Waits until exactly `count` of an upstream's targets are in service.
    #[track_caller]
    pub fn wait_up(&self, upstream: &str, count: u32) {
        eventually(&format!("{count} healthy targets of {upstream}"), || {
            self.metric("trunkline_upstream_up", &[("upstream", upstream)]) == f64::from(count)
        });
    }

    /// A link from `trunkline console`, once the command knows this gateway's address.
    #[track_caller]
    pub fn console_link(&self) -> String {
        wait_for("a link to the console", || {
            Some(self.setup.run(&["console"]).ok().trim().to_owned())
                .filter(|link| link.starts_with(&self.url))
        })
    }

    pub fn log(&self) -> Vec<Value> {
        self.stderr().lines().map(parse).collect()
    }

    /// Waits for a log line about an upstream that holds `part`.
    #[track_caller]
    pub fn wait_log(&self, upstream: &str, part: &str) -> Value {
        parse(&self.wait_line(&[&format!("\"upstream\":\"{upstream}\""), part]))
    }
}
