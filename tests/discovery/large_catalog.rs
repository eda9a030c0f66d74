use super::*;

#[test]
fn ten_thousand_tools_take_little_of_a_models_context() {
    let tools = (0..1000).map(|n| definition(&format!("tool_{n}"), &format!("Reads table {n}. And more.")));
    let server = Mcp::new(MODERN);
    server.answer("tools/list", json!({"tools": tools.collect::<Vec<_>>()}));
    let mut config = format!("{SEARCH}upstreams:\n");
    for n in 0..10 {
        config +=
            &entry(&format!("up{n}"), &server.url, &format!("tools: {{'*_7': {{category: Seven{n}}}}}"));
    }
    let gateway = Gateway::serve(config);
    after_long_work("every tool", || gateway.metric("trunkline_tools", &[("state", "listed")]) == 10_000.0);
    let client = gateway.client(MODERN);

    let list = client.request("tools/list", "{}");
    assert!(list.raw.len() < 4 * 1024, "{} bytes", list.raw.len());
    let overview = client.call("man", "{}");
    assert!(overview.raw.len() < 16 * 1024, "{} bytes", overview.raw.len());
    assert_has(overview.text(), "General (9990)");
    assert_has(man(&client, json!({"category": "Seven3"})), "up3__tool_7 - Reads table 7.");
    assert_eq!(search(&client, "read table 512 of up8")[0], "up8__tool_512");
}

#[test]
#[ignore = "needs ../shared"]
fn word_ranking_keeps_its_hit_rates_on_real_queries() {
    let folder = shared("tool-search");
    let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
    let server = Mcp::new(MODERN);
    server.answer("tools/list", json!({"tools": parse(&read("tools.json"))}));
    let gateway = Gateway::serve(format!("{SEARCH}{}", upstream("all", &server.url, "prefix: ''")));
    after_long_work("the tools", || gateway.metric("trunkline_tools", &[("state", "listed")]) > 0.0);
    let client = gateway.client(MODERN);

    let rank = |case: Value| {
        search(&client, case["query"].as_str().unwrap()).iter().position(|name| *name == case["tools"][0])
    };
    let ranks: Vec<_> = read("queries.jsonl").lines().map(parse).map(rank).collect();
    let percent = |among| 100 * ranks.iter().flatten().filter(|rank| **rank < among).count() / ranks.len();
    assert!(percent(1) >= 70 && percent(5) >= 89, "hit@1 {}, hit@5 {}", percent(1), percent(5));
}
