//! How outgoing HTTP leaves the process: proxies, trusted certificates and the client's own certificate.
//!
//! MCP requests and OAuth requests both start here, so one set of options covers both.

pub(crate) mod delegate;
#[cfg(feature = "tls")]
pub(crate) mod pem;
mod pool;
#[cfg(feature = "tls")]
pub(crate) mod trust;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::ResponseBuilderExt;
use url::{Host, Url};

pub(crate) use self::pool::Pool;
use crate::{Error, Hook, Result};

const AGENT: &str = concat!("ferrule/", env!("CARGO_PKG_VERSION"));
/// How long a connection is kept unused. Node and uvicorn close one after 5 s, and a request that meets that has an
/// unknown outcome.
const IDLE: Duration = Duration::from_secs(4);

/// Adjusts the builder of each HTTP client, for MCP and OAuth requests alike.
///
/// Redirects, and the addresses that an OAuth request may dial, are set afterwards and stay Ferrule's.
pub type HttpSetup = Arc<dyn Fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder + Send + Sync>;

#[derive(Default)]
pub(crate) struct Network {
    pub setup: Option<HttpSetup>,
    /// The program's own client, which takes the place of all the rest.
    pub delegate: Option<Hook>,
    /// Carries every request. Without it the environment decides.
    proxy: Option<reqwest::Proxy>,
    #[cfg(feature = "tls")]
    trust: trust::Trust,
}

impl Network {
    pub fn new(
        proxy: Option<&str>,
        ca_files: &[PathBuf],
        cert_file: Option<&Path>,
        key_file: Option<&Path>,
    ) -> Result<Self> {
        // The parser's own message would repeat the URL, which may hold a password.
        let proxy = proxy
            .map(reqwest::Proxy::all)
            .transpose()
            .map_err(|_| Error::invalid("`proxy` is not a URL; write it like http://proxy.example:3128"))?;
        #[cfg(not(feature = "tls"))]
        if !ca_files.is_empty() || cert_file.or(key_file).is_some() {
            return Err(Error::invalid("certificates need a build with the `tls` feature"));
        }
        Ok(Self {
            setup: None,
            delegate: None,
            proxy,
            #[cfg(feature = "tls")]
            trust: trust::Trust::new(ca_files, cert_file, key_file)?,
        })
    }

    /// Starts a client for the origin of `url`. It follows no redirect, since each caller has its own rule for them.
    pub async fn client_for(&self, url: &Url) -> Result<reqwest::ClientBuilder> {
        let builder = reqwest::Client::builder().user_agent(AGENT);
        let direct = self.proxy.is_none() && is_loopback(url);
        let builder = match &self.proxy {
            Some(proxy) => builder.proxy(proxy.clone()),
            // A proxy from the environment would reach its own loopback, not ours.
            None if direct => builder.no_proxy(),
            None => builder,
        };
        #[cfg(feature = "tls")]
        let builder = builder.tls_backend_preconfigured(self.trust.config(url.scheme() == "https" || !direct).await?);
        let builder = self.setup.iter().fold(builder, |builder, setup| setup(builder));
        Ok(builder.pool_idle_timeout(IDLE).redirect(reqwest::redirect::Policy::none()))
    }

    /// Connections straight to the origin of `url`, unless its requests need a proxy or the user's own setup.
    pub async fn pool_for(&self, url: &Url) -> Result<Option<Pool>> {
        let proxied = || origin(url).is_none_or(|origin| Matcher::from_system().intercept(&origin).is_some());
        if self.setup.is_some() || self.proxy.is_some() || !is_loopback(url) && proxied() {
            return Ok(None);
        }
        #[cfg(feature = "tls")]
        return Ok(Pool::new(url, self.trust.config(url.scheme() == "https").await?));
        #[cfg(not(feature = "tls"))]
        Ok(Pool::new(url))
    }
}

/// A response that did not come through reqwest, as the type that the rest of the client reads.
fn response(url: &Url, status: StatusCode, headers: HeaderMap, body: reqwest::Body) -> reqwest::Response {
    let mut response = http::Response::builder().url(url.clone()).body(body).unwrap_or_default();
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response.into()
}

fn origin(url: &Url) -> Option<http::Uri> {
    url.origin().ascii_serialization().parse().ok()
}

/// Whether the URL names this machine, going by its text alone.
pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => IpAddr::V6(address).to_canonical().is_loopback(),
        None => false,
    }
}

/// The URL as a message may show it: without the user, password and query, where keys are often put.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
}

/// Why a request failed, without its URL, and with the next step where the cause is a certificate.
pub(crate) fn cause(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |error| error.source()).last();
    let cause = root.map(ToString::to_string).unwrap_or_default();
    if cause.contains("UnknownIssuer") || cause.contains("CaUsedAsEndEntity") {
        format!("{cause}; to trust a private authority, name its certificate in `ca_files`")
    } else if cause.contains("CertificateRequired") {
        format!("{cause}; the server wants a client certificate, so set `cert_file` and `key_file`")
    } else {
        cause
    }
}
