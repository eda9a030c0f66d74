//! Lists of globs, by which settings select names.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::de::{Deserialize, Deserializer, Error};

use super::values::schema;

/// The characters at which a glob stops being plain text.
const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

/// A list of globs, where one that starts with `!` excludes. A list of only exclusions includes every other name.
#[derive(Debug, Clone)]
pub struct Globs {
    /// `None` includes every name.
    included: Option<GlobSet>,
    excluded: GlobSet,
    /// The globs as the config has them.
    pub written: Vec<String>,
}

schema!("Globs", Globs, {"type": "array", "items": {"type": "string"}});

impl Globs {
    pub fn new(written: Vec<String>) -> Result<Globs, String> {
        let mut included = GlobSetBuilder::new();
        let mut excluded = GlobSetBuilder::new();
        for pattern in &written {
            let (set, glob) = match pattern.strip_prefix('!') {
                Some(rest) => (&mut excluded, rest),
                None => (&mut included, &**pattern),
            };
            let glob = GlobBuilder::new(glob).backslash_escape(true).build();
            set.add(glob.map_err(|error| format!("`{pattern}` is not a valid glob: {}", error.kind()))?);
        }
        let only_exclusions = !written.is_empty() && written.iter().all(|pattern| pattern.starts_with('!'));
        let build = |set: GlobSetBuilder| set.build().map_err(|error| error.to_string());
        let included = if only_exclusions { None } else { Some(build(included)?) };
        Ok(Globs { included, excluded: build(excluded)?, written })
    }

    pub fn is_pattern(name: &str) -> bool {
        name.contains(['*', '?', '[', '{']) || name.starts_with('!')
    }

    /// The plain text that a glob starts with.
    pub fn fixed_start(glob: &str) -> &str {
        glob.split(SPECIAL).next().unwrap_or_default()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.includes(name) && !self.excludes(name)
    }

    /// Whether a glob with no `!` matches.
    pub fn includes(&self, name: &str) -> bool {
        self.included.as_ref().is_none_or(|set| set.is_match(name))
    }

    /// Whether a glob with `!` matches.
    pub fn excludes(&self, name: &str) -> bool {
        self.excluded.is_match(name)
    }

    /// False only if certainly no name that starts with `prefix` matches.
    pub fn may_match_with_prefix(&self, prefix: &str) -> bool {
        let may_include =
            self.included.is_none() || self.inclusions().any(|glob| may_match_some(glob, prefix));
        may_include && !self.exclusions().any(|glob| matches_all(glob, prefix))
    }

    /// True only if certainly every name that starts with `prefix` matches.
    pub fn matches_all_with_prefix(&self, prefix: &str) -> bool {
        let includes_all = self.included.is_none() || self.inclusions().any(|glob| matches_all(glob, prefix));
        includes_all && !self.exclusions().any(|glob| may_match_some(glob, prefix))
    }

    fn inclusions(&self) -> impl Iterator<Item = &str> {
        self.written.iter().map(String::as_str).filter(|glob| !glob.starts_with('!'))
    }

    fn exclusions(&self) -> impl Iterator<Item = &str> {
        self.written.iter().filter_map(|glob| glob.strip_prefix('!'))
    }
}

/// Whether `glob` may match a name that starts with `prefix`, judging only by the glob's leading plain text.
fn may_match_some(glob: &str, prefix: &str) -> bool {
    match glob.split_once(SPECIAL) {
        Some((start, _)) => start.starts_with(prefix) || prefix.starts_with(start),
        None => glob.starts_with(prefix),
    }
}

/// Whether `glob` matches every name that starts with `prefix`. Only plain text followed by `*` is recognised.
fn matches_all(glob: &str, prefix: &str) -> bool {
    let start = glob.trim_end_matches('*');
    start != glob && !start.contains(SPECIAL) && prefix.starts_with(start)
}

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Globs, D::Error> {
        Globs::new(Vec::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_ruled_out_or_in_only_when_that_is_certain() {
        let cases: [(&[&str], bool, bool); 9] = [
            (&["*"], true, true),
            (&["git__*"], true, true),
            (&["git__read"], true, false),
            (&["*_read"], true, false),
            (&["github__*", "git"], false, false),
            (&["{git,hg}__*"], true, false),
            (&["*", "!git*"], false, false),
            (&["!git__push"], true, false),
            (&["!hg__*"], true, true),
        ];
        for (written, some, all) in cases {
            let globs = Globs::new(written.iter().map(ToString::to_string).collect()).unwrap();
            let judged = (globs.may_match_with_prefix("git__"), globs.matches_all_with_prefix("git__"));
            assert_eq!(judged, (some, all), "{written:?}");
        }
    }
}
