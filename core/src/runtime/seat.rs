//! How a source of messages and the host threads that read it find each other.
//!
//! A source (a pipe, or an HTTP reactor) is *seated* at one lane, whose threads read it while they wait for work. It
//! moves to whichever lane was last given a call from it, or last sent a request through it. The layers between know
//! nothing of this: the two ends meet through the thread that they share.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use super::{Pipe, Reactor};

/// How long a host thread may stay away before a standby steps in. It is long enough for nearly every quick handler,
/// and too short for a person to notice.
pub(super) const TICK: Duration = Duration::from_millis(2);

#[derive(Clone)]
pub enum Source {
    Pipe(Arc<Pipe>),
    Reactor(Arc<Reactor>),
}

/// A lane, as a source sees it.
pub trait Seat: Send + Sync {
    /// False if this lane cannot read such a source.
    fn add(&self, source: Source) -> bool;
    fn remove(&self, source: &Source);
    /// Whether a thread of this lane is sure to come by soon and flush its pipes.
    fn will_flush(&self) -> bool;
    fn is_polled(&self) -> bool;
}

pub(super) fn address(seat: &Arc<dyn Seat>) -> usize {
    Arc::as_ptr(seat).cast::<()>() as usize
}

thread_local! {
    static READING: RefCell<Option<Source>> = const { RefCell::new(None) };
    static ORIGIN: RefCell<Option<Arc<dyn Seat>>> = const { RefCell::new(None) };
}

fn with<T, R>(slot: &'static std::thread::LocalKey<RefCell<Option<T>>>, value: T, work: impl FnOnce() -> R) -> R {
    struct Restore<T: 'static>(&'static std::thread::LocalKey<RefCell<Option<T>>>, Option<T>);
    impl<T> Drop for Restore<T> {
        fn drop(&mut self) {
            drop(self.0.replace(self.1.take()));
        }
    }
    let _restore = Restore(slot, slot.replace(Some(value)));
    work()
}

/// Runs `work` as the reader of `source`.
pub(super) fn reading<R>(source: Source, work: impl FnOnce() -> R) -> R {
    with(&READING, source, work)
}

/// Whether this thread is reading any source.
#[cfg(feature = "typed")]
pub(crate) fn is_reader() -> bool {
    READING.with_borrow(Option::is_some)
}

pub(super) fn is_reading(pipe: &Pipe) -> bool {
    READING.with_borrow(|source| matches!(source, Some(Source::Pipe(read)) if std::ptr::eq(&**read, pipe)))
}

/// Moves the source that this thread is reading, if any, to the lane at `address`.
pub(super) fn claim(address: usize, seat: impl FnOnce() -> Arc<dyn Seat>) {
    let source = READING.with_borrow(|source| match source {
        Some(Source::Pipe(pipe)) if pipe.place.is(address) => None,
        Some(Source::Reactor(reactor)) if reactor.place.is(address) => None,
        other => other.clone(),
    });
    match source {
        Some(Source::Pipe(pipe)) => pipe.seat(Some(seat())),
        Some(Source::Reactor(reactor)) => reactor.seat(Some(seat())),
        None => {}
    }
}

/// Runs `work` on behalf of a lane that will wait for the replies to what `work` sends.
pub(super) fn originating<R>(seat: Arc<dyn Seat>, work: impl FnOnce() -> R) -> R {
    with(&ORIGIN, seat, work)
}

pub(super) fn origin<R>(look: impl FnOnce(&Arc<dyn Seat>) -> R) -> Option<R> {
    ORIGIN.with_borrow(|seat| seat.as_ref().map(look))
}

/// Where a source sits now.
#[derive(Default)]
pub(super) struct Place {
    seat: parking_lot::Mutex<Option<Arc<dyn Seat>>>,
    /// The lane last offered, taken or not, so that a refusal is not asked for again with every call.
    offered: std::sync::atomic::AtomicUsize,
}

impl Place {
    pub fn is(&self, address: usize) -> bool {
        self.offered.load(std::sync::atomic::Ordering::Relaxed) == address
    }

    pub fn is_taken(&self) -> bool {
        self.seat.lock().is_some()
    }

    pub fn will_flush(&self) -> Option<bool> {
        self.seat.lock().as_ref().map(|seat| seat.will_flush())
    }

    /// `next` is asked under the lock, so that a source that has ended cannot be seated again by a late call.
    pub fn set(&self, source: Source, next: impl FnOnce() -> Option<Arc<dyn Seat>>) {
        let mut seat = self.seat.lock();
        let next = next();
        self.offered.store(next.as_ref().map_or(0, address), std::sync::atomic::Ordering::Relaxed);
        let old = seat.take().inspect(|old| old.remove(&source));
        *seat = next.clone().filter(|next| next.add(source));
        // A lane's last handle drops its queue, which can lead back here.
        drop(seat);
        drop((old, next));
    }
}
