//! Applies the rules for secrets.
//!
//! Nearly every secret is one long word, and ordinary text has few of those. So only long words are searched for the
//! rules' keywords, and a rule's pattern runs only on a word that has one.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::finding::{FindingList, TooManyFindings};
use super::secret_rules::{IN_CONTEXT, SecretRule, TOKENS};

/// The length of the shortest secret that a rule finds, which is an AWS key id.
const MIN_LEN: usize = 20;
/// The shortest text that a rule of `IN_CONTEXT` matches: `://:abc@h`.
const MIN_CONTEXT_LEN: usize = 9;
/// A word of base64 this long is a file, such as an image, in which a rule could match by chance.
const MIN_FILE_LEN: usize = 1024;
/// What manuals write in place of a password.
const STAND_INS: [&str; 8] =
    ["password", "passwd", "pass", "pwd", "secret", "token", "changeme", "mypassword"];

/// The keywords of all rules, and for each the position of its rule in `TOKENS`.
static KEYWORDS: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let of_rule =
        |(position, rule): (usize, &'static SecretRule)| rule.keywords.iter().map(move |it| (it, position));
    let (keywords, positions): (Vec<&&str>, _) = TOKENS.iter().enumerate().flat_map(of_rule).unzip();
    #[expect(clippy::expect_used, reason = "the keywords are fixed, and far below the automaton's limits")]
    let automaton =
        AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(keywords).expect("few keywords");
    (automaton, positions)
});

/// By byte: whether it can be part of a word.
static IS_WORD_BYTE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte: u8 = 0;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric()
            || matches!(byte, b'_' | b'-' | b'+' | b'/' | b'=' | b'.' | b'~' | b':' | b'%');
        byte += 1;
    }
    table
};

pub fn find(text: &[u8], found: &mut FindingList<'_>) -> Result<(), TooManyFindings> {
    if text.len() < MIN_CONTEXT_LEN {
        return Ok(());
    }
    for word in long_words(text).filter(|word| !is_file(&text[word.clone()])) {
        let (automaton, rule_positions) = &*KEYWORDS;
        let keywords = automaton.find_overlapping_iter(&text[word.clone()]);
        let mut rules = keywords.fold(0u128, |rules, keyword| rules | 1 << rule_positions[keyword.pattern()]);
        while rules != 0 {
            let rule = &TOKENS[rules.trailing_zeros() as usize];
            rules &= rules - 1;
            matches_in(text, word.clone(), rule).try_for_each(|secret| found.add(secret, rule.kind))?;
        }
    }
    for rule in &IN_CONTEXT {
        let mut secrets = matches_in(text, 0..text.len(), rule).filter(|it| !is_stand_in(&text[it.clone()]));
        secrets.try_for_each(|secret| found.add(secret, rule.kind))?;
    }
    Ok(())
}

fn is_file(word: &[u8]) -> bool {
    word.len() >= MIN_FILE_LEN
        && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
}

fn matches_in<'a>(
    text: &'a [u8],
    part: Range<usize>,
    rule: &'a SecretRule,
) -> impl Iterator<Item = Range<usize>> + 'a {
    let (regex, haystack) = (rule.regex(), &text[part.clone()]);
    // Asking for groups allocates, which a text with no match is spared.
    let matches = regex.is_match(haystack).then(|| regex.captures_iter(haystack)).into_iter().flatten();
    matches.filter_map(move |groups| groups.get(1).map(|it| part.start + it.start()..part.start + it.end()))
}

/// Whether a value only stands for a secret, as `${DB_PASSWORD}`, `***`, `YOUR_API_TOKEN` and a marker do.
fn is_stand_in(value: &[u8]) -> bool {
    let is_variable_name =
        value.contains(&b'_') && value.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'_'));
    let is_reference =
        matches!(value, [b'$', b'{' | b'(', ..] | [b'{', .., b'}'] | [b'[', .., b']'] | [b'%', b'(', ..]);
    is_variable_name
        || is_reference
        || value.iter().all(|byte| matches!(byte, b'*' | b'x' | b'X' | b'.'))
        || value
            .strip_prefix(b"$")
            .is_some_and(|name| name.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'_')))
        || STAND_INS.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
}

/// The runs of `MIN_LEN` or more word bytes. It looks from the far end of each stretch that could hold one, and so
/// skips most of ordinary text.
fn long_words(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_gap = |byte: &u8| !IS_WORD_BYTE[usize::from(*byte)];
    let mut start = 0;
    std::iter::from_fn(move || {
        while let Some(gap) = text.get(start..start + MIN_LEN)?.iter().rposition(is_gap) {
            start += gap + 1;
        }
        let rest = &text[start + MIN_LEN..];
        let word = start..start + MIN_LEN + rest.iter().position(is_gap).unwrap_or(rest.len());
        start = word.end;
        Some(word)
    })
}
