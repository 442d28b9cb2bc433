//! This server as one of several that share a store.
//!
//! A running call never moves. Whatever names one (a sealed state, a task id) starts with the id of the replica that
//! runs it, and a request that lands elsewhere is forwarded there over the store's channels. Only what must outlive a
//! replica is written down. `docs/deployment.md` lists the keys.

mod detours;
mod forward;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

pub(super) use self::detours::{foreign_task, open_state, shared_rate};
use super::Core;
use super::seal::Sealer;
use super::session::Session;
use crate::protocol::Principal;
use crate::store::{self, Fields, Heard, Store, Write};
use crate::{Json, Observer, Result, random, runtime};

/// The version of every key's and every note's format.
const FORMAT: u32 = 1;
/// Writes that may wait for the store. Past this they are dropped, as they would be if it were down.
const MAX_QUEUED: usize = 100_000;
/// How many of them share a round trip.
const BATCH: usize = 128;
const ALL: &str = "all";

/// What replicas tell each other.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    /// A change notification, for the listeners on every replica.
    Changed {
        method: String,
        subject: String,
        members: String,
    },
    /// Something about a legacy session, which the HTTP transport understands.
    Session(Json),
    Request {
        exchange: u64,
        message: Json,
        principal: Option<Principal>,
    },
    Cancel {
        exchange: u64,
    },
    Ping {
        exchange: u64,
    },
    Pong {
        exchange: u64,
        known: bool,
    },
    Send {
        exchange: u64,
        message: Json,
    },
    Reply {
        exchange: u64,
        message: Option<Json>,
    },
}

enum Queued {
    Write(Write),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Replicas {
    pub id: String,
    store: Arc<dyn Store>,
    prefix: String,
    /// `None` until the first attempt to connect has ended.
    connected: watch::Sender<Option<bool>>,
    /// Writes that nobody waits for, in order.
    queue: mpsc::Sender<Queued>,
    /// What this replica seals with, unless there are `state_keys`; and other replicas' sealers.
    pub(super) secret: String,
    sealers: Mutex<HashMap<String, Arc<Sealer>>>,
    /// Requests that we have forwarded, and those forwarded to us.
    forwarded: Mutex<HashMap<u64, mpsc::UnboundedSender<Note>>>,
    served: Mutex<HashMap<(String, u64), Arc<Session>>>,
    pub on_session: OnceLock<Observer>,
}

impl Core {
    /// Starts to connect on first use, so that a server made before a fork is a replica of its own in each child.
    pub(crate) fn replicas(self: &Arc<Self>) -> Option<&Arc<Replicas>> {
        let store = self.store.as_ref()?;
        Some(self.replicas.get_or_init(|| {
            let (queue, writes) = mpsc::channel(MAX_QUEUED);
            let replicas = Arc::new(Replicas {
                id: random::token()[..12].to_owned(),
                store: store.clone(),
                prefix: format!("{}:{FORMAT}:", self.options.store_prefix),
                connected: watch::Sender::new(None),
                queue,
                secret: random::token(),
                sealers: Mutex::default(),
                forwarded: Mutex::default(),
                served: Mutex::default(),
                on_session: OnceLock::new(),
            });
            let channels = vec![replicas.key("to", ALL), replicas.key("to", &replicas.id)];
            runtime::spawn(run(Arc::downgrade(self), store.clone(), channels, replicas.connected.subscribe(), writes));
            replicas
        }))
    }
}

/// Keeps the store connected and the queue moving, for as long as the server exists.
async fn run(
    core: Weak<Core>,
    store: Arc<dyn Store>,
    channels: Vec<String>,
    mut connected: watch::Receiver<Option<bool>>,
    mut queue: mpsc::Receiver<Queued>,
) {
    let observer = Observer::new(move |heard| {
        if let Some((core, replicas)) = core.upgrade().and_then(|core| Some((core.clone(), core.replicas()?.clone()))) {
            runtime::scope(|| replicas.hear(&core, heard));
        }
    });
    let writing = async {
        let _ = connected.wait_for(Option::is_some).await;
        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, BATCH).await > 0 {
            let (mut writes, mut flushed) = (Vec::new(), Vec::new());
            for queued in batch.drain(..) {
                match queued {
                    Queued::Write(write) => writes.push(write),
                    Queued::Flush(done) => flushed.push(done),
                }
            }
            if !writes.is_empty() {
                // What fails here is made up for when the connection is back, or found missing by whoever needs it.
                let _ = store.write(writes).await;
            }
            drop(flushed);
        }
    };
    tokio::select! {
        () = store.connect(channels, observer) => {}
        () = writing => {}
    }
}

impl Replicas {
    pub fn key(&self, kind: &str, name: &str) -> String {
        [&self.prefix, kind, ":", name].concat()
    }

    pub fn is_connected(&self) -> Option<bool> {
        *self.connected.borrow()
    }

    /// The store, once the first attempt to reach it has ended.
    pub async fn store(&self) -> Result<&dyn Store> {
        if self.is_connected().is_none() {
            let _ = self.connected.subscribe().wait_for(Option::is_some).await;
        }
        (self.is_connected() == Some(true)).then_some(&*self.store).ok_or_else(|| store::unreachable("not connected"))
    }

    /// A name that says which replica it belongs to.
    pub fn tag(&self, name: &str) -> String {
        format!("{}.{name}", self.id)
    }

    /// The other replica that a tagged name belongs to.
    pub fn foreign_owner<'a>(&self, tagged: &'a str) -> Option<&'a str> {
        tagged.split_once('.').map(|(owner, _)| owner).filter(|owner| *owner != self.id && owner.len() == self.id.len())
    }

    pub fn put_later(&self, key: String, fields: Fields, ttl: Duration) {
        let _ = self.queue.try_send(Queued::Write(Write::Put(key, fields, ttl)));
    }

    fn addressed(&self, to: Option<&str>, note: &Note) -> (String, String) {
        (self.key("to", to.unwrap_or(ALL)), Json::of(&(&self.id, note)).into_string())
    }

    /// Sends a note to one replica or to all the others, after the writes that are queued.
    pub fn tell_later(&self, to: Option<&str>, note: &Note) {
        let (channel, message) = self.addressed(to, note);
        let _ = self.queue.try_send(Queued::Write(Write::Publish(channel, message)));
    }

    /// False if that replica is not there.
    pub async fn tell(&self, to: Option<&str>, note: &Note) -> Result<bool> {
        let (channel, message) = self.addressed(to, note);
        self.store().await?.publish(channel, message).await
    }

    /// Resolves when everything queued so far has been tried.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.queue.send(Queued::Flush(done)).await;
        let _ = flushed.await;
    }

    fn key_record(&self, core: &Core) -> (String, Fields, Duration) {
        let ttl = core.options.question_timeout + Duration::from_secs(60);
        (self.key("key", &self.id), vec![("secret".into(), Some(self.secret.clone()))], ttl)
    }

    /// Makes sure that other replicas can open the state that this one is about to seal.
    pub(super) async fn share_key(&self, core: &Core) -> Result<()> {
        let (store, (key, fields, ttl)) = (self.store().await?, self.key_record(core));
        if core.options.state_keys.is_empty() { store.put(key, fields, ttl).await } else { Ok(()) }
    }

    fn hear(self: &Arc<Self>, core: &Arc<Core>, heard: Heard) {
        let log = &core.options.on_log;
        match heard {
            Heard::Connected => {
                if self.connected.send_replace(Some(true)) == Some(false) {
                    log.warning("the store is back");
                    self.recover(core);
                }
            }
            Heard::Lost(cause) => {
                if self.connected.send_replace(Some(false)) != Some(false) {
                    log.warning(format!("the store is out of reach, and is being tried again: {cause}"));
                }
            }
            Heard::Message(text) => match serde_json::from_str::<(String, Note)>(&text) {
                Ok((from, _)) if from == self.id => {}
                Ok((_, Note::Changed { method, subject, members })) => {
                    core.listeners.publish_here(&method, &subject, &members)
                }
                Ok((_, Note::Session(event))) => _ = self.on_session.get().inspect(|observer| observer.tell(event)),
                Ok((from, note)) => self.exchange(core, from, note),
                Err(_) => log.warning(
                    "ignored a message on the store that is not Ferrule's; give each service its own store_prefix",
                ),
            },
        }
    }

    /// The store may have lost everything, and we have missed what was published meanwhile.
    fn recover(&self, core: &Core) {
        if core.options.state_keys.is_empty() {
            let (key, fields, ttl) = self.key_record(core);
            self.put_later(key, fields, ttl);
        }
        core.tasks.save_all(core);
        core.listeners.publish_everything();
    }
}
