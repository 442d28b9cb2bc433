//! The ways that messages travel. Each serves a [`Server`](crate::Server), connects a [`Client`](crate::Client), or both.

mod child;
#[cfg(feature = "http")]
pub mod http;
mod memory;
#[cfg(feature = "http")]
mod remote;
mod stdio;

pub use child::Command;
#[cfg(feature = "http")]
pub use remote::{HttpTransport, Remote};
#[cfg(feature = "http")]
pub use {crate::net::HttpSetup, reqwest};
