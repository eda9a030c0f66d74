//! Decides which kind of credential a request has, and whose it is.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::AUTHORIZATION;
use indexmap::IndexMap;

use super::accounts::keys::KEY_PREFIX;
use super::accounts::sessions::{OPERATOR, SessionHolder};
use super::accounts::{Accounts, users};
use super::error::SignInError;
use super::introspection::Introspector;
use super::issued::{IssuedVerifier, is_own_secret, stored_provider_token};
use super::jwt::JwtVerifier;
use super::login::recheck::recheck;
use super::login::{Login, OAuthError, UserAdmission};
use crate::call::Caller;
use crate::cluster::Sealer;
use crate::config::{ApiKey, Auth, ConfigError, Settings};
use crate::telemetry::{millis, now_ms};
use crate::util::crypto::{hex, sha256};
use crate::wire::json::{Json, Object};

const API_KEY_HEADER: &str = "x-api-key";
const MAX_TOKEN_LEN: usize = 32 << 10;

/// Turns a request's credentials into a `Caller`, under one version of the config.
pub struct Authenticator {
    /// The caller of every request, if the config has no `auth`.
    anonymous: Option<Arc<Caller>>,
    /// Callers by the hex SHA-256 of their key, so that a look-up's timing says nothing about a key.
    api_keys: HashMap<String, Arc<Caller>>,
    tokens: JwtVerifier,
    pub introspector: Option<Arc<Introspector>>,
    pub login: Option<Arc<Login>>,
    /// `None` until `use_store`, which a command that takes no tokens never calls.
    issued: Option<IssuedVerifier>,
}

impl Authenticator {
    /// Issuers' keys that `previous` fetched are kept, so a reload works while an issuer is down.
    pub fn new(settings: &Settings, previous: Option<&Authenticator>) -> Result<Authenticator, ConfigError> {
        let auth = settings.auth_config();
        let anonymous = auth.is_none().then(|| Arc::new(Caller::anonymous()));
        let empty = Auth::default();
        let auth = auth.unwrap_or(&empty);
        let mut api_keys = HashMap::new();
        for key in &auth.api_keys {
            if api_keys.insert(key.digest(), Arc::new(api_key_caller(key, &auth.scope_implies))).is_some() {
                return Err(ConfigError::new(format!("the key of `{}` is listed twice", key.sub))
                    .under("api_keys")
                    .under("auth"));
            }
        }
        let under = |key: &'static str| move |why: String| ConfigError::new(why).under(key).under("auth");
        let introspector = auth.introspection.as_ref().map(|it| Introspector::new(it, &auth.scope_implies));
        let audience = settings.public_base_url();
        let previous_login = previous.and_then(|previous| previous.login.as_deref());
        let login =
            auth.login.as_ref().map(|it| Login::new(auth, it, audience.unwrap_or_default(), previous_login));
        Ok(Authenticator {
            anonymous,
            api_keys,
            tokens: JwtVerifier::new(auth, previous.map(|previous| &previous.tokens))?,
            introspector: introspector.transpose().map_err(under("introspection"))?.map(Arc::new),
            login: login.transpose().map_err(under("login"))?.map(Arc::new),
            issued: None,
        })
    }

    /// Lets in the tokens and keys that the gateway has issued, if `auth` has it issue any.
    pub fn use_store(&mut self, auth: &Auth, accounts: Arc<Accounts>, sealer: Arc<Sealer>) {
        if auth.login.is_some() || auth.issued_keys.is_some() {
            self.issued = Some(IssuedVerifier::new(auth, self.login.clone(), accounts, sealer));
        }
    }

    /// Starts fetching the issuers' keys.
    pub fn start(&self) {
        self.tokens.start();
        if let Some(login) = &self.login {
            login.provider.start();
        }
    }

    pub fn introspection_ttl(&self) -> Option<Duration> {
        self.introspector.as_ref().map(|introspector| introspector.ttl())
    }

    pub async fn note_lack_of_scope(&self, caller: &Caller) {
        if let Some((issued, token)) = self.issued.as_ref().zip(caller.token.as_ref()) {
            issued.note_lack_of_scope(token.expose()).await;
        }
    }

    /// Reads a token that was just issued into memory, so that it works even if the store goes down before its first use.
    pub async fn preload(&self, token: &str) {
        if let Some(issued) = &self.issued {
            let _ = issued.load(token.as_bytes()).await;
        }
    }

    pub async fn caller(&self, headers: &HeaderMap) -> Result<Arc<Caller>, SignInError> {
        if let Some(anonymous) = &self.anonymous {
            return Ok(anonymous.clone());
        }
        let mut authorizations = headers.get_all(AUTHORIZATION).into_iter();
        let token = match (authorizations.next(), authorizations.next()) {
            (Some(value), None) => bearer_token(value.as_bytes()),
            (Some(_), Some(_)) => return Err(SignInError::MALFORMED),
            (None, _) => None,
        };
        let token = match (token, headers.get(API_KEY_HEADER)) {
            (Some(token), _) => token,
            (None, Some(key))
                if self.issued.is_some() && key.as_bytes().starts_with(KEY_PREFIX.as_bytes()) =>
            {
                key.as_bytes()
            }
            (None, Some(_)) if self.api_keys.is_empty() && self.issued.is_none() => {
                return Err(SignInError::NO_API_KEYS);
            }
            (None, Some(key)) => {
                return self.caller_with_key(key.as_bytes()).ok_or(SignInError::UNKNOWN_API_KEY);
            }
            (None, None) => return Err(SignInError::MISSING),
        };
        if token.len() > MAX_TOKEN_LEN {
            return Err(SignInError::MALFORMED);
        }
        match self.remembered(token) {
            Some(answer) => answer,
            None => Box::pin(self.verify(token)).await,
        }
    }

    /// The answer for a token or key that needs no signature checked and no question asked.
    fn remembered(&self, token: &[u8]) -> Option<Result<Arc<Caller>, SignInError>> {
        let issued = self.issued.as_ref().and_then(|issued| issued.cached(token));
        issued
            .or_else(|| self.tokens.cached(token).or_else(|| self.caller_with_key(token)).map(Ok))
            .or_else(|| self.introspector.as_ref()?.cached(token))
    }

    async fn verify(&self, token: &[u8]) -> Result<Arc<Caller>, SignInError> {
        if let Some(issued) = self.issued.as_ref().filter(|_| is_own_secret(token)) {
            return issued.verify(token).await;
        }
        match (self.tokens.verify(token).await, &self.introspector) {
            (Err(SignInError::MALFORMED | SignInError::UNKNOWN_ISSUER), Some(introspector))
                if !is_own_secret(token) =>
            {
                introspector.verify(token).await
            }
            // A bearer token that is no JWT was probably meant as an API key.
            (Err(SignInError::MALFORMED), _) if !self.api_keys.is_empty() => {
                Err(SignInError::UNKNOWN_API_KEY)
            }
            (verified, _) => verified,
        }
    }

    /// Whether these headers would sign in this caller, with the same claims, under the present config.
    pub async fn is_still_valid(&self, caller: &Caller, headers: &HeaderMap) -> bool {
        self.caller(headers).await.is_ok_and(|now| now.claims_digest() == caller.claims_digest())
    }

    /// As `is_still_valid`, for a call that has waited for a person. A token that has only expired meanwhile is not held
    /// against the caller, as long as what it came from still stands. The error means that this can't be told just now.
    pub async fn is_valid_but_for_expiry(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
    ) -> Result<bool, SignInError> {
        let refusal = match self.caller(headers).await {
            Ok(now) => return Ok(now.claims_digest() == caller.claims_digest()),
            Err(SignInError::UNAVAILABLE) => return Err(SignInError::UNAVAILABLE),
            Err(refusal) => refusal,
        };
        let has_expired = caller.expires.is_some_and(|expires| expires <= SystemTime::now());
        let Some(token) = caller.token.as_ref().filter(|_| has_expired) else { return Ok(false) };
        match &self.issued {
            Some(issued) if is_own_secret(token.expose().as_bytes()) => {
                issued.is_grant_in_force(token.expose(), caller).await
            }
            // A JWT's signature is checked before its time. Introspection doesn't say why a token is inactive.
            _ => Ok(refusal == SignInError::EXPIRED
                || caller.is_revocable && self.introspector.is_some() && caller.provider_token.is_none()),
        }
    }

    pub fn api_key_callers(&self) -> impl Iterator<Item = &Arc<Caller>> {
        self.api_keys.values()
    }

    fn caller_with_key(&self, key: &[u8]) -> Option<Arc<Caller>> {
        if self.api_keys.is_empty() {
            return None;
        }
        self.api_keys.get(&hex(&sha256(key))).cloned()
    }

    /// The caller that a token with these claims would be, for the command line.
    pub fn caller_with_claims(&self, claims: &Json) -> Caller {
        let signed_in_here = |login: &Arc<Login>| {
            let mut claims = claims.object()?;
            if claims.get("iss").is_none() && login.auth.jwt.is_empty() {
                claims.set("iss", login.settings.issuer());
            }
            let scopes = Caller::new(claims.clone(), &login.auth.scope_implies).scopes;
            let admission = UserAdmission::of(&login.auth, &login.settings, &claims.into())?;
            Some(if scopes.is_empty() {
                admission.caller
            } else {
                admission.with_scopes(&login.auth, &scopes)
            })
        };
        let is_jwt_issuer = |login: &&Arc<Login>| {
            login.auth.jwt.iter().any(|it| claims.string("iss").as_ref() == Some(&it.issuer))
        };
        let login = self.login.as_ref().filter(|login| !is_jwt_issuer(login));
        login.and_then(signed_in_here).unwrap_or_else(|| self.tokens.caller_with_claims(claims))
    }

    /// The person behind a console session, with the claims that they have now. `None` if they may no longer sign in.
    pub async fn caller_of_session(
        &self,
        accounts: Option<&Arc<Accounts>>,
        holder: &SessionHolder,
    ) -> Result<Option<Caller>, OAuthError> {
        let user_id = match holder {
            SessionHolder::User(user_id) => user_id,
            SessionHolder::Claims(claims) => return Ok(Some(self.caller_of_link(claims))),
            SessionHolder::Operator => {
                let claims = Object::new().with("iss", "console").with("sub", OPERATOR);
                return Ok(Some(Caller::new(claims, &IndexMap::new())));
            }
        };
        let Some((login, accounts)) = self.login.as_ref().zip(accounts) else { return Ok(None) };
        let mut stored = users::load(&accounts.store, user_id).await?;
        if stored
            .as_ref()
            .is_some_and(|stored| stored.checked_at + millis(login.settings.token_ttl.0) <= now_ms())
        {
            stored = recheck(login, accounts, user_id).await?;
        }
        let stored = stored.filter(|stored| now_ms() < stored.vouched_until());
        let admission = stored.and_then(|stored| login.admit(user_id, &stored.user.claims.merged()));
        let mut caller = admission.map(|admission| admission.caller);
        if let Some(caller) = &mut caller {
            caller.provider_token = Some(stored_provider_token(login, accounts, user_id));
        }
        Ok(caller)
    }

    /// Claims with no `iss` that name an API key's `sub` stand for that key's caller, whose own claims they add to.
    fn caller_of_link(&self, claims: &Json) -> Caller {
        let is_named =
            |key: &&Arc<Caller>| claims.get("iss").is_none() && key.name.get("sub") == claims.get("sub");
        let Some(key) = self.api_keys.values().find(is_named) else { return self.caller_with_claims(claims) };
        let mut merged = key.claims.json().object().unwrap_or_default();
        for (name, value) in claims.object().unwrap_or_default().iter() {
            merged.insert(&name, value);
        }
        Caller::new(merged, &IndexMap::new())
    }

    /// Drops cached tokens that are no longer valid.
    pub fn forget_expired(&self) {
        self.tokens.forget_expired();
        if let Some(introspector) = &self.introspector {
            introspector.forget_expired();
        }
    }
}

fn bearer_token(authorization: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = authorization.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}

fn api_key_caller(key: &ApiKey, scope_implies: &IndexMap<String, Vec<String>>) -> Caller {
    let claims = Json::of(&key.claims).object().unwrap_or_default();
    Caller::new(claims.with("iss", "api-key").with("sub", &*key.sub), scope_implies)
}
