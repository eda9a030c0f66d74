//! `check`: every error at once, `--strict`, `--no-secrets`, and the config's `tests`.

use std::os::unix::fs::PermissionsExt;

use super::kit::*;

#[test]
fn every_error_is_reported_at_once_and_none_that_only_follows_from_another() {
    let main = "include: [conf.d/*.yaml, {files: teams/*.yaml, delegated: true}]
page_size: many
upstreams:
  typo: {url: 'http://typo.test/mcp', timeuot: 1s, max_sessions: some}
  unset: {url: '${NOT_SET_ANYWHERE}'}
  leans: {url: 'http://leans.test/mcp', fallback: typo}
  hopes: {url: 'http://hopes.test/mcp', fallback: unparsed}
  api: {url: 'http://api.test', type: rest, openapi: absent.json}
policy:
  - {allow: '*', when: 'caller.sub =='}
  - {allow: {upstreams: [typo]}}
  - {allow: '*', deny: '*'}
tests: [{tool: a, expect: maybe}]
";
    let setup = Setup::new(main)
        .file("conf.d/a.yaml", "upstreams: {unparsed: [")
        .file("conf.d/b.yaml", "rate_limits: [{limit: 0}]\nlisten: 127.0.0.1:1")
        .file(
            "teams/crm.yaml",
            "upstreams:\n  a: {command: 'true'}\n  b: {url: 'http://b.test', timeout: 0s}",
        )
        .file(
            "teams/data.yaml",
            "upstreams: {data: {url: 'http://data.test', type: rest, openapi: data/no.json}}",
        )
        .file("teams/good.yaml", "upstreams: {good: {url: 'http://good.test/mcp'}}");
    let expected = [
        ("trunkline.yaml:2:", "page_size"),
        ("trunkline.yaml:4:", "timeuot"),
        ("trunkline.yaml:4:", "max_sessions: expected"),
        ("trunkline.yaml:5:", "NOT_SET_ANYWHERE"),
        ("trunkline.yaml:8:", "absent.json"),
        ("trunkline.yaml:10:", "when"),
        ("trunkline.yaml:12:", "one of allow, deny"),
        ("trunkline.yaml:13:", "expected one of allow"),
        ("conf.d/a.yaml:1:", ""),
        ("conf.d/b.yaml:1:", "1 or more"),
        ("conf.d/b.yaml:2:", "can't set `listen`"),
        ("teams/crm.yaml:2:", "run a command"),
        ("teams/crm.yaml:3:", "timeout"),
        ("teams/data.yaml:1:", "no.json"),
    ];
    let errors = errors_of(&setup, &[]);
    for (place, part) in expected {
        assert!(
            errors.iter().any(|it| it.starts_with(place) && it.contains(part)),
            "{place} {part}: {errors:?}"
        );
    }
    assert_eq!(errors.len(), expected.len(), "{errors:?}");

    let text = setup.run(&["check"]).exits(2);
    assert_eq!(text, errors.iter().map(|error| format!("error: {error}\n")).collect::<String>());
}

#[test]
fn strict_fails_on_a_warning_also_of_a_team() {
    let team = "upstreams: {data: {url: 'http://data.test/mcp'}}\n";
    let setup = company("policy: [{allow: {upstreams: [data]}}]", &[("data", team.into())]);
    assert_lacks(setup.run(&["check", "--strict"]).exits(0), "warning");

    setup.write("teams/data.yaml", format!("{team}policy: [{{allow: {{upstreams: [dta]}}}}]"));
    assert_has(setup.run(&["check"]).exits(0), "no upstream is named `dta`");
    assert_has(setup.run(&["check", "--strict"]).exits(1), "--strict allows no warning, and found 1");
    let output = setup.run(&["check", "--strict", "--json"]);
    let report = parse(&output.stdout);
    assert_eq!((output.status, &report["ok"]), (1, &json!(false)));
    assert_has(report["warnings"][0].to_string(), "teams/data.yaml:2");
}

const COMPANY: &str = "listen: 0.0.0.0:8443
public_url: https://mcp.example.com
tls: {cert_file: secrets/tls.crt, key_file: secrets/tls.key}
store: {url: '${DATABASE_URL}', tls: {ca_file: secrets/database-ca.pem}}
cluster: {secret: '${CLUSTER_SECRET}', redis: 'rediss://:${REDIS_PASSWORD}@redis.example.com:6379'}
auth:
  login: {issuer: 'https://login.example.com', client_id: '${CLIENT_ID}', client_secret: '${file:secrets/client}'}
  issued_keys: {}
  api_keys: [{key: '${CI_KEY}', sub: ci}, {key: '${BOT_KEY}', sub: bot}, {sha256: '${OLD_KEY_SHA256}', sub: old}]
  jwt:
    - {issuer: 'https://ci.example.com', audience: gateway, secret: '${JWT_SECRET}'}
    - {issuer: 'https://jobs.example.com', audience: gateway, jwks_file: secrets/jwks.json}
console: {admins: \"'platform' in caller.groups\"}
audit: {path: /var/log/absent/audit.jsonl, keep: 30d}
approvals: {notify: {url: '${CHAT_WEBHOOK}'}}
hooks: [{url: 'https://dlp.example.com', headers: {Authorization: 'Bearer ${HOOK_TOKEN}'}}]
policy: [{allow: '*'}]
upstreams:
  billing:
    url: https://${BILLING_HOST}:${BILLING_PORT}/mcp
    tls: {cert_file: secrets/client.crt, key_file: secrets/client.key}
    credentials: {client_credentials: {token_url: '${TOKEN_URL}', client_id: gw, client_secret: '${BILLING_SECRET}'}}
  search: {url: ['${SEARCH_A}', '${SEARCH_B}'], credentials: {signed_jwt: {key_file: secrets/signing.pem}}}
  github: {command: sh, env: {GITHUB_TOKEN: '${GITHUB_TOKEN}'}}
";

#[test]
fn no_secrets_checks_a_company_config_without_any_and_still_finds_its_faults() {
    let team = |settings: &str| upstream("data", "${TEAM_DATA__URL}", settings);
    let good = team(
        "headers: {X-Key: '${TEAM_DATA__KEY}', X-Token: '${file:data/token}'}, tls: {ca_file: data/ca.pem}",
    );
    let setup = company(COMPANY, &[("data", good)]);
    assert_has(setup.run(&["check"]).exits(2), "DATABASE_URL is not set");
    assert_has(setup.run(&["check", "--no-secrets", "--strict"]).exits(0), "is valid, with 4 upstreams");
    assert_has(setup.run(&["check", "--no-secrets", "--connect"]).exits(2), "cannot be used with");

    let mut missed = Vec::new();
    for (settings, message) in [
        ("timeuot: 1s", "timeuot"),
        ("headers: {X-Key: '${CI_KEY}'}", "only the variables TEAM_DATA__*"),
        ("headers: {X-Key: '${file:../secrets/client}'}", "only the files under data/"),
        (
            "tls: {cert_file: ../secrets/client.crt, key_file: ../secrets/client.key}",
            "only the files under data/",
        ),
        ("tls: {ca_file: ../secrets/database-ca.pem}", "only the files under data/"),
        ("credentials: {signed_jwt: {key_file: data/signing.pem}}", "signs in the gateway's name"),
    ] {
        setup.write("teams/data.yaml", team(settings));
        let errors = errors_of(&setup, &["--no-secrets"]);
        if errors.len() != 1 || !errors[0].contains(message) {
            missed.push(format!("{settings}: {errors:?}"));
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

fn with_tests(server: &Mcp, of_main: &str, of_team: &str) -> Setup {
    let policy = "policy:
  - {allow: billing__*, when: \"'eng' in caller.groups\"}
  - {deny: billing__echo, when_args: 'args.amount > 500'}
";
    let main = format!("{AUTH}{}{policy}tests:\n{of_main}", own_upstream("billing", server, ""));
    let team = format!(
        "{}policy: [{{allow: '*'}}, {{confirm: '*'}}]\ntests:\n{of_team}",
        own_upstream("data", server, "")
    );
    company(&main, &[("data", team)])
}

#[test]
fn tests_run_with_connect_and_call_nothing() {
    let server = Mcp::new(MODERN);
    let of_main = "  - {claims: {sub: ann, groups: [eng]}, tool: billing__echo, args: {amount: 900}, expect: deny}
  - {name: small refunds, claims: {sub: ann, groups: [eng]}, tool: billing__echo, args: {amount: 9}, expect: allow}
  - {claims: {sub: bob, groups: []}, tool: billing__echo, args: {amount: 9}, expect: deny}
  - {claims: {sub: ann}, tool: billing__absent, expect: unknown}
";
    let setup = with_tests(&server, of_main, "  - {claims: {sub: bob}, tool: data__echo, expect: confirm}");
    assert_has(setup.run(&["check"]).exits(0), "`tests` run only with --connect");
    assert!(server.requests().is_empty());

    let text = setup.run(&["check", "--connect"]).exits(0);
    assert_has(&text, "ok      test small refunds: billing__echo: allow");
    assert_has(&text, "ok      test teams/data.yaml:5: data__echo: confirm");
    assert_eq!(text.matches("ok      test ").count(), 5, "{text}");
    assert!(server.calls().is_empty());
}

#[test]
fn a_test_that_fails_says_why_and_fails_the_check() {
    let server = Mcp::new(MODERN);
    let of_main =
        "  - {claims: {sub: ann, groups: [eng]}, tool: billing__echo, args: {amount: 900}, expect: allow}
  - {claims: {sub: ann, groups: [eng]}, tool: billing__misspelt, expect: deny}
  - {claims: {sub: ann}, tool: data__echo, expect: confirm}
";
    let setup = with_tests(&server, of_main, "  - {claims: {sub: bob}, tool: data__echo, expect: allow}");
    let text = setup.run(&["check", "--connect"]).exits(1);
    assert_has(&text, "billing__echo: expected allow, but it is deny, since");
    assert_has(&text, "FAILED  test teams/data.yaml:5: data__echo: expected allow, but it is confirm");
    assert_has(&text, "3 of 4 tests failed");

    let report = parse(&setup.run(&["check", "--connect", "--json"]).stdout);
    assert_eq!(report["ok"], false);
    let outcomes =
        report["tests"].as_array().unwrap().iter().map(|test| json!([test["ok"], test["decision"]]));
    assert_eq!(
        Value::from_iter(outcomes),
        json!([[false, "deny"], [false, "unknown"], [true, "confirm"], [false, "confirm"]])
    );
}

/// The fake `npx` starts its server only once the command has said that it is waiting.
#[test]
fn a_command_waits_for_a_package_runner_that_is_slow_to_start() {
    let child = Child::new(LEGACY, &[]);
    let npx = "#!/bin/sh\nuntil [ -e downloaded ]; do sleep 0.02; done\nexec python3 \"$@\"\n";
    std::thread::scope(|scope| {
        for (args, expected) in [(&["check", "--connect"][..], "ok      slow"), (&["tools"], "slow__echo")] {
            let config = format!("upstreams: {{slow: {{command: npx, args: {}}}}}", json!(child.args()));
            let setup = Setup::new(config).file("bin/npx", npx);
            std::fs::set_permissions(setup.path("bin/npx"), PermissionsExt::from_mode(0o755)).unwrap();
            scope.spawn(move || {
                let path = format!("{}:{}", setup.path("bin").display(), std::env::var("PATH").unwrap());
                let command = Process::start(setup.command(args).env("PATH", path));
                command.wait_line(&["aiting for"]);
                setup.write("downloaded", "");
                assert_has(command.wait().ok(), expected);
            });
        }
    });
}
