//! Finds an upstream's targets. The `health` module tracks whether they work, and `selection` picks one for a call.

use std::net::IpAddr;

use crate::config::{Discovered, HttpUrl, UpstreamConfig};

/// Where one target is.
#[derive(Clone, PartialEq)]
pub struct TargetAddress {
    /// `None` for a command, and for an OpenAPI description that names its own servers.
    pub url: Option<HttpUrl>,
    /// With `replicas: dns`, the one of the host's addresses that this target is.
    pub ip: Option<IpAddr>,
}

impl TargetAddress {
    /// A host of `replicas: dns` that has never resolved is a single target, whose calls say why.
    pub fn all_of(upstream: &UpstreamConfig, discovered: &Discovered) -> Vec<TargetAddress> {
        if upstream.url.is_empty() {
            return vec![TargetAddress { url: None, ip: None }];
        }
        let mut targets = Vec::new();
        for url in &upstream.url {
            let at = |ip| TargetAddress { url: Some(url.clone()), ip };
            let host = url.0.domain().filter(|_| upstream.replicas.is_some());
            match host.and_then(|host| discovered.addresses.get(host)) {
                Some(addresses) => targets.extend(addresses.iter().copied().map(Some).map(at)),
                None => targets.push(at(None)),
            }
        }
        targets
    }
}
