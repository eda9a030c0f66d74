//! A tool in a few tokens: its name, arguments and result, much as TypeScript would write them.

use super::parameters::{SchemaRoot, ToolParameter};
use super::text::{first_sentence, one_line, without_html};
use super::tool_doc::ToolDoc;
use super::type_text::{TypeWriter, field_label};
use crate::wire::json::Json;

#[derive(Clone, Copy, PartialEq)]
pub enum SignatureDepth {
    /// Types, and a note on each argument.
    Notes,
    Types,
    /// The arguments' names.
    Names,
}

impl SignatureDepth {
    /// The longest first.
    pub const ALL: [SignatureDepth; 3] =
        [SignatureDepth::Notes, SignatureDepth::Types, SignatureDepth::Names];

    /// About how many bytes go to the arguments, the result and the summary.
    fn room(self) -> [usize; 3] {
        match self {
            SignatureDepth::Notes => [560, 320, 160],
            SignatureDepth::Types => [150, 90, 80],
            SignatureDepth::Names => [30, 0, 56],
        }
    }
}

const MAX_NOTE_LEN: usize = 64;
/// The room for the type of an argument that has fields, such as a request's body.
const MAX_FIELDS_LEN: usize = 260;

pub fn signature(tool: &ToolDoc, depth: SignatureDepth) -> String {
    let [argument_room, result_room, summary_room] = depth.room();
    let root = SchemaRoot::new(&tool.definition.get("inputSchema").unwrap_or(Json::EMPTY_OBJECT));
    let arguments = arguments_text(&root, depth, argument_room);
    let result = if result_room == 0 { None } else { return_type(tool, result_room) };
    let result = result.map(|text| format!(": {text}")).unwrap_or_default();
    let summary = one_line(&without_html(&tool.summary()), summary_room);
    let comment = if summary.is_empty() { summary } else { format!(" // {summary}") };
    format!("{}({arguments}){result}{comment}", tool.name)
}

/// The type of what a script gets from the tool, in about `max_len` bytes. `None` if nothing says.
pub fn return_type(tool: &ToolDoc, max_len: usize) -> Option<String> {
    let root = SchemaRoot::new(&tool.definition.get("outputSchema").or_else(|| tool.reply_schema.clone())?);
    Some(TypeWriter { root: &root, marks_optional: false }.fitted(&root.whole(), max_len))
        .filter(|text| text != "any")
}

/// Required arguments come first, and get twice the room, since a call fails without them.
fn arguments_text(root: &SchemaRoot, depth: SignatureDepth, room: usize) -> String {
    let mut arguments = root.fields_of(&root.whole());
    // A request's body holds what matters most, also where its file forgets to require it.
    arguments.sort_by_key(|argument| (!argument.required, argument.name != "body"));
    let (mut parts, mut used) = (Vec::new(), 0);
    for argument in &arguments {
        if used > if argument.required { room * 2 } else { room } {
            parts.push("…".into());
            break;
        }
        // Once half the room is used, the notes give way to more arguments.
        let part = argument_text(root, argument, depth, used < room / 2 || argument.required);
        used += part.len();
        parts.push(part);
    }
    if parts.is_empty() { String::new() } else { format!("{{{}}}", parts.join(", ")) }
}

fn argument_text(
    root: &SchemaRoot,
    argument: &ToolParameter,
    depth: SignatureDepth,
    has_room_for_note: bool,
) -> String {
    let (label, types) = (field_label(argument), TypeWriter { root, marks_optional: true });
    match depth {
        SignatureDepth::Names => label,
        SignatureDepth::Types => format!("{label}: {}", types.at_depth(&argument.schema, 0, MAX_FIELDS_LEN)),
        SignatureDepth::Notes => {
            let note =
                one_line(first_sentence(&argument.schema.description()).trim_end_matches('.'), MAX_NOTE_LEN);
            let note = if has_room_for_note && !note.is_empty() {
                format!(" /* {} */", note.replace("*/", "* /"))
            } else {
                String::new()
            };
            format!("{label}: {}{note}", types.fitted(&argument.schema, MAX_FIELDS_LEN))
        }
    }
}
