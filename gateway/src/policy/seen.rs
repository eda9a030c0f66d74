//! The variable `seen`: the labels of what a caller has been given lately.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::expr::Data;
use crate::wire::json::Json;

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    /// Each label, with the name of the call that last set it. That is `None` if the label is only assumed, since the
    /// real ones can't be read.
    pub sources: BTreeMap<String, Option<String>>,
}

impl Seen {
    /// For a rule that is judged with no call at hand.
    pub const NOTHING: &Seen = &Seen { sources: BTreeMap::new() };

    pub fn variable(&self) -> Data {
        Data::new(Json::of(&self.sources.keys().collect::<Vec<_>>()))
    }

    /// A sentence that names the calls behind the labels. `None` if there are no labels.
    pub fn explanation(&self) -> Option<String> {
        let known: Vec<_> = self
            .sources
            .iter()
            .filter_map(|(label, call)| Some(format!("{label} (from {})", call.as_ref()?)))
            .collect();
        let mut sentences = Vec::new();
        if !known.is_empty() {
            sentences.push(format!("Earlier calls gave this caller what is labelled {}.", known.join(", ")));
        }
        if known.len() < self.sources.len() {
            sentences.push(
                "The gateway can't tell just now what this caller has been given, so every label counts."
                    .into(),
            );
        }
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}
