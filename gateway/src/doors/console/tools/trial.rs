//! A call made from a tool's page, and the questions that it may come back with.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use maud::{Markup, html};

use super::entries::{Entries, FieldErrors};
use super::fields::{Field, fields_of};
use super::form::FormView;
use super::posted::PostedValues;
use crate::call::{CallResult, ClientInfo, Door, Request, Steps};
use crate::doors::console::viewer::Viewer;
use crate::doors::pages::widgets::text_block;
use crate::wire::json::{Json, Object};
use crate::wire::revision::serving::Continuation;
use crate::wire::revision::{Capabilities, Method};

/// A call that has ended, or has stopped for a question.
pub struct Trial {
    pub result: CallResult,
    pub call_id: Arc<str>,
    pub duration: Duration,
}

/// Calls the tool as any client of the viewer's would. Each answer to a question is a request of its own, as for a
/// client that answers in rounds, so a page holds nothing open.
pub async fn call(
    viewer: &Viewer,
    address: Option<IpAddr>,
    name: &str,
    arguments: &Json,
    continuation: Continuation,
) -> Trial {
    let client = ClientInfo {
        capabilities: Capabilities::new(Json::literal(r#"{"elicitation":{"form":{}}}"#)),
        answers_in_rounds: true,
        ask_timeout: viewer.site.settings().limits.max_ask.0,
        implementation: Some(Json::literal(r#"{"name":"console"}"#)),
        address,
        // The browser's headers hold its cookie, which `forward_headers` must never pass on.
        ..ClientInfo::plain(Door::Console, HeaderMap::new())
    };
    let params = Object::new().with("name", name).with("arguments", arguments);
    let mut request = Request::new(viewer.account_holder(), client, Method::CallTool, params);
    request.continuation = continuation;
    let started = Instant::now();
    let exchange = viewer.site.doors.gateway().begin(viewer.site.snapshot.clone(), request);
    let request = exchange.request.clone();
    let result = exchange.end().await;
    Trial { result, call_id: request.call_id(), duration: started.elapsed() }
}

/// The questions that a call waits on, with all that is needed to send it again.
pub struct OpenQuestions {
    pub arguments: Json,
    pub questions: Json,
    pub state: Option<Json>,
}

impl OpenQuestions {
    /// Reads back the hidden fields that `fields` wrote. The pipeline checks them as it would any client's.
    pub fn posted(values: &PostedValues) -> Option<OpenQuestions> {
        Some(OpenQuestions {
            arguments: values.json("asked_arguments")?,
            questions: values.json("questions")?,
            state: values.json("state"),
        })
    }

    /// Each question's id, message and fields.
    fn each(&self) -> Vec<(String, String, Vec<Field>)> {
        let read = |(id, question): (std::borrow::Cow<'_, str>, &Json)| {
            let params = question.get("params").unwrap_or(Json::EMPTY_OBJECT);
            let definition = Object::new().with_some("inputSchema", params.get("requestedSchema"));
            (id.into_owned(), params.string("message").unwrap_or_default(), fields_of(&definition.into()))
        };
        self.questions.object().unwrap_or_default().iter().take(32).map(read).collect()
    }

    pub fn answers(&self, values: &PostedValues, accepts: bool) -> Result<Continuation, FieldErrors> {
        let (mut answers, mut errors) = (Object::new(), FieldErrors::new());
        for (index, (id, _, fields)) in self.each().iter().enumerate() {
            if accepts {
                let (content, entries) = Entries::read(fields, &root_name(index), values);
                errors.extend(entries.errors);
                answers.push(id, Object::new().with("action", "accept").with("content", content));
            } else {
                answers.push(id, Object::new().with("action", "decline"));
            }
        }
        let continuation =
            Continuation { state: self.state.clone(), answers: Some(answers.into()), task: None };
        if errors.is_empty() { Ok(continuation) } else { Err(errors) }
    }

    pub fn fields(&self, view: &FormView<'_>) -> Markup {
        html! {
            input type="hidden" name="asked_arguments" value=(self.arguments.text());
            input type="hidden" name="questions" value=(self.questions.text());
            input type="hidden" name="state" value=[self.state.as_ref().map(Json::text)];
            @for (index, (_, message, fields)) in self.each().iter().enumerate() {
                (text_block(message))
                (view.fields(fields, &root_name(index)))
            }
            div.actions {
                button.primary name="action" value="accept" { "Accept" }
                button name="action" value="decline" { "Decline" }
            }
        }
    }
}

fn root_name(question_index: usize) -> String {
    format!("answer{question_index}")
}
