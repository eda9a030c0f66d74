//! Client id metadata documents: a client's id is an HTTPS URL, at which it describes itself.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use http::header::CACHE_CONTROL;
use url::Url;

use super::registration::short_name;
use crate::auth::discovery::listed;
use crate::config::{LoginConfig, Registration, UrlPattern};
use crate::net::public_fetch::{self, Reach};
use crate::net::tls;
use crate::util::fair_counter::FairCounter;
use crate::util::single_flight::SingleFlight;
use crate::util::table::Table;
use crate::wire::json::Json;

const MAX_URL_LEN: usize = 512;
const MAX_SIZE: usize = 16 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);
const MIN_TTL: Duration = Duration::from_secs(300);
const MAX_TTL: Duration = Duration::from_secs(86_400);
const MAX_DOCUMENTS: usize = 500;
const MAX_FETCHES: usize = 32;
const MAX_REDIRECT_URIS: usize = 50;
/// The ids of well-known clients. Like those that `client_urls` lists in full, they are fetched however many strangers'
/// URLs are being fetched, so a flood can't keep their users from signing in.
const WELL_KNOWN: [&str; 7] = [
    "https://claude.ai/oauth/claude-code-client-metadata",
    "https://claude.ai/oauth/mcp-oauth-client-metadata",
    "https://vscode.dev/oauth/client-metadata.json",
    "https://github.com/copilot/cli/client-metadata.json",
    "https://cursor.com/oauth/mcp-client.json",
    "https://chatgpt.com/oauth/client.json",
    "https://chatgpt.com/oauth/codex/client.json",
];

pub struct ClientDocument {
    pub name: String,
    pub redirect_uris: Vec<String>,
    fresh_until: Instant,
}

/// Why a document can't be used, in words for the error page.
type DocumentResult = Result<Arc<ClientDocument>, &'static str>;

/// A client id that the config accepts as the address of a document.
pub struct DocumentUrl {
    url: Url,
    reach: Reach,
    is_expected: bool,
}

impl DocumentUrl {
    pub fn parse(login: &LoginConfig, client_id: &str) -> Option<DocumentUrl> {
        let url = Url::parse(client_id).ok().filter(|_| login.offers(Registration::Document))?;
        // An id that a URL parser would rewrite, as for a `..` segment, is refused.
        let is_plain =
            url.as_str() == client_id && client_id.len() <= MAX_URL_LEN && url.fragment().is_none();
        if !is_plain || url.scheme() != "https" || url.path() == "/" || url.authority().contains('@') {
            return None;
        }
        let patterns = login.client_urls.iter().flatten();
        let matching: Vec<&UrlPattern> = patterns.filter(|pattern| pattern.matches(&url)).collect();
        if login.client_urls.is_some() && matching.is_empty() {
            return None;
        }
        let is_named = matching.iter().any(|pattern| pattern.names_its_host());
        Some(DocumentUrl {
            reach: if is_named { Reach::Anywhere } else { Reach::PublicOnly },
            is_expected: WELL_KNOWN.contains(&client_id) || matching.iter().any(|pattern| pattern.is_exact()),
            url,
        })
    }
}

pub struct ClientDocuments {
    public_tls: rustls::ClientConfig,
    /// For a host that the config names, which may be inside the company, and so under the provider's authority.
    named_tls: rustls::ClientConfig,
    documents: Table<String, ClientDocument>,
    fetches: SingleFlight<String, DocumentResult>,
    /// The fetches under way, of which no one host gets all.
    fetch_count: FairCounter,
}

impl ClientDocuments {
    pub fn new(login: &LoginConfig) -> Result<ClientDocuments, String> {
        Ok(ClientDocuments {
            public_tls: tls::client_also_trusting(None)?,
            named_tls: tls::client_also_trusting(login.tls.as_ref().and_then(|tls| tls.ca_file.as_ref()))?,
            documents: Table::default(),
            fetches: SingleFlight::default(),
            fetch_count: FairCounter::default(),
        })
    }

    pub async fn get(self: &Arc<Self>, address: DocumentUrl) -> DocumentResult {
        let client_id = address.url.to_string();
        if let Some(document) =
            self.documents.get(&client_id).filter(|document| Instant::now() < document.fresh_until)
        {
            return Ok(document);
        }
        self.fetches.join(client_id, (), || self.clone().fetch(address)).work.await
    }

    async fn fetch(self: Arc<Self>, DocumentUrl { url, reach, is_expected }: DocumentUrl) -> DocumentResult {
        let host: Arc<str> = url.host_str().unwrap_or_default().into();
        let permit = (!is_expected).then(|| self.fetch_count.try_add(MAX_FETCHES, Some(&host))).transpose();
        let _permit =
            permit.map_err(|_| "The gateway is fetching too many clients' details. Try again shortly.")?;
        let tls = if reach == Reach::Anywhere { &self.named_tls } else { &self.public_tls };
        let fetching = tokio::time::timeout(TIMEOUT, public_fetch::fetch(&url, reach, tls.clone(), MAX_SIZE));
        let (headers, body) =
            fetching.await.unwrap_or_else(|_| Err("it took too long".into())).map_err(|cause| {
                // The page doesn't say why, since that would let a stranger map the network.
                tracing::info!(
                    client_id = url.as_str(),
                    "a client's metadata document can't be fetched: {cause}"
                );
                "Its metadata document can't be fetched. The gateway's log says why."
            })?;
        let json = Json::parse(body).map_err(|_| "Its metadata document is not JSON.")?;
        let document = Arc::new(read(&json, url.as_str(), lifetime(&headers))?);
        self.documents.replace(url.into(), MAX_DOCUMENTS, document.clone());
        Ok(document)
    }
}

fn read(json: &Json, client_id: &str, lifetime: Duration) -> Result<ClientDocument, &'static str> {
    if json.string("client_id").as_deref() != Some(client_id) {
        return Err("The client_id in its metadata document is not the document's own URL.");
    }
    // ChatGPT names `private_key_jwt`, and lists `none` among the methods that it can also use.
    let other_methods = listed(json, "token_endpoint_auth_methods_supported").unwrap_or_default();
    let is_public = json.string("token_endpoint_auth_method").is_none_or(|method| method == "none")
        || other_methods.iter().any(|method| method == "none");
    if !is_public || json.get("client_secret").is_some() {
        return Err(
            "Its metadata document must offer the token_endpoint_auth_method none, and hold no secret.",
        );
    }
    let mut redirect_uris =
        listed(json, "redirect_uris").ok_or("Its metadata document has no redirect_uris.")?;
    redirect_uris.truncate(MAX_REDIRECT_URIS);
    redirect_uris.shrink_to_fit();
    let name = short_name(&json.string("client_name").ok_or("Its metadata document has no client_name.")?);
    Ok(ClientDocument { name, redirect_uris, fresh_until: Instant::now() + lifetime })
}

fn lifetime(headers: &HeaderMap) -> Duration {
    let directives =
        headers.get_all(CACHE_CONTROL).iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
    let mut max_ages =
        directives.filter_map(|directive| directive.trim().strip_prefix("max-age=")?.parse().ok());
    max_ages.next().map_or(MIN_TTL, Duration::from_secs).clamp(MIN_TTL, MAX_TTL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_is_kept_as_its_headers_say_within_bounds() {
        let seconds = |value: &str| {
            lifetime(&HeaderMap::from_iter([(CACHE_CONTROL, value.parse().unwrap())])).as_secs()
        };
        assert_eq!(seconds("public, max-age=3600"), 3600);
        assert_eq!(seconds("no-store"), 300);
        assert_eq!(seconds("max-age=31536000"), 86_400);
    }
}
