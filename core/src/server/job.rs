//! The life of one logical call: where its answer goes, its deadline, and its one end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::ask::Questions;
use super::entry::{Kind, Registered};
use super::guards::{CacheKey, Permit};
use super::reply::Checked;
use super::round::Round;
use super::session::{self, Key, Session};
use super::tasks::Task;
use super::{Call, Core, Reply, reply};
use crate::audit::Outcome;
use crate::protocol::headers;
use crate::wire::json::{self, Json};
use crate::wire::write;
use crate::{Error, ErrorKind, Result, code, runtime};

/// What admission found out.
#[derive(Default)]
pub(super) struct Setup {
    /// In place of the request's own `arguments`.
    pub arguments: Option<Json>,
    /// What earlier rounds of a replayed call were told.
    pub answers: Option<Json>,
    pub own_state: Option<String>,
    pub cache_key: Option<CacheKey>,
    pub permit: Option<Permit>,
    /// The number of the middleware that this job runs.
    pub middleware: u64,
}

/// Where the call's next message goes.
pub(super) enum Place {
    Attached(Arc<Round>),
    /// The client has our questions, and will come back with this ticket.
    Parked(u64),
    Task(Arc<Task>),
    Ended,
}

pub(super) struct State {
    pub place: Place,
    pub questions: Option<Box<Questions>>,
    pub last_progress: f64,
    pub launched: bool,
    asked: bool,
    pub cancelled: bool,
    /// Middleware has passed the request on, so the call within keeps the record.
    pub passed_on: bool,
    permit: Option<Permit>,
    waits: usize,
    /// The time that has been spent waiting for answers, and when the current wait began.
    waited: (Duration, Instant),
}

pub(super) struct Job {
    pub id: u64,
    pub core: Arc<Core>,
    pub entry: Arc<Registered>,
    pub first: Arc<Round>,
    pub setup: Setup,
    pub state: Mutex<State>,
    /// Live [`Call`]s. When the last goes unfinished, the job fails.
    pub handles: AtomicUsize,
    ended: AtomicBool,
    released: AtomicBool,
    began: Instant,
    /// A handler that forks must not answer from the child.
    pub generation: runtime::Generation,
    changed: Notify,
}

/// While this lives the call waits for a person or another handler: its thread does not count against the pool.
pub(super) struct Waiting<'a> {
    job: &'a Job,
    stops_clock: bool,
    has_thread: bool,
}

impl Job {
    /// `None` if the session has closed meanwhile.
    pub fn begin(core: &Arc<Core>, entry: Arc<Registered>, round: Round, mut setup: Setup) -> Result<Option<Call>> {
        let (first, began) = (Arc::new(round), Instant::now());
        let state = State {
            place: Place::Attached(first.clone()),
            questions: None,
            last_progress: f64::NEG_INFINITY,
            launched: false,
            asked: false,
            cancelled: false,
            passed_on: false,
            permit: setup.permit.take(),
            waits: 0,
            waited: (Duration::ZERO, began),
        };
        let job = Arc::new(Self {
            id: session::serial(),
            core: core.clone(),
            entry,
            first,
            setup,
            state: Mutex::new(state),
            handles: AtomicUsize::new(1),
            ended: AtomicBool::new(false),
            released: AtomicBool::new(false),
            began,
            generation: runtime::Generation::now(),
            changed: Notify::new(),
        });
        core.jobs.lock().insert(job.id, job.clone());
        let tracked = job.track(&job.first);
        if !matches!(tracked, Ok(true)) {
            core.jobs.lock().remove(&job.id);
            return tracked.map(|_| None);
        }
        core.held.fetch_add(1, Ordering::Relaxed);
        Ok(Some(Call { job }))
    }

    /// Lets the session cancel this job by `round`'s id. False if the session has closed.
    pub fn track(self: &Arc<Self>, round: &Round) -> Result<bool> {
        if round.id().is_none() {
            return Ok(true);
        }
        let mut session = round.origin.session.state.lock();
        if session.closed {
            drop(session);
            round.origin.sink.abandon();
            return Ok(false);
        }
        match session.calls.entry(round.key.clone()) {
            std::collections::hash_map::Entry::Vacant(free) => free.insert(self.clone()),
            _ => return Err(Error::rpc(code::INVALID_REQUEST, "This id belongs to a request that is still in flight")),
        };
        Ok(true)
    }

    /// The handler is about to start. False if the call has ended already.
    pub fn launch(self: &Arc<Self>) -> bool {
        let mut state = self.state.lock();
        state.launched = !self.has_ended();
        let launched = state.launched;
        drop(state);
        if let Some(timeout) = self.entry.options.timeout.filter(|_| launched) {
            runtime::run(self.clone().keep_deadline(timeout));
        }
        launched
    }

    async fn keep_deadline(self: Arc<Self>, timeout: Duration) {
        loop {
            let changed = self.changed.notified();
            let deadline = {
                let state = self.state.lock();
                (state.waits == 0).then(|| self.began + timeout.min(crate::seconds::FOREVER) + state.waited.0)
            };
            match deadline {
                _ if self.has_ended() => return,
                Some(deadline) if deadline <= Instant::now() => break,
                Some(deadline) => {
                    tokio::select! { biased; () = changed => {}, () = runtime::sleep_until(deadline) => {} }
                }
                None => changed.await,
            }
        }
        let message = format!("{} timed out: its timeout is {timeout:?}", self.entry.name);
        self.end(self.state.lock(), Some(Error::new(ErrorKind::Timeout, message).into()), Some(Outcome::Timeout));
    }

    /// Whether the result may depend on an answer from the client.
    pub fn has_asked(&self) -> bool {
        self.state.lock().asked
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }

    pub async fn ended(&self) {
        loop {
            let changed = self.changed.notified();
            if self.has_ended() {
                return;
            }
            changed.await;
        }
    }

    pub fn waiting(&self, stops_clock: bool) -> Waiting<'_> {
        let mut state = self.state.lock();
        if stops_clock {
            if state.waits == 0 {
                state.waited.1 = Instant::now();
            }
            state.waits += 1;
            state.asked = true;
        }
        let has_thread = state.launched;
        drop(state);
        if has_thread {
            self.entry.handler.waiting(true);
        }
        Waiting { job: self, stops_clock, has_thread }
    }

    /// The client has given up the request `key`. That ends the job only if it is still the one that it answers to.
    pub fn hang_up(self: &Arc<Self>, session: &Session, key: &Key) {
        let state = self.state.lock();
        if matches!(&state.place, Place::Attached(round) if round.key == *key && std::ptr::eq(&*round.origin.session, session))
        {
            self.end(state, None, Some(Outcome::Cancelled));
        }
    }

    /// Ends the job over its handler's head, with `error` or with no answer at all.
    pub fn abort(self: &Arc<Self>, error: Option<Error>, outcome: Outcome) {
        self.end(self.state.lock(), error.map(Checked::from), Some(outcome));
    }

    pub fn refuse(self: &Arc<Self>, error: &Error) {
        self.abort(Some(error.clone()), Outcome::Refused);
    }

    /// Takes the job's place, so that nobody else can end it. `None` if somebody has.
    pub fn claim(&self, mut state: MutexGuard<'_, State>, cancelled: bool) -> Option<Place> {
        let place = std::mem::replace(&mut state.place, Place::Ended);
        if matches!(place, Place::Ended) {
            return None;
        }
        state.cancelled = cancelled;
        self.ended.store(true, Ordering::Release);
        let (questions, launched) = (state.questions.take(), state.launched);
        drop(state);
        drop(questions);
        let registered = self.core.jobs.lock().remove(&self.id);
        drop(registered);
        if cancelled && launched {
            self.entry.handler.cancelled(self.id);
        }
        runtime::scope(|| self.changed.notify_waiters());
        Some(place)
    }

    /// `forced` is the outcome of an end that is not the handler's own.
    pub fn end(self: &Arc<Self>, state: MutexGuard<'_, State>, reply: Option<Checked<'_>>, forced: Option<Outcome>) {
        let Some(place) = self.claim(state, forced.is_some()) else { return };
        let Some(checked) = reply else {
            self.record(Outcome::Cancelled, 0);
            return match place {
                Place::Attached(round) => round.abandon(),
                Place::Parked(ticket) => self.core.parked.forget(ticket),
                Place::Task(task) => task.end(&self.core, None),
                Place::Ended => {}
            };
        };
        // The result is written straight into the message that carries it.
        let mut out = String::new();
        runtime::memory::reserve(&mut out, checked.reply.size_hint() + self.core.result_tail.len());
        match &place {
            Place::Attached(round) => write::push_result_start(&mut out, round.id().unwrap_or("0")),
            _ => out.push('{'),
        }
        let failure =
            if matches!(checked.reply, Reply::InvalidArguments(_)) { Outcome::Refused } else { Outcome::Error };
        let rendered = reply::render(self, checked, &mut out);
        let outcome = if matches!(rendered, Ok(false)) { Outcome::Ok } else { failure };
        self.record(forced.unwrap_or(outcome), out.len());
        match (place, rendered) {
            (Place::Attached(round), Ok(_)) => round.reply(write::close(out)),
            (Place::Attached(round), Err(error)) => round.fail(&error),
            (Place::Parked(ticket), rendered) => {
                self.core.parked.leave(ticket, rendered.map(|_| Json::trusted(out + "}")))
            }
            (Place::Task(task), rendered) => task.end(&self.core, Some(rendered.map(|_| Json::trusted(out + "}")))),
            (Place::Ended, _) => {}
        }
    }

    /// The handler is done with the job, which may be long after its end: only now does it stop counting against limits.
    pub fn release(&self) {
        if !self.released.swap(true, Ordering::Relaxed) {
            self.core.held.fetch_sub(1, Ordering::Relaxed);
            if self.entry.options.max_concurrency.is_some() {
                self.state.lock().permit = None;
            }
        }
    }

    pub fn arguments(&self) -> &str {
        self.setup.arguments.as_ref().map_or(self.first.arguments(), Json::as_str)
    }

    /// The tool, prompt or URI that was asked for.
    pub fn subject(&self) -> std::borrow::Cow<'_, str> {
        match self.entry.options.kind {
            Kind::Tool | Kind::Prompt => self.entry.name.as_str().into(),
            _ => headers::name_member(self.first.method())
                .and_then(|member| json::text_of(self.first.params(), member))
                .unwrap_or_default(),
        }
    }

    fn record(&self, outcome: Outcome, result_size: usize) {
        let (method, kind) = (self.first.method(), self.entry.options.kind);
        let (entry, outcome) = match kind {
            Kind::Tool | Kind::Prompt | Kind::Resource => (Some(&*self.entry), outcome),
            _ if !matches!(method, "tools/call" | "prompts/get" | "resources/read") || self.state.lock().passed_on => {
                return;
            }
            Kind::Middleware if outcome == Outcome::Error => (None, Outcome::Refused),
            _ => (None, outcome),
        };
        self.core.record(
            &self.first.origin,
            method,
            &self.subject(),
            entry,
            (outcome, self.began.elapsed()),
            (self.first.arguments(), result_size),
        );
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.has_thread {
            self.job.entry.handler.waiting(false);
        }
        if self.stops_clock {
            let mut state = self.job.state.lock();
            state.waits -= 1;
            if state.waits == 0 {
                let (before, since) = state.waited;
                state.waited.0 = before + since.elapsed();
            }
            drop(state);
            self.job.changed.notify_waiters();
        }
    }
}
