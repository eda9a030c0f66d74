//! One interface over every kind of upstream.

use std::sync::Arc;

use super::{AttemptState, Identity, Outbound, Signals, UpstreamCall, mcp, rest, scripts};
use crate::call::{Blame, CallResult, Failure, boxed};
use crate::catalog::Listing;
use crate::config::{HttpUrl, UpstreamConfig, UpstreamKind};
use crate::net::client::HttpClient;
use crate::wire::revision::Revision;

/// One address or command of a configured upstream.
pub enum Upstream {
    Mcp(mcp::McpUpstream),
    Rest(rest::RestUpstream),
    Scripts(Arc<UpstreamConfig>),
}

impl Upstream {
    /// With `one_client`, the whole gateway serves a single client, so even a shared session is that client's.
    pub fn new(
        outbound: Arc<Outbound>,
        client: Arc<HttpClient>,
        url: Option<&HttpUrl>,
        api: Option<Arc<rest::Description>>,
        signals: Arc<Signals>,
        one_client: bool,
    ) -> Upstream {
        match outbound.config.kind() {
            UpstreamKind::Rest => Upstream::Rest(rest::RestUpstream::new(outbound, client, url, api)),
            UpstreamKind::Script => Upstream::Scripts(outbound.config.clone()),
            _ => Upstream::Mcp(mcp::McpUpstream::new(outbound, client, url, signals, one_client)),
        }
    }

    pub async fn send(&self, call: UpstreamCall<'_>, attempt_state: &AttemptState) -> CallResult {
        match self {
            Upstream::Mcp(server) => server.send(call, attempt_state).await,
            Upstream::Rest(backend) => boxed(|| backend.send(call, attempt_state)).await,
            Upstream::Scripts(_) => Err(Failure::not_found("An upstream of scripts has only tools.")),
        }
    }

    /// Reads the shared lists, or with `identity` that caller's own.
    pub async fn list(&self, identity: Option<&Arc<Identity>>) -> Result<Listing, Failure> {
        match self {
            Upstream::Mcp(server) => server.list(identity).await,
            Upstream::Rest(backend) => backend.list().await,
            // The snapshot works out which of them only read.
            Upstream::Scripts(config) => Ok(scripts::listing(config, |_| false)),
        }
    }

    /// Like `list`, for a caller that won't try again: an expired session or token is renewed once.
    pub async fn list_with_renewal(&self, identity: Option<&Arc<Identity>>) -> Result<Listing, Failure> {
        match self.list(identity).await {
            Err(failure) if failure.blame == Blame::Stale => self.list(identity).await,
            listed => listed,
        }
    }

    pub fn has_probe(&self) -> bool {
        match self {
            Upstream::Mcp(server) => server.has_probe(),
            Upstream::Rest(backend) => backend.has_probe(),
            Upstream::Scripts(_) => false,
        }
    }

    pub async fn probe(&self) -> Result<(), Failure> {
        match self {
            Upstream::Mcp(server) => server.probe().await,
            Upstream::Rest(backend) => backend.probe().await,
            Upstream::Scripts(_) => Ok(()),
        }
    }

    pub fn as_mcp(&self) -> Option<&mcp::McpUpstream> {
        if let Upstream::Mcp(server) = self { Some(server) } else { None }
    }

    pub fn as_rest(&self) -> Option<&rest::RestUpstream> {
        if let Upstream::Rest(backend) = self { Some(backend) } else { None }
    }

    pub fn revision(&self) -> Option<Revision> {
        self.as_mcp()?.revision()
    }
}
