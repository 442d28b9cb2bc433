//! A server over HTTP: Streamable HTTP in both eras, and the HTTP+SSE transport of 2024-11-05.
//!
//! [`endpoint`] turns a request into a response and knows no socket, so a listener and a mount in a web framework share it.

mod access;
#[cfg(feature = "auth")]
mod bearer;
mod endpoint;
mod listener;
mod message;
mod route;
mod sessions;
mod shared_sessions;
mod sites;
mod sse;
mod stream;
mod streamable;
#[cfg(feature = "tls")]
mod tls;

pub(crate) use endpoint::Endpoint;
pub use listener::{Listen, Listening};
pub(crate) use message::{Head, Reach, essence};
#[cfg(feature = "tls")]
pub use tls::Tls;
