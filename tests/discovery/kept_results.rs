//! `large_results` and `read_result`.

use super::*;
use crate::access::kit::{Door, config, reload};
use crate::replicas::cluster::Cluster;
use crate::replicas::valkey::Valkey;

const KEEP: &str = "large_results: {over: 2KiB}\n";

fn orders() -> String {
    let order = |id: u32| {
        format!(
            r#"{{"id":{id},"big":1234567890123456789012345,"user":{{"name":"user{id}"}},"note":"{}"}}"#,
            "n".repeat(60)
        )
    };
    format!(r#"{{"next":"page-2","items":[{}]}}"#, (0..200).map(order).collect::<Vec<_>>().join(","))
}

/// `orders` gives JSON, `typed` the same under an `outputSchema`, and `say` its `text`, `times` over.
fn server() -> Mcp {
    let server = Mcp::new(MODERN);
    let as_both = |call: &mut Exchange| {
        call.reply(format!(
            r#"{{"content":[{{"type":"text","text":{}}}],"structuredContent":{}}}"#,
            json!(orders()),
            orders()
        ))
    };
    server.read_only("orders", as_both);
    server.define(
        json!({"name": "typed", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object"}}),
        as_both,
    );
    server.tool("say", |call| {
        let arguments = call.params["arguments"].clone();
        call.text(
            arguments["text"].as_str().unwrap().repeat(arguments["times"].as_u64().unwrap_or(1) as usize),
        );
    });
    server
}

#[track_caller]
fn handle_of(reply: &Message) -> String {
    reply.result()["_meta"]["trunkline/result"]["handle"]
        .as_str()
        .unwrap_or_else(|| panic!("{:.500}", reply.raw))
        .into()
}

/// The part, and the note beside it.
#[track_caller]
fn read(client: &Client, handle: &str, mut query: Value) -> [String; 2] {
    query["handle"] = handle.into();
    let reply = client.call("read_result", query);
    [0, 1].map(|index| reply.ok()["content"][index]["text"].as_str().unwrap_or_default().to_owned())
}

#[test]
fn a_large_result_gives_its_shape_and_start_and_is_read_in_parts_with_no_new_call() {
    let server = server();
    let gateway = Gateway::serve(config(&format!("{KEEP}scripts: true"), &server, ""));
    for era in ERAS {
        let client = gateway.client_as(era, "alice");
        let reply = client.call("a__orders", "{}");
        let handle = handle_of(&reply);
        assert_eq!(
            (&reply.result()["_meta"]["trunkline/result"]["bytes"], reply.result().get("structuredContent")),
            (&json!(orders().len()), None)
        );
        for part in [
            &*handle,
            "{next: string, items: {id: number, big: number, user: {name: string}, note: string}[200]}",
            &orders()[..100],
        ] {
            assert_has(reply.text(), part);
        }
        assert!(reply.raw.len() < 2048);

        let read = |query| read(&client, &handle, query);
        assert_eq!(read(json!({"path": "items[7].big"})), ["1234567890123456789012345", ""]);
        assert_eq!(read(json!({"path": "next"}))[0], "page-2");
        let page = read(json!({"path": "items", "fields": ["id", "user.name"], "offset": 5, "limit": 1}));
        assert_eq!(page, [r#"[{"id":5,"user.name":"user5"}]"#, "1 of 200 items. For more, use offset 6."]);
        assert_eq!(
            read(json!({"grep": "USER19\\d", "fields": "id", "limit": 2}))[0],
            r#"[{"id":190},{"id":191}]"#
        );
        assert!(read(json!({}))[0].len() <= 2048 + 2);
        for (wrong, part) in [
            (json!({"path": "items.0.nobody"}), "no `nobody` in {id: number"),
            (json!({"fields": ["price"]}), "none of `fields`"),
        ] {
            let mut query = wrong;
            query["handle"] = handle.as_str().into();
            assert_has(client.call("read_result", query).fails("invalid_arguments"), part);
        }
        let code = json!({"code": format!("return (await stored('{handle}')).items.length")});
        assert_eq!(client.call("run_script", code).text(), "200");
    }
    assert_eq!(server.calls().len(), 2);
}

#[test]
fn the_pages_of_a_text_add_up_to_all_of_it() {
    let server = server();
    let gateway = Gateway::serve(config(KEEP, &server, ""));
    let (client, text) = (
        gateway.client_as(MODERN, "alice"),
        format!("first f(x)\r\n{}\n\n{}last", "é".repeat(3000), "a line\n".repeat(900)),
    );
    let handle = handle_of(&client.call("a__say", json!({"text": text})));
    let (mut joined, mut offset) = (String::new(), Some(0));
    while offset.is_some() {
        let [part, note] = read(&client, &handle, json!({"offset": offset}));
        joined += &part;
        offset = note
            .split_once("use offset ")
            .map(|(_, rest)| rest.trim_end_matches('.').parse::<u32>().unwrap());
    }
    assert_eq!(joined, text);
    assert_eq!(read(&client, &handle, json!({"grep": "F(x"}))[0], "1: first f(x)\n");
}

#[test]
fn images_an_error_flag_and_text_that_differs_from_the_structure_are_not_lost() {
    let (server, image) =
        (server(), json!({"type": "image", "mimeType": "image/png", "data": "A".repeat(9000)}));
    let picture = json!({"content": [image]});
    let mixed = json!({"isError": true, "content": [{"type": "text", "text": "t".repeat(3000)}, image], "structuredContent": {"code": 7}});
    server.tool("picture", move |call| call.reply(&picture)).tool("mixed", move |call| call.reply(&mixed));
    let gateway = Gateway::serve(config(KEEP, &server, ""));
    let client = gateway.client_as(MODERN, "alice");
    assert_eq!(client.call("a__picture", "{}").ok()["content"], json!([image]));
    let reply = client.call("a__mixed", "{}");
    assert_eq!((&reply.result()["isError"], &reply.result()["content"][1]), (&json!(true), &image));
    assert_eq!(read(&client, &handle_of(&reply), json!({"path": "structuredContent.code"}))[0], "7");
    assert_has(&read(&client, &handle_of(&reply), json!({"path": "text"}))[0], "ttt");
}

#[test]
fn a_program_and_a_direct_call_with_an_output_schema_get_the_whole_result() {
    let server = server();
    let gateway = Gateway::serve(config(KEEP, &server, "tools: {orders: {cache: {ttl: 1h}}}"));
    let is_kept = |door: Door, tool| {
        door.call(&gateway, &token("alice"), tool, "{}").is("ok").contains("trunkline/result")
    };
    for door in crate::access::kit::DOORS {
        let is_for_model = matches!(door, Door::Modern | Door::Legacy | Door::Sse | Door::CallTool);
        assert_eq!(
            [is_kept(door, "a__orders"), is_kept(door, "a__typed")],
            [is_for_model, door == Door::CallTool],
            "{door:?}"
        );
    }
}

#[test]
fn it_is_on_with_compact_and_each_endpoint_may_differ() {
    let server = server();
    let endpoints = "endpoints: {compact: {discovery: compact}, off: {discovery: compact, large_results: false}, own: {large_results: {over: 4KiB}}}\n";
    let gateway = Gateway::serve(format!("{endpoints}{}", upstream("a", &server.url, "")));
    for (path, kept_from) in
        [("", None), ("/compact", Some(48 << 10)), ("/off", None), ("/own", Some(4 << 10))]
    {
        let client = Client::new(format!("{}{path}", gateway.mcp), MODERN);
        let is_kept = |size: usize| {
            client.call("a__say", json!({"text": "x", "times": size})).raw.contains("trunkline/result")
        };
        let size = kept_from.unwrap_or(100_000);
        assert_eq!([is_kept(size), is_kept(size + 1)], [false, kept_from.is_some()], "{path}");
        assert_eq!(listed(&client).contains(&"read_result".into()), kept_from.is_some());
    }
}

#[test]
fn it_is_for_its_owner_as_hooks_left_it_while_the_rules_allow_and_until_it_expires() {
    let (server, hook) = (
        server(),
        Backend::answering(
            200,
            json!({"allow": true, "result": {"content": [{"type": "text", "text": "clean ".repeat(900)}]}}),
        ),
    );
    let with = |sections: &str| {
        config(
            &format!("hooks: [{{url: {}, tools: a__say, stages: [result]}}]\n{sections}", hook.url),
            &server,
            "",
        )
    };
    let gateway = Gateway::serve(with(KEEP));
    let alice = gateway.client_as(MODERN, "alice");
    let handle = handle_of(&alice.call("a__say", json!({"text": "dirty", "times": 900})));
    assert!(read(&gateway.client_as(LEGACY, "alice"), &handle, json!({}))[0].starts_with("clean"));
    let other_tenant = gateway.prepare(MODERN).token(&token_with(json!({"tenant": "other"})));
    for stranger in [gateway.client_as(MODERN, "bob"), other_tenant] {
        assert_has(
            stranger.call("read_result", json!({"handle": handle})).fails("not_found"),
            "no result under this handle",
        );
    }
    for deny in ["{deny: a__say}", "{deny: a__say, when_args: args.times > 100}"] {
        reload(&gateway, with(&format!("{KEEP}policy: [{{allow: '*'}}, {deny}]")));
        alice.call("read_result", json!({"handle": handle})).fails("denied");
    }

    reload(&gateway, with("large_results: {over: 2KiB, ttl: 300ms}\npolicy: [{allow: '*'}]"));
    let brief = handle_of(&alice.call("a__orders", "{}"));
    eventually("it to expire", || {
        alice.call("read_result", json!({"handle": brief})).raw.contains("may have expired")
    });
    read(&alice, &handle, json!({}));
}

#[test]
fn one_caller_cannot_push_out_anothers_results() {
    let server = server();
    let gateway = Gateway::serve(config(&format!("{KEEP}limits: {{max_buffered: 8MiB}}"), &server, ""));
    let [alice, bob] = ["alice", "bob"].map(|sub| gateway.client_as(MODERN, sub));
    let keep = |client: &Client| handle_of(&client.call("a__say", json!({"text": "x", "times": 100_000})));
    let (bobs, alices): (_, Vec<_>) = (keep(&bob), (0..30).map(|_| keep(&alice)).collect());
    assert!((500_000.0..=1_048_576.0).contains(&gateway.metric("trunkline_kept_result_bytes", &[])));
    read(&bob, &bobs, json!({}));
    read(&alice, &alices[29], json!({}));
    alice.call("read_result", json!({"handle": alices[0]})).fails("not_found");
    assert_eq!(
        alice.call("a__say", json!({"text": "x", "times": 600_000})).text().len(),
        600_000,
        "what can't be kept goes whole"
    );
}

#[test]
fn another_replica_reads_it_through_redis_or_says_that_it_cannot() {
    let (valkey, server) = (Valkey::start(), server());
    let cluster = Cluster::with_valkey(&valkey, &config(KEEP, &server, ""));
    let [first, second] = cluster.client(MODERN, "alice");
    let handle = handle_of(&first.call("a__orders", "{}"));
    assert_eq!(read(&second, &handle, json!({"path": "items.199.id"}))[0], "199");
    cluster.client(MODERN, "bob")[1].call("read_result", json!({"handle": handle})).fails("not_found");

    let cluster = Cluster::with_secret_alone(&config(KEEP, &server, ""));
    let [first, second] = cluster.client(MODERN, "alice");
    let reply = second.call("read_result", json!({"handle": handle_of(&first.call("a__orders", "{}"))}));
    assert_has(reply.fails("not_found"), "without cluster.redis");
}

#[test]
fn neither_stored_nor_fields_copies_a_value_without_bound() {
    let server = server();
    server.read_only("wide", |call| call.reply(json!({"content": [{"type": "text", "text": format!(r#"{{"a": "{}", "b": [{{"c": 1}}]}}"#, "x".repeat(400_000))}]})));
    let gateway =
        Gateway::serve(config(&format!("{KEEP}scripts: true\nlimits: {{max_buffered: 16MiB}}"), &server, ""));
    let client = gateway.client_as(MODERN, "alice");
    let handle = handle_of(&client.call("a__wide", "{}"));
    assert_has(&read(&client, &handle, json!({"fields": ["a", ".a"]}))[0], "read it with the path a.");
    assert_has(&read(&client, &handle, json!({"path": "b", "grep": r#""c":1"#}))[0], r#""c""#);

    let code = "const all = Array.from({length: 100}, () => stored(input.handle).then(() => 'ok', error => error.code));
        for (const end = Date.now() + 1500; Date.now() < end; );
        return (await Promise.all(all)).at(-1)";
    assert_has(
        client.call("run_script", json!({"code": code, "input": {"handle": handle}})).raw,
        "too_large",
    );
}

#[test]
fn a_program_may_ask_for_the_whole_result_as_the_command_line_does() {
    let server = server();
    let gateway = Gateway::serve(format!("{KEEP}{}", upstream("a", &server.url, "")));
    let output =
        gateway.setup.run(&["call", "--url", &gateway.mcp, "a__say", &format!("text={}", "x".repeat(9000))]);
    assert_has(output.ok(), "x".repeat(9000));
}
