//! The rows of `calls`. A block's content is one line of text for each call: its time, a space, and its audit line.

use std::io::Write;

use bytes::Bytes;

use super::key::Key;
use super::totals::Totals;
use crate::store::{SqlValue, Store};
use crate::util::crypto::hex;
use crate::wire::json::{Json, Object};

const TABLE: &str = "calls";
/// A block takes no more lines once it is this long.
const MAX_LEN: usize = 32 << 10;
/// The calls of one block began within one slot of time, and ended within one.
const SLOT_MS: i64 = 256;
pub const SLOT_US: i64 = SLOT_MS * 1000;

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
    pub outcome: Box<str>,
    pub kind: LineKind,
    pub id_slot: i64,
    pub end_slot: i64,
}

/// A call that waits for its approval has not failed.
pub fn is_failure(outcome: &str) -> bool {
    !matches!(outcome, "ok" | "started" | "approval_pending")
}

pub fn slot_of_id_time(unix_ms: i64) -> i64 {
    unix_ms / SLOT_MS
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

    pub fn is_full(&self) -> bool {
        self.content.len() >= MAX_LEN
    }

    /// The values of its row, in the order of the table's columns.
    pub fn into_row(
        self,
        columns: &BlockColumns,
        store: &Store,
        generator: &mut fastrand::Rng,
    ) -> Vec<SqlValue> {
        let id = id_prefix(columns.id_slot) + &hex(&generator.u64(..).to_be_bytes());
        let sealed = store.seal_bytes(TABLE, &id, &self.content);
        vec![
            id.into(),
            self.first_at.into(),
            self.last_at.into(),
            columns.user.into(),
            columns.team.into(),
            columns.upstream.into(),
            columns.tool.into(),
            (*columns.outcome).into(),
            i64::from(is_failure(&columns.outcome)).into(),
            (columns.kind as i64).into(),
            self.totals.calls.into(),
            self.totals.total_us.into(),
            self.totals.max_us.into(),
            sealed.into(),
        ]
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
    let content = Bytes::from(store.unseal_bytes(TABLE, id, sealed).unwrap_or_default());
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
