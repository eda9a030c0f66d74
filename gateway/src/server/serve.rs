//! A serving gateway, from binding its listeners to the end of its drain.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep, sleep_until};

use super::checks::{audits_to_standard_output, require_auth};
use super::error::ServerError;
use super::lifecycle::RunningGateway;
use super::listener::HttpListener;
use super::options::{RunMode, ServeOptions};
use super::reload::{ConfigLoader, ConfigWatcher};
use super::service::ListenerService;
use super::sign_in_upkeep;
use super::tls::listener_tls;
use super::workers::{Workers, start_admin_thread};
use crate::auth::accounts::Accounts;
use crate::config::{Config, ConfigError};
use crate::doors::admin::AdminService;
use crate::doors::mcp::StdioTransport;
use crate::doors::{ListenerAddress, PublicService};
use crate::util::counter::Counter;

/// How often a drain looks whether calls and connections have ended.
const DRAIN_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// This long into a drain, every idle connection has closed, so no client can post an answer any more.
const LAST_REQUEST_DELAY: Duration = Duration::from_secs(1);

/// A running gateway with its listeners, and with the stdio client if there is one.
pub struct Server {
    running: RunningGateway,
    pub public: Option<ListenerAddress>,
    pub admin: Option<ListenerAddress>,
    stdio: Option<StdioTransport>,
    /// The main listener's open connections, which a drain waits for.
    connections: Arc<Counter>,
    stop_signals: StopSignals,
}

impl Server {
    /// Binds the listeners and starts serving. Call it on worker 0.
    pub fn start(config: Config, options: ServeOptions, workers: &Workers) -> Result<Server, ServerError> {
        let stop_signals = StopSignals::new()?;
        let sighup = handle_signal(SignalKind::hangup())?;
        // With `--stdio`, only a flag opens a listener.
        let listen = options.listen.or((!options.stdio).then(|| config.listen()));
        let admin_listen = options.admin_listen.or((!options.stdio).then(|| config.admin_listen()));
        require_auth(&config, listen)?;
        if options.stdio && audits_to_standard_output(&config) {
            let error = ConfigError::new("`-` is standard output, which --stdio needs for MCP; name a file");
            return Err(error.under("path").under("audit").into());
        }
        let tls = listener_tls(&config)?;
        let admin_thread = start_admin_thread()
            .map_err(|error| ServerError::System(format!("the admin thread can't be started: {error}")))?;
        let public_listener = listen
            .map(|address| HttpListener::bind(address, "--listen", tls, workers.first()))
            .transpose()?;
        let admin_listener = admin_listen
            .map(|address| HttpListener::bind(address, "--admin-listen", None, &admin_thread))
            .transpose()?;
        let public = public_listener.as_ref().map(|listener| listener.address);
        let admin = admin_listener.as_ref().map(|listener| listener.address);

        let watcher = options.watches_files.then(|| {
            let loader = ConfigLoader::new(&config, &options, public_listener.as_ref());
            ConfigWatcher::new(loader, config.files.clone(), sighup)
        });
        let mode = RunMode::Serve { one_client: options.stdio && listen.is_none() };
        let running = RunningGateway::start_with(config, mode, watcher, &admin_thread)?;

        let connections = Arc::new(Counter::default());
        if let Some(listener) = public_listener {
            let _ = running.gateway.snapshot().runtime.connections.listener_url.set(listener.address.url());
            tokio::spawn(sign_in_upkeep::record_address(running.gateway.clone(), listener.address));
            let service = ListenerService::Public(PublicService::new(
                running.mcp.clone(),
                running.admin.clone(),
                listener.address,
            ));
            listener.serve(service, running.gateway.clone(), workers.handles(), connections.clone());
        }
        if let Some(listener) = admin_listener {
            let service = ListenerService::Admin(AdminService::new(running.admin.clone(), listener.address));
            listener.serve(service, running.gateway.clone(), vec![admin_thread], Arc::default());
        }
        let stdio = options.stdio.then(|| StdioTransport::open(&running.mcp));
        Ok(Server { running, public, admin, stdio, connections, stop_signals })
    }

    /// The store, if the config needs one.
    pub fn accounts(&self) -> Option<Arc<Accounts>> {
        self.running.gateway.snapshot().runtime.accounts.clone()
    }

    pub async fn until_ready(&self) {
        self.running.gateway.until_settled().await;
    }

    /// Serves until a stop signal comes or the stdio client leaves, and then drains. A second signal cuts the
    /// drain short.
    pub async fn run(self) -> Result<(), ServerError> {
        let Server { running, stdio, connections, mut stop_signals, .. } = self;
        let input_ended = async {
            match &stdio {
                Some(stdio) => stdio.serve(&running.mcp).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = stop_signals.next() => {}
            () = input_ended => {}
        }

        let gateway = &running.gateway;
        let deadline = Instant::now() + gateway.snapshot().config().limits.drain.0;
        tracing::info!(calls = gateway.unfinished(), "stopping once calls have finished");
        gateway.draining.cancel();
        gateway.cluster.begin_drain();
        let drained = async {
            // The listener first takes the connections that the system has already accepted.
            sleep(DRAIN_POLL_INTERVAL).await;
            let last_request_at = Instant::now() + LAST_REQUEST_DELAY;
            while gateway.unfinished() + connections.get() > 0 {
                let can_get_answers = stdio.is_some() || gateway.cluster.is_connected();
                if !can_get_answers && Instant::now() >= last_request_at {
                    running.mcp.withdraw_questions();
                }
                sleep(DRAIN_POLL_INTERVAL).await;
            }
            if let Some(stdio) = &stdio {
                stdio.until_idle().await;
            }
        };
        tokio::select! {
            () = drained => {}
            () = stop_signals.next() => {}
            () = sleep_until(deadline) => {
                let calls = gateway.unfinished();
                tracing::warn!(calls, "limits.drain has passed, so the remaining calls are cut off");
            }
        }
        if let Some(stdio) = stdio {
            gateway.cut_off().await;
            stdio.close().await;
        }
        running.stop().await
    }
}

/// SIGTERM and SIGINT, either of which stops the server.
struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn new() -> Result<StopSignals, ServerError> {
        Ok(StopSignals {
            terminate: handle_signal(SignalKind::terminate())?,
            interrupt: handle_signal(SignalKind::interrupt())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

fn handle_signal(kind: SignalKind) -> Result<Signal, ServerError> {
    signal(kind).map_err(|error| ServerError::System(format!("signals can't be handled: {error}")))
}
