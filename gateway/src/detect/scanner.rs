//! Runs a set of detectors over the strings of a JSON text.

use std::cmp::Reverse;
use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::escapes::{self, STRING_EDGE, SourceOffsets};
use super::finding::{Finding, FindingList, HIDDEN_TEXT, TooManyFindings};
use super::{hidden_text, personal_data, secrets};

/// How many times a string is unescaped again, for JSON inside a string inside JSON.
const MAX_DEPTH: u8 = 3;
/// A shorter secret of the config's would match ordinary text.
const MIN_OWN_SECRET_LEN: usize = 8;
/// A string of base64 this long is a file, such as an image, in which a user's pattern would match by chance.
const MIN_BLOB_LEN: usize = 256;

/// What a guard can look for.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Detector {
    Secrets,
    HiddenText,
    Cards,
    Ibans,
    Ssns,
    Emails,
}

pub struct Scanner {
    detectors: Vec<Detector>,
    /// The config's own secrets. `None` if it has none, or without `Detector::Secrets`.
    own_secrets: Option<Regex>,
    /// The user's patterns, each after its name.
    patterns: Vec<(String, Regex)>,
}

impl Scanner {
    pub fn new(detectors: Vec<Detector>, patterns: Vec<(String, Regex)>, own_secrets: &[String]) -> Scanner {
        let mut own_secrets: Vec<_> =
            own_secrets.iter().filter(|secret| secret.len() >= MIN_OWN_SECRET_LEN).collect();
        // The first alternative that matches is taken, so the longest come first.
        own_secrets.sort_by_key(|secret| (Reverse(secret.len()), *secret));
        own_secrets.dedup();
        let is_wanted = detectors.contains(&Detector::Secrets) && !own_secrets.is_empty();
        // A regex picks a faster search for a few long literals than Aho-Corasick does.
        let pattern = Vec::from_iter(own_secrets.into_iter().map(|secret| regex::escape(secret))).join("|");
        let build = || RegexBuilder::new(&pattern).size_limit(usize::MAX).build().ok();
        Scanner { own_secrets: is_wanted.then(build).flatten(), detectors, patterns }
    }

    /// The findings in the strings of `json`, keys included, in order. Each range holds whole characters and escapes
    /// of one string, so any text without quotes or backslashes can replace it. `json` may be cut short.
    pub fn find(&self, json: &[u8]) -> Result<Vec<Finding<'_>>, TooManyFindings> {
        let decoded = escapes::decode_json(json);
        let mut findings = self.find_in(&decoded, 0)?;
        let (mut counted_to, mut edge_count) = (0, 0);
        findings.retain(|finding| {
            edge_count += memchr::memchr_iter(STRING_EDGE, &decoded[counted_to..finding.range.start]).count();
            counted_to = finding.range.start;
            edge_count % 2 == 1 && !decoded[finding.range.clone()].contains(&STRING_EDGE)
        });
        move_to_source(&mut findings, json);
        Ok(findings)
    }

    /// Hidden text is taken out first, even if it is not looked for, since it could split a secret.
    fn find_in(&self, text: &[u8], depth: u8) -> Result<Vec<Finding<'_>>, TooManyFindings> {
        let hidden = hidden_text::find(text)?;
        if hidden.is_empty() {
            return self.find_visible(text, depth);
        }
        let mut found = FindingList::default();
        let mut removed = RemovedRanges { ranges: &hidden, removed_len: 0 };
        for finding in self.find_visible(&without(text, &hidden), depth)? {
            let range = removed.offset_of(finding.range.start)..removed.offset_of(finding.range.end - 1) + 1;
            found.push(Finding { range, ..finding })?;
        }
        // Hidden text may also be all that parts a secret from the word beside it, or may itself hold one.
        for finding in self.find_visible(&with_word_breaks(text, &hidden), MAX_DEPTH)? {
            found.push(finding)?;
        }
        if self.detectors.contains(&Detector::HiddenText) {
            // Written as an escape, a control or a bidi override is in plain sight, as in source code, and does nothing.
            let counts =
                |range: &&Range<usize>| depth == 0 || hidden_text::can_carry_message(&text[(*range).clone()]);
            hidden.iter().filter(counts).try_for_each(|range| found.add(range.clone(), HIDDEN_TEXT))?;
        }
        Ok(found.into_disjoint())
    }

    fn find_visible(&self, text: &[u8], depth: u8) -> Result<Vec<Finding<'_>>, TooManyFindings> {
        let mut found = FindingList::default();
        for detector in &self.detectors {
            match detector {
                Detector::Secrets => secrets::find(text, &mut found)?,
                Detector::Cards => personal_data::find_cards(text, &mut found)?,
                Detector::Ibans => personal_data::find_ibans(text, &mut found)?,
                Detector::Ssns => personal_data::find_ssns(text, &mut found)?,
                Detector::Emails => personal_data::find_emails(text, &mut found)?,
                Detector::HiddenText => {}
            }
        }
        for secret in self.own_secrets.iter().flat_map(|secrets| secrets.find_iter(text)) {
            found.add(secret.range(), "gateway_secret")?;
        }
        if !self.patterns.is_empty() {
            self.find_patterns(text, &mut found)?;
        }
        if depth < MAX_DEPTH && self.patterns.is_empty() {
            for part in escapes::lines_with_backslash(text) {
                self.find_unescaped(text, part, depth, &mut found)?;
            }
        } else if depth < MAX_DEPTH && text.contains(&b'\\') {
            // A user's pattern needs whole strings, which may have several lines.
            self.find_unescaped(text, 0..text.len(), depth, &mut found)?;
        }
        Ok(found.into_disjoint())
    }

    /// Searches a part of `text` again with its escapes decoded, if it has any.
    fn find_unescaped<'a>(
        &'a self,
        text: &[u8],
        part: Range<usize>,
        depth: u8,
        found: &mut FindingList<'a>,
    ) -> Result<(), TooManyFindings> {
        let source = &text[part.clone()];
        let inner = escapes::decode_again(source);
        if inner.len() == source.len() {
            return Ok(());
        }
        let mut findings = self.find_in(&inner, depth + 1)?;
        move_to_source(&mut findings, source);
        findings.into_iter().try_for_each(|Finding { range, kind, depth }| {
            found.push(Finding {
                range: part.start + range.start..part.start + range.end,
                kind,
                depth: depth + 1,
            })
        })
    }

    /// A user's pattern is tried on each string alone, so that `^` and `$` mean its ends.
    fn find_patterns<'a>(&'a self, text: &[u8], found: &mut FindingList<'a>) -> Result<(), TooManyFindings> {
        let mut edges = memchr::memchr_iter(STRING_EDGE, text);
        while let Some(opening) = edges.next() {
            let start = opening + 1;
            let string = &text[start..edges.next().unwrap_or(text.len())];
            if secrets::is_file(string, MIN_BLOB_LEN) {
                continue;
            }
            for (name, pattern) in &self.patterns {
                for matched in pattern.find_iter(string).filter(|matched| !matched.is_empty()) {
                    found.add(start + matched.start()..start + matched.end(), name)?;
                }
            }
        }
        Ok(())
    }
}

/// Turns the ranges of findings in a decoded text into those of its source.
fn move_to_source(findings: &mut [Finding<'_>], source: &[u8]) {
    let mut offsets = SourceOffsets::new(source);
    for finding in findings {
        finding.range = offsets.of(finding.range.start)..offsets.of(finding.range.end);
    }
}

fn without(text: &[u8], ranges: &[Range<usize>]) -> Vec<u8> {
    let starts = [0].into_iter().chain(ranges.iter().map(|range| range.end));
    let ends = ranges.iter().map(|range| range.start).chain([text.len()]);
    let mut rest = Vec::with_capacity(text.len());
    starts.zip(ends).for_each(|(start, end)| rest.extend_from_slice(&text[start..end]));
    rest
}

/// `text`, with a space in place of the letter that ends each ANSI sequence among `hidden`.
fn with_word_breaks(text: &[u8], hidden: &[Range<usize>]) -> Vec<u8> {
    let mut broken = text.to_vec();
    for range in hidden.iter().filter(|range| text[range.end - 1].is_ascii_alphanumeric()) {
        broken[range.end - 1] = b' ';
    }
    broken
}

/// Finds where the bytes that `without` has left stood before.
struct RemovedRanges<'a> {
    /// Those after the last offset that was asked for.
    ranges: &'a [Range<usize>],
    removed_len: usize,
}

impl RemovedRanges<'_> {
    /// Offsets must come in rising order.
    fn offset_of(&mut self, offset: usize) -> usize {
        while let [next, later @ ..] = self.ranges
            && next.start <= offset + self.removed_len
        {
            self.removed_len += next.len();
            self.ranges = later;
        }
        offset + self.removed_len
    }
}
