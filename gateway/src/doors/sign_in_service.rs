//! The part of the main listener that `auth.login` and the console turn on. While they are off, their paths are
//! ordinary ones, which `rest.execute_path` may use.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::response::Response;
use http::header::ORIGIN;
use http::{Method, StatusCode};
use tower::ServiceExt;

use super::pages::{Notice, Site, asset_routes};
use super::refusal::Refusal;
use super::state::DoorState;
use super::{console, guard, oauth, panics, well_known};
use crate::config::Settings;
use crate::snapshot::Snapshot;

#[derive(Clone, Copy)]
pub enum SignInRoute {
    /// For OAuth clients, from any origin.
    Endpoint,
    /// For people, whose forms must come from the gateway's own pages.
    Page,
}

impl SignInRoute {
    pub fn of(settings: &Settings, path: &str) -> Option<SignInRoute> {
        if path == "/mcp" {
            None
        } else if settings.login().is_some() && oauth::is_endpoint_path(path) {
            Some(SignInRoute::Endpoint)
        } else {
            let is_page = path.starts_with("/oauth/") || console::is_console_path(path);
            (is_page && settings.has_console()).then_some(SignInRoute::Page)
        }
    }
}

pub struct SignInService {
    doors: DoorState,
    endpoints: Router,
    pages: Router,
}

impl SignInService {
    pub fn new(doors: &DoorState) -> SignInService {
        let endpoints = oauth::endpoint_routes()
            .merge(well_known::routes())
            .method_not_allowed_fallback(async || Refusal::method_not_allowed().into_problem())
            .layer(panics::catch_layer(Refusal::into_problem))
            .layer(guard::cors_layer());
        let pages = oauth::browser_routes()
            .merge(console::routes())
            .merge(asset_routes())
            .fallback(async |site: Site| {
                Notice::not_found().leading_to("Go to the console", "/console").show(&site)
            })
            .method_not_allowed_fallback(async |site: Site| {
                let notice = Notice::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "This is not a page",
                    "A button in the console leads here.",
                );
                notice.leading_to("Go to the console", "/console").show(&site)
            })
            .layer(panics::catch_layer(Refusal::into_problem));
        SignInService {
            doors: doors.clone(),
            endpoints: endpoints.with_state(doors.clone()),
            pages: pages.with_state(doors.clone()),
        }
    }

    pub async fn serve(&self, route: SignInRoute, snapshot: Arc<Snapshot>, request: Request) -> Response {
        let headers = request.headers();
        if let Err(refusal) = guard::check_host(snapshot.config(), self.doors.address, headers) {
            return refusal.into_problem();
        }
        // An authorization server's own page may post to a callback, which only redirects.
        let is_callback =
            request.uri().path().starts_with("/oauth/") && request.uri().path().ends_with("/callback");
        let is_action = !matches!(*request.method(), Method::GET | Method::HEAD) && !is_callback;
        // CORS would keep the page from such a script, but a proxy in front may allow every origin.
        let is_read_by_script = console::is_console_path(request.uri().path())
            && headers.get("sec-fetch-mode").is_none_or(|mode| mode != "navigate");
        let is_foreign = headers.contains_key(ORIGIN)
            && !guard::is_own_origin(snapshot.config(), self.doors.address, headers);
        let router = match route {
            SignInRoute::Endpoint => &self.endpoints,
            SignInRoute::Page if is_foreign && (is_action || is_read_by_script) => {
                let notice = Notice::new(
                    StatusCode::FORBIDDEN,
                    "That is not allowed",
                    "The request came from another site, so nothing was changed.",
                );
                return notice.show(&Site::new(&self.doors, snapshot, headers.clone()));
            }
            SignInRoute::Page => &self.pages,
        };
        drop(snapshot);
        let Ok(response) = router.clone().oneshot(request).await;
        response
    }
}
