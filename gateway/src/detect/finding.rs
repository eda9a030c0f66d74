//! What a detector has found, and the marker that takes its place.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// The kind of a finding that is removed, and leaves no marker.
pub const HIDDEN_TEXT: &str = "hidden_text";
/// Bounds the memory of one scan, and of the markers that it leads to.
const MAX_FINDINGS: usize = 250_000;

pub struct Finding<'a> {
    pub range: Range<usize>,
    /// Such as `github_token`, `card`, or the name of a user's pattern.
    pub kind: &'a str,
    /// How many times the text was unescaped before this was found in it.
    pub(super) depth: u8,
}

/// The text has more findings than one scan holds.
#[derive(Debug)]
pub struct TooManyFindings;

/// A bounded list of findings.
#[derive(Default)]
pub(super) struct FindingList<'a>(Vec<Finding<'a>>);

impl<'a> FindingList<'a> {
    pub fn add(&mut self, range: Range<usize>, kind: &'a str) -> Result<(), TooManyFindings> {
        self.push(Finding { range, kind, depth: 0 })
    }

    pub fn push(&mut self, finding: Finding<'a>) -> Result<(), TooManyFindings> {
        if self.0.len() >= MAX_FINDINGS {
            return Err(TooManyFindings);
        }
        self.0.push(finding);
        Ok(())
    }

    /// The findings in the order of the text, with those that overlap joined into one.
    pub fn into_disjoint(mut self) -> Vec<Finding<'a>> {
        self.0.sort_by_key(|finding| finding.range.start);
        self.0.dedup_by(|next, kept| {
            if next.range.start >= kept.range.end {
                return false;
            }
            // Before it is unescaped, `\nann@example.com` reads as an address that starts with the `n` of the escape.
            if next.kind == kept.kind && next.depth > kept.depth && next.range.start == kept.range.start + 1 {
                kept.range.start = next.range.start;
            }
            if kept.kind == HIDDEN_TEXT {
                kept.kind = next.kind;
            }
            kept.range.end = kept.range.end.max(next.range.end);
            true
        });
        self.0
    }
}

/// `text`, with a marker in place of each of its findings.
pub fn redact(text: &[u8], findings: &[Finding<'_>]) -> Vec<u8> {
    let mut redacted = Vec::with_capacity(text.len());
    let mut copied_to = 0;
    for Finding { range, kind, .. } in findings {
        redacted.extend_from_slice(&text[copied_to..range.start]);
        if *kind != HIDDEN_TEXT {
            redacted.extend(["[redacted:", kind, "]"].iter().flat_map(|part| part.as_bytes()));
        }
        copied_to = range.end;
    }
    redacted.extend_from_slice(&text[copied_to..]);
    redacted
}

/// Whether a string of this JSON holds a marker such as `redact` writes.
pub fn has_marker(json: &[u8]) -> bool {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| super::secret_rules::compile(r"\[redacted:[\w-]+\]"));
    MARKER.is_match(json)
        || memchr::memmem::find(json, br"\u").is_some() && MARKER.is_match(&super::escapes::decode_json(json))
}
