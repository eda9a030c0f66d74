//! `replicas: dns`. The gateway runs in a mount namespace whose only resolver is a hosts file that the test rewrites.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::kit::*;
use crate::reliability::kit::Port;

const HOST: &str = "graph.test";
const SOURCE: &str = "dns:graph.test";
const MOUNTS: &str = "mount -n --bind hosts /etc/hosts && mount -n --bind nsswitch.conf /etc/nsswitch.conf";
const HOSTS_FILE_SIZE: usize = 256;
/// Each is `127.0.0.x`.
const SERVERS: [u8; 3] = [2, 3, 4];
/// An address at which nothing listens.
const VACANT: u8 = 5;

/// A folder in which `HOST` has these addresses. `settings` are more keys of the upstream `graph`.
fn resolving(addresses: &[u8], url: &str, settings: &str) -> Setup {
    let config = upstream("graph", url, &format!("replicas: dns, health: {{interval: 1s}}, {settings}"));
    let setup = Setup::new(config)
        .file("nsswitch.conf", "hosts: files\n")
        .file("hosts", "")
        .env("RESOLV_MULTI", "on");
    set_addresses(&setup, addresses);
    setup
}

/// The mount follows the inode, so this writes in place, and in one step of a fixed size.
fn set_addresses(setup: &Setup, addresses: &[u8]) {
    let lines: String = addresses.iter().map(|last| format!("127.0.0.{last} {HOST}\n")).collect();
    let file = std::fs::File::options().write(true).open(setup.path("hosts")).unwrap();
    file.write_all_at(format!("{lines:\n<HOSTS_FILE_SIZE$}").as_bytes(), 0).unwrap();
}

fn command(setup: &Setup, args: &[&str]) -> Command {
    with_mounts(setup, MOUNTS, args)
}

fn serve(setup: &Setup) -> Gateway {
    setup.launch(command(setup, &["serve"]).args(FREE_PORTS)).ready()
}

fn address(last: u8, port: &Port) -> SocketAddr {
    ([127, 0, 0, last], port.address.port()).into()
}

/// The last part of each target's address; 0 for a target that has only the name.
fn targets(gateway: &Gateway) -> Vec<u8> {
    let status = gateway.admin_get("/status.json").json();
    let last_part = |target: &Value| {
        target["target"]
            .as_str()
            .unwrap()
            .split_once("@127.0.0.")
            .map_or(0, |(_, last)| last.parse().unwrap())
    };
    status["upstreams"][0]["targets"].as_array().unwrap().iter().map(last_part).collect()
}

#[track_caller]
fn move_to(gateway: &Gateway, addresses: &[u8]) {
    set_addresses(&gateway.setup, addresses);
    eventually(&format!("the targets {addresses:?}"), || targets(gateway) == addresses);
}

/// The number of each call that a server has got.
fn numbers(server: &Backend) -> Vec<u64> {
    let number =
        |request: &Request| request.json["params"]["arguments"]["n"].as_u64().or(request.json["n"].as_u64());
    server.requests().iter().filter_map(number).collect()
}

/// Ends the load when the test ends, even by a panic.
struct OpenOnDrop<'a>(&'a Gate);

impl Drop for OpenOnDrop<'_> {
    fn drop(&mut self) {
        self.0.open();
    }
}

/// Changes the name's addresses while a client of each era calls `graph__write`, and a third calls `graph__read`.
fn join_and_leave_under_load(servers: [&Backend; 3], port: &Port, path: &str, settings: &str) {
    let authority = format!("{HOST}:{}", port.address.port());
    let setup = resolving(&[2], &format!("http://{authority}{path}"), settings);
    setup.write(CONFIG_FILE, setup.read(CONFIG_FILE) + AUTH);
    let gateway = serve(&setup);
    assert_eq!(targets(&gateway), [2]);
    let (calls, (done, _)) = (AtomicU64::new(0), Gate::pair());
    let call = |client: &Client, tool: &str| {
        client.call(tool, json!({"n": calls.fetch_add(1, Relaxed)})).ok();
    };
    let wait_for_calls_at = |addresses: &[u8]| {
        for (last, server) in SERVERS.iter().zip(servers).filter(|(last, _)| addresses.contains(last)) {
            let before = numbers(server).len();
            eventually(&format!("calls at 127.0.0.{last}"), || {
                // A caller stays where its session is, so it takes new callers to reach a replica that has joined.
                call(&gateway.client_as(MODERN, &format!("caller-{}", calls.load(Relaxed))), "graph__write");
                numbers(server).len() >= before + 5
            });
        }
    };
    std::thread::scope(|scope| {
        let _ends_the_load = OpenOnDrop(&done);
        for (revision, tool) in [(MODERN, "graph__write"), (LEGACY, "graph__write"), (MODERN, "graph__read")]
        {
            let (client, call, done) =
                (gateway.client_as(revision, &format!("{tool}-{revision}")), &call, &done);
            scope.spawn(move || {
                while !done.is_open() {
                    call(&client, tool);
                }
            });
        }
        // Two join; one leaves as a dead one joins; all are replaced at once.
        wait_for_calls_at(&[2]);
        for addresses in [&[2, 3, 4][..], &[3, 4, VACANT], &[2]] {
            move_to(&gateway, addresses);
            wait_for_calls_at(addresses);
        }
        let of_those_that_left = || [servers[1], servers[2]].map(|server| numbers(server).len());

        set_addresses(&gateway.setup, &[]);
        wait_discovery_up(&gateway, SOURCE, 0);
        let before = of_those_that_left();
        wait_for_calls_at(&[2]);
        assert_eq!(targets(&gateway), [2]);
        assert_eq!(of_those_that_left(), before);

        move_to(&gateway, &[3]);
        wait_discovery_up(&gateway, SOURCE, 1);
        wait_for_calls_at(&[3]);
    });

    let mut received: Vec<u64> = servers.into_iter().flat_map(numbers).collect();
    received.sort_unstable();
    assert!(received.iter().copied().eq(0..calls.into_inner()), "a call was lost, or ran twice");
    let requests = servers.into_iter().flat_map(Backend::requests);
    let hosts: BTreeSet<_> = requests.map(|request| request.header("host").to_owned()).collect();
    assert_eq!(hosts, BTreeSet::from([authority]));
}

/// Keeps a call in flight for a moment, so that changes of address meet some, and so that the load stays bounded.
fn work(out: &mut Responder) {
    out.is_open();
}

fn mcp_replicas_join_and_leave(revision: &'static str) {
    let port = Port::reserve();
    let servers = SERVERS.map(|last| Mcp::at(address(last, &port), revision, None));
    let script = |call: &mut Exchange| {
        work(call.out);
        call.echo();
    };
    for server in &servers {
        server.tool("write", script).read_only("read", script);
    }
    join_and_leave_under_load(servers.each_ref().map(|server| &**server), &port, "/mcp", "");
}

#[test]
fn replicas_of_a_modern_server_join_and_leave_and_no_call_fails_or_runs_twice() {
    mcp_replicas_join_and_leave(MODERN);
}

#[test]
fn replicas_of_a_server_with_sessions_join_and_leave_and_no_call_fails_or_runs_twice() {
    mcp_replicas_join_and_leave(LEGACY);
}

#[test]
fn replicas_of_a_rest_api_join_and_leave_and_no_call_fails_or_runs_twice() {
    let port = Port::reserve();
    let servers = SERVERS.map(|last| {
        Backend::at(address(last, &port), None, |_, out| {
            work(out);
            out.json(200, json!({}));
        })
    });
    let request =
        "params: {n: {type: integer}}, request: {method: POST, path: /items, body: {n: '{{ args.n }}'}}";
    let settings = format!(
        "type: rest, tools: {{write: {{{request}}}, read: {{{request}, annotations: {{readOnlyHint: true}}}}}}"
    );
    join_and_leave_under_load(servers.each_ref(), &port, "", &settings);
}

#[test]
fn a_call_in_flight_finishes_at_an_address_that_has_left_and_then_its_session_is_closed() {
    let (port, (gate, release)) = (Port::reserve(), Gate::pair());
    let [old, _new] = [2, 3].map(|last| Mcp::at(address(last, &port), LEGACY, None));
    old.tool("echo", move |call| {
        call.wait(|| release.is_open());
        call.text("finished");
    });
    let gateway = serve(&resolving(&[2], &format!("http://{HOST}:{}/mcp", port.address.port()), ""));
    let call = gateway.client(MODERN).begin_call("graph__echo", json!({}));
    old.wait_received("tools/call");
    move_to(&gateway, &[3]);
    gate.open();
    assert_eq!(call.finish().text(), "finished");
    eventually("the session to be closed", || {
        old.requests().iter().any(|request| request.method == "DELETE")
    });
}

#[test]
fn a_name_that_resolves_late_is_taken_up_and_new_connections_do_not_need_it() {
    let port = Port::reserve();
    let [server, _other] = [2, 3].map(|last| Mcp::at(address(last, &port), MODERN, None));
    let setup = resolving(&[], &format!("http://{HOST}:{}/mcp", port.address.port()), "");
    let check = || Process::run(&mut command(&setup, &["check", "--connect"]));
    assert_has(check().exits(1), format!("FAILED  discovery ({SOURCE})"));
    let gateway = serve(&setup);
    wait_discovery_up(&gateway, SOURCE, 0);

    move_to(&gateway, &[2, 3]);
    let report = check();
    for part in ["@127.0.0.2): MCP", "@127.0.0.3): MCP", "2 found"] {
        assert_has(report.ok(), part);
    }
    move_to(&gateway, &[2]);
    wait_tools(&gateway, &["graph__echo"]);

    set_addresses(&setup, &[]);
    wait_discovery_up(&gateway, SOURCE, 0);
    server.stop();
    gateway.wait_up("graph", 0);
    server.start();
    gateway.wait_up("graph", 1);
    gateway.client(MODERN).call("graph__echo", json!({})).ok();
}

/// The certificate is for `localhost` and 127.0.0.1, so it is good at these addresses only by the name.
#[test]
fn over_tls_each_address_is_verified_by_the_name() {
    let (port, certificates) = (Port::reserve(), Certificates::generate());
    let servers = [2, 3].map(|last| Mcp::at(address(last, &port), MODERN, Some(certificates.server(false))));
    let url = format!("https://localhost:{}/mcp", port.address.port());
    let setup = resolving(&[], &url, "tls: {ca_file: ca.pem}")
        .file("ca.pem", &certificates.ca)
        .file("hosts", "127.0.0.2 localhost\n127.0.0.3 localhost\n");
    let gateway = serve(&setup);
    assert_eq!(targets(&gateway), [2, 3]);
    let client = gateway.client(MODERN);
    eventually("a call at each address", || {
        client.call("graph__echo", json!({})).ok();
        servers.iter().all(|server| !server.calls().is_empty())
    });
}
