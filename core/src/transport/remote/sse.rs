//! The HTTP+SSE transport of 2024-11-05: one event stream from the server, and a POST for each message to it.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use url::Url;

use super::Dial;
use super::response::{add_headers, failure, has_type, lost, read_events};
use crate::client::{Link, Outgoing, Wire};
use crate::wire::lines::Frame;
use crate::wire::sse::Parser;
use crate::{Error, Result, net, runtime};

struct Connection {
    dial: Arc<Dial>,
    link: Arc<Link>,
    endpoint: Url,
}

pub(super) async fn connect(dial: Arc<Dial>, link: Arc<Link>) -> Result<Arc<dyn Wire>> {
    let (found, endpoint) = oneshot::channel();
    runtime::spawn({
        let (dial, link) = (dial.clone(), link.clone());
        async move {
            tokio::select! {
                error = read(&dial, &link, found) => runtime::scope(|| link.closed(&error)),
                _ = link.ended() => {}
            }
        }
    });
    let Ok(endpoint) = endpoint.await else { return Err(link.ended().await) };
    // Our credentials go with every POST, so the server may not send them elsewhere.
    let endpoint = endpoint.filter(|endpoint| endpoint.origin() == dial.url.origin());
    let endpoint = endpoint.ok_or_else(|| {
        Error::invalid(format!(
            "{} names an endpoint for messages that is not on its own origin",
            net::shown(&dial.url)
        ))
    })?;
    Ok(Arc::new(Arc::new(Connection { dial, link, endpoint })))
}

/// Reads the stream, and says why it has ended.
async fn read(dial: &Dial, link: &Arc<Link>, found: oneshot::Sender<Option<Url>>) -> Error {
    let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("text/event-stream"))]);
    let mut response = match dial.send(link, Method::GET, &dial.url, headers, None).await {
        Ok(response) if response.status().is_success() && has_type(&response, "text/event-stream") => response,
        Ok(response) => return failure(response).await,
        Err(error) => return error,
    };
    let (base, mut found, mut parser) =
        (response.url().clone(), Some(found), Parser::new(link.options().max_message_size));
    let take = |name: &str, frame: Frame<'_>| match (name, frame) {
        ("endpoint", Frame::Whole(url)) => {
            drop(found.take().map(|found| found.send(base.join(String::from_utf8_lossy(url).trim()).ok())))
        }
        ("" | "message", frame) => link.receive(frame, None),
        _ => {}
    };
    read_events(&mut response, &mut parser, take, || true)
        .await
        .err()
        .unwrap_or_else(|| lost("the event stream was closed"))
}

impl Wire for Arc<Connection> {
    fn send(&self, Outgoing { id, message, headers: added, accepted, .. }: Outgoing) -> Result<Option<AbortHandle>> {
        let (connection, mut headers) =
            (self.clone(), HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]));
        add_headers(&mut headers, added.iter().map(|(name, value)| (&**name, value.as_str())))?;
        runtime::spawn(async move {
            let Connection { dial, link, endpoint } = &*connection;
            let post = async {
                let response = dial.send(link, Method::POST, endpoint, headers, Some(message.into())).await?;
                if response.status().is_success() {
                    drop(response.bytes().await);
                    Ok(())
                } else {
                    Err(failure(response).await)
                }
            };
            match (link.within(link.options().max_timeout, post).await, id, accepted) {
                (Some(Err(error)), Some(id), _) => runtime::scope(|| link.fail(id, error)),
                (Some(Err(error)), None, Some(accepted)) => drop(accepted.send(error)),
                _ => {}
            }
        });
        Ok(None)
    }

    /// The stream is dropped when the link ends, and that ends the session.
    fn close(&self, _: bool) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    fn is_http(&self) -> bool {
        true
    }

    fn may_be_modern(&self) -> bool {
        false
    }
}
