//! From an HTTP request to its response: who may come in, and which part serves it.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode};

use super::access::Access;
use super::message::{self, Head, Response, refusal};
use super::sessions::Sessions;
use crate::protocol::{Principal, headers};
use crate::server::{Core, Origin, Session, Sink};
use crate::wire::write;
use crate::{Error, Result, Server};

/// A response, or one that ended the request early.
pub(super) type Outcome = Result<Response, Box<Response>>;

/// What a server keeps for HTTP, shared by all its listeners and mounts.
pub(super) struct Shared {
    access: Access,
    pub sessions: Arc<Sessions>,
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub core: Arc<Core>,
    pub(super) shared: Arc<Shared>,
}

/// Runs when a response is dropped, whether it was completed or the client has gone.
pub(super) struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

pub(super) fn not_allowed(allow: &'static str) -> Response {
    let mut response = refusal(
        StatusCode::METHOD_NOT_ALLOWED,
        format!("This path takes {allow}; GET and DELETE need an Mcp-Session-Id"),
    );
    response.headers_mut().insert(http::header::ALLOW, HeaderValue::from_static(allow));
    response
}

pub(super) fn unavailable(error: Error) -> Box<Response> {
    Box::new(message::json(StatusCode::SERVICE_UNAVAILABLE, write::error(None, &error)))
}

pub(super) fn unknown_session() -> Box<Response> {
    let message = "Unknown session: it has expired, or belongs to another server process (several workers need a shared store); initialize again";
    Box::new(refusal(StatusCode::NOT_FOUND, message))
}

impl Endpoint {
    pub fn new(server: &Server) -> Result<Self> {
        let core = server.core.clone();
        let shared =
            core.attachment(|| Ok(Shared { access: Access::new(&core.options)?, sessions: Arc::default() }))?;
        let endpoint = Self { core, shared };
        endpoint.hear_other_replicas();
        Ok(endpoint)
    }

    pub(super) fn access(&self) -> &Access {
        &self.shared.access
    }

    pub fn too_large(&self) -> Box<Response> {
        let error = Error::limit("The message is too large", "max_message_size", self.core.options.max_message_size);
        Box::new(message::json(StatusCode::PAYLOAD_TOO_LARGE, write::error(None, &error)))
    }

    /// `body` is awaited only for a caller who has been admitted. It must be polled inside a tokio runtime.
    pub async fn handle(&self, head: Head, body: impl Future<Output = Result<Bytes, Box<Response>>>) -> Response {
        let head = Arc::new(head);
        let mut response = self.route(&head, body).await.unwrap_or_else(|response| *response);
        self.access().decorate(&head, &mut response);
        response
    }

    async fn route(&self, head: &Arc<Head>, body: impl Future<Output = Result<Bytes, Box<Response>>>) -> Outcome {
        let (core, path) = (&self.core, head.uri.path());
        let bare = path.strip_suffix('/').unwrap_or(path);
        let is_mcp = bare == head.reach.path;
        let route = if is_mcp { None } else { core.find_route(path) };
        let text = |status, text: &str| message::whole(status, "text/plain; charset=utf-8", text.into());
        let connected = || core.replicas().map(|replicas| replicas.is_connected());
        // A load balancer asks by address and has no credentials, and these say nothing private.
        match bare {
            _ if is_mcp || route.is_some() => {}
            "/readyz" if core.is_draining() => return Ok(text(StatusCode::SERVICE_UNAVAILABLE, "draining\n")),
            "/readyz" if connected() == Some(None) => return Ok(text(StatusCode::SERVICE_UNAVAILABLE, "starting\n")),
            // Still ready: most calls need no store, and every replica would go unready at once.
            "/readyz" if connected() == Some(Some(false)) => {
                return Ok(text(StatusCode::OK, "ok, but the store is out of reach\n"));
            }
            "/healthz" | "/readyz" => return Ok(text(StatusCode::OK, "ok\n")),
            _ => {}
        }
        let intake = core.intake();
        let principal = self.access().admit(head, route.is_some()).await.inspect_err(|_| self.audit_refusal(head))?;
        let subject = principal.as_ref().map(|principal| principal.subject.as_str());
        if let Some(route) = route {
            return Ok(Box::pin(self.custom_route(head, route, body.await?)).await);
        }
        match (&head.method, bare) {
            (&Method::POST, _) if is_mcp || bare == "/messages" => {
                if !head.is_json() {
                    return Ok(refusal(
                        StatusCode::UNSUPPORTED_MEDIA_TYPE,
                        "The Content-Type must be application/json",
                    ));
                }
                match is_mcp {
                    true => self.post(head, principal, body.await?, intake).await,
                    false => Box::pin(self.post_to_sse(head, principal, &body.await?)).await,
                }
            }
            (&Method::GET | &Method::DELETE, _) if is_mcp => Box::pin(self.get_or_delete(head, principal)).await,
            _ if is_mcp => Ok(not_allowed("GET, POST, DELETE")),
            (&Method::GET, "/sse") => self.open_sse(head, subject),
            (_, "/sse") => Ok(not_allowed("GET")),
            (&Method::GET, _) if core.options.metrics_path.as_deref() == Some(path) => Ok(message::whole(
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                Server { core: core.clone() }.prometheus(),
            )),
            _ => Ok(refusal(
                StatusCode::NOT_FOUND,
                format!("Nothing is here; the MCP endpoint is {}{}", head.reach.prefix, head.reach.path),
            )),
        }
    }

    /// The body of a request that is turned away is never read, so only its headers can say what it was.
    fn audit_refusal(&self, head: &Head) {
        let [method, name] =
            [headers::METHOD, headers::NAME].map(|name| format!("{:.200}", head.text(name).unwrap_or_default()));
        if head.method == Method::POST && (method.is_empty() || headers::name_member(&method).is_some()) {
            self.core.audit_stranger(&method, &name);
        }
    }

    pub(super) fn origin(
        head: &Arc<Head>,
        principal: Option<Arc<Principal>>,
        session: Arc<Session>,
        sink: Arc<dyn Sink>,
    ) -> Origin {
        Origin { session, sink, carrier: Some(head.clone()), principal, context: head.context, nested: None }
    }
}
