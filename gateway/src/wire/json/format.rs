//! Rewrites valid JSON text in a canonical or a readable form.
//!
//! These functions recurse once for each level of nesting. `Shallow` is the safe way to call them.

use std::borrow::Cow;

use super::scan;

pub fn write_canonical(text: &[u8], out: &mut Vec<u8>) {
    match text.first() {
        Some(b'{') => {
            let mut members: Vec<_> = members(text).collect();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            out.push(b'{');
            for (key, value) in members {
                write_string(&key, out);
                out.push(b':');
                write_canonical(value, out);
                out.push(b',');
            }
            out.push(b'}');
        }
        Some(b'[') => {
            out.push(b'[');
            for item in scan::children(text) {
                write_canonical(&text[item], out);
                out.push(b',');
            }
            out.push(b']');
        }
        Some(b'"') if text.contains(&b'\\') => match serde_json::from_slice::<String>(text) {
            Ok(decoded) => write_string(&decoded, out),
            // A lone surrogate is legal JSON, but no Rust string.
            Err(_) => out.extend_from_slice(text),
        },
        _ => out.extend_from_slice(text),
    }
}

/// `indent` is the number of spaces before the line that the value starts on.
pub fn write_readable(text: &[u8], out: &mut Vec<u8>, indent: usize) {
    let (brackets, children): (_, Vec<_>) = match text.first() {
        Some(b'{') => (b"{}", members(text).map(|(key, value)| (Some(key), value)).collect()),
        Some(b'[') => (b"[]", scan::children(text).map(|item| (None, &text[item])).collect()),
        _ => return write_canonical(text, out),
    };
    out.push(brackets[0]);
    for (index, (key, value)) in children.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        start_line(indent + 2, out);
        if let Some(key) = key {
            write_string(key, out);
            out.extend_from_slice(b": ");
        }
        write_readable(value, out, indent + 2);
    }
    if !children.is_empty() {
        start_line(indent, out);
    }
    out.push(brackets[1]);
}

/// An object's decoded keys, each with the text of its value.
fn members(text: &[u8]) -> impl Iterator<Item = (Cow<'_, str>, &[u8])> {
    scan::members(text).map(|(key, value)| (scan::unquote(&text[key]).unwrap_or_default(), &text[value]))
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    // Writing a string to a `Vec` can't fail.
    let _ = serde_json::to_writer(out, text);
}

/// Indenting can make a deep value a hundred times as long, so the rest of a long text stays on one line.
fn start_line(indent: usize, out: &mut Vec<u8>) {
    const MAX_INDENTED_LEN: usize = 128 << 10;
    if out.len() < MAX_INDENTED_LEN {
        out.push(b'\n');
        out.resize(out.len() + indent, b' ');
    }
}
