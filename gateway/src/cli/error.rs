//! How a command fails, which decides the exit status.

use crate::config::ConfigError;
use crate::server;
use crate::store::StoreError;

pub enum CliError {
    /// The command failed: exit status 1. The message is empty if the command has already said why.
    Failed(String),
    /// The arguments or the config are wrong: exit status 2.
    Usage(String),
}

pub type CommandResult = Result<(), CliError>;

impl From<ConfigError> for CliError {
    fn from(error: ConfigError) -> CliError {
        let lines: Vec<_> = error.into_all().iter().map(ToString::to_string).collect();
        CliError::Usage(lines.join("\nerror: "))
    }
}

impl From<server::ServerError> for CliError {
    fn from(error: server::ServerError) -> CliError {
        match error {
            server::ServerError::Config(error) => error.into(),
            server::ServerError::System(message) => CliError::Failed(message),
        }
    }
}

impl From<StoreError> for CliError {
    fn from(error: StoreError) -> CliError {
        CliError::Failed(error.0)
    }
}
