//! Server-sent events. The decoder is ours because it must bound an event's size, skip the
//! fields that it doesn't know, and leave the data as bytes.

use bytes::Bytes;

use super::json::Rope;
use super::lines::{Line, LineBuffer, SkippedText};
use crate::memory::Holder;

pub const KEEP_ALIVE: Bytes = Bytes::from_static(b": keep-alive\n\n");

/// Every event is named, since some clients ignore one with no name.
const EVENT_START: &[u8] = b"event: message\ndata: ";
const EVENT_END: &[u8] = b"\n\n";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// This much of a line shows whether it holds data, and where that starts.
const MAX_DATA_PREFIX_LEN: usize = BYTE_ORDER_MARK.len() + "data: ".len();
/// The rest of a longer line that holds no data, such as a comment, is dropped.
const MAX_FIELD_LINE_LEN: usize = 8 << 10;

/// Writes a message as one event, in pieces that are made as they are asked for. A small message is one piece.
pub fn frame(message: Rope) -> impl Iterator<Item = Bytes> {
    let whole = message
        .as_small()
        .filter(|text| memchr::memchr2(b'\n', b'\r', text).is_none())
        .map(|text| Bytes::from([EVENT_START, text, EVENT_END].concat()));
    let in_pieces = whole.is_none().then(|| {
        let (start, end) = (Bytes::from_static(EVENT_START), Bytes::from_static(EVENT_END));
        // Boxed, since every open stream has room for one of these iterators.
        Box::new([start].into_iter().chain(message.into_one_line()).chain([end]))
    });
    whole.into_iter().chain(in_pieces.into_iter().flatten())
}

#[derive(Debug, PartialEq)]
pub struct SseEvent {
    pub name: Option<String>,
    pub data: Line,
}

/// Splits a byte stream into events. The data of one that is over the limit is skipped.
pub struct Decoder {
    /// The current line, or for a data line, nothing once its prefix has been read.
    line: Vec<u8>,
    is_in_data_line: bool,
    /// The event's data so far.
    data: LineBuffer,
    has_data_line: bool,
    name: Option<String>,
    /// The last line ended in CR, so an LF that follows belongs to that line break.
    after_carriage_return: bool,
    /// The `id` of the event being read. It becomes `last_id` when the event ends.
    pending_id: Option<String>,
    /// What to send as `Last-Event-ID` to resume the stream.
    pub last_id: Option<String>,
    /// How long the server asks a client to wait before it reconnects.
    pub retry_ms: Option<u64>,
}

impl Decoder {
    pub fn new(limit: usize, holder: Option<Holder>) -> Decoder {
        Decoder {
            line: Vec::new(),
            is_in_data_line: false,
            data: LineBuffer::new(limit, holder),
            has_data_line: false,
            name: None,
            after_carriage_return: false,
            pending_id: None,
            last_id: None,
            retry_ms: None,
        }
    }

    /// What is known of the unfinished event, if it is being skipped.
    pub fn skipped(&self) -> Option<&SkippedText> {
        self.data.skipped()
    }

    /// Takes the next event off the front of `chunk`. If the event doesn't end there, its start is buffered.
    pub fn next(&mut self, chunk: &mut Bytes) -> Option<SseEvent> {
        while !chunk.is_empty() {
            if std::mem::take(&mut self.after_carriage_return) && chunk[0] == b'\n' {
                let _ = chunk.split_to(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', chunk);
            self.extend_line(chunk.split_to(end.unwrap_or(chunk.len())));
            if end.is_some() {
                self.after_carriage_return = chunk.split_to(1)[0] == b'\r';
                if let Some(event) = self.end_line() {
                    return Some(event);
                }
            }
        }
        None
    }

    /// The event that a stream left without its closing blank line.
    pub fn finish(&mut self) -> Option<SseEvent> {
        self.end_line().or_else(|| self.end_line())
    }

    /// Frees the data of the event that a broken stream left unfinished.
    pub fn discard_unfinished(&mut self) {
        self.data.finish();
    }

    fn extend_line(&mut self, mut piece: Bytes) {
        if !self.is_in_data_line && self.line.len() < MAX_DATA_PREFIX_LEN {
            self.line
                .extend_from_slice(&piece.split_to(piece.len().min(MAX_DATA_PREFIX_LEN - self.line.len())));
            if self.line.len() == MAX_DATA_PREFIX_LEN {
                self.begin_data_if_named();
            }
        }
        if self.is_in_data_line {
            self.data.push(piece);
        } else {
            self.line.extend_from_slice(&piece[..piece.len().min(MAX_FIELD_LINE_LEN - self.line.len())]);
        }
    }

    /// If the current line is a data line, moves its value to the event's data.
    fn begin_data_if_named(&mut self) {
        let (b"data", value) = field_and_value(&self.line) else { return };
        if std::mem::replace(&mut self.has_data_line, true) {
            self.data.push(Bytes::from_static(b"\n"));
        }
        self.data.push(Bytes::copy_from_slice(value));
        self.line.clear();
        self.is_in_data_line = true;
    }

    fn end_line(&mut self) -> Option<SseEvent> {
        if self.line.is_empty() && !self.is_in_data_line {
            return self.end_event();
        }
        self.begin_data_if_named();
        let (field, value) = field_and_value(&self.line);
        let text = || String::from_utf8_lossy(value).into_owned();
        match field {
            b"event" => self.name = Some(text()),
            b"id" => self.pending_id = Some(text()),
            b"retry" => self.retry_ms = text().parse().ok().or(self.retry_ms),
            _ => {}
        }
        self.line.clear();
        self.is_in_data_line = false;
        None
    }

    fn end_event(&mut self) -> Option<SseEvent> {
        if let Some(id) = self.pending_id.take() {
            self.last_id = Some(id).filter(|id| !id.is_empty());
        }
        self.has_data_line = false;
        let event = SseEvent { name: self.name.take(), data: self.data.finish() };
        (event.data != Line::Whole(Bytes::new())).then_some(event)
    }
}

fn field_and_value(line: &[u8]) -> (&[u8], &[u8]) {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let (field, rest) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
    let value = rest.get(1..).unwrap_or_default();
    (field, value.strip_prefix(b" ").unwrap_or(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_come_out_the_same_however_the_stream_is_cut() {
        let text = "\u{feff}id: 7\r\ndata:\r\nretry: 5\r\n\r\n: note\nodd\nevent: message\rdata: [1,\rdata:2]\r\rdata: 3";
        for size in 1..=text.len() {
            let mut decoder = Decoder::new(100, None);
            let mut events = Vec::new();
            for chunk in text.as_bytes().chunks(size) {
                let mut chunk = Bytes::copy_from_slice(chunk);
                while let Some(event) = decoder.next(&mut chunk) {
                    events.push(event.data);
                }
            }
            events.extend(decoder.finish().map(|event| event.data));
            assert_eq!(events, ["[1,\n2]", "3"].map(|data| Line::Whole(data.into())));
            assert_eq!((decoder.last_id.as_deref(), decoder.retry_ms), (Some("7"), Some(5)));
        }
    }

    #[test]
    fn an_event_of_many_short_lines_meets_the_limit_and_costs_only_itself() {
        let mut decoder = Decoder::new(100, None);
        let mut stream = ("data: x\n".repeat(100) + "\ndata: next\n\n").into();
        assert!(matches!(decoder.next(&mut stream).unwrap().data, Line::Skipped(_)));
        assert_eq!(decoder.next(&mut stream).unwrap().data, Line::Whole("next".into()));
    }
}
