//! Waits between two invokes of a call whose request for approval is pending.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

use super::approve::expired;
use super::context::CallContext;
use super::observe::Record;
use crate::approvals::{self, StoredRequest};
use crate::call::{CallResult, Door, Event};
use crate::snapshot::RuntimeConfig;
use crate::telemetry::now_ms;
use crate::wire::json::{Json, Object};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
/// Progress must always rise, and the upstream's own may follow. So the wait counts in steps that stay far below 1.
const PROGRESS_STEP: f64 = 1e-6;
/// How often in a row a call starts again because its request has changed under it.
const MAX_RESTARTS: u32 = 10;

pub struct ApprovalWait {
    began: Instant,
    /// A job waits for as long as its request lasts.
    is_job: bool,
    restarts: u32,
    progress_count: u32,
}

/// Why a wait is over.
enum Wake {
    /// The request or the config has changed.
    Changed,
    Expired,
    GaveUp,
}

impl ApprovalWait {
    pub fn new(is_job: bool) -> ApprovalWait {
        ApprovalWait { began: Instant::now(), is_job, restarts: 0, progress_count: 0 }
    }

    /// Returns true once the call should be invoked again, with the snapshot that it has put into `context`. Otherwise
    /// `result`, which is that of the last invoke, is final.
    pub async fn until_worth_repeating(
        &mut self,
        context: &mut CallContext,
        record: &mut Record,
        result: &mut CallResult,
    ) -> bool {
        let Some(state) = record.approval.as_ref().filter(|_| result.is_err()) else { return false };
        let wake = match &state.request {
            Some(stored) => {
                self.restarts = 0;
                let (stored, runtime) = (stored.clone(), state.runtime.clone());
                record.pause_for_approval();
                let wake = self.wait(context, &stored, &runtime).await;
                record.resume_after_approval();
                wake
            }
            None if self.restarts < MAX_RESTARTS => {
                self.restarts += 1;
                Wake::Changed
            }
            None => Wake::GaveUp,
        };
        match wake {
            Wake::Changed => {
                context.snapshot = context.services.snapshots.current();
                record.begin_repeat();
            }
            Wake::Expired => *result = Err(expired()),
            Wake::GaveUp => {}
        }
        matches!(wake, Wake::Changed)
    }

    async fn wait(
        &mut self,
        context: &CallContext,
        stored: &StoredRequest,
        runtime: &Arc<RuntimeConfig>,
    ) -> Wake {
        let (request, services) = (&context.request, &context.services);
        let Some(accounts) = &runtime.accounts else { return Wake::GaveUp };
        let until_expiry = Duration::from_millis((stored.open_until - now_ms()).try_into().unwrap_or(0));
        // The console shows the request's page in place of a wait.
        let max_wait = if request.client.door == Door::Console {
            Duration::ZERO
        } else if request.script.is_some() {
            // A script can't be made again later, as one call can.
            runtime.config.limits.max_ask.0
        } else {
            runtime.config.approvals.wait.0
        };
        let time_left =
            if self.is_job { until_expiry } else { max_wait.saturating_sub(self.began.elapsed()) };
        if time_left.is_zero() && !until_expiry.is_zero() {
            return Wake::GaveUp;
        }

        let url = runtime.connections.link_to(&approvals::page_path(&stored.id));
        let _pauses = request.pause_scripts();
        let reporting = async {
            let mut ticks = interval(PROGRESS_INTERVAL);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            while !request.has_client_left() {
                ticks.tick().await;
                self.report_progress(context, &url);
            }
        };
        let request_changed = async {
            let mut changes = accounts.changed_rows.subscribe();
            // The first look finds a change that came before the subscription.
            loop {
                match approvals::has_changed(&accounts.store, &stored.id, stored.version).await {
                    Ok(true) => return,
                    Ok(false) => while changes.recv().await.is_ok_and(|rows| !rows.includes(&stored.id)) {},
                    Err(_) => sleep(PROGRESS_INTERVAL).await,
                }
            }
        };
        let config_changed = async {
            let mut changes = services.snapshots.subscribe();
            while Arc::ptr_eq(&services.snapshots.current().runtime, runtime) {
                let _ = changes.recv().await;
            }
        };
        tokio::select! {
            () = request_changed => Wake::Changed,
            () = config_changed => Wake::Changed,
            () = sleep(time_left.min(until_expiry)) => if until_expiry <= time_left { Wake::Expired } else { Wake::GaveUp },
            () = services.draining.cancelled() => Wake::GaveUp,
            () = reporting => Wake::GaveUp,
        }
    }

    fn report_progress(&mut self, context: &CallContext, url: &str) {
        if context.request.client.wants_progress {
            let progress = Json::of(&(f64::from(self.progress_count) * PROGRESS_STEP));
            let params = Object::new()
                .with("progress", progress)
                .with("message", format!("Waiting for approval: {url}"));
            context.request.events.push(Event::Progress(params));
            self.progress_count += 1;
        }
    }
}
