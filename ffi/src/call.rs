//! One request as its handler sees it: its arguments, its caller, and the questions that it can ask.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use ferrule::embed::{self, Fuse, Object};
use ferrule::{Error, wire};
use parking_lot::Mutex;

use crate::callbacks::{Callbacks, Destructor, Done, UserData};
use crate::dispatcher::Dispatcher;
use crate::error::{ErrorOut, Status, quietly, required};
use crate::json::{self, Name};
use crate::object::{self, Handle, using};
use crate::op::{OpOut, Pending};
use crate::text::{Str, Text, TextOut, deliver};

/// A request that is being served. Any thread may use it. Only its first reply counts, and it fails if its last handle
/// goes without one.
pub struct Call {
    pub core: embed::Call,
    dispatcher: Arc<Dispatcher>,
    /// What `ferrule_call_string` has lent out.
    strings: Mutex<Vec<Text>>,
    fuse: Fuse,
}

impl Call {
    pub fn new(core: embed::Call, dispatcher: &Arc<Dispatcher>) -> Self {
        Self { core, dispatcher: dispatcher.clone(), strings: Mutex::default(), fuse: Fuse::default() }
    }
}

impl Handle for Call {
    const NAME: &str = "call";

    fn core(&self) -> &impl Object {
        &self.core
    }

    fn ready(&self) -> Result<&Arc<Dispatcher>, Error> {
        Ok(&self.dispatcher)
    }

    fn fuse(&self) -> &Fuse {
        &self.fuse
    }
}

fn arguments(call: Option<&Call>) -> Option<&str> {
    call.map(|call| call.core.arguments())
}

/// The name of the tool, prompt or method. `call` owns the view.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_name(call: Option<&Call>) -> Str<'_> {
    quietly(|| call.map(|call| Str::new(call.core.name())).unwrap_or_default())
}

/// The arguments as a JSON object; a tool's have passed its schema. `call` owns the view.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_arguments(call: Option<&Call>) -> Str<'_> {
    quietly(|| arguments(call).map(Str::new).unwrap_or_default())
}

/// The request's `_meta` as JSON, with any trace context; empty if it has none. `call` owns the view.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_meta(call: Option<&Call>) -> Str<'_> {
    quietly(|| call.and_then(|call| call.core.meta()).map(Str::new).unwrap_or_default())
}

/// Reads an argument, as `ferrule_json_int` does. A schema's "integer" can be too large for this.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_int(call: Option<&Call>, path: Name, value: Option<&mut MaybeUninit<i64>>) -> Status {
    json::read(arguments(call), path, value, json::integer)
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_double(call: Option<&Call>, path: Name, value: Option<&mut MaybeUninit<f64>>) -> Status {
    json::read(arguments(call), path, value, json::number)
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_bool(call: Option<&Call>, path: Name, value: Option<&mut MaybeUninit<bool>>) -> Status {
    json::read(arguments(call), path, value, json::boolean)
}

/// Reads a string argument. This handle owns the view. A NUL follows it, and it may hold others.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_string<'a>(
    call: Option<&'a Call>,
    path: Name,
    value: Option<&mut MaybeUninit<Str<'a>>>,
) -> Status {
    json::read(arguments(call), path, value, |found| {
        let text = json::string(found)?;
        // SAFETY: the bytes are on the heap, where they stay until `strings`, which only grows, is dropped with `call`.
        let view = unsafe { std::mem::transmute::<Str<'_>, Str<'a>>(text.view()) };
        call?.strings.lock().push(text);
        Some(view)
    })
}

/// Whether the call has ended without its handler: cancelled, timed out, or its client gone. Long work should then
/// stop.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_is_cancelled(call: Option<&Call>) -> bool {
    quietly(|| call.is_none_or(|call| call.core.is_cancelled()))
}

/// Reports progress, if the client asked for it. `total` is negative if it is unknown, and `message` may be empty.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_progress(call: Option<&Call>, progress: f64, total: f64, message: Str) -> Status {
    using(call, None, |call| {
        let message = Some(message.text("message")?).filter(|message| !message.is_empty());
        call.core.progress(progress, Some(total).filter(|total| *total >= 0.0), message);
        Ok(())
    })
}

/// Sends the client a line of text. `level` is "debug", "info", "warning", "error" or another of the protocol's.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_log(call: Option<&Call>, level: Str, text: Str) -> Status {
    using(call, None, |call| {
        let args = wire::json::Object::new().text("level", level.text("level")?).text("data", text.text("text")?);
        call.core.command("log", args.end().as_str()).map(drop)
    })
}

/// Asks the user a yes-or-no question, in either era of the protocol, and blocks for the answer. If this fails, hand
/// the error to `ferrule_call_fail_with`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_confirm(
    call: Option<&Call>,
    message: Str,
    confirmed: Option<&mut MaybeUninit<bool>>,
    error: ErrorOut,
) -> Status {
    using(call, error, |call| {
        let confirmed = required(confirmed, "confirmed")?;
        let args = wire::json::Object::new().text("message", message.text("message")?).end();
        confirmed.write(object::blocking(call, "confirm", args.as_str(), None)?.as_str() == "true");
        Ok(())
    })
}

/// Asks the user to fill in the form that `schema` describes, and blocks for the answer. `result` is JSON:
/// `{action: "accept" | "decline" | "cancel", content?}`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_elicit(
    call: Option<&Call>,
    message: Str,
    schema: Str,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    using(call, error, |call| {
        let args = wire::json::Object::new().text("message", message.text("message")?);
        let args = args.raw("schema", &schema.json("schema")?).end();
        object::blocking(call, "elicit", args.as_str(), None).map(|json| deliver(json, result))
    })
}

/// Runs a command: `info` (the caller, the headers, ...), `log`, `notify` or `close_stream`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_command(
    call: Option<&Call>,
    name: Str,
    args: Str,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    object::command(call, name, args, result, error)
}

/// Blocks for an operation: `elicit`, `confirm`, `sample`, `list_roots`, `ask`, `start_task`, `read_resource`, `next`
/// (in middleware) or `ended`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_perform(
    call: Option<&Call>,
    name: Str,
    args: Str,
    callbacks: Option<&Callbacks>,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    object::perform(call, name, args, callbacks, result, error)
}

/// `ferrule_call_perform`, without blocking.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_start(
    call: Option<&Call>,
    name: Str,
    args: Str,
    callbacks: Option<&Callbacks>,
    done: Done,
    user_data: *mut c_void,
    destructor: Destructor,
    op: OpOut,
    error: ErrorOut,
) -> Status {
    object::start(call, name, args, callbacks, Pending::new(done, UserData::new(user_data, destructor)), op, error)
}

/// Another handle, which the caller owns, to reply after the handler has returned.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_clone(call: Option<&Call>) -> Option<Box<Call>> {
    quietly(|| call.map(|call| Box::new(Call::new(call.core.clone(), &call.dispatcher))))
}

/// Frees a handle from `ferrule_call_clone`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_free(call: Option<Box<Call>>) {
    quietly(|| drop(call));
}
