//! Follows a path into a value, in the spellings that models use: `a.b[0]`, `$.a.b.0`, `a["x.y"]` and `/a/b/0`.

use crate::memory::charged;
use crate::wire::json::{Json, Kind, pointer};

const MAX_STEPS: usize = 64;

pub fn steps_of(path: &str) -> Vec<String> {
    let path = path.trim();
    if path.starts_with('/') {
        return pointer::keys(path).filter(|key| !key.is_empty()).take(MAX_STEPS).map(String::from).collect();
    }
    let mut rest =
        path.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '['])).unwrap_or(path);
    let mut steps = Vec::new();
    while !rest.is_empty() && steps.len() < MAX_STEPS {
        let step;
        (step, rest) = match rest.strip_prefix('[') {
            Some(inner) => inner
                .split_once(']')
                .map_or((inner, ""), |(step, rest)| (step.trim_matches(['"', '\'']), rest)),
            None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
        };
        rest = rest.strip_prefix('.').unwrap_or(rest);
        if !step.is_empty() {
            steps.push(step.into());
        }
    }
    steps
}

/// The object or list that a string holds as JSON, such as a file's text. Any other value stays as it is.
pub fn opened(value: Json) -> Json {
    let text = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    let parsed = text.and_then(|text| Json::parse(charged(text.into_owned().into())).ok());
    parsed.unwrap_or(value)
}

/// The error has the value in which a step leads nowhere, and that step's position. A key that is applied to a list, or a
/// `*`, goes into each item.
pub fn follow(mut value: Json, steps: &[String]) -> Result<Json, (Json, usize)> {
    let mut position = 0;
    while let Some(step) = steps.get(position) {
        value = opened(value);
        let found = match (value.kind(), step.parse::<isize>()) {
            (Kind::Array, Ok(index @ 0..)) => value.items().nth(index.unsigned_abs()).map(|item| (item, 1)),
            (Kind::Array, Ok(from_end)) => {
                let index = value.items().count().checked_sub(from_end.unsigned_abs());
                index.and_then(|index| value.items().nth(index)).map(|item| (item, 1))
            }
            (Kind::Array, Err(_)) => {
                let further = &steps[position + usize::from(step == "*")..];
                // Without a `*`, a list inside a list is not entered, which bounds the recursion by the steps.
                let items = value.items().filter(|item| step == "*" || item.kind() == Kind::Object);
                let found: Vec<_> = items.filter_map(|item| follow(item, further).ok()).collect();
                (!found.is_empty()).then(|| (Json::array(&found), steps.len() - position))
            }
            // A key may itself hold dots.
            _ => (1..=steps.len() - position)
                .find_map(|count| Some((value.get(&steps[position..position + count].join("."))?, count))),
        };
        let Some((inner, count)) = found else { return Err((value, position)) };
        value = inner;
        position += count;
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_finds_its_value() {
        let value = Json::literal(r#"{"a":[{"b":1},{"b":2.0}],"x.y":{"z":"[7]"}}"#);
        let at = |path| follow(value.clone(), &steps_of(path)).map(|found| found.text().to_owned()).ok();
        for path in ["a[1].b", "$.a.1.b", "/a/1/b", ".a[-1].b"] {
            assert_eq!(at(path).as_deref(), Some("2.0"), "{path}");
        }
        for path in ["a.b", "a[*].b", "a[].b"] {
            assert_eq!(at(path).as_deref(), Some("[1,2.0]"), "{path}");
        }
        for path in ["x.y.z[0]", r#"["x.y"].z.0"#] {
            assert_eq!(at(path).as_deref(), Some("7"), "{path}");
        }
        assert_eq!([at("a[2]"), at("a[-3]"), at("a.c"), at("[[[")], [None, None, None, None]);
    }
}
