//! The content of a row.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// What the `sealed` column of `TABLE` holds: this type as JSON, sealed to the table and the row's `id`. Its JSON is
/// a stored format, so a field may be added with a default, and never renamed.
pub trait SealedRecord: Serialize + DeserializeOwned {
    const TABLE: &'static str;
}

/// For `#[serde(with)]`: keeps a `Json` field's bytes, by storing them as a string.
pub mod raw_json {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::wire::json::Json;

    pub fn serialize<S: Serializer>(json: &Json, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(json.text())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
        Json::parse(String::deserialize(deserializer)?.into()).map_err(D::Error::custom)
    }
}
