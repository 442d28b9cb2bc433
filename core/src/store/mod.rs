//! State that replicas share: records that expire, a rate limiter, and channels.

mod memory;
#[cfg(feature = "redis")]
mod redis;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::{Error, Observer, Result, code};

/// Fields to set or, with no value, to remove.
pub type Fields = Vec<(String, Option<String>)>;

/// A [`put`](Store::put) or a [`publish`](Store::publish) whose outcome nobody waits for.
pub enum Write {
    Put(String, Fields, Duration),
    Publish(String, String),
}

#[derive(Debug, PartialEq)]
pub enum Heard {
    /// The store can be used. Whatever was published since it was lost has been missed.
    Connected,
    Lost(String),
    Message(String),
}

/// Operations work only while [`connect`](Self::connect) runs, fail quickly otherwise, and are never repeated.
pub trait Store: Send + Sync {
    /// Keeps the store connected, and reports what is published on `channels`, until the future is dropped.
    fn connect(&self, channels: Vec<String>, observer: Observer<Heard>) -> BoxFuture<'_, ()>;

    /// Changes some fields of a record, and has it expire `ttl` from now.
    fn put(&self, key: String, fields: Fields, ttl: Duration) -> BoxFuture<'_, Result<()>>;

    /// A whole record, empty if there is none. `renew` sets its expiry anew.
    fn get(&self, key: String, renew: Option<Duration>) -> BoxFuture<'_, Result<HashMap<String, String>>>;

    fn pick(&self, key: String, fields: Vec<String>) -> BoxFuture<'_, Result<Vec<Option<String>>>>;

    fn delete(&self, key: String) -> BoxFuture<'_, Result<()>>;

    /// Spends `cost` of an allowance of `budget` that refills with time. If too little is left, nothing is spent and
    /// the result is how long to wait.
    fn spend(&self, key: String, cost: Duration, budget: Duration) -> BoxFuture<'_, Result<Option<Duration>>>;

    /// False if nobody listens on the channel.
    fn publish(&self, channel: String, message: String) -> BoxFuture<'_, Result<bool>>;

    /// Makes the writes in their order, with as few round trips as it can.
    fn write(&self, writes: Vec<Write>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            for write in writes {
                match write {
                    Write::Put(key, fields, ttl) => self.put(key, fields, ttl).await?,
                    Write::Publish(channel, message) => _ = self.publish(channel, message).await?,
                }
            }
            Ok(())
        })
    }
}

pub(crate) fn unreachable(cause: impl std::fmt::Display) -> Error {
    Error::rpc(code::UNAVAILABLE, format!("The server's store is unavailable ({cause}); try again shortly"))
}

/// A Redis or Valkey URL, or `memory:NAME` for servers in this process. Nothing is contacted yet.
pub fn open(url: &str) -> Result<Arc<dyn Store>> {
    match url.strip_prefix("memory:") {
        Some(name) => Ok(Arc::new(memory::Memory::named(name))),
        #[cfg(feature = "redis")]
        None => Ok(Arc::new(redis::Redis::new(url)?)),
        #[cfg(not(feature = "redis"))]
        None => Err(Error::invalid("this build has no Redis; use the full library")),
    }
}
