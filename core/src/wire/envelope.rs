//! Reads a JSON-RPC message in one pass, keeping payloads as slices of the input.

use std::borrow::Cow;

use super::json;
use super::scan::{self, Flaw, Scanner};
use crate::{Error, code};

pub const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const META_CLIENT: &str = "io.modelcontextprotocol/clientInfo";
pub const META_SERVER: &str = "io.modelcontextprotocol/serverInfo";
pub const META_LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const META_SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
/// What a modern client says of itself in each request.
pub const PER_REQUEST_META: [&str; 4] = [META_VERSION, META_CAPABILITIES, META_CLIENT, META_LOG_LEVEL];

/// A message. An id is its raw token, so that it is echoed exactly and `1` stays apart from `"1"`.
#[derive(Debug)]
pub enum Message<'a> {
    /// A request or, with no id, a notification.
    Request(Request<'a>),
    Response {
        id: Option<&'a str>,
        outcome: Result<Outcome<'a>, &'a str>,
    },
    /// The text of an array of messages.
    Batch(&'a str),
    Bad(Bad<'a>),
}

#[derive(Debug)]
pub struct Request<'a> {
    pub id: Option<&'a str>,
    pub method: Cow<'a, str>,
    pub params: Params<'a>,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Outcome<'a> {
    pub raw: &'a str,
    pub result_type: Option<&'a str>,
}

#[derive(Debug)]
pub struct Bad<'a> {
    pub id: Option<&'a str>,
    /// It has a `result` or an `error`, and so must not be answered.
    pub response: bool,
    /// It has a `method`.
    pub request: bool,
    pub error: Error,
}

/// The members of `params` that routing needs, each as raw JSON. Null reads as absent.
#[derive(Debug, Default, Clone, Copy)]
pub struct Params<'a> {
    /// The whole object; `{}` if there was none.
    pub raw: &'a str,
    pub name: Option<&'a str>,
    pub uri: Option<&'a str>,
    pub task_id: Option<&'a str>,
    pub arguments: Option<&'a str>,
    pub input_responses: Option<&'a str>,
    pub request_state: Option<&'a str>,
    pub meta: Option<&'a str>,
    pub version: Option<&'a str>,
    pub capabilities: Option<&'a str>,
    pub log_level: Option<&'a str>,
    pub progress_token: Option<&'a str>,
}

#[derive(Default)]
struct Fields<'a> {
    jsonrpc: Option<&'a str>,
    id: Option<&'a str>,
    method: Option<&'a str>,
    raw_params: Option<&'a str>,
    params: Params<'a>,
    result: Option<&'a str>,
    result_type: Option<&'a str>,
    error: Option<&'a str>,
    /// A routing member came twice. Two parsers could disagree on which counts, so the message is refused.
    repeated: bool,
}

#[inline]
fn keep<'a>(slot: &mut Option<&'a str>, value: &'a str, repeated: &mut bool) {
    *repeated |= slot.replace(value).is_some();
}

impl<'a> Fields<'a> {
    fn read(&mut self, scanner: &mut Scanner<'a>) -> Result<(), Flaw> {
        scanner.object(|key, scanner| {
            let nested = scanner.peek() == Some(b'{');
            let value = match key {
                "params" if nested => self.read_params(scanner)?,
                "result" if nested => scanner.object(|key, scanner| {
                    let value = scanner.value()?;
                    if key == "resultType" && value != "null" {
                        self.result_type = Some(value);
                    }
                    Ok(())
                })?,
                _ => scanner.value()?,
            };
            let slot = match key {
                "jsonrpc" => &mut self.jsonrpc,
                "id" => &mut self.id,
                "method" => &mut self.method,
                "params" => &mut self.raw_params,
                "result" => &mut self.result,
                "error" => &mut self.error,
                _ => return Ok(()),
            };
            keep(slot, value, &mut self.repeated);
            Ok(())
        })?;
        scanner.end()
    }

    fn read_params(&mut self, scanner: &mut Scanner<'a>) -> Result<&'a str, Flaw> {
        scanner.object(|key, scanner| {
            let value = match key {
                "_meta" if scanner.peek() == Some(b'{') => self.read_meta(scanner)?,
                _ => scanner.value()?,
            };
            let slot = match key {
                "name" => &mut self.params.name,
                "arguments" => &mut self.params.arguments,
                "_meta" => &mut self.params.meta,
                "uri" => &mut self.params.uri,
                "taskId" => &mut self.params.task_id,
                "inputResponses" => &mut self.params.input_responses,
                "requestState" => &mut self.params.request_state,
                _ => return Ok(()),
            };
            keep(slot, value, &mut self.repeated);
            Ok(())
        })
    }

    fn read_meta(&mut self, scanner: &mut Scanner<'a>) -> Result<&'a str, Flaw> {
        scanner.object(|key, scanner| {
            let value = scanner.value()?;
            let slot = match key {
                META_VERSION => &mut self.params.version,
                META_CAPABILITIES => &mut self.params.capabilities,
                META_LOG_LEVEL => &mut self.params.log_level,
                "progressToken" => &mut self.params.progress_token,
                _ => return Ok(()),
            };
            keep(slot, value, &mut self.repeated);
            Ok(())
        })
    }

    fn bad(&self, error: Error) -> Message<'a> {
        let response = self.method.is_none() && (self.result.is_some() || self.error.is_some());
        Message::Bad(Bad { id: self.id.filter(|id| is_id(id)), response, request: self.method.is_some(), error })
    }

    fn message(self) -> Message<'a> {
        let invalid = |reason: &str| self.bad(Error::rpc(code::INVALID_REQUEST, format!("Invalid message: {reason}")));
        if self.repeated {
            return invalid("a member of the envelope or its routing fields is repeated");
        }
        let Some(method) = self.method else {
            let outcome = match (present(self.error), self.result) {
                (Some(error), _) => Err(error),
                (None, Some(raw)) if raw.starts_with('{') => Ok(Outcome { raw, result_type: self.result_type }),
                // Some peers write an empty result as an empty array or as null.
                (None, Some("[]" | "null")) => Ok(Outcome { raw: "{}", result_type: None }),
                (None, Some(_)) => return invalid("\"result\" must be an object"),
                (None, None) => return invalid("it has no \"method\", \"result\" or \"error\""),
            };
            return Message::Response { id: present(self.id), outcome };
        };
        let Some(method) = json::string(method) else { return invalid("\"method\" must be a string") };
        if self.jsonrpc != Some("\"2.0\"") {
            return invalid("\"jsonrpc\" must be \"2.0\"");
        }
        if self.id.is_some_and(|id| !is_id(id)) {
            return invalid("\"id\" must be a string or a number");
        }
        let mut params = self.params;
        params.raw = match present(self.raw_params) {
            None | Some("[]") => "{}",
            Some(raw) if raw.starts_with('{') => raw,
            // A notification is never answered, not even with a refusal.
            Some(_) if self.id.is_none() => "{}",
            Some(_) => return invalid("\"params\" must be an object"),
        };
        for slot in params.slots() {
            *slot = present(*slot);
        }
        Message::Request(Request { id: self.id, method, params })
    }
}

impl<'a> Params<'a> {
    fn slots(&mut self) -> [&mut Option<&'a str>; 11] {
        [
            &mut self.name,
            &mut self.uri,
            &mut self.task_id,
            &mut self.arguments,
            &mut self.input_responses,
            &mut self.request_state,
            &mut self.meta,
            &mut self.version,
            &mut self.capabilities,
            &mut self.log_level,
            &mut self.progress_token,
        ]
    }
}

#[inline]
fn present(value: Option<&str>) -> Option<&str> {
    value.filter(|value| *value != "null")
}

pub fn is_id(token: &str) -> bool {
    token.starts_with(|first| matches!(first, '"' | '-' | '0'..='9'))
}

/// Reads one message and hands it to `take`. Every slice in it is fit to be written back as it is.
pub fn read<R>(bytes: &[u8], max_depth: usize, take: impl FnOnce(Message<'_>) -> R) -> R {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii();
    let Ok(text) = simdutf8::basic::from_utf8(bytes) else {
        return unreadable(bytes, Error::rpc(code::PARSE_ERROR, "Parse error: the message is not UTF-8"), take);
    };
    match parse(text, max_depth) {
        (_, true) => take(parse(&scan::clean(text), max_depth).0),
        (message, false) => take(message),
    }
}

/// The message, and whether the text is valid JSON that needs cleaning first.
fn parse(text: &str, max_depth: usize) -> (Message<'_>, bool) {
    let (mut scanner, mut fields) = (Scanner::new(text, max_depth), Fields::default());
    let scanned = match text.as_bytes().first() {
        Some(b'{') => fields.read(&mut scanner),
        _ => scanner.value().and_then(|_| scanner.end()),
    };
    let message = match scanned {
        _ if scanner.too_deep => fields.bad(Error::limit("The message nests too deeply", "max_depth", max_depth)),
        Err(Flaw(at)) => fields.bad(Error::rpc(code::PARSE_ERROR, format!("Parse error: not valid JSON at byte {at}"))),
        Ok(()) if text.starts_with('[') => Message::Batch(text),
        Ok(()) => fields.message(),
    };
    (message, scanner.dirty && scanned.is_ok())
}

/// Hands over `error` as a bad message, with whatever id can be made out in `bytes`.
pub fn unreadable<R>(bytes: &[u8], error: Error, take: impl FnOnce(Message<'_>) -> R) -> R {
    let text = String::from_utf8_lossy(bytes);
    let mut fields = Fields::default();
    let whole = fields.read(&mut Scanner::new(&text, scan::DEPTH_CEILING)).is_ok();
    // Where the text was cut short, a number at its very end may have lost digits.
    if !whole
        && fields
            .id
            .is_some_and(|id| std::ptr::eq(id.as_bytes().as_ptr_range().end, text.as_bytes().as_ptr_range().end))
    {
        fields.id = None;
    }
    take(fields.bad(error))
}

/// The id of a message of which only the end is known, if it is one of the last members.
pub fn trailing_id(tail: &[u8]) -> Option<String> {
    let tail = String::from_utf8_lossy(tail);
    // The members from the id on make an object only if they stand at the top level.
    let object = format!("{{{}", &tail[tail.rfind("\"id\"")?..]);
    json::member(&json::checked(&object).ok()?, "id").filter(|id| is_id(id)).map(str::to_owned)
}
