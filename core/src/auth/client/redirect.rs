//! Where the browser comes back to: a listener on loopback (RFC 8252), or a URL of the application's own.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, OnceLock};

use http::{Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::{Host, Url};

use crate::auth::failure;
use crate::auth::fetch::parse_url;
use crate::{Error, Result, net};

pub(super) struct Redirect {
    pub uri: String,
    pub is_web: bool,
    listener: Option<TcpListener>,
}

impl Redirect {
    /// `registered` is tried before a free port, since not every server lets a loopback port vary.
    pub async fn open(configured: Option<&str>, registered: Option<&str>) -> Result<Self> {
        if let Some(uri) = configured {
            let url = parse_url(uri, "`redirect_uri`")?;
            if url.scheme() == "http" && !net::is_loopback(&url) {
                return Err(Error::invalid("`redirect_uri` must use https, or be on loopback"));
            }
            let is_web = url.scheme() == "https" && !net::is_loopback(&url);
            // A port that is taken may be the application's own server, and then `on_authorize` gives the answer.
            return Ok(Self { uri: uri.into(), is_web, listener: listen(uri).await });
        }
        if let Some(uri) = registered
            && let Some(listener) = listen(uri).await
        {
            return Ok(Self { uri: uri.into(), is_web: false, listener: Some(listener) });
        }
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        Ok(Self { uri: format!("http://{}/callback", listener.local_addr()?), is_web: false, listener: Some(listener) })
    }

    pub fn is_listening(&self) -> bool {
        self.listener.is_some()
    }

    /// The query of the first request that carries `state`. Any other is turned away and changes nothing.
    pub async fn catch(&self, state: &str) -> Result<String> {
        let Some(listener) = &self.listener else { return std::future::pending().await };
        // Browsers open connections that they never use, so each is served on its own.
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => {
                    let (stream, _) = accepted.map_err(|error| failure(format!("cannot listen at {}: {error}", self.uri)))?;
                    connections.spawn(serve(stream, state.into()));
                }
                Some(served) = connections.join_next() => {
                    if let Ok(Some(query)) = served {
                        return Ok(query);
                    }
                }
            }
        }
    }
}

async fn listen(uri: &str) -> Option<TcpListener> {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "http" && net::is_loopback(url))?;
    let address: IpAddr = match url.host()? {
        Host::Domain(_) => Ipv4Addr::LOCALHOST.into(),
        Host::Ipv4(address) => address.into(),
        Host::Ipv6(address) => address.into(),
    };
    TcpListener::bind((address, url.port_or_known_default()?)).await.ok()
}

pub(super) fn parameter(query: &str, name: &str) -> Option<String> {
    url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

async fn serve(stream: TcpStream, state: String) -> Option<String> {
    let caught = Arc::new(OnceLock::new());
    let service = service_fn(|request: Request<_>| {
        let query = request.uri().query().unwrap_or_default();
        let (status, text) = if parameter(query, "state").as_ref() == Some(&state) {
            let _ = caught.set(query.to_owned());
            (StatusCode::OK, "You can close this page and go back to the application.\n")
        } else {
            (StatusCode::NOT_FOUND, "This is not the login that the application is waiting for.\n")
        };
        let mut response = Response::new(String::from(text));
        *response.status_mut() = status;
        response.headers_mut().insert("content-type", http::HeaderValue::from_static("text/plain; charset=utf-8"));
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let _ = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
    caught.get().cloned()
}
