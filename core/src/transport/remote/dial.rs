//! Sends one HTTP request for a client: with its headers and credentials, through redirects, and again after a login.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{AUTHORIZATION, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, Method, StatusCode};
use percent_encoding::percent_decode_str;
use reqwest::{Request, Response};
use url::Url;

use super::Remote;
use super::redact::redacted;
use super::response::{add_headers, failure};
#[cfg(feature = "auth")]
use crate::auth::{Attempt, Authorizer};
use crate::client::Link;
use crate::net::{self, Network, Pool};
use crate::{Delivery, Error, ErrorKind, Hook, Result};

const MAX_REDIRECTS: usize = 5;

enum Way {
    Direct(Box<Pool>),
    /// Through a proxy, or as the user has set the client up.
    Client(reqwest::Client),
    Delegated(Hook),
}

impl Way {
    async fn new(network: &Network, url: &Url) -> Result<Self> {
        if let Some(client) = &network.delegate {
            return Ok(Self::Delegated(client.clone()));
        }
        if let Some(pool) = network.pool_for(url).await? {
            return Ok(Self::Direct(Box::new(pool)));
        }
        network.client_for(url).await?.build().map(Self::Client).map_err(|error| Error::invalid(net::cause(error)))
    }

    async fn send(&self, method: Method, url: &Url, headers: HeaderMap, body: Option<Bytes>) -> Result<Response> {
        match self {
            Self::Direct(pool) => {
                let mut request = http::Request::new(body.unwrap_or_default().into());
                (*request.method_mut(), *request.headers_mut()) = (method, headers);
                let sent = pool.send(url, request).await;
                sent.map_err(|failure| unreached(url, None, failure.sent, &net::root_cause(&*failure.cause)))
            }
            Self::Delegated(client) => Box::pin(net::delegate::send(client, method, url, headers, body))
                .await
                .map_err(|error| unreached(url, None, true, error.message())),
            Self::Client(client) => {
                let mut request = Request::new(method, url.clone());
                (*request.headers_mut(), *request.body_mut()) = (headers, body.map(Into::into));
                Box::pin(client.execute(request)).await.map_err(|error| {
                    let (proxy, sent) = (error.proxy_url().cloned(), !error.is_connect());
                    unreached(url, proxy.as_ref(), sent, &net::cause(error))
                })
            }
        }
    }
}

pub(super) struct Dial {
    pub url: Url,
    way: Way,
    headers: HeaderMap,
    #[cfg(feature = "auth")]
    authorizer: Option<Authorizer>,
}

impl Dial {
    pub async fn new(remote: &Remote) -> Result<Self> {
        let invalid = |why: String| Error::invalid(format!("the server's URL is not valid: {why}"));
        let mut url = Url::parse(&remote.url).map_err(|error| invalid(error.to_string()))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("it must start with http:// or https://".into()));
        }
        let (cert_file, key_file) = (remote.cert_file.as_deref(), remote.key_file.as_deref());
        let adjusted = remote.proxy.is_some() || !remote.ca_files.is_empty() || cert_file.or(key_file).is_some();
        if adjusted && remote.http_client.is_some() {
            return Err(Error::invalid("with your own HTTP client, set the proxy and the certificates on that client"));
        }
        let mut network = Network::new(remote.proxy.as_deref(), &remote.ca_files, cert_file, key_file)?;
        (network.setup, network.delegate) = (remote.http_setup.clone(), remote.http_client.clone());
        let mut headers = HeaderMap::new();
        add_headers(&mut headers, take_credentials(&mut url).iter().map(|basic| ("authorization", basic.as_str())))?;
        let way = Way::new(&network, &url).await?;
        add_headers(&mut headers, remote.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())))?;
        Ok(Self {
            #[cfg(feature = "auth")]
            authorizer: remote.auth.clone().map(|auth| Authorizer::new(auth, Arc::new(network), &url)).transpose()?,
            url,
            way,
            headers,
        })
    }

    /// A response of any status, except those that say that the credentials will not do.
    #[cfg_attr(not(feature = "auth"), allow(unused_variables))]
    pub async fn send(
        &self,
        link: &Arc<Link>,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response> {
        for (name, value) in &self.headers {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        // An Authorization header of the user's own, for this call or for all, takes the place of `auth`.
        #[cfg(feature = "auth")]
        let mut auth = (self.authorizer.as_ref().filter(|_| !headers.contains_key(AUTHORIZATION)))
            .map(|authorizer| (authorizer, attempt(link, &method, &headers)));
        let (mut moved, mut redirects) = (None, 0);
        loop {
            let url = moved.as_ref().unwrap_or(url);
            #[cfg(feature = "auth")]
            if let Some((authorizer, attempt)) = &mut auth {
                let signed = Box::pin(authorizer.sign(attempt, &method, url, &mut headers)).await;
                signed.map_err(|error| error.with_delivery(Delivery::NotSent))?;
            }
            let response = self.way.send(method.clone(), url, headers.clone(), body.clone()).await?;
            #[cfg(feature = "auth")]
            if let Some((authorizer, attempt)) = &mut auth {
                let again = Box::pin(authorizer.wants_resend(attempt, &response)).await;
                if again.map_err(|error| error.with_delivery(Delivery::Refused))? {
                    continue;
                }
            }
            if response.status().is_success() {
                return Ok(response);
            }
            match redirect(&response, &method, redirects)? {
                Some(next) => (moved, redirects) = (Some(next), redirects + 1),
                None => return Box::pin(refused(response, &headers)).await,
            }
        }
    }
}

/// Only what a caller waits for may start a login: not a session's background stream, nor its goodbye.
#[cfg(feature = "auth")]
fn attempt(link: &Arc<Link>, method: &Method, headers: &HeaderMap) -> Attempt {
    struct Hold(Arc<Link>);
    impl Drop for Hold {
        fn drop(&mut self) {
            self.0.hold(false);
        }
    }
    if method != Method::POST && (method != Method::GET || headers.contains_key(crate::protocol::headers::VERSION)) {
        return Attempt::default();
    }
    let link = link.clone();
    Attempt::with_login(Box::new(move || {
        link.hold(true);
        Box::new(Hold(link.clone()))
    }))
}

/// Takes a user and password out of `url`, as the value of an `Authorization` header.
fn take_credentials(url: &mut Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    url.set_username("").and(url.set_password(None)).ok().filter(|()| pair != ":")?;
    Some(format!("Basic {}", STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)))))
}

fn unreached(url: &Url, proxy: Option<&Url>, sent: bool, cause: &str) -> Error {
    let way = proxy.map(|proxy| format!(" through {}", net::shown(proxy))).unwrap_or_default();
    Error::new(ErrorKind::Connection, format!("cannot reach {}{way}: {cause}", net::shown(url)))
        .with_delivery(if sent { Delivery::Unknown } else { Delivery::NotSent })
}

/// Where to send the request next. Headers and credentials go with it, so it never leaves its origin.
fn redirect(response: &Response, method: &Method, so_far: usize) -> Result<Option<Url>> {
    let (from, status) = (response.url(), response.status().as_u16());
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
    let Some(to) = location.and_then(|to| from.join(to.to_str().ok()?).ok()) else { return Ok(None) };
    let why = if to.origin() != from.origin() {
        "which is another origin; if you trust it, use that URL"
    } else if !matches!(status, 307 | 308) && method != Method::GET {
        "with a status that drops the request's body; use that URL"
    } else if so_far == MAX_REDIRECTS {
        "after too many redirects"
    } else {
        return Ok(Some(to));
    };
    let message = format!("{} answered HTTP {status}, a redirect to {}, {why}", net::shown(from), net::shown(&to));
    let http = crate::HttpFailure { status, ..Default::default() };
    Err(Error::new(ErrorKind::Http, message).with_delivery(Delivery::Refused).with_http(http))
}

async fn refused(response: Response, sent: &HeaderMap) -> Result<Response> {
    let response = redacted(response, sent).await;
    let (status, url) = (response.status(), net::shown(response.url()));
    let challenge = response.headers().get(WWW_AUTHENTICATE).map(|it| String::from_utf8_lossy(it.as_bytes()));
    let challenge = challenge.unwrap_or_default();
    let why = match status {
        StatusCode::FORBIDDEN if challenge.contains("insufficient_scope") => "the token lacks a scope",
        StatusCode::UNAUTHORIZED if sent.contains_key(AUTHORIZATION) => "it refuses these credentials",
        StatusCode::UNAUTHORIZED => "it wants credentials; set `auth`",
        _ => return Ok(response),
    };
    let said = if challenge.is_empty() { String::new() } else { format!(" ({challenge:.400})") };
    let error = Error::new(ErrorKind::Auth, format!("{url} answered HTTP {status}: {why}{said}"));
    let http = failure(response).await.http().cloned().unwrap_or_default();
    Err(error.with_delivery(Delivery::Refused).with_http(http))
}

#[cfg(all(test, feature = "auth"))]
mod tests {
    use super::*;
    use crate::auth::ServerAuth;
    use crate::transport::http::Listen;
    use crate::{Client, ClientOptions, Server, ServerOptions};

    #[tokio::test]
    async fn a_program_can_adjust_the_http_client() {
        let auth = Some(ServerAuth::tokens([("ours", "ada")]));
        let server = Server::with_options(ServerOptions { auth, ..ServerOptions::default() }).unwrap();
        let mut remote = Remote::new(server.listen(&Listen { port: 0, ..Listen::default() }).unwrap().url);
        let refusal = Client::new(remote.clone(), ClientOptions::default()).connect().await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Auth);

        let headers = HeaderMap::from_iter([(AUTHORIZATION, "Bearer ours".parse().unwrap())]);
        remote.http_setup = Some(Arc::new(move |builder| builder.default_headers(headers.clone())));
        Client::new(remote, ClientOptions::default()).connect().await.unwrap();
        server.shutdown(None).await;
    }
}
