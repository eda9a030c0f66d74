//! `discovery: compact`, and the arguments `detail` and `upstream` of `search_tools`.

use super::*;

const COMPACT: &str = "discovery: compact\n";

fn signatures(reply: &Message) -> Vec<String> {
    let tools = reply.structured()["tools"].as_array().unwrap();
    tools.iter().map(|tool| tool["signature"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_first_match_has_notes_the_next_two_have_types_and_the_rest_have_names() {
    let report = |name: &str| {
        json!({
            "name": name,
            "description": "Makes a report. It may take a while.",
            "inputSchema": {"type": "object", "required": ["year"], "properties": {
                "kind": {"enum": ["short", "long"]},
                "year": {"type": "integer", "description": "Which year. Any will do."},
                "page-size": {"type": "object", "properties": {"width": {"type": "number"}}},
                "tenant": {"type": "string"},
            }},
            "outputSchema": {"type": "object", "$defs": {"Row": {"properties": {"total": {"type": ["number", "null"]}}}}, "properties": {
                "rows": {"type": "array", "items": {"$ref": "#/$defs/Row"}},
            }},
        })
    };
    let server = server_with((0..12).map(|number| report(&format!("report{number}"))));
    let gateway = Gateway::serve(format!(
        "{COMPACT}{}",
        upstream("a", &server.url, "tools: {'*': {inject: {tenant: ours}}}")
    ));
    for era in ERAS {
        let reply = gateway.client(era).call("search_tools", json!({"query": "report"}));
        let found = signatures(&reply);
        let result = ": {rows: {total: number|null}[]} // Makes a report.";
        assert_eq!(found.len(), 10);
        assert_eq!(
            found[0],
            format!(
                r#"a__report0({{year: number /* Which year */, kind?: "short"|"long", "page-size"?: {{width?: number}}}}){result}"#
            )
        );
        assert_eq!(
            found[2],
            format!(r#"a__report2({{year: number, kind?: "short"|"long", "page-size"?: {{…}}}}){result}"#)
        );
        assert_eq!(found[3], r#"a__report3({year, kind?, "page-size"?}) // Makes a report."#);
        assert!(reply.text().starts_with(&found.join("\n")));
        assert_has(reply.structured()["note"].as_str().unwrap(), "`man`");
    }
    assert_has(
        man(&gateway.client(MODERN), json!({"tool": "a__report0"})),
        "RETURNS\n    {rows: {total: number|null}[]}",
    );
}

#[test]
fn an_openapi_tool_has_the_return_type_of_its_response() {
    let reply = json!({"description": "", "content": {"application/json": {"schema": {"type": "array", "items": {"$ref": "#/components/schemas/Pet"}}}}});
    let pet = json!({"allOf": [{"properties": {"id": {"type": "integer"}}}, {"properties": {"parent": {"$ref": "#/components/schemas/Pet"}}}]});
    let operation = |id: &str| json!({"get": {"operationId": id, "responses": {"404": {}, "200": reply}}});
    let file = json!({"openapi": "3.0.0", "paths": {"/a": operation("listPets"), "/b": operation("countPets")}, "components": {"schemas": {"Pet": pet}}});
    let settings =
        "type: rest, openapi: api.json, tools: {countPets: {response: {result: '{{ size(response) }}'}}}";
    let gateway = Setup::new(format!("{COMPACT}{}", upstream("a", "http://127.0.0.1:1", settings)))
        .file("api.json", file.to_string())
        .serve();
    let client = gateway.client(MODERN);
    let found = signatures(&client.call("search_tools", json!({"query": "list pets"})));
    assert!(found[0].starts_with("a__listPets(): {id: number, parent: {id: number, parent: "), "{found:?}");
    assert!(
        found[1].starts_with("a__countPets() //"),
        "a result that the config reshapes has no type: {found:?}"
    );
    let full = client.call("search_tools", json!({"query": "list pets", "detail": "full"}));
    assert_eq!(full.structured()["tools"][0].get("outputSchema"), None);
}

#[test]
fn a_reply_and_the_list_stay_small_whatever_the_catalog() {
    let wide: serde_json::Map<_, _> = (0..300)
        .map(|number| (format!("{}{number}", "\"é".repeat(40)), json!({"description": "\\".repeat(900), "enum": ["\n".repeat(300), number], "items": {"$ref": "#"}})))
        .collect();
    let schema = json!({"type": "object", "required": wide.keys().collect::<Vec<_>>(), "properties": wide});
    let tool = |number| json!({"name": format!("wide{number}{}", "x".repeat(50)), "description": "\"".repeat(900), "inputSchema": schema, "outputSchema": schema});
    let (server, small) = (
        server_with(
            (0..4)
                .map(tool)
                .chain((0..60).map(|number| definition(&format!("wide{number}"), &"long ".repeat(99)))),
        ),
        shop(),
    );
    let others: String = (0..40)
        .map(|number| entry(&format!("an-upstream-with-a-long-name-{number}"), &small.url, ""))
        .collect();
    let gateway =
        Gateway::serve(format!("{COMPACT}scripts: true\n{}{others}", upstream("a", &server.url, "")));
    let client = gateway.client(LEGACY);
    // On a busy machine, the gateway is ready before it has read all these lists.
    after_long_work("the wide tools to be listed", || {
        !signatures(&client.call("search_tools", json!({"query": "wide"}))).is_empty()
    });
    for query in ["wide".to_owned(), format!("wide 0 {}", "x".repeat(50))] {
        let reply = client.call("search_tools", json!({"query": query, "limit": 50}));
        assert!(!signatures(&reply).is_empty());
        assert!(reply.structured().to_string().len() <= 4096 && reply.text().len() <= 4096, "{}", reply.raw);
        assert_has(reply.text(), "more did not fit");
    }
    assert_eq!(listed(&client), ["call_tool", "man", "read_result", "run_script", "search_tools"]);
    let list = client.request("tools/list", "{}");
    assert!(list.raw.len() <= 5 << 10, "{}", list.raw.len());
}

#[test]
fn detail_and_upstream_work_under_search_whose_default_reply_has_only_definitions() {
    let (shop, other) = (shop(), shop());
    let policy = "policy: [{allow: '*'}, {deny: {upstreams: hidden}}]\n";
    let upstreams =
        [upstream("shop", &shop.url, ""), entry("outlet", &other.url, ""), entry("hidden", &other.url, "")]
            .concat();
    let client = Gateway::serve(format!("{SEARCH}{policy}{upstreams}"));
    let client = client.client(MODERN);
    assert!(
        client.tool("search_tools")["description"].as_str().unwrap().ends_with("Upstreams: shop, outlet.")
    );

    let reply = |arguments: Value| client.call("search_tools", arguments);
    let names = reply(json!({"query": "refund", "detail": "names", "upstream": "Outlet"}));
    assert_eq!(*names.structured(), json!({"tools": [{"name": "outlet__refund_order"}]}));
    assert_has(
        &signatures(&reply(json!({"query": "list orders", "detail": "signatures"})))[0],
        "customer: string",
    );
    let [hidden, unknown] =
        ["hidden", "never"].map(|name| refusal(&reply(json!({"query": "refund", "upstream": name}))));
    assert_eq!(hidden, unknown);
    assert_has(hidden, "shop, outlet");
    assert_has(refusal(&reply(json!({"query": "refund", "detail": "all"}))), "names, signatures or full");

    let weak = "translate a poem for a customer";
    assert_has(
        reply(json!({"query": weak, "detail": "names"})).structured()["note"].as_str().unwrap(),
        "weak",
    );
    let plain = reply(json!({"query": weak}));
    assert_eq!(plain.structured().as_object().unwrap().keys().collect::<Vec<_>>(), ["tools"]);
    assert_eq!(plain.text(), plain.structured().to_string());
    assert_eq!(listed(&client), BUILT_IN);
}
