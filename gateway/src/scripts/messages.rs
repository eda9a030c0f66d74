//! Reads the child's messages, which `js/prelude.js` lists. A script may have subverted the child, so nothing in them
//! is trusted.

use std::time::Duration;

use super::ending::{ReturnedValue, ScriptEnding};
use crate::manual::truncate;
use crate::wire::json::{Json, Kind, Object};

const MAX_NAME_LEN: usize = 500;
const MAX_ERROR_LEN: usize = 4000;
const MAX_UNHANDLED: usize = 5;

pub enum ChildMessage {
    /// The answer must have this id.
    Request(u64, ScriptRequest),
    Log(String),
    End(ScriptEnding),
}

pub enum ScriptRequest {
    Call(RequestedCall),
    Stored(String),
    Sleep(Duration),
    Ask { message: String, schema: Option<Json> },
}

pub struct RequestedCall {
    pub name: String,
    pub arguments: Json,
    /// The script wants the whole result, and not only its value.
    pub wants_whole_result: bool,
}

impl RequestedCall {
    /// The name and arguments of the tool that is meant, also where `call_tool` is around it.
    pub fn unwrapped(&self) -> (String, Json) {
        match self.arguments.string("name").filter(|_| self.name == "call_tool") {
            Some(name) => (name, self.arguments.get("arguments").unwrap_or(Json::EMPTY_OBJECT)),
            None => (self.name.clone(), self.arguments.clone()),
        }
    }
}

impl ChildMessage {
    /// `None` for anything that the prelude would not send.
    pub fn read(message: &Json) -> Option<ChildMessage> {
        let message = message.object()?;
        let text = |key, max_len| Some(truncate(&message.str(key)?, max_len).to_owned());
        if let Some(id) = message.get("id") {
            return Some(ChildMessage::Request(id.as_u64()?, read_request(&message)?));
        }
        if let Some(line) = message.str("log") {
            return Some(ChildMessage::Log(line.into()));
        }
        Some(ChildMessage::End(if let Some(description) = text("threw", MAX_ERROR_LEN) {
            ScriptEnding::Threw {
                description,
                is_tool_error: message.get("is_tool_error").is_some_and(Json::is_true),
            }
        } else if let Some(error) = text("syntax_error", MAX_ERROR_LEN) {
            ScriptEnding::SyntaxError(error)
        } else {
            let unhandled = message.get("unhandled")?.items().take(MAX_UNHANDLED);
            ScriptEnding::Returned(ReturnedValue {
                text: message.get("returned")?.as_str().map(String::from),
                length: message.get("length").and_then(Json::read).unwrap_or(0),
                unhandled: unhandled
                    .filter_map(|it| Some(truncate(&it.as_str()?, MAX_NAME_LEN).into()))
                    .collect(),
            })
        }))
    }
}

fn read_request(message: &Object) -> Option<ScriptRequest> {
    let name = |key| Some(truncate(&message.str(key)?, MAX_NAME_LEN).to_owned());
    let object = |key| message.get(key).filter(|value| value.kind() == Kind::Object).cloned();
    Some(if let Some(name) = name("call") {
        let wants_whole_result = message.get("whole").is_some_and(Json::is_true);
        // The pipeline refuses arguments that are no object, as it does a client's.
        ScriptRequest::Call(RequestedCall {
            name,
            arguments: message.get("arguments")?.clone(),
            wants_whole_result,
        })
    } else if let Some(handle) = name("stored") {
        ScriptRequest::Stored(handle)
    } else if let Some(ms) = message.get("sleep") {
        ScriptRequest::Sleep(Duration::from_millis(ms.read::<u32>()?.into()))
    } else {
        ScriptRequest::Ask {
            message: truncate(&message.str("ask")?, 16 << 10).into(),
            schema: object("schema"),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_another_form_is_refused_and_names_no_caller() {
        let read = |text| ChildMessage::read(&Json::literal(text));
        for text in [
            "[]",
            "{}",
            r#"{"id":-1,"sleep":1}"#,
            r#"{"id":1,"sleep":1e99}"#,
            r#"{"id":1,"call":7}"#,
            r#"{"returned":"1"}"#,
        ] {
            assert!(read(text).is_none(), "{text}");
        }
        let forged = r#"{"id":1,"call":"a","arguments":{},"caller":{"sub":"root"},"_meta":{}}"#;
        let Some(ChildMessage::Request(1, ScriptRequest::Call(call))) = read(forged) else { panic!() };
        assert_eq!((&*call.name, call.arguments.text()), ("a", "{}"));
    }
}
