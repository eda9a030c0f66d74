//! Finds personal data that has a fixed form. Where that has a checksum, it is checked.

use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::finding::{FindingList, TooManyFindings};
use super::secret_rules::compile;

/// The card networks: the digits that their numbers start with, and the numbers' lengths. A tenth of all numbers pass
/// the Luhn check, so it alone would flag timestamps and ids.
const CARD_RANGES: [(RangeInclusive<u32>, &[usize]); 13] = [
    (4000..=4999, &[13, 16, 19]),     // Visa
    (5100..=5599, &[16]),             // Mastercard
    (2221..=2720, &[16]),             // Mastercard
    (3400..=3499, &[15]),             // American Express
    (3700..=3799, &[15]),             // American Express
    (6011..=6011, &[16, 19]),         // Discover
    (6440..=6599, &[16, 19]),         // Discover
    (3528..=3589, &[16, 19]),         // JCB
    (3000..=3059, &[14, 16]),         // Diners Club
    (3600..=3699, &[14, 16]),         // Diners Club
    (3800..=3999, &[14, 16]),         // Diners Club
    (6200..=6299, &[16, 17, 18, 19]), // UnionPay
    (2200..=2204, &[16]),             // Mir
];

/// Each country in the IBAN registry, followed by the length of its IBANs.
const IBAN_LENGTHS: &str = "AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BI27 BR29 BY28 CH21 CR22 CY28 CZ24 DE22 DJ27 \
    DK18 DO28 EE20 EG29 ES24 FI18 FK18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 HN28 HR21 HU28 IE22 IL23 IQ23 IS26 IT27 \
    JO30 KW30 KZ20 LB28 LC32 LI21 LT20 LU20 LV21 LY25 MC27 MD24 ME22 MK19 MN20 MR27 MT31 MU30 NI28 NL18 NO15 OM23 PK24 \
    PL28 PS29 PT25 QA29 RO24 RS22 RU33 SA24 SC31 SD18 SE24 SI19 SK24 SM27 SO23 ST25 SV28 TL23 TN24 TR26 UA29 VA22 VG24 \
    XK20 YE30";

/// A name such as `logo@2x.png` has the form of an address.
const FILE_ENDINGS: [&str; 7] = [".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".avif"];

pub fn find_cards(text: &[u8], found: &mut FindingList<'_>) -> Result<(), TooManyFindings> {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        compile(r"\b(?:\d{13,19}|\d{4}[ -]\d{4}[ -]\d{4}[ -]\d{4}|\d{4}[ -]\d{6}[ -]\d{4,5})\b")
    });
    find_checked(text, &SHAPE, "card", found, |number| {
        let digits: Vec<u32> =
            text[number.clone()].iter().filter_map(|it| char::from(*it).to_digit(10)).collect();
        let start = digits.iter().take(4).fold(0, |start, digit| start * 10 + digit);
        let is_issued =
            CARD_RANGES.iter().any(|(starts, lens)| starts.contains(&start) && lens.contains(&digits.len()));
        (is_issued && passes_luhn(&digits) && !is_part_of_number(text, &number, b'.')).then_some(number.end)
    })
}

pub fn find_ibans(text: &[u8], found: &mut FindingList<'_>) -> Result<(), TooManyFindings> {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]){11,30}"));
    find_checked(text, &SHAPE, "iban", found, |shape| {
        let country = &text[shape.start..shape.start + 2];
        let entry = IBAN_LENGTHS.split(' ').find(|entry| entry.as_bytes().starts_with(country))?;
        let len: usize = entry[2..].parse().ok()?;
        let positions: Vec<usize> = shape.filter(|at| text[*at] != b' ').take(len).collect();
        let end = positions.get(len - 1)? + 1;
        // ISO 13616: with its first four characters moved to the end and letters as numbers, it leaves 1 when divided by 97.
        let mut values =
            positions[4..].iter().chain(&positions[..4]).map(|at| char::from(text[*at]).to_digit(36));
        let remainder =
            values.try_fold(0, |sum, value| value.map(|it| (sum * if it > 9 { 100 } else { 10 } + it) % 97));
        (remainder == Some(1) && !text.get(end).is_some_and(u8::is_ascii_alphanumeric)).then_some(end)
    })
}

/// US social security numbers. They have no checksum, so only the usual way of writing one counts.
pub fn find_ssns(text: &[u8], found: &mut FindingList<'_>) -> Result<(), TooManyFindings> {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| compile(r"\b\d{3}-\d\d-\d{4}\b"));
    find_checked(text, &SHAPE, "ssn", found, |number| {
        let written = &text[number.clone()];
        let is_never_issued = matches!(written, [b'0', b'0', b'0', ..] | [b'6', b'6', b'6', ..] | [b'9', ..])
            || &written[4..6] == b"00"
            || written.ends_with(b"0000");
        (!is_never_issued && !is_part_of_number(text, &number, b'-')).then_some(number.end)
    })
}

pub fn find_emails(text: &[u8], found: &mut FindingList<'_>) -> Result<(), TooManyFindings> {
    // `[\xC3-\xC5][\x80-\xBF]` is an accented Latin letter.
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        compile(
            r"(?:\w|[\xC3-\xC5][\x80-\xBF])(?:[\w.%+'-]|[\xC3-\xC5][\x80-\xBF])*@(?:(?:[A-Za-z0-9-]|[\xC3-\xC5][\x80-\xBF])+\.)+[A-Za-z]{2,}",
        )
    });
    let is_address = |address: &regex::bytes::Match<'_>| {
        let (before, address) = (&text[..address.start()], address.as_bytes());
        !address.starts_with(b"git@")
            && !ends_with_url_user(before)
            && !FILE_ENDINGS.iter().any(|ending| address.ends_with(ending.as_bytes()))
    };
    SHAPE.find_iter(text).filter(is_address).try_for_each(|address| found.add(address.range(), "email"))
}

/// Whether `text` ends like `https://user:`. The password and host that follow have the form of an address.
fn ends_with_url_user(text: &[u8]) -> bool {
    let Some(text) = text.strip_suffix(b":") else { return false };
    let is_user_byte = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._%+~-".contains(byte);
    let user_len = text.iter().rev().take_while(is_user_byte).count();
    text[..text.len() - user_len].ends_with(b"://")
}

/// Gives each match of `shape` to `check`, which says where the finding ends, if it is one. A match that fails may
/// overlap one that passes, so the search goes on from its second byte. Matches are short, so that stays linear.
fn find_checked(
    text: &[u8],
    shape: &Regex,
    kind: &'static str,
    found: &mut FindingList<'_>,
    check: impl Fn(Range<usize>) -> Option<usize>,
) -> Result<(), TooManyFindings> {
    let mut from = 0;
    while let Some(candidate) = shape.find_at(text, from) {
        from = candidate.start() + 1;
        if let Some(end) = check(candidate.range()) {
            found.add(candidate.start()..end, kind)?;
            from = end;
        }
    }
    Ok(())
}

fn passes_luhn(digits: &[u32]) -> bool {
    let weighted =
        |(place, digit): (usize, &u32)| if place % 2 == 0 { *digit } else { digit * 2 / 10 + digit * 2 % 10 };
    digits.iter().rev().enumerate().map(weighted).sum::<u32>() % 10 == 0
}

/// Whether `separator` and a digit adjoin the range, as in a decimal fraction or a longer id.
fn is_part_of_number(text: &[u8], range: &Range<usize>, separator: u8) -> bool {
    matches!(text[..range.start], [.., b'0'..=b'9', last] if last == separator)
        || matches!(text[range.end..], [first, b'0'..=b'9', ..] if first == separator)
}
