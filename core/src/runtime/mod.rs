//! Threads and waiting: the core's own thread, and the means by which a host thread does the core's work in its place.

mod core_thread;
mod lane;
pub mod memory;
mod pipe;
mod reactor;
mod seat;
pub mod stderr;
pub mod sys;
mod task;

pub use core_thread::{Generation, handle, sleep, sleep_until, spawn, timeout, use_current};
pub use lane::{Lane, Next, Work, Worker};
pub use pipe::{Pipe, Receiver};
pub use reactor::Reactor;
#[cfg(feature = "typed")]
pub(crate) use seat::is_reader;
pub use task::{run, scope};
