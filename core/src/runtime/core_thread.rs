//! The one tokio runtime that the core owns. It starts on first use, and again in a forked child.

use std::cell::Cell;
use std::future::Future;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;
use tokio::time::{Instant, Sleep};

use crate::seconds::FOREVER;
use crate::{Error, ErrorKind, Result};

static FORKS: AtomicU32 = AtomicU32::new(0);
// A pointer and no lock: a lock could be held by a thread that does not exist after a fork.
static HANDLE: AtomicPtr<Handle> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    static STAND_IN: Cell<Option<&'static Handle>> = const { Cell::new(None) };
}

/// Tells this process from the one that it was forked from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation(u32);

impl Generation {
    pub fn now() -> Self {
        #[cfg(unix)]
        {
            extern "C" fn forked() {
                FORKS.fetch_add(1, Ordering::Relaxed);
                // The parent's runtime is leaked: its thread is gone, and its descriptors are shared.
                HANDLE.store(std::ptr::null_mut(), Ordering::Release);
            }
            static WATCH: std::sync::Once = std::sync::Once::new();
            // SAFETY: the handler only stores to atomics, which is allowed in a forked child.
            WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forked)) });
        }
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }

    /// Fails if `what` belongs to the parent of this process.
    pub fn check(self, what: &str) -> Result<()> {
        match self.is_current() {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Closed,
                format!("this {what} was opened before a fork; make a new one in this process"),
            )),
        }
    }
}

/// The core's runtime. It has one thread, so nothing that runs on it may block.
pub fn handle() -> &'static Handle {
    if let Some(handle) = STAND_IN.get() {
        return handle;
    }
    // SAFETY: the pointer is null or comes from a box that is never freed.
    unsafe { HANDLE.load(Ordering::Acquire).as_ref() }.unwrap_or_else(start)
}

#[cold]
fn start() -> &'static Handle {
    Generation::now();
    let runtime = Builder::new_current_thread()
        .enable_all()
        .on_thread_start(super::sys::block_signals)
        .build()
        .expect("the process has descriptors left for an event loop");
    let fresh = Box::into_raw(Box::new(runtime.handle().clone()));
    match HANDLE.compare_exchange(std::ptr::null_mut(), fresh, Ordering::AcqRel, Ordering::Acquire) {
        Ok(_) => super::sys::thread("ferrule-core", move || runtime.block_on(std::future::pending()))
            .expect("the process can start a thread"),
        Err(_) => runtime.shutdown_background(),
    }
    handle()
}

/// Makes this thread's tokio runtime stand in for the core's on this thread, so that a test can run on virtual time.
#[doc(hidden)]
pub fn use_current() {
    STAND_IN.set(Some(Box::leak(Box::new(Handle::current()))));
}

pub fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    handle().spawn(future)
}

/// A timer on the core's clock, which any executor can await.
pub fn sleep_until(deadline: Instant) -> Sleep {
    let _context = handle().enter();
    tokio::time::sleep_until(deadline)
}

pub fn sleep(time: Duration) -> Sleep {
    sleep_until(Instant::now() + time.min(FOREVER))
}

/// The future's output, or `None` if `time` passes first.
pub async fn timeout<T>(time: Duration, future: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        output = future => Some(output),
        () = sleep(time) => None,
    }
}
