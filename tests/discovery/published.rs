//! How well search does on published catalogs. The queries in `queries/` are model-labelled. Tune on
//! `tuning.jsonl` alone: once its misses have been read, a held-out set joins that one, and a new one is written.

use std::io::Read;

use super::*;

const FILES: [(&str, &str); 9] = [
    ("alertmanager", "alertmanager.yaml"),
    ("petstore", "petstore.yaml"),
    ("prometheus", "prometheus.yaml"),
    ("docker", "docker-engine.yaml"),
    ("qdrant", "qdrant.json"),
    ("prefect", "prefect.json.gz"),
    ("polaris", "polaris/polaris-catalog-service.yaml"),
    ("stripe", "stripe.yaml.gz"),
    ("kubernetes", "kubernetes.json.gz"),
];

fn lines_of(path: std::path::PathBuf) -> Vec<Value> {
    std::fs::read_to_string(path).unwrap().lines().map(parse).collect()
}

/// The percentage of queries with a right tool first, and among the first five.
fn hit_rates(ranks: &[Option<usize>]) -> [f64; 2] {
    [1, 5]
        .map(|k| 100.0 * ranks.iter().flatten().filter(|rank| **rank < k).count() as f64 / ranks.len() as f64)
}

fn rank_of(query: &Value, found: &[String]) -> Option<usize> {
    found.iter().position(|name| query["tools"].as_array().unwrap().contains(&json!(name)))
}

fn serve_file(file: &str) -> (Gateway, Option<Backend>) {
    let path = shared(&format!("openapi/{file}"));
    let host = file.ends_with(".gz").then(|| {
        let mut text = Vec::new();
        flate2::read::GzDecoder::new(std::fs::File::open(&path).unwrap()).read_to_end(&mut text).unwrap();
        Backend::new(move |_, out| out.send(200, "text/plain", &text))
    });
    let location = host.as_ref().map_or(path.display().to_string(), |host| format!("{}/{file}", host.url));
    let settings = format!("type: rest, prefix: '', openapi: '{location}'");
    let gateway =
        Gateway::serve(format!("discovery: compact\n{}", upstream("api", "http://127.0.0.1:1", &settings)));
    after_long_work("the file to load", || gateway.metric("trunkline_tools", &[]) > 0.0);
    (gateway, host)
}

#[test]
#[ignore = "needs ../shared"]
fn short_queries_find_openapi_tools_in_short_replies_and_reads_find_no_kubernetes_write() {
    let sets = ["held-out", "tuning"]
        .map(|name| lines_of(repo().join(format!("tests/discovery/queries/{name}.jsonl"))));
    let mut ranks = [Vec::new(), Vec::new()];
    for (catalog, file) in FILES {
        let (gateway, _host) = serve_file(file);
        let client = gateway.client(MODERN);
        for (queries, ranks) in sets.iter().zip(&mut ranks) {
            for query in queries.iter().filter(|query| query["catalog"] == catalog) {
                let reply = client.call("search_tools", json!({"query": query["query"]}));
                assert!(reply.structured().to_string().len() <= 4096, "{}", reply.raw);
                let found = names_of(reply.structured()["tools"].as_array().unwrap());
                ranks.push(rank_of(query, &found));
                if catalog == "kubernetes" && query["reads"] == true {
                    assert_has(man(&client, json!({"tool": found[0]})), "Marked as read-only");
                }
            }
        }
    }
    let [held_out, tuning] = ranks.map(|ranks| hit_rates(&ranks));
    println!("held out: {held_out:.1?}, tuning: {tuning:.1?}");
    assert!(held_out[0] >= 80.0 && held_out[1] >= 96.0, "{held_out:?}");
}

#[test]
#[ignore = "needs ../shared"]
fn whole_requests_find_their_function() {
    let tools = parse(&std::fs::read_to_string(shared("tool-search/tools.json")).unwrap());
    let server = Mcp::new(MODERN);
    server.answer("tools/list", json!({"tools": tools}));
    let gateway = Gateway::serve(format!("{SEARCH}{}", upstream("a", &server.url, "prefix: ''")));
    let client = gateway.client(MODERN);
    let rank = |query: &Value| {
        rank_of(query, &search_with(&client, json!({"query": query["query"], "detail": "names"})))
    };
    let [first, five] =
        hit_rates(&lines_of(shared("tool-search/queries.jsonl")).iter().map(rank).collect::<Vec<_>>());
    assert!(first >= 72.0 && five >= 90.5, "{first} / {five}");
}
