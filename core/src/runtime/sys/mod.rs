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
