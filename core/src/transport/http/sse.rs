//! The HTTP+SSE transport of 2024-11-05: one event stream for everything from the server, and a POST for each message to it.

use std::sync::Arc;

use http::StatusCode;

use super::endpoint::{Endpoint, OnDrop, Outcome, unavailable, unknown_session};
use super::message::{self, Head};
use super::sessions::HttpSession;
use crate::protocol::Principal;
use crate::wire::envelope::{self, Bad, Message};
use crate::wire::{sse, write};
use crate::{Error, Json};

impl Endpoint {
    /// Each stream is a new session, which ends with it.
    pub(super) fn open_sse(&self, head: &Head, subject: Option<&str>) -> Outcome {
        let session = self
            .shared
            .sessions
            .insert(&self.core, HttpSession::new(&self.core, subject, true))
            .map_err(unavailable)?;
        let (endpoint, id) = (self.clone(), session.id.clone());
        let mut reader = session.outlet.stream().read(
            None,
            false,
            Box::new(OnDrop(move || endpoint.shared.sessions.remove(&endpoint.core, &id))),
        );
        // Beside the public endpoint, or else relative, which is right behind any proxy and under any prefix.
        let public = self
            .core
            .options
            .public_url
            .as_deref()
            .and_then(|url| url::Url::parse(url.trim_end_matches('/')).ok()?.join(".").ok());
        let up = public.as_ref().map_or(if head.uri.path().ends_with('/') { "../" } else { "" }, url::Url::path);
        sse::push_event(&mut reader.opening, "endpoint", None, &format!("{up}messages?sessionId={}", session.id));
        Ok(message::events(reader))
    }

    pub(super) async fn post_to_sse(
        &self,
        head: &Arc<Head>,
        principal: Option<Arc<Principal>>,
        body: &[u8],
    ) -> Outcome {
        let (options, subject) = (&self.core.options, principal.as_ref().map(|principal| principal.subject.as_str()));
        let id = head
            .uri
            .query()
            .unwrap_or_default()
            .split('&')
            .find_map(|pair| pair.strip_prefix("sessionId="))
            .unwrap_or_default();
        let refused = |status, error: &Error| message::json(status, write::error(None, error));
        let Some(session) = self.shared.sessions.get(id, subject).filter(|session| session.outlet.carries_all) else {
            let replicas = self.core.replicas().ok_or_else(unknown_session)?;
            let body = Json::parse(&String::from_utf8_lossy(body))
                .map_err(|error| refused(StatusCode::BAD_REQUEST, &error))?;
            let relayed =
                self.relay_to_stream(replicas, id, head, principal.as_deref(), body).await.map_err(unavailable)?;
            return relayed.then(|| message::empty(StatusCode::ACCEPTED)).ok_or_else(unknown_session);
        };
        if session.outlet.stream().backlog() > options.max_buffered {
            return Ok(refused(
                StatusCode::TOO_MANY_REQUESTS,
                &Error::limit("The event stream is not being read", "max_buffered", options.max_buffered),
            ));
        }
        Ok(envelope::read(body, options.max_depth, |message| match message {
            Message::Bad(Bad { id: None, error, .. }) => refused(StatusCode::BAD_REQUEST, &error),
            message => {
                self.core
                    .receive(&Self::origin(head, principal, session.session.clone(), session.outlet.clone()), message);
                message::empty(StatusCode::ACCEPTED)
            }
        }))
    }
}
