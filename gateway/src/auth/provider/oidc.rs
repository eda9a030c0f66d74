//! OpenID Connect: the checks of an ID token and of userinfo.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::api;
use super::error::ProviderError;
use crate::auth::accounts::users::ProviderClaims;
use crate::auth::claims::check_audience_and_subject;
use crate::auth::discovery;
use crate::auth::error::SignInError;
use crate::auth::jwt::{KeySet, UnverifiedJwt};
use crate::config::{IssuerConfig, LoginConfig};
use crate::net::client::HttpClient;
use crate::telemetry::unix_seconds;
use crate::wire::json::{Json, Object};

const LEEWAY: Duration = Duration::from_secs(30);
/// How far in the future an ID token's `iat` may be.
const MAX_CLOCK_SKEW_SECONDS: f64 = 300.0;
/// Claims about one token rather than the user. Kept, they would make each sign-in another caller.
#[rustfmt::skip]
const TOKEN_CLAIMS: [&str; 15] = [
    "exp", "iat", "nbf", "jti", "sid", "uti", "aio", "rh", "nonce", "auth_time", "at_hash", "c_hash", "s_hash",
    "rt_hash", "session_state",
];

/// Which answer of the provider is being read.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    SignIn { nonce: &'a str },
    Refresh { earlier: &'a ProviderClaims },
}

pub struct OidcVerifier {
    issuer: String,
    client_id: String,
    keys: Arc<KeySet>,
}

impl OidcVerifier {
    pub fn new(settings: &LoginConfig) -> Result<OidcVerifier, String> {
        let keys = KeySet::new(&IssuerConfig::discovered(settings.issuer(), settings.tls.clone()))?;
        Ok(OidcVerifier {
            issuer: settings.issuer().into(),
            client_id: settings.client_id.clone(),
            keys: Arc::new(keys),
        })
    }

    pub fn start(&self) {
        self.keys.start_refreshing();
    }

    pub async fn claims(
        &self,
        client: &HttpClient,
        metadata: &Json,
        access_token: &str,
        id_token: Option<&str>,
        occasion: Occasion<'_>,
    ) -> Result<ProviderClaims, ProviderError> {
        let id_claims = match (id_token, occasion) {
            (Some(token), _) => self.verify(token, occasion).await?,
            (None, Occasion::SignIn { .. }) => return Err(invalid("it gave no ID token")),
            // A refresh need not bring an ID token. What userinfo supplied before is userinfo's to take away.
            (None, Occasion::Refresh { earlier }) => {
                let mut claims = earlier.id_token.object().unwrap_or_default();
                claims.retain(|name, _| earlier.userinfo.get(name).is_none());
                claims
            }
        };
        let mut userinfo = Object::new();
        if metadata.get("userinfo_endpoint").is_some_and(|endpoint| !endpoint.is_null()) {
            let url =
                discovery::endpoint(metadata, "userinfo_endpoint").map_err(ProviderError::Unavailable)?;
            userinfo = api::get_required(client, &url, access_token).await?.object().unwrap_or_default();
            if userinfo.str("sub") != id_claims.str("sub") {
                return Err(invalid("its userinfo is about another `sub` than its ID token"));
            }
            userinfo
                .retain(|name, _| !matches!(name, "iss" | "sub" | "aud") && !TOKEN_CLAIMS.contains(&name));
        }
        Ok(ProviderClaims { id_token: id_claims.into(), userinfo: userinfo.into() })
    }

    pub async fn verify(&self, token: &str, occasion: Occasion<'_>) -> Result<Object, ProviderError> {
        let refused = |error: SignInError| match error {
            SignInError::UNKNOWN_KEY => {
                ProviderError::Unavailable("the key of its ID token can't be fetched".into())
            }
            _ => invalid(&format!("its ID token fails the check `{}`", error.reason)),
        };
        let jwt = UnverifiedJwt::parse(token.as_bytes()).map_err(refused)?;
        jwt.verify(&self.keys, LEEWAY).await.map_err(refused)?;
        let mut claims = jwt.claims.object().unwrap_or_default();
        // Google also writes its issuer with no scheme.
        let bare_issuer = self.issuer.split_once("://").map(|(_, rest)| rest);
        if !claims.str("iss").is_some_and(|issuer| issuer == self.issuer || Some(&*issuer) == bare_issuer) {
            return Err(refused(SignInError::UNKNOWN_ISSUER));
        }
        check_audience_and_subject(&claims, std::slice::from_ref(&self.client_id)).map_err(refused)?;
        if claims.get("azp").is_some_and(|party| !party.is_str(&self.client_id)) {
            return Err(refused(SignInError::WRONG_AUDIENCE));
        }
        let latest = unix_seconds(SystemTime::now()) as f64 + MAX_CLOCK_SKEW_SECONDS;
        if claims.get("iat").and_then(Json::read::<f64>).is_some_and(|issued_at| issued_at > latest) {
            return Err(refused(SignInError::NOT_YET_VALID));
        }
        match occasion {
            Occasion::SignIn { nonce } if claims.str("nonce").as_deref() != Some(nonce) => {
                return Err(invalid("its ID token has another nonce"));
            }
            Occasion::Refresh { earlier }
                if claims.str("sub").as_deref() != earlier.id_token.string("sub").as_deref() =>
            {
                return Err(invalid("its ID token is about another `sub` than before"));
            }
            _ => {}
        }
        claims.retain(|name, _| !TOKEN_CLAIMS.contains(&name));
        Ok(claims.with("iss", &*self.issuer))
    }
}

fn invalid(cause: &str) -> ProviderError {
    ProviderError::Invalid(cause.into())
}
