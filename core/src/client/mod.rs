//! The client: one server, reached through whatever connection is open now.
//!
//! Its futures need no particular executor. Dropping one cancels the request at the server.

mod handshake;
mod known;
mod link;
mod listen;
mod options;
mod receive;
mod request;
mod task;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use self::handshake::Route;
pub use self::link::Link;
pub use self::options::{CallOptions, Caller, ClientOptions, Direction, Protocol};
pub use self::wire::{Connector, Outgoing, Wire};
use crate::protocol::types::{LogLevel, Notification};
use crate::runtime::{self, Generation};
use crate::wire::json::{Json, Object};
use crate::{Delivery, Error, ErrorKind, Result};

/// An MCP client. Clones share one connection, which closes when the last is dropped.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

/// What outlives a connection, and each connection needs.
struct Shared {
    options: ClientOptions,
    /// The members of a modern request's `_meta`.
    meta: String,
    /// The connector's, which is declared even beside a call's own capabilities.
    extension: Option<&'static str>,
    known: known::Known,
    roots: Mutex<Option<Json>>,
    log_level: Mutex<Option<LogLevel>>,
}

#[derive(Default)]
struct Links {
    /// The last connection that completed its handshake.
    current: Option<Arc<Link>>,
    opening: Option<Arc<Link>>,
    /// Replaced connections, for as long as a request still runs on them.
    retired: Vec<std::sync::Weak<Link>>,
    /// How many attempts to connect have ended, and the last one's error.
    attempts: (u64, Option<Error>),
    /// Set by the first connection: a client that has not connected may be used in a forked child.
    generation: Option<Generation>,
}

struct Inner {
    shared: Arc<Shared>,
    links: Mutex<Links>,
    /// Held by whoever is connecting.
    route: tokio::sync::Mutex<Route>,
    closed: watch::Sender<bool>,
    closing: tokio::sync::Mutex<()>,
}

/// Growing delays with jitter, so that clients which lost one server do not all come back at once.
#[derive(Default)]
pub(crate) struct Backoff(u32);

impl Backoff {
    pub fn next_delay(&mut self) -> Duration {
        let full = (Duration::from_millis(100) * (1 << self.0.min(9))).min(Duration::from_secs(30));
        self.0 += 1;
        full.mul_f64(0.5 + f64::from(crate::random::bytes()[0]) / 512.0)
    }
}

fn client_closed() -> Error {
    Error::new(ErrorKind::Closed, "the client is closed").with_delivery(Delivery::NotSent)
}

impl Inner {
    fn current(&self) -> Option<Arc<Link>> {
        self.links.lock().current.clone().filter(|link| link.is_open())
    }

    async fn closed(&self) -> Error {
        let _ = self.closed.subscribe().wait_for(|closed| *closed).await;
        client_closed()
    }

    /// The open connection, made now if there is none.
    async fn link_within(&self, time: Option<Duration>) -> Result<Arc<Link>> {
        let late = || {
            Error::new(ErrorKind::Timeout, "the call's timeout passed while connecting")
                .with_delivery(Delivery::NotSent)
        };
        tokio::select! {
            biased;
            error = self.closed() => Err(error),
            link = runtime::timeout(time.unwrap_or(Duration::MAX), self.link()) => link.ok_or_else(late)?,
        }
    }

    async fn link(&self) -> Result<Arc<Link>> {
        let seen = self.links.lock().attempts.0;
        let mut route = self.route.lock().await;
        let previous = {
            let links = self.links.lock();
            match (&links.current, links.current.as_ref().and_then(|link| link.end()), &links.attempts) {
                (Some(link), None, _) => return Ok(link.clone()),
                (_, Some(end), _) if !end.expired && !self.shared.options.reconnect => {
                    return Err(end.error.with_delivery(Delivery::NotSent));
                }
                // Those who waited through a failed attempt share its error.
                (.., (count, Some(error))) if *count != seen => return Err(error.clone()),
                (previous, ..) => previous.clone(),
            }
        };
        self.links.lock().generation = Some(Generation::now());
        let opened = self.shared.open(&mut route, |link| self.links.lock().opening = Some(link.clone())).await;
        let mut links = self.links.lock();
        (links.opening, links.attempts) = (None, (links.attempts.0 + 1, opened.as_ref().err().cloned()));
        let link = opened?;
        links.current = Some(link.clone());
        links.retired.retain(|old| old.strong_count() > 0);
        links.retired.extend(previous.iter().map(Arc::downgrade));
        drop(links);
        if *self.closed.borrow() {
            drop(link.shut(&client_closed(), false));
            return Err(client_closed());
        }
        if let Some(previous) = previous {
            previous.retire();
            self.shared.known.forget(|_, _| true);
            self.shared.known.set_tools(None);
            let told = Notification { method: "ferrule/reconnected".into(), params: Json::empty_object() };
            self.shared.options.on_notification.as_ref().inspect(|observer| observer.tell(told));
        }
        Ok(link)
    }

    fn shut(&self, gently: bool) -> impl Future<Output = ()> + Send + use<> {
        let mut links = self.links.lock();
        let retired: Vec<_> = links.retired.drain(..).map(|old| old.upgrade()).collect();
        let open = [retired, vec![links.current.take(), links.opening.take()]].concat();
        // The connection and the child are the parent's.
        let inherited = links.generation.is_some_and(|generation| !generation.is_current());
        drop(links);
        let closing: Vec<_> = match inherited {
            true => {
                std::mem::forget(open);
                Vec::new()
            }
            false => {
                let closing = open
                    .iter()
                    .flatten()
                    .map(|link| link.shut(&client_closed(), gently && link.agreed.get().is_some()))
                    .collect();
                self.closed.send_replace(true);
                closing
            }
        };
        async { drop(futures_util::future::join_all(closing).await) }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        drop(self.shut(false));
    }
}

impl Client {
    /// A client that connects when it is first used.
    pub fn new(connector: impl Connector, options: ClientOptions) -> Self {
        let (roots, log_level) = (Mutex::new(options.roots.clone()), Mutex::new(options.log_level));
        let (extension, known) = (connector.extension(), known::Known::default());
        let mut shared = Shared { options, meta: String::new(), extension, known, roots, log_level };
        shared.meta = shared.modern_meta(&shared.capabilities(true));
        Self(Arc::new(Inner {
            shared: Arc::new(shared),
            links: Mutex::default(),
            route: Route { connector: Arc::new(connector), legacy: false }.into(),
            closed: watch::Sender::new(false),
            closing: Default::default(),
        }))
    }

    fn inner(&self) -> Result<&Inner> {
        let generation = self.0.links.lock().generation;
        generation
            .map_or(Ok(()), |generation| generation.check("client"))
            .map_err(|error| error.with_delivery(Delivery::NotSent))?;
        Ok(&self.0)
    }

    /// Connects now, and gives [`info`](Self::info).
    pub async fn connect(&self) -> Result<Json> {
        self.inner()?.link_within(None).await.map(|_| self.info())
    }

    fn latest(&self) -> Option<Arc<Link>> {
        let links = self.0.links.lock();
        links.opening.clone().or(links.current.clone())
    }

    /// `{connected, protocol_version, era, server_info, capabilities, instructions, pid}`.
    pub fn info(&self) -> Json {
        let link = self.latest();
        let agreed = link.as_ref().and_then(|link| link.agreed.get());
        Object::new()
            .value("connected", &self.0.current().is_some())
            .value("protocol_version", &agreed.map(|agreed| agreed.revision))
            .value("era", &agreed.map(|agreed| agreed.revision.era()))
            .value("server_info", &agreed.map(|agreed| &agreed.server))
            .value("capabilities", &agreed.map(|agreed| &agreed.capabilities))
            .value("instructions", &agreed.map(|agreed| &agreed.instructions))
            .value("pid", &link.as_ref().and_then(|link| link.wire()?.pid()))
            .end()
    }

    /// The end of what the child has written to stderr.
    pub fn stderr_tail(&self) -> Option<String> {
        self.latest()?.wire()?.stderr_tail()
    }

    /// Resolves, with the reason, when the connection is lost or closed. A session that is replaced does not count.
    pub async fn disconnected(&self) -> Error {
        loop {
            let Some(link) = self.0.links.lock().current.clone() else { return client_closed() };
            let error = link.ended().await;
            if !link.end().is_some_and(|end| end.expired) {
                return error;
            }
            if let Err(error) = self.0.link_within(None).await {
                return error;
            }
        }
    }

    /// The lowest level of log message that the server should send.
    pub async fn set_log_level(&self, level: LogLevel) -> Result<()> {
        *self.inner()?.shared.log_level.lock() = Some(level);
        if let Some(link) = self.0.current() {
            link.send_log_level().await;
        }
        Ok(())
    }

    /// Replaces the list of roots that the client was made with.
    pub async fn set_roots(&self, roots: Json) -> Result<()> {
        let shared = &self.inner()?.shared;
        if shared.options.roots.is_none() && shared.options.on_roots.is_none() {
            return Err(Error::invalid(
                "this client has not told the server that it has roots; give it the roots option, even an empty list",
            ));
        }
        *shared.roots.lock() = Some(roots);
        match self.0.current().is_some_and(|link| !link.is_modern()) {
            true => self.notify("notifications/roots/list_changed", Json::empty_object()).await,
            false => Ok(()),
        }
    }

    /// Fails what is pending and ends the connection, with a child's whole process tree, in bounded time.
    pub async fn close(&self) {
        let _first = self.0.closing.lock().await;
        self.0.shut(true).await;
    }

    /// Starts closing, and does not wait.
    pub fn abort(&self) {
        drop(self.0.shut(false));
    }
}
