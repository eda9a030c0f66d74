//! The calls that a script has made, and whether each ran.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::call::{CallResult, Code, Outcome, Ran, Request};
use crate::manual::{one_line, shape_of};
use crate::wire::json::Json;
use crate::wire::revision::content;
use crate::wire::rpc;

/// Enough of a call's arguments to tell it from the others.
const MAX_ARGUMENTS_LEN: usize = 160;
const MAX_ERROR_LEN: usize = 200;
/// For a call that the model must repeat exactly, and for another script's own list of calls.
const MAX_WHOLE_TEXT_LEN: usize = 32 << 10;
/// More reads that worked than this are only counted.
const MAX_LISTED_READS: usize = 10;
const SHOWN_RESULTS: usize = 3;
const MAX_SHAPE_LEN: usize = 600;

#[derive(Clone, Copy, PartialEq)]
enum CallStatus {
    Ok,
    Failed,
    NotSent,
    OutcomeUnknown,
}

impl CallStatus {
    fn name(self) -> &'static str {
        match self {
            CallStatus::Ok => "ok",
            CallStatus::Failed => "failed",
            CallStatus::NotSent => "not_sent",
            CallStatus::OutcomeUnknown => "outcome_unknown",
        }
    }

    fn of(result: &CallResult) -> CallStatus {
        match result {
            Ok(Outcome::Result(result)) if !content::is_error(result) => CallStatus::Ok,
            Ok(Outcome::Result(_) | Outcome::RpcError(_)) => CallStatus::Failed,
            Err(failure) if failure.ran == Ran::CertainlyNot => CallStatus::NotSent,
            Err(failure)
                if failure.code == Code::UpstreamError && failure.status.is_some_and(|it| it < 500) =>
            {
                CallStatus::Failed
            }
            Ok(_) | Err(_) => CallStatus::OutcomeUnknown,
        }
    }
}

/// What the catalog says that a call does.
#[derive(Clone, Copy, PartialEq)]
pub enum CallKind {
    Read,
    Write,
    /// A declared script, whose error lists the calls that it made.
    Script,
}

struct LedgerEntry {
    tool: String,
    arguments: String,
    kind: CallKind,
    status: CallStatus,
    /// Set while the call is in the pipeline, and left if it is cancelled there.
    request: Option<Arc<Request>>,
    error: String,
    /// Its reply linked to a next page, which the script could not see.
    has_next_page: bool,
}

impl LedgerEntry {
    fn status(&self) -> CallStatus {
        match &self.request {
            Some(request) if request.was_dispatched.load(Relaxed) => CallStatus::OutcomeUnknown,
            _ => self.status,
        }
    }

    fn is_good_read(&self) -> bool {
        self.kind == CallKind::Read && self.status == CallStatus::Ok
    }
}

pub struct Ledger {
    max_calls: usize,
    /// Past this length, the list leaves out the reads that worked.
    usual_len: usize,
    /// A declared script's arguments are not listed, since they may hold what its caller must not see.
    is_declared: bool,
    calls: Mutex<LedgerCalls>,
}

#[derive(Default)]
struct LedgerCalls {
    entries: Vec<LedgerEntry>,
    /// How many calls came after `max_calls`, and the tool of the first.
    over_limit: Option<(usize, String)>,
    /// The positions and values of the last calls that worked.
    last_results: VecDeque<(usize, Json)>,
}

impl Ledger {
    pub fn new(max_calls: usize, usual_len: usize, is_declared: bool) -> Ledger {
        Ledger { max_calls, usual_len, is_declared, calls: Mutex::default() }
    }

    /// Notes a call that is not sent yet, and gives its position. `None` if it is past `max_calls`.
    pub fn add(&self, tool: &str, arguments: &Json, kind: CallKind) -> Option<usize> {
        let (mut calls, tool) = (self.calls.lock(), one_line(tool, MAX_ARGUMENTS_LEN));
        if calls.entries.len() >= self.max_calls {
            calls.over_limit.get_or_insert((0, tool)).0 += 1;
            return None;
        }
        let arguments = one_line(arguments.text(), MAX_ARGUMENTS_LEN);
        let status = CallStatus::NotSent;
        calls.entries.push(LedgerEntry {
            tool,
            arguments,
            kind,
            status,
            request: None,
            error: String::new(),
            has_next_page: false,
        });
        Some(calls.entries.len() - 1)
    }

    pub fn begin(&self, position: usize, request: Arc<Request>) {
        self.calls.lock().entries[position].request = Some(request);
    }

    pub fn end(&self, position: usize, arguments: &Json, result: &CallResult) {
        let mut calls = self.calls.lock();
        let entry = &mut calls.entries[position];
        let is_pending = result.as_ref().is_err_and(|failure| failure.code == Code::ApprovalPending);
        if is_pending && arguments.bytes().len() <= MAX_WHOLE_TEXT_LEN {
            entry.arguments = arguments.text().into();
        }
        (entry.status, entry.request) = (CallStatus::of(result), None);
        if entry.status != CallStatus::Ok {
            let max_len =
                if is_pending || entry.kind == CallKind::Script { MAX_WHOLE_TEXT_LEN } else { MAX_ERROR_LEN };
            entry.error = one_line(&self.error_text(result), max_len);
        }
    }

    /// What a call that didn't work says of itself.
    pub fn error_text(&self, result: &CallResult) -> String {
        match result {
            Ok(Outcome::Result(result)) => content::text_of(result),
            Ok(Outcome::RpcError(error)) => rpc::error_message(error),
            Ok(Outcome::NeedsInput { .. } | Outcome::Task(_)) => "The tool gave no final result.".into(),
            Err(failure) if failure.code == Code::ApprovalPending => {
                let url = failure.url.as_deref().unwrap_or_default();
                let next = if self.is_declared {
                    "Tell the user. Once it is approved, calling this tool again with the same arguments makes that call, and also repeats each call before it."
                } else {
                    "Tell the user, and later make this one call again, with the same arguments. Don't repeat the script."
                };
                format!("It needs approval, at {url} . {next}")
            }
            Err(failure) => failure.advice.clone(),
        }
    }

    pub fn note_value(&self, position: usize, value: Json) {
        let last_results = &mut self.calls.lock().last_results;
        if last_results.len() == SHOWN_RESULTS {
            last_results.pop_front();
        }
        last_results.push_back((position, value));
    }

    pub fn note_further_page(&self, position: usize) {
        self.calls.lock().entries[position].has_next_page = true;
    }

    /// Warns of each tool whose last call had a next page, since a sum over one page looks like a whole one.
    pub fn note_on_pages(&self) -> Option<String> {
        let calls = self.calls.lock();
        let last_calls: indexmap::IndexMap<_, _> =
            calls.entries.iter().map(|entry| (&*entry.tool, entry.has_next_page)).collect();
        let tools: Vec<_> =
            last_calls.into_iter().filter_map(|(tool, has_more)| has_more.then_some(tool)).collect();
        (!tools.is_empty()).then(|| format!("The last reply of {} had more pages.", tools.join(", and of ")))
    }

    pub fn are_all_ok(&self) -> bool {
        let calls = self.calls.lock();
        calls.over_limit.is_none() && calls.entries.iter().all(|entry| entry.status == CallStatus::Ok)
    }

    /// One line, for calls that all worked. `None` if they only read.
    pub fn summary_of_writes(&self) -> Option<String> {
        let calls = self.calls.lock();
        let mut counts = indexmap::IndexMap::<&str, usize>::new();
        for entry in calls.entries.iter().filter(|entry| entry.kind != CallKind::Read) {
            *counts.entry(&entry.tool).or_default() += 1;
        }
        let counts: Vec<_> = counts.iter().map(|(tool, count)| format!("{tool} ({count})")).collect();
        (!counts.is_empty())
            .then(|| format!("Every call was ok. Those that may write: {}.", counts.join(", ")))
    }

    /// The keys and types of the last results, so that nobody repeats a write to learn them.
    pub fn last_shapes(&self) -> Option<String> {
        let calls = self.calls.lock();
        let line = |(position, value): &(usize, Json)| {
            format!("{}. {}: {}", position + 1, calls.entries[*position].tool, shape_of(value, MAX_SHAPE_LEN))
        };
        let lines: Vec<_> = calls.last_results.iter().map(line).collect();
        (!lines.is_empty())
            .then(|| format!("The last results had these keys and types:\n{}", lines.join("\n")))
    }
}

/// The alternate form, `{:#}`, has only each call's tool and status.
impl fmt::Display for Ledger {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let calls = self.calls.lock();
        if calls.entries.is_empty() {
            return out.write_str("The script made no call.");
        }
        let is_bare = out.alternate();
        let line = |(position, entry): (usize, &LedgerEntry)| {
            let arguments =
                if is_bare || self.is_declared { String::new() } else { format!(" {}", entry.arguments) };
            let unfinished_script = entry.request.as_ref().and_then(|request| request.script_calls());
            let note = match unfinished_script {
                Some(calls) => format!(" ({})", one_line(&format!("{calls:#}"), MAX_WHOLE_TEXT_LEN)),
                None if is_bare || entry.error.is_empty() => String::new(),
                None => format!(" ({})", entry.error),
            };
            format!("\n{}. {}{arguments}: {}{note}", position + 1, entry.tool, entry.status().name())
        };
        let numbered = || calls.entries.iter().enumerate();
        let mut lines: String = numbered().map(line).collect();
        let good_read_count = calls.entries.iter().filter(|entry| entry.is_good_read()).count();
        if good_read_count > MAX_LISTED_READS || lines.len() > self.usual_len && good_read_count > 0 {
            lines = numbered().filter(|(_, entry)| !entry.is_good_read()).map(line).collect();
            lines += &format!("\nThe other {good_read_count} only read: ok");
        }
        write!(out, "The script's calls, which running it again would repeat:{lines}")?;
        if let Some((count, tool)) = &calls.over_limit {
            write!(
                out,
                "\n{count} more, from {tool} on, were past scripts.max_calls ({}): not_sent",
                self.max_calls
            )?;
        }
        Ok(())
    }
}
