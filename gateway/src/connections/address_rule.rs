//! Where a server's metadata may send the gateway, so that it can't use the gateway to reach what it can't itself.
//!
//! The check comes before the connection, and a name may resolve differently by then. That gains nothing, since the
//! request is HTTPS, and a private host has no certificate for a stranger's name.

use std::net::IpAddr;

use url::Url;

use crate::config::is_loopback_host;
use crate::net::public_fetch::{is_public, resolve};

/// How far a host is from the gateway. A server may name addresses that are as far as its own, or farther.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Distance {
    Loopback,
    /// Such as a cloud's metadata service.
    LinkLocal,
    Private,
    Public,
}

fn distance_of(address: IpAddr) -> Distance {
    match address.to_canonical() {
        address if address.is_loopback() || address.is_unspecified() => Distance::Loopback,
        IpAddr::V4(address) if address.is_link_local() => Distance::LinkLocal,
        IpAddr::V6(address) if address.is_unicast_link_local() => Distance::LinkLocal,
        _ if is_public(address) => Distance::Public,
        _ => Distance::Private,
    }
}

/// A name that doesn't resolve here is reached through a proxy or not at all, so it counts as public.
async fn distance_to(url: &Url) -> Distance {
    let addresses = resolve(url).await.unwrap_or_default();
    let distances = addresses.iter().map(|address| distance_of(address.ip()));
    distances.fold(Distance::Public, |nearest, next| if next < nearest { next } else { nearest })
}

/// The rule for what one server names: an upstream, or an issuer that the config names.
pub struct AddressRule {
    source: Url,
    distance: Distance,
}

impl AddressRule {
    pub async fn of(source: &Url) -> AddressRule {
        AddressRule { source: source.clone(), distance: distance_to(source).await }
    }

    /// `what` names the address in an error.
    pub async fn check(&self, what: &str, address: &str) -> Result<Url, String> {
        let url = Url::parse(address).map_err(|_| format!("its {what} is not a URL"))?;
        let is_loopback = |url: &Url| url.host_str().is_some_and(is_loopback_host);
        if url.scheme() != "https"
            && !(url.scheme() == "http" && is_loopback(&url) && is_loopback(&self.source))
        {
            return Err(format!("its {what} is not https"));
        }
        if url.host() != self.source.host() && distance_to(&url).await < self.distance {
            return Err(format!("its {what} is a private address; if you trust that, name it in `issuer`"));
        }
        Ok(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every host here is an address, so nothing is looked up or connected to.
    #[tokio::test]
    async fn a_server_names_only_https_addresses_that_are_no_nearer_than_its_own() {
        for (source, named, is_allowed) in [
            ("https://8.8.8.8/mcp", "https://1.1.1.1/token", true),
            ("https://8.8.8.8/mcp", "http://1.1.1.1/token", false),
            ("https://8.8.8.8/mcp", "https://10.0.0.1/token", false),
            ("https://8.8.8.8/mcp", "https://127.0.0.1/token", false),
            ("https://8.8.8.8/mcp", "http://127.0.0.1/token", false),
            ("https://8.8.8.8/mcp", "https://[::ffff:10.0.0.1]/token", false),
            ("https://8.8.8.8/mcp", "https://[64:ff9b::a00:1]/token", false),
            ("http://10.0.0.1/mcp", "https://10.0.0.2/token", true),
            ("http://10.0.0.1/mcp", "http://10.0.0.1/token", false),
            ("http://10.0.0.1/mcp", "https://169.254.1.1/token", false),
            ("http://10.0.0.1/mcp", "https://0.0.0.0/token", false),
            ("http://127.0.0.1:1/mcp", "http://127.0.0.1:2/token", true),
            ("http://127.0.0.1:1/mcp", "http://10.0.0.1/token", false),
            ("http://127.0.0.1:1/mcp", "javascript:alert(1)", false),
        ] {
            let rule = AddressRule::of(&source.parse().unwrap()).await;
            assert_eq!(rule.check("endpoint", named).await.is_ok(), is_allowed, "{source} names {named}");
        }
    }
}
