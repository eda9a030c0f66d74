//! The addresses at which callers reach the gateway, and from which they do.

use std::net::{IpAddr, SocketAddr};

use http::header::HOST;
use http::uri::Authority;
use http::{Extensions, HeaderMap};

use crate::config::Settings;

/// The socket that a listener is bound to, and whether it speaks TLS.
#[derive(Clone, Copy)]
pub struct ListenerAddress {
    pub socket: SocketAddr,
    pub tls: bool,
}

impl ListenerAddress {
    /// The main listener's, unless a flag says otherwise.
    pub fn configured(settings: &Settings) -> ListenerAddress {
        ListenerAddress { socket: settings.listen(), tls: settings.tls.is_some() }
    }

    pub fn scheme(self) -> &'static str {
        if self.tls { "https" } else { "http" }
    }

    pub fn url(self) -> String {
        format!("{}://{}", self.scheme(), self.socket)
    }

    /// The gateway's one URL, whichever name a request used, with no trailing slash.
    pub fn own_url(self, settings: &Settings) -> String {
        self.base_url(settings, &HeaderMap::new())
    }

    /// The gateway's URL as the sender of `headers` knows it, with no trailing slash.
    pub(super) fn base_url(self, settings: &Settings, headers: &HeaderMap) -> String {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()?.parse::<Authority>().ok());
        match (settings.public_base_url(), host) {
            (Some(url), _) => url,
            (None, Some(host)) => format!("{}://{host}", self.scheme()),
            (None, None) => self.url(),
        }
    }
}

/// The path of `public_url`, which a reverse proxy strips before a request reaches the gateway.
pub fn path_prefix(settings: &Settings) -> &str {
    settings.public_url.as_ref().map_or("", |url| url.0.path().trim_end_matches('/'))
}

/// The address that a routed request's connection came from, as an extension of that request.
#[derive(Clone, Copy)]
pub struct PeerAddress(pub Option<IpAddr>);

impl PeerAddress {
    pub fn of(extensions: &Extensions) -> Option<IpAddr> {
        extensions.get::<PeerAddress>()?.0
    }
}
