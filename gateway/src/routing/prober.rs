//! Active health checks of one target, which tell a busy server from a dead one.
//!
//! A probe that fails is proof of trouble. A probe that gets no answer is not: a server with one thread answers nothing
//! while it works on a call. Such a target is passed over where there is another, but it is taken out of service only
//! if that other is healthy, or once its silence has outlasted any call.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep, timeout};

use super::concurrency::ConcurrencyLimit;
use super::health::{Health, HealthState};
use crate::call::{Failure, Fault};
use crate::config::UpstreamConfig;
use crate::upstreams::{Signals, Upstream};

/// The least time between two probes, however often a server asks for one.
const MIN_PROBE_GAP: Duration = Duration::from_millis(50);
/// The bounds on how long a probe may go unanswered before the target counts as silent.
const MIN_ANSWER_TIME: Duration = Duration::from_secs(1);
const MAX_ANSWER_TIME: Duration = Duration::from_secs(5);
/// A target that is down is probed at least this often, so that it is back in service soon after it recovers.
const PROBE_INTERVAL_WHILE_DOWN: Duration = Duration::from_secs(1);

pub struct Prober<'a> {
    pub config: &'a UpstreamConfig,
    pub upstream: &'a Upstream,
    pub health: &'a Health,
    pub concurrency: &'a ConcurrencyLimit,
    pub signals: &'a Arc<Signals>,
    /// Tells start-up that it need not wait for this target any longer.
    pub mark_settled: &'a (dyn Fn() + Sync),
}

impl Prober<'_> {
    pub async fn run(&self) {
        if !self.upstream.has_probe() {
            return self.keep_checking_connections().await;
        }
        loop {
            let delay = self.probe().await;
            sleep(MIN_PROBE_GAP.min(delay)).await;
            let _ = timeout(delay.saturating_sub(MIN_PROBE_GAP), self.signals.probe_now.notified()).await;
        }
    }

    fn interval(&self) -> Duration {
        self.config.health.interval.0
    }

    /// Probes once, and returns the delay until the next probe.
    async fn probe(&self) -> Duration {
        let started = Instant::now();
        let answer = self.wait_for_answer().await;
        let state_before = self.health.state();
        match answer {
            Ok(()) => self.health.credential.record_probe(false),
            Err(failure) if failure.fault == Fault::Credential => self.health.record_refused_probe(&failure),
            // The gateway's own trouble says nothing about the target.
            Err(failure) if failure.fault == Fault::Gateway || failure.is_for_lack_of_memory() => {
                self.health.set_last_error(&failure);
                (self.mark_settled)();
                return self.interval().min(PROBE_INTERVAL_WHILE_DOWN);
            }
            Err(failure) => {
                self.health.record_failed_probe(&failure);
                (self.mark_settled)();
                return match self.health.state() {
                    HealthState::Down => self.interval().min(PROBE_INTERVAL_WHILE_DOWN),
                    HealthState::Up | HealthState::Starting => {
                        self.interval().saturating_sub(started.elapsed())
                    }
                };
            }
        }
        self.health.mark_up();
        match state_before {
            HealthState::Up => self.health.record_latency(started.elapsed()),
            HealthState::Down | HealthState::Starting => self.signals.lists_changed.notify_one(),
        }
        self.interval()
    }

    /// Waits for as long as it takes, since a late answer is still a sign of life. The first probe may be stuck on a
    /// dead connection, so a second one is sent beside it now and then.
    async fn wait_for_answer(&self) -> Result<(), Failure> {
        let started = Instant::now();
        let answer_time = match self.health.state() {
            HealthState::Starting => MAX_ANSWER_TIME,
            HealthState::Up | HealthState::Down => self.interval().clamp(MIN_ANSWER_TIME, MAX_ANSWER_TIME),
        };
        let mut first = Box::pin(self.upstream.probe());
        let mut first_sent = started;
        let mut second = None;
        let mut silent_periods = 0u32;
        loop {
            tokio::select! {
                answer = &mut first => return answer,
                Some(answer) = OptionFuture::from(second.as_mut()) => return answer,
                () = sleep(answer_time) => silent_periods = silent_periods.saturating_add(1),
            }
            self.record_silence(started.elapsed(), silent_periods);
            if first_sent.elapsed() >= self.config.timeout().max(4 * answer_time) {
                (first, first_sent) = (Box::pin(self.upstream.probe()), Instant::now());
            } else if silent_periods.is_multiple_of(2) {
                second = Some(Box::pin(self.upstream.probe()));
            }
        }
    }

    fn record_silence(&self, silence: Duration, silent_periods: u32) {
        let cause = format!("it has not answered a probe for {} s", silence.as_secs());
        let holds_a_call = self.concurrency.in_flight() > 0 || self.health.has_abandoned_call();
        let longest_call = if holds_a_call { self.config.longest_call() } else { self.config.timeout() };
        let counts_as_failure = self.health.has_healthy_alternative() || silence >= longest_call;
        self.health.record_silence(&Failure::unreachable(cause), counts_as_failure);
        // A command, which has no URL, may only be slow to start, and is still worth waiting for.
        if self.config.command.is_none() {
            (self.mark_settled)();
        }
        if silent_periods > self.config.health.failures.get()
            && let Some(server) = self.upstream.as_mcp()
        {
            server.restart_if_idle();
        }
    }

    /// A REST backend with no `health.path` is sent no request, but it must at least accept a connection.
    async fn keep_checking_connections(&self) {
        let Some(backend) = self.upstream.as_rest() else { return };
        loop {
            let is_dead = self.health.is_proved_down();
            sleep(if is_dead { self.interval().min(PROBE_INTERVAL_WHILE_DOWN) } else { self.interval() })
                .await;
            match backend.check_connection().await {
                None => return,
                Some(Ok(())) if self.health.is_proved_down() => self.health.mark_up(),
                Some(Ok(())) => self.health.record_accepted_connection(),
                Some(Err(failure)) if failure.fault == Fault::Gateway => {}
                Some(Err(failure)) => self.health.record_failed_probe(&failure),
            }
        }
    }
}
