//! Requests and responses as the endpoint sees them.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use hyper::body::{Frame, SizeHint};

use super::stream::Reader;
use crate::server::Carrier;
use crate::wire::json::Object;
use crate::wire::write;
use crate::{Error, Json, code};

pub(crate) type Response = http::Response<Body>;

/// How a request reached the endpoint.
#[derive(Default)]
pub(crate) struct Reach {
    /// Where the MCP endpoint is, below `prefix`.
    pub path: String,
    /// What a web framework has mounted us under.
    pub prefix: String,
    /// The address that our own listener is bound to; `None` when mounted.
    pub bound: Option<IpAddr>,
    pub peer: Option<IpAddr>,
    #[cfg_attr(not(feature = "auth"), expect(dead_code))]
    pub secure: bool,
    /// Dropped when nothing refers to the request any more.
    pub _held: Option<Box<dyn Send + Sync>>,
}

pub(crate) struct Head {
    pub method: Method,
    /// Its path is what follows the mount's prefix.
    pub uri: http::Uri,
    pub headers: HeaderMap,
    pub reach: Arc<Reach>,
    pub context: u64,
}

/// The media type of a `Content-Type`, or of one entry of `Accept`, without its parameters.
pub(crate) fn essence(value: &str) -> &str {
    value.split(';').next().unwrap_or_default().trim_ascii()
}

impl Head {
    pub fn text(&self, name: impl http::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn is_json(&self) -> bool {
        self.text(CONTENT_TYPE).is_some_and(|value| essence(value).eq_ignore_ascii_case("application/json"))
    }

    /// Whether `Accept` allows JSON, and whether it allows an event stream. The most specific entry decides.
    pub fn accepts(&self) -> (bool, bool) {
        match self.headers.get(ACCEPT).map(HeaderValue::as_bytes) {
            None | Some(b"" | b"application/json, text/event-stream") => return (true, true),
            Some(_) => {}
        }
        let entries = || {
            self.headers
                .get_all(ACCEPT)
                .iter()
                .filter_map(|value| value.to_str().ok())
                .flat_map(|value| value.split(','))
        };
        let refused = |entry: &str| {
            entry.split(';').filter_map(|part| part.trim().strip_prefix("q=")).any(|weight| weight.parse() == Ok(0.0))
        };
        let allows = |names: [&str; 3]| {
            names
                .iter()
                .find_map(|name| entries().find(|entry| essence(entry).eq_ignore_ascii_case(name)))
                .is_some_and(|entry| !refused(entry))
        };
        (allows(["application/json", "application/*", "*/*"]), allows(["text/event-stream", "text/*", "*/*"]))
    }
}

impl Carrier for Head {
    fn header(&self, name: &str) -> Option<&[u8]> {
        // There are few, and comparing them costs less than checking and hashing the name.
        let mut values =
            self.headers.iter().filter(|(key, _)| key.as_str().eq_ignore_ascii_case(name)).map(|(_, value)| value);
        let first = values.next()?;
        // A proxy may have routed on another of the values, so one that is ambiguous matches nothing.
        Some(if values.all(|other| other == first) { first.as_bytes() } else { b"\0" })
    }

    fn headers(&self) -> Json {
        let joined = |name| {
            self.headers
                .get_all(name)
                .iter()
                .map(|value| String::from_utf8_lossy(value.as_bytes()))
                .collect::<Vec<_>>()
                .join(", ")
        };
        self.headers.keys().fold(Object::new(), |all, name| all.text(name.as_str(), &joined(name))).end()
    }

    fn peer(&self) -> Option<IpAddr> {
        self.reach.peer
    }
}

pub(crate) enum Body {
    Whole(Option<Bytes>),
    Events(Box<Reader>),
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let chunk = match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready(bytes.take()),
            Self::Events(reader) => reader.poll_chunk(context),
        };
        chunk.map(|chunk| chunk.map(|chunk| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(None))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Self::Events(_) => SizeHint::default(),
        }
    }
}

pub(crate) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Body::Whole(None));
    *response.status_mut() = status;
    response
}

pub(crate) fn whole(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let mut response = empty(status).map(|_| Body::Whole(Some(crate::runtime::memory::into_bytes(body))));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn json(status: StatusCode, body: String) -> Response {
    whole(status, "application/json", body)
}

/// A refusal of the whole HTTP request, as a JSON-RPC error with no id.
pub(crate) fn refusal(status: StatusCode, message: impl Into<String>) -> Response {
    json(status, write::error(None, &Error::rpc(code::INVALID_REQUEST, message)))
}

pub(crate) fn events(reader: Reader) -> Response {
    let mut response = Response::new(Body::Events(Box::new(reader)));
    for (name, value) in [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-cache, no-transform"),
        ("x-accel-buffering", "no"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
