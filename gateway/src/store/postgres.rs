//! The store in PostgreSQL.

use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::StoreError;
use super::statement::{SqlRow, SqlValue, Statement};
use crate::config::{StoreConfig, is_loopback_host};
use crate::net::client::describe;
use crate::net::tls;
use crate::util::database_url;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How many rows one `INSERT` takes.
const ROWS_PER_INSERT: usize = 64;
/// The timeouts free the locks of a replica that is cut off in mid-transaction.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
                     SET LOCAL idle_in_transaction_session_timeout = '3s'; SET LOCAL lock_timeout = '4s'";

pub struct PostgresDatabase {
    pool: Pool,
}

/// Reads the URL. A certificate is always verified, so libpq's modes that say so mean the same as `require`.
pub fn connection_settings(settings: &StoreConfig) -> Result<Config, StoreError> {
    let url = database_url::with_password_encoded(settings.url.expose().trim());
    let url =
        url.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = url.parse()?;
    let is_local = |host: &Host| !matches!(host, Host::Tcp(name) if !is_loopback_host(name));
    if settings.tls.is_some() {
        config.ssl_mode(SslMode::Require);
    } else if !url.contains("sslmode=") && config.get_hosts().iter().all(is_local) {
        config.ssl_mode(SslMode::Disable);
    }
    if config.get_application_name().is_none() {
        config.application_name("trunkline");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    Ok(config)
}

impl PostgresDatabase {
    /// Connects to nothing yet.
    pub fn new(settings: &StoreConfig, max_connections: usize) -> Result<PostgresDatabase, StoreError> {
        let tls = tls::client(&settings.tls.clone().unwrap_or_default()).map_err(StoreError)?;
        let manager = Manager::new(connection_settings(settings)?, MakeRustlsConnect::new(tls));
        let pool = Pool::builder(manager).max_size(max_connections).build();
        Ok(PostgresDatabase { pool: pool.map_err(|error| StoreError(error.to_string()))? })
    }

    /// Gives the last statement's rows, or `None` if a required statement returned none.
    pub async fn run(&self, statements: &[Statement]) -> Result<Option<Vec<SqlRow>>, StoreError> {
        let mut connection = CloseUnlessDone(Some(self.pool.get().await.map_err(connection_error)?));
        let Some(client) = &connection.0 else { return Ok(None) };
        let is_transaction = statements.len() > 1 || statements.iter().any(|it| it.row_width.is_some());
        if is_transaction {
            client.batch_execute(BEGIN).await?;
        }
        let mut outcome = Some(Vec::new());
        for statement in statements {
            let rows = run_one(client, statement).await?;
            if statement.is_required && rows.is_empty() {
                outcome = None;
                break;
            }
            outcome = Some(rows);
        }
        if is_transaction {
            client.batch_execute(if outcome.is_some() { "COMMIT" } else { "ROLLBACK" }).await?;
        }
        connection.0 = None;
        Ok(outcome)
    }
}

/// After an error or a timeout a connection may be in mid-transaction, so it must not go back to the pool.
struct CloseUnlessDone(Option<Object>);

impl Drop for CloseUnlessDone {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

async fn run_one(client: &Client, statement: &Statement) -> Result<Vec<SqlRow>, StoreError> {
    let Some(width) = statement.row_width else {
        return query(client, &statement.text, &statement.values).await;
    };
    let full_batches = statement.values.chunks_exact(ROWS_PER_INSERT * width);
    let rest = full_batches.remainder();
    let mut full_text = None;
    for values in full_batches {
        query(client, full_text.get_or_insert_with(|| statement.text_for_rows(ROWS_PER_INSERT)), values)
            .await?;
    }
    if !rest.is_empty() {
        query(client, &statement.text_for_rows(rest.len() / width), rest).await?;
    }
    Ok(Vec::new())
}

/// Typed parameters need no prepared statement, which saves a round trip and suits a pooler such as PgBouncer.
async fn query(client: &Client, text: &str, values: &[SqlValue]) -> Result<Vec<SqlRow>, StoreError> {
    let values = values.iter().map(|value| match value {
        SqlValue::Text(text) => (text as &(dyn ToSql + Sync), Type::TEXT),
        SqlValue::Integer(number) => (number as &(dyn ToSql + Sync), Type::INT8),
    });
    let values: Vec<_> = values.collect();
    Ok(client.query_typed(text, &values).await?.iter().map(read_row).collect())
}

fn read_row(row: &Row) -> SqlRow {
    let value = |column: usize| {
        row.try_get(column).map_or_else(|_| SqlValue::Text(row.try_get(column).ok()), SqlValue::Integer)
    };
    SqlRow((0..row.len()).map(value).collect())
}

fn connection_error(error: deadpool_postgres::PoolError) -> StoreError {
    let cause = describe(&error);
    if !cause.contains("certificate") {
        return StoreError(cause);
    }
    StoreError(format!(
        "{cause}; give its authority in `store.tls.ca_file`, or add ?sslmode=disable to the URL"
    ))
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> StoreError {
        // The detail of a server's error may quote a row.
        StoreError(error.as_db_error().map_or_else(|| describe(&error), |error| error.message().into()))
    }
}
