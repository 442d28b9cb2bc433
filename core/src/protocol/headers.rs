//! The `Mcp-*` headers that mirror a modern request's body, for both the sender and the checker.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::wire::envelope::Params;
use crate::wire::json;
use crate::{Error, Result, code};

pub const VERSION: &str = "mcp-protocol-version";
pub const METHOD: &str = "mcp-method";
pub const NAME: &str = "mcp-name";
pub const SESSION: &str = "mcp-session-id";

const ANNOTATION: &str = "x-mcp-header";

fn wrapped(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

fn is_plain(value: &[u8]) -> bool {
    value.iter().all(|byte| (0x20..0x7f).contains(byte))
}

/// `value` as it is if a header can carry it so, else in the Base64 wrapper.
pub fn encode(value: &str) -> Cow<'_, str> {
    match is_plain(value.as_bytes()) && value.trim() == value && wrapped(value).is_none() {
        true => value.into(),
        false => format!("=?base64?{}?=", STANDARD.encode(value)).into(),
    }
}

/// `None` if the value has bytes that a header may not have, or a wrapper around something else than Base64 text.
pub fn decode(value: &[u8]) -> Option<Cow<'_, str>> {
    let text = str::from_utf8(value.trim_ascii())
        .ok()
        .filter(|text| text.split('\t').all(|piece| is_plain(piece.as_bytes())))?;
    match wrapped(text) {
        Some(inside) => String::from_utf8(STANDARD.decode(inside).ok()?).ok().map(Cow::Owned),
        None => Some(text.into()),
    }
}

/// The member of `params` that `Mcp-Name` mirrors for `method`.
pub fn name_member(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

/// The tool, prompt, resource or task that a request is about.
pub fn name_of<'a>(method: &str, params: &Params<'a>) -> Option<Cow<'a, str>> {
    json::string(match name_member(method)? {
        "name" => params.name?,
        "uri" => params.uri?,
        _ => params.task_id?,
    })
}

pub fn mismatch(header: &str, problem: &str) -> Error {
    Error::rpc(code::HEADER_MISMATCH, format!("Header mismatch: {header} {problem}"))
}

/// Checks that the header called `name` says what the body does.
pub fn check(name: &str, header: Option<&[u8]>, body: &str) -> Result<()> {
    match header {
        Some(header) if header == body.as_bytes() && is_plain(header) && wrapped(body).is_none() => Ok(()),
        Some(header) if name != METHOD && name != VERSION && decode(header).is_some_and(|value| value == body) => {
            Ok(())
        }
        Some(_) => Err(mismatch(name, "does not match the body")),
        None => Err(mismatch(name, "is missing")),
    }
}

/// An argument that its schema marks with `x-mcp-header`.
#[derive(Clone, Debug)]
pub struct Mirror {
    /// The whole name, in lower case.
    pub header: String,
    path: Vec<String>,
}

impl Mirror {
    /// Every marked argument of an input schema, or why the marks make the tool invalid.
    pub fn all(schema: &str) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        if schema.contains(ANNOTATION) {
            Self::collect(schema, Some(Vec::new()), &mut found)?;
        }
        Ok(found)
    }

    /// `path` is `None` once the walk has left the chain of `properties`.
    fn collect(schema: &str, path: Option<Vec<String>>, found: &mut Vec<Self>) -> Result<()> {
        for item in json::elements(schema) {
            Self::collect(item, None, found)?;
        }
        for (keyword, value) in json::members(schema) {
            match &*keyword {
                ANNOTATION => found.push(Self::one(schema, value, path.clone(), found)?),
                "const" | "default" | "enum" | "examples" => {}
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                    for (name, inner) in json::members(value) {
                        let path = path.clone().filter(|_| keyword == "properties");
                        Self::collect(inner, path.map(|path| [path, vec![name.into_owned()]].concat()), found)?;
                    }
                }
                _ => Self::collect(value, None, found)?,
            }
        }
        Ok(())
    }

    fn one(schema: &str, name: &str, path: Option<Vec<String>>, found: &[Self]) -> Result<Self> {
        let invalid = |reason: &str| Error::invalid(format!("{ANNOTATION} {name} {reason}"));
        let is_token = |name: &Cow<'_, str>| {
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
        };
        let token = json::string(name).filter(is_token).ok_or_else(|| invalid("is not a valid header name"))?;
        let path =
            path.filter(|path| !path.is_empty()).ok_or_else(|| invalid("is not on a chain of \"properties\""))?;
        let declared = json::member(schema, "type").unwrap_or_default();
        let types: Vec<_> = json::elements(declared)
            .chain(declared.starts_with('"').then_some(declared))
            .filter(|name| *name != "\"null\"")
            .collect();
        if types.is_empty() || !types.iter().all(|name| matches!(*name, "\"string\"" | "\"integer\"" | "\"boolean\"")) {
            return Err(invalid("is on a property that is not a string, an integer or a boolean"));
        }
        let header = format!("mcp-param-{}", token.to_ascii_lowercase());
        match found.iter().any(|other| other.header == header) {
            true => Err(invalid("is used twice")),
            false => Ok(Self { header, path }),
        }
    }

    fn raw<'a>(&self, arguments: &'a str) -> Option<&'a str> {
        self.path.iter().try_fold(arguments, |object, name| json::member(object, name)).filter(|value| *value != "null")
    }

    /// The header's value for these arguments, if it is to be sent.
    pub fn value(&self, arguments: &str) -> Option<String> {
        let raw = self.raw(arguments)?;
        Some(encode(&json::string(raw).unwrap_or(raw.into())).into_owned())
    }

    pub fn check(&self, arguments: &str, header: Option<&[u8]>) -> Result<()> {
        let Some(raw) = self.raw(arguments) else {
            return header.map_or(Ok(()), |_| Err(mismatch(&self.header, "has no value in the body")));
        };
        // Numbers compare as numbers: 42.0 is 42.
        let number = header.and_then(decode).and_then(|value| value.parse::<f64>().ok());
        match json::string(raw) {
            None if number.is_some_and(|number| number.abs() < 9e15 && raw.parse() == Ok(number)) => Ok(()),
            text => check(&self.header, header, text.as_deref().unwrap_or(raw)),
        }
    }
}
