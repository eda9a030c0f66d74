//! What `check --connect` says of upstreams that sign each user in.

use super::direct_upstreams::DirectUpstreams;
use crate::config::{AuthorizationCode, Registration, UpstreamConfig, UpstreamKind};
use crate::connections::{UserConnections, discovery, flow, registration};
use crate::telemetry::escape_invisible;
use crate::wire::json::Json;

/// Says how users will connect, or why they can't. It registers nothing.
pub async fn examine(connections: &UserConnections, own_url: &str) -> Result<String, String> {
    let page = format!("users connect at {own_url}{}", connections.page_path());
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
