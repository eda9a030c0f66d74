//! One running job, and its state in the shape of an MCP task.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::call::{Ask, CallResult, Code, Event, Failure, Outcome, Request, UserId};
use crate::catalog::Entry;
use crate::telemetry::timestamp;
use crate::wire::json::{Json, Object};

/// Who started a job, and what it runs. That decides who may see it in a list.
pub struct JobOwner {
    pub caller_id: Arc<str>,
    user_id: UserId,
    pub tool: Arc<Entry>,
}

impl JobOwner {
    pub fn new(request: &Request, tool: Arc<Entry>) -> JobOwner {
        JobOwner { caller_id: request.caller.id.clone(), user_id: request.user_id(), tool }
    }

    /// Whether the owner sent this request. The clients of an anonymous caller or an API key may be different people,
    /// so for them it takes the same session.
    pub fn is_sender_of(&self, request: &Request) -> bool {
        self.caller_id == request.caller.id && self.user_id == request.user_id()
    }
}

pub struct Job {
    pub owner: Arc<JobOwner>,
    request: Arc<Request>,
    progress: Mutex<JobProgress>,
}

struct JobProgress {
    /// The task object with status `working`. `Job::task` adds the open questions or the cancellation to it.
    task: Object,
    open_questions: Vec<Ask>,
    is_cancelled: bool,
    /// The final state that another replica has reported, having taken this one for gone. See `lost_job`.
    reported: Option<Object>,
}

impl Job {
    pub fn new(owner: JobOwner, request: Arc<Request>, task: Object) -> Job {
        let progress = JobProgress { task, open_questions: Vec::new(), is_cancelled: false, reported: None };
        Job { owner: Arc::new(owner), request, progress: Mutex::new(progress) }
    }

    /// Applies one of the call's events to the task, so that a later poll shows it.
    pub fn record_event(&self, event: Event) {
        let mut progress = self.progress.lock();
        match event {
            Event::Progress(params) => match params.get("message") {
                Some(message) => progress.task.set("statusMessage", message),
                None => return,
            },
            Event::Ask(ask) => progress.open_questions.push(ask),
            Event::Withdrawn(id) => progress.open_questions.retain(|ask| ask.id != id),
            Event::Notice(..) | Event::Listening(_) => return,
        }
        progress.task.set("lastUpdatedAt", timestamp(SystemTime::now()));
    }

    pub fn cancel(&self) {
        self.progress.lock().is_cancelled = true;
        self.request.events.cancel();
    }

    /// Takes a client's `inputResponses`. An answer to no open question is ignored.
    pub fn answer(&self, answers: &Json) {
        for (id, answer) in answers.object().unwrap_or_default().iter() {
            let Some(answer) = answer.object() else { continue };
            let asked = self.progress.lock().open_questions.extract_if(.., |ask| *ask.id == *id).next();
            if let Some(ask) = asked {
                let _ = ask.answer.send(Ok(Ok(answer)));
            }
        }
    }

    /// Takes the final state that another replica has reported. The call runs on, since its client was told that it may.
    pub fn adopt(&self, reported: Object) {
        self.progress.lock().reported = Some(reported);
    }

    pub fn task(&self) -> Object {
        let progress = self.progress.lock();
        if let Some(reported) = &progress.reported {
            return reported.clone();
        }
        let task = progress.task.clone();
        if progress.is_cancelled {
            return task.with("status", "cancelled");
        }
        if progress.open_questions.is_empty() {
            return task;
        }
        let mut questions = Object::new();
        for ask in &progress.open_questions {
            questions.push(&ask.id, ask.question.to_input_request());
        }
        task.with("status", "input_required").with("inputRequests", questions)
    }

    /// The task once the call has ended with `result`.
    pub fn final_task(&self, result: CallResult) -> Object {
        let progress = self.progress.lock();
        if let Some(reported) = &progress.reported {
            return reported.clone();
        }
        let mut task = progress.task.clone().with("lastUpdatedAt", timestamp(SystemTime::now()));
        task.remove("statusMessage");
        with_result(task, if progress.is_cancelled { Err(Failure::cancelled()) } else { result })
    }
}

/// Gives a task its final status. A tool that answers with an error has `completed`: `failed` is for a call that
/// got no answer.
pub fn with_result(task: Object, result: CallResult) -> Object {
    let completed = |task: Object, result: Object| {
        task.with("status", "completed").with("result", result.with("resultType", "complete"))
    };
    match result {
        Ok(Outcome::Result(result)) => completed(task, result),
        Ok(Outcome::RpcError(error)) => task.with("status", "failed").with("error", error),
        Ok(Outcome::NeedsInput { .. } | Outcome::Task(_)) => {
            with_result(task, Err(Failure::lost("a job can't end in a round or a task")))
        }
        Err(failure) => match failure.code {
            Code::Cancelled => task.with("status", "cancelled"),
            Code::UpstreamError
            | Code::Denied
            | Code::InputRequired
            | Code::InvalidArguments
            | Code::ApprovalPending => completed(task, failure.to_result()),
            _ => task.with("status", "failed").with("error", failure.to_rpc_error()),
        },
    }
}
