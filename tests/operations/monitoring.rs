//! The dashboard and the alert rules, against a real Prometheus.

use std::collections::BTreeSet;

use regex::Regex;

use super::prometheus::Prometheus;
use super::traffic::Traffic;
use super::*;

/// These must have data, but it may be zero: the audit file keeps up, key fetches are rationed, the gateway
/// is not full, and its credentials are good.
const QUIET: [&str; 4] = [
    "trunkline_audit_dropped_total",
    "trunkline_key_fetches_total",
    "trunkline_overloads_total",
    "trunkline_upstream_credential_refused",
];

fn dashboard() -> Value {
    parse(&source("deploy/monitoring/dashboard.json"))
}

/// Fills in the variables as Grafana does when all upstreams and tools are chosen.
fn resolve(query: &str) -> String {
    let values = [("$job", "trunkline"), ("$upstream", ".*"), ("$tool", ".*"), ("$__rate_interval", "5m")];
    let query = values.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value));
    assert_lacks(&query, "$");
    query
}

fn metric_names(text: &str) -> BTreeSet<String> {
    let name = Regex::new(r"\b(trunkline|process)_[a-z_]+").unwrap();
    name.find_iter(text).map(|found| found.as_str().trim_end_matches("_bucket").to_owned()).collect()
}

fn rules() -> Vec<Value> {
    items(&yaml(&source("deploy/monitoring/alerts.yml"))["groups"][0]["rules"]).to_vec()
}

#[test]
fn under_mixed_traffic_with_faults_every_dashboard_query_has_data() {
    let traffic = Traffic::start();
    let prometheus = Prometheus::scraping(&traffic.gateway.admin);
    eventually("a first scrape", || prometheus.values("up") == [1.0]);
    traffic.reload();

    let dashboard = dashboard();
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let targets: Vec<_> = targets.collect();
    let mut waiting: Vec<String> = targets.iter().map(|target| resolve(text(&target["expr"]))).collect();
    let start = Instant::now();
    while !waiting.is_empty() {
        assert!(start.elapsed() < 3 * PATIENCE, "no data for: {waiting:#?}");
        traffic.round();
        waiting.retain(|query| {
            let may_be_zero = QUIET.iter().any(|name| query.contains(name));
            !prometheus.values(query).iter().any(|value| *value > 0.0 || (may_be_zero && *value == 0.0))
        });
        std::thread::sleep(Duration::from_millis(200));
    }

    let label = Regex::new(r"\{\{(\w+)\}\}").unwrap();
    for target in targets {
        let data = prometheus.api("query", &[("query", &resolve(text(&target["expr"])))]);
        for name in label.captures_iter(text(&target["legendFormat"])) {
            let is_set = |series: &Value| series["metric"][&name[1]].is_string();
            assert!(items(&data["result"]).iter().any(is_set), "no {} label in {target}", &name[1]);
        }
    }
    for variable in items(&dashboard["templating"]["list"]).iter().filter(|it| it["type"] == "query") {
        let arguments = text(&variable["query"]).trim_start_matches("label_values(").trim_end_matches(')');
        let (series, label) = arguments.rsplit_once(", ").unwrap();
        let choices = prometheus.api(&format!("label/{label}/values"), &[("match[]", &resolve(series))]);
        assert!(!items(&choices).is_empty(), "nothing to choose for {label}");
    }
    traffic.gateway.rewrite("no_such_key: 1");
    for alert in ["TrunklineUpstreamDown", "TrunklineReloadFailed", "TrunklineToolsMissing"] {
        eventually(alert, || !prometheus.values(&format!("ALERTS{{alertname='{alert}'}}")).is_empty());
    }
}

#[test]
fn promtool_accepts_the_metrics_and_the_manual_and_rules_name_only_real_ones() {
    let traffic = Traffic::start();
    traffic.round();
    eventually("a restart", || traffic.gateway.metric("trunkline_upstream_restarts_total", &[]) > 0.0);
    let page = traffic.gateway.admin_get("/metrics").text;

    let promtool = Process::start(program("bin/promtool").args(["check", "metrics"]));
    promtool.write_line(page.trim_end());
    promtool.close_input();
    promtool.wait().ok();

    let declared: String =
        page.lines().filter(|line| line.starts_with("# TYPE")).collect::<Vec<_>>().join("\n");
    let served = metric_names(&declared);
    assert_eq!(metric_names(&source("docs/operations.md")), served);
    for rule in rules() {
        assert!(
            metric_names(text(&rule["expr"])).is_subset(&served),
            "an unknown metric in {}",
            rule["alert"]
        );
    }
}

#[test]
fn each_alert_fires_and_stays_quiet_when_it_should_and_says_what_to_do() {
    finish(program("bin/promtool").args(["check", "rules", "deploy/monitoring/alerts.yml"])).ok();
    finish(program("bin/promtool").args(["test", "rules", "tests/operations/alerts.yml"])).ok();

    let (cases, manual) = (yaml(&source("tests/operations/alerts.yml")), source("docs/operations.md"));
    // The first check of the first case whose name starts so.
    let check_of = |start: String| {
        let case = items(&cases["tests"]).iter().find(|case| text(&case["name"]).starts_with(start.as_str()));
        case.unwrap_or_else(|| panic!("no case is named \"{start} ...\""))["promql_expr_test"][0].clone()
    };
    for rule in rules() {
        let name = text(&rule["alert"]);
        let firing = check_of(format!("{name} fires when"));
        assert_has(text(&firing["expr"]), "ALERTS{alertstate=\"firing\"}");
        assert_has(text(&firing["exp_samples"][0]["labels"]), format!("alertname=\"{name}\""));
        let quiet = check_of(format!("{name} stays quiet for"));
        assert_eq!(text(&quiet["expr"]), "count_over_time(ALERTS{alertstate=\"firing\"}[1h])");
        assert_eq!(quiet["exp_samples"], json!([]), "{name}");
        assert_has(&manual, format!("`{name}`"));
        assert!(!text(&rule["annotations"]["description"]).is_empty());
    }
}

#[test]
fn the_dashboard_keeps_to_built_in_panels_that_do_not_overlap() {
    let (mut ids, mut cells) = (BTreeSet::new(), BTreeSet::new());
    for panel in items(&dashboard()["panels"]) {
        let title = &panel["title"];
        assert!(["row", "stat", "timeseries", "state-timeline"].contains(&text(&panel["type"])), "{title}");
        assert!(ids.insert(panel["id"].as_u64()), "{title} repeats an id");
        assert!(panel["type"] == "row" || panel["datasource"]["uid"] == "${datasource}", "{title}");
        let [x, y, w, h] = ["x", "y", "w", "h"].map(|side| panel["gridPos"][side].as_u64().unwrap());
        for cell in (x..x + w).flat_map(|x| (y..y + h).map(move |y| (x, y))) {
            assert!(cell.0 < 24 && cells.insert(cell), "{title} overlaps another, or the edge");
        }
    }
}

#[test]
fn a_sign_in_is_counted_by_the_result_that_the_alert_looks_for() {
    let (_provider, login) = provider();
    let gateway = Gateway::serve(format!("auth: {{login: {login}}}"));
    let rule = rules().into_iter().find(|rule| rule["alert"] == "TrunklineSignInsFailing").unwrap();
    // The provider's answer, the result, and whether the alert counts it. The provider's token endpoint is down.
    for (answer, result, is_failure) in [
        ("error=access_denied", "access_denied", false),
        ("error=unauthorized_client", "server_error", true),
        ("code=1", "temporarily_unavailable", true),
        ("no=code", "invalid_request", false),
    ] {
        return_from_provider(&gateway.url, answer);
        assert_eq!(gateway.metric("trunkline_sign_ins_total", &[("result", result)]), 1.0, "{answer}");
        assert_eq!(text(&rule["expr"]).contains(result), is_failure, "{result}");
    }
}
