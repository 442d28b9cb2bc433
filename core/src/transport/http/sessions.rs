//! Legacy HTTP sessions: their ids, their resumable streams, and their expiry.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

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
    stream: OnceLock<Arc<Stream>>,
    max_buffered: usize,
    /// On the HTTP+SSE transport it carries the responses too, and cannot be resumed.
    pub carries_all: bool,
}

impl Outlet {
    pub fn stream(&self) -> &Arc<Stream> {
        self.stream.get_or_init(|| Stream::new(self.max_buffered, true, (!self.carries_all).then_some(0)))
    }
}

impl Sink for Outlet {
    fn send(&self, message: String) -> bool {
        self.stream().offer(message)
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
    pub fn new(core: &Core, subject: Option<&str>, carries_all: bool) -> Arc<Self> {
        let outlet = Arc::new(Outlet { stream: OnceLock::new(), max_buffered: core.options.max_buffered, carries_all });
        Arc::new(Self {
            id: random::token(),
            session: Arc::new(Session::new(Some(outlet.clone()))),
            outlet,
            subject: subject.map(str::to_owned),
            streams: Mutex::default(),
            next_stream: AtomicU64::new(1),
            seen: Mutex::new(Instant::now()),
        })
    }

    pub fn next_stream(&self) -> u64 {
        self.next_stream.fetch_add(1, Ordering::Relaxed)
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
        match number {
            0 => Some(self.outlet.stream().clone()),
            _ => self.streams.lock().iter().find(|stream| stream.number == Some(number)).cloned(),
        }
    }

    /// When it was last used; `None` while it has live work.
    fn idle_since(&self) -> Option<Instant> {
        let live = self.session.has_calls() || self.outlet.stream.get().is_some_and(|stream| stream.is_attached());
        let mut seen = self.seen.lock();
        if live {
            *seen = Instant::now();
        }
        (!live).then_some(*seen)
    }

    pub fn close(&self, core: &Core) {
        self.session.close(core);
        self.outlet.stream.get().inspect(|stream| stream.abandon());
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
        let session =
            self.0.lock().sessions.get(id).filter(|session| session.subject.as_deref() == subject).cloned()?;
        *session.seen.lock() = Instant::now();
        Some(session)
    }

    pub fn insert(self: &Arc<Self>, core: &Arc<Core>, session: Arc<HttpSession>) -> Result<()> {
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
        table.sessions.insert(session.id.clone(), session);
        core.sessions.store(table.sessions.len(), Ordering::Relaxed);
        if !std::mem::replace(&mut table.swept, true) {
            runtime::spawn(self.clone().sweep(core.clone(), core.duty()));
        }
        Ok(())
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
            let mut table = self.0.lock();
            if table.sessions.is_empty() {
                return *table = Table::default();
            }
        }
    }
}
