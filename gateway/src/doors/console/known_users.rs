//! Finds a user whom an admin names, without using any of that user's tokens.

use maud::{Markup, html};

use super::error::{Diverted, OrUnavailable};
use super::viewer::Viewer;
use crate::auth::accounts::{keys, users};
use crate::call::Caller;
use crate::call_log::names::{self, LoggedName};
use crate::call_log::{Dimension, Key};
use crate::config::ISSUED_KEY_ISSUER;
use crate::net::offload;
use crate::wire::json::Json;

const MAX_SUGGESTIONS: i64 = 100;
/// The id of the `datalist` that `user_suggestions` makes.
pub const USER_LIST: &str = "known-users";

/// The caller with this `sub` or email, or this key in the call log. What the config and the provider say of them now
/// comes before the claims of their last call.
pub async fn known_user(viewer: &Viewer, name: &str) -> Result<Option<Caller>, Diverted> {
    let (site, store) = (&viewer.site, &viewer.accounts.store);
    let authenticator = &site.snapshot.runtime.authenticator;
    let logged = match Key::parse(name) {
        Some(key) => names::of_keys(store, vec![key]).await.or_unavailable(site)?.remove(&key),
        None => None,
    };
    let logged = match logged {
        Some(logged) => Some(logged),
        None => names::users_named(store, name).await.or_unavailable(site)?.pop().map(|(_, logged)| logged),
    };
    let logged = logged.and_then(caller_at_last_call);
    let is_named = |caller: &Caller| match &logged {
        Some(logged) => logged.id == caller.id,
        None => {
            caller.label().eq_ignore_ascii_case(name)
                || caller.name.get("sub").is_some_and(|sub| sub.is_str(name))
        }
    };
    if let Some(key) = authenticator.api_key_callers().find(|caller| is_named(caller)) {
        return Ok(Some(Caller::from_claims(key.claims.json())));
    }
    if let Some(login) = &authenticator.login {
        let user_id = match &logged {
            Some(logged) => Some(users::id_of(&logged.id)),
            None => {
                offload::leave_worker().await;
                let all = users::list(store).await.or_unavailable(site)?;
                all.into_iter()
                    .find(|user| user.sub == name || user.label.eq_ignore_ascii_case(name))
                    .map(|user| user.id)
            }
        };
        if let Some(user_id) = user_id
            && let Some(stored) = users::load(store, &user_id).await.or_unavailable(site)?
            && let Some(admission) = login.admit(&user_id, &stored.user.claims.merged())
        {
            return Ok(Some(admission.caller));
        }
    }
    if logged.is_some() {
        return Ok(logged);
    }
    let issued = keys::list(store, None).await.or_unavailable(site)?;
    let of_service =
        issued.iter().find(|stored| stored.key.terms.user_id.is_none() && stored.key.terms.sub == name);
    Ok(of_service.map(|stored| {
        Caller::from_claims(
            &stored.key.terms.claims.object().unwrap_or_default().with("iss", ISSUED_KEY_ISSUER).into(),
        )
    }))
}

fn caller_at_last_call(logged: LoggedName) -> Option<Caller> {
    Some(Caller::from_claims(&Json::parse(logged.user?.claims?.into()).ok()?))
}

/// The names that a field for a user offers.
pub async fn user_suggestions(viewer: &Viewer) -> Result<Markup, Diverted> {
    let recent = names::recent(&viewer.accounts.store, Dimension::User, MAX_SUGGESTIONS).await;
    let mut labels: Vec<_> =
        recent.or_unavailable(&viewer.site)?.into_iter().map(|(_, name)| name.label).collect();
    labels.extend(
        viewer.site.snapshot.runtime.authenticator.api_key_callers().take(100).map(|caller| caller.label()),
    );
    labels.sort();
    labels.dedup();
    Ok(html! { datalist id=(USER_LIST) { @for label in labels { option value=(label) {} } } })
}
