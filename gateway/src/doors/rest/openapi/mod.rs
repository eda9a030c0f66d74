//! The OpenAPI 3.1 document of the REST door: one operation for each tool.

mod embed;

use serde_json::json;

use crate::wire::json::{Json, Kind, Object};
use embed::embed;

/// The ways in which a caller may sign in.
#[derive(Debug, Clone, Copy, Default)]
pub struct SecuritySchemes {
    pub bearer: bool,
    pub api_key: bool,
}

/// The error responses of every operation, each as its status, its component's name and its description.
#[rustfmt::skip]
const PROBLEMS: [(&str, &str, &str); 12] = [
    ("400", "BadRequest", "`invalid_arguments`: `detail` names each bad argument and what it takes."),
    ("401", "Unauthenticated", "`unauthenticated`: the token or key is missing or not valid."),
    ("403", "Forbidden", "`denied` or `insufficient_scope`: this caller may not make this call."),
    ("404", "NotFound", "`not_found`: this caller has no such tool."),
    ("409", "InputRequired", "`input_required`: the user must be asked, which takes an MCP client. `connection_required`: they must first connect their account, at `url`."),
    ("413", "RequestTooLarge", "The body is larger than the gateway accepts."),
    ("415", "NotJson", "The body must be `application/json`."),
    ("422", "ToolError", "The tool reported an error, which is under `result`, or its backend said no."),
    ("429", "RateLimited", "`rate_limited`: wait for `retry_after_ms`, then try again."),
    ("502", "BadUpstream", "`upstream_error`, `rpc_error`, `too_large` or `outcome_unknown`: the call may have run."),
    ("503", "Unavailable", "`unavailable`: nothing could serve the call. It is safe to try again."),
    ("504", "Timeout", "`timeout`: no answer in time. `detail` says whether it is safe to try again."),
];

/// Describes `tools`, which are MCP tool definitions as one caller sees them.
pub fn document(tools: &[Json], server_url: &str, accepted: SecuritySchemes) -> Json {
    let mut paths = Object::new();
    let mut schemas = common_schemas();
    for tool in tools.iter().filter_map(Json::object) {
        let Some(name) = tool.str("name") else { continue };
        let post = operation(&name, &tool, &mut schemas);
        paths.push(&format!("/v1/tools/{name}"), Object::new().with("post", post));
    }
    let schemes = security_schemes(accepted);
    let alternatives: Vec<Json> = schemes.iter().map(|(name, _)| json!({name: []}).into()).collect();
    let prefer = json!({
        "name": "Prefer", "in": "header", "schema": {"type": "string"},
        "description": "`respond-async` runs the call as a job, and answers 202 at once.",
    });
    let components = Object::new()
        .with("schemas", schemas)
        .with("responses", common_responses())
        .with("parameters", json!({"Prefer": prefer}))
        .with("securitySchemes", schemes);
    Object::new()
        .with("openapi", "3.1.0")
        .with("info", json!({"title": "trunkline", "version": env!("CARGO_PKG_VERSION")}))
        .with("servers", json!([{"url": server_url}]))
        .with("security", Json::array(&alternatives))
        .with("paths", paths)
        .with("components", components)
        .into()
}

/// The operation that calls one tool. The tool's schemas are added to `schemas`.
fn operation(name: &str, tool: &Object, schemas: &mut Object) -> Object {
    // A tool's name holds no dot, so these names clash with no others.
    let mut add_schema = |part: &str, schema: &Json| {
        let component = format!("{name}.{part}");
        let reference = format!("#/components/schemas/{component}");
        schemas.push(&component, embed(schema, &reference).unwrap_or(Json::EMPTY_OBJECT));
        json!({"$ref": reference})
    };
    let input = tool.get("inputSchema").cloned().unwrap_or(Json::literal(r#"{"type":"object"}"#));
    let is_required = input.get("required").is_some_and(|names| names.items().next().is_some());
    let content = json!({"application/json": {"schema": add_schema("input", &input)}});
    let body = json!({"required": is_required, "content": content});

    let mut result = json!({"$ref": "#/components/schemas/Result"});
    if let Some(output) = tool.get("outputSchema").filter(|schema| schema.kind() == Kind::Object) {
        result =
            json!({"allOf": [result, {"properties": {"structuredContent": add_schema("output", output)}}]});
    }
    let success =
        json!({"description": "The tool's result.", "content": {"application/json": {"schema": result}}});
    let mut responses = Object::new().with("200", success);
    for (status, component, _) in [("202", "Accepted", "")].into_iter().chain(PROBLEMS) {
        responses.set(status, json!({"$ref": format!("#/components/responses/{component}")}));
    }

    let title = tool.str("title").map(String::from).or_else(|| tool.get("annotations")?.string("title"));
    Object::new()
        .with("operationId", name)
        .with_some("summary", title)
        .with_some("description", tool.str("description").as_deref())
        .with_some("x-mcp-annotations", tool.get("annotations"))
        .with("parameters", Json::literal(r##"[{"$ref":"#/components/parameters/Prefer"}]"##))
        .with("requestBody", body)
        .with("responses", responses)
}

fn security_schemes(accepted: SecuritySchemes) -> Object {
    let api_key = json!({"type": "apiKey", "in": "header", "name": "X-API-Key"});
    Object::new()
        .with_some("bearer", accepted.bearer.then(|| json!({"type": "http", "scheme": "bearer"})))
        .with_some("apiKey", accepted.api_key.then_some(api_key))
}

fn common_responses() -> Object {
    let header = |description: &str| json!({"description": description, "schema": {"type": "string"}});
    let accepted = json!({
        "description": "The call runs as a job.",
        "headers": {"Location": header("`GET` it for the job's status and result; `DELETE` cancels the job.")},
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Job"}}},
    });
    let mut responses = Object::new().with("Accepted", accepted);
    for (status, component, description) in PROBLEMS {
        let headers = match status {
            "401" => Some(json!({"WWW-Authenticate": header("How to sign in.")})),
            "429" => Some(json!({"Retry-After": header("Seconds to wait.")})),
            _ => None,
        };
        let content =
            json!({"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}});
        let response = Object::new().with("description", description).with_some("headers", headers);
        responses.set(component, response.with("content", content));
    }
    responses
}

fn common_schemas() -> Object {
    let text = json!({"type": "string"});
    let result = json!({"$ref": "#/components/schemas/Result"});
    let block = json!({"type": "object", "required": ["type"], "properties": {"type": text, "text": text}});
    let schemas = json!({
        "Result": {
            "description": "An MCP tool result.",
            "type": "object",
            "properties": {
                "content": {"type": "array", "items": block},
                "structuredContent": {},
                "isError": {"type": "boolean"},
                "_meta": {"type": "object"},
            },
        },
        "Job": {
            "type": "object",
            "required": ["status"],
            "properties": {
                "id": text,
                "status": {"enum": ["working", "completed", "failed", "cancelled"]},
                "result": {"anyOf": [result, {"type": "null"}]},
                "message": text,
            },
        },
        "Problem": {
            "description": "An RFC 9457 problem. `code` is for programs, and `detail` names the next step.",
            "type": "object",
            "required": ["type", "title", "status", "detail", "code"],
            "properties": {
                "type": text, "title": text, "status": {"type": "integer"}, "detail": text, "code": text,
                "result": result,
                "retry_after_ms": {"type": "integer", "minimum": 0},
                "error": {"description": "With `rpc_error`: the upstream's JSON-RPC error.", "type": "object"},
            },
        },
    });
    Json::from(schemas).object().unwrap_or_default()
}
