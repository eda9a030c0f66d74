//! `/console/connections/NAME`: the actions with which a user connects their own account at an upstream.

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, RawQuery};
use axum::response::Response;
use http::StatusCode;
use http::request::Parts;

use super::account_page::{AccountOutcome, account_page};
use super::error::{ConsoleResult, Diverted, OrUnavailable};
use super::viewer::{ConsoleForm, Viewer, has_viewer};
use crate::auth::login::FormParams;
use crate::call::{ClientInfo, Door, Request};
use crate::config::Registration;
use crate::connections::registration::{DOCUMENT_ROUTE, client_metadata};
use crate::connections::removal::{self, Removal};
use crate::connections::{UserConnections, flow, secrets};
use crate::doors::oauth::posted_answer;
use crate::doors::pages::{Notice, Site, redirect};
use crate::doors::response::json_response;
use crate::snapshot::CatalogView;
use crate::wire::json::Object;
use crate::wire::revision::{ListKind, Method};

/// The upstreams to which this viewer may connect an account: those that a call of theirs could reach.
pub fn connectable(viewer: &Viewer) -> Vec<&UserConnections> {
    let snapshot = &viewer.site.snapshot;
    let client = ClientInfo::plain(Door::Mcp, Default::default());
    let request = Request::new(viewer.account_holder(), client, Method::Ping, Object::new());
    let view = CatalogView::new(snapshot, &request);
    let routes = snapshot.routes();
    let mut reachable = Vec::new();
    for (id, route) in routes.iter().enumerate() {
        if !route.config.exposes_nothing() && view.may_see_some_of(id, &ListKind::ALL) {
            let settings: Vec<_> =
                route.config.tools.entries().map(|(_, settings)| Some(settings)).chain([None]).collect();
            for settings in &settings {
                reachable
                    .extend(routes.chain(route, settings.as_ref()).map(|hop| hop.route.config.name.clone()));
            }
        }
    }
    routes
        .iter()
        .filter(|route| reachable.contains(&route.config.name))
        .filter_map(|route| route.outbound.connections.as_ref())
        .collect()
}

/// An upstream that policy hides gets the same answer as one that doesn't exist.
fn named<'a>(viewer: &'a Viewer, name: &str) -> Result<&'a UserConnections, Diverted> {
    let found = connectable(viewer).into_iter().find(|connections| connections.config.name == name);
    found.ok_or_else(|| {
        Diverted::to(
            &viewer.site,
            Notice::not_found().leading_to("See your connections", "/console/connections"),
        )
    })
}

fn configured<'a>(site: &'a Site, name: &str) -> Option<&'a UserConnections> {
    site.snapshot.routes().named(name)?.outbound.connections.as_ref()
}

fn back_to_page(viewer: &Viewer, connections: &UserConnections, done: &str) -> Response {
    redirect(&viewer.site.link(&format!("{}?done={done}", connections.page_path())))
}

pub async fn show(viewer: Viewer, Path(name): Path<String>, RawQuery(query): RawQuery) -> ConsoleResult {
    let query = FormParams::parse(query.unwrap_or_default().as_bytes());
    let outcome = query.only("done").map_or(AccountOutcome::None, |done| AccountOutcome::Done(done.into()));
    account_page(&viewer, named(&viewer, &name)?, outcome).await
}

pub async fn connect(Path(name): Path<String>, ConsoleForm { viewer, .. }: ConsoleForm) -> ConsoleResult {
    let connections = named(&viewer, &name)?;
    match flow::begin(
        connections,
        &viewer.account_holder(),
        &connections.oauth_url(&viewer.site.url, "callback"),
    )
    .await
    {
        Ok((address, _)) => Ok(redirect(address.as_str())),
        Err(error) => account_page(&viewer, connections, AccountOutcome::Failed(error)).await,
    }
}

pub async fn save(Path(name): Path<String>, ConsoleForm { viewer, fields }: ConsoleForm) -> ConsoleResult {
    let connections = named(&viewer, &name)?;
    let errors = secrets::save(connections, &viewer.account_holder(), |name| fields.only(name))
        .await
        .or_unavailable(&viewer.site)?;
    if errors.is_empty() {
        return Ok(back_to_page(&viewer, connections, "saved"));
    }
    account_page(&viewer, connections, AccountOutcome::Invalid(errors)).await
}

/// A user can take back what they gave, also once policy has closed the upstream to them.
pub async fn disconnect(Path(name): Path<String>, ConsoleForm { viewer, .. }: ConsoleForm) -> ConsoleResult {
    let removal = match configured(&viewer.site, &name) {
        Some(connections) => removal::disconnect(connections, &viewer.account_holder().id)
            .await
            .or_unavailable(&viewer.site)?,
        None => Removal::NothingToRemove,
    };
    let done = if matches!(removal, Removal::DeletedOnly) { "deleted" } else { "revoked" };
    Ok(match named(&viewer, &name) {
        Ok(connections) => back_to_page(&viewer, connections, done),
        Err(_) => redirect(&viewer.site.link("/console/connections")),
    })
}

/// On loopback the console's cookie isn't sent to `/oauth`, so the answer is passed on to an address that gets it.
pub async fn callback(site: Site, Path(name): Path<String>, mut head: Parts) -> ConsoleResult {
    let query = head.uri.query().map(String::from);
    if !has_viewer(&site) {
        return Ok(pass_on(&site, &name, &query.unwrap_or_default()));
    }
    finish(Viewer::from_request_parts(&mut head, &site.doors).await?, Path(name), RawQuery(query)).await
}

pub async fn posted_callback(site: Site, Path(name): Path<String>, body: Body) -> Response {
    pass_on(&site, &name, &posted_answer(&site, body).await)
}

fn pass_on(site: &Site, name: &str, query: &str) -> Response {
    match configured(site, name) {
        Some(connections) => redirect(&site.link(&format!("{}/finish?{query}", connections.page_path()))),
        None => Notice::not_found().show(site),
    }
}

pub async fn finish(viewer: Viewer, Path(name): Path<String>, RawQuery(query): RawQuery) -> ConsoleResult {
    let connections = named(&viewer, &name)?;
    match flow::finish(
        connections,
        &viewer.account_holder(),
        &FormParams::parse(query.unwrap_or_default().as_bytes()),
    )
    .await
    {
        Ok(()) => Ok(back_to_page(&viewer, connections, "connected")),
        Err(error) => account_page(&viewer, connections, AccountOutcome::Failed(error)).await,
    }
}

/// The gateway's client id metadata document for one upstream, which that upstream's authorization server fetches.
pub async fn client_document(site: Site, Path(name): Path<String>) -> Response {
    let uses_document = |connections: &&UserConnections| {
        let settings = connections.config.authorization_code();
        settings.is_some_and(|settings| {
            settings.client_id.is_none() && settings.registration().contains(&Registration::Document)
        })
    };
    let Some(connections) = configured(&site, &name).filter(uses_document) else {
        return Notice::not_found().show(&site);
    };
    let metadata = client_metadata(&connections.oauth_url(&site.url, "callback"), "none");
    json_response(
        StatusCode::OK,
        metadata.with("client_id", connections.oauth_url(&site.url, DOCUMENT_ROUTE)),
    )
}
