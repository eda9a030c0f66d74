//! Sends an admitted call through routing, for as many rounds as its upstream asks.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::tasks::UpstreamTask;
use super::{output_schema, questions};
use crate::call::{CallResult, Code, Failure, Outcome};
use crate::catalog::{Entry, Repeat};
use crate::config::UpstreamKind;
use crate::pipeline::context::CallContext;
use crate::pipeline::keep;
use crate::pipeline::observe::CallTrace;
use crate::pipeline::request_state::{RequestState, Round};
use crate::routing::{Affinity, Route, RoutePlan};
use crate::upstreams::UpstreamCall;
use crate::wire::json::{Json, Object};
use crate::wire::revision::calling;

const MAX_ROUNDS: usize = 32;

/// A call that is ready to be sent.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub context: &'a CallContext,
    pub entry: &'a Arc<Entry>,
    pub route: &'a Route,
    /// The params to send, with the upstream's own name for the subject and the final arguments.
    pub params: &'a Object,
    /// The earlier round that this request continues.
    pub round: Option<&'a Round>,
    /// The gateway must see this call's final result, so it hands the client neither a round nor the upstream's task.
    pub needs_final_result: bool,
    /// A guard must see the result, so the client may be handed a round, but not the upstream's task.
    pub is_guarded: bool,
    pub trace: &'a CallTrace,
}

/// What one round trip to the upstream gave.
enum RoundTrip {
    Ended(Outcome),
    /// The upstream returned a question or a task. The call's later requests must go to the same target.
    Continues(Outcome, Affinity),
}

impl Dispatch<'_> {
    pub async fn send(&self) -> CallResult {
        let request = &self.context.request;
        request.was_dispatched.store(true, Relaxed);
        match self.round_trip(self.round, request.continuation.answers.as_ref()).await? {
            RoundTrip::Ended(outcome) => {
                questions::explain_if_unasked(request, outcome, self.needs_final_result)
            }
            RoundTrip::Continues(outcome, affinity) => Box::pin(self.continue_call(outcome, affinity)).await,
        }
    }

    async fn round_trip(
        &self,
        earlier: Option<&Round>,
        answers: Option<&Json>,
    ) -> Result<RoundTrip, Failure> {
        let request = &self.context.request;
        let tool = self.entry.tool.as_deref();
        let plan = RoutePlan {
            route: self.route,
            settings: tool.map(|tool| &*tool.settings),
            repeat: tool.map_or(Repeat::Anywhere, |tool| tool.repeat),
            resume_at: earlier.map(|round| &round.affinity),
            span: self.trace.span.as_deref(),
        };
        let call = UpstreamCall {
            request,
            method: request.method,
            params: self.params,
            entry: Some(self.entry),
            state: earlier.and_then(|round| round.upstream_state.as_ref()),
            answers,
            takes_task: false,
            trace: self.trace.client_context.as_ref(),
        };
        let answered = match self.context.snapshot.routes().send(plan, call).await {
            // An earlier round has run, so one that can't be sent leaves the call half done.
            Err(failure) if earlier.is_some() => return Err(failure.after_earlier_request()),
            sent => sent?,
        };
        // Only the tool's own MCP server can be trusted to keep to its `outputSchema`.
        let is_own_server =
            std::ptr::eq(answered.hop.route, self.route) && self.route.config.kind() != UpstreamKind::Rest;
        Ok(match answered.outcome {
            Outcome::Result(result) if !is_own_server && tool.is_some_and(|tool| tool.has_output_schema) => {
                RoundTrip::Ended(Outcome::Result(output_schema::conform(self.entry, result)?))
            }
            Outcome::Result(_) => RoundTrip::Ended(answered.outcome),
            // An older upstream asks for URL elicitation with an error. A client that has `answers_in_rounds` doesn't
            // know that error, so it gets a question instead.
            Outcome::RpcError(ref error) => match calling::url_questions(error) {
                Some(questions) if request.client.answers_in_rounds => {
                    let outcome =
                        Outcome::NeedsInput { questions: Some(questions), state: None, rest: Object::new() };
                    RoundTrip::Continues(outcome, answered.affinity())
                }
                _ => RoundTrip::Ended(answered.outcome),
            },
            Outcome::NeedsInput { .. } | Outcome::Task(_) => {
                let affinity = answered.affinity();
                RoundTrip::Continues(answered.outcome, affinity)
            }
        })
    }

    /// Passes the upstream's question or task on to a client that can continue the call itself. For any other client,
    /// the gateway sends the further rounds, or polls the task, until there is a final result.
    async fn continue_call(&self, mut outcome: Outcome, mut affinity: Affinity) -> CallResult {
        let context = self.context;
        let request = &context.request;
        let hands_over = request.client.answers_in_rounds && !self.needs_final_result;
        for round_number in 0..MAX_ROUNDS {
            let (questions, upstream_state, rest) = match outcome {
                Outcome::NeedsInput { questions, state, rest } => (questions, state, rest),
                Outcome::Task(task) => return self.continue_as_task(task, affinity, hands_over).await,
                ended => return questions::explain_if_unasked(request, ended, self.needs_final_result),
            };
            request.events.mark_asked(None);
            let round = Round { affinity, upstream_state };
            if hands_over {
                questions::check_capabilities(request, questions.as_ref())?;
                let state = RequestState::Round(round).seal(request, &context.services.cluster);
                return Ok(Outcome::NeedsInput { questions, state: Some(state), rest });
            }
            let answers = questions::collect_answers(request, questions.as_ref(), None).await?;
            if answers.is_none() {
                tokio::time::sleep(questions::pause_before_round(round_number)).await;
            }
            (outcome, affinity) = match self.round_trip(Some(&round), answers.as_ref()).await? {
                RoundTrip::Ended(outcome) => (outcome, round.affinity),
                RoundTrip::Continues(outcome, affinity) => (outcome, affinity),
            };
        }
        let advice = format!(
            "The tool was still asking for input after {MAX_ROUNDS} rounds, so the call was given up."
        );
        Err(Failure::new(Code::UpstreamError, advice).after_running())
    }

    async fn continue_as_task(&self, task: Object, affinity: Affinity, hands_over: bool) -> CallResult {
        let request = &self.context.request;
        let id = task.get("taskId").cloned().ok_or_else(|| Failure::lost("its task has no id"))?;
        let upstream_task = UpstreamTask { affinity, id };
        // The result of a task that was handed over could not be guarded or kept.
        if hands_over
            && !self.is_guarded
            && request.client.capabilities.has_tasks()
            && keep::settings_for(self.context, self.entry).is_none()
        {
            let sealed_id = upstream_task.seal(self.context, &self.entry.subject);
            return Ok(Outcome::Task(task.with("taskId", sealed_id)));
        }
        let outcome = upstream_task.wait_or_cancel(self.context).await?;
        questions::explain_if_unasked(request, outcome, self.needs_final_result)
    }
}
