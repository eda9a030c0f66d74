//! What a listener serves, and the state that its connections share.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::response::Response;
use hyper::body::Incoming;

use super::tls::ReloadableTls;
use crate::doors::PublicService;
use crate::doors::admin::AdminService;
use crate::gateway::Gateway;

/// The HTTP service behind a listener.
pub enum ListenerService {
    Public(PublicService),
    Admin(AdminService),
}

impl ListenerService {
    pub async fn serve(&self, request: http::Request<Incoming>, peer: Option<IpAddr>) -> Response {
        match self {
            ListenerService::Public(public) => public.serve(request, peer).await,
            ListenerService::Admin(admin) => Box::pin(admin.serve(request.map(Body::new))).await,
        }
    }

    /// The listener's name in the log.
    pub fn name(&self) -> &'static str {
        match self {
            ListenerService::Public(_) => "mcp",
            ListenerService::Admin(_) => "admin",
        }
    }

    /// The admin listener stays open through a drain, so that `/readyz` can report it.
    pub fn stops_on_drain(&self) -> bool {
        matches!(self, ListenerService::Public(_))
    }
}

/// What one listener's connections share.
pub struct ListenerState {
    pub service: ListenerService,
    pub gateway: Arc<Gateway>,
    pub tls: Option<ReloadableTls>,
}
