//! Holds kept results until they expire: in memory, and with `cluster.redis` there too, for the other replicas.
//!
//! Together they take at most an eighth of `limits.max_buffered`. Room is made at the cost of whoever holds the most, so
//! one caller's results never push out those of a caller who holds less.
//!
//! Format 1 in Redis is the sealed value `result:HANDLE`, with `version`, `tool`, `arguments` and `value`.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::call::{Caller, Code, Failure};
use crate::cluster::Cluster;
use crate::memory::{self, Reservation};
use crate::util::crypto::{hex, random_bytes, sha256};
use crate::wire::json::{Json, Object};

const FORMAT_VERSION: u64 = 1;
const BUDGET_DIVISOR: usize = 8;
/// What a result takes beside its text.
const OVERHEAD: usize = 512;

/// A result's bulk, with what is needed to judge its call again.
pub struct KeptResult {
    /// The variable `tool` of the call.
    pub tool: Json,
    pub arguments: Option<Json>,
    /// The caller's labels when the call was judged, if a rule read them.
    pub seen: Option<Json>,
    pub value: Json,
}

pub struct KeptResults {
    cluster: Arc<Cluster>,
    /// How this replica's handles start.
    handle_prefix: String,
    by_caller: Mutex<HashMap<Arc<str>, CallerResults>>,
}

#[derive(Default)]
struct CallerResults {
    size: usize,
    /// The oldest first.
    results: VecDeque<HeldResult>,
}

struct HeldResult {
    handle: String,
    /// See `owner_of`.
    owner: String,
    fields: Object,
    size: usize,
    expires_at: Instant,
}

/// One id may come with different claims, as for two tenants, whose results must stay apart.
fn owner_of(caller: &Caller) -> String {
    hex(&sha256(caller.identity_claims().to_json().bytes()))
}

fn redis_name(handle: &str) -> String {
    format!("result:{handle}")
}

impl KeptResults {
    pub fn new(cluster: Arc<Cluster>) -> KeptResults {
        let handle_prefix = format!("r{}", hex(&sha256(cluster.replica.as_bytes())[..2]));
        KeptResults { cluster, handle_prefix, by_caller: Mutex::default() }
    }

    pub fn bytes(&self) -> usize {
        self.by_caller.lock().values().map(|held| held.size).sum()
    }

    /// Gives the handle. `None` if the result is too large to keep.
    pub async fn keep(&self, caller: &Caller, result: KeptResult, ttl: Duration) -> Option<String> {
        let fields = Object::new()
            .with("version", FORMAT_VERSION)
            .with("tool", result.tool)
            .with_some("arguments", result.arguments)
            .with_some("seen", result.seen)
            .with("value", result.value);
        let (size, budget) = (fields.byte_len() + OVERHEAD, memory::max_buffered() / BUDGET_DIVISOR);
        if size > budget / 2 {
            return None;
        }
        // A copy, which doesn't keep the reply's larger buffer alive.
        let fields = memory::uncharged(|| fields.compacted(Reservation::forced(size)));
        let (handle, owner) =
            (format!("{}{}", self.handle_prefix, hex(&random_bytes::<8>())), owner_of(caller));
        let expires_at = Instant::now().checked_add(ttl)?;
        let held = HeldResult {
            handle: handle.clone(),
            owner: owner.clone(),
            fields: fields.clone(),
            size,
            expires_at,
        };
        let evicted = self.insert(&caller.id, held, budget);
        if self.cluster.is_connected() {
            // If this fails, this replica can still serve it, and the others say that they can't.
            let _ = self.cluster.store(&redis_name(&handle), &owner, ttl, &fields).await;
            let cluster = self.cluster.clone();
            tokio::spawn(async move {
                for handle in evicted {
                    cluster.remove(&redis_name(&handle)).await;
                }
            });
        }
        Some(handle)
    }

    /// Gives the handles of the results that had to go.
    fn insert(&self, caller_id: &Arc<str>, result: HeldResult, budget: usize) -> Vec<String> {
        let mut by_caller = self.by_caller.lock();
        let own = by_caller.entry(caller_id.clone()).or_default();
        own.size += result.size;
        own.results.push_back(result);
        let mut total: usize = by_caller.values().map(|held| held.size).sum();
        let mut evicted = Vec::new();
        while total > budget {
            // The new result itself must stay.
            let candidates =
                by_caller.iter_mut().filter(|(id, held)| held.results.len() > usize::from(*id == caller_id));
            let Some((_, largest)) = candidates.max_by_key(|(_, held)| held.size) else { break };
            let Some(oldest) = largest.results.pop_front() else { break };
            largest.size -= oldest.size;
            total -= oldest.size;
            evicted.push(oldest.handle);
        }
        evicted
    }

    /// Someone else's result gets the same answer as one that doesn't exist.
    pub async fn open(&self, caller: &Caller, handle: &str) -> Result<KeptResult, Failure> {
        let owner = owner_of(caller);
        let mut fields = self.by_caller.lock().get(&caller.id).and_then(|held| {
            let is_wanted =
                |it: &&HeldResult| it.handle == handle && it.owner == owner && it.expires_at > Instant::now();
            held.results.iter().find(is_wanted).map(|held| held.fields.clone())
        });
        let is_handle = handle.len() == self.handle_prefix.len() + 16
            && handle.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if is_handle && !handle.starts_with(&self.handle_prefix) {
            let elsewhere = |why: &str| {
                format!(
                    "Another replica of the gateway kept this result, or it was kept before a restart, and {why}. {CALL_AGAIN}"
                )
            };
            if !self.cluster.has_redis() {
                return Err(Failure::new(
                    Code::NotFound,
                    elsewhere("without cluster.redis this one can't read it"),
                ));
            }
            let loaded =
                self.cluster.load(&redis_name(handle), &owner, memory::max_buffered() / BUDGET_DIVISOR).await;
            fields = loaded
                .map_err(|failure| failure.advising(elsewhere("it can't be read from Redis just now")))?;
        }
        let read = |fields: Object| {
            fields.get("version").filter(|version| version.as_u64() == Some(FORMAT_VERSION))?;
            let member = |name| fields.get(name).cloned();
            Some(KeptResult {
                tool: member("tool")?,
                arguments: member("arguments"),
                seen: member("seen"),
                value: member("value")?,
            })
        };
        fields.and_then(read).ok_or_else(|| {
            let advice = format!("You have no result under this handle. It may have expired, or made room for newer ones. {CALL_AGAIN}");
            Failure::new(Code::NotFound, advice)
        })
    }

    pub fn sweep(&self) {
        let now = Instant::now();
        self.by_caller.lock().retain(|_, held| {
            held.results.retain(|result| result.expires_at > now);
            held.size = held.results.iter().map(|result| result.size).sum();
            !held.results.is_empty()
        });
    }
}

const CALL_AGAIN: &str = "If the tool only reads, call it again.";
