//! What a server sends: replies, notifications and, from a legacy one, questions. The reader never waits for user code.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::link::{Link, Response, State};
use super::wire::Outgoing;
use super::{CallOptions, Direction, Shared};
use crate::protocol::question::{self, Question};
use crate::protocol::types::{self, Notification};
use crate::wire::envelope::{self, Bad, META_SUBSCRIPTION, Message, Request};
use crate::wire::json::{self, Json, Object};
use crate::wire::lines::Frame;
use crate::wire::write;
use crate::{Delivery, Error, ErrorKind, Result, code, runtime};

/// Questions from one server that may be open at once.
const MAX_QUESTIONS: usize = 1024;
/// How long after a call is given up a question with no parent may still be that call's.
const LATE_QUESTION: Duration = Duration::from_secs(5);

impl State {
    /// The call whose callbacks get what the server sent: `parent` if the transport knows it, else any pending call
    /// that has such callbacks, provided that no other caller's call could be meant.
    fn owner(&self, parent: Option<u64>, has_callback: fn(&CallOptions) -> bool) -> Result<Option<Arc<CallOptions>>> {
        if let Some(parent) = parent {
            let pending = self
                .pending
                .get(&parent)
                .ok_or_else(|| Error::rpc(code::INVALID_REQUEST, "The call that this belongs to has ended"))?;
            return Ok(pending.options.clone().filter(|options| has_callback(options)));
        }
        let calls = || self.pending.iter().filter_map(|(id, pending)| Some((id, pending.options.as_ref()?)));
        let Some((_, owner)) = calls().filter(|(_, options)| has_callback(options)).max_by_key(|(id, _)| **id) else {
            return Ok(None);
        };
        let lately =
            self.abandoned.as_ref().filter(|(caller, when)| caller.is_some() && when.elapsed() < LATE_QUESTION);
        match calls()
            .map(|(_, options)| &options.caller)
            .chain(lately.map(|(caller, _)| caller))
            .all(|caller| *caller == owner.caller)
        {
            true => Ok(Some(owner.clone())),
            false => Err(Error::rpc(
                code::INVALID_REQUEST,
                "Several callers have calls pending, and this request does not say whose it is; use per_caller",
            )),
        }
    }
}

impl Link {
    /// Takes what a transport has read. `parent` is the request on whose own stream it came.
    pub fn receive(self: &Arc<Self>, frame: Frame<'_>, parent: Option<u64>) {
        let options = self.options();
        frame.read(options.max_message_size, options.max_depth, |message| {
            if let Frame::Whole(bytes) = frame {
                runtime::memory::note_message(bytes.len());
                let noise = matches!(message, Message::Bad(Bad { response: false, request: false, .. }));
                let trace = |direction, bytes| {
                    options
                        .on_wire
                        .as_ref()
                        .inspect(|trace| trace.tell((direction, String::from_utf8_lossy(bytes).into())))
                };
                // Text printed with no line end runs into the message that follows it.
                let start = noise.then(|| {
                    [&b"{\"jsonrpc\""[..], b"{\"result\"", b"{\"id\"", b"{\"method\""]
                        .iter()
                        .filter_map(|start| memchr::memmem::find(bytes, start))
                        .min()
                });
                if let Some(start @ 1..) = start.flatten() {
                    trace(Direction::Skipped, &bytes[..start]);
                    return self.receive(Frame::Whole(&bytes[start..]), parent);
                }
                trace(if noise { Direction::Skipped } else { Direction::Received }, bytes);
            }
            self.take(message, parent);
        });
    }

    fn take(self: &Arc<Self>, message: Message<'_>, parent: Option<u64>) {
        match message {
            Message::Response { id, outcome } => {
                let Some(id) = id.and_then(write::own_id).or(parent.filter(|_| outcome.is_err())) else { return };
                let Some(pending) = self.state.lock().take(id) else { return };
                let response = outcome.map_err(Error::from_wire).map(|outcome| Response {
                    result: Json::trusted(outcome.raw),
                    kind: outcome
                        .result_type
                        .filter(|kind| *kind != "\"complete\"")
                        .map(|kind| json::string(kind).unwrap_or_default().into()),
                });
                let _ = pending.reply.send(response);
            }
            Message::Request(request @ Request { id: Some(id), .. }) => self.question(id, &request, parent),
            Message::Request(request) => self.notification(&request, parent),
            Message::Batch(text) => {
                for element in json::elements(text).filter(|element| element.starts_with('{')) {
                    envelope::read(element.as_bytes(), self.options().max_depth, |message| self.take(message, parent));
                }
            }
            Message::Bad(Bad { id: Some(id), request: true, error, .. }) => {
                drop(self.post(Outgoing { message: write::error(Some(id), &error), ..Outgoing::default() }))
            }
            Message::Bad(Bad { id, response, request, error }) => {
                let is_limit = error.kind() == ErrorKind::Limit;
                match id
                    .and_then(write::own_id)
                    .filter(|_| response || is_limit)
                    .or(parent.filter(|_| !request && (response || is_limit)))
                {
                    Some(id) => self
                        .fail(id, error.context("the server's reply cannot be read").with_delivery(Delivery::Unknown)),
                    None => self
                        .options()
                        .on_log
                        .info(format!("skipped something from the server that is not an MCP message: {error}")),
                }
            }
        }
    }

    fn notification(&self, request: &Request<'_>, parent: Option<u64>) {
        let (method, params) = (&*request.method, &request.params);
        let whole = || Notification { method: method.to_owned(), params: Json::trusted(params.raw) };
        match method {
            types::PROGRESS => {
                let mut state = self.state.lock();
                let Some(id) = json::member(params.raw, "progressToken").and_then(write::own_id) else { return };
                let Some(paused) = state.pending.get(&id).map(|pending| state.paused(pending)) else { return };
                let Some(pending) = state.pending.get_mut(&id) else { return };
                pending.renewed = Some((Instant::now(), paused));
                let observer = pending.options.as_ref().and_then(|options| options.on_progress.clone());
                drop(state);
                if let (Some(observer), Ok(progress)) = (observer, serde_json::from_str(params.raw)) {
                    observer.tell(progress);
                }
                return;
            }
            types::CANCELLED => {
                let [id, reason] = json::pick(params.raw, ["requestId", "reason"]);
                let id = id.unwrap_or_default();
                reason
                    .inspect(|why| self.options().on_log.debug(format!("the server cancelled {id:.100}: {why:.300}")));
                let mut state = self.state.lock();
                let listener = write::own_id(id)
                    .filter(|id| state.pending.get(id).is_some_and(|pending| pending.listener.is_some()));
                let ended = (state.answering.remove(id), listener.and_then(|id| state.take(id)));
                drop(state);
                return drop(ended);
            }
            types::LOG_MESSAGE => {
                let owner = self.state.lock().owner(parent, |options| options.on_log.is_some());
                if let Some(observer) = owner.ok().flatten().and_then(|owner| owner.on_log.clone()) {
                    return observer.tell(Json::trusted(params.raw));
                }
            }
            _ => self.shared.known.invalidate(method, params.uri),
        }
        let subscription =
            params.meta.and_then(|meta| json::member(meta, META_SUBSCRIPTION)).and_then(write::own_id).or(parent);
        let listener = subscription.and_then(|id| self.state.lock().pending.get(&id)?.listener.clone());
        let subscribers = self.subscribers.lock().wanting(method, params.uri);
        let general = self.options().on_notification.iter().filter(|_| !matches!(method, types::ACKNOWLEDGED));
        listener.iter().chain(&subscribers).chain(general).for_each(|observer| observer.tell(whole()));
    }

    fn question(self: &Arc<Self>, id: &str, request: &Request<'_>, parent: Option<u64>) {
        let respond = |link: &Self, id: &str, answer: Result<Json>| {
            let message =
                answer.map_or_else(|error| write::error(Some(id), &error), |result| write::result(id, result.as_str()));
            drop(link.post(Outgoing { message, repeatable: true, ..Outgoing::default() }));
        };
        if request.method == "ping" {
            return respond(self, id, Ok(Json::empty_object()));
        }
        let mut state = self.state.lock();
        let owner = match state.owner(parent, |options| options.on_question.is_some()) {
            Ok(_) if state.answering.len() >= MAX_QUESTIONS => {
                Err(Error::rpc(code::LIMIT, format!("More than {MAX_QUESTIONS} questions are open")))
            }
            other => other,
        };
        let owner = match owner {
            Ok(owner) => owner,
            Err(error) => {
                drop(state);
                return respond(self, id, Err(error));
            }
        };
        // Any of these calls may be the one that waits for this answer.
        let waiting: Vec<u64> = parent.map_or_else(|| state.pending.keys().copied().collect(), |parent| vec![parent]);
        let hold = move |state: &mut State, held| {
            waiting.iter().for_each(|id| _ = state.pending.get_mut(id).map(|pending| pending.pause.hold(held)))
        };
        hold(&mut state, true);
        let (stop, stopped) = oneshot::channel();
        let replaced = state.answering.insert(id.to_owned(), (parent, stop));
        drop(state);
        drop(replaced);
        let (link, id) = (self.clone(), id.to_owned());
        let question = Question { method: request.method.to_string(), params: Json::trusted(request.params.raw) };
        runtime::run(async move {
            let answer = tokio::select! {
                answer = link.shared.answer(question, owner.as_deref()) => Some(answer),
                _ = stopped => None,
            };
            hold(&mut link.state.lock(), false);
            if let Some(answer) = answer {
                link.state.lock().answering.remove(&id);
                // A callback's own failure may say things that the server should not learn.
                let told = |error: Error| match error.kind() {
                    ErrorKind::Protocol => error,
                    _ => {
                        link.options()
                            .on_log
                            .error(format!("a question from the server could not be answered: {error}"));
                        Error::rpc(code::INTERNAL_ERROR, "The client could not answer")
                    }
                };
                respond(&link, &id, answer.map_err(told));
            }
        });
    }
}

impl Shared {
    /// Answers a question of either era.
    pub(super) async fn answer(&self, question: Question, call: Option<&CallOptions>) -> Result<Json> {
        let (options, roots) = (&self.options, self.roots.lock().clone());
        let hook = match question.method.as_str() {
            question::ELICIT => options.on_elicit.as_ref(),
            question::SAMPLE => options.on_sample.as_ref(),
            question::ROOTS => options.on_roots.as_ref(),
            _ => None,
        };
        let answer = match (call.and_then(|call| call.on_question.as_ref()), hook, roots) {
            (Some(hook), ..) => hook.call(question.clone()).await?,
            (_, _, Some(roots)) if question.method == question::ROOTS => roots,
            (_, Some(hook), _) => hook.call(question.params.clone()).await?,
            _ => {
                return Err(Error::rpc(
                    code::METHOD_NOT_FOUND,
                    format!("The server asked for {:.100}, and this client has no callback for it", question.method),
                ));
            }
        };
        match answer.as_str().as_bytes().first() {
            Some(b'[') if question.method == question::ROOTS => Ok(Object::new().raw("roots", answer.as_str()).end()),
            Some(b'{') => Ok(question.with_defaults(answer)),
            _ => Err(Error::invalid(format!("the callback for {} must return an object", question.method))),
        }
    }
}
