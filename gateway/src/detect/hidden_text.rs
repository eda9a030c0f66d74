//! Finds characters that a model reads and a person doesn't see, or that make a screen show other text.
//!
//! The zero-width joiner and non-joiner, a single variation selector, and the flags of England, Scotland and Wales are
//! not hidden text: emoji and Persian need them.

use std::ops::Range;

use super::finding::{FindingList, HIDDEN_TEXT, TooManyFindings};

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
const BLACK_FLAG: &str = "\u{1f3f4}";
/// The tag characters that follow `BLACK_FLAG` in the three flags: `gbeng`, `gbsct` and `gbwls`, each with an end tag.
const FLAG_TAGS: [&str; 3] = [
    "\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

/// The ranges of hidden text, in order. Hidden characters in a row make one range.
pub fn find(text: &[u8]) -> Result<Vec<Range<usize>>, TooManyFindings> {
    let mut found = FindingList::default();
    let mut at = 0;
    // Where the last variation selector that stays ends.
    let mut kept_selector_end = None;
    while let Some(start) = next_candidate(text, at) {
        let mut end = start;
        // Taking out what stands between two selectors must not make a run of them.
        let follows_selector = kept_selector_end == Some(start);
        while let len @ 1.. = hidden_len(text, end, follows_selector || end > start) {
            end += len;
        }
        if end > start {
            found.add(start..end, HIDDEN_TEXT)?;
            at = end;
        } else {
            let selector_len = selector_len(&text[start..]);
            at = start + selector_len.max(flag_len(text, start)).max(1);
            kept_selector_end = (selector_len > 0).then_some(at);
        }
    }
    Ok(found.into_disjoint().into_iter().map(|finding| finding.range).collect())
}

/// Whether hidden text can spell out a message, as tag characters and variation selectors can.
pub fn can_carry_message(hidden: &[u8]) -> bool {
    hidden.iter().any(|byte| matches!(byte, 0xEF | 0xF3))
}

/// The first byte from `from` on that may start hidden text. The compiler turns the test of a block into vector code.
fn next_candidate(text: &[u8], from: usize) -> Option<usize> {
    let may_start = |byte: u8| {
        let is_control = (byte < 0x20) & (byte != b'\t') & (byte != b'\n') & (byte != b'\r');
        is_control | (byte == 0x7F) | (byte == 0xC2) | (byte == 0xE2) | (byte == 0xEF) | (byte == 0xF3)
    };
    let (blocks, _) = text[from..].as_chunks::<32>();
    let is_plain = |block: &&[u8; 32]| !block.iter().fold(false, |any, byte| any | may_start(*byte));
    let start = from + 32 * blocks.iter().take_while(is_plain).count();
    text[start..].iter().position(|byte| may_start(*byte)).map(|offset| start + offset)
}

/// The length of the hidden character or sequence at `at`, or 0.
fn hidden_len(text: &[u8], at: usize, hides_single_selector: bool) -> usize {
    let rest = &text[at..];
    match rest {
        [b'\t' | b'\n' | b'\r', ..] => 0,
        [ESCAPE, ..] => ansi_sequence_len(rest),
        [..0x20 | 0x7F, ..] => 1,
        // The controls from U+0080 to U+009F, except U+0085, which ends a line.
        [0xC2, 0x80..=0x84 | 0x86..=0x9F, ..] => 2,
        // The bidi embeddings and overrides from U+202A to U+202E, and the isolates from U+2066 to U+2069.
        [0xE2, 0x80, 0xAA..=0xAE, ..] | [0xE2, 0x81, 0xA6..=0xA9, ..] => 3,
        // The tag characters, from U+E0000 to U+E007F.
        [0xF3, 0xA0, 0x80 | 0x81, _, ..] if flag_len(text, at) == 0 => 4,
        _ => match selector_len(rest) {
            len if hides_single_selector || selector_len(&rest[len..]) > 0 => len,
            _ => 0,
        },
    }
}

/// The length of the variation selector that `text` starts with, or 0. They are U+FE00 to U+FE0F, and U+E0100 to U+E01EF.
fn selector_len(text: &[u8]) -> usize {
    match text {
        [0xEF, 0xB8, 0x80..=0x8F, ..] => 3,
        [0xF3, 0xA0, 0x84..=0x86, _, ..] | [0xF3, 0xA0, 0x87, 0x80..=0xAF, ..] => 4,
        _ => 0,
    }
}

/// The length of the tags at `at`, if they complete one of the three flags. Otherwise 0.
fn flag_len(text: &[u8], at: usize) -> usize {
    if !text[..at].ends_with(BLACK_FLAG.as_bytes()) {
        return 0;
    }
    FLAG_TAGS.iter().find(|tags| text[at..].starts_with(tags.as_bytes())).map_or(0, |tags| tags.len())
}

/// `text` starts with `ESCAPE`. Of a sequence that is cut short, only that character counts. The forms are ECMA-48's.
fn ansi_sequence_len(text: &[u8]) -> usize {
    let skip = |from: usize, is_skipped: fn(u8) -> bool| {
        from + text[from..].iter().take_while(|byte| is_skipped(**byte)).count()
    };
    match text.get(1) {
        // A control sequence, such as a colour: parameters, then one final byte.
        Some(b'[') => {
            let end = skip(2, |byte| matches!(byte, 0x20..=0x3F));
            if matches!(text.get(end), Some(0x40..=0x7E)) { end + 1 } else { 1 }
        }
        // A command string, such as a link or a title, up to its terminator.
        Some(b']' | b'P' | b'X' | b'^' | b'_') => {
            let end = skip(2, |byte| matches!(byte, 0x20..=0xFE));
            match text[end..] {
                [BELL, ..] => end + 1,
                [ESCAPE, b'\\', ..] => end + 2,
                _ => 1,
            }
        }
        // A choice of character set.
        Some(b'(' | b')') if text.get(2).is_some_and(u8::is_ascii_alphanumeric) => 3,
        _ => 1,
    }
}
