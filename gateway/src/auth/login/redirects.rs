//! Where a code may be sent.

use url::Url;

use crate::config::{LoginConfig, is_loopback_redirect, parse_redirect_uri};

/// The redirect URIs of well-known clients that are not on loopback.
const BUILT_IN: [&str; 5] = [
    "https://claude.ai/api/mcp/auth_callback",
    "https://vscode.dev/redirect",
    "https://www.cursor.com/agents/mcp/oauth/callback",
    "cursor://anysphere.cursor-mcp/oauth/callback",
    "https://chatgpt.com/connector_platform_oauth_redirect",
];
/// ChatGPT's other form, which ends in the id of a connector.
const CHATGPT_PREFIX: &str = "https://chatgpt.com/connector/oauth/";

/// Whether the config lets a client that made itself known use this redirect URI.
pub fn is_allowed(login: &LoginConfig, uri: &str) -> bool {
    let is_any_allowed = login.redirect_uris.iter().any(|allowed| allowed == "*");
    // Cookies ignore ports, so a program on loopback could take the cookie of a console that is on loopback too.
    let gets_console_cookie =
        |url: &Url| is_loopback_redirect(url) && url.path().split('/').nth(1) == Some("console");
    parse_redirect_uri(uri)
        .is_ok_and(|url| !gets_console_cookie(&url) && (is_any_allowed || is_known(login, uri)))
}

/// Whether the URI would be allowed without `redirect_uris: "*"`.
pub fn is_known(login: &LoginConfig, uri: &str) -> bool {
    let is_id = |id: &str| {
        !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    parse_redirect_uri(uri).is_ok_and(|url| {
        is_loopback_redirect(&url)
            || BUILT_IN.contains(&uri)
            || uri.strip_prefix(CHATGPT_PREFIX).is_some_and(is_id)
            || login.redirect_uris.iter().any(|allowed| allowed == uri)
    })
}

/// Whether `requested` is the `registered` URI. Only a loopback address may differ, and only in its port, since a
/// native client takes whichever is free (RFC 8252, 7.3).
pub fn matches(registered: &str, requested: &str) -> bool {
    let (Ok(registered_url), Ok(requested_url)) =
        (parse_redirect_uri(registered), parse_redirect_uri(requested))
    else {
        return false;
    };
    let without_port = |mut url: Url| url.set_port(None).map(|()| url);
    registered == requested
        || (is_loopback_redirect(&registered_url)
            && without_port(registered_url) == without_port(requested_url))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_loopback_port_may_differ() {
        assert!(matches("http://localhost/callback", "http://localhost:51234/callback"));
        assert!(matches("http://127.0.0.1:33418/", "http://127.0.0.1:1/"));
        assert!(matches("http://[::1]/cb", "http://[::1]:8/cb"));
        for (registered, requested) in [
            ("http://localhost/callback", "http://127.0.0.1/callback"),
            ("http://localhost/callback", "http://localhost/callback/"),
            ("http://localhost/callback", "http://localhost/callback?next=1"),
            ("http://localhost/callback", "http://localhost/x/../callback"),
            ("http://localhost/callback", "http://localhost:80@evil.test/callback"),
            ("https://app.test/cb", "https://app.test:8443/cb"),
            ("https://app.test/cb", "https://APP.test/cb"),
        ] {
            assert!(!matches(registered, requested), "{requested}");
        }
    }
}
