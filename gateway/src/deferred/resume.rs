//! Gives a suspended call its answer, on this replica or through Redis on the one that holds it.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::exchange::Exchange;
use super::suspended::SuspendedCalls;
use crate::call::{CallResult, Code, Event, Failure, Outcome, Request, Step, Steps};
use crate::cluster::{Cluster, ClusterMessage, Responder};
use crate::pipeline::request_state::Ticket;
use crate::pipeline::{CallContext, Handler, Record, ResolvedCall, invoke};
use crate::wire::json::{Json, Object};

const TICKET_IS_SPENT: &str =
    "This requestState has been used, or has expired. Check whether the call ran before making it again.";
/// Events past this many, which wait to be sent to another replica, are dropped.
const MAX_RELAYED_EVENTS: usize = 64;

/// The handler of a request that answers a suspended call's question. The ticket, from its `requestState`, says where
/// that call is kept.
pub struct Resume<'a> {
    pub suspended_calls: &'a Arc<SuspendedCalls>,
    pub ticket: Ticket,
}

impl Resume<'_> {
    /// Takes the request through the pipeline, as a follow-up of `call`'s subject.
    pub async fn invoke(self, call: ResolvedCall<'_>, record: &mut Record) -> CallResult {
        let context = call.context;
        let result = invoke(call.into_follow_up(), &self, record).await;
        if !record.was_refused_by_policy {
            return result;
        }
        // The suspended call gets no answer, but is woken, which spends the ticket. If it finds itself denied too, it
        // ends now, and writes the audit line. Its failure also says whether it had begun to run.
        match self.resume(context, None).await {
            Ok(Err(ended)) => {
                record.is_recorded_elsewhere = true;
                Err(ended)
            }
            _ => result,
        }
    }

    /// The outer error means that the suspended call was not reached.
    async fn resume(&self, context: &CallContext, answers: Option<&Json>) -> Result<CallResult, Failure> {
        let (request, cluster) = (&context.request, &context.services.cluster);
        if *self.ticket.replica == *cluster.replica {
            resume_here(self.suspended_calls, &self.ticket.key, answers, |event| request.events.push(event))
                .await
        } else {
            resume_elsewhere(cluster, &self.ticket, answers, request).await
        }
    }
}

impl Handler for &Resume<'_> {
    async fn execute(self, call: &ResolvedCall<'_>, record: &mut Record) -> CallResult {
        // The suspended call has its own record, so this request needs one only if it doesn't reach that call.
        record.is_recorded_elsewhere = true;
        let resumed = self.resume(call.context, call.context.request.continuation.answers.as_ref()).await;
        record.is_recorded_elsewhere = resumed.is_ok();
        resumed?
    }
}

/// Drives the call to its end or its next question. The outer error means that no such call is held.
async fn resume_here(
    suspended_calls: &Arc<SuspendedCalls>,
    key: &str,
    answers: Option<&Json>,
    relay: impl Fn(Event),
) -> Result<CallResult, Failure> {
    let (mut reply, ask) = suspended_calls.take(key).ok_or_else(|| {
        let calls = suspended_calls.calls_of_expired_script(key).map(|calls| format!("\n\n{calls}"));
        Failure::invalid_params(format!("{TICKET_IS_SPENT}{}", calls.unwrap_or_default()))
    })?;
    // The call has not run since it was suspended. This lets it notice that a reload has denied it in the
    // meantime, before its upstream gets the answer.
    reply.run_once();
    match answers.and_then(|answers| answers.get(&ask.id)?.object()) {
        _ if reply.has_ended() || ask.answer.is_closed() => {}
        Some(answer) => drop(ask.answer.send(Ok(Ok(answer)))),
        // The client sent no answer, so it is asked again.
        None => return Ok(suspended_calls.suspend(reply, ask)),
    }
    Ok(drive(Exchange::new(reply, suspended_calls, None), relay).await)
}

async fn drive(mut exchange: Exchange, relay: impl Fn(Event)) -> CallResult {
    loop {
        match exchange.step().await {
            Step::Event(event) => relay(event),
            // This client didn't cancel, so it needs an answer.
            Step::End(Err(failure)) if failure.code == Code::Cancelled => {
                return Err(Failure::lost("it was cancelled"));
            }
            Step::End(result) => return result,
        }
    }
}

/// The sending side of `ClusterMessage::Resume`. The outer error means that the call was not reached.
async fn resume_elsewhere(
    cluster: &Cluster,
    ticket: &Ticket,
    answers: Option<&Json>,
    request: &Request,
) -> Result<CallResult, Failure> {
    let message = ClusterMessage::Resume { key: ticket.key.clone(), answers: answers.cloned() };
    let mut responses = cluster.request_stream(&ticket.replica, message).await?;
    loop {
        let response = responses.next().await?;
        if let Some(params) = response.object("progress") {
            request.events.push(Event::Progress(params));
        } else if let Some(method) = response.str("notice") {
            request.events.notify(method.into_owned(), response.object("params").unwrap_or_default());
        } else {
            return match decode_result(&response) {
                Err(failure) if failure.advice.starts_with(TICKET_IS_SPENT) => Err(failure),
                result => Ok(result),
            };
        }
    }
}

/// The receiving side of `ClusterMessage::Resume`.
pub async fn resume_for_replica(
    suspended_calls: &Arc<SuspendedCalls>,
    key: &str,
    answers: Option<&Json>,
    responder: Responder,
) {
    let (relay, mut events) = mpsc::channel(MAX_RELAYED_EVENTS);
    let running = resume_here(suspended_calls, key, answers, move |event| drop(relay.try_send(event)));
    let relaying = async {
        while let Some(event) = events.recv().await {
            let response = match event {
                Event::Progress(params) => Object::new().with("progress", params),
                Event::Notice(method, params) => {
                    Object::new().with("notice", &*method).with("params", params)
                }
                Event::Listening(_) | Event::Ask(_) | Event::Withdrawn(_) => continue,
            };
            responder.notify(response).await;
        }
    };
    let both = async { tokio::join!(running, relaying) };
    if let Some((resumed, ())) = responder.cancelled.run_until_cancelled(both).await {
        responder.respond(encode_result(resumed.flatten())).await;
    }
}

/// Replicas of other versions read these keys during a rolling upgrade, so they must not change.
fn encode_result(result: CallResult) -> Object {
    match result {
        Ok(Outcome::Result(result)) => Object::new().with("result", result),
        Ok(Outcome::RpcError(error)) => Object::new().with("error", error),
        Ok(Outcome::Task(task)) => Object::new().with("task", task),
        Ok(Outcome::NeedsInput { questions, state, rest }) => {
            Object::new().with("rest", rest).with_some("questions", questions).with_some("state", state)
        }
        Err(failure) => Object::new()
            .with("code", Json::of(&failure.code))
            .with("advice", &*failure.advice)
            .with_some("rpc", failure.rpc.clone()),
    }
}

fn decode_result(fields: &Object) -> CallResult {
    if let Some(result) = fields.object("result") {
        Ok(Outcome::Result(result))
    } else if let Some(error) = fields.get("error") {
        Ok(Outcome::RpcError(error.clone()))
    } else if let Some(task) = fields.object("task") {
        Ok(Outcome::Task(task))
    } else if let Some(rest) = fields.object("rest") {
        Ok(Outcome::NeedsInput {
            questions: fields.get("questions").cloned(),
            state: fields.get("state").cloned(),
            rest,
        })
    } else {
        let code = fields.get("code").and_then(Json::read).unwrap_or(Code::OutcomeUnknown);
        let mut failure = Failure::new(code, fields.str("advice").unwrap_or_default()).after_running();
        failure.rpc = fields.get("rpc").cloned();
        Err(failure)
    }
}
