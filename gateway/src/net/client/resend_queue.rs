//! Paces the requests that an HTTP/2 server has turned away unprocessed, and decides when to give one up.
//!
//! A server that limits the requests on one connection turns away all that are in flight past the limit. If a large burst
//! were sent again all at once, nearly all of it would be turned away by each new connection in turn.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

const MAX_AT_ONCE: usize = 8;
/// A request that has not been turned away by then has most likely been taken, so the next one may go.
const MAX_TURN_TIME: Duration = Duration::from_millis(50);
/// A server that answers no resent request for this long is taking none, and is not merely working through a backlog.
const MAX_TIME_WITHOUT_ANSWER: Duration = Duration::from_secs(60);

pub struct ResendQueue {
    turns: Arc<Semaphore>,
    last_answer_at: Mutex<Instant>,
}

impl ResendQueue {
    pub fn new() -> ResendQueue {
        ResendQueue {
            turns: Arc::new(Semaphore::new(MAX_AT_ONCE)),
            last_answer_at: Mutex::new(Instant::now()),
        }
    }

    pub async fn send<T, E>(&self, sending: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let _turn = self.wait_for_turn().await;
        sending.await.inspect(|_| *self.last_answer_at.lock() = Instant::now())
    }

    /// A task holds the turn, so that it ends on time even if the request is not polled, as when its client stops reading.
    async fn wait_for_turn(&self) -> AbortOnDropHandle<()> {
        let turns = self.turns.clone();
        let (announce_turn, turn_has_come) = oneshot::channel();
        let turn = AbortOnDropHandle::new(tokio::spawn(async move {
            let _permit = turns.acquire().await;
            let _ = announce_turn.send(());
            tokio::time::sleep(MAX_TURN_TIME).await;
        }));
        let _ = turn_has_come.await;
        turn
    }

    /// Whether a request should be given up. While the server answers others, only the request's own timeout ends it.
    pub fn has_stalled_since(&self, first_refused_at: Instant) -> bool {
        let last_progress_at = first_refused_at.max(*self.last_answer_at.lock());
        last_progress_at.elapsed() >= MAX_TIME_WITHOUT_ANSWER
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn requests_that_nobody_polls_hold_up_the_next_one_for_only_a_turn() {
        let (queue, started) = (ResendQueue::new(), Instant::now());
        let mut forgotten = [(); MAX_AT_ONCE].map(|()| Box::pin(queue.send(pending::<Result<(), ()>>())));
        assert!(forgotten.iter_mut().all(|request| request.now_or_never().is_none()));
        let next = tokio::time::timeout(2 * MAX_TURN_TIME, queue.send(ready(Ok::<(), ()>(()))));
        assert_eq!((next.await, started.elapsed()), (Ok(Ok(())), MAX_TURN_TIME));
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_is_given_up_only_once_the_server_has_stopped_answering_the_others() {
        let (queue, first_refused_at) = (ResendQueue::new(), Instant::now());
        let after_half_the_limit = async |outcome: Result<(), ()>| {
            tokio::time::sleep(MAX_TIME_WITHOUT_ANSWER / 2).await;
            outcome
        };
        for _ in 0..5 {
            queue.send(after_half_the_limit(Ok(()))).await.unwrap();
            assert!(!queue.has_stalled_since(first_refused_at));
        }
        queue.send(after_half_the_limit(Err(()))).await.unwrap_err();
        assert!(!queue.has_stalled_since(first_refused_at));
        queue.send(after_half_the_limit(Err(()))).await.unwrap_err();
        assert!(queue.has_stalled_since(first_refused_at));
        assert!(!queue.has_stalled_since(Instant::now()), "a new request gets the whole time");
    }
}
