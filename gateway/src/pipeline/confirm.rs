//! Asks the user to accept a call that a `confirm` rule selects.
//!
//! The call waits here for the answer, so an answer holds for these arguments alone, and only once.

use super::arguments::shown_arguments;
use super::context::Origin;
use super::observe::Record;
use super::resolved::ResolvedCall;
use super::revocation::unless_revoked;
use crate::call::{Code, Failure, Unanswered};
use crate::policy::Rule;
use crate::telemetry::escape_invisible;
use crate::wire::json::{Json, Object, Shallow};
use crate::wire::revision::Question;

pub async fn ask(call: &mut ResolvedCall<'_>, rule: &Rule, record: &mut Record) -> Result<(), Failure> {
    if call.context.origin == Origin::DryRun {
        return Ok(());
    }
    let question = question(call, rule)?;
    let mut asking = Box::pin(call.context.request.ask(question));
    let answer =
        unless_revoked(call, asking.as_mut()).await.map_err(|revoked| revoked.recorded_in(record))?;
    let answer = answer.map_err(|unanswered| not_confirmed(unanswered, rule.reason(call.seen.as_deref())))?;
    if !answer.is_ok_and(|answer| answer.get("action").is_some_and(|action| action.is_str("accept"))) {
        let advice =
            "The user did not accept this call, so nothing was run. Don't repeat it unless they ask.";
        return Err(Failure::new(Code::Denied, advice));
    }
    if Box::pin(call.context.has_sign_in_ended()).await? {
        let advice = "Your API key or sign-in was changed or revoked while the user was deciding, so nothing was run. Call again.";
        return Err(Failure::new(Code::Denied, advice));
    }
    call.runs_only_once = true;
    Ok(())
}

fn not_confirmed(unanswered: Unanswered, reason: Option<String>) -> Failure {
    let next_step = match unanswered {
        Unanswered::MissingCapability(capability) => {
            format!(
                "This client can't be asked for it: call again from an MCP client that supports {capability}."
            )
        }
        other => Failure::from(other).advice.clone(),
    };
    let reason = reason.map(|reason| format!("{reason}\n")).unwrap_or_default();
    Failure::new(
        Code::InputRequired,
        format!("{reason}This call needs the user's approval, so nothing was run. {next_step}"),
    )
}

fn question(call: &ResolvedCall<'_>, rule: &Rule) -> Result<Question, Failure> {
    let mut arguments = Vec::new();
    Shallow::new(shown_arguments(call)?)?.write_readable(&mut arguments);
    let arguments = String::from_utf8_lossy(&arguments);
    let reason = rule.reason(call.seen.as_deref()).map(|reason| format!("{reason}\n\n")).unwrap_or_default();
    let message =
        format!("{reason}Allow this call to {}?\n\n{}", call.subject().name, escape_invisible(&arguments));
    let no_fields = Json::literal(r#"{"type":"object","properties":{}}"#);
    let params = Object::new().with("message", message).with("requestedSchema", no_fields);
    Ok(Question { method: Question::ELICIT, params })
}
