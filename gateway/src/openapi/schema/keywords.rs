//! The keywords that hold no schema, repaired into JSON Schema 2020-12.
//!
//! Each function takes the parts of an `allOf`, the most specific last.

use std::collections::HashSet;

use serde_json::{Number, Value};

use crate::openapi::documents::{SpecValue, scalar_text};
use crate::openapi::names::truncate;
use crate::wire::json::Json;

/// Keywords with their values, in the order in which they are written.
pub type Keywords = Vec<(&'static str, Json)>;

/// The size of the largest default or example that is kept.
const MAX_SAMPLE_BYTES: usize = 256;

const ANNOTATIONS: [&str; 13] = [
    "$comment",
    "default",
    "deprecated",
    "description",
    "discriminator",
    "example",
    "examples",
    "externalDocs",
    "nullable",
    "readOnly",
    "summary",
    "title",
    "writeOnly",
];

/// Whether every keyword of the schema but `other` is an annotation, which constrains nothing.
pub fn only_annotate(spec: SpecValue<'_>, other: &str) -> bool {
    let annotates = |key: &str| key == other || key.starts_with("x-") || ANNOTATIONS.contains(&key);
    spec.members().enumerate().all(|(index, (key, _))| index < 64 && annotates(key))
}

pub fn is_nullable(spec: SpecValue<'_>) -> bool {
    spec.is_set("nullable") || spec.is_set("x-nullable")
}

pub fn is_binary(spec: SpecValue<'_>) -> bool {
    let is_raw = spec.get("contentMediaType").is_some() && spec.get("contentEncoding").is_none();
    is_raw || spec.str("type") == Some("file") || matches!(spec.str("format"), Some("binary" | "file"))
}

/// The value as `Json`, or `None` if it takes more than `MAX_SAMPLE_BYTES`, too long to be worth showing a model.
pub fn if_short(value: &Value) -> Option<Json> {
    let mut buffer = [0; MAX_SAMPLE_BYTES];
    serde_json::to_writer(buffer.as_mut_slice(), value).ok().map(|()| Json::of(value))
}

/// The value of `key` in the most specific part that has it.
pub fn last<'a>(parts: &[SpecValue<'a>], key: &str) -> Option<SpecValue<'a>> {
    parts.iter().rev().find_map(|part| part.get(key))
}

/// The JSON Schema types, from the names that files use for them. Empty, for any type, if a name is unknown.
pub fn types(parts: &[SpecValue<'_>]) -> Vec<&'static str> {
    if parts
        .iter()
        .any(|part| part.str("format") == Some("int-or-string") || part.is_set("x-kubernetes-int-or-string"))
    {
        return vec!["integer", "string"];
    }
    let mut types = Vec::new();
    let Some(typed) = parts.iter().rfind(|part| part.get("type").is_some()) else { return types };
    for name in typed.list("type").take(16) {
        let name = if name.value.is_null() { "null" } else { name.value.as_str().unwrap_or_default() };
        let known = match truncate(name.trim(), 16).to_ascii_lowercase().as_str() {
            "string" | "str" | "text" | "file" | "date" | "datetime" | "date-time" | "uuid" => "string",
            "integer" | "int" | "long" | "int32" | "int64" => "integer",
            "number" | "float" | "double" | "decimal" => "number",
            "boolean" | "bool" => "boolean",
            "array" | "list" => "array",
            "object" | "dict" | "map" => "object",
            "null" => "null",
            _ => return Vec::new(),
        };
        if !types.contains(&known) {
            types.push(known);
        }
    }
    types
}

/// Converts the value to one of `types`, if it can. YAML reads `enum: [1, 2]` as numbers even where strings are meant.
fn coerce(value: &Value, types: &[&str]) -> Option<Value> {
    let fits = |value: &Value| {
        let kinds: &[&str] = match value {
            Value::Null => &["null"],
            Value::Bool(_) => &["boolean"],
            Value::Number(number) if number.as_f64().is_some_and(|n| n.fract() == 0.0) => {
                &["integer", "number"]
            }
            Value::Number(_) => &["number"],
            Value::String(_) => &["string"],
            Value::Array(_) => &["array"],
            Value::Object(_) => &["object"],
        };
        types.is_empty() || kinds.iter().any(|kind| types.contains(kind))
    };
    if fits(value) {
        return Some(value.clone());
    }
    let text = scalar_text(value)?;
    if value.is_string() {
        serde_json::from_str(&text).ok().filter(fits)
    } else {
        Some(text.into()).filter(fits)
    }
}

/// The values of `enum` or `const`, with null if it is listed.
pub fn values(parts: &[SpecValue<'_>], types: &[&str]) -> Vec<Json> {
    let lists = parts.iter().rev().filter_map(|part| match part.value.get("const") {
        Some(only) => Some(std::slice::from_ref(only)),
        None => part.value.get("enum")?.as_array().map(Vec::as_slice).filter(|list| !list.is_empty()),
    });
    let mut seen = HashSet::new();
    let listed = lists.min_by_key(|list| list.len()).unwrap_or_default().iter();
    let typed = listed
        .map(|value| if value.is_null() { Some(Json::NULL) } else { coerce(value, types).map(Json::from) });
    // A list that contradicts the type would refuse good values, so it is dropped whole.
    let mut values: Vec<Json> = typed.collect::<Option<_>>().unwrap_or_default();
    values.retain(|value| seen.insert(value.clone()));
    values
}

pub fn default(parts: &[SpecValue<'_>], types: &[&str]) -> Option<Json> {
    let value = last(parts, "default")?.value;
    if_short(value)?;
    coerce(value, types).map(Json::from)
}

/// The annotations that help a model: the title, the format, the content type and one example.
pub fn annotations(parts: &[SpecValue<'_>]) -> Keywords {
    let mut annotations = Keywords::new();
    for key in ["title", "format", "contentEncoding", "contentMediaType"] {
        let text = last(parts, key).filter(|text| text.value.is_string());
        annotations.extend(text.and_then(|text| Some((key, if_short(text.value)?))));
    }
    let listed = parts.iter().rev().find_map(|part| part.value.get("examples")?.as_array()?.first());
    let example = listed.or_else(|| Some(last(parts, "example")?.value)).and_then(if_short);
    annotations.extend(example.map(|example| ("examples", Json::array([&example]))));
    annotations
}

/// The bounds on numbers and sizes, each the tightest of its kind.
pub fn bounds(parts: &[SpecValue<'_>]) -> Keywords {
    let mut bounds = Keywords::new();
    let mut add = |key: &'static str, found: &mut dyn Iterator<Item = Number>| {
        let order = |a: &Number, b: &Number| {
            a.as_f64().unwrap_or_default().total_cmp(&b.as_f64().unwrap_or_default())
        };
        let is_upper = key.starts_with("max") || key == "exclusiveMaximum";
        let tightest = if is_upper { found.min_by(order) } else { found.max_by(order) };
        bounds.extend(tightest.map(|number| (key, Json::of(&number))));
    };
    for (inclusive, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        // Before OpenAPI 3.1, the exclusive keyword is a flag on the other one.
        let bound =
            |part: &SpecValue<'_>| number(*part, if part.is_set(exclusive) { inclusive } else { exclusive });
        add(
            inclusive,
            &mut parts
                .iter()
                .filter(|part| !part.is_set(exclusive))
                .filter_map(|part| number(*part, inclusive)),
        );
        add(exclusive, &mut parts.iter().filter_map(bound));
    }
    for key in ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"] {
        add(key, &mut parts.iter().filter_map(|part| as_count(&number(*part, key)?)));
    }
    let is_positive = |step: &Number| step.as_f64().is_some_and(|step| step > 0.0);
    add("multipleOf", &mut parts.iter().filter_map(|part| number(*part, "multipleOf")).filter(is_positive));
    if parts.iter().any(|part| part.is_set("uniqueItems")) {
        bounds.push(("uniqueItems", Json::TRUE));
    }
    bounds
}

fn number(spec: SpecValue<'_>, key: &str) -> Option<Number> {
    let value = spec.value.get(key)?;
    value.as_number().cloned().or_else(|| truncate(value.as_str()?, 64).trim().parse().ok())
}

fn as_count(number: &Number) -> Option<Number> {
    let whole = number.as_f64().filter(|count| count.fract() == 0.0 && (0.0..9e15).contains(count))?;
    Some((whole as u64).into())
}
