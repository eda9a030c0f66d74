//! Takes audit lines from their queue, and writes them to the store.
//!
//! A transaction whose answer is lost is sent again as it was. Blocks and names can be written twice without harm, and
//! an addition to the rollups is tied to a sequence number.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::blocks::{self, Block, BlockColumns, LineKind};
use super::key::{Dimension, Key};
use super::names::{self, LoggedName};
use super::rollups::{BucketSpan, DueUsage, PendingUsage};
use super::totals::Totals;
use crate::auth::accounts::Accounts;
use crate::call::AuditIdentity;
use crate::store::{self, SqlValue, Statement, StoreError, insert_rows, sql};
use crate::telemetry::audit::{LineSink, LineSummary, LineTag};
use crate::telemetry::now_ms;
use crate::util::crypto::{random_bytes, random_id};
use crate::util::table::Hasher;

const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
/// Under load, lines wait longer, since the more rows a transaction has, the more of them share a page of an index.
const BUSY_FLUSH_INTERVAL: Duration = Duration::from_secs(1);
/// From this many rows in one flush on, the log counts as under load.
const BUSY_ROWS: usize = 100;
/// A transaction stays short, since on SQLite every other write waits for it.
const ROWS_PER_TRANSACTION: usize = 6144;
/// Up to this many counts are written with their lines. More wait, since later calls often add to the same ones.
const FEW_COUNTS: usize = 120;
const MAX_COUNT_DELAY: Duration = Duration::from_secs(10);
/// With this many counts in memory, no more lines are taken until those before them are written.
const MAX_PENDING_COUNTS: usize = 50_000;
/// How long one flush spends on counts, before it takes lines again.
const COUNT_TIME_PER_FLUSH: Duration = Duration::from_millis(500);
/// A name in use is written this often, which keeps it from being purged, and a user's claims current.
const NAME_REFRESH_INTERVAL: Duration = Duration::from_secs(60);
const MAX_REMEMBERED_NAMES: usize = 100_000;
/// A process that has added no counts for this long has ended, or has none to send again.
const WRITER_LIFETIME_MS: i64 = 30 * 86_400_000;

pub struct CallLogWriter {
    accounts: Arc<Accounts>,
    /// This process's row in `call_writers`, and the number of its last addition.
    id: String,
    sequence: i64,
    generator: fastrand::Rng,
    last_at: i64,
    open_blocks: HashMap<BlockColumns, Block, Hasher>,
    block_rows: Vec<Vec<SqlValue>>,
    is_busy: bool,
    /// In the order of their keys, so that two replicas can't deadlock.
    name_rows: BTreeMap<Key, Vec<SqlValue>>,
    written_names: HashSet<Key, Hasher>,
    names_forgotten_at: Instant,
    /// The counts that are still growing, and those that are being written.
    counts: PendingUsage,
    due_counts: DueUsage,
    counts_taken_at: Instant,
    transactions: VecDeque<Vec<Statement>>,
}

impl CallLogWriter {
    pub fn new(accounts: Arc<Accounts>) -> CallLogWriter {
        CallLogWriter {
            accounts,
            id: random_id(),
            sequence: 0,
            generator: fastrand::Rng::with_seed(u64::from_be_bytes(random_bytes())),
            last_at: 0,
            open_blocks: HashMap::default(),
            block_rows: Vec::new(),
            is_busy: false,
            name_rows: BTreeMap::new(),
            written_names: HashSet::default(),
            names_forgotten_at: Instant::now(),
            counts: PendingUsage::default(),
            due_counts: DueUsage::default(),
            counts_taken_at: Instant::now(),
            transactions: VecDeque::new(),
        }
    }

    /// A line's place in the log. Places rise, unless the clock has been set back.
    fn next_place(&mut self, line: &LineSummary) -> i64 {
        let at = line.ended_at * 1000;
        self.last_at = if at < self.last_at - 1_000_000 { at } else { at.max(self.last_at + 1) };
        self.last_at
    }

    /// The key of a name, which is also noted for `call_names`.
    fn named_key(&mut self, dimension: Dimension, name: &str, describe: impl FnOnce() -> LoggedName) -> Key {
        let key = dimension.key(name);
        if self.written_names.insert(key) {
            self.name_rows.insert(key, describe().into_row(dimension, key, &self.accounts.store));
        }
        key
    }

    fn columns_of(&mut self, line: &LineSummary, identity: Option<&AuditIdentity>, at: i64) -> BlockColumns {
        let is_tool_call = line.method == "tools/call" && line.outcome != "started";
        let kind = match (is_tool_call, line.names_known_subject) {
            (true, true) => LineKind::ToolCall,
            (true, false) => LineKind::UnknownToolCall,
            (false, _) => LineKind::Uncounted,
        };
        let mut key_of = |dimension: Dimension, name: Option<&str>| match name {
            Some(name) => self.named_key(dimension, name, || LoggedName { label: name.into(), user: None }),
            None => Key::NONE,
        };
        let team = identity.and_then(|identity| identity.team.as_ref());
        let team = key_of(Dimension::Team, team.map(|team| &*team.name));
        // A hidden tool must look like an unknown one, also to its caller's own filters.
        let upstream =
            key_of(Dimension::Upstream, line.upstream.as_deref().filter(|_| line.names_known_subject));
        let tool = match kind {
            LineKind::ToolCall => key_of(Dimension::Tool, line.tool.as_deref()),
            _ => line.tool.as_deref().map_or(Key::NONE, |name| Dimension::Tool.key(name)),
        };
        let user = identity.map_or(Key::NONE, |identity| {
            self.named_key(Dimension::User, &identity.caller_id, || LoggedName::of_user(identity))
        });
        BlockColumns {
            user,
            team,
            upstream,
            tool,
            outcome: line.outcome,
            kind,
            id_slot: blocks::slots_of_id_time(line.id_time).start,
            minute: BucketSpan::Minute.bucket_of(at / 1_000_000),
        }
    }

    fn close_block(&mut self, columns: &BlockColumns, block: Block) {
        self.counts.add(columns, block.totals);
        self.block_rows.push(block.into_row(columns, &self.accounts.store, &mut self.generator));
    }

    /// Makes transactions of the lines that have come. Returns whether there were any.
    fn queue_lines(&mut self) -> bool {
        for (columns, block) in std::mem::take(&mut self.open_blocks) {
            self.close_block(&columns, block);
        }
        let has_lines = !self.block_rows.is_empty();
        self.is_busy = self.block_rows.len() >= BUSY_ROWS;
        let mut name_rows = std::mem::take(&mut self.name_rows).into_values().peekable();
        let mut block_rows = std::mem::take(&mut self.block_rows).into_iter().peekable();
        while name_rows.peek().is_some() || block_rows.peek().is_some() {
            let names = names::upsert(name_rows.by_ref().take(ROWS_PER_TRANSACTION).collect());
            let rows = block_rows.by_ref().take(ROWS_PER_TRANSACTION).collect();
            let blocks = insert_rows("calls", rows, "ON CONFLICT DO NOTHING");
            self.transactions.push_back(names.into_iter().chain(blocks).collect());
        }
        if self.names_forgotten_at.elapsed() >= NAME_REFRESH_INTERVAL
            || self.written_names.len() >= MAX_REMEMBERED_NAMES
        {
            self.written_names.clear();
            self.names_forgotten_at = Instant::now();
        }
        has_lines
    }

    /// Makes a transaction of some of `due_counts`. Its first statement fails if it has been committed before.
    fn queue_counts(&mut self) {
        self.sequence += 1;
        let claim = sql("INSERT INTO call_writers VALUES ($1, $2, $3) ON CONFLICT (id) \
            DO UPDATE SET sequence = $2, expires_at = $3 WHERE call_writers.sequence < $2 RETURNING id");
        let mut statements =
            vec![claim.bind(&*self.id).bind(self.sequence).bind(now_ms() + WRITER_LIFETIME_MS).required()];
        statements.extend(self.due_counts.take_statement(ROWS_PER_TRANSACTION / 2));
        self.transactions.push_back(statements);
    }

    async fn commit_queued(&mut self) -> Result<(), StoreError> {
        while let Some(statements) = self.transactions.front() {
            self.accounts.store.commit(statements.clone()).await?;
            self.transactions.pop_front();
        }
        Ok(())
    }

    async fn write_lines_and_counts(&mut self, has_new_lines: bool, is_last: bool) -> Result<(), StoreError> {
        self.commit_queued().await?;
        let started = Instant::now();
        loop {
            let must_catch_up = is_last || self.counts.len() >= MAX_PENDING_COUNTS;
            let are_due = must_catch_up
                || !has_new_lines
                || self.counts.len() <= FEW_COUNTS
                || self.counts_taken_at.elapsed() >= MAX_COUNT_DELAY;
            if self.due_counts.len() == 0 && are_due {
                self.due_counts = std::mem::take(&mut self.counts).into_due();
                self.counts_taken_at = Instant::now();
            }
            if self.due_counts.len() == 0 || !must_catch_up && started.elapsed() >= COUNT_TIME_PER_FLUSH {
                return Ok(());
            }
            self.queue_counts();
            self.commit_queued().await?;
        }
    }
}

impl LineSink for CallLogWriter {
    fn name(&self) -> &'static str {
        "the call log"
    }

    fn flush_interval(&self) -> Duration {
        if self.is_busy { BUSY_FLUSH_INTERVAL } else { FLUSH_INTERVAL }
    }

    fn accept(&mut self, text: &[u8], tag: &LineTag) {
        let Some(line) = &tag.summary else { return };
        let at = self.next_place(line);
        let columns = self.columns_of(line, tag.identity.as_deref(), at);
        let duration = line.latency.as_micros().try_into().unwrap_or(i64::MAX);
        let errors = blocks::is_failure(line.outcome).into();
        if self.open_blocks.get(&columns).is_some_and(|block| !block.has_room_at(at))
            && let Some(full) = self.open_blocks.remove(&columns)
        {
            self.close_block(&columns, full);
        }
        let totals = Totals { calls: 1, errors, total_us: duration, max_us: duration };
        self.open_blocks.entry(columns).or_default().push(at, text, totals);
    }

    fn write(&mut self, is_last: bool) -> Result<(), String> {
        let has_new_lines = self.queue_lines();
        if self.transactions.is_empty() && self.counts.len() + self.due_counts.len() == 0 {
            return Ok(());
        }
        store::block_on(self.write_lines_and_counts(has_new_lines, is_last)).map_err(|error| error.0)
    }
}
