//! Runs statements on either database, and seals and opens the content of rows.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::error::StoreError;
use super::location::StoreLocation;
use super::postgres::PostgresDatabase;
use super::record::SealedRecord;
use super::sqlite::SqliteDatabase;
use super::statement::{SqlRow, Statement};
use crate::cluster::{SealPurpose, Sealer};
use crate::wire::json::Json;

/// How many requests' statements run at once. The others wait their turn, and leave the queue if their client does.
const MAX_RUNNING: usize = 8;
/// Reports have turns of their own, so that no number of them delays a sign-in.
const MAX_REPORTS: usize = 2;
/// The longest wait for a turn, and then for the answer.
const TIMEOUT: Duration = Duration::from_secs(5);
/// A row's own columns say when it ends, so its seal lasts a century.
const SEAL_LIFETIME: Duration = Duration::from_secs(100 * 365 * 86_400);

/// The store's thread, which is started by the first store that opens. SQLite runs on its blocking pool.
static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("store").enable_all().build());

enum Database {
    Sqlite(Arc<SqliteDatabase>),
    Postgres(PostgresDatabase),
}

pub struct Store {
    pub location: StoreLocation,
    database: Arc<Database>,
    turns: Arc<Semaphore>,
    report_turns: Arc<Semaphore>,
    sealer: ArcSwap<Sealer>,
    /// Why the last poll failed. `None` while the store answers.
    pub last_error: ArcSwapOption<String>,
}

fn runtime() -> Result<&'static Runtime, StoreError> {
    RUNTIME.as_ref().map_err(|error| StoreError(format!("its thread can't be started: {error}")))
}

/// Waits for work on the store from code that is not async, as at the start, in a reload and in the call log.
pub fn block_on<T: Send>(work: impl Future<Output = Result<T, StoreError>> + Send) -> Result<T, StoreError> {
    let runtime = runtime()?;
    // The calling thread may belong to another runtime, where `block_on` is not allowed.
    let joined = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(work)).join());
    joined.unwrap_or_else(|_| Err(StoreError("its thread failed".into())))
}

impl Store {
    /// It blocks, and makes no tables.
    pub(super) fn connect(location: StoreLocation, sealer: Arc<Sealer>) -> Result<Store, StoreError> {
        let database = match &location {
            StoreLocation::Sqlite(path) => Database::Sqlite(Arc::new(SqliteDatabase::open(path)?)),
            // One connection more is for `poll`.
            StoreLocation::Postgres(settings) => {
                Database::Postgres(PostgresDatabase::new(settings, MAX_RUNNING + MAX_REPORTS + 1)?)
            }
        };
        Ok(Store {
            location,
            database: Arc::new(database),
            turns: Arc::new(Semaphore::new(MAX_RUNNING)),
            report_turns: Arc::new(Semaphore::new(MAX_REPORTS)),
            sealer: ArcSwap::new(sealer),
            last_error: None.into(),
        })
    }

    pub async fn query(&self, statement: Statement) -> Result<Vec<SqlRow>, StoreError> {
        Ok(self.run(vec![statement]).await?.unwrap_or_default())
    }

    /// As `query`, for a `SELECT` that may read many rows.
    pub async fn report(&self, statement: Statement) -> Result<Vec<SqlRow>, StoreError> {
        let statements = vec![Statement { is_report: true, ..statement }];
        Ok(self.run_in_turn(&self.report_turns, statements).await?.unwrap_or_default())
    }

    /// The statement's first row.
    pub async fn find(&self, statement: Statement) -> Result<Option<SqlRow>, StoreError> {
        Ok(self.query(statement).await?.into_iter().next())
    }

    /// Runs the statements as one transaction. It gives `false`, and changes nothing, if a required one returns no row.
    pub async fn commit(&self, statements: impl IntoIterator<Item = Statement>) -> Result<bool, StoreError> {
        Ok(self.run(statements.into_iter().collect()).await?.is_some())
    }

    /// Runs statements that don't depend on each other. PostgreSQL commits each alone, so that none can deadlock with
    /// another replica's. SQLite commits them together, since each commit waits for the disk.
    pub async fn commit_each(&self, statements: Vec<Statement>) -> Result<(), StoreError> {
        if matches!(*self.database, Database::Sqlite(_)) {
            return self.commit(statements).await.map(drop);
        }
        for statement in statements {
            self.query(statement).await?;
        }
        Ok(())
    }

    /// As `query`, but ahead of the queue, so that no flood of requests delays the news of a revocation.
    pub(super) async fn poll(&self, statement: Statement) -> Result<Vec<SqlRow>, StoreError> {
        Ok(self.spawn(vec![statement], ()).await?.unwrap_or_default())
    }

    async fn run(&self, statements: Vec<Statement>) -> Result<Option<Vec<SqlRow>>, StoreError> {
        self.run_in_turn(&self.turns, statements).await
    }

    async fn run_in_turn(
        &self,
        turns: &Arc<Semaphore>,
        statements: Vec<Statement>,
    ) -> Result<Option<Vec<SqlRow>>, StoreError> {
        let turn = timeout(TIMEOUT, turns.clone().acquire_owned()).await;
        self.spawn(statements, turn.map_err(|_| StoreError("it is too busy".into()))?).await
    }

    /// Once begun, the statements run to their end, even if the request that wanted them is dropped.
    async fn spawn(
        &self,
        statements: Vec<Statement>,
        turn: impl Send + 'static,
    ) -> Result<Option<Vec<SqlRow>>, StoreError> {
        let database = self.database.clone();
        let failed = |error: tokio::task::JoinError| StoreError(error.to_string());
        let running = async move {
            match &*database {
                Database::Sqlite(sqlite) => {
                    let sqlite = sqlite.clone();
                    let blocking = move || (sqlite.run(&statements), turn).0;
                    tokio::task::spawn_blocking(blocking).await.map_err(failed)?
                }
                Database::Postgres(postgres) => postgres.run(&statements).await,
            }
        };
        let task = runtime()?.spawn(async move { timeout(TIMEOUT, running).await });
        task.await
            .map_err(failed)?
            .unwrap_or_else(|_| Err(StoreError(format!("no answer within {TIMEOUT:?}"))))
    }

    pub(super) fn sealer(&self) -> Arc<Sealer> {
        self.sealer.load_full()
    }

    pub fn use_sealer(&self, sealer: Arc<Sealer>) {
        self.sealer.store(sealer);
    }

    pub fn seal<T: SealedRecord>(&self, id: &str, record: &T) -> String {
        self.seal_bytes(T::TABLE, id, Json::of(record).bytes())
    }

    pub fn seal_bytes(&self, table: &str, id: &str, content: &[u8]) -> String {
        seal_bytes(&self.sealer(), table, id, content)
    }

    /// It fails if no secret opens the row, or if its content was sealed to another row. Such a row must not pass for
    /// one that was revoked, since another replica may have sealed it with a newer secret.
    pub fn unseal<T: SealedRecord>(&self, id: &str, sealed: &str) -> Result<T, StoreError> {
        serde_json::from_slice(&self.unseal_bytes(T::TABLE, id, sealed)?).map_err(|_| {
            StoreError(format!("a row of `{}` has content that this release can't read", T::TABLE))
        })
    }

    pub fn unseal_bytes(&self, table: &str, id: &str, sealed: &str) -> Result<Vec<u8>, StoreError> {
        open_bytes(&self.sealer(), table, id, sealed).ok_or_else(|| {
            tracing::warn!(table, "a row of the store doesn't open with any `cluster.secret`");
            StoreError("a row doesn't open with any `cluster.secret`".into())
        })
    }
}

pub(super) fn seal_bytes(sealer: &Sealer, table: &str, id: &str, content: &[u8]) -> String {
    sealer.seal(SealPurpose::Row, &format!("{table}/{id}"), SEAL_LIFETIME, content)
}

pub(super) fn open_bytes(sealer: &Sealer, table: &str, id: &str, sealed: &str) -> Option<Vec<u8>> {
    sealer.open(SealPurpose::Row, &format!("{table}/{id}"), sealed)
}
