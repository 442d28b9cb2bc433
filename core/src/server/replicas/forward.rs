//! A request that is passed to the replica which can answer it, at both ends.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Note, Replicas};
use crate::server::session::{self, Nested, Origin, Session, Sink};
use crate::server::{Call, Core};
use crate::wire::envelope::{self, Message};
use crate::wire::scan::DEPTH_CEILING;
use crate::wire::write;
use crate::{Error, Json, Result, code, runtime};

/// A replica that has lost the store takes a moment to come back, so one that is not there is looked for this long.
const GRACE: Duration = Duration::from_millis(600);
const PING: Duration = Duration::from_millis(500);
/// How long the other replica may give no sign of life.
const SILENCE: Duration = Duration::from_secs(3);

impl Replicas {
    /// Tells `owner` something; false if it is gone.
    pub async fn reach(&self, owner: &str, note: &Note) -> Result<bool> {
        let began = Instant::now();
        while !self.tell(Some(owner), note).await? {
            if began.elapsed() >= GRACE {
                return Ok(false);
            }
            runtime::sleep(GRACE / 4).await;
        }
        Ok(true)
    }

    /// Has `owner` answer the request of `call`. `None` if that replica is gone, and so never saw it.
    pub(super) async fn forward(&self, call: &Call, owner: &str) -> Result<Option<Json>> {
        struct Forwarded<'a>(&'a Replicas, &'a str, u64, bool);
        impl Drop for Forwarded<'_> {
            fn drop(&mut self) {
                self.0.forwarded.lock().remove(&self.2);
                if self.3 {
                    self.0.tell_later(Some(self.1), &Note::Cancel { exchange: self.2 });
                }
            }
        }
        let (exchange, (sender, mut notes)) = (session::serial(), mpsc::unbounded_channel());
        self.forwarded.lock().insert(exchange, sender);
        let mut forwarded = Forwarded(self, owner, exchange, true);
        let message = Json::trusted(write::request(Some(exchange), call.method(), call.params()));
        forwarded.3 =
            self.reach(owner, &Note::Request { exchange, message, principal: call.principal().cloned() }).await?;
        if !forwarded.3 {
            return Ok(None);
        }
        let mut heard = Instant::now();
        loop {
            match runtime::timeout(PING, notes.recv()).await.flatten() {
                Some(Note::Reply { message: Some(message), .. }) => {
                    forwarded.3 = false;
                    return envelope::read(message.as_str().as_bytes(), DEPTH_CEILING, |message| match message {
                        Message::Response { outcome, .. } => {
                            outcome.map(|result| Some(Json::trusted(result.raw))).map_err(Error::from_wire)
                        }
                        _ => Err(Error::invalid("another replica's reply cannot be read")),
                    });
                }
                Some(Note::Send { message, .. }) => _ = call.job.first.origin.sink.send(message.into_string()),
                Some(Note::Pong { known: true, .. }) => {}
                None if heard.elapsed() < SILENCE => {
                    self.tell_later(Some(owner), &Note::Ping { exchange });
                    continue;
                }
                _ => {
                    let message = "Contact with the replica that runs this call was lost, through its end or the store's; the call may have run";
                    return Err(Error::rpc(code::INTERNAL_ERROR, message));
                }
            }
            heard = Instant::now();
        }
    }

    /// Handles a note that belongs to a forwarded request.
    pub(super) fn exchange(self: &Arc<Self>, core: &Arc<Core>, from: String, note: Note) {
        match note {
            Note::Request { exchange, message, principal } => {
                let session = Arc::new(Session::new(None));
                self.served.lock().insert((from.clone(), exchange), session.clone());
                let sink = Arc::new(Back { replicas: self.clone(), to: from, exchange });
                let nested = Some(Nested { passed: Nested::DETOURED, key: exchange });
                let origin =
                    Origin { session, sink, carrier: None, principal: principal.map(Arc::new), context: 0, nested };
                envelope::read(message.as_str().as_bytes(), DEPTH_CEILING, |message| core.receive(&origin, message));
            }
            Note::Cancel { exchange } => {
                let session = self.served.lock().remove(&(from, exchange));
                session.inspect(|session| session.close(core));
            }
            Note::Ping { exchange } => {
                // Queued under the lock, so that "unknown" cannot overtake the reply.
                let served = self.served.lock();
                self.tell_later(
                    Some(&from),
                    &Note::Pong { exchange, known: served.contains_key(&(from.clone(), exchange)) },
                );
            }
            Note::Pong { exchange, .. } | Note::Send { exchange, .. } | Note::Reply { exchange, .. } => {
                self.forwarded.lock().get(&exchange).inspect(|notes| _ = notes.send(note));
            }
            Note::Changed { .. } | Note::Session(_) => {}
        }
    }
}

/// The way back to the replica that has the client.
struct Back {
    replicas: Arc<Replicas>,
    to: String,
    exchange: u64,
}

impl Back {
    fn end(&self, message: Option<Json>) {
        self.replicas.tell_later(Some(&self.to), &Note::Reply { exchange: self.exchange, message });
        self.replicas.served.lock().remove(&(self.to.clone(), self.exchange));
    }
}

impl Sink for Back {
    fn send(&self, message: String) -> bool {
        self.replicas
            .tell_later(Some(&self.to), &Note::Send { exchange: self.exchange, message: Json::trusted(message) });
        true
    }

    fn reply(&self, message: String, _: Option<&Error>, _: bool) {
        self.end(Some(Json::trusted(message)));
    }

    fn abandon(&self) {
        self.end(None);
    }
}
