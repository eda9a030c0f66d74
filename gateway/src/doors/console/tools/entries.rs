//! Turns what was entered in a form's fields into JSON, and finds the field that each error belongs to.
//!
//! A field's name is the path of its value, as in `args/items/0/price`.

use std::collections::HashMap;

use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind;
use percent_encoding::utf8_percent_encode;

use super::fields::{Field, FieldKind};
use super::links::UNUSUAL;
use super::posted::PostedValues;
use crate::wire::json::{Json, Kind, Object, pointer};

pub const MAX_ITEMS: usize = 50;
/// Past this many values, listing a validator's errors may take much memory.
const MAX_VALIDATED_VALUES: usize = 2000;
const MAX_DEPTH: usize = 32;

/// What is wrong, by the name of the field.
pub type FieldErrors = HashMap<String, String>;

pub fn member_name(parent: &str, member: &str) -> String {
    format!("{parent}/{}", utf8_percent_encode(member, UNUSUAL))
}

/// The hidden field that holds how many items a list shows.
pub fn count_name(list: &str) -> String {
    format!("count:{list}")
}

/// The box that takes back an upload.
pub fn removal_name(file: &str) -> String {
    format!("remove:{file}")
}

pub fn item_count(values: &PostedValues, list: &str) -> usize {
    values.text(&count_name(list)).parse().unwrap_or(1).clamp(1, MAX_ITEMS)
}

pub struct Entries<'a> {
    values: &'a PostedValues,
    pub errors: FieldErrors,
    /// Each value's field, by the value's JSON pointer. They differ where a list's empty item was left out.
    field_names: HashMap<String, String>,
}

impl<'a> Entries<'a> {
    /// The object that the fields under `root` make.
    pub fn read(fields: &[Field], root: &str, values: &'a PostedValues) -> (Json, Entries<'a>) {
        let mut entries = Entries { values, errors: FieldErrors::new(), field_names: HashMap::new() };
        (entries.object(fields, root, ""), entries)
    }

    /// Adds what the tool's own schema says against the value.
    pub fn validate(&mut self, validator: &Validator, root: &str, value: &Json) {
        let Some(value) = value.read().filter(|_| !value.has_more_values_than(MAX_VALIDATED_VALUES)) else {
            return;
        };
        // The form has asked for what is required, and the config may fill in the rest.
        for error in validator
            .iter_errors(&value)
            .filter(|it| !matches!(it.kind(), ValidationErrorKind::Required { .. }))
        {
            let mut path = error.instance_path().as_str();
            while !self.field_names.contains_key(path)
                && let Some((parent, _)) = path.rsplit_once('/')
            {
                path = parent;
            }
            let name = self.field_names.get(path).map_or(root, String::as_str);
            self.errors
                .entry(name.into())
                .or_insert_with(|| format!("{:.300}.", error.masked_with("This").to_string()));
        }
    }

    fn object(&mut self, fields: &[Field], name: &str, path: &str) -> Json {
        let mut object = Object::new();
        for field in fields {
            let (name, path) =
                (member_name(name, &field.name), format!("{path}/{}", pointer::escape(&field.name)));
            match self.value(&field.kind, field.is_required, &name, &path) {
                Some(value) => object.push(&field.name, value),
                None if field.is_required && field.default.is_some() => {
                    object.push(&field.name, field.default.clone().unwrap_or(Json::NULL))
                }
                None if field.is_required => {
                    self.errors.entry(name).or_insert_with(|| "This is required.".into());
                }
                None => {}
            }
        }
        object.into()
    }

    /// `None` if nothing was entered, or it is wrong.
    fn value(&mut self, kind: &FieldKind, is_required: bool, name: &str, path: &str) -> Option<Json> {
        self.field_names.insert(path.into(), name.into());
        let text = self.values.text(name);
        let parsed = || {
            Json::parse(text.trim().to_owned().into()).and_then(|json| {
                if json.is_deeper_than(MAX_DEPTH) { Err("it is nested too deeply".into()) } else { Ok(json) }
            })
        };
        let read = match kind {
            FieldKind::Object(_) | FieldKind::List(_) if !is_required && !self.values.has_any_under(name) => {
                return None;
            }
            FieldKind::Object(fields) => Ok(self.object(fields, name, path)),
            FieldKind::List(item) => Ok(self.list(item, name, path)),
            _ if text.is_empty() => return None,
            FieldKind::Text { .. } => Ok(text.into()),
            _ if text.trim().is_empty() => return None,
            FieldKind::Number { is_whole } => number(text, *is_whole),
            FieldKind::Choice(choices) => {
                parsed().ok().filter(|it| choices.contains(it)).ok_or("Choose one from the list.".into())
            }
            FieldKind::File { .. } if !self.values.text(&removal_name(name)).is_empty() => return None,
            FieldKind::File { is_object } => {
                let file =
                    parsed().ok().and_then(|file| if *is_object { Some(file) } else { file.get("base64") });
                file.ok_or("Choose the file again.".into())
            }
            FieldKind::Json { takes_text: true } => Ok(parsed().unwrap_or_else(|_| text.into())),
            FieldKind::Json { takes_text: false } => {
                parsed().map_err(|why| format!("This is not JSON: {why}."))
            }
        };
        read.map_err(|why| self.errors.insert(name.into(), why)).ok()
    }

    fn list(&mut self, item: &FieldKind, name: &str, path: &str) -> Json {
        let mut items = Vec::new();
        for index in 0..item_count(self.values, name) {
            let item_name = format!("{name}/{index}");
            if self.values.has_any_under(&item_name) {
                items.extend(self.value(item, false, &item_name, &format!("{path}/{}", items.len())));
            }
        }
        Json::array(&items)
    }
}

/// The number keeps its digits, however many. Only its spelling is made JSON's, as for `+5`, `.5` and `007`.
fn number(text: &str, is_whole: bool) -> Result<Json, String> {
    let text = text.trim();
    let (sign, digits) = match text.strip_prefix(['-', '−']) {
        Some(digits) => ("-", digits),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let rest = digits.trim_start_matches('0');
    let zero = if rest.starts_with(|first: char| first.is_ascii_digit()) { "" } else { "0" };
    let json = Json::parse(format!("{sign}{zero}{rest}").into())
        .ok()
        .filter(|_| digits.trim_start_matches('.').starts_with(|it: char| it.is_ascii_digit()));
    match json.filter(|json| json.kind() == Kind::Number) {
        Some(json) if !is_whole || !json.text().contains(['.', 'e', 'E']) => Ok(json),
        _ if is_whole => Err("Enter a whole number, in digits alone.".into()),
        _ => Err("Enter a number, with a point for decimals and no commas.".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doors::console::tools::fields::fields_of;

    #[test]
    fn a_number_is_read_as_people_type_it() {
        let read = |text, is_whole| number(text, is_whole).map(|json| json.text().to_owned()).ok();
        let good = [
            (" +5 ", "5"),
            ("-.5", "-0.5"),
            ("007", "7"),
            ("0", "0"),
            ("9007199254740993", "9007199254740993"),
        ];
        for (text, expected) in good {
            assert_eq!(read(text, false).as_deref(), Some(expected));
        }
        for text in ["1,5", "-", ".", "1 000", "five", "e5"] {
            assert_eq!(read(text, false), None, "{text}");
        }
        assert_eq!(read("1.5", true), None);
    }

    #[test]
    fn empty_items_and_objects_are_left_out_and_an_error_finds_its_field() {
        let schema = r#"{"properties":{
            "a/b":{"type":"string"},
            "to":{"type":"object","required":["city"],"properties":{"city":{"type":"string"}}},
            "items":{"type":"array","items":{"type":"object","properties":{"n":{"type":"integer","minimum":1}}}}}}"#;
        let fields = fields_of(&Object::new().with("inputSchema", Json::literal(schema)).into());
        let mut values = PostedValues::default();
        for (name, text) in [("args/a%2Fb", "x\r\ny"), ("count:args/items", "3"), ("args/items/2/n", "0")] {
            values.set(name, text);
        }
        let (arguments, mut entries) = Entries::read(&fields, "args", &values);
        assert_eq!(arguments.text(), r#"{"a/b":"x\ny","items":[{"n":0}]}"#);
        entries.validate(
            &jsonschema::validator_for(&serde_json::from_str(schema).unwrap()).unwrap(),
            "args",
            &arguments,
        );
        assert_eq!(entries.errors.keys().collect::<Vec<_>>(), ["args/items/2/n"]);
    }
}
