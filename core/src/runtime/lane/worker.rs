//! The threads of a pool lane: taking work, keeping one spare, and retiring.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::{Lane, Leader, SLOW, Shared, State, Work};
use crate::runtime::Generation;
use crate::runtime::seat::TICK;

/// How long a pool keeps a thread beyond its two spare ones.
const RETIRE_AFTER: Duration = Duration::from_secs(10);

impl<E: Work> Lane<E> {
    /// A place in the pool, for a thread that is about to start.
    pub fn worker(&self) -> Worker<E> {
        let mut state = self.0.lock();
        state.threads += 1;
        Worker { lane: self.0.clone(), began: None, generation: state.generation }
    }
}

pub enum Next<E: Work> {
    Event(E),
    /// Start a thread for this worker, and ask again. A pool always keeps one thread free.
    Spawn(Worker<E>),
    /// End this thread.
    Retire,
}

/// One thread's place in a pool. Asking for an event says that the last one has been dealt with.
pub struct Worker<E: Work> {
    lane: Arc<Shared<E>>,
    began: Option<Instant>,
    generation: Generation,
}

impl<E: Work> Worker<E> {
    fn finish(&mut self, state: &mut State<E>, now: Instant) {
        if let Some(began) = self.began.take() {
            state.busy -= 1;
            state.slow = now - began > SLOW;
            state.fresh = state.fresh.filter(|fresh| *fresh != began);
        }
    }

    fn may_take(&self, state: &State<E>) -> bool {
        !state.queue.is_empty() && state.busy.saturating_sub(state.excused) < self.lane.max_busy
    }

    fn take(&mut self, state: &mut State<E>, now: Instant) -> Option<E> {
        let event = state.take()?;
        state.busy += 1;
        (self.began, state.fresh) = (Some(now), Some(now));
        if !state.queue.is_empty() {
            self.lane.attend(state);
        } else if state.slow && state.leader == Leader::None && state.coming == 0 && state.has_sources() {
            state.unpark();
        }
        Some(event)
    }

    /// The next event if one can be had without waiting or starting a thread.
    pub fn try_next(&mut self) -> Option<E> {
        let (lane, now) = (self.lane.clone(), Instant::now());
        let mut state = self.generation.is_current().then(|| lane.lock())?;
        self.finish(&mut state, now);
        (self.may_take(&state) && state.threads > state.busy + 1).then(|| self.take(&mut state, now))?
    }

    #[expect(clippy::should_implement_trait, reason = "it has three outcomes, and blocks")]
    pub fn next(&mut self) -> Next<E> {
        let (lane, since) = (self.lane.clone(), Instant::now());
        let Some(mut state) = self.generation.is_current().then(|| lane.lock()) else { return Next::Retire };
        self.finish(&mut state, since);
        let mut now = since;
        loop {
            let free = state.threads - state.busy;
            if self.may_take(&state) {
                if free == 1 {
                    state.threads += 1;
                    return Next::Spawn(Worker { lane: lane.clone(), began: None, generation: self.generation });
                }
                if let Some(event) = self.take(&mut state, now) {
                    return Next::Event(event);
                }
            }
            let extra = free > 2 && (state.leader != Leader::None || !state.has_sources());
            if state.closed {
                return Next::Retire;
            }
            if extra && now - since >= RETIRE_AFTER {
                crate::runtime::memory::give_back();
                return Next::Retire;
            }
            lane.idle(&mut state, extra.then_some(RETIRE_AFTER));
            now = Instant::now();
        }
    }

    /// Serves the pool on this thread and on more as they are needed, until the lane is closed.
    pub fn run(mut self, handle: Arc<dyn Fn(E) + Send + Sync>) {
        loop {
            match self.next() {
                Next::Event(event) => handle(event),
                Next::Spawn(worker) => {
                    let handle = handle.clone();
                    if thread::Builder::new().name("ferrule-worker".into()).spawn(|| worker.run(handle)).is_err() {
                        // Out of threads for now: do not ask again in a tight loop.
                        thread::sleep(TICK);
                    }
                }
                Next::Retire => return,
            }
        }
    }
}

impl<E: Work> Drop for Worker<E> {
    fn drop(&mut self) {
        if self.generation.is_current() {
            let lane = self.lane.clone();
            let mut state = lane.lock();
            self.finish(&mut state, Instant::now());
            state.threads -= 1;
            if !state.queue.is_empty() {
                lane.attend(&mut state);
            }
        }
    }
}
