//! The reply of `search_tools`, at each level of detail.

use crate::manual::{SignatureDepth, ToolDoc, signature};
use crate::wire::json::{Json, Object};
use crate::wire::revision::content;

/// The bound on the `structuredContent` of a reply with signatures. Its text is shorter.
const MAX_SIGNATURES_LEN: usize = 4 << 10;
/// What is set aside for the note, and the JSON around the list.
const NOTE_ROOM: usize = 320;

const NO_MATCH: &str = "No tool matches. Try other words, or call `man` to browse by category.";
const WEAK_MATCHES: &str = "Every match is weak: try other words, or browse with `man`.";
const SEE_THE_MANUAL: &str = "`man` with a tool's name gives all that … leaves out.";

#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    Names,
    Signatures,
    Full,
}

pub fn with_definitions(definitions: &[Json], is_weak: bool) -> Object {
    let note = (is_weak && !definitions.is_empty()).then_some(WEAK_MATCHES);
    let structured = Object::new().with("tools", Json::array(definitions)).with_some("note", note).to_json();
    let text = if definitions.is_empty() { NO_MATCH } else { structured.text() };
    content::text_result(text).with("structuredContent", &structured)
}

pub fn with_names(tools: &[ToolDoc], is_weak: bool) -> Object {
    let entries =
        tools.iter().map(|tool| (Object::new().with("name", &*tool.name).to_json(), tool.name.to_string()));
    reply(entries.collect(), Vec::from_iter(is_weak.then(|| WEAK_MATCHES.into())))
}

/// The best match is described most fully, since it is most often the one.
pub fn with_signatures(tools: &[ToolDoc], is_weak: bool) -> Object {
    let (mut entries, mut room) = (Vec::new(), MAX_SIGNATURES_LEN - NOTE_ROOM);
    for (rank, tool) in tools.iter().enumerate() {
        let depths = match rank {
            0 => &SignatureDepth::ALL[..],
            1 | 2 => &SignatureDepth::ALL[1..],
            _ => &SignatureDepth::ALL[2..],
        };
        let entry_at = |depth: &SignatureDepth| {
            let signature = signature(tool, *depth);
            (Object::new().with("name", &*tool.name).with("signature", &*signature).to_json(), signature)
        };
        let Some(entry) = depths.iter().map(entry_at).find(|(json, _)| json.bytes().len() < room) else {
            break;
        };
        room -= entry.0.bytes().len() + 1;
        entries.push(entry);
    }
    let left_out = tools.len() - entries.len();
    let notes = [
        is_weak.then(|| WEAK_MATCHES.into()),
        entries.iter().any(|(_, signature)| signature.contains('…')).then(|| SEE_THE_MANUAL.into()),
        (left_out > 0).then(|| format!("{left_out} more did not fit; `detail: names` lists them.")),
    ];
    reply(entries, notes.into_iter().flatten().collect())
}

/// Each entry is a tool as JSON and as text. Some clients show a model only the one, so the notes are in both.
fn reply(entries: Vec<(Json, String)>, notes: Vec<String>) -> Object {
    let note = if entries.is_empty() {
        Some(NO_MATCH.into())
    } else {
        Some(notes.join(" ")).filter(|it| !it.is_empty())
    };
    let (tools, mut lines): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
    let structured = Object::new().with("tools", Json::array(&tools)).with_some("note", note.as_deref());
    lines.extend(note);
    content::text_result(&lines.join("\n")).with("structuredContent", structured)
}
