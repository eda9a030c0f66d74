//! The worker threads on which commands run.

use super::error::{CliError, CommandResult};
use crate::connections;
use crate::server::workers::Workers;

pub fn start_workers(count: usize) -> Result<Workers, CliError> {
    Workers::start(count)
        .map_err(|error| CliError::Failed(format!("worker threads can't be started: {error}")))
}

/// Runs a command to its end, or until Ctrl-C.
pub fn on_one_worker(command: impl Future<Output = CommandResult>) -> CommandResult {
    let workers = start_workers(1)?;
    let result = workers.run(Box::pin(async {
        let result = tokio::select! {
            result = command => result,
            Ok(()) = tokio::signal::ctrl_c() => Err(CliError::Failed("interrupted; a call that was sent may have run".into())),
        };
connections::wait_until_saved().await;
result
    }));
    workers.stop();
    result
}
