//! Joins the chunks of something that is read from outside, and reserves memory for them as they come.

use bytes::Bytes;

use super::budget::{Overflow, Reservation};
use super::buffers::{MAX_UNCOUNTED_SIZE, with_guard};
use super::shares::Holder;

/// The buffer gets its whole stated length once one part in this many has arrived, while it is still cheap to move.
const MAX_STATED_PER_ARRIVED_BYTE: usize = 256;

/// One body, line or event at a time. One that comes in a single chunk is not copied.
pub struct Collector {
    limit: usize,
    stated_length: usize,
    /// The body while it is one chunk. A second chunk moves it to `joined`.
    single_chunk: Bytes,
    joined: Vec<u8>,
    reservation: Reservation,
}

impl Collector {
    pub fn new(limit: usize, holder: Option<Holder>) -> Collector {
        Collector {
            limit,
            stated_length: 0,
            single_chunk: Bytes::new(),
            joined: Vec::new(),
            reservation: Reservation::empty(holder),
        }
    }

    /// Takes the length that the sender has stated, if it has, and fails at once if that is over the limit.
    pub fn expect(&mut self, stated_length: Option<u64>) -> Result<(), Overflow> {
        let length = usize::try_from(stated_length.unwrap_or(0)).ok();
        self.stated_length = length.filter(|length| *length <= self.limit).ok_or(Overflow::TooLarge)?;
        Ok(())
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// What has been collected so far.
    pub fn bytes(&self) -> &[u8] {
        if self.joined.is_empty() { &self.single_chunk } else { &self.joined }
    }

    /// Whether the buffer has room for all that is to come, so that no later chunk will make it move.
    pub fn has_final_size(&self) -> bool {
        self.stated_length > 0 && self.joined.capacity() >= self.stated_length
    }

    /// After an error, nothing has been added.
    pub fn push(&mut self, chunk: Bytes) -> Result<(), Overflow> {
        let size_before = self.bytes().len();
        let size = size_before + chunk.len();
        if size > self.limit {
            return Err(Overflow::TooLarge);
        }
        if size > MAX_UNCOUNTED_SIZE {
            // Until the body ends, its connection keeps a read buffer of about one chunk beside the copy here.
            self.reservation.resize(size + chunk.len().min(size_before))?;
        }
        if size_before == 0 {
            self.single_chunk = chunk;
            return Ok(());
        }
        // A stated length is trusted only so far, since the bytes may never come.
        let is_trusted = self.stated_length <= size.saturating_mul(MAX_STATED_PER_ARRIVED_BYTE);
        let wanted_capacity = if is_trusted { self.stated_length.max(size) } else { size };
        self.joined.reserve(wanted_capacity - self.joined.len());
        self.joined.extend_from_slice(&std::mem::take(&mut self.single_chunk));
        self.joined.extend_from_slice(&chunk);
        Ok(())
    }

    /// Gives what was collected, with its reservation, and leaves the collector empty for the next.
    pub fn finish(&mut self) -> Bytes {
        let bytes = if self.joined.is_empty() {
            std::mem::take(&mut self.single_chunk)
        } else {
            std::mem::take(&mut self.joined).into()
        };
        if bytes.len() <= MAX_UNCOUNTED_SIZE {
            return bytes;
        }
        // This only shrinks the reservation, which can't fail.
        let _ = self.reservation.resize(bytes.len());
        with_guard(bytes, self.reservation.take_arrived())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stated_length_gets_its_room_only_once_a_part_has_come_and_the_buffer_then_stays() {
        let (stated, chunk) = (1 << 20, Bytes::from_static(&[b'x'; 1024]));
        let mut collector = Collector::new(stated, None);
        collector.expect(Some(stated as u64)).unwrap();
        let mut addresses = Vec::new();
        for count in 1..=1024 {
            collector.push(chunk.clone()).unwrap();
            assert_eq!(collector.has_final_size(), count >= 4, "after {count} chunks");
            assert!(count >= 4 || collector.joined.capacity() <= 4096);
            addresses.extend(collector.has_final_size().then(|| collector.bytes().as_ptr()));
        }
        addresses.dedup();
        assert_eq!((addresses.len(), collector.finish().len()), (1, stated));
    }
}
