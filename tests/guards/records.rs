//! What the gateway writes about a finding: its kind, and never its value.

use super::samples::*;
use super::{FINDINGS, marker};
use crate::console::kit::*;

#[test]
fn the_audit_line_call_log_console_and_metric_name_kinds_and_no_values() {
    // With `log`, the values themselves pass, so only the masking keeps them out of the records.
    let guards = json!([{"detect": ["secrets"], "action": "log"}]);
    let company = start(Database::Sqlite, json!({"guards": guards, "audit": {"path": "audit.jsonl"}}));
    let (ann, gateway) = (token_of(&company, "ann"), &company.gateways[0]);
    let samples = &SAMPLES[..SAMPLES.len() - 1];
    assert_has(call(&company, &ann, "a__fail", json!({"text": lines(samples)})).text, secret("github_token"));

    let line = logged(&company, &["--tool", "a__fail"], 1).remove(0);
    let mut kinds: Vec<_> = samples.iter().map(|sample| sample.kind).collect();
    kinds.dedup();
    assert_eq!(line["findings"], json!(kinds));
    assert_has(text(&line["arguments"]["text"]), marker("github_token"));
    assert_has(text(&line["error"]), marker("aws_access_key"));
    assert_no_secret("the call log", &line.to_string());

    call(&company, &ann, "a__refund", r#"{"amount":1}"#);
    assert_eq!(logged(&company, &["--tool", "a__refund"], 1)[0].get("findings"), None);
    call(&company, &ann, secret("npm_token"), "{}");
    let file = wait_for("the lines", || {
        Some(gateway.setup.read("audit.jsonl")).filter(|it| it.contains("not_found"))
    });
    assert_has(&file, format!(r#""findings":{}"#, json!(kinds)));
    assert_no_secret("the audit file", &file);

    let admin = company.browser("root");
    for path in [
        "/console/calls".into(),
        format!("/console/calls/{}", text(&line["id"])),
        "/console/calls.csv".into(),
    ] {
        assert_no_secret(&path, &page_with(&admin, &path, "stripe_key").text);
    }
    assert_has(&csv_rows(&admin.open("/console/calls.csv?tool=a__fail"))[0]["findings"], "stripe_key");

    for stage in ["call", "result"] {
        assert_eq!(
            gateway.metric(FINDINGS, &[("kind", "gitlab_token"), ("stage", stage), ("action", "log")]),
            2.0
        );
    }
    assert_no_secret("the log and the metrics", &(company.log() + &gateway.admin_get("/metrics").text));
}
