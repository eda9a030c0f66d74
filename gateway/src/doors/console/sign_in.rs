//! Signing in to the console by the link that `trunkline console` prints, and signing out.

use axum::extract::RawQuery;
use axum::response::IntoResponse;
use http::StatusCode;

use super::error::{ConsoleResult, Diverted, OrUnavailable};
use super::frame::OVERVIEW;
use super::viewer::ConsoleForm;
use crate::auth::accounts::sessions;
use crate::auth::login::FormParams;
use crate::doors::oauth::set_session_cookie;
use crate::doors::pages::{CookieChanges, Notice, SESSION_COOKIE, Site, redirect};

pub async fn by_link(site: Site, RawQuery(query): RawQuery) -> ConsoleResult {
    let query = FormParams::parse(query.unwrap_or_default().as_bytes());
    let (Some(accounts), Some(link)) = (&site.snapshot.runtime.accounts, query.only("link")) else {
        return Ok(redirect(&site.link(OVERVIEW.path)));
    };
    let secret =
        sessions::redeem_link(&accounts.store, link).await.or_unavailable(&site)?.ok_or_else(|| {
            let advice = "A link works once, within 5 minutes. Run `trunkline console` for a new one.";
            Diverted::to(&site, Notice::new(StatusCode::FORBIDDEN, "This link has expired", advice))
        })?;
    let mut cookies = CookieChanges::of(&site);
    set_session_cookie(&mut cookies, &secret);
    Ok((cookies, redirect(&site.link(OVERVIEW.path))).into_response())
}

/// It ends on a page of its own: a redirect to the console would sign the user straight back in at the provider.
pub async fn sign_out(ConsoleForm { viewer, .. }: ConsoleForm) -> ConsoleResult {
    if let Some(secret) = &viewer.session {
        sessions::end(&viewer.accounts.store, secret).await.or_unavailable(&viewer.site)?;
    }
    let mut cookies = CookieChanges::of(&viewer.site);
    cookies.remove(SESSION_COOKIE);
    let notice = Notice::new(StatusCode::OK, "You are signed out", "Your clients and keys go on working.");
    Ok((cookies, notice.leading_to("Sign in again", OVERVIEW.path).show(&viewer.site)).into_response())
}
