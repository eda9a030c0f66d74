//! Verifies JWTs, and caches the valid ones until they expire.

mod keys;
mod mint;
mod token;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;

pub use keys::KeySet;
pub use mint::mint;
pub use token::UnverifiedJwt;

use super::claims::{check_audience_and_subject, with_mapped_claims};
use super::error::SignInError;
use crate::call::Caller;
use crate::config::{self, Auth, ConfigError, Secret};
use crate::util::table::Table;
use crate::wire::json::Json;

const MAX_CACHED_TOKENS: usize = 200_000;
const DEFAULT_LEEWAY: Duration = Duration::from_secs(30);
/// A token's `exp` is capped at this, since adding to a later time could overflow.
const MAX_UNIX_SECONDS: f64 = 1e11;

pub struct JwtVerifier {
    issuers: Vec<Issuer>,
    scope_implies: IndexMap<String, Vec<String>>,
    verified: Table<Box<[u8]>, VerifiedToken>,
}

/// One entry of `auth.jwt`.
struct Issuer {
    settings: config::IssuerConfig,
    keys: Arc<KeySet>,
}

struct VerifiedToken {
    caller: Arc<Caller>,
    /// The token's `exp`, without leeway.
    valid_until: SystemTime,
    keys: Arc<KeySet>,
    /// The generation of `keys` when the token was verified.
    generation: u64,
}

impl VerifiedToken {
    /// Once the issuer withdraws any key, its cached tokens must be verified again.
    fn is_valid(&self) -> bool {
        SystemTime::now() < self.valid_until && self.keys.generation() == self.generation
    }
}

impl JwtVerifier {
    pub fn new(auth: &Auth, previous: Option<&JwtVerifier>) -> Result<JwtVerifier, ConfigError> {
        let issuer = |settings: &config::IssuerConfig| {
            let kept = previous
                .and_then(|previous| previous.issuers.iter().find(|old| old.keys.has_same_source(settings)));
            let keys = kept.map_or_else(|| KeySet::new(settings).map(Arc::new), |old| Ok(old.keys.clone()));
            let keys = keys.map_err(|error| {
                ConfigError::new(error).near(settings.place.as_ref()).under("jwt").under("auth")
            })?;
            Ok(Issuer { settings: settings.clone(), keys })
        };
        let issuers = auth.jwt.iter().map(issuer).collect::<Result<_, ConfigError>>()?;
        Ok(JwtVerifier { issuers, scope_implies: auth.scope_implies.clone(), verified: Table::default() })
    }

    pub fn start(&self) {
        for issuer in &self.issuers {
            issuer.keys.start_refreshing();
        }
    }

    pub fn cached(&self, token: &[u8]) -> Option<Arc<Caller>> {
        self.verified
            .get(token)
            .filter(|verified| verified.is_valid())
            .map(|verified| verified.caller.clone())
    }

    pub fn forget_expired(&self) {
        self.verified.retain(VerifiedToken::is_valid);
    }

    pub async fn verify(&self, token: &[u8]) -> Result<Arc<Caller>, SignInError> {
        let jwt = UnverifiedJwt::parse(token)?;
        let mut refusal = SignInError::UNKNOWN_ISSUER;
        // One issuer may be listed more than once, as while its secret is replaced.
        for issuer in self.issuers.iter().filter(|issuer| issuer.issued(&jwt.claims)) {
            let generation = issuer.keys.generation();
            let verified = jwt.verify(&issuer.keys, issuer.leeway()).await;
            match verified.and_then(|()| self.sign_in(issuer, jwt.text, &jwt.claims, generation)) {
                Ok(caller) => return Ok(caller),
                // A bad signature never replaces an earlier entry's error: it may only mean that the token is for that
                // other entry.
                Err(error)
                    if refusal == SignInError::UNKNOWN_ISSUER || error != SignInError::BAD_SIGNATURE =>
                {
                    refusal = error
                }
                Err(_) => {}
            }
        }
        Err(refusal)
    }

    /// Makes the caller of a token whose signature is valid, and caches it.
    fn sign_in(
        &self,
        issuer: &Issuer,
        token: &str,
        claims: &Json,
        generation: u64,
    ) -> Result<Arc<Caller>, SignInError> {
        let seconds =
            claims.get("exp").and_then(|exp| exp.read::<f64>()).ok_or(SignInError::MISSING_CLAIM)?;
        let valid_until =
            SystemTime::UNIX_EPOCH + Duration::from_secs_f64(seconds.clamp(0.0, MAX_UNIX_SECONDS));
        let now = SystemTime::now();
        let expires = if valid_until > now { valid_until } else { valid_until + issuer.leeway() };
        if expires <= now {
            return Err(SignInError::EXPIRED);
        }
        // The `claims` setting comes first, since some providers put the audience or the subject in another claim.
        let claims = with_mapped_claims(&issuer.settings.claims, claims);
        check_audience_and_subject(&claims, &issuer.settings.audience)?;

        let caller =
            Arc::new(Caller::new(claims, &self.scope_implies).with_token(Secret::new(token), expires));
        let verified = || {
            Arc::new(VerifiedToken {
                caller: caller.clone(),
                valid_until,
                keys: issuer.keys.clone(),
                generation,
            })
        };
        self.verified.remove(token.as_bytes());
        self.verified.get_or_add(token.as_bytes().into(), MAX_CACHED_TOKENS, verified);
        Ok(caller)
    }

    /// The caller that a token with these claims would be. Nothing is verified.
    pub fn caller_with_claims(&self, claims: &Json) -> Caller {
        let issuer = self.issuers.iter().find(|issuer| claims.get("iss").is_none() || issuer.issued(claims));
        let mut all_claims = issuer.map_or_else(
            || claims.object().unwrap_or_default(),
            |issuer| with_mapped_claims(&issuer.settings.claims, claims),
        );
        if let Some(issuer) = issuer {
            all_claims.set_if_absent("iss", &*issuer.settings.issuer);
        }
        Caller::new(all_claims, &self.scope_implies)
    }
}

impl Issuer {
    fn issued(&self, claims: &Json) -> bool {
        claims.get("iss").is_some_and(|issuer| issuer.is_str(&self.settings.issuer))
    }

    fn leeway(&self) -> Duration {
        self.settings.leeway.map_or(DEFAULT_LEEWAY, |leeway| leeway.0)
    }
}
