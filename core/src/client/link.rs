//! One connection to a server: its pending requests, their deadlines, and its end.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::handshake::Agreed;
use super::wire::{Outgoing, Wire};
use super::{CallOptions, Caller, ClientOptions, Direction, Shared};
use crate::protocol::types::Notification;
use crate::seconds::FOREVER;
use crate::wire::write;
use crate::{Delivery, Error, ErrorKind, Json, Observer, Result, runtime};

pub(super) struct Response {
    pub result: Json,
    /// Its `resultType`, unless that is `complete`.
    pub kind: Option<String>,
}

/// Time during which deadlines stand still, because a person is being waited for.
#[derive(Clone, Copy, Default)]
pub(super) struct Pause {
    holds: usize,
    since: Option<Instant>,
    total: Duration,
}

impl Pause {
    pub fn hold(&mut self, held: bool) {
        self.holds = if held { self.holds + 1 } else { self.holds.saturating_sub(1) };
        match self.holds {
            0 => self.total += self.since.take().map_or(Duration::ZERO, |since| since.elapsed()),
            _ => self.since = self.since.or(Some(Instant::now())),
        }
    }

    fn total(&self) -> Duration {
        self.total + self.since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

pub(super) struct Pending {
    pub reply: oneshot::Sender<Result<Response>>,
    pub options: Option<Arc<CallOptions>>,
    /// Gets the notifications of a `subscriptions/listen` request.
    pub listener: Option<Observer<Notification>>,
    /// When it last had progress, and how much pause had been counted by then.
    pub renewed: Option<(Instant, Duration)>,
    pub pause: Pause,
}

#[derive(Default)]
pub(super) struct State {
    wire: Option<Arc<dyn Wire>>,
    pub pending: HashMap<u64, Pending>,
    /// How many of those are listeners, whose replies are not coming soon.
    listening: usize,
    pause: Pause,
    /// The server's questions that are being answered, with the call on whose stream each came. Dropping a sender stops that.
    pub answering: HashMap<String, (Option<u64>, oneshot::Sender<()>)>,
    /// Whose call was last given up, and when: its question may still be on the way.
    pub abandoned: Option<(Option<Caller>, Instant)>,
}

impl State {
    pub fn take(&mut self, id: u64) -> Option<Pending> {
        self.pending.remove(&id).inspect(|pending| self.listening -= usize::from(pending.listener.is_some()))
    }

    pub fn paused(&self, pending: &Pending) -> Duration {
        pending.pause.total() + self.pause.total()
    }
}

#[derive(Clone)]
pub(super) struct End {
    pub error: Error,
    /// The server is there, but has forgotten the session.
    pub expired: bool,
}

#[doc(hidden)]
pub struct Link {
    pub(super) shared: Arc<Shared>,
    pub(super) state: Mutex<State>,
    pub(super) agreed: OnceLock<Agreed>,
    pub(super) subscribers: Mutex<super::listen::Subscribers>,
    end: watch::Sender<Option<End>>,
    next_id: AtomicU64,
}

/// How long a request may wait: without progress, and in all.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub idle: (Duration, &'static str),
    pub total: Duration,
}

/// A request that has been sent. Dropping it before its reply tells the server to stop.
pub(super) struct Sent<'a> {
    link: &'a Link,
    id: u64,
    method: &'a str,
    reply: oneshot::Receiver<Result<Response>>,
    exchange: Option<AbortHandle>,
    /// When it was sent, and how much pause had been counted by then.
    began: (Instant, Duration),
    done: bool,
}

impl Link {
    pub(super) fn new(shared: Arc<Shared>) -> Arc<Self> {
        let (state, agreed, subscribers) = Default::default();
        Arc::new(Self { shared, state, agreed, subscribers, end: watch::Sender::new(None), next_id: AtomicU64::new(1) })
    }

    pub fn options(&self) -> &ClientOptions {
        &self.shared.options
    }

    pub(super) fn attach(&self, wire: Arc<dyn Wire>) {
        self.state.lock().wire = Some(wire);
    }

    pub(super) fn wire(&self) -> Option<Arc<dyn Wire>> {
        self.state.lock().wire.clone()
    }

    pub(super) fn next_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn end(&self) -> Option<End> {
        self.end.borrow().clone()
    }

    pub async fn ended(&self) -> Error {
        let end = self.end.subscribe().wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
        end.map_or_else(Error::cancelled, |end| end.error)
    }

    fn mark_ended(&self, error: &Error, expired: bool) {
        self.end.send_if_modified(|end| end.is_none() && end.replace(End { error: error.clone(), expired }).is_none());
    }

    /// The connection is gone: every pending request fails, once.
    pub fn closed(&self, error: &Error) {
        self.mark_ended(error, false);
        let mut state = self.state.lock();
        let (pending, answering) = (std::mem::take(&mut state.pending), std::mem::take(&mut state.answering));
        state.listening = 0;
        drop(state);
        drop(answering);
        for pending in pending.into_values() {
            let _ = pending.reply.send(Err(error.clone().with_delivery(Delivery::Unknown)));
        }
    }

    /// The server has forgotten the session. Each pending request still has its own exchange, and learns its own fate.
    pub fn expired(&self) -> Error {
        let error =
            Error::new(ErrorKind::Connection, "the server has forgotten the session").with_delivery(Delivery::NotSent);
        self.mark_ended(&error, true);
        error
    }

    /// Fails one request, if it is still pending.
    pub fn fail(&self, id: u64, error: Error) {
        let pending = self.state.lock().take(id);
        pending.map(|pending| pending.reply.send(Err(error)));
    }

    pub fn is_open(&self) -> bool {
        self.end.borrow().is_none()
    }

    pub fn is_pending(&self, id: u64) -> bool {
        self.state.lock().pending.contains_key(&id)
    }

    /// Stops or restarts every deadline, around a login.
    pub fn hold(&self, held: bool) {
        self.state.lock().pause.hold(held);
    }

    /// The future's output, or `None` if `time` passes first, not counting pauses.
    pub async fn within<T>(&self, time: Duration, future: impl Future<Output = T>) -> Option<T> {
        let (mut future, end) = (std::pin::pin!(future), Instant::now() + time.min(FOREVER));
        loop {
            let left = (end + self.state.lock().pause.total()).checked_duration_since(Instant::now())?;
            if let Some(output) = runtime::timeout(left, &mut future).await {
                return Some(output);
            }
        }
    }

    /// Fails what is pending, and starts closing the connection.
    pub(super) fn shut(&self, reason: &Error, gently: bool) -> impl Future<Output = ()> + Send + use<> {
        self.closed(reason);
        let wire = self.state.lock().wire.take();
        let closing = wire.map(|wire| wire.close(gently));
        async {
            if let Some(closing) = closing {
                closing.await;
            }
        }
    }

    /// Lets go of a connection that has been replaced. Requests that still have an exchange of their own run on.
    pub(super) fn retire(&self) {
        let wire = self.state.lock().wire.take();
        drop(wire);
    }

    fn not_sent(&self) -> Error {
        let error =
            self.end().map_or_else(|| Error::new(ErrorKind::Connection, "the connection is closed"), |end| end.error);
        error.with_delivery(Delivery::NotSent)
    }

    fn transmit(&self, wire: Option<Arc<dyn Wire>>, mut out: Outgoing) -> Result<Option<AbortHandle>> {
        let (options, wire) = (self.options(), wire.filter(|_| self.is_open()).ok_or_else(|| self.not_sent())?);
        if out.message.len() > options.max_message_size {
            return Err(Error::limit("The message is too large", "max_message_size", options.max_message_size)
                .with_delivery(Delivery::NotSent));
        }
        options.on_wire.as_ref().inspect(|trace| trace.tell((Direction::Sent, out.message.clone())));
        out.revision = out.revision.or(self.agreed.get().map(|agreed| agreed.revision));
        wire.send(out)
    }

    /// Sends a notification or a response. The future says whether it was accepted, and need not be awaited.
    pub(super) fn post(&self, mut out: Outgoing) -> impl Future<Output = Result<()>> + Send + use<> {
        let (accepted, refused) = oneshot::channel();
        out.accepted = Some(accepted);
        let sent = self.transmit(self.wire(), out);
        async { sent.map(drop).and(refused.await.map_or(Ok(()), Err)) }
    }

    pub(super) fn request<'a>(
        &'a self,
        method: &'a str,
        mut out: Outgoing,
        options: Option<Arc<CallOptions>>,
        listener: Option<Observer<Notification>>,
    ) -> Result<Sent<'a>> {
        let (id, (sender, reply)) = (out.id.unwrap_or_default(), oneshot::channel());
        let mut state = self.state.lock();
        out.others = state.pending.len() > state.listening;
        state.listening += usize::from(listener.is_some());
        state.pending.insert(id, Pending { reply: sender, options, listener, renewed: None, pause: Pause::default() });
        let (wire, began) = (state.wire.clone(), (Instant::now(), state.pause.total()));
        drop(state);
        let exchange = self.transmit(wire, out).inspect_err(|_| drop(self.state.lock().take(id)))?;
        Ok(Sent { link: self, id, method, reply, exchange, began, done: false })
    }
}

impl Sent<'_> {
    /// The reply, however long it takes.
    pub async fn reply(&mut self) -> Result<Response> {
        let reply = (&mut self.reply).await;
        self.done = true;
        reply.unwrap_or_else(|_| Err(Error::cancelled()))
    }

    pub async fn within(&mut self, limits: Limits) -> Result<Response> {
        let (idle, total) = (limits.idle.0.min(FOREVER), limits.total.min(FOREVER));
        let mut deadline = self.began.0 + idle.min(total);
        loop {
            tokio::select! {
                biased;
                reply = self.reply() => return reply,
                () = runtime::sleep_until(deadline) => {}
            }
            // Progress and pauses only note the time; the deadline is worked out when the old one passes.
            let state = self.link.state.lock();
            let Some(pending) = state.pending.get(&self.id) else {
                deadline += FOREVER;
                continue;
            };
            let (paused, now) = (state.paused(pending), Instant::now());
            let after =
                |(start, paused_then): (Instant, Duration), time| start + time + paused.saturating_sub(paused_then);
            let (quiet_until, last) = (after(pending.renewed.unwrap_or(self.began), idle), after(self.began, total));
            deadline = quiet_until.min(last);
            if deadline <= now {
                let message = match quiet_until <= last {
                    true => format!(
                        "{} got no answer and no progress for {idle:?}; to wait longer, raise {}",
                        self.method, limits.idle.1
                    ),
                    false => format!("{} was still unanswered when its max_timeout passed", self.method),
                };
                return Err(Error::new(ErrorKind::Timeout, message).with_delivery(Delivery::Unknown));
            }
        }
    }
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        if self.done {
            return;
        }
        let mut state = self.link.state.lock();
        let Some(pending) = state.take(self.id) else { return };
        state.abandoned = Some((pending.options.as_ref().and_then(|options| options.caller.clone()), Instant::now()));
        // The server's withdrawal of these would come on the stream that is about to be closed.
        let moot: Vec<_> = state.answering.extract_if(|_, (parent, _)| *parent == Some(self.id)).collect();
        drop(state);
        drop(moot);
        self.exchange.as_ref().inspect(|exchange| exchange.abort());
        // A handshake is never cancelled, and on modern HTTP the closed stream says it.
        if self.link.agreed.get().is_some_and(|agreed| !(agreed.revision.is_modern() && agreed.http)) {
            let message = write::cancelled(self.id);
            drop(self.link.post(Outgoing { message, repeatable: true, ..Outgoing::default() }));
        }
    }
}
