//! Reads one part of a kept value: some of a list's items, an object's members, or a text's lines.

use regex::{Regex, RegexBuilder};

use super::path::{follow, opened, steps_of};
use crate::manual::shape_of;
use crate::wire::json::{Json, Kind, Object};

const MAX_SHAPE_LEN: usize = 400;
const MAX_PATTERN_SIZE: usize = 1 << 20;
/// A longer line counts as several, so that paging reaches all of it.
const MAX_LINE_LEN: usize = 2000;
/// How far a read with no path goes into a value's one large member.
const MAX_DESCENT: usize = 4;

pub struct PartQuery {
    pub path: String,
    pub fields: Vec<String>,
    pub grep: Option<String>,
    pub offset: Option<usize>,
    pub limit: Option<usize>,
    /// The most bytes to give.
    pub max_len: usize,
}

pub struct ResultPart {
    /// JSON, or the lines of a text.
    pub text: String,
    /// Says what was left out, and how to get it.
    pub note: Option<String>,
}

/// One item, member or line.
struct PartEntry {
    /// Its index, or its key.
    step: String,
    /// What goes before it in the reply.
    label: String,
    value: Json,
}

/// The error says what to correct.
pub fn read_part(whole: &Json, query: &PartQuery) -> Result<ResultPart, String> {
    let mut steps = steps_of(&query.path);
    let mut value = follow(whole.clone(), &steps).map_err(|(reached, position)| {
        format!("`path` finds no `{:.100}` in {}", steps[position], shape_of(&reached, MAX_SHAPE_LEN))
    })?;
    let fields: Vec<_> = query.fields.iter().map(|name| (&**name, steps_of(name))).collect();
    if steps.is_empty() {
        value = main_part(value, &fields, &mut steps);
    }
    if !fields.is_empty() {
        value = opened(value);
        if !has_any(&value, &fields) {
            return Err(format!("none of `fields` is in {}", shape_of(&value, MAX_SHAPE_LEN)));
        }
        if value.kind() == Kind::Object {
            value = picked(&value, &fields, &steps, query.max_len);
        }
    }
    let pattern = query.grep.as_deref().map(pattern_of).transpose()?;
    let matches = |text: &str| pattern.as_ref().is_none_or(|pattern| pattern.is_match(text));
    // A model copies from replies, which have no spaces between tokens, whatever the upstream wrote.
    let holds_match = |value: &Json| {
        matches(value.text()) || matches(&value.tokens().map(|token| token.text()).collect::<String>())
    };
    let page = PageWriter { query, steps: &steps };
    Ok(match (value.kind(), value.as_str()) {
        (Kind::Array, _) => {
            let items = value.items().enumerate().filter(|(_, item)| holds_match(item));
            let entry = |(index, item): (usize, Json)| {
                let place = || [&steps, &[index.to_string()][..]].concat();
                let value =
                    if fields.is_empty() { item } else { picked(&item, &fields, &place(), query.max_len) };
                PartEntry { step: index.to_string(), label: String::new(), value }
            };
            page.of_values(items, entry, "items", ["[", "]"])
        }
        (Kind::Object, _) => {
            let object = value.object().unwrap_or_default();
            let members = object.iter().filter(|(name, value)| matches(name) || holds_match(value));
            let entry = |(name, value): (std::borrow::Cow<'_, str>, &Json)| PartEntry {
                label: format!("{}:", Json::from(&*name).text()),
                step: name.into(),
                value: value.clone(),
            };
            page.of_values(members, entry, "members", ["{", "}"])
        }
        (_, Some(text)) => page.of_lines(&text, matches),
        (_, None) => ResultPart { text: format!("{:.1$}", value.text(), query.max_len), note: None },
    })
}

/// Most large results are one list or text inside a small wrapper, and a read with no path means that one.
fn main_part(mut value: Json, fields: &[(&str, Vec<String>)], steps: &mut Vec<String>) -> Json {
    while steps.len() < MAX_DESCENT && (fields.is_empty() || !has_any(&value, fields)) {
        let members = value.object().unwrap_or_default();
        let Some((name, member)) =
            members.iter().find(|(_, it)| it.bytes().len() > value.bytes().len() / 10 * 9)
        else {
            break;
        };
        steps.push(name.into());
        value = member.clone();
    }
    value
}

fn has_any(value: &Json, fields: &[(&str, Vec<String>)]) -> bool {
    let has_one = |holder: &Json| fields.iter().any(|(_, steps)| follow(holder.clone(), steps).is_ok());
    if value.kind() == Kind::Array {
        value.items().next().is_none() || value.items().any(|item| has_one(&item))
    } else {
        has_one(value)
    }
}

/// `place` is the path of `holder`. A large value is not copied, since many fields may lead to the same one.
fn picked(holder: &Json, fields: &[(&str, Vec<String>)], place: &[String], max_len: usize) -> Json {
    let mut picked = Object::new();
    for (name, steps) in fields {
        if let Ok(value) = follow(holder.clone(), steps) {
            let fits = value.bytes().len() <= max_len;
            picked.insert(name, if fits { value } else { stand_in(&[place, steps].concat(), &value) });
        }
    }
    picked.into()
}

/// What a reply has in place of a value that is too large for it.
fn stand_in(steps: &[String], value: &Json) -> Json {
    let (size, path, shape) = (value.bytes().len(), steps.join("."), shape_of(value, MAX_SHAPE_LEN));
    format!("[{size} bytes: read it with the path {path:.300}. Its shape: {shape}]").into()
}

/// What is no valid regular expression, such as `f(`, is looked for as it stands.
fn pattern_of(text: &str) -> Result<Regex, String> {
    let build =
        |text: &str| RegexBuilder::new(text).case_insensitive(true).size_limit(MAX_PATTERN_SIZE).build();
    let short = Some(text).filter(|text| text.len() <= 1000);
    short
        .and_then(|text| build(text).or_else(|_| build(&regex::escape(text))).ok())
        .ok_or_else(|| "`grep` is too long".into())
}

/// Applies `offset`, `limit` and the bound on size.
struct PageWriter<'a> {
    query: &'a PartQuery,
    /// The path of what is read.
    steps: &'a [String],
}

impl PageWriter<'_> {
    /// Gives the texts of the entries that fit, and how many entries there are.
    fn take<T>(
        &self,
        entries: impl Iterator<Item = T>,
        mut text_of: impl FnMut(T) -> String,
    ) -> (Vec<String>, usize) {
        let (mut texts, mut used, mut total, mut is_full) = (Vec::new(), 0, 0, false);
        for entry in entries {
            total += 1;
            if total <= self.query.offset.unwrap_or(0) || is_full {
                continue;
            }
            let text = text_of(entry);
            used += text.len() + 1;
            is_full = used > self.query.max_len && !texts.is_empty();
            if !is_full {
                texts.push(text);
                is_full = Some(texts.len()) == self.query.limit;
            }
        }
        (texts, total)
    }

    fn of_values<T>(
        &self,
        found: impl Iterator<Item = T>,
        entry_of: impl Fn(T) -> PartEntry,
        unit: &str,
        [open, close]: [&str; 2],
    ) -> ResultPart {
        let (texts, total) = self.take(found, |found| {
            let PartEntry { step, label, value } = entry_of(found);
            if label.len() + value.bytes().len() <= self.query.max_len {
                return format!("{label}{}", value.text());
            }
            format!(
                "{}{}",
                if label.len() < MAX_SHAPE_LEN { &label } else { "\"…\":" },
                stand_in(&[self.steps, &[step]].concat(), &value).text()
            )
        });
        ResultPart {
            note: self.note(unit, texts.len(), total),
            text: format!("{open}{}{close}", texts.join(",")),
        }
    }

    /// With `grep`, each line has its number before it. Without, the pages put together are the text.
    fn of_lines(&self, text: &str, matches: impl Fn(&str) -> bool) -> ResultPart {
        let max_line_len = MAX_LINE_LEN.min(self.query.max_len);
        let lines = text.split_inclusive('\n').flat_map(|mut line| {
            std::iter::from_fn(move || {
                let piece;
                (piece, line) = line.split_at(line.floor_char_boundary(max_line_len));
                Some(piece).filter(|piece| !piece.is_empty())
            })
        });
        let found = lines.enumerate().filter(|(_, line)| matches(line.trim_end_matches(['\r', '\n'])));
        let (texts, total) = self.take(found, |(index, line)| match self.query.grep {
            Some(_) => format!("{}: {}\n", index + 1, line.trim_end()),
            None => line.into(),
        });
        let note = self.note("lines", texts.len(), total);
        ResultPart { text: if texts.is_empty() { "(nothing)".into() } else { texts.concat() }, note }
    }

    fn note(&self, unit: &str, count: usize, total: usize) -> Option<String> {
        let was_path_chosen = self.query.path.trim().is_empty() && !self.steps.is_empty();
        let place = if was_path_chosen {
            format!(" at the path {:.300}", self.steps.join("."))
        } else {
            String::new()
        };
        let unit = if self.query.grep.is_some() { format!("matching {unit}") } else { unit.into() };
        let end = self.query.offset.unwrap_or(0).saturating_add(count);
        let next = if end < total { format!(" For more, use offset {end}.") } else { String::new() };
        (count < total || count == 0 || was_path_chosen)
            .then(|| format!("{count} of {total} {unit}{place}.{next}"))
    }
}
