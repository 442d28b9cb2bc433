//! Ferrule: an embeddable Model Context Protocol server, client and host.

#[cfg(feature = "typed")]
pub mod api;
pub mod audit;
#[cfg(feature = "auth")]
pub mod auth;
mod cache;
pub mod client;
mod confine;
pub mod embed;
mod error;
mod hook;
#[cfg(feature = "host")]
pub mod host;
pub mod log;
#[cfg(feature = "http")]
mod net;
pub mod protocol;
mod random;
#[doc(hidden)]
pub mod runtime;
#[doc(hidden)]
pub mod seconds;
pub mod server;
#[doc(hidden)]
pub mod store;
pub mod transport;
pub mod wire;

pub use client::{CallOptions, Client, ClientOptions};
pub use confine::confine;
pub use error::{Delivery, Error, ErrorKind, HttpFailure, Result, code};
pub use hook::{Hook, Observer};
pub use server::{Call, Reply, Server, ServerOptions};
pub use wire::json::Json;
