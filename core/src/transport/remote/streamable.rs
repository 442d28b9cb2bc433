//! Streamable HTTP: a POST for each message and, for a legacy server, a session, its own stream, and resumption.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::Response;
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::Dial;
use super::response::{add_headers, failure, has_type, lost, read_events};
use crate::client::{Backoff, Link, Outgoing, Wire};
use crate::protocol::{Revision, headers};
use crate::wire::lines::Frame;
use crate::wire::sse::Parser;
use crate::{Delivery, Error, ErrorKind, Result, net, runtime};

/// Attempts in a row to resume a call's stream that may bring nothing new.
const RESUME_ATTEMPTS: usize = 4;
/// How often an answer or a cancellation is sent again when its connection fails.
const REPEATS: usize = 2;
/// How long a DELETE, or the end of a response that has been answered, is waited for.
const COURTESY: Duration = Duration::from_secs(1);
/// A session's stream that stayed open this long has worked, even if it was quiet.
const STEADY: Duration = Duration::from_secs(10);

struct Connection {
    dial: Arc<Dial>,
    link: Arc<Link>,
    session: OnceLock<HeaderValue>,
    /// The task that keeps the session's stream open.
    listener: OnceLock<AbortHandle>,
    listened: watch::Sender<bool>,
    closed: watch::Sender<bool>,
    revision: OnceLock<Revision>,
}

struct Handle(Arc<Connection>);

pub(super) fn connect(dial: Arc<Dial>, link: Arc<Link>) -> Arc<dyn Wire> {
    let (session, listener, listened, closed, revision) = Default::default();
    Arc::new(Handle(Arc::new(Connection { dial, link, session, listener, listened, closed, revision })))
}

impl Connection {
    fn headers(&self, revision: Option<Revision>, accept: &'static str) -> HeaderMap {
        let mut all = HeaderMap::with_capacity(8);
        all.insert(ACCEPT, HeaderValue::from_static(accept));
        revision.inspect(|revision| drop(all.insert(headers::VERSION, HeaderValue::from_static(revision.as_str()))));
        self.session.get().inspect(|session| drop(all.insert(headers::SESSION, (*session).clone())));
        all
    }

    /// A response that is a success. One that says that the session is gone marks it so; then nothing ran.
    async fn send(&self, method: Method, headers: HeaderMap, body: Option<String>) -> Result<Response> {
        let (had_session, is_post) = (headers.contains_key(headers::SESSION), method == Method::POST);
        let response = self.dial.send(&self.link, method, &self.dial.url, headers, body.map(Into::into)).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        // A server with no route for GET says 404 too, so that counts only once its stream has worked.
        let expired = had_session && response.status() == StatusCode::NOT_FOUND && is_post;
        let error = Box::pin(failure(response)).await;
        Err(if expired { self.link.expired().with_http(error.http().cloned().unwrap_or_default()) } else { error })
    }

    async fn post(
        &self,
        id: Option<u64>,
        revision: Option<Revision>,
        headers: HeaderMap,
        message: String,
    ) -> Result<()> {
        let mut response = self.send(Method::POST, headers, Some(message)).await?;
        // Only the handshake of a legacy connection is sent with no revision.
        if let Some(session) = response.headers().get(headers::SESSION).filter(|_| revision.is_none()) {
            self.session.get_or_init(|| session.clone());
        }
        let Some(id) = id else {
            Box::pin(finish(response)).await;
            return Ok(());
        };
        // The rarer branches are boxed, so that the task made for every request stays small.
        if has_type(&response, "text/event-stream") {
            return Box::pin(self.follow(id, revision, response)).await;
        }
        // A legacy server may answer on the session's stream instead.
        if response.status() == StatusCode::ACCEPTED
            && self.listener.get().is_some_and(|listener| !listener.is_finished())
        {
            return std::future::pending().await;
        }
        if !has_type(&response, "application/json") {
            return Err(Box::pin(failure(response)).await);
        }
        let max = self.link.options().max_message_size;
        let too_large = || {
            Error::limit("The server's reply is too large", "max_message_size", max).with_delivery(Delivery::Unknown)
        };
        let expected = response.content_length().unwrap_or(0);
        let mut body =
            Vec::with_capacity(usize::try_from(expected).ok().filter(|size| *size <= max).ok_or_else(too_large)?);
        while let Some(chunk) = response.chunk().await.map_err(|error| lost(net::cause(error)))? {
            if body.len() + chunk.len() > max {
                return Err(too_large());
            }
            body.extend_from_slice(&chunk);
        }
        runtime::scope(|| self.link.receive(Frame::Whole(&body), Some(id)));
        if self.link.is_pending(id) { Err(lost("its body is not the reply to this request")) } else { Ok(()) }
    }

    /// Posts a message that has no reply. Nobody waits for it, so it needs a time limit of its own.
    async fn tell(
        &self,
        revision: Option<Revision>,
        headers: HeaderMap,
        message: String,
        repeatable: bool,
    ) -> Result<()> {
        let posting = async {
            // A lost answer would leave the server's handler waiting until its question expires.
            for _ in 0..if repeatable { REPEATS } else { 0 } {
                match self.post(None, revision, headers.clone(), message.clone()).await {
                    Err(error) if error.kind() == ErrorKind::Connection && self.link.is_open() => {}
                    posted => return posted,
                }
            }
            self.post(None, revision, headers, message).await
        };
        self.link.within(self.link.options().timeout, posting).await.unwrap_or_else(|| Err(lost("it never came")))
    }

    async fn read(&self, response: &mut Response, parser: &mut Parser, parent: Option<u64>) -> Result<()> {
        let take = |name: &str, frame: Frame<'_>| {
            if matches!(name, "" | "message") {
                self.link.receive(frame, parent);
            }
        };
        read_events(response, parser, take, || parent.is_none_or(|id| self.link.is_pending(id))).await
    }

    /// Opens an event stream, after the last event that `parser` has seen, which starts afresh.
    async fn get(&self, revision: Option<Revision>, parser: &mut Parser) -> Result<Response> {
        let mut headers = self.headers(revision, "text/event-stream");
        add_headers(&mut headers, parser.last_id.iter().map(|id| ("last-event-id", id.as_str())))?;
        parser.restart();
        let response = self.send(Method::GET, headers, None).await?;
        if has_type(&response, "text/event-stream") { Ok(response) } else { Err(failure(response).await) }
    }

    /// Reads a call's stream to its reply, coming back for the rest if a legacy server lets go of it early.
    async fn follow(&self, id: u64, revision: Option<Revision>, response: Response) -> Result<()> {
        let (mut parser, mut response) = (Parser::new(self.link.options().max_message_size), Ok(response));
        let (mut fruitless, mut backoff) = (0, Backoff::default());
        loop {
            let before = parser.last_id.clone();
            let error = match response {
                Ok(mut response) => {
                    let read = self.read(&mut response, &mut parser, Some(id)).await;
                    if !self.link.is_pending(id) {
                        finish(response).await;
                        return Ok(());
                    }
                    fruitless = if parser.last_id == before && parser.retry.is_none() { fruitless + 1 } else { 0 };
                    read.err().unwrap_or_else(|| lost("the event stream was closed"))
                }
                Err(error) => {
                    fruitless +=
                        if Error::http(&error).is_some_and(|http| http.status < 500) { RESUME_ATTEMPTS } else { 1 };
                    lost(error)
                }
            };
            if parser.last_id.is_none() || revision.is_some_and(Revision::is_modern) || fruitless >= RESUME_ATTEMPTS {
                return Err(error);
            }
            runtime::sleep(
                parser.retry.map_or_else(|| backoff.next_delay(), |retry| retry.max(Duration::from_millis(10))),
            )
            .await;
            response = self.get(revision, &mut parser).await;
        }
    }

    /// Keeps the session's own stream open, unless the server says that it has none.
    async fn listen(self: Arc<Self>, revision: Revision) {
        let (mut parser, mut backoff, mut worked) =
            (Parser::new(self.link.options().max_message_size), Backoff::default(), false);
        loop {
            let (began, before, opened) =
                (Instant::now(), parser.last_id.clone(), self.get(Some(revision), &mut parser).await);
            self.listened.send_replace(true);
            match opened.map_err(|error| error.http().map(|http| http.status)) {
                Ok(mut response) => {
                    worked = true;
                    let _ = self.read(&mut response, &mut parser, None).await;
                    if parser.last_id != before || began.elapsed() > STEADY {
                        backoff = Backoff::default();
                    }
                }
                Err(Some(404)) if worked && self.session.get().is_some() => {
                    return drop(self.link.expired());
                }
                Err(Some(400)) if parser.last_id.take().is_some() => {}
                Err(Some(200..=408 | 410..=428 | 501)) => return,
                Err(_) => {}
            }
            runtime::sleep(backoff.next_delay().max(parser.retry.unwrap_or_default())).await;
        }
    }
}

/// Reads a response to its end, so that its connection can be used again.
async fn finish(mut response: Response) {
    runtime::timeout(COURTESY, async { while let Ok(Some(_)) = response.chunk().await {} }).await;
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.listener.get().inspect(|listener| listener.abort());
    }
}

impl Wire for Handle {
    fn send(
        &self,
        Outgoing { id, message, revision, headers: added, accepted, repeatable, .. }: Outgoing,
    ) -> Result<Option<AbortHandle>> {
        let (connection, mut headers) =
            (self.0.clone(), self.0.headers(revision, "application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        add_headers(&mut headers, added.iter().map(|(name, value)| (&**name, value.as_str())))?;
        let exchange = runtime::spawn(async move {
            let mut closed = connection.closed.subscribe();
            let posted = match id {
                Some(_) => tokio::select! {
                    biased;
                    posted = connection.post(id, revision, headers, message) => posted,
                    _ = closed.wait_for(|closed| *closed) => return,
                },
                None => Box::pin(connection.tell(revision, headers, message, repeatable)).await,
            };
            match (posted, id, accepted) {
                (Err(error), Some(id), _) => runtime::scope(|| connection.link.fail(id, error)),
                (Err(error), None, Some(accepted)) => drop(accepted.send(error)),
                _ => {}
            }
        });
        Ok(Some(exchange.abort_handle()))
    }

    fn close(&self, _: bool) -> BoxFuture<'static, ()> {
        let connection = self.0.clone();
        connection.closed.send_replace(true);
        let ending = runtime::spawn(async move {
            if connection.session.get().is_some() {
                let headers =
                    connection.headers(connection.revision.get().copied(), "application/json, text/event-stream");
                runtime::timeout(COURTESY, connection.send(Method::DELETE, headers, None)).await;
            }
        });
        Box::pin(async { drop(ending.await) })
    }

    fn is_http(&self) -> bool {
        true
    }

    fn listen(&self, revision: Revision) -> BoxFuture<'static, ()> {
        self.0.revision.get_or_init(|| revision);
        self.0.listener.get_or_init(|| runtime::spawn(self.0.clone().listen(revision)).abort_handle());
        let mut listened = self.0.listened.subscribe();
        Box::pin(async move { drop(listened.wait_for(|listened| *listened).await) })
    }
}
