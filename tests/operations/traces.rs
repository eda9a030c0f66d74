//! Spans, as an OTLP receiver gets them.

use super::trace_context::*;
use super::*;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

struct Collector {
    url: String,
    process: Process,
}

impl Collector {
    fn start() -> Self {
        let process = Process::start(program("checks/bin/python").arg("tests/peers/ops/collector.py"));
        Self { url: output_line(&process, 0), process }
    }

    fn setup(&self, config: String) -> Setup {
        Setup::new(config).env(ENDPOINT, &self.url).env("OTEL_BSP_SCHEDULE_DELAY", "20")
    }

    /// One of the Python SDK's peers, which reports here as `service`.
    fn traced(&self, service: &str, args: &[&str]) -> Process {
        let mut command = program("py2/bin/python");
        command.arg("tests/peers/ops/traced.py").args(args);
        Process::start(command.env(ENDPOINT, &self.url).env("OTEL_SERVICE_NAME", service))
    }

    fn spans(&self) -> Vec<Value> {
        self.process.stdout().lines().skip(1).map(parse).collect()
    }

    #[track_caller]
    fn wait(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || self.spans().into_iter().find(&wanted))
    }

    #[track_caller]
    fn child_of(&self, parent: &Value) -> Value {
        self.wait("a child span", |span| span["parent"] == parent["id"] && span["trace"] == parent["trace"])
    }

    #[track_caller]
    fn served(&self, name: &str) -> Value {
        self.wait(name, |span| span["name"] == name && span["kind"] == "server")
    }
}

#[test]
fn one_trace_spans_a_real_caller_the_gateway_and_a_real_upstream() {
    let collector = Collector::start();
    let server = collector.traced("upstream", &["tests/peers/servers/py2.py", "peer", "http"]);
    let client = collector.traced("caller", &["tests/peers/clients/py2.py"]);
    let gateway = collector.setup(upstream("a", &output_line(&server, 0), "")).serve();
    gateway.wait_up("a", 1);
    client.write_line(&json!({"transport": "http", "url": gateway.mcp}).to_string());
    client
        .write_line(&json!({"op": "call", "name": "a__echo", "arguments": {"text": "private"}}).to_string());
    assert_has(output_line(&client, 1), "peer: private");

    let sent = collector.wait("the caller's span", |span| {
        span["resource"]["service.name"] == "caller" && span["attributes"]["mcp.method.name"] == "tools/call"
    });
    let served = collector.child_of(&sent);
    let attempt = collector.child_of(&served);
    let ran = collector.child_of(&attempt);
    let steps =
        [&sent, &served, &attempt, &ran].map(|it| (text(&it["resource"]["service.name"]), text(&it["kind"])));
    assert_eq!(
        steps,
        [("caller", "client"), ("trunkline", "server"), ("trunkline", "client"), ("upstream", "server")]
    );

    assert_eq!([&served["name"], &attempt["name"]], ["tools/call a__echo", "tools/call echo"]);
    for (name, value) in [
        ("mcp.method.name", "tools/call"),
        ("mcp.protocol.version", MODERN),
        ("gen_ai.tool.name", "a__echo"),
        ("gen_ai.operation.name", "execute_tool"),
    ] {
        assert_eq!(served["attributes"][name], value);
    }
    assert_eq!(attempt["attributes"]["trunkline.upstream"], "a");
    assert_eq!(served["failed"], false);
    assert_lacks(format!("{served}{attempt}"), "private");
}

#[test]
fn each_attempt_is_a_span_and_the_upstream_is_told_which() {
    let (collector, server) = (Collector::start(), Mcp::new(LEGACY));
    let backend = Backend::answering(200, json!({"success": true, "result": "done"}));
    server.read_only("lost", |call| call.cut());
    let rest = entry("direct", &backend.url, "type: rest, execute: /execute");
    let gateway = collector.setup(upstream("a", &server.url, "fallback: direct") + &rest).serve();
    let response = with_headers(post(format!("{}/v1/tools/a__lost", gateway.url), "{}")).fetch();
    assert_eq!(response.status, 200, "{}", response.text);

    let served = collector.served("tools/call a__lost");
    assert_eq!([&served["trace"], &served["parent"]], [TRACE, CALLER_SPAN]);
    assert_eq!(served["failed"], false);
    let first = &server.calls()[0];
    assert_eq!(first.json["params"]["_meta"]["traceparent"], first.header("traceparent"));
    for (request, upstream, failed) in
        [(first, "a", true), (&backend.requests_to("/execute")[0], "direct", false)]
    {
        let is_named =
            |span: &Value| request.header("traceparent") == format!("00-{TRACE}-{}-01", text(&span["id"]));
        let attempt = collector.wait("the span that the upstream was told of", is_named);
        assert_eq!(attempt["parent"], served["id"]);
        assert_eq!(attempt["attributes"]["trunkline.upstream"], upstream);
        assert_eq!(attempt["failed"], failed);
        assert_eq!(request.header("tracestate"), TRACESTATE);
    }
}

#[test]
fn failures_prompts_and_resources_follow_the_conventions() {
    let (collector, server) = (Collector::start(), Mcp::new(MODERN));
    server.tool("fails", |call| call.reply(json!({"content": [], "isError": true})));
    server.tool("hangs", |call| call.hang());
    server.answer("prompts/list", json!({"prompts": [{"name": "greet"}]}));
    server.answer("prompts/get", json!({"messages": []})).answer("resources/read", json!({"contents": []}));
    let config = upstream("a", &server.url, "tools: {hangs: {timeout: 50ms}}");
    let gateway = collector.setup(format!("audit: {{path: audit.jsonl}}\n{config}")).serve();
    let client = gateway.client(LEGACY);

    for (tool, error) in [("a__fails", "tool_error"), ("a__hangs", "timeout")] {
        client.call(tool, json!({}));
        let span = collector.served(&format!("tools/call {tool}"));
        assert_eq!((&span["failed"], &span["attributes"]["error.type"]), (&json!(true), &json!(error)));
        assert_eq!(span["parent"], "", "a call with no context starts a trace");
        eventually("its audit line", || gateway.setup.read("audit.jsonl").contains(text(&span["trace"])));
    }
    let attempt = collector.child_of(&collector.served("tools/call a__fails"));
    assert_eq!(attempt["attributes"]["error.type"], "tool_error");
    client.request("prompts/get", json!({"name": "a__greet"})).result();
    assert_eq!(collector.served("prompts/get a__greet")["attributes"]["gen_ai.prompt.name"], "a__greet");
    client.read("file:///note").result();
    assert_eq!(collector.served("resources/read")["attributes"]["mcp.resource.uri"], "file:///note");
}

#[test]
fn the_standard_variables_apply_and_the_last_spans_are_sent_at_exit() {
    let (collector, server) = (Collector::start(), Mcp::new(MODERN));
    let gateway = Setup::new(upstream("a", &server.url, ""))
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("{}/v1/traces", collector.url))
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=blue")
        .env("OTEL_SERVICE_NAME", "edge")
        .env("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=test")
        .env("OTEL_TRACES_SAMPLER", "parentbased_always_off")
        .env("OTEL_BSP_SCHEDULE_DELAY", "3600000")
        .serve();
    let client = gateway.client(MODERN);
    client.call("a__echo", json!({})).ok();
    call_with_meta(&client, "a__echo", TRACEPARENT).ok();
    gateway.signal(Signal::SIGTERM);
    gateway.wait().exits(0);

    let span = collector.served("tools/call a__echo");
    assert_eq!(span["headers"]["x-tenant"], "blue");
    assert_eq!(span["resource"]["service.name"], "edge");
    assert_eq!(span["resource"]["deployment.environment.name"], "test");
    assert!(collector.spans().iter().all(|span| span["trace"] == TRACE), "an unsampled call was reported");
    assert!(server.calls()[0].header("traceparent").ends_with("-00"));
}

#[test]
fn a_switch_turns_traces_off_quietly_and_a_bad_setting_with_a_warning() {
    let (receiver, server) = (Backend::answering(200, ""), Mcp::new(MODERN));
    for (name, value, warnings) in [
        ("OTEL_SDK_DISABLED", "true", 0),
        ("OTEL_TRACES_EXPORTER", "none", 0),
        ("OTEL_TRACES_EXPORTER", "zipkin", 1),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", 1),
        (ENDPOINT, "localhost:4318", 1),
    ] {
        let gateway =
            Setup::new(upstream("a", &server.url, "")).env(ENDPOINT, &receiver.url).env(name, value).serve();
        gateway.client(MODERN).call("a__echo", json!({})).ok();
        gateway.signal(Signal::SIGTERM);
        gateway.wait().exits(0);
        let lines = lines_at(&gateway, "warn");
        assert_eq!(lines.len(), warnings, "{name}={value}: {lines:?}");
        assert!(lines.iter().all(|line| text(&line["message"]).contains(name)), "{lines:?}");
    }
    assert!(receiver.requests().is_empty());
}

#[test]
fn a_failing_collector_is_reported_once_and_holds_up_neither_calls_nor_the_exit() {
    let (receiver, server) = (Backend::answering(400, ""), Mcp::new(MODERN));
    let setup = Setup::new(upstream("a", &server.url, "")).env(ENDPOINT, &receiver.url);
    let gateway =
        setup.env("OTEL_BSP_SCHEDULE_DELAY", "20").env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000").serve();
    let client = gateway.client(MODERN);
    let call_until = |what: &str, is_done: &dyn Fn() -> bool| {
        eventually(what, || {
            client.call("a__echo", json!({})).ok();
            is_done()
        });
    };
    call_until("several exports", &|| receiver.requests().len() >= 4);
    gateway.wait_line(&["spans are being dropped"]);
    assert_eq!(lines_at(&gateway, "warn").len(), 1);

    let (stuck, entered) = Gate::pair();
    receiver.set(move |_, out| {
        entered.open();
        out.hang();
    });
    call_until("an export that hangs", &|| stuck.is_open());
    client.call("a__echo", json!({})).ok();
    gateway.signal(Signal::SIGTERM);
    gateway.wait().exits(0);
}

#[test]
fn a_call_that_asks_the_user_and_then_succeeds_has_no_failed_span() {
    let collector = Collector::start();
    for (client_revision, server_revision) in PAIRINGS {
        let server = Mcp::new(server_revision);
        server.tool("ask", |call| call.relay_question());
        let gateway = collector.setup(upstream("a", &server.url, "")).serve();
        let client = gateway.prepare(client_revision).askable().connect();
        let params = json!({"name": "a__ask", "arguments": elicitation("Who?")});
        client.converse("tools/call", params, |_| accept("Ada")).ok();
        gateway.signal(Signal::SIGTERM);
        gateway.wait().exits(0);
    }
    let served = || collector.spans().iter().filter(|span| span["kind"] == "server").count();
    eventually("a span for each call", || served() >= PAIRINGS.len());
    assert_eq!(collector.spans().iter().find(|span| span["failed"] == true), None);
}

#[test]
fn a_json_rpc_error_puts_its_code_on_both_spans() {
    let (collector, server) = (Collector::start(), Mcp::new(MODERN));
    server.tool("fails", |call| call.error(-32050, "No"));
    let gateway = collector.setup(upstream("a", &server.url, "")).serve();
    gateway.client(MODERN).call("a__fails", "{}").error_code();
    let served = collector.served("tools/call a__fails");
    for span in [&collector.child_of(&served), &served] {
        assert_eq!(span["attributes"]["rpc.response.status_code"], "-32050");
    }
}

#[test]
fn spans_reach_a_loopback_collector_past_any_proxy_and_under_its_own_certificate() {
    let (certificates, proxy, server) =
        (Certificates::generate(), Backend::answering(502, ""), Mcp::new(MODERN));
    for tls in [None, Some(certificates.server(true))] {
        let receiver = Backend::with_tls(tls, |_, out| out.status(200));
        let setup = Setup::new(upstream("a", &server.url, ""))
            .env(ENDPOINT, &receiver.url)
            .env("OTEL_BSP_SCHEDULE_DELAY", "20");
        let files = [
            ("CERTIFICATE", &certificates.ca),
            ("CLIENT_CERTIFICATE", &certificates.cert),
            ("CLIENT_KEY", &certificates.key),
        ];
        let setup = files.into_iter().fold(setup, |setup, (name, pem)| {
            setup.file(name, pem).env(&format!("OTEL_EXPORTER_OTLP_{name}"), name)
        });
        let gateway = setup.env("HTTP_PROXY", &proxy.url).env("HTTPS_PROXY", &proxy.url).serve();
        gateway.client(MODERN).call("a__echo", "{}").ok();
        eventually("an export", || !receiver.requests_to("/v1/traces").is_empty());
    }
    assert!(proxy.requests().is_empty());
}

#[test]
fn each_of_a_scripts_calls_has_a_span_under_the_scripts() {
    let (collector, server) = (Collector::start(), Mcp::new(MODERN));
    let gateway = collector.setup(format!("scripts: true\n{}", upstream("a", &server.url, ""))).serve();
    gateway.client(MODERN).call("run_script", json!({"code": "await tools.a__echo()"})).ok();
    let inner = collector.child_of(&collector.served("tools/call run_script"));
    assert_eq!(inner["name"], "tools/call a__echo");
    assert_eq!(collector.child_of(&inner)["kind"], "client");
}
