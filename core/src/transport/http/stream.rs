//! The messages on their way to one HTTP response: a single JSON reply if that is all there is, else an event stream.
//!
//! A legacy session's streams are resumable. Their events are numbered, and the latest are kept after delivery.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::{Instant, Sleep};

use crate::Error;
use crate::server::Sink;
use crate::wire::sse;

/// Proxies commonly cut a connection that has been quiet for 30 or 60 seconds.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// What a resumable stream keeps of what it has delivered, in case that never arrived.
const KEPT_EVENTS: usize = 256;
const KEPT_BYTES: usize = 256 * 1024;
/// How soon a client should come back for a stream that we closed early.
const RETRY_MS: u32 = 250;

#[derive(Default)]
struct State {
    /// Those before `next` have been delivered.
    messages: VecDeque<String>,
    next: usize,
    /// The number of the event before the first in `messages`.
    dropped: u64,
    unsent_bytes: usize,
    kept_bytes: usize,
    /// The handler has sent something besides the response, so the body must be an event stream.
    streaming: bool,
    ended: bool,
    error: Option<Error>,
    /// The handler has asked for the current connection to be closed.
    let_go: bool,
    /// Counts readers. Only the latest may read.
    reader: u64,
    attached: bool,
    waker: Option<Waker>,
    mirror: Option<Mirror>,
}

/// Is told each event with its number, and then the end.
type Mirror = Box<dyn Fn(u64, Option<&str>) + Send>;

pub(super) struct Stream {
    state: Mutex<State>,
    max_buffered: usize,
    takes_events: bool,
    /// Its number within its session, if it is resumable.
    pub number: Option<u64>,
}

/// How a response begins.
pub(super) enum Start {
    Reply(String, Option<Error>),
    Nothing,
    Events,
}

impl Stream {
    pub fn new(max_buffered: usize, takes_events: bool, number: Option<u64>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), max_buffered, takes_events, number })
    }

    fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let (result, waker) = (change(&mut state), state.waker.take());
        drop(state);
        waker.inspect(Waker::wake_by_ref);
        result
    }

    fn push(state: &mut State, message: String) {
        let event = state.dropped + state.messages.len() as u64 + 1;
        state.mirror.as_ref().inspect(|mirror| mirror(event, Some(&message)));
        state.unsent_bytes += message.len();
        state.messages.push_back(message);
    }

    fn end(state: &mut State) {
        state.ended = true;
        state.mirror.take().inspect(|mirror| mirror(0, None));
    }

    /// A copy of another replica's stream, whose next event follows the one numbered `after`.
    pub fn continuing(max_buffered: usize, number: u64, after: u64) -> Arc<Self> {
        let stream = Self::new(max_buffered, true, Some(number));
        stream.state.lock().dropped = after.min(u64::MAX / 2);
        stream
    }

    /// A session's own stream has an even number, and a request's an odd one.
    pub fn is_outlet(number: u64) -> bool {
        number.is_multiple_of(2)
    }

    /// Tells `mirror` of the events that are here and of those to come.
    pub fn mirror(&self, mirror: Mirror) {
        let mut state = self.state.lock();
        state.messages.iter().zip(state.dropped + 1..).for_each(|(message, event)| mirror(event, Some(message)));
        state.mirror = Some(mirror);
        if state.ended {
            Self::end(&mut state);
        }
    }

    pub fn poll_start(&self, context: &mut Context<'_>) -> Poll<Start> {
        let mut state = self.state.lock();
        if state.streaming || state.let_go {
            return Poll::Ready(Start::Events);
        }
        if state.ended {
            return Poll::Ready(
                state.messages.pop_front().map_or(Start::Nothing, |reply| Start::Reply(reply, state.error.take())),
            );
        }
        state.waker = Some(context.waker().clone());
        Poll::Pending
    }

    /// A message that passes the bound, on a stream that goes on.
    pub fn force(&self, message: String) {
        self.change(|state| Self::push(state, message));
    }

    /// A message for a stream that may never be read: while nobody reads, only the latest few different ones wait.
    pub fn offer(&self, message: String) -> bool {
        let mut state = self.state.lock();
        if !state.attached {
            if state.messages.range(state.next..).any(|waiting| *waiting == message) {
                return true;
            }
            if state.messages.len() - state.next >= KEPT_EVENTS {
                state.deliver();
            }
        }
        drop(state);
        self.send(message)
    }

    /// Whether resuming after the event numbered `after` could bring anything.
    pub fn has_more(&self, after: u64) -> bool {
        let state = self.state.lock();
        !state.ended || !state.messages.is_empty() && after < state.dropped + state.messages.len() as u64
    }

    pub fn is_attached(&self) -> bool {
        self.state.lock().attached
    }

    pub fn backlog(&self) -> usize {
        self.state.lock().unsent_bytes
    }

    /// `None` while it goes on; else whether all of it has been delivered.
    pub fn outcome(&self) -> Option<bool> {
        let state = self.state.lock();
        state.ended.then(|| state.next == state.messages.len())
    }

    /// Starts reading after the event numbered `after`, or where the last reader stopped. An earlier reader ends.
    pub fn read(self: &Arc<Self>, after: Option<u64>, prime: bool, guard: Box<dyn Send + Sync>) -> Reader {
        let (generation, position) = self.change(|state| {
            let from = after.map_or(state.next, |after| (after.saturating_sub(state.dropped) as usize).min(state.next));
            let again: usize = state.messages.range(from..state.next).map(String::len).sum();
            (state.next, state.kept_bytes, state.unsent_bytes) =
                (from, state.kept_bytes - again, state.unsent_bytes + again);
            (state.reader, state.attached) = (state.reader + 1, true);
            (state.reader, state.dropped + from as u64)
        });
        let opening = match self.number.filter(|_| prime) {
            Some(number) => format!("id: {number}-{position}\nretry: {RETRY_MS}\ndata: \n\n"),
            None => String::new(),
        };
        Reader { stream: self.clone(), generation, opening, quiet: None, _guard: guard }
    }
}

impl State {
    /// Counts the next message as delivered, and lets go of what need not be kept.
    fn deliver(&mut self) {
        let size = self.messages[self.next].len();
        (self.next, self.unsent_bytes, self.kept_bytes) =
            (self.next + 1, self.unsent_bytes - size, self.kept_bytes + size);
        self.trim(KEPT_EVENTS);
    }

    fn trim(&mut self, keep: usize) {
        while self.next > keep || self.kept_bytes > KEPT_BYTES {
            self.kept_bytes -= self.messages.pop_front().map_or(0, |message| message.len());
            (self.next, self.dropped) = (self.next - 1, self.dropped + 1);
        }
    }
}

impl Sink for Stream {
    fn send(&self, message: String) -> bool {
        self.change(|state| {
            let taken = self.takes_events && !state.ended && state.unsent_bytes <= self.max_buffered;
            if taken {
                state.streaming = true;
                Self::push(state, message);
            }
            taken
        })
    }

    fn reply(&self, message: String, error: Option<&Error>, _: bool) {
        self.change(|state| {
            Self::push(state, message);
            Self::end(state);
            state.error = error.cloned();
        });
    }

    fn abandon(&self) {
        self.change(Self::end);
    }

    fn close_stream(&self) {
        if self.number.is_some() && self.takes_events {
            self.change(|state| state.let_go = true);
        }
    }
}

/// A response body. Dropping it is how the server learns that the client has gone.
pub(crate) struct Reader {
    stream: Arc<Stream>,
    generation: u64,
    /// Sent before any message.
    pub(super) opening: String,
    quiet: Option<Pin<Box<Sleep>>>,
    _guard: Box<dyn Send + Sync>,
}

impl Reader {
    pub(super) fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        let (mut chunk, mut state) = (std::mem::take(&mut self.opening), self.stream.state.lock());
        if state.reader != self.generation {
            return Poll::Ready(None);
        }
        // A closed stream's response comes on the next connection.
        let until = |state: &State| {
            state.messages.len() - usize::from(state.let_go && state.ended && state.next < state.messages.len())
        };
        while state.next < until(&state) && chunk.len() < 64 * 1024 {
            let id = self.stream.number.map(|number| format!("{number}-{}", state.dropped + state.next as u64 + 1));
            sse::push_event(&mut chunk, "message", id.as_deref(), &state.messages[state.next]);
            state.deliver();
        }
        if self.stream.number.is_none() {
            state.trim(0);
        }
        if chunk.is_empty() {
            if std::mem::take(&mut state.let_go) || state.ended {
                return Poll::Ready(None);
            }
            state.waker = Some(context.waker().clone());
            drop(state);
            // The reactor's own clock if there is one, so that the core thread is not woken for each stream.
            let quiet = self.quiet.get_or_insert_with(|| Box::pin(tokio::time::sleep(KEEP_ALIVE)));
            std::task::ready!(quiet.as_mut().poll(context));
            chunk.push_str(sse::KEEP_ALIVE);
        }
        if let Some(quiet) = &mut self.quiet {
            quiet.as_mut().reset(Instant::now() + KEEP_ALIVE);
        }
        Poll::Ready(Some(chunk.into()))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.stream.state.lock();
        if state.reader == self.generation {
            (state.attached, state.waker) = (false, None);
        }
    }
}
