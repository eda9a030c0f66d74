//! The tokens that `login` keeps in the user's state folder: one file for each gateway.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::auth::oauth_client::{ClientCredentials, OAuthReply};
use crate::cli::gateway_url::GatewayUrl;
use crate::net::client::HttpClient;
use crate::telemetry::{millis, now_ms};
use crate::util::crypto::{hex, sha256};
use crate::util::state_dir::{StateDir, write_atomically};
use crate::wire::json::Json;

/// The content of `logins/*.v1.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedLogin {
    pub client_id: String,
    pub token_url: String,
    pub revocation_url: Option<String>,
    pub resource: String,
    pub scope: String,
    pub access_token: String,
    pub refresh_token: Option<String>,
    /// When to refresh, in Unix milliseconds: a little before the access token expires.
    pub renew_at: Option<i64>,
}

impl SavedLogin {
    pub async fn post(
        &self,
        client: &HttpClient,
        url: &str,
        fields: &[(&str, &str)],
    ) -> Result<OAuthReply, String> {
        let url = Url::parse(url).map_err(|error| error.to_string())?;
        ClientCredentials::new(&self.client_id, None)
            .post(client, &url, fields)
            .await
            .map_err(|error| error.cause)
    }

    /// Takes the tokens from a token endpoint's reply. Returns false if it has none.
    pub fn update(&mut self, reply: &OAuthReply) -> bool {
        let Some(access_token) = reply.access_token() else { return false };
        self.access_token = access_token;
        self.refresh_token = reply.body.string("refresh_token").or(self.refresh_token.take());
        self.renew_at = reply.lifetime().map(|lifetime| now_ms() + millis(lifetime.mul_f64(0.9)));
        if let Some(scope) = reply.body.string("scope") {
            self.scope = scope;
        }
        true
    }
}

/// Reads, renews and removes the saved tokens of one gateway.
pub struct TokenKeeper {
    pub client: HttpClient,
    /// `None` where the user has no home folder.
    path: Option<PathBuf>,
    gateway: String,
}

impl TokenKeeper {
    pub fn new(gateway: &GatewayUrl) -> Result<TokenKeeper, String> {
        let name = format!("logins/{}.v1.json", hex(&sha256(gateway.base().as_bytes())[..12]));
        Ok(TokenKeeper {
            client: HttpClient::new(None)?,
            path: StateDir::new(None).path_of(&name),
            gateway: gateway.base(),
        })
    }

    pub fn read(&self) -> Option<SavedLogin> {
        serde_json::from_slice(&fs::read(self.path.as_ref()?).ok()?).ok()
    }

    /// Several processes share the file, such as a client's bridges. Until this is dropped, no other changes it.
    pub(super) async fn lock(&self) -> Result<File, String> {
        let path = self.path.as_ref().ok_or("neither HOME nor XDG_STATE_HOME is set")?.with_extension("lock");
        let locking = tokio::task::spawn_blocking(move || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path))?;
            let file = File::create(path)?;
            file.lock().map(|()| file)
        });
        locking.await.map_err(io::Error::other).flatten().map_err(|error| self.write_error(&error))
    }

    /// Replaces the saved tokens, or with `None` removes them. The caller holds the lock.
    pub(super) fn write(&self, _lock: &File, login: Option<&SavedLogin>) -> Result<(), String> {
        let Some(path) = &self.path else { return Ok(()) };
        let written = match login {
            Some(login) => write_atomically(path, Json::of(login).bytes(), 0o600),
            None => fs::remove_file(path),
        };
        written.map_err(|error| self.write_error(&error))
    }

    fn write_error(&self, error: &io::Error) -> String {
        format!("can't write {}: {error}", self.path.clone().unwrap_or_default().display())
    }

    pub fn sign_in_advice(&self) -> String {
        format!("run `trunkline login {}`", self.gateway)
    }

    /// The access token, renewed if it is about to expire, or is the one that was `refused`. `None` if none is saved.
    pub async fn token(&self, refused: Option<&str>) -> Result<Option<String>, String> {
        let is_good = |login: &SavedLogin| {
            login.renew_at.is_none_or(|at| now_ms() < at) && refused != Some(&login.access_token)
        };
        match self.read() {
            Some(login) if !is_good(&login) => {}
            other => return Ok(other.map(|login| login.access_token)),
        }
        let lock = self.lock().await?;
        // Another process may have renewed it meanwhile.
        let Some(mut login) = self.read() else { return Ok(None) };
        if is_good(&login) {
            return Ok(Some(login.access_token));
        }
        let ended = || format!("your sign-in has ended; {}", self.sign_in_advice());
        let refresh_token = login.refresh_token.as_ref().ok_or_else(ended)?;
        let fields = [
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
            ("resource", &login.resource),
        ];
        let cause = match login.post(&self.client, &login.token_url, &fields).await {
            Ok(reply) if login.update(&reply) => {
                return self.write(&lock, Some(&login)).map(|()| Some(login.access_token));
            }
            Ok(reply) if reply.is_error("invalid_grant") || reply.is_error("invalid_client") => {
                return Err(ended());
            }
            Ok(reply) => reply.describe(),
            Err(cause) => cause,
        };
        // A token that is only due for renewal may still work.
        if refused.is_none() {
            return Ok(Some(login.access_token));
        }
        Err(format!("your sign-in can't be renewed now ({cause}); try again shortly"))
    }
}
