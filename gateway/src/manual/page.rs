//! One tool's manual page.

use indexmap::IndexSet;

use super::parameters::{MergedSchema, Parameters, ToolParameter};
use super::signature::return_type;
use super::text::{one_line, truncate};
use super::tool_doc::ToolDoc;
use crate::wire::json::Json;

const INDENT: &str = "    ";
const MAX_CHOICES: usize = 40;
const MAX_VALUE_BYTES: usize = 200;
/// The bound on the description of a top-level argument.
const MAX_OPTION_TEXT_BYTES: usize = 2000;
/// The bound on the description of a field nested in an argument.
const MAX_FIELD_TEXT_BYTES: usize = 240;
const MAX_RETURN_TYPE_BYTES: usize = 3000;
const MAX_DESCRIPTION_BYTES: usize = 32 * 1024;

/// Schema keywords, and how a page words them.
const KEYWORD_LABELS: [(&str, &str); 11] = [
    ("default", "default"),
    ("format", "format"),
    ("pattern", "pattern"),
    ("minimum", "at least"),
    ("exclusiveMinimum", "above"),
    ("maximum", "at most"),
    ("exclusiveMaximum", "below"),
    ("minLength", "least length"),
    ("maxLength", "greatest length"),
    ("minItems", "fewest items"),
    ("maxItems", "most items"),
];

/// A tool's page, laid out like a Unix manual page. The config's `manual` text comes last.
pub fn page(tool: &ToolDoc, shows_result: bool) -> String {
    let parameters = Parameters::of(&tool.definition);
    let sections = [
        ("NAME", tool.headline()),
        ("SYNOPSIS", synopsis(tool, &parameters)),
        ("OPTIONS", options(&parameters)),
        ("DESCRIPTION", description(tool)),
    ];
    let mut parts = Vec::from(sections.map(|(heading, text)| format!("{heading}\n{}", indented(&text))));
    if shows_result && let Some(result) = return_type(tool, MAX_RETURN_TYPE_BYTES) {
        parts.push(format!("RETURNS\n{}", indented(&result)));
    }
    parts.extend(tool.manual.as_ref().map(|manual| format!("{}\n", manual.trim_end())));
    parts.join("\n")
}

fn synopsis(tool: &ToolDoc, parameters: &Parameters) -> String {
    let mut arguments: Vec<_> = parameters.list.iter().filter(|parameter| parameter.level() == 0).collect();
    arguments.sort_by_key(|argument| !argument.required);
    let mut line = tool.name.to_string();
    for argument in arguments {
        let name = one_line(&argument.name, MAX_VALUE_BYTES);
        let usage = format!("{name}=<{}>", type_name(&argument.schema, parameters));
        line.push_str(&if argument.required { format!(" {usage}") } else { format!(" [{usage}]") });
    }
    line
}

fn options(parameters: &Parameters) -> String {
    let mut entries: Vec<_> = parameters.list.iter().map(|parameter| option(parameter, parameters)).collect();
    if parameters.is_truncated {
        entries.push("More fields are in the tool's input schema.".into());
    }
    if entries.is_empty() { "None.".into() } else { entries.join("\n") }
}

/// One parameter's entry in the OPTIONS section.
fn option(parameter: &ToolParameter, parameters: &Parameters) -> String {
    let schema = &parameter.schema;
    let mut facts = vec![type_name(schema, parameters)];
    facts.push(if parameter.required { "required" } else { "optional" }.into());
    if schema.values_of("deprecated").any(Json::is_true) {
        facts.push("deprecated".into());
    }
    for (keyword, label) in KEYWORD_LABELS {
        facts.extend(schema.values_of(keyword).next().map(|value| format!("{label} {}", value_text(value))));
    }
    let max_bytes = if parameter.level() == 0 { MAX_OPTION_TEXT_BYTES } else { MAX_FIELD_TEXT_BYTES };
    let details = [
        one_line(&schema.description(), max_bytes),
        choices("One of", schema),
        choices("Each one of", &parameters.items_of(schema)),
    ];
    let mut entry = format!("{} ({})", one_line(&parameter.path, MAX_VALUE_BYTES), facts.join(", "));
    entry.extend(details.iter().filter(|line| !line.is_empty()).flat_map(|line| ["\n", INDENT, line]));
    entry
}

/// A line that lists the schema's `enum` and `const` values after `lead`. Empty if it has none.
fn choices(lead: &str, schema: &MergedSchema) -> String {
    let distinct: IndexSet<Json> = schema.choices().collect();
    let mut values: Vec<_> = distinct.iter().take(MAX_CHOICES).map(value_text).collect();
    match distinct.len() {
        0 => return String::new(),
        count if count > MAX_CHOICES => values.push(format!("and {} more", count - MAX_CHOICES)),
        _ => {}
    }
    format!("{lead}: {}", values.join(", "))
}

fn type_name(schema: &MergedSchema, parameters: &Parameters) -> String {
    let mut names = Vec::from_iter(schema.type_names().into_iter().map(String::from));
    let items = parameters.items_of(schema).type_names();
    if let Some(array) = names.iter_mut().find(|name| *name == "array" && !items.is_empty()) {
        *array = format!("array of {}", items.join("|"));
    }
    if names.is_empty() { "any".into() } else { names.join(" or ") }
}

fn description(tool: &ToolDoc) -> String {
    let full = tool.description();
    let text = truncate(full.trim(), MAX_DESCRIPTION_BYTES);
    let hint = |name| tool.definition.at(&["annotations", name]).is_some_and(|flag| flag.is_true());
    let effect = if hint("readOnlyHint") {
        " Marked as read-only."
    } else if hint("destructiveHint") {
        " Marked as destructive."
    } else {
        ""
    };
    let ending = if text.len() < full.trim().len() { "..." } else { "" };
    let upstream = match &*tool.upstream {
        "" => String::new(),
        name => format!(" Upstream: {}.", one_line(name, MAX_VALUE_BYTES)),
    };
    format!("{text}{ending}\n\nCategory: {}.{effect}{upstream}", one_line(&tool.category, MAX_VALUE_BYTES))
        .trim()
        .into()
}

/// A value as the schema spells it, so that a long number keeps its digits.
fn value_text(value: &Json) -> String {
    one_line(value.text(), MAX_VALUE_BYTES)
}

fn indented(text: &str) -> String {
    let mut out = String::new();
    for line in text.lines() {
        if !line.trim().is_empty() {
            out.push_str(INDENT);
            out.extend(line.trim_end().chars().filter(|c| *c == '\t' || !c.is_control()));
        }
        out.push('\n');
    }
    out
}
