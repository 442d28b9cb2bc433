//! A tokio runtime for one HTTP listener, driven by a waiting host thread when there is one, so that a call from a
//! socket reaches a pool's handler with no thread hop. Its standby thread drives it the rest of the time.

use std::future::Future;
use std::io;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;

use super::seat::{self, Place, Seat, Source, TICK};

#[derive(Default)]
struct Turn {
    hosts: usize,
    /// Counts a host's comings and goings.
    moves: u64,
    standby_driving: bool,
    standby_asleep: bool,
    stopped: bool,
}

pub struct Reactor {
    runtime: Option<Runtime>,
    handle: Handle,
    pub(super) place: Place,
    turn: Mutex<Turn>,
    wake: Condvar,
    give_way: Notify,
}

impl Reactor {
    pub fn start() -> io::Result<Arc<Self>> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let reactor = Arc::new(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            place: Place::default(),
            turn: Mutex::default(),
            wake: Condvar::new(),
            give_way: Notify::new(),
        });
        let standby = reactor.clone();
        super::sys::thread("ferrule-http", move || standby.standby())?;
        Ok(reactor)
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Its tasks are dropped when the last thread has left it.
    pub fn stop(self: &Arc<Self>) {
        self.turn.lock().stopped = true;
        self.seat(None);
        self.give_way.notify_one();
        self.wake.notify_one();
    }

    pub(super) fn seat(self: &Arc<Self>, seat: Option<Arc<dyn Seat>>) {
        self.place.set(Source::Reactor(self.clone()), || seat.filter(|_| !self.turn.lock().stopped));
    }

    fn drive(self: &Arc<Self>, until: impl Future<Output = ()>) {
        if let Some(runtime) = &self.runtime {
            seat::reading(Source::Reactor(self.clone()), || runtime.block_on(until));
        }
    }

    /// A host thread's turn at driving.
    pub(super) fn visit(self: &Arc<Self>, until: impl Future<Output = ()>) {
        let mut turn = self.turn.lock();
        turn.hosts += 1;
        turn.moves += 1;
        if turn.standby_driving {
            self.give_way.notify_one();
        }
        MutexGuard::unlocked(&mut turn, || self.drive(until));
        turn.hosts -= 1;
        turn.moves += 1;
        if std::mem::take(&mut turn.standby_asleep) {
            self.wake.notify_one();
        }
    }

    fn standby(self: Arc<Self>) {
        let mut turn = self.turn.lock();
        let mut seen = turn.moves;
        while !turn.stopped {
            if turn.moves != seen {
                seen = turn.moves;
                self.wake.wait_for(&mut turn, TICK);
            } else if turn.hosts > 0 {
                turn.standby_asleep = true;
                self.wake.wait(&mut turn);
            } else {
                turn.standby_driving = true;
                MutexGuard::unlocked(&mut turn, || self.drive(self.give_way.notified()));
                turn.standby_driving = false;
            }
        }
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        // A plain drop panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
