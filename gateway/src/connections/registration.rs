//! How the gateway gets a client id at an upstream's authorization server. A dynamic registration is made once, for all
//! users and replicas, and kept in the table `upstream_clients`.

use std::time::Duration;

use http::HeaderMap;
use http::header::{ACCEPT, CONTENT_TYPE};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use url::Url;

use super::discovery::UpstreamAuthority;
use super::error::ConnectError;
use super::oauth::UpstreamOAuth;
use super::rows::{ClientOrigin, UpstreamClient};
use crate::auth::accounts::users::new_version;
use crate::auth::discovery::listed;
use crate::auth::oauth_client::REQUEST_TIMEOUT;
use crate::config::{AuthorizationCode, Registration, is_loopback_redirect};
use crate::net::client::JSON;
use crate::store::{SealedRecord, Store, StoreError, sql};
use crate::telemetry::{excerpt, millis, now_ms};
use crate::util::crypto::{hex, sha256};
use crate::wire::json::{Json, Object};

/// The last part of the address of the gateway's client id metadata document, beside `callback`.
pub const DOCUMENT_ROUTE: &str = "client.json";
const LEASE: Duration = Duration::from_secs(12);
const MAX_WAIT: Duration = Duration::from_secs(20);
const MAX_REPLY_SIZE: usize = 64 << 10;
/// A registration this new is not doubted.
const MIN_DOUBTED_AGE_MS: i64 = 300_000;

#[derive(Clone, Default, Serialize, Deserialize)]
struct ClientRegistration {
    /// `None` while the first registration is under way.
    client: Option<UpstreamClient>,
    scopes: Vec<String>,
    registered_at: i64,
    /// 0 if the secret never expires.
    expires_at: i64,
}

impl SealedRecord for ClientRegistration {
    const TABLE: &'static str = "upstream_clients";
}

/// One sign-in's need of a client id.
pub(super) struct ClientRequest<'a> {
    pub oauth: &'a UpstreamOAuth,
    pub authority: &'a UpstreamAuthority,
    pub callback: &'a str,
    pub scopes: &'a [String],
    /// The user's last try never came back. A server that has forgotten a client only shows the user an error page, so
    /// this is the one sign of that.
    pub doubts_registration: bool,
}

/// What the gateway says of itself, in a registration and in its metadata document.
pub fn client_metadata(callback: &str, auth_method: &str) -> Object {
    let is_native = Url::parse(callback).is_ok_and(|url| is_loopback_redirect(&url));
    Object::new()
        .with("client_name", "trunkline")
        .with("application_type", if is_native { "native" } else { "web" })
        .with("redirect_uris", Json::of(&[callback]))
        .with("token_endpoint_auth_method", auth_method)
        .with("grant_types", Json::literal(r#"["authorization_code","refresh_token"]"#))
        .with("response_types", Json::literal(r#"["code"]"#))
}

/// The way in which the gateway would make itself known, for a callback at this address.
pub fn way_in(
    settings: &AuthorizationCode,
    authority: &UpstreamAuthority,
    callback: &str,
) -> Result<Registration, String> {
    let takes_documents =
        authority.metadata.get("client_id_metadata_document_supported").is_some_and(|flag| flag.is_true());
    let is_possible = |way: &Registration| match way {
        Registration::Dynamic => authority.registration_url.is_some(),
        Registration::Document => takes_documents && callback.starts_with("https://"),
    };
    settings.registration().iter().copied().find(is_possible).ok_or_else(|| {
        format!(
            "the gateway can't register itself there; register an application with the redirect URI {callback}, and set \
             `client_id`, `client_secret` and `issuer`"
        )
    })
}

impl ClientRequest<'_> {
    pub async fn client(&self, store: &Store) -> Result<UpstreamClient, ConnectError> {
        let settings = &self.oauth.settings;
        if let Some(id) = &settings.client_id {
            let sends_secret_in_form = !self.offers("client_secret_basic");
            return Ok(UpstreamClient {
                id: id.clone(),
                origin: self.oauth.configured_origin(),
                sends_secret_in_form,
            });
        }
        match way_in(settings, self.authority, self.callback).map_err(|why| self.oauth.failure(&why))? {
            Registration::Dynamic => self.shared_registration(store).await,
            Registration::Document => {
                let id = format!("{}{DOCUMENT_ROUTE}", self.callback.trim_end_matches("callback"));
                Ok(UpstreamClient { id, origin: ClientOrigin::Document, sends_secret_in_form: false })
            }
        }
    }

    fn offers(&self, auth_method: &str) -> bool {
        let offered = listed(&self.authority.metadata, "token_endpoint_auth_methods_supported");
        offered.map_or(auth_method == "client_secret_basic", |methods| {
            methods.iter().any(|method| method == auth_method)
        })
    }

    /// Some servers let a client ask only for the scopes that it registered.
    fn can_use(&self, known: &ClientRegistration) -> bool {
        let now = now_ms();
        self.scopes.iter().all(|scope| known.scopes.contains(scope))
            && (known.expires_at == 0 || now < known.expires_at)
            && !(self.doubts_registration && now > known.registered_at + MIN_DOUBTED_AGE_MS)
    }

    async fn shared_registration(&self, store: &Store) -> Result<UpstreamClient, ConnectError> {
        let server = (self.authority.metadata.string("issuer"), self.authority.token_url.as_str());
        let id = hex(&sha256(Json::of(&(&self.oauth.upstream, server, self.callback)).bytes()));
        let give_up_at = Instant::now() + MAX_WAIT;
        while Instant::now() < give_up_at {
            let Some(row) = store
                .find(
                    sql("SELECT sealed, version, lease_until FROM upstream_clients WHERE id = $1").bind(&*id),
                )
                .await?
            else {
                let insert = sql("INSERT INTO upstream_clients VALUES ($1, $2, 0, 0) ON CONFLICT DO NOTHING");
                store.query(insert.bind(&*id).bind(store.seal(&id, &ClientRegistration::default()))).await?;
                continue;
            };
            let known: ClientRegistration = store.unseal(&id, row.text(0))?;
            if let Some(client) = known.client.as_ref().filter(|_| self.can_use(&known)) {
                return Ok(client.clone());
            }
            let lease = sql(
                "UPDATE upstream_clients SET version = $3, lease_until = $4 WHERE id = $1 AND version = $2 RETURNING id",
            );
            let lease =
                lease.bind(&*id).bind(row.integer(1)).bind(new_version()).bind(now_ms() + millis(LEASE));
            if row.integer(2) < now_ms() && store.commit([lease.required()]).await? {
                let registered = self.register(&id, &known.scopes).await;
                let save = sql(
                    "UPDATE upstream_clients SET sealed = $2, version = $3, lease_until = 0 WHERE id = $1",
                );
                store
                    .query(
                        save.bind(&*id)
                            .bind(store.seal(&id, registered.as_ref().unwrap_or(&known)))
                            .bind(new_version()),
                    )
                    .await?;
                return registered
                    .and_then(|it| it.client.ok_or_else(String::new))
                    .map_err(|why| self.oauth.failure(&why));
            }
            sleep(Duration::from_millis(50)).await;
        }
        Err(self.oauth.failure("registering there is taking too long"))
    }

    async fn register(&self, row_id: &str, earlier_scopes: &[String]) -> Result<ClientRegistration, String> {
        let url = self.authority.registration_url.as_ref().ok_or("it has no registration endpoint")?;
        let auth_method = ["client_secret_post", "client_secret_basic"]
            .into_iter()
            .find(|method| self.offers(method))
            .unwrap_or("none");
        let scopes: IndexSet<_> =
            self.scopes.iter().chain(earlier_scopes).chain(&self.authority.offered_scopes).cloned().collect();
        let scopes = Vec::from_iter(scopes);
        let request = client_metadata(self.callback, auth_method)
            .with_some("scope", Some(scopes.join(" ")).filter(|it| !it.is_empty()));
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON), (ACCEPT, JSON)]);
        let sending = self.oauth.client.fetch(
            url,
            &headers,
            Some(request.to_json().into_bytes()),
            REQUEST_TIMEOUT,
            MAX_REPLY_SIZE,
        );
        let (status, body) = sending.await.map_err(|cause| format!("registering there failed ({cause})"))?;
        let reply = Json::parse(body).unwrap_or(Json::NULL);
        let Some(id) = reply.string("client_id").filter(|_| status.is_success()) else {
            let said = reply.string("error_description").or(reply.string("error")).unwrap_or_default();
            tracing::warn!(
                upstream = self.oauth.upstream,
                "its registration endpoint said: {}",
                excerpt(said.as_bytes(), 400)
            );
            return Err(format!(
                "it answered the gateway's registration with {status}; it may have to allow the redirect URI {}",
                self.callback
            ));
        };
        tracing::info!(upstream = self.oauth.upstream, "the gateway has registered itself");
        let auth_method = reply.string("token_endpoint_auth_method").unwrap_or(auth_method.into());
        let secret =
            reply.string("client_secret").filter(|secret| !secret.is_empty() && auth_method != "none");
        let origin = ClientOrigin::Registered { row_id: row_id.into(), secret };
        Ok(ClientRegistration {
            client: Some(UpstreamClient {
                id,
                origin,
                sends_secret_in_form: auth_method == "client_secret_post",
            }),
            scopes,
            registered_at: now_ms(),
            expires_at: reply
                .get("client_secret_expires_at")
                .and_then(|at| at.read::<i64>())
                .unwrap_or(0)
                .saturating_mul(1000),
        })
    }
}

/// Drops a registration that its server no longer knows, so that the next sign-in makes another.
pub(super) async fn forget(store: &Store, refused: &UpstreamClient) -> Result<(), StoreError> {
    let ClientOrigin::Registered { row_id, .. } = &refused.origin else { return Ok(()) };
    let Some(row) =
        store.find(sql("SELECT sealed FROM upstream_clients WHERE id = $1").bind(&**row_id)).await?
    else {
        return Ok(());
    };
    if store
        .unseal::<ClientRegistration>(row_id, row.text(0))?
        .client
        .is_some_and(|client| client.id == refused.id)
    {
        store
            .query(
                sql("DELETE FROM upstream_clients WHERE id = $1 AND sealed = $2")
                    .bind(&**row_id)
                    .bind(row.text(0)),
            )
            .await?;
    }
    Ok(())
}
