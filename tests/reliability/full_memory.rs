//! A reply that finds no room in `limits.max_buffered` says nothing about its server, and what can't be used holds no room.

use super::kit::*;
use crate::support::*;

const MIB: usize = 1 << 20;
const QUICK_PROBES: &str = "health: {interval: 50ms, failures: 1}";

fn serve_with_budget(budget: usize, server: &Mcp, settings: &str) -> Gateway {
    Gateway::serve(format!("limits: {{max_buffered: {budget}}}\n{}", upstream("a", &server.url, settings)))
}

fn wait_for_more(server: &Mcp, method: &str) {
    let before = server.received(method).len();
    eventually(&format!("three more of {method}"), || server.received(method).len() >= before + 3);
}

#[test]
fn a_handshake_that_finds_no_room_neither_takes_its_target_out_nor_changes_its_revision() {
    for (revision, greeting) in
        [(MODERN, "server/discover"), (LEGACY, "initialize"), (SSE_2024, "initialize")]
    {
        let server = Mcp::new(revision);
        server.instructions(&"x".repeat(2 * MIB));
        let gateway = serve_with_budget(MIB, &server, QUICK_PROBES);
        wait_for_more(&server, greeting);
        assert_has(first_target(&gateway).to_string(), "limits.max_buffered");
        assert_lacks(gateway.stderr(), "out of service");
        assert_eq!(server.received("initialize").is_empty(), revision == MODERN);

        server.instructions("Now they fit.");
        wait_listed(&gateway.client(MODERN), "a__echo");
    }
}

#[test]
fn a_probe_that_finds_its_upstreams_share_used_up_has_not_failed() {
    let server = Mcp::new(MODERN);
    server.tool("hang", |call| {
        call.out.begin("application/json").chunk(vec![b' '; 13 * MIB]);
        call.out.hang();
    });
    let gateway = serve_with_budget(16 * MIB, &server, QUICK_PROBES);
    let client = gateway.client(MODERN);
    let _hanging = client.begin_call("a__hang", "{}");
    eventually("the reply to use up the share", || {
        gateway.metric("trunkline_buffered_bytes", &[]) >= (13 * MIB) as f64
    });
    server.instructions(&"x".repeat(100_000));
    wait_for_more(&server, "server/discover");
    assert_has(first_target(&gateway).to_string(), "limits.max_buffered");
    assert_lacks(gateway.stderr(), "out of service");
    client.call("a__echo", "{}").ok();
}

fn one_resource(description: &str) -> Value {
    json!({"resources": [{"uri": "notes://a", "name": "a", "description": description}]})
}

#[test]
fn a_list_that_finds_no_room_keeps_its_last_entries_and_is_soon_read_again() {
    let server = Mcp::new(MODERN);
    server.answer("resources/list", one_resource("first"));
    let gateway = serve_with_budget(MIB, &server, "");
    let client = gateway.client(MODERN);
    let listed = || client.request("resources/list", "{}").raw;
    assert_has(listed(), "first");

    server.answer("resources/list", one_resource(&"x".repeat(2 * MIB)));
    server.tool("added", |call| call.echo());
    server.push("notifications/tools/list_changed", json!({}));
    wait_listed(&client, "a__added");
    gateway.wait_log("a", "limits.max_buffered");
    assert_has(listed(), "first");

    server.answer("resources/list", one_resource("second"));
    eventually("the list to be read again", || listed().contains("second"));
}

#[test]
fn a_callers_own_list_that_finds_no_room_keeps_its_last_entries() {
    let server = Mcp::new(MODERN);
    let mut soon_stale = one_resource("first");
    soon_stale["ttlMs"] = 1.into();
    server.answer("resources/list", soon_stale);
    let config = format!("{AUTH}limits: {{max_buffered: {MIB}}}\n");
    let gateway = Gateway::serve(config + &upstream("a", &server.url, "catalog: caller"));
    let client = gateway.client_as(MODERN, "ann");
    let assert_listed = || assert_has(client.request("resources/list", "{}").raw, "first");
    assert_listed();

    server.answer("resources/list", one_resource(&"x".repeat(2 * MIB)));
    let reads_before = server.received("resources/list").len();
    eventually("a second read, which follows the end of the first", || {
        assert_listed();
        server.received("resources/list").len() >= reads_before + 2
    });
}

#[test]
fn a_broken_stream_holds_no_room_while_it_waits_to_be_resumed() {
    let (server, (may_break, gate)) = (Mcp::new(LEGACY), Gate::pair());
    server.tool("large", move |call| {
        call.out.begin("text/event-stream").chunk("id: 1\nretry: 60000\ndata:\n\nid: 2\ndata: ");
        call.out.chunk(vec![b'x'; MIB]);
        eventually("the test to see the event arrive", || gate.is_open());
        call.out.cut();
    });
    let gateway = serve_with_budget(16 * MIB, &server, "timeout: 5m");
    let buffered = || gateway.metric("trunkline_buffered_bytes", &[]);
    let client = gateway.client(MODERN);
    let _waiting = client.begin_call("a__large", "{}");
    eventually("the start of the event to arrive", || buffered() >= MIB as f64);
    may_break.open();
    eventually("the room to be given back", || buffered() == 0.0);
    wait_in_flight(&gateway, 1);
}
