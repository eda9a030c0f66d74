//! The SQL of requests for approval.

use std::time::Duration;

use super::request::{ApprovalRequest, Approver, RequestedArguments, Status, StoredRequest};
use crate::auth::accounts::sessions::SessionHolder;
use crate::auth::accounts::users::{id_of, new_version};
use crate::store::{SqlRow, Statement, Store, StoreError, sql};
use crate::telemetry::{millis, now_ms};

/// How long a request is still listed once it has ended.
const HISTORY: Duration = Duration::from_secs(7 * 86_400);
const MAX_CLOSED_PER_CALLER: i64 = 200;
pub(super) const MAX_OPEN_PER_CALLER: i64 = 100;
pub(super) const MAX_OPEN: i64 = 5000;

const SELECT: &str = "SELECT id, sealed, status, version, created_at, open_until, \
    (SELECT count(*) FROM approvers WHERE approval_id = approvals.id) FROM approvals";
/// With the time as `$1`.
const IS_OPEN: &str = "status IN ('pending', 'approved') AND open_until > $1";

fn read(store: &Store, row: &SqlRow) -> Result<StoredRequest, StoreError> {
    let request: ApprovalRequest = store.unseal(row.text(0), row.text(1))?;
    let (open_until, approver_count) = (row.integer(5), row.integer(6));
    let has_lost_approver = usize::try_from(approver_count).is_ok_and(|it| it < request.decisions.len());
    let status = match Status::named(row.text(2)) {
        status if status.is_open() && open_until <= now_ms() => Status::Expired,
        Status::Approved if has_lost_approver => Status::Pending,
        status => status,
    };
    let (id, version, created_at) = (row.text(0).into(), row.integer(3), row.integer(4));
    Ok(StoredRequest { id, request, status, has_lost_approver, version, created_at, open_until })
}

pub async fn load(store: &Store, id: &str) -> Result<Option<StoredRequest>, StoreError> {
    let row = store.find(sql(format!("{SELECT} WHERE id = $1")).bind(id)).await?;
    row.map(|row| read(store, &row)).transpose()
}

/// The request that equal calls belong to: one that is pending, approved or rejected, and has not ended.
pub(super) async fn find_match(store: &Store, match_key: &str) -> Result<Option<StoredRequest>, StoreError> {
    let select = sql(format!("{SELECT} WHERE match_key = $1 AND open_until > $2"));
    store.find(select.bind(match_key).bind(now_ms())).await?.map(|row| read(store, &row)).transpose()
}

pub async fn has_changed(store: &Store, id: &str, version: i64) -> Result<bool, StoreError> {
    let select = sql("SELECT id FROM approvals WHERE id = $1 AND version = $2");
    Ok(store.find(select.bind(id).bind(version)).await?.is_none())
}

pub async fn load_arguments(store: &Store, id: &str) -> Result<Option<RequestedArguments>, StoreError> {
    let row = store.find(sql("SELECT sealed FROM approval_arguments WHERE id = $1").bind(id)).await?;
    row.map(|row| store.unseal(id, row.text(0))).transpose()
}

#[derive(Clone, Copy)]
pub enum RequestScope<'a> {
    /// Everyone's that are pending or approved.
    Open,
    /// Those of the caller with this id.
    Of(&'a str),
    /// Everyone's, whatever their status.
    All,
}

/// The newest first, and no more than may be open at once.
pub async fn list(store: &Store, scope: RequestScope<'_>) -> Result<Vec<StoredRequest>, StoreError> {
    let select =
        |condition| sql(format!("{SELECT} WHERE {condition} ORDER BY created_at DESC LIMIT {MAX_OPEN}"));
    let select = match scope {
        RequestScope::Open => select(IS_OPEN).bind(now_ms()),
        RequestScope::Of(caller_id) => select("caller_id = $1").bind(id_of(caller_id)),
        RequestScope::All => select("expires_at > $1").bind(now_ms()),
    };
    Ok(store.report(select).await?.iter().filter_map(|row| read(store, row).ok()).collect())
}

/// How many requests are open: this caller's, and all.
pub(super) async fn count_open(store: &Store, caller_id: &str) -> Result<(i64, i64), StoreError> {
    let select = sql(format!(
        "SELECT count(CASE WHEN caller_id = $2 THEN 1 END), count(*) FROM approvals WHERE {IS_OPEN}"
    ));
    let row = store.find(select.bind(now_ms()).bind(id_of(caller_id))).await?;
    Ok(row.map_or((0, 0), |row| (row.integer(0), row.integer(1))))
}

/// Returns false if an equal call has opened its request first.
pub(super) async fn insert(
    store: &Store,
    stored: &StoredRequest,
    caller_id: &str,
    match_key: &str,
    arguments: &RequestedArguments,
) -> Result<bool, StoreError> {
    let (id, now, caller_id) = (&*stored.id, now_ms(), id_of(caller_id));
    let release_key = sql("UPDATE approvals SET match_key = NULL WHERE match_key = $1 AND open_until <= $2");
    let insert =
        sql("INSERT INTO approvals VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING RETURNING id")
            .bind(id)
            .bind(&*caller_id)
            .bind(match_key)
            .bind(stored.status.name())
            .bind(stored.version)
            .bind(stored.created_at)
            .bind(stored.open_until)
            .bind(stored.open_until.saturating_add(millis(HISTORY)))
            .bind(store.seal(id, &stored.request));
    let insert_arguments =
        sql("INSERT INTO approval_arguments VALUES ($1, $2)").bind(id).bind(store.seal(id, arguments));
    if !store.commit([release_key.bind(match_key).bind(now), insert.required(), insert_arguments]).await? {
        return Ok(false);
    }
    let is_closed = "caller_id = $2 AND (match_key IS NULL OR open_until <= $1)";
    let trim = sql(format!(
        "DELETE FROM approvals WHERE {is_closed} AND id NOT IN \
         (SELECT id FROM approvals WHERE {is_closed} ORDER BY created_at DESC LIMIT $3)"
    ));
    // The next request trims what this one couldn't.
    let _ = store.query(trim.bind(now).bind(caller_id).bind(MAX_CLOSED_PER_CALLER)).await;
    Ok(true)
}

/// Gives `stored` a new status and version, and returns the statement that writes it. That fails if the row has changed
/// or ended since it was read.
pub(super) fn change_status(store: &Store, stored: &mut StoredRequest, status: Status) -> Statement {
    let read_version = std::mem::replace(&mut stored.version, new_version());
    stored.status = status;
    let new_key_sql = if status.is_open() || status == Status::Rejected { "match_key" } else { "NULL" };
    sql(format!(
        "UPDATE approvals SET status = $3, version = $4, sealed = $5, match_key = {new_key_sql} \
         WHERE id = $1 AND version = $2 AND open_until > $6 RETURNING id"
    ))
    .bind(&*stored.id)
    .bind(read_version)
    .bind(status.name())
    .bind(stored.version)
    .bind(store.seal(&stored.id, &stored.request))
    .bind(now_ms())
    .required()
}

/// Makes equal calls belong to a used request again, unless they have opened another meanwhile.
pub(super) fn restore_match_key(id: &str, match_key: &str) -> Statement {
    sql("UPDATE approvals SET match_key = $2 WHERE id = $1 \
         AND NOT EXISTS (SELECT 1 FROM approvals WHERE match_key = $2) RETURNING id")
    .bind(id)
    .bind(match_key)
    .required()
}

/// The request's approvers, each with the id of their row.
pub(super) async fn approvers_of(
    store: &Store,
    id: &str,
) -> Result<Vec<(String, SessionHolder)>, StoreError> {
    let rows = store.query(sql("SELECT id, sealed FROM approvers WHERE approval_id = $1").bind(id)).await?;
    let read =
        |row: &SqlRow| Ok((row.text(0).into(), store.unseal::<Approver>(row.text(0), row.text(1))?.holder));
    rows.iter().map(read).collect()
}

pub(super) fn insert_approver(
    store: &Store,
    stored: &StoredRequest,
    row_id: &str,
    holder: &SessionHolder,
) -> Statement {
    sql("INSERT INTO approvers VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE SET user_id = $3, sealed = $5")
        .bind(row_id)
        .bind(&*stored.id)
        .bind(holder.user_id())
        .bind(stored.open_until)
        .bind(store.seal(row_id, &Approver { holder: holder.clone() }))
}

/// Fails the transaction if the approver has been revoked, and makes a revocation wait for its end.
pub(super) fn lock_approver(row_id: &str) -> Statement {
    sql("UPDATE approvers SET expires_at = expires_at WHERE id = $1 RETURNING id").bind(row_id).required()
}

pub(super) fn delete_approver(row_id: &str) -> Statement {
    sql("DELETE FROM approvers WHERE id = $1").bind(row_id)
}
