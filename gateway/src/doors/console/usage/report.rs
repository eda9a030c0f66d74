//! What a query of the usage page asks for, within the viewer's rights, and the figures that answer it.

use std::collections::HashSet;
use std::time::Duration;

use crate::call_log::rollups::{Breakdown, BucketSpan, Grouping, Period, UsageRows};
use crate::call_log::{Dimension, Key, Totals, names};
use crate::doors::console::charts::TimeSeries;
use crate::doors::console::query::PageQuery;
use crate::doors::console::viewer::Viewer;
use crate::snapshot::Snapshot;
use crate::store::{Store, StoreError};
use crate::wire::revision::ListKind;

#[derive(Clone, Copy, PartialEq)]
pub struct UsagePeriod {
    /// Its value in a query, which the calls page takes too.
    pub name: &'static str,
    pub title: &'static str,
    pub period: Period,
}

impl UsagePeriod {
    pub const DAY: UsagePeriod = UsagePeriod::new("24h", "24 hours", BucketSpan::Hour, 24);
    const ALL: [UsagePeriod; 5] = [
        UsagePeriod::new("1h", "1 hour", BucketSpan::Minute, 60),
        UsagePeriod::DAY,
        UsagePeriod::new("7d", "7 days", BucketSpan::Day, 7),
        UsagePeriod::new("30d", "30 days", BucketSpan::Day, 30),
        UsagePeriod::new("90d", "90 days", BucketSpan::Day, 90),
    ];

    const fn new(name: &'static str, title: &'static str, span: BucketSpan, count: i64) -> UsagePeriod {
        UsagePeriod { name, title, period: Period { span, count } }
    }

    /// Those up to the first that covers all that the log keeps.
    pub fn within(keep: Duration) -> &'static [UsagePeriod] {
        let covers =
            |it: &UsagePeriod| (it.period.span.seconds() * it.period.count).unsigned_abs() >= keep.as_secs();
        let last = UsagePeriod::ALL.iter().position(covers).unwrap_or(UsagePeriod::ALL.len() - 1);
        &UsagePeriod::ALL[..=last.max(1)]
    }

    pub async fn series(self, store: &Store, rows: UsageRows) -> Result<TimeSeries, StoreError> {
        Ok(TimeSeries { span: self.period.span, buckets: rows.over_time(store, self.period).await? })
    }
}

/// Every call is in one team's rows, and there are fewer teams than users or tools.
pub fn all_calls() -> UsageRows {
    UsageRows::of(Breakdown::Teams, Key::NONE)
}

/// What a table's rows are.
#[derive(Clone, Copy, PartialEq)]
pub enum UsageTable {
    By(Dimension),
    TeamsAndTools,
    UnusedTools,
}

impl UsageTable {
    /// Each with its value of `by`, and its title.
    pub const ALL: [(UsageTable, &str, &str); 6] = [
        (UsageTable::By(Dimension::Team), "team", "Teams"),
        (UsageTable::TeamsAndTools, "team_tool", "Teams and tools"),
        (UsageTable::By(Dimension::User), "user", "Users"),
        (UsageTable::By(Dimension::Upstream), "upstream", "Upstreams"),
        (UsageTable::By(Dimension::Tool), "tool", "Tools"),
        (UsageTable::UnusedTools, "unused", "Unused tools"),
    ];
}

pub struct UsageQuery {
    pub period: UsagePeriod,
    /// The one team, user, upstream or tool that the report is about.
    pub focus: Option<(Dimension, Key)>,
    pub table: UsageTable,
}

pub struct UsageLine {
    pub key: Key,
    /// Empty until `add_names`.
    pub name: String,
    /// For `TeamsAndTools` the tool's team, and for `UnusedTools` its upstream.
    pub group_key: Key,
    pub group_name: String,
    pub totals: Totals,
}

impl UsageQuery {
    pub fn new(viewer: &Viewer, query: &PageQuery, keep: Duration) -> UsageQuery {
        let period = UsagePeriod::within(keep).iter().find(|period| query.get("since") == Some(period.name));
        let named = |dimension: Dimension| {
            let text = query.get(dimension.name())?;
            Some((dimension, Key::parse(text).unwrap_or_else(|| dimension.key(text))))
        };
        let focus = match viewer.only_visible_user() {
            Some(own) => Some((Dimension::User, own)),
            None => [Dimension::Team, Dimension::User, Dimension::Upstream, Dimension::Tool]
                .into_iter()
                .find_map(named),
        };
        let has_teams = viewer.site.settings().audit.as_ref().is_some_and(|audit| audit.team.is_some());
        let chosen = UsageTable::ALL.iter().find(|(_, name, _)| query.get("by") == Some(name));
        let table = match (focus, chosen) {
            (Some((Dimension::Tool, _)), _) => UsageTable::By(Dimension::Team),
            (Some(_), _) => UsageTable::By(Dimension::Tool),
            (None, Some((table, ..))) => *table,
            (None, None) => UsageTable::By(if has_teams { Dimension::Team } else { Dimension::Tool }),
        };
        UsageQuery { period: period.copied().unwrap_or(UsagePeriod::DAY), focus, table }
    }

    fn focused_rows(&self) -> Option<UsageRows> {
        Some(match self.focus? {
            (Dimension::Team, key) => UsageRows::of(Breakdown::ToolsOfTeam, key),
            (Dimension::User, key) => UsageRows::of(Breakdown::ToolsOfUser, key),
            (Dimension::Tool, key) => UsageRows::of(Breakdown::TeamsOfTool, key),
            (Dimension::Upstream, key) => {
                UsageRows { upstream: Some(key), ..UsageRows::of(Breakdown::Tools, Key::NONE) }
            }
        })
    }

    pub async fn series(&self, store: &Store) -> Result<TimeSeries, StoreError> {
        self.period.series(store, self.focused_rows().unwrap_or_else(all_calls)).await
    }

    /// The table's lines, the busiest first.
    pub async fn lines(&self, store: &Store, snapshot: &Snapshot) -> Result<Vec<UsageLine>, StoreError> {
        let unscoped = |breakdown| UsageRows::of(breakdown, Key::NONE);
        let (rows, grouping) = match (self.focused_rows(), self.table) {
            (Some(rows), _) => (rows, Grouping::Item),
            (None, UsageTable::By(Dimension::Team)) => (unscoped(Breakdown::Teams), Grouping::Item),
            (None, UsageTable::By(Dimension::User)) => (unscoped(Breakdown::Users), Grouping::Item),
            (None, UsageTable::By(Dimension::Upstream)) => (unscoped(Breakdown::Tools), Grouping::Upstream),
            (None, UsageTable::By(Dimension::Tool) | UsageTable::UnusedTools) => {
                (unscoped(Breakdown::Tools), Grouping::Item)
            }
            (None, UsageTable::TeamsAndTools) => {
                (UsageRows { scope: None, ..unscoped(Breakdown::ToolsOfTeam) }, Grouping::ScopeAndItem)
            }
        };
        let groups = rows.grouped(store, self.period.period, grouping).await?;
        if self.table == UsageTable::UnusedTools {
            return Ok(tools_other_than(&groups.iter().map(|group| group.item).collect(), snapshot));
        }
        let lines = groups.into_iter().map(|group| UsageLine {
            key: group.item,
            name: String::new(),
            group_key: group.scope,
            group_name: String::new(),
            totals: group.totals,
        });
        Ok(lines.collect())
    }

    /// What the lines' own keys stand for.
    pub fn dimension(&self) -> Dimension {
        match self.table {
            UsageTable::By(dimension) => dimension,
            UsageTable::TeamsAndTools | UsageTable::UnusedTools => Dimension::Tool,
        }
    }

    /// Each name is a sealed row, so a page asks for only those that it shows, if it can.
    pub async fn add_names(&self, store: &Store, lines: &mut [UsageLine]) -> Result<(), StoreError> {
        if self.table == UsageTable::UnusedTools {
            return Ok(());
        }
        let mut names =
            names::of_keys(store, lines.iter().flat_map(|line| [line.key, line.group_key]).collect()).await?;
        names.remove(&Key::NONE);
        let name_of = |dimension, key| {
            names.get(&key).map_or_else(|| unnamed(dimension).into(), |name| name.label.clone())
        };
        for line in lines {
            line.name = name_of(self.dimension(), line.key);
            if self.table == UsageTable::TeamsAndTools {
                line.group_name = name_of(Dimension::Team, line.group_key);
            }
        }
        Ok(())
    }
}

/// What stands for `Key::NONE`.
pub fn unnamed(dimension: Dimension) -> &'static str {
    match dimension {
        Dimension::Team => "(no team)",
        Dimension::User => "(unknown user)",
        Dimension::Upstream => "(no upstream)",
        Dimension::Tool => "(unknown tools)",
    }
}

fn tools_other_than(used: &HashSet<Key>, snapshot: &Snapshot) -> Vec<UsageLine> {
    let subjects = snapshot.catalog.rows(ListKind::Tools).iter().map(|row| row.subject());
    let is_used = |name| used.contains(&Dimension::Tool.key(name));
    let unused = subjects.filter(|tool| {
        !tool.is_built_in() && !is_used(&tool.name) && !tool.second_name.as_deref().is_some_and(is_used)
    });
    unused
        .map(|tool| UsageLine {
            key: Dimension::Tool.key(&tool.name),
            name: tool.name.to_string(),
            group_key: Dimension::Upstream.key(&tool.upstream),
            group_name: tool.upstream.to_string(),
            totals: Totals::default(),
        })
        .collect()
}
