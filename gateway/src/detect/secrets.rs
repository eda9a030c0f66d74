//! Applies the rules for secrets.
//!
//! Nearly every secret is one long word, and ordinary text has few of those. So only long words are searched for the
//! rules' keywords, and a rule's pattern runs only on a word that has one.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use wide::u8x16;

use super::escapes::{LANE, first_lane};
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

pub fn find(text: &[u8], found: &mut FindingList<'_>) -> Result<(), TooManyFindings> {
    if text.len() < MIN_CONTEXT_LEN {
        return Ok(());
    }
    for word in long_words(text).filter(|word| !is_file(&text[word.clone()], MIN_FILE_LEN)) {
        let (automaton, rule_positions) = &*KEYWORDS;
        let keywords = automaton.find_overlapping_iter(&text[word.clone()]);
        let mut rules = keywords.fold(0u128, |rules, keyword| rules | 1 << rule_positions[keyword.pattern()]);
        while rules != 0 {
            let rule = &TOKENS[rules.trailing_zeros() as usize];
            rules &= rules - 1;
            add_matches(text, word.clone(), rule, |_| true, found)?;
        }
    }
    for rule in &IN_CONTEXT {
        add_matches(text, 0..text.len(), rule, |secret| !is_stand_in(secret), found)?;
    }
    Ok(())
}

/// Whether `text` is base64 of `min_len` bytes or more.
pub fn is_file(text: &[u8], min_len: usize) -> bool {
    text.len() >= min_len && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
}

fn add_matches(
    text: &[u8],
    part: Range<usize>,
    rule: &'static SecretRule,
    is_real: impl Fn(&[u8]) -> bool,
    found: &mut FindingList<'_>,
) -> Result<(), TooManyFindings> {
    let (regex, haystack) = (rule.regex(), &text[part.clone()]);
    // Asking for groups allocates, which a text with no match is spared.
    if !regex.is_match(haystack) {
        return Ok(());
    }
    let mut secrets =
        regex.captures_iter(haystack).filter_map(|groups| groups.get(1)).filter(|it| is_real(it.as_bytes()));
    secrets
        .try_for_each(|secret| found.add(part.start + secret.start()..part.start + secret.end(), rule.kind))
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

/// The runs of `MIN_LEN` or more word bytes. Each is longer than a lane, so only the ends of each lane matter.
fn long_words(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    // The lane at the text's end has zeros, which end the last word.
    let mut lane_starts = (0..=text.len()).step_by(LANE);
    let mut word_start = 0;
    std::iter::from_fn(move || {
        lane_starts.find_map(|lane_start| {
            let in_word = word_bytes(first_lane(&text[lane_start..]));
            if in_word == u16::MAX {
                return None;
            }
            let word = word_start..lane_start + in_word.trailing_ones() as usize;
            word_start = lane_start + LANE - in_word.leading_ones() as usize;
            (word.len() >= MIN_LEN).then_some(word)
        })
    })
}

/// One bit for each byte that can be part of a word: a letter, a digit, or one of `-./:_+=~%`.
#[inline]
fn word_bytes(lane: u8x16) -> u16 {
    let within = |bytes: u8x16, first: u8, last: u8| {
        bytes.max(u8x16::splat(first)).min(u8x16::splat(last)).simd_eq(bytes)
    };
    let letters = within(lane | u8x16::splat(0x20), b'a', b'z');
    let signs = b"_+=~%".iter().map(|sign| lane.simd_eq(u8x16::splat(*sign)));
    signs.fold(letters | within(lane, b'-', b':'), |all, sign| all | sign).to_bitmask() as u16
}

#[cfg(test)]
mod tests {
    use super::{MIN_LEN, long_words};

    #[test]
    fn long_words_are_those_that_splitting_the_text_gives() {
        let is_gap = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-./:_+=~%".contains(byte);
        let mut random = fastrand::Rng::with_seed(19);
        for len in 0..2000 {
            let text: Vec<_> =
                (0..len % 150).map(|_| if random.u8(..12) == 0 { random.u8(..) } else { b'a' }).collect();
            let expected: Vec<_> = text.split(is_gap).filter(|word| word.len() >= MIN_LEN).collect();
            assert_eq!(Vec::from_iter(long_words(&text).map(|word| &text[word])), expected);
        }
    }
}
