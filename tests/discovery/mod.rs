//! Finding tools: `man`, `discovery: search`, ranking, and endpoints.

mod call_tool;
mod compact;
mod embeddings;
mod endpoints;
mod kept_results;
mod large_catalog;
mod manual;
mod published;
mod sdk_clients;
mod search;

use crate::support::*;

const SEARCH: &str = "discovery: search\n";
const BUILT_IN: [&str; 3] = ["call_tool", "man", "search_tools"];

fn definition(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
}

/// A server with these tools and `echo`. Each answers with its arguments.
fn server_with(definitions: impl IntoIterator<Item = Value>) -> Mcp {
    let server = Mcp::new(MODERN);
    for definition in definitions {
        server.define(definition, |call| call.echo());
    }
    server
}

fn shop() -> Mcp {
    let mut list = definition("list_orders", "Lists a customer's orders. The newest come first.");
    list["annotations"] = json!({"readOnlyHint": true});
    list["inputSchema"] = json!({"type": "object", "required": ["customer"], "properties": {
        "customer": {"type": "string", "description": "Whose orders to list."},
        "state": {"type": "string", "enum": ["open", "shipped"], "default": "open"},
    }});
    server_with([
        list,
        definition("refund_order", "Pays the money for an order back."),
        definition("sendNewsletter", "Mails all subscribers."),
    ])
}

/// Every listed name, built-in ones too, sorted.
#[track_caller]
fn listed(client: &Client) -> Vec<String> {
    let mut names = names_of(&client.list("tools/list", "tools"));
    names.sort();
    names
}

#[track_caller]
fn search(client: &Client, query: &str) -> Vec<String> {
    search_with(client, json!({"query": query}))
}

#[track_caller]
fn search_with(client: &Client, arguments: Value) -> Vec<String> {
    names_of(
        client.call("search_tools", arguments).structured()["tools"].as_array().expect("a list of tools"),
    )
}

fn names_of(tools: &[Value]) -> Vec<String> {
    tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn man(client: &Client, arguments: Value) -> String {
    client.call("man", arguments).text().to_owned()
}

/// The text of an `isError` result.
#[track_caller]
fn refusal(reply: &Message) -> String {
    assert_eq!(reply.result()["isError"], true, "in {}", reply.raw);
    reply.result()["content"][0]["text"].as_str().unwrap().to_owned()
}

fn through_call_tool(name: &str, arguments: Value) -> Value {
    json!({"name": name, "arguments": arguments})
}

/// Checks that a tool can't be found, read about or called, and that it looks just like one that never was.
#[track_caller]
fn assert_out_of_reach(client: &Client, name: &str) {
    // Suggestions ignore case, so they are the same for both.
    let never = name.to_uppercase();
    assert!(!search_with(client, json!({"query": name, "limit": 20})).iter().any(|found| found == name));
    assert_lacks(man(client, json!({})), name);
    let page = |name: &str| refusal(&client.call("man", json!({"tool": name}))).replace(name, "NAME");
    assert_lacks(page(&never), name);
    assert_eq!(page(name), page(&never));

    let call = |name: &str| {
        let reply = client.call("call_tool", through_call_tool(name, json!({})));
        assert!(reply["error"].is_object() || reply["result"]["isError"] == true, "{}", reply.raw);
        json!([reply["error"], reply["result"]]).to_string().replace(name, "NAME")
    };
    assert_eq!(call(name), call(&never));
    assert_eq!(client.call(name, json!({})).error_code(), -32602);
}
