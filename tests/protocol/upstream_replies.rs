//! The many ways in which real servers frame a reply.

use std::sync::Arc;

use parking_lot::Mutex;

use super::fleet::*;
use crate::support::*;

#[test]
fn every_framing_of_a_reply_is_read_for_lists_and_calls() {
    let framings = [
        ("text/event-stream", "id: 1\ndata:\n\nevent: message\ndata: RESPONSE\n\n"),
        ("text/event-stream", "RESPONSE"),
        ("text/event-stream", "data: RESPONSE\n\n"),
        ("text/event-stream", "\u{feff}: hello\r\n\r\nevent: ping\r\ndata: 1\r\n\r\ndata:RESPONSE\r\n\r\n"),
        (
            "text/event-stream",
            "data: {\"jsonrpc\":\"2.0\",\"id\":\"other\",\"result\":{}}\n\ndata: RESPONSE\n\n",
        ),
        ("text/event-stream; charset=utf-8", "data: RESPONSE"),
        ("application/json; charset=utf-8", "\nRESPONSE\n"),
    ];
    for revision in ERAS {
        let servers = framings.map(|(content_type, framing)| {
            let server = Mcp::new(revision);
            let tools = json!({"tools": [{"name": "framed", "inputSchema": {"type": "object"}}]});
            let said = json!({"content": [{"type": "text", "text": framing}]});
            for (method, result) in [("tools/list", tools), ("tools/call", said)] {
                server.on(method, move |call| {
                    let body = framing.replace("RESPONSE", &call.response(&result));
                    call.out.send(200, content_type, body);
                });
            }
            server
        });
        let entries: String =
            servers.iter().enumerate().map(|(n, it)| entry(&format!("s{n}"), &it.url, "")).collect();
        let gateway = Gateway::serve(format!("upstreams:\n{entries}"));
        for (n, (_, framing)) in framings.iter().enumerate() {
            gateway.wait_up(&format!("s{n}"), 1);
            assert_eq!(gateway.client(MODERN).call(&format!("s{n}__framed"), "{}").text(), *framing);
        }
    }
}

#[test]
fn a_response_is_delivered_though_the_server_leaves_its_stream_open() {
    let fleet = Fleet::new(&ERAS, |server| {
        server.tool("linger", |call| {
            let response = call.response(json!({"content": []}));
            call.out.event(&response);
            call.out.hang();
        });
    });
    fleet.each_pair(&ERAS, |client, server| {
        client.call(&server.exposed("linger"), "{}").ok();
    });
}

#[test]
fn a_stream_that_the_server_closes_mid_call_is_resumed_and_the_call_is_not_sent_again() {
    assert_resumed_after("");
}

#[test]
fn an_event_that_the_streams_end_cuts_short_is_asked_for_again() {
    assert_resumed_after("id: event-8\ndata: {\"jsonrpc\":");
    assert_resumed_after("id: event-8\n");
}

#[test]
fn a_sessions_stream_is_resumed_from_its_last_whole_event_however_often_it_ends() {
    let server = Mcp::new(LEGACY);
    server.intercept(|request, out| {
        let is_stream = request.method == "GET";
        if is_stream {
            let is_first = request.header("last-event-id").is_empty();
            let events = if is_first { "id: 1\nretry: 10\ndata:\n\n" } else { "id: 2\ndata: {" };
            out.send(200, "text/event-stream", events);
        }
        is_stream
    });
    let _gateway = front(&server, "");
    let ids_asked_for = || {
        let streams = server.requests().into_iter().filter(|request| request.method == "GET");
        streams.map(|request| request.header("last-event-id").to_owned()).collect::<Vec<_>>()
    };
    eventually("the stream to be opened three times", || ids_asked_for().len() >= 3);
    assert_eq!(ids_asked_for()[..3], ["", "1", "1"]);
}

/// The stream ends after a whole event and `rest`, and the answer comes only to a client that resumes from that event.
#[track_caller]
fn assert_resumed_after(rest: &'static str) {
    let server = Mcp::new(LEGACY);
    let unsent = Arc::new(Mutex::new(String::new()));
    let kept = unsent.clone();
    server.tool("slow", move |call| {
        *kept.lock() = call.response(json!({"content": [{"type": "text", "text": "resumed"}]}));
        call.out.begin("text/event-stream").chunk(format!("id: event-7\nretry: 20\ndata:\n\n{rest}"));
    });
    server.intercept(move |request, out| {
        let resumes = request.method == "GET" && request.header("last-event-id") == "event-7";
        if resumes {
            out.event(&unsent.lock());
        }
        resumes
    });
    assert_eq!(front(&server, "").client(MODERN).call("a__slow", "{}").text(), "resumed");
    assert_eq!(server.calls().len(), 1);
}

#[test]
fn a_reply_that_holds_no_response_is_outcome_unknown() {
    let fleet = Fleet::with("", &ERAS, "health: {failures: 100}", |server| {
        server.tool("empty_stream", |call| call.out.send(200, "text/event-stream", "data:\n\n"));
        server.tool("html", |call| call.out.send(200, "text/html", "<p>Sign in</p>"));
        server.tool("other_json", |call| call.out.json(200, json!({"ok": true})));
    });
    fleet.each_pair(&[MODERN], |client, server| {
        for tool in ["empty_stream", "html", "other_json"] {
            client.call(&server.exposed(tool), "{}").fails("outcome_unknown");
        }
        assert_eq!(server.calls().len(), 3);
    });
}
