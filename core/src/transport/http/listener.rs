//! Our own socket: accepting connections and speaking HTTP/1.1 on them.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::Endpoint;
use super::message::{Head, Reach, Response, refusal};
use crate::runtime::Reactor;
use crate::server::{Duty, settle};
use crate::{Error, Result, Server};

/// Connections that the kernel holds for us until we accept them.
const BACKLOG: u32 = 4096;
/// How long into a drain an open connection may still bring a request, which may have been on its way already.
const LINGER: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listen {
    pub host: String,
    /// 0 takes any free port.
    pub port: u16,
    pub path: String,
    #[cfg(feature = "tls")]
    pub tls: Option<super::Tls>,
}

impl Default for Listen {
    fn default() -> Self {
        Self {
            host: "127.0.0.1".into(),
            port: 8000,
            path: "/mcp".into(),
            #[cfg(feature = "tls")]
            tls: None,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Listening {
    pub url: String,
    pub port: u16,
}

/// What stands between a socket and HTTP.
#[derive(Clone, Default)]
struct Security {
    secure: bool,
    checks_clients: bool,
    #[cfg(feature = "tls")]
    acceptor: Option<tokio_rustls::TlsAcceptor>,
}

impl Security {
    #[cfg_attr(not(feature = "tls"), allow(unused_variables))]
    fn new(options: &Listen) -> Result<Self> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &options.tls {
            return Ok(Self {
                secure: true,
                checks_clients: tls.client_ca_file.is_some(),
                acceptor: Some(tls.acceptor()?),
            });
        }
        Ok(Self::default())
    }

    async fn serve(self, socket: TcpStream, endpoint: &Endpoint, reach: Arc<Reach>, duty: Duty) {
        #[cfg(feature = "tls")]
        if let Some(acceptor) = self.acceptor {
            let options = &endpoint.core.options;
            // Boxed, so that a plain connection does not carry the room for TLS.
            let handshake = Box::pin(tokio::time::timeout(options.read_timeout, acceptor.accept(socket)));
            return tokio::select! {
                shaken = handshake => match shaken.unwrap_or_else(|late| Err(late.into())) {
                    Ok(stream) => Box::pin(serve(stream, endpoint, reach, duty.clone())).await,
                    Err(error) => options.on_log.info(format!("a TLS handshake failed: {error}")),
                },
                () = duty.closing() => {}
            };
        }
        serve(socket, endpoint, reach, duty).await;
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this option would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

impl Server {
    /// Starts serving HTTP in the background, until [`shutdown`](Self::shutdown).
    pub fn listen(&self, options: &Listen) -> Result<Listening> {
        let cannot = |error: std::io::Error| {
            Error::invalid(format!("cannot listen on {}:{}: {error}", options.host, options.port))
        };
        let addresses = (options.host.trim_matches(['[', ']']), options.port).to_socket_addrs().map_err(cannot)?;
        let address =
            addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| cannot(std::io::ErrorKind::NotFound.into()))?;
        let (endpoint, path) = (Endpoint::new(self)?, format!("/{}", options.path.trim_matches('/')));
        let security = Security::new(options)?;
        if !security.checks_clients {
            endpoint.access().check_bind(address.ip())?;
        }
        let reactor = Reactor::start()?;
        let listener = {
            let _context = reactor.handle().enter();
            bind(address).inspect_err(|_| reactor.stop()).map_err(cannot)?
        };
        let address = listener.local_addr()?;
        let scheme = if security.secure { "https" } else { "http" };
        let listening = Listening { url: format!("{scheme}://{address}{path}"), port: address.port() };
        let (handle, duty, intake) = (reactor.handle().clone(), self.core.duty(), self.core.intake());
        let path = path.trim_end_matches('/').to_owned();
        handle.spawn(async move {
            let door = Door { security, endpoint, path, bound: address.ip(), duty, connections: Arc::new(()) };
            tokio::select! {
                () = door.accept(&listener) => {}
                () = door.duty.draining() => door.close(listener),
            }
            let no_connections = || Arc::strong_count(&door.connections) == 1;
            settle(LINGER, no_connections).await;
            drop(intake);
            door.duty.closing().await;
            settle(Duration::from_millis(900), no_connections).await;
            reactor.stop();
        });
        Ok(listening)
    }
}

/// What a listener gives each connection.
struct Door {
    security: Security,
    endpoint: Endpoint,
    path: String,
    bound: IpAddr,
    duty: Duty,
    /// One reference for each open connection.
    connections: Arc<()>,
}

impl Door {
    fn admit(&self, socket: TcpStream, peer: SocketAddr) {
        let _ = socket.set_nodelay(true);
        #[cfg(target_os = "linux")]
        crate::runtime::sys::limit_stall(&socket, self.endpoint.core.options.read_timeout);
        let reach = Arc::new(Reach {
            path: self.path.clone(),
            prefix: String::new(),
            bound: Some(self.bound),
            peer: Some(peer.ip().to_canonical()),
            secure: self.security.secure,
            _held: None,
        });
        let (security, endpoint, duty, counted) =
            (self.security.clone(), self.endpoint.clone(), self.duty.clone(), self.connections.clone());
        tokio::spawn(async move {
            security.serve(socket, &endpoint, reach, duty).await;
            drop(counted);
        });
    }

    async fn accept(&self, listener: &TcpListener) {
        loop {
            match listener.accept().await {
                Ok((socket, peer)) => self.admit(socket, peer),
                // Most likely out of descriptors, which only time can mend.
                Err(error) => {
                    self.endpoint.core.options.on_log.warning(format!("cannot accept a connection: {error}"));
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Connections that the kernel has already taken would be reset, so they are served too.
    fn close(&self, listener: TcpListener) {
        let waiting: Vec<_> = listener
            .into_std()
            .iter()
            .flat_map(|listener| std::iter::from_fn(|| listener.accept().ok()))
            .take(BACKLOG as usize)
            .collect();
        for (socket, peer) in waiting {
            if let Ok(socket) = socket.set_nonblocking(true).and_then(|()| TcpStream::from_std(socket)) {
                self.admit(socket, peer);
            }
        }
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, endpoint: &Endpoint, reach: Arc<Reach>, duty: Duty) {
    let draining = &AtomicBool::new(false);
    let service = hyper::service::service_fn(|request: http::Request<Incoming>| {
        let (parts, body) = request.into_parts();
        let head =
            Head { method: parts.method, uri: parts.uri, headers: parts.headers, reach: reach.clone(), context: 0 };
        async move {
            let mut response = endpoint.handle(head, read_body(endpoint, body)).await;
            if draining.load(Ordering::Relaxed) {
                response.headers_mut().insert(http::header::CONNECTION, http::HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(endpoint.core.options.read_timeout);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(socket), service));
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = duty.draining() => draining.store(true, Ordering::Relaxed),
    }
    if tokio::time::timeout(LINGER, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        // A connection that fails concerns only its own client.
        let _ = connection.await;
    }
}

async fn read_body(endpoint: &Endpoint, mut body: Incoming) -> Result<Bytes, Box<Response>> {
    let (max, time) = (endpoint.core.options.max_message_size, endpoint.core.options.read_timeout);
    if body.size_hint().lower() > max as u64 {
        return Err(endpoint.too_large());
    }
    let read = async {
        let mut whole = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| refusal(StatusCode::BAD_REQUEST, "The body was cut short"))?;
            let Ok(piece) = frame.into_data() else { continue };
            if whole.len() + piece.len() > max {
                return Err(endpoint.too_large());
            }
            if whole.is_empty() && body.size_hint().exact() == Some(0) {
                return Ok(piece);
            }
            // Room for what is promised, as far as a promise costs little.
            whole.reserve(piece.len() + (body.size_hint().lower() as usize).min(1 << 20));
            whole.extend_from_slice(&piece);
        }
        Ok(whole.into())
    };
    tokio::select! {
        biased;
        read = read => read,
        // Not made until there is a wait: most bodies come with their head.
        () = async { tokio::time::sleep(time).await } => {
            let message = format!("The body did not arrive within the read_timeout of {time:?}");
            Err(refusal(StatusCode::REQUEST_TIMEOUT, message).into())
        }
    }
}
