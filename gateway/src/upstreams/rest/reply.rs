//! An HTTP reply as a tool's result, or as a failure that says what the backend said.

use std::sync::OnceLock;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::HeaderName;
use http::header::CONTENT_TYPE;
use http::header::{CONTENT_ENCODING, LOCATION};
use http::{HeaderMap, StatusCode};
use serde::de::IgnoredAny;

use super::rest_call::RestCall;
use super::shown_headers;
use crate::call::{Blame, Code, Failure, Fault, Ran};
use crate::expr::{Data, EvalError, Expr, Scope};
use crate::memory::{MAX_UNCOUNTED_SIZE, Reservation};
use crate::net::client::HttpResponse;
use crate::openapi::encode::{as_text, escape};
use crate::telemetry::{excerpt, without_sent_secrets};
use crate::wire::json::{Json, Kind, Object};
use crate::wire::revision::{content, reply_headers};

/// How much of an error's body is quoted to the caller.
const MAX_MESSAGE_LEN: usize = 1000;
/// How much of a header is shown. A signed URL takes about 2 KiB.
const MAX_HEADER_LEN: usize = 8 << 10;
/// The image types that model APIs take. They refuse a whole request for any other.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// How much of a text is searched for the request's secrets before it is quoted.
const MAX_MASKED_LEN: usize = 64 << 10;
/// How much of a non-JSON body an expression sees in `response`.
const MAX_TEXT_VARIABLE_LEN: usize = 1 << 20;

/// A backend's whole reply.
pub struct BackendReply {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    /// The backend refused a token, which has now been dropped so that the next request gets a new one.
    pub token_invalidated: bool,
    /// The failure to report, if the backend refused the caller's connected account.
    pub account_refusal: Option<Failure>,
    /// Whose credential it was, if the status is 401.
    pub fault_for_401: Fault,
    /// A header that the config forwards, and that the caller did not send.
    pub missing_header: Option<HeaderName>,
    /// This answers the GET that followed a 303, so the call has run, whatever `status` says.
    follows_a_write: bool,
    headers: HeaderMap,
    /// See `HttpResponse::ends_by_closing`. It is set only for a body that is not JSON.
    may_have_broken_off: bool,
    media_type: String,
    charset: Option<&'static encoding_rs::Encoding>,
    body: Bytes,
    json: Option<Json>,
    /// `response` in expressions: the body as JSON, or else as a string.
    response_variable: Data,
    /// `status` in expressions.
    status_variable: Data,
    /// `headers` in expressions.
    headers_variable: OnceLock<Data>,
    upstream: String,
    /// The request's headers, whose secrets are masked in any text that is quoted from the reply.
    sent_headers: HeaderMap,
}

impl BackendReply {
    pub fn new(
        response: &mut HttpResponse,
        body: Bytes,
        upstream: &str,
        sent_headers: HeaderMap,
    ) -> BackendReply {
        // .NET services start their JSON with a byte-order mark.
        let json = Json::parse(body.slice(if body.starts_with(b"\xEF\xBB\xBF") { 3 } else { 0 }..)).ok();
        let as_string =
            || String::from_utf8_lossy(&body[..body.len().min(MAX_TEXT_VARIABLE_LEN)]).as_ref().into();
        BackendReply {
            status: response.status,
            retry_after: response.retry_after(),
            token_invalidated: false,
            account_refusal: None,
            fault_for_401: Fault::Upstream,
            missing_header: None,
            may_have_broken_off: json.is_none() && response.ends_by_closing(),
            headers_variable: OnceLock::new(),
            follows_a_write: response.follows_a_write,
            media_type: response.media_type().to_ascii_lowercase(),
            charset: charset(&response.headers),
            response_variable: Data::new(json.clone().unwrap_or_else(as_string)),
            status_variable: Data::new(u64::from(response.status.as_u16())),
            body,
            json,
            upstream: upstream.into(),
            sent_headers,
            headers: std::mem::take(&mut response.headers),
        }
    }

    pub fn is_json(&self) -> bool {
        self.json.is_some()
    }

    /// The body, as expressions read it.
    pub fn parsed(&self) -> &Data {
        &self.response_variable
    }

    pub fn headers_variable(&self) -> &Data {
        self.headers_variable.get_or_init(|| Data::new(shown_headers::for_expressions(&self.headers)))
    }

    fn scope<'a>(&'a self, call_scope: Scope<'a>) -> Scope<'a> {
        Scope {
            response: Some(&self.response_variable),
            status: Some(&self.status_variable),
            headers: Some(self.headers_variable()),
            ..call_scope
        }
    }

    pub fn test(&self, condition: &Expr, call_scope: Scope<'_>) -> Result<bool, EvalError> {
        condition.test(&self.scope(call_scope))
    }

    /// A condition that is absent, or can't be evaluated, is not satisfied.
    pub fn satisfies(&self, condition: Option<&Expr>, call_scope: Scope<'_>) -> bool {
        condition.is_some_and(|condition| self.test(condition, call_scope) == Ok(true))
    }

    pub fn into_result(self, rest_call: &RestCall<'_>, call_scope: Scope<'_>) -> Result<Object, Failure> {
        let settings = rest_call.settings.response.as_ref();
        let reports_failure = rest_call.uses_execute
            && self.member("success").is_some_and(|success| success.bytes() == b"false");
        let is_not_modified = self.status == StatusCode::NOT_MODIFIED;
        if !(self.status.is_success() || is_not_modified)
            || reports_failure
            || self.satisfies(settings.and_then(|settings| settings.error_if.as_deref()), call_scope)
        {
            let failure = self.to_failure(rest_call, call_scope);
            // A 500 with `success: false` is the tool's own error, which another target would give too.
            return Err(if reports_failure && failure.status == Some(500) {
                failure.blaming(Blame::Call)
            } else {
                failure
            });
        }
        // The result is a copy of the body, escaped or in base64. It is charged as it is made, so this only asks for room.
        if self.body.len() > MAX_UNCOUNTED_SIZE {
            Reservation::new(self.body.len() / 3 * 4, None).map_err(Failure::overflow)?;
        }
        let claims_json = self.media_type.ends_with("/json") || self.media_type.ends_with("+json");
        let is_empty = self.body.trim_ascii().is_empty();
        if claims_json && !is_empty && self.may_have_broken_off && self.ends_inside_json() {
            return Err(Failure::lost(format!("its reply broke off after {} bytes", self.body.len())));
        }
        if self.json.is_none() && rest_call.uses_execute {
            let cause = format!("its reply is not JSON ({} bytes)", self.body.len());
            return Err(Failure::lost(cause).blaming(Blame::Refusal));
        }
        match settings
            .and_then(|settings| settings.result.as_ref())
            .filter(|_| !is_not_modified)
            .map(|template| template.value(&self.scope(call_scope)))
        {
            Some(Ok(value)) => return Ok(result_from_value(&value)),
            // The call has run, so its whole reply is worth more than an error.
            Some(Err(error)) => tracing::warn!(
                upstream = self.upstream,
                "`response.result` can't be evaluated, so the whole reply is given: {error}"
            ),
            None if rest_call.uses_execute => return self.execute_result(),
            None => {}
        }
        let mut result = match &self.json {
            _ if is_not_modified => {
                content::text_result("Not modified (304): the copy that you have is still current.")
            }
            _ if is_empty => self.empty_result(),
            Some(json) if claims_json || self.media_type.is_empty() => {
                with_structured_content(content::text_result(json.text()), json)
            }
            _ => Object::new().with("content", Json::array(&[self.content_block()])),
        };
        self.attach_headers(&mut result, rest_call);
        Ok(result)
    }

    fn ends_inside_json(&self) -> bool {
        serde_json::from_slice::<IgnoredAny>(&self.body).is_err_and(|error| error.is_eof())
    }

    fn attach_headers(&self, result: &mut Object, rest_call: &RestCall<'_>) {
        let declared = rest_call.operation.as_ref().map_or(&[][..], |operation| &operation.reply_headers);
        let mut shown = Object::new();
        for (name, value) in shown_headers::select(&self.headers, declared) {
            shown.push(&name, self.quote_header(&value, rest_call));
        }
        if !shown.is_empty() {
            let has_schema = rest_call.tool.is_some_and(|tool| tool.has_output_schema);
            reply_headers::attach(result, &shown.to_json(), &shown_headers::text_block(&shown), has_schema);
        }
    }

    /// A header's value as a caller may see it. Links to the backend itself lose its address, which is internal.
    fn quote_header(&self, value: &str, rest_call: &RestCall<'_>) -> String {
        let own_origin = format!("{}/", rest_call.base.origin().ascii_serialization());
        self.quote(value.replace(&own_origin, "/").as_bytes(), MAX_HEADER_LEN)
    }

    /// An excerpt of `text` that is safe to show to the caller, with secrets masked.
    fn quote(&self, text: &[u8], max_len: usize) -> String {
        excerpt(&without_sent_secrets(&text[..text.len().min(MAX_MASKED_LEN)], &self.sent_headers), max_len)
    }

    fn empty_result(&self) -> Object {
        content::text_result(&format!(
            "Success: the service answered {}, with nothing more to say.",
            self.status
        ))
    }

    /// A member of a JSON body, unless it is null.
    fn member(&self, name: &str) -> Option<Json> {
        self.json.as_ref()?.get(name).filter(|value| !value.is_null())
    }

    /// The result in a reply from the `execute` path.
    fn execute_result(&self) -> Result<Object, Failure> {
        match (self.member("result"), self.member("success")) {
            (Some(result), _) => Ok(result_from_value(&result)),
            (None, Some(_)) => Ok(self.empty_result()),
            (None, None) => {
                Err(Failure::lost("its reply has neither `success` nor `result`").blaming(Blame::Refusal))
            }
        }
    }

    /// The body as an MCP content block: text, an image, audio, or else an embedded resource.
    fn content_block(&self) -> Json {
        // A body that is still compressed, in a way that was not asked for, is only bytes.
        let is_encoded =
            self.headers.get(CONTENT_ENCODING).is_some_and(|name| name == "br" || name == "zstd");
        let kind = if is_encoded { "application/octet-stream" } else { self.media_type.as_str() };
        let is_text_type = kind.starts_with("text/")
            || ["xml", "yaml", "json", "javascript", "urlencoded"].iter().any(|end| kind.ends_with(end));
        let may_be_text = !["image/", "audio/", "video/"].iter().any(|prefix| kind.starts_with(prefix))
            && !kind.ends_with("octet-stream")
            && !kind.ends_with("pdf");
        if is_text_type
            || may_be_text && std::str::from_utf8(&self.body).is_ok_and(|text| !text.contains('\0'))
        {
            return content::text_block(&self.charset.unwrap_or(encoding_rs::UTF_8).decode(&self.body).0);
        }
        let data = BASE64_STANDARD.encode(&self.body);
        let mime = if kind.is_empty() { "application/octet-stream" } else { kind };
        match kind.split('/').next() {
            Some(media) if media == "audio" || IMAGE_TYPES.contains(&kind) => {
                Object::new().with("type", media).with("data", data).with("mimeType", mime).into()
            }
            _ => {
                let uri = format!("trunkline://{}/reply", escape(&self.upstream));
                let resource = Object::new().with("uri", uri).with("mimeType", mime).with("blob", data);
                Object::new().with("type", "resource").with("resource", resource).into()
            }
        }
    }

    /// What the backend said: by the `response.error` template, or in an `execute` reply's `error`, or the body.
    fn error_message(&self, rest_call: &RestCall<'_>, call_scope: Scope<'_>) -> String {
        let settings = rest_call.settings.response.as_ref();
        let declared = settings
            .and_then(|settings| settings.error.as_ref()?.complete_value(&self.scope(call_scope)).ok());
        let from_execute = || if rest_call.uses_execute { self.member("error") } else { None };
        match declared.or_else(from_execute).filter(|message| !message.is_null()) {
            Some(message) => self.quote(as_text(&message).as_bytes(), MAX_MESSAGE_LEN * 4),
            None => self.quote(&self.body, MAX_MESSAGE_LEN),
        }
    }

    /// The reply as a failure. Its status decides whether the call may have run, and what that says of the target.
    pub fn to_failure(&self, rest_call: &RestCall<'_>, call_scope: Scope<'_>) -> Failure {
        if let Some(refusal) = &self.account_refusal {
            return refusal.clone();
        }
        let (status, upstream) = (self.status, &self.upstream);
        let advice_on_repeating = rest_call.advice_on_repeating();
        let message = self.error_message(rest_call, call_scope);
        let summary = if message.is_empty() {
            format!("The service `{upstream}` answered {status}.")
        } else {
            format!("The service `{upstream}` answered {status}: {message}")
        };
        let summary = match &self.missing_header {
            Some(name) => format!(
                "{summary}\nYour request had no {name} header, which the gateway passes on to it. Send one."
            ),
            None => summary,
        };
        let with_next_step =
            |step: &str| Failure::new(Code::UpstreamError, format!("{summary}\n{step}")).after_running();
        let mut failure = match status.as_u16() {
            200..300 => Failure::new(
                Code::UpstreamError,
                format!("The service `{upstream}` reported an error: {message}"),
            )
            .after_running(),
            _ if self.follows_a_write => with_next_step(
                "That was for the page that its 303 pointed to. The call itself has run, so don't repeat it.",
            ),
            300..=399 => {
                let location =
                    self.headers.get(LOCATION).map(|value| String::from_utf8_lossy(value.as_bytes()));
                let to = location
                    .map(|address| format!(" to {}", self.quote_header(&address, rest_call)))
                    .unwrap_or_default();
                let next_step = match status {
                    _ if rest_call.request.method.is_safe() => "Fetch that address another way",
                    StatusCode::SEE_OTHER => {
                        "The call itself has run, so don't repeat it. Fetch that address another way"
                    }
                    _ => "Check whether the call had an effect before trying again",
                };
                with_next_step(&format!(
                    "That is a redirect{to} which the gateway won't follow. {next_step}, or ask the gateway's operator to check the service's url."
                ))
            }
            401 => with_next_step("It refused the credentials that it was sent, and nothing was run.")
                .blaming(if self.token_invalidated { Blame::Stale } else { Blame::Refusal }),
            413 => {
                with_next_step("The request was too large for it, and nothing was run. Send less at a time.")
            }
            429 => {
                let limited = Failure::rate_limited(
                    "the service behind this",
                    self.retry_after.unwrap_or(Duration::from_secs(1)),
                );
                let advice = format!("{summary}\n{}", limited.advice);
                limited.advising(advice).blaming(Blame::Refusal)
            }
            502 | 504 => Failure::lost(""),
            503 => with_next_step(&format!("It is not in service just now. {advice_on_repeating}"))
                .blaming(Blame::Target),
            500.. => with_next_step(advice_on_repeating).blaming(Blame::Refusal),
            _ => Failure::new(Code::UpstreamError, summary).after_running(),
        };
        failure.ran = if matches!(status.as_u16(), 401 | 413 | 429) && !self.follows_a_write {
            Ran::CertainlyNot
        } else {
            Ran::Maybe
        };
        failure.fault = match status.as_u16() {
            401 => self.fault_for_401,
            429 => Fault::Upstream,
            400..500 => Fault::Caller,
            _ => Fault::Upstream,
        };
        failure.status = Some(status.as_u16());
        failure.because(format!("it answered {status}"))
    }
}

fn charset(headers: &HeaderMap) -> Option<&'static encoding_rs::Encoding> {
    let content_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.to_lowercase();
    let label = content_type.split_once("charset=")?.1.split(';').next()?;
    encoding_rs::Encoding::for_label(label.trim_matches(['"', ' ']).as_bytes())
}

/// A tool result whose text is `value` itself if that is a string, and its JSON otherwise.
fn result_from_value(value: &Json) -> Object {
    let text = if value.kind() == Kind::String { value.clone() } else { value.text().into() };
    let block = Object::new().with("type", "text").with("text", text).into();
    with_structured_content(Object::new().with("content", Json::array(&[block])), value)
}

fn with_structured_content(result: Object, value: &Json) -> Object {
    result.with_some("structuredContent", Some(value).filter(|value| value.kind() == Kind::Object))
}
