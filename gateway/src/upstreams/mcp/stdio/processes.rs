//! Starts children, each in a process group of its own, and ends them with all that they started.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::confined::ConfinedChild;
use super::process_tree::{GRACE_PERIOD, MARKER_VARIABLE, ProcessTree};
use super::watchdog;
use crate::call::Failure;
use crate::config::UpstreamConfig;
use crate::expr::Compile;
use crate::net::open_files;
use crate::sandbox::ChildCommand;
use crate::upstreams::Identity;
use crate::upstreams::mcp::shutdown;
pub use crate::upstreams::mcp::shutdown::{end_all, spawn_cleanup};
use crate::util::crypto::random_id;

/// The only variables that a child inherits from the gateway's environment, besides `LC_*`.
#[rustfmt::skip]
const INHERITED_ENV: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LANGUAGE",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
];

/// A running child, which leads its own process group.
pub struct ChildProcess {
    pub child: Child,
    group: Pid,
    /// The value of its `MARKER_VARIABLE`.
    marker: String,
    /// `None` unless it runs in a sandbox.
    pub confined: Option<ConfinedChild>,
}

impl ChildProcess {
    /// With no identity, the `env` variables that depend on the caller are left out.
    pub fn spawn(config: &UpstreamConfig, identity: Option<&Identity>) -> Result<ChildProcess, Failure> {
        if shutdown::is_stopping() {
            return Err(Failure::unreachable("the gateway is stopping"));
        }
        let ChildCommand { program, cwd } = ChildCommand::of(config);
        let (name, cwd) = (config.command.as_deref().unwrap_or_default(), &*cwd);
        open_files::admit_upstream().map_err(|error| spawn_failure(&error, name, cwd))?;
        let scope = identity.map(Identity::scope).unwrap_or_default();
        let confined =
            config.sandbox().map(|sandbox| ConfinedChild::new(config, sandbox, &scope)).transpose()?;
        let mut command = match &confined {
            Some(confined) => {
                confined.launcher_of(&program).map_err(|error| spawn_failure(&error, name, cwd))?
            }
            None => Command::new(program),
        };
        let inherited = |name: &str| INHERITED_ENV.contains(&name) || name.starts_with("LC_");
        command
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(inherited)));
        command.envs(confined.iter().flat_map(ConfinedChild::variables));
        for (name, template) in
            config.env.iter().filter(|(_, template)| scope.covers(template.used_variables()))
        {
            command.env(name, template.text(&scope)?);
        }
        let marker = random_id();
        command.env(MARKER_VARIABLE, &marker);
        command.args(&config.args).current_dir(cwd).process_group(0).kill_on_drop(true);
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| spawn_failure(&error, name, cwd))?;
        let group = child.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw);
        let group = group.ok_or_else(|| Failure::unreachable("its process ended at once"))?;
        watchdog::register(group, &marker);
        Ok(ChildProcess { child, group, marker, confined })
    }

    /// Waits for the child to exit, then sends SIGTERM, then SIGKILL. Close its standard input first, which
    /// is how MCP asks a server to exit.
    pub async fn terminate(mut self) {
        let (group, marker) = (self.group, self.marker.clone());
        let tree = tokio::task::spawn_blocking(move || ProcessTree::scan(group, &marker))
            .await
            .unwrap_or_else(|_| ProcessTree::group_only(group));
        let _ = timeout(GRACE_PERIOD / 2, self.child.wait()).await;
        if tree.signal(Some(Signal::SIGTERM)) {
            let all_gone = async {
                let _ = self.child.wait().await;
                while tree.signal(None) {
                    tokio::time::sleep(GRACE_PERIOD / 50).await;
                }
            };
            let _ = timeout(GRACE_PERIOD, all_gone).await;
            tree.signal(Some(Signal::SIGKILL));
            let _ = timeout(GRACE_PERIOD, self.child.wait()).await;
        }
        watchdog::unregister(group);
        if let Some(confined) = self.confined {
            // Its temporary folder may hold a whole package cache.
            let _ = tokio::task::spawn_blocking(|| drop(confined)).await;
        }
    }
}

fn spawn_failure(error: &std::io::Error, name: &str, cwd: &Path) -> Failure {
    if open_files::have_run_out(error) {
        return Failure::out_of_files(format!("`{name}` can't be started: {error}"));
    }
    Failure::unreachable(match error.kind() {
        ErrorKind::NotFound if !cwd.is_dir() => {
            format!("its `cwd`, {}, does not exist; create it, or correct the path", cwd.display())
        }
        ErrorKind::NotFound if name.contains(' ') => {
            format!("command not found: `{name}`; put the program in `command`, and the rest in `args`")
        }
        ErrorKind::NotFound => {
            format!("command not found: `{name}`; install it, or give its full path in `command`")
        }
        ErrorKind::PermissionDenied => {
            format!("`{name}` can't be run; make it executable with chmod +x")
        }
        _ => format!("`{name}` can't be started: {error}"),
    })
}
