//! Starts a script's process, and serves its requests until it ends.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use tokio::io::BufReader;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::child::{ScriptProcess, read_message, write_message};
use super::ending::ScriptEnding;
use super::inner_call::InnerCalls;
use super::ledger::Ledger;
use super::messages::{ChildMessage, RequestedCall, ScriptRequest};
use super::reply::{ScriptLog, ScriptReport};
use crate::call::{Code, Failure, Outcome};
use crate::config::ScriptLimits;
use crate::memory::{self, Reservation};
use crate::net::offload;
use crate::pipeline::{self, CallContext};
use crate::telemetry::traces::TraceContext;
use crate::util::fair_counter::Exhausted;
use crate::wire::json::{Json, Object};
use crate::wire::revision::{Question, content, reply_headers};

/// How many requests other than calls, such as sleeps, a script may have open.
const MAX_OTHER_REQUESTS: usize = 1000;
/// How long the calls in flight get to end, once a limit or a crash has stopped their script.
const GRACE_PERIOD: Duration = Duration::from_millis(400);
/// How often, at most, the time that is left is worked out again while a script waits for someone.
const MIN_CLOCK_INTERVAL: Duration = Duration::from_millis(50);
const MAX_ERROR_LEN: usize = 16 << 10;

pub struct Script {
    pub code: String,
    pub input: Json,
    /// The tools that a declared script may call. `None` for `run_script`.
    pub uses: Option<Vec<String>>,
    pub limits: ScriptLimits,
}

/// `trace` is the parent of the spans of the script's calls.
pub async fn run(
    context: &CallContext,
    script: Script,
    trace: Option<TraceContext>,
) -> Result<Object, Failure> {
    let (request, limits) = (&context.request, script.limits);
    let running = &context.services.running_scripts;
    let permit = running.try_add(limits.max_running.get(), request.caller.share_id()).map_err(no_room)?;
    let ledger = Arc::new(Ledger::new(limits.max_calls.get(), limits.max_output.0, script.uses.is_some()));
    let calls = InnerCalls::new(
        context.clone(),
        script.uses.clone(),
        trace,
        ledger.clone(),
        limits.max_parallel.get(),
    );
    request.begin_script(ledger.clone());
    // A suspended call is not polled, so the script has a task of its own, in which its other calls go on meanwhile.
    let task = tokio::spawn(async move {
        let _permit = permit;
        let mut log = ScriptLog::new(limits.max_output.0);
        let ending = serve(&calls, &script, &mut log).await?;
        Ok(ScriptReport {
            ending,
            log,
            ledger: calls.ledger.clone(),
            is_declared: calls.is_declared(),
            limits,
        })
    });
    let report = AbortOnDropHandle::new(task)
        .await
        .map_err(|_| request.with_script_calls(Failure::panicked()))
        .flatten()?;
    if !matches!(report.ending, ScriptEnding::Returned(_)) {
        // The shapes of large results may have to be worked out.
        offload::leave_worker().await;
    }
    report.into_result()
}

fn no_room(exhausted: Exhausted) -> Failure {
    let who = if exhausted == Exhausted::Share { "You have your share of" } else { "The gateway is at its" };
    let advice =
        format!("{who} scripts.max_running, and nothing was run. Try again when another script has ended.");
    Failure::exhausted("max_running", exhausted).advising(advice)
}

/// The error means that the script was not started.
async fn serve(calls: &InnerCalls, script: &Script, log: &mut ScriptLog) -> Result<ScriptEnding, Failure> {
    let (context, limits) = (&calls.context, &script.limits);
    let (mut process, mut input, output) = ScriptProcess::spawn(limits)?;
    let max_open = limits.max_calls.get() + MAX_OTHER_REQUESTS;
    let (outbox, mut unwritten) = mpsc::channel(max_open);
    let first_message = Object::new()
        .with("code", &*script.code)
        .with("input", &script.input)
        .with("may_ask", calls.is_declared())
        .with("max_output", limits.max_output.0 as u64);
    let _ = outbox.try_send(first_message.to_json());

    // Writing goes on beside reading, since the child may be doing either. One that has died shows in the reading.
    let mut writing = pin!(async move {
        while let Some(message) = unwritten.recv().await {
            let _ = write_message(&mut input, &message).await;
        }
    });
    let mut messages = pin!(stream::unfold(BufReader::new(output), async |mut pipe| {
        let holder = context.request.caller.memory_holder();
        Some((read_message(&mut pipe, &context.snapshot.config().limits, holder).await.transpose()?, pipe))
    }));
    let mut out_of_time = pin!(until_out_of_time(context, limits.timeout.0).fuse());
    let mut answers = FuturesUnordered::new();
    let ending = loop {
        tokio::select! {
            failure = &mut out_of_time => break ScriptEnding::Stopped(failure),
            () = context.services.cutting_off.cancelled() => {
                break ScriptEnding::Stopped(Failure::new(Code::Unavailable, "The gateway is stopping, so the script was stopped."));
            }
            () = &mut writing => {}
            Some(answer) = answers.next() => {
                if let Some(answer) = answer && outbox.try_send(answer).is_err() {
                    break ScriptEnding::Stopped(too_many_open(limits));
                }
            }
            message = messages.next() => match message {
                Some(Ok(ChildMessage::Request(..))) if answers.len() >= max_open => break ScriptEnding::Stopped(too_many_open(limits)),
                Some(Ok(ChildMessage::Request(id, request))) => answers.push(answer(calls, limits, id, request)),
                Some(Ok(ChildMessage::Log(line))) => log.add(&line),
                Some(Ok(ChildMessage::End(ending))) => break ending,
                Some(Err(failure)) => break ScriptEnding::Stopped(failure),
                None => break ScriptEnding::Stopped(process.cause_of_exit(limits).await),
            },
        }
    };
    drop(process);
    calls.script_ended.cancel();
    let calls_ended = async { while answers.next().await.is_some() {} };
    if matches!(ending, ScriptEnding::Stopped(_)) {
        let _ = timeout(GRACE_PERIOD, calls_ended).await;
    } else {
        tokio::select! { () = calls_ended => {}, _ = out_of_time => {} }
    }
    Ok(ending)
}

/// The time that the script waits for people doesn't count.
async fn until_out_of_time(context: &CallContext, limit: Duration) -> Failure {
    let (started, events) = (Instant::now(), &context.request.events);
    let paused_before = events.time_paused();
    loop {
        let used = started.elapsed().saturating_sub(events.time_paused().saturating_sub(paused_before));
        if used >= limit {
            let limit = humantime::format_duration(limit);
            return Failure::new(
                Code::Timeout,
                format!("The script ran for longer than scripts.timeout ({limit}), and was stopped."),
            );
        }
        sleep((limit - used).max(MIN_CLOCK_INTERVAL)).await;
    }
}

fn too_many_open(limits: &ScriptLimits) -> Failure {
    let advice = format!(
        "The script began far more calls or sleeps at once than scripts.max_calls ({}), and was stopped.",
        limits.max_calls
    );
    Failure::new(Code::TooLarge, advice)
}

/// Notes a call in the ledger at once, so that the calls are in the script's order. The future gives the message for the
/// child, or `None` if the script has ended.
fn answer(
    calls: &InnerCalls,
    limits: &ScriptLimits,
    id: u64,
    request: ScriptRequest,
) -> impl Future<Output = Option<Json>> + Send {
    let position = match &request {
        ScriptRequest::Call(call) => {
            let (name, arguments) = call.unwrapped();
            calls.ledger.add(&name, &arguments, calls.kind_of(&name))
        }
        _ => None,
    };
    async move {
        let answered = match (request, position) {
            (ScriptRequest::Call(call), Some(position)) => call_tool(calls, limits, position, call).await?,
            (ScriptRequest::Call(call), None) => {
                let advice = format!(
                    "This call is past scripts.max_calls ({}), so it was not sent.",
                    limits.max_calls
                );
                Err(tool_error(&call.name, Code::RateLimited.name(), &advice))
            }
            (request, _) => {
                calls.script_ended.run_until_cancelled(serve_other(calls, limits, request)).await?
            }
        };
        let message = Object::new().with("id", id);
        Some(match answered {
            Ok(value) => message.with("value", value).to_json(),
            Err(error) => message.with("error", error).to_json(),
        })
    }
}

/// An answer holds a copy of its value until the child reads it, which a busy child may put off.
fn check_room(calls: &InnerCalls, limits: &ScriptLimits, value: &Json) -> Result<(), String> {
    let size = value.bytes().len();
    if size > limits.memory.0 / 2 {
        return Err(format!("won't fit in scripts.memory ({})", limits.memory));
    }
    let holder = calls.context.request.caller.memory_holder();
    if size > memory::MAX_UNCOUNTED_SIZE && Reservation::new(size, holder).is_err() {
        return Err("finds no room in limits.max_buffered".into());
    }
    Ok(())
}

/// The inner error holds the members of a `ToolError`.
async fn call_tool(
    calls: &InnerCalls,
    limits: &ScriptLimits,
    position: usize,
    call: RequestedCall,
) -> Option<Result<Json, Object>> {
    let ended = calls.make(position, &call).await?;
    let result = match &ended {
        Ok(Outcome::Result(result)) if !content::is_error(result) => result.clone(),
        Ok(outcome) => {
            let code =
                if matches!(outcome, Outcome::Result(_)) { "tool_error" } else { Code::RpcError.name() };
            return Some(Err(tool_error(&call.name, code, &calls.ledger.error_text(&ended))));
        }
        Err(failure) => {
            let mut error = tool_error(&call.name, failure.code.name(), &calls.ledger.error_text(&ended));
            failure.members().iter().for_each(|(name, value)| error.push(&name, value));
            return Some(Err(error));
        }
    };
    if !call.wants_whole_result && reply_headers::has_next_page(&result) {
        calls.ledger.note_further_page(position);
    }
    let is_large = result.byte_len() > offload::LARGE_REPLY_SIZE;
    let value_of =
        move || if call.wants_whole_result { result.to_json() } else { content::parsed_value(&result) };
    let value = if is_large { offload::run(value_of).await } else { value_of() };
    if let Err(why) = check_room(calls, limits, &value) {
        let advice = format!("The call ran, but its result {why}. Ask for less at a time.");
        return Some(Err(tool_error(&call.name, Code::TooLarge.name(), &advice)));
    }
    calls.ledger.note_value(position, value.clone());
    Some(Ok(value))
}

async fn serve_other(
    calls: &InnerCalls,
    limits: &ScriptLimits,
    request: ScriptRequest,
) -> Result<Json, Object> {
    let (name, served) = match request {
        ScriptRequest::Sleep(duration) => ("sleep", sleep(duration).map(|()| Ok(Json::NULL)).await),
        ScriptRequest::Stored(handle) => ("stored", read_stored(calls, limits, &handle).await),
        ScriptRequest::Ask { message, schema } if calls.is_declared() => {
            ("ask", ask(calls, message, schema).await)
        }
        _ => ("ask", Err(Failure::new(Code::Denied, "Only a declared script may ask."))),
    };
    served.map_err(|failure| tool_error(name, failure.code.name(), &failure.advice))
}

async fn read_stored(calls: &InnerCalls, limits: &ScriptLimits, handle: &str) -> Result<Json, Failure> {
    // It may have to be fetched from Redis, so it counts as a call in flight.
    let _turn = calls.turns.acquire().await;
    calls.check_sign_in().await?;
    let value = pipeline::open_kept_result(&calls.context, handle).await?;
    check_room(calls, limits, &value)
        .map_err(|why| Failure::new(Code::TooLarge, format!("The kept result {why}.")))?;
    Ok(value)
}

/// Gives what the user entered.
async fn ask(calls: &InnerCalls, message: String, schema: Option<Json>) -> Result<Json, Failure> {
    let mut schema = schema.and_then(|schema| schema.object()).unwrap_or_default();
    schema.set_if_absent("type", "object");
    schema.set_if_absent("properties", Json::EMPTY_OBJECT);
    let params = Object::new().with("message", message).with("requestedSchema", schema);
    match calls.questions.ask(Question { method: Question::ELICIT, params }).await? {
        Ok(answer) if answer.get("action").is_some_and(|action| action.is_str("accept")) => Ok(answer
            .get("content")
            .filter(|content| !content.is_null())
            .cloned()
            .unwrap_or(Json::EMPTY_OBJECT)),
        _ => Err(Failure::new(Code::Denied, "The user did not accept. Don't repeat this unless they ask.")),
    }
}

fn tool_error(tool: &str, code: &str, message: &str) -> Object {
    Object::new()
        .with("tool", tool)
        .with("code", code)
        .with("message", crate::manual::truncate(message, MAX_ERROR_LEN))
}
