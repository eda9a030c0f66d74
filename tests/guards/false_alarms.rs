//! What the detectors find in real text that holds no live secret. `docs/guards.md` states the outcome.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::*;

fn text_of(path: &Path) -> String {
    let (mut file, mut text) = (std::fs::File::open(path).unwrap(), String::new());
    if path.extension().is_some_and(|it| it == "gz") {
        flate2::read::GzDecoder::new(file).read_to_string(&mut text).unwrap();
    } else {
        file.read_to_string(&mut text).unwrap();
    }
    text
}

fn files(pattern: PathBuf) -> impl Iterator<Item = PathBuf> {
    glob::glob(pattern.to_str().unwrap()).unwrap().map(Result::unwrap).filter(|path| path.is_file())
}

/// The file, kind and count of all findings, when each file is a tool's result. The two guards only log, so each sees
/// the text as it is.
fn findings_in(paths: impl Iterator<Item = PathBuf>) -> Vec<(String, String, u64)> {
    let server = Mcp::new(MODERN);
    server.tool("text", |call| call.text(call.args["text"].as_str().unwrap().to_owned()));
    let gateway = Gateway::serve(format!(
        "guards:
  - {{detect: [secrets, hidden_text], action: log, stages: [result]}}
  - {{detect: [cards, ibans, ssns, emails], action: log, stages: [result]}}
{}",
        upstream("a", &server.url, "")
    ));
    let series = regex::Regex::new(&format!(r#"(?m)^{FINDINGS}\{{.*kind="(\w+)".*\}} (\d+)$"#)).unwrap();
    let (mut totals, mut findings) = (BTreeMap::new(), Vec::new());
    for path in paths {
        // An unoptimised build would take longer over a whole large file than a test waits for a reply.
        for lines in Vec::from_iter(text_of(&path).split_inclusive('\n')).chunks(20_000) {
            let reply =
                post(format!("{}/v1/tools/a__text", gateway.url), json!({"text": lines.concat()})).fetch();
            assert_eq!(reply.status, 200, "{:.500}", reply.text);
        }
        for found in series.captures_iter(&gateway.admin_get("/metrics").text) {
            let total: u64 = found[2].parse().unwrap();
            let count = total - totals.insert(found[1].to_owned(), total).unwrap_or(0);
            if count > 0 {
                findings.push((path.file_name().unwrap().to_str().unwrap().into(), found[1].into(), count));
            }
        }
    }
    findings.sort();
    findings
}

#[test]
fn the_readme_and_the_manual_have_only_the_reviewed_findings() {
    let findings = findings_in(files(repo().join("docs/*.md")).chain([repo().join("README.md")]));
    let found: Vec<_> = findings.iter().map(|(file, kind, _)| format!("{file} {kind}")).collect();
    // Each is an address at example.com.
    let reviewed = ["audit.md email", "cli.md email", "console.md email"];
    assert_eq!(found, reviewed);
}

#[test]
#[ignore = "needs ../shared"]
fn published_apis_and_tool_definitions_have_only_the_reviewed_findings() {
    let findings =
        findings_in(files(shared("openapi").join("**/*")).chain(files(shared("tool-search").join("*"))));
    let found: Vec<_> = findings.iter().map(|(file, kind, count)| format!("{file} {kind} {count}")).collect();
    // Four are the addresses of real contacts, and the others are examples of addresses.
    let reviewed = [
        "docker-engine.yaml email 2",
        "petstore.yaml email 2",
        "qdrant.json email 1",
        "stripe.yaml.gz email 1",
        "tools.json email 6",
    ];
    assert_eq!(found, reviewed);
}
