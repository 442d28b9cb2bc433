//! Takes events from the core's lanes and runs the C functions that they name.
//!
//! It owns the table from keys to callbacks, the operations in flight, and a pool's threads. Nothing is called or
//! dropped while `state` is locked, because either may run C code that calls back in.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::{Duration, Instant};

use ferrule::embed::{Event, Lane, Next, Worker};
use ferrule::{Delivery, Error, ErrorKind, Json};
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use crate::callbacks::{Callback, Callbacks};
use crate::error::quietly;
use crate::op::Pending;

/// What C threads get by default on Linux; Rust's 2 MiB would surprise a handler with a large buffer on its stack.
const STACK_SIZE: usize = 8 << 20;

/// Which of a pool's two lanes. On a polled lane they are the same one.
#[derive(Clone, Copy)]
pub enum Side {
    /// Handlers and questions, which run side by side.
    Workers,
    /// Notices and completions, which one thread runs in order.
    Ordered,
}

impl Side {
    pub fn of(callback: &Callback) -> Self {
        if callback.is_notice() { Self::Ordered } else { Self::Workers }
    }
}

pub struct Dispatcher {
    lanes: [Lane; 2],
    polled: bool,
    /// For each side, the process in which its first thread was started, or 0.
    started: [AtomicU32; 2],
    state: Mutex<State>,
    left: Condvar,
}

#[derive(Default)]
struct State {
    closed: bool,
    last_key: u64,
    callbacks: HashMap<u64, Arc<Callback>>,
    pending: HashMap<u64, Pending>,
    /// Pool threads that are alive, and calls to `dispatch` that have not returned.
    inside: usize,
    threads: Vec<JoinHandle<()>>,
    /// The thread that made a polled lane, or last dispatched it.
    poller: Option<ThreadId>,
}

thread_local! {
    /// The dispatchers that count this thread as inside, so that closing one from its own callback waits for the others
    /// only.
    static ENTERED: RefCell<Vec<*const Dispatcher>> = const { RefCell::new(Vec::new()) };
}

pub fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the object has been freed, or its lane closed")
}

impl Dispatcher {
    pub fn polled() -> Arc<Self> {
        let lane = Lane::polled();
        Self::new([lane.clone(), lane], Some(thread::current().id()))
    }

    pub fn pool(threads: usize) -> Arc<Self> {
        Self::new([Lane::pool(threads), Lane::pool(1)], None)
    }

    fn new(lanes: [Lane; 2], poller: Option<ThreadId>) -> Arc<Self> {
        let state = Mutex::new(State { poller, ..State::default() });
        Arc::new(Self { lanes, polled: poller.is_some(), started: Default::default(), state, left: Condvar::new() })
    }

    pub fn lanes(&self) -> Vec<Lane> {
        self.lanes.to_vec()
    }

    pub fn lane(&self, side: Side) -> &Lane {
        &self.lanes[side as usize]
    }

    pub fn polled_lane(&self) -> Result<&Lane, Error> {
        self.polled
            .then(|| &self.lanes[0])
            .ok_or_else(|| Error::invalid("this lane is a pool, which dispatches itself"))
    }

    /// A wait on the thread that must dispatch what it waits for would never end.
    pub fn may_block(&self) -> Result<(), Error> {
        if self.polled && self.state.lock().poller == Some(thread::current().id()) {
            return Err(Error::invalid(
                "this would block the thread that dispatches its lane: use a `_start` function and a callback",
            ));
        }
        Ok(())
    }

    pub fn insert(&self, callback: Arc<Callback>) -> Result<u64, Error> {
        self.enter(callback, |state| &mut state.callbacks).map_err(|_| closed())
    }

    pub fn expect(&self, pending: Pending) -> Result<u64, Error> {
        self.enter(pending, |state| &mut state.pending).map_err(|_| closed())
    }

    /// Stores `value` under a new key. A closed dispatcher hands it back, to be dropped outside the lock.
    fn enter<T>(&self, value: T, table: fn(&mut State) -> &mut HashMap<u64, T>) -> Result<u64, T> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(value);
        }
        state.last_key += 1;
        let key = state.last_key;
        table(&mut state).insert(key, value);
        Ok(key)
    }

    /// Stores `callbacks` and puts their keys into `options`. The caller releases `keys`, also after an error.
    pub fn register<'a>(
        &self,
        options: &'a str,
        callbacks: Option<&Callbacks>,
        keys: &mut Vec<u64>,
        side: impl Fn(&Callback) -> Side,
    ) -> Result<std::borrow::Cow<'a, str>, Error> {
        Callbacks::splice(callbacks, options, |_, callback| {
            let key = self.insert(callback.clone())?;
            keys.push(key);
            Ok((key, side(callback) as usize))
        })
    }

    pub fn release(&self, keys: impl IntoIterator<Item = u64>) {
        for key in keys {
            let callback = self.state.lock().callbacks.remove(&key);
            drop(callback);
        }
    }

    /// Makes sure that a pool has a thread on `side`. Threads start on first use, so that a host can fork after set-up.
    pub fn staff(self: &Arc<Self>, side: Side) -> Result<(), Error> {
        let started = &self.started[side as usize];
        if self.polled
            || started.load(Ordering::Relaxed) != 0
            || started.swap(std::process::id(), Ordering::AcqRel) != 0
        {
            return Ok(());
        }
        self.spawn(self.lane(side).worker()).inspect_err(|_| started.store(0, Ordering::Release))
    }

    fn spawn(self: &Arc<Self>, worker: Worker) -> Result<(), Error> {
        let this = self.clone();
        let builder = thread::Builder::new().name("ferrule-worker".into()).stack_size(STACK_SIZE);
        let mut state = self.state.lock();
        if state.closed {
            return Err(closed());
        }
        let thread = builder.spawn(move || this.occupy(|| this.work(worker)));
        state.threads.retain(|thread| !thread.is_finished());
        state.threads.push(thread.map_err(|error| Error::from(error).context("cannot start a worker thread"))?);
        state.inside += 1;
        Ok(())
    }

    fn work(self: &Arc<Self>, mut worker: Worker) {
        loop {
            match worker.next() {
                Next::Event(event) => self.run(event),
                Next::Spawn(another) => {
                    if self.spawn(another).is_err() {
                        // With no thread to be had, the work waits for one that is busy.
                        thread::sleep(Duration::from_millis(5));
                    }
                }
                Next::Retire => return,
            }
        }
    }

    /// Runs `body` on a thread that has been counted in `inside`, and counts it out.
    fn occupy(&self, body: impl FnOnce()) {
        ENTERED.with_borrow_mut(|entered| entered.push(self));
        quietly(body);
        ENTERED.with_borrow_mut(Vec::pop);
        self.state.lock().inside -= 1;
        self.left.notify_all();
    }

    pub fn dispatch(self: &Arc<Self>) -> Result<(), Error> {
        let lane = self.polled_lane()?;
        {
            let mut state = self.state.lock();
            if state.closed {
                return Err(closed());
            }
            state.inside += 1;
            state.poller = Some(thread::current().id());
        }
        self.occupy(|| {
            let mut events = Vec::new();
            lane.drain(&mut events);
            events.into_iter().for_each(|event| self.run(event));
        });
        Ok(())
    }

    fn run(self: &Arc<Self>, event: Event) {
        quietly(|| match event {
            Event::Call { key, .. } | Event::Callback { key, .. } | Event::Notice { key, .. } => {
                let callback = Some(self.state.lock())
                    .filter(|state| !state.closed)
                    .and_then(|state| state.callbacks.get(&key).cloned());
                if let Some(callback) = callback {
                    callback.run(event, self);
                }
            }
            Event::Done { op, result } => {
                let pending = self.state.lock().pending.remove(&op);
                if let Some(pending) = pending {
                    pending.end(result, self);
                }
            }
            _ => {}
        });
    }

    /// Waits up to `patience` for a pool to run the notices and completions that are queued now, such as audit records.
    pub fn flush(&self, patience: Duration) {
        let slot = Arc::default();
        if self.started[Side::Ordered as usize].load(Ordering::Acquire) == std::process::id()
            && self.depth() == 0
            && let Ok(op) = self.expect(Pending::waited_for(&slot))
        {
            self.lane(Side::Ordered).push(Event::Done { op, result: Ok(Json::null()) });
            slot.wait(Some(patience));
        }
    }

    /// How many times this thread is counted in `inside`.
    fn depth(&self) -> usize {
        ENTERED.try_with(|entered| entered.borrow().iter().filter(|&&it| std::ptr::eq(it, self)).count()).unwrap_or(0)
    }

    /// Stops all callbacks. It waits up to `patience` for those that are running, and says whether they have returned.
    pub fn close(&self, patience: Option<Duration>) -> bool {
        let cut_short = || Err(closed().with_delivery(Delivery::Unknown));
        let mut waited_for = Vec::new();
        {
            let mut state = self.state.lock();
            state.closed = true;
            waited_for.extend(state.pending.extract_if(|_, pending| !pending.has_callback()));
        }
        self.lanes.iter().for_each(Lane::close);
        // These go first, since the threads to wait for may themselves be waiting for one.
        waited_for.into_iter().for_each(|(_, pending)| pending.end(cut_short(), self));
        let quiet = self.await_threads(patience);
        let (pending, callbacks) = {
            let mut state = self.state.lock();
            (std::mem::take(&mut state.pending), std::mem::take(&mut state.callbacks))
        };
        pending.into_values().for_each(|pending| pending.end(cut_short(), self));
        drop(callbacks);
        quiet
    }

    fn await_threads(&self, patience: Option<Duration>) -> bool {
        let mut state = self.state.lock();
        let inherited = |pid: &AtomicU32| ![0, std::process::id()].contains(&pid.load(Ordering::Acquire));
        if self.started.iter().any(inherited) {
            // After a fork the threads are gone, and their handles mean nothing.
            std::mem::forget(std::mem::take(&mut state.threads));
            return true;
        }
        let own = self.depth();
        let others = |state: &mut State| state.inside > own;
        match patience.and_then(|patience| Instant::now().checked_add(patience)) {
            Some(deadline) if self.left.wait_while_until(&mut state, others, deadline).timed_out() => return false,
            Some(_) => {}
            None => self.left.wait_while(&mut state, others),
        }
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        for thread in threads.into_iter().filter(|thread| thread.thread().id() != thread::current().id()) {
            // `occupy` has caught any panic.
            let _ = thread.join();
        }
        true
    }
}
