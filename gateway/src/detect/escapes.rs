//! Decodes JSON's escapes, and finds the way back from the decoded text to the original.
//!
//! A whole document is decoded at once, since one pass over it is much cheaper than one for each string.

use std::ops::Range;

use wide::u8x16;

/// Stands in the decoded text for each quote that opens or closes a string. No UTF-8 text has this byte, so no
/// pattern can match across it.
pub const STRING_EDGE: u8 = 0xFF;
pub const LANE: usize = 16;

/// The JSON with its escapes decoded, and `STRING_EDGE` around each string.
pub fn decode_json(json: &[u8]) -> Vec<u8> {
    // A comparison sets all bits of each byte that is equal, which makes it `STRING_EDGE`.
    decode(json, |lane| lane | lane.simd_eq(u8x16::splat(b'"')))
}

/// Decoded text with its escapes decoded once more, as for JSON inside a string. Any other backslash stays.
pub fn decode_again(text: &[u8]) -> Vec<u8> {
    decode(text, |lane| lane)
}

/// The parts of a decoded text that may hold more escapes: its lines with a backslash, within one string. Lines that are
/// close together make one part, since each part has a cost of its own.
pub fn lines_with_backslash(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    const MAX_GAP: usize = 256;
    let line_end =
        |from: usize| memchr::memchr2(b'\n', STRING_EDGE, &text[from..]).map_or(text.len(), |at| from + at);
    let mut end = 0;
    std::iter::from_fn(move || {
        let backslash = end + memchr::memchr(b'\\', &text[end..])?;
        let start =
            memchr::memrchr2(b'\n', STRING_EDGE, &text[end..backslash]).map_or(end, |at| end + at + 1);
        end = line_end(backslash);
        while let Some(gap) = memchr::memrchr(b'\\', &text[end..text.len().min(end + MAX_GAP)]) {
            end = line_end(end + gap);
        }
        Some(start..end)
    })
}

/// Copies `LANE` bytes at a time, since JSON inside a string has an escape every few bytes.
fn decode(text: &[u8], convert: impl Fn(u8x16) -> u8x16) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(text.len() + LANE);
    let mut rest = text;
    while !rest.is_empty() {
        let lane = first_lane(rest);
        let first_backslash = lane.simd_eq(u8x16::splat(b'\\')).to_bitmask().trailing_zeros() as usize;
        let plain_len = first_backslash.min(LANE).min(rest.len());
        decoded.extend_from_slice(&convert(lane).to_array());
        decoded.truncate(decoded.len() - LANE + plain_len);
        rest = &rest[plain_len..];
        if first_backslash < LANE {
            let (character, len) = escape_at(rest);
            match u8::try_from(character) {
                Ok(byte @ ..0x80) => decoded.push(byte),
                _ => decoded.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
            rest = &rest[len..];
        }
    }
    decoded
}

/// The first `LANE` bytes of `text`, filled up with zeros.
#[inline]
pub fn first_lane(text: &[u8]) -> u8x16 {
    u8x16::from_array(text.first_chunk().copied().unwrap_or_else(|| padded(text)))
}

#[cold]
fn padded(tail: &[u8]) -> [u8; LANE] {
    let mut lane = [0; LANE];
    lane[..tail.len()].copy_from_slice(tail);
    lane
}

/// The character that the backslash at the start of `text` stands for, and the length of its escape.
#[inline]
fn escape_at(text: &[u8]) -> (char, usize) {
    let character = match text.get(1) {
        Some(same @ (b'"' | b'\\' | b'/')) => char::from(*same),
        Some(b'n') => '\n',
        Some(b't') => '\t',
        Some(b'r') => '\r',
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        _ => return unicode_escape_at(text).unwrap_or(('\\', 1)),
    };
    (character, 2)
}

fn unicode_escape_at(text: &[u8]) -> Option<(char, usize)> {
    let unit_at = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(br"\u")?;
        let unit =
            digits.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)?))?;
        u16::try_from(unit).ok()
    };
    Some(match char::decode_utf16([unit_at(0)?].into_iter().chain(unit_at(6))).next()? {
        Ok(character) => (character, character.len_utf16() * 6),
        // Half of a surrogate pair.
        Err(_) => (char::REPLACEMENT_CHARACTER, 6),
    })
}

/// Turns offsets in a decoded text into offsets in its source. They must come in rising order.
pub struct SourceOffsets<'a> {
    source: &'a [u8],
    in_source: usize,
    in_decoded: usize,
}

impl SourceOffsets<'_> {
    pub fn new(source: &[u8]) -> SourceOffsets<'_> {
        SourceOffsets { source, in_source: 0, in_decoded: 0 }
    }

    pub fn of(&mut self, decoded_offset: usize) -> usize {
        while self.in_decoded < decoded_offset && self.in_source < self.source.len() {
            let rest = &self.source[self.in_source..];
            let ahead = &rest[..rest.len().min(decoded_offset - self.in_decoded)];
            let (source_len, decoded_len) = match memchr::memchr(b'\\', ahead).unwrap_or(ahead.len()) {
                0 => {
                    let (character, len) = escape_at(rest);
                    (len, character.len_utf8())
                }
                plain_len => (plain_len, plain_len),
            };
            self.in_source += source_len;
            self.in_decoded += decoded_len;
        }
        self.in_source
    }
}
