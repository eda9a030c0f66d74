//! Settings that are `true`, `false`, or a map of details, such as `scripts`.

use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Unexpected, Visitor};

#[derive(Clone, JsonSchema)]
#[serde(untagged)]
pub enum Switch<Details> {
    Set(bool),
    Detailed(Details),
}

impl<Details> Switch<Details> {
    pub fn details(&self) -> Option<&Details> {
        if let Switch::Detailed(details) = self { Some(details) } else { None }
    }
}

impl<'de, Details: Deserialize<'de>> Deserialize<'de> for Switch<Details> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SwitchVisitor(PhantomData))
    }
}

struct SwitchVisitor<Details>(PhantomData<Details>);

impl<'de, Details: Deserialize<'de>> Visitor<'de> for SwitchVisitor<Details> {
    type Value = Switch<Details>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("true, false, or a map of keys")
    }

    fn visit_bool<E: Error>(self, is_on: bool) -> Result<Self::Value, E> {
        Ok(Switch::Set(is_on))
    }

    /// A `${VARIABLE}` gives its `true` as text.
    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        let is_on = text.trim().to_lowercase().parse();
        is_on.map(Switch::Set).map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Self::Value, A::Error> {
        Details::deserialize(MapAccessDeserializer::new(members)).map(Switch::Detailed)
    }
}
