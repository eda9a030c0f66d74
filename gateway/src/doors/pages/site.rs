//! The gateway as one browser's request finds it.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use http::HeaderMap;
use http::request::Parts;

use crate::auth::login::AuthorizationServer;
use crate::config::Settings;
use crate::doors::address::path_prefix;
use crate::doors::state::DoorState;
use crate::snapshot::Snapshot;

pub struct Site {
    pub doors: DoorState,
    pub snapshot: Arc<Snapshot>,
    pub headers: HeaderMap,
    /// The gateway's one URL, with no trailing slash. It is also the OAuth issuer.
    pub url: String,
}

impl FromRequestParts<DoorState> for Site {
    type Rejection = Infallible;

    async fn from_request_parts(head: &mut Parts, doors: &DoorState) -> Result<Site, Infallible> {
        Ok(Site::new(doors, doors.gateway().snapshot(), head.headers.clone()))
    }
}

impl Site {
    pub fn new(doors: &DoorState, snapshot: Arc<Snapshot>, headers: HeaderMap) -> Site {
        Site { url: doors.address.own_url(snapshot.config()), doors: doors.clone(), snapshot, headers }
    }

    pub fn settings(&self) -> &Settings {
        self.snapshot.config()
    }

    /// The address of one of the gateway's own paths, for a link or a redirect.
    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", path_prefix(self.settings()))
    }

    /// The gateway's URL as this browser knows it.
    pub fn visited_url(&self) -> String {
        self.doors.address.base_url(self.settings(), &self.headers)
    }

    /// `None` without `auth.login`.
    pub fn authorization_server(&self) -> Option<AuthorizationServer> {
        let runtime = &self.snapshot.runtime;
        Some(AuthorizationServer {
            login: runtime.authenticator.login.clone()?,
            accounts: runtime.accounts.clone()?,
            sealer: runtime.sealer.clone()?,
            issuer: self.url.clone(),
        })
    }
}
