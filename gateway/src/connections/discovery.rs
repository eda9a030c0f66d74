//! Finds an upstream's authorization server, from the config and from what the upstream says of itself. Each error
//! goes on from "it", the upstream, and says what to set.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use url::Url;

use super::address_rule::AddressRule;
use super::oauth::UpstreamOAuth;
use crate::auth::discovery::{self, MetadataOrder};
use crate::auth::protected_resource::{self, ResourceMetadata, challenge_param};
use crate::config::{AuthorizationCode, HttpUrl, UpstreamConfig, UpstreamKind};
use crate::net::client::{Address, HttpClient, JSON};
use crate::wire::json::Json;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// A request that every MCP server guards, if it guards anything but calls.
const PROBE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;

/// All that a sign-in at an upstream needs to know.
pub struct UpstreamAuthority {
    /// The authorization server's metadata, or `null` where the config names its endpoints.
    pub metadata: Json,
    pub authorization_url: Url,
    pub token_url: Url,
    pub revocation_url: Option<Url>,
    pub registration_url: Option<Url>,
    pub resource: Option<String>,
    /// What a first sign-in asks for.
    pub scopes: Vec<String>,
    /// Every scope that the upstream says it has.
    pub offered_scopes: Vec<String>,
}

/// What an upstream says of how to sign in to it.
#[derive(Default)]
struct UpstreamHints {
    metadata: Option<ResourceMetadata>,
    challenged_scope: Option<String>,
}

/// The sign-in that an upstream offers.
pub struct OAuthOffer {
    pub issuer: String,
    /// `None` if the default settings can't use it.
    pub authority: Option<UpstreamAuthority>,
}

/// `None` unless the upstream names an authorization server.
pub async fn offer_of(upstream: &UpstreamConfig) -> Option<OAuthOffer> {
    let oauth = UpstreamOAuth::new(&AuthorizationCode::default(), upstream).ok()?;
    let issuer =
        ask_upstream(&oauth.settings, upstream, &upstream.url.first()?.0).await.ok()?.metadata?.issuer;
    Some(OAuthOffer { issuer, authority: discover(&oauth, upstream).await.ok() })
}

pub(super) async fn discover(
    oauth: &UpstreamOAuth,
    upstream: &UpstreamConfig,
) -> Result<UpstreamAuthority, String> {
    let settings = &oauth.settings;
    let names_endpoints = settings.authorization_url.is_some() && settings.token_url.is_some();
    let hints = match upstream.url.first().filter(|_| !names_endpoints) {
        Some(url) => ask_upstream(settings, upstream, &url.0).await?,
        None => UpstreamHints::default(),
    };
    let (metadata, rule) = match (&settings.issuer, upstream.url.first()) {
        (Some(issuer), _) => {
            let metadata = discovery::fetch_metadata(&oauth.client, issuer, MetadataOrder::OAuthFirst).await;
            let metadata = metadata.map_err(|why| format!("its `issuer` gives no metadata ({why})"))?;
            (metadata, Some(AddressRule::of(&issuer.parse::<HttpUrl>()?.0).await))
        }
        (None, Some(url)) if !names_endpoints => {
            let rule = AddressRule::of(&url.0).await;
            (named_metadata(&oauth.client, &url.0, &hints, &rule).await?, Some(rule))
        }
        (None, _) => (Json::NULL, None),
    };
    let endpoint =
        async |configured: Option<&HttpUrl>, name: &str| match (configured, metadata.string(name), &rule) {
            (Some(url), ..) => Ok(url.0.clone()),
            (None, Some(address), Some(rule)) => rule.check(name, &address).await,
            (None, ..) => Err(format!("its authorization server names no {name}")),
        };
    let token_url = endpoint(settings.token_url.as_ref(), "token_endpoint").await?;
    // The config's secret goes there too, so the upstream alone must not be able to choose it.
    let may_get_secret = |url: &Url| {
        settings.client_secret.is_none()
            || settings.issuer.is_some()
            || settings.revocation_url.is_some()
            || url.origin() == token_url.origin()
    };
    let own_resource = upstream.resource_indicator().filter(|_| upstream.kind() != UpstreamKind::Rest);
    let named_resource = hints.metadata.as_ref().map(|metadata| metadata.resource.clone());
    let offered_scopes = hints.metadata.map(|metadata| metadata.scopes).unwrap_or_default();
    Ok(UpstreamAuthority {
        authorization_url: endpoint(settings.authorization_url.as_ref(), "authorization_endpoint").await?,
        revocation_url: endpoint(settings.revocation_url.as_ref(), "revocation_endpoint")
            .await
            .ok()
            .filter(may_get_secret),
        registration_url: endpoint(None, "registration_endpoint").await.ok(),
        token_url,
        resource: settings
            .resource
            .clone()
            .or(named_resource)
            .or(own_resource)
            .filter(|resource| !resource.is_empty()),
        scopes: first_scopes(settings, hints.challenged_scope, &offered_scopes, &metadata),
        offered_scopes,
        metadata,
    })
}

/// Those of the config, or else of the challenge, or else of the upstream's metadata.
fn first_scopes(
    settings: &AuthorizationCode,
    challenged: Option<String>,
    offered: &[String],
    metadata: &Json,
) -> Vec<String> {
    let mut text = settings.scope.join(" ");
    if text.is_empty() {
        text = challenged.filter(|scope| !scope.trim().is_empty()).unwrap_or_else(|| offered.join(" "));
        // Alone, this scope would replace the server's default ones.
        if !text.is_empty() && discovery::offers_offline_access(metadata) == Some(true) {
            text += " offline_access";
        }
    }
    text.split_whitespace().map(String::from).collect()
}

/// Some servers list their tools with no token, so the metadata is looked for whether or not a challenge comes.
async fn ask_upstream(
    settings: &AuthorizationCode,
    upstream: &UpstreamConfig,
    url: &Url,
) -> Result<UpstreamHints, String> {
    let client = HttpClient::for_upstream(upstream, None)?;
    let challenge = challenge(&client, upstream, url).await?;
    let named = challenge_param(&challenge, "resource_metadata");
    if let Some(address) =
        named.as_ref().filter(|address| Url::parse(address).is_ok_and(|it| it.origin() != url.origin()))
    {
        AddressRule::of(url).await.check("resource_metadata", address).await?;
    }
    let metadata = match protected_resource::fetch_document(&client, url, named.as_deref()).await {
        Ok(document) => {
            // With `resource` in the config, the metadata's own is never sent.
            let expected = settings.resource.as_ref().and_then(|resource| resource.parse().ok());
            Some(
                ResourceMetadata::read(&document, url)
                    .or_else(|why| ResourceMetadata::read(&document, &expected.ok_or(why)?))?,
            )
        }
        Err(why) if named.is_some() && settings.issuer.is_none() => {
            return Err(format!("its resource metadata can't be fetched ({why})"));
        }
        Err(_) => None,
    };
    Ok(UpstreamHints { metadata, challenged_scope: challenge_param(&challenge, "scope") })
}

/// The headers of the 401 that a request with no token gets. Empty if it gets none.
async fn challenge(client: &HttpClient, upstream: &UpstreamConfig, url: &Url) -> Result<HeaderMap, String> {
    let accept = HeaderValue::from_static("application/json, text/event-stream");
    let headers = || HeaderMap::from_iter([(ACCEPT, accept.clone()), (CONTENT_TYPE, JSON)]);
    let address = Address::new(url.clone());
    let requests = [(Method::POST, PROBE), (Method::GET, "")];
    for (method, body) in requests.into_iter().skip(usize::from(upstream.kind() != UpstreamKind::Http)) {
        let sending = client.send(method, &address, headers, bytes::Bytes::from(body).into());
        match tokio::time::timeout(PROBE_TIMEOUT, sending).await {
            Ok(Ok(response)) if response.status == StatusCode::UNAUTHORIZED => return Ok(response.headers),
            Ok(Ok(response)) if !response.status.is_client_error() => break,
            Ok(Ok(_)) => {}
            Ok(Err(error)) => return Err(format!("it can't be reached ({})", error.cause)),
            Err(_) => return Err(format!("it gave no answer within {PROBE_TIMEOUT:?}")),
        }
    }
    Ok(HeaderMap::new())
}

/// The metadata of the authorization server that the upstream names. One of 2025-03-26 names none, and is its own.
async fn named_metadata(
    client: &HttpClient,
    url: &Url,
    hints: &UpstreamHints,
    rule: &AddressRule,
) -> Result<Json, String> {
    let issuer = hints
        .metadata
        .as_ref()
        .map_or_else(|| url.origin().ascii_serialization(), |metadata| metadata.issuer.clone());
    let fetching = async {
        rule.check("authorization server", &issuer).await?;
        let fetched = discovery::fetch_metadata(client, &issuer, MetadataOrder::OAuthFirst).await;
        fetched.map_err(|why| format!("its authorization server gives no metadata ({why})"))
    };
    let metadata = fetching.await.map_err(|why| match hints.metadata {
        Some(_) => why,
        None => {
            "it names no authorization server; set `issuer`, or `authorization_url` and `token_url`".into()
        }
    })?;
    let trust_advice = format!("if you trust that server, set `issuer: {issuer:.300}`");
    match metadata.string("issuer").unwrap_or_default() {
        named if named != issuer => Err(format!(
            "its authorization server's metadata names another issuer, {named:.300}; {trust_advice}"
        )),
        _ if discovery::require_pkce(&metadata).is_err() => {
            Err(format!("its authorization server doesn't offer PKCE; {trust_advice}"))
        }
        _ => Ok(metadata),
    }
}
