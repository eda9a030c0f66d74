//! The routes that a person's browser visits while they sign in: the consent page, and the provider's callback.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::RawQuery;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;

use super::consent_page::consent_page;
use crate::auth::accounts::sessions::SESSION_LIFETIME;
use crate::auth::login::authorize::{self, AuthorizationRequest, AuthorizeFailure};
use crate::auth::login::flow::{self, FLOW_LIFETIME, Flow, FlowPurpose};
use crate::auth::login::{AuthorizationServer, FormParams, OAuthError};
use crate::doors::pages::{
    CookieChanges, FormTargets, Notice, SESSION_COOKIE, Site, html_response, read_form, read_small_body,
    redirect,
};
use crate::doors::state::DoorState;
use crate::telemetry::metrics::METRICS;
use crate::util::crypto::random_secret;

/// Ties a consent form to the browser that it was shown in.
const BROWSER_COOKIE: &str = "browser";
const BROWSER_COOKIE_LIFETIME: Duration = Duration::from_secs(86_400);
/// Each flow has a cookie of its own, named by its `state`, so that several can be under way in one browser.
const FLOW_COOKIE: &str = "flow-";
/// A proxy refuses a request whose cookies are over about 8 KiB, so the oldest flows beyond this size are dropped.
const MAX_FLOW_COOKIES_LEN: usize = 6000;

pub fn browser_routes() -> Router<DoorState> {
    Router::new()
        .route("/oauth/authorize", get(ask_for_consent).post(take_decision))
        .route("/oauth/callback", get(callback).post(posted_callback))
}

pub fn set_session_cookie(cookies: &mut CookieChanges, secret: &str) {
    cookies.set(SESSION_COOKIE, secret, SESSION_LIFETIME);
}

async fn ask_for_consent(site: Site, RawQuery(query): RawQuery) -> Response {
    let Some(server) = site.authorization_server() else { return Notice::not_found().show(&site) };
    let query = query.unwrap_or_default();
    // The provider will call back at the gateway's own URL, so that is where the cookies must be.
    if site.visited_url() != site.url {
        return redirect(&format!("{}/oauth/authorize?{query}", site.url));
    }
    match authorize::check(&server, &FormParams::parse(query.as_bytes())).await {
        Ok(request) => {
            let mut cookies = CookieChanges::of(&site);
            let browser = cookies.get(BROWSER_COOKIE).map_or_else(random_secret, String::from);
            cookies.set(BROWSER_COOKIE, &browser, BROWSER_COOKIE_LIFETIME);
            let page = consent_page(&site, &server, &request, &request.seal_for(&server, &browser));
            (cookies, html_response(StatusCode::OK, FormTargets::Anywhere, page)).into_response()
        }
        Err(AuthorizeFailure::Redirect(address)) => redirect(&address),
        Err(AuthorizeFailure::Untrusted(why)) => {
            Notice::new(StatusCode::BAD_REQUEST, "This application can't sign you in", why).show(&site)
        }
    }
}

async fn take_decision(site: Site, body: Body) -> Response {
    let Some(server) = site.authorization_server() else { return Notice::not_found().show(&site) };
    let form = read_form(&site, body).await;
    let cookies = CookieChanges::of(&site);
    let open = |form: &FormParams| {
        AuthorizationRequest::open(&server, cookies.get(BROWSER_COOKIE)?, form.only("request")?)
    };
    let Some(request) = form.as_ref().and_then(open) else {
        let advice = "The page was open for too long, or your browser blocks this site's cookies. Go back and reload it, or \
                      start again from your application.";
        return Notice::new(StatusCode::FORBIDDEN, "This request has expired", advice).show(&site);
    };
    if form.is_some_and(|form| form.only("decision") == Some("allow")) {
        return start_flow(&site, &server, FlowPurpose::Client(request)).await;
    }
    redirect(
        &request
            .reply_to
            .with_error(&server, &OAuthError::new("access_denied", "The user denied the request.")),
    )
}

/// Sends the browser to the provider.
pub async fn start_flow(site: &Site, server: &AuthorizationServer, purpose: FlowPurpose) -> Response {
    let started = match flow::start(server, purpose).await {
        Ok(started) => started,
        Err(error) => {
            METRICS.sign_ins.with_label_values(&[error.code]).inc();
            return Notice::unavailable(error.description).show(site);
        }
    };
    let mut cookies = CookieChanges::of(site);
    let mut total_len = started.sealed.len();
    let earlier_flows = cookies.sent().rev().filter(|(name, _)| name.starts_with(FLOW_COOKIE));
    let excess = earlier_flows.skip_while(|(name, value)| {
        total_len += name.len() + value.len();
        total_len <= MAX_FLOW_COOKIES_LEN
    });
    for name in excess.map(|(name, _)| name.to_owned()).collect::<Vec<_>>() {
        cookies.remove(&name);
    }
    cookies.set(&format!("{FLOW_COOKIE}{}", started.state), &started.sealed, FLOW_LIFETIME);
    (cookies, redirect(started.provider_url.as_str())).into_response()
}

/// With `response_mode: form_post`, the provider's page posts here. Such a request has no cookies, so it is turned into
/// a GET, which has.
async fn posted_callback(site: Site, body: Body) -> Response {
    redirect(&site.link(&format!("/oauth/callback?{}", posted_answer(&site, body).await)))
}

/// An authorization server's posted answer, as a query.
pub async fn posted_answer(site: &Site, body: Body) -> String {
    let form = read_small_body(site, body).await.unwrap_or_default();
    let wanted = |name: &str| matches!(name, "code" | "state" | "iss" | "error" | "error_description");
    let pairs = url::form_urlencoded::parse(&form).filter(|(name, _)| wanted(name));
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

async fn callback(site: Site, RawQuery(query): RawQuery) -> Response {
    let Some(server) = site.authorization_server() else { return Notice::not_found().show(&site) };
    let params = FormParams::parse(query.unwrap_or_default().as_bytes());
    let state = params.only("state").unwrap_or_default();
    let cookie_name = format!("{FLOW_COOKIE}{state}");
    let mut cookies = CookieChanges::of(&site);
    let Some(flow) = cookies.get(&cookie_name).and_then(|sealed| Flow::open(&server, state, sealed)) else {
        return stale_flow().show(&site);
    };
    let finished = flow::finish(&server, &flow, &params).await.transpose();
    let Some(finished) = finished else { return stale_flow().show(&site) };
    METRICS.sign_ins.with_label_values(&[finished.as_ref().map_or_else(|error| error.code, |_| "ok")]).inc();
    let response = match (&flow.purpose, finished) {
        // The cookie stays, so that reloading this page tries again.
        (_, Err(error)) if error.is_unavailable() => {
            return Notice::unavailable(error.description).show(&site);
        }
        (FlowPurpose::Client(request), Ok(code)) => {
            redirect(&request.reply_to.with(&server, &[("code", &code)]))
        }
        (FlowPurpose::Client(request), Err(error)) => redirect(&request.reply_to.with_error(&server, &error)),
        (FlowPurpose::Console(path), Ok(secret)) => {
            set_session_cookie(&mut cookies, &secret);
            redirect(&site.link(path))
        }
        (FlowPurpose::Console(path), Err(error)) => {
            Notice::new(StatusCode::FORBIDDEN, "You are not signed in", error.description)
                .leading_to("Try again", path)
                .show(&site)
        }
    };
    cookies.remove(&cookie_name);
    (cookies, response).into_response()
}

fn stale_flow() -> Notice {
    let advice = "It began in another browser, has been finished already, or took over 10 minutes. Start again from your \
                  application. If you didn't start a sign-in, close this page: nobody was given anything.";
    Notice::new(StatusCode::BAD_REQUEST, "This sign-in can't be finished", advice)
}
