//! The ways in which a script ends.

use crate::call::Failure;

pub enum ScriptEnding {
    Returned(ReturnedValue),
    Threw {
        description: String,
        is_tool_error: bool,
    },
    SyntaxError(String),
    /// A limit, or the death of its process, ended it.
    Stopped(Failure),
}

pub struct ReturnedValue {
    /// The value as JSON, or the start of that. `None` if it returned nothing.
    pub text: Option<String>,
    /// How many characters the whole text has.
    pub length: usize,
    /// The errors of promises that nothing awaited.
    pub unhandled: Vec<String>,
}
