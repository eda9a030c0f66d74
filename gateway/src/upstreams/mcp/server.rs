//! What all connections to one MCP server share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use crate::config::UpstreamConfig;
use crate::memory::Overflow;
use crate::net::client::Address;
use crate::net::client::HttpClient;
use crate::upstreams::{Outbound, Signals};
use crate::wire::json::{Json, Outline};
use crate::wire::revision::Revision;

/// One address or command of an MCP upstream.
pub struct McpServer {
    pub outbound: Arc<Outbound>,
    /// The upstream's client, or with `replicas: dns` this replica's own.
    pub client: Arc<HttpClient>,
    /// `None` for a command.
    pub address: Option<Arc<Address>>,
    /// What the last handshake found, so that the next one need not probe.
    pub detected: Mutex<Option<DetectedProtocol>>,
    pub signals: Arc<Signals>,
    /// Some connection has `has_own_tool_change` set.
    pub has_session_with_tool_change: AtomicBool,
    /// What the shared lists of prompts, resources, templates and skills last held.
    pub last_lists: Mutex<[Vec<Json>; 4]>,
    /// Whether the log has named `isolation: shared` as a cure, which it does once.
    pub has_advised_sharing: AtomicBool,
    /// The same for `catalog: caller`.
    pub has_advised_own_catalogs: AtomicBool,
}

/// The revision and transport that a server was found to speak.
#[derive(Clone, Copy)]
pub struct DetectedProtocol {
    pub revision: Revision,
    /// Whether the transport is the HTTP+SSE one of 2024-11-05.
    pub is_legacy_sse: bool,
}

impl McpServer {
    pub fn config(&self) -> &UpstreamConfig {
        &self.outbound.config
    }

    pub fn name(&self) -> &str {
        &self.config().name
    }

    /// Reserves what opening one of its messages may take, from its share of `limits.max_buffered`.
    pub fn reserve_for_members(&self, message: &mut Outline) -> Result<(), Overflow> {
        let reserved = message.reserve_for_members(|| Some(self.outbound.memory_holder.clone()));
        // Of a reply, `TooLarge` would name `limits.max_result`.
        reserved
            .map_err(|overflow| if overflow == Overflow::TooLarge { Overflow::OverShare } else { overflow })
    }

    pub fn is_child_process(&self) -> bool {
        self.address.is_none()
    }
}
