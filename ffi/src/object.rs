//! What servers, calls, clients and hosts share: the way into a handle, and `_command`, `_perform` and `_start`.

use std::sync::Arc;

use ferrule::embed::{Fuse, Object};
use ferrule::{Error, Json};

use crate::callbacks::Callbacks;
use crate::dispatcher::Dispatcher;
use crate::error::{ErrorOut, Status, guard, required};
use crate::op::{self, OpOut, Pending};
use crate::text::{Str, TextOut, deliver};

pub trait Handle {
    /// The parameter's name in C.
    const NAME: &str;

    fn core(&self) -> &impl Object;

    /// Its dispatcher, with the threads started that an operation on this object may need.
    fn ready(&self) -> Result<&Arc<Dispatcher>, Error>;

    fn fuse(&self) -> &Fuse;
}

/// Runs the body of an export on `handle`.
pub fn using<T: Handle>(handle: Option<&T>, error: ErrorOut, body: impl FnOnce(&T) -> Result<(), Error>) -> Status {
    guard(error, || {
        let handle = required(handle, T::NAME)?;
        handle.fuse().through(handle.core(), || body(handle))
    })
}

pub fn command<T: Handle>(handle: Option<&T>, name: Str, args: Str, result: TextOut, error: ErrorOut) -> Status {
    using(handle, error, |handle| {
        handle.core().command(name.text("name")?, args.json_text("args")?).map(|json| deliver(json, result))
    })
}

pub fn perform<T: Handle>(
    handle: Option<&T>,
    name: Str,
    args: Str,
    callbacks: Option<&Callbacks>,
    result: TextOut,
    error: ErrorOut,
) -> Status {
    using(handle, error, |handle| {
        let (name, args) = (name.text("name")?, args.json_text("args")?);
        blocking(handle, name, args, callbacks).map(|json| deliver(json, result))
    })
}

pub fn blocking(handle: &impl Handle, name: &str, args: &str, callbacks: Option<&Callbacks>) -> Result<Json, Error> {
    let dispatcher = handle.ready()?;
    dispatcher.may_block()?;
    op::perform(dispatcher, args, callbacks, |args, lane, op| handle.core().start(name, args, lane, op))
}

pub fn start<T: Handle>(
    handle: Option<&T>,
    name: Str,
    args: Str,
    callbacks: Option<&Callbacks>,
    pending: Pending,
    out: OpOut,
    error: ErrorOut,
) -> Status {
    using(handle, error, |handle| {
        let name = name.text("name")?;
        op::start(handle.ready()?, args.json_text("args")?, callbacks, pending, out, |args, lane, op| {
            handle.core().start(name, args, lane, op)
        })
    })
}

#[cfg(test)]
mod tests;
