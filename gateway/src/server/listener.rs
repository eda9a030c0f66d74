//! Accepts connections, and hands each to the thread that has the fewest.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Handle;

use super::connection::{self, ConnectionTimeouts};
use super::error::ServerError;
use super::service::{ListenerService, ListenerState};
use super::tls::ReloadableTls;
use crate::doors::ListenerAddress;
use crate::gateway::Gateway;
use crate::net::open_files;
use crate::util::counter::Counter;

const BACKLOG: u16 = 4096;
/// The wait after a failed accept, which usually means that file descriptors have run out.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(250);

/// A bound socket that is not yet accepting.
pub struct HttpListener {
    socket: TcpListener,
    /// The runtime that the socket is registered with, and that will accept on it.
    runtime: Handle,
    pub address: ListenerAddress,
    pub tls: Option<ReloadableTls>,
}

impl HttpListener {
    /// `flag` is the command-line flag that the error suggests if `address` can't be bound.
    pub fn bind(
        address: SocketAddr,
        flag: &str,
        tls: Option<Arc<rustls::ServerConfig>>,
        runtime: &Handle,
    ) -> Result<HttpListener, ServerError> {
        let bind = || {
            let _entered = runtime.enter();
            let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let socket = socket.listen(BACKLOG.into())?;
            io::Result::Ok((socket.local_addr()?, socket))
        };
        let (bound_to, socket) = bind().map_err(|error| {
            ServerError::System(format!(
                "can't listen on {address}: {error}; choose another address with {flag}"
            ))
        })?;
        Ok(HttpListener {
            socket,
            runtime: runtime.clone(),
            address: ListenerAddress { socket: bound_to, tls: tls.is_some() },
            tls: tls.map(|tls| Arc::new(ArcSwap::new(tls))),
        })
    }

    /// Starts accepting. Connections are served on `threads`, and counted in `open` against `limits.max_connections`.
    pub fn serve(
        self,
        service: ListenerService,
        gateway: Arc<Gateway>,
        threads: Vec<Handle>,
        open: Arc<Counter>,
    ) {
        tracing::info!(listener = service.name(), url = self.address.url(), "listening");
        let acceptor = Acceptor {
            state: Arc::new(ListenerState { service, gateway, tls: self.tls }),
            threads: threads.into_iter().map(|thread| (thread, Counter::default())).collect(),
            open,
        };
        self.runtime.spawn(acceptor.run(self.socket));
    }
}

/// A listener's accept loop.
struct Acceptor {
    state: Arc<ListenerState>,
    /// Each thread's runtime, with the number of connections that it serves.
    threads: Vec<(Handle, Counter)>,
    open: Arc<Counter>,
}

impl Acceptor {
    async fn run(self, socket: TcpListener) {
        loop {
            tokio::select! {
                biased;
                () = self.state.gateway.draining.cancelled(), if self.state.service.stops_on_drain() => break,
                accepted = socket.accept() => match accepted.and_then(|(stream, _)| stream.into_std()) {
                    Ok(stream) => self.hand_over(stream),
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        tracing::warn!("a connection can't be accepted: {error}");
                        tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                    }
                },
            }
        }
        // Connections in the backlog are served too. They may hold a request, which a proxy would not send again.
        let Ok(socket) = socket.into_std() else { return };
        let backlog: Vec<_> = socket.incoming().map_while(Result::ok).take(BACKLOG.into()).collect();
        drop(socket);
        for stream in backlog {
            if stream.set_nonblocking(true).is_ok() {
                self.hand_over(stream);
            }
        }
    }

    fn hand_over(&self, stream: TcpStream) {
        let snapshot = self.state.gateway.snapshot();
        let limits = &snapshot.config().limits;
        let Some(counted_in_total) = self.open.try_add(limits.max_connections.get()) else {
            return connection::refuse_over_limit(stream, self.state.tls.is_none(), "max_connections");
        };
        // The admin listener may take the last descriptors, so that `/healthz` answers.
        if matches!(self.state.service, ListenerService::Public(_)) && !open_files::admits_client(&stream) {
            return connection::refuse_over_limit(stream, self.state.tls.is_none(), "open_files");
        }
        let Some((thread, load)) = self.threads.iter().min_by_key(|(_, load)| load.get()) else { return };
        let counted_on_thread = load.add();
        let state = self.state.clone();
        let timeouts = ConnectionTimeouts { header: limits.header_timeout.0, write: limits.write_timeout.0 };
        thread.spawn(async move {
            let _counted = (counted_in_total, counted_on_thread);
            connection::serve(stream, &state, timeouts).await
        });
    }
}
