//! Fetches a small document from a URL that a stranger chose, so that it can't be made to reach a private service.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use bytes::Bytes;
use http::HeaderMap;
use http::header::ACCEPT;
use url::{Host, Url};

use super::client::{DEFAULT_USER_AGENT, JSON, describe, proxy_for};

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    PublicOnly,
    /// The config names the host.
    Anywhere,
}

/// Whether an address is on the public internet. IPv6 forms that carry an IPv4 address never count.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_special = matches!(
        address.octets(),
        // "This network", carrier-grade NAT, protocol assignments, 6to4 relays, benchmarks, multicast and reserved.
        [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [192, 88, 99, _] | [198, 18..=19, ..] | [224..=255, ..]
        // Azure's platform address, which only looks public.
        | [168, 63, 129, 16]
    );
    !(is_special
        || address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address.is_documentation())
}

/// Only 2000::/3 is global, which leaves out mapped and NAT64 addresses.
fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // Teredo and other protocol assignments, documentation, and 6to4.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] | [0x2002, ..] => false,
        // ISATAP.
        [_, _, _, _, 0 | 0x200, 0x5efe, ..] => false,
        [first, ..] => (0x2000..=0x3fff).contains(&first),
    }
}

/// GETs `url`, and gives the headers and body of a 200. It follows no redirect, and connects only to addresses that it
/// has checked. The error never quotes the body. The caller sets the timeout.
pub async fn fetch(
    url: &Url,
    reach: Reach,
    tls: rustls::ClientConfig,
    max_size: usize,
) -> Result<(HeaderMap, Bytes), String> {
    let proxy = proxy_for(url);
    let addresses = match resolve(url).await {
        Ok(addresses) => addresses,
        // Behind a proxy, public names often don't resolve here. The proxy's own rules must then keep it outside.
        Err(_) if proxy.is_some() => Vec::new(),
        Err(error) => return Err(format!("its host does not resolve: {error}")),
    };
    if reach == Reach::PublicOnly && !addresses.iter().all(|address| is_public(address.ip())) {
        return Err("its host has a private address".into());
    }
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(DEFAULT_USER_AGENT);
    let builder = match proxy {
        Some(proxy) => builder.proxy(reqwest::Proxy::custom(move |_| Some(proxy.clone()))),
        None => builder.no_proxy().resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses),
    };
    let failed = |error: reqwest::Error| describe(&error.without_url());
    let mut response = builder
        .build()
        .map_err(failed)?
        .get(url.clone())
        .header(ACCEPT, JSON)
        .send()
        .await
        .map_err(failed)?;
    if response.status() != http::StatusCode::OK {
        return Err(format!("it answered {}", response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        if body.len() + chunk.len() > max_size {
            return Err(format!("it is over {max_size} bytes"));
        }
        body.extend_from_slice(&chunk);
    }
    Ok((response.headers().clone(), body.into()))
}

pub async fn resolve(url: &Url) -> std::io::Result<Vec<SocketAddr>> {
    let port = url.port_or_known_default().unwrap_or_default();
    Ok(match url.host().ok_or(std::io::ErrorKind::InvalidInput)? {
        Host::Domain(name) => tokio::net::lookup_host((name, port)).await?.collect(),
        Host::Ipv4(address) => vec![(address, port).into()],
        Host::Ipv6(address) => vec![(address, port).into()],
    })
}

#[cfg(test)]
mod tests {
    use super::is_public;

    #[test]
    fn only_addresses_of_the_public_internet_pass() {
        let private = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.8.8.8 168.63.129.16 \
            169.254.169.254 172.16.0.1 172.31.255.255 192.0.0.192 192.0.2.1 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 \
            255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:8.8.8.8 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 \
            64:ff9b::8.8.8.8 64:ff9b:1::1 100::1 2001::1 2001:db8::1 2002:7f00:1:: 2a00::5efe:10.0.0.1 fc00::1 \
            fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["1.1.1.1", "100.128.0.1", "172.32.0.1", "2606:4700::1111", "2001:4860:4860::8888"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
