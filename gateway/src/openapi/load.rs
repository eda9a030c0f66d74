//! Finds the operations of a description, and converts each in turn.

use http::Method;
use serde_json::Value;
use url::Url;

use super::documents::{DocumentArena, Documents, SpecValue};
use super::names::UniqueNames;
use super::operation::{self, Operation};
use super::options::LoadOptions;
use super::reply_schema::ReplySchemas;
use super::schema::SchemaGraph;
use super::source::OperationSource;

const METHODS: [&str; 9] = ["get", "put", "post", "delete", "options", "head", "patch", "trace", "query"];
const MAX_ADDITIONAL_METHODS: usize = 64;

/// A converted description. `warnings` say what was skipped or loosened.
#[derive(Debug)]
pub struct Api {
    pub operations: Vec<Operation>,
    pub warnings: Vec<String>,
}

/// Reads the description at `root`. `fetch` is asked once for each document that is needed.
pub fn load(
    root: &Url,
    fetch: &mut dyn FnMut(&Url) -> Result<Value, String>,
    options: &LoadOptions,
) -> Result<Api, String> {
    let arena = DocumentArena::new();
    let documents = Documents::open(&arena, root, fetch)?;
    check_version(documents.root())?;
    let mut graph = SchemaGraph::new(documents);
    let mut warnings = Vec::new();
    let sources = find_operations(&mut graph, &mut warnings);
    let mut names =
        UniqueNames::reserving(sources.iter().filter_map(|source| source.declared_name(options.naming)));
    let mut operations = Vec::with_capacity(sources.len());
    for (index, source) in sources.iter().enumerate() {
        let name = match source.declared_name(options.naming) {
            Some(name) => names.declared(&name),
            None => names.generate(&source.default_name()),
        };
        let read = operation::read(source, name, options, &mut graph);
        if graph.budget.is_exhausted() {
            let remaining = sources.len() - index;
            warnings.push(format!(
                "{remaining} operations, from {source} on, are skipped: the file is too complex"
            ));
            break;
        }
        match read {
            Ok(operation) => operations.push((operation, source.operation)),
            Err(reason) => warnings.push(format!("operation {source} is skipped: {reason}")),
        }
    }
    // These come last, so that no operation is skipped because they have used up a bound.
    let mut reply_schemas = ReplySchemas::default();
    let with_reply_schema = |(operation, written)| Operation {
        reply_schema: reply_schemas.of(written, &mut graph.documents),
        ..operation
    };
    let operations = operations.into_iter().map(with_reply_schema).collect();
    if sources.is_empty() {
        warnings.push("the file describes no operations under `paths`".into());
    }
    warnings.extend(graph.into_warnings());
    Ok(Api { operations, warnings })
}

fn check_version(root: SpecValue<'_>) -> Result<(), String> {
    match root.text("openapi").or_else(|| root.text("swagger")) {
        Some(version) if version.starts_with(['2', '3']) => Ok(()),
        Some(version) => {
            Err(format!("it is of version {version}; use Swagger 2.0, OpenAPI 3.0 or OpenAPI 3.1"))
        }
        None => {
            Err("it is not an OpenAPI description: it has no `openapi` or `swagger` key at its top".into())
        }
    }
}

fn find_operations<'a>(graph: &mut SchemaGraph<'a>, warnings: &mut Vec<String>) -> Vec<OperationSource<'a>> {
    let root = graph.documents.root();
    let mut sources = Vec::new();
    // Azure's files keep paths that differ only in their query under a key of their own.
    for paths in ["paths", "x-ms-paths"].into_iter().filter_map(|key| root.get(key)) {
        let paths = graph.documents.resolve(paths).unwrap_or_else(|reason| {
            warnings.push(format!("`paths` is skipped: {reason}"));
            paths
        });
        for (path, written) in paths.members().filter(|(path, _)| !path.starts_with("x-") && *path != "$ref")
        {
            let item = graph.documents.resolve(written).unwrap_or_else(|reason| {
                warnings.push(format!("path {path} is skipped: {reason}"));
                written
            });
            let usual = METHODS
                .into_iter()
                .filter_map(|name| Some((name, written.get(name).or_else(|| item.get(name))?)));
            // OpenAPI 3.2 keeps any other method under a key of its own.
            let additional = item.entries("additionalOperations").take(MAX_ADDITIONAL_METHODS);
            for (name, operation) in usual.chain(additional) {
                let Some(method) = name
                    .to_ascii_uppercase()
                    .parse::<Method>()
                    .ok()
                    .filter(|method| method != Method::CONNECT)
                else {
                    warnings.push(format!("{name:.40} {path:.200} is skipped: that method can't be sent"));
                    continue;
                };
                // A broken reference is reported when the operation is read.
                let operation = graph.documents.resolve(operation).unwrap_or(operation);
                sources.push(OperationSource { method, path, items: [written, item], operation });
            }
        }
    }
    sources
}
