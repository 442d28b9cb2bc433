//! HTTP/1.1 connections to one origin that is reached with no proxy.
//!
//! reqwest does this too, for any origin and with layers for redirects, retries and proxies. Those cost as much again
//! as all the rest of a call, so it is left the requests that need it.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, USER_AGENT};
use http::{HeaderValue, Request, Uri};
use http_body_util::Full;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::client::legacy::connect::HttpConnector;
use parking_lot::Mutex;
use tokio::time::Instant;
use tower_service::Service;
use url::{Position, Url};

use super::{AGENT, IDLE};
use crate::runtime;

/// A peer that has vanished is noticed after this long and three probes this far apart, as with reqwest.
const PROBE_AFTER: Duration = Duration::from_secs(15);

type Sender = SendRequest<Full<Bytes>>;
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

#[cfg(feature = "tls")]
type Connector = hyper_rustls::HttpsConnector<HttpConnector>;
#[cfg(not(feature = "tls"))]
type Connector = HttpConnector;

/// Why a request got no response.
pub(crate) struct Failure {
    pub cause: Cause,
    /// Some of it may have reached the server.
    pub sent: bool,
}

#[derive(Default)]
struct Idle {
    /// With the time at which each was put here; the newest is last.
    connections: Vec<(Sender, Instant)>,
    swept: bool,
}

pub(crate) struct Pool {
    connector: Connector,
    origin: Uri,
    host: HeaderValue,
    idle: Arc<Mutex<Idle>>,
}

impl Pool {
    pub(super) fn new(url: &Url, #[cfg(feature = "tls")] tls: rustls::ClientConfig) -> Option<Self> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_keepalive(Some(PROBE_AFTER));
        connector.set_keepalive_interval(Some(PROBE_AFTER));
        connector.set_keepalive_retries(Some(3));
        #[cfg(target_os = "linux")]
        connector.set_tcp_user_timeout(Some(2 * PROBE_AFTER));
        #[cfg(feature = "tls")]
        let connector = {
            connector.enforce_http(false);
            hyper_rustls::HttpsConnector::from((connector, tls))
        };
        let host = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]).ok()?;
        Some(Self { connector, origin: super::origin(url)?, host, idle: Arc::default() })
    }

    /// `url` must be of this pool's origin. Call it on the core thread.
    pub async fn send(&self, url: &Url, mut request: Request<Full<Bytes>>) -> Result<reqwest::Response, Failure> {
        let unsent = |cause| Failure { cause, sent: false };
        *request.uri_mut() =
            url[Position::BeforePath..Position::AfterQuery].parse().map_err(|error| unsent(Cause::from(error)))?;
        request.headers_mut().entry(HOST).or_insert_with(|| self.host.clone());
        request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
        loop {
            let kept = self.idle.lock().connections.pop().filter(|(_, since)| since.elapsed() < IDLE);
            let (mut sender, reused) = match kept {
                Some((sender, _)) => (sender, true),
                None => (Box::pin(self.connect()).await.map_err(unsent)?, false),
            };
            if sender.ready().await.is_err() && reused {
                continue;
            }
            match sender.try_send_request(request).await {
                Ok(response) => return Ok(self.lend(url, response, sender)),
                Err(mut error) => match error.take_message() {
                    // The server closed an idle connection just as it was taken.
                    Some(unwritten) if reused => request = unwritten,
                    unwritten => return Err(Failure { cause: error.into_error().into(), sent: unwritten.is_none() }),
                },
            }
        }
    }

    async fn connect(&self) -> Result<Sender, Cause> {
        let stream = self.connector.clone().call(self.origin.clone()).await?;
        // A request is nearly always small, and copying it to one buffer costs less than a gathering write.
        let (sender, connection) = http1::Builder::new().writev(false).handshake(stream).await?;
        // Its failure reaches the request that it was carrying.
        runtime::spawn(connection);
        Ok(sender)
    }

    fn lend(&self, url: &Url, response: http::Response<Incoming>, sender: Sender) -> reqwest::Response {
        let (head, body) = response.into_parts();
        let body = reqwest::Body::wrap(Lent { body, ended: false, home: Some((sender, Arc::downgrade(&self.idle))) });
        super::response(url, head.status, head.headers, body)
    }
}

/// A response body that gives its connection back if it has been read to its end. Otherwise the connection closes.
struct Lent {
    body: Incoming,
    ended: bool,
    home: Option<(Sender, Weak<Mutex<Idle>>)>,
}

impl Body for Lent {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.ended = frame.is_none();
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let Some((sender, home)) = self.home.take().filter(|_| self.ended || self.body.is_end_stream()) else { return };
        let Some(idle) = home.upgrade() else { return };
        let mut idle = idle.lock();
        idle.connections.push((sender, Instant::now()));
        if !std::mem::replace(&mut idle.swept, true) {
            runtime::spawn(sweep(home));
        }
    }
}

/// Closes connections that have been idle for too long, and ends with the last of them.
async fn sweep(idle: Weak<Mutex<Idle>>) {
    let oldest = |idle: Arc<Mutex<Idle>>| {
        let mut idle = idle.lock();
        idle.connections.retain(|(_, since)| since.elapsed() < IDLE);
        idle.swept = !idle.connections.is_empty();
        idle.connections.first().map(|(_, since)| *since)
    };
    while let Some(since) = idle.upgrade().and_then(oldest) {
        runtime::sleep_until(since + IDLE).await;
    }
}
