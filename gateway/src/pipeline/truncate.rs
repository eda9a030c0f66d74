//! Cuts a tool's result to its `truncate` setting.

use super::context::Origin;
use super::resolved::ResolvedCall;
use crate::call::{CallResult, Outcome};
use crate::wire::json::{Json, Object};
use crate::wire::revision::reply_headers;

/// A larger block of reply headers is cut like any other, since an MCP server can mark any block as one.
const MAX_HEADERS_BLOCK: usize = 4 << 10;

pub fn apply(call: &ResolvedCall<'_>, mut result: CallResult) -> CallResult {
    if let Some(tool) = call.tool()
        && let Some(limit) = tool.settings.truncate
        && call.context.origin != Origin::Script
        && let Ok(Outcome::Result(result)) = &mut result
        && !call.context.request.is_script_failure(result)
    {
        // The structured copy would still hold all the text, so it goes too, unless the tool has promised one.
        if cut_text(result, limit.0) && !tool.has_output_schema {
            result.remove("structuredContent");
        }
    }
    result
}

/// `limit` is in bytes, for all text together. Returns whether anything was cut.
fn cut_text(result: &mut Object, limit: usize) -> bool {
    let mut room = limit;
    let mut has_cut = false;
    // Takes a text block or an embedded resource, and gives `None` if it stays as it is.
    let mut cut = |part: &Json| {
        let text = part.string("text")?;
        if text.len() <= room {
            room -= text.len();
            return None;
        }
        let kept = &text[..text.floor_char_boundary(room)];
        room = 0;
        has_cut = true;
        let missing = text.len() - kept.len();
        let note = format!(
            "[Truncated: {missing} of {} bytes are missing. Ask for less at a time to see the rest.]",
            text.len()
        );
        Some(part.object()?.with("text", format!("{kept}\n{note}")).to_json())
    };
    // The link to the next page is what a model needs most when a result is cut.
    let headers_block = reply_headers::text_block(result).filter(|block| {
        block.bytes().len() <= MAX_HEADERS_BLOCK && reply_headers::detached(result).is_some()
    });
    result.edit_items("content", |block| match block.get("resource") {
        _ if Some(block) == headers_block.as_ref() => None,
        Some(resource) => Some(block.object()?.with("resource", cut(&resource)?).into()),
        None => cut(block),
    });
    has_cut
}
