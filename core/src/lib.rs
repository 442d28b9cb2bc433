//! Ferrule: an embeddable Model Context Protocol server, client and host.

mod error;
mod hook;
pub mod log;
pub mod protocol;
#[doc(hidden)]
pub mod runtime;
#[doc(hidden)]
pub mod seconds;
pub mod wire;

pub use error::{Delivery, Error, ErrorKind, HttpFailure, Result, code};
pub use hook::{Hook, Observer};
pub use wire::json::Json;
