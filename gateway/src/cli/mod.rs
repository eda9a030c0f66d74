//! The command line. Exit status: 0 done, 1 failed, 2 bad usage or config.

mod accounts;
mod arguments;
mod bridge;
mod call;
mod call_log;
mod caller;
mod check;
mod check_config;
mod check_connections;
mod check_policy;
mod connect;
mod connection;
mod direct_upstreams;
mod error;
mod explain;
mod gateway_url;
mod import;
mod login;
mod output;
mod pin;
mod request;
mod runtime;
mod serve;
mod token;
mod tools;

use crate::sandbox::launcher;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tracing::level_filters::LevelFilter;

use crate::config;
use crate::js;
use crate::telemetry::{logs, secrets};
use crate::upstreams::watchdog;
use arguments::{Arguments, Command, StoreCommand, token_or_from_environment};
use error::{CliError, CommandResult};
use runtime::on_one_worker;

pub fn main() -> ExitCode {
    // The watchdog, the script engine and the launcher are not clap subcommands, so that they are in no help text or completion.
    if std::env::args_os().skip(1).eq([watchdog::COMMAND]) {
        watchdog::run();
        return ExitCode::SUCCESS;
    }
    if std::env::args_os().nth(1).is_some_and(|command| command == js::COMMAND) {
        return js::run(&std::env::args_os().nth(2).unwrap_or_default().to_string_lossy());
    }
    if std::env::args_os().nth(1).is_some_and(|command| command == launcher::COMMAND) {
        return launcher::run(std::env::args_os().skip(2));
    }
    let arguments = Arguments::parse();
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match arguments.command {
        Command::Serve(_) | Command::Demo(_) => logs::start(LevelFilter::INFO, false),
        _ => logs::start(LevelFilter::WARN, true),
    }
    let result = run(&arguments);
    logs::flush();
    let (status, message) = match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(CliError::Failed(message)) => (1, message),
        Err(CliError::Usage(message)) => (2, message),
    };
    if !message.is_empty() {
        output::note(&format!("error: {}", secrets::mask(&message)));
    }
    ExitCode::from(status)
}

fn run(arguments: &Arguments) -> CommandResult {
    match &arguments.command {
        Command::Serve(options) => serve::serve(arguments, options),
        Command::Demo(options) => serve::demo(options),
        Command::Check(options) => on_one_worker(check::run(arguments, options)),
        Command::Tools(gateway_args) => on_one_worker(tools::list(arguments, gateway_args)),
        Command::Man { tool, category, gateway_args } => {
            on_one_worker(tools::man(arguments, gateway_args, tool.as_deref(), category.as_deref()))
        }
        Command::Call(options) => on_one_worker(call::run(arguments, options)),
        Command::Explain(options) => on_one_worker(explain::run(arguments, options)),
        Command::Pin { check, caller } => on_one_worker(pin::run(arguments, *check, caller)),
        Command::Token(options) => token::run(arguments, options),
        Command::Key(command) => on_one_worker(accounts::key(arguments, command)),
        Command::Revoke { sub, connections } => on_one_worker(accounts::revoke(arguments, sub, *connections)),
        Command::Connect(options) => on_one_worker(connect::connect(arguments, options)),
        Command::Disconnect { name } => on_one_worker(connect::disconnect(arguments, name)),
        Command::Console { claims } => on_one_worker(accounts::console(arguments, claims.as_ref())),
        Command::Calls { filter, limit } => {
            on_one_worker(call_log::calls(arguments, filter, limit.map(Into::into)))
        }
        Command::Usage { filter, by } => on_one_worker(call_log::usage(arguments, filter, *by)),
        Command::Store(StoreCommand::Reseal { drop_unreadable, all }) => {
            on_one_worker(accounts::reseal(arguments, *drop_unreadable, *all))
        }
        Command::Login(options) => on_one_worker(login::login(options)),
        Command::Logout { url } => on_one_worker(login::logout(url)),
        Command::Bridge { url, token } => {
            on_one_worker(bridge::run(url, token_or_from_environment(token.as_deref())))
        }
        Command::Import { file } => {
            let imported = import::convert(file)?;
            imported.notes.iter().for_each(|note| output::note(note));
            output::print(imported.yaml.trim_end());
            Ok(())
        }
        Command::Schema => {
            output::print(&format!("{:#}", config::schema()));
            Ok(())
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "trunkline", &mut script);
            output::print(&String::from_utf8_lossy(&script));
            Ok(())
        }
    }
}
