//! Makes one of a script's calls, and passes its questions and progress on to the script's client.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::ledger::{CallKind, Ledger};
use super::messages::RequestedCall;
use super::questions::QuestionTurns;
use crate::call::{Ask, CallResult, Code, Event, Failure, Ran, Reply, ScriptScope, Step, Steps};
use crate::pipeline::CallContext;
use crate::telemetry::traces::TraceContext;
use crate::util::suggest::nearest;
use crate::wire::json::Object;
use crate::wire::revision::ListKind;

/// What all of one script's calls share.
pub struct InnerCalls {
    /// That of the script's own call.
    pub context: CallContext,
    pub ledger: Arc<Ledger>,
    pub questions: QuestionTurns,
    /// Cancelled when the script has ended. A call that has not been sent by then never is.
    pub script_ended: CancellationToken,
    /// One permit for each of `max_parallel`.
    pub turns: Semaphore,
    scope: Arc<ScriptScope>,
    trace: Option<TraceContext>,
    progress_count: AtomicU64,
}

impl InnerCalls {
    pub fn new(
        context: CallContext,
        uses: Option<Vec<String>>,
        trace: Option<TraceContext>,
        ledger: Arc<Ledger>,
        max_parallel: usize,
    ) -> InnerCalls {
        InnerCalls {
            questions: QuestionTurns::new(context.request.clone()),
            scope: Arc::new(ScriptScope { request: context.request.clone(), uses }),
            context,
            ledger,
            script_ended: CancellationToken::new(),
            trace,
            turns: Semaphore::new(max_parallel.min(Semaphore::MAX_PERMITS)),
            progress_count: AtomicU64::new(0),
        }
    }

    pub fn is_declared(&self) -> bool {
        self.scope.uses.is_some()
    }

    /// A tool that the shared catalog lacks, or hides, counts as one that writes.
    pub fn kind_of(&self, name: &str) -> CallKind {
        let view = self.context.shared_view();
        let row = view.find(ListKind::Tools, name).filter(|row| self.is_declared() || view.sees(row));
        match row.map(|row| (row, &row.entry.tool)) {
            Some((_, Some(tool))) if tool.settings.script.is_some() && !tool.read_only => CallKind::Script,
            Some((row, _)) if row.entry.is_read_only() => CallKind::Read,
            _ => CallKind::Write,
        }
    }

    /// `position` is the call's place in the ledger. `None` if the script ended before the call was sent.
    pub async fn make(&self, position: usize, call: &RequestedCall) -> Option<CallResult> {
        let _turn = self.script_ended.run_until_cancelled(self.turns.acquire()).await?;
        let result = match self.check_sign_in().await {
            Ok(()) => {
                let meta = self.trace.as_ref().map(|trace| {
                    Object::new()
                        .with_some("traceparent", trace.traceparent.as_deref())
                        .with_some("tracestate", trace.tracestate.as_deref())
                });
                let params = Object::new()
                    .with("name", &*call.name)
                    .with("arguments", &call.arguments)
                    .with_some("_meta", meta);
                let reply = self.context.begin_call_of_script(params, self.scope.clone());
                self.ledger.begin(position, reply.request.clone());
                self.follow(reply, &call.name).await?
            }
            Err(failure) => Err(failure),
        };
        let result = result.map_err(|failure| self.with_hint(failure, &call.name));
        self.ledger.end(position, &call.unwrapped().1, &result);
        Some(result)
    }

    /// Says what to correct in a script that names no tool of those that it may call.
    fn with_hint(&self, failure: Failure, name: &str) -> Failure {
        if failure.code != Code::NotFound || failure.ran != Ran::CertainlyNot {
            return failure;
        }
        let hint = match &self.scope.uses {
            Some(uses) if uses.iter().any(|used| used == name) => return failure,
            Some(_) => "It is not in this script's `uses`, which the gateway's operator sets.".into(),
            None => {
                let view = self.context.shared_view();
                let similar = nearest(name, view.tools_for_model().map(|row| &*row.subject().name), 3);
                if similar.is_empty() || similar.contains(&name) {
                    return failure;
                }
                format!("Did you mean: {}?", similar.join(", "))
            }
        };
        failure.advising(format!("Unknown tool: {name:.200}. {hint}"))
    }

    /// A direct call would be signed in anew, so each of a script's is too.
    pub async fn check_sign_in(&self) -> Result<(), Failure> {
        let request = &self.context.request;
        let has_expired = request.caller.expires.is_some_and(|expires| expires <= SystemTime::now());
        let has_credential = request.caller.signed_in && !request.client.headers.is_empty();
        if has_expired || has_credential && !self.context.services.snapshots.still_signs_in(request).await {
            let advice =
                "Your token has expired, or your sign-in was changed or revoked, so this was not sent.";
            return Err(Failure::new(Code::Unauthenticated, advice));
        }
        Ok(())
    }

    async fn follow(&self, mut reply: Reply, name: &str) -> Option<CallResult> {
        let request = reply.request.clone();
        let mut open_questions = FuturesUnordered::new();
        let mut has_script_ended = false;
        loop {
            tokio::select! {
                biased;
                () = self.script_ended.cancelled(), if !has_script_ended => {
                    // What has been sent is seen to its end, so that its outcome is known.
                    has_script_ended = true;
                    open_questions.clear();
                    if !request.was_dispatched.load(Relaxed) {
                        return None;
                    }
                }
                step = reply.step() => match step {
                    Step::End(result) => return Some(result),
                    Step::Event(Event::Ask(_)) if has_script_ended => {}
                    Step::Event(Event::Ask(ask)) => open_questions.push(self.relay_question(ask)),
                    Step::Event(event) => self.relay(event, name),
                },
                Some(()) = open_questions.next() => {}
            }
        }
    }

    async fn relay_question(&self, Ask { question, mut answer, .. }: Ask) {
        let answered = tokio::select! {
            answered = self.questions.ask(question) => answered,
            () = answer.closed() => return,
        };
        let _ = answer.send(answered);
    }

    fn relay(&self, event: Event, name: &str) {
        let request = &self.context.request;
        match event {
            // Progress must always rise, so each call's own figures can't be passed on.
            Event::Progress(params) if request.client.wants_progress => {
                let message = format!("{name}: {}", params.str("message").as_deref().unwrap_or("working"));
                let progress = self.progress_count.fetch_add(1, Relaxed) + 1;
                request
                    .events
                    .push(Event::Progress(Object::new().with("progress", progress).with("message", message)));
            }
            Event::Notice(method, params) => {
                let is_wanted = if method == "notifications/message" {
                    request.client.takes_logs()
                } else {
                    !request.client.answers_in_rounds
                };
                if is_wanted {
                    request.events.notify(method, params);
                }
            }
            _ => {}
        }
    }
}
