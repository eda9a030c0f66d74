//! Writes a type much as TypeScript would, as deep as fits in a number of bytes.

use indexmap::IndexSet;

use super::parameters::{MergedSchema, SchemaRoot, ToolParameter};
use super::text::one_line;
use crate::wire::json::{Json, Kind};

const MAX_DEPTH: usize = 5;
const MAX_NAME_LEN: usize = 64;
const MAX_CHOICES: usize = 8;
/// A list of lists of lists is followed no further.
const MAX_LIST_DEPTH: usize = 3;

/// The text at the greatest depth that fits. `write` gets a depth, and may stop early once it is past `max_len`.
fn deepest_that_fits(max_len: usize, write: impl Fn(usize) -> String) -> String {
    let mut best = write(1);
    for depth in 2..=MAX_DEPTH {
        if !best.contains("{…}") {
            break;
        }
        let deeper = write(depth);
        if deeper.len() > max_len {
            break;
        }
        best = deeper;
    }
    best
}

/// `{a, b, …}`, with as many of `members` as start within `max_len`. So it is longer than that if any is left out.
fn braced(members: impl Iterator<Item = impl FnOnce(usize) -> String>, max_len: usize) -> String {
    let mut text = String::from("{");
    for member in members {
        if text.len() > 1 {
            text += ", ";
        }
        if text.len() > max_len {
            text += "…";
            break;
        }
        text += &member(max_len - text.len());
    }
    text + "}"
}

/// A key as it would stand in JavaScript.
pub fn key_text(name: &str) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || matches!(character, '_' | '$');
    let name = one_line(name, MAX_NAME_LEN);
    if !name.is_empty() && name.chars().all(is_plain) { name } else { Json::from(name).text().into() }
}

/// `name` or `name?`.
pub fn field_label(field: &ToolParameter) -> String {
    format!("{}{}", key_text(&field.name), if field.required { "" } else { "?" })
}

/// Writes the types of one schema's parts.
pub struct TypeWriter<'a> {
    pub root: &'a SchemaRoot,
    /// Few schemas of results say what is required, so there a `?` would be on every field.
    pub marks_optional: bool,
}

impl TypeWriter<'_> {
    /// In about `max_len` bytes.
    pub fn fitted(&self, schema: &MergedSchema, max_len: usize) -> String {
        deepest_that_fits(max_len, |depth| self.at_depth(schema, depth, max_len))
    }

    /// `depth` is how many levels of objects show their fields.
    pub fn at_depth(&self, schema: &MergedSchema, depth: usize, max_len: usize) -> String {
        self.write(schema, depth, MAX_LIST_DEPTH, max_len)
    }

    fn write(&self, schema: &MergedSchema, depth: usize, list_depth: usize, max_len: usize) -> String {
        let choices: IndexSet<Json> = schema.choices().take(MAX_CHOICES + 1).collect();
        let mut names = schema.type_names();
        for (keyword, name) in [("properties", "object"), ("items", "array")] {
            if schema.values_of(keyword).next().is_some() && !names.contains(&name) {
                names.push(name);
            }
        }
        let mut parts = IndexSet::new();
        if !choices.is_empty() && !schema.has_branch_without_choices() {
            parts
                .extend(choices.iter().take(MAX_CHOICES).map(|choice| one_line(choice.text(), MAX_NAME_LEN)));
            parts.extend((choices.len() > MAX_CHOICES).then(|| "…".into()));
            names.clear();
        }
        parts.extend(names.into_iter().map(|name| match name {
            "integer" => "number".into(),
            "object" => self.object(schema, depth, max_len),
            "array" if list_depth == 0 => "any[]".into(),
            "array" => match self.write(&self.root.items_of(schema), depth, list_depth - 1, max_len) {
                union if union.contains('|') && !(union.starts_with('{') && union.ends_with('}')) => {
                    format!("({union})[]")
                }
                item => format!("{item}[]"),
            },
            name => name.into(),
        }));
        if parts.is_empty() { "any".into() } else { Vec::from_iter(parts).join("|") }
    }

    fn object(&self, schema: &MergedSchema, depth: usize, max_len: usize) -> String {
        if schema.values_of("properties").next().is_none() {
            return "object".into();
        }
        let mut fields = if depth == 0 { Vec::new() } else { self.root.fields_of(schema) };
        if fields.is_empty() {
            return "{…}".into();
        }
        if self.marks_optional {
            fields.sort_by_key(|field| !field.required);
        }
        let members = fields.iter().map(|field| {
            move |room| {
                let label = if self.marks_optional { field_label(field) } else { key_text(&field.name) };
                format!("{label}: {}", self.at_depth(&field.schema, depth - 1, room))
            }
        });
        let typed = braced(members, max_len);
        if self.marks_optional || depth > 1 || !typed.ends_with(", …}") {
            return typed;
        }
        // To read a result, more names help more than fewer types. The short ones, such as `id`, tend to matter most.
        fields.sort_by_key(|field| field.name.len());
        braced(fields.iter().map(|field| |_| key_text(&field.name)), max_len)
    }
}

/// The keys and types of a value, in about `max_len` bytes. A list has those of its first item, and its length.
pub fn shape_of(value: &Json, max_len: usize) -> String {
    deepest_that_fits(max_len, |depth| value_shape(value, depth, MAX_LIST_DEPTH, max_len))
}

fn value_shape(value: &Json, depth: usize, list_depth: usize, max_len: usize) -> String {
    match value.kind() {
        Kind::Object if depth == 0 => "{…}".into(),
        Kind::Object => {
            let object = value.object().unwrap_or_default();
            let members = object.iter().map(|(name, value)| {
                move |room| {
                    format!("{}: {}", key_text(&name), value_shape(value, depth - 1, MAX_LIST_DEPTH, room))
                }
            });
            braced(members, max_len)
        }
        Kind::Array => match value.items().next() {
            Some(first) if list_depth > 0 => {
                format!("{}[{}]", value_shape(&first, depth, list_depth - 1, max_len), value.items().count())
            }
            Some(_) => "any[]".into(),
            None => "[]".into(),
        },
        Kind::String => "string".into(),
        Kind::Number => "number".into(),
        Kind::Bool => "boolean".into(),
        Kind::Null => "null".into(),
    }
}
