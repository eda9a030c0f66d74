//! What every way of signing in does with a provider's claims.

use super::error::SignInError;
use crate::config::ClaimMapping;
use crate::expr::{Data, Scope};
use crate::wire::json::{Json, Object};

/// The provider's claims, and those that a `claims` setting computes. If an expression fails, its claim is absent:
/// the provider's own claim of that name never stands in for it.
pub fn with_mapped_claims(mapping: &ClaimMapping, claims: &Json) -> Object {
    let data = Data::new(claims);
    let mut all_claims = claims.object().unwrap_or_default();
    // `caller.slug` goes into file names, so only the config may replace it.
    all_claims.remove("slug");
    for (name, expression) in mapping {
        all_claims.remove(name);
        if name == "scopes" {
            // Without `scopes`, the caller would get the scopes of the token's own `scope` claim.
            all_claims.set("scopes", Json::literal("[]"));
        }
        if let Ok(value) = expression.value(&Scope { claims: Some(&data), ..Scope::default() }) {
            all_claims.insert(name, value);
        }
    }
    all_claims
}

/// Checks that the claims name a subject, and that their `aud`, which is one value or a list, holds one of `wanted`.
pub fn check_audience_and_subject(claims: &Object, wanted: &[String]) -> Result<(), SignInError> {
    let audiences = claims.get("aud").into_iter();
    let mut audiences = audiences.flat_map(|one_or_many| one_or_many.items().chain([one_or_many.clone()]));
    if !audiences.any(|audience| wanted.iter().any(|wanted| audience.is_str(wanted))) {
        return Err(SignInError::WRONG_AUDIENCE);
    }
    claims.str("sub").filter(|subject| !subject.is_empty()).map(drop).ok_or(SignInError::MISSING_CLAIM)
}
