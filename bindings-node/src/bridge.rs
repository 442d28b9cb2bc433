//! The class behind `lib/bridge.ts`: one lane for one copy of the package on one thread, and every way into the core.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use ferrule::embed::{
    Call, Client, Event, Exchange, Handle, Host, HttpRequest, Lane, Object, Operation, Reply, Server,
};
use ferrule::{Error, ErrorKind, Json};
use napi::bindgen_prelude::{External, Function};
use napi::{Env, JsValue, Result};
use napi_derive::napi;

use crate::events::{Dispatch, Open, deliver};
use crate::text::Text;
use crate::watcher::Watcher;
use crate::{replies, thrown};

#[napi]
pub struct Bridge {
    lane: Lane,
    watcher: Watcher,
    alive: Cell<bool>,
    open: Rc<RefCell<Open>>,
    events: Cell<Vec<Event>>,
}

#[napi]
impl Bridge {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, wake: Function) -> Result<Self> {
        let lane = Lane::polled();
        let open = Rc::<RefCell<Open>>::default();
        let on_exit = {
            let (lane, open) = (lane.clone(), open.clone());
            move || {
                let open = open.take();
                open.operations.values().for_each(Operation::cancel);
                open.exchanges.values().for_each(Exchange::cancel);
                for server in open.serving.values() {
                    server.abort();
                }
                drop(open);
                lane.close();
            }
        };
        let watcher = Watcher::start(env, lane.descriptor()?, wake.raw(), Box::new(on_exit))?;
        Ok(Self { lane, watcher, alive: Cell::new(false), open, events: Cell::default() })
    }

    /// Hands every waiting event to `dispatch`. One that throws keeps no other from being delivered.
    #[napi(catch_unwind)]
    pub fn drain<'a>(&self, env: &'a Env, dispatch: Dispatch<'a>) -> Result<()> {
        let mut events = self.events.take();
        self.lane.drain(&mut events);
        let mut outcome = Ok(());
        for event in events.drain(..) {
            outcome = outcome.and(deliver(env, &self.open, event, &dispatch));
        }
        self.events.set(events);
        self.hold_loop();
        outcome
    }

    #[napi(catch_unwind)]
    pub fn server(&self, options: String) -> Result<External<Handle>> {
        handle(Server::new(&options, self.lanes()))
    }

    #[napi(catch_unwind)]
    pub fn client(&self, options: String) -> Result<External<Handle>> {
        handle(Client::new(&options, self.lanes()))
    }

    #[napi(catch_unwind)]
    pub fn in_memory(&self, server: &External<Handle>, options: String) -> Result<External<Handle>> {
        handle(Client::in_memory(server.server().map_err(thrown)?, &options, self.lanes()))
    }

    #[napi(catch_unwind)]
    pub fn host(&self, options: String) -> Result<External<Handle>> {
        handle(Host::new(&options, self.lanes()))
    }

    #[napi(catch_unwind)]
    pub fn max_message_size(&self, server: &External<Handle>) -> Result<f64> {
        Ok(server.server().map_err(thrown)?.max_message_size() as f64)
    }

    #[napi(catch_unwind)]
    pub fn command(&self, handle: &External<Handle>, name: String, args: Text) -> Result<String> {
        handle.command(&name, &args).map(Json::into_string).map_err(thrown)
    }

    #[napi(catch_unwind)]
    pub fn start(&self, handle: &External<Handle>, name: String, args: Text, op: f64) -> Result<()> {
        self.track(op, handle.start(&name, &args, &self.lane, op as u64))?;
        if let ("stopped" | "serve_stdio", Ok(server)) = (name.as_str(), handle.server()) {
            self.open.borrow_mut().serving.insert(op as u64, server.clone());
        }
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn call_tool(&self, handle: &External<Handle>, name: Text, args: Text, options: Text, op: f64) -> Result<()> {
        self.track(op, handle.call_tool(&name, &args, &options, &self.lane, op as u64))
    }

    #[napi(catch_unwind)]
    pub fn mount(
        &self,
        server: &External<Handle>,
        upstream: &External<Handle>,
        options: String,
        op: f64,
    ) -> Result<()> {
        self.track(op, server.mount(upstream, &options, &self.lane, op as u64))
    }

    #[napi(catch_unwind)]
    pub fn http(&self, server: &External<Handle>, head: Text, body: &[u8], context: f64, op: f64) -> Result<()> {
        let Head { method, path, prefix, query, headers, peer, secure } =
            Json::parse(&head).and_then(|head| head.read()).map_err(thrown)?;
        let body = body.to_vec();
        let request = HttpRequest { method, path, prefix, query, headers, body, peer, secure, context: context as u64 };
        let exchange = server.http(request, &self.lane, op as u64).map_err(thrown)?;
        self.open.borrow_mut().exchanges.insert(op as u64, exchange);
        self.hold_loop();
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn pull(&self, op: f64) {
        if let Some(exchange) = self.open.borrow().exchanges.get(&(op as u64)) {
            exchange.pull();
        }
    }

    /// An operation still ends with its event; an exchange is over at once.
    #[napi(catch_unwind)]
    pub fn cancel(&self, op: f64) {
        if let Some(operation) = self.open.borrow().operations.get(&(op as u64)) {
            operation.cancel();
        }
        if let Some(exchange) = self.open.borrow_mut().exchanges.remove(&(op as u64)) {
            exchange.cancel();
        }
        self.hold_loop();
    }

    #[napi(catch_unwind)]
    pub fn answer(&self, id: f64, ok: bool, json: Text) {
        if let Some(answer) = self.open.borrow_mut().answers.remove(&(id as u64)) {
            answer.send(if ok { Json::parse(&json) } else { Err(Error::from_json(&json)) });
        }
    }

    #[napi(catch_unwind)]
    pub fn call_command(&self, call: f64, name: String, args: Text) -> Result<String> {
        self.with_call(call, |call| call.command(&name, &args))
            .ok_or_else(ended)?
            .map(Json::into_string)
            .map_err(thrown)
    }

    #[napi(catch_unwind)]
    pub fn call_start(&self, call: f64, name: String, args: Text, op: f64) -> Result<()> {
        self.with_call(call, |call| drop(call.start(&name, &args, &self.lane, op as u64))).ok_or_else(ended)
    }

    #[napi(catch_unwind)]
    pub fn arguments(&self, call: f64) -> Option<String> {
        self.with_call(call, |call| call.arguments().to_owned())
    }

    #[napi(catch_unwind)]
    pub fn repaired(&self, call: f64) -> Option<String> {
        self.with_call(call, Call::repaired)?.map(Json::into_string)
    }

    #[napi(catch_unwind)]
    pub fn incident(&self, call: f64) -> Option<String> {
        self.with_call(call, Call::incident)
    }

    /// Also true of a call that has been answered.
    #[napi(catch_unwind)]
    pub fn is_cancelled(&self, call: f64) -> bool {
        self.with_call(call, Call::is_cancelled).unwrap_or(true)
    }

    #[napi(catch_unwind)]
    pub fn progress(&self, call: f64, progress: f64, total: Option<f64>, message: Option<String>) {
        self.with_call(call, |call| call.progress(progress, total, message.as_deref()));
    }

    #[napi(catch_unwind)]
    pub fn finish(&self, call: f64, kind: i32, text: Text) {
        if let Some(call) = self.take_call(call) {
            replies::finish(&call, kind, &text);
        }
    }

    #[napi(catch_unwind)]
    pub fn finish_bytes(&self, call: f64, bytes: &[u8]) {
        if let Some(call) = self.take_call(call) {
            call.finish(Reply::Bytes(bytes));
        }
    }
}

impl Bridge {
    fn lanes(&self) -> Vec<Lane> {
        vec![self.lane.clone()]
    }

    fn with_call<T>(&self, id: f64, act: impl FnOnce(&Call) -> T) -> Option<T> {
        self.open.borrow().calls.get(&(id as u64)).map(act)
    }

    fn take_call(&self, id: f64) -> Option<Call> {
        self.open.borrow_mut().calls.remove(&(id as u64))
    }

    fn track(&self, op: f64, operation: ferrule::Result<Operation>) -> Result<()> {
        self.open.borrow_mut().operations.insert(op as u64, operation.map_err(thrown)?);
        self.hold_loop();
        Ok(())
    }

    /// The process lives for as long as something is pending, and no longer.
    fn hold_loop(&self) {
        let open = self.open.borrow();
        let alive = !(open.operations.is_empty() && open.exchanges.is_empty());
        if self.alive.replace(alive) != alive {
            self.watcher.keep_alive(alive);
        }
    }
}

/// A mounted request, but for its body.
#[derive(serde::Deserialize)]
struct Head {
    method: String,
    path: String,
    prefix: String,
    query: String,
    headers: Vec<(String, String)>,
    peer: Option<String>,
    secure: bool,
}

fn handle(made: ferrule::Result<impl Into<Handle>>) -> Result<External<Handle>> {
    made.map(|made| External::new(made.into())).map_err(thrown)
}

fn ended() -> napi::Error {
    thrown(Error::new(ErrorKind::Cancelled, "the call has ended; use its context before the handler returns"))
}
