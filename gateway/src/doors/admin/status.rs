//! The gateway's state as JSON and as metrics, read when someone asks.

use serde_json::{Value, json};

use super::state::AdminState;
use crate::catalog::UpstreamCatalog;
use crate::config::PinKind;
use crate::config::UpstreamKind;
use crate::gateway::Gateway;
use crate::memory;
use crate::routing::{HealthState, Route, Target};
use crate::telemetry::metrics::{METRICS, set};
use crate::telemetry::{secrets, timestamp};
use crate::wire::revision::ListKind;

const MAX_DESCRIPTION_LEN: usize = 1000;

/// How many of an upstream's tools are in each state. `catalog` is `None` until the upstream has been listed.
fn tool_counts(catalog: Option<&UpstreamCatalog>) -> [(&'static str, usize); 3] {
    let (listed, withheld, dropped) = catalog.map_or((0, 0, 0), |catalog| {
        (catalog.of(ListKind::Tools).len(), catalog.withheld_of(PinKind::Tools).count(), catalog.dropped)
    });
    [("listed", listed), ("withheld", withheld), ("dropped", dropped)]
}

/// Updates the gauges, and renders `/metrics`.
pub fn metrics(gateway: &Gateway) -> String {
    let snapshot = gateway.snapshot();
    // These gauges are rebuilt, so that a target which a reload removed loses its series.
    METRICS.upstream_up.reset();
    METRICS.credential_refused.reset();
    METRICS.tools.reset();
    for (index, route) in snapshot.routes().iter().enumerate() {
        let name = route.config.name.as_str();
        for target in &route.targets {
            set(
                &METRICS.upstream_up.with_label_values(&[name, &target.label]),
                u8::from(target.health.state() == HealthState::Up),
            );
            set(
                &METRICS.credential_refused.with_label_values(&[name, &target.label]),
                u8::from(target.health.credential.is_refused()),
            );
        }
        for (state, count) in tool_counts(snapshot.upstream_catalog(index)) {
            set(&METRICS.tools.with_label_values(&[name, state]), count);
        }
    }
    set(&METRICS.calls_in_flight, gateway.capacity.in_flight.get());
    set(&METRICS.streams, gateway.capacity.streams.get());
    set(&METRICS.held, gateway.deferred_count());
    set(&METRICS.cache_bytes, gateway.cached_bytes());
    set(&METRICS.kept_result_bytes, gateway.kept_result_bytes());
    set(&METRICS.scripts_running, gateway.running_script_count());
    set(&METRICS.buffered_bytes, memory::used());
    METRICS.render()
}

/// The body of `/status.json`.
pub fn summary(state: &AdminState) -> Value {
    let gateway = &state.gateway;
    let snapshot = gateway.snapshot();
    let upstreams = snapshot
        .routes()
        .iter()
        .enumerate()
        .map(|(index, route)| upstream_status(route, snapshot.upstream_catalog(index)));
    let refused = snapshot.config().refused.iter().map(|refused| {
        json!({
            "source": snapshot.config().relative_path(&refused.source),
            "error": secrets::mask(&refused.error.all_lines()),
            "keeps_last_good": refused.keeps_last_good,
        })
    });
    let store_error =
        snapshot.runtime.accounts.as_ref().map(|accounts| accounts.store.last_error.load_full());
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "started": timestamp(state.started),
        "ready": state.is_ready(),
        "draining": gateway.draining.is_cancelled(),
        "calls_in_flight": gateway.capacity.in_flight.get(),
        "redis": gateway.cluster.redis_is_up().map(|up| if up { "up" } else { "down" }),
        "redis_error": gateway.cluster.redis_error().map(|error| secrets::mask(&error).into_owned()),
        "store": store_error.as_ref().map(|error| if error.is_none() { "up" } else { "down" }),
        "store_error": store_error.flatten().map(|error| secrets::mask(&error).into_owned()),
        "catalog_version": snapshot.version,
        "reload": state.last_reload.load().as_deref(),
        "refused": refused.collect::<Value>(),
        "upstreams": upstreams.collect::<Value>(),
    })
}

/// The body of `/catalog.json`. It leaves out the lists that belong to one caller.
pub fn catalog(gateway: &Gateway) -> Value {
    let snapshot = gateway.snapshot();
    let tools = snapshot.catalog.rows(ListKind::Tools).iter().filter_map(|row| {
        let entry = &row.entry;
        let tool = entry.tool.as_ref()?;
        let description = entry.definition.string("description").unwrap_or_default();
        Some(json!({
            "name": entry.subject.name,
            "upstream": entry.subject.upstream,
            "category": tool.category,
            "description": format!("{:.MAX_DESCRIPTION_LEN$}", secrets::mask(&description)),
            "read_only": tool.read_only,
        }))
    });
    json!({"tools": tools.collect::<Value>()})
}

fn upstream_status(route: &Route, catalog: Option<&UpstreamCatalog>) -> Value {
    let over_sse = route
        .targets
        .iter()
        .filter_map(|target| target.upstream.as_mcp())
        .any(|server| server.uses_sse_transport());
    let fallback = route.config.fallback.as_ref().map(|fallback| fallback.parts());
    json!({
        "name": route.config.name,
        "type": if over_sse { UpstreamKind::Sse } else { route.config.kind() },
        "fallback": fallback.map(|(upstream, tool, share)| json!({"upstream": upstream, "tool": tool, "share": share})),
        "tools": Value::from_iter(tool_counts(catalog)),
        "targets": route.targets.iter().map(|target| target_status(target)).collect::<Value>(),
    })
}

fn target_status(target: &Target) -> Value {
    let last_error = target.health.last_error.lock().clone();
    json!({
        "target": target.label,
        "state": target.health.state_name(),
        "revision": target.upstream.revision().map(|revision| revision.name()),
        "in_flight": target.in_flight(),
        "latency_ms": target.health.latency().map(|latency| latency.as_micros() as f64 / 1000.0),
        "last_error": last_error.map(|(time, message)| json!({"time": timestamp(time), "message": message})),
    })
}
