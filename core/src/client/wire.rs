//! What a client needs of a transport.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::Link;
use crate::Result;
use crate::protocol::Revision;

/// A way to reach a server: a [`Command`](crate::transport::Command), a `Remote`, or a [`Server`](crate::Server) in
/// this process.
pub trait Connector: Send + Sync + 'static {
    /// Opens a connection, which reports all that it receives to `link`.
    #[doc(hidden)]
    fn connect(&self, link: Arc<Link>) -> BoxFuture<'static, Result<Arc<dyn Wire>>>;

    /// An older transport to try if this one's handshake is refused.
    #[doc(hidden)]
    fn fallback(&self) -> Option<Arc<dyn Connector>> {
        None
    }

    /// An extension of MCP that this way of connecting uses, for the client to declare.
    #[doc(hidden)]
    fn extension(&self) -> Option<&'static str> {
        None
    }
}

impl Connector for Arc<dyn Connector> {
    fn connect(&self, link: Arc<Link>) -> BoxFuture<'static, Result<Arc<dyn Wire>>> {
        (**self).connect(link)
    }

    fn fallback(&self) -> Option<Arc<dyn Connector>> {
        (**self).fallback()
    }

    fn extension(&self) -> Option<&'static str> {
        (**self).extension()
    }
}

#[doc(hidden)]
#[derive(Default)]
pub struct Outgoing {
    /// Set for a request.
    pub id: Option<u64>,
    pub message: String,
    /// Other requests are outstanding.
    pub others: bool,
    /// An answer or a cancellation, of which a server ignores a second copy.
    pub repeatable: bool,
    /// `None` until the handshake has settled it.
    pub revision: Option<Revision>,
    /// For HTTP.
    pub headers: Vec<(std::borrow::Cow<'static, str>, String)>,
    /// Told if the message was not accepted, and dropped once it has been.
    pub accepted: Option<oneshot::Sender<crate::Error>>,
}

/// One open connection. No method blocks.
#[doc(hidden)]
pub trait Wire: Send + Sync {
    /// Gives a handle if the message has an exchange of its own, which aborting it ends.
    fn send(&self, message: Outgoing) -> Result<Option<AbortHandle>>;

    /// Starts closing at once, and resolves when that is done, in bounded time. `gently` gives a child time to exit.
    fn close(&self, gently: bool) -> BoxFuture<'static, ()>;

    /// Each request has its own exchange, with headers.
    fn is_http(&self) -> bool {
        false
    }

    /// Whether a modern server could be at the other end.
    fn may_be_modern(&self) -> bool {
        true
    }

    /// A legacy handshake is complete: opens the way for what the server sends unasked, and resolves once that has
    /// been tried.
    fn listen(&self, _revision: Revision) -> BoxFuture<'static, ()> {
        Box::pin(async {})
    }

    fn pid(&self) -> Option<u32> {
        None
    }

    fn stderr_tail(&self) -> Option<String> {
        None
    }
}
