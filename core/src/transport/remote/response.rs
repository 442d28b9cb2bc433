//! Headers going out, and bodies and failures coming back.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::Response;

use crate::transport::http::essence;
use crate::wire::envelope::{self, Message};
use crate::wire::lines::Frame;
use crate::wire::sse::Parser;
use crate::{Delivery, Error, ErrorKind, HttpFailure, Result, net, runtime};

/// How much of a failed response is read, and how much of that is kept.
const READ_OF_FAILURE: usize = 64 * 1024;
const KEPT_OF_FAILURE: usize = 2048;

/// The error names the header only: its value may be a secret.
pub(super) fn add_headers<'a>(headers: &mut HeaderMap, added: impl Iterator<Item = (&'a str, &'a str)>) -> Result<()> {
    for (name, value) in added {
        let (Ok(key), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            return Err(Error::invalid(format!("the header {name:?} has a character that a header cannot have"))
                .with_delivery(Delivery::NotSent));
        };
        value.set_sensitive(true);
        headers.insert(key, value);
    }
    Ok(())
}

pub(super) fn has_type(response: &Response, media_type: &str) -> bool {
    response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|value| essence(value).eq_ignore_ascii_case(media_type))
}

pub(super) fn lost(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Connection, format!("the server's response ended with no result: {cause}"))
        .with_delivery(Delivery::Unknown)
}

/// A response that is not what was asked for, with any JSON-RPC error in it.
pub(super) async fn failure(mut response: Response) -> Error {
    let (status, mut body) = (response.status(), Vec::new());
    let read = async {
        while let Ok(Some(chunk)) = response.chunk().await
            && body.len() < READ_OF_FAILURE
        {
            body.extend_from_slice(&chunk);
        }
    };
    runtime::timeout(std::time::Duration::from_secs(1), read).await;
    let told = envelope::read(&body, crate::wire::MAX_DEPTH, |message| match message {
        Message::Response { outcome: Err(error), .. } if error.starts_with('{') => Some(Error::from_wire(error)),
        _ => None,
    });
    let shown = response.headers().iter().filter(|(name, _)| *name != http::header::SET_COOKIE);
    let headers =
        shown.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())).collect();
    let body = String::from_utf8_lossy(&body[..body.len().min(KEPT_OF_FAILURE)]).into_owned();
    let error = told.unwrap_or_else(|| {
        let what = if status.is_success() { ", but not with an MCP message" } else { "" };
        let delivery =
            if status.is_client_error() || status.is_redirection() { Delivery::Refused } else { Delivery::Unknown };
        Error::new(
            ErrorKind::Http,
            format!(
                "{} answered HTTP {status}{what}: {:.200?}",
                net::shown(response.url()),
                format!("{:.200}", body.trim())
            ),
        )
        .with_delivery(delivery)
    });
    error.with_http(HttpFailure { status: status.as_u16(), headers, body })
}

/// Feeds an event stream to `parser` until it ends, or until `go_on` says no after a piece.
pub(super) async fn read_events(
    response: &mut Response,
    parser: &mut Parser,
    mut take: impl FnMut(&str, Frame<'_>),
    mut go_on: impl FnMut() -> bool,
) -> Result<()> {
    while let Some(chunk) = response.chunk().await.map_err(|error| lost(net::cause(error)))? {
        runtime::scope(|| parser.feed(&chunk, &mut take));
        if !go_on() {
            break;
        }
    }
    Ok(())
}
