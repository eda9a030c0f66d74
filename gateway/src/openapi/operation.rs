//! One operation of the file, as a tool.

use std::borrow::Cow;

use http::HeaderName;
use http::{HeaderValue, Method};
use serde_json::json;
use url::Url;

use super::documents::{SpecValue, scalar_text};
use super::media::Media;
use super::names::truncate;
use super::options::LoadOptions;
use super::parameters;
use super::plan::RequestPlan;
use super::schema::{InputProperty, InputSchemas, SchemaGraph, input_schema};
use super::source::{MAX_NAME_BYTES, OperationSource};
use super::{arguments, body, servers};
use crate::wire::json::{Json, Object};

/// How many responses, and how many media types of each, are looked at.
const MAX_REPLY_TYPES: usize = 64;
const MAX_REPLY_HEADERS: usize = 32;
const MAX_TAGS: usize = 16;

/// One operation, converted: the tool that is advertised, and how to call it.
#[derive(Debug, Clone)]
pub struct Operation {
    /// The name is unique in its description, but not yet a legal tool name.
    pub name: String,
    /// The MCP tool definition.
    pub definition: Json,
    /// The whole input schema without descriptions, for validation. Set only if the advertised one was cut to fit.
    pub full_schema: Option<Json>,
    pub tags: Vec<String>,
    /// The path as the description writes it.
    pub path: String,
    /// The headers that the description declares for a successful reply.
    pub reply_headers: Vec<HeaderName>,
    /// The names and types in a successful reply, which `load` fills in.
    pub reply_schema: Option<Json>,
    /// The base URL that the description gives.
    pub server: Option<Url>,
    pub plan: RequestPlan,
}

/// Converts an operation into a tool called `name`, or says why it must be skipped.
pub fn read<'a>(
    source: &OperationSource<'a>,
    name: String,
    options: &LoadOptions,
    graph: &mut SchemaGraph<'a>,
) -> Result<Operation, String> {
    if !graph.documents.resolve(source.operation)?.value.is_object() {
        return Err("it is not an object".into());
    }
    let declared = parameters::declared(source, graph)?;
    let body = body::read(source.operation, &declared, graph)?;
    let (path, mut arguments) = parameters::read(source.path, &declared, options, graph)?;
    arguments::assign_names(&mut arguments, body.is_some(), &options.configured_arguments);

    let (parameters, mut inputs): (Vec<_>, Vec<InputProperty>) = arguments.into_iter().unzip();
    let (payload, body_input) = body.unzip();
    inputs.extend(body_input);
    let InputSchemas { advertised, full: full_schema } = input_schema(graph, &inputs);
    let definition = Object::new()
        .with("name", name.as_str())
        .with("description", description(source))
        .with("inputSchema", advertised)
        .with("annotations", annotations(&source.method))
        .to_json();
    let sizes =
        [Some(&definition), full_schema.as_ref()].map(|json| json.map_or(0, |json| json.bytes().len()));
    graph.budget.charge_memory(1024 + source.path.len() + 128 * inputs.len() + sizes.iter().sum::<usize>());

    let sets_accept = options.supplied_headers.iter().any(|header| header.eq_ignore_ascii_case("accept"));
    let accept = if sets_accept { None } else { json_reply_type(source.operation, graph) };
    let tags = source.operation.list("tags").take(MAX_TAGS).filter_map(|tag| scalar_text(tag.value));
    Ok(Operation {
        name,
        definition,
        full_schema,
        tags: tags.filter(|tag| !tag.is_empty()).map(|tag| truncate(&tag, MAX_NAME_BYTES).into()).collect(),
        path: source.path.into(),
        reply_headers: reply_headers(source.operation, graph),
        reply_schema: None,
        server: servers::address(graph.documents.root(), source),
        plan: RequestPlan {
            method: source.method.clone(),
            path,
            parameters,
            payload,
            accept,
            supplied_query: options.supplied_query.clone(),
        },
    })
}

fn description(source: &OperationSource<'_>) -> String {
    let text_of = |level: SpecValue<'_>| match (level.text("summary"), level.text("description")) {
        (Some(summary), Some(details)) if !details.starts_with(summary.as_ref()) => {
            Some(format!("{summary}\n\n{details}"))
        }
        (summary, details) => details.or(summary).map(Cow::into_owned),
    };
    let text = [source.operation, source.items[0], source.items[1]].into_iter().find_map(text_of);
    let text = text.unwrap_or_else(|| format!("{} {}", source.method, source.path));
    if source.operation.is_set("deprecated") { format!("Deprecated: {text}") } else { text }
}

fn annotations(method: &Method) -> Json {
    let hints = match *method {
        // OPTIONS and TRACE are left out: a TRACE reply repeats the gateway's credentials.
        _ if matches!(method.as_str(), "GET" | "HEAD" | "QUERY") => {
            json!({"readOnlyHint": true, "destructiveHint": false, "idempotentHint": true})
        }
        Method::PUT | Method::DELETE => {
            json!({"readOnlyHint": false, "destructiveHint": true, "idempotentHint": true})
        }
        // Any other method may do anything, which is what MCP assumes where it is told nothing.
        _ => json!({"readOnlyHint": false, "idempotentHint": false}),
    };
    hints.into()
}

/// The `Accept` header that makes a server which also speaks XML answer in JSON.
fn json_reply_type<'a>(operation: SpecValue<'a>, graph: &mut SchemaGraph<'a>) -> Option<HeaderValue> {
    let level = if operation.get("produces").is_some() { operation } else { graph.documents.root() };
    let mut offered: Vec<&str> =
        level.list("produces").take(MAX_REPLY_TYPES).filter_map(|item| item.value.as_str()).collect();
    for (_, reply) in
        operation.entries("responses").take(MAX_REPLY_TYPES).filter(|(status, _)| status.starts_with('2'))
    {
        let content = graph.documents.resolve(reply).into_iter().flat_map(|reply| reply.entries("content"));
        offered.extend(content.take(MAX_REPLY_TYPES).map(|(media_type, _)| media_type));
    }

    let best = offered.iter().min_by_key(|media_type| Media::of(media_type))?;
    if !Media::of(best).is_json() {
        return None;
    }
    // Swagger files often claim JSON for everything, so if only one type is listed, others are accepted too.
    let is_only_type = offered.iter().all(|other| other == best);
    let text = if is_only_type { format!("{best}, */*;q=0.1") } else { best.to_string() };
    HeaderValue::from_str(truncate(&text, MAX_NAME_BYTES)).ok()
}

fn reply_headers<'a>(operation: SpecValue<'a>, graph: &mut SchemaGraph<'a>) -> Vec<HeaderName> {
    let replies = operation.entries("responses").take(MAX_REPLY_TYPES);
    let successes =
        replies.filter(|(status, _)| status.starts_with('2') || matches!(*status, "304" | "default"));
    let headers = successes
        .filter_map(|(_, reply)| graph.documents.resolve(reply).ok())
        .flat_map(|reply| reply.entries("headers"));
    headers
        .take(MAX_REPLY_HEADERS)
        .filter_map(|(name, _)| truncate(name, MAX_NAME_BYTES).parse().ok())
        .collect()
}
