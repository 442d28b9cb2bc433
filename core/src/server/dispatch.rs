//! Takes a message from a transport, settles its era, and answers it or routes it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::round::{Incoming, send_error};
use super::session::{Handshake, Key, Origin, Sink};
use super::{Core, admit, listen, tasks};
use crate::protocol::types::{self, ListKind, LogLevel};
use crate::protocol::{Revision, headers};
use crate::wire::envelope::{self, Bad, META_CAPABILITIES, META_VERSION, Message, Request};
use crate::wire::json::{self, Json, Object};
use crate::wire::write;
use crate::{Error, Result, code};

/// Messages in one batch.
const MAX_BATCH: usize = 1000;

pub(super) fn method_not_found(method: &str) -> Error {
    Error::rpc(code::METHOD_NOT_FOUND, format!("Method not found: {method:.100}"))
}

impl Core {
    /// Handles one message. True if `origin`'s sink has been or will be told how it ends.
    pub(crate) fn receive(self: &Arc<Self>, origin: &Origin, message: Message<'_>) -> bool {
        match message {
            Message::Request(request) => {
                self.request(origin, &request);
                request.id.is_some()
            }
            Message::Response { id, outcome } => {
                let answer = outcome.map(|result| Json::trusted(result.raw)).map_err(Error::from_wire);
                id.and_then(write::own_id).inspect(|id| _ = origin.session.answer(*id, answer));
                false
            }
            Message::Batch(text) => self.batch(origin, text),
            Message::Bad(Bad { id, response: true, error, .. }) => {
                id.and_then(write::own_id).inspect(|id| _ = origin.session.answer(*id, Err(error)));
                false
            }
            Message::Bad(Bad { id, error, .. }) => {
                // With no id a reply helps nobody match it, so a flood of noise does not get a flood back.
                let answer = id.is_some() || origin.carrier.is_some() || self.noise.lock().allows();
                if answer {
                    self.options.on_log.info(format!("refused a message: {error}"));
                    send_error(origin, id, Revision::MODERN, &error, false);
                }
                answer
            }
        }
    }

    fn batch(self: &Arc<Self>, origin: &Origin, text: &str) -> bool {
        let count = json::elements(text).count();
        let refusal = match origin.session.handshake() {
            Some(handshake) if handshake.revision.takes_batches() => {
                (!(1..=MAX_BATCH).contains(&count)).then(|| format!("A batch has 1 to {MAX_BATCH} messages"))
            }
            _ => Some("Batches are only part of protocol revision 2025-03-26; send one message at a time".into()),
        };
        if let Some(refusal) = refusal {
            let error = Error::rpc(code::INVALID_REQUEST, refusal);
            return self.receive(origin, Message::Bad(Bad { id: None, response: false, request: false, error }));
        }
        let batch = Arc::new(Batch { sink: origin.sink.clone(), state: Mutex::new((count + 1, Vec::new())) });
        let inner = Origin { sink: batch.clone(), ..origin.clone() };
        for element in json::elements(text) {
            let element = if element.starts_with('[') { "null" } else { element };
            if !envelope::read(element.as_bytes(), self.options.max_depth, |message| self.receive(&inner, message)) {
                batch.abandon();
            }
        }
        batch.abandon();
        true
    }

    pub(super) fn request(self: &Arc<Self>, origin: &Origin, request: &Request<'_>) {
        let (method, params) = (&*request.method, request.params);
        let mut incoming = Incoming {
            origin,
            id: request.id,
            method,
            params,
            revision: Revision::MODERN,
            handshake: None,
            log_level: None,
        };
        let routed = match request.id {
            Some(_) => self.settle_era(&mut incoming).and_then(|()| self.route(&incoming)),
            None => return self.notification(incoming),
        };
        if let Err(error) = routed {
            send_error(origin, request.id, incoming.revision, &error, false);
        }
    }

    fn notification(self: &Arc<Self>, mut incoming: Incoming<'_>) {
        if incoming.method == types::CANCELLED {
            let [id, reason] = json::pick(incoming.params.raw, ["requestId", "reason"]);
            id.zip(reason)
                .inspect(|(id, why)| self.options.on_log.debug(format!("{id:.100} was cancelled: {why:.300}")));
            id.inspect(|id| incoming.origin.session.cancel(&Key::of(id), self));
            return;
        }
        let Some(entry) = self.catalog.read().method(incoming.method) else { return };
        incoming.handshake = incoming.origin.session.handshake();
        incoming.revision = incoming.handshake.as_ref().map_or(Revision::MODERN, |handshake| handshake.revision);
        if let Err(error) = admit::run(self, &incoming, entry, Some(Json::trusted(incoming.params.raw))) {
            self.options.on_log.warning(format!("dropped the notification {:?}: {error}", incoming.method));
        }
    }

    pub(crate) fn unsupported(&self, requested: &str) -> Error {
        let data = Object::new().value("supported", &self.options.versions).text("requested", requested).end();
        let supported = self.options.versions.iter().map(|version| version.as_str()).collect::<Vec<_>>().join(", ");
        Error::rpc(
            code::UNSUPPORTED_VERSION,
            format!("Unsupported protocol version {requested:.40}; this server speaks {supported}"),
        )
        .with_data(data)
    }

    fn settle_era(&self, incoming: &mut Incoming<'_>) -> Result<()> {
        let params = &incoming.params;
        let missing = |name| Error::invalid_params(format!("The request has no valid {name} in params._meta"));
        let claimed =
            params.version.map(|version| json::string(version).ok_or_else(|| missing(META_VERSION))).transpose()?;
        let known = claimed.as_deref().and_then(Revision::parse);
        let carrier = incoming.origin.carrier.as_ref().filter(|_| incoming.origin.nested.is_none());
        if claimed.is_none() || known.is_some_and(|known| !known.is_modern()) {
            let state = incoming.origin.session.state.lock();
            if let Some(handshake) = &state.handshake {
                (incoming.revision, incoming.log_level) =
                    (handshake.revision, state.log_level.or(Some(LogLevel::Debug)));
                incoming.handshake = Some(handshake.clone());
                return Ok(());
            }
            if incoming.origin.session.outlet.is_some() && matches!(incoming.method, "initialize" | "ping") {
                incoming.revision = Revision::LATEST_LEGACY;
                return Ok(());
            }
        }
        let claimed = claimed.ok_or_else(|| {
            missing(META_VERSION).context("Send initialize first, or use protocol revision 2026-07-28")
        })?;
        params
            .capabilities
            .filter(|capabilities| capabilities.starts_with('{'))
            .ok_or_else(|| missing(META_CAPABILITIES))?;
        if let Some(carrier) = carrier {
            headers::check(headers::VERSION, carrier.header(headers::VERSION), &claimed)?;
        }
        incoming.revision = known
            .filter(|known| known.is_modern() && self.options.versions.contains(known))
            .ok_or_else(|| self.unsupported(&claimed))?;
        if let Some(carrier) = carrier {
            headers::check(headers::METHOD, carrier.header(headers::METHOD), incoming.method)?;
            if let Some(name) = headers::name_of(incoming.method, params) {
                headers::check(headers::NAME, carrier.header(headers::NAME), &name)?;
            }
        }
        incoming.log_level = params.log_level.map(log_level).transpose()?;
        Ok(())
    }

    fn route(self: &Arc<Self>, incoming: &Incoming<'_>) -> Result<()> {
        let (method, params, modern) = (incoming.method, &incoming.params, incoming.revision.is_modern());
        match method {
            "initialize" if !modern => return self.initialize(incoming),
            "subscriptions/listen" if modern => return listen::open(self, incoming),
            "ping" if !modern => {
                incoming.answer(self, "");
                return Ok(());
            }
            _ => {}
        }
        let catalog = self.catalog.read();
        let (middleware, custom) = (
            catalog.middleware(method, incoming.origin.nested.map_or(0, |nested| nested.passed)),
            catalog.method(method),
        );
        drop(catalog);
        if let Some((number, entry)) = middleware {
            return admit::middleware(self, incoming, number, entry);
        }
        if let Some(entry) = custom {
            return admit::run(self, incoming, entry, Some(Json::trusted(params.raw)));
        }
        match method {
            "tools/call" | "prompts/get" | "resources/read" => return admit::named(self, incoming),
            "completion/complete" => return admit::completion(self, incoming),
            "tasks/get" | "tasks/update" | "tasks/cancel" if modern => return tasks::request(self, incoming),
            "server/discover" if modern => {
                incoming.origin.sink.reply(write::result(incoming.id.unwrap_or("0"), &self.discovery()), None, false)
            }
            "resources/subscribe" | "resources/unsubscribe" if !modern => listen::subscribe(self, incoming)?,
            "logging/setLevel" if !modern => {
                let level = log_level(json::member(params.raw, "level").unwrap_or("null"))?;
                incoming.origin.session.state.lock().log_level = Some(level);
                incoming.answer(self, "");
            }
            _ => {
                let list = ListKind::ALL
                    .into_iter()
                    .find(|list| list.method() == method)
                    .ok_or_else(|| method_not_found(method))?;
                let [cursor] = json::pick(params.raw, ["cursor"]);
                let page = self.catalog.read().page(
                    list,
                    incoming.revision,
                    cursor,
                    incoming.origin.principal.as_deref(),
                    &self.options,
                )?;
                incoming.answer(self, &page);
            }
        }
        Ok(())
    }

    fn discovery(&self) -> String {
        let result = Object::new()
            .value("supportedVersions", &self.options.versions)
            .raw("capabilities", self.capabilities(Revision::MODERN).as_str())
            .maybe_text("instructions", self.options.instructions.as_deref())
            .text("resultType", "complete")
            .raw("_meta", Object::new().raw(envelope::META_SERVER, self.info.as_str()).end().as_str());
        format!("{{{},{}}}", write::inside(result.end().as_str()), self.options.list_cache.members(false))
    }

    fn initialize(self: &Arc<Self>, incoming: &Incoming<'_>) -> Result<()> {
        let [version, capabilities, client] =
            json::pick(incoming.params.raw, ["protocolVersion", "capabilities", "clientInfo"]);
        let requested = version
            .and_then(json::string)
            .ok_or_else(|| Error::invalid_params("initialize needs a protocolVersion"))?;
        let legacy = self.options.versions.iter().copied().filter(|version| !version.is_modern());
        let revision = legacy.clone().find(|version| version.as_str() == requested).or(legacy.max());
        let revision = revision.ok_or_else(|| self.unsupported(&requested))?;
        let handshake = Handshake {
            revision,
            capabilities: Json::trusted(capabilities.unwrap_or("{}")),
            client: client.map(Json::trusted),
        };
        let result = Object::new()
            .text("protocolVersion", revision.as_str())
            .raw("capabilities", self.capabilities(revision).as_str())
            .raw("serverInfo", self.info.as_str())
            .maybe_text("instructions", self.options.instructions.as_deref());
        let session = &incoming.origin.session;
        session.state.lock().handshake = Some(Arc::new(handshake));
        incoming.answer(self, write::inside(result.end().as_str()));
        listen::enrol(self, session);
        Ok(())
    }
}

fn log_level(value: &str) -> Result<LogLevel> {
    serde_json::from_str(value).map_err(|_| Error::invalid_params(format!("Unknown log level {value:.40}")))
}

/// Collects the responses to a batch, and sends them as one array.
struct Batch {
    sink: Arc<dyn Sink>,
    /// How many of its messages have yet to end, and the responses so far.
    state: Mutex<(usize, Vec<String>)>,
}

impl Batch {
    fn one_ended(&self, response: Option<String>) {
        let mut state = self.state.lock();
        state.0 -= 1;
        state.1.extend(response);
        let Some(responses) = (state.0 == 0).then(|| std::mem::take(&mut state.1)) else { return };
        drop(state);
        match responses.is_empty() {
            true => self.sink.abandon(),
            false => self.sink.reply(json::array(responses).into_string(), None, false),
        }
    }
}

impl Sink for Batch {
    fn send(&self, message: String) -> bool {
        self.sink.send(message)
    }

    fn reply(&self, message: String, _: Option<&Error>, _: bool) {
        self.one_ended(Some(message));
    }

    fn abandon(&self) {
        self.one_ended(None);
    }
}
