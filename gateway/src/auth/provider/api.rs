//! Reads a provider's API with a user's access token.

use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION};
use http::{HeaderMap, HeaderValue, StatusCode};
use url::Url;

use super::error::ProviderError;
use crate::net::client::{HttpClient, JSON};
use crate::wire::json::Json;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLY_SIZE: usize = 1 << 20;

/// Gives the reply's status and JSON, which is `null` if it has none. A 401 refuses the user.
pub async fn get(
    client: &HttpClient,
    url: &Url,
    access_token: &str,
) -> Result<(StatusCode, Json), ProviderError> {
    let bearer = HeaderValue::try_from(format!("Bearer {access_token}"))
        .map_err(|_| ProviderError::Invalid("its access token is no header value".into()))?;
    let headers = HeaderMap::from_iter([(AUTHORIZATION, bearer), (ACCEPT, JSON)]);
    let fetched = client.fetch(url, &headers, None, TIMEOUT, MAX_REPLY_SIZE).await;
    match fetched.map_err(|cause| ProviderError::Unavailable(format!("{}: {cause}", url.path())))? {
        (StatusCode::UNAUTHORIZED, _) => Err(ProviderError::Refused(format!("{} answered 401", url.path()))),
        (status, body) => Ok((status, Json::parse(body).unwrap_or(Json::NULL))),
    }
}

/// As `get`, where only a success will do.
pub async fn get_required(client: &HttpClient, url: &Url, access_token: &str) -> Result<Json, ProviderError> {
    match get(client, url, access_token).await? {
        (status, body) if status.is_success() && !body.is_null() => Ok(body),
        (status, _) => {
            Err(ProviderError::Unavailable(format!("{} answered {status}, with no usable JSON", url.path())))
        }
    }
}
