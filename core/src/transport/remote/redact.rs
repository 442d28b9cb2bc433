//! Takes our secrets out of a failed response, which errors quote: some servers repeat the request that they refuse.

use std::time::Duration;

use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderMap, HeaderValue};
use reqwest::{Response, ResponseBuilderExt};
use url::Url;

use crate::runtime;

/// Anything shorter is more likely a word of the server's own than a secret of ours.
const SHORTEST_SECRET: usize = 8;
/// As much as an error will read.
const MAX_BODY: usize = 64 * 1024;

/// `sent` are the request's headers. Those that a user gave, and credentials, are marked as sensitive.
pub(super) async fn redacted(mut response: Response, sent: &HeaderMap) -> Response {
    let url = response.url().clone();
    if let Some(location) = response.headers_mut().get_mut(LOCATION) {
        let bare = location.as_bytes().split(|byte| *byte == b'?').next().unwrap_or_default();
        *location = HeaderValue::from_bytes(bare).unwrap_or(HeaderValue::from_static(""));
    }
    let secrets = secrets(&url, sent);
    if secrets.is_empty() {
        return response;
    }
    let hide = |bytes: &[u8]| {
        let text = String::from_utf8_lossy(bytes).into_owned();
        secrets.iter().fold(text, |text, secret| text.replace(secret, "<redacted>"))
    };
    let mut body = Vec::new();
    runtime::timeout(Duration::from_secs(1), async {
        while body.len() < MAX_BODY {
            let Ok(Some(chunk)) = response.chunk().await else { break };
            body.extend_from_slice(&chunk);
        }
    })
    .await;
    let builder = http::Response::builder().status(response.status()).url(url);
    let builder =
        response.headers().iter().fold(builder, |all, (name, value)| all.header(name, hide(value.as_bytes())));
    builder.body(hide(&body)).map_or(response, Response::from)
}

fn secrets(url: &Url, sent: &HeaderMap) -> Vec<String> {
    let private = sent.iter().filter(|(name, value)| value.is_sensitive() && !name.as_str().starts_with("mcp-"));
    let values = private.filter_map(|(name, value)| {
        let text = value.to_str().ok()?;
        if name == AUTHORIZATION { text.rsplit(' ').next() } else { Some(text) }
    });
    let in_query = url.query().unwrap_or_default().split('&').filter_map(|pair| Some(pair.split_once('=')?.1));
    let decoded = url.query_pairs().map(|(_, value)| value.into_owned());
    values.chain(in_query).map(String::from).chain(decoded).filter(|secret| secret.len() >= SHORTEST_SECRET).collect()
}
