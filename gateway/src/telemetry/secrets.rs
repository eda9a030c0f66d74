//! Masks the config's secrets in text that leaves the gateway.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use arc_swap::ArcSwapOption;
use indexmap::IndexSet;
use parking_lot::Mutex;

use crate::wire::json::Json;

pub const MASK: &str = "***";
const MAX_PATTERNS: usize = 10_000;
/// Each line of a multi-line secret, such as a PEM key, is masked on its own if it is at least this long.
const MIN_LINE_LEN: usize = 16;

/// Those that were last added come last.
static PATTERNS: LazyLock<Mutex<IndexSet<String>>> = LazyLock::new(Mutex::default);
static MATCHER: ArcSwapOption<AhoCorasick> = ArcSwapOption::const_empty();

/// Masks these secrets from now on, also in their JSON-escaped and URL-encoded forms.
/// Earlier secrets stay masked, since calls and children of the old config may still be running.
pub fn add(secrets: &[String]) {
    let forms = secrets.iter().flat_map(|secret| forms_of(secret));
    let added: IndexSet<String> = forms.filter(|form| !form.is_empty()).collect();
    let mut patterns = PATTERNS.lock();
    if added.is_subset(&patterns) {
        return;
    }
    patterns.retain(|known| !added.contains(known));
    // Only earlier secrets make room, however many these are.
    let excess = (patterns.len() + added.len()).saturating_sub(MAX_PATTERNS).min(patterns.len());
    patterns.drain(..excess);
    patterns.extend(added);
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
