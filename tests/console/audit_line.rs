//! The members of an audit line that say who called, and why it failed.

use super::kit::*;

#[test]
fn a_line_names_the_person_their_team_their_client_and_the_rule() {
    let audit = json!({"path": "audit.jsonl", "claims": ["email", "groups"]});
    let company =
        start(Database::Sqlite, json!({"audit": audit, "policy": [{"name": "everyone", "allow": "*"}]}));
    let gateway = &company.gateways[0];
    gateway.prepare(LEGACY).token(&token_of(&company, "ann")).connect().call("a__refund", "{}").ok();
    let line = logged(&company, &[], 1).remove(0);
    let caller =
        json!({"iss": company.provider.issuer, "sub": "ann", "email": "ann@example.com", "groups": ["eng"]});
    assert_eq!(line["caller"], caller);
    assert_eq!(
        ["team", "client", "address", "rule_name"].map(|name| text(&line[name])),
        ["eng", "Test client", "127.0.0.1", "everyone"]
    );
    eventually("the file to have the same line", || parse(&company.setup.read("audit.jsonl")) == line);
    let labels = [("team", "eng"), ("upstream", "a"), ("outcome", "ok")];
    assert_eq!(gateway.metric("trunkline_team_calls_total", &labels), 1.0);
}

#[test]
fn a_gateway_error_gives_the_id_of_its_line_at_every_door() {
    let deny = json!({"deny": "a__refund", "when_args": "true"});
    let company = start(Database::Sqlite, json!({"policy": policy([deny])}));
    let replies = everywhere(&company.gateways[0], &token_of(&company, "ann"), "a__refund", "{}", "denied");
    for (line, reply) in logged(&company, &[], DOORS.len()).iter().rev().zip(replies) {
        assert_has(reply, format!(r#""id":{}"#, line["id"]));
    }
}

#[test]
fn a_failure_has_its_masked_error_and_status_and_a_hidden_tool_says_so() {
    let backend = Backend::answering(422, json!({"error": "no such card"}));
    let rest = json!({"type": "rest", "url": backend.url, "tools": {"pay": {"request": {"method": "POST", "path": "/pay"}}}});
    let company = start(Database::Sqlite, json!({"upstreams": {"r": rest}, "audit": {"mask": ["card"]}}));
    let bob = token_of(&company, "bob");
    let error = format!("4111-1111 is not valid, and {PROVIDER_SECRET} is a secret. {}", "é".repeat(600));
    call(&company, &bob, "a__fail", json!({"card": "4111-1111", "text": error}));
    for tool in ["r__pay", "a__payroll", "a__nothing"] {
        call(&company, &bob, tool, "{}");
    }
    call(&company, "not-a-token", "a__echo", "{}");

    let [sign_in, unknown, hidden, refused, failed] = &logged(&company, &[], 5)[..] else { unreachable!() };
    let error = text(&failed["error"]);
    assert!(error.contains("is not valid") && error.len() <= 512, "{error}");
    assert_lacks(&error, "4111");
    assert_lacks(&error, PROVIDER_SECRET);
    assert_eq!(refused["status"], 422);
    assert_eq!((&hidden["hidden"], &hidden["rule_name"]), (&json!(true), &json!("no-payroll-for-sales")));
    assert_eq!((&unknown["outcome"], unknown.get("hidden")), (&hidden["outcome"], None));
    assert!(sign_in["reason"].is_string(), "{sign_in}");
}

#[test]
fn arguments_are_kept_for_the_chosen_tools_masked_and_cut() {
    let audit = json!({"arguments": "a__ref*", "mask": ["card.number", "items.*.pin"]});
    let company = start(Database::Sqlite, json!({"audit": audit}));
    let ann = token_of(&company, "ann");
    let arguments =
        json!({"amount": 1, "card": {"number": "4111", "kind": "visa"}, "items": [{"pin": 7531}]});
    let long = json!({"amount": 1, "note": "n".repeat(20_000)}).to_string();
    call(&company, &ann, "a__payroll", &arguments);
    call(&company, &ann, "a__refund", &arguments);
    call(&company, &ann, "a__refund", &long);

    let [cut, masked, unchosen] = &logged(&company, &[], 3)[..] else { unreachable!() };
    assert_eq!(unchosen.get("arguments"), None);
    assert_eq!(masked["arguments"]["card"]["kind"], "visa");
    for secret in ["4111", "7531"] {
        assert_lacks(masked["arguments"].to_string(), secret);
    }
    assert_eq!(
        (text(&cut["arguments"]), &cut["arguments_bytes"]),
        (long[..16 << 10].into(), &json!(long.len()))
    );
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, long.as_bytes());
    assert_eq!(
        cut["arguments_sha256"],
        digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    );
}

#[test]
fn the_team_metric_takes_two_hundred_teams() {
    let server = Mcp::new(MODERN);
    let audit = "audit: {path: audit.jsonl, team: caller.sub}\n";
    let gateway = Gateway::serve(format!("{AUTH}{audit}{}", upstream("a", &server.url, "")));
    for team in 0..205 {
        gateway.client_as(MODERN, &format!("team-{team}")).call("a__echo", "{}").ok();
    }
    let count = |team| gateway.metric("trunkline_team_calls_total", &[("team", team)]);
    assert_eq!(["team-199", "team-200", "other"].map(count), [1.0, 0.0, 5.0]);
}
