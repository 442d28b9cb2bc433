//! Keeps two connections to Redis open, one for commands and one for messages, and starts over when either fails.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use redis::aio::{MultiplexedConnection, PubSub};
use redis::io::tcp::TcpSettings;
use redis::io::tcp::socket2::{SockRef, TcpKeepalive};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, FromRedisValue, IntoConnectionInfo, Pipeline, RedisError,
    RedisResult, ServerErrorKind,
};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::net::trust::Trust;
use crate::store::{Heard, unreachable};
use crate::{Error, Observer, Result, runtime};

/// How long Redis may take to connect or to answer before it counts as down.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(15));

pub(super) struct Connection {
    client: Client,
    trust: Trust,
    /// Cleared by a command that fails, which makes `keep` start over. Meanwhile others fail at once.
    current: watch::Sender<Option<Arc<MultiplexedConnection>>>,
}

impl Connection {
    pub fn new(url: &str) -> Result<Self> {
        // The library's own message may repeat the URL, and so the password.
        let invalid = |_| {
            Error::invalid("store is not a URL such as redis://host:6379, or rediss://user:password@host/0 for TLS")
        };
        let tcp = TcpSettings::default().set_nodelay(true).set_keepalive(KEEPALIVE);
        let client =
            url.into_connection_info().and_then(|info| Client::open(info.set_tcp_settings(tcp))).map_err(invalid)?;
        Ok(Self { client, trust: Trust::default(), current: watch::Sender::new(None) })
    }

    pub async fn send<T: FromRedisValue>(&self, commands: Pipeline) -> Result<T> {
        let used = self.current.borrow().clone().ok_or_else(|| unreachable("not connected"))?;
        commands.query_async(&mut MultiplexedConnection::clone(&used)).await.map_err(|error| {
            if needs_new_connection(&error) {
                // A late failure on an old connection says nothing of its successor.
                self.current.send_if_modified(|current| current.take_if(|it| Arc::ptr_eq(it, &used)).is_some());
            }
            unreachable(error)
        })
    }

    pub async fn keep(&self, channels: Vec<String>, observer: Observer<Heard>) {
        while let Err(cause) = self.session(&channels, &observer).await {
            self.current.send_replace(None);
            observer.tell(Heard::Lost(format!("{}: {cause}", self.client.get_connection_info().addr())));
            runtime::sleep(RETRY).await;
        }
    }

    /// Connects, and listens until the connection is lost.
    async fn session(&self, channels: &[String], observer: &Observer<Heard>) -> Result<(), String> {
        let (mut commands, mut subscriber, driver) = patiently(self.open()).await?;
        let listen = async {
            // There is no such key. But a former primary refuses the write, and so counts as down.
            patiently(redis::cmd("DEL").arg(channels).exec_async(&mut commands)).await?;
            patiently(subscriber.subscribe(channels)).await?;
            self.current.send_replace(Some(Arc::new(commands)));
            observer.tell(Heard::Connected);
            let (mut messages, mut current) = (subscriber.into_on_message(), self.current.subscribe());
            loop {
                tokio::select! {
                    message = messages.next() => {
                        let message = message.ok_or("the connection was closed")?;
                        message.get_payload().into_iter().for_each(|text| observer.tell(Heard::Message(text)));
                    }
                    _ = current.wait_for(Option::is_none) => return Err("a command failed".into()),
                }
            }
        };
        tokio::select! {
            ended = listen => ended,
            () = driver => Err("the connection was closed".into()),
        }
    }

    /// Both connections, and a future that must be polled for the first to work.
    async fn open(&self) -> RedisResult<(MultiplexedConnection, PubSub, BoxFuture<'static, ()>)> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(Some(PATIENCE));
        let info = self.client.get_connection_info();
        let ConnectionAddr::TcpTls { host, port, .. } = info.addr() else {
            let commands = self.client.get_multiplexed_async_connection_with_config(&config).await?;
            return Ok((commands, self.client.get_async_pubsub().await?, std::future::pending().boxed()));
        };
        // The library's own TLS sets the process's default crypto provider, or panics in a program that links two.
        let (first, second) = tokio::try_join!(self.dial(host, *port), self.dial(host, *port))?;
        let (commands, driver) = MultiplexedConnection::new_with_config(info.redis_settings(), first, config).await?;
        Ok((commands, PubSub::new(info.redis_settings(), second).await?, driver.boxed()))
    }

    async fn dial(&self, host: &str, port: u16) -> std::io::Result<TlsStream<TcpStream>> {
        let config = self.trust.config(true).await.map_err(std::io::Error::other)?;
        let name = ServerName::try_from(host.to_owned()).map_err(std::io::Error::other)?;
        let socket = TcpStream::connect((host, port)).await?;
        socket.set_nodelay(true)?;
        SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
        TlsConnector::from(Arc::new(config)).connect(name, socket).await
    }
}

async fn patiently<T>(work: impl Future<Output = RedisResult<T>>) -> Result<T, String> {
    runtime::timeout(PATIENCE, work).await.ok_or("it does not answer")?.map_err(|error| error.to_string())
}

/// After a failover the old primary keeps its connections and refuses writes, while its name leads to the new one.
fn needs_new_connection(error: &RedisError) -> bool {
    let refusals = error.clone().into_server_errors().unwrap_or_default();
    error.is_io_error()
        || error.is_unrecoverable_error()
        || refusals.iter().any(|(_, refusal)| refusal.kind() == Some(ServerErrorKind::ReadOnly))
}
