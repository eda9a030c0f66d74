//! Has the allocator give freed memory back to the system, so that `limits.max_buffered` bounds resident memory too.

use std::ffi::c_long;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A freed block of this size or more goes back at once. A smaller one is kept for a second, since its reuse is cheap.
const USUAL_PURGE_SIZE_KIB: c_long = 16 << 10;
/// The same under pressure, when the blocks that are kept could add up to as much as the budget itself.
const PURGE_SIZE_UNDER_PRESSURE_KIB: c_long = 64;

static IS_UNDER_PRESSURE: AtomicBool = AtomicBool::new(false);

pub fn configure_allocator() {
    set_purge_size(USUAL_PURGE_SIZE_KIB);
}

/// Pressure begins at a quarter of the budget, and ends at a sixteenth.
pub(super) fn note_usage(used: usize, max_buffered: usize) {
    let was_under_pressure = IS_UNDER_PRESSURE.load(Relaxed);
    let is_under_pressure = used > max_buffered / if was_under_pressure { 16 } else { 4 };
    if is_under_pressure != was_under_pressure {
        IS_UNDER_PRESSURE.store(is_under_pressure, Relaxed);
        set_purge_size(if is_under_pressure { PURGE_SIZE_UNDER_PRESSURE_KIB } else { USUAL_PURGE_SIZE_KIB });
    }
}

fn set_purge_size(kib: c_long) {
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, kib);
}
