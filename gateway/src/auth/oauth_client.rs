//! The gateway as a client of another authorization server: posts forms to its endpoints, and reads its replies.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use base64::Engine;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use url::{Url, form_urlencoded};

use crate::config::Secret;
use crate::net::client::{HttpClient, JSON, SendError};
use crate::telemetry::{excerpt, secrets};
use crate::wire::json::Json;

/// How long one request may take.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_SIZE: usize = 256 << 10;
const MAX_LIFETIME_SECONDS: f64 = 365.0 * 86_400.0;
const MAX_DESCRIPTION_WORDS: usize = 60;
const MAX_DESCRIPTION_LEN: usize = 400;
/// A shorter run of characters may be in a token by chance.
const MIN_QUOTED_LEN: usize = 12;
/// The form fields whose values a server's error must not repeat into the log.
const SECRET_FIELDS: [&str; 5] = ["subject_token", "refresh_token", "code", "code_verifier", "token"];

/// The gateway's id and secret at an authorization server.
pub struct ClientCredentials {
    client_id: String,
    secret: Option<Secret>,
    /// Whether to send the secret in the form body. Servers must accept HTTP Basic, yet some accept only the form.
    secret_in_form: AtomicBool,
}

/// What an endpoint answered.
pub struct OAuthReply {
    pub status: StatusCode,
    /// `null` if it is not JSON.
    pub body: Json,
    /// The secrets that the request held, in each form that it held them.
    sent_secrets: Vec<String>,
}

impl ClientCredentials {
    pub fn new(client_id: &str, secret: Option<Secret>) -> ClientCredentials {
        ClientCredentials { client_id: client_id.into(), secret, secret_in_form: false.into() }
    }

    /// For a server that is known not to take HTTP Basic.
    pub fn send_secret_in_form(&self) {
        self.secret_in_form.store(true, Relaxed);
    }

    pub fn sends_secret_in_form(&self) -> bool {
        self.secret_in_form.load(Relaxed)
    }

    /// Sends the secret the way that last worked, and then the other way if the client is refused.
    pub async fn post(
        &self,
        client: &HttpClient,
        url: &Url,
        fields: &[(&str, &str)],
    ) -> Result<OAuthReply, SendError> {
        let in_form = self.secret_in_form.load(Relaxed);
        let reply = self.post_once(client, url, fields, in_form).await?;
        let is_client_refused = reply.status == StatusCode::UNAUTHORIZED || reply.is_error("invalid_client");
        if self.secret.is_none() || !is_client_refused {
            return Ok(reply);
        }
        let reply = self.post_once(client, url, fields, !in_form).await?;
        if reply.status.is_success() {
            self.secret_in_form.store(!in_form, Relaxed);
        }
        Ok(reply)
    }

    async fn post_once(
        &self,
        client: &HttpClient,
        url: &Url,
        fields: &[(&str, &str)],
        secret_in_form: bool,
    ) -> Result<OAuthReply, SendError> {
        let form_type = HeaderValue::from_static("application/x-www-form-urlencoded");
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, form_type), (ACCEPT, JSON)]);
        let secret = self.secret.as_ref().map(Secret::expose);
        let basic = secret.map(|secret| basic_credentials(&self.client_id, secret));
        let mut all_fields = fields.to_vec();
        match &basic {
            Some(basic) if !secret_in_form => {
                headers.extend(
                    HeaderValue::try_from(format!("Basic {basic}")).map(|value| (AUTHORIZATION, value)),
                );
            }
            _ => {
                all_fields.push(("client_id", &self.client_id));
                all_fields.extend(secret.map(|secret| ("client_secret", secret)));
            }
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(all_fields).finish();
        let (status, body) =
            client.exchange(url, &headers, Some(form.into()), REQUEST_TIMEOUT, MAX_REPLY_SIZE).await?;
        let tokens = fields.iter().filter(|(name, _)| SECRET_FIELDS.contains(name)).map(|(_, value)| *value);
        let sent_secrets = tokens.chain(secret).map(String::from).chain(basic).collect();
        Ok(OAuthReply { status, body: Json::parse(body).unwrap_or(Json::NULL), sent_secrets })
    }
}

/// The value of a client's HTTP Basic header. OAuth has both parts form-encoded first (RFC 6749, 2.3.1).
fn basic_credentials(client_id: &str, secret: &str) -> String {
    let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    base64::prelude::BASE64_STANDARD.encode(format!("{}:{}", encode(client_id), encode(secret)))
}

impl OAuthReply {
    pub fn access_token(&self) -> Option<String> {
        self.body.string("access_token").filter(|_| self.status.is_success())
    }

    /// The access token's lifetime, which some servers give as text.
    pub fn lifetime(&self) -> Option<Duration> {
        let seconds = self.body.get("expires_in")?.text().trim_matches('"').parse::<f64>().ok()?;
        (seconds > 0.0).then(|| Duration::from_secs_f64(seconds.min(MAX_LIFETIME_SECONDS)))
    }

    /// The `error`, if it has the form of an error code.
    pub fn error_code(&self) -> Option<String> {
        let is_code = |code: &String| {
            code.len() < 40 && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        };
        self.body.string("error").filter(is_code)
    }

    pub fn is_error(&self, code: &str) -> bool {
        self.body.get("error").is_some_and(|error| error.is_str(code))
    }

    /// Describes a reply with no token, for the log. It has the server's own words, which are usually all that
    /// explains it.
    pub fn describe(&self) -> String {
        let code = self.error_code().unwrap_or_else(|| "no access_token".into());
        let cause = format!("it answered {} ({code})", self.status);
        let Some(description) = self.body.string("error_description") else { return cause };
        // A server may quote any part of what it was sent, so every long word that a secret holds is masked.
        let quotes_secret = |word: &str| {
            let mut parts = word.split(|character: char| !character.is_ascii_alphanumeric());
            parts.any(|part| {
                part.len() >= MIN_QUOTED_LEN && self.sent_secrets.iter().any(|secret| secret.contains(part))
            }) || self.sent_secrets.iter().any(|secret| word.contains(secret.as_str()))
        };
        let words = description.split_whitespace().take(MAX_DESCRIPTION_WORDS);
        let masked: Vec<_> =
            words.map(|word| if quotes_secret(word) { secrets::MASK } else { word }).collect();
        format!("{cause}: {}", excerpt(masked.join(" ").as_bytes(), MAX_DESCRIPTION_LEN))
    }
}
