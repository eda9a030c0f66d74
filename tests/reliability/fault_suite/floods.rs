//! Promise 6: whatever callers and upstreams do, memory stays under 64 MiB, plus the catalog, 32 KiB a connection,
//! `cache.max_size` and 1.25 times `limits.max_buffered`.
//!
//! Each flood runs at its usual size, and in a long run then at ten times that, against the same gateway.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::{figure, long_run};
use crate::reliability::kit::*;
use crate::support::*;

const MIB: usize = 1 << 20;
const MAX_BUFFERED: usize = 128 * MIB;
const CACHE_SIZE: usize = 16 * MIB;
/// What `docs/reliability.md` allows for callers' own catalogs.
const CALLER_CATALOGS_SIZE: usize = 128 * MIB;

fn sizes() -> Vec<usize> {
    if long_run().is_some() { vec![1, 10] } else { vec![1] }
}

fn limits() -> String {
    format!(
        "limits: {{max_buffered: {MAX_BUFFERED}, write_timeout: 2m, header_timeout: 2m}}\ncache: {{max_size: {CACHE_SIZE}}}\n"
    )
}

/// Promise 6 for one process, enforced by a cgroup where one can be made, and always checked by its peak.
struct Promise {
    pid: u32,
    bytes: usize,
    cap: Option<MemoryCap>,
}

impl Promise {
    fn of(pid: u32, connections: usize, catalog: usize) -> Self {
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
        let bytes = 64 * MIB + catalog + connections * (32 << 10) + CACHE_SIZE + MAX_BUFFERED / 4 * 5;
        Self { pid, bytes, cap: MemoryCap::put_on(pid, bytes) }
    }

    #[track_caller]
    fn check(&self, flood: &str, times: usize) {
        let (peak, promised) = (Vitals::of(self.pid).peak_mib, (self.bytes / MIB) as f64);
        let method =
            if self.cap.is_some() { "capped by a cgroup" } else { "judged by peak resident memory alone" };
        let report = format!("{flood}, x{times}: peak {peak:.0} MiB of {promised} promised, {method}");
        assert!(peak < promised, "{report}");
        println!("{report}");
        figure(report);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Door {
    Rest,
    Modern,
    ModernWithProgress,
    Legacy,
}

const HTTP_DOORS: [Door; 4] = [Door::Rest, Door::Modern, Door::ModernWithProgress, Door::Legacy];

impl Door {
    /// The bytes of one call. `arguments` go in last, so that large ones are not parsed here.
    fn request(self, gateway: &Gateway, tool: &str, arguments: &str) -> Vec<u8> {
        let placeholder = json!({"placeholder": 0});
        let request = match self {
            Door::Rest => rest_call(gateway, tool, &placeholder),
            Door::Modern => gateway.client(MODERN).post_call(tool, &placeholder),
            Door::Legacy => gateway.client(LEGACY).post_call(tool, &placeholder),
            Door::ModernWithProgress => {
                let client = gateway.client(MODERN);
                client.post(client.envelope(1, "tools/call", with_progress(tool, placeholder.clone())))
            }
        };
        as_bytes(request, |body| body.replace(&placeholder.to_string(), arguments))
    }
}

fn send_many(gateway: &Gateway, request: &[u8], count: usize) -> Vec<Socket> {
    let send = |_| {
        let mut socket = Socket::open(gateway);
        socket.send(request);
        socket
    };
    (0..count).map(send).collect()
}

/// Sends `count` requests from `at_once` threads, and gives the start of each reply.
fn exchange_many(gateway: &Gateway, request: &[u8], at_once: usize, count: usize) -> Vec<Response> {
    let exchange = || send_many(gateway, request, 1).remove(0).skim();
    std::thread::scope(|scope| {
        let senders: Vec<_> = (0..at_once)
            .map(|_| scope.spawn(|| (0..count / at_once).map(|_| exchange()).collect::<Vec<_>>()))
            .collect();
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    })
}

fn wait_until_still(pid: u32) {
    let mut still_polls = 0;
    after_long_work("the gateway to run out of work", || {
        assert!(is_alive(pid.into()), "the gateway was killed, as it is at its cap");
        still_polls = if is_asleep(pid) { still_polls + 1 } else { 0 };
        still_polls == 20
    });
}

#[track_caller]
fn wait_until_all_is_given_back(gateway: &Gateway) {
    eventually("every buffer to be given back", || gateway.metric("trunkline_buffered_bytes", &[]) == 0.0);
}

/// The text of every large result, by which a reply that was not refused is known.
const FILLER: &str = "xxxxxxxxxxxxxxxx";
static FILLER_CHUNK: LazyLock<String> = LazyLock::new(|| FILLER.repeat(4096));

#[track_caller]
fn assert_served_or_refused_by_name(reply: &str) {
    assert!(reply.contains(FILLER) || reply.contains("limits.max_buffered"), "{reply:.1000}");
}

/// Writes `before`, `size` bytes of filler and `after`, without holding them.
fn pour(out: &mut Responder, before: &str, size: usize, after: &str) {
    out.chunk(before);
    (0..size / FILLER_CHUNK.len()).for_each(|_| out.chunk(&*FILLER_CHUNK));
    out.chunk(after);
}

/// Its tool `large` gives a text of `size` bytes: as an event after one of progress, if the call asks for that.
fn large_result_server(revision: &'static str, size: usize) -> Mcp {
    let server = Mcp::new(revision);
    server.read_only("large", move |call| {
        if revision == SSE_2024 {
            return call.text(FILLER.repeat(size / FILLER.len()));
        }
        call.progress(1);
        let response = call.response(json!({"content": [{"type": "text", "text": "FILLER"}]}));
        let (before, after) = response.split_once("FILLER").unwrap();
        if call.out.is_streaming() {
            pour(call.out, &format!("data: {before}"), size, &format!("{after}\n\n"));
        } else {
            pour(call.out.begin("application/json"), before, size, after);
        }
    });
    server
}

/// Results of 8 MiB that fill a quarter of the budget. Each refusal makes room, so a flood must not end with all refused.
const MIN_SERVED: usize = MAX_BUFFERED / 4 / (8 * MIB);

fn flood_with_unread_results(gateway: &Gateway, doors: &[Door], arguments: &str, count: usize, name: &str) {
    let promise = Promise::of(gateway.pid, 2 * count * sizes().last().unwrap(), 0);
    for times in sizes() {
        for door in doors {
            let sockets = send_many(gateway, &door.request(gateway, "a__large", arguments), count * times);
            wait_until_still(gateway.pid);
            let replies: Vec<_> = sockets.into_iter().map(|socket| socket.skim().text).collect();
            replies.iter().for_each(|reply| assert_served_or_refused_by_name(reply));
            let served = replies.iter().filter(|reply| reply.contains(FILLER)).count();
            assert!(served >= MIN_SERVED, "only {served} were served at {door:?}");
            wait_until_all_is_given_back(gateway);
        }
        promise.check(&format!("{count} unread results of 8 MiB from {name}"), times);
    }
}

#[test]
fn unread_results_at_each_http_door() {
    let server = large_result_server(MODERN, 8 * MIB);
    let gateway = Gateway::serve(limits() + &upstream("a", &server.url, NO_HEALTH));
    flood_with_unread_results(&gateway, &HTTP_DOORS, "{}", 80, "an MCP server");
}

#[test]
fn unread_results_from_a_rest_api() {
    let api = Backend::new(|_, out| pour(out.begin("application/json"), r#"{"text":""#, 8 * MIB, r#""}"#));
    let settings =
        format!("type: rest, tools: {{large: {{request: {{method: GET, path: /}}}}}}, {NO_HEALTH}");
    let gateway = Gateway::serve(limits() + &upstream("a", &api.url, &settings));
    flood_with_unread_results(&gateway, &[Door::Rest, Door::Modern], "{}", 80, "a REST API");
}

/// One stream carries all replies in turn, so the gateway must read every byte. Fewer calls make the same flood.
#[test]
fn unread_results_from_a_child_and_from_an_sse_server() {
    let gateway = Gateway::serve(format!("{}upstreams:\n{}", limits(), unruly_child("a", "timeout: 5m")));
    wait_listed(&gateway.client(MODERN), "a__large");
    flood_with_unread_results(&gateway, &[Door::Rest], "{}", 24, "a child");

    let server = large_result_server(SSE_2024, 8 * MIB);
    let gateway = Gateway::serve(
        limits() + &upstream("a", &server.url, &format!("timeout: 5m, max_concurrency: 400, {NO_HEALTH}")),
    );
    flood_with_unread_results(&gateway, &[Door::Rest], "{}", 6, "an HTTP+SSE server");
}

#[test]
fn unread_results_at_the_sse_door() {
    let server = large_result_server(MODERN, 8 * MIB);
    let gateway = Gateway::serve(limits() + &upstream("a", &server.url, NO_HEALTH));
    let promise = Promise::of(gateway.pid, 3 * 80 * sizes().last().unwrap(), 0);
    for times in sizes() {
        let clients: Vec<_> = (0..80 * times).map(|_| gateway.client(SSE_2024)).collect();
        for client in &clients {
            let posted = client.post_call("a__large", "{}").fetch();
            assert!(posted.status == 202 || posted.text.contains("limits.max_buffered"), "{}", posted.text);
        }
        wait_until_still(gateway.pid);
        promise.check("80 unread results of 8 MiB at /sse", times);
        drop(clients);
        wait_until_all_is_given_back(&gateway);
    }
}

#[test]
fn unread_results_at_the_stdio_door() {
    let server = large_result_server(MODERN, 8 * MIB);
    let setup = Setup::new(limits() + &upstream("a", &server.url, NO_HEALTH));
    let mut command = setup.command(&["serve", "--stdio"]);
    let mut gateway =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut replies) =
        (gateway.stdin.take().unwrap(), BufReader::new(gateway.stdout.take().unwrap()).lines());
    let (promise, client) =
        (Promise::of(gateway.id(), 80 * sizes().last().unwrap(), 0), Client::new("", MODERN));
    for times in sizes() {
        let calls: String = (0..80 * times)
            .map(|id| client.envelope(id, "tools/call", call_params("a__large", "{}")) + "\n")
            .collect();
        std::thread::scope(|scope| {
            scope.spawn(|| input.write_all(calls.as_bytes()).unwrap());
            wait_calls(&server, 1);
            wait_until_still(gateway.id());
            replies
                .by_ref()
                .take(80 * times)
                .for_each(|reply| assert_served_or_refused_by_name(&reply.unwrap()));
        });
        promise.check("80 unread results of 8 MiB at the stdio door", times);
    }
    drop(input);
    assert!(gateway.wait().unwrap().success());
}

#[test]
fn batches_of_cached_results() {
    let server = large_result_server(MODERN, 10 * MIB);
    let gateway =
        Gateway::serve(limits() + &upstream("a", &server.url, "tools: {large: {cache: {ttl: 1h}}}"));
    let promise = Promise::of(gateway.pid, 20, 0);
    assert_has(rest_call(&gateway, "a__large", "{}").fetch().text, FILLER);
    let rest_batch = json!({"calls": vec![json!({"tool_name": "a__large", "parameters": {}}); 100]});
    let client = gateway.client(MARCH_2025);
    let calls: Vec<_> =
        (0..100).map(|id| client.envelope(id, "tools/call", call_params("a__large", "{}"))).collect();
    let batches = [
        post(format!("{}/v1/batch", gateway.url), rest_batch),
        client.post(format!("[{}]", calls.join(","))),
    ];
    let batches = batches.map(|batch| as_bytes(batch, |body| body));
    for times in sizes() {
        for batch in &batches {
            let sockets = send_many(&gateway, batch, times);
            wait_until_still(gateway.pid);
            sockets
                .into_iter()
                .for_each(|socket| assert_served_or_refused_by_name(&socket.start_of_reply().text));
        }
        promise.check("a batch of 100 cached results of 10 MiB", times);
    }
    assert_eq!(server.calls().len(), 1, "the results were cached");
}

#[test]
fn large_writes_to_frozen_upstreams() {
    let ledger = Ledger::new();
    let (backend, child) = (ProcessBackend::start(MODERN, &ledger), Child::new(LEGACY, &[]));
    let settings = format!("timeout: 300ms, max_timeout: 1h, {NO_HEALTH}");
    let config = limits()
        + &upstream("http", &backend.mcp, &settings)
        + &entry(
            "rest",
            &backend.url,
            &format!(
                "type: rest, tools: {{write: {{request: {{method: POST, path: /, body: '{{{{ args }}}}'}}, params: {{padding: {{type: string}}}}}}}}, {settings}"
            ),
        )
        + &child.entry("child", &settings);
    let gateway = Gateway::serve(config);
    wait_listed(&gateway.client(MODERN), "child__echo");
    let (promise, descriptors) = (Promise::of(gateway.pid, 200, 0), Vitals::of(gateway.pid).descriptors);
    backend.suffer(Fault::Freeze);
    let child_pid = Pid::from_raw(child.starts()[0] as i32);
    kill(child_pid, Signal::SIGSTOP).unwrap();
    let arguments = padded(15 * MIB);
    for times in sizes() {
        for (door, tool) in
            [(Door::Rest, "http__write"), (Door::Modern, "rest__write"), (Door::Legacy, "child__echo")]
        {
            for reply in exchange_many(&gateway, &door.request(&gateway, tool, &arguments), 90, 90 * times) {
                // A client that is refused in mid-request may see its connection reset before it reads why.
                let is_explained =
                    ["limits.max_buffered", "timeout"].iter().any(|cause| reply.text.contains(cause));
                assert!(is_explained || reply.status == 0, "{}", reply.text);
            }
        }
        promise.check("90 writes of 15 MiB to frozen upstreams", times);
    }
    // Only the one line that is partly in the child's pipe must be kept.
    eventually("the bodies and sockets of the calls to be given back", || {
        gateway.metric("trunkline_buffered_bytes", &[]) < (32 * MIB) as f64
            && Vitals::of(gateway.pid).descriptors < descriptors + 16
    });
    kill(child_pid, Signal::SIGCONT).unwrap();
    backend.suffer(Fault::Kill);
}

#[test]
fn requests_that_parse_to_many_values() {
    let server = Mcp::new(MODERN);
    let schema =
        json!({"type": "object", "properties": {"list": {"type": "array", "items": {"type": "string"}}}});
    server.define(json!({"name": "strings", "inputSchema": schema}), |call| call.text("ran"));
    let gateway =
        Gateway::serve(limits() + &upstream("a", &server.url, "tools: {strings: {validate: true}}"));
    let promise = Promise::of(gateway.pid, 80, 0);
    let numbers = format!(r#"{{"list":[{}1]}}"#, "1,".repeat(900_000));
    let keys: String = (0..1_300_000).map(|number| format!(r#","k{number}":0"#)).collect();
    let keys_in_params =
        |door: Door| (door.request(&gateway, "a__strings", &format!(r#"{{"list":1}}{keys}"#)), 8);
    let wrong_list = |door: Door| (door.request(&gateway, "a__strings", &numbers), 6);
    let floods = [
        wrong_list(Door::Rest),
        wrong_list(Door::Modern),
        keys_in_params(Door::Modern),
        keys_in_params(Door::Legacy),
    ];
    for times in sizes() {
        for (request, count) in &floods {
            for reply in exchange_many(&gateway, request, count * times, count * times) {
                let is_explained =
                    ["limits.max_buffered", "nvalid"].iter().any(|cause| reply.text.contains(cause));
                assert!(is_explained || reply.status == 0, "{}", reply.text);
            }
        }
        promise.check("lists of 900,000 wrong items, and params with 1.3 million keys", times);
    }
    assert_eq!(server.calls().len(), 0);
    wait_until_all_is_given_back(&gateway);
}

#[test]
fn unfinished_heads() {
    // More than this many would use up the descriptors of the tests, so the oldest then make room.
    const MAX_OPEN: usize = 5000;
    let server = Mcp::new(MODERN);
    let gateway = Gateway::serve(limits() + &upstream("a", &server.url, ""));
    let promise = Promise::of(gateway.pid, MAX_OPEN, 0);
    let head = format!("POST /mcp HTTP/1.1\r\nhost: 127.0.0.1\r\nx-padding: {}", "x".repeat(100_000));
    let mut sockets = VecDeque::new();
    for times in sizes() {
        for _ in 0..5000 * times {
            sockets.extend(send_many(&gateway, head.as_bytes(), 1));
            if sockets.len() > MAX_OPEN {
                sockets.pop_front().unwrap().reset();
            }
        }
        wait_until_still(gateway.pid);
        gateway.client(MODERN).call("a__echo", "{}").ok();
        promise.check("5,000 unfinished heads of 100 KB", times);
    }
    assert!(gateway.metric("trunkline_refusals_total", &[("limit", "max_buffered")]) > 0.0);
    sockets.into_iter().for_each(Socket::reset);
    wait_until_all_is_given_back(&gateway);
}

#[test]
fn callers_own_catalogs() {
    let server = Mcp::new(MODERN);
    let tool = |number| json!({"name": format!("t{number}"), "description": FILLER.repeat(1024), "inputSchema": {"type": "object"}});
    server.answer("tools/list", json!({"tools": (0..64).map(tool).collect::<Vec<_>>()}));
    let gateway =
        Gateway::serve(format!("{AUTH}{}{}", limits(), upstream("a", &server.url, "catalog: caller")));
    let promise = Promise::of(gateway.pid, 10, CALLER_CATALOGS_SIZE);
    for times in sizes() {
        for caller in 0..100 * times {
            let url = format!("{}/v1/tools/a__t63", gateway.url);
            assert_has(get(url).bearer_auth(token(&format!("caller-{times}-{caller}"))).fetch().text, FILLER);
        }
        promise.check("100 callers with catalogs of 1 MiB", times);
    }
}

/// The cap is real: a process that passes it is killed.
#[test]
fn a_cap_kills_a_process_that_passes_it() {
    let process = Process::start(Command::new("python3").args(["-c", "input(); print(len(b'x' * 2**28))"]));
    let cap = MemoryCap::put_on(process.pid, 64 * MIB);
    process.write_line("go");
    let has_swap = std::fs::read_to_string("/proc/swaps").is_ok_and(|swaps| swaps.lines().count() > 1);
    assert_eq!(process.wait().status, if cap.is_some() && !has_swap { -1 } else { 0 });
}
