//! The variables that an upstream's templates can read during a call.

use super::attempt::UpstreamCall;
use crate::expr::{ARGS, CALL, Data, Scope, Variables};
use crate::wire::json::{Json, Object};

/// The values behind `tool`, `args` and `call` in a template.
pub struct CallVariables<'a> {
    call: UpstreamCall<'a>,
    /// Set only where the tool goes by another name than its catalog entry's.
    tool: Option<Data>,
    arguments: Option<Data>,
    id: Option<Data>,
}

impl<'a> CallVariables<'a> {
    /// Builds only the variables in `reads`, since each costs an allocation.
    pub fn new(call: UpstreamCall<'a>, reads: Variables) -> CallVariables<'a> {
        // On a fallback the tool may go by another name.
        let renamed = call
            .entry
            .zip(call.params.get("name"))
            .filter(|(entry, name)| entry.quoted_upstream_name != **name);
        let tool = renamed.and_then(|(entry, name)| {
            Some(Data::new(entry.subject.variable.json().object()?.with("upstream_name", name)))
        });
        let arguments = || {
            let given = call.params.get("arguments").filter(|arguments| !arguments.is_null());
            let given = given.cloned().unwrap_or(Json::EMPTY_OBJECT);
            Data::new(call.entry.map_or_else(|| given.clone(), |entry| entry.with_other_spellings(&given)))
        };
        let id = || Data::new(Object::new().with("id", &*call.request.call_id()));
        CallVariables {
            call,
            tool,
            arguments: (reads & ARGS != 0).then(arguments),
            id: (reads & CALL != 0).then(id),
        }
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope {
            caller: Some(&self.call.request.caller.claims),
            tool: self.tool.as_ref().or(self.call.entry.map(|entry| &entry.subject.variable)),
            args: self.arguments.as_ref(),
            call: self.id.as_ref(),
            ..Scope::default()
        }
    }
}
