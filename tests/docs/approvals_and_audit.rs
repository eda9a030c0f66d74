//! The manual's examples of approvals and audit, run at a company with a `billing` upstream.

use regex::Regex;

use super::{blocks, pages};
use crate::login::kit::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(repo().join("docs").join(name)).unwrap()
}

/// The first config on the page that has `part`.
fn example(name: &str, part: &str) -> Value {
    let config = blocks(&page(name), "yaml").into_iter().find(|block| block.contains(part)).unwrap();
    serde_saphyr::from_str(&config).unwrap()
}

fn start(billing: &Mcp, mut changes: Value) -> Company {
    changes["upstreams"] = json!({"billing": {"url": billing.url, "health": {"interval": "100ms"}}});
    let company = Company::start(Database::Sqlite, changes);
    company.provider.set_user("ann", json!({"groups": ["eng"], "department": "Support"}));
    company.provider.set_user("fay", json!({"groups": ["finance-leads"]}));
    company
}

fn refund(company: &Company, token: &str, arguments: &str) -> Response {
    post(company.front.at("/v1/tools/billing__refund"), arguments).bearer_auth(token).fetch()
}

#[test]
fn a_large_refund_is_announced_with_every_variable_and_waits_for_a_finance_lead() {
    let (billing, hook) = (Mcp::new(MODERN), Backend::answering(200, "{}"));
    billing.tool("refund", |call| call.echo());
    let mut body = example("approvals.md", "notify:")["approvals"]["notify"]["body"].clone();
    for found in Regex::new(r"`approval\.(\w+)`").unwrap().captures_iter(&page("approvals.md")) {
        body[&found[1]] = format!("{{{{ approval.{} }}}}", &found[1]).into();
    }
    body["sub"] = "{{ caller.sub }}".into();
    let policy = example("approvals.md", "approve:")["policy"].clone();
    let approvals = json!({"wait": "0s", "notify": {"url": hook.url, "body": body}});
    let company = start(&billing, json!({"policy": policy, "approvals": approvals}));
    let ann = company.sign_in("ann").1.access;

    assert_eq!(refund(&company, &ann, r#"{"amount":500}"#).status, 200);
    let pending = refund(&company, &ann, r#"{"amount":900}"#).json();
    assert_has(text(&pending["detail"]), text(&policy[1]["message"]));
    let url = text(&pending["url"]);
    let notice = wait_for("the notice", || hook.requests().pop()).json;
    assert_eq!(notice["text"], format!("ann@example.com wants to call billing__refund: {url}"));
    assert_eq!(notice["call_id"], pending["id"]);
    assert_eq!(["upstream", "sub"].map(|name| text(&notice[name])), ["billing", "ann"]);
    assert!(url.ends_with(&text(&notice["id"])) && notice["expires"].is_string(), "{notice}");

    let fay = company.browser("fay");
    fay.submit(&fay.open(&url), "Approve", &[]).location();
    assert_eq!(refund(&company, &ann, r#"{"amount":900}"#).status, 200);
    for event in ["requested", "approved", "used"] {
        assert_eq!(company.gateways[0].metric("trunkline_approvals_total", &[("event", event)]), 1.0);
    }
}

#[test]
fn the_audit_config_writes_the_line_shown_and_every_command_for_the_call_log_finds_it() {
    let billing = Mcp::new(MODERN);
    billing.tool("refund", |call| {
        call.reply(
            json!({"isError": true, "content": [{"type": "text", "text": "The card 4111 has expired."}]}),
        );
    });
    let audit = example("audit.md", "keep:")["audit"].clone();
    let company = start(&billing, json!({"audit": audit, "policy": [{"allow": "*"}]}));
    let ann = company.sign_in("ann").1.access;
    let newest_line = |outcome: &str| {
        wait_for("a line", || {
            parse(company.run(&["calls", "--json", "--outcome", outcome]).ok()).get(0).cloned()
        })
    };

    refund(&company, &ann, r#"{"amount":40,"card":{"number":"4111"}}"#);
    let (line, shown) = (newest_line("tool_error"), parse(&blocks(&page("audit.md"), "json")[0]));
    for name in ["door", "method", "tool", "upstream", "team", "error", "arguments"] {
        assert_eq!(line[name], shown[name], "{name}");
    }
    assert!(shown.as_object().unwrap().keys().all(|name| line.get(name).is_some()), "{line}");

    let scripts: String = pages().iter().flat_map(|(_, content)| blocks(content, "sh")).collect();
    let command = Regex::new(r"(?m)^trunkline ((?:calls|usage) .*)").unwrap();
    assert!(command.is_match(&scripts));
    for found in command.captures_iter(&scripts) {
        let words: Vec<_> = found[1].split(' ').map(|word| word.trim_matches('\'')).collect();
        assert_has(company.run(&words).ok(), "billing__refund");
    }

    billing.stop();
    company.gateways[0].wait_up("billing", 0);
    let proxied =
        post(company.front.at("/v1/tools/billing__refund"), "{}").header("x-forwarded-for", "10.0.4.7");
    proxied.bearer_auth(&ann).fetch();
    let line = newest_line("unavailable");
    assert_eq!(line["forwarded_for"], "10.0.4.7");
    assert!(line["cause"].is_string(), "{line}");
}

#[test]
fn the_manual_has_every_member_of_the_audit_line() {
    let source = std::fs::read_to_string(repo().join("gateway/src/telemetry/audit/line.rs")).unwrap();
    let (member, manual) = (Regex::new(r#"[{,]"(\w+)":"#).unwrap(), page("audit.md"));
    assert!(member.is_match(&source));
    for found in member.captures_iter(&source) {
        assert_has(&manual, format!("`{}`", &found[1]));
    }
}
