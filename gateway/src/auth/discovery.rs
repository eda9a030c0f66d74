//! Finds an issuer's metadata.

use std::time::Duration;

use http::HeaderMap;
use indexmap::IndexSet;
use url::Url;

use crate::config::HttpUrl;
use crate::net::client::HttpClient;
use crate::wire::json::Json;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_SIZE: usize = 1 << 20;

/// Which kind of metadata is looked for first.
#[derive(Clone, Copy)]
pub enum MetadataOrder {
    /// For an identity provider, whose ID tokens only OpenID Connect discovery describes.
    OpenIdFirst,
    /// As the MCP specification has a client look, by RFC 8414.
    OAuthFirst,
}

/// Fetches the first metadata that is found at this issuer's well-known addresses.
pub async fn fetch_metadata(client: &HttpClient, issuer: &str, order: MetadataOrder) -> Result<Json, String> {
    let url = issuer.parse::<HttpUrl>()?.0;
    let path = url.path().trim_end_matches('/');
    let oauth = format!("/.well-known/oauth-authorization-server{path}");
    let (inserted, appended) = (
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    );
    let paths = IndexSet::from(match order {
        MetadataOrder::OpenIdFirst => [appended, oauth, inserted],
        MetadataOrder::OAuthFirst => [oauth, inserted, appended],
    });
    let mut first_error = None;
    for path in paths {
        match get_json(client, &url.join(&path).map_err(|error| error.to_string())?).await {
            Ok(metadata) => return Ok(metadata),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_default())
}

/// Fetches the metadata, and checks that it is this issuer's.
pub async fn issuer_metadata(
    client: &HttpClient,
    issuer: &str,
    order: MetadataOrder,
) -> Result<Json, String> {
    let metadata = fetch_metadata(client, issuer, order).await?;
    match metadata.string("issuer") {
        Some(named) if named == issuer => Ok(metadata),
        // Entra ID's `common` and `organizations` name a template, which no token has as its issuer.
        Some(named) if named.contains("{tenantid}") => Err(format!(
            "it stands for many tenants; name one, or add a `jwt` entry for each tenant, with its id in {named:?}"
        )),
        named => Err(format!(
            "its metadata names the issuer {:?}; set `issuer` to exactly that",
            named.unwrap_or_default()
        )),
    }
}

/// An endpoint in an issuer's metadata. Secrets go there, so it must be HTTPS, unless both are on loopback.
pub fn endpoint(metadata: &Json, name: &str) -> Result<Url, String> {
    let url = metadata.string(name).and_then(|text| text.parse::<HttpUrl>().ok());
    let url = url.ok_or_else(|| format!("its metadata has no {name}"))?;
    let issuer = metadata.string("issuer").and_then(|text| text.parse::<HttpUrl>().ok());
    if url.0.scheme() == "https" || (url.is_loopback() && issuer.is_some_and(|issuer| issuer.is_loopback())) {
        Ok(url.0)
    } else {
        Err(format!("its {name} is not https"))
    }
}

/// The strings in a list of the metadata. `None` if it doesn't have that list.
pub fn listed(metadata: &Json, name: &str) -> Option<Vec<String>> {
    Some(metadata.get(name)?.items().filter_map(|item| item.as_str().map(String::from)).collect())
}

/// The MCP specification has a client refuse a server that doesn't promise to check PKCE.
pub fn require_pkce(metadata: &Json) -> Result<(), String> {
    let methods = listed(metadata, "code_challenge_methods_supported").unwrap_or_default();
    if methods.iter().any(|method| method == "S256") {
        Ok(())
    } else {
        Err("its metadata doesn't offer PKCE with S256".into())
    }
}

/// Whether the `iss` parameter that came with a code fits this issuer (RFC 9207). It may be missing only if the issuer
/// doesn't promise it.
pub fn is_answer_from(metadata: &Json, named_issuer: Option<&str>) -> bool {
    match named_issuer {
        Some(named) => metadata.get("issuer").is_some_and(|issuer| issuer.is_str(named)),
        None => {
            !metadata.get("authorization_response_iss_parameter_supported").is_some_and(|flag| flag.is_true())
        }
    }
}

/// `None` if the metadata lists no scopes.
pub fn offers_offline_access(metadata: &Json) -> Option<bool> {
    listed(metadata, "scopes_supported").map(|scopes| scopes.iter().any(|scope| scope == "offline_access"))
}

/// The parameters that make a provider give a refresh token.
pub fn refresh_token_params(metadata: &Json, scope: &str) -> Vec<(&'static str, &'static str)> {
    // Entra ID needs no prompt, and with one it refuses users who may not consent for themselves.
    let is_entra_id =
        metadata.get("tenant_region_scope").is_some() || metadata.get("cloud_instance_name").is_some();
    if is_entra_id {
        Vec::new()
    } else if scope.split(' ').any(|scope| scope == "offline_access") {
        // OpenID Connect Core, section 11.
        vec![("prompt", "consent")]
    } else if offers_offline_access(metadata) == Some(false) {
        // Google's way.
        vec![("access_type", "offline"), ("prompt", "consent")]
    } else {
        Vec::new()
    }
}

pub async fn get_json(client: &HttpClient, url: &Url) -> Result<Json, String> {
    match client.fetch(url, &HeaderMap::new(), None, FETCH_TIMEOUT, MAX_DOCUMENT_SIZE).await? {
        (status, body) if status.is_success() => {
            Json::parse(body).map_err(|_| format!("{} is not JSON", url.path()))
        }
        (status, _) => Err(format!("{} answered {status}", url.path())),
    }
}
