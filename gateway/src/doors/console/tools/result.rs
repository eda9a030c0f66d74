//! Shows how a call from a tool's page ended: its result as text, JSON and images, or why there is none.

use maud::{Markup, html};

use super::trial::Trial;
use crate::call::{Code, Failure, Outcome};
use crate::doors::console::frame::CALLS;
use crate::doors::console::numbers::duration;
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::widgets::{foreign_text, json_block, text_block};
use crate::wire::json::{Json, Kind, Object};
use crate::wire::revision::{content, serving};
use crate::wire::rpc;

const MAX_BLOCKS: usize = 20;
const MAX_IMAGE_LEN: usize = 8 << 20;
/// An SVG runs no script, and loads nothing, inside an `img`.
const IMAGE_TYPES: [&str; 6] =
    ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "image/svg+xml"];

pub fn result_panel(viewer: &Viewer, trial: &Trial) -> Markup {
    let ((outcome, tone), body) = match &trial.result {
        Ok(Outcome::Result(result)) if content::is_error(result) => {
            (("tool_error", "bad"), result_body(result))
        }
        Ok(Outcome::Result(result)) => (("ok", "good"), result_body(result)),
        Ok(Outcome::RpcError(error)) => {
            ((Code::RpcError.name(), "bad"), html! { div.body { (text_block(&rpc::error_message(error))) } })
        }
        Ok(Outcome::NeedsInput { .. } | Outcome::Task(_)) => (
            (Code::InputRequired.name(), "warn"),
            html! { p.body { "This call needs more than a page can give. Make it from an MCP client." } },
        ),
        Err(failure) => {
            let can_go_on = matches!(failure.code, Code::ApprovalPending | Code::ConnectionRequired);
            ((failure.code.name(), if can_go_on { "warn" } else { "bad" }), failure_body(failure))
        }
    };
    let is_logged = viewer.site.settings().call_log_retention().is_some();
    html! {
        section #result.panel tabindex="-1" aria-labelledby="result-title" {
            header {
                div { h2 #result-title { "Result " span.tag.(tone) { (outcome) } } }
                div.actions.small {
                    span.quiet { (duration(trial.duration.as_secs_f64() * 1000.0)) }
                    @if is_logged { a href=(viewer.site.link(&format!("{}/{}", CALLS.path, trial.call_id))) { "See it in the log" } }
                }
            }
            (body)
        }
    }
}

fn failure_body(failure: &Failure) -> Markup {
    let connect_url = failure.connection.as_ref().and_then(|need| need.url.as_ref());
    html! {
        div.body.stack {
            @match (failure.code, &failure.url, connect_url) {
                (Code::ApprovalPending, Some(url), _) => {
                    p { "This call needs approval, so nothing has run. Once it is approved, the request's page lets you make the call." }
                    a.button href=(url) { "See the request" }
                },
                (Code::ConnectionRequired, _, Some(url)) => {
                    p { "Connect your own account at this service first. Then call again." }
                    a.button href=(url) { "Connect" }
                },
                _ => (text_block(&failure.advice)),
            }
        }
    }
}

fn result_body(result: &Object) -> Markup {
    let blocks: Vec<_> =
        result.get("content").into_iter().flat_map(Json::items).take(MAX_BLOCKS + 1).collect();
    // Most tools repeat their structured result as text.
    let structured =
        result.get("structuredContent").filter(|_| !blocks.iter().any(|block| json_in(block).is_some()));
    html! {
        div.body.stack {
            @for block in blocks.iter().take(MAX_BLOCKS) { (content_block(block)) }
            @if blocks.len() > MAX_BLOCKS { p.quiet { "There is more, in the whole result below." } }
            @if let Some(structured) = structured { (json_block(structured)) }
            @if blocks.is_empty() && structured.is_none() { p.quiet { "The tool gave no content." } }
        }
        details { summary { "The whole result, as JSON" } div { (json_block(&serving::without_hop_fields(result.clone()).to_json())) } }
    }
}

/// The object or list that a block's text holds, if it is one.
fn json_in(block: &Json) -> Option<Json> {
    let json = Json::parse(block.string("text")?.into()).ok()?;
    matches!(json.kind(), Kind::Object | Kind::Array).then_some(json)
}

fn content_block(block: &Json) -> Markup {
    let inner = block.get("resource").unwrap_or_else(|| block.clone());
    let media_type = inner.string("mimeType").unwrap_or_default().to_lowercase();
    let is_base64 =
        |data: &String| data.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(&byte));
    let image =
        inner.string("data").or_else(|| inner.string("blob")).filter(|_| IMAGE_TYPES.contains(&&*media_type));
    let image = image.filter(|data| data.len() <= MAX_IMAGE_LEN && is_base64(data));
    html! {
        div {
            @if let Some(uri) = inner.string("uri") { p.quiet.small { code { (foreign_text(&format!("{uri:.500}"))) } } }
            @if let Some(data) = image {
                img.result src={ "data:" (media_type) ";base64," (data) } alt="An image that the tool gave";
            } @else if let Some(json) = json_in(&inner) {
                (json_block(&json))
            } @else if let Some(text) = inner.string("text") {
                (text_block(&text))
            } @else {
                @let about = format!("{:.40} {media_type:.80}", block.string("type").unwrap_or_default());
                p.quiet { "A part that can't be shown here: " (foreign_text(about.trim())) "." }
            }
        }
    }
}
