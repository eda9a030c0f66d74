use serde_json::{Value, json};

use super::*;
use crate::wire::json::Json;

pub fn tool(name: &str, description: &str) -> ToolDoc {
    with_schema(name, description, json!({"type": "object"}))
}

pub fn with_schema(name: &str, description: &str, schema: Value) -> ToolDoc {
    let definition = json!({"name": name, "description": description, "inputSchema": schema}).into();
    ToolDoc {
        name: name.into(),
        definition,
        upstream: "".into(),
        category: "General".into(),
        summary: None,
        manual: None,
        reply_schema: None,
    }
}

fn in_category(name: &str, category: &str) -> ToolDoc {
    ToolDoc { category: category.into(), ..tool(name, "Says \"a\\b\". More.") }
}

#[test]
fn a_page_has_its_sections_in_order_and_then_the_manual() {
    let schema = json!({"required": ["path"], "properties": {
        "depth": {"type": "integer", "default": 1, "minimum": 0},
        "path": {"type": "string", "description": "Where to\nlook."},
        "kinds": {"type": "array", "items": {"type": "string", "enum": ["file", "folder"]}},
    }});
    let mut tool = with_schema("files__list", "Lists files, e.g. logs. Follows \u{1b}links.", schema);
    tool.manual = Some("EXAMPLES\n    path=/srv\n".into());
    let expected = r#"NAME
    files__list - Lists files, e.g. logs.

SYNOPSIS
    files__list path=<string> [depth=<integer>] [kinds=<array of string>]

OPTIONS
    depth (integer, optional, default 1, at least 0)
    path (string, required)
        Where to look.
    kinds (array of string, optional)
        Each one of: "file", "folder"

DESCRIPTION
    Lists files, e.g. logs. Follows links.

    Category: General.

EXAMPLES
    path=/srv
"#;
    assert_eq!(page(&tool, false), expected);
}

#[test]
fn references_are_followed_and_cycles_end() {
    let node = json!({"type": "object", "required": ["label"], "properties": {
        "label": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "children": {"type": "array", "items": {"$ref": "#/$defs/Node"}},
    }});
    let schema = json!({
        "properties": {"body": {"$ref": "#/$defs/Node"}, "loop": {"$ref": "#/properties/loop"}},
        "$defs": {"Node": node},
    });
    let page = page(&with_schema("plant", "", schema), false);
    assert!(page.contains("body.children[].label (string or null, required)"), "{page}");
    assert!(page.contains("loop (any, optional)") && page.contains("More fields"), "{page}");
}

#[test]
fn a_field_that_only_one_alternative_needs_is_optional() {
    let either = |name: &str| json!({"properties": {name: {}}, "required": [name]});
    let page = page(&with_schema("find", "", json!({"oneOf": [either("id"), either("mail")]})), false);
    assert!(page.contains("find [id=<any>] [mail=<any>]"), "{page}");
}

#[test]
fn the_overview_is_small_whatever_the_catalog() {
    for (tools, categories) in [(1, 1), (300, 3), (400, 400), (10_000, 1), (10_000, 10_000)] {
        let category = |n: usize| format!("{} {}", n % categories, "\"é".repeat(n % categories % 60));
        let tools: Vec<_> = (0..tools).map(|n| in_category(&format!("tool_{n}"), &category(n))).collect();
        let sent = Json::from(overview(&tools, None).unwrap()).bytes().len();
        assert!(sent < 15 * 1024, "{sent} bytes for {} tools in {categories}", tools.len());
    }
}

#[test]
fn a_category_opens_in_any_letter_case_and_names_every_tool() {
    let mut tools: Vec<_> = (0..5000).map(|n| in_category(&format!("bill_{n}"), "Billing")).collect();
    tools.push(in_category("send", "Mail"));
    assert!(overview(&tools, None).unwrap().ends_with("  Billing (5000)\n  Mail (1)\n"));
    assert!(overview(&tools, Some("mail")).unwrap().ends_with("\nMail\n  send - Says \"a\\b\".\n"));
    assert_eq!(overview(&tools, Some("Billing")).unwrap().matches("  bill_").count(), 5000);
    assert!(overview(&tools, Some("Biling")).unwrap_err().contains("Nearest: Billing."));
}

#[test]
fn an_escaped_reference_is_followed() {
    let schema = json!({
        "properties": {"to": {"$ref": "#/$defs/Street%20address~1v2"}},
        "$defs": {"Street address/v2": {"type": "object", "properties": {"city": {"type": "string"}}}},
    });
    assert!(page(&with_schema("send", "", schema), false).contains("to.city"));
}

#[test]
fn a_schema_of_any_depth_gives_a_page() {
    for (opening, closing) in
        [(r#"{"properties":{"a":"#, "}}"), (r#"{"allOf":["#, "]}"), (r#"{"items":"#, "}")]
    {
        let text = format!(r#"{{"inputSchema":{}{{}}{}}}"#, opening.repeat(20_000), closing.repeat(20_000));
        let tool = ToolDoc { definition: Json::parse(text.into()).unwrap(), ..tool("deep", "") };
        assert!(page(&tool, false).len() < 1000);
    }
}
