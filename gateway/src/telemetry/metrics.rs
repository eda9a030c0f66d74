//! The Prometheus metrics. Looking up a label takes a lock, so the path of a call keeps its handles.

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
};

use crate::call::{Failure, Fault};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

const DURATION_BUCKETS: [f64; 16] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 300.0];

/// Every metric. The help texts in `Metrics::new` say what each one measures.
pub struct Metrics {
    registry: Registry,
    pub calls: IntCounterVec,
    pub call_failures: IntCounterVec,
    pub team_calls: IntCounterVec,
    pub approvals: IntCounterVec,
    pub approval_notices: IntCounterVec,
    pub call_duration: HistogramVec,
    pub calls_in_flight: IntGauge,
    pub upstream_up: IntGaugeVec,
    pub credential_refused: IntGaugeVec,
    pub fallbacks: IntCounterVec,
    pub retries: IntCounterVec,
    pub restarts: IntCounterVec,
    pub cache_requests: IntCounterVec,
    pub cache_bytes: IntGauge,
    pub kept_result_bytes: IntGauge,
    pub scripts_running: IntGauge,
    pub buffered_bytes: IntGauge,
    pub auth_failures: IntCounterVec,
    pub key_fetches: IntCounterVec,
    pub credential_fetches: IntCounterVec,
    pub hook_requests: IntCounterVec,
    pub guard_findings: IntCounterVec,
    pub audit_dropped: IntCounter,
    pub reloads: IntCounterVec,
    pub config_valid: IntGaugeVec,
    pub discovery_up: IntGaugeVec,
    pub tools: IntGaugeVec,
    refusals: IntCounterVec,
    overloads: IntCounterVec,
    /// Suspended calls and running jobs.
    pub held: IntGauge,
    pub streams: IntGauge,
    pub searches: IntCounterVec,
    /// A family with no labels, so that its one series exists only where Redis is configured.
    pub redis_up: IntGaugeVec,
    /// Likewise, only where a store is open.
    pub store_up: IntGaugeVec,
    pub sign_ins: IntCounterVec,
    pub token_requests: IntCounterVec,
}

#[expect(clippy::expect_used, reason = "the names are fixed, and any test would meet a bad one")]
fn register<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("a valid metric");
    registry.register(Box::new(metric.clone())).expect("a unique metric");
    metric
}

impl Metrics {
    fn new() -> Metrics {
        let registry = Registry::new();
        let options = |name: &str, help: &str| Opts::new(format!("trunkline_{name}"), help);
        let counters = |name, help, labels: &[&str]| {
            register(&registry, IntCounterVec::new(options(name, help), labels))
        };
        let gauges =
            |name, help, labels: &[&str]| register(&registry, IntGaugeVec::new(options(name, help), labels));
        let gauge = |name, help| register(&registry, IntGauge::with_opts(options(name, help)));
        // These series exist from the start, since `rate()` misses the first increase of one that does not.
        let zeroed_counters = |name, help, label, values: &[&str]| {
            let family = counters(name, help, &[label]);
            for value in values {
                family.with_label_values(&[value]);
            }
            family
        };
        #[cfg(target_os = "linux")]
        let _ = registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()));
        gauges("build_info", "The running version.", &["version"])
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let duration = HistogramOpts::from(options("call_duration_seconds", "How long tool calls took."));
        Metrics {
            calls: counters(
                "calls_total",
                "Tool calls, by how they ended.",
                &["door", "upstream", "tool", "outcome"],
            ),
            call_failures: counters(
                "call_failures_total",
                "Tool calls that failed, by whose fault.",
                &["upstream", "outcome", "fault"],
            ),
            team_calls: counters(
                "team_calls_total",
                "Tool calls, by `audit.team`.",
                &["team", "upstream", "outcome"],
            ),
            approvals: zeroed_counters(
                "approvals_total",
                "What became of requests for approval.",
                "event",
                &["requested", "approved", "rejected", "withdrawn", "used"],
            ),
            approval_notices: zeroed_counters(
                "approval_notices_total",
                "Posts to `approvals.notify`.",
                "result",
                &["sent", "failed"],
            ),
            call_duration: register(
                &registry,
                HistogramVec::new(duration.buckets(DURATION_BUCKETS.into()), &["upstream"]),
            ),
            calls_in_flight: gauge("calls_in_flight", "Requests being served."),
            upstream_up: gauges("upstream_up", "1 while a target is in service.", &["upstream", "target"]),
            credential_refused: gauges(
                "upstream_credential_refused",
                "1 while a target refuses the gateway's own credential.",
                &["upstream", "target"],
            ),
            fallbacks: counters("fallbacks_total", "Calls sent to a fallback.", &["upstream", "to"]),
            retries: counters("retries_total", "Attempts after a call's first.", &["upstream"]),
            restarts: counters(
                "upstream_restarts_total",
                "Child processes that ended unasked.",
                &["upstream", "process"],
            ),
            cache_requests: counters(
                "cache_requests_total",
                "Look-ups in the result cache.",
                &["upstream", "result"],
            ),
            cache_bytes: gauge("cache_bytes", "The size of the result cache."),
            kept_result_bytes: gauge(
                "kept_result_bytes",
                "The size of the results that `large_results` keeps.",
            ),
            scripts_running: gauge("scripts_running", "Scripts that are running, or waiting for a person."),
            buffered_bytes: gauge(
                "buffered_bytes",
                "Bytes in memory that count towards limits.max_buffered.",
            ),
            auth_failures: counters("auth_failures_total", "Refused sign-ins.", &["reason"]),
            key_fetches: zeroed_counters(
                "key_fetches_total",
                "Fetches of an issuer's keys.",
                "result",
                &["ok", "error"],
            ),
            credential_fetches: counters(
                "credential_fetches_total",
                "Tokens got for upstreams.",
                &["upstream", "result"],
            ),
            hook_requests: zeroed_counters(
                "hook_requests_total",
                "Requests to hooks.",
                "result",
                &["allow", "deny", "error"],
            ),
            guard_findings: counters(
                "guard_findings_total",
                "What guards have found.",
                &["kind", "stage", "action"],
            ),
            audit_dropped: register(
                &registry,
                IntCounter::with_opts(options("audit_dropped_total", "Audit lines lost.")),
            ),
            reloads: zeroed_counters(
                "config_reloads_total",
                "Reloads of the config.",
                "result",
                &["ok", "error"],
            ),
            discovery_up: gauges(
                "discovery_up",
                "0 while the Kubernetes API server or a DNS name can't be asked.",
                &["source"],
            ),
            config_valid: gauges("config_valid", "0 for as long as a config file is broken.", &["file"]),
            tools: gauges("tools", "An upstream's tools.", &["upstream", "state"]),
            refusals: counters("refusals_total", "Requests that met a limit, by its key.", &["limit"]),
            overloads: zeroed_counters(
                "overloads_total",
                "Requests refused because the gateway as a whole was full.",
                "limit",
                &[
                    "max_buffered",
                    "max_connections",
                    "max_held",
                    "max_in_flight",
                    "max_sessions",
                    "max_streams",
                    "open_files",
                ],
            ),
            held: gauge("held", "Calls that wait for an answer, and running jobs."),
            streams: gauge("streams", "Open listening streams."),
            searches: zeroed_counters("searches_total", "Tool searches.", "ranking", &["words", "meaning"]),
            redis_up: gauges("redis_up", "1 while Redis answers, and takes writes and scripts.", &[]),
            store_up: gauges("store_up", "1 while the store answers.", &[]),
            sign_ins: counters("sign_ins_total", "Sign-ins at the provider, by how they ended.", &["result"]),
            token_requests: counters("token_requests_total", "Requests to /oauth/token.", &["result"]),
            registry,
        }
    }

    /// Counts a request that was refused by this key under `limits`.
    pub fn refused(&self, limit: &'static str, fault: Fault) {
        self.refusals.with_label_values(&[limit]).inc();
        if fault == Fault::Gateway {
            self.overloads.with_label_values(&[limit]).inc();
        }
    }

    /// Counts a failure, if a limit caused it.
    pub fn count_if_refused(&self, failure: &Failure) {
        if let Some(limit) = failure.limit {
            self.refused(limit, failure.fault);
        }
    }

    pub fn render(&self) -> String {
        prometheus::TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}

/// The value of a `result` label.
pub fn ok_or_error<T, E>(result: &Result<T, E>) -> &'static str {
    if result.is_ok() { "ok" } else { "error" }
}

/// Sets a gauge from any integer type, saturating.
pub fn set(gauge: &IntGauge, value: impl TryInto<i64>) {
    gauge.set(value.try_into().unwrap_or(i64::MAX));
}
