//! A gateway that uses every feature that has a metric, and calls that go well and badly through it.

use super::*;

const KEY: &str = "an-api-key-for-the-tests-0123456789";

pub struct Traffic {
    pub gateway: Gateway,
    config: String,
    _open_work: [Messages; 2],
    _servers: (Mcp, Child, [Backend; 4], Process),
}

fn scripted_server() -> Mcp {
    let server = Mcp::new(MODERN);
    for name in ["cached", "hooked", "limited", "forbidden"] {
        server.read_only(name, |call| call.echo());
    }
    server.tool("fails", |call| call.reply(json!({"content": [], "isError": true})));
    server.tool("rpc_error", |call| call.error(-32603, "Broken"));
    server.tool("hangs", |call| call.hang()).tool("waits", |call| call.hang());
    server.read_only("cut", |call| call.cut());
    server.define(json!({"name": "malformed", "inputSchema": null}), |call| call.echo());
    server
}

/// Plays a REST upstream, a hook, a token endpoint and an issuer with no keys.
fn services() -> Backend {
    Backend::new(|request, out| match request.path() {
        "/execute" => out.json(200, json!({"success": true, "result": "done"})),
        "/hook" => out.json(200, json!({"allow": true})),
        "/token" => out.json(200, json!({"access_token": "brief", "token_type": "Bearer", "expires_in": 1})),
        _ => out.json(200, json!({"keys": []})),
    })
}

impl Traffic {
    pub fn start() -> Self {
        let (server, child, services) = (scripted_server(), Child::new(LEGACY, &[]), services());
        let ((dead, dead_address), (redis_port, redis_address)) = (vacant_address(), vacant_address());
        let port = redis_address.rsplit(':').next().unwrap();
        let redis = Process::start(program("bin/valkey-server").args([
            "--bind",
            "127.0.0.1",
            "--port",
            port,
            "--save",
            "",
        ]));
        redis.wait_line(&["Ready to accept"]);
        let (provider, login) = provider();
        let (url, rest) = (&server.url, &services.url);
        let config = format!(
            "auth:
  api_keys: [{{key: {KEY}, sub: tests}}]
  jwt: [{{issuer: {ISSUER}, audience: {AUDIENCE}, jwks_url: {rest}/keys}}]
  login: {login}
cluster: {{secret: {SECRET}, redis: 'redis://{redis_address}'}}
policy: [{{allow: '*'}}, {{deny: a__forbidden, when_args: 'true'}}]
rate_limits: [{{tools: a__limited, limit: 1, window: 1h}}]
hooks: [{{url: {rest}/hook, tools: a__hooked, stages: [call]}}]
guards: [{{detect: [hidden_text], select: [a__echo], stages: [result]}}]
audit: {{path: audit.jsonl, team: caller.sub}}
limits: {{max_request: 64KiB, drain: 1s}}
endpoints: {{search: {{include: '*', discovery: search}}}}
upstreams:
  a:
    url: {url}
    health: {{failures: 1000}}
    tools: {{cached: {{cache: {{ttl: 1h}}}}, hangs: {{timeout: 50ms}}, waits: {{timeout: 10m}}}}
  dead:
    type: rest
    url: http://{dead_address}
    execute: /execute
    health: {{path: /, interval: 200ms, failures: 1}}
    fallback: direct
    tools: {{work: {{description: Works.}}}}
  direct:
    type: rest
    url: {rest}
    execute: /execute
    credentials: {{client_credentials: {{token_url: {rest}/token, client_id: gateway, client_secret: hush-hush}}}}
  by_name: {{type: rest, url: '{}', replicas: dns, execute: /execute}}
{}",
            rest.replace("127.0.0.1", "localhost"),
            child.entry("child", "")
        );
        let gateway = Gateway::serve(&config);
        gateway.wait_up("child", 1);
        let client = gateway.prepare(MODERN).token(KEY).connect();
        let open_work = [client.listen(&[]), client.begin_call("a__waits", large_arguments())];
        let job = post(format!("{}/v1/tools/a__waits", gateway.url), "{}").bearer_auth(KEY);
        assert_eq!(job.header("prefer", "respond-async").fetch().status, 202);
        let servers = (server, child, [services, dead, redis_port, provider], redis);
        Self { gateway, config, _open_work: open_work, _servers: servers }
    }

    /// A little of everything.
    pub fn round(&self) {
        let gateway = &self.gateway;
        let client = gateway.prepare(MODERN).token(KEY).connect();
        let call = |tool: &str| client.call(tool, json!({}));
        for tool in ["a__echo", "a__cached", "a__cached", "a__hooked", "dead__work"] {
            call(tool).ok();
        }
        client.call("a__echo", json!({"hidden": "\u{202e}"})).ok();
        assert_eq!(call("a__fails").result()["isError"], true);
        call("a__rpc_error").error_code();
        call("no_such_tool").error_code();
        call("a__hangs").fails("timeout");
        call("a__forbidden").fails("denied");
        for tool in ["a__cut", "child__crash"] {
            assert_eq!(call(tool).result()["isError"], true);
        }
        call("a__limited");
        call("a__limited").fails("rate_limited");

        let rest = |body: String| post(format!("{}/v1/tools/a__echo", gateway.url), body);
        assert_eq!(rest("{}".into()).bearer_auth(KEY).fetch().status, 200);
        assert_eq!(rest("{}".into()).fetch().status, 401);
        assert_eq!(rest("{}".into()).bearer_auth(token_of_an_unknown_key()).fetch().status, 401);
        assert_eq!(rest(json!({"x": "x".repeat(70_000)}).to_string()).bearer_auth(KEY).fetch().status, 413);

        assert_eq!(return_from_provider(&gateway.url, "error=access_denied").status, 403);
        let refresh = request("POST", format!("{}/oauth/token", gateway.url));
        assert_has(refresh.form(&[("grant_type", "refresh_token")]).fetch().text, "invalid_client");

        let searcher = Client::new(format!("{}/search", gateway.mcp), LEGACY).token(KEY).connect();
        searcher.call("search_tools", json!({"query": "echo"})).ok();
    }

    /// One reload that fails and one that works.
    pub fn reload(&self) {
        for (result, addition) in [("error", "no_such_key: 1"), ("ok", "page_size: 1000")] {
            self.gateway.rewrite(format!("{addition}\n{}", self.config));
            eventually(&format!("a reload that ends in {result}"), || {
                self.gateway.metric("trunkline_config_reloads_total", &[("result", result)]) > 0.0
            });
        }
    }
}

/// It sends the gateway to the issuer for keys.
fn token_of_an_unknown_key() -> String {
    use base64::prelude::*;
    let parts = [json!({"alg": "RS256", "kid": "new"}), claims(json!({})), json!("signature")];
    parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
}
