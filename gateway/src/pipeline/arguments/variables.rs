//! What the templates in `defaults` and `inject` can read.

use crate::expr::{ARGS, CALL, Compile, Data, EvalError, Scope, Template, Variables};
use crate::pipeline::resolved::ResolvedCall;
use crate::wire::json::{Json, Object};

/// The variables of a call whose arguments are still being filled in.
pub struct ArgumentVariables<'a> {
    call: &'a ResolvedCall<'a>,
    arguments: Option<Data>,
    call_id: Option<Data>,
}

impl<'a> ArgumentVariables<'a> {
    /// `used` is the set of variables that the template reads. `args` and `call` are built only if it has them.
    pub fn new(call: &'a ResolvedCall<'a>, arguments: &Object, used: Variables) -> ArgumentVariables<'a> {
        let call_id = || Data::new(Object::new().with("id", &*call.context.request.call_id()));
        ArgumentVariables {
            call,
            arguments: (used & ARGS != 0)
                .then(|| Data::new(call.entry().with_other_spellings(&arguments.to_json()))),
            call_id: (used & CALL != 0).then(call_id),
        }
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope {
            caller: Some(&self.call.context.request.caller.claims),
            tool: Some(&self.call.subject().variable),
            args: self.arguments.as_ref(),
            call: self.call_id.as_ref(),
            ..Scope::default()
        }
    }
}

pub fn evaluate(call: &ResolvedCall<'_>, template: &Template, arguments: &Object) -> Result<Json, EvalError> {
    template.complete_value(&ArgumentVariables::new(call, arguments, template.used_variables()).scope())
}
