//! Who a user is under the present config, whether they may sign in, and with which scopes.

use crate::auth::claims::with_mapped_claims;
use crate::call::Caller;
use crate::config::{Auth, LoginConfig};
use crate::expr::{Data, Scope};
use crate::wire::json::{Json, Object};

/// The result of applying `auth.login` to a provider's claims.
pub struct UserAdmission {
    /// The user, with every scope that they may be granted.
    pub caller: Caller,
    /// Why they may not sign in, for the log. `None` if they may.
    pub refusal: Option<String>,
}

impl UserAdmission {
    /// `None` if the claims are another provider's, or if `claims` leaves them no `sub`.
    pub fn of(auth: &Auth, login: &LoginConfig, provider_claims: &Json) -> Option<UserAdmission> {
        let mut claims = with_mapped_claims(&login.claims, provider_claims);
        if claims.str("iss")? != login.issuer() || claims.str("sub")?.is_empty() {
            return None;
        }
        // Scopes are the gateway's to grant, whatever the provider's claims say.
        claims.retain(|name, _| !matches!(name, "scope" | "scp" | "scopes"));
        let unscoped = Caller::new(claims.clone(), &auth.scope_implies);
        let provider_data = Data::new(provider_claims);
        let variables =
            Scope { caller: Some(&unscoped.claims), claims: Some(&provider_data), ..Scope::default() };
        let refusal = match login.when.as_ref().map(|when| when.test(&variables)) {
            _ if has_group_overage(provider_claims) && !login.claims.contains_key("groups") => Some(
                "the provider left out their groups, which are too many; set `claims: {groups: claims.roles}`".into(),
            ),
            Some(Ok(false)) => Some("`auth.login.when` does not hold".into()),
            Some(Err(error)) => Some(format!("`auth.login.when` failed: {error}")),
            Some(Ok(true)) | None => None,
        };
        let scopes = match &login.scopes {
            Some(expression) => expression.value(&variables).unwrap_or(Json::literal("[]")),
            None => Json::of(&auth.scopes_supported),
        };
        Some(UserAdmission {
            caller: Caller::new(claims.with("scopes", scopes), &auth.scope_implies),
            refusal,
        })
    }

    /// Those of `wanted` that the user may be granted.
    pub fn grantable(&self, wanted: &[String]) -> Vec<String> {
        wanted.iter().filter(|scope| self.caller.scopes.contains(scope)).cloned().collect()
    }

    /// The user as the holder of a token with these scopes.
    pub fn with_scopes(&self, auth: &Auth, scopes: &[String]) -> Caller {
        let claims: Object = self.caller.claims.json().object().unwrap_or_default();
        Caller::new(claims.with("scopes", Json::of(&self.grantable(scopes))), &auth.scope_implies)
    }
}

/// Entra ID leaves out the groups of a user who has over 200, and a `deny` by group would then miss them.
fn has_group_overage(claims: &Json) -> bool {
    claims.get("groups").is_none()
        && (claims.at(&["_claim_names", "groups"]).is_some() || claims.get("hasgroups").is_some())
}
