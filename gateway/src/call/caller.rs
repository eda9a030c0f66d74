//! Who is calling.

use std::sync::atomic::AtomicU8;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use arc_swap::ArcSwapOption;
use futures_util::future::BoxFuture;
use indexmap::IndexMap;

use super::failure::Failure;
use crate::config::Secret;
use crate::expr::Data;
use crate::memory::Holder;
use crate::util::crypto::{hex, sha256};
use crate::wire::json::{Json, Kind, Object};

/// Claims that differ between two tokens that grant the same access.
const PER_TOKEN_CLAIMS: [&str; 10] =
    ["exp", "iat", "nbf", "jti", "sid", "uti", "aio", "rh", "nonce", "auth_time"];
/// More such claims, and those that say how the caller signed in. They are apart from `PER_TOKEN_CLAIMS`, since stored
/// digests depend on that list.
const PER_SIGN_IN_CLAIMS: [&str; 11] = [
    "scope",
    "scp",
    "scopes",
    "at_hash",
    "c_hash",
    "event_id",
    "origin_jti",
    "session_state",
    "acr",
    "amr",
    "ipaddr",
];
/// How many bytes of the `sub` claim go into `caller.slug`.
const MAX_SLUG_NAME_LEN: usize = 32;

pub struct Caller {
    /// Issuer and subject together. One id may come with different claims, as for two tenants, so state that
    /// depends on the claims is keyed by `claims_digest` as well.
    pub id: Arc<str>,
    /// What CEL expressions see as `caller`: the claims, with `id`, `slug`, `scopes` and `groups` added.
    pub claims: Data,
    /// `{"iss", "sub"}`.
    pub name: Json,
    /// The granted scopes, and those that they imply.
    pub scopes: Vec<String>,
    /// False for the one anonymous caller of a gateway with no `auth`.
    pub signed_in: bool,
    pub expires: Option<SystemTime>,
    /// The caller's access token. Only `token_exchange` sends it anywhere, and only if there is no `provider_token`.
    pub token: Option<Secret>,
    /// Set for a user who signed in through the gateway.
    pub provider_token: Option<Box<dyn ProviderTokenSource>>,
    /// Whether the sign-in can be ended before it expires, with no reload.
    pub is_revocable: bool,
    /// The one endpoint that the caller's key opens, if it is tied to one.
    pub only_endpoint: Option<Arc<str>>,
    /// The name of the client that the caller's token was issued to, or of their issued key.
    pub client_name: Option<Arc<str>>,
    pub rule_cache: ArcSwapOption<RuleCache>,
    pub audit_identity: ArcSwapOption<AuditIdentity>,
    claims_digest: OnceLock<[u8; 32]>,
}

/// Gives a user's access token at the provider, and when it expires. The provider wouldn't know the gateway's own.
pub trait ProviderTokenSource: Send + Sync {
    fn get(&self) -> BoxFuture<'_, Result<(Secret, Option<SystemTime>), Failure>>;
}

/// What the rules' `when` conditions gave for one caller, filled in as they are needed.
pub struct RuleCache {
    /// The policy that the results belong to. A reload makes another.
    pub policy_id: u64,
    /// By `Rule::index`, whether the rule's `when` holds, doesn't, or is not evaluated yet. `policy/rules.rs` defines
    /// the values.
    pub results: Box<[AtomicU8]>,
}

/// What audit lines and the call log say of one caller, under one config.
pub struct AuditIdentity {
    /// The `Audit` that made it. A reload makes another.
    pub audit_id: u64,
    pub caller_id: Arc<str>,
    /// The JSON text of a line's `caller`.
    pub name: Vec<u8>,
    pub label: String,
    /// All the caller's claims.
    pub claims: Json,
    pub team: Option<Team>,
    /// The client that the token's own claims name.
    pub token_client: Option<String>,
}

pub struct Team {
    pub name: Box<str>,
    /// Its place among the teams that this process has met, which decides whether it gets a metric label.
    pub label_index: usize,
}

impl Caller {
    pub fn new(mut claims: Object, scope_implies: &IndexMap<String, Vec<String>>) -> Caller {
        let scopes = scopes_of(&claims, scope_implies);
        let groups = match claims.get("groups").filter(|groups| !groups.is_null()) {
            Some(list) if list.kind() == Kind::Array => list.clone(),
            one => Json::array(one),
        };
        claims.set_if_absent("sub", "anonymous");
        claims.set_if_absent("iss", "");
        let issuer = claims.str("iss").unwrap_or_default();
        let subject = claims.str("sub").unwrap_or_default();
        let id: Arc<str> = format!("{}#{subject}", issuer.replace('%', "%25").replace('#', "%23")).into();
        let name = Object::new().with("iss", &*issuer).with("sub", &*subject).into();
        claims.set_if_absent("slug", slug(&id, &subject));
        let claims = claims.with("id", &*id).with("scopes", Json::of(&scopes)).with("groups", groups);
        Caller {
            id,
            claims: Data::new(claims),
            name,
            scopes,
            signed_in: true,
            expires: None,
            token: None,
            provider_token: None,
            is_revocable: false,
            only_endpoint: None,
            client_name: None,
            rule_cache: None.into(),
            audit_identity: None.into(),
            claims_digest: OnceLock::new(),
        }
    }

    /// The caller whose `claims` these were.
    pub fn from_claims(claims: &Json) -> Caller {
        Caller::new(claims.object().unwrap_or_default(), &IndexMap::new())
    }

    pub fn anonymous() -> Caller {
        Caller { signed_in: false, ..Caller::new(Object::new(), &IndexMap::new()) }
    }

    /// What pages call them: their email, where it is known.
    pub fn label(&self) -> String {
        let claims = self.claims.json();
        let mut labels = ["email", "preferred_username", "login", "sub"]
            .into_iter()
            .filter_map(|name| claims.string(name));
        labels.find(|label| !label.is_empty()).unwrap_or_default()
    }

    /// The id under which the caller has a share of each limit. With no `auth`, the one caller may have all.
    pub fn share_id(&self) -> Option<&Arc<str>> {
        self.signed_in.then_some(&self.id)
    }

    pub fn memory_holder(&self) -> Option<Holder> {
        self.share_id().cloned().map(Holder::Caller)
    }

    #[must_use]
    pub fn with_token(self, token: Secret, expires: SystemTime) -> Caller {
        Caller { token: Some(token), expires: Some(expires), ..self }
    }

    /// The claims that say who this is. They outlast a new sign-in, and a step-up for a scope.
    pub fn identity_claims(&self) -> Object {
        let mut claims = lasting_claims(self.claims.json());
        claims.retain(|name, _| !PER_SIGN_IN_CLAIMS.contains(&name));
        claims
    }

    /// A digest of the claims without `PER_TOKEN_CLAIMS`, so it stays the same when the token is renewed.
    pub fn claims_digest(&self) -> &[u8; 32] {
        self.claims_digest.get_or_init(|| sha256(lasting_claims(self.claims.json()).to_json().bytes()))
    }
}

/// The claims that stay the same when a token is renewed.
pub fn lasting_claims(claims: &Json) -> Object {
    let mut claims = claims.object().unwrap_or_default();
    claims.retain(|name, _| !PER_TOKEN_CLAIMS.contains(&name));
    claims
}

/// A form of `id` that is safe in a file name. The start is for people to read, and the digest makes it unique,
/// even on a file system that ignores case.
fn slug(id: &str, subject: &str) -> String {
    let words =
        subject.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    name.truncate(MAX_SLUG_NAME_LEN);
    let name = if name.is_empty() { "user" } else { name.trim_end_matches('-') };
    format!("{name}-{}", hex(&sha256(id.as_bytes())[..16]))
}

fn scopes_of(claims: &Object, scope_implies: &IndexMap<String, Vec<String>>) -> Vec<String> {
    let mut unvisited: Vec<String> = match claims.get("scopes") {
        Some(scopes) => words(scopes),
        None => ["scope", "scp"].iter().filter_map(|name| claims.get(name)).flat_map(words).collect(),
    };
    unvisited.reverse();
    let mut scopes = Vec::new();
    while let Some(scope) = unvisited.pop() {
        if !scopes.contains(&scope) {
            unvisited.extend(scope_implies.get(&scope).into_iter().flatten().cloned());
            scopes.push(scope);
        }
    }
    scopes
}

/// The words of a claim that is a string, or a list of strings.
fn words(claim: &Json) -> Vec<String> {
    let mut words = Vec::new();
    for item in claim.items().chain([claim.clone()]) {
        words.extend(item.as_str().unwrap_or_default().split_whitespace().map(String::from));
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(claims: &'static str) -> Caller {
        let implies =
            [("admin".to_owned(), vec!["write".to_owned()]), ("write".to_owned(), vec!["admin".to_owned()])];
        Caller::new(Json::literal(claims).object().unwrap(), &implies.into())
    }

    #[test]
    fn no_subject_can_pose_as_another_issuers() {
        assert_ne!(caller(r#"{"iss":"a#b","sub":"c"}"#).id, caller(r#"{"iss":"a","sub":"b#c"}"#).id);
    }

    #[test]
    fn a_slug_is_a_safe_file_name_that_no_other_caller_has() {
        let claims = [
            r#"{"sub":"ann@example.com"}"#,
            r#"{"sub":"Ann@example.com"}"#,
            r#"{"sub":"ann@example.com","iss":"other"}"#,
            r#"{"sub":"../../etc/passwd","role":"mine"}"#,
            r#"{"sub":"-张"}"#,
            r#"{"sub":"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"}"#,
        ];
        let slugs = claims.map(|claims| caller(claims).claims.json().string("slug").unwrap());
        let safe = regex::Regex::new("^([a-z0-9]+-)+[0-9a-f]{32}$").unwrap();
        assert!(slugs.iter().all(|slug| safe.is_match(slug) && slug.len() <= 65), "{slugs:?}");
        assert_eq!(slugs.iter().collect::<std::collections::HashSet<_>>().len(), slugs.len());
        // Files are named after it, so it must never change.
        assert_eq!(slugs[0], "ann-example-com-0f5a4ab0fe858724d8cef7a760a50928");
    }

    #[test]
    fn scopes_that_imply_each_other_end() {
        assert_eq!(caller(r#"{"scp":"read admin"}"#).scopes, ["read", "admin", "write"]);
    }
}
