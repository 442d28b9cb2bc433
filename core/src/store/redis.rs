//! Redis and Valkey: hashes with expiry, one script, and publish/subscribe.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::io::tcp::socket2::TcpKeepalive;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, IntoConnectionInfo, Pipeline, pipe};
use tokio::sync::watch;

use super::{Fields, Heard, Store, unreachable};
use crate::{Error, Observer, Result, runtime};

/// How long Redis may take to connect or to answer before it counts as down.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);

/// The key holds when the allowance is whole again, in microseconds of Redis's clock, so replicas' clocks do not matter.
const SPEND: &str = "
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local whole = math.max(now, tonumber(redis.call('GET', KEYS[1]) or 0)) + ARGV[1]
local wait = whole - now - ARGV[2]
if wait > 0 then return wait end
redis.call('SET', KEYS[1], string.format('%d', whole), 'PX', math.floor((whole - now) / 1000) + 1)
return 0";

pub(super) struct Redis {
    client: Client,
    /// Cleared by a command that fails, which makes `connect` start over. Meanwhile others fail at once.
    connection: watch::Sender<Option<MultiplexedConnection>>,
}

fn milliseconds(time: Duration) -> i64 {
    time.as_millis().max(1) as i64
}

impl Redis {
    pub fn new(url: &str) -> Result<Self> {
        // The library's own message may repeat the URL, and so the password.
        let invalid = |_| {
            Error::invalid("store is not a URL such as redis://host:6379, or rediss://user:password@host/0 for TLS")
        };
        let tcp = TcpSettings::default()
            .set_nodelay(true)
            .set_keepalive(TcpKeepalive::new().with_time(Duration::from_secs(15)));
        let client =
            url.into_connection_info().and_then(|info| Client::open(info.set_tcp_settings(tcp))).map_err(invalid)?;
        Ok(Self { client, connection: watch::Sender::new(None) })
    }

    fn run<T: FromRedisValue + Send>(
        &self,
        build: impl FnOnce(&mut Pipeline) -> &mut Pipeline,
    ) -> impl Future<Output = Result<T>> + Send {
        let mut commands = pipe();
        build(&mut commands);
        async move {
            let mut connection = self.connection.borrow().clone().ok_or_else(|| unreachable("not connected"))?;
            commands.query_async(&mut connection).await.map_err(|error| {
                if error.is_io_error() || error.is_unrecoverable_error() {
                    self.connection.send_replace(None);
                }
                unreachable(error)
            })
        }
    }

    /// Connects, and listens until the connection is lost.
    async fn session(&self, channels: &[String], observer: &Observer<Heard>) -> Result<(), String> {
        let opening = async {
            let config = AsyncConnectionConfig::new()
                .set_connection_timeout(Some(PATIENCE))
                .set_response_timeout(Some(PATIENCE));
            let commands = self.client.get_multiplexed_async_connection_with_config(&config).await?;
            let mut subscriber = self.client.get_async_pubsub().await?;
            subscriber.subscribe(channels).await?;
            redis::RedisResult::Ok((commands, subscriber.into_on_message()))
        };
        let (commands, mut messages) = runtime::timeout(PATIENCE, opening)
            .await
            .ok_or("it does not answer")?
            .map_err(|error| error.to_string())?;
        self.connection.send_replace(Some(commands));
        observer.tell(Heard::Connected);
        let mut connection = self.connection.subscribe();
        loop {
            tokio::select! {
                message = messages.next() => {
                    let message = message.ok_or("the connection was closed")?;
                    message.get_payload().into_iter().for_each(|text| observer.tell(Heard::Message(text)));
                }
                _ = connection.wait_for(Option::is_none) => return Err("a command failed".into()),
            }
        }
    }
}

impl Store for Redis {
    fn connect(&self, channels: Vec<String>, observer: Observer<Heard>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            while let Err(cause) = self.session(&channels, &observer).await {
                self.connection.send_replace(None);
                observer.tell(Heard::Lost(format!("{}: {cause}", self.client.get_connection_info().addr())));
                runtime::sleep(RETRY).await;
            }
        })
    }

    fn put(&self, key: String, fields: Fields, ttl: Duration) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.run(move |commands| {
            for (field, value) in fields {
                match value {
                    Some(value) => commands.hset(&key, field, value).ignore(),
                    None => commands.hdel(&key, field).ignore(),
                };
            }
            // Together, so that no key is ever left without an expiry.
            commands.atomic().pexpire(key, milliseconds(ttl)).ignore()
        }))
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
