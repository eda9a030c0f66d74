//! The MCP project's own servers, as published, in sandboxes.

use std::process::Command;

use super::*;
use crate::sdk::peers::installed;

fn client_of(gateway: &Gateway, user: &str) -> Client {
    let client = gateway.client_as(MODERN, user);
    eventually("the tools", || !client.tools().is_empty());
    client
}

#[test]
fn the_filesystem_server_is_held_to_its_sandbox_where_its_own_arguments_allow_more() {
    let setup = Setup::empty().file("docs/page", "a page").file("drafts/old", "");
    let upstream = json!({
        "command": installed("node/node_modules/.bin/mcp-server-filesystem"),
        // To make a file, the server lists the nearest of these folders.
        "args": [setup.path("drafts"), setup.path("")],
        "sandbox": {"read": ["docs"], "write": ["drafts"]},
    });
    let gateway = serve(&setup, json!({"files": upstream}));
    let client = client_of(&gateway, "ann");
    let read = |name| client.call("files__read_text_file", json!({"path": setup.path(name)}));
    let write = |name| client.call("files__write_file", json!({"path": setup.path(name), "content": "new"}));

    assert_eq!(read("docs/page").text(), "a page");
    for name in ["drafts/new", "drafts/old"] {
        write(name).ok();
        assert_eq!(setup.read(name), "new");
    }
    for refused in [read(CONFIG_FILE), write("docs/page"), write("outside")] {
        assert_has(&refused.raw, "EACCES");
    }
}

#[test]
fn the_filesystem_server_serves_each_caller_a_home_of_their_own() {
    let setup = Setup::empty().file("homes/bob/note", "private");
    let upstream = json!({
        "command": installed("node/node_modules/.bin/mcp-server-filesystem"),
        "args": ["~"],
        "isolation": "caller",
        "env": {"HOME": setup.path("homes/{{ caller.sub }}")},
        "sandbox": {"write": ["homes/{{ caller.sub }}"]},
    });
    let gateway = serve(&setup, json!({"files": upstream}));
    let ann = client_of(&gateway, "ann");
    ann.call("files__write_file", json!({"path": "~/note", "content": "new"})).ok();
    assert_eq!(setup.read("homes/ann/note"), "new");
    let refused = ann.call("files__read_text_file", json!({"path": setup.path("homes/bob/note")}));
    assert_eq!(refused.result()["isError"], true);
}

#[test]
fn the_memory_server_keeps_a_folder_for_each_caller() {
    let setup = Setup::empty();
    let upstream = json!({
        "command": "node",
        "args": [installed("node/node_modules/@modelcontextprotocol/server-memory/dist/index.js")],
        "isolation": "caller",
        "env": {"MEMORY_FILE_PATH": setup.path("memory/{{ caller.slug }}/graph.jsonl")},
        "sandbox": {"write": ["memory/{{ caller.slug }}"]},
    });
    let gateway = serve(&setup, json!({"memory": upstream}));
    let clients = ["ann", "../ann"].map(|user| (user, client_of(&gateway, user)));
    for (user, client) in &clients {
        let entity = json!({"name": user, "entityType": "person", "observations": []});
        client.call("memory__create_entities", json!({"entities": [entity]})).ok();
    }
    for (user, client) in &clients {
        let graph = parse(client.call("memory__read_graph", "{}").text());
        let names: Vec<_> = graph["entities"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
        assert_eq!(names, [user]);
    }
    assert_eq!(glob::glob(setup.path("memory/*/graph.jsonl").to_str().unwrap()).unwrap().count(), 2);
}

#[test]
fn the_git_server_commits_in_its_repository_and_cannot_read_another() {
    let setup = Setup::empty().file("given/page", "a page").file("other/page", "a page");
    let git = |folder: &str, args: &[&str]| {
        Process::run(Command::new("git").args(args).current_dir(setup.path(folder))).ok().to_owned()
    };
    git("given", &["init", "-q"]);
    git("other", &["init", "-q"]);
    let upstream = json!({"command": installed("py2/bin/mcp-server-git"), "sandbox": {"write": ["given"]}});
    let gateway = serve(&setup, json!({"git": upstream}));
    let client = client_of(&gateway, "ann");
    let call = |tool: &str, folder: &str, mut arguments: Value| {
        arguments["repo_path"] = json!(setup.path(folder));
        client.call(&format!("git__git_{tool}"), arguments)
    };

    assert_has(call("status", "given", json!({})).text(), "page");
    call("add", "given", json!({"files": ["page"]})).ok();
    call("commit", "given", json!({"message": "Add a page"})).ok();
    assert_has(call("log", "given", json!({})).text(), "Add a page");
    assert_has(git("given", &["log", "--oneline"]), "Add a page");

    let refused = call("status", "other", json!({}));
    assert!(refused["error"].is_object() || refused["result"]["isError"] == true, "{}", refused.raw);
}
