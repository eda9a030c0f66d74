//! The three tasks that serve a child's standard input, output and error.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Buf;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc;

use crate::call::Failure;
use crate::memory;
use crate::net::yielding::Pacer;
use crate::sandbox::diagnosis::Diagnosis;
use crate::telemetry::excerpt;
use crate::telemetry::secrets::MASK;
use crate::upstreams::mcp::connection::{Connection, QueuedMessage};
use crate::upstreams::mcp::event_reader::MAX_SKIPPED_SIZE;
use crate::upstreams::mcp::inbound;
use crate::wire::json::Rope;
use crate::wire::lines::{Line, LineBuffer};

const READ_BUFFER_SIZE: usize = 64 << 10;
const MAX_LOG_LINE_LEN: usize = 8 << 10;
const STDERR_TAIL_LINES: usize = 5;

pub async fn write_messages(
    connection: Arc<Connection>,
    mut stdin: ChildStdin,
    mut queued: mpsc::Receiver<QueuedMessage>,
) {
    while let Some(next) = queued.recv().await {
        let (message, request_id) = match next {
            QueuedMessage::Request(id) => (connection.pending.dequeue(id), Some(id)),
            QueuedMessage::OneWay(message) => (connection.is_open().then_some(message), None),
        };
        let Some(message) = message else { continue };
        if let Err(BrokenPipe { was_message_whole }) = write_line(&mut stdin, message).await {
            // With more than the line break missing, no server could have read the request, so it did not run.
            if !was_message_whole && let Some(id) = request_id {
                connection.pending.update(id, |pending| pending.is_queued = true);
            }
            return;
        }
    }
}

struct BrokenPipe {
    was_message_whole: bool,
}

async fn write_line(stdin: &mut ChildStdin, message: Rope) -> Result<(), BrokenPipe> {
    let mut pieces = message.into_one_line().peekable();
    while let Some(piece) = pieces.next() {
        let line_break: &[u8] = if pieces.peek().is_none() { b"\n" } else { b"" };
        let mut unwritten = piece.chain(line_break);
        if stdin.write_all_buf(&mut unwritten).await.is_err() {
            let was_message_whole = !line_break.is_empty() && unwritten.first_ref().is_empty();
            return Err(BrokenPipe { was_message_whole });
        }
    }
    Ok(())
}

pub async fn read_messages(connection: Arc<Connection>, mut stdout: ChildStdout) {
    let mut buffer = vec![0; READ_BUFFER_SIZE];
    let mut lines =
        LineBuffer::new(memory::max_result(), Some(connection.server.outbound.memory_holder.clone()));
    let mut pacer = Pacer::default();
    while let Ok(count @ 1..) = stdout.read(&mut buffer).await {
        connection.pending.record_output();
        lines.set_limit(memory::max_result());
        let mut chunk = &buffer[..count];
        while !chunk.is_empty() {
            let unread_before = chunk.len();
            if let Some(line) = lines.next_line(&mut chunk) {
                inbound::receive_line(&connection, line).await;
            }
            pacer.spend(unread_before - chunk.len()).await;
        }
        let max_skipped = memory::max_result().saturating_add(MAX_SKIPPED_SIZE);
        if let Some(skipped) = lines.skipped().filter(|skipped| skipped.len > max_skipped) {
            inbound::fail_skipped(&connection, &skipped.head, b"", skipped.overflow);
            return inbound::close_after_endless_message(&connection, Failure::overflow(skipped.overflow));
        }
    }
    if let line @ Line::Whole(_) = lines.finish() {
        inbound::receive_line(&connection, line).await;
    }
}

/// The last lines of a child's standard error, which may say why it exited.
pub struct StderrTail {
    lines: Mutex<VecDeque<String>>,
    /// `None` unless the child runs in a sandbox.
    diagnosis: Option<Mutex<Diagnosis>>,
}

impl StderrTail {
    pub fn new(diagnosis: Option<Diagnosis>) -> StderrTail {
        StderrTail { lines: Mutex::default(), diagnosis: diagnosis.map(Mutex::new) }
    }

    /// What the child's sandbox may lack, if it has one.
    pub fn sandbox_advice(&self) -> Option<String> {
        self.diagnosis.as_ref()?.lock().advice()
    }

    fn push(&self, line: &[u8], max_len: usize) {
        if let Some(diagnosis) = &self.diagnosis {
            diagnosis.lock().read_line(&excerpt(line, max_len.min(1000)));
        }
        let line = excerpt(line, max_len.min(200));
        let mut lines = self.lines.lock();
        lines.push_back(line);
        if lines.len() > STDERR_TAIL_LINES {
            lines.pop_front();
        }
    }

    pub fn joined(&self) -> String {
        self.lines.lock().make_contiguous().join(" | ")
    }
}

/// Finds the hundred lines that the 1.x Python SDK writes when it gets the probe, a method that it doesn't know.
#[derive(Clone, Copy, PartialEq)]
enum ProbeComplaint {
    Expected,
    InProgress,
    Over,
}

impl ProbeComplaint {
    /// Takes each line in turn, and says whether it belongs to the complaint.
    fn covers(&mut self, line: &[u8]) -> bool {
        let has = |part: &str| memchr::memmem::find(line, part.as_bytes()).is_some();
        // The complaint has an unindented line for each request type that it tried, as in `PingRequest.method`.
        let continues = || line.first().is_none_or(u8::is_ascii_whitespace) || has("Request.") && !has(" ");
        *self = match *self {
            ProbeComplaint::Expected if has("Failed to validate request") => ProbeComplaint::InProgress,
            ProbeComplaint::InProgress if !continues() => ProbeComplaint::Over,
            unchanged => unchanged,
        };
        *self == ProbeComplaint::InProgress
    }
}

/// `user_secrets` are those in the child's environment, which are masked.
pub async fn log_stderr(
    mut stderr: ChildStderr,
    upstream: String,
    user_secrets: Vec<String>,
    tail: Arc<StderrTail>,
    gets_probe: bool,
) {
    let mut complaint = if gets_probe { ProbeComplaint::Expected } else { ProbeComplaint::Over };
    let mut buffer = vec![0; MAX_LOG_LINE_LEN];
    let mut lines = LineBuffer::new(MAX_LOG_LINE_LEN, None);
    let mut pacer = Pacer::default();
    let mut log = |line: Line| {
        let (text, max_len) = match &line {
            Line::Whole(text) => (&text[..], MAX_LOG_LINE_LEN),
            // The excerpt stops well before the end of `head`, where half of a secret might stand unmasked.
            Line::Skipped(skipped) => (&skipped.head[..], 100),
        };
        let text = user_secrets
            .iter()
            .fold(String::from_utf8_lossy(text), |text, secret| text.replace(secret, MASK).into());
        let text = text.as_bytes();
        if complaint.covers(text) {
            tracing::debug!(upstream, stream = "stderr", "{}", excerpt(text, max_len));
        } else if !text.trim_ascii().is_empty() {
            tracing::info!(upstream, stream = "stderr", "{}", excerpt(text, max_len));
            tail.push(text, max_len);
        }
    };
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        let mut chunk = &buffer[..count];
        while !chunk.is_empty() {
            let unread_before = chunk.len();
            if let Some(line) = lines.next_line(&mut chunk) {
                log(line);
            }
            pacer.spend(unread_before - chunk.len()).await;
        }
    }
    log(lines.finish());
}
