//! Hides secrets in a call's arguments: the config's own, the text under keys that are named like one, whatever
//! `audit.mask` names, and whatever a guard looks for.

use std::borrow::Cow;

use crate::config::is_secret_name;
use crate::detect::{self, Scanner, TooManyFindings};
use crate::telemetry::secrets::{self, MASK};
use crate::wire::json::Json;

/// A shorter value would match too much of an error's ordinary text.
const MIN_ECHOED_LEN: usize = 3;
/// How many places in an error are searched for each masked value.
const MAX_ECHOES: usize = 64;

pub struct ArgumentMask {
    /// The paths of `audit.mask`, each as its keys.
    paths: Vec<Vec<String>>,
    /// The detectors of all guards, whatever those select. `None` if there is no guard.
    detectors: Option<Scanner>,
}

/// One token of the arguments.
struct MaskedToken<'a> {
    text: &'a str,
    /// What it says, if it is a string.
    string: Option<Cow<'a, str>>,
    masking: TokenMasking,
}

#[derive(PartialEq)]
enum TokenMasking {
    Shown,
    /// The first token of a value that is masked whole.
    StartsMasked,
    /// A later token of such a value. Keys are `InMaskedKey`.
    InMasked,
    InMaskedKey,
}

impl ArgumentMask {
    pub fn new(paths: &[String], detectors: Option<Scanner>) -> ArgumentMask {
        let keys_of = |path: &str| {
            let path = path.trim().replace("[*]", "").replace("[]", "");
            path.split('.').map(String::from).collect()
        };
        // Rules write `args.card`, so people do here too. An argument may also be named `args`, so both readings count.
        let unprefixed = paths.iter().filter_map(|path| path.trim().strip_prefix("args."));
        let paths: Vec<Vec<String>> =
            paths.iter().map(String::as_str).chain(unprefixed).map(keys_of).collect();
        // A script gets its data under `input`.
        let under_input = paths.iter().map(|keys| [&["input".into()], keys.as_slice()].concat());
        ArgumentMask { paths: under_input.chain(paths.iter().cloned()).collect(), detectors }
    }

    /// The arguments on one line, masked. It stops soon after `max_len`, and then the text is no whole JSON.
    pub fn apply(&self, arguments: &Json, max_len: usize) -> String {
        let mut out = String::new();
        self.visit(arguments, |token| {
            let masked = match token.masking {
                TokenMasking::InMasked | TokenMasking::InMaskedKey => return true,
                TokenMasking::StartsMasked => Cow::Owned(MASK.into()),
                TokenMasking::Shown => secrets::mask(token.string.as_deref().unwrap_or(token.text)),
            };
            let replacement = if let Cow::Owned(masked) = masked { Some(Json::from(masked)) } else { None };
            let text = replacement.as_ref().map_or(token.text, Json::text);
            out.push_str(&text[..text.floor_char_boundary(max_len.saturating_mul(2))]);
            out.len() <= max_len
        });
        self.redacted(&out).unwrap_or(out)
    }

    /// JSON text with a marker in place of each finding. `None` if it has none.
    fn redacted(&self, json: &str) -> Option<String> {
        match self.detectors.as_ref()?.find(json.as_bytes()) {
            Ok(found) if found.is_empty() => None,
            Ok(found) => Some(String::from_utf8_lossy(&detect::redact(json.as_bytes(), &found)).into()),
            Err(TooManyFindings) => Some(Json::from(MASK).text().into()),
        }
    }

    /// Plain text with a marker in place of each finding.
    pub fn without_findings<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let redacted = self.detectors.as_ref().and_then(|_| self.redacted(Json::from(text).text()));
        redacted.map_or(text.into(), |json| serde_json::from_str::<String>(&json).unwrap_or_default().into())
    }

    /// An error's text, without the masked arguments that it repeats.
    pub fn without_echoes(&self, mut error: String, arguments: &Json) -> String {
        let mut echoes = Vec::new();
        self.visit(arguments, |token| {
            let is_masked = matches!(token.masking, TokenMasking::StartsMasked | TokenMasking::InMasked);
            let value = token.string.unwrap_or(token.text.into());
            if is_masked && value.len() >= MIN_ECHOED_LEN && error.contains(&*value) {
                echoes.push(value.into_owned());
            }
            echoes.len() < MAX_ECHOES
        });
        // A value that holds another must go first.
        echoes.sort_by_key(|echo| std::cmp::Reverse(echo.len()));
        for echo in echoes {
            error = error.replace(&echo, MASK);
        }
        error
    }

    /// Reads the arguments once, without recursion, for as long as `take` returns true.
    fn visit<'a>(&self, arguments: &'a Json, mut take: impl FnMut(MaskedToken<'a>) -> bool) {
        // For each open object, the key that is being read. An open array has `None`.
        let mut keys: Vec<Option<Cow<'a, str>>> = Vec::new();
        // How many containers were open around the one that is being masked.
        let mut masked_at_depth = None;
        let mut tokens = arguments.tokens().peekable();
        while let Some(token) = tokens.next() {
            let (text, string) = (token.text(), token.as_str());
            let is_key = tokens.peek().is_some_and(|next| next.text() == ":");
            let opens = matches!(text, "{" | "[");
            let starts_value = !is_key && (opens || !token.is_punctuation());
            let is_secret_text =
                || string.is_some() && matches!(keys.last(), Some(Some(key)) if is_secret_name(key));
            let masking = match masked_at_depth {
                Some(_) if is_key => TokenMasking::InMaskedKey,
                Some(_) => TokenMasking::InMasked,
                None if starts_value && (is_secret_text() || self.covers(&keys, string.as_deref())) => {
                    TokenMasking::StartsMasked
                }
                None => TokenMasking::Shown,
            };
            if opens {
                if masking == TokenMasking::StartsMasked {
                    masked_at_depth = Some(keys.len());
                }
                keys.push(None);
            } else if matches!(text, "}" | "]") {
                keys.pop();
                masked_at_depth.take_if(|depth| *depth == keys.len());
            } else if is_key && let Some(key) = keys.last_mut() {
                key.clone_from(&string);
            }
            if !take(MaskedToken { text, string, masking }) {
                return;
            }
        }
    }

    /// Models also send an object as JSON text, which is masked whole if a path leads into it.
    fn covers(&self, keys: &[Option<Cow<'_, str>>], string: Option<&str>) -> bool {
        let holds_json = string.is_some_and(|text| text.trim_start().starts_with(['{', '[']));
        self.paths.iter().flat_map(|path| remainders_of(path, keys)).any(|rest| rest.is_empty() || holds_json)
    }
}

/// What is left of `path` at `keys`, for each way to read it that leads there.
///
/// A path may leave a list out or step into it, so `items.price`, `items.*.price` and `items.0.price` all cover the price
/// of each item. A key may itself hold dots. Case is ignored, as some backends' parsers ignore it.
fn remainders_of<'p>(path: &'p [String], keys: &[Option<Cow<'_, str>>]) -> Vec<&'p [String]> {
    let mut remainders = vec![path];
    for key in keys {
        let Some(key) = key else {
            let is_item = |step: &String| step == "*" || step.parse::<usize>().is_ok();
            let inside =
                remainders.iter().filter_map(|rest| rest.split_first().filter(|(step, _)| is_item(step)));
            let inside: Vec<_> = inside.map(|(_, rest)| rest).collect();
            remainders.extend(inside);
            remainders.sort_by_key(|rest| rest.len());
            remainders.dedup();
            continue;
        };
        for segment in key.split('.') {
            remainders.retain_mut(|rest| {
                rest.split_off_first().is_none_or(|step| step == "*" || step.eq_ignore_ascii_case(segment))
            });
        }
    }
    remainders
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask_of(paths: &[&str]) -> ArgumentMask {
        ArgumentMask::new(&paths.iter().map(ToString::to_string).collect::<Vec<_>>(), None)
    }

    #[test]
    fn a_path_masks_its_whole_value_and_nothing_else() {
        let cases = [
            ("card", r#"{"card": {"n": [1, {"a": 2}]}, "b": 1.0}"#, r#"{"card":"***","b":1.0}"#),
            (
                "card.number",
                r#"{"Card":{"number":41,"x":"y"},"number":1}"#,
                r#"{"Card":{"number":"***","x":"y"},"number":1}"#,
            ),
            (
                "items[].price",
                r#"{"items":[{"price":1},{"price":2,"n":3}]}"#,
                r#"{"items":[{"price":"***"},{"price":"***","n":3}]}"#,
            ),
            ("a.*.b", r#"{"a":[{"b":1,"c":2}]}"#, r#"{"a":[{"b":"***","c":2}]}"#),
            ("a.0.b", r#"{"a":[{"b":1},[{"b":2}]]}"#, r#"{"a":[{"b":"***"},[{"b":"***"}]]}"#),
            ("a.pin", r#"{"a":"{\"pin\":1}","b":"{}"}"#, r#"{"a":"***","b":"{}"}"#),
            ("args.a", r#"{"a":1,"b":2}"#, r#"{"a":"***","b":2}"#),
            ("*.ssn", r#"{"a":{"ssn":"1"},"ssn":"2"}"#, r#"{"a":{"ssn":"***"},"ssn":"2"}"#),
            ("a.b", r#"{"a.b":true,"a":{"c":{"b":1}}}"#, r#"{"a.b":"***","a":{"c":{"b":1}}}"#),
            (
                "other",
                r#"{"password":"p","list":["{","x"],"e":{}}"#,
                r#"{"password":"***","list":["{","x"],"e":{}}"#,
            ),
        ];
        for (path, arguments, expected) in cases {
            assert_eq!(mask_of(&[path]).apply(&Json::literal(arguments), 1000), expected, "{path}");
        }
    }

    #[test]
    fn an_error_loses_the_masked_values_that_it_repeats() {
        let arguments = Json::literal(r#"{"card":{"number":4111,"owner":"Ann"},"shop":"north"}"#);
        let error = mask_of(&["card"]).without_echoes("north refused number 4111 of Ann".into(), &arguments);
        assert_eq!(error, "north refused number *** of ***");
    }
}
