//! The gateway's cookies. No script can read one, and no other site's POST carries one.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::{IntoResponseParts, ResponseParts};
use cookie::{Cookie, SameSite};
use http::header::{COOKIE, SET_COOKIE};

use super::site::Site;

pub const SESSION_COOKIE: &str = "session";

/// Reads a request's cookies, and collects those that its response sets. Names here have no prefix.
pub struct CookieChanges {
    /// On HTTPS the prefix `__Host-` keeps a sibling domain from planting a cookie. Only loopback is plain HTTP.
    prefix: &'static str,
    console_path: String,
    sent: Vec<(String, String)>,
    changes: Vec<String>,
}

impl CookieChanges {
    pub fn of(site: &Site) -> CookieChanges {
        let prefix = if site.url.starts_with("https://") { "__Host-trunkline-" } else { "trunkline-" };
        let lines = site.headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let cookies = lines.flat_map(Cookie::split_parse).flatten();
        let sent = cookies
            .filter_map(|cookie| Some((cookie.name().strip_prefix(prefix)?.into(), cookie.value().into())));
        CookieChanges {
            prefix,
            console_path: site.link("/console"),
            sent: sent.collect(),
            changes: Vec::new(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.sent().find(|(sent, value)| *sent == name && !value.is_empty()).map(|(_, value)| value)
    }

    /// The request's cookies, which a browser sends oldest first.
    pub fn sent(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.sent.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn set(&mut self, name: &str, value: &str, lifetime: Duration) {
        let is_secure = self.prefix.starts_with("__Host-");
        // Cookies ignore ports. On loopback, one for the path `/` would go to every MCP client's callback.
        let path = if name == SESSION_COOKIE && !is_secure { &self.console_path } else { "/" };
        let cookie = Cookie::build((format!("{}{name}", self.prefix), value))
            .path(path)
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(is_secure)
            .max_age(lifetime.try_into().unwrap_or_default());
        self.changes.push(cookie.to_string());
    }

    pub fn remove(&mut self, name: &str) {
        self.set(name, "", Duration::ZERO);
    }
}

impl IntoResponseParts for CookieChanges {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        for value in self.changes.into_iter().filter_map(|change| change.try_into().ok()) {
            parts.headers_mut().append(SET_COOKIE, value);
        }
        Ok(parts)
    }
}
