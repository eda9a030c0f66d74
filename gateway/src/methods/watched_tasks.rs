//! The tasks that a listening stream follows. An upstream sends notifications about its tasks, which are relayed. The
//! gateway's own jobs are polled for changes.

use std::sync::Arc;

use super::tasks::invoke_for_task;
use crate::call::{Failure, Outcome};
use crate::deferred::{Jobs, TaskHandle, TaskRunner};
use crate::pipeline::execute::{PolledTask, UpstreamTask};
use crate::pipeline::{CallContext, Record};
use crate::upstreams::{Sink, Topic, Watch};
use crate::wire::json::{Json, Object};
use crate::wire::revision::Method;

const TASK_CHANGED: &str = "notifications/tasks";

#[derive(Default)]
pub struct WatchedTasks(Vec<WatchedTask>);

struct WatchedTask {
    handle: TaskHandle,
    /// Keeps an upstream's notifications coming. `None` for a job.
    upstream_watch: Option<Watch>,
    /// The state of a job that the stream was last told of.
    last_sent: Option<Json>,
}

impl WatchedTasks {
    /// Leaves out each id that is not the caller's, or whose task can't be watched.
    pub async fn start(context: &CallContext, jobs: &Arc<Jobs>, ids: Vec<Json>) -> WatchedTasks {
        let mut tasks = Vec::new();
        for id in ids {
            let Ok(handle) = TaskHandle::open(context, jobs, &id) else { continue };
            let mut upstream_watch = None;
            let watch = async {
                if let TaskRunner::Upstream(task) = &handle.runner {
                    upstream_watch = Some(watch_upstream(context, task, id).await?);
                }
                Ok(Outcome::Result(Object::new()))
            };
            let mut record = Record::start_as(context, Method::GetTask);
            let mut result = invoke_for_task(context, &handle, &mut record, Box::pin(watch)).await;
            record.finish(&mut result);
            if result.is_ok() {
                tasks.push(WatchedTask { handle, upstream_watch, last_sent: None });
            }
        }
        WatchedTasks(tasks)
    }

    pub fn ids(&self) -> Json {
        Json::array(self.0.iter().map(|task| &task.handle.sealed_id))
    }

    pub fn has_jobs(&self) -> bool {
        self.0.iter().any(|task| task.upstream_watch.is_none())
    }

    /// After a reload, stops following each task whose tool the caller may no longer use.
    pub fn drop_denied(&mut self, context: &CallContext) {
        let view = context.shared_view();
        self.0.retain(|task| {
            task.handle.tool.as_ref().is_none_or(|tool| view.allows_subject(&context.snapshot.row_for(tool)))
        });
    }

    /// Notifies of each job that has changed, and forgets those that have ended.
    pub async fn poll_jobs(&mut self, context: &CallContext) {
        for job in self.0.iter_mut().filter(|task| task.upstream_watch.is_none()) {
            let Ok(state) = job.handle.send(context, Method::GetTask, None).await else { continue };
            let as_json = Some(state.to_json());
            if job.last_sent != as_json {
                job.last_sent = as_json;
                context.request.events.notify(TASK_CHANGED, state);
            }
        }
        self.0.retain(|task| {
            let status = task.last_sent.as_ref().and_then(|state| state.string("status"));
            status.is_none_or(|status| matches!(&*status, "working" | "input_required"))
        });
    }
}

async fn watch_upstream(
    context: &CallContext,
    task: &UpstreamTask,
    sealed_id: Json,
) -> Result<Watch, Failure> {
    let route = context.snapshot.routes().named(&task.affinity.upstream);
    let target =
        route.and_then(|route| route.targets.iter().find(|target| target.label == *task.affinity.target));
    let server = target.and_then(|target| target.upstream.as_mcp()).ok_or_else(Failure::unknown_task)?;
    let topic = Topic::Task(task.id.as_str().ok_or_else(Failure::unknown_task)?.into());
    let stream = Arc::downgrade(&context.request);
    let sink: Sink = Arc::new(move |state: Object| {
        if let Some(stream) = stream.upgrade() {
            stream.events.notify(TASK_CHANGED, state.with("taskId", &sealed_id));
        }
    });
    server.watch(&context.request, topic, sink).await
}
