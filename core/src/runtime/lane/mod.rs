//! A queue of work for the host, whose threads read the wire while they wait on it.
//!
//! Of the threads that wait, one *leads*: it reads the lane's sources, and runs what it finds itself. The others are
//! parked. They are woken only when handlers prove slow or work goes stale, because for quick handlers a hand-over costs
//! more than it gains.

mod worker;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use self::worker::{Next, Worker};
use super::seat::{self, Seat, Source, TICK};
use super::sys::{self, Bell, Descriptor, Group};
use super::{Generation, Pipe, Reactor};

/// A handler that takes longer than this is worth a thread of its own.
const SLOW: Duration = Duration::from_millis(1);

/// What a lane carries.
pub trait Work: Send + 'static {
    /// Nobody wants it done any more, so it is dropped instead of handed out.
    fn is_stale(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Leader {
    None,
    Polling,
    Driving,
    /// It is awake, and looks at the queue next.
    Reading,
}

struct State<E> {
    generation: Generation,
    queue: VecDeque<E>,
    closed: bool,
    pipes: Arc<[Arc<Pipe>]>,
    reactor: Option<Arc<Reactor>>,
    bell: Option<Arc<Bell>>,
    group: Option<Group>,
    rung: bool,
    leader: Leader,
    parked: Vec<Thread>,
    /// Threads that have been woken or started, and have not looked at the queue yet.
    coming: usize,
    threads: usize,
    busy: usize,
    /// Busy threads that only wait for an answer, and so do not count against the pool's size.
    excused: usize,
    slow: bool,
    /// When the newest running handler began.
    fresh: Option<Instant>,
    taken: u64,
    watched: bool,
}

impl<E: Work> State<E> {
    fn new(closed: bool) -> Self {
        Self {
            generation: Generation::now(),
            queue: VecDeque::new(),
            closed,
            pipes: Arc::new([]),
            reactor: None,
            bell: None,
            group: None,
            rung: false,
            leader: Leader::None,
            parked: Vec::new(),
            coming: 0,
            threads: 0,
            busy: 0,
            excused: 0,
            slow: false,
            fresh: None,
            taken: 0,
            watched: false,
        }
    }

    fn bell(&mut self) -> io::Result<Arc<Bell>> {
        Ok(match &self.bell {
            Some(bell) => bell.clone(),
            None => self.bell.insert(Arc::new(Bell::new()?)).clone(),
        })
    }

    fn ring(&mut self) {
        if let Some(bell) = self.bell.as_ref().filter(|_| !self.rung) {
            bell.ring();
            self.rung = true;
        }
    }

    fn silence(&mut self) {
        if let Some(bell) = self.bell.as_ref().filter(|_| self.rung) {
            bell.clear();
            self.rung = false;
        }
    }

    fn unpark(&mut self) -> bool {
        let thread = self.parked.pop();
        self.coming += usize::from(thread.is_some());
        thread.inspect(Thread::unpark).is_some()
    }

    fn take(&mut self) -> Option<E> {
        std::iter::from_fn(|| self.queue.pop_front()).inspect(|_| self.taken += 1).find(|event| !event.is_stale())
    }

    fn has_sources(&self) -> bool {
        !self.pipes.is_empty() || self.reactor.is_some()
    }
}

struct Shared<E> {
    state: Mutex<State<E>>,
    polled: bool,
    max_busy: usize,
    /// Calls a leader back from a reactor.
    recall: Notify,
}

pub struct Lane<E>(Arc<Shared<E>>);

impl<E> Clone for Lane<E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<E: Work> Shared<E> {
    fn lock(&self) -> MutexGuard<'_, State<E>> {
        let mut state = self.state.lock();
        if !state.generation.is_current() {
            // The threads, descriptors and work are the parent's.
            let fresh = State::new(state.closed);
            std::mem::forget(std::mem::replace(&mut *state, fresh));
        }
        state
    }

    /// Makes the leader, if there is one, look at the lane again.
    fn interrupt(&self, state: &mut State<E>) -> bool {
        match state.leader {
            Leader::None => return false,
            Leader::Polling => state.ring(),
            Leader::Driving => {
                self.recall.notify_one();
                state.leader = Leader::Reading;
            }
            Leader::Reading => {}
        }
        true
    }

    /// Sees to it that the queue is not left waiting.
    fn attend(self: &Arc<Self>, state: &mut State<E>) {
        if state.leader == Leader::Reading || state.coming > 0 {
            return;
        }
        if self.polled {
            return state.ring();
        }
        if self.interrupt(state) {
            return;
        }
        if state.slow || state.fresh.is_none_or(|began| began.elapsed() > SLOW) {
            state.unpark();
        } else if !std::mem::replace(&mut state.watched, true) {
            super::spawn(self.clone().watch());
        }
    }

    /// Wakes another thread whenever an event has waited for a whole tick.
    async fn watch(self: Arc<Self>) {
        loop {
            let due = {
                let state = self.lock();
                state.taken + state.queue.len() as u64
            };
            super::sleep(TICK).await;
            let mut state = self.lock();
            if state.taken < due {
                state.slow = true;
                let _ = self.interrupt(&mut state) || state.unpark();
            }
            if state.queue.is_empty() || state.taken < due {
                state.watched = false;
                return;
            }
        }
    }

    /// Waits until there may be something to take, as the leader if one is needed.
    fn idle(&self, state: &mut MutexGuard<'_, State<E>>, time: Option<Duration>) {
        let bell = (state.leader == Leader::None && state.has_sources()).then(|| state.bell().ok()).flatten();
        let Some(bell) = bell else {
            let me = thread::current();
            let id = me.id();
            state.parked.push(me);
            MutexGuard::unlocked(state, || time.map_or_else(thread::park, thread::park_timeout));
            match state.parked.iter().rposition(|thread| thread.id() == id) {
                Some(index) => drop(state.parked.remove(index)),
                None => state.coming = state.coming.saturating_sub(1),
            }
            return;
        };
        let pipes = state.pipes.clone();
        match state.reactor.clone().filter(|_| pipes.is_empty()) {
            Some(reactor) => {
                state.leader = Leader::Driving;
                let recalled = async {
                    match time {
                        Some(time) => drop(tokio::time::timeout(time, self.recall.notified()).await),
                        None => self.recall.notified().await,
                    }
                };
                MutexGuard::unlocked(state, move || reactor.visit(recalled));
            }
            None => {
                state.leader = Leader::Polling;
                MutexGuard::unlocked(state, move || {
                    pipes.iter().for_each(Pipe::flush);
                    let descriptors = pipes.iter().map(|pipe| pipe.descriptor()).chain([bell.descriptor()]);
                    sys::wait(descriptors, time, |index| {
                        self.lock().leader = Leader::Reading;
                        pipes.get(index).inspect(|pipe| pipe.visit());
                    });
                });
                state.silence();
            }
        }
        state.leader = Leader::None;
    }
}

impl<E: Work> Seat for Shared<E> {
    fn add(&self, source: Source) -> bool {
        let mut state = self.lock();
        match source {
            _ if state.closed => return false,
            Source::Pipe(pipe) => {
                if self.polled && state.group.as_ref().is_none_or(|group| group.set(pipe.descriptor(), true).is_err()) {
                    return false;
                }
                state.pipes = state.pipes.iter().cloned().chain([pipe]).collect();
            }
            Source::Reactor(_) if self.polled || state.reactor.is_some() => return false,
            Source::Reactor(reactor) => state.reactor = Some(reactor),
        }
        let _ = self.polled || self.interrupt(&mut state) || state.unpark();
        true
    }

    fn remove(&self, source: &Source) {
        let mut state = self.lock();
        match source {
            Source::Pipe(pipe) => {
                state.group.as_ref().inspect(|group| drop(group.set(pipe.descriptor(), false)));
                state.pipes = state.pipes.iter().filter(|other| !Arc::ptr_eq(other, pipe)).cloned().collect();
            }
            Source::Reactor(_) => state.reactor = None,
        }
        self.interrupt(&mut state);
    }

    fn will_flush(&self) -> bool {
        let mut state = self.lock();
        if self.polled && state.leader == Leader::None {
            state.ring();
        }
        self.polled || !state.queue.is_empty() && !state.slow
    }

    fn is_polled(&self) -> bool {
        self.polled
    }
}

impl<E: Work> Lane<E> {
    fn new(polled: bool, max_busy: usize) -> Self {
        Self(Arc::new(Shared { state: Mutex::new(State::new(false)), polled, max_busy, recall: Notify::new() }))
    }

    /// For an event loop: watch [`descriptor`](Self::descriptor), then [`drain`](Self::drain).
    pub fn polled() -> Self {
        Self::new(true, usize::MAX)
    }

    /// For a thread that blocks in [`wait`](Self::wait).
    pub fn blocking() -> Self {
        Self::new(false, usize::MAX)
    }

    /// For [`Worker`] threads, of which `max` may be in handlers at once.
    pub fn pool(max: usize) -> Self {
        Self::new(false, max.max(1))
    }

    pub fn is_polled(&self) -> bool {
        self.0.polled
    }

    /// Readable while a polled lane has work. It stays open as long as the lane exists.
    pub fn descriptor(&self) -> io::Result<Descriptor> {
        let mut state = self.0.lock();
        if let Some(group) = &state.group {
            return Ok(group.descriptor());
        }
        let group = Group::new(&*state.bell()?)?;
        if !state.queue.is_empty() {
            state.ring();
        }
        Ok(state.group.insert(group).descriptor())
    }

    /// Reads what has arrived and moves every waiting event into `events`. Never blocks.
    pub fn drain(&self, events: &mut Vec<E>) {
        let mut state = self.0.lock();
        state.silence();
        if !state.pipes.is_empty() {
            state.leader = Leader::Reading;
            let pipes = state.pipes.clone();
            MutexGuard::unlocked(&mut state, || match &*pipes {
                [only] => only.visit(),
                _ => sys::wait(pipes.iter().map(|pipe| pipe.descriptor()), Some(Duration::ZERO), |index| {
                    pipes[index].visit()
                }),
            });
            state.leader = Leader::None;
            MutexGuard::unlocked(&mut state, move || pipes.iter().for_each(Pipe::flush));
        }
        events.extend(std::iter::from_fn(|| state.take()));
    }

    /// The next event, or `None` if `time` passes or the lane is closed.
    pub fn wait(&self, time: Option<Duration>) -> Option<E> {
        let deadline = time.and_then(|time| Instant::now().checked_add(time));
        let mut state = self.0.lock();
        let mut last = false;
        loop {
            if let Some(event) = state.take() {
                if !state.queue.is_empty() {
                    self.0.attend(&mut state);
                }
                return Some(event);
            }
            if state.closed || last {
                return None;
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            last = left == Some(Duration::ZERO);
            self.0.idle(&mut state, left);
        }
    }

    /// Queues an event; a closed lane drops it.
    pub fn push(&self, event: E) {
        self.push_below(usize::MAX, event);
    }

    /// Queues an event unless `limit` are waiting already.
    pub fn push_below(&self, limit: usize, event: E) {
        let mut state = self.0.lock();
        if state.closed || state.queue.len() >= limit {
            drop(state);
            return drop(event);
        }
        state.queue.push_back(event);
        self.0.attend(&mut state);
    }

    /// Queues a call, and has this lane read the source that it came from.
    pub fn push_call(&self, event: E) {
        seat::claim(Arc::as_ptr(&self.0) as usize, || self.0.clone());
        self.push(event);
    }

    /// Runs `work`, and has this lane read the replies to the requests that it sends.
    pub fn originate<R>(&self, work: impl FnOnce() -> R) -> R {
        seat::originating(self.0.clone(), work)
    }

    /// A handler of this lane starts or stops waiting for an answer.
    pub fn excuse(&self, waiting: bool) {
        let mut state = self.0.lock();
        state.excused = if waiting { state.excused + 1 } else { state.excused.saturating_sub(1) };
        if waiting && !self.0.polled && state.coming == 0 {
            state.fresh = None;
            // Another thread must read the answer, and may now take what the pool had no room for.
            let _ = state.leader != Leader::None && (state.queue.is_empty() || self.0.interrupt(&mut state))
                || state.unpark();
        }
    }

    /// Ends every wait, and drops what is queued and what comes later.
    pub fn close(&self) {
        let mut state = self.0.lock();
        state.closed = true;
        while state.unpark() {}
        self.0.interrupt(&mut state);
        let (events, pipes, reactor) = (std::mem::take(&mut state.queue), state.pipes.clone(), state.reactor.clone());
        drop(state);
        pipes.iter().for_each(|pipe| pipe.seat(None));
        reactor.inspect(|reactor| reactor.seat(None));
        drop(events);
    }
}
