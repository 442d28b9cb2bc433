//! One request, kept until it is answered. A call that asks a modern client questions spans several.

use std::ops::Range;
use std::sync::Arc;

use super::Core;
use super::session::{Handshake, Key, Origin};
use crate::protocol::Revision;
use crate::protocol::types::LogLevel;
use crate::wire::envelope::Params;
use crate::wire::write;
use crate::{Error, code};

/// A request that has passed the checks of its era, still borrowed from the input.
pub(super) struct Incoming<'a> {
    pub origin: &'a Origin,
    /// `None` for a notification.
    pub id: Option<&'a str>,
    pub method: &'a str,
    pub params: Params<'a>,
    pub revision: Revision,
    pub handshake: Option<Arc<Handshake>>,
    pub log_level: Option<LogLevel>,
}

pub(super) struct Round {
    pub origin: Origin,
    pub key: Key,
    pub revision: Revision,
    pub handshake: Option<Arc<Handshake>>,
    pub log_level: Option<LogLevel>,
    /// The params, the method and the id, in one allocation.
    text: String,
    spans: [Range<usize>; 8],
}

/// Sends `error` in the form that `revision` has for it.
pub(super) fn send_error(origin: &Origin, id: Option<&str>, revision: Revision, error: &Error, more: bool) {
    let code = match error.code().filter(|_| revision.is_modern()) {
        Some(code::RESOURCE_NOT_FOUND) => Some(code::INVALID_PARAMS),
        Some(code::URL_ELICITATION_REQUIRED) => Some(code::INTERNAL_ERROR),
        _ => None,
    };
    let renumbered =
        code.map(|code| error.data().cloned().into_iter().fold(Error::rpc(code, error.message()), Error::with_data));
    let error = renumbered.as_ref().unwrap_or(error);
    origin.sink.reply(write::error(id, error), Some(error), more);
}

impl Incoming<'_> {
    pub fn capabilities(&self) -> &str {
        self.handshake
            .as_ref()
            .map(|handshake| handshake.capabilities.as_str())
            .or(self.params.capabilities)
            .unwrap_or("{}")
    }

    /// Answers with a complete result that has these members.
    pub fn answer(&self, core: &Core, members: &str) {
        let Some(id) = self.id else { return };
        let mut out = write::open_result(id, members.len() + core.result_tail.len());
        out.push_str(members);
        if self.revision.is_modern() {
            write::push_members(&mut out, &core.result_tail);
        }
        self.origin.sink.reply(write::close(out), None, false);
    }

    pub fn keep(&self) -> Round {
        let (params, id) = (&self.params, self.id.unwrap_or_default());
        let span = |part: Option<&str>| {
            let start = |part: &str| part.as_ptr() as usize - params.raw.as_ptr() as usize;
            part.map_or(0..0, |part| start(part)..start(part) + part.len())
        };
        crate::runtime::memory::note_message(params.raw.len());
        let (method_at, id_at) = (params.raw.len(), params.raw.len() + self.method.len());
        Round {
            origin: self.origin.clone(),
            key: self.origin.nested.map_or_else(|| Key::of(id), |nested| Key::Nested(nested.key)),
            revision: self.revision,
            handshake: self.handshake.clone(),
            log_level: self.log_level,
            text: [params.raw, self.method, id].concat(),
            spans: [
                0..method_at,
                method_at..id_at,
                id_at..id_at + id.len(),
                span(params.arguments),
                span(params.meta),
                span(params.capabilities),
                span(params.progress_token),
                span(params.input_responses),
            ],
        }
    }
}

impl Round {
    fn part(&self, index: usize) -> Option<&str> {
        Some(&self.text[self.spans[index].clone()]).filter(|part| !part.is_empty())
    }

    pub fn params(&self) -> &str {
        self.part(0).unwrap_or("{}")
    }

    pub fn method(&self) -> &str {
        self.part(1).unwrap_or_default()
    }

    pub fn id(&self) -> Option<&str> {
        self.part(2)
    }

    pub fn arguments(&self) -> &str {
        self.part(3).unwrap_or("{}")
    }

    pub fn meta(&self) -> Option<&str> {
        self.part(4)
    }

    pub fn capabilities(&self) -> &str {
        self.handshake.as_ref().map(|handshake| handshake.capabilities.as_str()).or(self.part(5)).unwrap_or("{}")
    }

    pub fn progress_token(&self) -> Option<&str> {
        self.part(6)
    }

    pub fn input_responses(&self) -> Option<&str> {
        self.part(7)
    }

    /// Frees the id, and says whether the session has other calls in flight.
    fn untrack(&self) -> bool {
        let mut state = self.origin.session.state.lock();
        let job = state.calls.remove(&self.key);
        let more = !state.calls.is_empty();
        drop(state);
        drop(job);
        more
    }

    pub fn reply(&self, message: String) {
        let more = self.untrack();
        if self.id().is_some() {
            self.origin.sink.reply(message, None, more);
        }
    }

    pub fn answer(&self, result: &str) {
        self.reply(write::result(self.id().unwrap_or("0"), result));
    }

    pub fn fail(&self, error: &Error) {
        let more = self.untrack();
        if self.id().is_some() {
            send_error(&self.origin, self.id(), self.revision, error, more);
        }
    }

    pub fn abandon(&self) {
        self.untrack();
        self.origin.sink.abandon();
    }
}
