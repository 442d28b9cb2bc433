//! Streamable HTTP: POST in both eras, and GET and DELETE for legacy sessions.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode};

use super::endpoint::{Endpoint, OnDrop, Outcome, not_allowed, unavailable, unknown_session};
use super::message::{self, Head, Response, refusal};
use super::sessions::HttpSession;
use super::shared_sessions::{Effect, mirror};
use super::stream::{KEEP_ALIVE, Start, Stream};
use crate::protocol::{Principal, Revision, headers};
use crate::server::{Carrier, Session, Sink};
use crate::wire::envelope::{self, Message};
use crate::wire::{sse, write};
use crate::{Error, ErrorKind, code};

/// A resumable call that takes longer than this gets its stream, so that a client who loses the connection can come back.
const PRIME_AFTER: Duration = Duration::from_secs(1);

/// A POST that has been handed to the server.
struct Posted {
    stream: Arc<Stream>,
    legacy: Option<Arc<HttpSession>>,
    /// It has made the session.
    initialized: bool,
    /// It is no usable message, or lacks what every modern request must have.
    malformed: bool,
    guard: Box<dyn Send + Sync>,
    /// With a store: the request's id, and what the other replicas must learn.
    shared: Option<(Option<String>, Option<Effect>)>,
}

fn subject(principal: &Option<Arc<Principal>>) -> Option<&str> {
    principal.as_ref().map(|principal| principal.subject.as_str())
}

fn says_modern(head: &Head) -> bool {
    head.header(headers::VERSION) == Some(Revision::MODERN.as_str().as_bytes())
}

impl Endpoint {
    /// `intake` keeps a shutdown waiting until the message is in the server's hands.
    pub(super) async fn post(
        &self,
        head: &Arc<Head>,
        principal: Option<Arc<Principal>>,
        body: Bytes,
        intake: Arc<()>,
    ) -> Outcome {
        let (takes_json, takes_events) = head.accepts();
        if !takes_json && !takes_events {
            return Ok(refusal(StatusCode::NOT_ACCEPTABLE, "Accept must allow application/json or text/event-stream"));
        }
        let replicas = self.core.replicas().filter(|_| !says_modern(head));
        if let Some(replicas) = replicas {
            Box::pin(self.load_session(replicas, head)).await.map_err(unavailable)?;
        }
        let mut posted = envelope::read(&body, self.core.options.max_depth, |message| {
            let id = if let Message::Request(request) = &message { request.id } else { None };
            let shared = replicas.map(|_| (Some(id.unwrap_or("null").to_owned()), Effect::of(&message, &body)));
            self.hand_over(head, principal.clone(), message, takes_events).map(|posted| Posted { shared, ..posted })
        })?;
        drop((body, intake));

        let primes = posted
            .legacy
            .as_ref()
            .and_then(|legacy| legacy.session.handshake())
            .is_some_and(|handshake| handshake.revision.takes_priming_events());
        let patience = match (takes_events, primes) {
            (false, _) => crate::seconds::FOREVER,
            (true, true) => PRIME_AFTER,
            (true, false) => KEEP_ALIVE,
        };
        let start = tokio::time::timeout(patience, poll_fn(|context| posted.stream.poll_start(context)))
            .await
            .unwrap_or(Start::Events);
        if let (Some(replicas), Some(legacy), Some((id, effect))) = (replicas, &posted.legacy, posted.shared.take()) {
            if matches!(start, Start::Events) {
                mirror(replicas, legacy, &posted.stream, id);
            }
            if let Some(effect) = effect.filter(|_| !matches!(start, Start::Reply(_, Some(_)))) {
                let shared = Box::pin(self.share(replicas, legacy, effect, head, principal.as_deref())).await;
                shared
                    .inspect_err(|_| {
                        _ = posted.initialized.then(|| self.shared.sessions.remove(&self.core, &legacy.id))
                    })
                    .map_err(unavailable)?;
            }
        }

        let Posted { stream, legacy, initialized, malformed, guard, .. } = posted;
        let mut response = match start {
            Start::Nothing => message::empty(StatusCode::ACCEPTED),
            Start::Reply(reply, None) if !takes_json => {
                let mut event = String::new();
                sse::push_event(&mut event, "message", None, &reply);
                message::whole(StatusCode::OK, "text/event-stream", event)
            }
            Start::Reply(reply, None) => message::json(StatusCode::OK, reply),
            Start::Reply(reply, Some(error)) => {
                self.failed(head, reply, &error, status_of(&error, legacy.is_some(), malformed))
            }
            Start::Events => {
                legacy.as_ref().inspect(|legacy| legacy.keep(stream.clone()));
                let mut reader = stream.read(None, primes, guard);
                if reader.opening.is_empty() && stream.backlog() == 0 {
                    reader.opening.push_str(sse::KEEP_ALIVE);
                }
                message::events(reader)
            }
        };
        if let Some(id) = legacy.filter(|_| initialized).and_then(|legacy| HeaderValue::from_str(&legacy.id).ok()) {
            response.headers_mut().insert(headers::SESSION, id);
        }
        Ok(response)
    }

    fn failed(&self, head: &Head, reply: String, error: &Error, status: StatusCode) -> Response {
        let mut response = message::json(status, reply);
        if let Some(scopes) = error
            .data()
            .filter(|_| status == StatusCode::FORBIDDEN)
            .and_then(|data| data.at("/scopes")?.read::<Vec<String>>().ok())
        {
            self.access().challenge(head, &scopes, &mut response);
        }
        response
    }

    /// The session that the request names, if it names one.
    fn session(&self, head: &Head, subject: Option<&str>) -> Result<Option<Arc<HttpSession>>, Box<Response>> {
        let Some(id) = head.text(headers::SESSION) else { return Ok(None) };
        let session = self
            .shared
            .sessions
            .get(id, subject)
            .filter(|session| !session.outlet.carries_all)
            .ok_or_else(unknown_session)?;
        let served =
            |version: &&str| Revision::parse(version).is_some_and(|known| self.core.options.versions.contains(&known));
        match head.text(headers::VERSION).filter(|version| !served(version)) {
            Some(version) => Err(Box::new(message::json(
                StatusCode::BAD_REQUEST,
                write::error(None, &self.core.unsupported(version)),
            ))),
            None => Ok(Some(session)),
        }
    }

    fn hand_over(
        &self,
        head: &Arc<Head>,
        principal: Option<Arc<Principal>>,
        message: Message<'_>,
        takes_events: bool,
    ) -> Result<Posted, Box<Response>> {
        let core = &self.core;
        let request = if let Message::Request(request) = &message { Some(request) } else { None };
        let claimed = request.and_then(|request| request.params.version);
        let modern = says_modern(head)
            || claimed
                .is_some_and(|version| Revision::parse(version.trim_matches('"')).is_none_or(Revision::is_modern));
        let initialized =
            !modern && request.is_some_and(|request| request.method == "initialize" && request.id.is_some());
        let legacy = match (modern, initialized) {
            (true, _) => None,
            (_, true) => Some(HttpSession::new(core, subject(&principal), false)),
            _ => self.session(head, subject(&principal))?,
        };
        if !modern
            && legacy.is_none()
            && !matches!(message, Message::Bad(_) | Message::Batch(_))
            && request.is_none_or(|request| request.id.is_none())
        {
            return Err(Box::new(refusal(
                StatusCode::BAD_REQUEST,
                "This message belongs to a session, and has no Mcp-Session-Id",
            )));
        }
        let described = |request: &envelope::Request<'_>| {
            claimed.is_some() && request.params.capabilities.is_some_and(|value| value.starts_with('{'))
        };
        let malformed = request.is_none_or(|request| legacy.is_none() && !described(request));
        let stream =
            Stream::new(core.options.max_buffered, takes_events, legacy.as_ref().map(|legacy| legacy.next_stream()));
        let session = legacy.as_ref().map_or_else(|| Arc::new(Session::new(None)), |legacy| legacy.session.clone());
        // Under 2026-07-28 a client that goes away has cancelled. Before it, the client may come back for the rest.
        let guard: Box<dyn Send + Sync> = match legacy {
            Some(_) => Box::new(()),
            None => {
                let (core, session) = (core.clone(), session.clone());
                Box::new(OnDrop(move || session.close(&core)))
            }
        };
        if !core.receive(&Self::origin(head, principal, session, stream.clone()), message) {
            stream.abandon();
        }
        // Only a handshake that has succeeded takes up room.
        let legacy = legacy.filter(|legacy| !initialized || legacy.session.handshake().is_some());
        if let Some(legacy) = legacy.as_ref().filter(|_| initialized) {
            self.shared
                .sessions
                .insert(core, legacy.clone())
                .inspect_err(|_| legacy.close(core))
                .map_err(unavailable)?;
        }
        Ok(Posted { stream, legacy, initialized, malformed, guard, shared: None })
    }

    pub(super) async fn get_or_delete(&self, head: &Head, principal: Option<Arc<Principal>>) -> Outcome {
        let replicas = self.core.replicas();
        if let Some(replicas) = replicas {
            self.load_session(replicas, head).await.map_err(unavailable)?;
        }
        let session = self.session(head, subject(&principal))?.ok_or_else(|| not_allowed("POST"))?;
        if head.method == Method::DELETE {
            if let Some(replicas) = replicas {
                self.end_everywhere(replicas, &session.id).await.map_err(unavailable)?;
            }
            self.shared.sessions.remove(&self.core, &session.id);
            return Ok(message::empty(StatusCode::OK));
        }
        if !head.accepts().1 {
            return Ok(refusal(StatusCode::NOT_ACCEPTABLE, "Accept must allow text/event-stream"));
        }
        // With `Last-Event-ID`, the rest of any of the session's streams; else its own.
        let place =
            |id: &str| id.split_once('-').and_then(|(stream, event)| Some((stream.parse().ok()?, event.parse().ok()?)));
        let found = match (head.text("last-event-id").map(place), replicas) {
            (None, None) => Some((session.outlet.stream(), None)),
            (None, Some(replicas)) => {
                Some((self.take_over_outlet(replicas, &session).await.map_err(unavailable)?, None))
            }
            (Some(None), _) => None,
            (Some(Some((number, after))), _) => match (session.find(number), replicas) {
                (None, Some(replicas)) => {
                    self.resume_elsewhere(replicas, &session, number, after).await.map_err(unavailable)?
                }
                (stream, _) => stream.filter(|stream| stream.has_more(after)).map(|stream| (stream, Some(after))),
            },
        };
        let (stream, after) = found
            .ok_or_else(|| refusal(StatusCode::BAD_REQUEST, "The stream of this Last-Event-ID is no longer kept"))?;
        let mut reader = stream.read(after, false, Box::new(()));
        // Some frameworks and proxies hold the headers back until there is a body.
        reader.opening.push_str(sse::KEEP_ALIVE);
        Ok(message::events(reader))
    }
}

/// The status that the specification gives a response with this error.
fn status_of(error: &Error, legacy: bool, malformed: bool) -> StatusCode {
    match error.code() {
        Some(code::FORBIDDEN) => StatusCode::FORBIDDEN,
        _ if malformed => StatusCode::BAD_REQUEST,
        // A legacy client takes a 404 for a lost session, and does not read the body of a 400.
        _ if legacy || error.kind() != ErrorKind::Protocol => StatusCode::OK,
        Some(code::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}
