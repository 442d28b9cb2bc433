//! Legacy sessions across replicas.
//!
//! The store has each session's handshake and subscriptions, and a copy of each stream that a client might resume. A
//! replica makes a local session from them when a request arrives, and tells the others what they must know at once.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Endpoint;
use super::message::{Head, Reach};
use super::sessions::HttpSession;
use super::stream::Stream;
use crate::protocol::types::{self, LogLevel};
use crate::protocol::{Principal, headers};
use crate::server::{Carrier, Handshake, Note, Origin, Replicas, Sink};
use crate::wire::envelope::{self, Message};
use crate::wire::json::{self, Json};
use crate::wire::write;
use crate::{Error, Observer, Result, code, runtime};

/// How long a stream can be resumed on another replica after its last event or sign of life.
const STREAM_TTL: Duration = Duration::from_secs(600);
/// How often a stream that another replica is writing is looked at, and how many events are read at once.
const TAIL: Duration = Duration::from_millis(100);
const TAIL_EVENTS: u64 = 32;
/// Events that the store keeps of one stream.
const KEPT_EVENTS: u64 = 256;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Subscribed {
        uri: String,
        wanted: bool,
    },
    /// The session's own stream is now open on the sender.
    Listening,
    Ended,
    /// A message from the client for whichever replica has the call or, on HTTP+SSE, the stream.
    Message {
        body: Json,
        principal: Option<Principal>,
        headers: Json,
        peer: Option<std::net::IpAddr>,
    },
}

/// What a POST means for the other replicas.
pub(super) enum Effect {
    /// The handshake or the log level.
    Settings,
    Subscribed {
        uri: String,
        wanted: bool,
    },
    /// Answers and cancellations.
    Relay(Vec<Json>),
}

fn is_for_a_running_call(message: &Message<'_>) -> bool {
    match message {
        Message::Request(request) => request.id.is_none() && request.method == types::CANCELLED,
        other => matches!(other, Message::Response { .. }),
    }
}

impl Effect {
    pub fn of(message: &Message<'_>, body: &[u8]) -> Option<Self> {
        match message {
            _ if is_for_a_running_call(message) => {
                Some(Self::Relay(vec![Json::parse(String::from_utf8_lossy(body).trim_start_matches('\u{feff}')).ok()?]))
            }
            Message::Batch(text) => {
                let relayed = |one: &&str| {
                    envelope::read(one.as_bytes(), crate::wire::MAX_DEPTH, |message| is_for_a_running_call(&message))
                };
                Some(Self::Relay(json::elements(text).filter(relayed).map(Json::trusted).collect()))
            }
            Message::Request(request) => match &*request.method {
                "initialize" | "logging/setLevel" => Some(Self::Settings),
                method @ ("resources/subscribe" | "resources/unsubscribe") => Some(Self::Subscribed {
                    uri: json::string(request.params.uri?)?.into_owned(),
                    wanted: method == "resources/subscribe",
                }),
                _ => None,
            },
            _ => None,
        }
    }
}

fn note(id: &str, event: &Event) -> Note {
    Note::Session(Json::of(&(id, event)))
}

fn relayed(head: &Head, principal: Option<&Principal>, body: Json) -> Event {
    // The credentials have been checked here, and do not travel through the store.
    let headers = json::Object::from(head.headers().as_str(), &["authorization", "cookie"]).end();
    Event::Message { body, principal: principal.cloned(), headers, peer: head.reach.peer }
}

impl Endpoint {
    pub(super) fn hear_other_replicas(&self) {
        let Some(replicas) = self.core.replicas() else { return };
        let (core, shared) = (Arc::downgrade(&self.core), Arc::downgrade(&self.shared));
        replicas.on_session.get_or_init(|| {
            Observer::new(move |note: Json| {
                if let (Some(core), Some(shared), Ok((id, event))) =
                    (core.upgrade(), shared.upgrade(), note.read::<(String, Event)>())
                {
                    Self { core, shared }.hear(&id, event);
                }
            })
        });
    }

    fn hear(&self, id: &str, event: Event) {
        let Some(session) = self.shared.sessions.any(id) else { return };
        match event {
            Event::Subscribed { uri, wanted } => _ = self.core.set_subscription(&session.session, uri, wanted),
            Event::Listening => session.outlet.stand_down(),
            Event::Ended => self.shared.sessions.remove(&self.core, id),
            Event::Message { body, principal, headers, peer }
                if session.belongs_to(principal.as_ref().map(|principal| principal.subject.as_str())) =>
            {
                let headers = json::members(headers.as_str())
                    .filter_map(|(name, value)| Some((name.parse().ok()?, json::string(value)?.parse().ok()?)))
                    .collect();
                let reach =
                    Arc::new(Reach { path: String::new(), prefix: String::new(), bound: None, peer, secure: false });
                let head = Arc::new(Head {
                    method: http::Method::POST,
                    uri: http::Uri::default(),
                    headers,
                    reach,
                    context: 0,
                });
                let origin: Origin =
                    Self::origin(&head, principal.map(Arc::new), session.session.clone(), session.outlet.clone());
                envelope::read(body.as_str().as_bytes(), self.core.options.max_depth, |message| {
                    self.core.receive(&origin, message)
                });
            }
            Event::Message { .. } => {}
        }
    }

    /// Brings the local session that the request names into line with the store: made, updated or ended.
    pub(super) async fn load_session(&self, replicas: &Replicas, head: &Head) -> Result<()> {
        let Some(id) = head.text(headers::SESSION) else { return Ok(()) };
        let (core, sessions) = (&self.core, &self.shared.sessions);
        let record =
            replicas.store().await?.get(replicas.key("session", id), Some(core.options.session_timeout)).await?;
        let settings = record
            .get("settings")
            .and_then(|text| serde_json::from_str::<(Option<String>, Handshake, Option<LogLevel>)>(text).ok());
        let Some((subject, handshake, log_level)) = settings else {
            sessions.any(id).filter(|session| !session.outlet.carries_all).inspect(|_| sessions.remove(core, id));
            return Ok(());
        };
        let session = match sessions.any(id) {
            Some(session) => session,
            None => sessions.insert(core, HttpSession::with_id(id.to_owned(), core, subject.as_deref(), false))?,
        };
        core.restore_session(&session.session, handshake, log_level);
        Ok(())
    }

    /// Makes a POST that has succeeded here known to the other replicas, before the client hears of its success.
    pub(super) async fn share(
        &self,
        replicas: &Replicas,
        session: &HttpSession,
        effect: Effect,
        head: &Head,
        principal: Option<&Principal>,
    ) -> Result<()> {
        let (id, ttl, store) = (&session.id, self.core.options.session_timeout, replicas.store().await?);
        match effect {
            Effect::Settings => {
                let settings = Json::of(&(
                    principal.map(|principal| &principal.subject),
                    session.session.handshake(),
                    session.session.log_level(),
                ));
                store
                    .put(replicas.key("session", id), vec![("settings".into(), Some(settings.into_string()))], ttl)
                    .await?;
            }
            Effect::Subscribed { uri, wanted } => {
                store
                    .put(replicas.key("subscriptions", id), vec![(uri.clone(), wanted.then(String::new))], ttl)
                    .await?;
                replicas.tell(None, &note(id, &Event::Subscribed { uri, wanted })).await?;
            }
            Effect::Relay(bodies) => {
                for body in bodies {
                    replicas.tell(None, &note(id, &relayed(head, principal, body))).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn end_everywhere(&self, replicas: &Replicas, id: &str) -> Result<()> {
        let store = replicas.store().await?;
        store.delete(replicas.key("session", id)).await?;
        store.delete(replicas.key("subscriptions", id)).await?;
        replicas.tell(None, &note(id, &Event::Ended)).await.map(drop)
    }

    /// Passes a message of the HTTP+SSE transport to the replica that has its stream. False if that is gone.
    pub(super) async fn relay_to_stream(
        &self,
        replicas: &Replicas,
        id: &str,
        head: &Head,
        principal: Option<&Principal>,
        body: Json,
    ) -> Result<bool> {
        let Some(owner) = replicas.foreign_owner(id) else { return Ok(false) };
        replicas.reach(owner, &note(id, &relayed(head, principal, body))).await
    }

    /// Moves the session's own stream here.
    pub(super) async fn take_over_outlet(
        &self,
        replicas: &Arc<Replicas>,
        session: &HttpSession,
    ) -> Result<Arc<Stream>> {
        let stream = session.outlet.renew();
        mirror(replicas, session, &stream, None);
        let subscribed = replicas
            .store()
            .await?
            .get(replicas.key("subscriptions", &session.id), Some(self.core.options.session_timeout))
            .await?;
        subscribed.into_keys().try_for_each(|uri| self.core.set_subscription(&session.session, uri, true))?;
        replicas.tell(None, &note(&session.id, &Event::Listening)).await?;
        Ok(stream)
    }

    /// The rest of a stream that another replica began. `None` if the store does not have it.
    pub(super) async fn resume_elsewhere(
        &self,
        replicas: &Arc<Replicas>,
        session: &HttpSession,
        number: u64,
        after: u64,
    ) -> Result<Option<(Arc<Stream>, Option<u64>)>> {
        let key = stream_key(replicas, session, number);
        let [owner, request] = replicas
            .store()
            .await?
            .pick(key.clone(), vec!["owner".into(), "request".into()])
            .await?
            .try_into()
            .unwrap_or_default();
        let (Some(owner), Some(request)) = (owner.clone(), request) else {
            if owner.is_none() && !Stream::is_outlet(number) {
                return Ok(None);
            }
            // The new stream is live before the old one is read, so that a notification may come twice but is not lost.
            let stream = self.take_over_outlet(replicas, session).await?;
            let record = replicas.store().await?.get(key, None).await?;
            let mut missed: Vec<_> = record
                .into_iter()
                .filter_map(|(event, message)| {
                    Some((event.parse::<u64>().ok().filter(|event| *event > after)?, message))
                })
                .collect();
            missed.sort();
            missed.into_iter().for_each(|(_, message)| stream.force(message));
            return Ok(Some((stream, None)));
        };
        let stream = Stream::continuing(self.core.options.max_buffered, number, after);
        let (replicas, copy) = (replicas.clone(), stream.clone());
        runtime::spawn(async move {
            if let Err(error) = tail(&replicas, &key, &owner, after, &copy).await {
                copy.reply(write::error(Some(&request), &error), None, false);
            }
        });
        Ok(Some((stream, None)))
    }
}

fn stream_key(replicas: &Replicas, session: &HttpSession, number: u64) -> String {
    replicas.key("stream", &format!("{}:{number}", session.id))
}

/// Copies a stream's events to the store from now on. `request` is the id that it answers.
pub(super) fn mirror(replicas: &Arc<Replicas>, session: &HttpSession, stream: &Stream, request: Option<String>) {
    let (replicas, key) = (replicas.clone(), stream_key(replicas, session, stream.number.unwrap_or_default()));
    replicas.put_later(
        key.clone(),
        vec![("owner".into(), Some(replicas.id.clone())), ("request".into(), request)],
        STREAM_TTL,
    );
    stream.mirror(Box::new(move |event, message| {
        let fields = match message {
            Some(message) => vec![
                (event.to_string(), Some(message.to_owned())),
                (event.saturating_sub(KEPT_EVENTS).to_string(), None),
                ("last".into(), Some(event.to_string())),
            ],
            None => vec![("ended".into(), Some(String::new()))],
        };
        replicas.put_later(key.clone(), fields, STREAM_TTL);
    }));
}

/// Follows a stream in the store into `copy`, until it ends or the client goes.
async fn tail(replicas: &Replicas, key: &str, owner: &str, mut after: u64, copy: &Arc<Stream>) -> Result<()> {
    let mut alive = true;
    while Arc::strong_count(copy) > 1 {
        let fields = ["ended".into(), "last".into()]
            .into_iter()
            .chain((1..=TAIL_EVENTS).map(|step| after.saturating_add(step).to_string()));
        let mut values = replicas.store().await?.pick(key.to_owned(), fields.collect()).await?.into_iter();
        let (ended, last) = (
            values.next().flatten().is_some(),
            values.next().flatten().and_then(|last| last.parse().ok()).unwrap_or(0_u64),
        );
        // An event that is no longer kept is skipped, but keeps its number.
        for message in values.take(last.saturating_sub(after) as usize) {
            after += 1;
            copy.force(message.unwrap_or_default());
        }
        match (after >= last, ended, alive) {
            (false, ..) => {}
            (true, true, _) => break,
            (true, false, false) => {
                return Err(Error::rpc(
                    code::INTERNAL_ERROR,
                    "The replica that was running this call is gone; the call may have run",
                ));
            }
            (true, false, true) => {
                runtime::sleep(TAIL).await;
                alive = replicas.reach(owner, &Note::Ping { exchange: 0 }).await?;
            }
        }
    }
    copy.abandon();
    Ok(())
}
