//! Finds the client that a `client_id` names, however it is known.

use std::sync::Arc;

use super::documents::{ClientDocuments, DocumentUrl};
use super::error::OAuthError;
use super::redirects;
use super::registration::{RegisteredClient, short_name};
use crate::auth::accounts::{ClientIdentity, ClientSource};
use crate::config::{ClientConfig, LoginConfig, Registration};
use crate::util::crypto::{are_equal_secrets, hex, sha256};

/// A client that may start a sign-in.
pub struct KnownClient {
    pub identity: ClientIdentity,
    /// Those of its redirect URIs that the config allows.
    pub redirect_uris: Vec<String>,
}

enum ClientLookup<'a> {
    Configured(&'a ClientConfig),
    Document(DocumentUrl),
    Dynamic(RegisteredClient),
}

fn look_up<'a>(login: &'a LoginConfig, client_id: &str) -> Option<ClientLookup<'a>> {
    let configured = login.clients.iter().find(|client| client.client_id == client_id);
    let registered = || RegisteredClient::from_id(client_id).filter(|_| login.offers(Registration::Dynamic));
    configured
        .map(ClientLookup::Configured)
        .or_else(|| DocumentUrl::parse(login, client_id).map(ClientLookup::Document))
        .or_else(|| registered().map(ClientLookup::Dynamic))
}

fn digest_of(text: &str) -> String {
    hex(&sha256(text.as_bytes()))
}

/// The error says, for a page, why the client can't be used.
pub async fn find(
    login: &LoginConfig,
    documents: &Arc<ClientDocuments>,
    client_id: &str,
) -> Result<KnownClient, &'static str> {
    let unknown = "The gateway doesn't know it. Remove the gateway from the application, and add it again. If that \
                   doesn't help, ask the gateway's operator to allow the application.";
    let (name, mut redirect_uris, source) = match look_up(login, client_id).ok_or(unknown)? {
        ClientLookup::Configured(client) => {
            let name = client.name.clone().unwrap_or_else(|| client_id.into());
            (name, client.redirect_uris.clone(), ClientSource::Configured(client_id.into()))
        }
        ClientLookup::Document(url) => {
            let document = documents.get(url).await?;
            (document.name.clone(), document.redirect_uris.clone(), ClientSource::Document(client_id.into()))
        }
        ClientLookup::Dynamic(client) => {
            (short_name(&client.name), client.redirect_uris, ClientSource::Dynamic)
        }
    };
    if !matches!(source, ClientSource::Configured(_)) {
        redirect_uris.retain(|uri| redirects::is_allowed(login, uri));
    }
    Ok(KnownClient { identity: ClientIdentity { digest: digest_of(client_id), name, source }, redirect_uris })
}

/// Checks a client's secret, if it has one, and gives its `ClientIdentity::digest`. No document is fetched, so a
/// client's host can be down without signing anyone out.
pub fn authenticate(
    login: &LoginConfig,
    client_id: &str,
    secret: Option<&str>,
) -> Result<String, OAuthError> {
    let refused = |advice| OAuthError::new("invalid_client", advice);
    let expected = match look_up(login, client_id)
        .ok_or_else(|| refused("This client is not known here. Register again."))?
    {
        ClientLookup::Configured(client) => {
            client.client_secret.as_ref().map(|secret| digest_of(secret.expose()))
        }
        ClientLookup::Document(_) => None,
        ClientLookup::Dynamic(client) => client.secret_digest,
    };
    if expected.is_some_and(|expected| {
        !secret.is_some_and(|secret| are_equal_secrets(&digest_of(secret), &expected))
    }) {
        return Err(refused("The client's secret is missing or wrong."));
    }
    Ok(digest_of(client_id))
}

/// Whether the config still allows a client that signed in earlier, by way of this redirect URI.
pub fn is_still_allowed(login: &LoginConfig, source: &ClientSource, redirect_uri: &str) -> bool {
    let is_known = match source {
        ClientSource::Configured(client_id) | ClientSource::Document(client_id) => {
            match look_up(login, client_id) {
                Some(ClientLookup::Configured(client)) => {
                    return client.redirect_uris.iter().any(|uri| redirects::matches(uri, redirect_uri));
                }
                found => found.is_some(),
            }
        }
        ClientSource::Dynamic => login.offers(Registration::Dynamic),
    };
    is_known && redirects::is_allowed(login, redirect_uri)
}
