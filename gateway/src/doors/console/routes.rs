//! The console's addresses.

use axum::Router;
use axum::routing::{get, post};

use super::{accounts, approvals, calls, connections, keys, overview, sign_in, tools, upstreams, usage};
use crate::doors::state::DoorState;

pub fn is_console_path(path: &str) -> bool {
    path.strip_prefix("/console").is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn routes() -> Router<DoorState> {
    Router::new()
        .route("/console", get(overview::show))
        .route("/console/", get(overview::show))
        .route("/console/sign-in", get(sign_in::by_link).head(async || ()))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console/tools", get(tools::list::show))
        .route("/console/tools/{name}", get(tools::page::show).post(tools::page::submit))
        .route("/console/approvals", get(approvals::list::show))
        .route("/console/approvals/{id}", get(approvals::page::show).post(approvals::page::act))
        .route("/console/calls", get(calls::list::show))
        .route("/console/calls.csv", get(calls::export::download))
        .route("/console/calls/{id}", get(calls::page::show))
        .route("/console/usage", get(usage::page::show))
        .route("/console/usage.csv", get(usage::page::download))
        .route("/console/upstreams", get(upstreams::show))
        .route("/console/connections", get(connections::show))
        .route("/console/connections/{name}", get(accounts::show))
        .route("/console/connections/{name}/connect", post(accounts::connect))
        .route("/console/connections/{name}/finish", get(accounts::finish))
        .route("/console/connections/{name}/save", post(accounts::save))
        .route("/console/connections/{name}/disconnect", post(accounts::disconnect))
        .route("/oauth/upstreams/{name}/callback", get(accounts::callback).post(accounts::posted_callback))
        .route("/oauth/upstreams/{name}/client.json", get(accounts::client_document))
        .route("/console/clients/revoke", post(connections::revoke_client))
        .route("/console/keys", get(keys::show).post(keys::create))
        .route("/console/keys/revoke", post(keys::revoke))
        .route("/console/users/revoke", post(keys::revoke_user))
}
