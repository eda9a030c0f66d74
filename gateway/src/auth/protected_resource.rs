//! Finds out from a server where its tokens come from (RFC 9728).

use std::time::Duration;

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::Url;

use super::discovery::{get_json, listed};
use crate::net::client::{Address, HttpClient};
use crate::wire::json::Json;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct ResourceMetadata {
    /// What to ask for as `resource`.
    pub resource: String,
    /// The first of its authorization servers.
    pub issuer: String,
    pub scopes: Vec<String>,
}

impl ResourceMetadata {
    /// The document must be about `url`: otherwise one server could have a token for another sent to it.
    pub fn read(document: &Json, url: &Url) -> Result<ResourceMetadata, String> {
        let resource = document.string("resource").unwrap_or_default();
        if !covers(&resource, url) {
            return Err(format!(
                "its metadata is for another address, {resource:.200}; use that one, if you trust it"
            ));
        }
        let issuer = listed(document, "authorization_servers").and_then(|issuers| issuers.into_iter().next());
        Ok(ResourceMetadata {
            resource,
            issuer: issuer.ok_or("its metadata names no authorization server")?,
            scopes: listed(document, "scopes_supported").unwrap_or_default(),
        })
    }
}

/// Sends a GET that does nothing, to see whether the server takes this token, or needs one. Gives the status and headers.
pub async fn probe(
    client: &HttpClient,
    url: &Url,
    token: Option<&str>,
) -> Result<(StatusCode, HeaderMap), String> {
    let bearer = token.and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
    let headers = || bearer.clone().map(|value| (AUTHORIZATION, value)).into_iter().collect();
    let address = Address::new(url.clone());
    let sent =
        tokio::time::timeout(PROBE_TIMEOUT, client.send(Method::GET, &address, headers, Default::default()))
            .await;
    let response =
        sent.map_err(|_| format!("no answer within {PROBE_TIMEOUT:?}"))?.map_err(|error| error.cause)?;
    Ok((response.status, response.headers))
}

/// A parameter of a `WWW-Authenticate` challenge, quoted or not.
pub fn challenge_param(headers: &HeaderMap, name: &str) -> Option<String> {
    headers.get_all(WWW_AUTHENTICATE).iter().find_map(|value| {
        let mut rest = value.to_str().ok()?;
        loop {
            let (before, after) = rest.split_once('=')?;
            let (value, next) = match after.trim_start().strip_prefix('"') {
                Some(quoted) => quoted.split_once('"')?,
                None => after.split_once(',').unwrap_or((after, "")),
            };
            if before.trim_end().rsplit([' ', ',']).next()?.eq_ignore_ascii_case(name) {
                return Some(value.trim().into());
            }
            rest = next;
        }
    })
}

/// Fetches the metadata from where the challenge said, or else from the well-known addresses.
pub async fn fetch_document(client: &HttpClient, url: &Url, hint: Option<&str>) -> Result<Json, String> {
    let well_known = |path: &str| {
        format!("{}/.well-known/oauth-protected-resource{path}", url.origin().ascii_serialization())
    };
    let addresses = hint.map_or_else(
        || vec![well_known(url.path().trim_end_matches('/')), well_known("")],
        |hint| vec![hint.into()],
    );
    let mut found = Err(String::new());
    for address in addresses {
        if found.is_err() {
            found =
                get_json(client, &Url::parse(&address).map_err(|_| "its resource_metadata is not a URL")?)
                    .await;
        }
    }
    found
}

/// Whether `url` is `resource`, or lies under it.
fn covers(resource: &str, url: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let rest = url.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == url.origin() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_never_read_out_of_anothers_quoted_value() {
        let challenge =
            r#"Bearer error_description="no scope=admin, here", Scope="a b", error=invalid_token"#;
        let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, HeaderValue::from_static(challenge))]);
        assert_eq!(challenge_param(&headers, "scope").as_deref(), Some("a b"));
        assert_eq!(challenge_param(&headers, "error").as_deref(), Some("invalid_token"));
        assert_eq!(challenge_param(&headers, "resource_metadata"), None);
    }
}
