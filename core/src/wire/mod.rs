//! Bytes to messages and back. Nothing here does I/O.

pub mod envelope;
pub mod json;
pub mod lines;
pub mod scan;
pub mod sse;
mod text;
pub mod write;

/// The default limits of both ends.
pub const MAX_MESSAGE_SIZE: usize = 64 << 20;
pub const MAX_DEPTH: usize = 128;
