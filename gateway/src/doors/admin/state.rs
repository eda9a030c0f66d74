//! The state that the admin routes report on.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::ArcSwapOption;
use serde::Serialize;

use crate::gateway::Gateway;

/// The gateway, and the facts about the process that it doesn't hold itself.
pub struct AdminState {
    pub gateway: Arc<Gateway>,
    pub started: SystemTime,
    /// `None` until the first reload.
    pub last_reload: ArcSwapOption<ReloadStatus>,
}

/// How a reload ended, as `/status.json` shows it.
#[derive(Serialize)]
pub struct ReloadStatus {
    pub time: String,
    pub ok: bool,
    pub error: Option<String>,
    /// The files that `error` is about.
    #[serde(skip)]
    pub faulty_files: Vec<Arc<Path>>,
    /// Whether the main file's revocations are in force, although the reload was refused.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub revocations_applied: bool,
    /// The keys whose change was not applied.
    pub needs_restart: Vec<&'static str>,
}

impl AdminState {
    pub fn new(gateway: Arc<Gateway>) -> AdminState {
        AdminState { gateway, started: SystemTime::now(), last_reload: None.into() }
    }

    /// Whether a load balancer should send requests here.
    pub(super) fn is_ready(&self) -> bool {
        self.gateway.snapshot().is_settled && !self.gateway.draining.is_cancelled()
    }
}
