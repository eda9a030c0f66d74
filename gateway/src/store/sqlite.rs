//! The store in a SQLite file. Everything here blocks.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, TransactionBehavior, params_from_iter};

use super::error::StoreError;
use super::statement::{SqlRow, SqlValue, Statement};

/// How long a write waits for another process's, such as a command's.
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);
const CACHED_STATEMENTS: usize = 32;
/// `FULL` makes a commit outlast a power cut: a refresh token that was handed out must not be forgotten.
const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;";

/// The call log changes a page of an index for each user and tool. With these, such a page is read from the file once,
/// and copied back from the write-ahead log once in several transactions, which halves what a line costs.
const WRITER_SETTINGS: &str =
    "PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 16384; PRAGMA temp_store = MEMORY;";

/// Reads have a connection of their own, so that they wait for no write. Reports have another.
pub struct SqliteDatabase {
    reader: Mutex<Connection>,
    reporter: Mutex<Connection>,
    writer: Mutex<Connection>,
}

impl SqliteDatabase {
    pub fn open(path: &Path) -> Result<SqliteDatabase, StoreError> {
        create_private_file(path).map_err(|error| StoreError(error.to_string()))?;
        let writer = connect(path)?;
        writer.execute_batch(WRITER_SETTINGS)?;
        let open = || connect(path).map(Mutex::new);
        Ok(SqliteDatabase { writer: Mutex::new(writer), reader: open()?, reporter: open()? })
    }

    /// Gives the last statement's rows, or `None` if a required statement returned none.
    pub fn run(&self, statements: &[Statement]) -> Result<Option<Vec<SqlRow>>, StoreError> {
        let lock = |connection| {
            Mutex::try_lock_for(connection, BUSY_TIMEOUT).ok_or_else(|| StoreError("it is too busy".into()))
        };
        if let [only] = statements
            && only.text.starts_with("SELECT")
        {
            let rows = query(&*lock(if only.is_report { &self.reporter } else { &self.reader })?, only)?;
            return Ok((!only.is_required || !rows.is_empty()).then_some(rows));
        }
        let mut writer = lock(&self.writer)?;
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut rows = Vec::new();
        for statement in statements {
            rows = query(&transaction, statement)?;
            if statement.is_required && rows.is_empty() {
                return Ok(None);
            }
        }
        transaction.commit()?;
        Ok(Some(rows))
    }
}

/// SQLite would make the file readable by all, and gives its side files the same mode.
fn create_private_file(path: &Path) -> std::io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    // Closing a file drops the process's locks on it, so an existing one, which may be in use, is not opened here.
    match fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    let give_up_at = Instant::now() + BUSY_TIMEOUT;
    loop {
        match connection.execute_batch(SETTINGS) {
            // SQLite doesn't wait for the lock while two processes both turn a new file to WAL.
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && Instant::now() < give_up_at =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            done => return done.map(|()| connection),
        }
    }
}

fn query(connection: &Connection, statement: &Statement) -> rusqlite::Result<Vec<SqlRow>> {
    // To SQLite, `$2` is a name, which is numbered by where it first stands. `?2` is the second value.
    let prepare = |text: &str| connection.prepare_cached(&text.replace('$', "?"));
    if let Some(width) = statement.row_width {
        // A statement of several rows would first copy each page that it changes, in case a later row fails.
        let mut insert = prepare(&statement.text_for_rows(1))?;
        for row in statement.values.chunks(width) {
            insert.execute(params_from_iter(row))?;
        }
        return Ok(Vec::new());
    }
    let mut prepared = prepare(&statement.text)?;
    let width = prepared.column_count();
    let read_row = |row: &rusqlite::Row<'_>| {
        let values = (0..width).map(|column| {
            Ok(match row.get_ref(column)? {
                ValueRef::Integer(number) => SqlValue::Integer(number),
                other => SqlValue::Text(other.as_str().ok().map(String::from)),
            })
        });
        values.collect::<rusqlite::Result<_>>().map(SqlRow)
    };
    prepared.query_map(params_from_iter(&statement.values), read_row)?.collect()
}

impl ToSql for SqlValue {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            SqlValue::Text(text) => text.to_sql(parameter),
            SqlValue::Integer(number) => number.to_sql(parameter),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> StoreError {
        StoreError(error.to_string())
    }
}
