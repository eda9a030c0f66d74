//! The rows of `calls`. A block's content is one line of text for each call: its time, a space, and its audit line.
//! A block of several lines is compressed: it is the byte `LZ4_FORMAT`, that text's length in four little-endian bytes, and the text as an LZ4 block.

use std::io::Write;
use std::ops::Range;

use bytes::Bytes;

use super::key::Key;
use super::totals::Totals;
use crate::store::{SqlValue, Store};
use crate::util::crypto::hex;
use crate::wire::json::{Json, Object};

const TABLE: &str = "calls";
/// A block takes no more lines once it is this long.
const MAX_LEN: usize = 32 << 10;
/// No time starts with this byte.
const LZ4_FORMAT: u8 = 1;
/// The lines of one block end within this long of each other.
pub const MAX_SPAN_US: i64 = 1_000_000;
/// A block's id starts with the slot of time that is in its calls' ids.
const SLOT_MS: i64 = 256;
/// This many slots share blocks, which take the first one's number. A block from version 2 of the store has its own slot's.
const SLOTS_PER_GROUP: i64 = 4;

/// How a line counts in usage. The numbers are stored.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum LineKind {
    /// A prompt, a resource, a failed sign-in, or the line that is written ahead of a call.
    Uncounted = 0,
    ToolCall = 1,
    /// A call to a name that is not in its caller's catalog.
    UnknownToolCall = 2,
}

/// What the lines of one block have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BlockColumns {
    pub user: Key,
    pub team: Key,
    pub upstream: Key,
    pub tool: Key,
    pub outcome: &'static str,
    pub kind: LineKind,
    pub id_slot: i64,
    /// When the minute in which its calls ended began, in Unix seconds.
    pub minute: i64,
}

/// A call that waits for its approval has not failed.
pub fn is_failure(outcome: &str) -> bool {
    !matches!(outcome, "ok" | "started" | "approval_pending")
}

/// The slots whose blocks may hold a call with this time in its id. A new block takes the first.
pub fn slots_of_id_time(unix_ms: i64) -> Range<i64> {
    let slot = unix_ms / SLOT_MS;
    slot - slot % SLOTS_PER_GROUP..slot + 1
}

/// What the ids of a slot's blocks start with.
pub fn id_prefix(slot: i64) -> String {
    format!("{slot:010x}")
}

#[derive(Default)]
pub struct Block {
    content: Vec<u8>,
    first_at: i64,
    last_at: i64,
    pub totals: Totals,
}

impl Block {
    /// `line` ends in a line break.
    pub fn push(&mut self, at: i64, line: &[u8], totals: Totals) {
        if self.content.is_empty() {
            self.first_at = at;
        }
        self.last_at = at;
        let _ = write!(self.content, "{at} ");
        self.content.extend_from_slice(line);
        self.totals += totals;
    }

    /// Whether it can take a line whose place is `at`, which may be earlier if the clock has been set back.
    pub fn has_room_at(&self, at: i64) -> bool {
        self.content.len() < MAX_LEN && (self.last_at..self.first_at + MAX_SPAN_US).contains(&at)
    }

    /// The values of its row, in the order of the table's columns.
    pub fn into_row(
        self,
        columns: &BlockColumns,
        store: &Store,
        generator: &mut fastrand::Rng,
    ) -> Vec<SqlValue> {
        let id = id_prefix(columns.id_slot) + &hex(&generator.u64(..).to_be_bytes());
        // Lines that are alike shrink to a fraction, which saves more in sealing and writing than compressing costs.
        // A single line has nothing to share.
        let content = if self.totals.calls > 1 { compressed(&self.content) } else { self.content };
        let sealed = store.seal_bytes(TABLE, &id, &content);
        vec![
            id.into(),
            self.first_at.into(),
            self.last_at.into(),
            columns.user.into(),
            columns.team.into(),
            columns.upstream.into(),
            columns.tool.into(),
            columns.outcome.into(),
            i64::from(is_failure(columns.outcome)).into(),
            (columns.kind as i64).into(),
            self.totals.calls.into(),
            self.totals.total_us.into(),
            self.totals.max_us.into(),
            sealed.into(),
        ]
    }
}

fn compressed(text: &[u8]) -> Vec<u8> {
    [&[LZ4_FORMAT], &*lz4_flex::block::compress_prepend_size(text)].concat()
}

/// The text of a block's content, in either format.
fn decompressed(content: Vec<u8>) -> Vec<u8> {
    match content.strip_prefix(&[LZ4_FORMAT]) {
        Some(compressed) => lz4_flex::block::decompress_size_prepended(compressed).unwrap_or_default(),
        None => content,
    }
}

/// One line of the log.
#[derive(Clone)]
pub struct LoggedCall {
    /// Its place in the log: when it ended, in Unix microseconds. One replica's lines all differ in this.
    pub at: i64,
    pub user: Key,
    text: Bytes,
}

/// The most telling words there are on why a line's call failed. Empty if it didn't.
pub fn why_it_failed(line: &Object) -> String {
    if line.has("hidden") {
        return match line.str("rule_name").or(line.str("rule")) {
            Some(rule) => format!("Hidden from this user by the rule {rule}."),
            None => "Hidden from this user: no rule allows it, at this door and endpoint.".into(),
        };
    }
    if line.get("outcome").is_some_and(|outcome| outcome.is_str("approval_pending")) {
        return "It needs approval, and had none yet.".into();
    }
    ["cause", "error", "reason"].iter().find_map(|name| line.str(name)).unwrap_or_default().into()
}

impl LoggedCall {
    pub fn line(&self) -> Object {
        Json::parse(self.text.clone()).ok().and_then(|line| line.object()).unwrap_or_default()
    }

    /// The audit line, as the file has it.
    pub fn text(&self) -> &str {
        str::from_utf8(&self.text).unwrap_or_default()
    }
}

/// A block's lines. One that no secret opens has none.
pub fn open(store: &Store, id: &str, user: Key, sealed: &str) -> Vec<LoggedCall> {
    let content = Bytes::from(decompressed(store.unseal_bytes(TABLE, id, sealed).unwrap_or_default()));
    let read = |line: &[u8]| {
        let (at, text) = line.split_at(memchr::memchr(b' ', line)?);
        Some(LoggedCall {
            at: str::from_utf8(at).ok()?.parse().ok()?,
            user,
            text: content.slice_ref(&text[1..]),
        })
    };
    content.split(|byte| *byte == b'\n').filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_looked_for_in_its_own_slot_and_in_the_first_of_its_group() {
        assert_eq!([1024, 1279, 1280, 2047, 2048].map(slots_of_id_time), [4..5, 4..5, 4..6, 4..8, 8..9]);
    }

    #[test]
    fn a_block_takes_only_later_lines_that_end_within_its_span() {
        let mut block = Block::default();
        block.push(5_000_000, b"{}\n", Totals::default());
        let places = [4_999_999, 5_000_001, 5_999_999, 6_000_000];
        assert_eq!(places.map(|at| block.has_room_at(at)), [false, true, true, false]);
    }

    #[test]
    fn both_stored_formats_give_the_text() {
        let text = b"1 {}\n1 {}\n1 {}\n2 {}\n2 {}\n";
        // Five literal bytes, a copy of ten from five back, and ten more literal bytes.
        let stored = b"\x01\x19\0\0\0\x561 {}\n\x05\0\xa02 {}\n2 {}\n";
        for content in [text.to_vec(), stored.to_vec(), compressed(text)] {
            assert_eq!(decompressed(content), text);
        }
    }
}
