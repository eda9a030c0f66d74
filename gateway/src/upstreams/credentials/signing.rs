//! `signed_jwt`: tokens in which the gateway itself says who is calling.

use std::time::{Duration, SystemTime};

use jsonwebtoken::jwk::{Jwk, PublicKeyUse, ThumbprintHash};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;

use super::issued::IssuedToken;
use crate::call::{Caller, Code, Failure};
use crate::config::{Settings, SignedJwt, UpstreamConfig};
use crate::telemetry::unix_seconds;
use crate::util::crypto::random_id;
use crate::wire::json::{Json, Object};

const LIFETIME: Duration = Duration::from_secs(300);

pub struct JwtSigner {
    key: EncodingKey,
    header: Header,
    issuer: String,
    audience: Option<String>,
}

struct JwtKeyPair {
    private: EncodingKey,
    public: Jwk,
    algorithm: Algorithm,
}

/// A PEM file doesn't say which algorithm its key is for, so this tries to sign with each.
fn read_key(settings: &SignedJwt) -> Result<JwtKeyPair, String> {
    let pem = settings.key_file.0.as_bytes();
    let candidates = [
        (EncodingKey::from_rsa_pem(pem), Algorithm::RS256),
        (EncodingKey::from_ec_pem(pem), Algorithm::ES256),
        (EncodingKey::from_ec_pem(pem), Algorithm::ES384),
        (EncodingKey::from_ed_pem(pem), Algorithm::EdDSA),
    ];
    let usable = candidates.into_iter().find_map(|(key, algorithm)| {
        let key = key.ok()?;
        jsonwebtoken::crypto::sign(b"trial", &key, algorithm).ok()?;
        let mut public = Jwk::from_encoding_key(&key, algorithm).ok()?;
        public.common.key_id = public.thumbprint(ThumbprintHash::SHA256).ok();
        public.common.public_key_use = Some(PublicKeyUse::Signature);
        Some(JwtKeyPair { private: key, public, algorithm })
    });
    usable.ok_or_else(|| {
        "`key_file` must hold an RSA, P-256, P-384 or Ed25519 private key, as `openssl genpkey` writes it"
            .into()
    })
}

/// The document for `/.well-known/jwks.json`.
pub fn public_keys(settings: &Settings) -> Json {
    let signing =
        settings.upstreams.values().filter_map(|upstream| upstream.credentials.as_ref()?.signed_jwt.as_ref());
    let keys: indexmap::IndexSet<Json> =
        signing.filter_map(|jwt| Some(Json::of(&read_key(jwt).ok()?.public))).collect();
    Object::new().with("keys", Json::array(&keys)).into()
}

impl JwtSigner {
    pub fn new(settings: &SignedJwt, upstream: &UpstreamConfig, issuer: &str) -> Result<JwtSigner, String> {
        let JwtKeyPair { private: key, public, algorithm } = read_key(settings)?;
        let mut header = Header::new(algorithm);
        header.kid = public.common.key_id;
        Ok(JwtSigner {
            key,
            header,
            issuer: issuer.into(),
            audience: settings.audience.clone().or_else(|| upstream.resource_indicator()),
        })
    }

    pub fn sign(&self, caller: Option<&Caller>) -> Result<IssuedToken, Failure> {
        let now = unix_seconds(SystemTime::now());
        let mut claims = json!({
            "iss": self.issuer, "aud": self.audience, "sub": "trunkline",
            "iat": now, "exp": now + LIFETIME.as_secs(), "jti": random_id(),
        });
        if let Some(caller) = caller {
            for (name, caller_claim) in
                [("sub", "sub"), ("caller_iss", "iss"), ("caller_id", "id"), ("groups", "groups")]
            {
                claims[name] =
                    caller.claims.json().get(caller_claim).and_then(|claim| claim.read()).unwrap_or_default();
            }
            claims["scope"] = caller.scopes.join(" ").into();
        }
        let token = jsonwebtoken::encode(&self.header, &claims, &self.key).map_err(|error| {
            Failure::new(
                Code::Unavailable,
                "The gateway can't sign its token for this service. Tell its operator.",
            )
            .because(error.to_string())
        })?;
        Ok(IssuedToken { token, lifetime: Some(LIFETIME) })
    }
}
