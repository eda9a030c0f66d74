//! How many calls there were, and how long they took.

use std::ops::AddAssign;

use crate::store::SqlRow;

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Totals {
    pub calls: i64,
    /// The calls that failed.
    pub errors: i64,
    pub total_us: i64,
    pub max_us: i64,
}

impl Totals {
    /// Reads four columns, in the order of the fields.
    pub(super) fn from_row(row: &SqlRow, first: usize) -> Totals {
        let [calls, errors, total_us, max_us] = [0, 1, 2, 3].map(|offset| row.integer(first + offset));
        Totals { calls, errors, total_us, max_us }
    }

    pub fn mean_ms(self) -> f64 {
        (self.total_us / self.calls.max(1)) as f64 / 1000.0
    }

    pub fn max_ms(self) -> f64 {
        self.max_us as f64 / 1000.0
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Totals) {
        self.calls += other.calls;
        self.errors += other.errors;
        self.total_us = self.total_us.saturating_add(other.total_us);
        self.max_us = self.max_us.max(other.max_us);
    }
}
