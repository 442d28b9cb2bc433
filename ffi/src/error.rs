//! Status codes, the error object, and the guard that keeps panics out of C.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ferrule::{Error, ErrorKind, Json};

use crate::text::{Str, Text};

/// How a function ended. Values are only ever added, so treat one that you do not know as a failure.
pub type Status = i32;

pub const FERRULE_OK: Status = 0;
/// A bad argument or option.
pub const FERRULE_INVALID: Status = 1;
/// The peer answered with a JSON-RPC error; see `ferrule_error_code`.
pub const FERRULE_PROTOCOL: Status = 2;
/// A tool's own error.
pub const FERRULE_TOOL: Status = 3;
pub const FERRULE_TIMEOUT: Status = 4;
pub const FERRULE_CANCELLED: Status = 5;
/// The peer could not be reached, or went away.
pub const FERRULE_CONNECTION: Status = 6;
/// An HTTP failure; `ferrule_error_json` has its status, headers and body.
pub const FERRULE_HTTP: Status = 7;
pub const FERRULE_AUTH: Status = 8;
/// A limit was reached. The message names the option that sets it.
pub const FERRULE_LIMIT: Status = 9;
/// The object or its lane is closed.
pub const FERRULE_CLOSED: Status = 10;
/// A fault in the library. If it broke a server, client or host, that has failed its calls and refuses more: free it.
pub const FERRULE_INTERNAL: Status = 11;
/// A reader found no value at the path.
pub const FERRULE_NOT_FOUND: Status = 12;
/// A reader found a value of another type, or one that does not fit.
pub const FERRULE_WRONG_TYPE: Status = 13;
/// `ferrule_op_wait` ran out of time, and the operation goes on.
pub const FERRULE_PENDING: Status = 14;

/// What became of a request that failed.
pub type Delivery = i32;

/// The error is not about a request.
pub const FERRULE_DELIVERY_NONE: Delivery = 0;
/// It never left, so it is safe to send again.
pub const FERRULE_DELIVERY_NOT_SENT: Delivery = 1;
/// The peer turned it down.
pub const FERRULE_DELIVERY_REFUSED: Delivery = 2;
/// It may have run.
pub const FERRULE_DELIVERY_UNKNOWN: Delivery = 3;

/// Why something failed. It never changes, so any thread may read it.
pub struct Failure {
    pub error: Error,
    message: Text,
    json: Json,
}

pub type ErrorOut<'a> = Option<&'a mut MaybeUninit<Box<Failure>>>;

impl Failure {
    pub fn new(error: Error) -> Self {
        Self { message: Text::new(error.message()), json: error.to_json(), error }
    }
}

fn status(error: &Error) -> Status {
    match error.kind() {
        ErrorKind::Invalid => FERRULE_INVALID,
        ErrorKind::Protocol => FERRULE_PROTOCOL,
        ErrorKind::Tool => FERRULE_TOOL,
        ErrorKind::Timeout => FERRULE_TIMEOUT,
        ErrorKind::Cancelled => FERRULE_CANCELLED,
        ErrorKind::Connection => FERRULE_CONNECTION,
        ErrorKind::Http => FERRULE_HTTP,
        ErrorKind::Auth => FERRULE_AUTH,
        ErrorKind::Limit => FERRULE_LIMIT,
        ErrorKind::Closed => FERRULE_CLOSED,
        _ => FERRULE_INTERNAL,
    }
}

/// Runs the body of an export that can fail.
pub fn guard(out: ErrorOut, body: impl FnOnce() -> Result<(), Error>) -> Status {
    let error = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return FERRULE_OK,
        Ok(Err(error)) => error,
        Err(_) => Error::panicked(),
    };
    let status = status(&error);
    if let Some(out) = out {
        out.write(Box::new(Failure::new(error)));
    }
    status
}

/// Runs the body of an export that has no way to report a failure.
pub fn quietly<T: Default>(body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_default()
}

pub fn required<T>(pointer: Option<T>, what: &str) -> Result<T, Error> {
    pointer.ok_or_else(|| Error::invalid(format!("`{what}` is NULL")))
}

/// The status that came with `error`, or FERRULE_OK for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_error_status(error: Option<&Failure>) -> Status {
    error.map_or(FERRULE_OK, |failure| status(&failure.error))
}

/// The cause and the next step, ending in NUL. `error` owns it. Never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_error_message(error: Option<&Failure>) -> *const c_char {
    error.map_or(c"".as_ptr(), |error| error.message.c_str())
}

/// The JSON-RPC error code, or 0 if there is none.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_error_code(error: Option<&Failure>) -> i64 {
    error.and_then(|failure| failure.error.code()).unwrap_or(0)
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_error_delivery(error: Option<&Failure>) -> Delivery {
    match error.and_then(|failure| failure.error.delivery()) {
        Some(ferrule::Delivery::NotSent) => FERRULE_DELIVERY_NOT_SENT,
        Some(ferrule::Delivery::Refused) => FERRULE_DELIVERY_REFUSED,
        Some(ferrule::Delivery::Unknown) => FERRULE_DELIVERY_UNKNOWN,
        None => FERRULE_DELIVERY_NONE,
    }
}

/// All of it: `{kind, message, delivery?, code?, data?, http?: {status, headers, body}}`. `error` owns the view.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_error_json(error: Option<&Failure>) -> Str<'_> {
    quietly(|| error.map(|error| Str::new(error.json.as_str())).unwrap_or_default())
}

/// A copy that the caller owns, to keep an error that a callback was lent.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_error_clone(error: Option<&Failure>) -> Option<Box<Failure>> {
    quietly(|| error.map(|error| Box::new(Failure::new(error.error.clone()))))
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_error_free(error: Option<Box<Failure>>) {
    quietly(|| drop(error));
}
