//! Which addresses can be an OAuth client's redirect URI at all, whoever lists them.

use url::Url;

use super::values::is_loopback_host;

const MAX_LEN: usize = 512;
/// Schemes that a browser runs or reads itself, or that reach another machine without TLS.
const UNSAFE_SCHEMES: [&str; 11] = [
    "javascript",
    "data",
    "file",
    "vbscript",
    "blob",
    "about",
    "filesystem",
    "view-source",
    "ftp",
    "ws",
    "wss",
];

/// Parses a redirect URI, or says why it is never allowed.
pub fn parse_redirect_uri(text: &str) -> Result<Url, &'static str> {
    // A URL parser drops or rewrites these characters, so the browser would go elsewhere than the text seems to say.
    if text.len() > MAX_LEN || !text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\') {
        return Err("it is too long, or holds a space, a backslash or a character that is not ASCII");
    }
    let url = Url::parse(text).map_err(|_| "it is not a full URL")?;
    if UNSAFE_SCHEMES.contains(&url.scheme()) {
        return Err("its scheme is not safe to redirect to");
    }
    if url.scheme() == "http" && !is_loopback_redirect(&url) {
        return Err("only a loopback address may use http");
    }
    if url.fragment().is_some() {
        return Err("it has a fragment");
    }
    let authority = text.split_once("://").and_then(|(_, rest)| rest.split(['/', '?']).next());
    if authority.is_some_and(|authority| authority.contains('@')) {
        return Err("it has a user name");
    }
    if matches!(url.scheme(), "http" | "https") && authority.is_none_or(str::is_empty) {
        return Err("it is not a full URL");
    }
    let path = text.split('?').next().unwrap_or_default().to_ascii_lowercase();
    if path.replace("%2e", ".").replace("%2f", "/").split('/').any(|segment| matches!(segment, "." | "..")) {
        return Err("its path has a `.` or `..` segment");
    }
    Ok(url)
}

/// Whether a redirect goes to a program on the user's own machine (RFC 8252).
pub fn is_loopback_redirect(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https") && url.host_str().is_some_and(is_loopback_host)
}
