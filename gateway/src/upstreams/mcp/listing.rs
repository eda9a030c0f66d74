//! Reads a server's lists, every page of them.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::connection::Connection;
use super::connection_pool::{ConnectionPool, ConnectionUse};
use super::exchange;
use crate::call::{Blame, Code, Failure};
use crate::catalog::{ListedEntry, Listing};
use crate::config::Size;
use crate::memory::{self, MAX_UNCOUNTED_SIZE, Reservation};
use crate::upstreams::Identity;
use crate::wire::json::{Json, Kind, Object};
use crate::wire::revision::{ListKind, Method, skills};
use crate::wire::rpc;

const MAX_PAGES: usize = 2000;
const MAX_ENTRIES: usize = 100_000;
/// How soon the lists are read again after one of them has found no room in memory.
const TTL_MS_AFTER_NO_ROOM: u64 = 5000;

/// Reads the shared lists, or with `identity` that caller's own.
pub async fn list_all(pool: &ConnectionPool, identity: Option<&Arc<Identity>>) -> Result<Listing, Failure> {
    let config = pool.server.config();
    if !config.connects_users() || config.has_catalog_by_caller() {
        return read_lists(pool, identity).await;
    }
    // Others will see what a user is shown, so only its tools are kept.
    let tools_as =
        async |user| Ok(Listing::of_tools(read_lists(pool, Some(user)).await?.of(ListKind::Tools).to_vec()));
    if let Some(user) = identity {
        return tools_as(user).await;
    }
    if !pool.server.is_child_process() {
        match read_lists(pool, None).await {
            Err(failure) if failure.blame != Blame::Target && !failure.is_for_lack_of_memory() => {}
            public => return public,
        }
    }
    let lister = pool.lister.lock().take();
    let listed = match &lister {
        Some(user) => tools_as(user).await,
        None => {
            Err(Failure::new(Code::ConnectionRequired, "it lists its tools only to a user who has connected"))
        }
    };
    pool.wants_lister.store(listed.is_err(), Relaxed);
    listed
}

async fn read_lists(pool: &ConnectionPool, identity: Option<&Arc<Identity>>) -> Result<Listing, Failure> {
    let handle = match identity {
        Some(identity) => {
            let handle = pool.get_or_add(identity, ConnectionUse::Listing)?;
            handle.owner.record_use(identity.clone(), None);
            handle
        }
        None => pool.primary.clone(),
    };
    let connection = handle.connect().await?;
    if let Some(identity) = identity.filter(|identity| identity.account.is_some()) {
        pool.note_connected_user(identity, &connection);
    }
    let list_if = async |is_declared: bool, method: Method| {
        if is_declared { list(&connection, method, identity).await } else { Ok(WholeList::default()) }
    };
    // A server that declares no tools may have some all the same.
    let [tools, prompts, resources, templates] = ListKind::ALL.map(|kind| {
        list_if(kind == ListKind::Tools || connection.declares(&[kind.capability()]), Method::List(kind))
    });
    let skills = list_if(connection.declares(&["extensions", skills::EXTENSION]), Method::ListSkills);
    let (tools, prompts, resources, templates, skills) =
        tokio::join!(tools, prompts, resources, templates, skills);
    let mut lists = [tools?, prompts?, resources?, templates?, skills?];
    if identity.is_none() {
        keep_last_entries(&mut lists[1..], &mut *pool.server.last_lists.lock());
    }
    let ttl = lists.iter().filter_map(|list| list.ttl).min();
    let [lists @ .., skills] = lists;
    let description = connection
        .description
        .get()
        .ok_or_else(|| Failure::unreachable("it has not finished its handshake"))?;
    let entries = lists.map(|list| list.entries.into_iter().map(ListedEntry::from).collect());
    let listing = Listing::new(entries, description.instructions.clone(), description.capabilities.clone());
    Ok(listing.with_skills(skills.entries).with_ttl(ttl))
}

/// All the pages of one list.
#[derive(Default)]
pub struct WholeList {
    pub entries: Vec<Json>,
    /// The least `ttlMs` above zero that a page had.
    ttl: Option<Duration>,
    /// The list is short because of an error that may pass.
    has_failed: bool,
}

/// Gives a list that has failed its `last` entries, so that its URIs don't pass to another upstream meanwhile.
fn keep_last_entries(lists: &mut [WholeList], last: &mut [Vec<Json>]) {
    for (list, last) in lists.iter_mut().zip(last) {
        if list.has_failed && !last.is_empty() {
            list.entries.clone_from(last);
        } else {
            last.clone_from(&list.entries);
        }
    }
}

/// Whether the server itself has refused this one request, as opposed to being out of reach or wanting a new session.
fn is_refusal(failure: &Failure) -> bool {
    failure.blame != Blame::Stale
        && failure.status.is_some_and(|status| matches!(status, 400 | 402..=428 | 500 | 501))
}

/// Reads one list. An entry that comes twice is kept once. A list that never ends is truncated, with a warning. So is
/// one that the server refuses, unless it is that of the tools.
pub async fn list(
    connection: &Arc<Connection>,
    method: Method,
    identity: Option<&Arc<Identity>>,
) -> Result<WholeList, Failure> {
    let (kind, member) = match method {
        Method::List(kind) => (kind, kind.member()),
        _ => (ListKind::Resources, "skills"),
    };
    let mut ttl_ms = None;
    let mut has_failed = false;
    let mut entries = indexmap::IndexSet::new();
    let mut cursors = HashSet::new();
    let mut bytes = 0;
    // The entries count as buffered until they are in a catalog, since many callers' lists may be read at once.
    let mut reservation = Reservation::empty(Some(connection.server.outbound.memory_holder.clone()));
    let mut cursor: Option<Json> = None;
    let truncation = loop {
        let params = Object::new().with_some("cursor", cursor.clone());
        let page = match exchange::send_internal(connection, method, params, identity).await {
            Ok(Ok(page)) => page,
            Ok(Err(error)) if rpc::error_code(&error) == Some(rpc::METHOD_NOT_FOUND) => break None,
            Ok(Err(_)) if kind == ListKind::Tools && !connection.declares(&["tools"]) => break None,
            Ok(Err(error)) if kind != ListKind::Tools => {
                has_failed = rpc::error_code(&error) == Some(rpc::INTERNAL_ERROR);
                break Some(format!("it answered: {}", rpc::error_message(&error)));
            }
            Ok(Err(error)) => {
                let cause =
                    format!("it answered {} with an error: {}", method.name(), rpc::error_message(&error));
                return Err(Failure::new(Code::RpcError, cause));
            }
            // A caller's catalog keeps its last entries only if the whole listing fails.
            Err(failure) if failure.is_for_lack_of_memory() && identity.is_some() => return Err(failure),
            Err(failure) if kind != ListKind::Tools && failure.limit.is_some() => {
                if failure.is_for_lack_of_memory() {
                    has_failed = true;
                    ttl_ms = Some(TTL_MS_AFTER_NO_ROOM);
                }
                break Some(failure.advice.clone());
            }
            Err(failure) if kind != ListKind::Tools && is_refusal(&failure) => {
                has_failed = matches!(failure.status, Some(408 | 500));
                break Some(failure.reason().into());
            }
            Err(failure) => return Err(failure),
        };
        ttl_ms =
            ttl_ms.into_iter().chain(page.get("ttlMs").and_then(Json::as_u64).filter(|ms| *ms > 0)).min();
        let list = page.get(member).filter(|list| list.kind() == Kind::Array);
        if list.is_none() && kind == ListKind::Tools {
            return Err(Failure::new(Code::RpcError, "its answer to tools/list holds no list"));
        }
        let items = list.into_iter().flat_map(Json::items).take(MAX_ENTRIES);
        entries.extend(items.map(|entry| memory::uncharged(|| entry.detached())));
        bytes += page.byte_len();
        if bytes > MAX_UNCOUNTED_SIZE {
            reservation.resize(bytes).map_err(Failure::overflow)?;
        }
        cursor = page
            .get("nextCursor")
            .filter(|next| next.kind() == Kind::String && !next.is_str(""))
            .map(Json::detached);
        match &cursor {
            None => break None,
            Some(next) if !cursors.insert(next.clone()) => break Some("it repeats a cursor".into()),
            Some(_) if cursors.len() >= MAX_PAGES => {
                break Some(format!("it passed the limit of {MAX_PAGES} pages"));
            }
            Some(_) if entries.len() >= MAX_ENTRIES => {
                break Some(format!("it passed the limit of {MAX_ENTRIES} entries"));
            }
            Some(_) if bytes > memory::max_result() => {
                break Some(format!("it passed limits.max_result ({})", Size(memory::max_result())));
            }
            Some(_) => {}
        }
    };
    if let Some(reason) = truncation
        && connection.is_first_truncation(kind)
    {
        let upstream = connection.server.name();
        tracing::warn!(upstream, "its {} ends after {} entries: {reason}", method.name(), entries.len());
    }
    Ok(WholeList {
        has_failed,
        entries: entries.into_iter().collect(),
        ttl: ttl_ms.map(Duration::from_millis),
    })
}
