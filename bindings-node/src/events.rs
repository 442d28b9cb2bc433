//! What the core has handed to JavaScript and is waiting to hear about, and each event as the arguments of
//! `dispatch(kind, key, id, text, extra)` in `lib/bridge.ts`.

use std::cell::RefCell;

use ferrule::embed::{Answer, Call, Event, Exchange, Operation, Server};
use ferrule::wire::json::Object;
use foldhash::HashMap;
use napi::bindgen_prelude::{BufferSlice, Either, FnArgs, Function, Unknown};
use napi::{Env, JsString, Result};

use crate::text::to_js;

const CALL: u32 = 0;
const CANCELLED: u32 = 1;
const CALLBACK: u32 = 2;
const NOTICE: u32 = 3;
const DONE: u32 = 4;
const FAILED: u32 = 5;
const HTTP: u32 = 6;
const RELEASED: u32 = 7;

pub type Dispatch<'a> = Function<'a, FnArgs<(u32, f64, f64, JsString<'a>, Either<f64, BufferSlice<'a>>)>, Unknown<'a>>;

/// JavaScript knows each of these by a number, so that a call needs no native object.
#[derive(Default)]
pub struct Open {
    pub calls: HashMap<u64, Call>,
    pub answers: HashMap<u64, Answer>,
    /// The operations that keep the event loop alive. A call's own do not: whatever brought the call does.
    pub operations: HashMap<u64, Operation>,
    pub exchanges: HashMap<u64, Exchange>,
    /// Servers to stop if the environment ends first, by the operation that waits for them.
    pub serving: HashMap<u64, Server>,
}

/// `open` is never borrowed while JavaScript runs, since that calls back in.
pub fn deliver<'a>(env: &'a Env, open: &RefCell<Open>, event: Event, dispatch: &Dispatch<'a>) -> Result<()> {
    let none = Either::A(0.0);
    let (kind, key, id, text, extra) = match event {
        Event::Call { key, call } => {
            let parts = (CALL, key, call.id(), to_js(env, call.arguments())?, Either::A(call.context() as f64));
            open.borrow_mut().calls.insert(call.id(), call);
            parts
        }
        Event::Cancelled { call } => (CANCELLED, 0, call, to_js(env, "")?, none),
        Event::Callback { key, input, answer } => {
            let parts = (CALLBACK, key, answer.id(), to_js(env, input.as_str())?, none);
            open.borrow_mut().answers.insert(answer.id(), answer);
            parts
        }
        Event::Withdrawn { answer } => {
            open.borrow_mut().answers.remove(&answer);
            (CANCELLED, 0, answer, to_js(env, "")?, none)
        }
        Event::Released { context } => (RELEASED, 0, context, to_js(env, "")?, none),
        Event::Notice { key, input } => (NOTICE, key, 0, to_js(env, input.as_str())?, none),
        Event::Done { op, result } => {
            let open = &mut *open.borrow_mut();
            open.operations.remove(&op);
            open.serving.remove(&op);
            match result {
                Ok(json) => (DONE, 0, op, to_js(env, json.as_str())?, none),
                Err(error) => (FAILED, 0, op, to_js(env, error.to_json().as_str())?, none),
            }
        }
        Event::Http { op, head, chunk, last } => {
            if last {
                open.borrow_mut().exchanges.remove(&op);
            }
            let head =
                head.map(|head| Object::new().value("status", &head.status).value("headers", &head.headers).end());
            let head = to_js(env, head.as_ref().map_or("", |head| head.as_str()))?;
            (HTTP, u64::from(last), op, head, Either::B(BufferSlice::copy_from(env, &chunk)?))
        }
    };
    dispatch.call((kind, key as f64, id as f64, text, extra).into()).map(drop)
}
