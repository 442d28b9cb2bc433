//! Every request that authorization makes, and the rule for URLs that a server supplied.
//!
//! Such a URL must be https, and may lead to a loopback or private address only if the MCP server is at one of the
//! same kind. The rule is applied to each hop, and the connection is pinned to the addresses that were checked.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::Value;
use tokio::sync::OnceCell;
use url::{Host, Url};

use super::failure;
use crate::net::{self, Network, shown};
use crate::{Error, Result, runtime};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
/// Metadata, key sets and token replies are a few kilobytes.
const MAX_BODY: usize = 1 << 20;

pub(super) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Null if the body was not JSON.
    pub body: Value,
}

pub(super) enum Body<'a> {
    Form(&'a [(&'a str, &'a str)]),
    Json(&'a Value),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reach {
    Loopback,
    Private,
    /// Link-local and reserved addresses, which a server on a private network has no business naming either.
    Reserved,
    Public,
}

impl Reach {
    fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            address if address.is_loopback() => Self::Loopback,
            IpAddr::V4(address) => match address.octets() {
                [100, 64..=127, ..] | [198, 18..=19, ..] => Self::Private,
                _ if address.is_private() => Self::Private,
                _ if address.is_link_local() => Self::Reserved,
                [0 | 224.., ..] | [192, 0, 0, _] => Self::Reserved,
                _ => Self::Public,
            },
            IpAddr::V6(address) => match address.segments() {
                // NAT64 carries an IPv4 address in its last four bytes.
                [0x64, 0xff9b, ..] => Self::of(Ipv4Addr::from_bits(address.to_bits() as u32).into()),
                _ if address.is_unique_local() => Self::Private,
                [0x2000..=0x3fff, ..] => Self::Public,
                _ => Self::Reserved,
            },
        }
    }
}

type Resolver = Box<dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync>;

pub(super) struct Fetcher {
    network: Arc<Network>,
    /// The URL that the user gave. Its origin needs no check.
    home: Url,
    allowed_hosts: Vec<String>,
    resolve: Resolver,
    /// Home has answered from a public address, so a later lookup that says otherwise is not believed.
    home_is_public: AtomicBool,
    home_client: OnceCell<reqwest::Client>,
}

impl Fetcher {
    pub fn new(network: Arc<Network>, home: Url, allowed_hosts: Vec<String>) -> Self {
        let resolve: Resolver = Box::new(|name| {
            Box::pin(async move { Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect()) })
        });
        let (home_is_public, home_client) = Default::default();
        Self { network, home, allowed_hosts, resolve, home_is_public, home_client }
    }

    pub fn home(&self) -> &Url {
        &self.home
    }

    pub fn home_answered_from(&self, peer: SocketAddr) {
        self.home_is_public.fetch_or(Reach::of(peer.ip()) == Reach::Public, Ordering::Relaxed);
    }

    pub async fn get(&self, url: &Url) -> Result<Reply> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.send(&url, HeaderMap::new(), None).await?;
            match reply.headers.get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok()) {
                Some(next) if reply.status.is_redirection() => url = next,
                _ => return Ok(reply),
            }
        }
        Err(failure(format!("{} redirects more than {MAX_REDIRECTS} times", shown(&url))))
    }

    /// The body holds credentials, so it follows a redirect only within its origin.
    pub async fn post(&self, url: &Url, mut headers: HeaderMap, body: Body<'_>) -> Result<Reply> {
        let (media_type, body) = match body {
            Body::Form(pairs) => (
                "application/x-www-form-urlencoded",
                url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish(),
            ),
            Body::Json(value) => ("application/json", value.to_string()),
        };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.send(&url, headers.clone(), Some(body.clone().into())).await?;
            match reply.headers.get(LOCATION).and_then(|to| url.join(to.to_str().ok()?).ok()) {
                Some(next) if matches!(reply.status.as_u16(), 307 | 308) && next.origin() == url.origin() => url = next,
                _ => return Ok(reply),
            }
        }
        Err(failure(format!("{} redirects more than {MAX_REDIRECTS} times", shown(&url))))
    }

    /// Applies the rule. Gives the addresses that may be dialled, or `None` if any may.
    pub async fn check(&self, url: &Url) -> Result<Option<Vec<IpAddr>>> {
        let host = url.host_str().unwrap_or_default();
        if !matches!(url.scheme(), "http" | "https") {
            return Err(failure(format!("refused a {}: URL from the server; it must use https", url.scheme())));
        }
        if url.origin() == self.home.origin() || self.allowed_hosts.iter().any(|it| it.eq_ignore_ascii_case(host)) {
            return Ok(None);
        }
        let refuse = |why: &str| {
            failure(format!("refused {}: {why}; if you trust it, add {host} to `allowed_hosts`", shown(url)))
        };
        if url.scheme() == "http" && !net::is_loopback(url) {
            return Err(refuse("it does not use https"));
        }
        // Behind a proxy names may not resolve here. No address then means that only the proxy can be dialled.
        let addresses = self.addresses(url).await;
        for reach in addresses.iter().map(|address| Reach::of(*address)).filter(|reach| *reach != Reach::Public) {
            if !self.home_is(reach).await {
                return Err(refuse("it leads to a local or private address, and the server is not on that network"));
            }
        }
        Ok(Some(addresses))
    }

    async fn home_is(&self, reach: Reach) -> bool {
        let addresses = self.addresses(&self.home).await;
        !self.home_is_public.load(Ordering::Relaxed)
            && addresses.iter().any(|address| Reach::of(*address) == reach)
            && addresses.iter().all(|address| Reach::of(*address) != Reach::Public)
    }

    async fn addresses(&self, url: &Url) -> Vec<IpAddr> {
        match url.host() {
            Some(Host::Ipv4(address)) => vec![address.into()],
            Some(Host::Ipv6(address)) => vec![address.into()],
            Some(_) if net::is_loopback(url) => vec![Ipv4Addr::LOCALHOST.into(), std::net::Ipv6Addr::LOCALHOST.into()],
            Some(Host::Domain(name)) => (self.resolve)(name.into()).await.unwrap_or_default(),
            None => Vec::new(),
        }
    }

    async fn client(&self, url: &Url, pinned: Option<&[IpAddr]>) -> Result<reqwest::Client> {
        let mut builder = self.network.client_for(url).await?;
        if let (Some(name), Some(addresses)) = (url.domain(), pinned) {
            let addresses: Vec<_> = addresses.iter().map(|address| SocketAddr::new(*address, 0)).collect();
            builder = builder.resolve_to_addrs(name, &addresses);
        }
        builder.build().map_err(|error| unreachable_url(url, &net::cause(error)))
    }

    /// A POST if it has a body, and otherwise a GET.
    async fn begin(&self, url: &Url, mut headers: HeaderMap, body: Option<Bytes>) -> Result<reqwest::Response> {
        let (pinned, method) = (self.check(url).await?, if body.is_some() { Method::POST } else { Method::GET });
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        if let Some(client) = &self.network.delegate {
            let sent = net::delegate::send(client, method, url, headers, body).await;
            return sent.map_err(|error| unreachable_url(url, error.message()));
        }
        let client = if url.origin() == self.home.origin() {
            self.home_client.get_or_try_init(|| self.client(url, None)).await?.clone()
        } else {
            self.client(url, pinned.as_deref()).await?
        };
        let request = client.request(method, url.clone()).headers(headers);
        body.into_iter().fold(request, reqwest::RequestBuilder::body).send().await.map_err(|error| match &pinned {
            Some(none) if none.is_empty() && error.proxy_url().is_none() && error.is_connect() => {
                unreachable_url(url, "its host name does not resolve")
            }
            _ => unreachable_url(url, &net::cause(error)),
        })
    }

    async fn send(&self, url: &Url, headers: HeaderMap, body: Option<Bytes>) -> Result<Reply> {
        let late = || Err(unreachable_url(url, &format!("no whole reply came within {TIMEOUT:?}")));
        let exchange = async { read(url, self.begin(url, headers, body).await?).await };
        runtime::timeout(TIMEOUT, exchange).await.unwrap_or_else(late)
    }
}

async fn read(url: &Url, mut response: reqwest::Response) -> Result<Reply> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| unreachable_url(url, &net::cause(error)))? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY {
            return Err(failure(format!("{} sent more than {MAX_BODY} bytes", shown(url))));
        }
    }
    let body = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body));
    Ok(Reply {
        status: response.status(),
        headers: std::mem::take(response.headers_mut()),
        body: body.unwrap_or_default(),
    })
}

fn unreachable_url(url: &Url, cause: &str) -> Error {
    failure(format!("cannot reach {}: {cause}", shown(url)))
}

/// Parses a URL that `what` names in the message.
pub(super) fn parse_url(text: &str, what: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| failure(format!("{what} is not a URL: {error}")))
}

#[cfg(test)]
mod tests {
    //! These only ask for verdicts, with names that a table resolves. Nothing is dialled.

    use super::*;

    fn fetcher(home: &str, allowed_hosts: &[&str]) -> Fetcher {
        let mut fetcher =
            Fetcher::new(Arc::default(), home.parse().unwrap(), crate::auth::strings(allowed_hosts.to_vec()));
        fetcher.resolve = Box::new(|name| {
            let table: &[&str] = match name.split('.').next().unwrap() {
                "public" => &["203.0.113.1"],
                "private" => &["10.0.0.1"],
                "local" => &["127.0.0.1"],
                "mixed" => &["203.0.113.1", "10.0.0.1"],
                _ => &[],
            };
            Box::pin(async { Ok(table.iter().map(|address| address.parse().unwrap()).collect()) })
        });
        fetcher
    }

    async fn allows(fetcher: &Fetcher, url: &str) -> bool {
        fetcher.check(&url.parse().unwrap()).await.is_ok()
    }

    #[tokio::test]
    async fn an_inner_address_is_allowed_only_from_a_server_of_the_same_kind() {
        for home in ["public", "private", "local"] {
            let fetcher = fetcher(&format!("https://{home}.mcp.test/"), &[]);
            for target in ["public", "private", "local"] {
                let allowed = allows(&fetcher, &format!("https://{target}.login.test/")).await;
                assert_eq!(allowed, target == "public" || target == home, "{home} names {target}");
            }
        }
    }

    #[tokio::test]
    async fn a_public_server_cannot_name_an_inner_address_in_any_spelling() {
        let fetcher = fetcher("https://public.mcp.test/", &[]);
        for host in ["mixed.test", "localhost", "a.localhost", "2130706433", "[::ffff:127.0.0.1]", "[::1]", "0.0.0.0"] {
            assert!(!allows(&fetcher, &format!("https://{host}/")).await, "{host}");
        }
    }

    #[tokio::test]
    async fn a_server_that_answered_from_a_public_address_stays_public() {
        let fetcher = fetcher("https://private.mcp.test/", &[]);
        fetcher.home_answered_from("203.0.113.1:443".parse().unwrap());
        assert!(!allows(&fetcher, "https://private.login.test/").await);
    }

    #[tokio::test]
    async fn the_connection_is_pinned_to_what_was_checked() {
        let fetcher = fetcher("https://public.mcp.test/", &[]);
        for (url, pinned) in
            [("https://public.test/", vec!["203.0.113.1".parse().unwrap()]), ("https://no.test/", vec![])]
        {
            assert_eq!(fetcher.check(&url.parse().unwrap()).await.unwrap(), Some(pinned));
        }
    }

    #[tokio::test]
    async fn only_loopback_and_listed_hosts_may_use_plain_http() {
        let fetcher = fetcher("http://localhost:1/", &["private.listed.test"]);
        assert!(allows(&fetcher, "http://127.0.0.1:2/").await);
        assert!(allows(&fetcher, "http://private.listed.test/").await);
        assert!(!allows(&fetcher, "http://public.test/").await);
        assert!(!allows(&fetcher, "file://private.listed.test/x").await);
    }
}
