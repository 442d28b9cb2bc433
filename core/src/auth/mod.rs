//! Authorization over HTTP: a server that checks tokens, and a client that gets them.
//!
//! Give [`ServerAuth`] to a server and [`ClientAuth`] to a client.

mod client;
mod discovery;
mod fetch;
mod secret;
mod server;

use std::time::{SystemTime, UNIX_EPOCH};

pub use client::{
    Account, AuthorizeRequest, ClientAuth, ClientCredentials, Enterprise, OAuth, SecretSource, StoreAction,
    StoreRequest, TokenRequest, TokenStore, Workload,
};
pub(crate) use client::{Attempt, Authorizer};
pub(crate) use discovery::RESOURCE_METADATA;
pub use secret::Secret;
pub(crate) use server::{Denial, Gate};
pub use server::{Introspection, Jwt, ServerAuth};

use crate::{Error, ErrorKind};

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Auth, message)
}

/// Seconds since 1970. Expiry goes by the wall clock, which other processes share and which runs during sleep.
fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

/// The words of a space-separated string, or the strings of an array: servers write lists both ways.
fn words(value: &serde_json::Value) -> Vec<String> {
    match value {
        serde_json::Value::String(text) => strings(text.split_whitespace()),
        serde_json::Value::Array(items) => strings(items.iter().filter_map(|item| item.as_str())),
        _ => Vec::new(),
    }
}

/// A number of seconds, which some servers send as a string.
fn seconds(value: &serde_json::Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|seconds| seconds.is_finite())
}
