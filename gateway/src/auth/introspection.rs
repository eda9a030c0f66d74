//! Opaque tokens: asks the provider whose they are (RFC 7662), and keeps its answers for a while.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use tokio::sync::Semaphore;

use super::claims::{check_audience_and_subject, with_mapped_claims};
use super::error::SignInError;
use super::oauth_client::ClientCredentials;
use crate::call::Caller;
use crate::config::{IntrospectionConfig, Secret};
use crate::net::client::HttpClient;
use crate::telemetry::{excerpt, time_at_ms};
use crate::util::crypto::sha256;
use crate::util::single_flight::SingleFlight;
use crate::util::table::Table;
use crate::wire::json::Json;

const DEFAULT_TTL: Duration = Duration::from_secs(60);
/// A refusal is kept for less long, in case the provider's own replicas had yet to hear of a new token.
const MAX_REFUSAL_TTL: Duration = Duration::from_secs(5);
/// How long after its answer has run out a token still counts as known.
const KNOWN_TOKEN_RETENTION: Duration = Duration::from_secs(600);
const MAX_ACCEPTED: usize = 100_000;
const MAX_REFUSED: usize = 10_000;
/// Strangers can send any number of made-up tokens, so only this many questions are open at once.
const MAX_REQUESTS: usize = 64;
const QUEUE_TIMEOUT: Duration = Duration::from_secs(5);

type TokenDigest = [u8; 32];
type Introspected = Result<Arc<Caller>, SignInError>;

struct KeptAnswer {
    answer: Introspected,
    until: SystemTime,
}

pub struct Introspector {
    pub settings: IntrospectionConfig,
    scope_implies: IndexMap<String, Vec<String>>,
    client: HttpClient,
    credentials: ClientCredentials,
    accepted: Table<TokenDigest, KeptAnswer>,
    /// Kept apart, so that made-up tokens evict no good one.
    refused: Table<TokenDigest, KeptAnswer>,
    requests: SingleFlight<TokenDigest, Introspected>,
    turns: Semaphore,
    /// For tokens that were accepted before, which no flood of made-up ones may hold up.
    known_token_turns: Semaphore,
    is_failing: AtomicBool,
}

impl Introspector {
    pub fn new(
        settings: &IntrospectionConfig,
        scope_implies: &IndexMap<String, Vec<String>>,
    ) -> Result<Introspector, String> {
        Ok(Introspector {
            settings: settings.clone(),
            scope_implies: scope_implies.clone(),
            client: HttpClient::new(settings.tls.as_ref())?,
            credentials: ClientCredentials::new(&settings.client_id, settings.client_secret.clone()),
            accepted: Table::default(),
            refused: Table::default(),
            requests: SingleFlight::default(),
            turns: Semaphore::new(MAX_REQUESTS),
            known_token_turns: Semaphore::new(MAX_REQUESTS),
            is_failing: false.into(),
        })
    }

    pub fn ttl(&self) -> Duration {
        self.settings.ttl.map_or(DEFAULT_TTL, |ttl| ttl.0)
    }

    pub fn cached(&self, token: &[u8]) -> Option<Introspected> {
        let digest = sha256(token);
        let kept = self.accepted.get(&digest).or_else(|| self.refused.get(&digest))?;
        (SystemTime::now() < kept.until).then(|| kept.answer.clone())
    }

    pub fn forget_expired(&self) {
        let now = SystemTime::now();
        self.accepted.retain(|kept| now < kept.until + KNOWN_TOKEN_RETENTION);
        self.refused.retain(|kept| now < kept.until);
    }

    pub async fn verify(self: &Arc<Self>, token: &[u8]) -> Introspected {
        let text =
            str::from_utf8(token).ok().filter(|text| !text.is_empty()).ok_or(SignInError::MALFORMED)?;
        let digest = sha256(token);
        let asking = || {
            let (introspector, token) = (self.clone(), text.to_owned());
            async move {
                // Another request for this token may have ended since this one looked for an answer.
                if let Some(answer) = introspector.cached(token.as_bytes()) {
                    return answer;
                }
                let asked_at = SystemTime::now();
                let answer = introspector.read(&token, &introspector.ask(&token).await?);
                introspector.keep(digest, &answer, asked_at);
                answer
            }
        };
        self.requests.join(digest, (), asking).work.await
    }

    async fn ask(&self, token: &str) -> Result<Json, SignInError> {
        let is_known = self.accepted.get(&sha256(token.as_bytes())).is_some();
        let turns = if is_known { &self.known_token_turns } else { &self.turns };
        let turn = tokio::time::timeout(QUEUE_TIMEOUT, turns.acquire()).await;
        let _turn = turn.map_err(|_| SignInError::UNAVAILABLE)?;
        let answer = self.post(token).await;
        let was_failing = self.is_failing.swap(answer.is_err(), Relaxed);
        answer.map_err(|cause| {
            if !was_failing {
                tracing::warn!("auth.introspection can't check tokens: {cause}");
            }
            SignInError::UNAVAILABLE
        })
    }

    pub async fn post(&self, token: &str) -> Result<Json, String> {
        let fields = [("token", token), ("token_type_hint", "access_token")];
        match self.credentials.post(&self.client, &self.settings.url.0, &fields).await {
            Ok(reply) if reply.status.is_success() && reply.body.get("active").is_some() => Ok(reply.body),
            Ok(reply) if reply.error_code().is_some() => Err(reply.describe()),
            Ok(reply) => Err(format!("it answered {}, with no `active`; check `url`", reply.status)),
            Err(error) => Err(error.cause),
        }
    }

    /// A live token that is refused points to a mistake in the config, so the log shows what the provider said of it.
    fn explain_refusal(&self, answer: &Json, error: SignInError) -> SignInError {
        let claim = |name| answer.get(name).map_or("none".into(), |value| excerpt(value.bytes(), 200));
        let (iss, aud, sub) = (claim("iss"), claim("aud"), claim("sub"));
        tracing::info!(
            iss,
            aud,
            sub,
            issuer = self.settings.issuer,
            audience = self.settings.audience.join(" "),
            "an active token doesn't fit auth.introspection"
        );
        error
    }

    fn read(&self, token: &str, answer: &Json) -> Introspected {
        // An endpoint calls a live refresh token active too. Providers tell the kinds apart in different claims.
        let names_another_kind = |claim| {
            let kind = answer.string(claim).unwrap_or_default().to_ascii_lowercase();
            kind.contains("refresh") || matches!(kind.as_str(), "id" | "id_token" | "offline")
        };
        let is_active = answer.get("active").is_some_and(|active| active.is_true());
        if !is_active || ["token_type", "token_use", "typ"].into_iter().any(names_another_kind) {
            return Err(SignInError::INACTIVE);
        }
        if answer.get("iss").is_some_and(|issuer| !issuer.is_str(&self.settings.issuer)) {
            return Err(self.explain_refusal(answer, SignInError::UNKNOWN_ISSUER));
        }
        let time_of = |claim| Some(time_at_ms((answer.get(claim)?.read::<f64>()? * 1000.0) as i64));
        let expires = time_of("exp");
        if expires.is_some_and(|expires| expires <= SystemTime::now()) {
            return Err(SignInError::EXPIRED);
        }
        let mut claims =
            with_mapped_claims(&self.settings.claims, answer).with("iss", &*self.settings.issuer);
        check_audience_and_subject(&claims, &self.settings.audience)
            .map_err(|error| self.explain_refusal(answer, error))?;
        // `expires_in` differs in each answer, and would make one token many callers.
        claims.retain(|name, _| !matches!(name, "active" | "expires_in"));
        let mut caller = Caller::new(claims, &self.scope_implies);
        caller.token = Some(Secret::new(token));
        caller.expires = expires;
        caller.is_revocable = true;
        Ok(Arc::new(caller))
    }

    fn keep(&self, digest: TokenDigest, answer: &Introspected, asked_at: SystemTime) {
        let (table, capacity, until) = match answer {
            Ok(caller) => {
                let until = asked_at + self.ttl();
                (&self.accepted, MAX_ACCEPTED, caller.expires.map_or(until, |expires| expires.min(until)))
            }
            Err(_) => (&self.refused, MAX_REFUSED, asked_at + self.ttl().min(MAX_REFUSAL_TTL)),
        };
        self.accepted.remove(&digest);
        self.refused.remove(&digest);
        table.get_or_add(digest, capacity, || Arc::new(KeptAnswer { answer: answer.clone(), until }));
    }
}
