//! `serve` and `demo`: the commands that run the gateway.

use std::num::NonZeroUsize;

use super::arguments::{Arguments, ListenerArgs, ServeArgs};
use super::error::{CliError, CommandResult};
use super::output;
use super::runtime::start_workers;
use crate::demo::Demo;
use crate::server::workers::Workers;
use crate::server::{ServeOptions, Server};
use crate::telemetry::{logs, traces};

const MAX_WORKERS: usize = 1024;

pub fn serve(arguments: &Arguments, serve: &ServeArgs) -> CommandResult {
    let options =
        ServeOptions { watches_files: true, stdio: serve.stdio, ..server_options(&serve.listeners) };
    // Over stdio there is only one client, so one worker is enough.
    let default_count = if serve.stdio { None } else { cores() };
    on_workers(serve.listeners.workers.or(default_count), async |workers| {
        let config = arguments.load_with_discovery().await?;
        Ok(Server::start(config, options, workers)?.run().await?)
    })
}

pub fn demo(listeners: &ListenerArgs) -> CommandResult {
    on_workers(listeners.workers.or_else(cores), async |workers| {
        let (demo, config) = Demo::start().await.map_err(CliError::Failed)?;
        let options = ServeOptions { watches_files: true, ..server_options(listeners) };
        let server = Server::start(config, options, workers)?;
        server.until_ready().await;
        let no_store = || CliError::Failed("the demo has no listener or no store".into());
        let (public, accounts) = server.public.zip(server.accounts()).ok_or_else(no_store)?;
        let instructions =
            demo.open(&accounts.store, public, server.admin).await.map_err(CliError::Failed)?;
        logs::flush();
        output::print(&instructions);
        Ok(server.run().await?)
    })
}

fn server_options(listeners: &ListenerArgs) -> ServeOptions {
    ServeOptions {
        listen: listeners.listen.map(|listen| listen.0),
        admin_listen: listeners.admin_listen.map(|listen| listen.0),
        ..ServeOptions::default()
    }
}

fn cores() -> Option<NonZeroUsize> {
    std::thread::available_parallelism().ok()
}

/// Runs `main` with `count` workers, or one, and exports traces for as long as it runs.
fn on_workers(
    count: Option<NonZeroUsize>,
    main: impl AsyncFnOnce(&Workers) -> CommandResult,
) -> CommandResult {
    let exporter = traces::start();
    let workers = start_workers(count.map_or(1, |count| count.get().min(MAX_WORKERS)))?;
    let result = workers.run(Box::pin(main(&workers)));
    workers.stop();
    if let Some(exporter) = exporter {
        exporter.finish();
    }
    result
}
