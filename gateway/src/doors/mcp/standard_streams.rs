//! Messages on standard input and output, a line each. Both functions block, so each needs a thread of its own.

use std::io::{Read, Write};

use tokio::sync::mpsc;

use crate::wire::json::Rope;
use crate::wire::lines::{Line, LineBuffer};

/// Sends each line of standard input to `lines`, and stops early if the receiver is dropped.
pub fn read_stdin(limit: usize, lines: &mpsc::Sender<Line>) -> Option<()> {
    let mut input = std::io::stdin().lock();
    let mut buffer = vec![0; 64 << 10];
    let mut line_buffer = LineBuffer::new(limit, None);
    while let Ok(count @ 1..) = input.read(&mut buffer) {
        let mut chunk = &buffer[..count];
        while !chunk.is_empty() {
            if let Some(line) = line_buffer.next_line(&mut chunk) {
                lines.blocking_send(line).ok()?;
            }
        }
    }
    lines.blocking_send(line_buffer.finish()).ok()
}

pub fn write_stdout(mut messages: mpsc::Receiver<Rope>) {
    while let Some(message) = messages.blocking_recv() {
        let mut output = std::io::stdout().lock();
        let written = message.into_one_line().try_for_each(|piece| output.write_all(&piece));
        if written.and_then(|()| output.write_all(b"\n")).is_err() {
            return;
        }
    }
}
