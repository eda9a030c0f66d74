//! Takes the text and JSON out of a large result, and puts a preview in their place. Images and sounds stay.

use crate::manual::{shape_of, truncate};
use crate::memory::charged;
use crate::wire::json::{Json, Kind, Object, Shallow};
use crate::wire::revision::{content, reply_headers};

/// The most that the shape, and the start, each take.
const MAX_PREVIEW_LEN: usize = 1000;

/// The text and JSON of one result.
pub struct Bulk {
    /// What `read_result` reads, and `stored` gives a script.
    pub value: Json,
    /// The result without them.
    rest: Object,
    other_blocks: Vec<Json>,
}

impl Bulk {
    /// `None` unless the result's text, or its `structuredContent`, is over `max_len` bytes.
    pub fn of(result: &Object, max_len: usize) -> Option<Bulk> {
        // The link to a REST reply's next page must stay in sight.
        let without_headers = reply_headers::detached(result);
        let headers_block = without_headers.as_ref().and_then(|_| reply_headers::text_block(result));
        let headers_block = headers_block.filter(|block| block.bytes().len() <= max_len);
        let source = without_headers.as_ref().filter(|_| headers_block.is_some()).unwrap_or(result);

        let (mut texts, mut other_blocks) = (Vec::new(), Vec::new());
        for block in source.get("content").into_iter().flat_map(Json::items) {
            match block
                .get("text")
                .or_else(|| block.at(&["resource", "text"]))
                .filter(|it| it.kind() == Kind::String)
            {
                Some(text) => texts.push(text),
                None => other_blocks.push(block),
            }
        }
        other_blocks.extend(headers_block);
        let structured = source.get("structuredContent").filter(|value| !value.is_null());
        let text_len: usize = texts.iter().filter_map(|text| Some(text.as_str()?.len())).sum();
        if text_len.max(structured.map_or(0, |value| value.bytes().len())) <= max_len {
            return None;
        }
        let mut rest = result.clone();
        rest.remove("structuredContent");
        Some(Bulk { value: one_value(structured, &texts), rest, other_blocks })
    }

    /// The result that the model gets. `max_len` is the size from which results are kept.
    pub fn preview(
        self,
        handle: &str,
        ttl: std::time::Duration,
        max_len: usize,
        has_scripts: bool,
    ) -> Object {
        let (bytes, room) = (self.value.bytes().len(), MAX_PREVIEW_LEN.min(max_len / 4));
        let text = self.value.as_str();
        let shape = match &text {
            Some(text) => format!("text of {} lines", text.lines().count()),
            None => shape_of(&self.value, room),
        };
        let in_a_script = if has_scripts {
            format!(", or in a script as `await stored(\"{handle}\")`")
        } else {
            String::new()
        };
        let notice = format!(
            "This result has {bytes} bytes, so it is kept for {} under the handle {handle}. Read parts of it with `read_result`{in_a_script}.\nIts shape: {shape}\nIts start: {}…",
            humantime::format_duration(ttl),
            truncate(text.as_deref().unwrap_or(self.value.text()), room / 2),
        );
        let blocks: Vec<_> = [content::text_block(&notice)].into_iter().chain(self.other_blocks).collect();
        let mut result = self.rest.with("content", Json::array(&blocks));
        let mark = Object::new().with("handle", handle).with("bytes", bytes as u64);
        result.edit("_meta", |meta| meta.set("trunkline/result", mark));
        result
    }
}

/// Most tools give the same thing as text and as structure. Where the two differ, both are kept.
fn one_value(structured: Option<&Json>, texts: &[Json]) -> Json {
    let parsed = |text: &Json| {
        let json = text.as_str().and_then(|text| Json::parse(charged(text.into_owned().into())).ok());
        json.unwrap_or_else(|| text.clone())
    };
    let of_texts = match texts {
        [only] => parsed(only),
        several => Json::array(&several.iter().map(parsed).collect::<Vec<_>>()),
    };
    let Some(structured) = structured else { return of_texts };
    let canonical = |value: &Json| {
        let mut text = Vec::new();
        Shallow::new(value.clone()).ok()?.write_canonical(&mut text);
        Some(text)
    };
    let is_the_text = |value: &Json| {
        *value == of_texts
            || matches!(texts, [only] if only.as_str() == value.as_str())
            || value.kind() == of_texts.kind()
                && canonical(value).is_some_and(|it| Some(it) == canonical(&of_texts))
    };
    let members = structured.object().unwrap_or_default();
    if texts.is_empty()
        || is_the_text(structured)
        || members.iter().take(8).any(|(_, member)| is_the_text(member))
    {
        return structured.clone();
    }
    Object::new().with("structuredContent", structured).with("text", of_texts).to_json()
}
