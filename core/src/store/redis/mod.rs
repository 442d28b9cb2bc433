//! Redis and Valkey: hashes with expiry, one script, and publish/subscribe.

mod connection;

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::BoxFuture;
use redis::{FromRedisValue, Pipeline, pipe};

use super::{Fields, Heard, Store, Write};
use crate::{Observer, Result};
use connection::Connection;

/// The key holds when the allowance is whole again, in microseconds of Redis's clock, so replicas' clocks do not matter.
const SPEND: &str = "
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local whole = math.max(now, tonumber(redis.call('GET', KEYS[1]) or 0)) + ARGV[1]
local wait = whole - now - ARGV[2]
if wait > 0 then return wait end
redis.call('SET', KEYS[1], string.format('%d', whole), 'PX', math.floor((whole - now) / 1000) + 1)
return 0";

pub(super) struct Redis(Connection);

fn milliseconds(time: Duration) -> i64 {
    time.as_millis().max(1) as i64
}

impl Redis {
    pub fn new(url: &str) -> Result<Self> {
        Connection::new(url).map(Self)
    }

    fn run<T: FromRedisValue + Send>(
        &self,
        build: impl FnOnce(&mut Pipeline) -> &mut Pipeline,
    ) -> impl Future<Output = Result<T>> + Send {
        let mut commands = pipe();
        build(&mut commands);
        self.0.send(commands)
    }
}

fn push(commands: &mut Pipeline, write: Write) -> &mut Pipeline {
    match write {
        Write::Publish(channel, message) => commands.publish(channel, message).ignore(),
        Write::Put(key, fields, ttl) => {
            for (field, value) in fields {
                match value {
                    Some(value) => commands.hset(&key, field, value).ignore(),
                    None => commands.hdel(&key, field).ignore(),
                };
            }
            // Together, so that no key is ever left without an expiry.
            commands.atomic().pexpire(key, milliseconds(ttl)).ignore()
        }
    }
}

impl Store for Redis {
    fn connect(&self, channels: Vec<String>, observer: Observer<Heard>) -> BoxFuture<'_, ()> {
        Box::pin(self.0.keep(channels, observer))
    }

    fn put(&self, key: String, fields: Fields, ttl: Duration) -> BoxFuture<'_, Result<()>> {
        self.write(vec![Write::Put(key, fields, ttl)])
    }

    fn write(&self, writes: Vec<Write>) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.run(|commands| writes.into_iter().fold(commands, push)))
    }

    fn get(&self, key: String, renew: Option<Duration>) -> BoxFuture<'_, Result<HashMap<String, String>>> {
        let read = self.run(move |commands| {
            renew
                .into_iter()
                .fold(commands.hgetall(&key), |commands, ttl| commands.pexpire(&key, milliseconds(ttl)).ignore())
        });
        Box::pin(async { read.await.map(|(record,)| record) })
    }

    fn pick(&self, key: String, fields: Vec<String>) -> BoxFuture<'_, Result<Vec<Option<String>>>> {
        let read = self.run(|commands| commands.cmd("HMGET").arg(key).arg(fields));
        Box::pin(async { read.await.map(|(values,)| values) })
    }

    fn delete(&self, key: String) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.run(|commands| commands.del(key).ignore()))
    }

    fn spend(&self, key: String, cost: Duration, budget: Duration) -> BoxFuture<'_, Result<Option<Duration>>> {
        let spent = self.run(move |commands| {
            commands.cmd("EVAL").arg(SPEND).arg(1).arg(key).arg(cost.as_micros() as u64).arg(budget.as_micros() as u64)
        });
        Box::pin(async { spent.await.map(|(wait,): (u64,)| (wait > 0).then(|| Duration::from_micros(wait))) })
    }

    fn publish(&self, channel: String, message: String) -> BoxFuture<'_, Result<bool>> {
        let published = self.run(|commands| commands.publish(channel, message));
        Box::pin(async { published.await.map(|(listeners,): (u64,)| listeners > 0) })
    }
}
