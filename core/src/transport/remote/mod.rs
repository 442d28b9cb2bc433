//! A client over HTTP: Streamable HTTP in both eras, falling back to the HTTP+SSE transport of 2024-11-05.

mod dial;
mod redact;
mod response;
mod sse;
mod streamable;

use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use serde::Deserialize;
use tokio::sync::OnceCell;

use self::dial::Dial;
use crate::client::{Connector, Link, Wire};
use crate::{Error, ErrorKind, Hook, Result, runtime};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HttpTransport {
    /// Streamable HTTP, and HTTP+SSE if the server knows only that.
    #[default]
    Auto,
    Http,
    Sse,
}

/// A server at a URL.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Remote {
    pub url: String,
    pub transport: HttpTransport,
    pub headers: IndexMap<String, String>,
    #[cfg(feature = "auth")]
    pub auth: Option<crate::auth::ClientAuth>,
    /// Carries every request. Without it the usual variables decide, except for loopback.
    pub proxy: Option<String>,
    /// Trusted besides the system's authorities.
    pub ca_files: Vec<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// A binding's way to send every request itself; see `docs/embedding.md`.
    pub http_client: Option<Hook>,
    #[serde(skip)]
    pub http_setup: Option<crate::net::HttpSetup>,
    #[doc(hidden)]
    #[serde(skip)]
    pub dialled: Dialled,
}

/// The connection pool and the credentials, which outlive a session. A clone starts afresh, as its options may change.
#[doc(hidden)]
#[derive(Default)]
pub struct Dialled(Arc<OnceCell<Arc<Dial>>>);

impl Clone for Dialled {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Remote {
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    fn sharing(&self) -> Self {
        Self { dialled: Dialled(self.dialled.0.clone()), ..self.clone() }
    }
}

impl Connector for Remote {
    fn connect(&self, link: Arc<Link>) -> BoxFuture<'static, Result<Arc<dyn Wire>>> {
        let remote = self.sharing();
        let connecting = runtime::spawn(async move {
            let dial =
                remote.dialled.0.get_or_try_init(|| async { Dial::new(&remote).await.map(Arc::new) }).await?.clone();
            match remote.transport {
                HttpTransport::Sse => sse::connect(dial, link).await,
                _ => Ok(streamable::connect(dial, link)),
            }
        });
        Box::pin(async { connecting.await.map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))? })
    }

    fn fallback(&self) -> Option<Arc<dyn Connector>> {
        (self.transport == HttpTransport::Auto)
            .then(|| Arc::new(Self { transport: HttpTransport::Sse, ..self.sharing() }) as _)
    }

    #[cfg(feature = "auth")]
    fn extension(&self) -> Option<&'static str> {
        self.auth.as_ref()?.extension()
    }
}
