//! Legacy sessions across replicas.
//!
//! The store has each session's handshake and subscriptions. A replica makes a local session from them when a request
//! arrives, and tells the others what they must know at once.

mod streams;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(super) use self::streams::mirror;
use super::Endpoint;
use super::message::{Head, Reach};
use super::sessions::HttpSession;
use crate::protocol::types::{self, LogLevel};
use crate::protocol::{Principal, headers};
use crate::server::{Carrier, Handshake, Note, Origin, Replicas};
use crate::store::Write;
use crate::wire::envelope::{self, Message};
use crate::wire::json::{self, Json};
use crate::{Observer, Result};

/// A field of a session's record. Only such a session pays for keeping its subscriptions as long as itself.
const HAS_SUBSCRIBED: &str = "subscribed";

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
    let headers =
        json::Object::from(head.headers().as_str(), &["authorization", "proxy-authorization", "cookie"]).end();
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
                let reach = Arc::new(Reach { peer, ..Reach::default() });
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
        let (store, ttl) = (replicas.store().await?, core.options.session_timeout);
        let record = store.get(replicas.key("session", id), Some(ttl)).await?;
        if record.contains_key(HAS_SUBSCRIBED) {
            store.put(replicas.key("subscriptions", id), Vec::new(), ttl).await?;
        }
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
                let writes = vec![
                    Write::Put(replicas.key("subscriptions", id), vec![(uri.clone(), wanted.then(String::new))], ttl),
                    Write::Put(replicas.key("session", id), vec![(HAS_SUBSCRIBED.into(), Some(String::new()))], ttl),
                ];
                store.write(writes).await?;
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
}
