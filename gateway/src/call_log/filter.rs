//! Which lines a search or a count is about, and the SQL that selects their blocks.
//!
//! One condition picks the index. The others are checked row by row, so they are applied to one window of that index at
//! a time, and no statement runs for long however rare a match is.

use std::time::Duration;

use super::blocks::{LineKind, is_failure};
use super::key::{Dimension, Key};
use super::names;
use crate::call::Code;
use crate::config::Globs;
use crate::store::{Store, StoreError, sql};
use crate::telemetry::{millis, now_ms};

/// The `outcome` that stands for all but `ok`, `started` and `approval_pending`.
pub const ANY_FAILURE: &str = "error";
/// A condition with more keys than this doesn't pick the index.
const MAX_INDEXED_KEYS: usize = 8;
/// How many of the log's tools a glob is tried on.
const MAX_GLOBBED_TOOLS: i64 = 20_000;

/// Every value that a filter's `outcome` may have.
pub fn outcome_names() -> impl Iterator<Item = &'static str> {
    ["ok", ANY_FAILURE, "tool_error"].into_iter().chain(Code::ALL.map(Code::name)).chain(["started"])
}

/// A filter as a person gives it.
#[derive(Default, Clone, Copy)]
pub struct FilterTerms<'a> {
    /// A `sub`, an email or a `caller.id`.
    pub user: Option<&'a str>,
    /// A name, or a glob.
    pub tool: Option<&'a str>,
    pub team: Option<&'a str>,
    pub upstream: Option<&'a str>,
    pub outcome: Option<&'a str>,
    /// How far back to look. It is never further than `audit.keep`.
    pub within: Option<Duration>,
}

pub struct CallFilter {
    /// For each column, the keys of which it must hold one. The most selective comes first.
    conditions: Vec<(Dimension, Vec<Key>)>,
    /// One of `outcome_names`, so it is safe in SQL.
    outcome: Option<&'static str>,
    /// A glob is tried on the names that anyone has called, so a user's own calls of a hidden tool must not match it.
    is_of_known_tools: bool,
    /// In Unix microseconds.
    pub(super) since: i64,
}

impl CallFilter {
    /// `only_user` takes the place of `terms.user`. An outcome that doesn't exist matches nothing.
    pub async fn new(
        store: &Store,
        terms: FilterTerms<'_>,
        only_user: Option<Key>,
        keep: Duration,
    ) -> Result<CallFilter, StoreError> {
        let mut conditions = Vec::new();
        if let Some(user) = only_user {
            conditions.push((Dimension::User, vec![user]));
        } else if let Some(name) = terms.user {
            let users = names::users_named(store, name).await?;
            conditions.push((Dimension::User, users.into_iter().map(|(key, _)| key).collect()));
        }
        if let Some(name) = terms.tool {
            conditions.push((Dimension::Tool, tool_keys(store, name).await?));
        }
        for (dimension, name) in [(Dimension::Team, terms.team), (Dimension::Upstream, terms.upstream)] {
            conditions.extend(name.map(|name| (dimension, vec![dimension.key(name)])));
        }
        let outcome =
            terms.outcome.map(|wanted| outcome_names().find(|name| *name == wanted).unwrap_or("none"));
        let within = terms.within.map_or(keep, |within| within.min(keep));
        let is_of_known_tools = only_user.is_some() && terms.tool.is_some_and(Globs::is_pattern);
        Ok(CallFilter { conditions, outcome, is_of_known_tools, since: (now_ms() - millis(within)) * 1000 })
    }

    pub(super) fn matches_nothing(&self) -> bool {
        self.conditions.iter().any(|(_, keys)| keys.is_empty())
    }

    fn indexed_position(&self) -> Option<usize> {
        self.conditions.iter().position(|(_, keys)| keys.len() <= MAX_INDEXED_KEYS)
    }

    /// Conditions that each select one range of an index, in the order of `last_at`. Together they cover the filter.
    pub(super) fn index_ranges(&self) -> Vec<String> {
        let failed: &[bool] = match self.outcome {
            None => &[false, true],
            Some(outcome) if is_failure(outcome) => &[true],
            Some(_) => &[false],
        };
        let starts = match self.indexed_position().map(|position| &self.conditions[position]) {
            Some((dimension, keys)) => {
                keys.iter().map(|key| format!("{}_key = {} AND ", dimension.name(), key.0)).collect()
            }
            None => vec![String::new()],
        };
        let ranges_of = |start: &String| {
            failed.iter().map(|it| format!("{start}failed = {}", u8::from(*it))).collect::<Vec<_>>()
        };
        starts.iter().flat_map(ranges_of).collect()
    }

    /// The conditions that `index_ranges` leaves, each after an `AND`. The `+ 0` keeps the planner off their indexes.
    pub(super) fn other_conditions(&self) -> String {
        let mut text = String::new();
        for (position, (dimension, keys)) in self.conditions.iter().enumerate() {
            if Some(position) != self.indexed_position() {
                let keys: Vec<_> = keys.iter().map(|key| key.0.to_string()).collect();
                text += &format!(" AND {}_key + 0 IN ({})", dimension.name(), keys.join(", "));
            }
        }
        if self.is_of_known_tools {
            text += &format!(" AND kind != {}", LineKind::UnknownToolCall as u8);
        }
        if let Some(outcome) = self.outcome.filter(|outcome| *outcome != ANY_FAILURE) {
            text += &format!(" AND outcome = '{outcome}'");
        }
        text
    }

    /// The `last_at` at which a window starts, if it ends before `end` and has about `size` blocks of the index.
    pub(super) async fn window_start(&self, store: &Store, end: i64, size: usize) -> Result<i64, StoreError> {
        let ranges = self.index_ranges();
        let offset = size / ranges.len();
        let select = |range: &String| {
            format!(
                "SELECT * FROM (SELECT last_at FROM calls WHERE {range} AND last_at >= $1 AND last_at < $2 \
                 ORDER BY last_at DESC LIMIT 1 OFFSET {offset}) AS edge"
            )
        };
        let text = ranges.iter().map(select).collect::<Vec<_>>().join(" UNION ALL ");
        let edges = store.report(sql(text).bind(self.since).bind(end)).await?;
        Ok(edges.iter().map(|row| row.integer(0)).max().unwrap_or(self.since))
    }
}

/// A name counts as itself even if it looks like a glob, since a resource's URI may.
async fn tool_keys(store: &Store, name: &str) -> Result<Vec<Key>, StoreError> {
    let mut keys = vec![Dimension::Tool.key(name)];
    if Globs::is_pattern(name)
        && let Ok(globs) = Globs::new(vec![name.into()])
    {
        let tools = names::recent(store, Dimension::Tool, MAX_GLOBBED_TOOLS).await?;
        keys.extend(tools.iter().filter(|(_, tool)| globs.matches(&tool.label)).map(|(key, _)| *key));
    }
    keys.sort_unstable();
    keys.dedup();
    Ok(keys)
}
