//! Where callbacks run, as C sees it, and what ties an object to its lane.

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::time::Duration;

use ferrule::embed::Fuse;
use ferrule::{Error, ErrorKind};

use crate::callbacks::Callbacks;
use crate::dispatcher::{Dispatcher, Side};
use crate::error::{ErrorOut, Status, guard, quietly, required};

/// Handlers at once on an object's private pool. They may block, so this does not follow the number of cores.
const DEFAULT_THREADS: usize = 64;

/// How long a `_free` waits for running callbacks. One that is stuck must not keep the process from exiting.
const FREE_PATIENCE: Duration = Duration::from_secs(1);

/// Where the callbacks of servers, clients and hosts run: in your event loop, or on a pool of threads. Several objects
/// can share one. An object that is given NULL gets a pool of 64 to itself. Any thread may use a lane.
pub struct Lane(Arc<Share>);

/// Closes the dispatcher when the lane's handle and all objects on it are gone.
struct Share(Arc<Dispatcher>);

impl Drop for Share {
    fn drop(&mut self) {
        self.0.close(Some(FREE_PATIENCE));
    }
}

/// An object's place on a lane: the callbacks in its options, and the threads that they need.
pub struct Seat {
    share: Arc<Share>,
    keys: Vec<u64>,
    sides: Vec<Side>,
    pub fuse: Fuse,
}

impl Seat {
    pub fn new(lane: Option<&Lane>) -> Self {
        let private = || Arc::new(Share(Dispatcher::pool(DEFAULT_THREADS)));
        let share = lane.map_or_else(private, |lane| lane.0.clone());
        Self { share, keys: Vec::new(), sides: Vec::new(), fuse: Fuse::default() }
    }

    pub fn dispatcher(&self) -> &Arc<Dispatcher> {
        &self.share.0
    }

    pub fn register<'a>(&mut self, options: &'a str, callbacks: Option<&Callbacks>) -> Result<Cow<'a, str>, Error> {
        self.sides.extend(callbacks.iter().flat_map(|set| set.iter()).map(Side::of));
        self.share.0.register(options, callbacks, &mut self.keys, Side::of)
    }

    /// Starts the threads that the object's callbacks need.
    pub fn staff(&self) -> Result<(), Error> {
        self.sides.iter().try_for_each(|side| self.dispatcher().staff(*side))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.share.0.flush(FREE_PATIENCE);
        self.share.0.release(self.keys.drain(..));
    }
}

/// Negative means no limit.
pub fn seconds(value: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(value).ok()
}

/// A lane for your own event loop: watch `ferrule_lane_descriptor`, and call `ferrule_lane_dispatch`. Callbacks run
/// only there, so they should not block. On the thread that made the lane, or last dispatched it, the blocking
/// functions of its objects fail with FERRULE_INVALID instead of waiting for ever.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_lane_new_polled() -> Option<Box<Lane>> {
    quietly(|| Some(Box::new(Lane(Arc::new(Share(Dispatcher::polled()))))))
}

/// A lane whose threads start as they are needed. Up to `threads` handlers run at once, not counting those that wait
/// for an answer from the client. One more thread runs notices and completions. NULL if `threads` is 0.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_lane_new_pool(threads: usize) -> Option<Box<Lane>> {
    quietly(|| (threads > 0).then(|| Box::new(Lane(Arc::new(Share(Dispatcher::pool(threads)))))))
}

/// A descriptor that is readable while a polled lane has work. The lane owns it: do not read or close it.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_lane_descriptor(
    lane: Option<&Lane>,
    descriptor: Option<&mut MaybeUninit<isize>>,
    error: ErrorOut,
) -> Status {
    guard(error, || {
        let descriptor = required(descriptor, "descriptor")?;
        descriptor.write(required(lane, "lane")?.0.0.polled_lane()?.descriptor()? as isize);
        Ok(())
    })
}

/// Runs the callbacks that are due on a polled lane, on this thread. It never waits.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_lane_dispatch(lane: Option<&Lane>, error: ErrorOut) -> Status {
    // A callback may free the handle.
    guard(error, || required(lane, "lane")?.0.0.clone().dispatch())
}

/// Ends the lane for every object on it, and blocks up to `timeout` seconds (for ever if negative) for running
/// callbacks. Unfinished operations complete on this thread with FERRULE_CLOSED.
///
/// After FERRULE_OK its threads have ended, its destructors have run and none of its callbacks fires again, so the code
/// that holds them can be unloaded. After FERRULE_TIMEOUT no new callback starts. The handle still has to be freed.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_lane_close(lane: Option<&Lane>, timeout: f64, error: ErrorOut) -> Status {
    guard(error, || match required(lane, "lane")?.0.0.close(seconds(timeout)) {
        true => Ok(()),
        false => {
            Err(Error::new(ErrorKind::Timeout, "a callback is still running: close the lane again to wait for it"))
        }
    })
}

/// The lane lives on until the objects on it are freed too. Whichever goes last closes it, with a timeout of 1 s.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_lane_free(lane: Option<Box<Lane>>) {
    quietly(|| drop(lane));
}
