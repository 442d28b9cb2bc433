//! The HTTP face of a server's `auth`: its challenges, and the metadata that they point to.

use std::sync::Arc;

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, StatusCode};
use serde_json::json;

use super::message::{self, Head, Response, refusal};
use super::sites::authority;
use crate::Result;
use crate::auth::{Denial, Gate, RESOURCE_METADATA};
use crate::protocol::Principal;
use crate::server::ServerOptions;

pub(super) struct Bearer {
    gate: Gate,
    /// The endpoint's URL, if the options give it.
    endpoint: Option<String>,
}

impl Bearer {
    pub fn new(options: &ServerOptions) -> Result<Option<Self>> {
        let Some(auth) = options.auth.clone() else { return Ok(None) };
        let gate = Gate::new(auth, options.public_url.as_deref(), options.on_log.clone())?;
        let endpoint = options.public_url.as_deref().or(gate.resource().filter(|url| url.starts_with("http")));
        Ok(Some(Self { endpoint: endpoint.map(String::from), gate }))
    }

    pub fn resource(&self) -> Option<&str> {
        self.gate.resource()
    }

    pub async fn admit(&self, head: &Head) -> Result<Arc<Principal>, Box<Response>> {
        if head.uri.path().starts_with("/.well-known/") {
            return Err(Box::new(self.well_known(head)));
        }
        self.gate.admit(head.text(AUTHORIZATION)).await.map_err(|denial| {
            let body = json!({"error": denial.code(), "error_description": denial.description()});
            let mut response = message::json(denial.status(), body.to_string());
            self.challenge(head, &denial, &mut response);
            Box::new(response)
        })
    }

    pub fn challenge(&self, head: &Head, denial: &Denial, response: &mut Response) {
        let challenge = self.gate.challenge(denial, &self.metadata_url(head));
        if let Some(value) = challenge.and_then(|challenge| HeaderValue::try_from(challenge).ok()) {
            response.headers_mut().insert(WWW_AUTHENTICATE, value);
        }
    }

    /// Clients try several of these paths with no token, and go on to the next only after a 404.
    fn well_known(&self, head: &Head) -> Response {
        let rest = head.uri.path().strip_prefix(RESOURCE_METADATA);
        let asked = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        if !asked || !self.gate.has_metadata() || !matches!(head.method, Method::GET | Method::HEAD) {
            return refusal(StatusCode::NOT_FOUND, "This server has no such metadata");
        }
        let resource = self.resource().map_or_else(|| self.endpoint(head), String::from);
        message::json(StatusCode::OK, self.gate.metadata(&resource))
    }

    /// What the caller says of the address is only ever told back to that caller.
    fn endpoint(&self, head: &Head) -> String {
        self.endpoint.clone().unwrap_or_else(|| {
            let secure = head.reach.secure || head.text("x-forwarded-proto") == Some("https");
            let scheme = if secure { "https" } else { "http" };
            format!("{scheme}://{}{}{}", authority(head), head.reach.prefix, head.reach.path)
        })
    }

    /// Beside the endpoint and not at the root, which under a mount or a proxy's prefix is somebody else's.
    fn metadata_url(&self, head: &Head) -> String {
        let (endpoint, path) = (self.endpoint(head), &head.reach.path);
        let endpoint = endpoint.trim_end_matches('/');
        let root = endpoint.match_indices('/').nth(2).map_or(endpoint.len(), |(at, _)| at);
        let base = endpoint[root..].strip_suffix(path.as_str()).map_or(root, |prefix| root + prefix.len());
        format!("{}{RESOURCE_METADATA}{}", &endpoint[..base], &endpoint[base..])
    }
}
