//! The state that the main listener's handlers share.

use std::sync::Arc;

use super::address::ListenerAddress;
use super::admin::AdminState;
use super::mcp::McpDoor;
use crate::gateway::Gateway;

/// The axum state of the main listener.
#[derive(Clone)]
pub struct DoorState {
    pub mcp: Arc<McpDoor>,
    pub admin: Arc<AdminState>,
    pub address: ListenerAddress,
}

impl DoorState {
    pub fn gateway(&self) -> &Arc<Gateway> {
        &self.mcp.gateway
    }
}
