//! What reaches a client before its call ends: progress, notifications and questions. A question is a request from
//! server to client: elicitation, sampling or roots. Progress and questions also affect the call's timeout, which
//! reads `CallActivity`.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::futures::Notified;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use crate::memory::{self, MAX_UNCOUNTED_SIZE, Reservation};
use crate::util::crypto::random_id;
use crate::wire::json::Object;
use crate::wire::revision::Question;
use crate::wire::rpc::Answer;

const MAX_EVENTS: usize = 4096;
const MAX_BYTES: usize = 2 << 20;
/// What a queued event takes beside its text.
const EVENT_OVERHEAD: usize = 256;
const MAX_QUESTIONS: u32 = 32;

pub enum Event {
    /// A progress notification's params, without the token, which differs on each hop.
    Progress(Object),
    /// Any other notification: a log message, a list change, a resource update.
    Notice(Cow<'static, str>, Object),
    /// The first event of a `subscriptions/listen` or GET stream, which says which of the requested notifications it
    /// will get.
    Listening(Object),
    Ask(Ask),
    /// The question with this id needs no answer any more.
    Withdrawn(Arc<str>),
}

/// A question for the client, and the way back for its answer.
pub struct Ask {
    pub id: Arc<str>,
    pub question: Question,
    pub answer: oneshot::Sender<Result<Answer, Unanswered>>,
}

/// Why a question got no answer.
#[derive(Debug, Clone, Copy)]
pub enum Unanswered {
    /// The client lacks this capability.
    MissingCapability(&'static str),
    /// The client left, or has too many questions open.
    Gone,
    /// `limits.max_ask` has passed.
    TooSlow,
    /// The answer may have gone to another replica, which can't pass it on.
    RedisDown,
    /// The user has refused an earlier question of the same script.
    RefusedBefore,
    /// A guard has refused the question.
    Withheld,
}

/// Sees the params of each notification and question of a call, on their way to the client.
pub trait MessageFilter: Send + Sync {
    /// It may change them. Returns false if the client must not get the message.
    fn admit(&self, params: &mut Object) -> bool;
}

/// The call was cancelled through `Events::cancel`.
pub struct Cancelled;

/// One request's bounded queue of events. Any task may push, and the request's `Reply` takes.
#[derive(Default)]
pub struct Events {
    state: Mutex<EventQueue>,
    /// Set at the first question, even if the client lacks the capability to answer it.
    was_asked: AtomicBool,
    /// Notified at each question.
    asked: Notify,
}

#[derive(Default)]
struct EventQueue {
    /// Each event with its size, of which `bytes` is the sum.
    queue: VecDeque<(Event, usize)>,
    bytes: usize,
    /// Covers `bytes`, once they are more than a small call's allowance.
    reservation: Reservation,
    waker: Option<Waker>,
    cancelled: bool,
    filter: Option<Arc<dyn MessageFilter>>,
    /// The `Reply` is gone, so nobody will take more events.
    closed: bool,
    /// The capability that the client lacked, if a question could not be put to it.
    missing_capability: Option<&'static str>,
    open_questions: u32,
    /// The open questions, and a script's calls that wait for a person in other ways.
    pause_count: u32,
    /// When the current pause of the timeout began. `None` while there is none.
    paused_since: Option<Instant>,
    paused_for: Duration,
    last_sign_of_life: Option<Instant>,
}

impl EventQueue {
    /// Reserves memory for the events that wait. Returns false if there is no room, and so no more should be queued.
    fn reserve_backlog(&mut self, next: &Event) -> bool {
        let is_dispensable = match next {
            Event::Progress(_) => true,
            Event::Notice(method, _) => method == "notifications/message",
            Event::Listening(_) | Event::Ask(_) | Event::Withdrawn(_) => false,
        };
        self.bytes <= MAX_UNCOUNTED_SIZE
            || (!is_dispensable || memory::has_room_for_backlog())
                && self.reservation.resize(self.bytes).is_ok()
    }

    fn release_backlog(&mut self) {
        self.reservation = Reservation::default();
        self.queue.shrink_to_fit();
    }
}

/// The progress and questions of a call so far, which restart or pause its timeout.
pub struct CallActivity {
    /// A question is open, so the timeout is paused.
    pub is_paused: bool,
    /// The time spent on questions that have been closed.
    pub paused_for: Duration,
    /// The last progress or answer, which restarts the timeout.
    pub last_sign_of_life: Option<Instant>,
}

impl Events {
    pub fn set_filter(&self, filter: Option<Arc<dyn MessageFilter>>) {
        self.state.lock().filter = filter;
    }

    /// Passes a message's params through the filter, if there is one.
    pub fn admits(&self, params: &mut Object) -> bool {
        let filter = self.state.lock().filter.clone();
        filter.is_none_or(|filter| filter.admit(params))
    }

    /// Queues an event. If the queue is full, the event is dropped, unless it is a question.
    pub fn push(&self, mut event: Event) {
        let is_admitted = match &mut event {
            Event::Progress(params) | Event::Notice(_, params) => self.admits(params),
            Event::Listening(_) | Event::Ask(_) | Event::Withdrawn(_) => true,
        };
        let size = match &event {
            Event::Progress(params) | Event::Notice(_, params) => params.byte_len() + EVENT_OVERHEAD,
            Event::Listening(_) | Event::Ask(_) | Event::Withdrawn(_) => 0,
        };
        let mut state = self.state.lock();
        if matches!(event, Event::Progress(_)) {
            state.last_sign_of_life = Some(Instant::now());
        }
        if state.closed || !is_admitted {
            return;
        }
        let full =
            state.queue.len() >= MAX_EVENTS || state.bytes >= MAX_BYTES || !state.reserve_backlog(&event);
        if !full || matches!(event, Event::Ask(_)) {
            state.bytes += size;
            state.queue.push_back((event, size));
            let waker = state.waker.take();
            drop(state);
            if let Some(waker) = waker {
                waker.wake();
            }
        }
    }

    pub fn notify(&self, method: impl Into<Cow<'static, str>>, params: Object) {
        self.push(Event::Notice(method.into(), params));
    }

    /// Tells a listening stream what it was granted, ahead of any notification that has come in the meantime.
    pub fn acknowledge(&self, params: Object) {
        self.state.lock().queue.push_front((Event::Listening(params), 0));
    }

    /// Whether the queue is half full, so that the task that reads this call's upstream should yield to the door.
    pub fn is_backed_up(&self) -> bool {
        let state = self.state.lock();
        state.queue.len() >= MAX_EVENTS / 2 || state.bytes >= MAX_BYTES / 2
    }

    /// Cancels the call from any task: its `Reply` ends at its next poll.
    pub fn cancel(&self) {
        let mut state = self.state.lock();
        state.cancelled = true;
        let waker = state.waker.take();
        drop(state);
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    /// Takes the next event. If there is none, `waker` is woken when one comes.
    pub(super) fn take(&self, waker: Option<&Waker>) -> Result<Option<Event>, Cancelled> {
        let mut state = self.state.lock();
        if state.cancelled {
            return Err(Cancelled);
        }
        let Some((event, size)) = state.queue.pop_front() else {
            if waker.is_some_and(|waker| !state.waker.as_ref().is_some_and(|known| known.will_wake(waker))) {
                state.waker = waker.cloned();
            }
            return Ok(None);
        };
        state.bytes -= size;
        if state.queue.is_empty() {
            state.release_backlog();
        }
        Ok(Some(event))
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        // Dropping a question wakes whoever asked it, so that happens outside the lock.
        let unread = std::mem::take(&mut state.queue);
        state.release_backlog();
        let waker = state.waker.take();
        drop(state);
        drop((unread, waker));
    }

    pub fn is_open(&self) -> bool {
        !self.state.lock().closed
    }

    pub fn activity(&self) -> CallActivity {
        let state = self.state.lock();
        CallActivity {
            is_paused: state.pause_count > 0,
            paused_for: state.paused_for,
            last_sign_of_life: state.last_sign_of_life,
        }
    }

    pub(super) fn pause(&self) -> Pause<'_> {
        let mut state = self.state.lock();
        state.pause_count += 1;
        state.paused_since.get_or_insert_with(Instant::now);
        Pause(self)
    }

    /// All the time that a question has been open, up to now.
    pub fn time_paused(&self) -> Duration {
        let state = self.state.lock();
        state.paused_for + state.paused_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Whether the call's result may depend on the user, who was asked or could not be.
    pub fn was_asked(&self) -> bool {
        self.was_asked.load(SeqCst)
    }

    /// A future that completes at the next question, even if it is first polled after that question came.
    pub fn next_question(&self) -> Notified<'_> {
        self.asked.notified()
    }

    pub async fn until_asked(&self) {
        let asked = self.asked.notified();
        if !self.was_asked() {
            asked.await;
        }
    }

    /// The capability that the client lacked, if a question could not be put to it.
    pub fn missing_capability(&self) -> Option<&'static str> {
        self.state.lock().missing_capability
    }

    /// Records that the call has a question for the user. `missing_capability` is set if the client can't be asked
    /// it.
    pub fn mark_asked(&self, missing_capability: Option<&'static str>) {
        if missing_capability.is_some() {
            self.state.lock().missing_capability = missing_capability;
        }
        self.was_asked.store(true, SeqCst);
        self.asked.notify_waiters();
    }

    pub(super) async fn ask(&self, mut question: Question, timeout: Duration) -> Result<Answer, Unanswered> {
        if !self.admits(&mut question.params) {
            return Err(Unanswered::Withheld);
        }
        let mut open = OpenQuestion::new(self).ok_or(Unanswered::Gone)?;
        let (answer, answered) = oneshot::channel();
        self.push(Event::Ask(Ask { id: open.id.clone(), question, answer }));
        let answer = tokio::time::timeout(timeout, answered).await.map_err(|_| Unanswered::TooSlow)?;
        open.is_answered = !matches!(answer, Ok(Err(_)));
        answer.unwrap_or(Err(Unanswered::Gone))
    }
}

/// Pauses the call's timeout while it lives.
pub struct Pause<'a>(&'a Events);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.pause_count -= 1;
        if state.pause_count == 0
            && let Some(since) = state.paused_since.take()
        {
            state.paused_for += since.elapsed();
            state.last_sign_of_life = Some(Instant::now());
        }
    }
}

/// Pauses the call's timeout while it lives, and withdraws the question if no answer came.
struct OpenQuestion<'a> {
    pause: Pause<'a>,
    id: Arc<str>,
    is_answered: bool,
}

impl OpenQuestion<'_> {
    fn new(events: &Events) -> Option<OpenQuestion<'_>> {
        let mut state = events.state.lock();
        if state.open_questions >= MAX_QUESTIONS {
            return None;
        }
        state.open_questions += 1;
        drop(state);
        Some(OpenQuestion { pause: events.pause(), id: random_id().into(), is_answered: false })
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        let events = self.pause.0;
        events.state.lock().open_questions -= 1;
        if !self.is_answered {
            events.push(Event::Withdrawn(self.id.clone()));
        }
    }
}
