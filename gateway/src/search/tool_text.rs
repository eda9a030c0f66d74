//! The texts of a tool that are indexed by their words.

use crate::manual::parameters::Parameters;
use crate::manual::{ToolDoc, first_sentence, truncate, without_html};

const MAX_FIELD_BYTES: usize = 8 * 1024;
const MAX_HEADLINE_BYTES: usize = 120;

/// Each text is of bounded length.
pub struct ToolText<'a> {
    pub name: &'a str,
    /// The name without its upstream's prefix.
    pub own_name: &'a str,
    /// The config's summary, or else the description's first sentence.
    pub headline: String,
    /// The title, summary and description.
    pub description: String,
    pub category: &'a str,
    pub parameters: String,
}

impl ToolText<'_> {
    pub fn of(tool: &ToolDoc) -> ToolText<'_> {
        let name = truncate(&tool.name, MAX_FIELD_BYTES);
        let description = without_html(truncate(&tool.description(), MAX_FIELD_BYTES));
        let summary = tool.summary.as_deref();
        let headline = summary.unwrap_or_else(|| first_sentence(&description));
        let whole = [&tool.title(), summary.unwrap_or_default(), &description].join(" ");
        ToolText {
            name,
            own_name: name.split_once("__").map_or(name, |(_, rest)| rest),
            headline: truncate(headline, MAX_HEADLINE_BYTES).into(),
            description: truncate(&whole, MAX_FIELD_BYTES).into(),
            category: truncate(&tool.category, MAX_FIELD_BYTES),
            parameters: parameter_text(tool),
        }
    }
}

fn parameter_text(tool: &ToolDoc) -> String {
    let mut parameters = Parameters::of(&tool.definition);
    // The text may be cut, and the deepest fields tell least.
    parameters.list.sort_by_key(|parameter| parameter.level());
    let mut text = String::new();
    for parameter in &parameters.list {
        text.extend([&parameter.name, " ", &parameter.schema.description(), " "]);
        for choice in parameter.schema.choices().chain(parameters.items_of(&parameter.schema).choices()) {
            text.extend([&choice.as_str().unwrap_or_default(), " "]);
        }
        if text.len() > MAX_FIELD_BYTES {
            break;
        }
    }
    truncate(&text, MAX_FIELD_BYTES).into()
}
