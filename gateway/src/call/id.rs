//! A call's id, which expressions see as `call.id`. Its first bytes are a time, by which the call log finds its lines.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::SystemTime;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::util::crypto::random_bytes;

const LEN: usize = 15;
const TIME_LEN: usize = 6;

thread_local! {
    /// An id must be unique, but grants nothing, so it is not worth a system call each.
    static GENERATOR: RefCell<fastrand::Rng> = RefCell::new(fastrand::Rng::with_seed(u64::from_be_bytes(random_bytes())));
}

pub fn new_call_id() -> Arc<str> {
    id_with_time(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis().try_into().unwrap_or(0))
}

/// An inner call has its parent's time, so that one look-up finds both.
pub fn inner_call_id(parent: &str) -> Arc<str> {
    time_in_call_id(parent).map_or_else(new_call_id, id_with_time)
}

/// In Unix milliseconds. `None` if the text is no call's id.
pub fn time_in_call_id(id: &str) -> Option<i64> {
    let bytes: [u8; LEN] = BASE64_URL_SAFE_NO_PAD.decode(id).ok()?.try_into().ok()?;
    Some(bytes[..TIME_LEN].iter().fold(0, |time, byte| time << 8 | i64::from(*byte)))
}

fn id_with_time(unix_ms: i64) -> Arc<str> {
    let mut bytes = [0; LEN];
    bytes[..TIME_LEN].copy_from_slice(&unix_ms.to_be_bytes()[8 - TIME_LEN..]);
    GENERATOR.with_borrow_mut(|generator| generator.fill(&mut bytes[TIME_LEN..]));
    BASE64_URL_SAFE_NO_PAD.encode(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inner_call_has_its_parents_time_and_an_id_of_its_own() {
        let parent = id_with_time(1_800_000_000_123);
        let inner = inner_call_id(&parent);
        assert_ne!(inner, parent);
        assert_eq!(time_in_call_id(&inner), Some(1_800_000_000_123));
        assert_eq!(time_in_call_id("not an id"), None);
    }
}
