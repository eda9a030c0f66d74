//! A JSON schema as the fields of a form.

use indexmap::IndexSet;

use crate::manual::parameters::{MergedSchema, Parameters, ToolParameter};
use crate::wire::json::Json;

/// A longer `enum` gets a text field.
const MAX_CHOICES: usize = 300;
/// Arguments with these names mostly hold several lines.
const LONG_TEXT_NAMES: [&str; 12] = [
    "text",
    "body",
    "content",
    "contents",
    "description",
    "message",
    "comment",
    "code",
    "script",
    "sql",
    "prompt",
    "markdown",
];

pub struct Field {
    pub name: String,
    pub is_required: bool,
    pub description: String,
    /// The schema's `default`, which the upstream applies if the field is left empty.
    pub default: Option<Json>,
    pub kind: FieldKind,
}

pub enum FieldKind {
    Text {
        is_long: bool,
    },
    Number {
        is_whole: bool,
    },
    Choice(Vec<Json>),
    /// An upload. It is sent as base64 text, or as the object that tools from OpenAPI take.
    File {
        is_object: bool,
    },
    Object(Vec<Field>),
    List(Box<FieldKind>),
    /// Anything else, typed as JSON. With `takes_text`, what isn't JSON is sent as a string.
    Json {
        takes_text: bool,
    },
}

/// The fields for the `inputSchema` of a definition. `Parameters` bounds their number and depth.
pub fn fields_of(definition: &Json) -> Vec<Field> {
    let parameters = Parameters::of(definition);
    fields_at(&parameters, &parameters.list, "")
}

/// The fields for those of `list` whose path is their name after `prefix`. In `list`, each is followed by its own.
fn fields_at(parameters: &Parameters, list: &[ToolParameter], prefix: &str) -> Vec<Field> {
    let level = list.first().map_or(0, ToolParameter::level);
    let families = list.chunk_by(|_, next| next.level() > level).filter_map(<[_]>::split_first);
    let own = families.filter(|(parameter, _)| parameter.path.strip_prefix(prefix) == Some(&parameter.name));
    own.map(|(parameter, inner)| {
        let ToolParameter { path, name, schema, .. } = parameter;
        let mut kind = kind_of(schema, name, fields_at(parameters, inner, &format!("{path}.")));
        if types_of(schema) == ["array"] && schema.values_of("prefixItems").next().is_none() {
            let item_fields = fields_at(parameters, inner, &format!("{path}[]."));
            kind = FieldKind::List(Box::new(kind_of(&parameters.items_of(schema), "", item_fields)));
        }
        Field {
            name: name.clone(),
            is_required: parameter.required,
            description: schema.description(),
            default: schema.values_of("default").find(|value| !value.is_null()).cloned(),
            kind,
        }
    })
    .collect()
}

/// The types that a schema allows, other than `null`, for which an empty field stands well enough.
fn types_of(schema: &MergedSchema) -> Vec<&'static str> {
    schema.type_names().into_iter().filter(|name| *name != "null").collect()
}

fn kind_of(schema: &MergedSchema, name: &str, members: Vec<Field>) -> FieldKind {
    let types = types_of(schema);
    let choices: IndexSet<Json> =
        schema.choices().filter(|choice| !choice.is_null()).take(MAX_CHOICES + 1).collect();
    let says = |keyword, value| schema.values_of(keyword).any(|it| it.is_str(value));
    let has_property = |name| schema.values_of("properties").any(|properties| properties.get(name).is_some());
    match types[..] {
        _ if ["base64", "filename", "content_type"].into_iter().all(has_property) => {
            FieldKind::File { is_object: true }
        }
        [] | [_] if (1..=MAX_CHOICES).contains(&choices.len()) => {
            FieldKind::Choice(choices.into_iter().collect())
        }
        ["boolean"] => FieldKind::Choice(vec![Json::literal("true"), Json::literal("false")]),
        ["string"] if says("contentEncoding", "base64") || says("format", "byte") => {
            FieldKind::File { is_object: false }
        }
        ["string"] => FieldKind::Text { is_long: LONG_TEXT_NAMES.contains(&name) },
        ["integer"] => FieldKind::Number { is_whole: true },
        ["number"] | ["integer", "number"] => FieldKind::Number { is_whole: false },
        [] | ["object"] if !members.is_empty() => FieldKind::Object(members),
        _ => FieldKind::Json { takes_text: types.is_empty() || types.contains(&"string") },
    }
}
