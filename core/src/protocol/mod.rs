//! MCP's own rules, and every one that differs by revision. Nothing here does I/O.

pub mod downgrade;
pub mod headers;
mod principal;
pub mod question;
mod revision;
pub mod schema;
pub mod template;
pub mod types;

pub use principal::Principal;
pub use revision::Revision;

pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";

/// How long to wait after an `input_required` that has no question, and only wants to be asked again.
pub(crate) fn pause_before_retry(round: usize) -> std::time::Duration {
    std::time::Duration::from_millis(10 * round.min(25) as u64)
}
