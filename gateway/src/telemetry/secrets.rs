//! Masks the config's secrets in text that leaves the gateway.

use std::borrow::Cow;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;

use crate::wire::json::Json;

pub const MASK: &str = "***";
const MAX_PATTERNS: usize = 10_000;
/// Each line of a multi-line secret, such as a PEM key, is masked on its own if it is at least this long.
const MIN_LINE_LEN: usize = 16;

static PATTERNS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static MATCHER: ArcSwapOption<AhoCorasick> = ArcSwapOption::const_empty();

/// Masks these secrets from now on, also in their JSON-escaped and URL-encoded forms.
/// Earlier secrets stay masked, since calls and children of the old config may still be running.
pub fn add(secrets: &[String]) {
    let mut patterns = PATTERNS.lock();
    for form in secrets.iter().flat_map(|secret| forms_of(secret)) {
        if !form.is_empty() && !patterns.contains(&form) {
            patterns.push(form);
        }
    }
    let excess = patterns.len().saturating_sub(MAX_PATTERNS);
    patterns.drain(..excess);
    if !patterns.is_empty() {
        MATCHER.store(
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(&*patterns)
                .ok()
                .map(Arc::new),
        );
    }
}

/// The ways in which a secret may be written.
pub fn forms_of(secret: &str) -> impl Iterator<Item = String> {
    let in_json = Json::from(secret).text().trim_matches('"').to_owned();
    let in_url: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let lines = secret.lines().filter(|line| line.len() >= MIN_LINE_LEN).map(String::from);
    [secret.to_owned(), in_json, in_url].into_iter().chain(lines)
}

pub fn mask(text: &str) -> Cow<'_, str> {
    let matcher = MATCHER.load();
    let Some(matcher) = matcher.as_ref().filter(|matcher| matcher.is_match(text)) else {
        return Cow::Borrowed(text);
    };
    let mut masked = String::with_capacity(text.len());
    matcher.replace_all_with(text, &mut masked, |_, _, out| {
        out.push_str(MASK);
        true
    });
    Cow::Owned(masked)
}
