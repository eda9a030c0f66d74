//! One client's connection: its timeouts, and its part in a drain.
//!
//! hyper's own header timeout also closes idle connections, which would race with a load balancer that
//! reuses them. So the socket records its activity, and one coarse timer for each connection checks that record.

mod read_buffer;
mod socket;
mod tcp;

use std::convert::Infallible;
use std::future::poll_fn;
use std::io::{self, Write};
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use http::HeaderValue;
use http::header::CONNECTION;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use super::service::ListenerState;
use crate::call::{Fault, boxed};
use crate::net::coalescing::CoalescedWrites;
use crate::net::offload::Offloadable;
use crate::net::wake_flag::WakeFlag;
use crate::telemetry::metrics::METRICS;
use socket::{SocketActivity, TrackedSocket};
use tcp::ClientStream;

/// An idle connection is kept for longer than common load balancers keep theirs, so that they close first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(620);
/// In a drain, an idle connection stays open this long, for a request that is already on its way.
const DRAIN_GRACE: Duration = Duration::from_millis(500);
/// How long a closing connection's input is read and discarded. Closing with a request unread
/// would reset the connection, and lose the reply that says why.
const LINGER: Duration = Duration::from_secs(2);
const MAX_HEAD_SIZE: usize = 128 << 10;

/// `limits.header_timeout` and `limits.write_timeout`, as they were when the connection was accepted.
#[derive(Clone, Copy)]
pub struct ConnectionTimeouts {
    pub header: Duration,
    pub write: Duration,
}

/// Refuses a connection at `limit`, which is `max_connections` or `open_files`. Only one on plain HTTP gets a 503, since
/// TLS would cost a handshake.
pub fn refuse_over_limit(mut stream: std::net::TcpStream, is_plain_http: bool, limit: &'static str) {
    METRICS.refused(limit, Fault::Gateway);
    if is_plain_http {
        let name =
            if limit == "open_files" { "limit of open files".into() } else { format!("limits.{limit}") };
        let _ = io::Read::read(&mut stream, &mut [0; 8192]);
        let text = format!("The gateway is at its {name}. Try again in a moment.");
        let _ = stream.write(&raw_response("503 Service Unavailable", &text));
    }
}

/// A whole HTTP response, for where hyper is not there to write one.
fn raw_response(status: &str, text: &str) -> Vec<u8> {
    let headers = format!(
        "content-type: text/plain\r\nconnection: close\r\nretry-after: 1\r\ncontent-length: {}",
        text.len()
    );
    format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{text}").into()
}

/// Serves a connection until it closes. `None` means that it ended badly, which needs no action.
pub async fn serve(
    stream: std::net::TcpStream,
    state: &Arc<ListenerState>,
    timeouts: ConnectionTimeouts,
) -> Option<()> {
    let stream = TcpStream::from_std(stream).ok()?;
    stream.set_nodelay(true).ok()?;
    let peer = stream.peer_addr().ok().map(|address| address.ip());
    let stream = ClientStream(stream);
    match &state.tls {
        None => serve_http(stream, peer, state, timeouts).await,
        // Boxed, so that a plain connection doesn't take the memory of a TLS session.
        Some(tls) => Box::pin(serve_https(stream, tls.load_full(), peer, state, timeouts)).await,
    }
}

async fn serve_https(
    stream: ClientStream,
    tls: Arc<rustls::ServerConfig>,
    peer: Option<IpAddr>,
    state: &Arc<ListenerState>,
    timeouts: ConnectionTimeouts,
) -> Option<()> {
    let accepting = async {
        let handshake = Box::pin(tokio_rustls::TlsAcceptor::from(tls).accept(stream));
        handshake.await.map(Box::new)
    };
    let stream = timeout(timeouts.header, accepting).await.ok()?.ok()?;
    serve_http(stream, peer, state, timeouts).await
}

/// What a connection shares with its requests. A request's future owns a pointer to it, so that it can leave the worker.
struct ConnectionState {
    listener: Arc<ListenerState>,
    peer: Option<IpAddr>,
    activity: SocketActivity,
}

async fn serve_http(
    io: impl AsyncRead + AsyncWrite + Unpin,
    peer: Option<IpAddr>,
    listener: &Arc<ListenerState>,
    timeouts: ConnectionTimeouts,
) -> Option<()> {
    let state =
        Arc::new(ConnectionState { listener: listener.clone(), peer, activity: SocketActivity::new() });
    let activity = &state.activity;
    let service = hyper::service::service_fn(|request| {
        activity.in_request.store(true, Relaxed);
        activity.head_began.store(0, Relaxed);
        let state = state.clone();
        // The future is boxed, so that an open stream doesn't keep the memory of the request that began it.
        Offloadable::new(boxed(|| async move {
            let mut response = state.listener.service.serve(request, state.peer).await;
            let activity = &state.activity;
            activity.in_request.store(false, Relaxed);
            if activity.closing.load(Relaxed) || activity.has_large_head.load(Relaxed) {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }))
    });
    let mut connection = hyper::server::conn::http1::Builder::new()
        .header_read_timeout(None)
        .max_buf_size(MAX_HEAD_SIZE)
        .serve_connection(CoalescedWrites(TokioIo::new(TrackedSocket::new(io, activity))), service);

    // The watch is polled only when it is woken, not at each stage of each request.
    let watch_flag = WakeFlag::new();
    let mut watch = pin!(watch(&state, timeouts));
    let exceeded = poll_fn(|context| {
        loop {
            if connection.poll_unpin(context).is_ready() {
                return Poll::Ready(activity.was_head_refused.load(Relaxed).then_some("max_buffered"));
            }
            if !watch_flag.is_set() {
                return Poll::Pending;
            }
            if let Some(waker) = watch_flag.take(context.waker())
                && let Poll::Ready(limit) = watch.as_mut().poll(&mut Context::from_waker(&waker))
            {
                return Poll::Ready(Some(limit));
            }
            if activity.should_close.swap(false, Relaxed) {
                Pin::new(&mut connection).graceful_shutdown();
            }
        }
    })
    .await;
    let io = connection.into_parts().io.0.into_inner().io;
    close(io, exceeded, activity.closing.load(Relaxed)).await
}

/// Checks a connection's activity now and then, and returns the limit that its client has passed.
async fn watch(state: &ConnectionState, timeouts: ConnectionTimeouts) -> &'static str {
    let ConnectionState { listener, activity, .. } = state;
    let check_interval =
        (timeouts.header.min(timeouts.write) / 4).clamp(Duration::from_millis(25), Duration::from_secs(5));
    // Each connection has a child token, since waiting on the gateway's own would take a lock that all workers share.
    let draining = listener.gateway.draining.child_token();
    let mut quiet_since = Instant::now();
    loop {
        if !listener.service.stops_on_drain() || activity.closing.load(Relaxed) {
            sleep(check_interval).await;
        } else if timeout(check_interval, draining.cancelled()).await.is_ok() {
            activity.closing.store(true, Relaxed);
            sleep(DRAIN_GRACE).await;
        }
        if activity.has_written.swap(false, Relaxed) || activity.in_request.load(Relaxed) {
            quiet_since = Instant::now();
        }
        if activity.has_lasted(&activity.write_blocked, timeouts.write) {
            return "write_timeout";
        } else if activity.has_lasted(&activity.head_began, timeouts.header) {
            return "header_timeout";
        } else if activity.closing.load(Relaxed) || quiet_since.elapsed() >= IDLE_TIMEOUT {
            activity.should_close.store(true, Relaxed);
        }
    }
}

/// Closes a connection with a lingering read. `exceeded` names the limit that the client has passed, if any.
async fn close(
    mut io: impl AsyncRead + AsyncWrite + Unpin,
    exceeded: Option<&'static str>,
    is_draining: bool,
) -> Option<()> {
    if let Some(limit) = exceeded {
        METRICS.refused(limit, Fault::Caller);
        tracing::debug!("a client passed limits.{limit}, and is disconnected");
    }
    let shutdown = async {
        let explanation = match exceeded {
            Some("header_timeout") => raw_response(
                "408 Request Timeout",
                "The request's headers did not arrive within limits.header_timeout.",
            ),
            Some("max_buffered") => raw_response(
                "503 Service Unavailable",
                "limits.max_buffered leaves no room for headers this large just now. Try again in a moment.",
            ),
            _ => Vec::new(),
        };
        io.write_all(&explanation).await?;
        io.shutdown().await?;
        tokio::io::copy(&mut io, &mut tokio::io::sink()).await
    };
    let linger = if exceeded == Some("write_timeout") || is_draining { LINGER / 20 } else { LINGER };
    Box::pin(timeout(linger, shutdown)).await.ok().map(drop)
}
