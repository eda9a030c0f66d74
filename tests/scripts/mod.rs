//! Scripts: a model's own, through `run_script`, and those that a config declares as tools.

mod calls;
mod declared;
mod language;
mod limits;
mod process;
mod waiting;

use crate::access::kit::*;

/// `read` and `write` echo, `fail` fails, and `hang` never answers.
fn tools() -> Mcp {
    let server = server_with(&["write", "a-b", "a_b", "secret"]);
    server.read_only("read", |call| call.echo()).tool("hang", |call| call.hang());
    server.tool("fail", |call| {
        call.reply(json!({"isError": true, "content": [{"type": "text", "text": "Out of stock"}]}))
    });
    server
}

/// The server is the upstream `a`. `limits` is the value of `scripts`.
fn serve(limits: &str, sections: &str, server: &Mcp) -> Gateway {
    Gateway::serve(config(&format!("scripts: {limits}\n{sections}"), server, ""))
}

#[track_caller]
fn run(gateway: &Gateway, code: &str) -> Message {
    gateway.client_as(MODERN, "alice").call("run_script", json!({"code": code}))
}

/// The text of the first block.
#[track_caller]
fn returned(reply: &Message) -> String {
    reply.ok()["content"][0]["text"].as_str().unwrap().into()
}

/// The text of the second block, which is empty if there is none.
#[track_caller]
fn notes(reply: &Message) -> String {
    reply.ok()["content"][1]["text"].as_str().unwrap_or_default().into()
}

#[track_caller]
fn failure(reply: &Message) -> String {
    assert_eq!(reply.result()["isError"], true, "{}", reply.raw);
    reply.result()["content"][0]["text"].as_str().unwrap().into()
}

/// The names of the tools that have been called at the server.
fn called(server: &Mcp) -> Vec<String> {
    server.calls().iter().map(|call| call.json["params"]["name"].as_str().unwrap().into()).collect()
}

/// The ids of the gateway's script processes that are alive.
fn engines(gateway: &Gateway) -> Vec<u64> {
    let read =
        |pid: u64, file: &str| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let pids = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let is_child = |pid: &u64| read(*pid, "status").contains(&format!("PPid:\t{}\n", gateway.pid));
    pids.filter(is_child).filter(|pid| read(*pid, "cmdline").contains("script-engine")).collect()
}
