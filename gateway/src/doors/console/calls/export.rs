//! `/console/calls.csv`: every call that matches, written a page at a time.

use std::sync::Arc;

use axum::body::Body;
use futures_util::{StreamExt, stream};

use super::selection::filter_of;
use super::shown_call::ShownCall;
use crate::auth::accounts::Accounts;
use crate::call_log::{CallFilter, names, search};
use crate::doors::console::csv_export;
use crate::doors::console::error::ConsoleResult;
use crate::doors::console::frame::CALLS;
use crate::doors::console::query::PageQuery;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::redirect;
use crate::store::StoreError;

/// Small, since a worker writes each page between its calls.
const PAGE_SIZE: usize = 250;
const USER_COLUMNS: [&str; 4] = ["time", "user", "iss", "sub"];
/// Each is a member of the audit line.
const LINE_COLUMNS: [&str; 19] = [
    "team",
    "client",
    "address",
    "door",
    "endpoint",
    "method",
    "tool",
    "upstream",
    "outcome",
    "duration_ms",
    "status",
    "error",
    "rule",
    "rule_name",
    "approval",
    "id",
    "parent",
    "arguments",
    "findings",
];

pub async fn download(viewer: Viewer, query: PageQuery) -> ConsoleResult {
    viewer.require_admin()?;
    let Some(keep) = viewer.site.settings().call_log_retention() else {
        return Ok(redirect(&viewer.site.link(CALLS.path)));
    };
    let source = Arc::new((viewer.accounts.clone(), filter_of(&viewer, &query, keep).await?));
    let pages = stream::try_unfold(Some(i64::MAX), move |before| {
        let source = source.clone();
        async move {
            match before {
                Some(before) => page_before(&source.0, &source.1, before).await.map(Some),
                None => Ok(None),
            }
        }
    });
    let heading = csv_export::heading(&[&USER_COLUMNS[..], &LINE_COLUMNS].concat());
    // An error breaks the download off, so a part of the log can't pass for all of it.
    let pages = pages.map(|page| page.map_err(|error| std::io::Error::other(error.0)));
    Ok(csv_export::download("calls.csv", Body::from_stream(stream::iter([Ok(heading)]).chain(pages))))
}

/// One page's rows, and the `before` of the next.
async fn page_before(
    accounts: &Accounts,
    filter: &CallFilter,
    before: i64,
) -> Result<(Vec<u8>, Option<i64>), StoreError> {
    let page = search::newest(&accounts.store, filter, Some(before), PAGE_SIZE, None).await?;
    let users = names::of_keys(&accounts.store, page.calls.iter().map(|call| call.user).collect()).await?;
    let cells = |call: ShownCall| {
        let claim = |name| call.line.get("caller").and_then(|caller| caller.string(name)).unwrap_or_default();
        let label = users.get(&call.user).map(|user| user.label.clone()).unwrap_or_default();
        let of_user = [call.text("time"), label, claim("iss"), claim("sub")];
        of_user.into_iter().chain(LINE_COLUMNS.map(|name| call.text(name))).collect()
    };
    Ok((csv_export::rows(page.calls.iter().map(|call| cells(ShownCall::new(call, true)))), page.next))
}
