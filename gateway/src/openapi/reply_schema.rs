//! What an operation answers with, as a small schema of names and types. It is shown, and never enforced.

use foldhash::HashMap;
use serde_json::{Map, Value, json};

use super::documents::{Documents, SpecValue};
use super::media::Media;
use super::names::truncate;
use crate::wire::json::Json;

const MAX_DEPTH: usize = 4;
/// A level of fields is left out if it would take the schema past this many of the description's schemas.
const MAX_VISITS: usize = 400;
const MAX_FIELDS: usize = 80;
/// How many `allOf`, `anyOf`, `oneOf` and `items` are followed, one inside another, on the way to a field.
const MAX_HOPS: usize = 6;
const MAX_BRANCHES: usize = 8;
const MAX_CHOICES: usize = 9;
const MAX_NAME_BYTES: usize = 100;
/// All of one description's reply schemas.
const MAX_TOTAL_LEN: usize = 16 << 20;

/// Converts each of a description's schemas once, since many operations answer with the same.
#[derive(Default)]
pub struct ReplySchemas {
    by_identity: HashMap<(usize, bool), Json>,
    total_len: usize,
}

impl ReplySchemas {
    /// The schema of the first successful reply that is JSON.
    pub fn of<'a>(&mut self, operation: SpecValue<'a>, documents: &mut Documents<'a>) -> Option<Json> {
        let successes =
            operation.entries("responses").take(MAX_FIELDS).filter(|(status, _)| status.starts_with('2'));
        let schema =
            successes.filter_map(|(_, reply)| documents.resolve(reply).ok()).find_map(json_schema_of)?;
        let schema = documents.resolve(schema).ok()?;
        // A list is mostly written out in each operation, around a shared item.
        let item = schema.get("items").and_then(|item| documents.resolve(item).ok());
        let key = (item.unwrap_or(schema).identity(), item.is_some());
        if !self.by_identity.contains_key(&key) && self.total_len < MAX_TOTAL_LEN {
            let converted = Json::of(&deepest_outline(schema, documents));
            self.total_len += converted.bytes().len();
            self.by_identity.insert(key, converted);
        }
        self.by_identity.get(&key).cloned()
    }
}

fn json_schema_of(reply: SpecValue<'_>) -> Option<SpecValue<'_>> {
    let is_json = |media_type: &str| Media::of(media_type).is_json() || media_type == "*/*";
    let content = reply.entries("content").take(MAX_FIELDS).find(|(media_type, _)| is_json(media_type));
    content.map_or(reply, |(_, content)| content).get("schema")
}

fn deepest_outline<'a>(schema: SpecValue<'a>, documents: &mut Documents<'a>) -> Map<String, Value> {
    let mut best = Map::new();
    for depth in 1..=MAX_DEPTH {
        let mut walk = OutlineWalk { documents, visits: 0, is_cut: false };
        let outline = walk.outline(schema, depth, MAX_HOPS);
        if walk.visits > MAX_VISITS && depth > 1 {
            break;
        }
        best = outline;
        if !walk.is_cut {
            break;
        }
    }
    best
}

struct OutlineWalk<'d, 'a> {
    documents: &'d mut Documents<'a>,
    visits: usize,
    /// Some object's fields were left out, so a deeper walk would show more.
    is_cut: bool,
}

impl<'a> OutlineWalk<'_, 'a> {
    /// An object whose fields are left out has empty `properties`.
    fn outline(&mut self, schema: SpecValue<'a>, depth: usize, hops: usize) -> Map<String, Value> {
        let mut outline = Map::new();
        self.visits += 1;
        let Some(schema) =
            self.documents.resolve(schema).ok().filter(|_| hops > 0 && self.visits <= MAX_VISITS)
        else {
            return outline;
        };
        let short_texts = |key| {
            let texts = schema.list(key).take(MAX_CHOICES).filter_map(|item| item.value.as_str());
            texts.map(|text| truncate(text, MAX_NAME_BYTES)).collect::<Vec<_>>()
        };
        for key in ["type", "enum"] {
            match short_texts(key) {
                texts if texts.is_empty() => {}
                texts => drop(outline.insert(key.into(), json!(texts))),
            }
        }
        if schema.get("properties").is_some() {
            self.is_cut |= depth == 0;
            let fields = schema.entries("properties").take(if depth == 0 { 0 } else { MAX_FIELDS });
            let fields = fields.filter(|(_, field)| !field.is_set("writeOnly"));
            let fields = fields.map(|(name, field)| {
                (truncate(name, MAX_NAME_BYTES).into(), self.outline(field, depth - 1, MAX_HOPS).into())
            });
            outline.insert("properties".into(), Value::Object(fields.collect()));
        }
        if let Some(items) = schema.get("items") {
            outline.insert("items".into(), self.outline(items, depth, hops - 1).into());
        }
        for key in ["allOf", "anyOf", "oneOf"].into_iter().filter(|key| schema.get(key).is_some()) {
            let branches = schema
                .list(key)
                .take(MAX_BRANCHES)
                .map(|branch| Value::from(self.outline(branch, depth, hops - 1)));
            outline.insert(key.into(), branches.collect());
        }
        outline
    }
}
