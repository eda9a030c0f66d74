//! Makes text from outside safe to put in a log, an error or a question to the user.

use bytes::Bytes;
use http::HeaderMap;

use super::secrets::{self, MASK};

/// A shorter header value is not masked, since it would match ordinary text.
const MIN_SECRET_LEN: usize = 8;
/// How far past its cut an excerpt is searched, so that a secret which spans the cut is still masked.
const MASK_LOOKAHEAD: usize = 8192;

/// An upstream's text without the secrets in the request's headers, which the upstream may have echoed.
pub fn without_sent_secrets(text: &[u8], sent: &HeaderMap) -> Bytes {
    let mut text = String::from_utf8_lossy(text).into_owned();
    for value in sent
        .values()
        .filter(|value| value.is_sensitive())
        .filter_map(|value| str::from_utf8(value.as_bytes()).ok())
    {
        let secret = value.split_once(' ').map_or(value, |(_scheme, token)| token);
        if secret.len() >= MIN_SECRET_LEN {
            text = text.replace(secret, MASK);
        }
    }
    text.into()
}

/// The text with a Unicode escape in place of each character that is invisible, or would reorder the text.
pub fn escape_invisible(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_invisible(character) {
            escaped.extend(character.escape_unicode());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

pub fn is_invisible(character: char) -> bool {
    matches!(character,
        '\u{7f}'..='\u{9f}' | '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e01ef}')
}

/// The first `max_len` bytes of a text, for a log line or an error. Secrets are masked before the text is cut.
pub fn excerpt(bytes: &[u8], max_len: usize) -> String {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(max_len + MASK_LOOKAHEAD)]);
    let text = secrets::mask(text.trim());
    let end = text.floor_char_boundary(max_len);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}
