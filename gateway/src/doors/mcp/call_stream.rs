//! Turns one request's events and result into messages of the client's revision.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use http::StatusCode;

use super::messages::{CallOutput, FinalResponse};
use super::questions::PendingQuestions;
use crate::call::{CallResult, Code, Event, Outcome, Request, Session, Step, Steps};
use crate::deferred::Exchange;
use crate::wire::json::{Json, Object};
use crate::wire::revision::serving::{self, ServerOffer};
use crate::wire::revision::{Method, Revision};
use crate::wire::rpc;

/// The output of one request. The request runs only while this is polled.
pub struct CallStream {
    /// `None` once the request has ended, and for one that another replica runs.
    local: Option<ActiveCall>,
    forwarded: Option<Box<ForwardedCall>>,
}

/// A request that another replica runs.
pub struct ForwardedCall {
    pub request: Arc<Request>,
    pub outputs: BoxStream<'static, CallOutput>,
}

/// A request that is still in the pipeline, with what is needed to write its messages.
struct ActiveCall {
    questions: Arc<PendingQuestions>,
    exchange: Exchange,
    revision: Revision,
    /// The JSON-RPC id. It is `None` for a session's stream, which answers no request.
    id: Option<Json>,
    progress_token: Option<Json>,
    /// Where the request is registered while it runs, so that `notifications/cancelled` can find it.
    call_registry: Option<Arc<Session>>,
    /// The wire ids of the questions that this request has sent to the client.
    asked: Vec<Arc<str>>,
}

impl CallStream {
    pub fn new(
        questions: Arc<PendingQuestions>,
        exchange: Exchange,
        revision: Revision,
        id: Option<Json>,
        progress_token: Option<Json>,
        call_registry: Option<Arc<Session>>,
    ) -> CallStream {
        if let Some((registry, id)) = call_registry.as_ref().zip(id.as_ref()) {
            registry.track(id.clone(), &exchange.request);
        }
        let call = ActiveCall {
            questions,
            exchange,
            revision,
            id,
            progress_token,
            call_registry,
            asked: Vec::new(),
        };
        CallStream { local: Some(call), forwarded: None }
    }

    pub fn forwarded(call: ForwardedCall) -> CallStream {
        CallStream { local: None, forwarded: Some(Box::new(call)) }
    }

    pub fn request(&self) -> Option<Arc<Request>> {
        let local = self.local.as_ref().map(|call| &call.exchange.request);
        local.or(self.forwarded.as_ref().map(|call| &call.request)).cloned()
    }

    pub fn is_listening(&self) -> bool {
        self.local.as_ref().is_some_and(|call| call.exchange.request.method == Method::Listen)
    }
}

impl Stream for CallStream {
    type Item = CallOutput;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<CallOutput>> {
        while let Some(call) = &mut self.local {
            match ready!(call.exchange.poll_step(context)) {
                Step::Event(event) => {
                    if let Some(output) = call.output_for(event) {
                        return Poll::Ready(Some(output));
                    }
                }
                Step::End(call_result) => {
                    return Poll::Ready(
                        self.local.take().and_then(|call| call.finish(call_result)).map(CallOutput::Final),
                    );
                }
            }
        }
        self.forwarded.as_mut().map_or(Poll::Ready(None), |call| call.outputs.poll_next_unpin(context))
    }
}

/// In a revision with sessions, a disconnect is not a cancellation. So a request for a tool, a prompt or a resource
/// runs on in the background. Any other request is cancelled.
impl Drop for CallStream {
    fn drop(&mut self) {
        if let Some(call) = self.local.take()
            && call.revision.has_sessions()
            && matches!(call.exchange.request.method.subject_param(), Some("name" | "uri"))
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(call.run_detached());
        }
    }
}

impl ActiveCall {
    /// Runs the call to its end with no reader. Its events, other than progress, go to the session's stream.
    async fn run_detached(mut self) {
        self.exchange.request.is_abandoned.store(true, Relaxed);
        while let Step::Event(event) = self.exchange.step().await {
            if !matches!(event, Event::Progress(_))
                && let Some(session) = &self.exchange.request.client.session
                && let Some(stream) = session.stream()
            {
                stream.events.push(event);
            }
        }
    }

    /// The output for an event. `None` if the client has not asked for events of that kind.
    fn output_for(&mut self, event: Event) -> Option<CallOutput> {
        let revision = self.revision;
        let request = &self.exchange.request;
        let listen_id = if request.method == Method::Listen { self.id.as_ref() } else { None };
        let notify = |method: &str, mut params: Object| {
            if let Some(id) = listen_id {
                revision.tag_for_listener(id, &mut params);
            }
            rpc::notification(method, &params)
        };
        Some(CallOutput::Message(match event {
            Event::Progress(params) => {
                notify("notifications/progress", params.with("progressToken", self.progress_token.as_ref()?))
            }
            Event::Notice(method, params) => {
                let log_level = match &request.client.session {
                    Some(session) => *session.log_level.lock(),
                    None => request.client.log_level,
                };
                if method == "notifications/message" && !revision.relays_log(log_level, &params) {
                    return None;
                }
                notify(&method, params)
            }
            Event::Listening(_) if listen_id.is_none() => return Some(CallOutput::Listening),
            Event::Listening(params) => notify("notifications/subscriptions/acknowledged", params),
            Event::Ask(ask) => {
                let id = self.questions.wire_id(&ask.id);
                self.questions.insert(id.clone(), request, ask.answer);
                self.asked.retain(|id| self.questions.contains(id));
                self.asked.push(id.clone());
                revision.question_request(&Json::from(&*id), ask.question)
            }
            Event::Withdrawn(id) => {
                let id = self.questions.wire_id(&id);
                if !self.questions.remove(&id) {
                    return None;
                }
                notify("notifications/cancelled", Object::new().with("requestId", &*id))
            }
        }))
    }

    /// The response for the pipeline's result. `None` if the client has cancelled the request.
    fn finish(mut self, call_result: CallResult) -> Option<FinalResponse> {
        let revision = self.revision;
        let method = self.exchange.request.method;
        let failure = call_result.as_ref().err().cloned();
        let mut answer = match call_result {
            Err(failure) if failure.code == Code::Cancelled => return None,
            Ok(_) if self.id.is_none() => return None,
            Ok(Outcome::Result(result)) => Ok(self.adapt_result(result)),
            Ok(Outcome::RpcError(error)) => Err(error),
            Ok(Outcome::NeedsInput { questions, state, rest }) => {
                Ok(serving::input_required(rest, questions, state))
            }
            Ok(Outcome::Task(task)) => Ok(revision.task_result(method, task)),
            // A tool's failure is a result with `isError`, so that the model can read it.
            Err(failure)
                if method == Method::CallTool
                    && failure.rpc.is_none()
                    && failure.code != Code::InsufficientScope =>
            {
                Ok(failure.to_result())
            }
            Err(failure) => Err(failure.to_rpc_error()),
        };
        if let Ok(result) = &mut answer {
            revision.finish_result(method, result);
        }
        let answer = answer.map_err(|error| revision.finish_error(error));
        let status = match (&failure, &answer) {
            (Some(failure), _) if failure.code == Code::InsufficientScope => StatusCode::FORBIDDEN,
            (Some(failure), _) if failure.code == Code::Unavailable && failure.limit.is_some() => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            (_, Err(error)) => revision.http_status(error),
            (_, Ok(_)) => StatusCode::OK,
        };
        self.untrack();
        Some(FinalResponse { id: self.id.take().unwrap_or(Json::NULL), answer, status, failure })
    }

    /// Puts into the client's revision the few results that the pipeline gives in a neutral form.
    fn adapt_result(&self, mut result: Object) -> Object {
        match self.exchange.request.method {
            Method::Initialize | Method::Discover => {
                let instructions = result.str("instructions").map(Into::into);
                return self.revision.handshake_result(ServerOffer {
                    instructions,
                    extensions: result.object("extensions").unwrap_or_default(),
                });
            }
            Method::ListTasks => result.edit_items("tasks", |task| {
                Some(self.revision.task_result(Method::GetTask, task.object()?).into())
            }),
            Method::Listen => {
                if let Some(id) = &self.id {
                    self.revision.tag_for_listener(id, &mut result);
                }
            }
            _ => {}
        }
        result
    }

    fn untrack(&mut self) {
        if let Some((registry, id)) = self.call_registry.take().zip(self.id.as_ref()) {
            registry.untrack(id, &self.exchange.request);
        }
    }
}

impl Drop for ActiveCall {
    fn drop(&mut self) {
        self.untrack();
        for id in &self.asked {
            self.questions.remove(id);
        }
    }
}
