//! OpenAPI descriptions as upstreams: which tools they give, and what reaches the backend.

mod alertmanager;
mod bodies;
mod fastapi;
mod files;
mod formats;
pub mod gitea;
mod meaning;
mod parameters;
mod published;
mod schemas;
mod selecting;
mod styles;

use std::time::{Duration, Instant};

use crate::support::*;

const FILE: &str = "api.yaml";
/// A debug build on a busy machine is slow to read megabytes of YAML.
const LOADING: Duration = Duration::from_secs(120);

/// A gateway in front of a backend that takes any request. Tools have no prefix.
struct Api {
    backend: Backend,
    gateway: Gateway,
    client: Client,
}

impl Api {
    fn serve(description: impl AsRef<[u8]>) -> Api {
        Api::with(description, "")
    }

    /// `settings` are more keys of the upstream, in flow style.
    fn with(description: impl AsRef<[u8]>, settings: &str) -> Api {
        Api::start(Setup::empty().file(FILE, description), FILE, settings)
    }

    fn start(setup: Setup, openapi: &str, settings: &str) -> Api {
        let backend = Backend::answering(200, r#"{"ok":true}"#);
        let gateway = setup.file(CONFIG_FILE, config(&backend.url, openapi, settings)).serve();
        let (client, start) = (gateway.client(MODERN), Instant::now());
        while gateway.metric("trunkline_tools", &[("state", "listed"), ("upstream", "api")]) == 0.0 {
            assert!(start.elapsed() < LOADING, "no tools were loaded: {}", gateway.stderr());
            std::thread::sleep(Duration::from_millis(100));
        }
        Api { backend, gateway, client }
    }

    /// The one request that a call makes.
    #[track_caller]
    fn sent(&self, tool: &str, arguments: impl ToString) -> Request {
        let before = self.backend.requests().len();
        self.client.call(tool, arguments).ok();
        let mut made = self.backend.requests().split_off(before);
        assert_eq!(made.len(), 1, "{made:?}");
        made.remove(0)
    }

    /// Why a call is refused, once it is checked that nothing was sent.
    #[track_caller]
    fn refusal(&self, tool: &str, arguments: impl ToString) -> String {
        let before = self.backend.requests().len();
        let reason = self.client.call(tool, arguments).fails("invalid_arguments").to_owned();
        assert_eq!(self.backend.requests().len(), before);
        reason
    }

    #[track_caller]
    fn schema(&self, tool: &str) -> Value {
        let schema = self.client.tool(tool)["inputSchema"].clone();
        assert_sound(&schema);
        schema
    }

    #[track_caller]
    fn arguments(&self, tool: &str) -> Vec<String> {
        sorted(self.schema(tool)["properties"].as_object().unwrap().keys().cloned())
    }

    fn tools(&self) -> Vec<String> {
        sorted(self.client.tool_names())
    }
}

fn config(url: &str, openapi: &str, settings: &str) -> String {
    upstream("api", url, &format!("type: rest, prefix: '', openapi: '{openapi}', {settings}"))
}

/// An OpenAPI 3.0 description with these paths, and any other top-level keys that follow them.
fn with_paths(paths: &str) -> String {
    format!("openapi: 3.0.3\ninfo: {{title: Test, version: '1'}}\npaths:{paths}")
}

fn sorted(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort();
    names
}

fn decoded(pairs: &str) -> Vec<(String, String)> {
    url::form_urlencoded::parse(pairs.as_bytes()).into_owned().collect()
}

fn query(request: &Request) -> &str {
    request.target.split_once('?').map_or("", |(_, query)| query)
}

fn is_name(name: &str, punctuation: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

/// Valid JSON Schema 2020-12, self-contained, within the size limit, and with names that model APIs take.
#[track_caller]
fn assert_sound(schema: &Value) {
    fn check_references(value: &Value, root: &Value) {
        if let Some(reference) = value.get("$ref").and_then(Value::as_str) {
            let target = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer));
            assert!(target.is_some(), "{reference} points at nothing");
        }
        let pattern = value.get("pattern").and_then(Value::as_str).unwrap_or_default();
        assert!(
            ["(?=", "(?!", "(?<=", "(?<!"].iter().all(|syntax| !pattern.contains(syntax)),
            "{pattern} has a lookaround"
        );
        assert!(value["type"] != "array" || value.get("items").is_some(), "{value} has no items");
        let members = value.as_object().into_iter().flat_map(|members| members.values());
        members.chain(value.as_array().into_iter().flatten()).for_each(|child| check_references(child, root));
    }
    jsonschema::draft202012::meta::validate(schema).unwrap();
    check_references(schema, schema);
    jsonschema::draft202012::new(schema).unwrap();
    assert_eq!(schema["type"], "object");
    assert!(schema.to_string().len() <= 32 << 10);
    for (name, property) in schema["properties"].as_object().unwrap() {
        assert!(is_name(name, "_.-") && property.is_object(), "argument {name}: {property}");
    }
}
