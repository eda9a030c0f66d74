//! A config file as a tree that remembers where each value was written.

mod json;
mod tree;
mod yaml;

use std::path::Path;
use std::sync::Arc;

pub use tree::{ConfigNode, Content, Member};

use super::error::ConfigError;
use super::formats::TextFormat;

/// How many values a YAML file may stand for, once its aliases are expanded.
pub const MAX_NODES: usize = 5_000_000;
pub const MAX_DELEGATED_NODES: usize = 500_000;

pub fn parse(text: &str, file: &Path, max_nodes: usize) -> Result<ConfigNode, ConfigError> {
    let is_named_json = file.extension().is_some_and(|extension| extension == "json" || extension == "jsonc");
    let file: Arc<Path> = file.into();
    match TextFormat::sniff(text) {
        TextFormat::Yaml => yaml::parse(text, &file, max_nodes),
        TextFormat::CommentedJson => json::parse(text, &file),
        TextFormat::JsonOrYaml if is_named_json => json::parse(text, &file),
        TextFormat::JsonOrYaml => json::parse(text, &file).or_else(|_| yaml::parse(text, &file, max_nodes)),
    }
}
