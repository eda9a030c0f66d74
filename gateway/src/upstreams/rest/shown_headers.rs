//! Which of a reply's headers a model is shown: those that say where something is, or that there is more.

use http::{HeaderMap, HeaderName, HeaderValue};
use indexmap::IndexMap;

use crate::wire::json::{Json, Object};
use crate::wire::revision::content;

/// The most headers that one result shows.
const MAX_SHOWN: usize = 32;

/// Headers that are shown whether or not a description declares them.
#[rustfmt::skip]
const ALWAYS_SHOWN: &[&str] = &[
    "location", "operation-location", "azure-asyncoperation", "content-range", "next-range",
    "x-total", "x-total-count", "x-total-pages", "x-wp-total", "x-wp-totalpages", "x-page", "x-pagecount", "x-per-page",
    "x-perpage", "x-next-page", "x-prev-page", "x-next-cursor", "x-hasmore", "x-has-more", "x-ms-continuation",
    "x-continuation-token",
];

/// Headers that are about the hop or hold a credential, and are not shown even if they are declared.
#[rustfmt::skip]
const NEVER_SHOWN: &[&str] = &[
    "set-cookie", "authorization", "connection", "transfer-encoding", "content-encoding", "content-length",
    "content-type", "date", "server", "vary",
];

/// The values to show, by header. `declared` are the headers that the operation's description names.
pub fn select(headers: &HeaderMap, declared: &[HeaderName]) -> IndexMap<String, String> {
    let is_shown = |name: &HeaderName, value: &HeaderValue| {
        let text = name.as_str();
        ALWAYS_SHOWN.contains(&text)
            || text.starts_with("x-pagination")
            || text == "link"
                && ["next", "prev", "first", "last"].iter().any(|page| links_to(&decode(value), page))
            || declared.contains(name) && !NEVER_SHOWN.contains(&text) && !text.starts_with("access-control-")
    };
    joined(headers.iter().filter(|(name, value)| !value.is_empty() && is_shown(name, value)).take(MAX_SHOWN))
}

/// Every header but the cookies, as expressions read them.
pub fn for_expressions(headers: &HeaderMap) -> Json {
    Json::of(&joined(headers.iter().filter(|(name, _)| *name != "set-cookie")))
}

fn joined<'a>(headers: impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)>) -> IndexMap<String, String> {
    let mut values: IndexMap<String, Vec<String>> = IndexMap::new();
    for (name, value) in headers {
        values.entry(name.to_string()).or_default().push(decode(value));
    }
    values.into_iter().map(|(name, values)| (name, values.join(", "))).collect()
}

fn decode(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).into_owned()
}

/// Whether a `Link` header (RFC 8288) has a link whose relation starts with `relation`.
fn links_to(header: &str, relation: &str) -> bool {
    header.split([';', ',']).filter_map(|parameter| parameter.split_once('=')).any(|(name, value)| {
        name.trim().eq_ignore_ascii_case("rel")
            && value.split(['"', ' ']).any(|word| word.to_ascii_lowercase().starts_with(relation))
    })
}

/// The text block that shows `headers`, which is an object of strings.
pub fn text_block(headers: &Object) -> Json {
    let has_next_page = headers.str("link").is_some_and(|link| links_to(&link, "next"));
    let mut text = String::from("Reply headers:");
    for (name, value) in headers.iter() {
        text.extend(["\n", &name, ": ", &value.as_str().unwrap_or_default()]);
    }
    if has_next_page {
        text.push_str(crate::wire::revision::reply_headers::MORE_PAGES);
    }
    content::text_block(&text)
}
