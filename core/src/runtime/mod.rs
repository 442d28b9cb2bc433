//! Threads and waiting: the core's own thread, and the means by which a host thread does the core's work in its place.

mod core_thread;
pub mod stderr;
pub mod sys;
mod task;

pub use core_thread::{Generation, handle, sleep, sleep_until, spawn, timeout, use_current};
pub use task::{run, scope};
