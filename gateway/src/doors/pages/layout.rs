//! The frame of every page, and the headers that it is sent with.

use axum::response::{IntoResponse, Response};
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION, REFERRER_POLICY, RETRY_AFTER,
    X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
};
use http::{HeaderValue, StatusCode};
use maud::{DOCTYPE, Markup, html};

use super::assets::ASSETS_PATH;
use super::site::Site;

const SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Where a page's forms may lead.
#[derive(Clone, Copy, PartialEq)]
pub enum FormTargets {
    OwnOrigin,
    /// Chrome applies `form-action` to every redirect that follows a form, and a provider's are not known beforehand.
    Anywhere,
}

pub fn document(site: &Site, title: &str, body: Markup) -> Markup {
    let asset = |name| site.link(&format!("{ASSETS_PATH}/{name}"));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · trunkline" }
                link rel="icon" href=(asset("icon.svg"));
                link rel="stylesheet" href=(asset("style.css"));
                script defer src=(asset("script.js")) {}
            }
            body { (body) }
        }
    }
}

pub fn brand(site: &Site) -> Markup {
    html! { img src=(site.link(&format!("{ASSETS_PATH}/icon.svg"))) alt="" width="28" height="28"; "trunkline" }
}

/// A page that is one card, outside the console's frame.
pub fn card_page(site: &Site, title: &str, content: Markup) -> Markup {
    let body = html! {
        div.centered {
            header.brand { (brand(site)) }
            main.card.stack { (content) }
        }
    };
    document(site, title, body)
}

pub fn html_response(status: StatusCode, form_targets: FormTargets, page: Markup) -> Response {
    let form_action = if form_targets == FormTargets::OwnOrigin { "; form-action 'self'" } else { "" };
    let headers = [
        (CONTENT_TYPE, "text/html; charset=utf-8"),
        (CONTENT_SECURITY_POLICY, &format!("{SECURITY_POLICY}{form_action}")),
        (X_FRAME_OPTIONS, "DENY"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
        // Under `no-referrer`, a browser would send the page's own forms with `Origin: null`.
        (REFERRER_POLICY, "same-origin"),
    ];
    let mut response = (status, headers, page.into_string()).into_response();
    if status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(5));
    }
    response
}

/// 303 makes the browser GET the address, so a form is never posted on to it.
pub fn redirect(to: &str) -> Response {
    (StatusCode::SEE_OTHER, [(LOCATION, to), (CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "no-referrer")])
        .into_response()
}

/// A page that says what happened, and what to do next.
pub struct Notice {
    status: StatusCode,
    title: &'static str,
    advice: String,
    /// A button's text, and the gateway's path that it leads to.
    action: Option<(&'static str, String)>,
}

impl Notice {
    pub fn new(status: StatusCode, title: &'static str, advice: impl Into<String>) -> Notice {
        Notice { status, title, advice: advice.into(), action: None }
    }

    pub fn not_found() -> Notice {
        Notice::new(StatusCode::NOT_FOUND, "There is no such page", "Check the address.")
    }

    pub fn unavailable(advice: impl Into<String>) -> Notice {
        Notice::new(StatusCode::SERVICE_UNAVAILABLE, "Something is down", advice)
    }

    #[must_use]
    pub fn leading_to(self, text: &'static str, path: impl Into<String>) -> Notice {
        Notice { action: Some((text, path.into())), ..self }
    }

    pub fn show(self, site: &Site) -> Response {
        let content = html! {
            h1 { (self.title) }
            p.quiet { (self.advice) }
            @if let Some((text, path)) = &self.action {
                a.button.primary href=(site.link(path)) { (text) }
            }
        };
        html_response(self.status, FormTargets::OwnOrigin, card_page(site, self.title, content))
    }
}
