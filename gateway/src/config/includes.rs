//! The `include` key: joins plain files to the main file's tree, and finds the delegated ones.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::confinement::Confinement;
use super::error::ConfigError;
use super::node::{ConfigNode, Content, Member};
use super::reader::NodeReader;
use super::settings::Include;
use super::short_or::ShortOr;
use super::tree_loader::TreeLoader;
use crate::util::suggest::did_you_mean;

/// The top-level keys that an included file may set.
const INCLUDABLE_KEYS: [&str; 7] =
    ["upstreams", "endpoints", "policy", "rate_limits", "hooks", "guards", "tests"];

/// The files that `include` names.
#[derive(Default)]
pub struct IncludedFiles {
    pub plain: Vec<PathBuf>,
    pub delegated: IndexSet<PathBuf>,
    /// Whether any entry is delegated, even if it matches no file just now.
    pub delegates: bool,
    /// Whether some file could not be parsed, so that what it defines is unknown.
    pub is_incomplete: bool,
}

/// Takes `include` out of `root`, and merges the plain files into it. Errors go to the loader.
pub fn include_all(root: &mut ConfigNode, own_path: &Path, loader: &mut TreeLoader<'_>) -> IncludedFiles {
    let entries = root.remove("include");
    let mut included = IncludedFiles::default();
    let mut plain = Vec::new();
    for entry in entries.iter().flat_map(ConfigNode::items) {
        match matching_files(entry, loader) {
            Ok((paths, true)) => {
                included.delegates = true;
                included.delegated.extend(paths);
            }
            Ok((paths, false)) => plain.extend(paths.into_iter().map(|path| (path, &entry.place))),
            Err(error) => loader.errors.push(error.at(&entry.place)),
        }
    }
    included.delegated.shift_remove(own_path);
    // A file that both kinds of entry match gets the fewer rights.
    plain.retain(|(path, _)| path != own_path && !included.delegated.contains(path));
    for (path, place) in plain {
        let text = loader.files.text(&path).map_err(|why| place.error(why).blaming(&path));
        match text.and_then(|text| loader.load_tree(&text, &path)) {
            Ok(tree) => {
                let merged = tree.members().iter().map(|member| merge_included(root, member));
                loader.errors.extend(merged.filter_map(Result::err));
            }
            Err(error) => {
                included.is_incomplete = true;
                loader.errors.push(error.at(place));
            }
        }
        included.plain.push(path);
    }
    included
}

/// The files that one entry names, and whether they are delegated.
fn matching_files(entry: &ConfigNode, loader: &TreeLoader<'_>) -> Result<(Vec<PathBuf>, bool), ConfigError> {
    if entry.text().is_none() && !matches!(entry.content, Content::Map(_)) {
        return Err(ConfigError::new("expected a path or a pattern").under("include"));
    }
    let read: Include = NodeReader::read(entry, loader.files).map_err(|error| error.under("include"))?;
    let (patterns, is_delegated) = match read {
        ShortOr::Short(pattern) => (vec![pattern], false),
        ShortOr::Full(full) => (full.files, full.delegated),
    };
    // A team's folder that keeps changing must not hold up a reload, so its listing counts as the team's.
    let confined = loader.files.confined(Confinement::default().into());
    let files = if is_delegated { &confined } else { loader.files };
    let mut paths = Vec::new();
    for pattern in patterns {
        paths.extend(files.matching(&entry.place.resolve(&pattern)).map_err(ConfigError::new)?);
    }
    Ok((paths, is_delegated))
}

/// Adds one top-level key of an included file to the main file's tree.
fn merge_included(root: &mut ConfigNode, Member { key, place, value }: &Member) -> Result<(), ConfigError> {
    if !INCLUDABLE_KEYS.contains(&key.as_str()) {
        let hint = did_you_mean(key, INCLUDABLE_KEYS);
        return Err(place.error(format!(
            "an included file can't set `{key}`, only {}{hint}",
            INCLUDABLE_KEYS.join(", ")
        )));
    }
    let Some(existing) = root.get_mut(key).filter(|existing| !matches!(existing.content, Content::Null))
    else {
        root.set(key, value.clone());
        return Ok(());
    };
    if !matches!(key.as_str(), "upstreams" | "endpoints") {
        existing.content = Content::List([existing.items(), value.items()].concat());
        return Ok(());
    }
    if !matches!(value.content, Content::Map(_) | Content::Null) {
        return Err(place.error("expected a map of names").under(key));
    }
    let mut errors = Vec::new();
    for member in value.members() {
        if let Some(first) = existing.members().iter().find(|first| first.key == member.key) {
            let message = format!("`{}` is defined twice, first at {}; rename one", member.key, first.place);
            errors.push(member.place.error(message).under(key));
        } else {
            existing.push(member.clone());
        }
    }
    ConfigError::none_of(errors)
}
