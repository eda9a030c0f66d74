//! `/console/connections`: a user's accounts at upstreams, and the clients that they have signed in.

use axum::extract::RawQuery;
use http::StatusCode;
use maud::{Markup, html};

use super::account_page::{disconnect_form, status_tag};
use super::accounts::connectable;
use super::error::{ConsoleResult, Diverted, OrUnavailable};
use super::frame::{CONNECTIONS, OVERVIEW, confirmation, panel, revoke_cell, table};
use super::viewer::{ConsoleForm, Viewer};
use crate::auth::accounts::grants::{self, StoredGrant};
use crate::auth::login::tokens::is_grant_id;
use crate::doors::pages::redirect;
use crate::doors::pages::widgets::{client_name, client_source, destination, empty_state, moment, tags};

pub async fn show(viewer: Viewer, RawQuery(query): RawQuery) -> ConsoleResult {
    let grants =
        grants::of_user(&viewer.accounts.store, &viewer.user_id()).await.or_unavailable(&viewer.site)?;
    let clients = if viewer.site.settings().login().is_none() {
        empty_state(
            "Clients don't sign in here",
            html! { "An operator can turn that on with " code { "auth.login" } "." },
        )
    } else if grants.is_empty() {
        let advice = html! { a href=(viewer.site.link(OVERVIEW.path)) { "Add the gateway to a client" } ", and it will show here." };
        empty_state("No client is signed in", advice)
    } else {
        let rows = html! { @for stored in &grants { (client_row(&viewer, stored)) } };
        table(&["Client", "Returns to", "Scopes", "Signed in", "Last used", ""], rows)
    };
    let accounts = accounts_panel(&viewer).await?;
    let content = html! {
        @if query.as_deref() == Some("done=revoked") { (confirmation("That client is signed out.")) }
        (accounts)
        (panel("Signed-in clients", "Revoke any that you don't know or no longer use. It stops working within seconds.", clients))
    };
    Ok(CONNECTIONS.show(&viewer, StatusCode::OK, content))
}

/// It lists the upstreams that the user may connect, and any other to which they are still connected.
async fn accounts_panel(viewer: &Viewer) -> Result<Markup, Diverted> {
    let (allowed, holder) = (connectable(viewer), viewer.account_holder());
    let mut rows = Vec::new();
    for connections in
        viewer.site.snapshot.routes().iter().filter_map(|route| route.outbound.connections.as_ref())
    {
        let record = connections.record_of(&holder).await.or_unavailable(&viewer.site)?;
        let is_allowed = allowed.iter().any(|it| std::ptr::eq(*it, connections));
        if !is_allowed && record.is_none() {
            continue;
        }
        let name = &connections.config.name;
        let action = if record.as_ref().is_some_and(|record| connections.is_complete(record)) {
            "Manage"
        } else {
            "Set up"
        };
        rows.push(html! { tr {
            td { strong { (name) } }
            td data-label="Status" { span { (status_tag(connections, record.as_ref())) } }
            td data-label="Last connected" { (moment(record.as_ref().map_or(0, |record| record.connected_at))) }
            td.action {
                @if is_allowed {
                    a.button.compact href=(viewer.site.link(&connections.page_path())) aria-label={ (action) " " (name) } { (action) }
                } @else { (disconnect_form(viewer, connections)) }
            }
        } });
    }
    let list = table(&["Service", "Status", "Last connected", ""], html! { @for row in &rows { (row) } });
    Ok(
        html! { @if !rows.is_empty() { (panel("Your accounts", "Services that act as you, once you have connected them.", list)) } },
    )
}

fn client_row(viewer: &Viewer, stored: &StoredGrant) -> Markup {
    let grant = &stored.grant;
    html! {
        tr {
            td { strong { (client_name(&grant.client)) } p.quiet.small { (client_source(&grant.client)) } }
            td data-label="Returns to" { (destination(&grant.redirect_uri)) }
            td data-label="Scopes" { @if grant.scopes.is_empty() { span.quiet { "None" } } @else { (tags(&grant.scopes)) } }
            td data-label="Signed in" { (moment(grant.created_at)) }
            td data-label="Last used" { (moment(stored.last_used_at)) }
            (revoke_cell(viewer, "/console/clients/revoke", &stored.id, &grant.client.name))
        }
    }
}

pub async fn revoke_client(ConsoleForm { viewer, fields }: ConsoleForm) -> ConsoleResult {
    let mut done = "";
    if let Some(id) = fields.only("id").filter(|id| is_grant_id(id))
        && grants::revoke(&viewer.accounts, id, &viewer.user_id()).await.or_unavailable(&viewer.site)?
    {
        tracing::info!(caller = &*viewer.caller.id, grant = id, "a user signed a client out");
        done = "?done=revoked";
    }
    Ok(redirect(&viewer.site.link(&format!("{}{done}", CONNECTIONS.path))))
}
