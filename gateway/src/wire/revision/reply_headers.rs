//! How a tool's result carries the headers of a REST reply, such as a link to the next page.
//!
//! They go in three places, since clients differ in what they show a model: a last text block, `_meta`, and a
//! last member of `structuredContent`.

use crate::memory::charged;
use crate::wire::json::{Json, Kind, Object};

const KEY: &str = "trunkline/headers";
/// The end of the text block, if the headers link to a next page.
pub const MORE_PAGES: &str =
    "\nThere are more pages. To get the next, call again with the parameters of the `next` link.";
const QUOTED_KEY: &[u8] = br#""trunkline/headers":"#;

/// Adds `headers`, and `text_block`, which shows them. With `keeps_structure`, `structuredContent` is left as it is,
/// because a schema describes it.
pub fn attach(result: &mut Object, headers: &Json, text_block: &Json, keeps_structure: bool) {
    let blocks: Vec<Json> = result.get("content").into_iter().flat_map(Json::items).collect();
    result.set("content", Json::array(blocks.iter().chain([text_block])));
    // The member is spliced into the text, since opening a large object takes many times its size.
    if let Some(structured) = result.get("structuredContent").filter(|_| !keeps_structure)
        && let Some(open) = structured.bytes().strip_suffix(b"}")
    {
        let comma: &[u8] = if open.trim_ascii_end() == b"{" { b"" } else { b"," };
        result.set("structuredContent", Json::joined(&[open, comma, QUOTED_KEY, headers.bytes(), b"}"]));
    }
    result.edit("_meta", |meta| meta.set(KEY, headers));
}

/// The text block that `attach` added, if it did.
pub fn text_block(result: &Object) -> Option<Json> {
    result.get("_meta")?.get(KEY)?;
    result.get("content")?.items().skip(1).last()
}

/// The `content` and `structuredContent` that the result had before `attach`. `None` if it has no headers.
pub fn detached(result: &Object) -> Option<Object> {
    let headers = result.get("_meta")?.get(KEY)?;
    let last_block = text_block(result)?;
    let blocks: Vec<Json> =
        result.get("content")?.items().take_while(|block| *block != last_block).take(2).collect();
    // A reply's body is one block, so a result with more is an MCP server's own.
    let [body] = &blocks[..] else { return None };
    let structured = result.get("structuredContent").map(|structured| {
        let before_member = structured
            .bytes()
            .strip_suffix(b"}")
            .and_then(|rest| rest.strip_suffix(headers.bytes())?.strip_suffix(QUOTED_KEY))
            .map(|rest| [rest.strip_suffix(b",").unwrap_or(rest), b"}"].concat());
        let parsed = before_member.and_then(|text| Json::parse(charged(text)).ok());
        parsed.filter(|value| value.kind() == Kind::Object).unwrap_or_else(|| structured.clone())
    });
    Some(Object::new().with("content", Json::array([body])).with_some("structuredContent", structured))
}

pub fn has_next_page(result: &Object) -> bool {
    text_block(result).and_then(|block| block.string("text")).is_some_and(|text| text.ends_with(MORE_PAGES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_the_same_bytes_once_its_headers_are_detached() {
        for body in ["{}", "{ }", r#"{ "a": 1.0 }"#] {
            let plain = Object::new()
                .with("content", Json::literal(r#"[{"type":"text","text":"body"}]"#))
                .with("structuredContent", Json::literal(body));
            let mut result = plain.clone();
            attach(
                &mut result,
                &Json::literal(r#"{"link":"x"}"#),
                &Json::literal(r#"{"text":"link: x"}"#),
                false,
            );
            let structured: serde_json::Value = result.get("structuredContent").unwrap().read().unwrap();
            assert_eq!(structured[KEY]["link"], "x");
            assert_eq!(detached(&result).unwrap().to_json(), plain.to_json());
        }
    }
}
