//! What a release stored opens in every later one. The samples beside this file never change.

mod store;

use crate::support::*;

fn serve_from(version: &str) -> Gateway {
    with_samples(Setup::empty(), version).serve()
}

fn with_samples(setup: Setup, version: &str) -> Setup {
    let samples = repo().join("tests/formats").join(version);
    for path in glob::glob(&format!("{}/**/*", samples.display()))
        .unwrap()
        .map(Result::unwrap)
        .filter(|path| path.is_file())
    {
        setup.write(path.strip_prefix(&samples).unwrap().to_str().unwrap(), std::fs::read(&path).unwrap());
    }
    setup
}

#[test]
fn a_catalog_and_a_lock_file_of_format_1_open_whole() {
    let gateway = serve_from("v1");
    let client = gateway.client(MODERN);
    assert_eq!(client.tool("kept__look")["description"], "Looks é up.");
    assert_eq!(client.list("prompts/list", "prompts")[0]["name"], "kept__greet");
    assert_eq!(client.list("resources/list", "resources")[0]["uri"], "kept://a");
    assert_eq!(client.list("resources/templates/list", "resourceTemplates")[0]["name"], "y");
    assert_has(
        client.request("server/discover", "{}").result()["instructions"].as_str().unwrap(),
        "Kept words.",
    );
}

#[test]
fn a_lock_file_of_format_2_opens_whole_and_one_of_format_1_accepts_only_tools() {
    let setup = with_samples(with_samples(Setup::empty(), "v1"), "lock-v2");
    let shown = |setup: &Setup| {
        let gateway = setup.serve();
        let pairs = [
            ("tools/list", "kept__look"),
            ("prompts/list", "kept__greet"),
            ("server/discover", "Kept words."),
        ];
        pairs.map(|(method, part)| gateway.client(MODERN).request(method, "{}").raw.contains(part))
    };
    assert_eq!(shown(&setup), [true; 3]);
    setup.write("trunkline.lock", include_str!("v1/trunkline.lock"));
    assert_eq!(shown(&setup), [true, false, false]);
}

/// The sample was sealed with the secret in its `state_dir`, and expires in 2200.
#[test]
fn a_session_id_of_format_1_opens() {
    let gateway = serve_from("v1");
    let ping = |id: &str| {
        post(&gateway.mcp, r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#)
            .header("mcp-session-id", id)
            .fetch()
            .status
    };
    let id = gateway.setup.read("session-id.txt");
    assert_eq!(ping(id.trim()), 200);
    assert_eq!(ping(&id.trim()[1..]), 404);
}
