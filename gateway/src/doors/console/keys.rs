//! The actions of `/console/keys`.

use std::time::Duration;

use http::StatusCode;

use super::error::{ConsoleResult, OrUnavailable};
use super::frame::KEYS;
use super::keys_page::{KeyOutcome, MAX_NAME_CHARS, keys_page, may_make_keys};
use super::query::PageQuery;
use super::viewer::{ConsoleForm, Viewer};
use crate::auth::accounts::keys::{self, KeyTerms, MAX_KEYS_PER_USER};
use crate::auth::accounts::users;
use crate::auth::login::FormParams;
use crate::config::TimeSpan;
use crate::doors::pages::{Notice, redirect};
use crate::store::StoreError;
use crate::util::crypto::random_id;
use crate::wire::json::Json;

pub async fn show(viewer: Viewer, query: PageQuery) -> ConsoleResult {
    Ok(KEYS.show(
        &viewer,
        StatusCode::OK,
        keys_page(&viewer, &query, &FormParams::parse(b""), KeyOutcome::None).await?,
    ))
}

pub async fn create(ConsoleForm { viewer, fields }: ConsoleForm) -> ConsoleResult {
    if !may_make_keys(&viewer) {
        return Err(viewer.forbidden("You may not make personal keys. Ask the gateway's operator."));
    }
    let outcome = match read_terms(&viewer, &fields) {
        Ok((terms, ttl)) => make_key(&viewer, &fields, terms, ttl).await.or_unavailable(&viewer.site)?,
        Err(invalid) => invalid,
    };
    let status = match outcome {
        KeyOutcome::Made(_) | KeyOutcome::None => StatusCode::OK,
        KeyOutcome::Invalid { .. } => StatusCode::BAD_REQUEST,
        KeyOutcome::NotMade(_) => StatusCode::CONFLICT,
    };
    Ok(KEYS.show(&viewer, status, keys_page(&viewer, &PageQuery::default(), &fields, outcome).await?))
}

fn read_terms(viewer: &Viewer, fields: &FormParams) -> Result<(KeyTerms, Duration), KeyOutcome> {
    let settings = viewer.site.settings();
    let limits = settings.auth_config().and_then(|auth| auth.issued_keys.clone()).unwrap_or_default();
    let name = fields.only("name").unwrap_or_default().trim();
    if name.chars().count() > MAX_NAME_CHARS {
        return Err(KeyOutcome::Invalid { field: "name", advice: "Use a shorter name." });
    }
    let ttl = fields
        .only("ttl")
        .map_or(Some(limits.default_ttl()), |text| text.parse().ok().map(|TimeSpan(ttl)| ttl));
    let ttl = ttl.filter(|ttl| !ttl.is_zero() && *ttl <= limits.max_ttl.0);
    let ttl = ttl.ok_or(KeyOutcome::Invalid { field: "ttl", advice: "Pick one of these times." })?;
    let endpoint = fields.only("endpoint");
    if endpoint.is_some_and(|name| !settings.endpoints.contains_key(name)) {
        return Err(KeyOutcome::Invalid {
            field: "endpoint",
            advice: "That endpoint is gone. Pick another.",
        });
    }
    let terms = KeyTerms {
        user_id: Some(viewer.user_id()),
        sub: viewer.caller.name.string("sub").unwrap_or_default(),
        label: viewer.label(),
        name: name.into(),
        claims: Json::EMPTY_OBJECT,
        endpoint: endpoint.map(String::from),
    };
    Ok((terms, ttl))
}

async fn make_key(
    viewer: &Viewer,
    fields: &FormParams,
    terms: KeyTerms,
    ttl: Duration,
) -> Result<KeyOutcome, StoreError> {
    let store = &viewer.accounts.store;
    let form_id = fields.only("form").map_or_else(random_id, String::from);
    let id = keys::id_for(Json::of(&(&viewer.session, form_id, &terms.name)).bytes());
    if let Some(key) = keys::create(store, id.clone(), terms, ttl).await? {
        tracing::info!(caller = &*viewer.caller.id, key = id, "a user made a key");
        return Ok(KeyOutcome::Made(key));
    }
    Ok(KeyOutcome::NotMade(match keys::load(store, &id).await? {
        Some(_) => "This key was made already, and can't be shown again. If you didn't copy it, revoke it and make another.".into(),
        None => format!("You can have {MAX_KEYS_PER_USER} keys. Revoke one that you no longer use."),
    }))
}

pub async fn revoke(ConsoleForm { viewer, fields }: ConsoleForm) -> ConsoleResult {
    let id = fields.only("id").unwrap_or_default();
    let Some(stored) = keys::load(&viewer.accounts.store, id).await.or_unavailable(&viewer.site)? else {
        return Ok(redirect(&viewer.site.link(KEYS.path)));
    };
    if !viewer.is_admin && stored.key.terms.user_id != Some(viewer.user_id()) {
        return Err(viewer.forbidden("Only its owner or an admin can revoke a key."));
    }
    keys::revoke(&viewer.accounts, id).await.or_unavailable(&viewer.site)?;
    tracing::info!(caller = &*viewer.caller.id, key = id, "a key was revoked");
    Ok(redirect(&viewer.site.link(&format!("{}?done=key", KEYS.path))))
}

pub async fn revoke_user(ConsoleForm { viewer, fields }: ConsoleForm) -> ConsoleResult {
    if !viewer.is_admin {
        return Err(viewer.forbidden("Only an admin can sign a user out."));
    }
    let id =
        fields.only("id").filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit())).unwrap_or_default();
    let sub = users::load(&viewer.accounts.store, id)
        .await
        .or_unavailable(&viewer.site)?
        .map(|stored| stored.user.sub);
    if !users::revoke(&viewer.accounts, id).await.or_unavailable(&viewer.site)? {
        return Ok(redirect(&viewer.site.link(KEYS.path)));
    }
    tracing::info!(caller = &*viewer.caller.id, sub, "an admin signed a user out of every client");
    // The admin's own session has just ended, and a form can't be redirected on to the provider.
    if id == viewer.user_id() && viewer.has_account {
        let notice =
            Notice::new(StatusCode::OK, "You are signed out", "Your clients and keys have been revoked too.");
        return Ok(notice.leading_to("Sign in again", KEYS.path).show(&viewer.site));
    }
    Ok(redirect(&viewer.site.link(&format!("{}?done=user", KEYS.path))))
}
