//! `${NAME}`, `${NAME:-default}` and `${file:PATH}`, replaced inside values after parsing.

use std::path::Path;

use super::error::{ConfigError, FileLine};
use super::files::Files;
use super::node::ConfigNode;
use super::secrets::{Substitution, is_secret_name};
use crate::util::marks;

/// Gives the substitutions that it made, since their names help to tell which values are secret.
pub fn substitute(node: &mut ConfigNode, files: &Files) -> Result<Vec<Substitution>, ConfigError> {
    let mut made = Vec::new();
    node.each_text(&mut |text, place| {
        if text.contains("${") {
            *text = replace(text, place, files, &mut made).map_err(|message| place.error(message))?;
        }
        Ok(())
    })?;
    Ok(made)
}

/// The text with each reference replaced by its value, which is marked as substituted.
fn replace(
    text: &str,
    place: &FileLine,
    files: &Files,
    made: &mut Vec<Substitution>,
) -> Result<String, String> {
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            rest = after;
            continue;
        }
        let end = closing_brace(after).ok_or("a `${` has no `}`; write `$${` for a literal `${`")?;
        let substitution = look_up(&after[..end], place, files, made)?;
        out.extend([before, &marks::mark(&substitution.value)]);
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

/// The value of what stands between `${` and `}`.
fn look_up(
    reference: &str,
    place: &FileLine,
    files: &Files,
    made: &mut Vec<Substitution>,
) -> Result<Substitution, String> {
    let mut inner = |text| replace(text, place, files, made).map(|marked| marks::strip(&marked));
    if let Some(path) = reference.strip_prefix("file:").filter(|path| !path.starts_with('-')) {
        let path = inner(path)?;
        let text = files.text(&place.resolve(&path))?;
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
    let value = match (std::env::var(name).ok(), default) {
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
