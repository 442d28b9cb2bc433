//! What the server knows of one connection, and the way back to it.
//!
//! A session is a stdio or in-memory connection, a legacy HTTP session, or a single modern HTTP request. Request ids
//! mean something only inside one, so replies cannot cross between clients.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::Core;
use super::job::Job;
use crate::protocol::types::LogLevel;
use crate::protocol::{Principal, Revision};
use crate::wire::json;
use crate::{Error, ErrorKind, Json, Result};

/// Where a request's messages go. No method blocks.
pub(crate) trait Sink: Send + Sync {
    /// A message that is not the last. False if it was not taken: the peer has gone, or is too far behind.
    fn send(&self, message: String) -> bool;
    /// The response, which passes every bound. `more`: other responses are likely to follow soon.
    fn reply(&self, message: String, error: Option<&Error>, more: bool);
    /// The request has ended with no response.
    fn abandon(&self) {}
    /// Lets go of a resumable stream's connection.
    fn close_stream(&self) {}
}

/// The HTTP request that carried a message.
pub(crate) trait Carrier: Send + Sync {
    fn header(&self, name: &str) -> Option<&[u8]>;
    fn headers(&self) -> Json;
    fn peer(&self) -> Option<std::net::IpAddr>;
}

/// Where a message came from. It travels with each request, so nothing is inferred from an earlier one.
#[derive(Clone)]
pub(crate) struct Origin {
    pub session: Arc<Session>,
    pub sink: Arc<dyn Sink>,
    pub carrier: Option<Arc<dyn Carrier>>,
    pub principal: Option<Arc<Principal>>,
    /// The binding's number for the ambient context to run handlers in.
    pub context: u64,
    pub nested: Option<Nested>,
}

/// Marks a request that a handler makes of its own server.
#[derive(Clone, Copy)]
pub(crate) struct Nested {
    /// The number of the last middleware that it has been through.
    pub passed: u64,
    /// Stands for its id, which the outer request is using.
    pub key: u64,
}

impl Nested {
    /// Past all middleware.
    pub const INNERMOST: u64 = u64::MAX - 1;
    /// Past all middleware, and counted against a rate limit that replicas share.
    pub const DETOURED: u64 = u64::MAX;
}

impl Origin {
    /// A connection with one way back for everything.
    pub fn connection(sink: Arc<dyn Sink>, in_process: bool) -> Self {
        let session = Arc::new(Session { in_process, ..Session::new(Some(sink.clone())) });
        Self { session, sink, carrier: None, principal: None, context: 0, nested: None }
    }

    pub fn subject(&self) -> Option<&str> {
        self.principal.as_ref().map(|principal| principal.subject.as_str())
    }

    /// Whom limits and cached results belong to: the principal, else the address, else the connection.
    pub fn caller(&self) -> String {
        match (self.subject(), &self.carrier) {
            (Some(subject), _) => format!("principal {subject}"),
            (None, Some(carrier)) => {
                format!("address {}", carrier.peer().map(|peer| peer.to_string()).unwrap_or_default())
            }
            (None, None) => format!("connection {}", self.session.serial),
        }
    }
}

/// What `initialize` settled.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Handshake {
    pub revision: Revision,
    pub capabilities: Json,
    pub client: Option<Json>,
}

/// A request's id as a key. `1` and `"1"` differ.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Number(i64),
    Text(Box<str>),
    Other(Box<str>),
    Nested(u64),
}

impl Key {
    pub fn of(token: &str) -> Self {
        match json::string(token) {
            Some(text) => Self::Text(text.into()),
            None => token.parse().map_or_else(|_| Self::Other(token.into()), Self::Number),
        }
    }
}

#[derive(Default)]
pub(super) struct State {
    pub handshake: Option<Arc<Handshake>>,
    pub log_level: Option<LogLevel>,
    /// The listener that stands for a legacy session's subscriptions.
    pub subscriber: Option<u64>,
    pub calls: HashMap<Key, Arc<Job>>,
    pub listeners: HashMap<Key, u64>,
    /// Our questions to a legacy client.
    asked: HashMap<u64, oneshot::Sender<Result<Json>>>,
    /// No more will come from the peer.
    deaf: bool,
    pub closed: bool,
}

pub(crate) struct Session {
    pub serial: u64,
    pub in_process: bool,
    /// Where a legacy client's change notifications go.
    pub(super) outlet: Option<Arc<dyn Sink>>,
    pub(super) state: Mutex<State>,
}

/// Numbers sessions, calls and listeners.
pub(crate) fn serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub(super) fn client_gone() -> Error {
    Error::new(ErrorKind::Cancelled, "the client has gone, so it cannot answer")
}

impl Session {
    pub fn new(outlet: Option<Arc<dyn Sink>>) -> Self {
        Self { serial: serial(), in_process: false, outlet, state: Mutex::default() }
    }

    pub fn handshake(&self) -> Option<Arc<Handshake>> {
        self.state.lock().handshake.clone()
    }

    #[cfg(feature = "http")]
    pub fn log_level(&self) -> Option<LogLevel> {
        self.state.lock().log_level
    }

    pub fn has_calls(&self) -> bool {
        !self.state.lock().calls.is_empty()
    }

    pub(super) fn cancel(&self, key: &Key, core: &Core) {
        let (job, listener) = {
            let mut state = self.state.lock();
            (state.calls.get(key).cloned(), state.listeners.remove(key))
        };
        job.inspect(|job| job.hang_up(self, key));
        listener.inspect(|listener| core.listeners.cancel(*listener));
    }

    pub(super) fn expect_answer(&self, id: u64) -> oneshot::Receiver<Result<Json>> {
        let (sender, receiver) = oneshot::channel();
        let mut state = self.state.lock();
        if !state.deaf {
            state.asked.insert(id, sender);
        }
        receiver
    }

    /// False if nothing here waits for it.
    pub(super) fn answer(&self, id: u64, answer: Result<Json>) -> bool {
        let sender = self.state.lock().asked.remove(&id);
        sender.map(|sender| sender.send(answer)).is_some()
    }

    /// The peer's input has ended: calls may still finish, but their questions fail.
    pub fn end_input(&self) {
        let mut state = self.state.lock();
        state.deaf = true;
        let asked = std::mem::take(&mut state.asked);
        drop(state);
        drop(asked);
    }

    /// Cancels everything that the connection has in flight.
    pub fn close(&self, core: &Core) {
        let mut state = self.state.lock();
        state.closed = true;
        let (calls, listeners, subscriber) =
            (std::mem::take(&mut state.calls), std::mem::take(&mut state.listeners), state.subscriber.take());
        drop(state);
        calls.iter().for_each(|(key, job)| job.hang_up(self, key));
        listeners.into_values().chain(subscriber).for_each(|listener| core.listeners.cancel(listener));
        self.end_input();
    }
}
