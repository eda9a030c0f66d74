//! The HTTP client, through which every outgoing request goes.
//!
//! It has two paths. The direct one uses hyper's HTTP/1 connections and a pool of our own, which costs least. reqwest
//! serves all that needs more: proxies, credentials in the URL and HTTP/2. Neither library follows a redirect or
//! sends a request again by itself.

mod address;
mod early_reply;
mod error;
mod pool;
mod resend_queue;
mod resolver;
mod response;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST, LOCATION, USER_AGENT, VIA};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use hyper::client::conn::http1;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;
use tower::{ServiceBuilder, ServiceExt};
use url::Url;

pub use address::{Address, proxy_for};
pub use error::{ReadError, SendError, describe};
pub use response::{HttpResponse, retry_after};

use super::body::{RopeBody, Upload};
use super::coalescing::CoalescedWrites;
use super::workers::PerWorker;
use super::{open_files, tls};
use crate::config::{ClientTls, UpstreamConfig};
use crate::memory::MAX_UNCOUNTED_SIZE;
use crate::util::backoff::Backoff;
use crate::wire::json::Rope;
use address::{CONNECT_TIMEOUT, PooledOrigin};
use early_reply::ReadsEarlyReply;
use error::was_not_processed;
use pool::{PooledBody, PooledConnection};
use resend_queue::ResendQueue;
use resolver::HostResolver;

const TCP_KEEPALIVE: Duration = Duration::from_secs(30);
/// This is under a server's usual keep-alive of 5 s, so that no server closes a connection as a request is sent on it.
const DEFAULT_KEEP_ALIVE: Duration = Duration::from_secs(4);
/// The delays before a request that HTTP/2 connections keep turning away unprocessed is sent again.
const FIRST_RESEND_DELAY: Duration = Duration::from_millis(2);
const MAX_RESEND_DELAY: Duration = Duration::from_secs(2);
/// How many connections one worker's reqwest client opens at once. Every request of a burst starts one, even where a
/// single HTTP/2 connection will serve them all.
const MAX_HANDSHAKES: usize = 256;
const MAX_REDIRECTS: usize = 5;
pub const DEFAULT_USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("trunkline/", env!("CARGO_PKG_VERSION")));
pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub struct HttpClient {
    tls: rustls::ClientConfig,
    /// How long an idle connection is kept.
    keep_alive: Duration,
    reqwest_clients: ArcSwap<PerWorker<Result<reqwest::Client, String>>>,
    /// `forget_connections` raises this, and pooled connections of an earlier generation are not used again.
    generation: AtomicU64,
    /// How many connections reqwest has opened, which tells a crowded start from a server that takes none.
    connections_made: Arc<AtomicU64>,
    resends: ResendQueue,
    resolver: HostResolver,
    /// The `Via` header of each request, for a delegated upstream. See `Settings::via_name`.
    via: Option<HeaderValue>,
}

impl HttpClient {
    pub fn new(settings: Option<&ClientTls>) -> Result<HttpClient, String> {
        Ok(HttpClient::with_tls(tls::client(settings.unwrap_or(&ClientTls::default()))?))
    }

    /// A client for an upstream or its authorization server. `tls` takes the place of the upstream's own.
    pub fn for_upstream(upstream: &UpstreamConfig, tls: Option<&ClientTls>) -> Result<HttpClient, String> {
        let client = HttpClient::new(tls.or(upstream.tls.as_ref()))?;
        let Some(confinement) = &upstream.confinement else { return Ok(client) };
        let via =
            HeaderValue::try_from(format!("1.1 {}", confinement.via)).map_err(|error| error.to_string())?;
        Ok(HttpClient {
            resolver: HostResolver { pinned: None, refuses_link_local: true },
            via: Some(via),
            ..client
        })
    }

    fn with_tls(tls: rustls::ClientConfig) -> HttpClient {
        HttpClient {
            tls,
            keep_alive: DEFAULT_KEEP_ALIVE,
            reqwest_clients: ArcSwap::default(),
            generation: 0.into(),
            connections_made: Arc::default(),
            resends: ResendQueue::new(),
            resolver: HostResolver::default(),
            via: None,
        }
    }

    /// A client like this one for a single target, so that one target's progress never hides another's stall. With
    /// `pinned`, that host has only that address. Requests and TLS still use the name.
    pub fn for_target(&self, pinned: Option<(&str, IpAddr)>) -> HttpClient {
        let pinned = pinned.map(|(host, address)| (host.into(), address));
        HttpClient {
            keep_alive: self.keep_alive,
            resolver: HostResolver { pinned, ..self.resolver },
            via: self.via.clone(),
            ..HttpClient::with_tls(self.tls.clone())
        }
    }

    /// Opens a TCP connection, and closes it again. `None` if the address is reached through a proxy.
    pub async fn check_connection(&self, url: &Url) -> Option<Result<(), SendError>> {
        if proxy_for(url).is_some() {
            return None;
        }
        let (host, port) = (url.host_str()?.trim_matches(['[', ']']), url.port_or_known_default()?);
        let connecting =
            async { TcpStream::connect(self.resolver.addresses(host, port).await?.as_slice()).await };
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, connecting)
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()));
        Some(connected.map(drop).map_err(|error| SendError::unsent(&error)))
    }

    #[must_use]
    pub fn with_keep_alive(self, keep_alive: Option<Duration>) -> HttpClient {
        HttpClient { keep_alive: keep_alive.unwrap_or(DEFAULT_KEEP_ALIVE), ..self }
    }

    /// Makes later requests connect anew, as when a name's addresses have changed.
    pub fn forget_connections(&self) {
        self.reqwest_clients.store(Default::default());
        self.generation.fetch_add(1, Relaxed);
    }

    /// The current worker's reqwest client.
    pub fn reqwest_client(&self) -> Result<reqwest::Client, String> {
        let clients = self.reqwest_clients.load();
        let client = clients.local(|| {
            let mut tls = self.tls.clone();
            tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            let connections_made = self.connections_made.clone();
            let connecting = ServiceBuilder::new()
                .filter(|target| open_files::admit_upstream().map(|()| target))
                .concurrency_limit(MAX_HANDSHAKES)
                .map_response(move |connection| {
                    connections_made.fetch_add(1, Relaxed);
                    connection
                });
            reqwest::Client::builder()
                .tls_backend_preconfigured(tls)
                .dns_resolver(self.resolver.clone())
                .retry(reqwest::retry::never())
                .redirect(reqwest::redirect::Policy::none())
                .proxy(reqwest::Proxy::custom(address::proxy_for))
                .pool_idle_timeout(self.keep_alive)
                .connector_layer(connecting)
                .connect_timeout(CONNECT_TIMEOUT)
                .tcp_keepalive(TCP_KEEPALIVE)
                .user_agent(DEFAULT_USER_AGENT)
                .build()
                .map_err(|error| describe(&error))
        });
        client.clone()
    }

    /// Sends a request, and follows redirects within its origin. `headers` is called for each try, since
    /// sending consumes the map.
    pub async fn send(
        &self,
        method: Method,
        to: &Address,
        headers: impl Fn() -> HeaderMap,
        body: Rope,
    ) -> Result<HttpResponse, SendError> {
        let headers = || {
            let mut headers = headers();
            if let Some(via) = &self.via {
                headers.insert(VIA, via.clone());
            }
            headers
        };
        let response = match &to.direct {
            Some((origin, target)) => {
                let request = || direct_request(&method, origin, target, headers(), &body);
                self.send_direct(origin, request).await?
            }
            None => {
                Box::pin(self.send_with_reqwest(method.clone(), &to.url, headers(), body.clone())).await?
            }
        };
        if response.status.is_redirection() {
            return Box::pin(self.follow_redirects(response, method, to.url.clone(), headers(), body)).await;
        }
        Ok(response)
    }

    /// If a pooled connection turns out to be closed, tries another, but only if no byte of the request was written.
    async fn send_direct(
        &self,
        origin: &PooledOrigin,
        request: impl Fn() -> http::Request<RopeBody>,
    ) -> Result<HttpResponse, SendError> {
        let pool = origin.pools.local(Default::default);
        let generation = self.generation.load(Relaxed);
        loop {
            let (mut connection, was_idle) = match pool.take(generation) {
                Some(connection) => (connection, true),
                None => (Box::pin(self.connect(origin, generation)).await?, false),
            };
            match connection.sender.try_send_request(request()).await {
                Ok(reply) => {
                    return Ok(HttpResponse::from_direct(
                        reply.map(|body| PooledBody::new(body, connection, pool.clone())),
                    ));
                }
                Err(unsent) if unsent.message().is_some() && was_idle => {}
                Err(failed) => return Err(SendError::new(failed.message().is_none(), failed.error())),
            }
        }
    }

    async fn connect(&self, origin: &PooledOrigin, generation: u64) -> Result<PooledConnection, SendError> {
        open_files::admit_upstream().map_err(|error| SendError::unsent(&error))?;
        self.resolver.check_literal(origin.uri.host()).map_err(|error| SendError::unsent(&error))?;
        let resolver = self.resolver.clone();
        let mut tcp = HttpConnector::new_with_resolver(tower::service_fn(move |name: Name| {
            let resolver = resolver.clone();
            async move { resolver.addresses(name.as_str(), 0).await }
        }));
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        let connector =
            HttpsConnectorBuilder::new().with_tls_config(self.tls.clone()).https_or_http().enable_http1();
        let connecting = connector.wrap_connector(tcp).oneshot(origin.uri.clone());
        let stream = connecting.await.map_err(|error| SendError::unsent(&*error))?;
        let (sender, connection) = http1::handshake(CoalescedWrites(ReadsEarlyReply(stream)))
            .await
            .map_err(|error| SendError::unsent(&error))?;
        // The task's result can be dropped, since its errors also reach the request or the body that they concern.
        let task = AbortOnDropHandle::new(tokio::spawn(connection));
        Ok(PooledConnection {
            sender,
            generation,
            keep_alive: self.keep_alive,
            has_grown_buffer: false,
            _task: task,
        })
    }

    /// Sends the request again for as long as it provably was not processed.
    async fn send_with_reqwest(
        &self,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Rope,
    ) -> Result<HttpResponse, SendError> {
        let client =
            self.reqwest_client().map_err(|cause| SendError::unsent(&std::io::Error::other(cause)))?;
        self.resolver.check_literal(url.host_str()).map_err(|error| SendError::unsent(&error))?;
        let mut backoff = Backoff::new(FIRST_RESEND_DELAY, MAX_RESEND_DELAY);
        let mut first_refused_at = None;
        loop {
            let mut request = client.request(method.clone(), url.clone()).headers(headers.clone());
            let length = body.byte_len();
            let upload = (length > MAX_UNCOUNTED_SIZE).then(|| Upload::new(body.clone()));
            if length > 0 || needs_content_length(&method) {
                let whole = || body.clone().into_bytes().into();
                request = request
                    .header(CONTENT_LENGTH, length)
                    .body(upload.as_ref().map_or_else(whole, Upload::body));
            }
            let connections_before = self.connections_made.load(Relaxed);
            let sending = async { request.send().await };
            let sent =
                if first_refused_at.is_some() { self.resends.send(sending).await } else { sending.await };
            let error = match sent {
                Ok(response) => return Ok(HttpResponse::from_reqwest(response, upload)),
                Err(error) => error.without_url(),
            };
            let was_crowded_out = error.is_connect()
                && error.is_timeout()
                && self.connections_made.load(Relaxed) != connections_before;
            let is_unprocessed = was_crowded_out || was_not_processed(&error, method.is_safe() || length > 0);
            let refused_since = *first_refused_at.get_or_insert_with(tokio::time::Instant::now);
            if !is_unprocessed || self.resends.has_stalled_since(refused_since) {
                let may_have_run = !(is_unprocessed || error.is_connect() || error.is_builder());
                return Err(SendError::new(
                    may_have_run,
                    std::error::Error::source(&error).unwrap_or(&error),
                ));
            }
            backoff.wait().await;
        }
    }

    async fn follow_redirects(
        &self,
        mut response: HttpResponse,
        mut method: Method,
        mut url: Url,
        mut headers: HeaderMap,
        mut body: Rope,
    ) -> Result<HttpResponse, SendError> {
        let mut write_has_run = false;
        for _ in 0..MAX_REDIRECTS {
            let location = response
                .headers
                .get(LOCATION)
                .and_then(|value| url.join(std::str::from_utf8(value.as_bytes()).ok()?).ok());
            let Some(next) =
                location.filter(|next| response.status.is_redirection() && next.origin() == url.origin())
            else {
                break;
            };
            let keeps_request =
                matches!(response.status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
            if !keeps_request && !method.is_safe() {
                // Only 303 says that the write is done. A GET after a 301 or 302 would fake a success.
                if response.status != StatusCode::SEE_OTHER {
                    break;
                }
                write_has_run = true;
                method = Method::GET;
                body = Rope::default();
                headers.remove(CONTENT_TYPE);
            }
            url = next;
            let sent = self.send_with_reqwest(method.clone(), &url, headers.clone(), body.clone()).await;
            response = sent
                .map_err(|error| SendError { may_have_run: error.may_have_run || write_has_run, ..error })?;
            response.follows_a_write = write_has_run;
        }
        Ok(response)
    }

    /// One exchange with a helper service, such as a token endpoint or a hook: a POST if there is a body, else a GET.
    pub async fn fetch(
        &self,
        url: &Url,
        headers: &HeaderMap,
        body: Option<Bytes>,
        timeout: Duration,
        max_size: usize,
    ) -> Result<(StatusCode, Bytes), String> {
        self.exchange(url, headers, body, timeout, max_size).await.map_err(|error| error.cause)
    }

    /// As `fetch`, with an error that says whether the service may have acted.
    pub async fn exchange(
        &self,
        url: &Url,
        headers: &HeaderMap,
        body: Option<Bytes>,
        timeout: Duration,
        max_size: usize,
    ) -> Result<(StatusCode, Bytes), SendError> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let unanswered = |cause| SendError { may_have_run: true, cause, is_out_of_files: false };
        let exchange = async {
            let address = Address::new(url.clone());
            let mut response =
                self.send(method, &address, || headers.clone(), body.unwrap_or_default().into()).await?;
            Ok((
                response.status,
                response.bytes(max_size).await.map_err(|error| unanswered(error.to_string()))?,
            ))
        };
        tokio::time::timeout(timeout, exchange)
            .await
            .unwrap_or_else(|_| Err(unanswered(format!("no answer within {timeout:?}"))))
    }
}

fn direct_request(
    method: &Method,
    origin: &PooledOrigin,
    target: &Uri,
    mut headers: HeaderMap,
    body: &Rope,
) -> http::Request<RopeBody> {
    headers.entry(HOST).or_insert_with(|| origin.host.clone());
    headers.entry(USER_AGENT).or_insert(DEFAULT_USER_AGENT);
    if body.byte_len() == 0 && needs_content_length(method) {
        headers.insert(CONTENT_LENGTH, 0.into());
    }
    let mut request = http::Request::new(RopeBody::new(body.clone()));
    *request.method_mut() = method.clone();
    *request.uri_mut() = target.clone();
    *request.headers_mut() = headers;
    request
}

/// Whether to send `Content-Length: 0` with an empty body. Some servers refuse a write that states no length.
fn needs_content_length(method: &Method) -> bool {
    matches!(*method, Method::POST | Method::PUT | Method::PATCH)
}
