//! The one error type, and its forms on the wire and across a binding.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::wire::json::Json;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// JSON-RPC error codes.
pub mod code {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL_ERROR: i64 = -32603;
    /// Legacy revisions only; 2026-07-28 uses `INVALID_PARAMS`.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// 2025-11-25 only.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    // Ferrule's own lie outside the range that JSON-RPC reserves, as the specification asks.
    /// The caller lacks a scope; `data.scopes` lists those that are needed.
    pub const FORBIDDEN: i64 = -31403;
    /// A limit was reached, and nothing ran. The message names the setting.
    pub const LIMIT: i64 = -31429;
    /// The server is shutting down or its store is out of reach, and nothing ran.
    pub const UNAVAILABLE: i64 = -31503;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A JSON-RPC error; see [`Error::code`].
    Protocol,
    /// A tool's failure whose message is meant for the model.
    Tool,
    /// A local deadline passed. The peer has been told to stop.
    Timeout,
    Cancelled,
    /// The peer could not be reached, or went away. Check [`Error::delivery`] before you try again.
    Connection,
    /// An HTTP response that is not an MCP reply; see [`Error::http`].
    Http,
    Auth,
    /// A wrong argument, option or value. Trying again will not help.
    Invalid,
    /// A stated limit was passed; the message names the setting.
    Limit,
    /// The object has been closed, or was made before a fork.
    Closed,
    Internal,
}

/// What is known of a failed request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// It never left: sending it again is safe.
    NotSent,
    /// The peer answered with a refusal.
    Refused,
    /// It may have run.
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HttpFailure {
    pub status: u16,
    pub headers: indexmap::IndexMap<String, String>,
    /// The start of the body.
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct Error(Box<Inner>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Inner {
    kind: ErrorKind,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery: Option<Delivery>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<HttpFailure>,
}

#[derive(Serialize, Deserialize)]
struct OnWire {
    code: i64,
    #[serde(default)]
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Json>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner { kind, message: message.into(), delivery: None, code: None, data: None, http: None }))
    }

    /// A failure that the model should read. From a tool it becomes a result with `isError`.
    pub fn tool(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Tool, message)
    }

    pub fn rpc(code: i64, message: impl Into<String>) -> Self {
        let mut error = Self::new(ErrorKind::Protocol, message);
        error.0.code = Some(code);
        error
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::rpc(code::INVALID_PARAMS, message)
    }

    /// `what` went past the setting called `setting`, whose value is `value`.
    pub fn limit(what: impl fmt::Display, setting: &str, value: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Limit, format!("{what}: the limit is {setting} = {value}"))
    }

    /// What a caller is told of a panic inside Ferrule.
    pub fn panicked() -> Self {
        Self::new(ErrorKind::Internal, "Ferrule panicked; please report what it wrote to stderr")
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the call was cancelled")
    }

    pub fn with_data(mut self, data: impl Into<Json>) -> Self {
        self.0.data = Some(data.into());
        self
    }

    pub fn with_delivery(mut self, delivery: Delivery) -> Self {
        self.0.delivery = Some(delivery);
        self
    }

    pub fn with_http(mut self, http: HttpFailure) -> Self {
        self.0.http = Some(http);
        self
    }

    /// Puts `context` and a colon before the message.
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn delivery(&self) -> Option<Delivery> {
        self.0.delivery
    }

    pub fn code(&self) -> Option<i64> {
        self.0.code
    }

    pub fn data(&self) -> Option<&Json> {
        self.0.data.as_ref()
    }

    pub fn http(&self) -> Option<&HttpFailure> {
        self.0.http.as_ref()
    }

    /// The form that crosses a binding.
    pub fn to_json(&self) -> Json {
        Json::of(&self.0)
    }

    pub fn from_json(text: &str) -> Self {
        Json::parse(text).and_then(|json| json.read()).map_or_else(|error| error, Self)
    }

    pub(crate) fn wire_code(&self) -> i64 {
        self.0.code.unwrap_or(match self.0.kind {
            ErrorKind::Limit => code::LIMIT,
            _ => code::INTERNAL_ERROR,
        })
    }

    /// The `error` member of a response.
    pub(crate) fn to_wire(&self) -> Json {
        Json::of(&OnWire { code: self.wire_code(), message: self.0.message.clone(), data: self.0.data.clone() })
    }

    pub(crate) fn from_wire(text: &str) -> Self {
        let error = match serde_json::from_str::<OnWire>(text) {
            Ok(OnWire { code, message, data }) => {
                let mut error = Self::rpc(code, message);
                error.0.data = data;
                error
            }
            Err(_) => Self::rpc(code::INTERNAL_ERROR, format!("the peer sent a malformed error: {text:.200}")),
        };
        error.with_delivery(Delivery::Refused)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Internal, error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::invalid(error.to_string())
    }
}
