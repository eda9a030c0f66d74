//! YAML text as a tree.

use std::path::Path;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::tree::{ConfigNode, Content, Member};
use crate::config::error::{ConfigError, FileLine};
use crate::config::formats::{YamlTree, deserialize_yaml};
use crate::util::marks;

pub fn parse(text: &str, file: &Arc<Path>, max_nodes: usize) -> Result<ConfigNode, ConfigError> {
    // A snippet would quote the lines around the fault, which may hold a secret.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        leading_zero_numbers_as_strings: true,
        ignore_binary_tag_for_string: true,
        budget: serde_saphyr::budget! { max_nodes: max_nodes, max_events: 4 * max_nodes, enforce_alias_anchor_ratio: false },
    };
    match serde_saphyr::from_str_with_options::<Option<Spanned<SpannedYaml>>>(text, options) {
        Ok(Some(root)) => Ok(to_node(root, text, file)),
        Ok(None) => {
            Ok(ConfigNode { place: FileLine { file: file.clone(), line: 1 }, content: Content::Null })
        }
        Err(error) => {
            let place = FileLine { file: file.clone(), line: error.location().map_or(1, |at| at.line()) };
            let line = text
                .lines()
                .nth(usize::try_from(place.line).unwrap_or(0).saturating_sub(1))
                .unwrap_or_default();
            let hint = if line.contains(": {{") {
                "; put a value that starts with `{{` in quotes"
            } else if line.contains(" ${") || line.contains("[${") {
                "; inside {...} or [...], put ${NAME} in quotes"
            } else {
                ""
            };
            Err(place.error(format!(
                "not valid YAML: {}{hint}",
                error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
            )))
        }
    }
}

/// A YAML value whose keys and children know their positions in the text.
enum SpannedYaml {
    Scalar(Value),
    List(Vec<Spanned<SpannedYaml>>),
    Map(Vec<(Spanned<String>, Spanned<SpannedYaml>)>),
}

fn to_node(yaml: Spanned<SpannedYaml>, text: &str, file: &Arc<Path>) -> ConfigNode {
    let place = |line| FileLine { file: file.clone(), line };
    let content = match yaml.value {
        SpannedYaml::Scalar(Value::Number(number)) => {
            let span = yaml.defined.span();
            let written = span
                .byte_offset()
                .zip(span.byte_len())
                .and_then(|(at, length)| text.get(at as usize..(at + length) as usize));
            let written = written.map_or_else(|| number.to_string(), Into::into);
            Content::Number(number, written)
        }
        SpannedYaml::Scalar(Value::String(text)) => Content::Text(marks::strip(&text)),
        SpannedYaml::Scalar(Value::Bool(flag)) => Content::Bool(flag),
        SpannedYaml::Scalar(_) => Content::Null,
        SpannedYaml::List(items) => {
            Content::List(items.into_iter().map(|item| to_node(item, text, file)).collect())
        }
        SpannedYaml::Map(members) => Content::Map(
            members
                .into_iter()
                .map(|(key, value)| Member {
                    key: key.value,
                    place: place(key.defined.line()),
                    value: to_node(value, text, file),
                })
                .collect(),
        ),
    };
    ConfigNode { place: place(yaml.defined.line()), content }
}

impl<'de> Deserialize<'de> for SpannedYaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<SpannedYaml, D::Error> {
        deserialize_yaml(deserializer)
    }
}

impl YamlTree for SpannedYaml {
    type Key = Spanned<String>;
    type Child = Spanned<SpannedYaml>;

    fn from_scalar(scalar: Value) -> SpannedYaml {
        SpannedYaml::Scalar(scalar)
    }

    fn from_list(items: Vec<Self::Child>) -> SpannedYaml {
        SpannedYaml::List(items)
    }

    fn from_map(members: Vec<(Self::Key, Self::Child)>) -> SpannedYaml {
        SpannedYaml::Map(members)
    }
}
