//! Decides how a call uses the result cache: a cached tool or a resource may be answered from it, and a write
//! invalidates it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::dispatch::Dispatch;
use crate::cache::{CacheKey, Freshness, InvalidateOnDrop, KeyParts};
use crate::call::{CallResult, Failure, Outcome};
use crate::catalog::Tool;
use crate::config::{CacheScope, ToolCache};
use crate::snapshot::{CallMetrics, EntryPlan};
use crate::util::crypto::sha256;
use crate::wire::json::{Json, Object, Shallow};
use crate::wire::revision::{Method, content};

/// The longest that a resource is cached, whatever its `ttlMs` says.
const MAX_RESOURCE_TTL: Duration = Duration::from_secs(86_400);

pub async fn send(dispatch: Dispatch<'_>, plan: &EntryPlan) -> CallResult {
    let context = dispatch.context;
    // A later round's result depends on the user's answers.
    let is_first_round = dispatch.round.is_none() && context.request.continuation.answers.is_none();
    let metrics = || plan.metrics(&context.snapshot.runtime, &dispatch.entry.subject);
    let mut invalidation = None;
    match dispatch.entry.tool.as_deref() {
        Some(Tool { cache: Some(cache), .. }) if is_first_round => {
            let key = key(&dispatch, cache.definition_digest, "arguments", cache.settings.scope)?;
            let cached = context.services.cache.get(&key, write_count(&dispatch));
            return match cached.filter(|cached| cached.remaining_ttl().is_some()) {
                Some(fresh) => {
                    metrics().count_cache_request("hit");
                    Ok(Outcome::Result(fresh.result.clone()))
                }
                None => Box::pin(call_on_miss(dispatch, key, cache.settings, metrics())).await,
            };
        }
        Some(Tool { cache: None, read_only: false, .. }) => {
            let routes = context.snapshot.routes();
            invalidation = Some(InvalidateOnDrop::begin(routes, dispatch.route, &context.services.cluster));
        }
        None if context.request.method == Method::ReadResource && is_first_round => {
            return Box::pin(read_resource(dispatch, metrics())).await;
        }
        _ => {}
    }
    let result = dispatch.send().await;
    if let Some(invalidation) = invalidation {
        invalidation.finish().await;
    }
    result
}

/// The upstream's write counter. A cached result is valid only while this has the value that it was stored with.
fn write_count(dispatch: &Dispatch<'_>) -> u64 {
    dispatch.route.state.writes.load(Relaxed)
}

/// `input_param` names the member of the params that tells one call from another.
fn key(
    dispatch: &Dispatch<'_>,
    definition_digest: u64,
    input_param: &str,
    scope: CacheScope,
) -> Result<CacheKey, Failure> {
    let input = Shallow::new(dispatch.params.get(input_param).cloned().unwrap_or(Json::EMPTY_OBJECT))?;
    let parts = KeyParts {
        routes: dispatch.context.snapshot.routes(),
        route: dispatch.route,
        entry: dispatch.entry,
        request: &dispatch.context.request,
        definition_digest,
        input: &input,
    };
    Ok(parts.key(scope))
}

/// The result, if it may be cached: it is a success, and no user's answer went into it.
fn cacheable<'a>(dispatch: &Dispatch<'_>, result: &'a CallResult) -> Option<&'a Object> {
    match result {
        Ok(Outcome::Result(result))
            if !content::is_error(result) && !dispatch.context.request.events.was_asked() =>
        {
            Some(result)
        }
        _ => None,
    }
}

/// Calls the upstream. If that fails, a stale result may stand in, under `stale_if_error`.
async fn call_on_miss(
    dispatch: Dispatch<'_>,
    key: CacheKey,
    settings: ToolCache,
    metrics: &CallMetrics,
) -> CallResult {
    let result = send_coalesced(dispatch, key.clone(), settings).await;
    let is_outage = result
        .as_ref()
        .is_err_and(|failure| failure.is_transient() || failure.status.is_some_and(|status| status >= 500));
    if is_outage
        && let Some(stale) = dispatch.context.services.cache.get(&key, write_count(&dispatch))
        && stale.may_serve_stale()
    {
        metrics.count_cache_request("stale");
        let mark = Object::new().with("stale", true).with("age_ms", millis(stale.age()));
        let mut result = stale.result.clone();
        result.edit("_meta", |meta| meta.set("trunkline/cache", mark));
        return Ok(Outcome::Result(result));
    }
    metrics.count_cache_request("miss");
    result
}

/// Equal calls in flight share one upstream call, which the first of them, the leader, starts.
async fn send_coalesced(dispatch: Dispatch<'_>, key: CacheKey, settings: ToolCache) -> CallResult {
    let request = &dispatch.context.request;
    let write_count = write_count(&dispatch);
    let flights = &dispatch.context.services.cache.reads_in_flight;
    let start = || send_and_store(dispatch, key.clone(), settings, write_count);
    let flight = flights.join((key.clone(), write_count), request.clone(), start);
    if flight.is_leader {
        return flight.work.await;
    }
    // A result that depends on the answers of the leader's user, or that is a task, is not shared. In those cases
    // this call goes to the upstream itself.
    let leader = flight.leader_data;
    let shared =
        tokio::select! { result = flight.work => Some(result), () = leader.events.until_asked() => None };
    match shared {
        Some(result) if !leader.events.was_asked() && !matches!(result, Ok(Outcome::Task(_))) => result,
        _ => dispatch.send().await,
    }
}

/// The future owns all that it needs, since it may outlive the request that started it.
fn send_and_store(
    dispatch: Dispatch<'_>,
    key: CacheKey,
    settings: ToolCache,
    write_count: u64,
) -> impl Future<Output = CallResult> + use<> {
    let context = dispatch.context.clone();
    let entry = dispatch.entry.clone();
    let params = dispatch.params.clone();
    let trace = dispatch.trace.clone();
    let Dispatch { needs_final_result, is_guarded, .. } = dispatch;
    async move {
        let route = context.snapshot.routes().named(&entry.subject.upstream);
        let route = route.ok_or_else(|| Failure::unreachable("it was removed"))?;
        let dispatch = Dispatch {
            context: &context,
            entry: &entry,
            route,
            params: &params,
            round: None,
            needs_final_result,
            is_guarded,
            trace: &trace,
        };
        let result = dispatch.send().await;
        if let Some(result) = cacheable(&dispatch, &result) {
            let stale_if_error = settings.stale_if_error.map_or(Duration::ZERO, |span| span.0);
            context.services.cache.put(
                key,
                result,
                Freshness { ttl: settings.ttl.0, stale_if_error },
                write_count,
            );
        }
        result
    }
}

/// Caches by the upstream's own hints: a `public` result for anyone, and any other only for the same token.
async fn read_resource(dispatch: Dispatch<'_>, metrics: &CallMetrics) -> CallResult {
    let cache = &dispatch.context.services.cache;
    let write_count = write_count(&dispatch);
    let listing_digest = dispatch.route.listing().map_or(0, |listing| listing.digest);
    let public_key = key(&dispatch, listing_digest, "uri", CacheScope::Shared)?;
    let mut private_key = key(&dispatch, listing_digest, "uri", CacheScope::Caller)?;
    let token = dispatch.context.request.caller.token.as_ref().map_or("", |token| token.expose());
    private_key.extend(sha256(token.as_bytes()));

    if let Some(cached) = cache.get(&public_key, write_count).or_else(|| cache.get(&private_key, write_count))
        && let Some(remaining) = cached.remaining_ttl()
    {
        metrics.count_cache_request("hit");
        return Ok(Outcome::Result(cached.result.clone().with("ttlMs", millis(remaining))));
    }
    let result = dispatch.send().await;
    if let Some(result) = cacheable(&dispatch, &result)
        && let Some(ttl_ms @ 1..) = result.get("ttlMs").and_then(Json::as_u64)
    {
        metrics.count_cache_request("miss");
        let is_public = result.get("cacheScope").is_some_and(|scope| scope.is_str("public"));
        let freshness = Freshness {
            ttl: Duration::from_millis(ttl_ms).min(MAX_RESOURCE_TTL),
            stale_if_error: Duration::ZERO,
        };
        cache.put(if is_public { public_key } else { private_key }, result, freshness, write_count);
    }
    result
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
