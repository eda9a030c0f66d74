//! Shows a call to its guards: the arguments as the caller sent them, each message while it runs, and how it ended.

use std::sync::{Arc, Weak};

use super::context::{CallContext, Origin};
use super::resolved::ResolvedCall;
use crate::call::{CallResult, Code, Failure, MessageFilter, Outcome, Ran, Request};
use crate::config::GuardStage;
use crate::detect;
use crate::net::offload;
use crate::policy::{GuardChain, GuardRefusal, Guarded};
use crate::wire::json::{Json, Object};
use crate::wire::revision::{ListKind, Method, content};

/// Hostile text of this size may take a few milliseconds to scan, so a larger result leaves the worker.
const MAX_INLINE_SIZE: usize = 64 << 10;

fn chain_for(call: &ResolvedCall<'_>, stage: GuardStage) -> GuardChain {
    let (caller, tool) = (&call.context.request.caller, &call.subject().variable);
    GuardChain::of(&call.plan.guards, |guard| {
        guard.has_stage(stage) && guard.applies(Some(caller), Some(tool))
    })
}

/// This comes before `defaults` and `inject`, whose values are the config's own, and may well be secrets.
pub fn arguments(call: &mut ResolvedCall<'_>) -> Result<(), Failure> {
    if call.plan.guards.is_empty() || call.context.origin == Origin::DefaultLookup {
        return Ok(());
    }
    let request = &call.context.request;
    let is_write = !call.entry().is_read_only();
    if is_write && call.arguments.as_ref().is_some_and(|arguments| detect::has_marker(arguments.bytes())) {
        refuse_marker(call)?;
    }
    let chain = chain_for(call, GuardStage::Call);
    let findings = call.context.origin.is_new_work().then_some(&request.findings);
    let guarded = Guarded { stage: GuardStage::Call, may_change: !is_write, findings };
    let refused = |GuardRefusal(what), place| {
        let advice =
            format!("A guard found this in {place}: {what}. Nothing was run. Leave it out, and call again.");
        Failure::new(Code::Denied, advice)
    };
    // Another URI would name another resource.
    if call.subject().kind == ListKind::Resources {
        let uri = Json::from(call.requested_name);
        chain.inspect(&uri, Guarded { may_change: false, ..guarded }).map_err(|it| refused(it, "the URI"))?;
    }
    if let Some(arguments) = &call.arguments
        && let Some(redacted) =
            chain.inspect(arguments, guarded).map_err(|it| refused(it, "the arguments"))?
    {
        call.arguments = Some(redacted);
    }
    Ok(())
}

/// An agent that has read a redacted file would otherwise write the marker back over the real value.
fn refuse_marker(call: &ResolvedCall<'_>) -> Result<(), Failure> {
    let (request, tool) = (&call.context.request, &call.subject().variable);
    if !call
        .plan
        .guards
        .iter()
        .any(|guard| !guard.only_logs() && guard.applies(Some(&request.caller), Some(tool)))
    {
        return Ok(());
    }
    request.findings.add("marker");
    let advice = "The arguments hold a [redacted:…] marker, which stands for a value that you were not shown. Writing it \
                  would destroy that value, so nothing was run. Change only the parts around it.";
    Err(Failure::new(Code::Denied, advice))
}

/// Makes the call's progress, log messages and questions pass its guards, and gives those for `outcome`.
pub fn begin(call: &ResolvedCall<'_>) -> GuardChain {
    if call.plan.guards.is_empty() || !call.context.origin.is_new_work() {
        return GuardChain::default();
    }
    let chain = chain_for(call, GuardStage::Result);
    let request = &call.context.request;
    // A listening stream has the filter of `filter_stream`, which one of its subscriptions must not replace.
    if request.method != Method::Listen {
        filter_messages(request, chain.clone());
    }
    chain
}

/// A listening stream gets messages from any upstream, outside any call, so `select` doesn't narrow its guards.
pub fn filter_stream(context: &CallContext) {
    filter_messages(&context.request, context.guards_of_any_upstream());
}

fn filter_messages(request: &Arc<Request>, chain: GuardChain) {
    let filter = (!chain.is_empty())
        .then(|| Arc::new(GuardedMessages { chain, request: Arc::downgrade(request) }) as _);
    request.events.set_filter(filter);
}

struct GuardedMessages {
    chain: GuardChain,
    request: Weak<Request>,
}

impl MessageFilter for GuardedMessages {
    fn admit(&self, params: &mut Object) -> bool {
        let Some(request) = self.request.upgrade() else { return false };
        // An id must come back as it is. The `url` of a question is for the user's browser, and may hold a token of its own.
        let exempt = ["progressToken", "taskId", "elicitationId", "url"];
        let has_link = params.get("mode").is_some_and(|mode| mode.is_str("url"));
        let exempt = if has_link { &exempt[..] } else { &exempt[..3] };
        self.chain.inspect_members(params, exempt, of_result(&request)).is_ok()
    }
}

fn of_result(request: &Request) -> Guarded<'_> {
    Guarded { stage: GuardStage::Result, may_change: true, findings: Some(&request.findings) }
}

/// Each kind of ending keeps its form, so that an error's code still reaches the caller.
pub async fn outcome(call: &ResolvedCall<'_>, chain: &GuardChain, mut ending: CallResult) -> CallResult {
    let request = &call.context.request;
    let guarded = of_result(request);
    let size = match &ending {
        Ok(Outcome::Result(object) | Outcome::Task(object)) => object.byte_len(),
        Ok(Outcome::RpcError(error)) => error.bytes().len(),
        Ok(Outcome::NeedsInput { questions, rest, .. }) => {
            rest.byte_len() + questions.as_ref().map_or(0, |it| it.bytes().len())
        }
        Err(failure) => failure.advice.len(),
    };
    if size > MAX_INLINE_SIZE {
        offload::leave_worker().await;
    }
    let inspect_in_place = |json: &mut Json| {
        if let Some(redacted) = chain.inspect(json, guarded)? {
            *json = redacted;
        }
        Ok(())
    };
    let inspected = match &mut ending {
        // The value of a look-up goes to an upstream, and not to the model.
        Ok(Outcome::Result(found))
            if call.context.origin == Origin::DefaultLookup && !content::is_error(found) =>
        {
            Ok(())
        }
        Ok(Outcome::Result(result)) => chain.inspect_members(result, &[], guarded),
        Ok(Outcome::Task(task)) => chain.inspect_members(task, &["taskId"], guarded),
        Ok(Outcome::RpcError(error)) => inspect_in_place(error),
        Ok(Outcome::NeedsInput { questions, rest, .. }) => {
            chain.inspect_members(rest, &[], guarded).and_then(|()| {
                questions.iter_mut().try_for_each(|questions| filter_questions(request, questions))
            })
        }
        Err(failure) => chain
            .inspect_text(&mut failure.advice, guarded)
            .and_then(|()| failure.rpc.iter_mut().try_for_each(inspect_in_place)),
    };
    let Err(GuardRefusal(what)) = inspected else { return ending };
    let has_not_run = ending.is_err_and(|failure| failure.ran == Ran::CertainlyNot);
    let reason = format!("A guard found this in it: {what}.");
    Err(if has_not_run {
        Failure::new(
            Code::Denied,
            format!("The call failed before it ran, and its error is withheld. {reason}"),
        )
    } else {
        request.withheld_result(&reason)
    })
}

/// Passes the `inputRequests` of a round through the same filter as questions that are asked one by one.
fn filter_questions(request: &Request, questions: &mut Json) -> Result<(), GuardRefusal> {
    let mut filtered = Object::new();
    for (key, question) in questions.object().unwrap_or_default().iter() {
        let mut params = question.get("params").and_then(|params| params.object()).unwrap_or_default();
        let before = params.to_json();
        if !request.events.admits(&mut params) {
            return Err(GuardRefusal(request.findings.kinds().join(", ")));
        }
        let changed = question
            .object()
            .filter(|_| params.to_json() != before)
            .map(|it| it.with("params", params).into());
        filtered.push(key.as_ref(), changed.unwrap_or_else(|| question.clone()));
    }
    *questions = filtered.into();
    Ok(())
}
