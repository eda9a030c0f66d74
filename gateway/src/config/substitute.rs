//! `${NAME}`, `${NAME:-default}` and `${file:PATH}`, replaced inside values after parsing.

use std::path::Path;

use super::error::{ConfigError, FileLine};
use super::files::Files;
use super::node::{ConfigNode, Content};
use super::secrets::{Substitution, is_secret_name};
use super::stand_ins;
use crate::util::marks;

/// Each level of `${A:-${B}}` takes stack.
const MAX_DEPTH: usize = 32;

/// Gives the substitutions that it made, since their names help to tell which values are secret. A value that can't be
/// substituted stays as it was written, and is reported in `errors`.
pub fn substitute(node: &mut ConfigNode, files: &Files, errors: &mut Vec<ConfigError>) -> Vec<Substitution> {
    let mut made = Vec::new();
    substitute_under(&[], node, files, &mut made, errors);
    made
}

/// `keys` lead to `node`, outermost first.
fn substitute_under(
    keys: &[&str],
    node: &mut ConfigNode,
    files: &Files,
    made: &mut Vec<Substitution>,
    errors: &mut Vec<ConfigError>,
) {
    match &mut node.content {
        Content::Text(text) if text.contains("${") => {
            match replace(text, &ValueSite { keys, place: &node.place, files, depth: 0 }, made) {
                Ok(replaced) => *text = replaced,
                Err(why) => {
                    errors.push(keys.iter().rev().fold(node.place.error(why), |error, key| error.under(key)))
                }
            }
        }
        Content::List(items) => {
            items.iter_mut().for_each(|item| substitute_under(keys, item, files, made, errors))
        }
        Content::Map(members) => {
            for member in members {
                substitute_under(&[keys, &[&member.key]].concat(), &mut member.value, files, made, errors);
            }
        }
        _ => {}
    }
}

/// Where a value is written.
struct ValueSite<'a> {
    keys: &'a [&'a str],
    place: &'a FileLine,
    files: &'a Files,
    /// How many other references this text stands inside.
    depth: usize,
}

impl ValueSite<'_> {
    /// A made-up value for the missing secret `name`, which comes after the text `before`. `None` unless that is wanted.
    fn stand_in(&self, name: &str, before: &str) -> Option<String> {
        self.files.stands_in_for_secrets().then(|| stand_ins::value(name, self.keys, before))
    }
}

/// The text with each reference replaced by its value, which is marked as substituted.
fn replace(text: &str, site: &ValueSite<'_>, made: &mut Vec<Substitution>) -> Result<String, String> {
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            rest = after;
            continue;
        }
        let end = closing_brace(after).ok_or("a `${` has no `}`; write `$${` for a literal `${`")?;
        out.push_str(before);
        let substitution = look_up(&after[..end], &out, site, made)?;
        out.push_str(&marks::mark(&substitution.value));
        made.push(substitution);
        rest = &after[end + 1..];
    }
    Ok(out + rest)
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    text.find(|character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        depth < 0
    })
}

/// The value of what stands between `${` and `}`, after the text `before`.
fn look_up(
    reference: &str,
    before: &str,
    site: &ValueSite<'_>,
    made: &mut Vec<Substitution>,
) -> Result<Substitution, String> {
    if site.depth >= MAX_DEPTH {
        return Err(format!("references are nested more than {MAX_DEPTH} deep"));
    }
    let inner_site = ValueSite { depth: site.depth + 1, ..*site };
    let mut inner = |text| replace(text, &inner_site, made).map(|marked| marks::strip(&marked));
    let confinement = site.files.confinement();
    if let Some(path) = reference.strip_prefix("file:").filter(|path| !path.starts_with('-')) {
        let path = inner(path)?;
        let resolved = site.place.resolve(&path);
        let is_missing =
            || !resolved.exists() && confinement.is_none_or(|limits| limits.is_in_folder(&resolved));
        let text = match site.stand_in(&path, before).filter(|_| is_missing()) {
            Some(stand_in) => stand_in,
            None => site.files.text(&resolved)?,
        };
        let line = text.strip_suffix('\n').map(|line| line.strip_suffix('\r').unwrap_or(line));
        let name = Path::new(&path).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        return Ok(Substitution { name, value: line.unwrap_or(&text).into() });
    }
    let (name, default) =
        reference.split_once(":-").map_or((reference, None), |(name, rest)| (name, Some(rest)));
    if name.trim_start_matches(['{', ' ']).starts_with("secrets.") {
        return Err("a user's secret is written {{ secrets.NAME }}, with no `$`".into());
    }
    if name.is_empty() || !name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
    {
        return Err(format!(
            "`${{{name}}}` is no variable; write ${{NAME}}, ${{NAME:-default}} or ${{file:PATH}}, or `$${{` for a literal `${{`"
        ));
    }
    confinement.map_or(Ok(()), |confinement| confinement.check_variable(name))?;
    let stand_in = || site.stand_in(name, before).filter(|_| default.is_none());
    let value = match (std::env::var(name).ok().or_else(stand_in), default) {
        (Some(value), _) if !value.is_empty() => Ok(value),
        (_, Some(default)) => inner(default),
        (Some(empty), None) => Ok(empty),
        (None, None) if is_secret_name(name) => {
            Err(format!("the environment variable {name} is not set; set it"))
        }
        (None, None) => {
            Err(format!("the environment variable {name} is not set; set it, or write ${{{name}:-default}}"))
        }
    }?;
    Ok(Substitution { name: name.into(), value })
}
