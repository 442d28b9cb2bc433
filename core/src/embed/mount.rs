//! The HTTP endpoint for a web framework that has read the request itself.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{AbortHandle, Abortable};
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::Semaphore;

use super::release::Release;
use super::{Event, HttpHead, Lane, Server};
use crate::runtime;
use crate::transport::http::{Endpoint, Head, Reach};

#[derive(Default)]
pub struct HttpRequest {
    pub method: String,
    /// What follows `prefix`.
    pub path: String,
    pub prefix: String,
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// The client's IP address, if the framework knows it.
    pub peer: Option<String>,
    pub secure: bool,
    pub context: u64,
}

/// A response in progress. It ends with exactly one event that is `last`, also when cancelled.
#[derive(Clone)]
pub struct Exchange {
    wanted: Arc<Semaphore>,
    abort: AbortHandle,
}

impl Exchange {
    /// Asks for the next part of the body.
    pub fn pull(&self) {
        runtime::scope(|| self.wanted.add_permits(1));
    }

    /// The client has gone.
    pub fn cancel(&self) {
        runtime::scope(|| self.abort.abort());
    }
}

impl HttpRequest {
    fn into_parts(self, release: Release) -> Option<(Head, Bytes)> {
        let mut headers = HeaderMap::with_capacity(self.headers.len());
        // HTTP/2's pseudo-headers are no headers, but its authority is the host.
        for (name, value) in self.headers.into_iter().filter(|(name, _)| name == ":authority" || !name.starts_with(':'))
        {
            let name = if name == ":authority" { http::header::HOST } else { HeaderName::try_from(name).ok()? };
            headers.try_append(name, HeaderValue::try_from(value).ok()?).ok()?;
        }
        // Some frameworks hand over a path that they have decoded.
        const UNSAFE: &percent_encoding::AsciiSet =
            &percent_encoding::CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'?').add(b'`');
        let path = percent_encoding::utf8_percent_encode(self.path.trim_start_matches('/'), UNSAFE);
        let uri =
            format!("/{path}{}{}", if self.query.is_empty() { "" } else { "?" }, self.query.trim_start_matches('?'))
                .parse()
                .ok()?;
        let peer = self.peer.and_then(|peer| peer.parse::<std::net::IpAddr>().ok()).map(|peer| peer.to_canonical());
        let reach = Reach {
            path: "/mcp".into(),
            prefix: self.prefix.trim_end_matches('/').into(),
            bound: None,
            peer,
            secure: self.secure,
            _held: Some(Box::new(release)),
        };
        Some((
            Head { method: self.method.parse().ok()?, uri, headers, reach: Arc::new(reach), context: self.context },
            self.body.into(),
        ))
    }
}

/// Sends the last event, whatever became of the response. If no head has gone out by then, it is a failure's.
struct Delivery {
    lane: Lane,
    op: u64,
    head: Option<HttpHead>,
    rest: Bytes,
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.lane.push(Event::Http {
            op: self.op,
            head: self.head.take(),
            chunk: std::mem::take(&mut self.rest),
            last: true,
        });
    }
}

impl Delivery {
    fn fail(&mut self, status: u16, message: String) {
        (self.head, self.rest) = (
            Some(HttpHead { status, headers: vec![("content-type".into(), "text/plain; charset=utf-8".into())] }),
            message.into(),
        );
    }

    async fn serve(&mut self, server: &crate::Server, request: HttpRequest, wanted: &Semaphore) {
        let release = Release::new(&self.lane, request.context);
        let (endpoint, (head, body)) = match (Endpoint::new(server), request.into_parts(release)) {
            (Ok(endpoint), Some(parts)) => (endpoint, parts),
            (Ok(_), None) => return self.fail(400, "The request's method, path or headers are not valid HTTP".into()),
            (Err(error), _) => {
                server.options().on_log.error(format!("HTTP cannot be served: {error}"));
                return self.fail(500, "The MCP server is not set up correctly; its log says why".into());
            }
        };
        let body = if body.len() > server.options().max_message_size { Err(endpoint.too_large()) } else { Ok(body) };
        let (parts, mut body) = endpoint.handle(head, async { body }).await.into_parts();
        let headers = parts
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
        let length = body
            .size_hint()
            .exact()
            .filter(|_| parts.status != 204)
            .map(|length| ("content-length".into(), length.to_string()));
        self.head = Some(HttpHead { status: parts.status.as_u16(), headers: headers.chain(length).collect() });
        while let Some(Ok(frame)) = body.frame().await {
            let chunk = frame.into_data().unwrap_or_default();
            if body.is_end_stream() {
                return self.rest = chunk;
            }
            self.lane.push(Event::Http { op: self.op, head: self.head.take(), chunk, last: false });
            wanted.acquire().await.map(|permit| permit.forget()).unwrap_or_default();
        }
    }
}

impl Server {
    /// Serves one request. It needs no start-up call.
    pub fn http(&self, request: HttpRequest, lane: &Lane, op: u64) -> Exchange {
        let (abort, registration) = AbortHandle::new_pair();
        let (server, wanted) = (self.server.clone(), Arc::new(Semaphore::new(0)));
        let exchange = Exchange { wanted: wanted.clone(), abort };
        let mut delivery = Delivery {
            lane: lane.clone(),
            op,
            head: Some(HttpHead { status: 500, headers: Vec::new() }),
            rest: Bytes::new(),
        };
        runtime::run(async move { _ = Abortable::new(delivery.serve(&server, request, &wanted), registration).await });
        exchange
    }
}
