//! Everything that differs by operating system: descriptors, waiting on them, and ending process trees.

#[cfg(unix)]
mod unix;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

/// Starts a thread that takes none of the host's signals.
pub fn thread(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let started = std::thread::Builder::new().name(name.into()).spawn(|| {
        block_signals();
        work();
    });
    started.map(drop)
}

/// A time for `poll`, rounded up so that a short wait is not a busy one.
fn milliseconds(time: Option<std::time::Duration>) -> i32 {
    time.map_or(-1, |time| time.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX))
}
