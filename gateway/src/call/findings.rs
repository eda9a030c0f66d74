//! The kinds of thing that guards have found in one request.

use parking_lot::Mutex;

/// It holds each kind once, so the config bounds it.
#[derive(Default)]
pub struct Findings(Mutex<Vec<String>>);

impl Findings {
    pub fn add(&self, kind: &str) {
        let mut kinds = self.0.lock();
        if !kinds.iter().any(|known| known == kind) {
            kinds.push(kind.into());
        }
    }

    /// In the order in which they were first found.
    pub fn kinds(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}
