//! A tool with `poll`: one request creates a job, and further ones poll it until it ends. The job is created once,
//! whatever happens to its polls.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use tokio::time::{Instant, sleep, timeout};

use super::client::RestClient;
use super::declared;
use super::reply::BackendReply;
use super::rest_call::RestCall;
use crate::call::{Blame, Code, Event, Failure, Ran};
use crate::config::Poll;
use crate::expr::Scope;
use crate::openapi::encode::BackendRequest;
use crate::upstreams::{AttemptState, UpstreamCall};
use crate::wire::json::Object;

const DEFAULT_JOB_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_INTERVAL: Duration = Duration::from_millis(500);
const DEFAULT_MAX_INTERVAL: Duration = Duration::from_secs(5);
const DEFAULT_FACTOR: f64 = 1.5;
/// One poll that hangs must not use up the job's whole time.
const POLL_TIMEOUT: Duration = Duration::from_secs(30);

/// Creates the job and waits for its result, under `poll.timeout` in place of the call's timeout.
pub async fn run_job(
    client: &RestClient,
    rest_call: &RestCall<'_>,
    poll: &Poll,
    call: UpstreamCall<'_>,
    scope: Scope<'_>,
    attempt_state: &AttemptState,
) -> Result<Object, Failure> {
    attempt_state.own_timeout.store(true, Relaxed);
    let limit = poll.timeout.map_or(DEFAULT_JOB_TIMEOUT, |span| span.0);
    let job = async {
        let created = create(client, rest_call, call, scope, attempt_state).await?;
        let scope = Scope { created: Some(created.parsed()), ..scope };
        let path = declared::path(&poll.path, &Scope { headers: Some(created.headers_variable()), ..scope }).map_err(|error| {
            tracing::warn!(
                upstream = client.outbound.config.name,
                "`poll.path` can't be made from the reply that created a job: {}",
                error.advice
            );
            let failure = created.to_failure(rest_call, scope);
            let advice = format!(
                "{}\nThat reply names no job to wait for. If it started one, calling again would start another.",
                failure.advice
            );
            failure.advising(advice)
        })?;
        // The polls keep the declared headers, which may be what lets the job be read.
        let mut request =
            BackendRequest { path, headers: rest_call.request.headers.clone(), ..BackendRequest::default() };
        request.headers.remove(CONTENT_TYPE);
        poll_until_done(client, rest_call, poll, &request, call, scope).await.map_err(Failure::after_running)
    };
    timeout(limit, job).await.unwrap_or_else(|_| {
        let waited = humantime::format_duration(limit);
        let advice = format!("The job did not finish within {waited}, and may still be running. Calling again would start another, so check first.");
        Err(Failure::new(Code::Timeout, advice).after_running())
    })
}

/// Sends the request that creates the job, and commits the attempt if a job exists or may exist.
async fn create(
    client: &RestClient,
    rest_call: &RestCall<'_>,
    call: UpstreamCall<'_>,
    scope: Scope<'_>,
    attempt_state: &AttemptState,
) -> Result<BackendReply, Failure> {
    let created = match client.send(&rest_call.request, &rest_call.base, call, attempt_state).await {
        Ok(reply) if !reply.status.is_success() => Err(reply.to_failure(rest_call, scope)),
        sent => sent,
    };
    let is_committed = match &created {
        Ok(_) => true,
        // This upstream may be a fallback. The request may have made a job here, even if the tool is safe to repeat
        // on the primary upstream.
        Err(failure) => failure.ran == Ran::Maybe && rest_call.settings.idempotent != Some(true),
    };
    attempt_state.committed.store(is_committed, Relaxed);
    created
}

/// The intervals between polls. They are exactly as configured, with no jitter, so this is not a `Backoff`.
struct PollSchedule {
    interval: Duration,
    factor: f64,
    max_interval: Duration,
}

impl PollSchedule {
    fn new(poll: &Poll) -> PollSchedule {
        PollSchedule {
            interval: poll.interval.map_or(DEFAULT_INTERVAL, |span| span.0),
            factor: poll.factor.unwrap_or(DEFAULT_FACTOR),
            max_interval: poll.max_interval.map_or(DEFAULT_MAX_INTERVAL, |span| span.0),
        }
    }

    fn next_interval(&mut self) -> Duration {
        let interval = self.interval;
        self.interval = interval.mul_f64(self.factor).min(self.max_interval.max(interval));
        interval
    }
}

async fn poll_until_done(
    client: &RestClient,
    rest_call: &RestCall<'_>,
    poll: &Poll,
    request: &BackendRequest,
    call: UpstreamCall<'_>,
    scope: Scope<'_>,
) -> Result<Object, Failure> {
    let started = Instant::now();
    let mut schedule = PollSchedule::new(poll);
    let mut retry_after: Option<Duration> = None;
    let mut last_poll_invalidated_token = false;
    for count in 1u64.. {
        let message = format!("The job has been running for {} s.", started.elapsed().as_secs());
        let progress = Object::new().with("progress", count).with("message", message);
        call.request.events.push(Event::Progress(progress));
        sleep(schedule.next_interval().max(retry_after.take().unwrap_or_default())).await;

        let poll_state = AttemptState::default();
        let reply =
            match timeout(POLL_TIMEOUT, client.send(request, &rest_call.base, call, &poll_state)).await {
                Ok(Ok(reply)) => reply,
                // Every later poll would fail the same way, unless this one only found the gateway's memory full.
                Ok(Err(failure)) if failure.blame == Blame::Call && !failure.is_for_lack_of_memory() => {
                    return Err(failure);
                }
                Ok(Err(failure)) if failure.code == Code::ConnectionRequired => {
                    return Err(failure.after_earlier_request().blaming(Blame::Call));
                }
                Ok(Err(_)) | Err(_) => continue,
            };
        let token_was_new = std::mem::replace(&mut last_poll_invalidated_token, reply.token_invalidated);
        match reply.status.as_u16() {
            408 | 429 | 500.. => retry_after = reply.retry_after,
            // The next poll gets a new token. A second 401 in a row fails the job.
            401 if reply.token_invalidated && !token_was_new => {}
            200..300 if !reply.is_json() => {}
            200..300 if reply.satisfies(poll.failed.as_deref(), scope) => {
                return Err(reply.to_failure(rest_call, scope));
            }
            200..300 => match reply.test(&poll.done, scope) {
                Ok(true) => return reply.into_result(rest_call, scope),
                Err(error) if count == 1 => tracing::warn!(
                    upstream = client.outbound.config.name,
                    "`poll.done` can't be evaluated, so the job counts as running: {error}"
                ),
                Ok(false) | Err(_) => {}
            },
            _ => {
                let mut failure = reply.to_failure(rest_call, scope);
                if failure.code == Code::ConnectionRequired {
                    failure = failure.after_earlier_request();
                }
                let first_line = failure.advice.lines().next().unwrap_or_default();
                let advice = format!("The job was created, but can't be read. {first_line}");
                return Err(failure.advising(advice).blaming(Blame::Call));
            }
        }
    }
    Err(Failure::lost("the job never ended"))
}
