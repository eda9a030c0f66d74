//! What a delegated file must not do. The tables go through plain `check`, which opens no connection.

use std::os::unix::fs::symlink;

use super::kit::*;

const MAIN: &str = "listen: 127.0.0.1:18080
admin: {listen: 127.0.0.1:18081}
public_url: https://gateway.test/tools
auth: {api_keys: [{key: a-key-for-this-test, sub: ci}]}
upstreams:
  billing: {url: 'http://billing.test/mcp', prefix: pay}
  ledger: {url: 'http://ledger.test/v1', type: rest}
  local: {url: 'http://127.0.0.1:18090/mcp'}
  graph: {url: 'http://graph.tools.svc.cluster.local/mcp'}
  retired: {url: 'http://retired.test/mcp', enabled: false}
endpoints: {finance: {}}
";
const OTHERS_SECRET: &str = "what-another-team-keeps";

/// A company whose team `data` is to be tried, with links that lead out of that team's folder.
fn company_with_secrets() -> Setup {
    let other = "upstreams: {crm: {url: 'http://crm.test/mcp'}}\nendpoints: {sales: {}}".into();
    let setup = company(MAIN, &[("crm", other)])
        .env("TEAM_CRM__KEY", OTHERS_SECRET)
        .env("TEAM_DATA_ENG__KEY", OTHERS_SECRET)
        .env("MAIN_KEY", OTHERS_SECRET)
        .file("secret", OTHERS_SECRET)
        .file("teams/crm/key", OTHERS_SECRET)
        .file("teams/data-eng/key", OTHERS_SECRET)
        .file("teams/crm/api.json", description(json!({"description": OTHERS_SECRET})))
        .file("teams/data/api.json", description(json!({"description": "fine"})))
        .file("teams/data/key", "its-own-key");
    symlink("../crm/key", setup.path("teams/data/link")).unwrap();
    symlink("../crm", setup.path("teams/data/folder")).unwrap();
    setup
}

/// Each case is the text of `data.yaml`, and a part of the one error that it must cause.
#[track_caller]
fn assert_each_refused(cases: impl IntoIterator<Item = (String, &'static str)>) {
    let setup = company_with_secrets();
    let mut wrong = Vec::new();
    for (text, message) in cases {
        setup.write("teams/data.yaml", &text);
        let errors = errors_of(&setup, &[]);
        let is_right = |error: &String| {
            error.starts_with("teams/data.yaml:") && error.contains(message) && !error.contains(OTHERS_SECRET)
        };
        if errors.len() != 1 || !is_right(&errors[0]) {
            wrong.push(format!("{text:?}: expected {message:?}, got {errors:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn with(settings: &str) -> String {
    upstream("data", "https://data.test/mcp", settings)
}

fn at(url: &str) -> String {
    upstream("data", url, "")
}

fn named(name: &str) -> String {
    upstream(name, "https://data.test/mcp", "")
}

fn client_credentials(token_url: &str) -> String {
    with(&format!(
        "credentials: {{client_credentials: {{token_url: '{token_url}', client_id: a, client_secret: b}}}}"
    ))
}

#[test]
fn a_file_that_keeps_to_its_own_is_valid() {
    let setup = company_with_secrets().env("TEAM_DATA__KEY", "its-own-key").file(
        "teams/data.yaml",
        "upstreams:
  data:
    url: http://billing.test/another/path
    headers: {X-A: '${TEAM_DATA__KEY}', X-B: '${file:data/key}'}
    fallback: data_spare
    tools: {find: {defaults: {id: {first_of: [{call: data_spare__me, pick: result.id}]}}}}
  data_spare: {url: 'https://gateway.test/beside-the-gateway'}
  data-api: {url: 'http://data.test', type: rest, openapi: data/api.json}
  data-scripts: {type: script, tools: {both: {description: d, uses: [data__find], script: 'return 1'}}}
endpoints: {data: {large_results: true, scripts: false}}
",
    );
    assert_eq!(errors_of(&setup, &[]), [""; 0]);
}

#[test]
fn it_cannot_set_what_is_the_main_files() {
    let cases = [
        ("auth: none", "can't set `auth`"),
        ("include: [data/*.yaml]", "can't set `include`"),
        ("hooks: [{url: 'https://data.test/hook'}]", "can't set `hooks`"),
        ("guards: [{detect: [secrets]}]", "can't set `guards`"),
        ("pins: data/own.lock", "can't set `pins`"),
        ("audit: {path: data/audit.log}", "can't set `audit`"),
        ("kubernetes: {}", "can't set `kubernetes`"),
        ("endpoints: {data: {scripts: true}}", "can't turn scripts on"),
        ("endpoints: {data: {scripts: {cpu: 1h}}}", "or change their limits"),
        ("endpoints: {data: {large_results: {ttl: 24h}}}", "can only write true or false"),
        ("policy: [{approve: '*'}]", "needs the console"),
        ("upstreams: {data: {command: 'true'}}", "can't run a command"),
        ("mcpServers: {data: {command: 'true'}}", "can't run a command"),
        ("x-base: &base {command: 'true'}\nupstreams: {data: {<<: *base}}", "can't run a command"),
    ];
    assert_each_refused(cases.map(|(text, message)| (text.to_owned(), message)));
}

#[test]
fn it_cannot_reach_a_callers_credentials_or_anothers_tools() {
    let exchange = "{token_exchange: {token_url: 'https://data.test/token', client_id: a, client_secret: b}}";
    let script =
        "upstreams: {data: {type: script, tools: {t: {description: d, uses: [pay__refund], script: '1'}}}}";
    assert_each_refused([
        (with("forward_headers: {Authorization: X-User}"), "can't pass on a caller's headers"),
        (with(&format!("credentials: {exchange}")), "can't send a caller's token anywhere"),
        (with("credentials: {signed_jwt: {key_file: data/key}}"), "signs in the gateway's name"),
        (with("credentials: {authorization_code: {resource: 'https://crm.test'}}"), "another resource"),
        (with("credentials: {authorization_code: {}}"), "`auth.login`"),
        (with("pinned: false"), "can't be exempt from `pins`"),
        (with("fallback: billing"), "fall back to `billing`, which is not in this file"),
        (with("tools: {t: {fallback: {upstream: crm}}}"), "fall back to `crm`, which is not in this file"),
        (
            with("tools: {t: {defaults: {id: {first_of: [{call: crm__me, pick: result.id}]}}}}"),
            "call `crm__me`, which is no tool of this file",
        ),
        (script.into(), "call `pay__refund`, which is no tool of this file"),
    ]);
}

#[test]
fn it_cannot_take_anothers_name_prefix_or_address() {
    let address_of_main = "its address is taken by trunkline.yaml";
    assert_each_refused([
        (named("billing"), "the name `billing` is taken by trunkline.yaml"),
        (named("Billing"), "the name `Billing` is taken by trunkline.yaml"),
        (named("pay"), "the name `pay` is taken by trunkline.yaml"),
        (named("retired"), "the name `retired` is taken by trunkline.yaml"),
        (named("crm"), "the name `crm` is taken by crm.yaml"),
        (named("crm__admin"), "can't name a delegated upstream"),
        (named("crm_"), "can't name a delegated upstream"),
        (with("prefix: pay"), "the prefix `pay` is taken by trunkline.yaml"),
        (with("prefix: crm"), "the prefix `crm` is taken by crm.yaml"),
        (with("prefix: crm__x"), "with single `_` between them"),
        (with("prefix: ''"), "can't do without a prefix"),
        ("endpoints: {finance: {}}".into(), "endpoints.finance: this name is taken by trunkline.yaml"),
        ("endpoints: {sales: {}}".into(), "endpoints.sales: this name is taken by crm.yaml"),
        (at("http://crm.test/mcp"), "its address is taken by crm.yaml"),
        (at("http://BILLING.test.:80//%6dcp/?x=1"), address_of_main),
        (at("http://ledger.test/any/path"), address_of_main),
        (at("http://localhost:18090/mcp"), address_of_main),
        (at("http://graph.tools/mcp"), address_of_main),
        (upstream("data", "http://billing.test/other", "type: rest"), address_of_main),
    ]);
}

#[test]
fn it_cannot_point_at_the_gateway_or_a_link_local_address() {
    let (own, link_local) =
        ("can't point at the gateway's own listeners", "can't reach a link-local address");
    assert_each_refused([
        (at("http://127.0.0.1:18080/mcp"), own),
        (at("http://localhost:18081/status.json"), own),
        (at("http://[::1]:18081/"), own),
        (at("http://0.0.0.0:18081/"), own),
        (at("https://gateway.test/tools/mcp"), own),
        (client_credentials("http://127.0.0.1:18080/oauth/token"), own),
        (at("http://169.254.0.9/mcp"), link_local),
        (at("http://0xa9fe0009/mcp"), link_local),
        (at("http://[::ffff:169.254.0.9]/mcp"), link_local),
        (at("http://[fe80::9]/mcp"), link_local),
        ("upstreams: {data: {url: ['http://data.test', 'http://169.254.0.9']}}".into(), link_local),
        (with("type: rest, openapi: 'http://169.254.0.9/api.json'"), link_local),
        (client_credentials("https://169.254.0.9/token"), link_local),
        (with("type: rest, health: {path: '//other.test/x'}"), "can't probe another host"),
        ("upstreams: {data: {type: rest, openapi: data/api.json}}".into(), "add `url`"),
    ]);
}

#[test]
fn it_cannot_read_anothers_variables_or_files() {
    let (variables, files) =
        ("may read only the variables TEAM_DATA__*", "may read only the files under data/");
    let header = |value: &str| with(&format!("headers: {{X-A: '{value}'}}"));
    let script = "upstreams: {data: {type: script, tools: {t: {description: d, file: crm/key}}}}";
    assert_each_refused([
        (header("${MAIN_KEY}"), variables),
        (header("${TEAM_CRM__KEY}"), variables),
        (header("${TEAM_DATA_ENG__KEY}"), variables),
        (header("${TEAM_DATA__UNSET:-${MAIN_KEY}}"), variables),
        (with("enabled: '${MAIN_KEY}'"), variables),
        (header("${file:crm/key}"), files),
        (header("${file:crm/absent}"), files),
        (header("${file:data-eng/key}"), files),
        (header("${file:../secret}"), files),
        (header("${file:data/../crm/key}"), files),
        (header("${file:data/link}"), files),
        (header("${file:data/folder/key}"), files),
        (with("tls: {ca_file: crm/key}"), files),
        (with("type: rest, openapi: crm/api.json"), files),
        (script.into(), files),
    ]);
}

#[test]
fn a_link_an_absolute_path_or_a_reference_does_not_lead_out_of_the_folder() {
    let setup = company_with_secrets();
    let only_error = || {
        let errors = errors_of(&setup, &[]);
        assert_eq!(errors.len(), 1, "{errors:?}");
        errors[0].clone()
    };
    let absolute = setup.path("secret");
    setup.write("teams/data.yaml", with(&format!("headers: {{X-A: '${{file:{}}}'}}", absolute.display())));
    assert_has(only_error(), "only the files under data/");

    setup.write("teams/data.yaml", with("type: rest, openapi: data/api.json"));
    let reference = json!({"$ref": "../crm/api.json#/paths/~1x"});
    let api = json!({"openapi": "3.0.3", "info": {"title": "t", "version": "1"}, "paths": {"/x": reference}});
    setup.write("teams/data/api.json", api.to_string());
    assert_has(setup.run(&["check", "--strict"]).exits(1), "only the files under data/");

    setup.write("teams/data.yaml", "");
    symlink("crm", setup.path("teams/spy")).unwrap();
    setup.write("teams/spy.yaml", with("headers: {X-A: '${file:spy/key}'}"));
    assert_has(only_error(), "only the files under spy/");
}

#[test]
fn no_file_name_gives_a_team_anothers_variables() {
    let setup =
        company("", &[("data-eng", String::new()), ("data_eng", String::new()), ("data__x", String::new())]);
    let errors = errors_of(&setup, &[]);
    let [unfit, twin] = &errors[..] else { panic!("{errors:?}") };
    assert_has(unfit, "teams/data__x.yaml:1: name a delegated file after its team");
    assert_has(twin, "the variables TEAM_DATA_ENG__* are also those of data-eng.yaml");
}

#[test]
fn both_listeners_refuse_a_delegated_upstream_that_points_at_them() {
    let gateway = company("", &[]).serve();
    let client = gateway.client(MODERN);
    let fetching = |name: &str, url: &str, path: &str| {
        upstream(
            name,
            url,
            &format!("type: rest, tools: {{get: {{description: d, request: {{path: {path}}}}}}}"),
        )
    };
    let listeners = [("admin", &gateway.admin, "/status.json"), ("public", &gateway.url, "/v1/tools")];
    for (team, url, path) in listeners {
        gateway.setup.write(&team_file(team), fetching(team, url, path));
    }
    wait_tools(&client, &["admin__get", "public__get"]);
    for (team, ..) in listeners {
        let reply = client.call(&format!("{team}__get"), "{}");
        assert_eq!(reply.result()["isError"], true, "{}", reply.raw);
        assert_has(reply.raw, "can't point at the gateway's own listeners");
    }

    gateway.setup.write("teams/public.yaml", upstream("looped", &gateway.mcp, ""));
    gateway.wait_log("looped", "403");
    gateway.rewrite(fetching("own", &gateway.admin, "/status.json"));
    wait_tools(&client, &["own__get"]);
    assert_has(client.call("own__get", "{}").text(), "catalog_version");
}
