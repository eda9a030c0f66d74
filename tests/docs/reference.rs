//! `docs/reference.md` is the config's schema, as tables.

use std::collections::VecDeque;

use regex::Regex;

use crate::support::*;

const INTRODUCTION: &str = "# Config reference

Every key, as `trunkline schema` describes it. [Configuration](configuration.md) explains the file.

- A *duration* is written `500ms`, `30s`, `5m` or `1h`, and a *size* `512KiB` or `16MiB`.
- An *expression* is written in [CEL](tools.md#expressions). A *template* is text with `{{ expression }}` in it.
- A *section* is a map with a table of its own, further down. In the headings, `NAME` stands for a name that you choose, and `[]` for an item of a list.
- Wherever a list is expected, one value will do.
- A key with nothing under *default* is unset, empty or off, unless its meaning says otherwise. *Required* holds only if its section is there.
";

/// The definitions with keys of their own that a schema refers to, each with the step that leads there.
fn nested<'a>(root: &'a Value, schema: &'a Value, step: &str, found: &mut Vec<(String, &'a Value)>) {
    if let Some(target) = schema["$ref"].as_str().and_then(|pointer| root.pointer(&pointer[1..])) {
        return if target["properties"].is_object() {
            found.push((step.into(), target))
        } else {
            nested(root, target, step, found)
        };
    }
    for branch in schema["anyOf"].as_array().into_iter().flatten() {
        nested(root, branch, step, found);
    }
    for (inner, more) in [(&schema["then"]["items"], "[]"), (&schema["additionalProperties"], ".NAME")] {
        if inner.is_object() {
            nested(root, inner, &format!("{step}{more}"), found);
        }
    }
}

/// What a schema accepts, in a reader's words.
fn type_of(root: &Value, schema: &Value) -> String {
    if let Some(target) = schema["$ref"].as_str().and_then(|pointer| root.pointer(&pointer[1..])) {
        return type_of(root, target);
    }
    if let Some(branches) = schema["anyOf"].as_array() {
        let types = branches.iter().filter(|it| it["type"] != "null").map(|it| type_of(root, it));
        return types.collect::<Vec<_>>().join(", or ");
    }
    if let Some(values) = schema["enum"].as_array() {
        let names: Vec<_> = values.iter().map(|it| format!("`{}`", it.as_str().unwrap())).collect();
        return if names.len() == 1 { names.concat() } else { format!("one of {}", names.join(", ")) };
    }
    if schema["properties"].is_object() {
        return "section".into();
    }
    if schema["then"].is_object() {
        return format!("list of {}", plural(&type_of(root, &schema["then"]["items"])));
    }
    let has = |name: &str| match &schema["type"] {
        Value::Array(types) => types.contains(&name.into()),
        one => one == name,
    };
    if has("object") {
        return match type_of(root, &schema["additionalProperties"]).as_str() {
            "any" => "map".into(),
            inner => format!("map of {}", plural(inner)),
        };
    }
    // A number or a boolean also takes text that matches `pattern`, which is a `${NAME}`.
    let is_text = has("string") && schema["pattern"].is_null();
    let name = match schema["examples"][0].as_str() {
        Some("500ms") => "duration",
        Some("512KiB") => "size",
        Some("127.0.0.1:8080") => "address",
        _ if is_text && has("boolean") && !has("number") => "expression",
        _ if is_text => "text",
        _ if has("boolean") => "boolean",
        _ if has("integer") => "integer",
        _ if has("number") => "number",
        _ => "any",
    };
    name.into()
}

fn plural(name: &str) -> String {
    if let Some((first, rest)) = name.split_once(", or ") {
        return format!("{} or {}", plural(first), plural(rest));
    }
    match name.split_once(" of ") {
        Some(("one", choices)) => choices.into(),
        Some((container, items)) => format!("{container}s of {items}"),
        None if name == "text" => name.into(),
        None => format!("{name}s"),
    }
}

/// Splits a description into what the key means, and the value in its "Default …" sentence.
fn meaning_and_default(description: &str) -> (String, String) {
    let description = description.replace('\n', " ");
    let sentence =
        Regex::new(r"(?:^| )Default:? (.*?)(?:(?:;|, at) (most .*?|`\x22\x22` .*?))?\.(?: |$)").unwrap();
    let Some(found) = sentence.captures(&description) else { return (description, String::new()) };
    // A bound, or what an empty value does, shares the sentence but is no part of the default.
    let remark = match found.get(2).map(|it| it.as_str()) {
        Some(bound) if bound.starts_with("most") => format!(" At {bound}. "),
        Some(remark) => format!(" {remark}. "),
        None => " ".into(),
    };
    (description.replacen(&found[0], &remark, 1).trim().into(), found[1].into())
}

fn render(root: &Value) -> String {
    let mut sections: Vec<(Vec<String>, &Value)> = Vec::new();
    let mut waiting = VecDeque::from([(String::new(), root)]);
    while let Some((path, schema)) = waiting.pop_front() {
        if let Some((paths, _)) = sections.iter_mut().find(|(_, known)| std::ptr::eq(*known, schema)) {
            paths.push(path);
            continue;
        }
        let mut inner = Vec::new();
        for (key, property) in schema["properties"].as_object().unwrap() {
            nested(root, property, format!("{path}.{key}").trim_start_matches('.'), &mut inner);
        }
        // `kubernetes.defaults` has the keys of an upstream, whose table belongs under `upstreams`.
        if path == "kubernetes" {
            waiting.extend(inner);
        } else {
            inner.into_iter().rev().for_each(|section| waiting.push_front(section));
        }
        sections.push((vec![path], schema));
    }
    let section = |(paths, schema): &(Vec<String>, &Value)| {
        let heading = if paths[0].is_empty() { "Top level".into() } else { format!("`{}`", paths[0]) };
        let also = if paths.len() > 1 {
            format!("Also at `{}`.\n\n", paths[1..].join("`, `"))
        } else {
            String::new()
        };
        let rows = schema["properties"].as_object().unwrap().iter().map(|(key, property)| {
            let description =
                property["description"].as_str().unwrap_or_else(|| panic!("{key} has no description"));
            let (meaning, default) = meaning_and_default(description);
            let is_required =
                schema["required"].as_array().is_some_and(|keys| keys.iter().any(|it| it == key));
            let default = if is_required { "required" } else { &default };
            format!("| `{key}` | {} | {default} | {meaning} |\n", type_of(root, property))
        });
        let rows: String = rows.collect();
        format!("\n## {heading}\n\n{also}| key | type | default | meaning |\n|---|---|---|---|\n{rows}")
    };
    sections.iter().map(section).fold(INTRODUCTION.into(), |page, section| page + &section)
}

#[test]
fn the_reference_lists_every_key_as_the_schema_describes_it() {
    let (page, path) =
        (render(&parse(&Setup::empty().run(&["schema"]).stdout)), repo().join("docs/reference.md"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert_has(&page, "## `upstreams.NAME.tools.NAME.poll`");
    assert_has(&page, "| `max_depth` | integer | 128 | Levels of nesting in a request. At most 512. |");
    assert_has(&page, "| `ttl` | duration | required |");
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "docs/reference.md is out of date; run this test with UPDATE_DOCS=1"
    );
}
