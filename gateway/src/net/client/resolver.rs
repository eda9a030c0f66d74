//! Finds the addresses that a client connects to.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use crate::config::is_link_local;

/// The system's resolver, with one client's exceptions.
#[derive(Clone, Default)]
pub struct HostResolver {
    /// A host name that means only this one of its addresses.
    pub pinned: Option<(Arc<str>, IpAddr)>,
    pub refuses_link_local: bool,
}

impl HostResolver {
    pub async fn addresses(&self, host: &str, port: u16) -> io::Result<std::vec::IntoIter<SocketAddr>> {
        let addresses: Vec<SocketAddr> = match &self.pinned {
            Some((name, address)) if **name == *host => vec![(*address, port).into()],
            _ => tokio::net::lookup_host((host, port)).await?.collect(),
        };
        addresses.iter().try_for_each(|address| self.check(address.ip()))?;
        Ok(addresses.into_iter())
    }

    /// Checks a host that may be an address, for which the HTTP libraries ask no resolver.
    pub fn check_literal(&self, host: Option<&str>) -> io::Result<()> {
        let address =
            host.filter(|_| self.refuses_link_local).and_then(|it| it.trim_matches(['[', ']']).parse().ok());
        address.map_or(Ok(()), |address| self.check(address))
    }

    fn check(&self, address: IpAddr) -> io::Result<()> {
        if self.refuses_link_local && is_link_local(address) {
            return Err(io::Error::other("a delegated upstream can't reach a link-local address"));
        }
        Ok(())
    }
}

impl reqwest::dns::Resolve for HostResolver {
    fn resolve(&self, name: reqwest::dns::Name) -> reqwest::dns::Resolving {
        let resolver = self.clone();
        // reqwest puts the URL's port in the place of 0.
        Box::pin(
            async move { Ok(Box::new(resolver.addresses(name.as_str(), 0).await?) as reqwest::dns::Addrs) },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::HostResolver;

    #[tokio::test]
    async fn a_name_that_leads_to_a_link_local_address_is_refused_before_any_connection() {
        let pinned = Some(("team.example".into(), [169, 254, 0, 9].into()));
        let confined = HostResolver { pinned: pinned.clone(), refuses_link_local: true };
        assert!(confined.addresses("team.example", 80).await.is_err());
        assert!(confined.check_literal(Some("[fe80::1]")).is_err());
        assert!(confined.addresses("127.0.0.1", 80).await.is_ok());
        let free = HostResolver { pinned, refuses_link_local: false };
        assert!(free.addresses("team.example", 80).await.is_ok());
    }
}
