//! Sends one HTTP request for a client.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method};
use url::Url;

use super::Remote;
use crate::client::Link;
use crate::net::{self, Network};
use crate::{Delivery, Error, ErrorKind, Result};

pub(super) struct Dial {
    pub url: Url,
    client: reqwest::Client,
}

impl Dial {
    pub async fn new(remote: &Remote) -> Result<Self> {
        let url = Url::parse(&remote.url)
            .map_err(|error| Error::invalid(format!("the server's URL is not valid: {error}")))?;
        let network = Network::new(
            remote.proxy.as_deref(),
            &remote.ca_files,
            remote.cert_file.as_deref(),
            remote.key_file.as_deref(),
        )?;
        let mut headers = HeaderMap::new();
        super::response::add_headers(
            &mut headers,
            remote.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())),
        )?;
        let client = network
            .client_for(&url)
            .await?
            .default_headers(headers)
            .build()
            .map_err(|error| Error::invalid(net::cause(error)))?;
        Ok(Self { url, client })
    }

    /// `link.hold` stops the client's deadlines while a person is waited for.
    pub async fn send(
        &self,
        _link: &Arc<Link>,
        method: Method,
        url: &Url,
        headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<reqwest::Response> {
        let mut request = reqwest::Request::new(method, url.clone());
        (*request.headers_mut(), *request.body_mut()) = (headers, body.map(Into::into));
        self.client.execute(request).await.map_err(|error| {
            let delivery = if error.is_connect() { Delivery::NotSent } else { Delivery::Unknown };
            Error::new(ErrorKind::Connection, format!("cannot reach {}: {}", net::shown(url), net::cause(error)))
                .with_delivery(delivery)
        })
    }
}
