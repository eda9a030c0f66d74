//! Verifies the access tokens and keys that the gateway itself has issued.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::accounts::keys::{self, KEY_PREFIX};
use super::accounts::users::{self, StoredUser};
use super::accounts::{Accounts, CachedCredential, CredentialRow, grants};
use super::error::SignInError;
use super::login::recheck::recheck;
use super::login::tokens::{ACCESS_PREFIX, AccessToken, GRANT_SECRET_PREFIX};
use super::login::{Login, clients};
use crate::call::{Caller, Code, Failure, Fault, ProviderTokenSource};
use crate::cluster::Sealer;
use crate::config::{Auth, ISSUED_KEY_ISSUER, Secret};
use crate::expr::Scope;
use crate::store::StoreError;
use crate::telemetry::{millis, now_ms, time_at_ms};
use crate::util::crypto::sha256;

/// How long a refused call waits for the store to take a note of it.
const NOTE_TIMEOUT: Duration = Duration::from_secs(1);
/// How often a row is read if a change comes during each read.
const MAX_READS: usize = 3;
/// A provider's access token with less than this left is renewed before it is exchanged.
const MIN_PROVIDER_TOKEN_LIFE_MS: i64 = 30_000;

/// Whether a bearer token is one of the gateway's own secrets, which must be shown to no provider.
pub fn is_own_secret(token: &[u8]) -> bool {
    [ACCESS_PREFIX, KEY_PREFIX, GRANT_SECRET_PREFIX].iter().any(|prefix| token.starts_with(prefix.as_bytes()))
}

/// Whether this user meets `issued_keys.personal`.
pub fn may_have_personal_keys(auth: &Auth, user: &Caller) -> bool {
    let condition = auth.issued_keys.as_ref().and_then(|keys| keys.personal.as_ref());
    condition.is_some_and(|it| it.test(&Scope { caller: Some(&user.claims), ..Scope::default() }) == Ok(true))
}

/// Applies one config to what the store holds.
pub struct IssuedVerifier {
    id: u64,
    auth: Auth,
    login: Option<Arc<Login>>,
    accounts: Arc<Accounts>,
    sealer: Arc<Sealer>,
}

impl IssuedVerifier {
    pub fn new(
        auth: &Auth,
        login: Option<Arc<Login>>,
        accounts: Arc<Accounts>,
        sealer: Arc<Sealer>,
    ) -> IssuedVerifier {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        IssuedVerifier { id: NEXT_ID.fetch_add(1, Relaxed), auth: auth.clone(), login, accounts, sealer }
    }

    /// The answer for a token or key that is in use, which takes no query.
    pub fn cached(&self, token: &[u8]) -> Option<Result<Arc<Caller>, SignInError>> {
        let credential = if token.starts_with(ACCESS_PREFIX.as_bytes()) {
            self.accounts.cache.get(token)?
        } else if token.starts_with(KEY_PREFIX.as_bytes()) {
            // A key lasts for months, so memory holds only its digest.
            self.accounts.cache.get(&sha256(token))?
        } else {
            return None;
        };
        let now = now_ms();
        if now >= credential.expires_at {
            return None;
        }
        self.accounts.cache.note_use(&credential, now);
        Some(match &*credential.caller.load() {
            Some(made) if made.0 == self.id => Ok(made.1.clone()),
            _ => self.make_caller(token, &credential),
        })
    }

    pub async fn verify(&self, token: &[u8]) -> Result<Arc<Caller>, SignInError> {
        let credential = self.load(token).await?;
        self.accounts.cache.note_use(&credential, now_ms());
        self.make_caller(token, &credential)
    }

    /// Reads a token or key from the store into the cache.
    pub async fn load(&self, token: &[u8]) -> Result<Arc<CachedCredential>, SignInError> {
        let text = str::from_utf8(token).map_err(|_| SignInError::MALFORMED)?;
        let is_key = text.starts_with(KEY_PREFIX);
        let cache_key = if is_key { &sha256(token) } else { token };
        let mut reads = 0;
        loop {
            let generation = self.accounts.cache.generation();
            let credential =
                Arc::new(if is_key { self.read_key(text).await? } else { self.read_grant(text).await? });
            reads += 1;
            if now_ms() >= credential.expires_at {
                return Err(SignInError::EXPIRED);
            }
            if self.accounts.cache.add(cache_key, &credential, generation) || reads == MAX_READS {
                return Ok(credential);
            }
        }
    }

    /// Notes in its grant that an access token lacked a scope, for whichever replica gets the client's next refresh.
    pub async fn note_lack_of_scope(&self, token: &str) {
        if let Ok(token) = self.open_access_token(token) {
            let _ = timeout(NOTE_TIMEOUT, grants::note_lack_of_scope(&self.accounts.store, &token.grant_id))
                .await;
        }
    }

    /// Whether the client of an expired access token could still refresh it, for a user who is in the same groups.
    pub async fn is_grant_in_force(&self, token: &str, caller: &Caller) -> Result<bool, SignInError> {
        let (Some(login), Ok(token)) = (&self.login, self.open_access_token(token)) else { return Ok(false) };
        let Some(stored) = grants::load(&self.accounts.store, &token.grant_id).await? else {
            return Ok(false);
        };
        let user = recheck(login, &self.accounts, &stored.grant.user_id)
            .await
            .map_err(|_| SignInError::UNAVAILABLE)?;
        let admission = user
            .filter(|user| now_ms() < user.vouched_until())
            .and_then(|user| login.admit(&user.id, &user.user.claims.merged()));
        let groups_of = |caller: &Caller| caller.claims.json().get("groups");
        Ok(clients::is_still_allowed(
            &login.settings,
            &stored.grant.client.source,
            &stored.grant.redirect_uri,
        ) && admission.is_some_and(|admission| groups_of(&admission.caller) == groups_of(caller)))
    }

    fn open_access_token(&self, text: &str) -> Result<AccessToken, SignInError> {
        let login = self.login.as_ref().ok_or(SignInError::MALFORMED)?;
        AccessToken::open(&self.sealer, &login.audience, text).ok_or(SignInError::MALFORMED)
    }

    async fn read_grant(&self, text: &str) -> Result<CachedCredential, SignInError> {
        let token = self.open_access_token(text)?;
        if now_ms() >= token.expires_at {
            return Err(SignInError::EXPIRED);
        }
        let stored =
            grants::load(&self.accounts.store, &token.grant_id).await?.ok_or(SignInError::REVOKED)?;
        let user = self.read_user(&stored.grant.user_id).await?;
        Ok(CachedCredential {
            row: CredentialRow::Grant {
                client: stored.grant.client.source,
                redirect_uri: stored.grant.redirect_uri,
                scopes: token.scopes,
            },
            row_id: stored.id,
            claims: user.user.claims.merged(),
            client_name: stored.grant.client.name,
            expires_at: token.expires_at.min(user.vouched_until()),
            user_id: Some(user.id),
            caller: None.into(),
            use_reported_at: stored.last_used_at.into(),
        })
    }

    async fn read_key(&self, text: &str) -> Result<CachedCredential, SignInError> {
        let stored = keys::find(&self.accounts.store, text).await?.ok_or(SignInError::UNKNOWN_API_KEY)?;
        let terms = stored.key.terms;
        let mut claims = terms.claims.object().unwrap_or_default().with("sub", terms.sub).into();
        let mut expires_at = stored.key.expires_at;
        if let Some(user_id) = &terms.user_id {
            let (owner, trusted_until) = self.read_key_owner(user_id).await?;
            claims = owner.user.claims.merged();
            expires_at = expires_at.min(trusted_until);
        }
        Ok(CachedCredential {
            row: CredentialRow::Key { endpoint: terms.endpoint.map(Arc::from) },
            row_id: stored.id,
            user_id: terms.user_id,
            client_name: terms.name,
            claims,
            expires_at,
            caller: None.into(),
            use_reported_at: stored.last_used_at.into(),
        })
    }

    /// A key's owner, and until when what the provider said of them holds. A timer keeps that current, so it runs out
    /// only after a day in which every check has failed, or no gateway has run.
    async fn read_key_owner(&self, id: &str) -> Result<(StoredUser, i64), SignInError> {
        let login = self.login.as_ref().ok_or(SignInError::NOT_ALLOWED)?;
        let lifetime = millis(login.settings.token_ttl.0) + users::UNCHECKED_LIFETIME_MS;
        let trusted_until = |owner: &StoredUser| owner.vouched_until().min(owner.checked_at + lifetime);
        let mut owner = self.read_user(id).await?;
        if now_ms() >= trusted_until(&owner) {
            let rechecked = recheck(login, &self.accounts, id).await.map_err(|_| SignInError::UNAVAILABLE)?;
            owner = rechecked.ok_or(SignInError::OWNER_UNCHECKED)?;
        }
        let until = trusted_until(&owner);
        Ok((owner, until))
    }

    async fn read_user(&self, id: &str) -> Result<StoredUser, SignInError> {
        users::load(&self.accounts.store, id).await?.ok_or(SignInError::REVOKED)
    }

    /// Judges a credential by this config, and keeps the caller for the next request.
    fn make_caller(&self, token: &[u8], credential: &CachedCredential) -> Result<Arc<Caller>, SignInError> {
        let user = self.login.as_ref().zip(credential.user_id.as_ref());
        let admitted = || {
            user.and_then(|(login, id)| login.admit(id, &credential.claims)).ok_or(SignInError::NOT_ALLOWED)
        };
        let mut caller = match &credential.row {
            CredentialRow::Grant { client, redirect_uri, scopes } => {
                let text = String::from_utf8_lossy(token);
                // A reload may have dropped the secret that sealed it, or its client.
                self.open_access_token(&text)?;
                if !user.is_some_and(|(login, _)| {
                    clients::is_still_allowed(&login.settings, client, redirect_uri)
                }) {
                    return Err(SignInError::NOT_ALLOWED);
                }
                let mut caller = admitted()?.with_scopes(&self.auth, scopes);
                caller.token = Some(Secret::new(text));
                caller
            }
            CredentialRow::Key { .. } if self.auth.issued_keys.is_none() => {
                return Err(SignInError::UNKNOWN_API_KEY);
            }
            CredentialRow::Key { endpoint } => {
                let mut caller = if credential.user_id.is_some() {
                    Some(admitted()?.caller)
                        .filter(|owner| may_have_personal_keys(&self.auth, owner))
                        .ok_or(SignInError::NOT_ALLOWED)?
                } else {
                    let claims = credential.claims.object().unwrap_or_default();
                    Caller::new(claims.with("iss", ISSUED_KEY_ISSUER), &self.auth.scope_implies)
                };
                caller.only_endpoint.clone_from(endpoint);
                caller
            }
        };
        caller.expires = Some(time_at_ms(credential.expires_at));
        caller.is_revocable = true;
        caller.client_name = Some(&*credential.client_name).filter(|name| !name.is_empty()).map(Arc::from);
        if let Some((login, user_id)) = user {
            caller.provider_token = Some(stored_provider_token(login, &self.accounts, user_id));
        }
        let caller = Arc::new(caller);
        credential.caller.store(Some(Arc::new((self.id, caller.clone()))));
        Ok(caller)
    }
}

impl From<StoreError> for SignInError {
    fn from(error: StoreError) -> SignInError {
        tracing::debug!("the store failed a request: {error}");
        SignInError::UNAVAILABLE
    }
}

/// Gets a user's access token at the provider, for `token_exchange`.
struct StoredProviderToken {
    login: Arc<Login>,
    /// Weak, since its cache holds the caller that holds this.
    accounts: Weak<Accounts>,
    user_id: String,
}

pub(super) fn stored_provider_token(
    login: &Arc<Login>,
    accounts: &Arc<Accounts>,
    user_id: &str,
) -> Box<dyn ProviderTokenSource> {
    Box::new(StoredProviderToken {
        login: login.clone(),
        accounts: Arc::downgrade(accounts),
        user_id: user_id.into(),
    })
}

impl ProviderTokenSource for StoredProviderToken {
    fn get(&self) -> BoxFuture<'_, Result<(Secret, Option<SystemTime>), Failure>> {
        Box::pin(async {
            let unavailable = |cause: String| {
                Failure::new(Code::Unavailable, "The gateway can't get your token for this service, and nothing was run. It is safe to try again.").because(cause)
            };
            let accounts =
                self.accounts.upgrade().ok_or_else(|| unavailable("the store is closed".into()))?;
            let lasts = |stored: &StoredUser, life: i64| {
                stored.user.tokens.access_expires_at.is_none_or(|at| now_ms() + life < at)
            };
            let mut stored =
                users::load(&accounts.store, &self.user_id).await.map_err(|error| unavailable(error.0))?;
            if stored.as_ref().is_some_and(|stored| !lasts(stored, MIN_PROVIDER_TOKEN_LIFE_MS)) {
                stored = recheck(&self.login, &accounts, &self.user_id)
                    .await
                    .map_err(|error| unavailable(error.description))?;
            }
            let tokens = stored
                .filter(|stored| lasts(stored, 0))
                .map(|stored| stored.user.tokens)
                .ok_or_else(|| {
                    Failure::new(
                        Code::Denied,
                        "Your sign-in at the identity provider has ended. Sign in again.",
                    )
                    .with_fault(Fault::Caller)
                })?;
            Ok((Secret::new(tokens.access_token), tokens.access_expires_at.map(time_at_ms)))
        })
    }
}
