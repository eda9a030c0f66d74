//! What `check --connect` says of upstreams that sign each user in.

use super::caller::CommandCaller;
use super::direct_upstreams::{self, DirectUpstreams};
use crate::call::Failure;
use crate::config::{AuthorizationCode, Registration, UpstreamConfig, UpstreamKind};
use crate::connections::{UserConnections, discovery, flow, registration};
use crate::routing::{Route, Target};
use crate::store::{StoreError, StoreLocation};
use crate::telemetry::escape_invisible;
use crate::wire::json::Json;

/// Says how users will connect, or why they can't. It registers nothing.
pub async fn examine(upstreams: &DirectUpstreams, connections: &UserConnections) -> Result<String, String> {
    let own_url = &upstreams.own_url();
    let page = match upstreams.runtime.config.login() {
        Some(_) => format!("users connect at {own_url}{}", connections.page_path()),
        None => format!("you connect with `trunkline connect {}`", connections.config.name),
    };
    let (Some(settings), Some(authority)) =
        (connections.config.authorization_code(), flow::authority_of(connections).await)
    else {
        return Ok(page);
    };
    let callback = connections.oauth_url(own_url, "callback");
    let authority = authority.map_err(|why| escape_invisible(&why))?;
    if settings.client_id.is_some() {
        return Ok(format!("{page}; register the redirect URI {callback} there"));
    }
    Ok(match registration::way_in(settings, &authority, &callback)? {
        Registration::Dynamic => format!("{page}, and the gateway registers itself"),
        Registration::Document => {
            format!("{page}, and the service must be able to fetch the gateway's metadata document")
        }
    })
}

/// Opens the store of a gateway with one user, if they have connected anything yet. `check` itself makes no store.
pub fn open_saved_connections(upstreams: &DirectUpstreams) -> Result<(), StoreError> {
    let config = &upstreams.runtime.config;
    let has_file = matches!(StoreLocation::of(config), Ok(StoreLocation::Sqlite(path)) if path.exists());
    let has_own_accounts = config.login().is_none() && config.connects_users();
    if has_file && has_own_accounts { upstreams.open_connections() } else { Ok(()) }
}

/// Lists an MCP server with the one user's saved connection. `None` if they have none.
pub async fn try_saved_connection(route: &Route, target: &Target) -> Option<Result<String, Failure>> {
    let caller = CommandCaller::anonymous();
    route.outbound.connections.as_ref()?.account(&caller.caller).await.ok()?;
    let listed = direct_upstreams::list(route, target, Some(&caller)).await;
    Some(listed.map(|_| "your connection works".into()))
}

/// A child that needs a user's secret can't be started to see whether its command exists.
pub fn missing_command_warning(upstream: &UpstreamConfig) -> Option<String> {
    let command =
        upstream.command.as_ref().filter(|command| !command.contains('/') && upstream.connects_users())?;
    let is_found =
        std::env::split_paths(&std::env::var_os("PATH")?).any(|folder| folder.join(command).is_file());
    (!is_found).then(|| format!("the command `{command}` is not on this PATH"))
}

/// The lines to add to an upstream that offers OAuth, and that has no credentials or has had them refused.
pub async fn advice(
    upstreams: &DirectUpstreams,
    upstream: &UpstreamConfig,
    is_refused: bool,
) -> Option<String> {
    let has_own_way = !upstream.headers.is_empty() || upstream.takes_callers_credentials();
    if upstream.kind() == UpstreamKind::Stdio
        || upstream.credentials.is_some()
        || upstream.connects_users()
        || has_own_way && !is_refused
    {
        return None;
    }
    let offer = discovery::offer_of(upstream).await?;
    let name = url::form_urlencoded::byte_serialize(upstream.name.as_bytes())
        .collect::<String>()
        .replace('+', "%20");
    let callback = format!("{}/oauth/upstreams/{name}/callback", upstreams.own_url());
    let can_register = offer
        .authority
        .as_ref()
        .is_none_or(|it| registration::way_in(&AuthorizationCode::default(), it, &callback).is_ok());
    let issuer = format!("\n        issuer: {}", escape_invisible(Json::from(&*offer.issuer).text()));
    let (settings, next_step) = match (&offer.authority, can_register) {
        (Some(_), true) => (" {}".into(), String::new()),
        (None, _) => (issuer, "\nIts authorization server can't be used unless it is named, so check that you trust that address.".into()),
        (Some(_), false) => (
            format!("{issuer}\n        client_id: ${{CLIENT_ID}}\n        client_secret: ${{CLIENT_SECRET}}"),
            format!("\nFirst register an application there, with the redirect URI {callback}"),
        ),
    };
    let config = &upstreams.runtime.config;
    let who = match (config.login(), config.auth_config()) {
        (Some(_), _) => String::new(),
        (None, Some(_)) => "\nIt also needs `auth.login`.".into(),
        (None, None) => format!("\nThen run `trunkline connect {}`.", upstream.name),
    };
    Some(format!(
        "It signs users in by OAuth. To let each user connect their own account, add this under `{}`:\n    credentials:\n      \
         authorization_code:{settings}{next_step}{who}",
        upstream.name
    ))
}
