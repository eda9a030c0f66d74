//! Lines on their way to one sink. Workers fill buffers of their own, and one thread empties them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::line::LineSummary;
use crate::call::AuditIdentity;
use crate::memory::{Holdings, is_within_share};
use crate::net::workers::{self, PerWorker};
use crate::telemetry::metrics::METRICS;

/// A write that takes this long counts as stalled. Under `audit.required`, no call runs until it has ended.
const STALL_TIME: Duration = Duration::from_secs(2);
/// How long a clean stop waits for the last lines to be written.
const FINISH_TIMEOUT: Duration = Duration::from_secs(10);
/// The most bytes that the workers together may have buffered. Past that, lines are dropped.
const MAX_BUFFERED_SIZE: usize = 8 << 20;
const MIN_BUFFER_SIZE: usize = 1 << 20;

/// A place that keeps lines. Its methods run on the queue's thread, and may block.
pub trait LineSink: Send {
    /// What the log calls it.
    fn name(&self) -> &'static str;

    /// How long to wait before the next flush.
    fn flush_interval(&self) -> Duration;

    /// Takes a line, with its line break, and holds it until `write` succeeds.
    fn accept(&mut self, line: &[u8], tag: &LineTag);

    /// Writes the lines that it holds. With `is_last`, it leaves no other work for later either.
    fn write(&mut self, is_last: bool) -> Result<(), String>;
}

/// What a sink may know of a line beside its text.
pub struct LineTag {
    /// `None` for a failed sign-in.
    pub identity: Option<Arc<AuditIdentity>>,
    /// Only the call log's lines have one.
    pub summary: Option<Box<LineSummary>>,
}

pub struct LineQueue {
    buffers: PerWorker<Mutex<WaitingLines>>,
    max_buffer_size: usize,
    /// Numbers the lines, so that the sink gets them in the order that their calls ended.
    next_line_number: AtomicU64,
    /// Every line with a lower number has been written.
    written_up_to: watch::Sender<u64>,
    output: Mutex<SinkState>,
    /// Ends the writer's wait. It is not `Thread::unpark`, since a sink that joins a scoped thread is unparked by that too.
    wake_ups: SyncSender<()>,
    is_failing: AtomicBool,
    opened: Instant,
    /// When the flush that is running began, in milliseconds since `opened`, plus one. Zero if none is running.
    flush_began: AtomicU64,
}

struct SinkState {
    sink: Box<dyn LineSink>,
    /// The number after that of the last line which the sink was given.
    accepted_up_to: u64,
}

/// One worker's lines that wait for the writer.
#[derive(Default)]
struct WaitingLines {
    text: Vec<u8>,
    /// Each line's number, where it is in `text`, and its tag.
    lines: Vec<(u64, Range<usize>, LineTag)>,
    /// Each caller's bytes, counted once the buffer is a quarter full. `None` stands for failed sign-ins.
    by_caller: Holdings<Option<Arc<str>>>,
}

impl WaitingLines {
    /// Leaves room for as many lines again, which spares the worker growing its buffers.
    fn take(&mut self) -> WaitingLines {
        let empty = WaitingLines {
            text: Vec::with_capacity(self.text.len()),
            lines: Vec::with_capacity(self.lines.len()),
            by_caller: Holdings::default(),
        };
        std::mem::replace(self, empty)
    }
}

impl LineQueue {
    pub fn open(sink: impl LineSink + 'static) -> Result<Arc<LineQueue>, String> {
        let (wake_ups, woken) = sync_channel(1);
        let queue = Arc::new(LineQueue {
            buffers: PerWorker::default(),
            max_buffer_size: (MAX_BUFFERED_SIZE / workers::count()).max(MIN_BUFFER_SIZE),
            next_line_number: 0.into(),
            written_up_to: watch::Sender::new(0),
            output: Mutex::new(SinkState { sink: Box::new(sink), accepted_up_to: 0 }),
            wake_ups,
            is_failing: false.into(),
            opened: Instant::now(),
            flush_began: 0.into(),
        });
        let weak = Arc::downgrade(&queue);
        let keep_flushing = move || {
            while let Some(queue) = weak.upgrade() {
                let is_written = queue.flush(false);
                let interval = queue.output.lock().sink.flush_interval();
                drop(queue);
                // Workers wake a writer whose queue is filling, which must not hurry the next try at a broken sink.
                if is_written {
                    let _ = woken.recv_timeout(interval);
                } else {
                    std::thread::sleep(interval);
                }
            }
        };
        std::thread::Builder::new()
            .name("audit".into())
            .spawn(keep_flushing)
            .map_err(|error| error.to_string())?;
        Ok(queue)
    }

    fn now_ms(&self) -> u64 {
        u64::try_from(self.opened.elapsed().as_millis()).unwrap_or(0) + 1
    }

    /// Whether the last write failed, or the one that is running has stalled.
    pub(super) fn is_stuck(&self) -> bool {
        let is_stalled = || match self.flush_began.load(Relaxed) {
            0 => false,
            began => Duration::from_millis(self.now_ms().saturating_sub(began)) >= STALL_TIME,
        };
        self.is_failing.load(Relaxed) || is_stalled()
    }

    pub(super) fn is_nearly_full(&self) -> bool {
        self.buffers.local(Mutex::default).lock().text.len() >= self.max_buffer_size / 8 * 7
    }

    /// Queues a line, and gives its number. `None` if there is no room for it, or its caller has their share of that.
    pub(super) fn push(&self, line: &[u8], tag: LineTag, must_be_kept: bool) -> Option<u64> {
        let buffer = &mut *self.buffers.local(Mutex::default).lock();
        let start = buffer.text.len();
        if start >= self.max_buffer_size / 4 {
            let caller = tag.identity.as_ref().map(|identity| identity.caller_id.clone());
            let free = self.max_buffer_size.checked_sub(start);
            if !must_be_kept && !free.is_some_and(|free| is_within_share(buffer.by_caller.of(&caller), free))
            {
                METRICS.audit_dropped.inc();
                return None;
            }
            buffer.by_caller.add(&caller, line.len());
            self.wake_writer();
        }
        buffer.text.extend_from_slice(line);
        let number = self.next_line_number.fetch_add(1, Relaxed);
        buffer.lines.push((number, start..buffer.text.len(), tag));
        Some(number)
    }

    /// Returns whether the line with this number was written in time.
    pub(super) async fn until_written(&self, number: u64) -> bool {
        self.wake_writer();
        let mut written_up_to = self.written_up_to.subscribe();
        matches!(
            tokio::time::timeout(STALL_TIME, written_up_to.wait_for(|up_to| *up_to > number)).await,
            Ok(Ok(_))
        )
    }

    fn wake_writer(&self) {
        let _ = self.wake_ups.try_send(());
    }

    /// Gives the sink every buffered line. All buffers are taken at one moment, or a later line could be written a flush
    /// before an earlier one.
    fn hand_over_in_order(&self, output: &mut SinkState) {
        let mut locked: Vec<_> = self.buffers.all().map(Mutex::lock).collect();
        let taken: Vec<WaitingLines> = locked.iter_mut().map(|buffer| buffer.take()).collect();
        drop(locked);
        let mut lines = Vec::new();
        for buffer in &taken {
            let of_buffer = buffer.lines.iter();
            lines.extend(of_buffer.map(|(number, range, tag)| (*number, &buffer.text[range.clone()], tag)));
        }
        lines.sort_by_key(|(number, ..)| *number);
        for (number, line, tag) in lines {
            output.sink.accept(line, tag);
            output.accepted_up_to = number + 1;
        }
    }

    /// Writes all that is buffered, and returns whether it could.
    fn flush(&self, is_last: bool) -> bool {
        let output = &mut *self.output.lock();
        self.flush_began.store(self.now_ms(), Relaxed);
        // What an earlier flush left goes first. Until that is written, new lines stay in the bounded buffers.
        let caught_up = if self.is_failing.load(Relaxed) { output.sink.write(false) } else { Ok(()) };
        let written = caught_up.and_then(|()| {
            self.hand_over_in_order(output);
            output.sink.write(is_last)
        });
        self.flush_began.store(0, Relaxed);
        let name = output.sink.name();
        match (&written, self.is_failing.swap(written.is_err(), Relaxed)) {
            (Err(error), false) => tracing::error!("{name} can't be written: {error}"),
            (Ok(()), true) => tracing::info!("{name} is being written again"),
            _ => {}
        }
        if written.is_ok() {
            self.written_up_to.send_replace(output.accepted_up_to);
        }
        written.is_ok()
    }

    /// Writes the last lines at a clean stop, and returns whether it could. A thread does it, so that a stalled sink can't
    /// block the stop for good.
    pub(super) fn finish(self: Arc<Self>) -> bool {
        let (done, finished) = std::sync::mpsc::channel();
        std::thread::spawn(move || done.send(self.flush(true)));
        finished.recv_timeout(FINISH_TIMEOUT) == Ok(true)
    }
}

impl Drop for LineQueue {
    fn drop(&mut self) {
        if !self.is_failing.load(Relaxed) {
            self.flush(true);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};

    use super::*;

    /// Reports how many lines each write had. Like the call log, it leaves its thread unparked.
    struct CountingSink {
        held: usize,
        writes: Sender<usize>,
    }

    impl LineSink for CountingSink {
        fn name(&self) -> &'static str {
            "the test's sink"
        }

        fn flush_interval(&self) -> Duration {
            Duration::from_secs(3600)
        }

        fn accept(&mut self, _: &[u8], _: &LineTag) {
            self.held += 1;
        }

        fn write(&mut self, _: bool) -> Result<(), String> {
            std::thread::current().unpark();
            self.writes.send(std::mem::take(&mut self.held)).map_err(|error| error.to_string())
        }
    }

    #[tokio::test]
    async fn lines_gather_until_the_writer_is_woken() {
        let (writes, written) = channel();
        let queue = LineQueue::open(CountingSink { held: 0, writes }).unwrap();
        assert_eq!(written.recv(), Ok(0));
        let push = |_| queue.push(b"{}\n", LineTag { identity: None, summary: None }, false).unwrap();
        let last_number = (0..10_000).map(push).max().unwrap();
        assert!(queue.until_written(last_number).await);
        assert_eq!(Vec::from_iter(written.try_iter()), [10_000]);
    }
}
