//! From an HTTP request to its response.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, StatusCode};

use super::access::Access;
use super::message::{self, Head, Response, refusal};
use super::sessions::{HttpSession, Sessions};
use super::stream::{KEEP_ALIVE, Start, Stream};
use crate::protocol::{Principal, Revision, headers};
use crate::server::{Carrier, Core, Origin, Registered, Session, Sink};
use crate::wire::envelope::{self, Message};
use crate::wire::json::{self, Object};
use crate::wire::{sse, write};
use crate::{Error, ErrorKind, Result, Server, code};

/// A resumable call that takes longer than this gets its stream, so that a client who loses the connection can come back.
const PRIME_AFTER: Duration = Duration::from_secs(1);

/// What a server keeps for HTTP, shared by all its listeners and mounts.
struct Shared {
    access: Access,
    sessions: Arc<Sessions>,
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub core: Arc<Core>,
    shared: Arc<Shared>,
}

/// Runs when a response is dropped, whether it was completed or the client has gone.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// A POST that has been handed to the server.
struct Posted {
    stream: Arc<Stream>,
    legacy: Option<Arc<HttpSession>>,
    /// It has made the session.
    initialized: bool,
    /// It is no usable message, or lacks what every modern request must have.
    malformed: bool,
    guard: Box<dyn Send + Sync>,
}

fn not_allowed(allow: &'static str) -> Response {
    let mut response = refusal(
        StatusCode::METHOD_NOT_ALLOWED,
        format!("This path takes {allow}; GET and DELETE need an Mcp-Session-Id"),
    );
    response.headers_mut().insert(http::header::ALLOW, HeaderValue::from_static(allow));
    response
}

fn unknown_session() -> Box<Response> {
    let message = "Unknown session: it has expired, or belongs to another server process (several workers need a shared store); initialize again";
    Box::new(refusal(StatusCode::NOT_FOUND, message))
}

impl Endpoint {
    pub fn new(server: &Server) -> Result<Self> {
        let core = server.core.clone();
        let shared =
            core.attachment(|| Ok(Shared { access: Access::new(&core.options)?, sessions: Arc::default() }))?;
        Ok(Self { core, shared })
    }

    pub(super) fn access(&self) -> &Access {
        &self.shared.access
    }

    pub fn too_large(&self) -> Box<Response> {
        let error = Error::limit("The message is too large", "max_message_size", self.core.options.max_message_size);
        Box::new(message::json(StatusCode::PAYLOAD_TOO_LARGE, write::error(None, &error)))
    }

    /// `body` is awaited only for a caller who has been admitted. It must be polled inside a tokio runtime.
    pub async fn handle(&self, head: Head, body: impl Future<Output = Result<Bytes, Box<Response>>>) -> Response {
        let head = Arc::new(head);
        let mut response = self.route(&head, body).await.unwrap_or_else(|response| *response);
        self.access().decorate(&head, &mut response);
        response
    }

    async fn route(
        &self,
        head: &Arc<Head>,
        body: impl Future<Output = Result<Bytes, Box<Response>>>,
    ) -> Result<Response, Box<Response>> {
        let (core, path) = (&self.core, head.uri.path());
        let bare = path.strip_suffix('/').unwrap_or(path);
        let is_mcp = bare == head.reach.path;
        let route = if is_mcp { None } else { core.find_route(path) };
        let text = |status, text: &str| message::whole(status, "text/plain; charset=utf-8", text.into());
        // A load balancer asks by address and has no credentials, and these say nothing private.
        match bare {
            _ if is_mcp || route.is_some() => {}
            "/readyz" if core.is_draining() => return Ok(text(StatusCode::SERVICE_UNAVAILABLE, "draining\n")),
            "/healthz" | "/readyz" => return Ok(text(StatusCode::OK, "ok\n")),
            _ => {}
        }
        let intake = core.intake();
        let principal = self.access().admit(head, route.is_some()).await?;
        let subject = principal.as_ref().map(|principal| principal.subject.as_str());
        if let Some(route) = route {
            return Ok(Box::pin(self.custom_route(head, route, body.await?)).await);
        }
        match (&head.method, bare) {
            (&Method::POST, _) if is_mcp || bare == "/messages" => {
                if !head.is_json() {
                    return Ok(refusal(
                        StatusCode::UNSUPPORTED_MEDIA_TYPE,
                        "The Content-Type must be application/json",
                    ));
                }
                if !is_mcp {
                    return self.post_to_sse(head, principal, &body.await?);
                }
                let accepts = head.accepts();
                if accepts == (false, false) {
                    return Ok(refusal(
                        StatusCode::NOT_ACCEPTABLE,
                        "Accept must allow application/json or text/event-stream",
                    ));
                }
                let body = body.await?;
                let posted = envelope::read(&body, core.options.max_depth, |message| {
                    self.post(head, principal, message, accepts.1)
                })?;
                drop((body, intake));
                Ok(self.respond(head, posted, accepts).await)
            }
            (&Method::GET | &Method::DELETE, _) if is_mcp => {
                let session = self.session(head, subject)?.ok_or_else(|| not_allowed("POST"))?;
                if head.method == Method::GET {
                    return Ok(self.get(head, &session));
                }
                self.shared.sessions.remove(core, &session.id);
                Ok(message::empty(StatusCode::OK))
            }
            _ if is_mcp => Ok(not_allowed("GET, POST, DELETE")),
            (&Method::GET, "/sse") => Ok(self.open_sse(head, subject)),
            (_, "/sse") => Ok(not_allowed("GET")),
            (&Method::GET, _) if core.options.metrics_path.as_deref() == Some(path) => Ok(message::whole(
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                Server { core: core.clone() }.prometheus(),
            )),
            _ => Ok(refusal(
                StatusCode::NOT_FOUND,
                format!("Nothing is here; the MCP endpoint is {}{}", head.reach.prefix, head.reach.path),
            )),
        }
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
        match head
            .text(headers::VERSION)
            .filter(|version| Revision::parse(version).is_none_or(|known| !self.core.options.versions.contains(&known)))
        {
            Some(version) => Err(Box::new(message::json(
                StatusCode::BAD_REQUEST,
                write::error(None, &self.core.unsupported(version)),
            ))),
            None => Ok(Some(session)),
        }
    }

    fn origin(
        head: &Arc<Head>,
        principal: Option<Arc<Principal>>,
        session: Arc<Session>,
        sink: Arc<dyn Sink>,
    ) -> Origin {
        Origin { session, sink, carrier: Some(head.clone()), principal, context: head.context, nested: None }
    }

    fn post(
        &self,
        head: &Arc<Head>,
        principal: Option<Arc<Principal>>,
        message: Message<'_>,
        takes_events: bool,
    ) -> Result<Posted, Box<Response>> {
        let (core, subject) = (&self.core, principal.as_ref().map(|principal| principal.subject.as_str()));
        let request = if let Message::Request(request) = &message { Some(request) } else { None };
        let claimed = request.and_then(|request| request.params.version);
        let modern = claimed
            .is_some_and(|version| Revision::parse(version.trim_matches('"')).is_none_or(Revision::is_modern))
            || head.header(headers::VERSION) == Some(Revision::MODERN.as_str().as_bytes())
                && head.header(headers::SESSION).is_none();
        let initialized =
            !modern && request.is_some_and(|request| request.method == "initialize" && request.id.is_some());
        let legacy = match (modern, initialized) {
            (true, _) => None,
            (_, true) => Some(HttpSession::new(core, subject, false)),
            _ => self.session(head, subject)?,
        };
        let malformed = match request {
            Some(request) => {
                legacy.is_none()
                    && claimed.and(request.params.capabilities.filter(|value| value.starts_with('{'))).is_none()
            }
            None => true,
        };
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
            self.shared.sessions.insert(core, legacy.clone()).map_err(|error| {
                legacy.close(core);
                message::json(StatusCode::SERVICE_UNAVAILABLE, write::error(None, &error))
            })?;
        }
        Ok(Posted { stream, legacy, initialized, malformed, guard })
    }

    async fn respond(
        &self,
        head: &Head,
        Posted { stream, legacy, initialized, malformed, guard }: Posted,
        (takes_json, takes_events): (bool, bool),
    ) -> Response {
        let primes = || {
            legacy
                .as_ref()
                .and_then(|legacy| legacy.session.handshake())
                .is_some_and(|handshake| handshake.revision.takes_priming_events())
        };
        let patience = if !takes_events {
            crate::seconds::FOREVER
        } else if primes() {
            PRIME_AFTER
        } else {
            KEEP_ALIVE
        };
        let start = tokio::time::timeout(patience, poll_fn(|context| stream.poll_start(context))).await;
        let mut response = match start.unwrap_or(Start::Events) {
            Start::Nothing => message::empty(StatusCode::ACCEPTED),
            Start::Reply(reply, error) => {
                let status =
                    error.as_ref().map_or(StatusCode::OK, |error| status_of(error, legacy.is_some(), malformed));
                let mut response = match takes_json || status != StatusCode::OK {
                    true => message::json(status, reply),
                    false => {
                        let mut event = String::new();
                        sse::push_event(&mut event, "message", None, &reply);
                        message::whole(status, "text/event-stream", event)
                    }
                };
                if let Some(scopes) = error
                    .filter(|_| status == StatusCode::FORBIDDEN)
                    .and_then(|error| error.data()?.at("/scopes")?.read::<Vec<String>>().ok())
                {
                    self.access().challenge(head, &scopes, &mut response);
                }
                response
            }
            Start::Events => {
                legacy.as_ref().inspect(|legacy| legacy.keep(stream.clone()));
                let mut reader = stream.read(None, primes(), guard);
                if reader.opening.is_empty() && stream.backlog() == 0 {
                    reader.opening.push_str(sse::KEEP_ALIVE);
                }
                message::events(reader)
            }
        };
        if let Some(id) = legacy.filter(|_| initialized).and_then(|legacy| HeaderValue::from_str(&legacy.id).ok()) {
            response.headers_mut().insert(headers::SESSION, id);
        }
        response
    }

    /// A session's own stream or, with `Last-Event-ID`, the rest of any of its streams.
    fn get(&self, head: &Head, session: &HttpSession) -> Response {
        if !head.accepts().1 {
            return refusal(StatusCode::NOT_ACCEPTABLE, "Accept must allow text/event-stream");
        }
        let resume = |id: &str| {
            id.split_once('-')
                .and_then(|(stream, event)| Some((session.find(stream.parse().ok()?)?, Some(event.parse().ok()?))))
        };
        let Some((stream, after)) =
            head.text("last-event-id").map_or_else(|| Some((session.outlet.stream().clone(), None)), resume)
        else {
            return refusal(StatusCode::BAD_REQUEST, "The stream of this Last-Event-ID is no longer kept");
        };
        let mut reader = stream.read(after, false, Box::new(()));
        // Some frameworks and proxies hold the headers back until there is a body.
        reader.opening.push_str(sse::KEEP_ALIVE);
        message::events(reader)
    }

    /// The stream of the HTTP+SSE transport. Each is a new session, which ends with it.
    fn open_sse(&self, head: &Head, subject: Option<&str>) -> Response {
        let session = HttpSession::new(&self.core, subject, true);
        if let Err(error) = self.shared.sessions.insert(&self.core, session.clone()) {
            return message::json(StatusCode::SERVICE_UNAVAILABLE, write::error(None, &error));
        }
        let (endpoint, id) = (self.clone(), session.id.clone());
        let mut reader = session.outlet.stream().read(
            None,
            false,
            Box::new(OnDrop(move || endpoint.shared.sessions.remove(&endpoint.core, &id))),
        );
        // Relative, so that it is right behind any proxy and under any prefix.
        let up = if head.uri.path().ends_with('/') { "../" } else { "" };
        sse::push_event(&mut reader.opening, "endpoint", None, &format!("{up}messages?sessionId={}", session.id));
        message::events(reader)
    }

    fn post_to_sse(
        &self,
        head: &Arc<Head>,
        principal: Option<Arc<Principal>>,
        body: &[u8],
    ) -> Result<Response, Box<Response>> {
        let (options, subject) = (&self.core.options, principal.as_ref().map(|principal| principal.subject.as_str()));
        let id = head
            .uri
            .query()
            .unwrap_or_default()
            .split('&')
            .find_map(|pair| pair.strip_prefix("sessionId="))
            .unwrap_or_default();
        let session = self
            .shared
            .sessions
            .get(id, subject)
            .filter(|session| session.outlet.carries_all)
            .ok_or_else(unknown_session)?;
        if session.outlet.stream().backlog() > options.max_buffered {
            let error = Error::limit("The event stream is not being read", "max_buffered", options.max_buffered);
            return Ok(message::json(StatusCode::TOO_MANY_REQUESTS, write::error(None, &error)));
        }
        Ok(envelope::read(body, options.max_depth, |message| match message {
            Message::Bad(bad @ envelope::Bad { id: None, .. }) => {
                message::json(StatusCode::BAD_REQUEST, write::error(None, &bad.error))
            }
            message => {
                self.core
                    .receive(&Self::origin(head, principal, session.session.clone(), session.outlet.clone()), message);
                message::empty(StatusCode::ACCEPTED)
            }
        }))
    }

    async fn custom_route(&self, head: &Arc<Head>, route: Arc<Registered>, body: Bytes) -> Response {
        let methods = json::pick(route.definition.as_str(), ["methods"])[0].unwrap_or(r#"["GET"]"#);
        if !json::elements(methods)
            .filter_map(json::string)
            .any(|method| method.eq_ignore_ascii_case(head.method.as_str()))
        {
            return refusal(StatusCode::METHOD_NOT_ALLOWED, format!("This path takes {methods}"));
        }
        let Ok(body) = str::from_utf8(&body) else {
            return refusal(StatusCode::BAD_REQUEST, "The body must be UTF-8 text");
        };
        let request = Object::new()
            .text("method", head.method.as_str())
            .text("path", head.uri.path())
            .text("query", head.uri.query().unwrap_or_default())
            .raw("headers", head.headers().as_str())
            .text("body", body);
        let session = Arc::new(Session::new(None));
        let _cancel = OnDrop(|| session.close(&self.core));
        let origin = Self::origin(head, None, session.clone(), Stream::new(0, false, None));
        let result = match self.core.run_route(route, origin, request.end()).await {
            Ok(result) => result,
            Err(error) => return message::json(StatusCode::INTERNAL_SERVER_ERROR, write::error(None, &error)),
        };
        let [status, headers, body] = json::pick(result.as_str(), ["status", "headers", "body"]);
        let status =
            StatusCode::from_bytes(status.unwrap_or("200").as_bytes()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = match body.map(|body| json::string(body).ok_or(body)) {
            Some(Ok(text)) => message::whole(status, "text/plain; charset=utf-8", text.into_owned()),
            Some(Err(value)) => message::json(status, value.to_owned()),
            None => message::empty(status),
        };
        for (name, value) in json::members(headers.unwrap_or("{}")) {
            match (HeaderName::try_from(&*name), HeaderValue::try_from(&*json::string(value).unwrap_or(value.into()))) {
                (Ok(name), Ok(value)) => drop(response.headers_mut().insert(name, value)),
                _ => {
                    return refusal(
                        StatusCode::INTERNAL_SERVER_ERROR,
                        format!("The route's header {name:?} is not valid"),
                    );
                }
            }
        }
        response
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
