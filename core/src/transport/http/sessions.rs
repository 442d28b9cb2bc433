//! Legacy HTTP sessions: their ids, their resumable streams, and their expiry.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::stream::Stream;
use crate::server::{Core, Session, Sink};
use crate::{Error, Result, random, runtime};

/// Ended streams that a session keeps for a client that may come back: those that were delivered, and those that were not.
const KEPT_DELIVERED: usize = 4;
const KEPT_UNDELIVERED: usize = 256;

/// The stream for what belongs to no request. It is made when first needed, as most sessions never use it.
pub(super) struct Outlet {
    stream: Mutex<Option<Arc<Stream>>>,
    max_buffered: usize,
    /// On the HTTP+SSE transport it carries the responses too, and cannot be resumed.
    pub carries_all: bool,
    /// Among replicas it exists only where the client has last opened it.
    shared: bool,
}

/// A number that no other stream of the session has, on any replica.
fn stream_number(shared: bool, local: u64) -> u64 {
    if shared { random::number() } else { local }
}

impl Outlet {
    pub fn stream(&self) -> Arc<Stream> {
        let number = || (!self.carries_all).then(|| stream_number(self.shared, 0) * 2);
        self.stream.lock().get_or_insert_with(|| Stream::new(self.max_buffered, true, number())).clone()
    }

    fn existing(&self) -> Option<Arc<Stream>> {
        self.stream.lock().clone()
    }

    /// Ends the stream here.
    pub fn stand_down(&self) {
        let stream = self.stream.lock().take();
        stream.inspect(|stream| stream.abandon());
    }

    pub fn renew(&self) -> Arc<Stream> {
        self.stand_down();
        self.stream()
    }
}

impl Sink for Outlet {
    fn send(&self, message: String) -> bool {
        self.existing().or_else(|| (!self.shared).then(|| self.stream())).is_some_and(|stream| stream.offer(message))
    }

    fn reply(&self, message: String, _: Option<&Error>, _: bool) {
        self.stream().force(message);
    }
}

pub(super) struct HttpSession {
    pub id: String,
    pub session: Arc<Session>,
    pub outlet: Arc<Outlet>,
    subject: Option<String>,
    streams: Mutex<Vec<Arc<Stream>>>,
    next_stream: AtomicU64,
    seen: Mutex<Instant>,
}

impl HttpSession {
    pub fn new(core: &Arc<Core>, subject: Option<&str>, carries_all: bool) -> Arc<Self> {
        // An HTTP+SSE session stays with its stream, so its id says where that is.
        let id = core
            .replicas()
            .filter(|_| carries_all)
            .map_or_else(random::token, |replicas| replicas.tag(&random::token()));
        Self::with_id(id, core, subject, carries_all)
    }

    pub fn with_id(id: String, core: &Arc<Core>, subject: Option<&str>, carries_all: bool) -> Arc<Self> {
        let (max_buffered, shared) = (core.options.max_buffered, core.replicas().is_some());
        let outlet = Arc::new(Outlet { stream: Mutex::default(), max_buffered, carries_all, shared });
        Arc::new(Self {
            id,
            session: Arc::new(Session::new(Some(outlet.clone()))),
            outlet,
            subject: subject.map(str::to_owned),
            streams: Mutex::default(),
            next_stream: AtomicU64::new(0),
            seen: Mutex::new(Instant::now()),
        })
    }

    pub fn belongs_to(&self, subject: Option<&str>) -> bool {
        self.subject.as_deref() == subject
    }

    pub fn next_stream(&self) -> u64 {
        stream_number(self.outlet.shared, self.next_stream.fetch_add(1, Ordering::Relaxed)) * 2 + 1
    }

    /// Makes a stream findable by `Last-Event-ID`.
    pub fn keep(&self, stream: Arc<Stream>) {
        let mut streams = self.streams.lock();
        streams.push(stream);
        // Pruned when the list would have to grow, so that the cost for each stream stays constant.
        if streams.len() == streams.capacity() {
            let mut room = [KEPT_UNDELIVERED, KEPT_DELIVERED];
            streams.reverse();
            streams.retain(|stream| {
                stream.outcome().is_none_or(|delivered| {
                    let room = &mut room[usize::from(delivered)];
                    std::mem::replace(room, room.saturating_sub(1)) > 0
                })
            });
            streams.reverse();
            let left = streams.len();
            streams.reserve(left);
        }
    }

    pub fn find(&self, number: u64) -> Option<Arc<Stream>> {
        self.streams.lock().iter().cloned().chain(self.outlet.existing()).find(|stream| stream.number == Some(number))
    }

    /// When it was last used; `None` while it has live work.
    fn idle_since(&self) -> Option<Instant> {
        let live = self.session.has_calls() || self.outlet.existing().is_some_and(|stream| stream.is_attached());
        let mut seen = self.seen.lock();
        if live {
            *seen = Instant::now();
        }
        (!live).then_some(*seen)
    }

    pub fn close(&self, core: &Core) {
        self.session.close(core);
        self.outlet.stand_down();
    }
}

#[derive(Default)]
struct Table {
    sessions: HashMap<String, Arc<HttpSession>>,
    swept: bool,
}

#[derive(Default)]
pub(super) struct Sessions(Mutex<Table>);

impl Sessions {
    /// Another principal's session is as unknown as one that never was.
    pub fn get(&self, id: &str, subject: Option<&str>) -> Option<Arc<HttpSession>> {
        let session = self.any(id).filter(|session| session.belongs_to(subject))?;
        *session.seen.lock() = Instant::now();
        Some(session)
    }

    pub fn any(&self, id: &str) -> Option<Arc<HttpSession>> {
        self.0.lock().sessions.get(id).cloned()
    }

    /// Returns the session that has this id now, which is an earlier one if two requests have raced to load it.
    pub fn insert(self: &Arc<Self>, core: &Arc<Core>, session: Arc<HttpSession>) -> Result<Arc<HttpSession>> {
        let max = core.options.max_sessions;
        if core.sessions.load(Ordering::Relaxed) >= max {
            // Several at once, so that a flood does not pay for a scan with each request.
            let mut idle = self.idle();
            idle.sort_unstable_by_key(|(since, _)| *since);
            idle.iter().take(max / 64 + 1).for_each(|(_, session)| self.remove(core, &session.id));
        }
        let mut table = self.0.lock();
        if table.sessions.len() >= max {
            return Err(Error::limit("Too many sessions are in use", "max_sessions", max));
        }
        let session = table.sessions.entry(session.id.clone()).or_insert(session).clone();
        core.sessions.store(table.sessions.len(), Ordering::Relaxed);
        if !std::mem::replace(&mut table.swept, true) {
            runtime::spawn(self.clone().sweep(core.clone(), core.duty()));
        }
        Ok(session)
    }

    pub fn remove(&self, core: &Core, id: &str) {
        let mut table = self.0.lock();
        let session = table.sessions.remove(id);
        core.sessions.store(table.sessions.len(), Ordering::Relaxed);
        drop(table);
        session.inspect(|session| session.close(core));
    }

    fn all(&self) -> Vec<Arc<HttpSession>> {
        self.0.lock().sessions.values().cloned().collect()
    }

    fn idle(&self) -> Vec<(Instant, Arc<HttpSession>)> {
        self.all().into_iter().filter_map(|session| Some((session.idle_since()?, session))).collect()
    }

    /// Ends idle sessions, and all of them at shutdown. It runs only while there are any.
    async fn sweep(self: Arc<Self>, core: Arc<Core>, duty: crate::server::Duty) {
        let timeout = core.options.session_timeout;
        loop {
            let closing = runtime::timeout(timeout / 4, duty.closing()).await.is_some();
            let ended = match closing {
                true => self.all(),
                false => self
                    .idle()
                    .into_iter()
                    .filter(|(since, _)| since.elapsed() >= timeout)
                    .map(|(_, session)| session)
                    .collect(),
            };
            ended.iter().for_each(|session| self.remove(&core, &session.id));
            if let Some(replicas) = core.replicas() {
                // A session that only listens makes no request that would renew its records.
                for session in self.all().iter().filter(|session| session.outlet.existing().is_some()) {
                    ["session", "subscriptions"]
                        .iter()
                        .for_each(|kind| replicas.put_later(replicas.key(kind, &session.id), Vec::new(), timeout));
                }
            }
            let mut table = self.0.lock();
            if table.sessions.is_empty() {
                return *table = Table::default();
            }
        }
    }
}
