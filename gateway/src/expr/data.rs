//! The values that expressions read.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::objects::{Key, Map, Value};

use super::variables::{VARIABLE_NAMES, Variables};
use crate::memory::Reservation;
use crate::wire::json::{Json, Kind, Object};

/// Arrays and objects nested deeper than this read as null, which keeps the conversion's recursion bounded.
const MAX_DEPTH: usize = 128;

/// The most JSON values that one variable may hold, since each takes hundreds of bytes once converted for
/// CEL. An expression that needs a larger variable converted fails.
pub const MAX_VALUES: usize = 200_000;
/// The tree of a longer text counts against `limits.max_buffered`.
const MAX_UNCHARGED_LEN: usize = 4 << 10;

/// JSON, converted for CEL the first time that an expression needs it.
#[derive(Debug)]
pub struct Data {
    json: Json,
    /// Holds `None` if the JSON can't be converted, as when it has more than `MAX_VALUES` values.
    converted: OnceLock<Option<(Box<dyn Val>, Reservation)>>,
}

/// A clone shares the JSON but not the CEL value, which it converts again when needed.
impl Clone for Data {
    fn clone(&self) -> Data {
        Data::new(&self.json)
    }
}

impl Data {
    pub fn new(json: impl Into<Json>) -> Data {
        Data { json: json.into(), converted: OnceLock::new() }
    }

    pub fn json(&self) -> &Json {
        &self.json
    }
}

/// The values of the variables for one evaluation. A variable that doesn't exist there is `None`.
#[derive(Default, Clone, Copy)]
pub struct Scope<'a> {
    pub caller: Option<&'a Data>,
    pub tool: Option<&'a Data>,
    pub args: Option<&'a Data>,
    pub call: Option<&'a Data>,
    pub response: Option<&'a Data>,
    pub status: Option<&'a Data>,
    pub created: Option<&'a Data>,
    pub result: Option<&'a Data>,
    pub claims: Option<&'a Data>,
    pub headers: Option<&'a Data>,
    pub secrets: Option<&'a Data>,
    pub approver: Option<&'a Data>,
    pub approval: Option<&'a Data>,
    pub seen: Option<&'a Data>,
}

impl<'a> Scope<'a> {
    pub(super) fn get(&self, name: &str) -> Option<&'a Data> {
        match name {
            "caller" => self.caller,
            "tool" => self.tool,
            "args" => self.args,
            "call" => self.call,
            "response" => self.response,
            "status" => self.status,
            "created" => self.created,
            "result" => self.result,
            "claims" => self.claims,
            "headers" => self.headers,
            "secrets" => self.secrets,
            "approver" => self.approver,
            "approval" => self.approval,
            "seen" => self.seen,
            _ => None,
        }
    }

    /// Whether the scope has a value for every one of `variables`.
    pub fn covers(&self, variables: Variables) -> bool {
        let mut names = VARIABLE_NAMES.iter().enumerate();
        names.all(|(bit, name)| variables & (1 << bit) == 0 || self.get(name).is_some())
    }
}

impl VariableResolver for Scope<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let data = self.get(variable)?;
        let converted = data.converted.get_or_init(|| {
            if data.json.has_more_values_than(MAX_VALUES) {
                return None;
            }
            let is_large = data.json.bytes().len() > MAX_UNCHARGED_LEN;
            let charge = if is_large {
                Reservation::forced(data.json.tree_overhead())
            } else {
                Reservation::default()
            };
            Some((to_cel(&data.json, MAX_DEPTH).try_into().ok()?, charge))
        });
        converted.as_ref().map(|(value, _)| CowVal::Borrowed(&**value))
    }
}

/// Converts JSON to CEL without serde, which would make a positive integer a `uint`, so that `args.n + 1` fails.
fn to_cel(json: &Json, depth_left: usize) -> Value {
    let text = json.text();
    match json.kind() {
        Kind::Bool => Value::Bool(json.is_true()),
        Kind::Number => text
            .parse()
            .map(Value::Int)
            .or_else(|_| text.parse().map(Value::UInt))
            .unwrap_or_else(|_| text.parse().map_or(Value::Null, Value::Float)),
        Kind::String => Value::String(Arc::new(json.as_str().unwrap_or_default().into_owned())),
        Kind::Array if depth_left > 0 => {
            Value::List(Arc::new(json.items().map(|item| to_cel(&item, depth_left - 1)).collect()))
        }
        Kind::Object if depth_left > 0 => {
            let object = json.object().unwrap_or_default();
            let members = object
                .iter()
                .map(|(key, value)| (Key::String(Arc::new(key.into_owned())), to_cel(value, depth_left - 1)));
            Value::Map(Map { map: Arc::new(members.collect::<HashMap<_, _>>()) })
        }
        _ => Value::Null,
    }
}

pub(super) fn to_json(value: &Value) -> Option<Json> {
    Some(match value {
        Value::Null => Json::NULL,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::UInt(number) => (*number).into(),
        Value::Float(number) => Json::of(number),
        Value::String(text) => text.as_str().into(),
        Value::Bytes(bytes) => base64::engine::general_purpose::STANDARD.encode(&**bytes).into(),
        Value::List(items) => Json::array(&items.iter().map(to_json).collect::<Option<Vec<_>>>()?),
        Value::Map(Map { map }) => {
            // CEL maps have no order, and a cache key needs a stable one.
            let mut members: Vec<_> = map.iter().map(|(key, value)| (key.to_string(), value)).collect();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            let mut object = Object::new();
            for (key, value) in members {
                object.push(&key, to_json(value)?);
            }
            object.into()
        }
        _ => return None,
    })
}
