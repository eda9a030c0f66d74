//! Turns text into the terms that are indexed and looked up.

use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

/// A longer run is a hash or encoded data, and no word.
const MAX_WORD_BYTES: usize = 64;

/// Gives each word in lower case. `getGitHubIssue` gives its parts and also the whole, as does `GitHub`,
/// so either spelling finds the other. Scripts without spaces give each pair of characters.
pub fn each_word(text: &str, mut emit: impl FnMut(&str)) {
    let mut lower = String::new();
    for run in runs(text) {
        if run.starts_with(is_unspaced_script) {
            each_pair(run, &mut emit);
            continue;
        }
        let is_compound = split_camel_case(run).nth(1).is_some();
        let whole = is_compound.then_some(run);
        for word in split_camel_case(run).chain(whole).filter(|word| word.len() <= MAX_WORD_BYTES) {
            lower.clear();
            lower.extend(word.chars().flat_map(char::to_lowercase));
            emit(&lower);
        }
    }
}

/// A name as plain words: `files__readText` is `files read text`.
pub fn as_words(name: &str) -> String {
    runs(name).flat_map(split_camel_case).collect::<Vec<_>>().join(" ").to_lowercase()
}

/// The initials of each compound of three parts or more: `PurchaseOrderLine` gives `pol`.
pub fn acronyms(text: &str) -> impl Iterator<Item = String> {
    let initials = |run| split_camel_case(run).filter_map(|part| part.chars().next()).collect::<String>();
    runs(text)
        .map(initials)
        .filter(|initials| initials.chars().count() >= 3)
        .map(|initials| initials.to_lowercase())
}

pub fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

/// Whether `word` is an English function word. Those that tell tools apart (`on`, `off`, `up`, `all`, `not`) are not.
pub fn is_stop_word(word: &str) -> bool {
    const ARTICLES_AND_LINKS: &str = "a an the and or but if as than then so of to in into for with at by \
        from about this that these those there here";
    const PRONOUNS: &str = "i me my we us our you your he him his she her it its they them their \
        what which who whom whose when where why how";
    const AUXILIARIES: &str = "am is are was were be been being do does did have has had \
        can could will would shall should may might must please s t d m ll re ve";
    static ALL: LazyLock<foldhash::HashSet<&str>> = LazyLock::new(|| {
        [ARTICLES_AND_LINKS, PRONOUNS, AUXILIARIES].into_iter().flat_map(str::split_whitespace).collect()
    });
    ALL.contains(word)
}

/// Splits `text` into runs of letters and digits. A run also ends where a script with spaces meets one without.
fn runs(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split(|c: char| !c.is_alphanumeric());
    pieces.flat_map(|piece| {
        split_where(piece, |before, at, _| is_unspaced_script(before) != is_unspaced_script(at))
    })
}

/// Splits on case and digits: `parseHTTPReply2` is `parse`, `HTTP`, `Reply`, `2`. The plural in `listURLs`
/// stays whole.
fn split_camel_case(run: &str) -> impl Iterator<Item = &str> {
    split_where(run, |before, at, rest| {
        let is_plural = || rest.strip_prefix('s').is_some_and(|rest| !rest.starts_with(char::is_lowercase));
        before.is_numeric() != at.is_numeric()
            || at.is_uppercase()
                && (before.is_lowercase() || rest.starts_with(char::is_lowercase) && !is_plural())
    })
}

/// Splits `text` before each character for which `starts_piece` holds. That is given the previous character,
/// the character itself, and the text after it.
fn split_where(
    mut text: &str,
    starts_piece: impl Fn(char, char, &str) -> bool,
) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut characters = text.char_indices();
        let mut before = characters.next()?.1;
        let end = characters.find(|&(index, at)| {
            starts_piece(std::mem::replace(&mut before, at), at, &text[index + at.len_utf8()..])
        });
        let piece;
        (piece, text) = text.split_at(end.map_or(text.len(), |(index, _)| index));
        Some(piece)
    })
}

/// Emits each pair of adjacent characters, and each character that can be a word alone.
fn each_pair(run: &str, emit: &mut impl FnMut(&str)) {
    let mut previous = None;
    for (index, character) in run.char_indices() {
        let end = index + character.len_utf8();
        if is_ideograph(character) || run.len() == character.len_utf8() {
            emit(&run[index..end]);
        }
        if let Some(start) = previous.replace(index) {
            emit(&run[start..end]);
        }
    }
}

/// Whether it is a Chinese character, which can be a word alone.
fn is_ideograph(character: char) -> bool {
    matches!(character, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// Whether its script has no spaces between words. Korean has spaces, but joins its particles to the word, so
/// it is indexed by pairs too.
fn is_unspaced_script(character: char) -> bool {
    is_ideograph(character)
        || matches!(character,
            '\u{0e00}'..='\u{109f}' // Thai, Lao, Tibetan, Myanmar
            | '\u{1780}'..='\u{17ff}' // Khmer
            | '\u{3040}'..='\u{30ff}' | '\u{ff66}'..='\u{ff9f}' // kana
            | '\u{ac00}'..='\u{d7af}' // Hangul
        )
}
