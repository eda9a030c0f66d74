//! `trunkline_team_calls_total`. A team's name comes from a token, so only the first few get a label of their own.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::IntCounter;

use crate::call::Team;
use crate::telemetry::metrics::METRICS;
use crate::util::table::Hasher;

const MAX_LABELLED_TEAMS: usize = 200;

/// The teams that have a label. A team's position is its `label_index`.
static LABELLED: Mutex<Vec<Arc<str>>> = Mutex::new(Vec::new());

/// The team's `label_index`, the upstream and the outcome.
type SeriesKey = (Option<usize>, Option<Arc<str>>, &'static str);

thread_local! {
    /// The series that this thread has used, since finding one by its labels takes a lock that all workers share.
    static SERIES: RefCell<HashMap<SeriesKey, IntCounter, Hasher>> = RefCell::default();
}

pub fn labelled(name: &str) -> Team {
    let mut teams = LABELLED.lock();
    let label_index = teams.iter().position(|team| **team == *name).unwrap_or(teams.len());
    if label_index == teams.len() && teams.len() < MAX_LABELLED_TEAMS {
        teams.push(name.into());
    }
    Team { name: name.into(), label_index }
}

pub fn count_call(team: Option<&Team>, upstream: Option<&Arc<str>>, outcome: &'static str) {
    let find_series = || {
        let label = match team {
            Some(team) if team.label_index < MAX_LABELLED_TEAMS => &team.name,
            Some(_) => "other",
            None => "",
        };
        METRICS.team_calls.with_label_values(&[label, upstream.map_or("", |name| name), outcome])
    };
    let key = (team.map(|team| team.label_index), upstream.cloned(), outcome);
    SERIES.with_borrow_mut(|series| series.entry(key).or_insert_with(find_series).inc());
}
