//! Where a request goes, and whether it can go there directly.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use base64::Engine;
use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use url::{Position, Url};

use super::pool::Pool;
use crate::config::is_loopback_host;
use crate::net::workers::PerWorker;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

/// A URL, with what is needed to reach it by the direct path: the gateway's own HTTP/1 pool, in place of reqwest.
pub struct Address {
    pub url: Url,
    /// The origin, and the path and query to ask it for. `None` if the request must go through reqwest.
    pub(super) direct: Option<(Arc<PooledOrigin>, Uri)>,
}

/// A scheme, host and port, with each worker's connections to it.
pub(super) struct PooledOrigin {
    pub uri: Uri,
    pub host: HeaderValue,
    pub pools: PerWorker<Arc<Pool>>,
}

impl Address {
    /// An address for an occasional request, which goes through reqwest.
    pub fn new(url: Url) -> Address {
        Address { url, direct: None }
    }

    /// An address for frequent requests. It gets a connection pool of its own, unless the URL needs reqwest.
    pub fn pooled(url: Url) -> Address {
        Address { direct: PooledOrigin::of(&url).map(Arc::new).zip(request_target(&url)), url }
    }

    /// The same address with a new connection, for a stream that stays open. A connection from the pool may have a read
    /// buffer that a large reply has grown, and the stream would keep that.
    pub fn for_open_stream(&self) -> Address {
        if self.direct.is_some() { Address::pooled(self.url.clone()) } else { Address::new(self.url.clone()) }
    }

    /// An address for `url`, which shares this one's connection pool if it has the same origin.
    pub fn with_url(&self, url: Url) -> Address {
        let direct = match &self.direct {
            Some((origin, _)) if url[..Position::BeforePath] == self.url[..Position::BeforePath] => {
                request_target(&url).map(|target| (origin.clone(), target))
            }
            _ => None,
        };
        Address { url, direct }
    }
}

impl PooledOrigin {
    /// `None` if the URL holds credentials or is reached through a proxy.
    fn of(url: &Url) -> Option<PooledOrigin> {
        if !url.username().is_empty() || url.password().is_some() || proxy_for(url).is_some() {
            return None;
        }
        Some(PooledOrigin {
            uri: url[..Position::BeforePath].parse().ok()?,
            host: HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]).ok()?,
            pools: PerWorker::default(),
        })
    }
}

/// The path and query, as a request line holds them.
fn request_target(url: &Url) -> Option<Uri> {
    url[Position::BeforePath..Position::AfterQuery].parse::<http::uri::PathAndQuery>().ok().map(Uri::from)
}

/// The proxy that the environment names for `url`. A loopback address gets none, since no proxy could reach it.
pub fn proxy_for(url: &Url) -> Option<Url> {
    if url.host_str().is_some_and(is_loopback_host) {
        return None;
    }
    let proxy = PROXIES.intercept(&url.origin().ascii_serialization().parse().ok()?)?;
    let mut url = Url::parse(&proxy.uri().to_string()).ok()?;
    let encoded = proxy.basic_auth().and_then(|value| value.as_bytes().strip_prefix(b"Basic "));
    let decoded = encoded
        .and_then(|encoded| String::from_utf8(base64::prelude::BASE64_STANDARD.decode(encoded).ok()?).ok());
    if let Some((user, password)) = decoded.as_ref().and_then(|pair| pair.split_once(':')) {
        url.set_username(user).and_then(|()| url.set_password(Some(password))).ok()?;
    }
    Some(url)
}
