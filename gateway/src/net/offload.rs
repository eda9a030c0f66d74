//! Moves heavy work off a worker, so that it doesn't stall the worker's other calls.
//!
//! A request's future is an `Offloadable`. Code that meets a large input awaits `leave_worker`, and from then on every
//! poll of that future runs on the blocking pool. So the steps that follow need no care of their own, however slow they
//! are on that input. Sockets, timers and spawned tasks stay with the worker.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;

use super::wake_flag::WakeFlag;
use super::workers;
use super::yielding::YieldOnce;
use crate::memory::Collector;

/// A request over this size leaves the worker. Rules, validation and templates may take 100 ns for each byte.
pub const LARGE_REQUEST_SIZE: usize = 32 << 10;
/// A reply over this size leaves the worker. A reply is mostly only scanned, at a few nanoseconds for each byte.
pub const LARGE_REPLY_SIZE: usize = 256 << 10;
/// A body leaves the worker while it is still read, once it is over this size, since growing its buffer takes about a
/// millisecond for each MiB.
pub const LARGE_BUFFER_SIZE: usize = 2 << 20;

/// Bounds the heavy work that runs at once, and with it the CPU and the passing memory that it takes.
static THREAD_PERMITS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(workers::count() + 1));

/// Each caller's work first waits in one of these queues, which lets through less than `THREAD_PERMITS`. So a caller with
/// a long backlog holds up only the few others who share their queue.
static QUEUES: LazyLock<[Semaphore; QUEUE_COUNT]> =
    LazyLock::new(|| std::array::from_fn(|_| Semaphore::new(workers::count())));
const QUEUE_COUNT: usize = 256;

/// An index into `QUEUES`.
#[derive(Clone, Copy, PartialEq)]
struct QueueId(u8);

impl QueueId {
    /// For the gateway's own work, and for a caller's until it is known whose it is.
    const OWN: QueueId = QueueId(0);

    fn of(caller_id: &str) -> QueueId {
        let hash = foldhash::fast::FixedState::default().hash_one(caller_id);
        QueueId(hash.to_le_bytes()[0].max(1))
    }
}

thread_local! {
    static IS_OFF_WORKER: Cell<bool> = const { Cell::new(false) };
    /// How `leave_worker` tells the `Offloadable`s that are polling it.
    static WANTS_TO_LEAVE: Cell<Option<QueueId>> = const { Cell::new(None) };
}

/// Whether the rest of a body should be read off the worker. One of stated length stays, since its buffer doesn't grow.
pub fn is_slow_to_grow(body: &Collector) -> bool {
    body.bytes().len() > LARGE_BUFFER_SIZE && !body.has_final_size()
}

pub fn is_off_worker() -> bool {
    IS_OFF_WORKER.get()
}

/// Moves the rest of the enclosing `Offloadable` off the worker. Outside one, it only yields.
pub async fn leave_worker() {
    leave_by(QueueId::OWN).await;
}

/// As `leave_worker`, for work that is a caller's and is not part of a `Reply`.
pub async fn leave_worker_for(caller_id: &str) {
    leave_by(QueueId::of(caller_id)).await;
}

async fn leave_by(queue: QueueId) {
    WANTS_TO_LEAVE.set(Some(queue));
    if !IS_OFF_WORKER.get() {
        YieldOnce::default().wait().await;
    }
}

/// Runs one piece of heavy work off the worker, for a task that should itself stay there.
pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    run_in(QueueId::OWN, work).await
}

/// Runs an exchange that has a short timeout as a task on the worker. Its caller may leave the worker at any time, as with
/// the rest of a batch. Each poll then waits for a thread, and that time would count against the peer.
pub async fn on_worker<T: Send + 'static>(exchange: impl Future<Output = T> + Send + 'static) -> T {
    output_of(AbortOnDropHandle::new(tokio::spawn(Offloadable::new(Box::pin(exchange)))).await).await
}

async fn run_in<T: Send + 'static>(queue: QueueId, work: impl FnOnce() -> T + Send + 'static) -> T {
    if IS_OFF_WORKER.get() {
        return work();
    }
    let permits = (QUEUES[usize::from(queue.0)].acquire().await, THREAD_PERMITS.acquire().await);
    let running = tokio::task::spawn_blocking(move || {
        // The work goes on even if its task is dropped, so it holds the permits itself.
        let _permits = permits;
        IS_OFF_WORKER.set(true);
        work()
    });
    output_of(running.await).await
}

/// Passes a task's panic on. A task is cancelled only when its runtime stops, and then nobody needs its output.
async fn output_of<T>(joined: Result<T, JoinError>) -> T {
    match joined.map_err(JoinError::try_into_panic) {
        Ok(output) => output,
        Err(Ok(panic)) => resume_unwind(panic),
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}

/// A future that is polled in place until it calls `leave_worker`, and on the blocking pool after that.
pub struct Offloadable<T> {
    /// `None` while the blocking pool has it.
    future: Option<BoxFuture<'static, T>>,
    /// `None` until it has left the worker.
    offloaded: Option<Box<OffloadedState<T>>>,
}

struct OffloadedState<T> {
    queue: QueueId,
    /// The future's waker, so that the blocking pool is used only when there is work.
    wake_flag: Arc<WakeFlag>,
    /// The poll that is running or waiting for a thread, which gives the future back.
    poll: Option<BoxFuture<'static, (BoxFuture<'static, T>, Poll<T>)>>,
}

impl<T: Send + 'static> Offloadable<T> {
    pub fn new(future: BoxFuture<'static, T>) -> Offloadable<T> {
        Offloadable { future: Some(future), offloaded: None }
    }

    /// Polls on the current thread, even if the future has left the worker.
    pub fn poll_in_place(&mut self, context: &mut Context<'_>) -> Poll<T> {
        if self.future.is_none()
            && let Some(output) = ready!(self.take_back(context))
        {
            return Poll::Ready(output);
        }
        let Some(future) = &mut self.future else { return Poll::Pending };
        let outer_wants_to_leave = WANTS_TO_LEAVE.take();
        let poll = future.as_mut().poll(context);
        if let Some(queue) = WANTS_TO_LEAVE.get() {
            let new_state = || Box::new(OffloadedState { queue, wake_flag: WakeFlag::new(), poll: None });
            self.offloaded.get_or_insert_with(new_state);
        }
        if let Some(state) = &self.offloaded {
            // The future now has the task's own waker, so the next poll can't tell whether it was woken.
            state.wake_flag.set();
        }
        if outer_wants_to_leave.is_some() {
            WANTS_TO_LEAVE.set(outer_wants_to_leave);
        }
        poll
    }

    /// Call it after a poll. If that has left the worker, this future and those around it wait in the caller's queue.
    #[inline]
    pub fn assign_to(&mut self, caller_id: &str) {
        if let Some(state) = &mut self.offloaded
            && state.queue == QueueId::OWN
        {
            state.queue = QueueId::of(caller_id);
            WANTS_TO_LEAVE.set(Some(state.queue));
        }
    }

    /// Waits for the poll on the blocking pool, if there is one. Gives the output if that poll was the last.
    fn take_back(&mut self, context: &mut Context<'_>) -> Poll<Option<T>> {
        let Some(state) = &mut self.offloaded else { return Poll::Ready(None) };
        let Some(running) = &mut state.poll else { return Poll::Ready(None) };
        let (future, poll) = ready!(running.poll_unpin(context));
        state.poll = None;
        self.future = Some(future);
        Poll::Ready(if let Poll::Ready(output) = poll { Some(output) } else { None })
    }

    #[cold]
    fn poll_off_worker(&mut self, context: &mut Context<'_>) -> Poll<T> {
        loop {
            if let Some(output) = ready!(self.take_back(context)) {
                return Poll::Ready(output);
            }
            let Some(state) = &mut self.offloaded else { return Poll::Pending };
            let Some(waker) = state.wake_flag.take(context.waker()) else { return Poll::Pending };
            let Some(mut future) = self.future.take() else { return Poll::Pending };
            // The poll is a task of its own, so that it leaves the queue even if nobody polls this again.
            let task = AbortOnDropHandle::new(tokio::spawn(run_in(state.queue, move || {
                let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
                (future, poll)
            })));
            state.poll = Some(task.then(output_of).boxed());
        }
    }
}

impl<T: Send + 'static> Future for Offloadable<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let this = self.get_mut();
        if this.offloaded.is_none() || IS_OFF_WORKER.get() {
            this.poll_in_place(context)
        } else {
            this.poll_off_worker(context)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread::{ThreadId, current};
    use std::time::Duration;

    use super::*;

    fn threads_before_and_after_leaving() -> Offloadable<[ThreadId; 3]> {
        Offloadable::new(Box::pin(async {
            let before = current().id();
            leave_worker().await;
            let after = current().id();
            tokio::time::sleep(Duration::from_millis(1)).await;
            [before, after, current().id()]
        }))
    }

    #[tokio::test]
    async fn a_future_stays_off_the_worker_once_it_has_left_and_takes_its_enclosing_one_along() {
        let worker = current().id();
        let on_worker = |threads: [ThreadId; 3]| threads.map(|thread| thread == worker);
        assert_eq!(on_worker(threads_before_and_after_leaving().await), [true, false, false]);

        let outer =
            Offloadable::new(Box::pin(async { (threads_before_and_after_leaving().await, current().id()) }));
        let (inner_threads, outer_thread) = outer.await;
        assert_eq!(on_worker(inner_threads), [true, false, false]);
        assert_ne!(outer_thread, worker);

        let neighbour = Offloadable::new(Box::pin(async {
            tokio::task::yield_now().await;
            current().id()
        }));
        assert_eq!(neighbour.await, worker);
    }

    #[tokio::test]
    async fn an_exchange_runs_on_the_worker_while_its_caller_stays_off_it() {
        let threads = Offloadable::new(Box::pin(async {
            leave_worker().await;
            [on_worker(async { current().id() }).await, current().id()]
        }));
        assert_eq!(threads.await.map(|thread| thread == current().id()), [true, false]);
    }

    #[tokio::test]
    async fn a_panic_off_the_worker_reaches_whoever_polls() {
        let panicking = Offloadable::<()>::new(Box::pin(async {
            leave_worker().await;
            panic!("on purpose");
        }));
        assert!(std::panic::AssertUnwindSafe(panicking).catch_unwind().await.is_err());
    }
}
