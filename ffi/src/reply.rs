//! The ways to end a call.

use ferrule::embed::Reply;
use ferrule::{Error, Json};

use crate::call::Call;
use crate::error::{Failure, Status, guard, required};
use crate::text::Str;
use crate::writer::double;

/// A reply that cannot be sent still ends the call, and the reason goes to the log.
fn reply(call: Option<&Call>, send: impl FnOnce(&dyn Fn(Reply) -> Result<(), Error>) -> Result<(), Error>) -> Status {
    guard(None, || {
        let call = &required(call, "call")?.core;
        send(&|reply| call.try_finish(reply)).inspect_err(|error| {
            call.finish(Reply::Exception { type_name: "InvalidReply", message: error.message(), trace: "" });
        })
    })
}

/// Replies with text: a tool's text block, a text resource, a prompt's user message or a route's body.
///
/// Every reply is copied before the function returns, and none blocks. If one is not valid UTF-8 or JSON, the function
/// gives FERRULE_INVALID, fails the call and logs why.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_reply_text(call: Option<&Call>, text: Str) -> Status {
    reply(call, |send| text.text("text").and_then(|text| send(Reply::Text(text))))
}

/// Replies with a JSON value: a tool's structured content, with its text; a JSON resource; a prompt's messages; a
/// completion's values; a method's result.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_reply_json(call: Option<&Call>, json: Str) -> Status {
    reply(call, |send| send(Reply::Value(json.json_text("json")?)))
}

/// `ferrule_call_reply_json` for a number.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_reply_int(call: Option<&Call>, value: i64) -> Status {
    reply(call, |send| send(Reply::Value(itoa::Buffer::new().format(value))))
}

#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_reply_double(call: Option<&Call>, value: f64) -> Status {
    reply(call, |send| send(Reply::Value(double(value, &mut zmij::Buffer::new())?)))
}

/// Replies with a binary resource.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_reply_bytes(call: Option<&Call>, bytes: Str) -> Status {
    reply(call, |send| bytes.bytes("bytes").and_then(|bytes| send(Reply::Bytes(bytes))))
}

/// Replies with no content.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_reply_empty(call: Option<&Call>) -> Status {
    reply(call, |send| send(Reply::Empty))
}

/// Replies with a JSON array of content blocks (images, audio, ...), and a structured value unless that is empty.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_reply_content(call: Option<&Call>, content: Str, structured: Str) -> Status {
    reply(call, |send| {
        let structured = Some(structured.json_text("structured")?).filter(|structured| !structured.is_empty());
        send(Reply::Blocks { content: content.json_text("content")?, structured })
    })
}

/// Replies with the whole result object, as the specification spells it. For a route: `{status, headers, body}`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_reply_result(call: Option<&Call>, result: Str) -> Status {
    reply(call, |send| result.object("result").and_then(|result| send(Reply::Result(&result))))
}

/// Fails the call with a message for the model to read. From a tool it is a result with `isError`.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_fail(call: Option<&Call>, message: Str) -> Status {
    reply(call, |send| message.text("message").and_then(|message| send(Reply::Error(Error::tool(message)))))
}

/// Fails the call because of its arguments: `isError` from a tool, and -32602 from anything else.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_fail_arguments(call: Option<&Call>, message: Str) -> Status {
    reply(call, |send| message.text("message").and_then(|message| send(Reply::InvalidArguments(message))))
}

/// Fails the call with a JSON-RPC error. `data` is JSON, or empty.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_fail_rpc(call: Option<&Call>, code: i64, message: Str, data: Str) -> Status {
    reply(call, |send| {
        let error = Error::rpc(code, message.text("message")?);
        send(Reply::Error(match data.optional_json("data")? {
            Some(data) => error.with_data(Json::parse(&data)?),
            None => error,
        }))
    })
}

/// Fails the call for a reason that the caller should not read. The caller gets `type_name` and an incident id, and
/// `message` goes to the log under that id.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_fail_internal(call: Option<&Call>, type_name: Str, message: Str) -> Status {
    reply(call, |send| {
        // An operating system's message need not be UTF-8, and is still worth logging.
        let message = String::from_utf8_lossy(message.bytes("message")?);
        send(Reply::Exception { type_name: type_name.text("type_name")?, message: &message, trace: "" })
    })
}

/// Fails the call with an error from one of its own operations, which the caller still owns.
#[unsafe(no_mangle)]
pub extern "C" fn ferrule_call_fail_with(call: Option<&Call>, error: Option<&Failure>) -> Status {
    reply(call, |send| required(error, "error").and_then(|failure| send(Reply::Error(failure.error.clone()))))
}
