//! Runs a child process as a connection, and ends each when the other ends.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::timeout;

use super::pipes::{self, StderrTail};
use super::processes::ChildProcess;
use crate::call::Failure;
use crate::sandbox::diagnosis::Diagnosis;
use crate::upstreams::mcp::connection::Transport;
use crate::upstreams::mcp::owned_connection::OwnedConnection;
use crate::upstreams::mcp::owner::ConnectionOwner;
use crate::upstreams::mcp::server::McpServer;
use crate::upstreams::mcp::shutdown;

const MAX_QUEUED_MESSAGES: usize = 256;
/// After the first sign that a child has ended, how long to wait for its exit status and its last output.
const EXIT_DRAIN_TIMEOUT: Duration = Duration::from_millis(300);

/// `gets_probe` says that the first message to the child will be `server/discover`.
pub fn spawn(
    server: &Arc<McpServer>,
    owner: &Arc<ConnectionOwner>,
    gets_probe: bool,
) -> Result<OwnedConnection, Failure> {
    let identity = owner.identity();
    let mut process = ChildProcess::spawn(server.config(), identity.as_deref())?;
    let account = identity.as_ref().and_then(|identity| identity.account.as_ref());
    let user_secrets = account.iter().flat_map(|account| account.secret_values()).cloned().collect();
    let child = &mut process.child;
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(Failure::unreachable("it has no pipes"));
    };
    let (queue, queued) = mpsc::channel(MAX_QUEUED_MESSAGES);
    let owned = OwnedConnection::new(server, owner, Transport::Stdio(queue));
    let connection = owned.unowned();
    shutdown::spawn_cleanup(async move {
        let upstream = connection.server.name();
        let diagnosis = process
            .confined
            .as_ref()
            .map(|confined| Diagnosis::new(connection.server.config(), confined.restrictions.clone()));
        let stderr_tail = Arc::new(StderrTail::new(diagnosis));
        let mut logging = tokio::spawn(pipes::log_stderr(
            stderr,
            upstream.to_owned(),
            user_secrets,
            stderr_tail.clone(),
            gets_probe,
        ));
        let mut reading = tokio::spawn(pipes::read_messages(connection.clone(), stdout));
        let mut writing = tokio::spawn(pipes::write_messages(connection.clone(), stdin, queued));
        let ended_by_itself = tokio::select! {
            () = connection.closed.cancelled() => false,
            () = shutdown::stopping() => false,
            _ = process.child.wait() => true,
            _ = &mut reading => connection.is_open(),
            _ = &mut writing => true,
        };
        // This closes the child's standard input.
        writing.abort();
        if ended_by_itself {
            // The child's last answers and log lines may still be in the pipes.
            let drained = async {
                if !reading.is_finished() {
                    let _ = (&mut reading).await;
                }
                let _ = (&mut logging).await;
            };
            let (status, _) = tokio::join!(
                timeout(EXIT_DRAIN_TIMEOUT, process.child.wait()),
                timeout(EXIT_DRAIN_TIMEOUT, drained)
            );
            let mut cause = describe_exit(status.ok().and_then(Result::ok), &stderr_tail.joined());
            if let Some(advice) = stderr_tail.sandbox_advice() {
                cause = format!("{}. {advice}", cause.trim_end_matches('.'));
            }
            if connection.description.get().is_some() {
                tracing::warn!(upstream, "{cause}");
            } else {
                tracing::info!(upstream, "{cause}");
            }
            connection.close(Failure::lost(cause));
        }
        connection.close(Failure::lost("the gateway is stopping"));
        process.terminate().await;
        reading.abort();
        logging.abort();
    });
    Ok(owned)
}

fn describe_exit(status: Option<ExitStatus>, stderr_tail: &str) -> String {
    let exit = match status {
        Some(status) => format!("its process ended ({status})"),
        None => "its process closed its pipes".into(),
    };
    if stderr_tail.is_empty() { exit } else { format!("{exit}, after writing: {stderr_tail}") }
}
