//! Content blocks, and the rewriting of those that an older client would reject.

use serde::Serialize;

use super::features::ClientFeatures;
use super::method::Method;
use super::reply_headers;
use crate::wire::json::{Json, Kind, Object};

/// It is serialized in one pass, so a large text is copied once.
#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct TextBlock<'a> {
    text: &'a str,
}

pub fn text_block(text: &str) -> Json {
    Json::of(&TextBlock { text })
}

pub fn text_result(text: &str) -> Object {
    Object::new().with("content", Json::of(&[TextBlock { text }]))
}

pub fn is_error(result: &Object) -> bool {
    result.get("isError").is_some_and(Json::is_true)
}

/// A result as one value: its `structuredContent`, else its only text block's text, else its list of blocks.
/// The headers of a REST reply are no part of that value.
pub fn plain_value(result: &Object) -> Json {
    let without_headers = reply_headers::detached(result);
    let result = without_headers.as_ref().unwrap_or(result);
    if let Some(structured) = result.get("structuredContent").filter(|value| !value.is_null()) {
        return structured.clone();
    }
    let blocks = result.get("content").cloned().unwrap_or(Json::literal("[]"));
    let only_text = match &blocks.items().take(2).collect::<Vec<_>>()[..] {
        [block] if block.get("type").is_some_and(|kind| kind.is_str("text")) => block.get("text"),
        _ => None,
    };
    only_text.unwrap_or(blocks)
}

/// As `plain_value`, but a text that is JSON is parsed. So are several, which is how Python's SDK sends a list.
pub fn parsed_value(result: &Object) -> Json {
    let value = plain_value(result);
    if result.get("structuredContent") == Some(&value) {
        return value;
    }
    let parsed = |text: &Json| Json::parse(crate::memory::charged(text.as_str()?.into_owned().into())).ok();
    let parsed_blocks = || {
        let values = value.items().map(|block| parsed(&block.get("text")?)).collect::<Option<Vec<_>>>()?;
        (values.len() > 1).then(|| Json::array(&values))
    };
    parsed(&value).or_else(parsed_blocks).unwrap_or(value)
}

/// The text blocks of a tool's result, one a line.
pub fn text_of(result: &Object) -> String {
    let blocks = result.get("content").into_iter().flat_map(Json::items);
    blocks.filter_map(|block| block.string("text")).collect::<Vec<_>>().join("\n")
}

/// Rewrites a tool's definition for clients that take only object schemas. An `outputSchema` of another type is
/// wrapped as `{"result": ...}`, as `adapt_result` wraps the values, or else is removed. A property whose schema is
/// `true` or `false` gets the equivalent object. A definition that needs no change is not copied.
pub fn tool_with_object_schemas(definition: &Json) -> Json {
    let Some(mut tool) = definition.object() else { return definition.clone() };
    let mut changed = false;
    if let Some(schema) = tool.get("outputSchema").cloned()
        && !schema.get("type").is_some_and(|kind| kind.is_str("object"))
    {
        changed = true;
        // The schema can be wrapped only if it names one type, which is not `object`: then every value is wrapped
        // too. A `$ref` would point to the wrong place inside the wrapper.
        let always_wrapped = schema.get("type").is_some_and(|kind| kind.kind() == Kind::String);
        if always_wrapped && !schema.text().contains("\"$ref\"") {
            let wrapper = Object::new()
                .with("type", "object")
                .with("properties", Object::new().with("result", schema))
                .with("required", Json::literal(r#"["result"]"#));
            tool.set("outputSchema", wrapper);
        } else {
            tool.remove("outputSchema");
        }
    }
    for member in ["inputSchema", "outputSchema"] {
        let Some(properties) = tool.get(member).and_then(|schema| schema.get("properties")?.object()) else {
            continue;
        };
        if properties.iter().all(|(_, schema)| schema.kind() != Kind::Bool) {
            continue;
        }
        changed = true;
        let mut spelled_out = Object::new();
        for (name, schema) in properties.iter() {
            spelled_out.push(
                &name,
                match schema.bytes() {
                    b"true" => Json::EMPTY_OBJECT,
                    b"false" => Json::literal(r#"{"not":{}}"#),
                    _ => schema.clone(),
                },
            );
        }
        tool.edit(member, |schema| schema.set("properties", spelled_out));
    }
    if changed { tool.into() } else { definition.clone() }
}

/// Rewrites the result of `method` for a client of a revision with sessions.
pub(super) fn adapt_result(client: ClientFeatures, method: Method, result: &mut Object) {
    if method == Method::GetPrompt {
        adapt_messages(client, result);
    }
    if !matches!(method, Method::CallTool | Method::AwaitTask) {
        return;
    }
    if let Some(value) = result.get("structuredContent").filter(|value| value.kind() != Kind::Object) {
        result.set("structuredContent", Object::new().with("result", value));
    }
    if !client.has_resource_links {
        result.edit_items("content", |block| block_as_text(client, block));
    }
}

/// Rewrites the `messages` of a prompt or of a sampling request.
pub(super) fn adapt_messages(client: ClientFeatures, parent: &mut Object) {
    if !client.has_resource_links {
        parent.edit_items("messages", |message| {
            let text = block_as_text(client, &message.get("content")?)?;
            Some(message.object()?.with("content", text).into())
        });
    }
}

/// A text block to stand in for `block`, if the client's revision lacks its type.
fn block_as_text(client: ClientFeatures, block: &Json) -> Option<Json> {
    let mut block = block.object()?;
    let field = |name| block.str(name).unwrap_or_default();
    let text = match &*block.str("type")? {
        "audio" if !client.has_audio => format!(
            "[Audio ({}) was left out: MCP {} can't carry it. Use a newer client to hear it.]",
            field("mimeType"),
            client.revision_name
        ),
        "resource_link" => format!("Resource {}: {}\n{}", field("name"), field("uri"), field("description"))
            .trim_end()
            .into(),
        _ => return None,
    };
    block.retain(|name, _| matches!(name, "annotations" | "_meta"));
    Some(block.with("type", "text").with("text", text).into())
}
