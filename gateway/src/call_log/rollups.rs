//! Counts of tool calls by minute, hour and day, which let a page sum up millions of calls in a few thousand rows.

use std::collections::HashMap;

use super::blocks::{BlockColumns, LineKind};
use super::key::Key;
use super::totals::Totals;
use crate::store::{SqlRow, Statement, Store, StoreError, insert_rows, sql};
use crate::telemetry::now_ms;
use crate::util::table::Hasher;

/// How many groups one report has at most, the busiest first.
pub const MAX_GROUPS: usize = 20_000;

/// The length of a bucket. The numbers are seconds, and are stored.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BucketSpan {
    Minute = 60,
    Hour = 3600,
    Day = 86_400,
}

impl BucketSpan {
    pub const ALL: [BucketSpan; 3] = [BucketSpan::Minute, BucketSpan::Hour, BucketSpan::Day];

    pub fn seconds(self) -> i64 {
        self as i64
    }

    /// How many of the latest buckets are kept, unless `audit.keep` ends them sooner.
    pub fn kept_count(self) -> i64 {
        match self {
            BucketSpan::Minute => 60,
            BucketSpan::Hour => 24,
            BucketSpan::Day => 3660,
        }
    }

    pub(super) fn bucket_of(self, unix_seconds: i64) -> i64 {
        unix_seconds - unix_seconds % self.seconds()
    }
}

/// What a row's scope and item stand for. The first three have no scope. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Breakdown {
    Teams = 1,
    Users = 2,
    Tools = 3,
    ToolsOfUser = 4,
    ToolsOfTeam = 5,
    TeamsOfTool = 6,
}

/// A minute, a breakdown, a scope and an item.
type CountKey = (i64, Breakdown, Key, Key);

/// Counts that are yet to be added to the store. Each also has its tool's upstream.
#[derive(Default)]
pub(super) struct PendingUsage(HashMap<CountKey, (Key, Totals), Hasher>);

/// Counts that are being written, in the order of their keys.
#[derive(Default)]
pub(super) struct DueUsage(std::vec::IntoIter<(CountKey, (Key, Totals))>);

impl PendingUsage {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, columns: &BlockColumns, totals: Totals) {
        let tool = match columns.kind {
            LineKind::Uncounted => return,
            LineKind::ToolCall => columns.tool,
            LineKind::UnknownToolCall => Key::NONE,
        };
        let BlockColumns { user, team, upstream, minute, .. } = *columns;
        let rows = [
            (Breakdown::Teams, Key::NONE, team, Key::NONE),
            (Breakdown::Users, Key::NONE, user, Key::NONE),
            (Breakdown::Tools, Key::NONE, tool, upstream),
            (Breakdown::ToolsOfUser, user, tool, upstream),
            (Breakdown::ToolsOfTeam, team, tool, upstream),
            (Breakdown::TeamsOfTool, tool, team, Key::NONE),
        ];
        for (breakdown, scope, item, upstream) in rows {
            self.0.entry((minute, breakdown, scope, item)).or_insert((upstream, Totals::default())).1 +=
                totals;
        }
    }

    pub fn into_due(self) -> DueUsage {
        let mut counts: Vec<_> = self.0.into_iter().collect();
        counts.sort_unstable_by_key(|(key, _)| *key);
        DueUsage(counts.into_iter())
    }
}

impl DueUsage {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Takes up to `count` entries, and gives the statement that adds them to each span. Its rows are in the order of
    /// the primary key, so that two replicas can't deadlock.
    pub fn take_statement(&mut self, count: usize) -> Option<Statement> {
        let counts: Vec<_> = self.0.by_ref().take(count).collect();
        let mut rows = Vec::with_capacity(counts.len() * BucketSpan::ALL.len());
        for span in BucketSpan::ALL {
            rows.extend(counts.iter().map(|&((minute, breakdown, scope, item), counted)| {
                ([span.seconds(), span.bucket_of(minute), breakdown as i64, scope.0, item.0], counted)
            }));
        }
        // Two minutes may fall in one hour, and a statement must not change a row twice.
        rows.sort_by_key(|(key, _)| *key);
        rows.dedup_by(|(key, (_, totals)), (kept_key, (_, sum))| {
            if key == kept_key {
                *sum += *totals;
            }
            key == kept_key
        });
        let values = |(key, (upstream, totals)): ([i64; 5], (Key, Totals))| {
            let counts = [upstream.0, totals.calls, totals.errors, totals.total_us, totals.max_us];
            key.into_iter().chain(counts).map(Into::into).collect()
        };
        let on_conflict = "ON CONFLICT (span, bucket, breakdown, scope_key, item_key) DO UPDATE SET \
            call_count = call_usage.call_count + excluded.call_count, \
            error_count = call_usage.error_count + excluded.error_count, \
            total_us = call_usage.total_us + excluded.total_us, \
            max_us = CASE WHEN excluded.max_us > call_usage.max_us THEN excluded.max_us ELSE call_usage.max_us END";
        insert_rows("call_usage", rows.into_iter().map(values).collect(), on_conflict)
    }
}

/// The latest `count` buckets of one span, of which the last is still filling.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Period {
    pub span: BucketSpan,
    pub count: i64,
}

impl Period {
    /// The start of each bucket in Unix seconds, oldest first.
    pub fn buckets(self) -> Vec<i64> {
        let last = self.span.bucket_of(now_ms() / 1000);
        (0..self.count).rev().map(|back| last - back * self.span.seconds()).collect()
    }
}

/// The rows that a report adds up.
#[derive(Clone, Copy)]
pub struct UsageRows {
    pub breakdown: Breakdown,
    /// `None` takes every scope.
    pub scope: Option<Key>,
    pub upstream: Option<Key>,
}

/// What a report's groups are.
#[derive(Clone, Copy)]
pub enum Grouping {
    Item,
    Upstream,
    ScopeAndItem,
}

pub struct UsageGroup {
    /// `Key::NONE` unless the grouping has the scope.
    pub scope: Key,
    pub item: Key,
    pub totals: Totals,
}

impl UsageRows {
    pub fn of(breakdown: Breakdown, scope: Key) -> UsageRows {
        UsageRows { breakdown, scope: Some(scope), upstream: None }
    }

    /// Each bucket's start in Unix seconds, with its totals.
    pub async fn over_time(self, store: &Store, period: Period) -> Result<Vec<(i64, Totals)>, StoreError> {
        let buckets = period.buckets();
        let rows = store.report(self.select(period.span, &buckets, "0, bucket", "bucket")).await?;
        let totals_in =
            |bucket| rows.iter().find(|row| row.integer(1) == bucket).map(|row| Totals::from_row(row, 2));
        Ok(buckets.into_iter().map(|bucket| (bucket, totals_in(bucket).unwrap_or_default())).collect())
    }

    pub async fn grouped(
        self,
        store: &Store,
        period: Period,
        grouping: Grouping,
    ) -> Result<Vec<UsageGroup>, StoreError> {
        let (columns, group_by) = match grouping {
            Grouping::Item => ("0, item_key", "item_key"),
            Grouping::Upstream => ("0, upstream_key", "upstream_key"),
            Grouping::ScopeAndItem => ("scope_key, item_key", "scope_key, item_key"),
        };
        let rows = store.report(self.select(period.span, &period.buckets(), columns, group_by)).await?;
        let group = |row: &SqlRow| UsageGroup {
            scope: Key(row.integer(0)),
            item: Key(row.integer(1)),
            totals: Totals::from_row(row, 2),
        };
        Ok(rows.iter().map(group).collect())
    }

    /// The buckets are listed, since a range of them would read every breakdown.
    fn select(self, span: BucketSpan, buckets: &[i64], columns: &str, group_by: &str) -> Statement {
        let buckets: Vec<_> = buckets.iter().map(ToString::to_string).collect();
        let condition = |column, key: Option<Key>| {
            key.map(|key| format!(" AND {column} = {}", key.0)).unwrap_or_default()
        };
        sql(format!(
            "SELECT {columns}, CAST(sum(call_count) AS BIGINT), CAST(sum(error_count) AS BIGINT), \
             CAST(sum(total_us) AS BIGINT), max(max_us) FROM call_usage \
             WHERE span = {} AND bucket IN ({}) AND breakdown = {}{}{} GROUP BY {group_by} ORDER BY 3 DESC LIMIT {MAX_GROUPS}",
            span.seconds(),
            buckets.join(", "),
            self.breakdown as i64,
            condition("scope_key", self.scope),
            condition("upstream_key", self.upstream),
        ))
    }
}
