//! This replica's jobs: how one is started, and where it is kept while it runs and after it has ended.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use dashmap::DashMap;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::finished::FinishedJobs;
use super::job::{Job, JobOwner};
use super::lost_job;
use super::quota::{Permit, Quota};
use super::uploads::JobUploads;
use crate::call::{CallResult, ClientInfo, Failure, Outcome, Reply, Request, Step, Steps};
use crate::catalog::Entry;
use crate::cluster::{Cluster, SealPurpose};
use crate::net::offload::{LARGE_REPLY_SIZE, Offloadable, leave_worker};
use crate::pipeline::execute::UpstreamTask;
use crate::pipeline::{CallContext, ResolvedCall};
use crate::policy::Effect;
use crate::telemetry::metrics::METRICS;
use crate::telemetry::timestamp;
use crate::util::crypto::random_id;
use crate::wire::json::{Json, Object};
use crate::wire::revision::Method;

const POLL_INTERVAL_MS: u64 = 500;

pub struct Jobs {
    cluster: Arc<Cluster>,
    quota: Arc<Quota>,
    running: DashMap<String, Arc<Job>>,
    finished: Arc<FinishedJobs>,
    pub uploads: Arc<JobUploads>,
}

/// Turns a call into a job, once it has passed its checks. A call that fails them is refused like any other.
pub struct JobAdmission {
    jobs: Arc<Jobs>,
    admitted: oneshot::Sender<AdmittedJob>,
}

struct AdmittedJob {
    permit: Permit,
    tool: Arc<Entry>,
    /// How long the job may wait for approval, which its task must outlast.
    approval_time: Duration,
}

impl JobAdmission {
    pub fn admit(self, call: &ResolvedCall<'_>) -> Result<(), Failure> {
        let max_held = call.context.snapshot.config().limits.max_held.get();
        let caller = &call.context.request.caller;
        self.jobs.finished.admit(&caller.id)?;
        let permit = self.jobs.quota.acquire(caller, max_held)?;
        let may_need_approval = call.plan.rules.iter().any(|rule| rule.effect == Effect::Approve);
        let approval_time =
            if may_need_approval { call.context.snapshot.config().approvals.ttl.0 } else { Duration::ZERO };
        self.admitted
            .send(AdmittedJob { permit, tool: call.row.entry.clone(), approval_time })
            .map_err(|_| Failure::cancelled())
    }
}

impl Jobs {
    pub(super) fn new(cluster: Arc<Cluster>, quota: Arc<Quota>) -> Jobs {
        let finished = Arc::new(FinishedJobs::default());
        let uploads = Arc::new(JobUploads::new(cluster.clone(), finished.clone()));
        Jobs { cluster, quota, running: DashMap::new(), finished, uploads }
    }

    /// Runs a `tools/call` until it is admitted, and then answers with its task. `call` makes the call's future.
    pub async fn start(
        self: &Arc<Self>,
        context: CallContext,
        call: impl FnOnce(CallContext, JobAdmission) -> BoxFuture<'static, CallResult>,
    ) -> CallResult {
        // The job is the call's client from here on. It takes questions and progress, and shows them when polled.
        let outer = &context.request;
        let client = ClientInfo { answers_in_rounds: false, wants_progress: true, ..outer.client.clone() };
        let request =
            Arc::new(Request::new(outer.caller.clone(), client, Method::CallTool, outer.params.clone()));
        let (sender, mut admitted) = oneshot::channel();
        let admission = JobAdmission { jobs: self.clone(), admitted: sender };
        let mut reply =
            Reply::new(request.clone(), call(CallContext { request, ..context.clone() }, admission));

        // Admission happens inside a poll of the reply, which may go on to give an event or the result.
        let (admitted, first_step) = tokio::select! {
            biased;
            Ok(admitted) = &mut admitted => (admitted, None),
            step = reply.step() => match (admitted.try_recv(), step) {
                (Ok(admitted), step) => (admitted, Some(step)),
                (Err(_), Step::End(refused)) => return refused,
                (Err(_), Step::Event(_)) => return Err(Failure::lost("it gave an event before it was admitted")),
            },
        };
        Ok(Outcome::Task(self.spawn(&context, reply, first_step, admitted)))
    }

    fn spawn(
        self: &Arc<Self>,
        context: &CallContext,
        mut reply: Reply,
        first_step: Option<Step>,
        admitted: AdmittedJob,
    ) -> Object {
        let key = random_id();
        let ttl = context.snapshot.config().limits.job_ttl.0;
        let task = new_task(context, &key, &admitted.tool, ttl.saturating_add(admitted.approval_time));
        let owner = JobOwner::new(&context.request, admitted.tool);
        let job = Arc::new(Job::new(owner, reply.request.clone(), task.clone()));
        self.running.insert(key.clone(), job.clone());

        let jobs = self.clone();
        tokio::spawn(Offloadable::new(Box::pin(async move {
            let mut step = match first_step {
                Some(step) => step,
                None => reply.step().await,
            };
            let result = loop {
                match step {
                    Step::Event(event) => job.record_event(event),
                    Step::End(result) => break result,
                }
                step = reply.step().await;
            };
            drop(reply);
            jobs.finish(key, &job, result, ttl).await;
            drop(admitted.permit);
        })));
        task
    }

    async fn finish(&self, key: String, job: &Job, result: CallResult, ttl: Duration) {
        if matches!(&result, Ok(Outcome::Result(result)) if result.byte_len() > LARGE_REPLY_SIZE) {
            leave_worker().await;
        }
        let mut task = job.final_task(result);
        if let Err(no_room) = self.finished.check_room_for_result(&job.owner.caller_id, task.byte_len()) {
            METRICS.count_if_refused(&no_room);
            task = job.final_task(Err(no_room));
        }
        // Stored before it is removed, so that a poll always finds the job in one of the two.
        self.finished.insert(key.clone(), job.owner.clone(), &task, ttl);
        self.running.remove(&key);
        self.uploads.add([key]);
    }

    /// Brings this replica and Redis back into agreement, after the connection was lost. Redis may have lost results,
    /// and another replica may have reported a running job as lost.
    pub async fn reconcile(self: Arc<Self>) {
        self.uploads.add(self.finished.keys());
        let running: Vec<_> = self.running.iter().map(|job| (job.key().clone(), job.clone())).collect();
        for (key, job) in running {
            if let Ok(Some(reported)) = lost_job::find_report(&self.cluster, &key, &job.owner.caller_id).await
            {
                job.adopt(reported);
            }
        }
    }

    /// The running and finished jobs together.
    pub fn count(&self) -> usize {
        self.running.len() + self.finished.count()
    }

    /// Reads, answers or cancels a job, and gives its state. `key` must have come out of its owner's sealed id.
    pub fn apply(&self, key: &str, method: Method, answers: Option<&Json>) -> Option<Object> {
        let Some(job) = self.running.get(key).map(|job| job.clone()) else {
            return self.finished.get(key).map(|job| job.show());
        };
        if method == Method::CancelTask {
            job.cancel();
        }
        if let Some(answers) = answers {
            job.answer(answers);
        }
        Some(job.task())
    }

    /// The jobs that this request's sender has started on this replica, oldest first, each with its tool.
    pub fn started_by(&self, request: &Request) -> Vec<(Arc<Entry>, Object)> {
        let running = self.running.iter().filter(|job| job.owner.is_sender_of(request));
        let mut jobs: Vec<_> = running.map(|job| (job.owner.tool.clone(), job.task())).collect();
        let finished = self.finished.matching(|owner| owner.is_sender_of(request));
        jobs.extend(finished.iter().map(|job| (job.owner.tool.clone(), job.show())));
        jobs.sort_by_cached_key(|(_, task)| {
            ["createdAt", "taskId"].map(|key| task.str(key).map(String::from))
        });
        // A job that has just ended may have been found in both maps.
        jobs.dedup_by(|(_, one), (_, other)| one.get("taskId") == other.get("taskId"));
        jobs
    }

    pub(super) fn sweep(&self) {
        self.finished.sweep();
    }
}

/// The MCP task object of a new job. The keys sealed into its id must not change: `TaskHandle::open` reads them, in
/// other versions of the gateway too.
fn new_task(context: &CallContext, key: &str, tool: &Entry, ttl: Duration) -> Object {
    let cluster = &context.services.cluster;
    let now = timestamp(SystemTime::now());
    let fields = Object::new()
        .with("replica", &*cluster.replica)
        .with("key", key)
        .with("created", &*now)
        .with("call", tool.subject.variable.json());
    let id =
        cluster.seal(SealPurpose::Task, &context.request.caller.id, UpstreamTask::ID_LIFETIME + ttl, &fields);
    Object::new()
        .with("taskId", id)
        .with("status", "working")
        .with("createdAt", &*now)
        .with("lastUpdatedAt", &*now)
        .with("ttlMs", u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX))
        .with("pollIntervalMs", POLL_INTERVAL_MS)
}
