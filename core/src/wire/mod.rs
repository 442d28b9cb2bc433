//! Bytes to messages and back. Nothing here does I/O.

pub mod envelope;
pub mod json;
pub mod lines;
pub mod scan;
pub mod sse;
pub mod write;
