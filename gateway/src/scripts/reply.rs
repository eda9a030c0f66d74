//! What a script's caller is told. A failure has all of it in its text, since that is all that some clients show.

use std::sync::Arc;

use super::ending::{ReturnedValue, ScriptEnding};
use super::ledger::Ledger;
use crate::call::{Code, Failure, Fault};
use crate::config::ScriptLimits;
use crate::manual::truncate;
use crate::wire::json::{Json, Kind, Object};
use crate::wire::revision::content;

const GLOBALS_HINT: &str = "\nCall a tool by its whole name, as `await tools.shop__list({})` or `await tools[\"my-shop__list\"]({})`. There is no fetch, require, URL or Intl.";

/// What a script has given to `console.log`.
pub struct ScriptLog {
    text: String,
    max_len: usize,
    is_cut: bool,
}

impl ScriptLog {
    pub fn new(max_len: usize) -> ScriptLog {
        ScriptLog { text: String::new(), max_len, is_cut: false }
    }

    pub fn add(&mut self, line: &str) {
        let room = self.max_len.saturating_sub(self.text.len());
        self.is_cut |= line.len() >= room;
        if room > 0 {
            self.text.extend(["\n", truncate(line, room - 1)]);
        }
    }

    /// `None` if it logged nothing.
    fn shown(&self, max_len: usize) -> Option<String> {
        let is_cut = self.is_cut || self.text.len() > max_len;
        let note = if is_cut { "\n[The log is cut, at scripts.max_output.]" } else { "" };
        (!self.text.is_empty()).then(|| format!("It logged:{}{note}", truncate(&self.text, max_len)))
    }
}

pub struct ScriptReport {
    pub ending: ScriptEnding,
    pub log: ScriptLog,
    pub ledger: Arc<Ledger>,
    pub is_declared: bool,
    pub limits: ScriptLimits,
}

impl ScriptReport {
    pub fn into_result(self) -> Result<Object, Failure> {
        let fault = if self.is_declared { Fault::Upstream } else { Fault::Caller };
        match &self.ending {
            ScriptEnding::Returned(returned) if self.is_declared => self.of_declared_script(returned),
            ScriptEnding::Returned(returned) => Ok(self.of_models_script(returned)),
            ScriptEnding::SyntaxError(error) => Err(Failure::new(
                Code::InvalidArguments,
                format!(
                    "SyntaxError: {error}\nThe code must be JavaScript, not TypeScript: the body of an async function, with no imports. No call was made."
                ),
            )),
            ScriptEnding::Threw { description, is_tool_error } => {
                let shapes = if *is_tool_error { None } else { self.ledger.last_shapes() };
                let is_misspelled =
                    description.ends_with(" is not defined") || description.ends_with(": not a function");
                let hint = if is_misspelled && !self.is_declared { GLOBALS_HINT } else { "" };
                Ok(self.error_result(format!("The script failed. {description}{hint}"), shapes))
            }
            ScriptEnding::Stopped(failure) => {
                let text = self.failure_text(failure.advice.clone(), None);
                Err(failure.clone().advising(text).after_running().with_fault(fault))
            }
        }
    }

    fn failure_text(&self, cause: String, shapes: Option<String>) -> String {
        let parts = [
            Some(cause),
            Some(self.ledger.to_string()),
            shapes,
            self.log.shown(self.limits.max_output.0 / 2),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
    }

    fn error_result(&self, cause: String, shapes: Option<String>) -> Object {
        content::text_result(&self.failure_text(cause, shapes)).with("isError", true)
    }

    /// The value as JSON text, and whether that is all of it.
    fn shown_value<'a>(&self, returned: &'a ReturnedValue) -> (&'a str, bool) {
        let text = returned.text.as_deref().unwrap_or("null");
        let shown = truncate(text, self.limits.max_output.0);
        (shown, shown.len() == text.len() && returned.length <= text.encode_utf16().count())
    }

    /// It has no `structuredContent`, which some clients would show in place of the notes.
    fn of_models_script(&self, returned: &ReturnedValue) -> Object {
        let (value, is_whole) = self.shown_value(returned);
        let mut notes = Vec::new();
        if returned.text.is_none() {
            notes.push(
                "The script returned nothing. Only what it gives to `return` or `console.log` is shown."
                    .into(),
            );
        }
        if !is_whole {
            notes.push(format!(
                "The script ended well, but what it returned is cut: it has {} characters, and scripts.max_output is {}.",
                returned.length, self.limits.max_output
            ));
        }
        notes.extend(returned.unhandled.iter().map(|error| format!("Nothing awaited this failure: {error}")));
        notes.extend(self.ledger.note_on_pages());
        notes.extend(if self.ledger.are_all_ok() {
            self.ledger.summary_of_writes()
        } else {
            Some(self.ledger.to_string())
        });
        notes.extend(self.log.shown(self.limits.max_output.0 - value.len()));
        let notes = (!notes.is_empty()).then(|| content::text_block(&notes.join("\n\n")));
        let blocks: Vec<_> = [content::text_block(value)].into_iter().chain(notes).collect();
        Object::new().with("content", Json::array(&blocks))
    }

    /// A program may be reading it, so it is the value alone, or an error.
    fn of_declared_script(&self, returned: &ReturnedValue) -> Result<Object, Failure> {
        if !returned.unhandled.is_empty() {
            return Ok(self.error_result(
                format!(
                    "The script ended, but awaited none of these failures: {}",
                    returned.unhandled.join("\n")
                ),
                None,
            ));
        }
        let (text, is_whole) = self.shown_value(returned);
        let Some(value) = Json::parse(text.to_owned().into()).ok().filter(|_| is_whole) else {
            let cause = format!(
                "The script ended well, but what it returned is over scripts.max_output ({}).",
                self.limits.max_output
            );
            return Err(Failure::new(Code::TooLarge, self.failure_text(cause, None)).after_running());
        };
        let structured = (value.kind() == Kind::Object).then_some(value);
        Ok(content::text_result(text).with_some("structuredContent", structured))
    }
}
