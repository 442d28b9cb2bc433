//! Requests that the program's own HTTP client carries, through one callback. `docs/embedding.md` has its actions.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use hyper::body::{Body, Frame};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::{Error, Hook, Json, Result, runtime};

#[derive(Deserialize)]
struct Head {
    status: u16,
    headers: Vec<(String, String)>,
}

/// One request and its response's body. The program is told when it is dropped, at whatever stage.
struct Exchange {
    client: Hook,
    id: u64,
    /// The lock is never taken: it only makes the body `Sync`, as reqwest asks.
    reading: Mutex<Option<BoxFuture<'static, Result<Json>>>>,
}

/// Every body that we send is text.
pub(crate) async fn send(
    client: &Hook,
    method: Method,
    url: &Url,
    headers: HeaderMap,
    body: Option<Bytes>,
) -> Result<reqwest::Response> {
    let exchange = Exchange { client: client.clone(), id: crate::server::serial(), reading: Mutex::default() };
    let request = json!({
        "action": "send",
        "id": exchange.id,
        "method": method.as_str(),
        "url": url.as_str(),
        "headers": Vec::from_iter(headers.iter().map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))),
        "body": body.as_deref().map(String::from_utf8_lossy),
    });
    let Head { status, headers } = client.call(request.into()).await?.read()?;
    let status = StatusCode::from_u16(status).map_err(|_| Error::invalid(format!("{status} is no HTTP status")))?;
    let mut received = HeaderMap::new();
    for (name, value) in headers {
        // What HTTP/1.1 cannot carry, such as a pseudo-header, is nothing that we would read.
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            received.try_append(name, value).map_err(|_| Error::invalid("the response has too many headers"))?;
        }
    }
    Ok(super::response(url, status, received, reqwest::Body::wrap(exchange)))
}

impl Exchange {
    fn ask(&self, action: &str) -> BoxFuture<'static, Result<Json>> {
        self.client.call(json!({"action": action, "id": self.id}).into())
    }
}

impl Body for Exchange {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        let reading = self.reading.get_mut().take().unwrap_or_else(|| self.ask("read"));
        let answer = ready!(self.reading.get_mut().insert(reading).as_mut().poll(context));
        *self.reading.get_mut() = None;
        let decode = |text: String| STANDARD.decode(text).map_err(|_| Error::invalid("a part of a body is not Base64"));
        let part = answer.and_then(|answer| answer.read::<Option<String>>()?.map(decode).transpose());
        Poll::Ready(part.transpose().map(|part| part.map(|bytes| Frame::data(bytes.into()))))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        *self.reading.get_mut() = None;
        // Awaited, since a callback whose answer nobody waits for may be skipped.
        runtime::spawn(self.ask("close"));
    }
}
